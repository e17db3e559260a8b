//! A target as the search holds it. The search is compiled once more for the default one, and there every question
//! about a feature has its answer at compile time: the kernels that are not asked for cost nothing.

use std::ops::Deref;

use super::{Release, Target};

pub(crate) trait HeldTarget: Copy + Deref<Target = Target> {
    /// Whether it is held only by a search that takes every shortcut and keeps no log.
    const IS_UNWATCHED: bool = false;

    fn hold(target: &Target) -> Self;
}

/// A copy, which saves a load for each feature that is asked for.
#[derive(Clone, Copy)]
pub(crate) struct AnyTarget(Target);

/// 6.12 on x86_64, with every capability. Only an unwatched search holds it.
#[derive(Clone, Copy)]
pub(crate) struct DefaultTarget;

impl HeldTarget for AnyTarget {
    #[inline(always)]
    fn hold(target: &Target) -> Self {
        AnyTarget(*target)
    }
}

impl Deref for AnyTarget {
    type Target = Target;

    #[inline(always)]
    fn deref(&self) -> &Target {
        &self.0
    }
}

impl HeldTarget for DefaultTarget {
    const IS_UNWATCHED: bool = true;

    #[inline(always)]
    fn hold(target: &Target) -> Self {
        debug_assert_eq!(*target, *DefaultTarget);
        DefaultTarget
    }
}

impl Deref for DefaultTarget {
    type Target = Target;

    #[inline(always)]
    fn deref(&self) -> &Target {
        &const { Target::of(Release::V6_12) }
    }
}

//! A kernel as data: its features, limits and wording, and the tables of what it offers programs.

#[cfg(test)]
pub(crate) mod agreement;
mod arch;
pub(crate) mod attach;
mod capabilities;
mod catalogue;
pub(crate) mod context;
mod features;
mod held;
pub(crate) mod helpers;
mod kernel;
pub(crate) mod kfuncs;
mod known;
pub(crate) mod limits;
pub(crate) mod maps;
mod presets;
mod refs;
mod release;
mod rulebook;
mod switches;
pub(crate) mod types;
mod when;

use std::fmt;

use bpfv_abi::{MapType, ProgramType};

pub use arch::Arch;
pub use capabilities::Capabilities;
pub use features::Feature;
pub(crate) use features::Wording;
pub(crate) use held::{AnyTarget, DefaultTarget, HeldTarget};
pub(crate) use kernel::BuildOption;
pub use kernel::Kernel;
pub(crate) use known::Known;
pub(crate) use limits::capacity;
pub(crate) use refs::{MapRef, Source, TypeRef};
pub use release::Release;
pub(crate) use rulebook::Effect;
pub use rulebook::{Age, Basis, Rulebook, Settings};
pub(crate) use when::{ALWAYS, NEVER, When, with, without};

use self::catalogue::Catalogue;
use self::features::{Features, Wordings};
use self::helpers::Helper;
use self::limits::Limits;

use crate::fault::{Rejection, Result};

/// All that decides a verdict, apart from the types and options of a kernel's build.
///
/// A release is a preset. A kernel with backports is a preset with some features changed:
///
/// ```
/// use bpfv_verifier::{Feature, Release, Target};
///
/// let vendors = Target::of(Release::V6_1).with(Feature::HasV4Insns, true);
/// assert!(vendors.has(Feature::HasV4Insns) && !vendors.has(Feature::HasMayGoto));
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target {
    release: Release,
    features: Features,
    wording: Wordings,
    catalogue: Catalogue,
    limits: Limits,
    arch: Arch,
    capabilities: Capabilities,
}

impl Target {
    /// The preset of a release, on x86_64 and with every capability.
    pub const fn of(release: Release) -> Target {
        presets::of(release)
    }

    /// The same with a feature switched on or off.
    #[must_use]
    pub const fn with(mut self, feature: Feature, is_on: bool) -> Target {
        self.features =
            if is_on { self.features.with(&[feature]) } else { self.features.without(&[feature]) };
        self
    }

    /// The same with each of some features as `is_on` says.
    #[must_use]
    pub(crate) fn with_each(self, features: &[Feature], is_on: impl Fn(Feature) -> bool) -> Target {
        features.iter().fold(self, |target, &feature| target.with(feature, is_on(feature)))
    }

    /// The same for a load with these capabilities.
    #[must_use]
    pub const fn with_capabilities(self, capabilities: Capabilities) -> Target {
        Target { capabilities, ..self }
    }

    /// The same for a kernel that is built for this processor.
    #[must_use]
    pub const fn with_arch(self, arch: Arch) -> Target {
        Target { arch, ..self }
    }

    /// Whether it has a feature.
    #[inline(always)]
    pub const fn has(&self, feature: Feature) -> bool {
        self.features.contains(feature)
    }

    /// The release whose preset it started from. This is a name for messages: no logic depends on it.
    pub const fn release(&self) -> Release {
        self.release
    }

    /// The processor that the kernel is built for.
    pub const fn arch(&self) -> Arch {
        self.arch
    }

    /// The capabilities that programs are loaded with.
    pub const fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    /// Refuses a target that can be described, but that there is no verdict for.
    pub(crate) fn check_modelled(&self) -> Result {
        use Feature::*;
        let needs = [
            (CircularBounds, FoldsPointerOffsets),
            (BacktracksAnySpill, BacktracksAcrossFrames),
            (PrecomputesStackLiveness, StaticLiveness),
            (PrecomputesStackLiveness, ChecksFieldsFirst),
            (StaticLiveness, ConvergesByComponent),
            (ConvergesByComponent, AnalysesFlow),
        ];
        match needs.into_iter().find(|&(later, earlier)| self.has(later) && !self.has(earlier)) {
            Some((later, earlier)) => Err(Rejection::unsupported(format_args!(
                "the rule {} without {}",
                later.name(),
                earlier.name()
            ))),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub(crate) const fn says(&self, wording: Wording) -> bool {
        self.wording.contains(wording)
    }

    #[inline(always)]
    pub(crate) const fn limits(&self) -> &Limits {
        &self.limits
    }

    #[inline]
    pub(crate) fn has_helper(&self, helper: Helper) -> bool {
        self.catalogue.has_helper(helper)
    }

    pub(crate) fn names_helper(&self, helper: Helper) -> bool {
        self.catalogue.names_helper(helper)
    }

    pub(crate) fn has_map_type(&self, map_type: MapType) -> bool {
        self.catalogue.has_map_type(map_type)
    }

    pub(crate) fn has_program_type(&self, program_type: ProgramType) -> bool {
        self.catalogue.has_program_type(program_type)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let preset = Target::of(self.release);
        let changed: Vec<_> = Feature::ALL.iter().filter(|&&it| self.has(it) != preset.has(it)).collect();
        f.debug_struct("Target")
            .field("release", &self.release)
            .field("changed", &changed)
            .field("arch", &self.arch)
            .field("capabilities", &self.capabilities)
            .finish()
    }
}

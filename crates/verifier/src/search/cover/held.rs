//! Whether two states agree in what they hold beside their frames.

use super::Comparison;
use crate::state::{Resource, Resources, State};
use crate::target::{Feature, HeldTarget};

impl<T: HeldTarget> Comparison<'_, T> {
    #[inline(always)]
    pub(super) fn rest_agrees(&mut self, old: &State, current: &State) -> bool {
        self.resources_agree(old.resources(), current.resources())
            && (!self.target.has(Feature::HasStackArguments)
                || !(old.has_outgoing() || current.has_outgoing())
                || self.arguments_agree(old, current))
    }

    #[cold]
    #[doc(alias = "stack_arg_safe")]
    fn arguments_agree(&mut self, old: &State, current: &State) -> bool {
        old.frame_indices().all(|frame| {
            let (ours, theirs) = (old.outgoing(frame), current.outgoing(frame));
            let precise = if self.strictness == super::Strictness::Marked { ours.precise } else { u8::MAX };
            let mut pairs = ours.values.into_iter().zip(theirs.values).enumerate();
            (ours.hides_incoming || !theirs.hides_incoming)
                && pairs.all(|(index, (old, current))| self.covers(old, current, precise >> index & 1 == 1))
        })
    }

    #[inline(always)]
    #[doc(alias = "refsafe")]
    fn resources_agree(&mut self, old: &Resources, current: &Resources) -> bool {
        old.is_empty() && current.is_empty() || self.held_resources_agree(old, current)
    }

    #[inline(never)]
    fn held_resources_agree(&mut self, old: &Resources, current: &Resources) -> bool {
        if old.held.len() != current.held.len() || old.held_by_callers.len() != current.held_by_callers.len()
        {
            return false;
        }
        if !self.target.has(Feature::MapsEveryId) {
            let lock_id = |resources: &Resources| resources.sections.lock.map(|(_, id)| id);
            return old.held == current.held
                && old.held_by_callers == current.held_by_callers
                && lock_id(old) == lock_id(current);
        }
        let (ours, theirs) = (old.sections, current.sections);
        let locks_agree = match (ours.lock, theirs.lock) {
            (Some(ours), Some(theirs)) => ours.0 == theirs.0 && self.ids.matches(ours.1, theirs.1),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        let mut agree = |ours: &Resource, theirs: &Resource| {
            ours.kind == theirs.kind
                && self.ids.matches(ours.id, theirs.id)
                && self.ids.matches(ours.parent, theirs.parent)
        };
        locks_agree
            && (ours.preempt_depth, ours.rcu_depth, ours.sleepable)
                == (theirs.preempt_depth, theirs.rcu_depth, theirs.sleepable)
            && old.held.iter().zip(&current.held).all(|(ours, theirs)| agree(ours, theirs))
            && old
                .held_by_callers
                .iter()
                .zip(&current.held_by_callers)
                .all(|(ours, theirs)| ours.0 == theirs.0 && agree(&ours.1, &theirs.1))
            && self.ids.matches(ours.irq, theirs.irq)
    }
}

//! Leaves a checkpoint, and starts the path's next segment.

use smallvec::SmallVec;

use super::eviction::MissBudget;
use super::{Liveness, Loops, Search};
use crate::program::InsnFlags;
use crate::shortcuts::Hint;
use crate::state::{CellSet, Class, Contents, Id, Pointee, ValueId};
use crate::target::{Feature, HeldTarget};

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    #[inline(never)]
    pub(super) fn save_checkpoint(&mut self, bucket: usize, flags: InsnFlags) {
        self.publish_reads();
        self.state.recount_extras();
        if self.state.trail.has_born_precise {
            self.forget_born_precision();
        }
        if self.target.has(Feature::DropsLoneIds) {
            self.drop_lone_ids();
        }
        self.seal_stack();
        self.state.trail.history_end = self.history.end();
        let misses = MissBudget::new(
            flags.contains(InsnFlags::FORCE_CHECKPOINT) && self.target.has(Feature::WidensIterators),
        );
        let (id, older) = self.checkpoints.add(&self.state, self.at, bucket, misses);
        // What has shown one round to make progress will mostly show it of the next.
        if let Some(reg) = older {
            self.checkpoints[id].hint = Hint::of_progress(reg, &self.values[self.state.top.reg(reg)]);
        }
        self.checkpoints.counts.hold(&self.target);
        self.pace.note_checkpoint();
        C::enter(self, id);
        self.liveness.start_segment(&mut self.state);
        let trail = &mut self.state.trail;
        (trail.parent, trail.first, trail.history_start) = (Some(id), self.at, trail.history_end);
        (trail.untraced, trail.involved) = (u32::MAX, CellSet::EMPTY);
    }

    #[inline(never)]
    fn forget_born_precision(&mut self) {
        self.state.trail.has_born_precise = false;
        Contents::new(&mut self.state, &mut self.values).rewrite(Class::SCALARS, |values, scalar| {
            (values[scalar].target == Pointee::Precise)
                .then(|| values.relabel(scalar, |value| value.target = Pointee::None))
        });
    }

    /// A scalar that has no copy left needs no id, and covers more without one.
    #[inline(never)]
    #[doc(alias = "bpf_clear_singular_ids")]
    fn drop_lone_ids(&mut self) {
        let mut linked = SmallVec::<[Id; 16]>::new();
        let mut note = |scalar: ValueId| linked.push(self.values[scalar].id.unshifted());
        for frame in self.state.frames() {
            frame.select(CellSet::ALL, Class::LINKED_SCALARS).iter().for_each(|cell| note(frame.get(cell)));
        }
        self.state.arguments_mut().filter(|it| it.is_linked_scalar()).for_each(|argument| note(*argument));
        let is_lone = |id: Id| linked.iter().filter(|&&other| other == id).count() == 1;
        if linked.iter().any(|&id| is_lone(id)) {
            Contents::new(&mut self.state, &mut self.values)
                .rewrite(Class::LINKED_SCALARS, |values, scalar| {
                    is_lone(values[scalar].id.unshifted()).then(|| values.without_link(scalar))
                });
        }
    }
}

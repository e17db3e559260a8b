//! Follows, going forwards, what a walk backwards would find, so that most walks need not be made.
//!
//! A path keeps two masks. A register is *traced* if backtracking from it would mark nothing new. A cell
//! is *involved* if undoing some instruction since the last checkpoint would have to do with it.

use crate::lists::seldom;
use crate::state::{CellSet, Trail, ValueId};

/// A bit that is no register's, and so is never traced.
const BEYOND: u32 = 1 << 15;

/// What undoing one instruction has to do with, as masks of registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    /// A walk that wants none of these passes the instruction unchanged.
    pub(super) triggers: u32,
    /// What a walk that wants one of them, or the destination, goes on to want.
    pub(super) leads_to: u32,
}

impl Footprint {
    pub const NONE: Footprint = Footprint::new(0, 0);
    /// For an instruction that may take a walk to another frame.
    pub const EVERYTHING: Footprint = Footprint::new(u32::MAX, BEYOND);

    pub const fn new(triggers: u32, leads_to: u32) -> Footprint {
        Footprint { triggers, leads_to }
    }

    /// For an instruction from which a walk may go on to more than registers.
    pub const fn open(triggers: u32) -> Footprint {
        Footprint::new(triggers, BEYOND)
    }

    /// Only a scalar counts as traced: a walk that follows a pointer gives up at a store through it.
    #[inline(always)]
    pub fn giving(self, result: ValueId) -> Footprint {
        if result.is_scalar() { self } else { self.opened() }
    }

    #[inline(always)]
    pub fn opened(self) -> Footprint {
        Footprint::open(self.triggers)
    }

    /// A path is about to run the instruction.
    #[inline(always)]
    pub fn enter(self, trail: &mut Trail) {
        trail.involved.regs |= self.triggers;
    }

    /// A path has run the instruction, which wrote these registers.
    #[inline(always)]
    pub fn pass(self, trail: &mut Trail, written: u32) {
        match self.leads_to & trail.untraced {
            0 => trail.untraced &= !written,
            _ => {
                seldom();
                self.untrace(trail, written);
            }
        }
    }

    /// The same where what it wrote is not known to be a scalar.
    #[inline(always)]
    pub fn pass_jump(self, trail: &mut Trail, written: u32) {
        if self.leads_to & trail.untraced | written != 0 {
            self.untrace(trail, written);
        }
    }

    #[inline(always)]
    fn untrace(self, trail: &mut Trail, written: u32) {
        trail.untraced |= self.triggers | written;
    }

    /// Whether a walk to the path's last checkpoint can just carry all these cells of the running frame there.
    #[inline(always)]
    pub fn carries(trail: &Trail, cells: CellSet) -> bool {
        !trail.involved.meets(cells | CellSet::of_regs(BEYOND))
    }

    /// The cells of the running frame that a walk to the path's last checkpoint cannot just carry there.
    #[inline(always)]
    pub fn involved(trail: &Trail) -> CellSet {
        if Footprint::may_leave_frame(trail) { CellSet::ALL } else { trail.involved }
    }

    /// Whether that walk may be taken to another frame.
    #[inline(always)]
    pub fn may_leave_frame(trail: &Trail) -> bool {
        trail.involved.regs & BEYOND != 0
    }
}

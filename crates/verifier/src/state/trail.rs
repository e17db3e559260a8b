//! Where a state stands among the paths and checkpoints of a search.

use std::num::NonZeroU32;

use bpfv_isa::InsnIdx;

use super::CellSet;

/// A saved state that later paths are compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CheckpointId(NonZeroU32);

impl CheckpointId {
    pub fn new(index: usize) -> CheckpointId {
        CheckpointId(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    /// The index, or for none one that is out of every range. One test then ends a chain and checks a bound.
    #[inline(always)]
    pub fn index_of(id: Option<CheckpointId>) -> usize {
        id.map_or(0, |id| id.0.get()).wrapping_sub(1) as usize
    }
}

/// A checkpoint or none, for chains that are followed very often. It is that checkpoint's index, as it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link(u32);

impl Link {
    pub const NONE: Link = Link(u32::MAX);

    /// For none, it is out of every range.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub fn get(self) -> Option<CheckpointId> {
        NonZeroU32::new(self.0.wrapping_add(1)).map(CheckpointId)
    }
}

impl From<CheckpointId> for Link {
    #[inline(always)]
    fn from(id: CheckpointId) -> Link {
        Link(id.0.get() - 1)
    }
}

/// The instruction that a path has come from, unless it has just started. It is half as large as an `Option`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Previous(InsnIdx);

impl Previous {
    pub const NONE: Previous = Previous(InsnIdx(u32::MAX));

    #[inline(always)]
    pub fn get(self) -> Option<InsnIdx> {
        (self.0 != Previous::NONE.0).then_some(self.0)
    }

    /// Where the straight run that led here ends.
    #[inline(always)]
    pub fn end_of_run(self) -> usize {
        self.0.0.wrapping_add(1) as usize
    }
}

impl From<InsnIdx> for Previous {
    #[inline(always)]
    fn from(at: InsnIdx) -> Previous {
        Previous(at)
    }
}

/// Where a state stands in the tree of paths.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trail {
    /// The last checkpoint on this path.
    pub parent: Option<CheckpointId>,
    /// The first instruction after it.
    pub first: InsnIdx,
    /// The instruction before the one that the path is at. Within a straight run, it lags behind.
    pub previous: Previous,
    /// Where the jump history since the checkpoint starts.
    pub history_start: u32,
    /// Where it ends, once the state is set aside.
    pub history_end: u32,
    /// How many `may_goto`s the path has fallen through.
    pub may_goto_depth: u32,
    /// How many callbacks the path has entered.
    pub callbacks_entered: u32,
    /// All bits but those of the registers from which backtracking would mark nothing new.
    pub untraced: u32,
    /// The cells that some instruction since `parent` involves. Backtracking can carry any other straight there.
    pub involved: CellSet,
    /// Whether some value may be [`Pointee::Precise`].
    pub has_born_precise: bool,
    /// Whether the path can happen only while the processor speculates.
    pub is_speculative: bool,
}

impl Trail {
    pub(super) const START: Trail = Trail {
        parent: None,
        first: InsnIdx(0),
        previous: Previous::NONE,
        history_start: 0,
        history_end: 0,
        may_goto_depth: 0,
        callbacks_entered: 0,
        untraced: u32::MAX,
        involved: CellSet::EMPTY,
        has_born_precise: false,
        is_speculative: false,
    };
}

//! Two ways to name a frame of a state.

use super::{Frame, FrameIdx, State};

/// Its index, or [`Running`], which is known at compile time.
pub(crate) trait WhichFrame: Copy {
    fn index_in(self, state: &State) -> FrameIdx;
    fn of(self, state: &State) -> &Frame;
    fn of_mut(self, state: &mut State) -> &mut Frame;
}

/// The frame of the running function.
#[derive(Clone, Copy)]
pub(crate) struct Running;

impl WhichFrame for Running {
    #[inline(always)]
    fn index_in(self, state: &State) -> FrameIdx {
        state.top_index()
    }

    #[inline(always)]
    fn of(self, state: &State) -> &Frame {
        &state.top
    }

    #[inline(always)]
    fn of_mut(self, state: &mut State) -> &mut Frame {
        &mut state.top
    }
}

impl WhichFrame for FrameIdx {
    #[inline(always)]
    fn index_in(self, _: &State) -> FrameIdx {
        self
    }

    #[inline(always)]
    fn of(self, state: &State) -> &Frame {
        state.frame(self)
    }

    #[inline(always)]
    fn of_mut(self, state: &mut State) -> &mut Frame {
        state.frame_mut(self)
    }
}

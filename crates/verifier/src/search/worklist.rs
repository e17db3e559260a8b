//! The paths that wait to be explored, newest first.

use bpfv_isa::InsnIdx;

use crate::lists::{self, Lookup};
use crate::state::State;

pub(crate) struct Path {
    pub state: State,
    pub at: InsnIdx,
    /// How long the log was at the fork, if there is one.
    pub log_len: usize,
}

/// A stack that keeps what it has popped, so that a push seldom allocates.
pub(crate) struct Worklist {
    paths: Vec<Path>,
    len: usize,
}

impl Worklist {
    pub fn new(places: Vec<Path>) -> Worklist {
        Worklist { paths: places, len: 0 }
    }

    pub fn take_places(&mut self) -> Vec<Path> {
        std::mem::replace(self, Worklist::new(Vec::new())).paths
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn push(&mut self, state: &State, at: InsnIdx) -> &mut Path {
        if self.len >= self.paths.len() {
            return self.push_to_new_place(state, at);
        }
        let path = &mut self.paths[self.len];
        self.len += 1;
        path.at = at;
        path.state.copy_from(state);
        path
    }

    #[inline(never)]
    fn push_to_new_place(&mut self, state: &State, at: InsnIdx) -> &mut Path {
        lists::make_room(&mut self.paths);
        self.paths.extend(std::iter::once_with(|| Path { state: state.without_extras(), at, log_len: 0 }));
        let path = self.paths.item_mut(self.len);
        self.len += 1;
        path.state.copy_extras_from(state);
        path
    }

    #[inline]
    pub fn pop(&mut self) -> Option<&mut Path> {
        let path = self.paths.get_mut(self.len.wrapping_sub(1))?;
        self.len -= 1;
        Some(path)
    }

    /// The path that is next to be popped.
    pub fn peek(&self) -> Option<&Path> {
        self.paths[..self.len].last()
    }

    /// The state of the path that was just pushed.
    #[inline]
    pub fn newest(&mut self) -> &mut State {
        &mut self.paths.item_mut(self.len.wrapping_sub(1)).state
    }

    pub fn states_mut(&mut self) -> impl Iterator<Item = &mut State> {
        self.paths[..self.len].iter_mut().map(|path| &mut path.state)
    }
}

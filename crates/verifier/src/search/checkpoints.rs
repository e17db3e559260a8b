//! The saved states, and the buckets in which a path finds those to compare itself with.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use bpfv_isa::{InsnIdx, Reg};

use super::eviction::MissBudget;
use super::loops::VisitId;
use super::precision::{Journal, Mark};
use super::{Liveness, Loops, Search};
use crate::lists::{self, Lookup};
use crate::shortcuts::Hint;
use crate::state::{CellSet, CheckpointId, FrameIdx, Link, State};
use crate::target::{Feature, HeldTarget, Target};

/// All that is known about a checkpoint but its state, which is large and seldom needed.
#[derive(Debug)]
#[doc(alias = "bpf_verifier_state_list")]
pub(crate) struct Checkpoint {
    pub at: InsnIdx,
    pub parent: Option<CheckpointId>,
    /// How many checkpoints precede it on its path.
    pub depth: u32,
    /// Its children that are not finished. Only at zero is it known to be safe.
    #[doc(alias = "branches")]
    pub open_paths: u32,
    pub(super) misses: MissBudget,
    /// A checkpoint further up that a path from here looped back to.
    pub loop_entry: Option<CheckpointId>,
    pub is_loop_entry: bool,
    /// The visit to a strongly connected component that it was made in.
    pub(super) visit: Option<VisitId>,
    /// Its marks are final, and what is not live in it no longer counts.
    pub is_cleaned: bool,
    pub is_evicted: bool,
    /// Every scalar in it and in its ancestors is precise.
    pub is_all_precise: bool,
    pub(super) hint: Hint,
    /// The next older one in its bucket.
    pub next: Link,
    newer: Option<CheckpointId>,
    bucket: u32,
}

impl Checkpoint {
    #[inline(always)]
    fn open(at: InsnIdx, parent: Option<CheckpointId>, depth: u32) -> Checkpoint {
        Checkpoint {
            at,
            parent,
            depth,
            open_paths: 1,
            misses: MissBudget::new(false),
            loop_entry: None,
            is_loop_entry: false,
            visit: None,
            is_cleaned: false,
            is_evicted: false,
            is_all_precise: false,
            hint: Hint::None,
            next: Link::NONE,
            newer: None,
            bucket: 0,
        }
    }
}

/// The kernel's counts of states.
#[derive(Default)]
pub(super) struct Counts {
    pub total: u32,
    /// What the kernel would have in memory now.
    pub held: u32,
    pub peak: u32,
    pub longest_bucket: u32,
}

impl Counts {
    pub fn hold(&mut self, target: &Target) {
        self.held += 1;
        self.peak = if target.has(Feature::TracksTruePeak) { self.peak.max(self.held) } else { self.held };
    }

    pub fn release(&mut self, count: u32, target: &Target) {
        self.held -= count;
        if !target.has(Feature::TracksTruePeak) {
            self.peak = self.held;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bucket {
    pub newest: Link,
    /// How many of its checkpoints are finished and not yet cleaned.
    pub to_clean: u32,
    pub len: u32,
}

impl Bucket {
    const EMPTY: Bucket = Bucket { newest: Link::NONE, to_clean: 0, len: 0 };
}

pub(crate) struct Checkpoints {
    headers: Vec<Checkpoint>,
    pub(super) buckets: Vec<Bucket>,
    /// Their number, in the form that each arrival can divide by without a test.
    bucket_count: NonZeroU32,
    /// Those beyond the last header are not in use.
    states: Vec<State>,
    /// Checkpoints that nothing refers to any more, whose places can be used again.
    spare: Vec<CheckpointId>,
    /// Where an audit collects the marks of a walk.
    pub(super) journal: Option<Box<Journal>>,
    pub(super) counts: Counts,
}

impl Checkpoints {
    pub fn new(len: usize, places: Vec<State>) -> Checkpoints {
        Checkpoints {
            headers: Vec::new(),
            buckets: vec![Bucket::EMPTY; len],
            bucket_count: NonZeroU32::new(len as u32).unwrap_or(NonZeroU32::MIN),
            states: places,
            spare: Vec::new(),
            journal: None,
            counts: Counts::default(),
        }
    }

    pub fn take_places(&mut self) -> Vec<State> {
        std::mem::take(&mut self.states)
    }

    /// Starts afresh for another function. The counts go on.
    pub fn forget_all(&mut self) {
        for header in &self.headers {
            self.buckets[header.bucket as usize] = Bucket::EMPTY;
        }
        self.spare.clear();
        self.spare.extend((0..self.headers.len()).map(CheckpointId::new));
    }

    /// The kernel's hash. Checkpoints of other call sites that share a bucket count their misses too.
    #[inline]
    pub fn bucket_of(&self, at: InsnIdx, state: &State) -> usize {
        ((at.0 ^ state.top.call.callsite_key) % self.bucket_count) as usize
    }

    /// Every checkpoint, by its id's index.
    #[inline(always)]
    pub fn all_mut(&mut self) -> &mut [Checkpoint] {
        &mut self.headers
    }

    /// A bucket's checkpoints, newest first.
    pub fn in_bucket(&self, bucket: usize) -> impl Iterator<Item = CheckpointId> {
        std::iter::successors(self.buckets[bucket].newest.get(), |&id| self[id].next.get())
    }

    #[inline]
    pub fn state(&self, id: CheckpointId) -> &State {
        self.states.item(id.index())
    }

    #[inline]
    pub fn state_mut(&mut self, id: CheckpointId) -> &mut State {
        self.states.item_mut(id.index())
    }

    /// The same at the end of a chain, where there is none.
    #[inline(always)]
    pub fn state_if_any(&mut self, id: Option<CheckpointId>) -> Option<&mut State> {
        self.states.get_mut(CheckpointId::index_of(id))
    }

    /// The depth that a checkpoint of this state would have.
    pub fn depth_below(&self, parent: Option<CheckpointId>) -> u32 {
        self.headers.get(CheckpointId::index_of(parent)).map_or(0, |parent| parent.depth + 1)
    }

    /// Saves a state in its bucket, as an open checkpoint. Also gives the register of the last one's
    /// [hint of progress](Hint::Progress), if it has that.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        state: &State,
        at: InsnIdx,
        bucket: usize,
        misses: MissBudget,
    ) -> (CheckpointId, Option<Reg>) {
        let id = self.store(state);
        let list = self.buckets.item_mut(bucket);
        let (next, mut progress) = (std::mem::replace(&mut list.newest, id.into()), None);
        list.len += 1;
        self.counts.total += 1;
        if let Some(older) = self.headers.get_mut(next.index()) {
            older.newer = Some(id);
            if let Hint::Progress(reg, _) = older.hint
                && older.at == at
            {
                progress = Some(reg);
            }
        }
        let header = self.start_header(id, state, at);
        (header.next, header.bucket, header.misses) = (next, bucket as u32, misses);
        (id, progress)
    }

    /// Saves a state that no path will be compared with.
    pub fn add_unlisted(&mut self, state: &State, at: InsnIdx) -> CheckpointId {
        let id = self.store(state);
        self.start_header(id, state, at);
        id
    }

    #[inline(always)]
    fn store(&mut self, state: &State) -> CheckpointId {
        let id = self.spare.pop().unwrap_or_else(|| self.add_header());
        match self.states.get_mut(id.index()) {
            Some(place) => place.copy_from(state),
            None => self.add_place(state),
        }
        id
    }

    #[inline(always)]
    fn start_header(&mut self, id: CheckpointId, state: &State, at: InsnIdx) -> &mut Checkpoint {
        let (parent, depth) = (state.trail.parent, self.depth_below(state.trail.parent));
        let header = &mut self[id];
        *header = Checkpoint::open(at, parent, depth);
        header
    }

    #[inline(always)]
    fn add_header(&mut self) -> CheckpointId {
        lists::make_room(&mut self.headers);
        self.headers.push(Checkpoint::open(InsnIdx(0), None, 0));
        CheckpointId::new(self.headers.len() - 1)
    }

    #[inline(always)]
    fn add_place(&mut self, state: &State) {
        let index = self.states.len();
        lists::make_room(&mut self.states);
        self.states.extend(std::iter::once(state).map(State::without_extras));
        self.states.item_mut(index).copy_extras_from(state);
    }

    /// A checkpoint's header, to change, beside its state.
    #[inline(always)]
    pub fn split(&mut self, id: CheckpointId) -> (&mut Checkpoint, &State) {
        (self.headers.item_mut(id.index()), self.states.item(id.index()))
    }

    /// Tells an audit that these scalars of a checkpoint, and these stored arguments, have just been marked precise.
    #[cold]
    pub(super) fn journal_marks(
        &mut self,
        checkpoint: CheckpointId,
        frame: FrameIdx,
        cells: CellSet,
        arguments: u8,
    ) {
        let was_all_precise = self[checkpoint].is_all_precise;
        if let Some(journal) = &mut self.journal {
            journal.0.push(Mark { checkpoint, frame, cells, arguments, was_all_precise });
        }
    }

    /// Lets another checkpoint have this one's place, unless some other's loop entry may lead here.
    pub fn recycle(&mut self, id: CheckpointId) {
        if !self[id].is_loop_entry {
            self.spare.push(id);
        }
    }

    /// The states that some checkpoint still needs.
    pub fn states_mut(&mut self) -> impl Iterator<Item = &mut State> {
        let mut is_needed = vec![true; self.headers.len()];
        self.spare.iter().for_each(|id| is_needed[id.index()] = false);
        self.states.iter_mut().zip(is_needed).filter_map(|(state, is_needed)| is_needed.then_some(state))
    }

    pub fn forget_hints(&mut self) {
        self.headers.iter_mut().for_each(|header| header.hint = Hint::None);
    }

    pub fn saved_states(&self) -> usize {
        self.headers.len()
    }
}

impl Index<CheckpointId> for Checkpoints {
    type Output = Checkpoint;

    #[inline]
    fn index(&self, id: CheckpointId) -> &Checkpoint {
        self.headers.item(id.index())
    }
}

impl IndexMut<CheckpointId> for Checkpoints {
    #[inline]
    fn index_mut(&mut self, id: CheckpointId) -> &mut Checkpoint {
        self.headers.item_mut(id.index())
    }
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Takes note that a checkpoint's last open path has finished.
    #[inline(always)]
    pub(super) fn close(&mut self, id: CheckpointId) {
        let checkpoint = &mut self.checkpoints[id];
        checkpoint.hint = Hint::None;
        checkpoint.misses.finish();
        if checkpoint.is_evicted {
            self.release_evicted(id);
        } else {
            let bucket = checkpoint.bucket as usize;
            self.checkpoints.buckets.item_mut(bucket).to_clean += 1;
        }
    }

    /// Takes a checkpoint that keeps missing out of its bucket.
    #[inline(never)]
    pub(super) fn evict(&mut self, id: CheckpointId) {
        let checkpoints = &mut self.checkpoints;
        checkpoints[id].is_evicted = true;
        let &Checkpoint { next, newer, bucket, open_paths, is_cleaned, is_loop_entry, .. } = &checkpoints[id];
        let list = checkpoints.buckets.item_mut(bucket as usize);
        list.len -= 1;
        list.to_clean -= u32::from(open_paths == 0 && !is_cleaned);
        *newer.map_or(&mut list.newest, |newer| &mut checkpoints.headers.item_mut(newer.index()).next) = next;
        if let Some(older) = checkpoints.headers.get_mut(next.index()) {
            older.newer = newer;
        }
        if !self.target.has(Feature::TracksTruePeak) && is_cleaned && !is_loop_entry {
            checkpoints.counts.release(1, &self.target);
        }
        if open_paths == 0 {
            self.release_evicted(id);
        }
    }

    /// A finished state that nothing is compared with can go, unless backedges will still walk through it.
    #[inline(always)]
    fn release_evicted(&mut self, id: CheckpointId) {
        if !self.loops.still_needs(&self.checkpoints[id]) {
            self.checkpoints.recycle(id);
            if self.target.has(Feature::TracksTruePeak) {
                self.checkpoints.counts.release(1, &self.target);
            }
        }
    }
}

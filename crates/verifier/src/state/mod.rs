//! The abstract state of one path: values, frames and what the path holds.

mod cells;
mod contents;
mod frame;
mod handle;
mod outgoing;
mod pool;
mod resources;
mod slot;
mod stack;
mod trail;
mod value;
mod which;

use std::mem::swap;

use bpfv_isa::InsnIdx;

pub(crate) use cells::{
    ARGUMENTS, CALLER_SAVED, Cell, CellSet, Linked, Place, SlotIdx, WRITABLE, bit, regs_in, slots_in,
};
pub(crate) use contents::Contents;
pub(crate) use frame::{Activation, Ancestor, ChainIdx, Frame, FrameHead, Lineage, Role};
pub(crate) use handle::{Class, ValueId};
pub(crate) use outgoing::{AllOutgoing, Outgoing};
pub(crate) use pool::Pool;
pub(crate) use resources::{LockOwner, Resource, ResourceKind, Resources};
pub(crate) use slot::{Byte, ByteSet, Bytes, Slot};
pub(crate) use stack::{Stack, Stamps};
pub(crate) use trail::{CheckpointId, Link, Previous, Trail};
pub(crate) use value::{FrameIdx, Pointee, SubprogIdx, Value};
pub(crate) use which::{Running, WhichFrame};

use crate::lists::seldom;
pub(crate) use crate::ty::{DynptrKind, Flags, Id, Kind, Type};

/// Everything that is known at one point of one path.
#[derive(Debug)]
#[doc(alias = "bpf_verifier_state")]
#[repr(C)] // See `FrameHead`.
pub(crate) struct State {
    /// The running function. It is kept apart so that its registers are at a fixed address.
    pub top: Frame,
    /// The functions that wait for it, outermost first.
    callers: Vec<Frame>,
    resources: Resources,
    pub trail: Trail,
    /// In a program that passes arguments on the stack, from when it first stores one or makes a call.
    outgoing: Option<AllOutgoing>,
    /// Whether there may be anything in `callers`, `resources` or `outgoing`. Most states are one frame and no more.
    has_extras: bool,
}

impl State {
    pub fn new(top: Frame) -> State {
        State {
            top,
            callers: Vec::new(),
            resources: Resources::default(),
            trail: Trail::START,
            outgoing: None,
            has_extras: false,
        }
    }

    /// A state that no function has been entered in.
    pub fn blank() -> State {
        State::new(Frame::new(FrameHead::new(SubprogIdx::MAIN, FrameIdx(0), None)))
    }

    /// Becomes a copy of `other`, reusing this state's allocations.
    #[inline(always)]
    pub fn copy_from(&mut self, other: &State) {
        self.top.copy_from(&other.top);
        self.trail = other.trail;
        self.copy_extras_from(other);
    }

    /// The same from a state that is no longer needed, whose lists need no copying.
    #[inline(always)]
    pub fn take_from(&mut self, other: &mut State) {
        self.top.copy_from(&other.top);
        self.trail = other.trail;
        if self.has_extras | other.has_extras {
            self.swap_extras(other);
        }
    }

    /// Exchanges two states, but for where each has come from.
    pub fn swap(&mut self, other: &mut State) {
        self.top.swap(&mut other.top);
        swap(&mut self.trail, &mut other.trail);
        swap(&mut self.trail.previous, &mut other.trail.previous);
        self.swap_extras(other);
    }

    #[inline(never)]
    fn swap_extras(&mut self, other: &mut State) {
        swap(&mut self.callers, &mut other.callers);
        swap(&mut self.resources, &mut other.resources);
        swap(&mut self.outgoing, &mut other.outgoing);
        swap(&mut self.has_extras, &mut other.has_extras);
    }

    /// The start of a copy that can be made in its final place. [`State::copy_extras_from`] completes it.
    #[inline(always)]
    pub fn without_extras(&self) -> State {
        State { trail: self.trail, ..State::new(self.top.clone()) }
    }

    #[inline(always)]
    pub fn copy_extras_from(&mut self, other: &State) {
        if self.has_extras | other.has_extras {
            self.replace_extras(other);
        }
    }

    #[inline(never)]
    fn replace_extras(&mut self, other: &State) {
        self.has_extras = other.has_extras;
        self.callers.iter_mut().zip(&other.callers).for_each(|(ours, theirs)| ours.copy_from(theirs));
        if self.callers.len() != other.callers.len() {
            self.resize_callers(&other.callers);
        }
        self.resources.copy_from(&other.resources);
        if self.outgoing.is_some() | other.outgoing.is_some() {
            self.replace_outgoing(other);
        }
    }

    /// Drops the callers that `like` lacks, or copies those that it has beyond ours.
    #[inline(never)]
    fn resize_callers(&mut self, like: &[Frame]) {
        match like.get(self.callers.len()..) {
            Some(extra) => {
                self.callers.reserve_exact(extra.len());
                self.callers.extend_from_slice(extra);
            }
            None => self.callers.truncate(like.len()),
        }
    }

    #[cold]
    #[inline(never)]
    fn replace_outgoing(&mut self, other: &State) {
        self.outgoing.clone_from(&other.outgoing);
    }

    /// Whether it may have more than one frame, hold anything, or have stored arguments.
    #[inline(always)]
    pub fn has_extras(&self) -> bool {
        self.has_extras
    }

    /// Takes note if it has none of those any more.
    #[inline(always)]
    pub fn recount_extras(&mut self) {
        if self.has_extras && self.callers.is_empty() {
            self.has_extras = !self.resources.is_empty() || self.outgoing.is_some();
        }
    }

    #[inline(always)]
    pub fn callers(&self) -> &[Frame] {
        &self.callers
    }

    #[inline(always)]
    pub fn callers_mut(&mut self) -> &mut [Frame] {
        &mut self.callers
    }

    /// The running frame, beside its callers.
    #[inline(always)]
    pub fn split_mut(&mut self) -> (&mut Frame, &mut [Frame]) {
        (&mut self.top, &mut self.callers)
    }

    /// Has the running function wait for another.
    #[inline]
    pub fn push_frame(&mut self, mut callee: FrameHead) {
        callee.callsites = self.top.callsites.then(InsnIdx(callee.call.callsite_key));
        self.callers.extend_from_slice(std::slice::from_ref(&self.top));
        self.top.restart(callee);
        self.has_extras = true;
    }

    /// Has the running function's caller run again, if it has one.
    #[inline]
    pub fn pop_frame(&mut self) {
        if let Some(caller) = self.callers.last() {
            self.top.copy_from(caller);
            self.callers.truncate(self.callers.len() - 1);
        }
        self.recount_extras();
    }

    #[inline(always)]
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    #[inline(always)]
    pub fn resources_mut(&mut self) -> &mut Resources {
        self.has_extras = true;
        &mut self.resources
    }

    #[inline]
    pub fn top_index(&self) -> FrameIdx {
        FrameIdx(self.callers.len() as u8)
    }

    /// A frame by its index. One that has returned gives the running frame.
    #[inline(always)]
    pub fn frame(&self, index: FrameIdx) -> &Frame {
        let Some(caller) = self.callers.get(index.index()) else { return &self.top };
        seldom();
        caller
    }

    #[inline(always)]
    pub fn frame_mut(&mut self, index: FrameIdx) -> &mut Frame {
        let Some(caller) = self.callers.get_mut(index.index()) else { return &mut self.top };
        seldom();
        caller
    }

    /// The index of every frame, outermost first.
    #[inline]
    pub fn frame_indices(&self) -> impl DoubleEndedIterator<Item = FrameIdx> + use<> {
        (0..self.callers.len() as u8 + 1).map(FrameIdx)
    }

    /// Every frame, outermost first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &Frame> {
        self.callers.iter().chain([&self.top])
    }

    pub fn frames_mut(&mut self) -> impl Iterator<Item = &mut Frame> {
        self.callers.iter_mut().chain([&mut self.top])
    }

    #[inline]
    pub fn get(&self, place: Place) -> ValueId {
        self.frame(place.frame).get(place.cell)
    }

    #[inline]
    pub fn set(&mut self, place: Place, value: ValueId) {
        self.frame_mut(place.frame).set(place.cell, value);
    }

    pub fn has_outgoing(&self) -> bool {
        self.outgoing.is_some()
    }

    pub fn outgoing(&self, frame: FrameIdx) -> Outgoing {
        self.outgoing.as_ref().map_or_else(Outgoing::default, |all| all[frame.index()])
    }

    pub fn outgoing_mut(&mut self, frame: FrameIdx) -> &mut Outgoing {
        self.has_extras = true;
        &mut self.outgoing.get_or_insert_default()[frame.index()]
    }

    /// Every argument that some frame has stored, or could have.
    #[inline]
    pub fn arguments_mut(&mut self) -> impl Iterator<Item = &mut ValueId> {
        self.outgoing.iter_mut().flat_map(|all| all.iter_mut()).flat_map(|outgoing| &mut outgoing.values)
    }

    pub fn for_each_handle(&mut self, mut visit: impl FnMut(&mut ValueId)) {
        self.frames_mut().for_each(|frame| frame.for_each_handle(&mut visit));
        self.arguments_mut().for_each(visit);
    }

    /// Whether the two were reached through the same calls.
    #[inline(always)]
    pub fn same_callsites(&self, other: &State) -> bool {
        self.top.callsites == other.top.callsites
            && (self.top.callsites.is_whole() || self.same_deep_callsites(other))
    }

    #[inline(never)]
    fn same_deep_callsites(&self, other: &State) -> bool {
        let callsite = |frame: &Frame| frame.call.callsite_key;
        self.frames().map(callsite).eq(other.frames().map(callsite))
    }

    /// The instruction that a frame is at, when the running one is at `at`.
    pub fn position_of(&self, frame: FrameIdx, at: InsnIdx) -> InsnIdx {
        if frame == self.top_index() {
            at
        } else {
            self.frame(FrameIdx(frame.0 + 1)).call.callsite().unwrap_or(at)
        }
    }
}

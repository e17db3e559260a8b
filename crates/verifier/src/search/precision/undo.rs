//! One step backwards: from what is wanted after an instruction to what is wanted before it.

use bpfv_isa::{AtomicOp, Callee, Insn, InsnIdx, Op, Operand, Reg, opcode};

use super::Wanted;
use super::walk::Walker;
use crate::fault::Result;
use crate::lists::Lookup;
use crate::program::InsnFlags;
use crate::search::history::Note;
use crate::shortcuts::Footprint;
use crate::state::{ARGUMENTS, CellSet, FrameIdx, Linked, SlotIdx, bit};
use crate::target::helpers::Helper;
use crate::target::{Feature, HeldTarget, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    /// If a trigger is wanted, what is in `drops` no longer is, and what is in `adds` is.
    Replace,
    /// The same, and then the slot that it filled from is wanted.
    Load,
    /// If the slot that it spilled to is wanted, what is in `adds` is instead.
    Store,
    /// A call to the kernel that comes straight back.
    Call,
    /// It may enter or leave a function.
    Transfer,
}

/// What undoing an instruction does, as masks of registers.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "backtrack_insn")]
pub(crate) struct Undo {
    /// Unless one of these is wanted or the history has a note, undoing it does nothing.
    triggers: u32,
    drops: u32,
    adds: u32,
    effect: Effect,
    /// The older walk has no notes, and knows only the slots that are addressed from the frame pointer.
    named_slot: SlotIdx,
}

const NO_SLOT: SlotIdx = SlotIdx(u8::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Undone {
    /// Something is still wanted.
    Pending,
    Resolved,
    /// A wanted value cannot be traced any further.
    Lost,
}

impl Undo {
    /// A trigger that every walk has.
    pub(super) const ALWAYS: u32 = 1 << 15;
    pub const NOTHING: Undo = Undo::new(Effect::Replace, 0, 0, 0);
    pub const TRANSFER: Undo = Undo::new(Effect::Transfer, Undo::ALWAYS, 0, 0);

    const fn new(effect: Effect, triggers: u32, drops: u32, adds: u32) -> Undo {
        Undo { triggers, drops, adds, effect, named_slot: NO_SLOT }
    }

    /// `dst` is computed from `sources`, of which the frame pointer is no scalar.
    #[inline]
    pub fn assignment(dst: Reg, sources: u32, target: &Target) -> Undo {
        let sources = if target.has(Feature::BacktrackingSkipsFramePointer) {
            sources & !bit(Reg::FP)
        } else {
            sources
        };
        Undo::new(Effect::Replace, bit(dst), bit(dst), sources)
    }

    /// A comparison gives each operand bounds from the other.
    #[inline]
    pub fn comparison(operands: u32) -> Undo {
        Undo::new(Effect::Replace, operands, 0, operands)
    }

    #[inline]
    pub fn load(dst: Reg, base: Reg, off: i16, target: &Target) -> Undo {
        Undo::new(Effect::Load, bit(dst), bit(dst), 0).through(base, off, target)
    }

    #[inline]
    pub fn store(source: u32, base: Reg, off: i16, target: &Target) -> Undo {
        Undo::new(Effect::Store, bit(base), 0, source).through(base, off, target)
    }

    #[inline]
    fn through(self, base: Reg, off: i16, target: &Target) -> Undo {
        match base == Reg::FP && !target.has(Feature::BacktracksAnySpill) {
            true => {
                let always = if self.effect == Effect::Store { Undo::ALWAYS } else { 0 };
                Undo { named_slot: SlotIdx::at(off.into()), triggers: self.triggers | always, ..self }
            }
            false => self,
        }
    }

    pub fn call(callee: Callee, flags: InsnFlags, target: &Target) -> Undo {
        match comes_straight_back(callee, flags, target) {
            true => Undo::new(Effect::Call, bit(Reg::R0) | ARGUMENTS, bit(Reg::R0), 0),
            false => Undo::TRANSFER,
        }
    }

    pub fn of_rare(op: Op, flags: InsnFlags, target: &Target) -> Undo {
        match op {
            Op::MovSx { dst, src, .. } | Op::AddrSpaceCast { dst, src, .. } => {
                Undo::assignment(dst, bit(src), target)
            }
            Op::Alu { dst, src: Operand::Reg(src), .. } => Undo::assignment(dst, bit(dst) | bit(src), target),
            Op::LoadAcquire { dst, base, off, .. } => Undo::load(dst, base, off, target),
            Op::Atomic { op, base, off, src, .. }
                if op.fetches() && target.has(Feature::BacktracksAtomicFetches) =>
            {
                Undo::load(if op == AtomicOp::CmpXchg { Reg::R0 } else { src }, base, off, target)
            }
            Op::Atomic { base, off, src, .. } | Op::StoreRelease { base, off, src, .. } => {
                Undo::store(bit(src), base, off, target)
            }
            Op::Call(callee) => Undo::call(callee, flags, target),
            Op::Exit | Op::LoadPacket { .. } => Undo::TRANSFER,
            _ => Undo::NOTHING,
        }
    }

    /// For an instruction that does not decode, but may be a load or a store through `r11`.
    #[cold]
    pub fn of_stack_argument(insn: &Insn) -> Undo {
        match (insn.stack_argument(), insn.class(), Reg::new(insn.dst), Reg::new(insn.src)) {
            (Some(_), opcode::LDX, Some(dst), _) => Undo::new(Effect::Load, bit(dst), bit(dst), 0),
            (Some(_), opcode::STX, _, Some(src)) => Undo::new(Effect::Store, 0, 0, bit(src)),
            (Some(_), ..) => Undo::new(Effect::Store, 0, 0, 0),
            _ => Undo::NOTHING,
        }
    }

    /// The registers for which a walk that passes it may find something new.
    #[inline(always)]
    pub fn concerns(&self) -> u32 {
        if self.effect == Effect::Transfer { u32::MAX } else { self.triggers }
    }

    pub fn is_load(self) -> bool {
        self.effect == Effect::Load
    }

    /// The slot that the older walk takes it to store to, if any, as a mask.
    #[inline]
    pub fn named_store(self) -> u64 {
        if self.effect == Effect::Store && self.named_slot != NO_SLOT { self.named_slot.bit() } else { 0 }
    }

    /// What the shortcuts have to know of it. `dst` is the instruction's.
    #[inline(always)]
    pub fn footprint(self, dst: Reg) -> Footprint {
        match self.effect {
            Effect::Transfer => Footprint::EVERYTHING,
            Effect::Replace | Effect::Load if self.named_slot == NO_SLOT => {
                Footprint::new(self.triggers, bit(dst) & !self.drops | self.adds)
            }
            _ => Footprint::open(self.triggers & !Undo::ALWAYS),
        }
    }

    #[inline]
    pub(super) fn fires(self, regs: u32) -> bool {
        self.triggers & regs != 0
    }

    /// Whether it is a store that the older walk passes, because it names a slot that is not wanted.
    #[inline(always)]
    pub(super) fn spares(self, wanted: CellSet) -> bool {
        self.named_slot != NO_SLOT && !self.fires(wanted.regs) && wanted.slots & self.named_slot.bit() == 0
    }

    /// The registers wanted before an instruction that fired and has no note, if that is all that changes.
    #[inline(always)]
    pub(super) fn on_registers(&self, regs: u32) -> Option<u32> {
        let is_simple = match self.effect {
            Effect::Replace | Effect::Load => self.named_slot == NO_SLOT,
            effect => effect == Effect::Call && regs & ARGUMENTS == 0,
        };
        is_simple.then_some(regs & !self.drops | self.adds)
    }

    /// The cells of `frame` that are wanted before an instruction with a note, if no others come to be.
    #[inline(always)]
    pub(super) fn on_own_cells(&self, note: &Note, frame: FrameIdx, mut cells: CellSet) -> Option<CellSet> {
        match *note {
            Note::Stack(of, _) if self.fires(cells.regs) && !(self.is_load() && of == frame) => return None,
            Note::Stack(_, slot) if self.fires(cells.regs) => {
                (cells.regs, cells.slots) = (cells.regs & !self.drops, cells.slots | slot.bit());
            }
            Note::Stack(of, slot) => {
                if cells.slots & slot.bit() != 0 && !self.is_load() && of == frame {
                    (cells.regs, cells.slots) = (cells.regs | self.adds, cells.slots & !slot.bit());
                }
            }
            Note::Comparison(ref linked, stack_pointers) => {
                let (copies, are_all) = linked.cells_of(frame);
                if self.fires(cells.regs) || cells.meets(copies) && self.fires(copies.regs) {
                    cells.regs |= self.adds & !u32::from(stack_pointers);
                }
                if cells.meets(copies) {
                    cells = are_all.then_some(cells | copies)?;
                }
            }
            Note::Argument(_) | Note::None => return None,
        }
        Some(cells)
    }
}

fn comes_straight_back(callee: Callee, flags: InsnFlags, target: &Target) -> bool {
    let other =
        if target.has(Feature::BacktracksAcrossFrames) { Helper::TailCall } else { Helper::TimerSetCallback };
    !(matches!(callee, Callee::Subprog(_) | Callee::Kfunc { btf_id: 0, .. })
        || flags.contains(InsnFlags::CALLS_CALLBACK)
        || callee == Callee::Helper(other as i32))
}

impl<T: HeldTarget> Walker<'_, T> {
    /// Undoes an instruction that fired and has no note. The path went to `following` after it.
    #[inline(never)]
    pub(super) fn undo_in_full(
        &self,
        at: InsnIdx,
        following: InsnIdx,
        wanted: &mut Wanted,
    ) -> Result<Undone> {
        let undo = self.undos[at.index()];
        match undo.effect {
            Effect::Call => self.undo_kernel_call(wanted)?,
            Effect::Transfer if self.undo_transfer(at, following, wanted)? => {}
            _ if undo.named_slot != NO_SLOT => {
                return Ok(undo_access(&undo, wanted.frame, undo.named_slot, wanted));
            }
            // A store's base can be wanted only if it later became a scalar, by subtraction of pointers.
            _ => return Ok(Undone::Lost),
        }
        Ok(if wanted.is_empty() { Undone::Resolved } else { Undone::Pending })
    }

    #[inline(always)]
    pub(super) fn undo_noted(&self, at: InsnIdx, note: &Note, wanted: &mut Wanted) -> Undone {
        let undo = self.undos.item(at.index());
        match *note {
            Note::Stack(frame, slot) => undo_access(undo, frame, slot, wanted),
            _ => undo_other_note(undo, note, wanted),
        }
    }
}

#[cold]
#[inline(never)]
fn undo_other_note(undo: &Undo, note: &Note, wanted: &mut Wanted) -> Undone {
    match *note {
        Note::Argument(index) => return undo_argument(*undo, index, wanted),
        Note::Comparison(ref linked, pointers) => undo_comparison(*undo, linked, pointers.into(), wanted),
        Note::Stack(..) | Note::None => {}
    }
    Undone::Pending
}

/// Undoes a fill from a slot, or a spill to it.
#[inline(always)]
fn undo_access(undo: &Undo, frame: FrameIdx, slot: SlotIdx, wanted: &mut Wanted) -> Undone {
    match (undo.effect == Effect::Load, undo.fires(wanted.running.regs)) {
        (true, true) => {
            wanted.running.regs &= !undo.drops;
            wanted.of(frame).slots |= slot.bit();
        }
        (false, true) => return Undone::Lost,
        (false, false) if wanted.get(frame).slots & slot.bit() != 0 => {
            wanted.of(frame).slots &= !slot.bit();
            wanted.running.regs |= undo.adds;
            if wanted.is_empty() {
                return Undone::Resolved;
            }
        }
        (_, false) => {}
    }
    Undone::Pending
}

/// Undoes the load of a parameter from the stack, or the store of an argument there.
#[cold]
fn undo_argument(undo: Undo, index: u8, wanted: &mut Wanted) -> Undone {
    if undo.fires(wanted.running.regs) {
        wanted.running.regs &= !undo.drops;
        *wanted.arguments_of(FrameIdx(wanted.frame.0.saturating_sub(1))) |= 1 << index;
    } else if !undo.is_load() && wanted.arguments(wanted.frame) >> index & 1 == 1 {
        *wanted.arguments_of(wanted.frame) &= !(1 << index);
        wanted.running.regs |= undo.adds;
    }
    if wanted.is_empty() { Undone::Resolved } else { Undone::Pending }
}

/// The copies that a comparison refined are wanted together, before and after its operands are.
#[inline(always)]
fn undo_comparison(undo: Undo, linked: &Linked, stack_pointers: u32, wanted: &mut Wanted) {
    let want_together = |wanted: &mut Wanted| {
        let is_any_wanted = linked.places().iter().any(|&place| wanted.has(place));
        if is_any_wanted {
            linked.places().iter().for_each(|&place| wanted.add(place));
        }
        is_any_wanted
    };
    let are_wanted = want_together(wanted);
    if undo.fires(wanted.running.regs) {
        wanted.running.regs |= undo.adds & !stack_pointers;
        if !are_wanted {
            want_together(wanted);
        }
    }
}

//! Loads and stores at a known place on the stack: spills, fills and plain bytes.

use bpfv_isa::{Reg, Size, opcode};

use super::stack_range::Span;
use super::{Access, Direction};
use crate::fault::{MemoryFault, Result, StackUse};
use crate::program::InsnFlags;
use crate::rules::{Rules, View};
use crate::state::{
    Byte, ByteSet, Bytes, Cell, FrameIdx, Kind, Place, Slot, SlotIdx, Value, ValueId, WhichFrame, slots_in,
};
use crate::target::Feature;

impl<V: View> Rules<'_, V> {
    /// The bytes that an instruction's access through a stack pointer may touch.
    #[inline(always)]
    pub(super) fn locate_access(&self, pointer: &Value, access: &Access) -> Result<Span> {
        let usage = if access.is_store() { StackUse::Write } else { StackUse::Read };
        self.locate(access.base, pointer, access.off, access.len(), usage)
    }

    #[inline(never)]
    pub(super) fn access_any_stack(&mut self, access: &Access) -> Result<ValueId> {
        let span = self.locate_access(self.view.reg(access.base), access)?;
        if self.is_guarded() {
            // A copy, so that `span` stays in registers on the usual path.
            self.access_guarded_stack(access, &{ span })
        } else {
            self.access_stack(access, &span, span.frame)
        }
    }

    /// `frame` is the span's.
    #[inline(always)]
    #[doc(alias = "check_stack_read", alias = "check_stack_write")]
    pub(super) fn access_stack(
        &mut self,
        access: &Access,
        span: &Span,
        frame: impl WhichFrame,
    ) -> Result<ValueId> {
        self.claim(span, frame, access.len(), access.off);
        if !self.has(Feature::HelpersBreakFastcall) {
            // A kernel quirk: a fixed read is held against the running function, whichever frame it reads.
            let is_fixed_read = span.is_fixed && !access.is_store();
            self.check_fastcall_contract(
                if is_fixed_read { self.view.top_index() } else { span.frame },
                span.start,
            );
        }
        match (access.direction, span.is_fixed) {
            (Direction::Load { dst, .. }, true) => self.fill(frame, span.start, access.size, dst.is_some()),
            (Direction::Load { dst, .. }, false) => {
                self.read_variable_stack(access, &{ *span }, dst.is_some())
            }
            (Direction::Store { source }, true) => {
                self.spill(frame, span.start, access.size, source).map(|()| ValueId::UNKNOWN)
            }
            (Direction::Store { source }, false) => {
                self.write_variable_stack(&{ *span }, source).map(|()| ValueId::UNKNOWN)
            }
        }
    }

    /// The slots that fastcall spills use can be given back only if nothing else uses them.
    #[inline(always)]
    pub(super) fn check_fastcall_contract(&mut self, frame: FrameIdx, off: i32) {
        if self.has_fastcalls {
            self.note_use_of_fastcall_slots(frame, off);
        }
    }

    #[cold]
    fn note_use_of_fastcall_slots(&mut self, frame: FrameIdx, off: i32) {
        let subprog = self.view.activation_of(frame).subprog;
        if self.analysis.subprogs[subprog].fastcall.is_some_and(|spills| off < spills.top.into()) {
            let is_pattern =
                self.analysis.flags[self.view.at().index()].contains(InsnFlags::FASTCALL_PATTERN);
            self.view.usage_mut(subprog).fastcall_broken |= !is_pattern;
        }
    }

    /// The immediate that the current instruction stores, if it stores one.
    pub(super) fn stored_immediate(&self) -> Option<i32> {
        let insn = self.insn();
        (insn.class() == opcode::ST).then_some(insn.imm)
    }

    #[inline(always)]
    fn spill(&mut self, frame: impl WhichFrame, off: i32, size: Size, source: Option<Reg>) -> Result {
        let index = SlotIdx::at(off);
        self.begin_store(frame, index, size)?;
        let Some(value) = self.value_to_spill(frame, off, size, source)? else {
            return self.write_bytes(self.view.index_of(frame), off, size, source);
        };
        let old = self.view.slot(frame, index).bytes;
        let rest =
            if self.has(Feature::SpillsZeros) { old.with(old.special(), Byte::Misc) } else { old.scrubbed() };
        let bytes = rest.with(ByteSet::at(off, size.bytes()), Byte::Spill);
        self.view.stack_mut(frame).set_slot(index, Slot { bytes, value });
        self.view.note_stack_access(frame, index);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn begin_store(&mut self, frame: impl WhichFrame, index: SlotIdx, size: Size) -> Result {
        self.destroy_any_dynptr(frame, index)?;
        self.view.show_slots(index.bit());
        if size == Size::DW {
            self.view.mark_slots_written(frame, index.bit());
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn destroy_any_dynptr(&mut self, frame: impl WhichFrame, slot: SlotIdx) -> Result {
        match self.view.slot(frame, slot).bytes.get(0) == Byte::Dynptr
            && self.has(Feature::WritesDestroyDynptrs)
        {
            true => self.destroy_dynptr_at(self.view.index_of(frame), slot),
            false => Ok(()),
        }
    }

    /// What the slot will remember of a store, if more than its bytes.
    #[inline(always)]
    fn value_to_spill(
        &mut self,
        frame: impl WhichFrame,
        off: i32,
        size: Size,
        source: Option<Reg>,
    ) -> Result<Option<ValueId>> {
        let starts_slot = off & 7 == 0;
        let Some(source) = source else {
            let imm = self
                .stored_immediate()
                .filter(|&imm| starts_slot && (imm != 0 || self.has(Feature::SpillsEveryScalar)));
            let mask = if self.has(Feature::StoredConstantsLoseSign) { u32::MAX.into() } else { u64::MAX };
            return Ok(imm.map(|imm| self.view.values_mut().constant(i64::from(imm).cast_unsigned() & mask)));
        };
        if self.view.handle(source).is_scalar() {
            return if starts_slot { self.scalar_to_spill(source, size) } else { Ok(None) };
        }
        match self.view.reg(source).kind() {
            // These leave plain bytes.
            Kind::TpBuffer | Kind::Dynptr if !self.has(Feature::SpillsEveryPointer) => Ok(None),
            _ if size != Size::DW => {
                self.view.note_source();
                Err(MemoryFault::PartialPointerSpill.into())
            }
            Kind::Stack if self.view.index_of(frame) != self.view.top_index() => {
                Err(MemoryFault::StackPointerEscapes.into())
            }
            _ => Ok(Some(self.view.handle(source))),
        }
    }

    #[inline(always)]
    fn scalar_to_spill(&mut self, source: Reg, size: Size) -> Result<Option<ValueId>> {
        let value = self.view.reg(source);
        let fits = value.bounds.fits_in(size.bytes());
        if !self.has(Feature::SpillsEveryScalar) {
            if value.is_null() && !self.has(Feature::SpillsZeros)
                || value.bounds == self.view.value(ValueId::UNKNOWN).bounds
            {
                return Ok(None);
            }
            if self.insn().dst != Reg::FP.number() && !self.has(Feature::BacktracksAnySpill) {
                self.view.mark_precise(source)?;
            }
        } else if fits {
            self.link(source);
        }
        let handle = self.view.handle(source);
        Ok(Some(match fits {
            true => handle,
            false if self.has(Feature::NarrowingUnlinks) => self.unlinked(handle),
            false => self.view.values_mut().without_id(handle),
        }))
    }

    #[inline(never)]
    pub(super) fn write_bytes(
        &mut self,
        frame: FrameIdx,
        off: i32,
        size: Size,
        source: Option<Reg>,
    ) -> Result {
        let is_zero =
            source.map_or(self.stored_immediate() == Some(0), |source| self.view.reg(source).is_null());
        // Backtracking cannot follow a zero through plain bytes, so it must be precise from here.
        if let Some(source) = source.filter(|_| is_zero) {
            self.view.mark_precise(source)?;
        }
        let tag = if is_zero { Byte::Zero } else { Byte::Misc };
        self.view.stack_mut(frame).overwrite(
            SlotIdx::at(off),
            ByteSet::at(off, size.bytes()),
            tag,
            &self.target,
        );
        Ok(())
    }

    /// The value that a load gives, before it is cut to size.
    #[inline(always)]
    fn fill(&mut self, frame: impl WhichFrame, off: i32, size: Size, is_kept: bool) -> Result<ValueId> {
        let index = SlotIdx::at(off);
        let slot = self.view.slot(frame, index);
        if self.has(Feature::BacktracksAcrossFrames) {
            self.view.show_slots(index.bit());
        }
        self.view.mark_slots_read(frame, index.bit());
        if !self.has(Feature::ReadsUnwrittenStack) && (is_kept || !slot.bytes.is_spill()) {
            let unwritten = slot.bytes.matching(Byte::Invalid).and(ByteSet::at(off, size.bytes()));
            self.check_readable(slot.bytes, unwritten, off, size)?;
        }
        if size == Size::DW && slot.bytes == Bytes::all(Byte::Spill) {
            self.view.note_stack_access(frame, index);
            return Ok(if self.has(Feature::LinksFills) && is_kept {
                self.link_spill(self.view.index_of(frame), index)
            } else {
                slot.value
            });
        }
        let set = ByteSet::at(off, size.bytes());
        if slot.bytes.is_spill() {
            return self.fill_part(self.view.index_of(frame), off, size, is_kept);
        }
        self.check_readable(slot.bytes, slot.bytes.unreadable().and(set), off, size)?;
        Ok(self.plain_stack_value(slot.bytes.matching(Byte::Zero).contains(set)))
    }

    /// Fails at the lowest of the `unreadable` bytes of a load from `off`.
    #[inline(always)]
    pub(super) fn check_readable(&self, bytes: Bytes, unreadable: ByteSet, off: i32, size: Size) -> Result {
        let Some(lowest) = unreadable.lowest() else { return Ok(()) };
        let (byte, size) = (lowest - (off & 7), size.bytes());
        Err(match bytes.get(7 - lowest as usize) {
            Byte::Erased => MemoryFault::ErasedStack { reg: None, off, byte, size: size as i32 },
            _ => MemoryFault::UnreadableStack { off, byte, size },
        }
        .into())
    }

    /// Readies a spilled scalar for copying, as a move does a register.
    #[inline(never)]
    fn link_spill(&mut self, frame: FrameIdx, slot: SlotIdx) -> ValueId {
        let spilled = self.view.slot(frame, slot).value;
        let linked = if spilled.is_scalar() { self.linked(spilled) } else { spilled };
        self.view.stack_mut(frame).set_value(slot, linked);
        linked
    }

    /// A load that does not take exactly one whole spilled register.
    #[inline(never)]
    fn fill_part(&mut self, frame: FrameIdx, off: i32, size: Size, is_kept: bool) -> Result<ValueId> {
        let index = SlotIdx::at(off);
        let Slot { bytes, value } = self.view.slot(frame, index);
        if !value.is_scalar() {
            self.view.note_source();
            return Err(MemoryFault::PartialPointerFill.into());
        }
        let (set, keeps_parts) = (ByteSet::at(off, size.bytes()), self.has(Feature::SpillsEveryScalar));
        let is_low_part = off & 7 == 0
            && (size.bytes() == bytes.spilled_len() || keeps_parts && size.bytes() < bytes.spilled_len());
        if is_kept && !is_low_part {
            self.check_readable(bytes, bytes.erased().and(set), off, size)?;
        }
        if !is_kept || !is_low_part && !self.has(Feature::SpillsZeros) {
            Ok(ValueId::UNKNOWN)
        } else if is_low_part {
            self.view.note_stack_access(frame, index);
            match !keeps_parts || self.view.value(value).bounds.fits_in(size.bytes()) {
                true if self.has(Feature::LinksFills) && size == Size::W && bytes.spilled_len() == 4 => {
                    Ok(self.link_spill(frame, index))
                }
                true => Ok(value),
                false => Ok(self.unlinked(value)),
            }
        } else if bytes.matching(Byte::Spill).contains(set) && self.view.value(value).is_null() {
            self.view.note_stack_access(frame, index);
            Ok(ValueId::ZERO)
        } else {
            self.read_zeros(frame, std::iter::once((index, set)))
        }
    }

    /// What a load gives from some bytes of some slots, of which none is taken as a value.
    pub(super) fn read_zeros(
        &mut self,
        frame: FrameIdx,
        parts: impl Iterator<Item = (SlotIdx, ByteSet)>,
    ) -> Result<ValueId> {
        let mut spills = 0;
        for (index, set) in parts {
            self.view.show_slots(if self.has(Feature::BacktracksAcrossFrames) { index.bit() } else { 0 });
            let Slot { bytes, value } = self.view.slot(frame, index);
            let others = set.without(bytes.matching(Byte::Zero));
            if others.is_empty() {
                continue;
            } else if !(self.has(Feature::ReadsSpilledZeros)
                && bytes.matching(Byte::Spill).contains(others)
                && self.view.value(value).is_null())
            {
                return Ok(ValueId::UNKNOWN);
            }
            spills |= index.bit();
        }
        // Backtracking cannot follow such a load, so the zeros must be precise from here.
        slots_in(spills)
            .try_for_each(|slot| self.view.mark_place_precise(Place { frame, cell: Cell::Slot(slot) }))?;
        Ok(self.plain_stack_value(true))
    }

    #[inline]
    fn plain_stack_value(&mut self, is_zero: bool) -> ValueId {
        match (is_zero, self.has(Feature::SpillsZeros)) {
            (false, _) => ValueId::UNKNOWN,
            (true, true) => ValueId::ZERO,
            (true, false) => self.view.precise_zero(),
        }
    }
}

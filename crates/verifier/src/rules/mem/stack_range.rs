//! Accesses to a range of the stack: by helpers, or at a variable offset.

use bpfv_isa::{Reg, Size};

use super::Access;
use crate::fault::{MemoryFault, Rejection, Result, StackUse};
use crate::rules::{Rules, View};
use crate::state::{Byte, ByteSet, Bytes, FrameIdx, Kind, Slot, SlotIdx, Value, ValueId, WhichFrame};
use crate::target::limits::{POINTER_OFFSET, STACK_BYTES};
use crate::target::{Feature, Target, Wording};

/// How a helper uses a buffer on the stack.
#[derive(Clone, Copy, Debug)]
pub(in crate::rules) struct StackRange {
    pub zero_ok: bool,
    pub writes: bool,
    /// It fills the buffer without reading it.
    pub uninit_ok: bool,
}

/// What reading does to a range of the stack, and minds in it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    /// It refuses erased bytes.
    Strict,
    Lenient,
    /// It may also have changed the bytes.
    Clobbering,
}

/// The bytes of a frame that an access may touch, as offsets from its frame pointer.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub frame: FrameIdx,
    pub start: i32,
    pub end: i32,
    pub is_fixed: bool,
}

impl Span {
    /// Each slot with the bytes of it that are inside, from the lowest address up.
    pub(super) fn slots(&self) -> impl Iterator<Item = (SlotIdx, ByteSet)> {
        self.slot_indices().map(|index| (index, self.part_of(index)))
    }

    #[inline(always)]
    fn slot_indices(&self) -> impl Iterator<Item = SlotIdx> + use<> {
        let count = if self.start < self.end { SlotIdx::at(self.start).0 + 1 } else { 0 };
        (SlotIdx::at(self.end - 1).0..count).rev().map(SlotIdx)
    }

    #[inline(always)]
    fn part_of(&self, slot: SlotIdx) -> ByteSet {
        let start = self.start.max(slot.offset());
        ByteSet::at(start, (self.end - start).cast_unsigned())
    }

    fn mask(&self) -> u64 {
        if self.start >= self.end {
            return 0;
        }
        u64::MAX >> (63 - SlotIdx::at(self.start).index()) & u64::MAX << SlotIdx::at(self.end - 1).index()
    }
}

/// The unwritten bytes of a slot that a read of `set` is refused at, if it may not read such bytes.
pub(super) fn unwritten_in(bytes: Bytes, set: ByteSet, clobbers: bool, target: &Target) -> ByteSet {
    let unwritten = bytes.matching(Byte::Invalid).and(set);
    let first = bytes.not_numbers().and(set).lowest();
    match first.filter(|_| bytes.is_spill() && target.has(Feature::HelpersJudgeSpillsBySlot)) {
        // Quirk: a spill vouches for its whole slot, until the first byte that needs this has it clobbered.
        Some(first) => unwritten.without(if clobbers { ByteSet::at(first, 1) } else { ByteSet::ALL }),
        None => unwritten,
    }
}

impl<V: View> Rules<'_, V> {
    /// The bytes that an access through `pointer`, which is in `reg`, may touch.
    #[inline(always)]
    #[doc(alias = "check_stack_access_within_bounds")]
    pub(super) fn locate(
        &self,
        reg: Reg,
        pointer: &Value,
        off: i32,
        size: i32,
        usage: StackUse,
    ) -> Result<Span> {
        let (min, max) = match pointer.bounds.as_const() {
            Some(variable) => (variable.cast_signed(), variable.cast_signed()),
            None if pointer.bounds.smax() >= POINTER_OFFSET || pointer.bounds.smin() <= -POINTER_OFFSET => {
                return Err(MemoryFault::UnboundedStackIndex { usage, reg }.into());
            }
            None => (pointer.bounds.smin(), pointer.bounds.smax()),
        };
        let (start, end) = (min.wrapping_add(off.into()), max.wrapping_add(i64::from(off) + i64::from(size)));
        let depth = match usage == StackUse::Read && self.has(Feature::ReadsOnlyWrittenDepth) {
            true => 8 * i32::from(self.view.stack(pointer.frame()).depth()),
            false => STACK_BYTES,
        };
        if !(-i64::from(depth)..0).contains(&start) || end > 0 || size < 0 {
            return Err(self.outside_stack(reg, off, size, usage));
        }
        Ok(Span {
            frame: pointer.frame(),
            start: start as i32,
            end: end as i32,
            is_fixed: pointer.bounds.bits.is_const(),
        })
    }

    /// Counts an access, whose offset has the fixed part `off`, towards the depth of its function and of
    /// its frame, which is `frame`.
    #[inline(always)]
    pub(super) fn claim(&mut self, span: &Span, frame: impl WhichFrame, size: i32, off: i32) {
        if size != 0 && self.has(Feature::HelpersBreakFastcall) {
            self.check_fastcall_contract(span.frame, span.start);
        }
        let lowest = SlotIdx::at(span.start);
        let grows = self.view.stack_mut(frame).reach(lowest);
        if self.has(Feature::ReadsOnlyWrittenDepth) {
            self.count_depth(span.frame, off);
        } else if grows {
            self.count_depth(span.frame, lowest.offset());
        }
    }

    #[inline(always)]
    fn count_depth(&mut self, frame: FrameIdx, off: i32) {
        let used = &mut self.view.usage_mut(self.view.activation_of(frame).subprog).stack_depth;
        *used = (*used).max(off.min(0).unsigned_abs());
    }

    #[cold]
    #[inline(never)]
    pub(super) fn outside_stack(&self, reg: Reg, off: i32, size: i32, usage: StackUse) -> Rejection {
        let variable = self.view.reg(reg).variable_offset(&self.target);
        if variable.unknown == 0 {
            return MemoryFault::StackOutOfBounds { usage, reg, off, size }.into();
        }
        let off = self.says(Wording::CompactLog).then_some(off);
        MemoryFault::VariableStackOutOfBounds { usage, reg, variable, off, size }.into()
    }

    /// Checks a helper's buffer. If this gives `true`, the helper only fills it: nothing was read, and
    /// the caller is to call [`store_unknown`](Self::store_unknown) once all arguments are checked.
    #[doc(alias = "check_stack_range_initialized")]
    pub(in crate::rules) fn check_stack_range(
        &mut self,
        reg: Reg,
        off: i32,
        size: i32,
        range: StackRange,
    ) -> Result<bool> {
        self.check_stack_buffer(reg, off, size, range, false)
    }

    /// The same for a buffer of which, if `may_be_erased`, the callee is known to read only the live part.
    pub(in crate::rules) fn check_stack_buffer(
        &mut self,
        reg: Reg,
        off: i32,
        size: i32,
        range: StackRange,
        may_be_erased: bool,
    ) -> Result<bool> {
        if size == 0 && !range.zero_ok {
            return Err(MemoryFault::ZeroSizedRead.into());
        }
        let usage = match (self.says(Wording::NamesIndirectAccess), range.writes) {
            (true, _) => StackUse::Indirect,
            (false, true) => StackUse::Write,
            (false, false) => StackUse::Read,
        };
        let span = self.locate(reg, self.view.reg(reg), off, size, usage)?;
        let is_filled = range.uninit_ok && span.is_fixed;
        let reader = match range.writes || !self.has(Feature::HelperReadsKeepStack) {
            true => Reader::Clobbering,
            false if may_be_erased => Reader::Lenient,
            false => Reader::Strict,
        };
        if self.is_guarded() && !is_filled {
            // A copy, so that `span` stays in registers on the usual path.
            self.guard_buffer(reg, &{ span }, off, size, usage, reader)?;
        }
        if !self.has(Feature::ReadsOnlyWrittenDepth) {
            self.claim(&span, span.frame, size, off);
        } else if !is_filled {
            self.count_depth(span.frame, span.start);
        }
        if !is_filled {
            return self.read_span(reg, &span, size, usage, reader).map(|()| false);
        }
        if self.has(Feature::WritesDestroyDynptrs) && !self.has(Feature::HelpersDestroyDynptrs) {
            let stack = self.view.stack(span.frame);
            for index in span.slot_indices() {
                let bytes = stack.slot(index).bytes;
                if !bytes.special().is_empty()
                    && let Some(byte) = bytes.matching(Byte::Dynptr).and(span.part_of(index)).lowest()
                {
                    return Err(MemoryFault::WriteOverDynptr(index.offset() + byte).into());
                }
            }
        }
        Ok(true)
    }

    #[inline(never)]
    fn guard_buffer(
        &mut self,
        reg: Reg,
        span: &Span,
        off: i32,
        size: i32,
        usage: StackUse,
        reader: Reader,
    ) -> Result {
        if usage == StackUse::Read {
            self.check_within_depth(reg, span, off, size)?;
        }
        let Some(secret) = self.first_secret(span, reader == Reader::Clobbering) else { return Ok(()) };
        self.claim(span, span.frame, size, off);
        self.view.mark_slots_read(span.frame, Span { end: secret, ..*span }.mask());
        Err(self.unreadable(reg, *span, secret, size, usage))
    }

    /// Fills a buffer that [`check_stack_range`](Self::check_stack_range) passed with unknown bytes.
    /// A kernel quirk: it does so a byte at a time, so no slot counts as overwritten.
    pub(in crate::rules) fn store_unknown(&mut self, reg: Reg, size: i32) -> Result {
        if size > 0 {
            let pointer = self.view.reg(reg);
            let (span, off) = (self.locate(reg, pointer, pointer.off, size, StackUse::Write)?, pointer.off);
            self.claim(&span, span.frame, size, off);
            self.check_fastcall_contract(span.frame, span.start);
            self.view.show_slots(span.mask());
            if self.is_guarded() {
                (span.start..span.end)
                    .try_for_each(|off| self.guard_store(span.frame, off, Size::B, false))?;
            }
            if self.has(Feature::HelpersDestroyDynptrs) {
                span.slot_indices().try_for_each(|index| self.destroy_any_dynptr(span.frame, index))?;
            }
            let stack = self.view.stack_mut(span.frame);
            for index in span.slot_indices() {
                if stack.slot(index) != Slot::NUMBER {
                    stack.overwrite(index, span.part_of(index), Byte::Misc, &self.target);
                }
            }
        }
        Ok(())
    }

    /// Reads every byte of a span.
    #[inline(always)]
    fn read_span(&mut self, reg: Reg, span: &Span, size: i32, usage: StackUse, reader: Reader) -> Result {
        let (stack, values) = self.view.stack_and_values(span.frame);
        if self.target.has(Feature::ReadsOnlyWrittenDepth)
            && size > 0
            && SlotIdx::at(span.start).0 >= stack.depth()
        {
            return Err(self.unreadable(reg, *span, span.start, size, usage));
        }
        for index in span.slot_indices() {
            if stack.slot(index) == Slot::NUMBER {
                continue;
            }
            let (Slot { mut bytes, mut value }, set) = (stack.slot(index), span.part_of(index));
            let (special, erased) = (bytes.special().and(set), bytes.erased().and(set));
            if let Some(byte) = erased.lowest().filter(|_| reader == Reader::Strict) {
                return Err(MemoryFault::ErasedStack {
                    reg: Some(reg),
                    off: span.start,
                    byte: index.offset() + byte - span.start,
                    size,
                }
                .into());
            }
            if !self.target.has(Feature::ReadsUnwrittenStack)
                && let Some(byte) =
                    unwritten_in(bytes, set, reader == Reader::Clobbering, &self.target).lowest()
            {
                return Err(self.unreadable(reg, *span, index.offset() + byte, size, usage));
            }
            if !special.is_empty() {
                if self.target.has(Feature::HelpersKeepSpilledObjects) && values[value].ty.is(Kind::Btf) {
                    continue;
                }
                let may_read_spill = bytes.is_spill() || !self.target.has(Feature::HelpersJudgeSpillsBySlot);
                let unreadable =
                    if may_read_spill { special.without(bytes.matching(Byte::Spill)) } else { special };
                if let Some(byte) = unreadable.lowest() {
                    return Err(self.unreadable(reg, *span, index.offset() + byte, size, usage));
                }
                (bytes, value) = (bytes.scrubbed(), ValueId::NOT_INIT);
            }
            if reader == Reader::Clobbering {
                stack.update(index, Slot { bytes: bytes.with(set.without(erased), Byte::Misc), value });
            }
        }
        self.view.mark_slots_read(span.frame, span.mask());
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn unreadable(&self, reg: Reg, span: Span, off: i32, size: i32, usage: StackUse) -> Rejection {
        let place = match span.is_fixed {
            true => format!("off {}", span.start),
            false => format!("var_off {}", self.view.reg(reg).variable_offset(&self.target)),
        };
        let indirect = usage == StackUse::Indirect;
        MemoryFault::UnreadableStackRange { indirect, reg, place, byte: off - span.start, size }.into()
    }

    pub(super) fn read_variable_stack(
        &mut self,
        access: &Access,
        span: &Span,
        is_kept: bool,
    ) -> Result<ValueId> {
        if !is_kept {
            let variable = self.view.reg(access.base).variable_offset(&self.target);
            return Err(MemoryFault::VariableStackAtomic {
                variable,
                off: access.off,
                size: access.size.bytes(),
            }
            .into());
        }
        self.read_span(access.base, span, access.len(), StackUse::Read, Reader::Strict)?;
        self.read_zeros(span.frame, span.slots())
    }

    /// Any byte of the span may be the one that is written, so only zero over zero keeps what is known.
    pub(super) fn write_variable_stack(&mut self, span: &Span, source: Option<Reg>) -> Result {
        let keeps_spills = self.has(Feature::SpillsEveryScalar);
        let writes_zero = match source {
            Some(source) => self.view.reg(source).is_null(),
            None => self.has(Feature::StoresImmediatesToContext) && self.stored_immediate() == Some(0),
        };
        for (index, _) in span.slots() {
            self.destroy_any_dynptr(span.frame, index)?;
        }
        self.view.show_slots(span.mask());
        let mut kept_a_zero = false;
        for off in span.start..span.end {
            let (index, byte) = (SlotIdx::at(off), ByteSet::at(off, 1));
            let Slot { mut bytes, value } = self.view.slot(span.frame, index);
            let is_spilled_zero = keeps_spills && bytes.is_spill() && self.view.value(value).is_null();
            if writes_zero && is_spilled_zero && bytes.matching(Byte::Spill).contains(byte) {
                kept_a_zero = true;
                continue;
            }
            if bytes.is_special() && self.has(Feature::VariableWritesScrubSpills) {
                bytes = bytes.scrubbed();
            }
            let stays_zero = writes_zero && bytes.matching(Byte::Zero).contains(byte);
            kept_a_zero |= stays_zero;
            let bytes = bytes.with(byte, if stays_zero { Byte::Zero } else { Byte::Misc });
            // A kernel quirk: what is left of a spill may still look like one, but holds no register.
            let value = if bytes.is_spill() { ValueId::NOT_INIT } else { value.left_in_slot(&self.target) };
            self.view.stack_mut(span.frame).set_slot(index, Slot { bytes, value });
        }
        source.filter(|_| kept_a_zero).map_or(Ok(()), |source| self.view.mark_precise(source))
    }
}

//! The stack in a load without `CAP_PERFMON`: only what was written may be read, and a pointer only whole.
//!
//! No pointer to the stack has a variable offset in such a load.

use bpfv_isa::{Reg, Size};

use super::stack_range::{Span, unwritten_in};
use super::{Access, Direction};
use crate::fault::{GuardFault, Result, StackUse};
use crate::rules::{Rules, View};
use crate::state::{Byte, ByteSet, FrameIdx, Kind, SlotIdx, ValueId};
use crate::target::Feature;

impl<V: View> Rules<'_, V> {
    #[inline(never)]
    pub(super) fn access_guarded_stack(&mut self, access: &Access, span: &Span) -> Result<ValueId> {
        if !access.is_store() {
            self.check_within_depth(access.base, span, access.off, access.len())?;
        }
        self.claim(span, span.frame, access.len(), access.off);
        match access.direction {
            Direction::Load { dst, .. } => self.guard_load(span, access.size, dst.is_some())?,
            Direction::Store { source } => {
                let is_pointer = source.is_some_and(|source| self.view.handle(source).is_pointer());
                self.guard_store(span.frame, span.start, access.size, is_pointer)?;
                if !is_pointer && !self.target.capabilities().may_be_complex() {
                    self.begin_store(span.frame, SlotIdx::at(span.start), access.size)?;
                    return self
                        .write_bytes(span.frame, span.start, access.size, source)
                        .map(|()| ValueId::UNKNOWN);
                }
            }
        }
        self.access_stack(access, span, span.frame)
    }

    /// A read may not make a frame grow.
    pub(super) fn check_within_depth(&self, reg: Reg, span: &Span, off: i32, size: i32) -> Result {
        match SlotIdx::at(span.start).0 < self.view.stack(span.frame).depth() {
            true => Ok(()),
            false => Err(self.outside_stack(reg, off, size, StackUse::Read)),
        }
    }

    fn guard_load(&mut self, span: &Span, size: Size, is_kept: bool) -> Result {
        let (index, off) = (SlotIdx::at(span.start), span.start);
        let slot = self.view.slot(span.frame, index);
        self.view.mark_slots_read(span.frame, index.bit());
        let unreadable = match slot.bytes.is_spill() {
            true if !is_kept && size == Size::DW && !slot.value.is_scalar() => {
                return Err(GuardFault::AtomicOnStackPointer(off).into());
            }
            true if !is_kept && !self.has(Feature::AtomicsReadAllOfSpills) => return Ok(()),
            true => slot.bytes.matching(Byte::Invalid),
            false => slot.bytes.not_numbers(),
        };
        self.check_readable(slot.bytes, unreadable.and(ByteSet::at(off, size.bytes())), off, size)
    }

    /// A later load might overtake a store, and take what was there before for what it is not.
    pub(super) fn guard_store(&mut self, frame: FrameIdx, off: i32, size: Size, is_pointer: bool) -> Result {
        let slot = self.view.slot(frame, SlotIdx::at(off));
        let is_kept_whole = !slot.value.is_scalar() || !self.has(Feature::AnyoneSplitsSpilledScalars);
        if slot.bytes.is_spill() && is_kept_whole && size != Size::DW {
            return Err(GuardFault::PartialStackOverwrite.into());
        }
        let looked_at = if self.has(Feature::BarriersFollowTopOfSlot) { -(size.bytes() as i32) } else { off };
        let changes_kind =
            is_pointer || !slot.bytes.not_numbers().and(ByteSet::at(looked_at, size.bytes())).is_empty();
        self.hardening().barrier_after |= changes_kind && !self.target.arch().jit().orders_stores;
        Ok(())
    }

    /// The lowest byte of a buffer that a helper may not see. Erased ones are not among them.
    pub(super) fn first_secret(&self, span: &Span, clobbers: bool) -> Option<i32> {
        span.slots().find_map(|(index, set)| {
            let slot = self.view.slot(span.frame, index);
            let is_kept =
                self.has(Feature::HelpersKeepSpilledObjects) && self.view.value(slot.value).ty.is(Kind::Btf);
            let secret = match slot.bytes.is_spill() && (slot.value.is_scalar() || is_kept) {
                true => unwritten_in(slot.bytes, set, clobbers, &self.target),
                false => slot.bytes.not_numbers(),
            };
            secret.without(slot.bytes.erased()).and(set).lowest().map(|byte| index.offset() + byte)
        })
    }
}

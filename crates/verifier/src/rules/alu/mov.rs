//! Moves, and the ids that link a scalar to its copies.

use bpfv_isa::{Reg, Size, Width};

use crate::eval::{Cast, Operation};
use crate::fault::Result;
use crate::rules::{Rules, View};
use crate::state::{Id, Kind, Value, ValueId};
use crate::target::Feature;

impl<V: View> Rules<'_, V> {
    #[inline(always)]
    pub(in crate::rules) fn mov_immediate(&mut self, width: Width, dst: Reg, imm: i32) {
        let number =
            if width == Width::W32 { imm.cast_unsigned().into() } else { i64::from(imm).cast_unsigned() };
        let constant = self.view.values_mut().constant(number);
        self.view.write_handle(dst, constant);
    }

    /// A kernel quirk: it repairs the copy, and not the original.
    #[inline(always)]
    pub(in crate::rules) fn mov(&mut self, dst: Reg, src: Reg) -> Result {
        let mut value = self.view.read(src)?;
        if value.is_scalar() {
            let linked = self.link(src);
            value = self.repaired(linked, "alu")?;
        }
        self.view.write_handle(dst, value);
        Ok(())
    }

    #[inline(always)]
    pub(in crate::rules) fn mov_low_half(&mut self, dst: Reg, src: Reg) -> Result {
        let source = self.view.read(src)?;
        let value = if source.is_constant() {
            let number = self.view.values().number(source);
            if number >> 32 == 0 {
                source
            } else {
                self.view.values_mut().constant(number & u64::from(u32::MAX))
            }
        } else if source.is_scalar() {
            let keeps_link =
                self.has(Feature::LinksNarrowCopies) && self.view.value(source).bounds.fits_in(4);
            self.narrow_copy(src, keeps_link, Cast::ZeroExtend)?
        } else {
            ValueId::unknown(Size::W)
        };
        self.view.write_handle(dst, value);
        Ok(())
    }

    pub(in crate::rules) fn mov_extending_sign(
        &mut self,
        width: Width,
        from: Size,
        dst: Reg,
        src: Reg,
    ) -> Result {
        let value = if self.view.read(src)?.is_scalar() {
            let is_unchanged = self.view.reg(src).bounds.umax() < 1 << (from.bits() - 1);
            self.narrow_copy(src, is_unchanged, Cast::SignExtend(from, width))?
        } else if width == Width::W32 {
            ValueId::unknown(Size::W)
        } else {
            ValueId::UNKNOWN
        };
        self.view.write_handle(dst, value);
        Ok(())
    }

    #[inline(always)]
    fn narrow_copy(&mut self, src: Reg, keeps_link: bool, cast: Cast) -> Result<ValueId> {
        let source = if keeps_link { self.link(src) } else { self.unlinked(self.view.handle(src)) };
        let copy = self.cast(cast, source);
        self.repaired(copy, "alu")
    }

    pub(in crate::rules) fn cast_address_space(&mut self, dst: Reg, src: Reg, from_user: bool) -> Result {
        self.view.require(src)?;
        let kind = if from_user { Kind::Arena } else { Kind::Scalar };
        self.view.write(dst, Value { ty: kind.plain(), ..Value::unknown() });
        Ok(())
    }

    /// A scalar with other bounds, and the same id.
    #[inline(always)]
    pub(in crate::rules) fn cast(&mut self, cast: Cast, scalar: ValueId) -> ValueId {
        let number = self.view.values_mut().without_id(scalar);
        let [result, ..] = self.view.evaluate(Operation::Cast(cast), [number; 2]);
        let values = self.view.values_mut();
        match result {
            _ if result == number => scalar,
            _ if scalar == number => result,
            _ => values.with_id(result, values[scalar].id),
        }
    }

    /// Readies a scalar for copying: with an id, a later comparison of one copy refines them all.
    #[inline(always)]
    #[doc(alias = "assign_scalar_id_before_mov")]
    pub(in crate::rules) fn link(&mut self, reg: Reg) -> ValueId {
        let handle = self.view.handle(reg);
        let linked = self.linked(handle);
        if linked != handle {
            self.view.set_handle(reg, linked);
        }
        linked
    }

    /// What a scalar becomes when it is about to be copied.
    #[inline(always)]
    pub(in crate::rules) fn linked(&mut self, handle: ValueId) -> ValueId {
        let links_constants = !self.has(Feature::LinksNarrowCopies);
        if handle.is_constant() && !links_constants {
            return handle;
        }
        let value = self.view.value(handle);
        let wants_id = links_constants || !value.bounds.bits.is_const();
        if value.id.is_shifted() {
            self.relinked(handle, wants_id)
        } else if wants_id && !handle.has_id() {
            let id = self.view.fresh_id();
            self.view.values_mut().with_id(handle, id)
        } else {
            handle
        }
    }

    /// A copy to which a constant was added starts a family of its own.
    #[inline(never)]
    fn relinked(&mut self, handle: ValueId, wants_id: bool) -> ValueId {
        let id = if wants_id { self.view.fresh_id() } else { Id::NONE };
        self.view.values_mut().derive(handle, |value| (value.id, value.off) = (id, 0))
    }

    /// The same scalar as no other's copy.
    #[inline]
    pub(in crate::rules) fn unlinked(&mut self, scalar: ValueId) -> ValueId {
        match self.has(Feature::UnlinkingClearsDistance) {
            true => self.view.values_mut().without_link(scalar),
            false => self.view.values_mut().without_id(scalar),
        }
    }
}

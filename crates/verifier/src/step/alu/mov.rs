//! Moves, and the ids that link a scalar to its copies.

use bpfv_isa::{Operand, Reg, Size, Width};

use crate::fault::Result;
use crate::machine::Machine;
use crate::state::{Id, Kind, Value, ValueId, bit};

impl Machine<'_> {
    #[inline]
    pub(in crate::step) fn mov(&mut self, width: Width, dst: Reg, src: Operand) -> Result {
        let (value, is_settled) = match (src, width) {
            (Operand::Imm(imm), Width::W32) => (self.values.constant(imm.cast_unsigned().into()), true),
            (Operand::Imm(imm), Width::W64) => (self.values.constant(i64::from(imm).cast_unsigned()), true),
            (Operand::Reg(src), _) => {
                let value = match (self.read(src)?, width) {
                    (value, Width::W64) if !value.is_scalar() => value,
                    (_, Width::W64) => self.link(src),
                    (value, Width::W32) if !value.is_scalar() => ValueId::unknown(Size::W),
                    (_, Width::W32) => self.low_half_of(src)?,
                };
                (value, self.state.trail.settled & bit(src) != 0)
            }
        };
        self.write_handle(dst, value);
        if is_settled {
            self.state.trail.settled |= bit(dst);
        }
        Ok(())
    }

    /// Readies a scalar for copying: with an id, a later comparison of one copy refines them all.
    #[inline]
    pub(in crate::step) fn link(&mut self, reg: Reg) -> ValueId {
        let value = self.reg(reg);
        let wants_id = !(self.rules.links_narrow_copies && value.bounds.bits.is_const());
        if value.id.is_shifted() || wants_id && !value.id.is_some() {
            let off = if value.id.is_shifted() { 0 } else { value.off };
            let id = if wants_id { self.fresh_id() } else { Id::NONE };
            self.refine(reg, |value| (value.id, value.off) = (id, off));
        }
        self.handle(reg)
    }

    fn low_half_of(&mut self, src: Reg) -> Result<ValueId> {
        if let Some(constant) = self.reg(src).as_plain_const() {
            return Ok(self.values.constant(u64::from(constant as u32)));
        }
        let is_whole = self.rules.links_narrow_copies && self.reg(src).bounds.fits_in(4);
        let source = if is_whole { self.link(src) } else { self.handle(src) };
        let mut copy = self.values[source];
        copy.bounds.zero_extend(&self.scalar_rules);
        self.repair(&mut copy.bounds, "alu")?;
        if !is_whole {
            self.unlink(&mut copy);
        } else if copy.bounds == self.values[source].bounds {
            return Ok(source);
        }
        Ok(self.values.add(copy))
    }

    pub(in crate::step) fn mov_extending_sign(
        &mut self,
        width: Width,
        from: Size,
        dst: Reg,
        src: Reg,
    ) -> Result {
        if !self.read(src)?.is_scalar() {
            let unknown = if width == Width::W32 { ValueId::unknown(Size::W) } else { ValueId::UNKNOWN };
            self.write_handle(dst, unknown);
            return Ok(());
        }
        let is_unchanged = self.reg(src).bounds.umax() < 1 << (from.bits() - 1);
        if is_unchanged {
            self.link(src);
        }
        let mut copy = *self.reg(src);
        if !is_unchanged {
            self.unlink(&mut copy);
        }
        match width {
            Width::W32 => copy.bounds.sign_extend_low(from, &self.scalar_rules),
            Width::W64 => copy.bounds.sign_extend(from),
        }
        self.repair(&mut copy.bounds, "alu")?;
        self.write(dst, copy);
        Ok(())
    }

    pub(in crate::step) fn cast_address_space(&mut self, dst: Reg, src: Reg, from_user: bool) -> Result {
        self.read(src)?;
        let kind = if from_user { Kind::Arena } else { Kind::Scalar };
        self.write(dst, Value { ty: kind.plain(), ..Value::unknown() });
        Ok(())
    }
}

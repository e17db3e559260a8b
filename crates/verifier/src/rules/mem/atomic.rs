//! Atomic operations, and loads and stores with an ordering.

use bpfv_isa::{AtomicOp, Reg, Size};

use super::Direction;
use crate::fault::{MemoryFault, Result};
use crate::rules::malformed::check_writable;
use crate::rules::{Rules, View};
use crate::state::{Kind, ValueId};
use crate::target::Feature;

const LOADS: &str = "BPF_ATOMIC loads from";
const STORES: &str = "BPF_ATOMIC stores into";

impl<V: View> Rules<'_, V> {
    pub(in crate::rules) fn atomic(
        &mut self,
        op: AtomicOp,
        base: Reg,
        off: i16,
        size: Size,
        src: Reg,
    ) -> Result {
        self.view.require(src)?;
        self.view.require(base)?;
        let result =
            if op == AtomicOp::CmpXchg { self.view.require(Reg::R0).map(|()| Reg::R0)? } else { src };
        if let Some(reg) =
            [result, src].into_iter().find(|&reg| self.is_guarded() && self.view.handle(reg).is_pointer())
        {
            return Err(MemoryFault::LeaksAddress { reg, into: "mem" }.into());
        }
        let fetches_bits = matches!(op, AtomicOp::FetchAnd | AtomicOp::FetchOr | AtomicOp::FetchXor);
        self.check_atomic_pointer(
            base,
            if self.has(Feature::HasAtomicOperations) { STORES } else { "BPF_XADD stores into" },
            !fetches_bits || self.target.arch().jit().fetches_bits_in_arenas,
        )?;
        if op.fetches() {
            check_writable(result)?;
            self.view.write_handle(result, ValueId::UNKNOWN);
        }
        let (off, load) = (off.into(), |dst| Direction::Load { dst, signed: false });
        self.access(base, off, size, load(None), true)?;
        if op.fetches() {
            self.access(base, off, size, load(Some(result)), true)?;
        }
        let ty = self.view.reg(base).ty;
        if self.has(Feature::AtomicsNeedOnePointerKind) || ty.is(Kind::Arena) {
            self.record_pointer::<false>(ty, false)?;
        }
        self.view.facts_mut().add_pointer(ty);
        self.access(base, off, size, Direction::Store { source: None }, true)?;
        Ok(())
    }

    pub(in crate::rules) fn load_acquire(&mut self, dst: Reg, base: Reg, off: i16, size: Size) -> Result {
        self.view.require(base)?;
        let (ty, checks_first) = (self.view.reg(base).ty, self.has(Feature::ProbesMergedLoads));
        if checks_first {
            self.check_atomic_pointer(base, LOADS, true)?;
            if ty.may_fault() {
                return Err(MemoryFault::InstructionNotForPointer { what: LOADS, reg: base, ty }.into());
            }
        }
        self.access(base, off.into(), size, Direction::Load { dst: Some(dst), signed: false }, true)?;
        self.record_pointer::<false>(ty, false)?;
        // A kernel quirk: it looks at the base after the load, which may have replaced it.
        if checks_first { Ok(()) } else { self.check_atomic_pointer(base, LOADS, true) }
    }

    pub(in crate::rules) fn store_release(&mut self, base: Reg, off: i16, size: Size, src: Reg) -> Result {
        self.view.require(src)?;
        self.view.require(base)?;
        self.access(base, off.into(), size, Direction::Store { source: Some(src) }, true)?;
        self.record_pointer::<false>(self.view.reg(base).ty, false)?;
        self.check_atomic_pointer(base, STORES, true)
    }

    fn check_atomic_pointer(&self, reg: Reg, what: &'static str, arena_ok: bool) -> Result {
        let ty = self.view.reg(reg).ty;
        let is_refused = match ty.kind {
            Kind::Context | Kind::Packet | Kind::PacketMeta | Kind::FlowKeys => true,
            Kind::Arena => !arena_ok,
            _ => ty.is_socket(),
        };
        if is_refused { Err(MemoryFault::InstructionNotForPointer { what, reg, ty }.into()) } else { Ok(()) }
    }
}

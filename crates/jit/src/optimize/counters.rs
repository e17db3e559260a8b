//! Turns a load, an addition and a store back to the same place into one instruction.

use bpfv_isa::{AluOp, Size};

use super::liveness;
use crate::ir::{Binary, Function, Inst, Step};

pub(super) fn fuse(function: &mut Function) {
    let live = liveness::live_after(function);
    let mut out: Vec<Step> = Vec::with_capacity(function.steps.len());
    for (&step, live) in function.steps.iter().zip(live) {
        out.push(step);
        if let [.., load, add, store] = out[..]
            && let Inst::Load { size: size @ (Size::W | Size::DW), dst, address, .. } = load.inst
            && let Inst::Binary(Binary { width, rhs, .. }) = add.inst
            && add.inst == Inst::binary(AluOp::Add, width, dst, dst, rhs)
            && store.inst == (Inst::Store { size, address, src: dst.into() })
            && width.bits() >= size.bits()
            && !(live | address | rhs).contains(dst)
        {
            out.truncate(out.len() - 3);
            out.push(Step { inst: Inst::Increase { size, address, by: rhs }, ..add });
        }
    }
    function.steps = out;
}

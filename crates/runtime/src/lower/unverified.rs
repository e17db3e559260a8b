//! Lowers instructions that no verifier has seen: raw bytecode and converted classic filters.

use bpfv_isa::opcode::{CALL, JMP, X};
use bpfv_isa::{Callee, Insn, InsnIdx, Op as Source, Reg, Width, decode_all};

use super::emit::{Emitter, FULL_STACK};
use crate::code::{Code, Op};
use crate::{Error, FaultKind, helpers};

/// Functions start wherever a call lands, and each has the whole stack.
pub(crate) fn raw(insns: &[Insn]) -> Result<Code, Error> {
    let calls = decode_all(insns).filter_map(|(at, op)| match op {
        Ok(Source::Call(Callee::Subprog(offset))) => Some(at.target(offset)),
        _ => None,
    });
    let mut starts: Vec<_> = calls.filter(|start| start.index() < insns.len()).chain([InsnIdx(0)]).collect();
    starts.sort_unstable();
    starts.dedup();
    let mut emitter = Emitter::new("bytecode", insns.len(), starts)?;
    for extent in emitter.extents() {
        let body = &insns[extent.clone()];
        emitter.begin_function(FULL_STACK, body.iter().any(|insn| insn.is_may_goto()));
        for (within, op) in decode_all(body) {
            let at = InsnIdx::new(extent.start + within.index());
            emitter.begin_instruction(at);
            match (op, helper_register(insns[at.index()])) {
                (_, Some(register)) => {
                    emitter.mov(Width::W64, Reg::R1, register);
                    emitter.push(Op::Call(helpers::call_by_number().into()));
                }
                (Ok(Source::Call(Callee::Helper(id))), _) => call(&mut emitter, id),
                (op, _) => emitter.plain(op.map_err(|error| Error::malformed(at, error))?)?,
            }
        }
        emitter.end_function()?;
    }
    emitter.finish()
}

/// For `callx`, which compilers emit but Linux lacks, the register that holds the helper's number.
fn helper_register(insn: Insn) -> Option<Reg> {
    Reg::new(insn.dst).filter(|_| insn == Insn::new(JMP | CALL | X, insn.dst, 0, 0, 0))
}

fn call(emitter: &mut Emitter, id: i32) {
    let name = helpers::name(id);
    match helpers::without_arguments(&name) {
        Some(builtin) => emitter.push(Op::Call(builtin.into())),
        None => emitter.trap(FaultKind::Missing(name.into())),
    }
}

/// Checks all that [`crate::Filter`] promises.
pub(crate) fn filter(insns: &[Insn]) -> Result<Code, Error> {
    let mut emitter = Emitter::new("filter", insns.len(), vec![InsnIdx(0)])?;
    let (mut ops, mut depth) = (Vec::new(), 0);
    for (at, op) in decode_all(insns) {
        let op = op.map_err(|error| Error::malformed(at, error))?;
        depth = stack_needed(op).ok_or_else(|| Error::malformed(at, "a filter cannot do this"))?.max(depth);
        ops.push((at, op));
    }
    emitter.begin_function(depth, false);
    for (at, op) in ops {
        emitter.begin_instruction(at);
        match op {
            Source::LoadPacket { size, index, off } => {
                emitter.push(Op::LoadPacket { size, index, off: off as u32 })
            }
            op => emitter.plain(op)?,
        }
    }
    emitter.end_function()?;
    emitter.finish()
}

/// How much stack an instruction needs, if a filter may have it.
fn stack_needed(op: Source) -> Option<u32> {
    let writable = |dst| (dst != Reg::R1 && dst != Reg::R2).then_some(0);
    let slot = |size: bpfv_isa::Size, off: i16| {
        u32::try_from(-i32::from(off)).ok().filter(|depth| (size.bytes()..=FULL_STACK).contains(depth))
    };
    match op {
        Source::Alu { dst, .. } | Source::Neg { dst, .. } | Source::MovSx { dst, .. } => writable(dst),
        Source::Swap { dst, .. } | Source::LoadImm64 { dst, .. } => writable(dst),
        Source::Load { size, dst, base: Reg::FP, off, .. } => writable(dst).and(slot(size, off)),
        Source::Store { size, base: Reg::FP, off, .. } => slot(size, off),
        Source::Jump { off: 0.. } | Source::JumpLong { off: 0.. } | Source::Branch { off: 0.., .. } => {
            Some(0)
        }
        Source::LoadPacket { .. } | Source::Exit => Some(0),
        _ => None,
    }
}

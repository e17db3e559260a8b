//! x86_64 instructions, as the survey sees them.

use std::sync::LazyLock;

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::survey::listing::{Convention, Effect, Flow, Operand, Reg, Regs, Sum, Target};

const RAX: Reg = 0;
const RDX: Reg = 1;
const RCX: Reg = 2;
const RBX: Reg = 3;
const RSI: Reg = 4;
const RDI: Reg = 5;
const RBP: Reg = 6;
const RSP: Reg = 7;

/// System V's.
pub const CONVENTION: Convention = Convention {
    registers: 16,
    stack_pointer: RSP,
    link: None,
    arguments: &[RDI, RSI, RDX, RCX, 8, 9],
    callee_saved: 1 << RBX | 1 << RBP | 0xf000,
    system_call: RAX,
};

/// The general registers, by their number in an instruction.
pub(super) const NUMBERED: [Reg; 16] = [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, 8, 9, 10, 11, 12, 13, 14, 15];

/// Adds the effects of `insn` to `found`, and returns its flow and the registers that it uses.
pub(super) fn lift(insn: &Instruction, found: &mut Vec<Effect>) -> (Flow, Regs) {
    let flow = flow(insn);
    if let Flow::Next = flow {
        effects(insn, found);
    }
    (flow, if let Flow::Pad | Flow::Stop = flow { 0 } else { reads(insn) })
}

/// The length of the first instruction of `code`, if it is known to touch only general registers.
pub fn general_instruction_len(code: &[u8]) -> Option<usize> {
    use CpuidFeature::*;
    const GENERAL: [CpuidFeature; 16] = [
        INTEL8086,
        INTEL186,
        INTEL286,
        INTEL386,
        INTEL486,
        X64,
        CMOV,
        TSC,
        RDTSCP,
        RDPID,
        SYSCALL,
        MULTIBYTENOP,
        PAUSE,
        CET_IBT,
        BMI1,
        BMI2,
    ];
    let insn = Decoder::new(64, code, DecoderOptions::NONE).decode();
    let is_general = insn.cpuid_features().iter().all(|feature| GENERAL.contains(feature));
    (!insn.is_invalid() && is_general || insn.mnemonic() == Mnemonic::Lfence).then(|| insn.len())
}

/// By iced's number for a register, the general register that it is a part of.
type Generals = [Option<Reg>; 256];

static GENERALS: LazyLock<Generals> = LazyLock::new(|| {
    std::array::from_fn(|register| {
        let number = Register::try_from(register).ok().filter(|it| it.is_gpr())?.full_register().number();
        NUMBERED.get(number).copied()
    })
});

#[inline(always)]
fn general(register: Register) -> Option<Reg> {
    GENERALS[register as usize]
}

/// An operand that is missing, or of another kind, has no register.
#[inline(always)]
pub(super) fn reads(insn: &Instruction) -> Regs {
    let named = [
        insn.op0_register(),
        insn.op1_register(),
        insn.op2_register(),
        insn.op3_register(),
        insn.memory_base(),
        insn.memory_index(),
    ];
    let generals = &*GENERALS;
    named.iter().fold(0, |all, &it| all | generals[it as usize].map_or(0, |register| 1 << register))
}

#[inline(always)]
fn operand(insn: &Instruction, n: u32) -> Operand {
    match insn.op_kind(n) {
        OpKind::Register => general(insn.op_register(n)).map_or(Operand::Unknown, Operand::Register),
        OpKind::Memory => Operand::Unknown,
        _ => insn.try_immediate(n).map_or(Operand::Unknown, |value| Operand::Number(value as i64)),
    }
}

#[inline(always)]
pub(super) fn memory(insn: &Instruction) -> Sum {
    let offset = insn.memory_displacement64();
    match insn.memory_base() {
        _ if matches!(insn.segment_prefix(), Register::FS | Register::GS) => Sum::of(Operand::Unknown),
        Register::RIP => Sum::of(Operand::Address(offset as usize)),
        base => Sum {
            base: general(base).map_or(Operand::Number(0), Operand::Register),
            index: (insn.memory_index() != Register::None).then(|| {
                let unscaled = general(insn.memory_index()).filter(|_| insn.memory_index_scale() == 1);
                unscaled.map_or(Operand::Unknown, Operand::Register)
            }),
            offset: offset as i64,
        },
    }
}

#[inline(always)]
fn flow(insn: &Instruction) -> Flow {
    let target = || match (insn.op0_kind(), operand(insn, 0)) {
        (OpKind::NearBranch64, _) => Target::Direct(insn.near_branch_target() as usize),
        (_, Operand::Register(register)) => Target::Register(register),
        _ => Target::Memory(memory(insn)),
    };
    match insn.flow_control() {
        FlowControl::Next if insn.mnemonic() == Mnemonic::Nop => Flow::Pad,
        FlowControl::ConditionalBranch => Flow::Branch(insn.near_branch_target() as usize),
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump(target()),
        FlowControl::Call | FlowControl::IndirectCall if insn.mnemonic() == Mnemonic::Call => {
            Flow::Call(target())
        }
        FlowControl::Return if insn.mnemonic() == Mnemonic::Ret => {
            Flow::Return(insn.stack_pointer_increment() - 8)
        }
        FlowControl::Return | FlowControl::Interrupt | FlowControl::Exception => Flow::Stop,
        _ if insn.mnemonic() == Mnemonic::Hlt => Flow::Stop,
        _ => Flow::Next,
    }
}

/// Whether it adds a number to memory, or sets bits there. Only the effects of these depend on their immediate.
pub(super) fn is_added_to_memory(insn: &Instruction) -> bool {
    matches!(insn.mnemonic(), Mnemonic::Or | Mnemonic::Add)
        && insn.op0_kind() == OpKind::Memory
        && insn.try_immediate(1).is_ok()
}

fn effects(insn: &Instruction, found: &mut Vec<Effect>) {
    use Mnemonic::*;
    let mut emit = |effects: &[Effect]| effects.iter().for_each(|&effect| found.push(effect));
    let is_memory = |n| insn.op_kind(n) == OpKind::Memory;
    let (first, second) = (operand(insn, 0), operand(insn, 1));
    // Narrower results hold no address. Those of 32 bits may, in an executable that is not moved.
    let whole = general(insn.op0_register()).filter(|_| insn.op0_register().size() >= 4);
    let top = Sum::at(RSP, 0);
    let adjust = |bytes: i32| Effect::Set(RSP, Sum::at(RSP, bytes.into()));
    match (insn.mnemonic(), whole) {
        (Push | Pushfq, _) => {
            // GCC copies the return address so when it realigns a frame, and nothing reads the copy.
            if is_memory(0) && matches!(insn.memory_base(), Register::RSP | Register::RBP) {
                emit(&[Effect::Load(None, memory(insn))]);
            }
            emit(&[adjust(insn.stack_pointer_increment()), Effect::Store(first, top)]);
            emit(whole.map(Effect::Save).as_slice());
        }
        (Pop | Popfq, _) => emit(&[Effect::Load(whole, top), adjust(insn.stack_pointer_increment())]),
        (Leave, _) => emit(&[Effect::Set(RSP, Sum::at(RBP, 0)), Effect::Load(Some(RBP), top), adjust(8)]),
        (Enter, _) => {
            let room = adjust(insn.stack_pointer_increment() + 8);
            emit(&[adjust(-8), Effect::Save(RBP), Effect::Set(RBP, top), room]);
        }
        (Lea, Some(to)) => emit(&[Effect::Set(to, memory(insn))]),
        (Mov, Some(to)) if !is_memory(1) => emit(&[Effect::Set(to, Sum::of(second))]),
        (Mov, Some(to)) if insn.op0_register().size() == 8 => emit(&[Effect::Load(Some(to), memory(insn))]),
        (Mov, _) if is_memory(0) => emit(&[Effect::Store(second, memory(insn))]),
        (Add, Some(to)) if !is_memory(1) => emit(&[Effect::Set(
            to,
            match second {
                Operand::Number(offset) => Sum::at(to, offset),
                _ => Sum { index: Some(second), ..Sum::at(to, 0) },
            },
        )]),
        (Inc, Some(to)) => emit(&[Effect::Set(to, Sum::at(to, 1))]),
        (Dec, Some(to)) => emit(&[Effect::Set(to, Sum::at(to, -1))]),
        (Sub, Some(to)) if !is_memory(1) => emit(&[Effect::Subtract(to, to, second)]),
        (And, Some(RSP)) => emit(&[Effect::Subtract(RSP, RSP, Operand::Unknown)]),
        (Cmp, Some(left)) if !is_memory(1) => emit(&[Effect::Compare(left, second)]),
        // Fences and stack probes, which change nothing.
        _ if is_added_to_memory(insn) && second == Operand::Number(0) => {}
        (Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchnta | Prefetchw | Prefetchit0 | Prefetchit1, _) => {}
        (Syscall, _) => emit(&[Effect::SystemCall, Effect::clobber(RAX), Effect::clobber(RCX)]),
        // Code that uses these keeps rbx in another register meanwhile.
        (Cpuid | Cmpxchg16b, _) => emit(&[Effect::Save(RBX), Effect::clobber(RAX), Effect::clobber(RDX)]),
        _ if insn.is_string_instruction() => {
            if (0..2).any(|n| insn.op_kind(n) == OpKind::MemorySegRSI) {
                emit(&[Effect::Load(None, Sum::at(RSI, 0)), Effect::clobber(RSI)]);
            }
            if insn.op0_kind() == OpKind::MemoryESRDI && insn.has_rep_prefix() {
                emit(&[Effect::Overwrite { start: RDI, count: RCX, size: insn.memory_size().size() as u8 }]);
            }
            emit(&[Effect::clobber(RDI), Effect::clobber(RCX)]);
        }
        (mnemonic, _) => {
            let only_reads = matches!(mnemonic, Cmp | Test | Bt | Mul | Div | Idiv)
                || mnemonic == Imul && insn.op_count() == 1;
            if (0..insn.op_count()).any(is_memory) {
                let (place, bytes) = (memory(insn), insn.memory_size().size().clamp(1, 64) as i64);
                for word in (0..bytes).step_by(8) {
                    let word = Sum { offset: place.offset.wrapping_add(word), ..place };
                    let stores = is_memory(0) && !only_reads;
                    emit(&[if stores {
                        Effect::Store(Operand::Unknown, word)
                    } else {
                        Effect::Load(None, word)
                    }]);
                }
            }
            let mut clobber = |operand| {
                if let Operand::Register(register) = operand {
                    emit(&[Effect::clobber(register)]);
                }
            };
            match mnemonic {
                Xchg | Xadd | Mulx => [first, second].into_iter().for_each(clobber),
                Cmp | Test | Bt => {}
                Cdq | Cqo => clobber(Operand::Register(RDX)),
                _ if only_reads || mnemonic == Rdtsc => {
                    [RAX, RDX].map(Operand::Register).into_iter().for_each(clobber)
                }
                _ => clobber(first),
            }
        }
    }
}

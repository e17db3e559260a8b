//! Sorts an instruction into one of the forms that have a rule of their own.
//!
//! Those are the common, well-formed ones. All others are `Rare`, and are decoded in full each time.

use bpfv_abi::Program;
use bpfv_isa::{AluOp, ByteOrder, Cond, Insn, InsnIdx, Op, Operand, Reg, Size, Width, opcode};

use crate::lists::seldom;
use crate::program::Analysis;
use crate::state::SlotIdx;
use crate::target::limits::STACK_BYTES;
use crate::target::{Feature, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    MovImmediate(Width),
    Mov,
    MovLowHalf,
    AluImmediate(Width, AluOp),
    Alu(Width, AluOp),
    Swap,
    Load(Size),
    /// A load that extends the sign.
    SignedLoad(Size),
    /// A load through the frame pointer.
    LoadFromFrame(Size),
    /// The same, of one whole slot.
    Fill(SlotIdx),
    StoreImmediate(Size),
    Store(Size),
    /// A store of a register through the frame pointer.
    StoreToFrame(Size),
    /// The same, to one whole slot.
    Spill(SlotIdx),
    StoreImmediateToFrame(Size),
    BranchOnImmediate(Width, Cond),
    Branch(Width, Cond),
    Jump,
    WideLoad,
    Helper,
    /// A call to a function or a kfunc.
    Call,
    Exit,
    Rare,
}

impl Form {
    #[inline(always)]
    pub fn is_through_frame(self) -> bool {
        use Form::*;
        matches!(self, LoadFromFrame(_) | Fill(_) | StoreToFrame(_) | Spill(_) | StoreImmediateToFrame(_))
    }
}

/// An instruction, ready for its rule. Of a rare one, only the form counts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decoded {
    pub form: Form,
    pub dst: Reg,
    pub src: Reg,
    pub off: i16,
    pub imm: i32,
}

impl Decoded {
    pub const RARE: Decoded = Decoded { form: Form::Rare, dst: Reg::R0, src: Reg::R0, off: 0, imm: 0 };

    #[inline(always)]
    pub fn of(insn: &Insn) -> Decoded {
        let (Some(dst), Some(src)) = (Reg::new(insn.dst), Reg::new(insn.src)) else {
            seldom();
            return Decoded::RARE;
        };
        Decoded { form: form_of(insn).unwrap_or(Form::Rare), dst, src, off: insn.off, imm: insn.imm }
    }
}

/// A [rare](Form::Rare) instruction in full, unless the kernel refuses it whatever the state.
pub(crate) fn valid_rare_op(
    program: &Program,
    analysis: &Analysis<'_>,
    target: &Target,
    at: InsnIdx,
) -> Option<Op> {
    let has_v4 = target.has(Feature::HasV4Insns);
    Op::decode(&program.insns[at.index()..]).ok().filter(|op| match *op {
        Op::Alu { dst: Reg::FP, .. }
        | Op::Neg { dst: Reg::FP, .. }
        | Op::MovSx { dst: Reg::FP, .. }
        | Op::Swap { dst: Reg::FP, .. }
        | Op::AddrSpaceCast { dst: Reg::FP, .. }
        | Op::LoadAcquire { dst: Reg::FP, .. } => false,
        // Each valid one has a form.
        Op::Load { .. } => false,
        Op::Alu { op, src, .. } => {
            matches!(op, AluOp::SDiv | AluOp::SMod) && src != Operand::Imm(0) && has_v4
        }
        Op::MovSx { .. } | Op::Swap { order: ByteOrder::Swapped, .. } => has_v4,
        Op::AddrSpaceCast { to, from, .. } => {
            has_v4 && matches!((to, from), (0, 1) | (1, 0)) && analysis.has_arena
        }
        Op::MayGoto { off } => {
            target.has(Feature::HasMayGoto) && (off != 0 || !target.has(Feature::MayGotoNeedsOffset))
        }
        Op::LoadAcquire { .. } | Op::StoreRelease { .. } => target.has(Feature::HasOrderedAccesses),
        _ => true,
    })
}

#[inline(never)]
fn is_valid_call(insn: &Insn) -> bool {
    matches!(Op::decode(&[*insn]), Ok(Op::Call(_)))
}

/// The slot that an access from the frame pointer covers, if it covers just one.
#[inline(always)]
fn whole_slot(insn: &Insn) -> Option<SlotIdx> {
    let off = i32::from(insn.off);
    (insn.size() == Size::DW && off % 8 == 0 && (-STACK_BYTES..0).contains(&off)).then(|| SlotIdx::at(off))
}

/// The form of a common instruction that every kernel takes.
#[inline(always)]
fn form_of(insn: &Insn) -> Option<Form> {
    let (is_writable, from_reg) = (insn.dst != Reg::FP.number(), insn.source() == opcode::X);
    let has_one_operand = || if from_reg { insn.imm == 0 } else { insn.src == 0 };
    let width = if matches!(insn.class(), opcode::ALU64 | opcode::JMP) { Width::W64 } else { Width::W32 };
    match insn.class() {
        opcode::ALU | opcode::ALU64 if is_writable && insn.off == 0 => match AluOp::from_code(insn.op()) {
            None => {
                let is_swap = insn.op() == opcode::END && width == Width::W32 && insn.src == 0;
                (is_swap && matches!(insn.imm, 16 | 32 | 64)).then_some(Form::Swap)
            }
            Some(_) if !has_one_operand() => None,
            Some(AluOp::Mov) if from_reg => {
                Some(if width == Width::W64 { Form::Mov } else { Form::MovLowHalf })
            }
            Some(op) if from_reg => Some(Form::Alu(width, op)),
            Some(AluOp::Mov) => Some(Form::MovImmediate(width)),
            Some(AluOp::Div | AluOp::Mod) if insn.imm == 0 => None,
            Some(AluOp::Lsh | AluOp::Rsh | AluOp::Arsh) if insn.imm.cast_unsigned() >= width.bits() => None,
            Some(op) => Some(Form::AluImmediate(width, op)),
        },
        opcode::LDX if insn.mode() == opcode::MEM && is_writable && insn.imm == 0 => {
            Some(match insn.src == Reg::FP.number() {
                true => whole_slot(insn).map_or(Form::LoadFromFrame(insn.size()), Form::Fill),
                false => Form::Load(insn.size()),
            })
        }
        opcode::LDX
            if insn.mode() == opcode::MEMSX && insn.size() != Size::DW && is_writable && insn.imm == 0 =>
        {
            Some(Form::SignedLoad(insn.size()))
        }
        opcode::STX if insn.mode() == opcode::MEM && insn.imm == 0 => Some(if is_writable {
            Form::Store(insn.size())
        } else {
            whole_slot(insn).map_or(Form::StoreToFrame(insn.size()), Form::Spill)
        }),
        opcode::ST if insn.mode() == opcode::MEM && insn.src == 0 => Some(if is_writable {
            Form::StoreImmediate(insn.size())
        } else {
            Form::StoreImmediateToFrame(insn.size())
        }),
        opcode::LD if insn.is_ld_imm64() && is_writable => Some(Form::WideLoad),
        opcode::JMP if insn.op() == opcode::CALL && insn.src != 0 && is_valid_call(insn) => Some(Form::Call),
        opcode::JMP | opcode::JMP32 if has_one_operand() => match Cond::from_code(insn.op()) {
            Some(cond) => {
                Some(if from_reg { Form::Branch(width, cond) } else { Form::BranchOnImmediate(width, cond) })
            }
            None if insn.is_helper_call() && insn.dst == 0 && insn.off == 0 => Some(Form::Helper),
            None if *insn == Insn::new(opcode::JMP | opcode::EXIT, 0, 0, 0, 0) => Some(Form::Exit),
            None => (*insn == Insn::new(opcode::JMP | opcode::JA, 0, 0, insn.off, 0)).then_some(Form::Jump),
        },
        _ => None,
    }
}

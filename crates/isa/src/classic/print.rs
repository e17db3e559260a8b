//! The disassembler, in the format of `tcpdump -d`.

use std::fmt;

use super::{Filter, Op, Register, SockFilter, Source, Value};
use crate::opcode::{B, H};
use crate::{AluOp, Cond};

pub(super) const ALU_MNEMONICS: [(AluOp, &str); 10] = [
    (AluOp::Add, "add"),
    (AluOp::Sub, "sub"),
    (AluOp::Mul, "mul"),
    (AluOp::Div, "div"),
    (AluOp::Mod, "mod"),
    (AluOp::And, "and"),
    (AluOp::Or, "or"),
    (AluOp::Xor, "xor"),
    (AluOp::Lsh, "lsh"),
    (AluOp::Rsh, "rsh"),
];

pub(super) const BRANCH_MNEMONICS: [(Cond, &str); 4] =
    [(Cond::Eq, "jeq"), (Cond::Gt, "jgt"), (Cond::Ge, "jge"), (Cond::Set, "jset")];

fn mnemonic<T: PartialEq>(table: &[(T, &'static str)], key: T) -> &'static str {
    table.iter().find(|(known, _)| *known == key).map_or("?", |(_, name)| name)
}

/// The mnemonic and operand of the instruction at `pc`, without a branch's targets.
pub(super) fn words(insn: SockFilter, op: Op, pc: usize) -> (&'static str, String) {
    let sized_load = match insn.code as u8 & 0x18 {
        B => "ldb",
        H => "ldh",
        _ => "ld",
    };
    match op {
        Op::Load(register, value) => {
            let load = if register == Register::A { "ld" } else { "ldx" };
            match value {
                Value::Constant(k) => (load, format!("#{k:#x}")),
                Value::Len => (load, "#pktlen".into()),
                Value::Scratch(word) => (load, format!("M[{word}]")),
                Value::Other => (if register == Register::A { "txa" } else { "tax" }, String::new()),
                Value::Packet { indexed: false, offset, .. } => (sized_load, format!("[{}]", offset as i32)),
                Value::Packet { indexed: true, offset, .. } => {
                    (sized_load, format!("[x + {}]", offset as i32))
                }
                Value::HeaderLen(offset) => ("ldxb", format!("4*([{}]&0xf)", offset as i32)),
                Value::Ancillary(field) => (sized_load, format!("[{}]", field.name())),
            }
        }
        Op::Store(register, word) => {
            (if register == Register::A { "st" } else { "stx" }, format!("M[{word}]"))
        }
        Op::Alu(alu, source) => {
            let operand = match (alu, source) {
                (_, Source::X) => "x".into(),
                (AluOp::And | AluOp::Or | AluOp::Xor, Source::K(k)) => format!("#{k:#x}"),
                (_, Source::K(k)) => format!("#{}", k as i32),
            };
            (mnemonic(&ALU_MNEMONICS, alu), operand)
        }
        Op::Neg => ("neg", String::new()),
        Op::Jump(skip) => ("ja", (pc + 1 + skip as usize).to_string()),
        Op::Branch { cond, source: Source::X, .. } => (mnemonic(&BRANCH_MNEMONICS, cond), "x".into()),
        Op::Branch { cond, source: Source::K(k), .. } => {
            (mnemonic(&BRANCH_MNEMONICS, cond), format!("#{k:#x}"))
        }
        Op::Return(k) => ("ret", format!("#{}", k as i32)),
        Op::ReturnA => ("ret", String::new()),
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (pc, (&insn, &op)) in self.insns().iter().zip(self.ops()).enumerate() {
            let (mnemonic, operand) = words(insn, op, pc);
            write!(f, "({pc:03}) {mnemonic:<8} ")?;
            match op {
                Op::Branch { jt, jf, .. } => {
                    let [jt, jf] = [jt, jf].map(|skip| pc + 1 + usize::from(skip));
                    writeln!(f, "{operand:<16} jt {jt}\tjf {jf}")?;
                }
                _ => writeln!(f, "{operand}")?,
            }
        }
        Ok(())
    }
}

//! The listing that `tcpdump -d` and our disassembler print.

use super::{Program, number, quoted};
use crate::classic::op::{LEN, MISC, MSH, RET, RET_A, TXA};
use crate::classic::print::{ALU_MNEMONICS, BRANCH_MNEMONICS};
use crate::classic::{Ancillary, Error, SockFilter};
use crate::opcode::{ABS, ALU, B, H, IMM, IND, JA, JMP, K, LD, LDX, MEM, NEG, ST, STX, W, X};

pub(super) fn read(text: &str, program: &mut Program) -> Result<(), Error> {
    for (line, content) in (1..).zip(text.lines()).filter(|(_, content)| !content.trim().is_empty()) {
        program.push(line, instruction(content.trim(), program.insns.len()))?;
    }
    Ok(())
}

/// The shapes that an operand takes.
#[derive(Clone, Copy)]
enum Operand {
    None,
    A,
    X,
    Len,
    Constant(u32),
    Scratch(u32),
    Absolute(u32),
    Indexed(u32),
    HeaderLen(u32),
}

fn instruction(line: &str, pc: usize) -> Result<SockFilter, String> {
    let statement = without_label(line, pc)?;
    let (mnemonic, rest) = statement.split_once(char::is_whitespace).unwrap_or((statement, ""));
    let rest: String = rest.split_whitespace().collect();
    let insn = |code: u8, k| SockFilter::new(code.into(), 0, 0, k);
    let unknown =
        || format!("expected an instruction as `tcpdump -d` prints it, found {}", quoted(statement));
    let with_source = |code: u8, text| match operand(text)? {
        Some(Operand::Constant(k)) => Ok(insn(code | K, k)),
        Some(Operand::X) => Ok(insn(code | X, 0)),
        _ => Err(unknown()),
    };

    if let Some((op, _)) = ALU_MNEMONICS.iter().find(|(_, name)| *name == mnemonic) {
        return with_source(ALU | op.code(), &rest);
    }
    if let Some((cond, _)) = BRANCH_MNEMONICS.iter().find(|(_, name)| *name == mnemonic) {
        let (source, targets) = rest.split_once("jt").ok_or_else(unknown)?;
        let (jt, jf) = targets.split_once("jf").ok_or_else(unknown)?;
        let near = |target| {
            u8::try_from(skip(pc, target)?).map_err(|_| format!("a branch cannot reach instruction {target}"))
        };
        return Ok(SockFilter { jt: near(jt)?, jf: near(jf)?, ..with_source(JMP | cond.code(), source)? });
    }
    if mnemonic == "ja" {
        return Ok(insn(JMP | JA, skip(pc, &rest)?));
    }

    let class = if mnemonic == "ldx" { LDX } else { LD };
    let size = match mnemonic {
        "ldb" => B,
        "ldh" => H,
        _ => W,
    };
    Ok(match (mnemonic, operand(&rest)?.ok_or_else(unknown)?) {
        ("ld" | "ldh" | "ldb", Operand::Absolute(k)) => insn(LD | size | ABS, k),
        ("ld" | "ldh" | "ldb", Operand::Indexed(k)) => insn(LD | size | IND, k),
        ("ld" | "ldx", Operand::Constant(k)) => insn(class | IMM, k),
        ("ld" | "ldx", Operand::Scratch(k)) => insn(class | MEM, k),
        ("ld" | "ldx", Operand::Len) => insn(class | LEN, 0),
        ("ldxb" | "ldx", Operand::HeaderLen(k)) => insn(LDX | B | MSH, k),
        ("st", Operand::Scratch(k)) => insn(ST, k),
        ("stx", Operand::Scratch(k)) => insn(STX, k),
        ("neg", Operand::None) => insn(ALU | NEG, 0),
        ("tax", Operand::None) => insn(MISC, 0),
        ("txa", Operand::None) => insn(MISC | TXA, 0),
        ("ret", Operand::Constant(k)) => insn(RET, k),
        ("ret", Operand::None | Operand::A) => insn(RET | RET_A, 0),
        _ => return Err(unknown()),
    })
}

/// Jumps name their targets by number, so a listing with a line missing must not be read.
fn without_label(line: &str, pc: usize) -> Result<&str, String> {
    let Some((label, statement)) = line.strip_prefix('(').and_then(|rest| rest.split_once(')')) else {
        return Ok(line);
    };
    if label.trim().parse() != Ok(pc) {
        return Err(format!("expected instruction ({pc:03}), found the number {}", quoted(label)));
    }
    Ok(statement.trim_start())
}

/// How many instructions a jump from `pc` to the instruction numbered `target` skips.
fn skip(pc: usize, target: &str) -> Result<u32, String> {
    number(target)?.checked_sub(pc as u32 + 1).ok_or_else(|| "the kernel allows only forward jumps".into())
}

/// Reads an operand that has no spaces; `None` if it has no known shape.
fn operand(text: &str) -> Result<Option<Operand>, String> {
    let between = |start, end| text.strip_prefix(start).and_then(|rest: &str| rest.strip_suffix(end));
    Ok(Some(match text {
        "" => Operand::None,
        "a" => Operand::A,
        "x" => Operand::X,
        "#pktlen" | "#len" | "len" => Operand::Len,
        _ => {
            if let Some(k) = text.strip_prefix('#') {
                Operand::Constant(number(k)?)
            } else if let Some(k) = between("m[", "]") {
                Operand::Scratch(number(k)?)
            } else if let Some(k) = between("[x+", "]") {
                Operand::Indexed(number(k)?)
            } else if let Some(k) = between("4*([", "]&0xf)") {
                Operand::HeaderLen(number(k)?)
            } else if let Some(k) = between("[", "]") {
                let field = Ancillary::ALL.iter().find(|(_, name)| *name == k);
                Operand::Absolute(field.map_or_else(|| number(k), |(field, _)| Ok(field.offset()))?)
            } else {
                return Ok(None);
            }
        }
    }))
}

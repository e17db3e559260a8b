//! A whole filter, and the checks that the kernel applies before it attaches one.

use super::{Error, ErrorKind, MAX_INSNS, Op, SockFilter, Value};

/// A classic filter that the kernel would accept.
#[derive(Clone, Debug)]
pub struct Filter {
    insns: Vec<SockFilter>,
    ops: Vec<Op>,
    /// Each instruction's line, if the filter was read from text.
    lines: Vec<usize>,
}

impl Filter {
    /// Checks `insns` as `SO_ATTACH_FILTER` does.
    pub fn new(insns: impl Into<Vec<SockFilter>>) -> Result<Self, Error> {
        Self::with_lines(insns.into(), Vec::new())
    }

    pub(super) fn with_lines(insns: Vec<SockFilter>, lines: Vec<usize>) -> Result<Self, Error> {
        let len = insns.len();
        match len {
            0 => return Err(ErrorKind::Empty.into()),
            1..=MAX_INSNS => {}
            _ => return Err(ErrorKind::TooLong.into()),
        }
        let mut filter = Self { insns, ops: Vec::with_capacity(len), lines };
        for pc in 0..len {
            let op = Op::decode(filter.insns[pc]).map_err(|kind| filter.error(pc, kind))?;
            if op.successors(pc).any(|next| next >= len) {
                let jumps = matches!(op, Op::Jump(_) | Op::Branch { .. });
                return Err(
                    filter.error(pc, if jumps { ErrorKind::JumpOutside } else { ErrorKind::NoReturn })
                );
            }
            filter.ops.push(op);
        }
        filter.check_scratch()?;
        Ok(filter)
    }

    /// The instructions as the kernel would receive them.
    pub fn insns(&self) -> &[SockFilter] {
        &self.insns
    }

    /// The instructions, decoded.
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    pub(super) fn error(&self, pc: usize, kind: ErrorKind) -> Error {
        Error { line: self.lines.get(pc).copied(), insn: Some(pc), kind }
    }

    /// Every path to a read of a scratch word must write that word first.
    fn check_scratch(&self) -> Result<(), Error> {
        let mut written_at = vec![u16::MAX; self.ops.len() + 1];
        written_at[0] = 0;
        for (pc, &op) in self.ops.iter().enumerate() {
            let mut written = written_at[pc];
            match op {
                Op::Store(_, word) => written |= 1 << word,
                Op::Load(_, Value::Scratch(word)) if written & 1 << word == 0 => {
                    return Err(self.error(pc, ErrorKind::UnwrittenScratch(word)));
                }
                // A kernel quirk: this check lets a return fall through to the next instruction.
                Op::Return(_) | Op::ReturnA => written_at[pc + 1] &= written,
                _ => {}
            }
            op.successors(pc).for_each(|next| written_at[next] &= written);
        }
        Ok(())
    }
}

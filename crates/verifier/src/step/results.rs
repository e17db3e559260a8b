//! What operations have made of their operands, whichever instruction asked.
//!
//! Deducing bounds is the dearest part of arithmetic, and programs do the same things to the same
//! few abstract values over and over. This lives for one verification.

use bpfv_isa::{Insn, opcode};

use crate::state::ValueId;

/// An instruction without its registers and without where it jumps or accesses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Operation(u64);

impl Operation {
    pub const NONE: Operation = Operation(0);

    pub fn of(insn: Insn) -> Operation {
        let variant = if matches!(insn.class(), opcode::ALU | opcode::ALU64) { insn.off } else { 0 };
        let is_on_itself = insn.source() == opcode::X && insn.src == insn.dst;
        Operation(u64::from_le_bytes(
            Insn::new(insn.code, is_on_itself.into(), 0, variant, insn.imm).to_bytes(),
        ))
    }
}

#[derive(Clone, Copy)]
struct Entry {
    operation: Operation,
    operands: [ValueId; 2],
    /// One result, or for a comparison both operands on each side.
    results: [ValueId; 4],
}

const EMPTY: Entry =
    Entry { operation: Operation::NONE, operands: [ValueId::NONE; 2], results: [ValueId::NONE; 4] };
const SMALLEST: usize = 16;
const LARGEST: usize = 1 << 12;

/// A table in which a new entry replaces whatever was in its place. It grows as it is used.
pub(crate) struct Results {
    entries: Vec<Entry>,
    stored: usize,
}

impl Results {
    pub fn new() -> Results {
        Results { entries: vec![EMPTY; SMALLEST], stored: 0 }
    }

    #[inline(always)]
    fn place(&self, operation: Operation, [left, right]: [ValueId; 2]) -> usize {
        let key =
            operation.0.rotate_left(19) ^ (u64::from(left.to_bits()) | u64::from(right.to_bits()) << 32);
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 50) as usize & (self.entries.len() - 1)
    }

    #[inline(always)]
    pub fn get(&self, operation: Operation, operands: [ValueId; 2]) -> Option<[ValueId; 4]> {
        let entry = self.entries.get(self.place(operation, operands))?;
        (entry.operation == operation && entry.operands == operands).then_some(entry.results)
    }

    pub fn insert(&mut self, operation: Operation, operands: [ValueId; 2], results: [ValueId; 4]) {
        self.stored += 1;
        if self.stored > self.entries.len() / 2 && self.entries.len() < LARGEST {
            self.grow();
        }
        let place = self.place(operation, operands);
        self.entries[place] = Entry { operation, operands, results };
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![EMPTY; 4 * self.entries.len()];
        for entry in std::mem::replace(&mut self.entries, larger) {
            if entry.operation != Operation::NONE {
                let place = self.place(entry.operation, entry.operands);
                self.entries[place] = entry;
            }
        }
    }

    pub fn clear(&mut self) {
        self.entries.fill(EMPTY);
    }
}

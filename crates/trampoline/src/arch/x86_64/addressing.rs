//! Memory operands without their displacement, and what SIB says of one.

use super::lifting::NUMBERED;
use crate::survey::listing::{Operand, Reg, Sum};

#[derive(Clone, Copy)]
pub(super) enum Base {
    Register(Reg),
    Absolute,
    Relative,
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) enum Index {
    Register(Reg),
    Scaled,
    None,
}

#[derive(Clone, Copy)]
pub(super) struct Addressing {
    pub base: Base,
    pub index: Index,
}

impl Addressing {
    pub const UNKNOWN: Self = Self { base: Base::Unknown, index: Index::None };

    pub fn of(place: Sum) -> Self {
        let base = match place.base {
            Operand::Register(register) => Base::Register(register),
            Operand::Number(_) => Base::Absolute,
            Operand::Address(_) => Base::Relative,
            Operand::Page(_) | Operand::Unknown => Base::Unknown,
        };
        let index = place.index.map_or(Index::None, |index| match index {
            Operand::Register(register) => Index::Register(register),
            _ => Index::Scaled,
        });
        Self { base, index }
    }
}

/// A SIB in which the instructions of one pattern differ.
#[derive(Clone, Copy)]
pub(super) struct Sib {
    /// Where it is among the instruction's last 16 bytes.
    at: u8,
    /// The row of the [`TABLE`].
    row: u8,
}

const REX_B: usize = 1;
const REX_X: usize = 2;
/// With this `mod`, the base 5 is none.
const MODE_ZERO: usize = 4;
/// Its row is empty.
const NO_SIB: usize = 8;

/// By those bits and by SIB, the addressing and the registers in it.
static TABLE: [[(Addressing, u16); 256]; NO_SIB + 1] = {
    let (mut table, mut at) = ([[(Addressing::UNKNOWN, 0); _]; _], 0);
    while at < NO_SIB * 256 {
        let (row, sib) = (at / 256, at % 256);
        let (it, reads) = &mut table[row][sib];
        if row & MODE_ZERO != 0 && sib & 7 == 5 {
            it.base = Base::Absolute;
        } else {
            let base = NUMBERED[(row & REX_B) << 3 | sib & 7];
            (it.base, *reads) = (Base::Register(base), 1 << base);
        }
        let index = (row & REX_X) << 2 | sib >> 3 & 7;
        if index != 4 {
            it.index = if sib < 0x40 { Index::Register(NUMBERED[index]) } else { Index::Scaled };
            *reads |= 1 << NUMBERED[index];
        }
        at += 1;
    }
    table
};

impl Sib {
    pub const NONE: Self = Self { at: 0, row: NO_SIB as u8 };

    /// The one that follows `head` in an instruction of `len` bytes. `None` if a prefix or the opcode may give it
    /// another meaning.
    pub fn after(head: &[u8], len: usize) -> Option<Self> {
        let (&modrm, start) = head.split_last()?;
        let start =
            if let [0x2e | 0x3e | 0x66 | 0xf0 | 0xf2 | 0xf3, rest @ ..] = start { rest } else { start };
        let (rex, opcode) =
            if let [rex @ 0x40..=0x4f, rest @ ..] = start { (*rex, rest) } else { (0, start) };
        // The moves of control registers ignore `mod`, and MPX has its own addresses.
        let is_usual = match opcode {
            [0x0f, 0x1a | 0x1b | 0x20..=0x27] => false,
            [0x0f, 0x38 | 0x3a, _] | [0x0f, _] | [_] => true,
            _ => false,
        };
        let row = usize::from(rex) & (REX_X | REX_B) | if modrm < 0x40 { MODE_ZERO } else { 0 };
        (is_usual && modrm < 0xc0 && modrm & 7 == 4)
            .then(|| Self { at: (16 - len + head.len()) as u8, row: row as u8 })
    }

    pub fn is_none(self) -> bool {
        usize::from(self.row) == NO_SIB
    }

    /// What it says in the instruction that ends with `bytes`, and the registers that it names.
    #[inline(always)]
    pub fn get(self, bytes: &[u8; 16]) -> &'static (Addressing, u16) {
        &TABLE[usize::from(self.row).min(NO_SIB)][usize::from(bytes[usize::from(self.at) % 16])]
    }
}

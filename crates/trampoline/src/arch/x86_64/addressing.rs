//! What ModRM and SIB say, as tables.

use super::lifting::NUMBERED;
use crate::survey::listing::Reg;

/// With ModRM, an opcode has a variant for each `reg` with memory, and for each pair of registers.
pub(super) const VARIANTS: usize = 8 + 64;
/// It stands for the ModRM of an opcode that has none, and is the last variant.
pub(super) const NO_MODRM: u8 = 0xff;

const WITH_SIB: usize = 4;
const NO_BASE: usize = 5;
const NO_INDEX: usize = 4;
/// For each value of REX's X and B, the addressings are: with SIB by `mod`, then without by `mod`, then none.
const WITHOUT_SIB: usize = 3 * 256;
const NONE: usize = WITHOUT_SIB + 3 * 8;
const BY_REX: usize = NONE + 1;

#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct ModRm {
    /// Of SIB and displacement, but see [`lacks_base`].
    pub len: u8,
    pub variant: u8,
    sib_mask: u8,
    addressing: u16,
}

pub(super) static MODRMS: [ModRm; 256] = {
    let (mut table, mut modrm) = ([ModRm { len: 0, variant: 0, sib_mask: 0, addressing: 0 }; _], 0);
    while modrm < table.len() {
        let (mode, rm) = (modrm >> 6, modrm & 7);
        let (variant, sib_mask, addressing) = match (mode, rm) {
            (3, _) => (8 + (modrm & 63), 0, NONE),
            (_, WITH_SIB) => (modrm >> 3 & 7, 0xff, mode * 256),
            _ => (modrm >> 3 & 7, 0, WITHOUT_SIB + mode * 8 + rm),
        };
        let len = (sib_mask & 1) + Addressing::new(addressing).displacement_len;
        table[modrm] = ModRm { len, variant: variant as u8, sib_mask, addressing: addressing as u16 };
        modrm += 1;
    }
    table
};

/// Whether SIB has four bytes of displacement in place of a base, which ModRM alone does not show.
#[inline(always)]
pub(super) fn lacks_base(modrm: u8, sib: u8) -> bool {
    u16::from_le_bytes([modrm, sib]) & 0x07c7 == u16::from_le_bytes([WITH_SIB as u8, NO_BASE as u8])
}

impl ModRm {
    /// The position of its memory operand among the [`ADDRESSINGS`].
    #[inline(always)]
    pub fn addressing(self, rex: u8, sib: u8) -> u16 {
        u16::from(rex & 3) * BY_REX as u16 + self.addressing + u16::from(sib & self.sib_mask)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Base {
    Register(Reg),
    Absolute,
    Relative,
    /// There is no memory operand.
    None,
}

#[derive(Clone, Copy)]
pub(super) enum Index {
    Register(Reg),
    Scaled,
    None,
}

/// A memory operand without its displacement.
#[derive(Clone, Copy)]
pub(super) struct Addressing {
    pub base: Base,
    pub index: Index,
    pub reads: u16,
    pub displacement_len: u8,
}

/// Its length is a power of two, so that a mask does for a check.
pub(super) static ADDRESSINGS: [Addressing; (4 * BY_REX).next_power_of_two()] = {
    let (mut table, mut position) = ([Addressing::new(NONE); _], 0);
    while position < 4 * BY_REX {
        table[position] = Addressing::new(position);
        position += 1;
    }
    table
};

impl Addressing {
    const fn new(position: usize) -> Self {
        let mut it = Self { base: Base::None, index: Index::None, reads: 0, displacement_len: 0 };
        let (rex, at) = (position / BY_REX, position % BY_REX);
        let (mode, base) = match at {
            ..WITHOUT_SIB => (at / 256, at & 7),
            NONE => return it,
            _ => ((at - WITHOUT_SIB) / 8, at & 7),
        };
        if mode == 0 && base == NO_BASE {
            (it.base, it.displacement_len) =
                (if at < WITHOUT_SIB { Base::Absolute } else { Base::Relative }, 4);
        } else {
            let base = NUMBERED[(rex & 1) << 3 | base];
            (it.base, it.reads, it.displacement_len) = (Base::Register(base), 1 << base, [0, 1, 4][mode]);
        }
        let index = (rex & 2) << 2 | at >> 3 & 7;
        if at < WITHOUT_SIB && index != NO_INDEX {
            it.index = if at & 0xc0 == 0 { Index::Register(NUMBERED[index]) } else { Index::Scaled };
            it.reads |= 1 << NUMBERED[index];
        }
        it
    }
}

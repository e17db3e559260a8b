//! What an instruction does as long as it meets no pointer, in a form that is followed without a branch.
//!
//! A walk spends most of its time on branches that the processor cannot predict: which effect, and on which kind of
//! value. A sketch has one action for all, `to = base + number`, which may lose the value. It names the kinds of
//! input for which that is not what [`super::effects`] does, and then leaves the instruction to that.
//!
//! It tells nothing of a function's conduct, nor which of its arguments a value is derived from.

use super::listing::{Effect, Flow, Operand, Reg, Sum};
use super::state::{NOWHERE, State, ZERO};
use super::value::kind;
use crate::arch::CONVENTION;

/// Sets of the kinds up to [`kind::ARGUMENTS`]. The others arise only where there is a link register.
type Kinds = u8;

const NUMBER: Kinds = 1 << kind::NUMBER;
const STACK: Kinds = 1 << kind::STACK;
const POINTERS: Kinds = 1 << kind::ADDRESS | 1 << kind::PAGE | 1 << kind::LOADED;
/// Those that are remembered when they are stored in the frame.
const SPILLED: Kinds = !(1 << kind::UNKNOWN | NUMBER);

#[derive(Clone, Copy)]
pub struct Sketch {
    base: Reg,
    /// An index, or what is stored.
    other: Reg,
    to: Reg,
    /// All ones if the result is of the base's kind, and zero if it is unknown.
    kept: u8,
    /// The kinds of each that it does not hold for.
    base_doubts: Kinds,
    other_doubts: Kinds,
    /// The words from `base + number` on that it loads or stores, a bit for each. Spills are left to the effects.
    words: u8,
    pub(super) compares: bool,
}

#[cfg_attr(target_arch = "aarch64", allow(dead_code))]
impl Sketch {
    const IDLE: Self = Self {
        base: ZERO,
        other: ZERO,
        to: NOWHERE,
        kept: 0,
        base_doubts: 0,
        other_doubts: 0,
        words: 0,
        compares: false,
    };

    /// That of all instructions which differ from this one only in `number`, and in an immediate that they store
    /// or compare. If `number` is an offset or a value in one of them, it must be that in all.
    pub fn of(flow: Flow, effects: &[Effect], number: i64) -> Option<Self> {
        use Effect::*;
        let follows = |first: Sum, second| Sum { offset: first.offset.wrapping_add(8), ..first } == second;
        let reading = |base, base_doubts| Self { base, base_doubts, ..Self::IDLE };
        match *effects {
            _ if !matches!(flow, Flow::Next | Flow::Branch(_)) || CONVENTION.link.is_some() => None,
            [] => Some(Self::IDLE),
            [Set(to, sum)] => Some(Self { to, ..Self::sum(sum, number, to)? }),
            [Subtract(to, left, Operand::Number(_))] => {
                Some(Self { to, kept: !0, ..reading(left, POINTERS | NUMBER | STACK) })
            }
            [Subtract(to, left, _)] => Some(Self { to, ..reading(left, !(1 << kind::UNKNOWN)) }),
            [Compare(left, _)] => Some(Self { compares: true, ..reading(left, POINTERS) }),
            [Load(Some(to), place)] => Some(Self { to, ..Self::access(place, number, 0b1)? }),
            [Load(None, place)] => Self::access(place, number, 0),
            [Load(None, place), Load(None, next)] if follows(place, next) => Self::access(place, number, 0),
            [Load(None, place), second @ Set(to, _)] if second == Effect::clobber(to) => {
                Some(Self { to, ..Self::access(place, number, 0)? })
            }
            [Store(Operand::Register(other), place @ Sum { index: None, .. })] => {
                Some(Self { other, ..Self::access(place, number, 0b1)? })
            }
            [Store(Operand::Register(_) | Operand::Number(_) | Operand::Unknown, place)] => {
                Self::access(place, number, 0b1)
            }
            [Store(Operand::Unknown, place), Store(Operand::Unknown, next)] if follows(place, next) => {
                Self::access(place, number, 0b11)
            }
            _ => None,
        }
    }

    fn sum(sum: Sum, number: i64, to: Reg) -> Option<Self> {
        let copy = |base, base_doubts| Some(Self { base, base_doubts, kept: !0, ..Self::IDLE });
        match (sum.base, sum.index) {
            (Operand::Unknown, None) => Some(Self::IDLE),
            (Operand::Number(base), None) if base.wrapping_add(sum.offset) == number => copy(ZERO, 0),
            (Operand::Register(base), None) if sum.offset == number => copy(base, POINTERS),
            (Operand::Register(base), None) => copy(base, POINTERS | NUMBER | STACK),
            (base, Some(index)) if to != CONVENTION.stack_pointer => {
                let (base, other) = (input(base)?, input(index)?);
                Some(Self { base, other, base_doubts: SPILLED, other_doubts: SPILLED, ..Self::IDLE })
            }
            _ => None,
        }
    }

    fn access(place: Sum, number: i64, words: u8) -> Option<Self> {
        let it = Self { base: input(place.base)?, base_doubts: POINTERS, ..Self::IDLE };
        match place.index {
            Some(index) => Some(Self { other: input(index)?, other_doubts: POINTERS | STACK, ..it }),
            None => (place.offset == number).then_some(Self { words, ..it }),
        }
    }
}

/// The register that an operand is; or else zero, which is no more a pointer than that.
#[cfg_attr(target_arch = "aarch64", allow(dead_code))]
fn input(operand: Operand) -> Option<Reg> {
    match operand {
        Operand::Register(register) => Some(register),
        Operand::Number(_) | Operand::Unknown => Some(ZERO),
        Operand::Address(_) | Operand::Page(_) => None,
    }
}

impl Sketch {
    /// Follows the instruction that has `number`; or else returns false, and has changed nothing.
    #[inline(always)]
    pub(super) fn follow(&self, number: i64, state: &mut State) -> bool {
        let (registers, to) = (&mut state.registers, usize::from(self.to));
        let [base, other] = [self.base, self.other].map(|it| registers.kinds[usize::from(it)]);
        let sum = registers.words[usize::from(self.base)].wrapping_add(number);
        let is_among = |kinds: Kinds, kind: u8| u32::from(kinds).wrapping_shr(kind.into()) & 1 == 1;
        let is_spill =
            state.spills.may_have(sum as i32, self.words) | (self.words != 0) & (other > kind::NUMBER);
        let is_in_doubt = is_among(self.base_doubts, base)
            | is_among(self.other_doubts, other)
            | (base == kind::STACK) & (is_spill | i32::try_from(sum).is_err());
        if !is_in_doubt {
            (registers.kinds[to], registers.words[to]) = (base & self.kept, sum);
        }
        !is_in_doubt
    }
}

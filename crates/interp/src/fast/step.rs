//! The decoded form of an operation.

use bpfv_isa::Reg;
use bpfv_runtime::engine::Return;

use super::Frame;

/// Runs from a step on.
pub(super) type Handler = unsafe extern "C" fn(*const Step, &mut Frame<'_>) -> Return;

/// A register, or one more that always holds 0. Never as much as [`Slot::COUNT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot(u8);

impl Slot {
    pub const COUNT: usize = 12;
    pub const ZERO: Self = Self(11);

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl From<Reg> for Slot {
    #[inline(always)]
    fn from(reg: Reg) -> Self {
        Self(reg.number())
    }
}

/// The operands of a step. `handlers` says what each kind makes of them.
///
/// The width is a mask and not part of the kind, which halves the kinds and quarters their pairs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operands {
    pub dst: Slot,
    pub a: Slot,
    pub b: Slot,
    /// A memory offset, or the distance of a jump in bytes.
    pub off: i32,
    pub imm: u64,
    pub mask: u64,
    pub extra: u64,
}

impl Operands {
    pub const NONE: Self =
        Self { dst: Slot::ZERO, a: Slot::ZERO, b: Slot::ZERO, off: 0, imm: 0, mask: u64::MAX, extra: 0 };
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    /// For this step and, where there is a handler for the two, the next.
    pub handler: Handler,
    pub operands: Operands,
}

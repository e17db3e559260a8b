//! What can be told of an instruction without looking at it again, and finding those that have a role.

use wide::u8x64;

use super::listing::{Effect, Flow, Operand, Sum};
use crate::arch::CONVENTION;

bitflags::bitflags! {
    /// What an instruction is to the survey.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Role: u8 {
        /// It has an address.
        const NOTABLE = 1;
        /// A direct call, jump or branch.
        const DIRECT = 1 << 1;
        const CALL = 1 << 2;
        /// The next instruction does not follow it.
        const ENDS = 1 << 3;
        /// A NOP or a trap.
        const IDLE = 1 << 4;
        /// It makes a system call, or adds a register to the stack pointer.
        const UNUSUAL = 1 << 5;
        /// Any of those that say where control goes.
        const LEADS_AWAY = Self::DIRECT.bits() | Self::CALL.bits() | Self::ENDS.bits();
    }
}

impl Role {
    pub fn of(flow: Flow, effects: &[Effect]) -> Self {
        let has_address = |sum: Sum| matches!(sum.base, Operand::Address(_) | Operand::Page(_));
        let is_notable = |effect: &Effect| match *effect {
            Effect::Set(_, sum) | Effect::Load(_, sum) | Effect::Store(_, sum) => has_address(sum),
            _ => false,
        };
        let is_unusual = |effect: &Effect| match *effect {
            Effect::Set(to, sum) => {
                to == CONVENTION.stack_pointer && matches!(sum.index, Some(Operand::Register(_)))
            }
            _ => *effect == Effect::SystemCall,
        };
        let is_direct = flow.target().is_some();
        let parts = [
            (Self::NOTABLE, !is_direct && effects.iter().any(is_notable)),
            (Self::UNUSUAL, effects.iter().any(is_unusual)),
            (Self::DIRECT, is_direct),
            (Self::CALL, matches!(flow, Flow::Call(_))),
            (Self::ENDS, matches!(flow, Flow::Jump(_) | Flow::Return(_) | Flow::Stop)),
            (Self::IDLE, matches!(flow, Flow::Pad | Flow::Stop)),
        ];
        parts.into_iter().filter_map(|(part, applies)| applies.then_some(part)).collect()
    }
}

/// So many roles are looked at in one step.
pub(super) const GROUP: usize = u64::BITS as usize;

/// The positions of those that have any of `wanted`, in the whole groups. A condition on each could not be predicted.
#[inline(always)]
pub(super) fn having(roles: &[Role], wanted: Role) -> impl Iterator<Item = usize> {
    let (groups, mut next, mut bits) = (roles.as_chunks::<GROUP>().0, 0, 0_u64);
    std::iter::from_fn(move || {
        while bits == 0 {
            let group = u8x64::from_array(groups.get(next)?.map(|role| role.bits()));
            bits = !(group & u8x64::splat(wanted.bits())).simd_eq(u8x64::ZERO).to_bitmask();
            next += 1;
        }
        let position = GROUP * (next - 1) + bits.trailing_zeros() as usize;
        bits &= bits - 1;
        Some(position)
    })
}

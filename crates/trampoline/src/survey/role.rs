//! What can be told of an instruction without looking at it again, and finding those that have a role.

use super::listing::{Effect, Flow, Operand, Sum, Target};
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
        let is_direct =
            matches!(flow, Flow::Branch(_) | Flow::Jump(Target::Direct(_)) | Flow::Call(Target::Direct(_)));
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
const GROUP: usize = 8;

/// Puts the positions of those that have `wanted`, a single role, into `picked`, which only grows, and counts them.
/// A condition on each could not be predicted.
#[inline(always)]
pub(super) fn pick(roles: &[Role], wanted: Role, picked: &mut Vec<u32>) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; GROUP]);
    /// For each byte, which of its bits are set.
    static SET_BITS: [[u32; GROUP]; 256] = {
        let (mut table, mut at) = ([[0; _]; _], 0);
        while at < 256 * GROUP {
            let (byte, bit) = (at / GROUP, at % GROUP);
            table[byte][(byte % (1 << bit)).count_ones() as usize] = bit as u32;
            at += 1;
        }
        table
    };
    picked.resize(picked.len().max(roles.len() + GROUP), 0);
    let picked = &mut picked[..];
    let ((groups, rest), mut count) = (roles.as_chunks::<GROUP>(), 0);
    let mut add = |word: u64, start: usize| {
        let flags = word >> wanted.bits().trailing_zeros() & ONES;
        // The products gather the flags in the top byte, and sum them there.
        let (bits, sum) = (flags.wrapping_mul(0x0102_0408_1020_4080) >> 56, flags.wrapping_mul(ONES) >> 56);
        picked[count..][..GROUP].copy_from_slice(&SET_BITS[bits as usize].map(|bit| start as u32 + bit));
        count += sum as usize;
    };
    for (index, group) in groups.iter().enumerate() {
        add(u64::from_le_bytes(group.map(|role| role.bits())), GROUP * index);
    }
    add(rest.iter().rfold(0, |word, role| word << 8 | u64::from(role.bits())), GROUP * groups.len());
    count
}

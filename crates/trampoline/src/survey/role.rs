//! What can be told of an instruction without looking at it again, and finding those that have a role.

use super::listing::{Effect, Flow, Operand, Sum, Target};
use crate::arch::CONVENTION;

/// A set of the constants below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Role(pub u8);

impl Role {
    /// It has an address.
    pub const NOTABLE: Self = Self(1);
    /// A direct call, jump or branch.
    pub const DIRECT: Self = Self(2);
    pub const CALL: Self = Self(4);
    /// The next instruction does not follow it.
    pub const ENDS: Self = Self(8);
    /// A NOP or a trap.
    pub const IDLE: Self = Self(16);
    /// It makes a system call, or adds a register to the stack pointer.
    pub const UNUSUAL: Self = Self(32);
    /// Any of those that say where control goes.
    pub const LEADS_AWAY: Self = Self(Self::DIRECT.0 | Self::CALL.0 | Self::ENDS.0);

    #[inline(always)]
    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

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
        Self(parts.into_iter().filter(|&(_, applies)| applies).fold(0, |all, (part, _)| all | part.0))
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
        let flags = word >> wanted.0.trailing_zeros() & ONES;
        // The products gather the flags in the top byte, and sum them there.
        let (bits, sum) = (flags.wrapping_mul(0x0102_0408_1020_4080) >> 56, flags.wrapping_mul(ONES) >> 56);
        picked[count..][..GROUP].copy_from_slice(&SET_BITS[bits as usize].map(|bit| start as u32 + bit));
        count += sum as usize;
    };
    for (index, group) in groups.iter().enumerate() {
        add(u64::from_le_bytes(group.map(|role| role.0)), GROUP * index);
    }
    add(rest.iter().rfold(0, |word, role| word << 8 | u64::from(role.0)), GROUP * groups.len());
    count
}

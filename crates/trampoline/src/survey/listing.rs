//! Machine code, reduced to what the survey follows: where control goes, and how addresses move about.

use crate::arch::{CONVENTION, Insn, Lifter};

/// A general register, by its number in DWARF.
pub type Reg = u8;

/// A set of general registers.
pub type Regs = u32;

/// What the survey needs to know of a processor's calling convention.
pub struct Convention {
    pub registers: usize,
    pub stack_pointer: Reg,
    /// Where a call leaves its return address, unless it pushes it.
    pub link: Option<Reg>,
    pub arguments: &'static [Reg],
    pub callee_saved: Regs,
    /// What holds the number of a system call.
    pub system_call: Reg,
}

impl Convention {
    /// How many bytes a call pushes.
    pub const fn pushed_by_call(&self) -> i32 {
        if self.link.is_some() { 0 } else { 8 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Reg),
    Number(i64),
    /// An address that the instruction gives relative to its own.
    Address(usize),
    /// The same, before its low bits are added.
    #[cfg_attr(target_arch = "x86_64", expect(dead_code))]
    Page(usize),
    Unknown,
}

/// `base + index + offset`. An index that is scaled is [`Operand::Unknown`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum {
    pub base: Operand,
    pub index: Option<Operand>,
    pub offset: i64,
}

impl Sum {
    pub fn of(base: Operand) -> Self {
        Self { base, index: None, offset: 0 }
    }

    pub fn at(register: Reg, offset: i64) -> Self {
        Self { base: Operand::Register(register), index: None, offset }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Set(Reg, Sum),
    /// Sets the first to the second minus the operand.
    Subtract(Reg, Reg, Operand),
    Compare(Reg, Operand),
    /// Reads memory, and keeps it if it is a whole word that goes to a general register.
    Load(Option<Reg>, Sum),
    Store(Operand, Sum),
    /// Writes, from the address in `start` on, `count` elements of `size` bytes.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    Overwrite {
        start: Reg,
        count: Reg,
        size: u8,
    },
    /// The register is stored in the way that saves it for the caller.
    Save(Reg),
    SystemCall,
}

impl Effect {
    pub fn clobber(register: Reg) -> Self {
        Self::Set(register, Sum::of(Operand::Unknown))
    }

    /// The registers that it reads or sets.
    pub fn registers(self) -> Regs {
        let of = |operand| if let Operand::Register(register) = operand { 1 << register } else { 0 };
        let in_sum = |sum: Sum| of(sum.base) | sum.index.map_or(0, of);
        match self {
            Self::Set(to, sum) => 1 << to | in_sum(sum),
            Self::Subtract(to, left, right) => 1 << to | 1 << left | of(right),
            Self::Compare(left, right) => 1 << left | of(right),
            Self::Load(to, place) => to.map_or(0, |to| 1 << to) | in_sum(place),
            Self::Store(value, place) => of(value) | in_sum(place),
            Self::Overwrite { start, count, .. } => 1 << start | 1 << count,
            Self::Save(_) | Self::SystemCall => 0,
        }
    }
}

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Direct(usize),
    Register(Reg),
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    Memory(Sum),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// A NOP, which may lie between functions.
    Pad,
    /// To the address, or to the next instruction.
    Branch(usize),
    Jump(Target),
    Call(Target),
    /// Also pops this many bytes of arguments.
    Return(i32),
    /// A trap, or no instruction at all.
    Stop,
}

/// What is told an instruction's effects. Unlike a closure, it can ask to be inlined, and so specialized for each.
pub trait Observer {
    fn observe(&mut self, effect: Effect);
}

impl<F: FnMut(Effect)> Observer for F {
    #[inline(always)]
    fn observe(&mut self, effect: Effect) {
        self(effect);
    }
}

/// What can be told of an instruction without looking at it again. It is a set.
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

/// An instruction in a listing.
#[derive(Clone, Copy, Default)]
pub struct Line {
    /// From the listing's start.
    pub offset: u32,
    /// What the lifter wants to be reminded of.
    pub detail: u32,
}

/// The room that a lifter puts instructions in.
#[derive(Default)]
pub struct Lines<'a> {
    all: &'a mut [Line],
    count: usize,
    roles: &'a mut [Role],
    positions: &'a mut [u32],
    before: u32,
}

impl Lines<'_> {
    /// Takes the room for `len` bytes of code. Knowing that length spares a loop some checks.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    #[inline(always)]
    pub fn up_to(&mut self, len: usize) -> Self {
        let Self { all, count, roles, positions, before } = std::mem::take(self);
        Self {
            all: &mut all[..len],
            count,
            roles: &mut roles[..len],
            positions: &mut positions[..len],
            before,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, line: Line, role: Role) {
        self.all[self.count] = line;
        self.positions[line.offset as usize] = self.before.wrapping_add(self.count as u32);
        self.roles[self.count] = role;
        self.count += 1;
    }
}

/// A direct call, jump or branch.
#[derive(Clone, Copy, Default)]
pub struct Branch {
    pub target: usize,
    pub position: u32,
    pub is_call: bool,
}

/// A stretch of code. It is filled again for each function. Its buffers only grow, and have old entries at the end.
#[derive(Default)]
pub struct Listing {
    lifter: Lifter,
    start: usize,
    /// The one after the last marks the end.
    lines: Vec<Line>,
    len: usize,
    roles: Vec<Role>,
    branches: Vec<Branch>,
    /// The positions of the instructions that are [direct](Role::DIRECT), and of those that are notable.
    picked: [Vec<u32>; 2],
    notable_count: usize,
    /// By offset, `before` plus the position of the instruction that begins there, or else less than `before`.
    positions: Vec<u32>,
    /// More than the number of instructions that earlier listings had.
    before: u32,
}

/// So many roles are looked at in one step.
const GROUP: usize = 8;

/// Puts the positions of those that have `wanted` into `picked`, which has room for a group more, and counts them.
/// A condition on each could not be predicted.
#[inline(always)]
fn pick(roles: &[Role], wanted: Role, picked: &mut [u32]) -> usize {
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

impl Listing {
    /// Takes the instructions of `code`, which lies at `address`.
    pub fn fill(&mut self, code: &[u8], address: usize) {
        if self.lines.len() <= code.len() {
            self.lines.resize(code.len() + 1, Line::default());
            self.roles.resize(code.len() + 1, Role::default());
            for buffer in self.picked.iter_mut().chain([&mut self.positions]) {
                buffer.resize(code.len() + GROUP, 0);
            }
        }
        let fits = |before: &u32| u32::try_from(*before as usize + code.len()).is_ok();
        self.before = self.before.checked_add(self.len as u32 + 1).filter(fits).unwrap_or_else(|| {
            self.positions.fill(0);
            1
        });
        let Self { lines, roles, positions, before, .. } = self;
        let mut lines = Lines { all: lines, roles, positions, before: *before, count: 0 };
        self.lifter.split(code, address, &mut lines);
        (self.start, self.len) = (address, lines.count);
        self.lines[self.len].offset = code.len() as u32;

        let [direct, notable] = &mut self.picked;
        let roles = &self.roles[..self.len];
        let (direct_count, notable_count) =
            (pick(roles, Role::DIRECT, direct), pick(roles, Role::NOTABLE, notable));
        let mut branches = std::mem::take(&mut self.branches);
        branches.clear();
        branches.extend(self.picked[0][..direct_count].iter().map(|&position| Branch {
            target: self.insn(position as usize).target(),
            position,
            is_call: self.roles[position as usize].has(Role::CALL),
        }));
        (self.branches, self.notable_count) = (branches, notable_count);
    }

    pub fn roles(&self) -> &[Role] {
        &self.roles[..self.len]
    }

    pub fn branches(&self) -> &[Branch] {
        &self.branches
    }

    /// The positions of the instructions that are [notable](Role::NOTABLE).
    pub fn notable(&self) -> impl Iterator<Item = usize> {
        self.picked[1][..self.notable_count].iter().map(|&position| position as usize)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The address of an instruction, or the end if `position` is the length.
    #[inline(always)]
    pub fn address(&self, position: usize) -> usize {
        self.start + self.lines[position].offset as usize
    }

    #[inline(always)]
    pub fn insn(&self, position: usize) -> Insn<'_> {
        let lines = &self.lines[position..position + 2];
        self.lifter.insn(lines[0], self.start, lines[1].offset as usize)
    }

    /// The position of the instruction that begins at `address`.
    #[inline]
    pub fn position(&self, address: usize) -> Option<usize> {
        Some(self.position_or_end(address)).filter(|&position| position < self.len)
    }

    /// The same, or else the length. It takes no branch.
    #[inline(always)]
    pub fn position_or_end(&self, address: usize) -> usize {
        let offset = address.wrapping_sub(self.start).min(self.positions.len() - 1);
        self.len.min(self.positions[offset].wrapping_sub(self.before) as usize)
    }

    /// The instructions from `position` on.
    #[inline(always)]
    pub fn insns(&self, position: usize) -> impl Iterator<Item = Insn<'_>> {
        let lines = self.lines[position..=self.len].windows(2);
        lines.map(|lines| self.lifter.insn(lines[0], self.start, lines[1].offset as usize))
    }
}

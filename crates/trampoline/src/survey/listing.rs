//! Machine code, reduced to what the survey follows: where control goes, and how addresses move about.

use super::role::{GROUP, Role, having};
use crate::arch::{Insn, Lifter};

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

impl Flow {
    /// Where it leads, if it is a direct call, jump or branch.
    pub fn target(self) -> Option<usize> {
        match self {
            Self::Branch(to) | Self::Jump(Target::Direct(to)) | Self::Call(Target::Direct(to)) => Some(to),
            _ => None,
        }
    }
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

/// An instruction in a listing.
#[derive(Clone, Copy, Default)]
pub struct Line {
    /// From the listing's start.
    pub offset: u32,
    /// What the lifter wants to be reminded of.
    pub detail: u32,
}

/// The room that a lifter puts instructions in.
pub struct Lines<'a> {
    all: &'a mut [Line],
    count: usize,
    roles: &'a mut [Role],
    positions: &'a mut [u32],
    before: u32,
}

impl Lines<'_> {
    /// Adds instructions from offset `at` on, for as long as `next` gives the length, the detail and the role of one
    /// that ends within `len` bytes. Returns the offset after them. It is written so that few bounds are checked.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    #[inline(always)]
    pub fn extend(
        &mut self,
        mut at: usize,
        len: usize,
        next: impl Fn(usize) -> Option<(usize, u32, Role)>,
    ) -> usize {
        let (all, roles, positions) =
            (&mut self.all[..len], &mut self.roles[..len], &mut self.positions[..len]);
        let mut count = self.count;
        while at < len && count < len {
            let Some((size, detail, role)) = next(at) else { break };
            (all[count], roles[count]) = (Line { offset: at as u32, detail }, role);
            positions[at] = self.before + count as u32;
            (at, count) = (at + size, count + 1);
        }
        self.count = count;
        if at > len {
            self.count -= 1;
            at = self.all[self.count].offset as usize;
        }
        at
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
    pub position: usize,
}

/// A stretch of code. It is filled again for each function. Its buffers only grow, and have old entries at the end.
#[derive(Default)]
pub struct Listing {
    lifter: Lifter,
    start: usize,
    /// The one after the last marks the end.
    lines: Vec<Line>,
    len: usize,
    /// Empty ones fill the last group.
    roles: Vec<Role>,
    /// The forks, and the exits.
    branches: [Vec<Branch>; 2],
    /// By offset, `before` plus the position of the instruction that begins there, or else less than `before`.
    positions: Vec<u32>,
    /// More than the number of instructions that earlier listings had.
    before: u32,
}

impl Listing {
    /// Takes the instructions of `code`, which lies at `address`.
    pub fn fill(&mut self, code: &[u8], address: usize) {
        if self.lines.len() <= code.len() {
            self.lines.resize(code.len() + 1, Line::default());
            self.roles.resize(code.len() + GROUP, Role::default());
            self.positions.resize(code.len() + 1, 0);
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

        self.roles[self.len..][..GROUP].fill(Role::empty());
        self.sort_branches(code.len());
    }

    #[inline(never)]
    fn sort_branches(&mut self, code_len: usize) {
        let Self { ref lifter, start, len, ref mut branches, .. } = *self;
        let (roles, lines) = (&self.roles[..len.next_multiple_of(GROUP)], &self.lines[..=len]);
        branches.iter_mut().for_each(Vec::clear);
        for position in having(roles, Role::DIRECT) {
            let target = lifter.target(lines[position], start, lines[position + 1].offset as usize);
            let leaves = roles[position].contains(Role::CALL) | (target.wrapping_sub(start) >= code_len);
            // A condition here could not be predicted.
            branches[usize::from(leaves)].push(Branch { target, position });
        }
    }

    pub fn roles(&self) -> &[Role] {
        &self.roles[..self.len]
    }

    /// The jumps and branches that stay inside.
    pub fn forks(&self) -> &[Branch] {
        &self.branches[0]
    }

    /// The direct calls, and the jumps and branches that lead outside.
    pub fn exits(&self) -> &[Branch] {
        &self.branches[1]
    }

    /// The calls of its own code, other than its start.
    pub fn inner_calls(&self) -> impl Iterator<Item = &Branch> {
        let inside = self.start + 1..self.address(self.len);
        self.exits().iter().filter(move |exit| inside.contains(&exit.target))
    }

    /// The positions of the instructions that are [notable](Role::NOTABLE).
    pub fn notable(&self) -> impl Iterator<Item = usize> {
        having(&self.roles[..self.len.next_multiple_of(GROUP)], Role::NOTABLE)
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

    /// Whether the function may have ended before `position`, on a path that began at `start`: it may, until
    /// something but its padding follows a call.
    #[inline(always)]
    pub fn may_have_ended(&self, start: usize, position: usize) -> bool {
        const LONGEST_PADDING: usize = 256;
        let before = &self.roles[start.saturating_sub(1)..position];
        let last = before.iter().rev().take(LONGEST_PADDING).find(|role| !role.contains(Role::IDLE));
        last.is_some_and(|role| role.contains(Role::CALL))
    }

    /// The first instruction from `start` on that reads or sets any of `registers`, or has any of `roles`.
    #[inline(always)]
    pub fn find(&self, start: usize, registers: Regs, roles: Role) -> Option<usize> {
        let mut all = self.lines[start..self.len].iter().zip(&self.roles[start..]).zip(start..);
        all.find_map(|((&line, role), position)| {
            let touches = self.lifter.touches(line).unwrap_or_else(|| self.touches(position));
            (role.intersects(roles) | (touches & registers != 0)).then_some(position)
        })
    }

    /// The registers that an instruction reads or sets.
    #[cold]
    pub fn touches(&self, position: usize) -> Regs {
        let insn = self.insn(position);
        let mut touches = insn.reads();
        insn.lift(&mut |effect: Effect| touches |= effect.registers());
        touches
    }
}

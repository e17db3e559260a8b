//! Machine code, reduced to what the survey follows: where control goes, and how addresses move about.

use super::role::{Role, pick};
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

impl Insn<'_> {
    /// The registers that it reads or sets.
    #[inline(always)]
    pub fn touches(self) -> Regs {
        self.known_touches().unwrap_or_else(move || self.lifted_touches())
    }

    #[cold]
    fn lifted_touches(self) -> Regs {
        let mut touches = self.reads();
        self.lift(&mut |effect: Effect| touches |= effect.registers());
        touches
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
        let (positions, first) = (&mut self.positions[..len], self.before + self.count as u32);
        let mut number = first;
        for (line, role) in self.all[self.count..].iter_mut().zip(&mut self.roles[self.count..]) {
            let Some(position) = positions.get_mut(at) else { break };
            let Some((size, detail, found)) = next(at) else { break };
            (*line, *role, *position) = (Line { offset: at as u32, detail }, found, number);
            (at, number) = (at + size, number + 1);
        }
        self.count += (number - first) as usize;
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

impl Listing {
    /// Takes the instructions of `code`, which lies at `address`.
    pub fn fill(&mut self, code: &[u8], address: usize) {
        if self.lines.len() <= code.len() {
            self.lines.resize(code.len() + 1, Line::default());
            self.roles.resize(code.len() + 1, Role::default());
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

        let [direct, notable] = &mut self.picked;
        let roles = &self.roles[..self.len];
        let (direct_count, notable_count) =
            (pick(roles, Role::DIRECT, direct), pick(roles, Role::NOTABLE, notable));
        let mut branches = std::mem::take(&mut self.branches);
        branches.clear();
        branches.extend(self.picked[0][..direct_count].iter().map(|&position| Branch {
            target: self.insn(position as usize).target(),
            position,
            is_call: self.roles[position as usize].intersects(Role::CALL),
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

    /// Whether the function may have ended before `position`, on a path that began at `start`: it may, until
    /// something but its padding follows a call.
    #[inline(always)]
    pub fn may_have_ended(&self, start: usize, position: usize) -> bool {
        const LONGEST_PADDING: usize = 256;
        let before = &self.roles[start.saturating_sub(1)..position];
        let last = before.iter().rev().take(LONGEST_PADDING).find(|role| !role.contains(Role::IDLE));
        last.is_some_and(|role| role.contains(Role::CALL))
    }

    /// The instructions from `position` on.
    #[inline(always)]
    pub fn insns(&self, position: usize) -> impl Iterator<Item = Insn<'_>> {
        let lines = self.lines[position..=self.len].windows(2);
        lines.map(|lines| self.lifter.insn(lines[0], self.start, lines[1].offset as usize))
    }
}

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

/// Why an instruction is looked at even if its region is not walked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    /// It may have an address, make a system call, or add a register to the stack pointer.
    Notable,
    /// A direct jump or branch.
    Jump,
    /// A direct call.
    Call,
}

impl Role {
    pub fn of(flow: Flow, effects: &[Effect]) -> Self {
        let has_address = |sum: Sum| matches!(sum.base, Operand::Address(_) | Operand::Page(_));
        let is_notable = |effect: &Effect| match *effect {
            Effect::Set(to, sum) => has_address(sum) || to == CONVENTION.stack_pointer && sum.index.is_some(),
            Effect::Load(_, place) | Effect::Store(_, place) => has_address(place),
            _ => *effect == Effect::SystemCall,
        };
        match flow {
            Flow::Branch(_) | Flow::Jump(Target::Direct(_)) => Self::Jump,
            Flow::Call(Target::Direct(_)) => Self::Call,
            _ if effects.iter().any(is_notable) => Self::Notable,
            _ => Self::Plain,
        }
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
    roles: &'a mut [u32],
    role_count: usize,
}

impl Lines<'_> {
    #[inline(always)]
    pub fn push(&mut self, line: Line, role: Role) {
        self.all[self.count] = line;
        // A condition here could not be predicted.
        self.roles[self.role_count] = (self.count as u32) << 2 | role as u32;
        self.role_count += usize::from(role != Role::Plain);
        self.count += 1;
    }
}

/// A direct call, jump or branch.
pub struct Branch {
    pub target: usize,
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
    /// Four times the position of each instruction that is not plain, plus its role.
    roles: Vec<u32>,
    pub branches: Vec<Branch>,
    /// The positions of the instructions that are [notable](Role::Notable).
    pub notable: Vec<usize>,
    /// For every 32 bytes, how many instructions begin before them, and a bit for each that begins among them.
    index: Vec<(u32, u32)>,
}

impl Listing {
    /// Takes the instructions of `code`, which lies at `address`.
    pub fn fill(&mut self, code: &[u8], address: usize) {
        self.lines.resize(self.lines.len().max(code.len() + 1), Line::default());
        self.roles.resize(self.lines.len(), 0);
        let mut lines = Lines { all: &mut self.lines, roles: &mut self.roles, ..Lines::default() };
        self.lifter.split(code, address, &mut lines);
        let role_count = lines.role_count;
        (self.start, self.len) = (address, lines.count);
        self.lines[self.len].offset = code.len() as u32;

        self.index.clear();
        self.index.resize(code.len().div_ceil(32), (0, 0));
        let (index, mut starts) = (&mut self.index[..], 0);
        for line in &self.lines[..self.len] {
            index[line.offset as usize / 32].1 |= 1 << (line.offset % 32);
        }
        for (before, bits) in index {
            (*before, starts) = (starts, starts + bits.count_ones());
        }

        let (mut branches, mut notable) =
            (std::mem::take(&mut self.branches), std::mem::take(&mut self.notable));
        branches.clear();
        notable.clear();
        for &marked in &self.roles[..role_count] {
            let (position, role) = (marked as usize >> 2, marked & 3);
            if role == Role::Notable as u32 {
                notable.push(position);
            } else {
                branches.push(Branch {
                    target: self.insn(position).target(),
                    is_call: role == Role::Call as u32,
                });
            }
        }
        (self.branches, self.notable) = (branches, notable);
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

    #[inline(always)]
    pub fn flow(&self, position: usize) -> Flow {
        self.insn(position).lift(&mut |_| {})
    }

    /// The position of the instruction that begins at `address`.
    #[inline]
    pub fn position(&self, address: usize) -> Option<usize> {
        let offset = address.wrapping_sub(self.start);
        let (before, bits) = *self.index.get(offset / 32)?;
        let up_to = bits << (31 - offset % 32);
        (up_to >> 31 == 1).then(|| (before + up_to.count_ones() - 1) as usize)
    }
}

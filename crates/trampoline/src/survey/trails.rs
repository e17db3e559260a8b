//! Following each address that a region has through its registers, on all paths, for as long as one holds it.
//!
//! Most addresses are called, or passed on as data, within a few instructions. This mirrors what [`super::effects`]
//! does with a value, and gives up wherever it would need a state: above all, when an address is stored.
//!
//! Addresses in a segment of constants alone are not followed. In a module that can be moved those hold no pointer,
//! and an assembler cannot know the offset from one to another section.

use std::ops::Range;

use super::code::Code;
use super::elsewhere::Elsewhere;
use super::listing::{Effect, Flow, Listing, Observer, Operand, Reg, Regs, Sum, Target};
use super::role::Role;
use super::summary::Destination;
use super::value::Value;
use crate::arch::CONVENTION;

/// With more steps than this for each instruction, and a few, a walk is quicker.
const MAX_STEPS: usize = 2;
const SPARE_STEPS: usize = 64;
const PAGE: usize = 1 << 12;

pub(super) struct Trails<'a> {
    elsewhere: &'a Elsewhere<'a>,
    follower: Follower<'a>,
    sources: Vec<usize>,
    /// The paths that are left of the current one.
    paths: Vec<(usize, Regs)>,
    /// By position, the last trail that came there, and with which registers.
    seen: Vec<(u32, Regs)>,
    trail: u32,
    steps_left: usize,
}

/// One value on one path.
struct Follower<'a> {
    code: &'a Code<'a>,
    value: Value,
    holders: Regs,
    position: usize,
    /// The trails that are left: where each begins, and the register that holds its value.
    starts: Vec<(usize, Reg, Value)>,
    /// The registers in which the current instruction has made other values.
    makers: Regs,
    variables: Vec<usize>,
    is_in_doubt: bool,
    /// Whether it has been compared with something, or subtracted.
    is_related: bool,
}

impl<'a> Trails<'a> {
    pub fn new(code: &'a Code<'a>, elsewhere: &'a Elsewhere<'a>) -> Self {
        let (variables, sources, starts, paths, seen) = Default::default();
        let follower = Follower {
            code,
            value: Value::Unknown,
            holders: 0,
            position: 0,
            starts,
            makers: 0,
            variables,
            is_in_doubt: false,
            is_related: false,
        };
        Self { elsewhere, follower, sources, paths, seen, trail: 0, steps_left: 0 }
    }

    /// Follows the addresses of the code in `range`.
    pub fn follow_all(&mut self, listing: &Listing, range: &Range<usize>) {
        self.follower.variables.clear();
        self.sources.clear();
        self.seen.resize(self.seen.len().max(listing.len()), (0, 0));
        self.steps_left = MAX_STEPS * listing.len() + SPARE_STEPS;
        let mut has_doubts = false;
        for source in listing.notable() {
            (self.follower.holders, self.follower.is_in_doubt, self.follower.is_related) = (0, false, false);
            self.step(listing, source);
            while let Some((position, register, value)) = self.follower.starts.pop() {
                self.follower.value = value;
                self.follow(listing, range, (position, 1 << register));
            }
            has_doubts |= self.follower.is_in_doubt;
            if self.follower.is_in_doubt || self.follower.is_related {
                self.sources.push(source);
            }
        }
        if !has_doubts {
            self.sources.clear();
        }
    }

    /// The positions of the addresses by which the last region may read code, store its address or take that of
    /// a label. If there are any, those are among them too that may be the ends of what is read.
    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    /// The variables that the last region loads, if they hold no pointer into the module yet.
    pub fn variables(&self) -> impl Iterator<Item = usize> {
        self.follower.variables.iter().copied()
    }

    fn follow(&mut self, listing: &Listing, range: &Range<usize>, start: (usize, Regs)) {
        self.trail += 1;
        self.paths.clear();
        self.paths.push(start);
        while let Some((mut position, holders)) = self.paths.pop() {
            self.follower.holders = holders;
            while self.follower.holders != 0 && !self.follower.is_in_doubt {
                let Some(next) = listing.find(position, self.follower.holders, Role::LEADS_AWAY) else {
                    self.pass(Target::Direct(range.end));
                    break;
                };
                let skipped = next - std::mem::replace(&mut position, next);
                let (trail, before) = self.seen[position];
                let before = if trail == self.trail { before } else { 0 };
                self.seen[position] = (self.trail, before | self.follower.holders);
                self.follower.holders &= !before;
                self.follower.is_in_doubt |= self.steps_left == 0;
                self.steps_left = self.steps_left.saturating_sub(1 + skipped);
                if self.follower.holders == 0 || !self.goes_on(listing, range, position) {
                    break;
                }
                position += 1;
            }
        }
    }

    /// Follows an instruction, and returns whether the next one follows it.
    #[inline(always)]
    fn goes_on(&mut self, listing: &Listing, range: &Range<usize>, position: usize) -> bool {
        let flow = self.step(listing, position);
        match flow {
            Flow::Branch(to) | Flow::Jump(Target::Direct(to)) if range.contains(&to) => {
                self.paths.extend(listing.position(to).map(|position| (position, self.follower.holders)));
            }
            Flow::Branch(to) => self.pass(Target::Direct(to)),
            Flow::Jump(target) => self.pass(target),
            Flow::Call(target) => {
                self.pass(target);
                self.follower.holders &= CONVENTION.callee_saved;
            }
            Flow::Next | Flow::Pad | Flow::Return(_) | Flow::Stop => {}
        }
        !matches!(flow, Flow::Jump(_) | Flow::Return(_) | Flow::Stop)
    }

    #[inline(always)]
    fn step(&mut self, listing: &Listing, position: usize) -> Flow {
        (self.follower.position, self.follower.makers) = (position, 0);
        listing.insn(position).lift(&mut self.follower)
    }

    fn pass(&mut self, target: Target) {
        let Follower { code, value, holders, .. } = self.follower;
        let mut arguments = CONVENTION.arguments.iter().zip(0..).filter(|&(it, _)| holders >> it & 1 == 1);
        let is_read = |(_, position)| match target {
            _ if !is_code(code, value) => false,
            // Whether the callee reads there need not be asked unless a wanted function is there.
            _ if !matches!(value, Value::Loaded(slot) if code.is_import(slot)) => true,
            Target::Direct(to) => self.elsewhere.accesses(Destination::Code(to), position),
            Target::Memory(Sum { base: Operand::Address(slot), index: None, offset: 0 }) => {
                code.is_import(slot) && self.elsewhere.accesses(Destination::Slot(slot), position)
            }
            Target::Memory(_) | Target::Register(_) => true,
        };
        self.follower.is_in_doubt |= arguments.any(is_read);
    }
}

/// Whether a value that is followed may point to code, in this module or another.
fn is_code(code: &Code<'_>, value: Value) -> bool {
    matches!(value, Value::Loaded(_)) || code.address_in(value).is_some()
}

impl Observer for Follower<'_> {
    #[inline(always)]
    fn observe(&mut self, effect: Effect) {
        match effect {
            Effect::Set(to, sum) => {
                let value = self.sum(sum);
                self.set(to, value);
            }
            Effect::Subtract(to, left, right) => {
                self.relate(left, right);
                let value = match (self.operand(Operand::Register(left)), right) {
                    (Some(value), Operand::Number(number)) => {
                        Some(value.plus(Value::Number(number.wrapping_neg())))
                    }
                    (value, _) => value.filter(|_| to == CONVENTION.stack_pointer),
                };
                self.set(to, value);
            }
            Effect::Load(to, place) => {
                let pointer = self.access(place);
                if let Some(to) = to {
                    let value = pointer.and_then(|pointer| self.load(pointer));
                    self.set(to, value);
                }
            }
            Effect::Store(value, place) => {
                self.access(place);
                // Any register may point into the frame.
                self.is_in_doubt |= self.operand(value).is_some();
            }
            Effect::Compare(left, right) => self.relate(left, right),
            Effect::Overwrite { .. } | Effect::Save(_) | Effect::SystemCall => {}
        }
    }
}

impl Follower<'_> {
    #[inline(always)]
    fn operand(&mut self, operand: Operand) -> Option<Value> {
        match operand {
            Operand::Register(register) if (self.holders | self.makers) >> register & 1 == 1 => {
                self.is_in_doubt |= self.makers >> register & 1 == 1;
                Some(self.value)
            }
            Operand::Address(address) => Some(Value::Address(address)),
            Operand::Page(address) => Some(Value::Page(address)),
            _ => None,
        }
    }

    #[inline(always)]
    fn relate(&mut self, left: Reg, right: Operand) {
        if let Operand::Register(right) = right {
            self.is_related |= self.holders & (1 << left | 1 << right) != 0;
        }
    }

    #[inline(always)]
    fn sum(&mut self, sum: Sum) -> Option<Value> {
        let (base, index) = (self.operand(sum.base), sum.index.and_then(|index| self.operand(index)));
        // The base may be a number, which is then added.
        self.is_in_doubt |= matches!(index, Some(Value::Address(_) | Value::Page(_)));
        match base {
            Some(page) if matches!(sum.base, Operand::Page(_)) && sum.offset == 0 => Some(page),
            Some(base) => Some(base.plus(Value::Number(sum.offset))),
            None => index,
        }
    }

    #[inline(always)]
    fn access(&mut self, place: Sum) -> Option<Value> {
        self.sum(place).inspect(|&pointer| self.is_in_doubt |= is_code(self.code, pointer))
    }

    fn load(&mut self, pointer: Value) -> Option<Value> {
        let Value::Address(address) = pointer else { return None };
        match self.code.variable(address) {
            value @ Value::Loaded(slot)
                if self.code.address_in(value).is_none() && !self.code.is_import(slot) =>
            {
                self.variables.push(slot);
                None
            }
            Value::Unknown => None,
            value => Some(value),
        }
    }

    #[inline(always)]
    fn set(&mut self, register: Reg, value: Option<Value>) {
        self.holders &= !(1 << register);
        if let Some(value) = value {
            self.keep(register, value);
        }
    }

    fn keep(&mut self, register: Reg, value: Value) {
        let (code, module) = (self.code, self.code.module);
        self.is_in_doubt |= register == CONVENTION.stack_pointer;
        match value {
            // It matters who takes a label, or any address in code without an unwind entry.
            Value::Address(address) if code.address_in(value).is_some() => {
                let function = code.function_at(Destination::Code(address));
                self.is_in_doubt |= function.is_none_or(|index| code.regions[index].described_at.is_none());
            }
            // A copy of a page looks like an address, and may yet be given its low bits.
            Value::Address(address) if module.is_constant(address) && address % PAGE != 0 => return,
            _ => {}
        }
        if self.holders != 0 && value == self.value {
            self.holders |= 1 << register;
        } else {
            self.starts.push((self.position + 1, register, value));
            self.makers |= 1 << register;
        }
    }
}

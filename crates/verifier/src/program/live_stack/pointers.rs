//! Follows pointers to stacks through one function's registers and spills.

use std::ops::Range;
use std::rc::Rc;

use bpfv_isa::opcode::*;
use bpfv_isa::{Insn, InsnIdx, Reg, Size};

use super::origin::{Offsets, Origin};
use crate::state::SlotIdx;
use crate::target::capacity::STACK_SLOTS;
use crate::target::limits::{REGISTER_ARGUMENTS, STACK_ARGUMENTS, STACK_BYTES};

/// What a function is called with: `r1` to `r5`, and then the arguments on the stack.
pub(super) type Arguments = [Origin; REGISTER_ARGUMENTS + STACK_ARGUMENTS];
pub(super) const NO_ARGUMENTS: Arguments = [Origin::Elsewhere; _];

/// What is spilled in a frame. Few instructions change it, so the others share it.
pub(super) type Spills = Rc<[Origin; STACK_SLOTS]>;

/// How a function came to run.
pub(super) struct Call<'a> {
    pub arguments: &'a Arguments,
    /// What its callers had spilled when they made their calls, outermost first.
    pub callers: &'a [Spills],
}

impl Call<'_> {
    pub fn depth(&self) -> u8 {
        self.callers.len() as u8
    }
}

/// Where everything may point, before one instruction.
#[derive(Clone)]
pub(super) struct Pointers {
    regs: [Origin; 11],
    outgoing: [Origin; STACK_ARGUMENTS],
    pub spills: Spills,
}

impl Pointers {
    pub fn at_entry(call: &Call<'_>) -> Pointers {
        let mut regs = [Origin::Elsewhere; 11];
        regs[1..=REGISTER_ARGUMENTS].copy_from_slice(&call.arguments[..REGISTER_ARGUMENTS]);
        regs[Reg::FP.index()] = Origin::Frame(call.depth(), Offsets::ZERO);
        Pointers { regs, outgoing: [Origin::Elsewhere; _], spills: Rc::new([Origin::Elsewhere; _]) }
    }

    pub fn reg(&self, number: u8) -> Origin {
        self.regs.get(usize::from(number)).copied().unwrap_or(Origin::Elsewhere)
    }

    /// The registers, the arguments on the stack, and the spills.
    pub fn all(&self) -> impl Iterator<Item = Origin> {
        self.regs.iter().chain(&self.outgoing).chain(&*self.spills).copied()
    }

    /// What the log calls one of [`Pointers::all`].
    pub fn name_of(index: usize) -> String {
        match index.checked_sub(Reg::FP.index() + 1) {
            None => format!("r{index}"),
            Some(argument) if argument < STACK_ARGUMENTS => format!("sa{argument}"),
            Some(slot) => format!("fp-{}", 8 * (slot - STACK_ARGUMENTS + 1)),
        }
    }

    /// What a call that is made here is given.
    pub fn arguments(&self) -> Arguments {
        std::array::from_fn(|position| match position.checked_sub(REGISTER_ARGUMENTS) {
            None => self.regs[position + 1],
            Some(index) => self.outgoing[index],
        })
    }

    /// Takes in another way of getting here, and says whether that changes anything.
    pub fn join(&mut self, other: &Pointers) -> bool {
        join_all(&mut self.regs, &other.regs)
            | join_all(&mut self.outgoing, &other.outgoing)
            | join_spills(&mut self.spills, &other.spills)
    }

    /// Gives the register or the argument on the stack that it has written, if any.
    #[inline(always)]
    #[doc(alias = "arg_track_xfer")]
    pub fn step(&mut self, insn: Insn, call: &Call<'_>) -> Option<&mut Origin> {
        let (dst, src) = (self.reg(insn.dst), self.reg(insn.src));
        let result = match (insn.class(), insn.op(), insn.source(), insn.stack_argument()) {
            (ALU64, MOV, X, _) if insn.off == 0 => src,
            (ALU64, MOV, ..) | (ALU, ..) => Origin::Elsewhere,
            (ALU64, _, X, _) => dst.combined(src),
            (ALU64, op, ..) => match (dst, op) {
                (Origin::Frame(depth, offsets), ADD) => {
                    Origin::Frame(depth, offsets.moved_by(insn.imm.into()))
                }
                (Origin::Frame(depth, offsets), SUB) => {
                    Origin::Frame(depth, offsets.moved_by(-i64::from(insn.imm)))
                }
                _ => dst.combined(Origin::Elsewhere),
            },
            (LDX, .., Some(index)) => {
                call.arguments.get(REGISTER_ARGUMENTS + index).copied().unwrap_or(Origin::Elsewhere)
            }
            (LDX, ..) if (insn.mode(), insn.size()) == (MEM, Size::DW) => self.fill(insn, call),
            (LDX, ..) => Origin::Elsewhere,
            (LD, ..) if insn.is_ld_imm64() => Origin::Elsewhere,
            (ST | STX, ..) => {
                self.store(insn, call.depth());
                if insn.class() == STX && insn.stack_argument().is_some() { src } else { Origin::Elsewhere }
            }
            _ => {
                self.clobber(insn);
                return None;
            }
        };
        self.destination(insn).map(|place| {
            *place = result;
            place
        })
    }

    /// The register or the argument on the stack that an instruction writes, unless it is a call.
    #[inline(always)]
    fn destination(&mut self, insn: Insn) -> Option<&mut Origin> {
        match insn.class() {
            ST | STX => match insn.stack_argument() {
                Some(index) => self.outgoing.get_mut(index),
                None => self.regs.get_mut(usize::from(insn.atomic_destination()?)),
            },
            _ => self.regs.get_mut(usize::from(insn.dst)),
        }
    }

    #[inline(always)]
    fn clobber(&mut self, insn: Insn) {
        if insn.is_call() {
            self.regs[..=REGISTER_ARGUMENTS].fill(Origin::Elsewhere);
        }
    }

    /// Code that writes to the frame pointer is refused only if a path gets there, and it moves no spill.
    fn base(&self, number: u8, depth: u8) -> Origin {
        if number == Reg::FP.number() { Origin::Frame(depth, Offsets::ZERO) } else { self.reg(number) }
    }

    /// Quirk: what a caller had spilled is taken to be there still, whatever its callees have stored.
    fn fill(&self, load: Insn, call: &Call<'_>) -> Origin {
        let base = self.base(load.src, call.depth());
        let (spills, depth) = match base {
            _ if base.frames() >> call.depth() & 1 == 1 => (&self.spills, call.depth()),
            Origin::Frame(depth, _) => (&call.callers[usize::from(depth)], depth),
            Origin::Elsewhere | Origin::Frames(_) => return base,
        };
        let places = base.offsets().moved_by(load.off.into());
        let mut filled =
            places.list().iter().map(|&place| whole_slot(place).map(|slot| spills[slot.index()]));
        // Quirk: only a load through the frame pointer itself is certain of what it finds.
        let first =
            if load.src == Reg::FP.number() { filled.next().flatten() } else { Some(Origin::Elsewhere) };
        first
            .filter(|_| places != Offsets::ANY)
            .and_then(|first| filled.try_fold(first, |all, one| Some(all.join(one?))))
            .unwrap_or(Origin::any_frame_up_to(depth))
    }

    fn store(&mut self, insn: Insn, depth: u8) {
        let (base, is_spill) = (self.base(insn.dst, depth), (insn.class(), insn.mode()) == (STX, MEM));
        let is_load = insn.mode() == ATOMIC && insn.imm == LOAD_ACQ;
        if base.frames() >> depth & 1 == 1 && !is_load {
            let value =
                if is_spill && insn.size() == Size::DW { self.reg(insn.src) } else { Origin::Elsewhere };
            let places = base.offsets();
            if places == Offsets::ANY {
                (0..STACK_SLOTS).for_each(|slot| self.spill(slot, value, false));
            }
            for start in places.list().iter().map(|&place| i32::from(place) + i32::from(insn.off)) {
                // Quirk: a register that is stored into the middle of a slot leaves what was spilled there.
                let end = if is_spill {
                    start + i32::from(start % 8 == 0)
                } else {
                    start + insn.size().bytes() as i32
                };
                let (start, end) = (start.max(-STACK_BYTES), end.min(0));
                if start < end {
                    for slot in SlotIdx::at(end - 1).index()..=SlotIdx::at(start).index() {
                        self.spill(slot, value, places.list().len() == 1);
                    }
                }
            }
        }
    }

    fn spill(&mut self, slot: usize, value: Origin, is_certain: bool) {
        let value = if is_certain { value } else { self.spills[slot].join(value) };
        if self.spills[slot] != value {
            Rc::make_mut(&mut self.spills)[slot] = value;
        }
    }
}

/// Takes [`Pointers`] over a function's instructions, and joins what each writes with what it wrote before.
pub(super) struct Stepper<'a> {
    call: &'a Call<'a>,
    start: usize,
    /// For each instruction, its result; and for a store, the spills after it.
    results: Vec<(Option<Origin>, Option<Spills>)>,
}

impl<'a> Stepper<'a> {
    pub fn new(code: Range<usize>, call: &'a Call<'a>) -> Stepper<'a> {
        Stepper { call, start: code.start, results: code.map(|_| (None, None)).collect() }
    }

    #[inline(always)]
    pub fn step(&mut self, at: InsnIdx, insn: Insn, pointers: &mut Pointers) {
        let (result, spills) = &mut self.results[at.index() - self.start];
        if let Some(written) = pointers.step(insn, self.call) {
            *written = *result.insert(result.map_or(*written, |earlier| earlier.join(*written)));
        }
        if matches!(insn.class(), ST | STX) {
            if let Some(earlier) = spills {
                join_spills(earlier, &pointers.spills);
                pointers.spills = earlier.clone();
            } else {
                *spills = Some(pointers.spills.clone());
            }
        }
    }

    /// Does for the last time what an instruction's last step did.
    #[inline(always)]
    pub fn repeat(&mut self, at: InsnIdx, insn: Insn, pointers: &mut Pointers) {
        let (result, spills) = &mut self.results[at.index() - self.start];
        match result {
            Some(result) => pointers.destination(insn).into_iter().for_each(|place| *place = *result),
            None => pointers.clobber(insn),
        }
        if let Some(spills) = spills.take() {
            pointers.spills = spills;
        }
    }
}

#[inline]
fn join_spills(known: &mut Spills, arriving: &Spills) -> bool {
    if Rc::ptr_eq(known, arriving) {
        return false;
    }
    let mut spills = **known;
    let has_changed = join_all(&mut spills, &**arriving);
    if has_changed {
        *known = Rc::new(spills);
    }
    has_changed
}

fn join_all(known: &mut [Origin], arriving: &[Origin]) -> bool {
    let mut has_changed = false;
    for (known, &arriving) in known.iter_mut().zip(arriving).filter(|(known, arriving)| known != arriving) {
        let joined = known.join(arriving);
        has_changed |= std::mem::replace(known, joined) != joined;
    }
    has_changed
}

/// The slot that starts at an offset from the frame pointer.
fn whole_slot(off: i16) -> Option<SlotIdx> {
    ((-STACK_BYTES..0).contains(&off.into()) && off % 8 == 0).then(|| SlotIdx::at(off.into()))
}

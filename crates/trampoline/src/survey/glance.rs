//! Telling from a region's listing that a walk would find nothing that concerns the whole module.
//!
//! That is whatever reads code or takes a label in it, breaks the convention, shifts its frame or makes a system
//! call. A doubt always ends in a walk.

use super::code::{Code, Region};
use super::elsewhere::Elsewhere;
use super::listing::{Effect, Flow, Listing, Operand, Regs};
use super::trails::Trails;
use super::walk::{Scope, Walker};
use crate::Module;
use crate::arch::{CONVENTION, Insn};

pub(super) struct Glance<'a> {
    code: &'a Code<'a>,
    trails: Trails<'a>,
    /// Variables that hold no pointer to code yet, each with a region that loads it and has been passed over.
    pub variables: Vec<(usize, usize)>,
}

impl<'a> Glance<'a> {
    /// Not where any number may be an address, or a constant may hold one: nearly all code would be in doubt.
    pub fn suits(module: &Module) -> bool {
        module.bias() != 0 && module.dynamic().is_some_and(|it| !it.relocates_constants())
    }

    /// It must [suit](Self::suits) the module.
    pub fn new(code: &'a Code<'a>, elsewhere: &'a Elsewhere<'a>) -> Self {
        Self { code, trails: Trails::new(code, elsewhere), variables: Vec::new() }
    }

    /// What the region at `index`, which `walker` has listed, has to be walked for.
    pub fn scope(&mut self, index: usize, walker: &mut Walker) -> Option<Scope> {
        let region = &self.code.regions[index];
        if self.may_break_convention(region, walker) {
            return Some(Scope::Everything);
        }
        let listing = &walker.listing;
        if listing.notable.iter().any(|&position| is_unusual(listing.insn(position))) {
            return Some(Scope::Everything);
        }
        // A call of its own code gives it an address of that.
        let inside = region.range.start + 1..region.range.end;
        let calls_itself = listing.branches.iter().any(|it| it.is_call & inside.contains(&it.target));
        if calls_itself || self.trails.may_lead_to_code(listing, &region.range) {
            return Some(Scope::Pointers);
        }
        self.variables.extend(self.trails.variables().map(|variable| (variable, index)));
        None
    }

    fn may_break_convention(&self, region: &Region, walker: &mut Walker) -> bool {
        let unsaved = CONVENTION.callee_saved & !saved_at_once(&walker.listing);
        // Nothing is known to lead into the code between functions.
        if unsaved == 0 || !region.is_function {
            return false;
        }
        // Small functions mostly touch only what they have saved. Large ones save later, or are parts.
        const SMALL: usize = 64;
        if walker.listing.len() < SMALL && unsaved & touched(&walker.listing) == 0 {
            return false;
        }
        walker.describe(self.code, region);
        let is_part = walker.frames.row(region.range.start).is_some_and(|row| !row.is_bare);
        let unsaved = unsaved & !walker.frames.saved;
        !is_part && unsaved != 0 && unsaved & touched(&walker.listing) != 0
    }
}

/// Whether it makes a system call, or adds a register to the stack pointer.
fn is_unusual(insn: Insn<'_>) -> bool {
    let mut is_unusual = false;
    insn.lift(&mut |effect| {
        is_unusual |= match effect {
            Effect::Set(to, sum) => {
                to == CONVENTION.stack_pointer && matches!(sum.index, Some(Operand::Register(_)))
            }
            _ => effect == Effect::SystemCall,
        }
    });
    is_unusual
}

/// The registers that are saved before any branch.
fn saved_at_once(listing: &Listing) -> Regs {
    const LONGEST_PROLOGUE: usize = 24;
    let mut saved = 0;
    for position in 0..listing.len().min(LONGEST_PROLOGUE) {
        let flow = listing.insn(position).lift(&mut |effect| {
            if let Effect::Save(register) = effect {
                saved |= 1 << register;
            }
        });
        if !matches!(flow, Flow::Next | Flow::Pad) {
            break;
        }
    }
    saved
}

/// The registers that are read or set anywhere.
fn touched(listing: &Listing) -> Regs {
    let mut touched = 0;
    for insn in (0..listing.len()).map(|position| listing.insn(position)) {
        touched |= insn.reads();
        insn.lift(&mut |effect| {
            if let Effect::Set(to, _) | Effect::Subtract(to, ..) | Effect::Load(Some(to), _) = effect {
                touched |= 1 << to;
            }
        });
    }
    touched
}

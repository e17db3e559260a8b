//! Telling from a region's listing that a walk would find nothing that concerns the whole module.
//!
//! That is whatever reads code or takes a label in it, breaks the convention, shifts its frame or makes a system
//! call. A doubt always ends in a walk.

use super::code::{Code, Region};
use super::elsewhere::Elsewhere;
use super::listing::{Effect, Flow, Listing, Regs};
use super::role::Role;
use super::trails::Trails;
use super::walk::{Scope, Walker};
use crate::Module;
use crate::arch::CONVENTION;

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
    pub fn scope(&mut self, index: usize, walker: &mut Walker) -> Option<Scope<'_>> {
        let region = &self.code.regions[index];
        if self.may_break_convention(region, walker) {
            return Some(Scope::Everything);
        }
        let listing = &walker.listing;
        if Role::from_iter(listing.roles().iter().copied()).contains(Role::UNUSUAL) {
            return Some(Scope::Everything);
        }
        // A call of its own code gives it an address of that.
        if listing.inner_calls().next().is_some() {
            return Some(Scope::Pointers);
        }
        self.trails.follow_all(listing, &region.range);
        self.variables.extend(self.trails.variables().map(|variable| (variable, index)));
        Some(self.trails.sources()).filter(|it| !it.is_empty()).map(Scope::PointersFrom)
    }

    fn may_break_convention(&self, region: &Region, walker: &mut Walker) -> bool {
        let unsaved = CONVENTION.callee_saved & !saved_at_once(&walker.listing);
        // Nothing is known to lead into the code between functions.
        if unsaved == 0 || !region.is_function {
            return false;
        }
        // Most functions touch only what they have saved. Others save later, or are parts.
        if !touches(&walker.listing, unsaved) {
            return false;
        }
        walker.frames.fill(self.code, region.described_at);
        let is_part = walker.frames.row(region.range.start).is_some_and(|row| !row.is_bare);
        let unsaved = unsaved & !walker.frames.saved;
        !is_part && unsaved != 0 && touches(&walker.listing, unsaved)
    }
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

/// Whether any of `registers` is read or set anywhere.
fn touches(listing: &Listing, registers: Regs) -> bool {
    listing.find(0, registers, Role::empty()).is_some()
}

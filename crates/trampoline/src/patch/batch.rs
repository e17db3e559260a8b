//! A set of changes to code that is made whole or not at all.

use std::ops::Range;

use super::protect::Writable;
use super::{Arena, Overwrites, barrier, originals, outside, pause};
use crate::arch::{self, FILLER, MAX_MOVED_LEN, Moved, NOP, SWITCH_LEN, Switch};
use crate::image::{INDEX_LEN, Plan, Room};
use crate::{Error, Function, Image, Instruction, Unsuitable};

/// A stub is a function with padding: room for an index, a switch, and then the moved instructions.
const STUB_SWITCH: usize = 4;

/// Byte strings and where they go.
#[derive(Default)]
struct Writes {
    places: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

impl Writes {
    fn push(&mut self, address: usize, bytes: &[u8]) {
        self.places.push(address..address + bytes.len());
        self.bytes.extend(bytes);
    }

    fn to_list(&self) -> Vec<(usize, Vec<u8>)> {
        let mut bytes = self.bytes.iter().copied();
        self.places.iter().map(|place| (place.start, bytes.by_ref().take(place.len()).collect())).collect()
    }

    /// # Safety
    /// The places are writable, and no thread is running them.
    unsafe fn perform(&self) {
        for (address, &byte) in self.places.iter().cloned().flatten().zip(&self.bytes) {
            // SAFETY: the caller's promise. Volatile, so that no call to `memcpy` is made: it may be half patched.
            unsafe { (address as *mut u8).write_volatile(byte) };
        }
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    /// To code that nothing leads to yet, and to padding.
    unreached: Writes,
    /// Over several instructions, between which a thread may be stopped.
    overwrites: Writes,
    /// Where a thread that is stopped at an overwritten instruction goes on.
    detours: Vec<(usize, usize)>,
    switches: Vec<(usize, Switch)>,
}

impl Batch {
    /// Writes bytes that no thread is running.
    pub fn write(&mut self, address: usize, bytes: &[u8]) {
        self.unreached.push(address, bytes);
    }

    /// Replaces one instruction, in one store.
    pub fn set_switch(&mut self, address: usize, switch: Switch) {
        self.switches.push((address, switch));
    }

    /// Gives `function` a switch that is off, and returns its address.
    pub fn install_switch(
        &mut self,
        arena: &mut Arena,
        function: &Function,
        plan: &Plan,
    ) -> Result<Result<usize, Unsuitable>, Error> {
        let (start, end) = (plan.start, plan.start + plan.len);
        // One entry for the index too takes half the memory of two.
        let first = if plan.padded { function.address() - INDEX_LEN } else { start };
        originals::remember(first, &function.image().module().original_code(first..end));
        let after_nops = |to: usize| (start + 1..end).map(move |nop| (nop, to));
        match plan.room {
            Room::Nop if plan.len == SWITCH_LEN && arch::is_atomic(start) => return Ok(Ok(start)),
            Room::Nops if arch::is_atomic(start) => {
                self.overwrite(function.image(), start, &NOP, after_nops(end));
                return Ok(Ok(start));
            }
            _ => {}
        }
        let switch = arena.allocate(start, STUB_SWITCH + SWITCH_LEN + MAX_MOVED_LEN)? + STUB_SWITCH;
        let body = switch + SWITCH_LEN;
        let moved = match plan.room {
            Room::Instructions => match arch::move_instructions(function.covered(plan), start, body) {
                Ok(moved) if moved.code.len() <= MAX_MOVED_LEN => moved,
                _ => return Ok(Err(Unsuitable::Immovable)),
            },
            _ => Moved { code: arch::jump(body, end).into(), addresses: after_nops(end).collect() },
        };
        self.write(switch, &[&NOP[..], &moved.code].concat());
        self.divert(function.image(), start..end, switch, moved.addresses);
        Ok(Ok(switch))
    }

    /// Gives `instruction` and its neighbours switches that are off, and returns each one's address with its switch's.
    pub fn install_inner_switches(
        &mut self,
        arena: &mut Arena,
        instruction: &Instruction,
    ) -> Result<Result<Vec<(usize, usize)>, Unsuitable>, Error> {
        let window = match instruction.window() {
            Ok(window) => window,
            Err(reason) => return Ok(Err(reason)),
        };
        let (start, bytes) = (window.start(), window.bytes());
        let at = arena.allocate(start, window.stub_len())?;
        Ok(window.stub(at).map(|stub| {
            originals::remember(start, &bytes);
            self.write(at, &stub.code);
            self.divert(&instruction.image, start..start + bytes.len(), at, stub.detours);
            stub.switches
        }))
    }

    /// Replaces the instructions in `covered`, which have `moved`, with a jump to `stub`.
    fn divert(&mut self, image: &Image, covered: Range<usize>, stub: usize, mut moved: Vec<(usize, usize)>) {
        let start = covered.start;
        moved.retain(|&(old, _)| old != start);
        if moved.is_empty() && arch::is_atomic(start) {
            self.set_switch(start, arch::jump(start, stub));
        } else {
            let mut jump = vec![FILLER; covered.len()];
            jump[..SWITCH_LEN].copy_from_slice(&arch::jump(start, stub));
            self.overwrite(image, start, &jump, moved);
        }
    }

    fn overwrite(
        &mut self,
        image: &Image,
        address: usize,
        bytes: &[u8],
        detours: impl IntoIterator<Item = (usize, usize)>,
    ) {
        if image.is_idle() {
            self.unreached.push(address, bytes);
        } else {
            self.overwrites.push(address, bytes);
            self.detours.extend(detours);
        }
    }

    /// # Safety
    /// The pages are open.
    unsafe fn perform_overwrites(&self) -> Result<(), Error> {
        if let Some(overwriter) = outside::overwriter() {
            let overwrites = Overwrites { detours: self.detours.clone(), writes: self.overwrites.to_list() };
            return overwriter(overwrites).then_some(()).ok_or(Error::NotStopped);
        }
        // SAFETY: the other threads stand still, and are led out of these bytes.
        pause::while_paused(&self.detours, || unsafe {
            self.overwrites.perform();
            barrier();
        })
    }

    /// Makes the changes. `publish` runs once nothing can fail, just before the switches are set.
    pub fn commit(self, publish: impl FnOnce()) -> Result<(), Error> {
        let places = self.unreached.places.iter().chain(&self.overwrites.places).cloned();
        // One byte more, for the page where the body begins.
        let switches = self.switches.iter().map(|&(address, _)| address..address + SWITCH_LEN + 1);
        let writable = Writable::open(places.chain(switches))?;
        // SAFETY: the pages are open, and nothing leads to these bytes yet.
        unsafe { self.unreached.perform() };
        writable.flush();
        barrier();
        if !self.overwrites.places.is_empty() {
            // SAFETY: the pages are open.
            unsafe { self.perform_overwrites() }?;
        }
        publish();
        for &(address, switch) in &self.switches {
            // SAFETY: the page is open, `install_switch` chose an atomic place, and the registry's lock is held.
            unsafe { arch::write_switch(address, switch) };
        }
        writable.flush();
        barrier();
        Ok(())
    }
}

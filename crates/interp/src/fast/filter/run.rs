//! Runs a filter's steps. Each has a handler that does only the parts that the step uses.

use std::sync::atomic::{Ordering, compiler_fence};

use bpfv_isa::{Size, Width};
use bpfv_runtime::Run;
use bpfv_runtime::code::FuncIdx;
use bpfv_runtime::engine::Return;

use super::{ALWAYS, DISCARD, EXIT, KEEP, Kind, NEVER, SLOTS, Step, ZERO};
use crate::entries::{Compiled, Interpret};
use crate::{arith, memory};

type Slots = [u32; SLOTS];

/// Takes the step, the accumulator, and the packet's address and length, and gives the filter's
/// result. Without threading it gives the accumulator instead, and above it how many bytes ahead
/// the next step is.
type Handler = unsafe extern "C" fn(*const Linked, u32, u64, u64, &mut Slots) -> u64;

struct Linked {
    handler: Handler,
    step: Step,
    role: Role,
    /// From here to the step's target, in bytes.
    distance: isize,
}

/// Whether a step is simple enough for the handler before it to do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Test,
    /// Returns its constant.
    Return,
    Other,
}

pub(crate) struct Filter(Vec<Linked>);

// What a handler computes.
const PACKET8: u8 = 0;
const PACKET16: u8 = 1;
const PACKET32: u8 = 2;
const LINEAR: u8 = 3;
const NOTHING: u8 = 4;
/// Whatever the step's kind says.
const OTHER: u8 = 5;

// How it ends.
const GO_ON: u8 = 0;
const TEST: u8 = 1;
const LEAVE: u8 = 2;

impl Filter {
    pub(super) fn link(steps: &[Step]) -> Self {
        let link = |(index, &step): (isize, &Step)| {
            let ahead = if step.target == EXIT { 0 } else { step.target as isize - index };
            let Step { test, target, imm, .. } = step;
            let role = match target {
                EXIT if step == (Step { bits: 0, imm, test: ALWAYS, ..KEEP }) => Role::Return,
                ..EXIT if step == (Step { test, target, ..KEEP }) => Role::Test,
                _ => Role::Other,
            };
            Linked { handler: handler(step), step, role, distance: ahead * size_of::<Linked>() as isize }
        };
        Self((0..).zip(steps).map(link).collect())
    }
}

fn handler(step: Step) -> Handler {
    fn with_end<const KIND: u8, const END: u8>(step: Step) -> Handler {
        match (step.source != ZERO, step.store != DISCARD) {
            (false, false) => execute::<KIND, false, false, END>,
            (false, true) => execute::<KIND, false, true, END>,
            (true, false) => execute::<KIND, true, false, END>,
            (true, true) => execute::<KIND, true, true, END>,
        }
    }
    fn with_kind<const KIND: u8>(step: Step) -> Handler {
        match (step.test, step.target) {
            (NEVER, _) => with_end::<KIND, GO_ON>(step),
            (ALWAYS, EXIT) => with_end::<KIND, LEAVE>(step),
            _ => with_end::<KIND, TEST>(step),
        }
    }
    match (step.kind, step.size) {
        (Kind::Packet, Size::B) => with_kind::<PACKET8>(step),
        (Kind::Packet, Size::H) => with_kind::<PACKET16>(step),
        (Kind::Packet, _) => with_kind::<PACKET32>(step),
        (Kind::Linear, _) if (step.bits, step.source, step.imm) == (u32::MAX, ZERO, 0) => {
            with_kind::<NOTHING>(step)
        }
        (Kind::Linear, _) => with_kind::<LINEAR>(step),
        _ => with_kind::<OTHER>(step),
    }
}

/// # Safety
/// `at` is a step of a live filter, and `data` and `len` are a packet.
unsafe extern "C" fn execute<const KIND: u8, const READS: bool, const STORES: bool, const END: u8>(
    at: *const Linked,
    mut a: u32,
    data: u64,
    len: u64,
    slots: &mut Slots,
) -> u64 {
    // SAFETY: the caller's promise.
    let step = unsafe { &(*at).step };
    let operand = step.imm.wrapping_add(if READS { slots[usize::from(step.source) % SLOTS] } else { 0 });
    match (KIND, step.kind) {
        (PACKET8..=PACKET32, _) => {
            let size = Size::ALL[usize::from(KIND) % Size::ALL.len()];
            // SAFETY: the caller's promise.
            let Some(value) = (unsafe { memory::packet(size, data, len, operand) }) else { return 0 };
            a = ((value as u32) << (32 - size.bits()) & step.bits).rotate_left(step.rotation.into());
        }
        (LINEAR, _) => a = (a & step.bits).wrapping_add(operand.wrapping_mul(step.factor as u32)),
        (OTHER, Kind::Alu(op)) => a = arith::alu(Width::W32, op, a.into(), operand.into()) as u32,
        _ => {}
    }
    let is = |kind| KIND == OTHER && step.kind == kind;
    if STORES {
        slots[usize::from(step.store) % SLOTS] = if is(Kind::Set) { operand } else { a };
    }
    if END == LEAVE {
        return a.into();
    }
    let tested = if is(Kind::Compare) { a.wrapping_sub(operand) } else { a };
    // SAFETY: no step jumps out of its filter, and the last one leaves or jumps.
    unsafe {
        if END == GO_ON {
            return dispatch(at, at.add(1), a, data, len, slots);
        }
        // A dispatch costs more than a test, so a test and a return that follow are done here.
        let mut next = follow(at, tested);
        if (*next).role == Role::Test {
            next = follow(next, a);
        }
        if (*next).role == Role::Return {
            return (*next).step.imm.into();
        }
        dispatch(at, next, a, data, len, slots)
    }
}

/// Where the test of the step `at` leads.
#[inline(always)]
unsafe fn follow(at: *const Linked, tested: u32) -> *const Linked {
    // SAFETY: as for `execute`.
    unsafe {
        let Linked { step: Step { test, .. }, distance, .. } = &*at;
        if (tested & test.mask).wrapping_sub(test.first) < test.count {
            // Keeps this a branch: a conditional move would make the next step wait for the test.
            compiler_fence(Ordering::SeqCst);
            return at.byte_offset(*distance);
        }
        at.add(1)
    }
}

#[inline(always)]
unsafe fn dispatch(
    at: *const Linked,
    next: *const Linked,
    a: u32,
    data: u64,
    len: u64,
    slots: &mut Slots,
) -> u64 {
    // SAFETY: as for `execute`.
    unsafe {
        if cfg!(threaded) {
            ((*next).handler)(next, a, data, len, slots)
        } else {
            (next.byte_offset_from(at) as u64) << 32 | u64::from(a)
        }
    }
}

impl Interpret for Filter {
    #[inline]
    unsafe fn run(
        filter: &Compiled<Self>,
        _: FuncIdx,
        [data, len, r3, r4, _]: [u64; 5],
        _: *mut Run,
    ) -> Return {
        let mut slots = [0; SLOTS];
        slots[1..5].copy_from_slice(&[data, len, r3, r4].map(|arg| arg as u32));
        let (mut a, mut next) = (0, filter.0.as_ptr());
        loop {
            // SAFETY: the step is the filter's, and a filter's first two arguments are its packet.
            let end = unsafe { ((*next).handler)(next, a, data, len, &mut slots) };
            if cfg!(threaded) || end >> 32 == 0 {
                return Return::value(end);
            }
            (a, next) = (end as u32, next.wrapping_byte_add((end >> 32) as usize));
        }
    }
}

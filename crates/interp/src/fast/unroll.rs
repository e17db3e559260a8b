//! Makes a copy of a short counted loop that does several rounds with one count and one test.
//!
//! ```text
//!        if the counter is outside the window goto last
//! many:  the body, several times, with the count folded into offsets
//!        count; if the counter is inside the window goto many
//! last:  the loop as it was
//! ```
//!
//! Inside the *window*, the loop's own test would pass after each of those rounds. So the loop as it was still does
//! at least one, and the copy need not set a register that a round sets before it reads it. The window also keeps
//! the counter small and not negative, so that neither a 32-bit operation nor an extension changes it.

use std::ops::RangeInclusive;

use super::decode::Decoded;
use super::fuse;
use super::handlers::Kind::*;
use super::step::{Operands, Slot};

/// The most steps in a copy, before the needless ones are dropped.
const LONGEST: usize = 64;
/// The largest number that is the same in both widths, with or without a sign.
const SMALL: u64 = i32::MAX as u64;

/// What goes before a loop. The distances of its jumps are still to be filled in.
pub(super) struct Unrolled {
    /// Jumps over `rounds`.
    pub guard: Decoded,
    /// The last of these jumps to the first.
    pub rounds: Vec<Decoded>,
}

/// `test` follows `body`, and jumps to its start.
pub(super) fn counted_loop(body: &[Decoded], test: Decoded) -> Option<Unrolled> {
    let (JumpInRange, test) = test else { return None };
    if test.mask & SMALL != SMALL || body.len() > LONGEST || !body.iter().all(is_straight) {
        return None;
    }
    let counts = [8, 4, 2].into_iter().filter(|count| count * body.len() <= LONGEST);
    counts
        .flat_map(|count| {
            body.iter().filter(|step| addend(step).is_some()).map(move |step| (count, step.1.dst))
        })
        .find_map(|(count, counter)| repeat(body, test, counter, count))
}

/// Whether the next step always follows, and the operands name all the registers that it uses.
fn is_straight((kind, _): &Decoded) -> bool {
    let leaves = matches!(kind, Exit | Packet8 | Packet16 | Packet32 | Call | Rare);
    !leaves && !matches!(kind, Jump | JumpInRange | AddAndJump | JumpAbove | JumpEqual | JumpSet | MayGoto)
}

fn repeat(body: &[Decoded], test: Operands, counter: Slot, count: usize) -> Option<Unrolled> {
    let mut rounds = Rounds::new(counter);
    let mut tested = Vec::new();
    for _ in 0..count {
        body.iter().try_for_each(|&step| rounds.push(step))?;
        tested.push(rounds.distances[test.a.index()]?);
    }
    let advance = rounds.distances[counter.index()].filter(|&advance| advance != 0)?;
    let passing = passing_values(test, advance > 0);
    let limits = tested.iter().map(|&distance| (distance, passing.clone()));
    let limits = limits.chain(rounds.reached.iter().map(|&distance| (distance, 0..=SMALL as i64)));
    let (first, last) = limits.fold((i64::MIN, i64::MAX), |(first, last), (distance, allowed)| {
        (first.max(allowed.start() - distance), last.min(allowed.end() - distance))
    });
    // A copy that can run only once hardly pays for its guard.
    if last - first < advance.abs() {
        return None;
    }
    let within = |first: i64, last: i64| {
        (
            JumpInRange,
            Operands { a: counter, imm: first as u64, extra: (last - first) as u64, ..Operands::NONE },
        )
    };
    rounds.update_counter();
    let mut steps = without_needless_copies(&rounds.steps, body);
    fuse::push(&mut steps, 0, within(first, last));
    Some(Unrolled { guard: within(last + 1, first - 1), rounds: steps })
}

/// Small values that pass a test. Of a range that wraps, the part that a counter runs out of.
fn passing_values(test: Operands, counts_up: bool) -> RangeInclusive<i64> {
    let (first, last) = match (test.imm, test.imm.wrapping_add(test.extra)) {
        (first, last) if first <= last => (first, last),
        (_, last) if counts_up => (0, last),
        (first, _) => (first, SMALL),
    };
    first.min(SMALL + 1) as i64..=last.min(SMALL) as i64
}

/// What a step adds to its first operand, if that is all it does while both that and the result are small.
fn addend(&(kind, s): &Decoded) -> Option<i64> {
    match kind {
        _ if s.mask & SMALL != SMALL => None,
        AddImm => i16::try_from(s.imm as i64).ok().map(i64::from),
        Rotate if s.off == 0 => Some(0),
        ArshImm if (s.imm, s.off) == (1 << 32, 32) => Some(0),
        _ => None,
    }
}

/// Rounds in a row, with the additions to the counter put off for as long as possible.
///
/// A *distance* is a value less the counter's before the first round.
struct Rounds {
    counter: Slot,
    steps: Vec<Decoded>,
    /// For each register that follows the counter, its distance in the loop as it was.
    distances: [Option<i64>; Slot::COUNT],
    /// The distance of what `steps` leave in the counter.
    counted: i64,
    /// Every distance that a register has had.
    reached: Vec<i64>,
}

impl Rounds {
    fn new(counter: Slot) -> Self {
        let distances = std::array::from_fn(|index| (index == counter.index()).then_some(0));
        Self { counter, steps: Vec::new(), distances, counted: 0, reached: vec![0] }
    }

    /// `None` if the step sets the counter in some other way than by counting.
    fn push(&mut self, (kind, mut s): Decoded) -> Option<()> {
        let distance = addend(&(kind, s)).and_then(|addend| Some(self.distances[s.a.index()]? + addend));
        self.reached.extend(distance);
        match distance {
            None if s.dst == self.counter => return None,
            Some(_) if s.dst == self.counter => {}
            Some(distance) => self.set(s.dst, distance),
            None => {
                if matches!(kind, Add | Load8 | Field8 | Load16 | Load32 | Load64) {
                    for operand in [&mut s.a, &mut s.b] {
                        if let Some(distance) = self.distances[operand.index()] {
                            s.off = s.off.checked_add((distance - self.counted) as i32)?;
                            *operand = self.counter;
                        }
                    }
                } else if [s.a, s.b].contains(&self.counter) {
                    self.update_counter();
                }
                self.steps.push((kind, s));
            }
        }
        self.distances[s.dst.index()] = distance;
        Some(())
    }

    fn set(&mut self, dst: Slot, distance: i64) {
        let imm = (distance - self.counted) as u64;
        self.steps.push((AddImm, Operands { dst, a: self.counter, imm, ..Operands::NONE }));
    }

    fn update_counter(&mut self) {
        if let Some(distance) = self.distances[self.counter.index()].filter(|&it| it != self.counted) {
            self.set(self.counter, distance);
            self.counted = distance;
        }
    }
}

/// Drops the copies that nothing reads, and has a result that is only copied go straight there. `body` comes next.
fn without_needless_copies(steps: &[Decoded], body: &[Decoded]) -> Vec<Decoded> {
    let mut live = Live([false; Slot::COUNT]);
    body.iter().rev().for_each(|(_, s)| live.back_over(s));
    // In reverse, each with the registers that are read after it.
    let mut kept: Vec<(Decoded, Live)> = Vec::new();
    for &step in steps.iter().rev() {
        if step.0 == AddImm && !live.has(step.1.dst) {
            continue;
        }
        let merged = kept.last().and_then(|&(next, after)| {
            Some((fuse::into_copy(step, next).filter(|_| !after.has(step.1.dst))?, after))
        });
        kept.truncate(kept.len() - usize::from(merged.is_some()));
        kept.push(merged.unwrap_or((step, live)));
        live.back_over(&step.1);
    }
    kept.into_iter().rev().map(|(step, _)| step).collect()
}

/// The registers that will be read before they are set.
#[derive(Clone, Copy)]
struct Live([bool; Slot::COUNT]);

impl Live {
    fn has(self, slot: Slot) -> bool {
        self.0[slot.index()]
    }

    fn back_over(&mut self, s: &Operands) {
        self.0[s.dst.index()] = false;
        self.0[s.a.index()] = true;
        self.0[s.b.index()] = true;
    }
}

//! For each address, the regions that have a direct call of it or jump to it, whether or not that can be reached.

use std::ops::Range;

use super::listing::Branch;

const BUCKETS: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
struct Arrival {
    /// The low half of the address: whoever asks checks the answer anyway.
    target: u32,
    /// Twice the region's position, and one more for a call.
    source: u32,
    /// The bucket's entry before this one, counted from one.
    previous: u32,
}

#[derive(Default)]
pub(super) struct Arrivals {
    all: Vec<Arrival>,
    /// The last entry of each, counted from one.
    buckets: Vec<u32>,
}

fn bucket(target: usize) -> usize {
    ((target as u32).wrapping_mul(0x9e37_79b9) >> (32 - BUCKETS.ilog2())) as usize
}

impl Arrivals {
    /// Adds the `branches` of the region at `position` that do not lead inside its `range`. Regions come in order.
    pub fn add(&mut self, position: usize, range: &Range<usize>, branches: &[Branch]) {
        let mut count = self.all.len();
        self.all.resize(count + branches.len(), Arrival::default());
        for branch in branches {
            let source = (position as u32) << 1 | u32::from(branch.is_call);
            // A condition here could not be predicted.
            self.all[count] = Arrival { target: branch.target as u32, source, previous: 0 };
            count += usize::from((branch.target <= range.start) | (branch.target >= range.end));
        }
        self.all.truncate(count);
    }

    /// Sorts them into buckets, which is quicker in one go.
    pub fn sorted(mut self) -> Self {
        self.buckets = vec![0; BUCKETS];
        for (arrival, number) in self.all.iter_mut().zip(1..) {
            arrival.previous = std::mem::replace(&mut self.buckets[bucket(arrival.target as usize)], number);
        }
        self
    }

    /// The regions that may jump to `target`, or also call it, from the last to the first.
    pub fn at(&self, target: usize, with_calls: bool) -> impl Iterator<Item = usize> {
        let entry = |number: u32| self.all.get((number as usize).wrapping_sub(1));
        let mut last = None;
        std::iter::successors(entry(self.buckets[bucket(target)]), move |it| entry(it.previous))
            .filter(move |it| it.target == target as u32 && (with_calls || it.source & 1 == 0))
            .map(|it| it.source as usize >> 1)
            .filter(move |&region| last.replace(region) != Some(region))
    }
}

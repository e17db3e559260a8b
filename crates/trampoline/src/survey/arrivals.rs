//! For each address, the regions that have a direct call of it or jump to it, whether or not that can be reached.

use super::listing::Listing;
use super::role::Role;

const BUCKETS: usize = 1 << 16;
/// So many arrivals are remembered, to leave out those that a region has again.
const RECENT: usize = 1 << 8;

/// Twice the low bits of the address, and one more for a call. Whoever asks checks the answer anyway.
type Arrival = u32;

pub(super) struct Arrivals {
    all: Vec<Arrival>,
    /// For each region, where its arrivals end.
    ends: Vec<u32>,
    /// By hash, the last arrival, and above it its region, counted from one.
    recent: [u64; RECENT],
    /// The last entry of each, counted from one.
    buckets: Vec<u32>,
    /// For each entry, the one before it in its bucket. Likewise.
    previous: Vec<u32>,
}

/// Of the address alone.
fn hash(arrival: Arrival, len: usize) -> usize {
    ((arrival >> 1).wrapping_mul(0x9e37_79b9) >> (32 - len.ilog2())) as usize
}

impl Arrivals {
    /// For so many bytes of code.
    pub fn new(len: usize) -> Self {
        // Room costs nothing until it is used, whereas growing may copy.
        const BYTES_FOR_EACH: usize = 32;
        let (all, (ends, buckets, previous)) = (Vec::with_capacity(len / BYTES_FOR_EACH), Default::default());
        Self { all, ends, recent: [0; RECENT], buckets, previous }
    }

    /// Adds the exits of the next region.
    pub fn add(&mut self, listing: &Listing) {
        let (mut count, region) = (self.all.len(), self.ends.len() as u64 + 1);
        self.all.resize(count + listing.exits().len(), 0);
        let (all, roles) = (&mut self.all[..], listing.roles());
        for exit in listing.exits() {
            let arrival = (exit.target as u32) << 1 | u32::from(roles[exit.position].contains(Role::CALL));
            let this = region << 32 | u64::from(arrival);
            // A condition here could not be predicted.
            all[count] = arrival;
            count += usize::from(std::mem::replace(&mut self.recent[hash(arrival, RECENT)], this) != this);
        }
        self.all.truncate(count);
        self.ends.push(count as u32);
    }

    /// Sorts them into buckets, which is quicker in one go.
    pub fn sorted(mut self) -> Self {
        self.buckets = vec![0; BUCKETS];
        let link = |(&arrival, number)| std::mem::replace(&mut self.buckets[hash(arrival, BUCKETS)], number);
        self.previous = self.all.iter().zip(1..).map(link).collect();
        self
    }

    /// The regions that may jump to `target`, or also call it, from the last to the first.
    pub fn at(&self, target: usize, with_calls: bool) -> impl Iterator<Item = usize> {
        let (jump, entry, mut last) =
            ((target as u32) << 1, |number: u32| (number as usize).checked_sub(1), None);
        std::iter::successors(entry(self.buckets[hash(jump, BUCKETS)]), move |&it| entry(self.previous[it]))
            .filter(move |&it| self.all[it] & !u32::from(with_calls) == jump)
            .map(|it| self.ends.partition_point(|&end| end as usize <= it))
            .filter(move |&region| last.replace(region) != Some(region))
    }
}

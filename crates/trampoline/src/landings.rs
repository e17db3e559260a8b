//! Where a module's branches land: a patch must not cover such a place with the middle of its jump.

use std::ops::Range;
use std::sync::OnceLock;

use crate::{Module, arch};

/// No patch of a function's entry is longer.
pub(crate) const LONGEST_PATCH: usize = 32;
/// No branch that [`arch::far_targets`] leaves out goes further.
const SHORT_REACH: usize = 144;

/// A set of addresses of code.
#[derive(Debug)]
pub(crate) struct Targets {
    start: usize,
    bits: Vec<u64>,
}

impl Targets {
    pub fn new(code: &Range<usize>) -> Self {
        Self { start: code.start, bits: vec![0; (code.len() + LONGEST_PATCH).div_ceil(64)] }
    }

    /// Whether it has room for any address of `range`.
    pub fn reaches(&self, range: &Range<usize>) -> bool {
        self.start < range.end && range.start < self.start + 64 * self.bits.len()
    }

    #[inline]
    pub fn add(&mut self, address: usize) {
        let offset = address.wrapping_sub(self.start);
        if let Some(word) = self.bits.get_mut(offset / 64) {
            *word |= 1 << (offset % 64);
        }
    }

    /// How far after `entry` the first one is, if a patch could reach it.
    pub fn after(&self, entry: usize) -> Option<u8> {
        let has =
            |offset: usize| self.bits.get(offset / 64).is_some_and(|word| word >> (offset % 64) & 1 == 1);
        (1..LONGEST_PATCH as u8).find(|&distance| has(entry - self.start + usize::from(distance)))
    }
}

/// What is kept about a module's functions, whose extents are sorted, to answer for each with little decoding.
#[derive(Debug)]
pub(crate) struct Landings {
    /// The positions of those that reach into the next.
    enclosing: Vec<usize>,
    /// Wherever a long branch may land, and many places where none does.
    far_targets: OnceLock<Targets>,
}

/// The first bytes of one function.
pub(crate) struct Patch<'a> {
    pub module: &'a Module,
    pub extents: &'a [Range<usize>],
    pub index: usize,
    pub len: usize,
}

impl Landings {
    pub fn new(extents: &[Range<usize>]) -> Self {
        let enclosing = (1..extents.len()).filter(|&next| extents[next - 1].end > extents[next].start);
        Self { enclosing: enclosing.map(|next| next - 1).collect(), far_targets: OnceLock::new() }
    }

    /// Whether the function's own code leads into `patch`: by a loop to its entry, say, or through a table.
    pub fn has_own(&self, patch: &Patch<'_>) -> bool {
        let is_around = |&index: &usize| index < patch.index && patch.extents[index].end > patch.start();
        let mut own = self.enclosing.iter().copied().filter(is_around).chain([patch.index]);
        own.any(|index| patch.is_reached_from(index, patch.extents[index].end < patch.start() + patch.len))
    }

    /// Whether any code does, that between the symbols too: hand-written and cold code jumps across functions.
    pub fn has_any(&self, patch: &Patch<'_>) -> bool {
        let Patch { extents, len, .. } = *patch;
        let far = self.far_targets.get_or_init(|| far_targets(patch.module, extents)).after(patch.start());
        let up_to = |address: usize| extents.partition_point(|extent| extent.start <= address);
        let mut sources = match far {
            Some(distance) if usize::from(distance) < len => 0..extents.len(),
            _ => {
                up_to(patch.start() - SHORT_REACH).saturating_sub(1)..up_to(patch.start() + len + SHORT_REACH)
            }
        };
        self.has_own(patch) || sources.any(|index| patch.is_reached_from(index, true))
    }
}

/// The code between the function at `index` and the next.
fn gap_after(extents: &[Range<usize>], index: usize) -> Option<Range<usize>> {
    Some(extents[index].end..extents.get(index + 1)?.start).filter(|gap| !gap.is_empty())
}

fn far_targets(module: &Module, extents: &[Range<usize>]) -> Targets {
    let mut targets = Targets::new(&(extents[0].start..extents[extents.len() - 1].end));
    let gaps = (0..extents.len()).filter_map(|index| gap_after(extents, index));
    for range in extents.iter().cloned().chain(gaps) {
        arch::far_targets(&module.original_code(range.clone()), range.start).for_each(|to| targets.add(to));
    }
    targets
}

impl Patch<'_> {
    fn start(&self) -> usize {
        self.extents[self.index].start
    }

    fn is_reached_from(&self, index: usize, with_gap: bool) -> bool {
        let (own, mut is_reached) = (&self.extents[self.index], false);
        // A jump to the entry from elsewhere is a tail call; from inside, it is a loop.
        let mut found = |from: usize, to: usize| {
            is_reached |=
                (own.start..own.start + self.len).contains(&to) && (to > own.start || own.contains(&from));
        };
        for range in [self.extents[index].clone()]
            .into_iter()
            .chain(gap_after(self.extents, index).filter(|_| with_gap))
        {
            arch::branch_targets(self.module, range.clone(), range, &mut found);
        }
        is_reached
    }
}

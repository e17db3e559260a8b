//! Finding a function's site: by an index in its padding, or by its address in a hash table.
//!
//! Both structures only grow, and are read without a lock while the registry adds to them.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use crate::arch::{LANDING_PAD, SWITCH_LEN};
use crate::image::INDEX_LEN;
use crate::site::Site;

const SEGMENT_LEN: usize = 1 << 12;
/// How many functions can ever be traced in one process.
pub(crate) const MAX_SITES: usize = 1 << 24;

/// The array of sites. It grows by segments, so that no site ever moves.
static SEGMENTS: [AtomicPtr<Site>; MAX_SITES / SEGMENT_LEN] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_SITES / SEGMENT_LEN];
static HASH: AtomicPtr<HashTable> = AtomicPtr::new(ptr::null_mut());

/// The site of the function whose switch ends at `body`.
///
/// # Safety
/// [`Writer::push`] returned the index that is stored before that switch.
#[inline]
pub(crate) unsafe fn by_padding(body: usize) -> &'static Site {
    let before = (body - SWITCH_LEN - INDEX_LEN) as *const u32;
    // SAFETY: the index precedes the switch, or the landing pad that does; no index looks like a landing pad.
    unsafe {
        let mut index = before.read_unaligned();
        if index == u32::from_le_bytes(LANDING_PAD) {
            index = before.sub(1).read_unaligned();
        }
        let index = index as usize;
        &*SEGMENTS.get_unchecked(index / SEGMENT_LEN).load(Ordering::Acquire).add(index % SEGMENT_LEN)
    }
}

/// The site of the function whose switch ends at `body`, if it was given to [`Writer::insert`].
#[inline]
pub(crate) fn by_hash(body: usize) -> Option<&'static Site> {
    // SAFETY: hash tables are never freed.
    let table = unsafe { HASH.load(Ordering::Acquire).as_ref() }?;
    // SAFETY: a slot holds nothing, or a site, and sites are never freed.
    unsafe { table.slot(body).site.load(Ordering::Acquire).as_ref() }
}

/// Open addressing, at most a quarter full, so that nearly every lookup reads one slot.
struct HashTable {
    slots: Box<[Slot]>,
    shift: u32,
}

#[derive(Default)]
struct Slot {
    body: AtomicUsize,
    site: AtomicPtr<Site>,
}

impl HashTable {
    /// The slot that holds `body`, or the empty one where it belongs.
    #[inline]
    fn slot(&self, body: usize) -> &Slot {
        let mut index = body.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift;
        loop {
            // SAFETY: the shift and the mask both keep the index below the length, a power of two.
            let slot = unsafe { self.slots.get_unchecked(index) };
            let found = slot.body.load(Ordering::Acquire);
            if found == body || found == 0 {
                return slot;
            }
            index = (index + 1) & (self.slots.len() - 1);
        }
    }

    fn insert(&self, site: &'static Site) {
        let slot = self.slot(site.body);
        slot.site.store(ptr::from_ref(site).cast_mut(), Ordering::Release);
        slot.body.store(site.body, Ordering::Release);
    }
}

/// The right to add metadata. The registry holds the only one.
#[derive(Default)]
pub(crate) struct Writer {
    sites: usize,
    hashed: Vec<&'static Site>,
}

impl Writer {
    /// Adds a site to the array and returns its index, unless the array is full.
    pub fn push(&mut self, site: Site) -> Option<(u32, &'static Site)> {
        let index = self.sites;
        let segment = SEGMENTS.get(index / SEGMENT_LEN)?;
        if index.is_multiple_of(SEGMENT_LEN) {
            let sites: &mut [MaybeUninit<Site>] = Box::leak(Box::new_uninit_slice(SEGMENT_LEN));
            segment.store(sites.as_mut_ptr().cast(), Ordering::Release);
        }
        self.sites += 1;
        // SAFETY: the place is inside the segment, and no reader has its index yet.
        unsafe {
            let place = segment.load(Ordering::Relaxed).add(index % SEGMENT_LEN);
            place.write(site);
            Some((index as u32, &*place))
        }
    }

    /// Makes sites findable by [`by_hash`].
    pub fn insert(&mut self, sites: impl Iterator<Item = &'static Site>) {
        let mut known = self.hashed.len();
        self.hashed.extend(sites.filter(|site| by_hash(site.body).is_none()));
        if known == self.hashed.len() {
            return;
        }
        let needed = (self.hashed.len() * 4).next_power_of_two().max(1 << 10);
        // SAFETY: hash tables are never freed.
        let current = unsafe { HASH.load(Ordering::Relaxed).as_ref() };
        // An outgrown table is left to its readers. Together those are smaller than the newest.
        let table = current.filter(|table| table.slots.len() >= needed).unwrap_or_else(|| {
            known = 0;
            let slots = std::iter::repeat_with(Slot::default).take(needed).collect();
            Box::leak(Box::new(HashTable { slots, shift: usize::BITS - needed.ilog2() }))
        });
        self.hashed[known..].iter().for_each(|site| table.insert(site));
        HASH.store(ptr::from_ref(table).cast_mut(), Ordering::Release);
    }
}

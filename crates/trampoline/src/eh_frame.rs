//! A loaded module's unwind tables, in which an entry is found without a lock and without the heap.

use std::cell::RefCell;
use std::ops::Range;

use gimli::{
    BaseAddresses, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice, NativeEndian, ParsedEhFrameHdr, Pointer,
    UnwindSection, Vendor,
};

use crate::arch::HAS_LINK_REGISTER;

pub(crate) type Reader = EndianSlice<'static, NativeEndian>;
pub(crate) type Section = EhFrame<Reader>;
/// What the tables say about one function.
pub(crate) type Entry = gimli::FrameDescriptionEntry<Reader>;

type Common = gimli::CommonInformationEntry<Reader>;

pub(crate) struct UnwindTables {
    pub section: Section,
    pub bases: BaseAddresses,
    header: ParsedEhFrameHdr<Reader>,
}

/// The common parts of one module's entries, each parsed once. A few are shared by all.
#[derive(Default)]
pub(crate) struct Commons(RefCell<Vec<Common>>);

impl Commons {
    fn get(&self, section: &Section, bases: &BaseAddresses, offset: EhFrameOffset) -> gimli::Result<Common> {
        const MOST: usize = 16;
        let known = &mut *self.0.borrow_mut();
        if let Some(common) = known.iter().find(|common| common.offset() == offset.0) {
            return Ok(common.clone());
        }
        let common = section.cie_from_offset(bases, offset)?;
        known.truncate(MOST - 1);
        known.push(common.clone());
        Ok(common)
    }
}

impl UnwindTables {
    /// The tables whose `.eh_frame_hdr` is at `header`.
    ///
    /// # Safety
    /// That is true, and the module that covers `span` stays loaded while the result is used.
    pub unsafe fn new(header: usize, span: &Range<usize>) -> Option<Self> {
        // SAFETY: the caller's promise. The tables say where they end; nothing else is read.
        let from = |start: usize| unsafe {
            span.contains(&start).then(|| std::slice::from_raw_parts(start as *const u8, span.end - start))
        };
        let bases = BaseAddresses::default().set_eh_frame_hdr(header as u64);
        let header = EhFrameHdr::new(from(header)?, NativeEndian).parse(&bases, 8).ok()?;
        let Pointer::Direct(start) = header.eh_frame_ptr() else { return None };
        let mut section = EhFrame::new(from(start as usize)?, NativeEndian);
        section.set_vendor(if HAS_LINK_REGISTER { Vendor::AArch64 } else { Vendor::Default });
        Some(Self { section, bases: bases.set_eh_frame(start), header })
    }

    /// The entry that covers `address`.
    pub fn entry_for(&self, address: usize) -> Option<Entry> {
        let table = self.header.table()?;
        table.fde_for_address(&self.section, &self.bases, address as u64, Section::cie_from_offset).ok()
    }

    /// The entry at `offset`. It uses the heap.
    pub fn entry_at(&self, offset: EhFrameOffset, commons: &Commons) -> Option<Entry> {
        let common = |section: &_, bases: &_, offset| commons.get(section, bases, offset);
        self.section.fde_from_offset(&self.bases, offset, common).ok()
    }

    /// The code that each entry covers, in order, and the entry's offset.
    pub fn extents(&self) -> Vec<(Range<usize>, EhFrameOffset)> {
        let Some(table) = self.header.table() else { return Vec::new() };
        let (mut pointers, commons) = (table.iter(&self.bases), Commons::default());
        let extent = |(_, pointer)| {
            let offset = table.pointer_to_offset(pointer).ok()?;
            Some((extent(&self.entry_at(offset, &commons)?), offset)).filter(|(it, _)| !it.is_empty())
        };
        std::iter::from_fn(|| pointers.next().ok()?).filter_map(extent).collect()
    }
}

/// The code that `entry` covers.
pub(crate) fn extent(entry: &Entry) -> Range<usize> {
    entry.initial_address() as usize..entry.end_address() as usize
}

//! A module as a walk sees it: what its addresses mean, and how its code divides into regions.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::EhFrameOffset;

use super::summary::Destination;
use super::value::Value;
use crate::Module;
use crate::eh_frame::{Commons, UnwindTables};

/// How many bytes of code an entry of the index stands for.
const STRIDE: usize = 256;

/// A function, or the code or data between two.
#[derive(Clone, Debug)]
pub(super) struct Region {
    pub range: Range<usize>,
    /// Whether a symbol or an unwind entry begins here.
    pub is_function: bool,
    pub has_symbol: bool,
    /// Where its unwind entry is.
    pub described_at: Option<EhFrameOffset>,
}

pub(super) struct Code<'a> {
    pub module: &'a Module,
    pub tables: Option<UnwindTables>,
    pub commons: Commons,
    /// In order, and without gaps inside a segment. Empty for a module that is only looked into.
    pub regions: Vec<Region>,
    /// For each stride of the code, how many regions begin before it.
    strides: Vec<u32>,
    /// The names that its slots are bound to.
    pub imports: BTreeMap<usize, &'static [u8]>,
    /// The first and the last of those.
    import_slots: Option<(usize, usize)>,
    span: Range<usize>,
    /// From the first function to the last. Constants may lie in the same segment, around that.
    pub text: Range<usize>,
}

impl<'a> Code<'a> {
    pub fn new(module: &'a Module) -> Self {
        let imports: BTreeMap<_, _> =
            module.dynamic().into_iter().flat_map(|dynamic| dynamic.imports()).collect();
        Self {
            module,
            tables: module.unwind_tables(),
            commons: Commons::default(),
            regions: Vec::new(),
            strides: Vec::new(),
            import_slots: imports.keys().copied().min().zip(imports.keys().copied().max()),
            imports,
            span: module.span(),
            text: 0..0,
        }
    }

    /// Divides the code at `symbols`, which are sorted, and at the unwind entries outside them.
    pub fn divided(module: &'a Module, symbols: &[Range<usize>]) -> Self {
        /// Up to this many bytes after a function are its alignment.
        const ALIGNMENT: usize = 64;
        let mut code = Self::new(module);
        let mut entries = code.tables.as_ref().map(UnwindTables::extents).unwrap_or_default();
        entries.retain(|(entry, _)| module.is_code(entry.start));
        let (mut later, mut last) = (symbols.iter().peekable(), None);
        let is_unnamed = |entry: &&Range<usize>| {
            last = std::iter::from_fn(|| later.next_if(|symbol| symbol.start <= entry.start)).last().or(last);
            !last.is_some_and(|symbol| symbol.contains(&entry.start))
        };
        let unnamed = entries.iter().map(|(entry, _)| entry).filter(is_unnamed).map(|entry| (entry, false));
        let mut functions: Vec<_> = symbols.iter().map(|symbol| (symbol, true)).chain(unnamed).collect();
        functions.sort_by_key(|(extent, _)| extent.start);
        let mut entries = entries.iter().peekable();
        // Each may be followed by a gap. Room costs nothing until it is used, whereas growing may copy.
        code.regions.reserve(2 * functions.len());
        for (index, &(extent, has_symbol)) in functions.iter().enumerate() {
            let next = functions.get(index + 1).map(|(next, _)| next.start);
            let segment_end = module.segment_range(extent.start).map_or(extent.end, |segment| segment.end);
            while entries.next_if(|(entry, _)| entry.end <= extent.start).is_some() {}
            let entry = entries.peek().filter(|(entry, _)| entry.start < extent.end);
            // Assembly may leave a symbol without a size.
            let own_end = if extent.len() > 1 { Some(extent.end) } else { entry.map(|(entry, _)| entry.end) };
            let limit = next.filter(|&next| next <= segment_end).or(own_end).unwrap_or(extent.end);
            let end = own_end.filter(|&end| end + ALIGNMENT < limit).unwrap_or(limit);
            let described_at = entry.map(|&&(_, offset)| offset);
            code.regions.push(Region {
                range: extent.start..end,
                is_function: true,
                has_symbol,
                described_at,
            });
            if end < limit {
                code.regions.push(Region {
                    range: end..limit,
                    is_function: false,
                    has_symbol: false,
                    described_at: None,
                });
            }
        }
        if let Some((first, last)) = code.regions.first().zip(code.regions.last()) {
            code.text = first.range.start..last.range.end;
        }
        let mut starts = code.regions.iter().map(|region| region.range.start).enumerate().peekable();
        let regions_before = |stride| {
            while starts.next_if(|&(_, start)| start < stride).is_some() {}
            starts.peek().map_or(code.regions.len(), |&(index, _)| index) as u32
        };
        code.strides = code.text.clone().step_by(STRIDE).map(regions_before).collect();
        code
    }

    /// The position of the region that holds `address`.
    pub fn region_at(&self, address: usize) -> Option<usize> {
        let before = *self.strides.get(address.wrapping_sub(self.text.start) / STRIDE)? as usize;
        let near = self.regions[before..].iter().take_while(|region| region.range.start <= address).count();
        let index = (before + near).checked_sub(1)?;
        self.regions[index].range.contains(&address).then_some(index)
    }

    /// The position of the region that begins at `destination`.
    pub fn function_at(&self, destination: Destination) -> Option<usize> {
        let Destination::Code(address) = destination else { return None };
        self.region_at(address).filter(|&index| self.regions[index].range.start == address)
    }

    /// Whether `address` is in the code, or is the module's start, from which a program may read all of itself.
    #[inline]
    pub fn holds(&self, address: usize) -> bool {
        self.text.contains(&address) && self.module.is_code(address) || address == self.span.start
    }

    /// The address of code that `value` is, if it is one, or its end.
    pub fn address_in(&self, value: Value) -> Option<usize> {
        let address = match value {
            Value::Address(address) => address,
            Value::Loaded(slot) => self.word(slot)?,
            _ => return None,
        };
        // The last function may be followed by a few instructions without a symbol.
        (self.holds(address)
            || address >= self.text.end
                && self.module.is_code(address.wrapping_sub(1))
                && address - self.text.end < 64)
            .then_some(address)
    }

    /// Whether a number in an instruction is an address. It can be in an executable that is not moved; in
    /// the code, only the ends of functions are taken for one.
    #[inline]
    pub fn is_address(&self, number: usize) -> bool {
        const NEAR: usize = 16;
        let is_near_end =
            |region: &Region| number - region.range.start < NEAR || region.range.end - number <= NEAR;
        self.module.bias() == 0
            && self.span.contains(&number)
            && self.region_at(number).is_none_or(|index| is_near_end(&self.regions[index]))
    }

    pub fn word(&self, address: usize) -> Option<usize> {
        self.module.read(address).map(usize::from_ne_bytes)
    }

    /// What loading the word at `address` gives. The module is relocated, so its pointers can be read.
    pub fn variable(&self, address: usize) -> Value {
        match self.word(address) {
            Some(word)
                if self.span.contains(&word) && !self.module.is_code(word) && word != self.span.start =>
            {
                Value::Address(word)
            }
            Some(_) => Value::Loaded(address),
            None => Value::Unknown,
        }
    }

    /// Whether `slot` is among the linker's own pointers, whose neighbours have nothing to do with one another.
    pub fn is_linkers(&self, slot: usize) -> bool {
        self.import_slots.is_some_and(|(first, last)| last >= slot && first <= slot + 64)
    }

    pub fn is_import(&self, slot: usize) -> bool {
        self.import_slots.is_some_and(|(first, last)| (first..=last).contains(&slot))
            && self.imports.contains_key(&slot)
    }
}

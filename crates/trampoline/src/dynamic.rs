//! What a loaded module exports and imports, read from its dynamic section.
//!
//! `dlsym` would do for some of this, but it allocates from the program's heap and leaves an error behind.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Rela, Elf64_Sym};

use crate::Module;

// Tags of the dynamic section.
const PLTRELSZ: usize = 2;
const HASH: usize = 4;
const STRTAB: usize = 5;
const SYMTAB: usize = 6;
const RELA: usize = 7;
const RELASZ: usize = 8;
const TEXTREL: usize = 22;
const JMPREL: usize = 23;
const FLAGS: usize = 30;
const GNU_HASH: usize = 0x6fff_fef5;
const VERSYM: usize = 0x6fff_fff0;

// Types of symbols.
const FUNCTION: u8 = 2;
const INDIRECT_FUNCTION: u8 = 10;

/// The relocations that fill a slot with a symbol's address: `GLOB_DAT` and `JUMP_SLOT`.
const SLOT_RELOCATIONS: [u32; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };

/// The dynamic section of a module that stays loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dynamic {
    bias: usize,
    entries: usize,
}

/// # Safety
/// `address` holds at least `index + 1` such values.
unsafe fn element<T>(address: usize, index: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).add(index).read() }
}

impl Dynamic {
    /// # Safety
    /// `entries` is the dynamic section of a module with this bias, which is loaded while the result is used.
    pub(crate) unsafe fn new(bias: usize, entries: usize) -> Self {
        Self { bias, entries }
    }

    /// That of the module which holds `address`, with the address of its ELF header.
    ///
    /// # Safety
    /// The module is never unloaded.
    unsafe fn around(address: usize) -> Option<(Self, usize)> {
        const RTLD_DL_LINKMAP: c_int = 2;
        let mut link_map: *mut c_void = ptr::null_mut();
        // SAFETY: the loader fills in both when it succeeds. A link map begins with the bias, the name and the section.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr1(address as *const _, &mut found, &mut link_map, RTLD_DL_LINKMAP) != 0)
                .then_some(())?;
            let [bias, _, entries] = link_map.cast::<[usize; 3]>().read();
            Some((Self { bias, entries }, found.dli_fbase as usize))
        }
    }

    fn value(self, tag: usize) -> Option<usize> {
        // SAFETY: the section is a list of pairs that ends in a zero tag.
        let entries = (0..).map(|index| unsafe { element::<[usize; 2]>(self.entries, index) });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// The loader has added the bias to most addresses, but not where the section is read-only.
    fn address(self, tag: usize) -> Option<usize> {
        self.value(tag).map(|address| if address < self.bias { address + self.bias } else { address })
    }

    fn table(self) -> Option<Table> {
        Some(Table {
            symbols: self.address(SYMTAB)?,
            names: self.address(STRTAB)?,
            versions: self.address(VERSYM),
        })
    }

    /// The indices of the symbols that may have this name, or without one of all that may be defined.
    fn candidates(self, name: Option<&[u8]>) -> Range<usize> {
        // SAFETY: the hash tables are the linker's, and the loader reads them in the same way.
        let word = |table: usize, index: usize| unsafe { element::<u32>(table, index) } as usize;
        let Some(table) = self.address(GNU_HASH) else {
            return 0..self.address(HASH).map_or(0, |table| word(table, 1));
        };
        let (count, first, buckets) = (word(table, 0), word(table, 1), 4 + 2 * word(table, 2));
        let hash = |name: &[u8]| {
            name.iter().fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()))
        };
        let start = match name {
            Some(name) => {
                (hash(name) as usize).checked_rem(count).map(|bucket| word(table, buckets + bucket))
            }
            None => (0..count).map(|bucket| word(table, buckets + bucket)).max(),
        };
        let Some(start) = start.filter(|&start| start >= first.max(1)) else { return 0..0 };
        let last =
            (start..).find(|index| word(table, buckets + count + index - first) % 2 == 1).unwrap_or(start);
        (if name.is_some() { start } else { first })..last + 1
    }

    /// The definitions of `name`, each with whether it is the default version.
    fn definitions(self, name: &[u8]) -> impl Iterator<Item = (Elf64_Sym, bool)> {
        let of = move |table: Table| self.candidates(Some(name)).map(move |index| table.get(index));
        let found = self.table().into_iter().flat_map(of);
        found
            .filter(move |it| it.symbol.st_shndx != 0 && it.name == name)
            .map(|it| (it.symbol, it.is_default))
    }

    /// Where a symbol's code or data is. Code that is chosen at load time has no known size.
    fn extent(self, symbol: &Elf64_Sym) -> Range<usize> {
        let start = self.bias.wrapping_add(symbol.st_value as usize);
        if symbol.st_info & 15 != INDIRECT_FUNCTION {
            return start..start + symbol.st_size as usize;
        }
        // SAFETY: this is how the loader calls a resolver, which only chooses.
        let chosen = unsafe {
            let resolver = std::mem::transmute::<usize, extern "C" fn(u64, usize) -> usize>(start);
            resolver(libc::getauxval(libc::AT_HWCAP), 0)
        };
        chosen..chosen
    }

    /// The addresses of what the module exports under this name.
    pub fn export(self, name: &[u8]) -> Option<Range<usize>> {
        self.definitions(name)
            .max_by_key(|&(_, is_default)| is_default)
            .map(|(symbol, _)| self.extent(&symbol))
    }

    /// The entries of the functions that it exports.
    pub fn exported_functions(self) -> impl Iterator<Item = usize> {
        let of = move |table: Table| self.candidates(None).map(move |index| table.get(index).symbol);
        let functions = self
            .table()
            .into_iter()
            .flat_map(of)
            .filter(|it| it.st_shndx != 0 && it.st_info & 15 == FUNCTION);
        functions.map(move |symbol| self.bias.wrapping_add(symbol.st_value as usize))
    }

    /// Whether the loader writes addresses into segments that the program cannot write to.
    pub(crate) fn relocates_constants(self) -> bool {
        const DF_TEXTREL: usize = 4;
        self.value(TEXTREL).is_some() || self.value(FLAGS).is_some_and(|flags| flags & DF_TEXTREL != 0)
    }

    /// The slots that the loader fills with the address of a symbol, at once or on the first call, and its name.
    pub(crate) fn imports(self) -> impl Iterator<Item = (usize, &'static [u8])> {
        let list = move |(start, size)| {
            let (start, size) = self.address(start).zip(self.value(size)).unwrap_or_default();
            // SAFETY: the section says that there are this many relocations there.
            (0..size / size_of::<Elf64_Rela>())
                .map(move |index| unsafe { element::<Elf64_Rela>(start, index) })
        };
        let (table, relocations) =
            (self.table(), [(RELA, RELASZ), (JMPREL, PLTRELSZ)].into_iter().flat_map(list));
        relocations.filter(|it| SLOT_RELOCATIONS.contains(&(it.r_info as u32))).filter_map(move |it| {
            Some((self.bias.wrapping_add(it.r_offset as usize), table?.get((it.r_info >> 32) as usize).name))
        })
    }
}

#[derive(Clone, Copy)]
struct Table {
    symbols: usize,
    names: usize,
    versions: Option<usize>,
}

struct Entry {
    symbol: Elf64_Sym,
    name: &'static [u8],
    is_default: bool,
}

impl Table {
    fn get(self, index: usize) -> Entry {
        const HIDDEN: u16 = 1 << 15;
        // SAFETY: the index comes from the module's own hash table or relocations, and the name from its symbol.
        unsafe {
            let symbol: Elf64_Sym = element(self.symbols, index);
            let name = self.names + symbol.st_name as usize;
            // No `strlen`: this runs before that is bound to the C library's.
            let len = (0..).take_while(|&at| ((name + at) as *const u8).read_volatile() != 0).count();
            let is_default =
                self.versions.is_none_or(|versions| element::<u16>(versions, index) & HIDDEN == 0);
            Entry { symbol, name: std::slice::from_raw_parts(name as *const u8, len), is_default }
        }
    }
}

/// The C library itself, whatever else defines its functions too.
pub fn c_library() -> Option<Dynamic> {
    // SAFETY: it is never unloaded.
    unsafe { Dynamic::around(libc::gnu_get_libc_version as *const () as usize) }.map(|(dynamic, _)| dynamic)
}

/// What the dynamic loader would bind `name` to.
///
/// # Safety
/// No module is unloaded meanwhile.
pub unsafe fn resolve(name: &[u8]) -> Option<Range<usize>> {
    Module::all().iter().find_map(|module| module.dynamic()?.export(name))
}

/// The executable's definition of a variable of the C library, which is then the one in use, or else its own.
pub(crate) fn c_library_variable(name: &[u8]) -> Option<usize> {
    let copy = Module::all().first().and_then(|executable| executable.dynamic()?.export(name));
    copy.or_else(|| c_library()?.export(name)).map(|variable| variable.start)
}

/// Makes this library call the C library and the loader directly, past anything that stands in for their
/// functions: a sanitizer, a preloaded library or the program's own. Those must not notice the tracer.
///
/// `malloc` and its like stay as they are, since the C library returns blocks from those.
///
/// # Safety
/// No other thread is running, and neither this library nor the loader is ever unloaded.
pub unsafe fn bypass_interposers() -> Option<()> {
    const ALLOCATOR: [&[u8]; 5] = [b"malloc", b"calloc", b"realloc", b"posix_memalign", b"free"];
    // SAFETY: the caller's promise.
    let ((own, header), loader) = unsafe {
        let loader = Dynamic::around(libc::getauxval(libc::AT_BASE) as usize);
        (Dynamic::around(bypass_interposers as *const () as usize)?, loader.map(|(loader, _)| loader))
    };
    let libc = c_library()?;
    // SAFETY: the module begins with its ELF header, which says where the program headers are; and this is
    // the function's type. The loader has protected just these pages.
    let protect = |protection: c_int| unsafe {
        let elf: Elf64_Ehdr = element(header, 0);
        let mut segments =
            (0..elf.e_phnum.into()).map(|index| element::<Elf64_Phdr>(header + elf.e_phoff as usize, index));
        let Some(relro) = segments.find(|segment| segment.p_type == libc::PT_GNU_RELRO) else {
            return Some(());
        };
        let (start, page) = (own.bias + relro.p_vaddr as usize, libc::getauxval(libc::AT_PAGESZ) as usize);
        let [start, end] = [start, start + relro.p_memsz as usize].map(|address| address / page * page);
        let mprotect = libc.export(b"mprotect")?.start;
        let mprotect = std::mem::transmute::<usize, extern "C" fn(usize, usize, c_int) -> c_int>(mprotect);
        (mprotect(start, end - start, protection) == 0).then_some(())
    };
    protect(libc::PROT_READ | libc::PROT_WRITE)?;
    for (slot, name) in own.imports().filter(|(_, name)| !ALLOCATOR.contains(name)) {
        for owner in [Some(libc), loader].into_iter().flatten() {
            let is_function =
                |(symbol, _): &(Elf64_Sym, _)| [FUNCTION, INDIRECT_FUNCTION].contains(&(symbol.st_info & 15));
            let versions =
                || owner.definitions(name).filter(is_function).map(|(symbol, _)| owner.extent(&symbol).start);
            // SAFETY: the slot is this library's, and is writable now. It gets a function of the name that it asks for.
            unsafe {
                if versions().next().is_some()
                    && versions().all(|address| address != element::<usize>(slot, 0))
                {
                    (slot as *mut usize).write_volatile(owner.export(name)?.start);
                }
            }
        }
    }
    protect(libc::PROT_READ)
}

//! The executable and the libraries that are loaded in this process.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use crate::Dynamic;
use crate::eh_frame::UnwindTables;
use crate::patch::originals;

/// One loaded ELF file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    path: PathBuf,
    is_executable: bool,
    bias: usize,
    segments: Vec<Segment>,
    pub(crate) eh_frame_hdr: Option<usize>,
    /// What is made read-only once it has been relocated.
    pub(crate) relocated: Range<usize>,
    dynamic: Option<usize>,
    build_id: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Segment {
    range: Range<usize>,
    flags: u32,
}

impl Module {
    /// Every module, the executable first.
    pub fn all() -> Vec<Self> {
        unsafe extern "C" fn collect(info: *mut libc::dl_phdr_info, _: usize, modules: *mut c_void) -> c_int {
            // SAFETY: the loader passes a valid description, and `modules` is the vector below.
            unsafe { (*modules.cast::<Vec<Module>>()).push(Module::described_by(&*info)) };
            0
        }
        let mut modules = Vec::new();
        // SAFETY: the callback matches its argument, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut modules).cast()) };
        modules
    }

    /// Runs `action` while no module is added or unmapped. Other threads wait in `dlopen` and `dlclose`.
    pub fn hold_all<T>(action: impl FnOnce() -> T) -> T {
        unsafe extern "C" fn run(_: *mut libc::dl_phdr_info, _: usize, action: *mut c_void) -> c_int {
            // SAFETY: the argument is the reference that is passed below.
            unsafe { (*action.cast::<&mut dyn FnMut()>())() };
            1
        }
        let (mut action, mut result) = (Some(action), None);
        let mut once: &mut dyn FnMut() =
            &mut || result = action.take().map(|it| catch_unwind(AssertUnwindSafe(it)));
        // SAFETY: the callback matches its argument, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(run), (&raw mut once).cast()) };
        result.expect("every process has an executable").unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// # Safety
    /// `info` comes from the dynamic loader.
    unsafe fn described_by(info: &libc::dl_phdr_info) -> Self {
        // SAFETY: the loader's name and headers are valid while it iterates.
        let (name, headers) = unsafe {
            (
                CStr::from_ptr(info.dlpi_name),
                std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            )
        };
        let bias = info.dlpi_addr as usize;
        let start = |header: &libc::Elf64_Phdr| bias.wrapping_add(header.p_vaddr as usize);
        let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
        Self {
            path: match name.to_bytes() {
                [] => std::env::current_exe().unwrap_or_default(),
                name => OsStr::from_bytes(name).into(),
            },
            is_executable: name.is_empty(),
            bias,
            segments: of_type(libc::PT_LOAD)
                .map(|header| Segment {
                    range: start(header)..start(header) + header.p_memsz as usize,
                    flags: header.p_flags,
                })
                .collect(),
            eh_frame_hdr: of_type(libc::PT_GNU_EH_FRAME).map(start).next(),
            relocated: of_type(libc::PT_GNU_RELRO)
                .next()
                .map_or(0..0, |header| start(header)..start(header) + header.p_memsz as usize),
            dynamic: of_type(libc::PT_DYNAMIC).map(start).next(),
            build_id: of_type(libc::PT_NOTE).find_map(|header| {
                // SAFETY: notes are loaded with the module.
                let notes = unsafe {
                    std::slice::from_raw_parts(start(header) as *const u8, header.p_memsz as usize)
                };
                build_id(notes, (header.p_align as usize).max(4)).map(Vec::from)
            }),
        }
    }

    /// What the linker has named this build, read from memory: its file may have been replaced since.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    /// What it exports and imports. It must still be loaded.
    pub(crate) fn dynamic(&self) -> Option<Dynamic> {
        // SAFETY: the loader gave both, and an `Image` was promised that modules stay loaded.
        self.dynamic.map(|entries| unsafe { Dynamic::new(self.bias, entries) })
    }

    pub(crate) fn unwind_tables(&self) -> Option<UnwindTables> {
        // SAFETY: as above.
        unsafe { UnwindTables::new(self.eh_frame_hdr?, &self.span()) }
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it is the program itself, and not a library.
    pub fn is_executable(&self) -> bool {
        self.is_executable
    }

    /// Whether the loader has relocated it. Another thread may be in the middle of `dlopen`.
    pub fn is_ready(&self) -> bool {
        crate::stack::is_relocated(self.span().start)
    }

    /// What to add to an address in the file to get one in memory.
    pub fn bias(&self) -> usize {
        self.bias
    }

    /// The addresses from its first segment to its last.
    pub fn span(&self) -> Range<usize> {
        let start = self.segments.iter().map(|segment| segment.range.start).min().unwrap_or(0);
        start..self.segments.iter().map(|segment| segment.range.end).max().unwrap_or(0)
    }

    /// Whether the kernel or the dynamic loader is its owner: the vDSO and the loader itself.
    pub fn is_system(&self) -> bool {
        // SAFETY: reading the auxiliary vector has no preconditions.
        let bases =
            unsafe { [libc::AT_BASE, libc::AT_SYSINFO_EHDR].map(|key| libc::getauxval(key) as usize) };
        bases.iter().any(|base| *base != 0 && self.span().contains(base))
    }

    /// Whether `address` is in an executable segment.
    pub fn is_code(&self, address: usize) -> bool {
        self.segment(address).is_some_and(|segment| segment.flags & libc::PF_X != 0)
    }

    /// Whether `address` is in a segment that the program can write to.
    pub fn is_writable(&self, address: usize) -> bool {
        self.segment(address).is_some_and(|segment| segment.flags & libc::PF_W != 0)
    }

    /// Whether `address` is in a segment that it can neither write to nor run.
    pub(crate) fn is_constant(&self, address: usize) -> bool {
        self.segment(address).is_some_and(|segment| segment.flags & (libc::PF_W | libc::PF_X) == 0)
    }

    /// Keeps the module loaded for good, since patches and stubs refer to it.
    /// This would run its constructors if they have not run yet; a module loaded at start needs no pin.
    pub fn pin(&self) {
        let Ok(path) = std::ffi::CString::new(self.path.as_os_str().as_bytes()) else { return };
        // SAFETY: with RTLD_NOLOAD nothing is loaded; the handle is never used.
        unsafe {
            if libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
                .is_null()
            {
                libc::dlerror();
            }
        }
    }

    fn segment(&self, address: usize) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.range.contains(&address))
    }

    /// The addresses of the segment that holds `address`.
    pub(crate) fn segment_range(&self, address: usize) -> Option<Range<usize>> {
        self.segment(address).map(|segment| segment.range.clone())
    }

    /// The module's memory in `range`. The slice must be dropped before that code is patched.
    pub(crate) fn bytes(&self, range: Range<usize>) -> Option<&[u8]> {
        let segment = self.segment(range.start)?;
        let readable =
            range.start <= range.end && range.end <= segment.range.end && segment.flags & libc::PF_R != 0;
        // SAFETY: the range is inside a readable segment of a module that an `Image` was promised stays loaded.
        readable.then(|| unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) })
    }

    /// The code in `range` as it was before any patch; empty if it cannot be read.
    pub(crate) fn original_code(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        originals::restore(self.bytes(range.clone()).unwrap_or_default(), range.start)
    }

    /// The words of its constants, which are where a table of labels is.
    pub(crate) fn data_words(&self) -> impl Iterator<Item = usize> {
        let constants = self.segments.iter().filter(|segment| segment.flags == libc::PF_R);
        let ranges = constants.map(|segment| segment.range.clone()).chain([self.relocated.clone()]);
        let words = ranges.filter_map(|range| self.bytes(range.start.next_multiple_of(8)..range.end));
        words.flat_map(|bytes| bytes.as_chunks().0).map(|&word| usize::from_ne_bytes(word))
    }

    /// A copy of `N` bytes of the module's memory.
    pub(crate) fn read<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        self.bytes(address..address.checked_add(N)?)?.try_into().ok()
    }
}

/// Finds the GNU build id among `notes`. Each is two sizes and a type, a name, and its contents.
fn build_id(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    const GNU_BUILD_ID: usize = 3;
    loop {
        let header = notes.as_chunks().0.first_chunk()?;
        let [name_len, len, kind] = header.map(|word| u32::from_ne_bytes(word) as usize);
        let start = (12 + name_len).next_multiple_of(alignment);
        if kind == GNU_BUILD_ID && notes.get(12..12 + name_len)? == b"GNU\0" {
            return notes.get(start..start + len);
        }
        notes = notes.get((start + len).next_multiple_of(alignment)..)?;
    }
}

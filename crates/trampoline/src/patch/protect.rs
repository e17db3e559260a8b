//! Making code writable for the moment of a patch.

use std::io;
use std::ops::Range;

use crate::Error;

/// Pages of code that can be written until this is dropped. They stay executable: threads may be in them.
pub(super) struct Writable(Vec<Range<usize>>);

fn protect(pages: &Range<usize>, extra: i32) -> io::Result<()> {
    // SAFETY: the pages hold code, and stay readable and executable.
    match unsafe {
        libc::mprotect(pages.start as *mut _, pages.len(), libc::PROT_READ | libc::PROT_EXEC | extra)
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Writable {
    /// Opens every page that `ranges` touch, with one system call for each run of pages.
    ///
    /// On aarch64 this also lifts their branch target checks, which lets the trampoline jump into a body.
    pub fn open(ranges: impl Iterator<Item = Range<usize>>) -> Result<Self, Error> {
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let merge = |next: &mut Range<usize>, run: &mut Range<usize>| {
            let touches = (run.start..=run.end).contains(&next.start);
            if touches {
                run.end = run.end.max(next.end);
            }
            touches
        };
        let mut runs: Vec<_> =
            ranges.map(|range| range.start / page * page..range.end.next_multiple_of(page)).collect();
        runs.dedup_by(merge);
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(merge);
        let mut writable = Self(Vec::with_capacity(runs.len()));
        for run in runs {
            protect(&run, libc::PROT_WRITE).map_err(Error::Protection)?;
            writable.0.push(run);
        }
        Ok(writable)
    }

    pub fn flush(&self) {
        self.0.iter().cloned().for_each(crate::arch::flush_instructions);
    }
}

impl Drop for Writable {
    fn drop(&mut self) {
        // A page that stays writable still runs correctly.
        self.0.iter().for_each(|run| drop(protect(run, 0)));
    }
}

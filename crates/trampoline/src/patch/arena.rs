//! Executable memory within a jump's reach of the functions that use it. It is never unmapped.

use super::Batch;
use crate::Error;
use crate::arch::{Entrance, REACH};

const BLOCK_LEN: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Arena {
    blocks: Vec<Block>,
    veneers: Vec<(Entrance, usize)>,
}

struct Block {
    start: usize,
    used: usize,
}

fn reaches(from: usize, block: usize) -> bool {
    from.abs_diff(block) + BLOCK_LEN < REACH
}

impl Arena {
    /// Reserves `len` bytes near `address`, aligned to 16.
    pub fn allocate(&mut self, address: usize, len: usize) -> Result<usize, Error> {
        let len = len.next_multiple_of(16);
        let fits = |block: &Block| reaches(address, block.start) && block.used + len <= BLOCK_LEN;
        let index = match self.blocks.iter().rposition(fits) {
            Some(index) => index,
            None => {
                self.blocks
                    .push(Block { start: map_near(address).ok_or(Error::OutOfReach(address))?, used: 0 });
                self.blocks.len() - 1
            }
        };
        let block = &mut self.blocks[index];
        block.used += len;
        Ok(block.start + block.used - len)
    }

    /// A veneer to `entrance` near `address`, written now from `code` if there is none yet.
    pub fn veneer(&mut self, address: usize, entrance: Entrance, code: &[u8]) -> Result<usize, Error> {
        if let Some(&(_, veneer)) =
            self.veneers.iter().find(|&&(to, at)| to == entrance && reaches(address, at))
        {
            return Ok(veneer);
        }
        let veneer = self.allocate(address, code.len())?;
        let mut batch = Batch::default();
        batch.write(veneer, code);
        batch.commit(|| {})?;
        self.veneers.push((entrance, veneer));
        Ok(veneer)
    }
}

/// Looks below `address` first, and then down from as far above as possible: the heap grows up from an executable.
fn map_near(address: usize) -> Option<usize> {
    let (base, steps) = (address / BLOCK_LEN, REACH / BLOCK_LEN - 3);
    let below = (base.saturating_sub(steps).max(1)..base).rev();
    let above = (base + 1..base + steps).rev();
    below.chain(above).map(|block| block * BLOCK_LEN).find(|&start| {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: the flags never replace a mapping. A kernel that ignores them maps elsewhere, which is undone.
        unsafe {
            let mapped =
                libc::mmap(start as *mut _, BLOCK_LEN, libc::PROT_READ | libc::PROT_EXEC, flags, -1, 0);
            if mapped != libc::MAP_FAILED && mapped as usize != start {
                libc::munmap(mapped, BLOCK_LEN);
            }
            mapped as usize == start
        }
    })
}

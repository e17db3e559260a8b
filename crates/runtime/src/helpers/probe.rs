//! Helpers that look at the host: its memory and its call stack.

use super::bind::{Memory, Outcome};
use super::{allow_flags, zero_on_error};
use crate::engine::Return;
use crate::maps::stacks::MAX_FRAMES;
use crate::maps::{RawMap, Storage};
use crate::{Errno, FaultKind, Run};

/// The host gets a copy on our stack, never a reference to the program's memory.
const CHUNK_BYTES: usize = 256;

const SKIP: u64 = 0xff;
const USER_STACK: u64 = 1 << 8;
const STACK_ID_FLAGS: u64 = 3 << 9;

pub fn read(run: &Run, into: Memory, address: u64) -> Result<(), Errno> {
    zero_on_error(into, || {
        let (mut chunk, mut done) = ([0; CHUNK_BYTES], 0);
        while done < into.len() {
            let chunk = next_chunk(run, address, done, into.len(), &mut chunk)?;
            into.write(done, chunk);
            done += chunk.len();
        }
        Ok(())
    })
}

/// The kernel's own probes refuse an address in user space with another error.
fn kernel_error(address: u64) -> Errno {
    if address.cast_signed() < 0 { Errno::EFAULT } else { Errno::ERANGE }
}

pub fn read_kernel(run: &Run, into: Memory, address: u64) -> Result<(), Errno> {
    read(run, into, address).map_err(|_| kernel_error(address))
}

pub fn read_kernel_string(run: &Run, into: Memory, address: u64) -> Result<u64, Errno> {
    read_string(run, into, address).map_err(|_| kernel_error(address))
}

/// Some of the bytes from `done` up to `len`, counted from `address`.
fn next_chunk<'a>(
    run: &Run,
    address: u64,
    done: usize,
    len: usize,
    chunk: &'a mut [u8],
) -> Result<&'a [u8], Errno> {
    let wanted = (len - done).min(chunk.len());
    let got = run.read(address.checked_add(done as u64).ok_or(Errno::EFAULT)?, &mut chunk[..wanted]);
    if got == 0 { Err(Errno::EFAULT) } else { Ok(&chunk[..got.min(wanted)]) }
}

/// Hands over a string of at most `limit` bytes in pieces, without its terminator, and returns its length.
pub fn string(
    run: &Run,
    address: u64,
    limit: usize,
    mut piece: impl FnMut(usize, &[u8]),
) -> Result<usize, Errno> {
    let (mut chunk, mut done) = ([0; CHUNK_BYTES], 0);
    while done < limit {
        let chunk = next_chunk(run, address, done, limit, &mut chunk)?;
        let len = chunk.iter().position(|&byte| byte == 0).unwrap_or(chunk.len());
        piece(done, &chunk[..len]);
        done += len;
        if len < chunk.len() {
            break;
        }
    }
    Ok(done)
}

pub fn read_string(run: &Run, into: Memory, address: u64) -> Result<u64, Errno> {
    let Some(room) = into.len().checked_sub(1) else { return Ok(0) };
    let len = zero_on_error(into, || string(run, address, into.len(), |at, piece| into.write(at, piece)))?
        .min(room);
    into.write(len, &[0]);
    Ok(len as u64 + 1)
}

pub fn write(run: &Run, address: u64, from: Memory) -> Return {
    for offset in (0..from.len()).step_by(CHUNK_BYTES) {
        let chunk = &mut [0; CHUNK_BYTES][..(from.len() - offset).min(CHUNK_BYTES)];
        from.skip(offset).read_into(chunk);
        match run.host().write(address.wrapping_add(offset as u64), chunk) {
            None => return run.stop(FaultKind::WriteNotAllowed),
            Some(false) => return Errno::EFAULT.into_return(),
            Some(true) => {}
        }
    }
    Return::value(0)
}

/// At most `room` frames, after those that the flags skip.
fn frames<'a>(
    run: &Run,
    flags: u64,
    room: usize,
    buffer: &'a mut [u64; MAX_FRAMES],
) -> Result<&'a [u64], Errno> {
    let skip = (flags & SKIP) as usize;
    let wanted = &mut buffer[..(skip + room).min(MAX_FRAMES)];
    let len = run.host().stack(run, wanted).ok_or(Errno::EFAULT)?;
    wanted.get(skip..len.min(wanted.len())).ok_or(Errno::EFAULT)
}

pub fn stack(run: &Run, _context: u64, into: Memory, flags: u64) -> Result<u64, Errno> {
    zero_on_error(into, || {
        allow_flags(flags, SKIP | USER_STACK)?;
        if !into.len().is_multiple_of(8) {
            return Err(Errno::EINVAL);
        }
        let buffer = &mut [0; MAX_FRAMES];
        let frames = frames(run, flags, into.len() / 8, buffer)?;
        frames.iter().enumerate().for_each(|(index, frame)| into.write(8 * index, &frame.to_le_bytes()));
        into.skip(8 * frames.len()).zero();
        Ok(8 * frames.len() as u64)
    })
}

pub fn stack_id(run: &Run, _context: u64, map: &RawMap, flags: u64) -> Result<u32, Errno> {
    allow_flags(flags, SKIP | USER_STACK | STACK_ID_FLAGS)?;
    let Storage::Stacks(stacks) = &map.storage else { return Err(Errno::EOPNOTSUPP) };
    match frames(run, flags, map.def.value_size as usize / 8, &mut [0; MAX_FRAMES])? {
        [] => Err(Errno::EFAULT),
        frames => stacks.insert(frames, flags),
    }
}

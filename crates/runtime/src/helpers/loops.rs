//! Helpers and kfuncs that loop.

use super::allow_flags;
use super::bind::{Bytes, Callback};
use crate::engine::Return;
use crate::maps::{RawMap, Storage};
use crate::span::Span;
use crate::{Errno, Run};

/// `BPF_MAX_LOOPS`.
pub(crate) const MAX_LOOPS: u32 = 1 << 23;

pub fn repeat(run: &Run, times: u32, callback: Callback, context: u64, flags: u64) -> Result<Return, Errno> {
    allow_flags(flags, 0)?;
    if times > MAX_LOOPS {
        // A kernel quirk: it inlines this helper, and sets the error with a 32-bit move.
        return Ok(Return::value((-Errno::E2BIG.number() as u32).into()));
    }
    // SAFETY: such a callback takes an index below `times`, and the context.
    Ok(unsafe { callback.for_each(run, (0..times).map(|index| [index.into(), context, 0, 0])) })
}

pub fn for_each_entry(
    run: &Run,
    map: &RawMap,
    callback: Callback,
    context: u64,
    flags: u64,
) -> Result<Return, Errno> {
    allow_flags(flags, 0)?;
    let args = |key: Span<'_>, value: Span<'_>| [map.address(), key.address(), value.address(), context];
    let mut index_bytes = [0; 4];
    // A checking engine must know of the key, so it gets a loan.
    let checked_world = run.world().filter(|_| !run.checker().get().is_null());
    let key = checked_world.map_or(Span::from(&mut index_bytes[..]), |world| world.lend(4));
    let calls: &mut dyn Iterator<Item = [u64; 4]> = match &map.storage {
        Storage::Array(values) => &mut (0..map.def.max_entries).map(|index| {
            key.write(0, &index.to_le_bytes());
            args(key, values.value(index, run.cpu()))
        }),
        Storage::Hash(table) => {
            &mut table.walk().map(|(index, key)| args(key, table.values.value(index, run.cpu())))
        }
        _ => return Ok(run.stop(crate::FaultKind::NeedsKernel("walking this kind of map"))),
    };
    // SAFETY: such a callback takes the map, one of its keys, that key's value, and the context.
    Ok(unsafe { callback.for_each(run, calls) })
}

/// The number last given out, then the end.
type Numbers = Bytes<8>;

pub fn numbers_new(run: &Run, numbers: Numbers, start: i32, end: i32) -> Result<(), Errno> {
    let state = numbers.0;
    numbers_destroy(run, numbers);
    if start > end {
        return Err(Errno::EINVAL);
    } else if end.abs_diff(start) > MAX_LOOPS {
        return Err(Errno::E2BIG);
    }
    state.write(0, &start.wrapping_sub(1).to_le_bytes());
    state.write(4, &end.to_le_bytes());
    Ok(())
}

pub fn numbers_next(run: &Run, numbers: Numbers) -> Option<u64> {
    let next = (numbers.0.u32(0) as i32).wrapping_add(1);
    if next >= numbers.0.u32(4) as i32 {
        numbers_destroy(run, numbers);
        return None;
    }
    numbers.0.write(0, &next.to_le_bytes());
    Some(numbers.0.address())
}

pub fn numbers_destroy(_: &Run, numbers: Numbers) {
    numbers.0.zero();
}

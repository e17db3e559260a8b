//! Local storage: a value for each socket, task, inode or cgroup. The map is a hash, with a number for each owner as its
//! key. Only the older storage of a program's own cgroup is kept in the run's world instead.

use super::bind::{Outcome, Value};
use crate::engine::Return;
use crate::maps::{Copies, RawMap};
use crate::span::{Buffer, Span};
use crate::world::TASK_ID;
use crate::{Errno, FaultKind, Input, Run};

const CREATE: u64 = 1;

/// A socket's cookie, the task's id, or the halves of any other address folded together.
fn key_of(run: &Run, owner: u64) -> Option<[u8; 4]> {
    let number = if owner == Input::CURRENT_TASK { TASK_ID } else { super::sockets::cookie(run, owner) };
    (owner != 0).then(|| ((number ^ number >> 32) as u32).to_le_bytes())
}

fn create(run: &Run, map: &RawMap, key: Span<'_>, initial: Option<Span<'_>>) -> Option<u64> {
    let zeros = Buffer::zeroed(map.def.value_size as usize);
    // Another thread may have come first.
    _ = map.update(key, initial.unwrap_or(zeros.span()), CREATE, Copies::All);
    map.lookup(key, run.cpu())
}

pub fn get(run: &Run, map: &RawMap, owner: u64, initial: Value, flags: u64) -> Option<u64> {
    let key = &mut key_of(run, owner).filter(|_| flags <= CREATE)?;
    let (key, initial) = (Span::from(&mut key[..]), Some(initial.0).filter(|it| it.address() != 0));
    map.lookup(key, run.cpu()).or_else(|| (flags == CREATE).then(|| create(run, map, key, initial))?)
}

pub fn delete(run: &Run, map: &RawMap, owner: u64) -> Result<(), Errno> {
    map.delete((&mut key_of(run, owner).ok_or(Errno::EINVAL)?[..]).into())
}

/// `bpf_get_local_storage`, which leaves the map as it is.
pub fn of_cgroup(run: &Run, map: &RawMap) -> Return {
    match run.world() {
        Some(world) => world.cgroup_storage(map.address(), map.def.value_size as usize).into_return(),
        None => run.stop(FaultKind::NeedsKernel("a cgroup's storage")),
    }
}

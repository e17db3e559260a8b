//! Helpers that choose where a packet goes. Nothing is sent; a test can see the choice.

use super::allow_flags;
use super::bind::Memory;
use crate::context::Packet;
use crate::maps::RawMap;
use crate::world::Destination;
use crate::{Errno, Run};

const XDP_ABORTED: u32 = 0;
const XDP_REDIRECT: u32 = 4;
const TC_ACT_SHOT: u32 = 2;
const TC_ACT_REDIRECT: u32 = 7;

const INGRESS: u64 = 1;
/// The action for a key that the map lacks.
const FALLBACK: u64 = 3;
const BROADCAST: u64 = 1 << 3;
const EXCLUDE_INGRESS: u64 = 1 << 4;
/// `struct bpf_redir_neigh`.
const NEIGHBOUR_BYTES: usize = 20;

fn record(run: &Run, destination: Destination) {
    if let Some(world) = run.world() {
        world.destination.set(Some(destination));
    }
}

fn to_interface(run: &Run, index: u32, valid: bool, [refused, redirected]: [u32; 2]) -> u32 {
    if !valid {
        return refused;
    }
    record(run, Destination::Interface(index));
    redirected
}

pub fn xdp_to_interface(run: &Run, index: u32, flags: u64) -> u32 {
    to_interface(run, index, flags == 0, [XDP_ABORTED, XDP_REDIRECT])
}

pub fn xdp_to_map(run: &Run, map: &RawMap, key: u32, flags: u64) -> u32 {
    let is_devices = matches!(map.def.map_type, bpfv_abi::MapType::Devmap | bpfv_abi::MapType::DevmapHash);
    if allow_flags(flags, if is_devices { FALLBACK | BROADCAST | EXCLUDE_INGRESS } else { FALLBACK }).is_err()
    {
        return XDP_ABORTED;
    }
    let key = (flags & BROADCAST == 0).then_some(key);
    if key.is_some_and(|key| map.lookup((&mut key.to_le_bytes()[..]).into(), 0).is_none()) {
        return (flags & FALLBACK) as u32;
    }
    record(run, Destination::Map { address: map.address(), key });
    XDP_REDIRECT
}

pub fn skb_to_interface(run: &Run, index: u32, flags: u64) -> u32 {
    to_interface(run, index, flags & !INGRESS == 0, [TC_ACT_SHOT, TC_ACT_REDIRECT])
}

pub fn skb_to_peer(run: &Run, index: u32, flags: u64) -> u32 {
    to_interface(run, index, flags == 0, [TC_ACT_SHOT, TC_ACT_REDIRECT])
}

pub fn skb_to_neighbour(run: &Run, index: u32, next_hop: Memory, flags: u64) -> u32 {
    let valid = flags == 0 && !(1..NEIGHBOUR_BYTES).contains(&next_hop.len());
    to_interface(run, index, valid, [TC_ACT_SHOT, TC_ACT_REDIRECT])
}

/// Every interface exists, but for 0.
pub fn clone(run: &Run, _: &Packet, index: u32, flags: u64) -> Result<(), Errno> {
    allow_flags(flags, INGRESS)?;
    (index != 0).then(|| record(run, Destination::Interface(index))).ok_or(Errno::EINVAL)
}

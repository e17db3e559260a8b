//! Helpers that read, write and resize a socket buffer. It is always linear and never segmented.

use super::bind::Memory;
use super::{allow_flags, zero_on_error};
use crate::context::skb::*;
use crate::context::{ETHERNET_HEADER, Packet};
use crate::span::Span;
use crate::{Errno, Run};

const INVALIDATE_HASH: u64 = 2;
pub const STORE_FLAGS: u64 = 1 | INVALIDATE_HASH;

/// Classic offsets that count from the network header and from the link header.
const FROM_NETWORK: i32 = -0x10_0000;
const FROM_LINK: i32 = -0x20_0000;

const VLAN: u16 = 0x8100;
const SERVICE_VLAN: u16 = 0x88a8;
const VLAN_TAG: usize = 4;
/// Where the EtherType or a VLAN tag follows the two addresses.
const AFTER_ADDRESSES: usize = 12;

// The flags of `bpf_skb_adjust_room`.
const ROOM_PLAIN: u64 = 1 | 1 << 5;
const ENCAP_IPV4: u64 = 1 << 1;
const ENCAP_IPV6: u64 = 1 << 2;
const ENCAP_GRE_AND_UDP: u64 = 3 << 3;
const ENCAP_ETHERNET: u64 = 1 << 6;
const DECAP_IPV4: u64 = 1 << 7;
const DECAP_IPV6: u64 = 1 << 8;
const INNER_LINK_LENGTH: u64 = 0xff << 56;

/// From a place in the buffer to the end of the data.
fn from(packet: &Packet, place: usize) -> Span<'_> {
    packet.buffer().get(place, packet.bounds()[2].saturating_sub(place)).unwrap_or(Span::EMPTY)
}

pub fn load_number(_: &Run, packet: &Packet, offset: i32, size: u32) -> Result<u64, Errno> {
    let (bytes, offset) = match offset {
        0.. => (packet.data(), offset),
        FROM_NETWORK.. => (from(packet, packet.network.get()), offset - FROM_NETWORK),
        FROM_LINK.. => (from(packet, packet.link.get()), offset - FROM_LINK),
        _ => return Err(Errno::EFAULT),
    };
    let number = bytes.get(offset as usize, size as usize).ok_or(Errno::EFAULT)?;
    Ok(number.bytes().fold(0, |number, byte| number << 8 | u64::from(byte)))
}

fn load(bytes: Option<Span<'_>>, offset: u32, into: Memory) -> Result<(), Errno> {
    let part = bytes.and_then(|bytes| bytes.get(offset as usize, into.len()));
    zero_on_error(into, || part.map(|part| into.copy_from(part)).ok_or(Errno::EFAULT))
}

pub fn load_bytes(_: &Run, packet: &Packet, offset: u32, into: Memory) -> Result<(), Errno> {
    load(Some(packet.data()), offset, into)
}

pub fn load_bytes_relative(
    _: &Run,
    packet: &Packet,
    offset: u32,
    into: Memory,
    header: u32,
) -> Result<(), Errno> {
    let header = [&packet.link, &packet.network].get(header as usize).copied().filter(|_| offset <= 0xffff);
    load(header.map(|header| from(packet, header.get())), offset, into)
}

pub fn store_bytes(run: &Run, packet: &Packet, offset: u32, bytes: Memory, flags: u64) -> Result<(), Errno> {
    allow_flags(flags, STORE_FLAGS)?;
    packet.data().get(offset as usize, bytes.len()).ok_or(Errno::EFAULT)?.copy_from(bytes);
    if flags & INVALIDATE_HASH != 0 {
        clear_hash(run, packet);
    }
    Ok(())
}

pub fn pull_data(_: &Run, packet: &Packet, len: u32) -> Result<(), Errno> {
    packet.data().get(0, len as usize).map(drop).ok_or(Errno::ENOMEM)
}

/// How far into the data the network header is; 0 if the data starts with it.
fn network_offset(packet: &Packet) -> usize {
    packet.network.get().saturating_sub(packet.bounds()[1])
}

fn network_header_len(protocol: u16) -> Result<usize, Errno> {
    match protocol {
        IPV4 => Ok(IPV4_HEADER),
        IPV6 => Ok(IPV6_HEADER),
        _ => Err(Errno::ENOTSUPP),
    }
}

pub fn change_head(_: &Run, packet: &Packet, len: u32, flags: u64) -> Result<(), Errno> {
    if flags != 0 || packet.data().len() + len as usize > MAX_LEN {
        return Err(Errno::EINVAL);
    }
    packet.insert(0, len as usize)?;
    packet.link.set(packet.bounds()[1]);
    packet.network.set(packet.network.get() + len as usize);
    Ok(())
}

pub fn change_tail(_: &Run, packet: &Packet, len: u32, flags: u64) -> Result<(), Errno> {
    if flags != 0 || !(network_offset(packet)..=MAX_LEN).contains(&(len as usize)) {
        Err(Errno::EINVAL)
    } else if packet.encapsulated.get() {
        Err(Errno::ENOTSUPP)
    } else {
        packet.resize(len as usize)
    }
}

pub fn change_proto(run: &Run, packet: &Packet, protocol: u16, flags: u64) -> Result<(), Errno> {
    allow_flags(flags, 0)?;
    match (packet.protocol(), u16::from_be(protocol)) {
        (IPV4, IPV6) => packet.insert(network_offset(packet), IPV6_HEADER - IPV4_HEADER),
        (IPV6, IPV4) => packet.remove(network_offset(packet), IPV6_HEADER - IPV4_HEADER),
        _ => Err(Errno::ENOTSUPP),
    }?;
    packet.set_protocol(u16::from_be(protocol));
    clear_hash(run, packet);
    Ok(())
}

pub fn change_type(_: &Run, packet: &Packet, packet_type: u32) -> Result<(), Errno> {
    const OTHER_HOST: u32 = 3;
    let valid = packet_type.max(packet.get(PKT_TYPE)) <= OTHER_HOST;
    valid.then(|| packet.set(PKT_TYPE, packet_type)).ok_or(Errno::EINVAL)
}

pub fn adjust_room(_: &Run, packet: &Packet, delta: i32, mode: u32, flags: u64) -> Result<(), Errno> {
    allow_flags(flags, 0x1ff | INNER_LINK_LENGTH)?;
    let len = delta.unsigned_abs() as usize;
    if len > 0xfff {
        return Err(Errno::EFAULT);
    }
    let header = network_header_len(packet.protocol())?;
    let offset = network_offset(packet) + *[header, 0].get(mode as usize).ok_or(Errno::ENOTSUPP)?;
    let inner = match flags & (DECAP_IPV4 | DECAP_IPV6) {
        0 => packet.protocol(),
        DECAP_IPV4 if delta < 0 => IPV4,
        DECAP_IPV6 if delta < 0 => IPV6,
        _ => return Err(Errno::EINVAL),
    };
    if delta >= 0 {
        return grow(packet, offset, len, flags);
    } else if packet.data().len() < network_offset(packet) + len + network_header_len(inner)? {
        return Err(Errno::ENOTSUPP);
    }
    allow_flags(flags, ROOM_PLAIN | DECAP_IPV4 | DECAP_IPV6)?;
    packet.remove(offset, len).map(|()| packet.set_protocol(inner))
}

fn grow(packet: &Packet, offset: usize, len: usize, flags: u64) -> Result<(), Errno> {
    if packet.data().len() + len > MAX_LEN {
        return Err(Errno::ENOTSUPP);
    }
    let outer = match flags & (ENCAP_IPV4 | ENCAP_IPV6) {
        0 => return packet.insert(offset, len),
        ENCAP_IPV4 => IPV4,
        ENCAP_IPV6 => IPV6,
        _ => return Err(Errno::EINVAL),
    };
    let inner_link = (flags >> INNER_LINK_LENGTH.trailing_zeros()) as usize;
    if flags & ENCAP_GRE_AND_UDP == ENCAP_GRE_AND_UDP
        || (flags & ENCAP_ETHERNET != 0 && inner_link < ETHERNET_HEADER)
    {
        return Err(Errno::EINVAL);
    } else if packet.encapsulated.get() {
        return Err(Errno::EALREADY);
    } else if inner_link > len {
        return Err(Errno::EINVAL);
    }
    packet.insert(offset, len)?;
    packet.encapsulated.set(true);
    packet.set_protocol(outer);
    Ok(())
}

/// The outermost tag is kept beside the packet, as a device that offloads it would.
fn set_tag(packet: &Packet, protocol: u16, tci: u16) {
    packet.set(VLAN_PRESENT, (protocol != 0).into());
    packet.set(VLAN_PROTO, protocol.to_be().into());
    packet.set(VLAN_TCI, tci.into());
}

pub fn vlan_push(_: &Run, packet: &Packet, protocol: u16, tci: u16) -> Result<(), Errno> {
    if packet.get(VLAN_PRESENT) != 0 {
        let old = u16::from_be(packet.get(VLAN_PROTO) as u16);
        packet.insert(AFTER_ADDRESSES, VLAN_TAG)?;
        packet
            .data()
            .write(AFTER_ADDRESSES, &(u32::from(old) << 16 | packet.get(VLAN_TCI) & 0xffff).to_be_bytes());
        packet.set_protocol(old);
    }
    set_tag(packet, if u16::from_be(protocol) == SERVICE_VLAN { SERVICE_VLAN } else { VLAN }, tci);
    Ok(())
}

pub fn vlan_pop(_: &Run, packet: &Packet) -> Result<(), Errno> {
    let is_tagged = || [VLAN, SERVICE_VLAN].contains(&packet.protocol());
    let take_tag = || {
        let tag = packet.data().get(AFTER_ADDRESSES, VLAN_TAG + 2).ok_or(Errno::ENOMEM)?;
        let [tci, inner] = [2, 4].map(|offset| u16::from_be_bytes(tag.read(offset)));
        packet.remove(AFTER_ADDRESSES, VLAN_TAG)?;
        packet.set_protocol(protocol_of(inner, packet.data().skip(ETHERNET_HEADER)));
        Ok(tci)
    };
    if packet.get(VLAN_PRESENT) != 0 {
        set_tag(packet, 0, 0);
    } else if is_tagged() {
        take_tag()?;
    }
    if is_tagged() {
        set_tag(packet, packet.protocol(), take_tag()?);
    }
    Ok(())
}

pub fn set_timestamp(_: &Run, packet: &Packet, time: u64, clock: u32) -> Result<(), Errno> {
    network_header_len(packet.protocol()).map_err(|_| Errno::EOPNOTSUPP)?;
    // Of the real, monotonic and atomic clocks, only the first may read 0.
    if clock > 2 || (clock != 0 && time == 0) {
        return Err(Errno::EINVAL);
    }
    packet.fields().write(TSTAMP.0, &time.to_le_bytes());
    packet.set(TSTAMP_TYPE, clock);
    Ok(())
}

pub fn set_hash(_: &Run, packet: &Packet, hash: u32) {
    packet.set(HASH, hash);
}

pub fn clear_hash(run: &Run, packet: &Packet) {
    set_hash(run, packet, 0);
}

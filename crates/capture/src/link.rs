//! Link types, and what their headers say about a packet.

use std::fmt;

use crate::order::Order;

/// A `LINKTYPE_*` number: the kind of header that a packet starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkType(pub u16);

/// What Linux would know about a packet from its link-layer header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkHeader {
    /// The header's length, and so the offset of the network header.
    pub len: u16,
    /// The EtherType.
    pub protocol: u16,
    /// The device's `ARPHRD_*` type.
    pub hardware_type: u16,
    /// The `PACKET_*` type, which only Linux's cooked captures record.
    pub packet_type: Option<u8>,
}

const ARPHRD_ETHER: u16 = 1;
const ARPHRD_NONE: u16 = 0xfffe;

impl LinkType {
    /// Ethernet.
    pub const ETHERNET: Self = Self(1);
    /// IPv4 or IPv6, with no link-layer header.
    pub const RAW: Self = Self(101);
    /// Linux's cooked header, as from `tcpdump -i any`.
    pub const LINUX_SLL: Self = Self(113);
    /// IPv4, with no link-layer header.
    pub const IPV4: Self = Self(228);
    /// IPv6, with no link-layer header.
    pub const IPV6: Self = Self(229);
    /// The second version of Linux's cooked header.
    pub const LINUX_SLL2: Self = Self(276);
    /// The number under which some writers store [`Self::RAW`].
    const DLT_RAW: Self = Self(12);

    /// Reads the header at the start of `packet`; `None` if this link type is not known here.
    /// Fields that a short packet lacks are zero.
    pub fn header(self, packet: &[u8]) -> Option<LinkHeader> {
        let word = |at: usize| packet.get(at..at + 2).map_or(0, |bytes| Order::Big.u16(bytes, 0));
        let byte = |at: usize| packet.get(at).copied().unwrap_or(0);
        let (len, protocol, hardware_type, packet_type) = match self {
            Self::ETHERNET => (14, word(12), ARPHRD_ETHER, None),
            Self::LINUX_SLL => (16, word(14), word(2), Some(byte(1))),
            Self::LINUX_SLL2 => (20, word(0), word(8), Some(byte(10))),
            Self::RAW | Self::DLT_RAW | Self::IPV4 | Self::IPV6 => {
                let protocol = match byte(0) >> 4 {
                    4 => 0x0800,
                    6 => 0x86dd,
                    _ => 0,
                };
                (0, protocol, ARPHRD_NONE, None)
            }
            _ => return None,
        };
        Some(LinkHeader { len, protocol, hardware_type, packet_type })
    }
}

impl fmt::Display for LinkType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ETHERNET => f.write_str("Ethernet"),
            Self::RAW | Self::DLT_RAW | Self::IPV4 | Self::IPV6 => f.write_str("raw IP"),
            Self::LINUX_SLL | Self::LINUX_SLL2 => f.write_str("Linux cooked"),
            Self(number) => write!(f, "link type {number}"),
        }
    }
}

//! Writes packets as a new capture: little-endian, with times in nanoseconds.

use std::io::{self, Write};

use crate::{Format, LinkType, MAX_RECORD_LEN, Packet, pcap, pcapng};

/// Writes a capture. It does no buffering of its own.
pub struct Writer<W> {
    sink: W,
    format: Format,
    /// The link types described so far; a pcapng interface's id is its index here.
    links: Vec<LinkType>,
}

impl<W: Write> Writer<W> {
    /// Writes nothing yet: the header depends on the first link type.
    pub fn new(sink: W, format: Format) -> Self {
        Self { sink, format, links: Vec::new() }
    }

    /// Describes a link type unless that was done before, and returns its interface id.
    fn declare(&mut self, link_type: LinkType) -> io::Result<u32> {
        if let Some(id) = self.links.iter().position(|&known| known == link_type) {
            return Ok(id as u32);
        }
        let number = u32::from(link_type.0);
        match (self.format, self.links.first()) {
            (Format::Pcap, None) => {
                let version = pair(2, 4);
                self.words(&[pcap::MAGIC_NANOSECONDS, version, 0, 0, pcap::USUAL_SNAP_LEN, number])?;
            }
            (Format::Pcap, Some(first)) => {
                return Err(invalid(format!(
                    "a pcap file cannot hold both {first} and {link_type}; use pcapng"
                )));
            }
            (Format::PcapNg, first) => {
                if first.is_none() {
                    let section = [pcapng::BYTE_ORDER_MAGIC, pair(1, 0), u32::MAX, u32::MAX];
                    self.block(pcapng::SECTION_HEADER, &section, &[])?;
                }
                let nanoseconds = [pair(pcapng::OPTION_TIME_RESOLUTION, 1), 9];
                self.block(pcapng::INTERFACE, &[number, 0, nanoseconds[0], nanoseconds[1], 0], &[])?;
            }
        }
        self.links.push(link_type);
        Ok(self.links.len() as u32 - 1)
    }

    /// Appends a packet. A pcap file takes only one link type.
    pub fn write(&mut self, packet: &Packet<'_>) -> io::Result<()> {
        let longest = match self.format {
            Format::Pcap => pcap::USUAL_SNAP_LEN as usize,
            Format::PcapNg => MAX_RECORD_LEN - 32,
        };
        if packet.data.len() > longest {
            return Err(invalid(format!("packet {} is longer than {longest} bytes", packet.number)));
        }
        let interface = self.declare(packet.link_type)?;
        let len = packet.data.len() as u32;
        let too_late = |_| invalid(format!("the time of packet {} is out of range", packet.number));
        match self.format {
            Format::Pcap => {
                let seconds = u32::try_from(packet.time.as_secs()).map_err(too_late)?;
                self.words(&[seconds, packet.time.subsec_nanos(), len, packet.wire_len])?;
                self.sink.write_all(packet.data)
            }
            Format::PcapNg => {
                let ticks = u64::try_from(packet.time.as_nanos()).map_err(too_late)?;
                let fields = [interface, (ticks >> 32) as u32, ticks as u32, len, packet.wire_len];
                self.block(pcapng::ENHANCED_PACKET, &fields, packet.data)
            }
        }
    }

    /// Flushes and returns the sink. A capture with no packets is an Ethernet capture.
    pub fn finish(self) -> io::Result<W> {
        self.finish_as(LinkType::ETHERNET)
    }

    /// The same, with the link type that a capture with no packets gets.
    pub fn finish_as(mut self, link_type: LinkType) -> io::Result<W> {
        if self.links.is_empty() {
            self.declare(link_type)?;
        }
        self.sink.flush()?;
        Ok(self.sink)
    }

    fn block(&mut self, kind: u32, fields: &[u32], data: &[u8]) -> io::Result<()> {
        let padded = data.len().next_multiple_of(4);
        let len = (12 + 4 * fields.len() + padded) as u32;
        self.words(&[kind, len])?;
        self.words(fields)?;
        self.sink.write_all(data)?;
        self.sink.write_all(&[0; 3][..padded - data.len()])?;
        self.words(&[len])
    }

    fn words(&mut self, words: &[u32]) -> io::Result<()> {
        words.iter().try_for_each(|word| self.sink.write_all(&word.to_le_bytes()))
    }
}

/// Two 16-bit fields as one little-endian word.
fn pair(first: u16, second: u16) -> u32 {
    u32::from(first) | u32::from(second) << 16
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

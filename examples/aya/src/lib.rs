//! What the command and the tests share.

/// The programs of `ebpf/`, as `build-ebpf` compiles them.
pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../firewall.o");

/// XDP's verdict that drops a packet.
pub const XDP_DROP: u32 = 1;
/// XDP's verdict that lets it through.
pub const XDP_PASS: u32 = 2;

/// An Ethernet frame with an IPv4 packet from `source`.
pub fn frame_from(source: [u8; 4]) -> [u8; 64] {
    let mut frame = [0; 64];
    frame[12..15].copy_from_slice(&[0x08, 0x00, 0x45]);
    frame[26..30].copy_from_slice(&source);
    frame
}

//! Drops IPv4 packets from the sources in `DENIED`, and counts them there.

#![no_std]
#![no_main]

use aya_ebpf::bindings::xdp_action::{XDP_DROP, XDP_PASS};
use aya_ebpf::macros::{map, xdp};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::XdpContext;

const ETHER_TYPE: usize = 12;
const IPV4: [u8; 2] = [0x08, 0x00];
const IPV4_SOURCE: usize = 26;

#[map]
static DENIED: HashMap<[u8; 4], u64> = HashMap::with_max_entries(1024, 0);

#[xdp]
fn firewall(ctx: XdpContext) -> u32 {
    judge(&ctx, read).unwrap_or(XDP_PASS)
}

/// The same without the bounds check, to show a rejection.
#[xdp]
fn careless(ctx: XdpContext) -> u32 {
    // SAFETY: none, which is what the verifier will say.
    judge(&ctx, |ctx, offset| Some(unsafe { *((ctx.data() + offset) as *const [u8; 4]) })).unwrap_or(XDP_PASS)
}

#[inline(always)]
fn judge(ctx: &XdpContext, read_source: impl Fn(&XdpContext, usize) -> Option<[u8; 4]>) -> Option<u32> {
    if read(ctx, ETHER_TYPE)? != IPV4 {
        return None;
    }
    let drops = DENIED.get_ptr_mut(&read_source(ctx, IPV4_SOURCE)?)?;
    // SAFETY: the pointer is to a value of the map. A race can only lose a count.
    unsafe { *drops += 1 };
    Some(XDP_DROP)
}

#[inline(always)]
fn read<const N: usize>(ctx: &XdpContext, offset: usize) -> Option<[u8; N]> {
    let start = ctx.data() + offset;
    // SAFETY: the bytes lie inside the packet.
    (start + N <= ctx.data_end()).then(|| unsafe { *(start as *const [u8; N]) })
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

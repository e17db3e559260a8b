//! Classic filters on both engines, under libpcap's `bpf_filter`, and on the plain classic interpreter.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use bpfv_interp::Interpreter;
use bpfv_isa::classic::seccomp::{self, Syscall};
use bpfv_isa::classic::{Converted, Filter, Link, SockFilter};
use bpfv_jit::Jit;
use bpfv_runtime::engine::Engine;
use libloading::Library;

use super::race::{Contender, Times, or_skip, race, report};

/// The filters with which Linux's own interpreter was measured when it became eBPF's.
const EXPRESSIONS: [(&str, &CStr); 2] = [
    ("port 22", c"port 22"),
    ("port 22 with data", c"tcp port 22 and (((ip[2:2] - ((ip[0]&0xf)<<2)) - ((tcp[12]&0xf0)>>2)) != 0)"),
];
const PACKETS: usize = 10_000;
const PACKET_LEN: usize = 1024;
/// A page and a cache line, so that the packets fill every set of the caches and miss the TLB.
const PACKET_STRIDE: usize = 4096 + 64;

pub fn run() -> Result<()> {
    let pairs = [("jit", "libpcap"), ("interp", "libpcap"), ("jit", "plain"), ("interp", "plain")];
    if let Some(libpcap) = or_skip("the packet filters", Libpcap::open()) {
        let mut buffers = vec![0; PACKETS * PACKET_STRIDE];
        buffers.chunks_mut(PACKET_STRIDE).for_each(write_ssh_headers);
        let mut scattered: Vec<&[u8]> =
            buffers.chunks(PACKET_STRIDE).map(|buffer| &buffer[..PACKET_LEN]).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut scattered);
        let same = vec![scattered[0]; PACKETS];
        for (title, packets) in [("one packet (cache hit)", same), ("10,000 packets (cache miss)", scattered)]
        {
            let row = |(label, expression): (&str, _)| {
                Ok((label.to_owned(), measure(&libpcap.compile(expression)?, &packets, Some(&libpcap))?))
            };
            report(
                &format!("Packet filters, {title}"),
                &EXPRESSIONS.into_iter().map(row).collect::<Result<Vec<_>>>()?,
                &pairs,
            );
        }
    }
    if let Some(rows) = or_skip(
        "the seccomp filters",
        ["seccomp-2.bpf", "seccomp-200.bpf"].into_iter().map(seccomp_row).collect::<Result<Vec<_>>>(),
    ) {
        report("Seccomp filters, system calls 0 to 255 in turn", &rows, &pairs);
    }
    Ok(())
}

/// TCP to port 22 over IPv4 and Ethernet, with data.
fn write_ssh_headers(packet: &mut [u8]) {
    let ip_len = (PACKET_LEN as u16 - 14).to_be_bytes();
    packet[12..18].copy_from_slice(&[0x08, 0x00, 0x45, 0, ip_len[0], ip_len[1]]);
    packet[23] = 6;
    packet[34..38].copy_from_slice(&[0x9c, 0x40, 0, 22]);
    packet[46] = 0x50;
}

fn seccomp_row(name: &str) -> Result<(String, Times)> {
    let path = super::reference_inputs().join(name);
    let filter = Filter::read(&std::fs::read(&path).with_context(|| path.display().to_string())?)?;
    let arch = seccomp::tested_architectures(&filter).first().copied().unwrap_or_default();
    let calls: Vec<_> = (0..256)
        .map(|nr| Syscall { nr, arch, args: [1, 0, 0, 0, 0, 0], ..Syscall::default() }.to_packet())
        .collect();
    Ok((name.to_owned(), measure(&filter, &calls.iter().map(|call| &call[..]).collect::<Vec<_>>(), None)?))
}

fn measure(filter: &Filter, packets: &[&[u8]], libpcap: Option<&Libpcap>) -> Result<Times> {
    fn over<'a>(name: &'static str, packets: &'a [&[u8]], run: impl Fn(&[u8]) -> u32 + 'a) -> Contender<'a> {
        Contender::once(name, move || black_box(packets).iter().map(|packet| u64::from(run(packet))).sum())
    }
    let converted = filter.to_ebpf()?;
    let mut contenders = Vec::new();
    for engine in [&Jit::new() as &dyn Engine, &Interpreter] {
        let compiled = bpfv_runtime::Filter::new(converted.insns(), engine)?;
        let run =
            move |packet: &[u8]| compiled.run(packet, Converted::args(packet.len() as u32, Link::default()));
        contenders.push(over(engine.name(), packets, run));
    }
    contenders.extend(libpcap.map(|libpcap| over("libpcap", packets, |packet| libpcap.run(filter, packet))));
    contenders.push(over("plain", packets, |packet| {
        filter.interpret(packet, packet.len() as u32, Link::default())
    }));
    Ok(race(contenders).per(packets.len()))
}

/// The system's libpcap, opened at run time so that building needs neither it nor its headers.
struct Libpcap {
    library: Library,
    bpf_filter: unsafe extern "C" fn(*const SockFilter, *const u8, c_uint, c_uint) -> c_uint,
}

impl Libpcap {
    fn open() -> Result<Self> {
        // SAFETY: libpcap has no initialisers with conditions, and `bpf_filter` has that signature.
        unsafe {
            let library = Library::new("libpcap.so.0.8").or_else(|_| Library::new("libpcap.so.1"))?;
            Ok(Self { bpf_filter: *library.get(b"bpf_filter")?, library })
        }
    }

    fn compile(&self, expression: &CStr) -> Result<Filter> {
        #[repr(C)]
        struct Program(c_uint, *const SockFilter);
        type OpenDead = unsafe extern "C" fn(c_int, c_int) -> *mut c_void;
        type Compile = unsafe extern "C" fn(*mut c_void, *mut Program, *const c_char, c_int, u32) -> c_int;
        const ETHERNET: c_int = 1;

        let mut program = Program(0, std::ptr::null());
        // SAFETY: the signatures are those of pcap.h, and success means that `program` is filled in.
        let insns = unsafe {
            let handle = self.library.get::<OpenDead>(b"pcap_open_dead")?(ETHERNET, 262_144);
            let status = self.library.get::<Compile>(b"pcap_compile")?(
                handle,
                &raw mut program,
                expression.as_ptr(),
                1,
                0,
            );
            ensure!(status == 0, "libpcap cannot compile {expression:?}");
            std::slice::from_raw_parts(program.1, program.0 as usize)
        };
        Ok(Filter::new(insns)?)
    }

    fn run(&self, filter: &Filter, packet: &[u8]) -> u32 {
        let len = packet.len() as c_uint;
        // SAFETY: the filter has been checked, and the lengths are the packet's.
        unsafe { (self.bpf_filter)(filter.insns().as_ptr(), packet.as_ptr(), len, len) }
    }
}

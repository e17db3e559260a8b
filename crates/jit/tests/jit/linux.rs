//! Classic filters against Linux itself. These load random filters, so they run only in a guest.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use bpfv_isa::classic::{Converted, Filter, Link, Op, SockFilter, Value, seccomp};
use bpfv_jit::Jit;
use fastrand::Rng;

use crate::classic::{constant, instruction};
use crate::seeds;

const PACKET_LEN: usize = 128;

/// A short filter, which may have one field damaged. It returns a digest of A below [`PACKET_LEN`].
fn candidate(rng: &mut Rng) -> Vec<SockFilter> {
    assert!(std::env::var_os("BPFV_IN_GUEST").is_some(), "random filters are for a guest's kernel only");
    let len = rng.usize(1..8);
    let mut insns: Vec<SockFilter> = (0..len).map(|at| instruction(rng, len - at)).collect();
    let (remainder, return_a) = (SockFilter::new(0x94, 0, 0, 127), SockFilter::new(0x16, 0, 0, 0));
    insns.extend(rng.bool().then_some(remainder).into_iter().chain([return_a]));
    let at = rng.usize(..insns.len());
    match rng.u32(..12) {
        0 => insns[at].code = rng.u16(..300),
        1 => insns[at].jt = rng.u8(..8),
        2 => insns[at].jf = rng.u8(..8),
        3 => insns[at].k = constant(rng),
        4 => insns[at].k = rng.i32(-0x1002..-0xfb0) as u32,
        _ => {}
    }
    insns
}

fn program(insns: &[SockFilter]) -> libc::sock_fprog {
    libc::sock_fprog { len: insns.len() as u16, filter: insns.as_ptr().cast_mut().cast() }
}

fn attach(socket: &UnixDatagram, insns: &[SockFilter]) -> bool {
    let program = program(insns);
    let (value, len) = ((&raw const program).cast(), size_of_val(&program) as u32);
    // SAFETY: the kernel only reads the program, which is alive.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, value, len) == 0 }
}

/// Whether the filter asks for something that a local socket and a capture do not share.
fn needs_link(filter: &Filter) -> bool {
    filter.ops().iter().any(|op| match *op {
        Op::Load(_, Value::Packet { offset, .. } | Value::HeaderLen(offset)) => (offset as i32) < -4,
        Op::Load(_, value) => matches!(value, Value::Ancillary(_)),
        _ => false,
    })
}

#[test]
#[ignore = "needs a guest"]
fn sockets_take_the_same_filters_and_keep_the_same_bytes() {
    let (sender, receiver) = UnixDatagram::pair().unwrap();
    receiver.set_nonblocking(true).unwrap();
    let (mut refused, mut compared) = (0, 0);
    for seed in seeds(1500) {
        let mut rng = Rng::with_seed(seed);
        let insns = candidate(&mut rng);
        let ours = Filter::new(&*insns);
        assert_eq!(ours.is_ok(), attach(&receiver, &insns), "seed {seed}: {insns:?}");
        refused += u32::from(ours.is_err());
        let Some(filter) = ours.ok().filter(|filter| !needs_link(filter)) else { continue };

        let packet: Vec<u8> = (0..PACKET_LEN).map(|_| constant(&mut rng) as u8).collect();
        sender.send(&packet).unwrap();
        let kept = receiver.recv(&mut [0; PACKET_LEN]).unwrap_or(0);
        let compiled = bpfv_runtime::Filter::new(filter.to_ebpf().unwrap().insns(), &Jit::new()).unwrap();
        let result = compiled.run(&packet, Converted::args(PACKET_LEN as u32, Link::default()));
        assert_eq!(PACKET_LEN.min(result as usize), kept, "seed {seed}:\n{filter}");
        compared += 1;
    }
    println!("{refused} filters refused by both, {compared} results equal");
    assert!(refused > 0 && compared > 0);
}

/// Tries the filter in a child, which it then cannot harm.
fn seccomp_takes(insns: &[SockFilter]) -> bool {
    const REFUSED: i32 = 42;
    let (program, mut status) = (program(insns), 0);
    // SAFETY: the child makes only system calls. Under a filter even exiting may fail, so it ends by a fault.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0);
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            let guard = libc::mmap(
                std::ptr::null_mut(),
                1,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANON,
                -1,
                0,
            );
            if libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) == 0 {
                guard.cast::<u8>().write_volatile(0);
            }
            libc::_exit(REFUSED);
        }
        assert_eq!(libc::waitpid(child, &raw mut status, 0), child);
    }
    libc::WIFSIGNALED(status)
}

#[test]
#[ignore = "needs a guest"]
fn seccomp_takes_the_same_opcodes_and_offsets() {
    assert!(std::env::var_os("BPFV_IN_GUEST").is_some(), "random filters are for a guest's kernel only");
    let opcodes =
        (0..256).map(|code| SockFilter::new(code, 0, 0, 4)).filter(|&insn| Op::decode(insn).is_ok());
    let loads = [0, 2, 60, 63, 64, -0x1000, -4].map(|offset: i32| SockFilter::new(0x20, 0, 0, offset as u32));
    for insn in opcodes.chain(loads) {
        let insns =
            [&[SockFilter::new(0x02, 0, 0, 4), insn][..], &[SockFilter::new(0x16, 0, 0, 0); 5]].concat();
        let ours = Filter::new(&*insns).and_then(|filter| seccomp::check(&filter));
        assert_eq!(ours.is_ok(), seccomp_takes(&insns), "{insn:?}");
    }
}

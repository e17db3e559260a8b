//! Any bytes as a classic filter: its listing reads back, and once converted it gives the same result.
//!
//! An input is the length of a packet in one byte, the packet, and the filter in any of its forms.

#![no_main]

use bpfv_isa::classic::seccomp::{self, Action, Syscall};
use bpfv_isa::classic::{Converted, Filter, Link};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

fn check_conversion(filter: &Filter, packet: &[u8]) {
    let Ok(converted) = filter.to_ebpf() else { return };
    let link = Link { protocol: 0x800, hardware_type: 1, header_len: 14, packet_type: 0 };
    let wire_len = packet.len() as u32 + 4;
    let expected = filter.interpret(packet, wire_len, link);
    // The first engine, which checks accesses, runs no filters.
    for engine in &bpfv_engine_tests::engines()[1..] {
        let compiled = bpfv_runtime::Filter::new(converted.insns(), &**engine).unwrap();
        let result = compiled.run(packet, Converted::args(wire_len, link));
        assert_eq!(result, expected, "on {}:\n{filter}", engine.name());
    }
}

/// The summary of a system call must hold the action that one such call gets.
fn check_summary(filter: &Filter, argument: u8) {
    let (arch, nr) = (AUDIT_ARCH_X86_64, argument.into());
    let call = Syscall { nr, arch, instruction_pointer: 0, args: [argument.into(); 6] }.to_packet();
    let action = Action::from_result(filter.interpret(&call, call.len() as u32, Link::default()));
    let summary = seccomp::outcomes(filter, arch, nr);
    assert!(summary.computed || summary.actions.contains(&action), "{action} is left out:\n{filter}");
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&len, rest)) = input.split_first() else { return };
    let Some((packet, source)) = rest.split_at_checked(len.into()) else { return };
    let Ok(filter) = Filter::read(source) else { return };

    let listing = filter.to_string();
    let again = Filter::read(listing.as_bytes()).unwrap_or_else(|error| panic!("{error}:\n{listing}"));
    assert_eq!(again.to_string(), listing);

    check_conversion(&filter, packet);
    if seccomp::check(&filter).is_ok() {
        check_summary(&filter, packet.first().copied().unwrap_or_default());
    }
});

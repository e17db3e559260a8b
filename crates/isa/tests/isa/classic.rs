//! Classic filters: their forms, the kernel's checks, and seccomp.

use bpfv_isa::classic::seccomp::{self, Action, Syscall};
use bpfv_isa::classic::{Filter, Link, Op, SockFilter};
use proptest::prelude::*;

/// What `tcpdump -d 'ip and ip[0] & 15 > 5'` might print.
const LISTING: &str = "\
(000) ldh      [12]
(001) jeq      #0x800           jt 2\tjf 6
(002) ldb      [14]
(003) and      #0xf
(004) jgt      #0x5             jt 5\tjf 6
(005) ret      #262144
(006) ret      #0
";
const COMMAS: &str = "7,40 0 0 12,21 0 4 2048,48 0 0 14,84 0 0 15,37 0 1 5,6 0 0 262144,6 0 0 0";

fn read(text: &str) -> Filter {
    Filter::read(text.as_bytes()).unwrap()
}

fn error(text: &str) -> String {
    Filter::read(text.as_bytes()).unwrap_err().to_string()
}

fn run(text: &str, packet: &[u8]) -> u32 {
    let link = Link { protocol: 0x800, header_len: 2, ..Link::default() };
    read(text).interpret(packet, 1500, link)
}

#[test]
fn every_form_gives_the_same_filter() {
    let insns = read(COMMAS).insns().to_vec();
    let c_lines: String = insns
        .iter()
        .map(|it| format!("{{ {:#x}, {}, {}, {:#010x} }},\n", it.code, it.jt, it.jf, it.k))
        .collect();
    let texts = [
        LISTING.to_owned(),
        COMMAS.replace(',', "\n"),
        format!("\"{COMMAS},\"\n"),
        format!("Warning: assuming Ethernet\n{c_lines}"),
        format!(
            "#include <linux/filter.h>\n/* {{ 1 }}\n */ struct sock_filter code[] = {{ // IP\n{c_lines}}};\n"
        ),
    ];
    for text in texts {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let untidy = format!("\u{feff}\n  {}\n\n", text.to_uppercase().replace('\n', " \r\n\r\n"));
        for input in [text.clone().into_bytes(), untidy.into_bytes(), utf16] {
            assert_eq!(Filter::read(&input).unwrap().insns(), insns, "{text}");
        }
    }
    let little =
        |it: &SockFilter| [&it.code.to_le_bytes()[..], &[it.jt, it.jf], &it.k.to_le_bytes()].concat();
    let big = |it: &SockFilter| [&it.code.to_be_bytes()[..], &[it.jt, it.jf], &it.k.to_be_bytes()].concat();
    for bytes in [insns.iter().flat_map(little).collect::<Vec<u8>>(), insns.iter().flat_map(big).collect()] {
        assert_eq!(Filter::read(&bytes).unwrap().insns(), insns);
    }
}

#[test]
fn the_listing_is_that_of_tcpdump() {
    assert_eq!(read(COMMAS).to_string(), LISTING);
}

#[test]
fn the_kernel_knows_49_opcodes_and_each_reads_back_from_its_listing() {
    let known: Vec<u16> =
        (0..=u16::MAX).filter(|&code| Op::decode(SockFilter::new(code, 0, 0, 1)).is_ok()).collect();
    assert_eq!(known.len(), 49);
    let (store, ret) = (SockFilter::new(0x02, 0, 0, 1), SockFilter::new(0x16, 0, 0, 0));
    for code in known {
        for k in [1, u32::MAX, -0x1000_i32 as u32 + 48, 1 << 31] {
            if let Ok(filter) = Filter::new([store, SockFilter::new(code, 1, 0, k), ret, ret]) {
                assert_eq!(read(&filter.to_string()).ops(), filter.ops(), "{filter}");
            }
        }
    }
}

#[test]
fn errors_name_the_line() {
    for (text, expected) in [
        ("", "the filter has no instructions"),
        ("2\n6 0 0 0", "line 1: the count says 2 instructions, but 1 follow"),
        ("1\n\n6 0 0", "line 3: expected four numbers (code, jt, jf and k), found `6 0 0`"),
        ("1,6 256 0 0", "line 1: jt is out of range: 256"),
        ("1,6 0 0 4294967296", "line 1: expected a 32-bit number, found `4294967296`"),
        (
            "{ 6, 0, 0, 0 },\n{ 6, 0, 0",
            "line 2: expected an instruction that ends with `}`, found `{ 6, 0, 0`",
        ),
        ("{ 6, 0, 0, 0 },\nrest", "line 2: expected `{ code, jt, jf, k }`, found `rest`"),
        ("(000) ld #1\n(002) ret", "line 2: expected instruction (001), found the number `002`"),
        ("ld #1\nja 0\nret", "line 2: the kernel allows only forward jumps"),
        ("port\x1b 22", "line 1: expected an instruction as `tcpdump -d` prints it, found `port\\u{1b} 22`"),
        ("\x06\0\0", "3 bytes of binary data are not a whole number of 8-byte instructions"),
        ("1,255 0 0 0", "line 1, instruction 0: unknown opcode 0xff"),
        ("ld #1\ndiv #0\nret", "line 2, instruction 1: division by zero"),
        ("lsh #32\nret", "line 1, instruction 0: a shift by 32 is more than 31"),
        ("st M[16]\nret", "line 1, instruction 0: there is no M[16]: the scratch memory has 16 words"),
        ("ld [-4094]\nret", "line 1, instruction 0: unknown ancillary field at offset -4094"),
        ("jeq #1 jt 1 jf 2\nret", "line 1, instruction 0: the jump leaves the filter"),
        ("2,5 0 0 -1,6 0 0 0", "line 1, instruction 0: the jump leaves the filter"),
        ("ret\nld #1", "line 2, instruction 1: the last instruction is not a return"),
        (
            "jeq #1 jt 1 jf 2\nst M[3]\nld M[3]\nret",
            "line 3, instruction 2: M[3] can be read before it is written",
        ),
    ] {
        assert_eq!(error(text), expected);
    }
    assert_eq!(read(&"ret\n".repeat(4096)).insns().len(), 4096);
    assert!(error(&"ret\n".repeat(4097)).starts_with("line 4097: the filter has more than"));
}

#[test]
fn the_scratch_check_lets_a_return_fall_through() {
    let only_reached_after_the_store = "jeq #1 jt 1 jf 3\nst M[0]\nja 4\nret\nld M[0]\nret";
    assert!(error(only_reached_after_the_store).ends_with("M[0] can be read before it is written"));
}

#[test]
fn filters_behave_as_in_linux() {
    let packet = [0x45, 2, 3, 4, 5];
    assert_eq!(run("ld [1]\nret", &packet), 0x0203_0405);
    assert_eq!(run("ld [2]\nret #1", &packet), 0);
    assert_eq!(run("ld #7\nldxb 4*([0]&0xf)\nadd x\nret", &packet), 27);
    assert_eq!(run("ldx #3\nldb [x + -1]\nret", &packet), 3);
    assert_eq!(run("ld #1\nldx #33\nlsh x\nret", &packet), 2);
    assert_eq!(run("ld #1\nmod x\nret #1", &packet), 0);
    assert_eq!(run("ld #pktlen\nret", &packet), 1500);
    assert_eq!(run("ldh [proto]\nret", &packet), 0x800);
    assert_eq!(run("ldb [-1048575]\nret", &packet), 4, "one byte into the network header");
    assert_eq!(run("ldb [-2097151]\nret", &packet), 2, "one byte into the link-layer header");
}

#[test]
fn a_field_that_needs_a_socket_buffer_is_an_error() {
    let error = read("ld #0\nld [mark]\nret").to_ebpf().unwrap_err().to_string();
    assert!(error.starts_with("line 2, instruction 1: unsupported: the ancillary field `mark`"), "{error}");
}

#[test]
fn seccomp_allows_less() {
    let check =
        |insn: &str| seccomp::check(&read(&format!("{insn}\nret"))).map_err(|error| error.kind.to_string());
    for allowed in ["ld [60]", "ld #pktlen", "div x", "xor #1"] {
        assert_eq!(check(allowed), Ok(()));
    }
    for refused in ["ldh [0]", "ld [x + 0]", "mod #3", "ld [cpu]", "ldxb 4*([0]&0xf)"] {
        assert_eq!(check(refused), Err(format!("seccomp does not allow `{refused}`")));
    }
    for outside in ["ld [64]", "ld [2]"] {
        assert!(check(outside).unwrap_err().starts_with("seccomp allows only aligned loads"));
    }
}

#[test]
fn seccomp_data_has_the_kernel_layout() {
    let call = Syscall {
        nr: 1,
        arch: 2,
        instruction_pointer: 4 << 32 | 3,
        args: [6 << 32 | 5, 0, 0, 0, 0, 16 << 32],
    };
    for (offset, word) in [(0, 1), (4, 2), (8, 3), (12, 4), (16, 5), (20, 6), (60, 16)] {
        assert_eq!(run(&format!("ld [{offset}]\nret"), &call.to_packet()), word);
    }
}

#[test]
fn seccomp_results_become_actions() {
    let names = [0x7fff_0000, 0x5_0001, 0x5_ffff, 0x3_0002, 0, 0x1234_0000]
        .map(|it| Action::from_result(it).to_string());
    assert_eq!(names, ["ALLOW", "ERRNO(1)", "ERRNO(4095)", "TRAP(2)", "KILL_THREAD", "KILL_PROCESS"]);
}

#[test]
fn outcomes_cover_all_arguments() {
    let filter = read(
        "ld [4]\njeq #7 jt 2 jf 9\nld [0]\njeq #1 jt 4 jf 6\nld [24]\njeq #0 jt 7 jf 8
         jeq #2 jt 10 jf 8\nret #0x7fff0000\nret #0x50001\nret #0\nld [16]\nret",
    );
    assert_eq!(seccomp::tested_architectures(&filter), [7]);
    let outcomes = |arch, nr| seccomp::outcomes(&filter, arch, nr);
    assert_eq!(outcomes(8, 1).actions, [Action::KillThread]);
    assert_eq!(outcomes(7, 0).actions, [Action::Errno(1)]);
    assert_eq!(outcomes(7, 1).actions, [Action::Allow, Action::Errno(1)]);
    assert_eq!(outcomes(7, 1).args, [false, true, false, false, false, false]);
    assert!(outcomes(7, 2).computed && outcomes(7, 2).actions.is_empty());
}

proptest! {
    #[test]
    fn damaged_text_is_refused_or_reads_back(
        form in prop::sample::select(vec![LISTING, COMMAS, "x = {\n{ 0x28, 0, 0, 12 },\n{ 6, 0, 0, 1 } };"]),
        at in any::<prop::sample::Index>(),
        cut in 0_usize..6,
        patch in "[ -~\n\0é]{0,3}",
    ) {
        let mut text = form.to_owned();
        let at = at.index(text.len());
        text.replace_range(at..text.len().min(at + cut), &patch);
        match Filter::read(text.as_bytes()) {
            Ok(filter) => prop_assert_eq!(read(&filter.to_string()).ops().to_vec(), filter.ops()),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}

//! The memory that holds compiled code, and the perf map that names it.

use std::fs;

use bpfv_isa::assemble;
use bpfv_jit::Jit;
use bpfv_runtime::Bytecode;

/// The permissions of the mapping that holds `address`.
fn permissions(address: usize) -> Option<String> {
    fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(|line| {
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|bound| usize::from_str_radix(bound, 16).unwrap());
        (start..end).contains(&address).then(|| fields.next().unwrap().to_owned())
    })
}

/// The address and the name of each function in this process's perf map, which is removed.
fn take_perf_map() -> Vec<(usize, String)> {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let text = fs::read_to_string(&path).unwrap();
    fs::remove_file(&path).unwrap();
    let entry = |line: &str| {
        let fields: Vec<&str> = line.split(' ').collect();
        (usize::from_str_radix(fields[0], 16).unwrap(), fields[2].to_owned())
    };
    text.lines().map(entry).collect()
}

#[test]
fn code_is_named_then_read_only_then_freed() {
    let insns = assemble("call double; exit; double: r0 = r2; r0 += r2; exit").unwrap();
    // Another test's thread may map its own code where ours was, but not every time.
    let was_freed = (0..50).any(|_| {
        let program = Bytecode::new(&insns, &Jit::new().perf_map(true)).unwrap();
        let functions = take_perf_map();
        let [.., (address, main), (_, callee)] = &functions[..] else { panic!("{functions:?}") };
        assert_eq!(*main, format!("bpf:{}", program.code().name()));
        assert_eq!(*callee, format!("{main}+2"));
        // An emulator reports the host's view, in which a guest's code need not be executable.
        assert!(permissions(*address).unwrap().starts_with("r-"));
        drop(program);
        permissions(*address).is_none()
    });
    assert!(was_freed);
}

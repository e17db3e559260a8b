//! Linking functions into programs, and finding their sources.

use std::sync::Arc;

use bpfv_abi::AttachTarget;
use bpfv_btf::{KernelTypes, Linkage};
use bpfv_linux_6_12::types;
use bpfv_loader::{LinkOptions, Linked, Loader, Target};

use crate::{link, link_error, link_with, linker};

fn order(linked: &Linked) -> Vec<&str> {
    linked.functions().map(|(_, name)| name).collect()
}

#[test]
fn libbpf_appends_depth_first_and_go_breadth_first_by_name() {
    let tree = |loader| link(&linker("calls", loader, types()), "tree");
    assert_eq!(order(&tree(Loader::Libbpf)), ["tree", "zebra", "leaf", "antelope", "callback"]);
    assert_eq!(order(&tree(Loader::Go)), ["tree", "antelope", "zebra", "callback", "leaf"]);
}

#[test]
fn every_reference_and_function_type_follows_its_function() {
    let linked = link(&linker("calls", Loader::Go, types()), "tree");
    let program = &linked.program;
    let references =
        program.insns.iter().zip(1..).filter(|(insn, _)| insn.is_subprog_call() || insn.is_func_address());
    let name_at = |start| linked.functions().find(|it| it.0 == start).unwrap().1;
    let targets: Vec<&str> = references.map(|(insn, next)| name_at((next + insn.imm) as u32)).collect();
    assert_eq!(targets, ["zebra", "antelope", "callback", "leaf"]);
    assert!(linked.functions().all(|(start, name)| program.function_name(start) == Some(name)));
}

#[test]
fn only_libbpf_makes_a_hidden_function_static() {
    let linkage = |loader| {
        let program = link(&linker("calls", loader, types()), "tree").program;
        program.btf.unwrap().find_all("antelope").next().unwrap().linkage().unwrap()
    };
    assert_eq!((linkage(Loader::Libbpf), linkage(Loader::Go)), (Linkage::Static, Linkage::Global));
}

#[test]
fn an_exception_callback_is_appended_although_nothing_calls_it() {
    assert_eq!(order(&link(&linker("calls", Loader::Libbpf, types()), "thrower")), ["thrower", "on_throw"]);
}

#[test]
fn a_tagged_context_is_retyped_only_for_a_kernel_that_ignores_the_tag() {
    let pointee = |types: KernelTypes| {
        let program = link(&linker("calls", Loader::Libbpf, types), "passes_context").program;
        let function = program.btf.as_ref().unwrap().ty(program.func_info[1].type_id);
        function.target().params().next().unwrap().ty().pointee().unwrap().name().to_owned()
    };
    assert_eq!([pointee(bpfv_linux_6_1::types()), pointee(types())], ["__sk_buff", ""]);
}

#[test]
fn a_replacement_attaches_to_the_program_that_holds_the_function() {
    let linker = Arc::new(linker("calls", Loader::Libbpf, types()));
    assert!(link_error(&linker, "replacement").ends_with("--target"));
    let options = LinkOptions { target: Target::Object(linker.clone()), ..LinkOptions::default() };
    let target = link_with(&linker, "replacement", &options).unwrap().program.attach_target;
    let AttachTarget::Program { program, func } = target else { panic!("attached to {target:?}") };
    assert_eq!(
        (&*program.name, program.btf.as_ref().unwrap().ty(func).name()),
        ("passes_context", "takes_context")
    );
}

#[test]
fn btf_gives_the_innermost_line_and_dwarf_the_lines_that_inlined_it() {
    let linker = linker("calls", Loader::Libbpf, types());
    let linked = link(&linker, "inlines");
    assert!(linked.program.source_line(0).unwrap().text.contains("bpf_ktime_get_ns"));
    let chain = linker.object().debug_info().unwrap().inline_chain(linked.origin(0).unwrap());
    let frames: Vec<_> = chain.iter().map(|frame| (frame.function.as_deref().unwrap(), frame.line)).collect();
    assert_eq!(frames, [("innermost", 24), ("inlines", 29)]);
}

//! Each kind of CO-RE relocation, against a kernel whose types differ from the object's.

use std::sync::Arc;

use bpfv_btf::{BtfBuilder, KernelTypes, Kind, TypeId};
use bpfv_isa::Size;
use bpfv_loader::{LinkOptions, Loader, Target};

use crate::{link, link_error, link_with, linker};

const PAIR: TypeId = TypeId(5);

/// `sample` has its members moved, widened and nested, and lacks `gone`.
fn types() -> BtfBuilder {
    let mut types = BtfBuilder::new();
    let (int, short) = (types.int("int", 4, true), types.int("short", 2, true));
    let (long, unsigned) = (types.int("long", 8, true), types.int("unsigned long", 8, false));
    assert_eq!(types.structure("pair", 8, &[("second", int, 0), ("first", int, 32)]), PAIR);
    let ports = types.array(short, int, 3);
    let nested = types.union("", 8, &[("level", long)]);
    let members =
        [("ports", ports, 0, 0), ("flag", int, 69, 4), ("count", unsigned, 128, 0), ("", nested, 192, 0)];
    types.composite(Kind::Struct, "sample", 32, members);
    types.enumeration("colour", 4, &[("GREEN", 40)]);
    types
}

fn kernel(types: &BtfBuilder) -> KernelTypes {
    KernelTypes::new(types.build().unwrap())
}

#[test]
fn each_question_gets_the_kernels_answer() {
    let expected = [
        ("offset", 24),
        ("element_offset", 4),
        ("size", 8),
        ("exists", 1),
        ("gone_exists", 0),
        ("is_signed", 1),
        ("left_shift", 64 - 9),
        ("right_shift", 64 - 4),
        ("target_id", PAIR.0 as i32),
        ("type_exists", 1),
        ("type_size", 8),
        ("type_matches", 1),
        ("sample_matches", 0),
        ("green", 40),
        ("blue_exists", 0),
    ];
    for loader in [Loader::Libbpf, Loader::Go] {
        let linker = linker("co_re", loader, kernel(&types()));
        for (program, value) in expected {
            assert_eq!(link(&linker, program).program.insns[0].imm, value, "{program} with {loader}");
        }
        let local = link(&linker, "local_id").program;
        assert_eq!(local.btf.unwrap().ty(TypeId(local.insns[0].imm as u32)).name(), "pair");
    }
}

#[test]
fn libbpf_widens_an_unsigned_load_and_poisons_a_signed_one() {
    let linker = linker("co_re", Loader::Libbpf, kernel(&types()));
    let load = link(&linker, "load_count").program.insns[0];
    assert_eq!((load.off, load.size()), (16, Size::DW));
    assert_eq!(
        link(&linker, "load_level").poisoned[0].reason,
        "the field 'sample.level' has another size in this kernel"
    );
}

#[test]
fn go_keeps_the_width_of_a_load() {
    let load = link(&linker("co_re", Loader::Go, kernel(&types())), "load_count").program.insns[0];
    assert_eq!((load.off, load.size()), (16, Size::W));
}

#[test]
fn a_missing_field_becomes_a_call_that_the_verifier_refuses() {
    let linked = link(&linker("co_re", Loader::Libbpf, kernel(&types())), "load_gone");
    assert!(linked.program.insns[0].is_helper_call());
    assert_eq!(linked.program.insns[0].imm, 195_896_080);
    assert_eq!(linked.poisoned[0].reason, "the field 'sample.gone' does not exist in this kernel");
    assert_eq!(linked.poisoned[0].lacking(), Some("the field 'sample.gone'"));
}

#[test]
fn a_field_that_a_traced_program_lacks_is_not_blamed_on_the_kernel() {
    let target = Target::User { btf: Arc::new(types().build().unwrap()), func: TypeId::VOID };
    let linker = linker("co_re", Loader::Libbpf, kernel(&BtfBuilder::new()));
    let linked = link_with(&linker, "load_gone", &LinkOptions { target, ..LinkOptions::default() }).unwrap();
    assert_eq!(linked.poisoned[0].reason, "the field 'sample.gone' does not exist in the traced program");
}

#[test]
fn the_size_of_a_missing_type_is_zero_for_libbpf_and_poison_for_go() {
    let size = |loader| link(&linker("co_re", loader, kernel(&types())), "absent_size").program.insns[0].imm;
    assert_eq!((size(Loader::Libbpf), size(Loader::Go)), (0, 195_896_080));
}

#[test]
fn types_of_one_name_that_disagree_are_an_error() {
    let mut types = types();
    types.structure("pair", 4, &[("first", TypeId(1), 0)]);
    for loader in [Loader::Libbpf, Loader::Go] {
        assert!(
            link_error(&linker("co_re", loader, kernel(&types)), "type_size").contains("'pair' is ambiguous")
        );
    }
}

#[test]
fn a_modules_types_are_searched_after_the_kernels() {
    let mut kernel = kernel(&types());
    let mut module = BtfBuilder::split(kernel.vmlinux().clone());
    module.structure("absent", 12, &[("field", TypeId(1), 0)]);
    kernel.add_module("extra", module.to_bytes()).unwrap();
    assert_eq!(link(&linker("co_re", Loader::Libbpf, kernel), "absent_size").program.insns[0].imm, 12);
}

#[test]
fn a_struct_that_contains_itself_is_refused() {
    let mut types = BtfBuilder::new();
    types.structure("sample", 8, &[("", TypeId(1), 0), ("", TypeId(1), 0)]);
    let error = link_error(&linker("co_re", Loader::Libbpf, kernel(&types)), "offset");
    assert_eq!(error, "too large: the limit is 64 levels of nested types");
}

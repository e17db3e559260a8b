//! Any bytes as BTF: looked up, written again, printed, and used as the kernel's types for CO-RE.

#![no_main]

use std::sync::{Arc, LazyLock};

use bpfv_btf::{Btf, BtfBuilder, KernelTypes};
use bpfv_fuzz::{KERNEL, fixtures};
use bpfv_loader::{Environment, LinkOptions, Linker, Object, Settings};

const LARGEST_VALUE: u32 = 256;

static RELOCATED: LazyLock<Arc<Object>> =
    LazyLock::new(|| fixtures::object(&fixtures::path("crates/loader/tests/loader/fixtures/co_re.bpf.o")));

fn check_types(btf: &Btf, filler: &[u8]) {
    let copy = BtfBuilder::amending(btf).build().expect("types that were read can be written");
    assert_eq!(copy.type_count(), btf.type_count());
    for ty in btf.own_types() {
        let twin = copy.ty(ty.id());
        assert_eq!((twin.kind(), twin.name(), twin.size()), (ty.kind(), ty.name(), ty.size()));
        let is_indexed = || btf.find_all(ty.name()).any(|found| found.id() == ty.id());
        assert!(ty.name().is_empty() || is_indexed(), "{ty:?} is not found by its name");

        if let Some(size @ 1..=LARGEST_VALUE) = ty.size() {
            let bytes: Vec<u8> = filler.iter().rev().cycle().take(size as usize).copied().collect();
            let text = bpfv_runtime::json::value(Some(ty), &bytes);
            assert!(serde_json::from_str::<serde_json::Value>(&text).is_ok(), "{ty:?} is printed as {text}");
        }
    }
}

/// The length of each program that links against these types.
fn program_lengths(kernel_types: Arc<Btf>) -> Vec<Option<usize>> {
    let kernel =
        Environment { types: Arc::new(KernelTypes::new(kernel_types)), ..KERNEL.environment().clone() };
    let linker = Linker::new(RELOCATED.clone(), kernel, &Settings::default()).unwrap();
    let length = |entry| Some(linker.link(entry, &LinkOptions::default()).ok()?.program.insns.len());
    RELOCATED.programs().iter().map(length).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static OWN: LazyLock<Vec<Option<usize>>> =
        LazyLock::new(|| program_lengths(RELOCATED.btf().unwrap().clone()));

    let Ok(btf) = Btf::parse(input.to_vec()) else { return };
    check_types(&btf, input);
    let _ = bpfv_verifier::check_btf(&btf, KERNEL.rules());
    for lengths in program_lengths(Arc::new(btf)).into_iter().zip(&*OWN) {
        if let (Some(relocated), &Some(own)) = lengths {
            assert_eq!(relocated, own, "CO-RE patches instructions in place");
        }
    }
});

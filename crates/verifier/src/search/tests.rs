//! A check that depends on something new holds under every shortcut, though none of them knows of it.

use bpfv_isa::Reg;
use bpfv_testkit::program;

use super::{Components, DataFlow, Search, explore};
use crate::options::{Mode, Options};
use crate::program::analyse;
use crate::rules::{Decoded, Rules, View};
use crate::shortcuts::{Footprint, Repeat, Shape};
use crate::state::{Kind, Pointee, Value, ValueId};
use crate::target::agreement::kernels;
use crate::target::{AnyTarget, Capabilities, DefaultTarget, Feature, Kernel, MapRef};
use crate::ty::Id;
use crate::verify::run_passes;

/// One store, through one pointer, of a number in each round and at last of an address.
const LEAKS_LATE: &str = "map values array key=4 value=8
    r6 = map_value[values]; r2 = 0; r3 = 0
    again: *(u64 *)(r6 + 0) = r2; r3 += 1; r2 = r3; if r3 < 5 goto again
    r2 = r10; if r3 == 5 goto again
    r0 = 0; exit";

fn with(kernel: &Kernel, capabilities: Capabilities) -> Kernel {
    kernel.with_target(kernel.target().with_capabilities(capabilities))
}

#[test]
fn a_check_on_stored_values_is_never_skipped() {
    let program = program(LEAKS_LATE);
    for (kernel, mode) in
        kernels().flat_map(|it| [Mode::Fast, Mode::Plain, Mode::Audit].map(|mode| (it.clone(), mode)))
    {
        let (unprivileged, analysis) =
            (with(&kernel, Capabilities::BPF), analyse(&program, &kernel).unwrap());
        let verdict = |kernel| {
            explore(&program, kernel, &analysis, &mode.into(), None).result.map_err(|why| why.message())
        };
        assert_eq!(verdict(&kernel), Ok(()));
        assert_eq!(verdict(&unprivileged), Err("R2 leaks addr into map".to_owned()));
    }
}

/// Whether the store, once it has been checked for one number, would be repeated for the same and for another.
fn store_is_repeated(capabilities: Capabilities) -> [bool; 2] {
    let (program, privileged) = (program(LEAKS_LATE), kernels().last().unwrap());
    let (kernel, analysis) = (with(&privileged, capabilities), analyse(&program, &privileged).unwrap());
    let mut search =
        Search::<DataFlow, Components, AnyTarget>::new(&program, &kernel, &analysis, &Options::default());
    let pointer =
        search.values.add(Value::pointer(Kind::MapValue, Pointee::Map { map: MapRef(0), uid: Id::NONE }));
    search.state.top.regs[Reg::R6.index()] = pointer;
    search.state.top.regs[Reg::R2.index()] = ValueId::ZERO;
    search.at.0 = 4;

    let mut rules = Rules::new(&program, &kernel, &analysis, search);
    rules.check(&Decoded::of(&program.insns[rules.view.at().index()])).unwrap();

    let (Search { state, shortcuts, values, .. }, mut repeat) = (&mut rules.view, Repeat::NONE);
    let shape = Shape::new([Reg::R6, Reg::R2], None, Footprint::NONE);
    repeat.meet(shape.operands_in(&state.top));
    repeat.learn(&shape, &shortcuts.record, &state.top, &mut state.trail);
    [ValueId::ZERO, ValueId::UNKNOWN].map(|stored| repeat.applies_to(&shape, (pointer, stored), values))
}

#[test]
fn a_store_is_repeated_for_another_value_only_if_no_check_looked_at_the_first() {
    assert_eq!(store_is_repeated(Capabilities::all()), [true, true]);
    assert_eq!(store_is_repeated(Capabilities::BPF), [true, false]);
}

#[test]
fn a_target_that_is_not_modelled_gets_no_verdict() {
    let program = program("r0 = 0; exit");
    for kernel in kernels() {
        let mixed =
            kernel.target().with(Feature::StaticLiveness, true).with(Feature::ConvergesByComponent, false);
        let outcome = run_passes(&program, &kernel.with_target(mixed), &Options::default());
        assert_eq!(outcome.result.unwrap_err().kind(), "unsupported");
    }
}

/// In a kernel that never cuts a long history, each round of this loop walks back through all the earlier ones.
/// The path that leaves it makes a checkpoint, so the loop itself never makes one.
fn end_of_tight_loop(mode: Mode) -> &'static str {
    let program = program(
        "r8 = 0
        again: r8 += 1; *(u64 *)(r10 - 8) = r1; *(u64 *)(r10 - 16) = r1; *(u64 *)(r10 - 24) = r1
        if r8 == 0 goto out; if r8 == 0 goto out; if r8 == 0 goto out
        r7 = *(u32 *)(r1 + 0); if r7 != 0 goto again
        r0 = 0; if r8 == 0 goto out; out: r0 = 0; exit",
    );
    let kernel = kernels().find(|kernel| *kernel.target() == *DefaultTarget).unwrap();
    let older = (kernel.target().with(Feature::LongHistoryForcesCheckpoints, false))
        .with(Feature::TracesLinkedScalars, true);
    let options = Options { insn_limit: 30_000, ..mode.into() };
    run_passes(&program, &kernel.with_target(older), &options).result.unwrap_err().kind()
}

#[test]
fn a_tight_loop_gets_its_verdict_or_is_given_up() {
    assert_eq!(end_of_tight_loop(Mode::Fast), "too-many-instructions");
    assert_eq!(end_of_tight_loop(Mode::Plain), "unsupported");
}

//! A second search for the engines, because the kernel's own can miss a path.
//!
//! The verdict has to be the kernel's, holes included. Code that runs without checks needs the truth.

use std::sync::OnceLock;

use bpfv_abi::Program;

use super::Findings;
use crate::fault::{Rejection, Result};
use crate::options::Options;
use crate::target::{Kernel, Target};
use crate::{finish, program, search};

/// Made at most once, and only for those who want to run the program.
#[derive(Debug)]
pub(super) struct SecondSearch {
    options: Options,
    found: OnceLock<Result<Findings>>,
}

impl SecondSearch {
    pub fn new(options: &Options) -> SecondSearch {
        SecondSearch {
            options: Options { log_level: None, log_stream: None, ..options.clone() },
            found: OnceLock::new(),
        }
    }

    pub fn findings(&self, program: &Program, kernel: &Kernel) -> Result<&Findings, &Rejection> {
        self.found.get_or_init(|| self.explore(program, kernel)).as_ref()
    }

    fn explore(&self, program: &Program, kernel: &Kernel) -> Result<Findings> {
        let kernel = kernel.with_target(without_holes(kernel.target()));
        let analysis = program::analyse(program, &kernel)?;
        let explored = search::explore(program, &kernel, &analysis, &self.options, None);
        finish::verdict(&explored).map(|()| Findings::of(explored))
    }
}

/// A kernel that never existed: this one without the known holes in its search. It prunes as 6.18 does,
/// whose marks are complete when a loop is left, and takes the best of each release for the rest.
fn without_holes(target: &Target) -> Target {
    use crate::target::Feature::*;
    let sound = [
        AnalysesFlow,
        CallbacksHaveComponents,
        PacketLoadsReturn,
        StaticLiveness,
        ConvergesByComponent,
        CallbacksConvergeOnOwnRounds,
        CallbackExitDropsArguments,
        ComparesIteratorIdentity,
        ComparesIteratorTrust,
        TracksTruePeak,
        PacketLoadMayReturn,
        TailCallMayReturn,
        EarlyReturnsKeepSlots,
        QualifiesMemory,
        BuffersHaveAccess,
        OutputsAreDeclared,
        CallbackResultsArePrecise,
        ComparesPacketEndMarks,
        DoublingUnlinks,
        UnlinkingClearsDistance,
        WalksWholeSegments,
        WidensIterators,
        WalksEndAtEntries,
        ChecksArgumentOffsets,
        DeclaresReleases,
        AllocationSizesArePrecise,
        CommonNumberParsers,
        SlicesEndWithRecords,
    ];
    let unsound = [
        // Whoever runs a program supplies its context, and may put any number where a hook's result is,
        // or null for any argument.
        LsmResultsHaveRanges,
        GivenPointersAreNotNull,
        FlowKeysMoveFreely,
        HelpersKeepSpilledObjects,
        SignExtensionCutsRange,
        SignExtensionKeepsBits,
        StoredConstantsLoseSign,
    ];
    target.with_each(&unsound, |_| false).with_each(&sound, |_| true)
}

#[cfg(test)]
mod tests {
    use crate::target::agreement::kernels;
    use crate::{Options, Release, verify};

    #[test]
    fn what_only_an_old_kernel_lets_a_helper_do_is_not_run() {
        let kernel = kernels().find(|kernel| kernel.release() == Release::V5_10).unwrap();
        let maps = "map text array key=4 value=8 flags=rdonly_prog frozen\nmap ring ringbuf entries=4096\n";
        let writes_constants =
            "r2 = *(u32 *)(r1 + 0); r2 &= 7; r1 = map_value[text]; r3 = 0; call bpf_probe_read_kernel";
        let submits_inside = "r1 = map[ring]; r2 = 16; r3 = 0; call bpf_ringbuf_reserve; if r0 == 0 goto out
            r1 = r0; r1 += 8; r2 = 0; call bpf_ringbuf_submit";
        for body in [writes_constants, submits_inside] {
            let program = bpfv_testkit::program(&format!("{maps}{body}\nout: r0 = 0; exit"));
            let verified = verify(&program, &kernel, &Options::default()).result.unwrap();
            assert!(verified.confirm().is_err(), "{body}");
        }
    }

    #[test]
    fn what_a_kernel_wrongly_believes_of_a_doubled_copy_is_not_relied_on() {
        let kernel = kernels().find(|kernel| kernel.release() == Release::V6_18).unwrap();
        let program = bpfv_testkit::program(
            "call bpf_get_prandom_u32; r6 = r0; r7 = r0; call bpf_get_prandom_u32
            if r7 != 1 goto out; r6 += r6; if r7 == r0 goto out; if r6 == 3 goto out; r0 = r5
            out: r0 = 0; exit",
        );
        assert!(verify(&program, &kernel, &Options::default()).result.unwrap().confirm().is_err());
    }

    #[test]
    fn a_slice_is_not_read_after_its_record_is_submitted() {
        let kernel = kernels().find(|kernel| kernel.release() == Release::V6_12).unwrap();
        let (read, submit) = (
            "if r7 == 0 goto +1; r0 = *(u8 *)(r7 + 0)",
            "r1 = r10; r1 += -16; r2 = 0; call bpf_ringbuf_submit_dynptr",
        );
        for (first, second, runs) in [(read, submit, true), (submit, read, false)] {
            let program = bpfv_testkit::program(&format!(
                "type sched_cls
                map ring ringbuf entries=4096
                r1 = map[ring]; r2 = 64; r3 = 0; r4 = r10; r4 += -16; call bpf_ringbuf_reserve_dynptr
                r1 = r10; r1 += -16; r2 = 0; r3 = 0; r4 = 8; call bpf_dynptr_slice; r7 = r0
                {first}; {second}; r0 = 0; exit"
            ));
            let verified = verify(&program, &kernel, &Options::default()).result.unwrap();
            assert_eq!(verified.confirm().is_ok(), runs);
        }
    }
}

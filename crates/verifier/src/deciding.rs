//! Finds the feature or the build option that makes one kernel accept what another rejects.

use bpfv_abi::Program;

use crate::fault::Rejection;
use crate::options::Options;
use crate::target::{BuildOption, Feature, Kernel, Target};
use crate::verify::run_passes;

/// The processed instructions that one search for a feature may cost.
const BUDGET: u64 = 4_000_000;

/// A feature that alone would make `kernel` accept `program`, if it were as in `other`.
/// There is none if it takes several, or if the search gets too long.
///
/// Kernels differ in hundreds of features, and few have to do with any one rejection. So they are changed by halves, and
/// a half that leaves the rejection as it is gets no closer look.
pub fn deciding_feature(
    program: &Program,
    kernel: &Kernel,
    rejection: &Rejection,
    other: &Target,
) -> Option<Feature> {
    let differing: Vec<Feature> =
        Feature::ALL.iter().copied().filter(|&feature| kernel.has(feature) != other.has(feature)).collect();
    let (mut groups, mut spent) = (vec![&differing[..]], 0);
    while let Some(group) = groups.pop().filter(|_| spent <= BUDGET) {
        let changed = kernel.target().with_each(group, |it| other.has(it));
        let outcome = run_passes(program, &kernel.with_target(changed), &Options::default());
        spent += u64::from(outcome.stats.insns) + program.insns.len() as u64;
        let is_same = |why: &Rejection| (why.kind(), why.insn()) == (rejection.kind(), rejection.insn());
        match (group, &outcome.result) {
            (&[feature], Ok(_)) => return Some(feature),
            ([] | [_], _) => {}
            (_, Err(why)) if is_same(why) => {}
            _ => {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
            }
        }
    }
    None
}

impl Kernel {
    /// The lines that its configuration lacks, and that would let programs do more.
    pub fn lacking_options(&self) -> Vec<&'static str> {
        let lacking = BuildOption::PERMISSIVE.into_iter().filter(|&option| !self.is_built_with(option));
        lacking.map(BuildOption::line).collect()
    }
}

/// The line of a configuration that `kernel` lacks, if with it `rejection` would not have come.
pub fn deciding_option(program: &Program, kernel: &Kernel, rejection: &Rejection) -> Option<&'static str> {
    let mut lacking = BuildOption::PERMISSIVE.into_iter().filter(|&option| !kernel.is_built_with(option));
    let fares_otherwise = |&option: &BuildOption| {
        let other =
            run_passes(program, &kernel.with_options(&[option.line()]), &Options::default()).result.err();
        other.is_none_or(|other| other.message() != rejection.message())
    };
    // Options decide only what a program may attach to and call.
    let may_be_decided =
        rejection.is_verdict() && (rejection.insn().is_none() || rejection.kind() == "helper-not-available");
    may_be_decided.then(|| lacking.find(fares_otherwise))?.map(BuildOption::line)
}

//! Withholds a verdict that rests on something that is not known of the kernel.

use bpfv_abi::{AttachTarget, MapType, Program, ProgramType};
use bpfv_btf::Kind;
use bpfv_isa::{Callee, Imm64, Op, decode_all};

use crate::fault::{LoadFault, Rejection};
use crate::options::{Options, Stats};
use crate::target::helpers::Helper;
use crate::target::{Age, Effect, Feature, Kernel, Release, Rulebook};
use crate::verify::{Outcome, run_passes};

/// From this count on, a rule that only changes the order or the pruning of paths may carry a program past the limit.
const NEAR_THE_LIMIT: u32 = Stats::INSN_LIMIT / 16;
/// Up to this count, nobody notices ten more searches.
const SHORT_SEARCH: u32 = 1000;

pub(crate) fn verify(program: &Program, kernel: &Kernel, rulebook: &Rulebook, options: &Options) -> Outcome {
    let refused = |why: Rejection| Outcome { result: Err(why), stats: Stats::default(), log: String::new() };
    let withheld = |why: String| refused(Rejection::unsupported(why));
    let (settings, held) = (rulebook.settings(), kernel.target().capabilities());
    if rulebook.age() == Age::TooOld {
        return withheld(format!("this kernel's verifier is older than that of Linux {}", Release::V5_10));
    } else if settings.refuses_unprivileged && !held.may_be_complex() {
        let lacking = "CAP_BPF, since kernel.unprivileged_bpf_disabled is set".into();
        return refused(LoadFault::NeedsCapability { program_type: program.program_type, lacking }.into());
    } else if settings.interprets && may_need_jit(program) {
        return withheld(
            "functions, kfuncs and arenas on a system whose net.core.bpf_jit_enable is 0".into(),
        );
    } else if !rulebook.has_types()
        && let Some(need) = need_for_types(program)
    {
        return withheld(format!("the program {need}, and {}", Rulebook::lack_of_types(kernel.release())));
    }
    let outcome = run_passes(program, kernel, options);
    let was_explored = outcome.stats.insns > 0;
    if settings.ignores_speculation && !held.may_leak_pointers() && outcome.result.is_err() && was_explored {
        return withheld(
            "a load without CAP_PERFMON that fails with mitigations, on a system that has them off".into(),
        );
    }
    let Some(rule) = deciding_rule(program, kernel, rulebook, &outcome, options) else { return outcome };
    let advice = match rulebook.is_probed() {
        true => "no probe of `bpfv kernel capture --probe` could settle it",
        false => "`bpfv kernel capture --probe` on that kernel settles such rules",
    };
    let (name, meaning) = (rule.name(), rule.meaning());
    withheld(format!(
        "the verdict depends on the rule {name}, which this kernel may or may not have; {advice}. The rule: {meaning}"
    ))
}

/// An undecided rule that, with some others, would turn the verdict.
///
/// Most rules move verdicts one way only, so one more run, with each set against the verdict, stands for every combination.
/// Rarely, one of them undoes what another does, or moves a verdict the other way. So a short search is also run with
/// the rules apart.
fn deciding_rule(
    program: &Program,
    kernel: &Kernel,
    rulebook: &Rulebook,
    outcome: &Outcome,
    options: &Options,
) -> Option<Feature> {
    let verdict = |outcome: &Outcome| {
        outcome.result.as_ref().map_or_else(|why| why.is_verdict().then_some(false), |_| Some(true))
    };
    let is_accepted = verdict(outcome)?;
    let quiet = Options { log_level: None, log_stream: None, ..options.clone() };
    let turns = |rules: &[Feature]| {
        let target = kernel.target().with_each(rules, |rule| !kernel.has(rule));
        !rules.is_empty()
            && verdict(&run_passes(program, &kernel.with_target(target), &quiet)) != Some(is_accepted)
    };
    let (adverse, others): (Vec<_>, Vec<_>) =
        rulebook.undecided().partition(|&rule| match Effect::of(rule) {
            Effect::Stricter => kernel.has(rule) != is_accepted,
            Effect::Laxer => kernel.has(rule) == is_accepted,
            Effect::Either => true,
        });
    let is_short = outcome.stats.insns.max(program.insns.len() as u32) <= SHORT_SEARCH;
    let suspects = match turns(&adverse) {
        true => adverse,
        false if outcome.stats.insns >= NEAR_THE_LIMIT && turns(&others) => others,
        false if is_short => parting_groups(rulebook.undecided()).find(|group| turns(group))?,
        false => return None,
    };
    let lengths: Vec<usize> = (1..suspects.len()).collect();
    Some(suspects[lengths.partition_point(|&len| !turns(&suspects[..len]))])
}

/// Some ten groups of these rules, such that for any two rules one group has the first and not the second.
fn parting_groups(rules: impl Iterator<Item = Feature>) -> impl Iterator<Item = Vec<Feature>> {
    // Of two numbers with equally many bits, each has one that the other lacks.
    let memberships = (0..u16::MAX).filter(|groups| groups.count_ones() == 4);
    let members: Vec<(Feature, u16)> = rules.zip(memberships).collect();
    (0..u16::BITS)
        .map(move |group| members.iter().filter(|it| it.1 >> group & 1 == 1).map(|it| it.0).collect())
}

/// Whether the kernel's interpreter might refuse what its JIT takes.
fn may_need_jit(program: &Program) -> bool {
    program.insns.iter().any(|insn| insn.is_subprog_call() || insn.is_kfunc_call())
        || decode_all(&program.insns)
            .any(|(_, op)| matches!(op, Ok(Op::LoadImm64 { value: Imm64::Func(_), .. })))
        || program.maps.iter().any(|map| matches!(map.map_type, MapType::Arena | MapType::InsnArray))
}

/// What in a program only its kernel's own types can judge.
fn need_for_types(program: &Program) -> Option<&'static str> {
    match &program.attach_target {
        AttachTarget::Kernel(_) | AttachTarget::StructOps { .. } => {
            return Some("attaches to a function or a type of the kernel");
        }
        AttachTarget::Program { program, .. } if need_for_types(program).is_some() => {
            return need_for_types(program);
        }
        _ if program.program_type == ProgramType::Netfilter => {
            return Some("has a context of the kernel's own types");
        }
        _ => {}
    }
    let names_kernel_type = |ty: bpfv_btf::Type<'_>| match ty.kind() {
        Kind::TypeTag => ty.name().contains("kptr"),
        Kind::DeclTag => ty.name().ends_with("trusted"),
        _ => false,
    };
    let has_kptrs = program.btf.iter().flat_map(|btf| btf.own_types()).any(names_kernel_type);
    let of_instruction = decode_all(&program.insns).find_map(|(_, op)| match op.ok()? {
        Op::Call(Callee::Kfunc { .. }) => Some("calls a kfunc"),
        Op::LoadImm64 { value: Imm64::Symbol { .. }, .. } => Some("uses a variable of the kernel"),
        Op::Call(Callee::Helper(id)) if Helper::from_id(id).is_some_and(Helper::gives_kernel_object) => {
            Some("gets a typed pointer from a helper")
        }
        _ => None,
    });
    of_instruction.or(has_kptrs.then_some("comes with types that hold kernel pointers"))
}

//! Programs that use up a budget, of instructions, of branches or of stack, and loops that never end.

use std::collections::BTreeMap;

use bpfv_abi::Home;
use bpfv_isa::{AluOp, InsnIdx, Op, Operand, Reg};

use super::Anchor;
use super::case::Case;
use super::path::written;
use super::words::bytes;
use crate::fault::{Fault, PathFault, Rejection};
use crate::options::Options;
use crate::report::profile::{Location, Loop, Obstacle, Profile, Sample, profile, profile_with};
use crate::state::Kind;

/// A loop is to blame if at least one in this many processed instructions lies within it.
const TELLING_SHARE: u32 = 4;

pub(super) fn is_budget(fault: &Fault) -> bool {
    use PathFault::*;
    matches!(fault, Fault::Path(TooManyInstructions(_) | TooManyBranches(_) | TooManyBranchesForCallback(_)))
}

/// The options with which another search gives up where the rejected one did.
pub(super) fn options_behind(rejection: &Rejection) -> Options {
    match *rejection.cause() {
        Fault::Path(PathFault::TooManyInstructions(count)) => {
            Options { insn_limit: count.saturating_sub(1), ..Options::default() }
        }
        _ => Options::default(),
    }
}

impl Case<'_, '_> {
    pub fn over_budget(&mut self) -> Option<()> {
        let profile = profile_with(self.program, self.kernel, &options_behind(self.rejection));
        self.found.at = profile.last;
        let is_branches = !matches!(self.rejection.cause(), Fault::Path(PathFault::TooManyInstructions(_)));
        self.label(if is_branches {
            "too many branches wait to be explored"
        } else {
            "the verifier gives up here"
        });
        // Of nested loops that are all to blame, the innermost has the least work.
        let loops = profile.loops.iter().filter(|it| it.insns >= profile.stats.insns / TELLING_SHARE);
        let Some(hot) = loops.min_by_key(|it| (it.insns, it.entries.wrapping_neg())) else {
            return self.many_paths(&profile);
        };
        let share = u64::from(hot.insns) * 100 / u64::from(profile.stats.insns.max(1));
        let times =
            if hot.entries > 1 { format!(", and is entered {} times", hot.entries) } else { String::new() };
        let text = format!("this loop takes {share}% of the work in {} rounds{times}", hot.rounds);
        self.note_on(Anchor::Insn(hot.control), text);
        if hot.can_converge {
            self.diverging_loop(&profile, hot)
        } else if hot.entries > 1 {
            self.repeated_loop(&profile, hot)
        } else {
            self.note_loop_limit(&profile, hot);
            self.help(
                "the verifier walks every round of this loop; give it a small constant limit, or use \
                 bpf_loop() or bpf_for(), whose body is verified only until nothing new is learnt",
            )
        }
    }

    /// No loop of the program's own takes the work.
    fn many_paths(&mut self, profile: &Profile) -> Option<()> {
        let worst = profile.obstacles.first()?;
        let (name, variable) = (self.obstacle_name(worst), worst.variable(self.variables));
        self.note_on(
            Anchor::Insn(worst.at),
            format!("{} paths arrive here that differ in {name}", worst.misses),
        );
        let calls_back = |&at: &InsnIdx| self.callee_start(at).is_none() && self.callee_at(at).is_some();
        let is_called_back = |sample: &&Sample| profile.calls(sample).iter().any(calls_back);
        let writes_to_caller = |sample: &&Sample| matches!(self.op_at(sample.at), Some(Op::Store { base, .. }) if base != Reg::FP);
        let store =
            profile.samples.iter().filter(is_called_back).filter(writes_to_caller).max_by_key(|it| it.insns);
        if let (Some(store), Location::Stack(_)) = (store.map(|it| it.at), worst.location) {
            self.note_on(
                Anchor::Insn(store),
                format!("the callback changes {name}, so no two rounds look alike"),
            );
            self.help(format!(
                "the verifier tracks {name} exactly, because it is tested or used as an index; keep it in a map or a \
                 global, or use the helper's own index or result in its place"
            ));
        } else {
            self.note_busiest_function(profile);
        }
        self.note_on(Anchor::Local(variable?), format!("{name} is tracked exactly"))
    }

    /// A static function that takes much of the work, because several chains of calls walk it.
    fn note_busiest_function(&mut self, profile: &Profile) -> Option<()> {
        let mut work: BTreeMap<InsnIdx, u32> = BTreeMap::new();
        for sample in &profile.samples {
            for start in profile.calls(sample).iter().filter_map(|&call| self.callee_start(call)) {
                *work.entry(start).or_default() += sample.insns;
            }
        }
        let (start, insns) = work
            .into_iter()
            .max_by_key(|it| it.1)
            .filter(|it| it.1 >= profile.stats.insns / TELLING_SHARE)?;
        let (function, share) =
            (self.function(start), u64::from(insns) * 100 / u64::from(profile.stats.insns.max(1)));
        self.note_on(
            Anchor::Function(start),
            format!("{function} is static, and takes {}% of the work", share.min(100)),
        );
        self.help(format!(
            "make {function} a global function (__noinline, and not static), which is verified only once"
        ))
    }

    /// The instruction before a loop that sets the register which its test compares with.
    fn note_loop_limit(&mut self, profile: &Profile, hot: &Loop) -> Option<()> {
        let Op::Branch { dst, src: Operand::Reg(src), .. } = self.op_at(hot.control)? else { return None };
        let function = self.analysis.subprogs[self.analysis.subprogs.containing(hot.head)].insns();
        let is_inside = |at| profile.loops_at(at).any(|it| it.head == hot.head);
        let (code, writes) =
            (|| function.clone().map(InsnIdx::new), |at, reg| written(self.op_at(at)) == Some(reg));
        let limit = [src, dst].into_iter().find(|&reg| !code().any(|at| writes(at, reg) && is_inside(at)))?;
        let set = code().rfind(|&at| at < hot.head && writes(at, limit))?;
        let variable = Location::Register(limit).variable((self.variables)(hot.control));
        let name = variable.as_ref().map_or("its limit".into(), |it| format!("its limit `{}`", it.name));
        self.note_on(Anchor::Insn(set), format!("{name} is set here"));
        self.note_on(Anchor::Local(variable?), "nothing keeps it small")
    }

    fn obstacle_name(&self, obstacle: &Obstacle) -> String {
        obstacle
            .variable(self.variables)
            .map_or(format!("the value in {}", obstacle.location), |it| format!("`{}`", it.name))
    }

    /// A loop that is meant to be verified in a few rounds, and is not.
    fn diverging_loop(&mut self, profile: &Profile, hot: &Loop) -> Option<()> {
        let inside =
            || profile.obstacles.iter().filter(|it| profile.loops_at(it.at).any(|it| it.head == hot.head));
        let worst = inside().find(|it| it.at == hot.control).or_else(|| inside().next())?;
        let name = self.obstacle_name(worst);
        let anchor = worst.variable(self.variables).map_or(Anchor::Insn(worst.at), Anchor::Local);
        self.note_on(anchor, format!("{name} is tracked exactly, so each round is a new state"));
        let is_inside = |at| profile.loops_at(at).any(|it| it.head == hot.head);
        let counts = |&at: &InsnIdx| matches!(self.op_at(at), Some(Op::Alu { op: AluOp::Add, dst, .. }) if Location::Register(dst) == worst.location);
        if let Some(step) = profile.samples.iter().map(|it| it.at).filter(|&at| is_inside(at)).find(counts) {
            self.note_on(Anchor::Insn(step), "it counts here");
        }
        self.help(format!(
            "the loop cannot converge while {name} counts along; use the loop's own variable in its \
             place, or start {name} from a value that the verifier does not know, such as a global that is 0"
        ))
    }

    /// A loop that is walked again for each way of getting to it.
    fn repeated_loop(&mut self, profile: &Profile, hot: &Loop) -> Option<()> {
        let is_inside = |at| profile.loops_at(at).any(|it| it.head == hot.head);
        let sample = profile.samples.iter().filter(|it| is_inside(it.at)).max_by_key(|it| it.insns)?;
        // Each static call on the way here, and each loop around any of them, multiplies the work.
        let mut innermost = None;
        if let Some(outer) = profile.loops_at(hot.head).nth(1) {
            self.note_on(Anchor::Insn(outer.control), "it is walked again in each round of this loop");
        }
        for &call in profile.calls(sample).iter().rev() {
            let Some(start) = self.callee_start(call) else { continue };
            let callee = innermost.get_or_insert_with(|| self.call_at(call)).clone();
            self.note_on(
                Anchor::Insn(call),
                format!("{} is static, so it is walked again at each call", self.call_at(call)),
            );
            self.note_on(Anchor::Function(start), format!("{} is declared here", self.call_at(call)));
            if let Some(outer) = profile.loops_at(call).next() {
                self.note_on(
                    Anchor::Insn(outer.control),
                    "the call is walked again in each round of this loop",
                );
            }
            self.help(format!(
                "make {callee} a global function (__noinline, and not static), which is verified only once"
            ));
        }
        if innermost.is_some() {
            return Some(());
        } else if profile.loops_at(hot.head).nth(1).is_none()
            && let Some(earlier) =
                profile.loops.iter().rfind(|it| it.head < hot.head && it.rounds >= hot.entries)
        {
            self.note_on(Anchor::Insn(earlier.control), "it is walked again for each way out of this loop");
        }
        self.help(
            "move the loop into a global function (__noinline, and not static), which is verified only \
             once, or into a bpf_loop() callback",
        )
    }

    pub fn infinite_loop(&mut self, head: InsnIdx) -> Option<()> {
        self.label("the loop comes back here, and nothing that the verifier tracks has changed");
        let (path, start) = (self.path, self.path.steps.iter().rposition(|step| step.at == head)?);
        let (test, counter) = path.tests().take_while(|test| test.step >= start).find_map(|test| {
            let operand = test.operands().find(|&operand| path.value(operand).as_const().is_none())?;
            Some((test.step, path.history(operand, test.step)))
        })?;
        let (_, how) = self.origin(&counter)?;
        let name = self.name(&counter, counter.origin(), "the tested value");
        self.note(test, format!("{name} {how}, and is unknown in every round"));
        let (memory, _) = path.loaded_from(counter.root())?;
        if path.value(memory).kind() != Kind::MapValue {
            return None;
        }
        self.help(
            "the verifier does not track what maps and globals hold; count the rounds in a local variable",
        )
    }

    pub fn stack_too_large(&mut self) -> Option<()> {
        let chain = profile(self.program, self.kernel).deepest_chain;
        for (index, frame) in chain.iter().enumerate() {
            if frame.bytes == 0 {
                continue;
            }
            let function = self.function(frame.start);
            let is_failing = Some(frame.start) == self.rejection.insn();
            let text = format!("{function} uses {} of stack", bytes(frame.bytes));
            if is_failing {
                self.label(text);
            } else {
                let call = chain.get(index + 1).and_then(|callee| callee.callsite);
                self.note_on(
                    call.map_or(Anchor::Function(frame.start), Anchor::Insn),
                    text + " during this call",
                );
            }
            self.note_largest_local(frame.start);
            if is_failing {
                break;
            }
        }
        Some(())
    }

    /// Points at the largest variable on the stack of the function that holds an instruction.
    pub fn note_largest_local(&mut self, at: InsnIdx) -> Option<()> {
        /// Variables of inner scopes show only at some instructions, so this many are tried.
        const SAMPLES: usize = 32;
        /// Moving a variable smaller than this is not worth suggesting.
        const LARGE: u32 = 32;
        let code = self.analysis.subprogs[self.analysis.subprogs.containing(at)].insns();
        let places = code.clone().step_by(code.len().div_ceil(SAMPLES).max(1));
        let locals =
            places.flat_map(|at| (self.variables)(InsnIdx::new(at))).filter_map(|it| match it.home {
                Home::Stack { size: size @ LARGE.., .. } => Some((size, it)),
                _ => None,
            });
        let (size, largest) = locals.max_by_key(|(size, _)| *size)?;
        self.note_on(Anchor::Local(largest.clone()), format!("`{}` takes {}", largest.name, bytes(size)))
    }
}

#[cfg(test)]
mod tests {
    use crate::explain::explain;
    use crate::target::agreement::kernels;
    use crate::{Options, verify};

    #[test]
    fn a_search_is_explained_as_far_as_it_went() {
        let kernel = kernels().last().unwrap();
        let program = bpfv_testkit::program("r0 = 0; again: r0 += 1; if r0 < 5000 goto again; exit");
        let rejection =
            verify(&program, &kernel, &Options { insn_limit: 200, ..Options::default() }).result.unwrap_err();
        let found = explain(&program, &kernel, &rejection, &|_| Vec::new());
        assert!(found.notes.iter().any(|note| note.text.contains(" in 100 rounds")), "{found:?}");
    }
}

//! An object made ready for one kernel, and the way from each of its programs to a report.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bpfv_abi::{MapType, Program};
use bpfv_loader::{Entry, Environment, LinkOptions, Linked, Linker, Loader, Object, Settings};
use bpfv_verifier::profile::{Profile, profile};
use bpfv_verifier::{Claim, Options, Outcome, TypesRefusal, Verified, deciding_feature};

use crate::admission::{self, Admission, Obstacle};
use crate::{Failure, Kernel, Report, Sources, Unverified, Verdict, explain, hooks};

/// How to verify.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    /// The verifier's options.
    pub options: Options,
    /// How many more times to verify in full, to find the fastest.
    pub repeats: u32,
    /// Gives a rejection only its kind and message. Explaining it costs another verification.
    pub skip_explanation: bool,
    /// Also finds what an acceptance leaves open: code that no path reached, and a hook that the kernel lacks.
    pub find_gaps: bool,
}

/// An object whose maps and types have been offered to one kernel. Threads can share it.
pub struct Prepared {
    linker: Linker,
    kernel: Kernel,
    sources: Arc<Sources>,
    admission: Admission,
    /// The same under cilium/ebpf, if the object does not show which loader it is for.
    alternative: OnceLock<Option<Box<Prepared>>>,
}

impl Prepared {
    /// Applies `settings` to the object's maps, and offers them to `kernel` as the object's loader would.
    pub fn new(
        object: Arc<Object>,
        kernel: &Kernel,
        settings: &Settings,
    ) -> Result<Prepared, bpfv_loader::Error> {
        Prepared::admitted(object, kernel, settings, Admission::by_loader)
    }

    /// The same object for another kernel, with the debug information and source files that this one reads.
    pub fn for_kernel(&self, kernel: &Kernel) -> Result<Prepared, bpfv_loader::Error> {
        let other = Prepared::new(self.linker.object().clone(), kernel, self.linker.settings())?;
        Ok(Prepared { sources: self.sources.clone(), ..other })
    }

    /// The same for an object that only bpfv is to load, whatever another loader would refuse.
    pub fn for_tracer(
        object: Arc<Object>,
        kernel: &Kernel,
        settings: &Settings,
    ) -> Result<Prepared, bpfv_loader::Error> {
        Prepared::admitted(object, kernel, settings, Admission::by_bpfv)
    }

    fn admitted(
        object: Arc<Object>,
        kernel: &Kernel,
        settings: &Settings,
        admit: fn(&Linker, &bpfv_verifier::Kernel) -> Admission,
    ) -> Result<Prepared, bpfv_loader::Error> {
        let linker = Linker::new(object.clone(), kernel.environment().clone(), settings)?;
        Ok(Prepared {
            admission: admit(&linker, kernel.rules()),
            linker,
            kernel: kernel.clone(),
            sources: Sources::new(object).into(),
            alternative: OnceLock::new(),
        })
    }

    /// What was taken for granted because only the application, or the machine, can settle it.
    pub fn assumptions(&self) -> &[String] {
        &self.admission.assumptions
    }

    /// What goes wrong without stopping the load.
    pub fn warnings(&self) -> Vec<String> {
        let loader = self.linker.object().loader().title();
        let warning = |refusal| {
            format!("the kernel refuses the object's BTF, so {loader} goes on without it: {refusal}")
        };
        let Environment { types, sees_modules, .. } = self.kernel.environment();
        let blind = (!sees_modules && !types.modules().is_empty())
            .then(|| format!("without CAP_SYS_ADMIN, {loader} cannot open the types of modules"));
        self.dropped_types()
            .map(warning)
            .into_iter()
            .chain(blind)
            .chain(explain::architecture::mismatch(self))
            .chain(self.kernel.warning())
            .collect()
    }

    pub(crate) fn dropped_types(&self) -> Option<&TypesRefusal> {
        self.admission.dropped_types.as_ref()
    }

    /// The object's maps and programs.
    pub fn linker(&self) -> &Linker {
        &self.linker
    }

    /// The kernel.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The object's debug information and source files.
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// Links and verifies one of the object's programs.
    pub fn report(&self, entry: &Entry, link: &LinkOptions, how: &Verification) -> Report {
        let linked = match &self.admission.fatal {
            Some(fatal) => Err(fatal.clone()),
            None => self.linker.link(entry, link).map_err(Obstacle::from),
        };
        let mut report = match linked {
            Ok(linked) => self.verify(&linked, how).0,
            Err(obstacle) => obstacle.report(self.sources_for(how)).into(),
        };
        if how.find_gaps {
            report.missing_hook = hooks::missing(self, entry, link);
        }
        if let Some(failure) = &mut report.failure {
            if failure.kind == "missing-in-kernel" {
                explain::architecture::blame(self, failure);
            }
            let is_the_loaders = failure.verdict == Verdict::Unloaded || self.dropped_types().is_some();
            if self.admission.fatal.is_none() && self.linker.skips(entry, link) {
                failure.kind = Failure::SKIPPED;
                failure.message += ", so it is left out";
            } else if is_the_loaders
                && self.kernel.environment().lack_of_types.is_none()
                && self.loads_otherwise(entry, link)
            {
                failure.message += "\nlibbpf does not load this, but cilium/ebpf does: if that is its loader, give --loader go, or put `loader = \"go\"` in bpfv.toml";
            }
        }
        report
    }

    fn sources_for(&self, how: &Verification) -> Option<&Sources> {
        (!how.skip_explanation).then_some(&*self.sources)
    }

    /// Whether the object was only taken for libbpf's, and cilium/ebpf would load the program.
    fn loads_otherwise(&self, entry: &Entry, link: &LinkOptions) -> bool {
        let other = self.alternative.get_or_init(|| {
            let other = Prepared::new(
                self.linker.object().alternative()?.into(),
                &self.kernel,
                self.linker.settings(),
            )
            .ok()?;
            other.admission.check_together(&other.linker, self.kernel.rules(), &[], true).ok()?;
            Some(other.into())
        });
        let how = Verification { skip_explanation: true, ..Verification::default() };
        other.as_ref().is_some_and(|other| {
            let same = other.linker.object().program_like(entry);
            same.is_some_and(|entry| other.report(entry, link, &how).verdict() == Verdict::Accept)
        })
    }

    /// Why these programs do not load together, if it is no one program's failure. `reports` are theirs.
    pub fn together<'a>(
        &self,
        reports: impl IntoIterator<Item = (&'a Entry, &'a Report)>,
    ) -> Option<Failure> {
        let (object, reports) = (self.linker.object(), Vec::from_iter(reports));
        let is_whole = reports.len() == object.programs().len();
        // libbpf leaves an optional program to the application, unless it is the one that was asked about.
        let is_loaded =
            |entry: &Entry| !(is_whole && entry.is_optional() && object.loader() == Loader::Libbpf);
        let accepted: Vec<(&Entry, &Claim)> = reports
            .iter()
            .filter(|(entry, _)| is_loaded(entry))
            .filter_map(|&(entry, report)| Some((entry, report.claim.as_deref()?)))
            .collect();
        let checked =
            self.admission.fatal.is_none().then(|| {
                self.admission.check_together(&self.linker, self.kernel.rules(), &accepted, is_whole)
            });
        Some(checked?.err()?.report(Some(&self.sources)))
    }

    fn admit(&self, linked: &Linked) -> Result<(), Obstacle> {
        self.admission
            .fatal
            .clone()
            .map_or_else(|| self.admission.check_program(linked, &self.linker, self.kernel.rules()), Err)
    }

    /// Verifies a linked program. The proof comes with the report if it was accepted.
    pub fn verify(&self, linked: &Linked, how: &Verification) -> (Report, Option<Verified>) {
        if let Err(obstacle) = self.admit(linked) {
            return (obstacle.report(self.sources_for(how)).into(), None);
        }
        let program = self.as_loaded(&linked.program);
        let (mut outcome, mut duration) = self.timed(&program, &how.options);
        for _ in 0..how.repeats {
            let (again, time) = self.timed(&program, &how.options);
            (outcome, duration) = (again, duration.min(time));
        }
        let Outcome { result, stats, log, .. } = outcome;
        let failure = result.as_ref().err().map(|rejection| match how.skip_explanation {
            true => Failure::from(rejection),
            false => for_missing_map(linked, explain::explain(self, linked, rejection)),
        });
        let holds_programs = |def: &bpfv_abi::MapDef| {
            matches!(def.map_type, MapType::ProgArray | MapType::Devmap | MapType::Cpumap)
        };
        let may_share = result.is_ok() && program.maps.iter().any(holds_programs);
        let claim = may_share.then(|| Claim::of(&program, self.kernel.rules()).into());
        let verified = result.ok();
        let explored = verified.as_ref().filter(|_| how.find_gaps).map(Verified::explored);
        let unverified = explored.map(|facts| Unverified::find(self.linker.object(), &program, facts));
        (Report { stats, duration, failure, log, claim, unverified, missing_hook: None }, verified)
    }

    /// Why this kernel rejects a program that `other` accepts, in words such as `lacks the helper bpf_loop`.
    pub fn shortfall(&self, entry: &Entry, link: &LinkOptions, other: &Kernel) -> Option<String> {
        let linked = self.linker.link(entry, link).ok()?;
        let (program, kernel) = (self.as_loaded(&linked.program), self.kernel.rules());
        let rejection = bpfv_verifier::verify(&program, kernel, &Options::default()).result.err()?;
        let at = rejection.insn().map(|at| at.0);
        if let Some(poison) = linked.poisoned.iter().find(|poison| Some(poison.insn) == at) {
            return Some(
                poison
                    .lacking()
                    .map_or_else(|| format!("differs: {}", poison.reason), |it| format!("lacks {it}")),
            );
        }
        rejection.lacking().map(|what| format!("lacks {what}")).or_else(|| {
            let feature = deciding_feature(&program, kernel, &rejection, other.rules().target())?;
            let (verb, meaning) = (if kernel.has(feature) { "has" } else { "lacks" }, feature.meaning());
            Some(format!("{verb} the rule {} ({})", feature.name(), meaning.trim_end_matches('.')))
        })
    }

    /// Accounts for the work of verifying a linked program, unless it gets no verdict.
    pub fn profile(&self, linked: &Linked) -> Result<Profile, Failure> {
        self.admit(linked).map_err(|obstacle| obstacle.report(None))?;
        let profile = profile(&self.as_loaded(&linked.program), self.kernel.rules());
        match profile.rejection.as_ref().filter(|rejection| !rejection.is_verdict()) {
            Some(refusal) => Err(Failure::unloaded(refusal.kind(), refusal)),
            None => Ok(profile),
        }
    }

    /// The program as the kernel gets it in the end.
    pub fn as_loaded<'a>(&self, program: &'a Program) -> Cow<'a, Program> {
        if self.dropped_types().is_none() {
            return Cow::Borrowed(program);
        }
        let maps = program.maps.iter().map(admission::untyped).collect();
        Cow::Owned(Program {
            btf: None,
            func_info: Vec::new(),
            line_info: Arc::default(),
            maps,
            ..program.clone()
        })
    }

    fn timed(&self, program: &Program, options: &Options) -> (Outcome, Duration) {
        // wasm32 has no clock.
        let start = cfg!(not(target_arch = "wasm32")).then(Instant::now);
        let outcome = bpfv_verifier::verify(program, self.kernel.rules(), options);
        (outcome, start.map(|start| start.elapsed()).unwrap_or_default())
    }
}

/// Replaces the advice if what failed stands for a map that is not created.
fn for_missing_map(linked: &Linked, mut failure: Failure) -> Failure {
    let at = failure.insn.as_ref().map(|insn| insn.0);
    if linked.poisoned.iter().any(|poison| Some(poison.insn) == at && poison.is_for_map()) {
        let help =
            "create the map, guard this code with a constant that is then false, or leave the program out";
        failure.help = Some(help.into());
    }
    failure
}

impl Kernel {
    /// Its caveat, as a warning that names it.
    pub fn warning(&self) -> Option<String> {
        self.caveat().map(|caveat| format!("kernel {}: {caveat}", self.name()))
    }
}

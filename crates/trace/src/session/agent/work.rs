//! What each task attaches to the files that a program loads.

use std::ops::Range;
use std::sync::Arc;

use bpfv_trampoline::Link;

use super::Line;
use crate::leaks::{self, Finder};
use crate::process::Sought;
use crate::profile::{self, Profile};
use crate::program::{Machine, Plan};
use crate::session::Task;
use crate::session::protocol::Coverage;
use crate::shared::Memory;
use crate::{Attachment, Error, Metadata, Process, Programs, Selection};

pub(super) struct Work {
    pub kind: Kind,
    /// The patterns that are not any one program's.
    patterns: Vec<Sought>,
    /// Whether the process was running before.
    pub is_late: bool,
}

pub(super) enum Kind {
    Profile(Profile),
    Object(Box<Programs>, Plan),
    /// The finder goes on the allocators that a program starts with.
    Leaks(Machine, Option<Arc<Finder>>),
}

/// What is attached to some files, until this is dropped.
#[derive(Default)]
pub(super) struct Hooks {
    links: Vec<Link>,
    attachments: Vec<Attachment>,
}

impl Hooks {
    /// Notes that the module at `span` has been unloaded.
    pub fn forget(&mut self, span: &Range<usize>) {
        self.attachments.iter_mut().for_each(|attachment| attachment.forget(span));
    }
}

/// Those of `sought` that `process` has something for, which `coverage` is told.
fn narrow(process: &Process, sought: &[Sought], coverage: &mut Coverage) -> Vec<Sought> {
    let matched: Vec<_> = sought.iter().filter(|sought| process.has(sought)).cloned().collect();
    coverage.matched.extend(matched.iter().cloned());
    matched
}

impl Work {
    pub fn new(line: &Line, memory: Memory, is_late: bool) -> Result<Self, Error> {
        let (request, common) = (&line.briefing.request, &line.common);
        let mut patterns = &request.selection.patterns[..];
        let kind = match &request.task {
            Task::Profile { timeline } => {
                let profile = common.profile(memory, request, *timeline)?;
                profile.ledger.end_calls_of(std::process::id());
                Kind::Profile(profile)
            }
            Task::Object(object) => {
                let programs = object.open(common.setup(memory, request, true))?;
                let plan = programs.plan(&object.choice, std::mem::take(&mut patterns))?;
                Kind::Object(programs.into(), plan)
            }
            Task::Leaks { max_blocks, .. } => Kind::Leaks(
                leaks::machine(*max_blocks, common.setup(memory.part(line.program), request, true))?,
                None,
            ),
        };
        Ok(Self { kind, patterns: patterns.iter().cloned().map(Sought::Functions).collect(), is_late })
    }

    /// Every pattern.
    pub fn sought(&self) -> Vec<Sought> {
        match &self.kind {
            Kind::Object(_, plan) => plan.sought().cloned().collect(),
            Kind::Profile(_) | Kind::Leaks(..) => self.patterns.clone(),
        }
    }

    pub fn attach(&mut self, process: &Process, line: &Line, coverage: &mut Coverage) -> Hooks {
        let (asked, mut hooks) = (&line.briefing.request.selection, Hooks::default());
        let patterns =
            narrow(process, &self.patterns, coverage).iter().map(|it| it.text().to_owned()).collect();
        let selection = Selection { patterns, ..asked.clone() };
        let outcome = match &mut self.kind {
            Kind::Profile(_) if selection.patterns.is_empty() && !asked.patterns.is_empty() => Ok(()),
            Kind::Profile(profile) => hooks.add_profile(process, profile, selection, coverage),
            Kind::Object(programs, plan) => {
                // SAFETY: the user has asked for these programs to change this process.
                let selection = unsafe { selection.modifying_results() };
                let first = plan.programs.first().map(|(_, targets)| targets);
                if plan.programs.iter().any(|(_, targets)| Some(targets) != first) {
                    process.expect_several_links();
                }
                for (name, targets) in &plan.programs {
                    let outcome = hooks.add_program(process, (programs, name), targets, &selection, coverage);
                    coverage.errors.extend(outcome.err());
                }
                Ok(())
            }
            Kind::Leaks(machine, finder) => {
                if finder.is_none() && process.executable().is_some() {
                    let child_allocated = line.common.child_allocated.clone();
                    match leaks::attach(
                        process,
                        machine,
                        child_allocated,
                        self.is_late,
                        &mut coverage.skipped,
                    ) {
                        Ok((attached, links)) => (*finder, hooks.links) = (Some(attached), links),
                        Err(error) => coverage.errors.push(error),
                    }
                }
                hooks.add_records(process, &selection, coverage)
            }
        };
        coverage.errors.extend(outcome.err());
        hooks
    }
}

impl Hooks {
    fn add_profile(
        &mut self,
        process: &Process,
        profile: &Profile,
        mut selection: Selection,
        coverage: &mut Coverage,
    ) -> Result<(), Error> {
        // Nobody has asked for any function in particular, so the command runs even if it has none.
        let is_default = selection.patterns.is_empty();
        if is_default && (selection.metadata == Metadata::Auto || process.executable().is_none()) {
            coverage.blind_spots = process.blind_spots();
            selection = selection.allowing_none();
        }
        let (found, mut skipped) = profile::find(process, &selection)?;
        self.links = profile.attach(found, &selection, &mut skipped)?;
        (coverage.attached, coverage.skipped) = (self.links[0].attached(), skipped);
        Ok(())
    }

    fn add_program(
        &mut self,
        process: &Process,
        (programs, name): (&Programs, &str),
        targets: &[Sought],
        selection: &Selection,
        coverage: &mut Coverage,
    ) -> Result<(), Error> {
        let attachment = programs.attach_to(process, name, &narrow(process, targets, coverage), selection)?;
        coverage.attached += attachment.functions();
        coverage.skipped.extend_from_slice(attachment.skipped());
        coverage.warnings.extend(attachment.untyped.iter().map(|function| {
            format!("{function} has no debug information, so {name} sees six integer arguments and then the result")
        }));
        self.attachments.push(attachment);
        Ok(())
    }

    fn add_records(
        &mut self,
        process: &Process,
        selection: &Selection,
        coverage: &mut Coverage,
    ) -> Result<(), Error> {
        if !selection.patterns.is_empty() {
            let (link, skipped) = leaks::record_calls(process, selection)?;
            coverage.attached = link.attached();
            coverage.skipped.extend(skipped);
            self.links.push(link);
        }
        Ok(())
    }
}

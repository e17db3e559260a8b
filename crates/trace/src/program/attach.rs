//! Attaching one program to functions: verify it against the first function, compare the others, and link.

use std::collections::BTreeSet;
use std::sync::Arc;

use bpfv_isa::{InsnIdx, opcode};
use bpfv_loader::{Entry, LinkOptions};
use bpfv_symbols::Types;
use bpfv_trampoline::{Kind, Target};
use bpfv_verifier::{PointerKind, Verified};

use super::layout::{Layout, Prototype, Read};
use super::probe::{Attached, Context, Probe};
use super::section::Section;
use super::{Attachment, Programs};
use crate::process::{self, Found};
use crate::{Error, Metadata, Process, Selection, Skipped};

/// The slots of its context that a program loads from.
pub(super) fn slots_read(verified: &Verified) -> BTreeSet<usize> {
    let insns = (0..).map(InsnIdx).zip(verified.program().insns.iter());
    let loads = insns.filter(|&(index, _)| verified.facts(index).pointer() == Some(PointerKind::Context));
    loads.map(|(_, insn)| insn.off as usize / 8).collect()
}

/// What a program needs of its context, given the layout that it was verified against.
fn context(verified: &Verified, layout: &Layout) -> Context {
    // A helper can be handed the context's address, and read any of it.
    let calls = verified.program().insns.iter().any(|insn| insn.code == opcode::JMP | opcode::CALL);
    let count = layout.arguments.len();
    if calls {
        Context::Arguments { slots: count, result: Some(count) }
    } else {
        own_context(verified, layout)
    }
}

/// The same for a program that has no helper read it.
pub(super) fn own_context(verified: &Verified, layout: &Layout) -> Context {
    let (read, count) = (slots_read(verified), layout.arguments.len());
    if read.is_empty() {
        return Context::Unread;
    }
    Context::Arguments {
        slots: read.range(..count).last().map_or(0, |last| last + 1),
        result: read.contains(&count).then_some(count),
    }
}

/// What a program reads, and the function that it was verified against.
struct Expectation<'a> {
    program: &'a str,
    kind: Kind,
    reads: Vec<Read>,
    first: String,
    prototype: &'a Prototype<'a>,
}

impl Expectation<'_> {
    /// The functions that suit the program, with their layouts. It is an error if there are none.
    fn sift<'f, 'p>(
        &self,
        found: &[Found<'f>],
        prototype_of: impl Fn(&Found<'_>) -> Prototype<'p>,
        selection: &Selection,
        skipped: &mut Vec<Skipped>,
    ) -> Result<(Vec<Found<'f>>, Vec<Layout>), Error> {
        let refuse =
            |it: &Skipped| Error::Mismatch(format!("cannot attach to {}: {}", it.function, it.reason));
        let mut kept = Vec::new();
        for found in found {
            let prototype = prototype_of(found);
            let layout = prototype.layout();
            match self.mismatch(&prototype, &layout) {
                _ if found.symbol.is_clone() && !self.reads.is_empty() && selection.skip_unsuitable => {
                    skipped.push(found.skipped("the compiler has changed its arguments"));
                }
                Some(why) if selection.skip_mismatched => skipped.push(found.skipped(why)),
                Some(why) => return Err(refuse(&found.skipped(why))),
                None => kept.push((found.clone(), layout)),
            }
        }
        match skipped.last() {
            Some(last) if kept.is_empty() => Err(refuse(last)),
            _ => Ok(kept.into_iter().unzip()),
        }
    }

    /// Why the program cannot read this function as it does the first.
    fn mismatch(&self, prototype: &Prototype<'_>, layout: &Layout) -> Option<String> {
        let Self { program, first, .. } = self;
        if self.kind == Kind::ModifyReturn && !prototype.returns_word() {
            return Some(format!("{program} can only replace an integer or a pointer result"));
        }
        self.reads.iter().find_map(|&read| {
            let (name, expected, found) =
                (self.prototype.name(read), self.prototype.describe(read), prototype.describe(read));
            let slot =
                if let Read::Slot(slot) = read { layout.arguments.get(slot) } else { Some(&layout.result) };
            if found != expected {
                Some(format!("{program} reads {name}, which is {expected} in {first} but {found} here"))
            } else if found != "missing" && slot.is_none_or(|slot| !slot.is_known()) {
                Some(format!("{program} reads {name}, and the calling convention does not say where that is"))
            } else {
                None
            }
        })
    }
}

impl Programs {
    /// The types that CO-RE may look for in a traced file.
    pub(super) fn type_names(&self) -> Vec<&str> {
        let object = self.prepared.linker().object();
        let own_types =
            object.btf().filter(|_| object.has_co_re()).into_iter().flat_map(|btf| btf.own_types());
        let named =
            own_types.filter(|ty| ty.is_composite() || ty.is_enum() || ty.kind() == bpfv_btf::Kind::Typedef);
        named.map(|ty| bpfv_btf::essential_name(ty.name())).collect()
    }

    /// The types of each file that has one of `found`.
    fn read_types(&self, process: &Process, found: &[Found<'_>], section: &Section) -> Vec<Option<Types>> {
        let names = self.type_names();
        let of_file = |(index, file): (usize, &process::File)| {
            let symbols: Vec<_> =
                found.iter().filter(|found| found.file == index).map(|found| found.symbol).collect();
            let wanted = if section.is_uprobe { &[][..] } else { &symbols };
            symbols.first().and_then(|_| file.elf.types(wanted, &names))
        };
        process.files().iter().enumerate().map(of_file).collect()
    }

    /// There is at least one of `patterns`.
    pub(super) fn attach_to_functions(
        &self,
        process: &Process,
        (entry, section): (&Entry, &Section),
        patterns: &[String],
        selection: &Selection,
    ) -> Result<Attachment, Error> {
        let (found, mut skipped) = process.find(patterns, selection)?;
        let types = self.read_types(process, &found, section);
        let prototype_of = |found: &Found<'_>| Prototype::new(types[found.file].as_ref(), &found.symbol);
        let first = found.iter().find(|found| prototype_of(found).is_typed()).unwrap_or(&found[0]);
        let first_prototype = prototype_of(first);
        let (btf, func) =
            first_prototype.declare(&first.name(), types[first.file].as_ref()).map_err(Error::object)?;
        let target = bpfv_loader::Target::User { btf, func };
        let options = LinkOptions { hook: Some(section.hook.clone()), attach: None, target };
        let verified = self.verify(entry, &options, &format!("{} on {}", entry.name, first.name()))?;

        let first_layout = first_prototype.layout();
        let read = |slot| if slot < first_layout.arguments.len() { Read::Slot(slot) } else { Read::Result };
        let reads: Vec<_> = if section.is_uprobe {
            Vec::new()
        } else {
            slots_read(&verified).into_iter().map(read).collect()
        };
        let untyped = (!reads.is_empty() && !first_prototype.is_typed()).then(|| first.name());
        let (program, kind) = (&*entry.name, section.kind);
        let expectation =
            Expectation { program, kind, reads, first: first.name(), prototype: &first_prototype };
        let (kept, layouts) = expectation.sift(&found, prototype_of, selection, &mut skipped)?;

        let context = match context(&verified, &first_layout) {
            Context::Arguments { .. } if section.is_uprobe => Context::Registers,
            context => context,
        };
        // A helper may ask for any function's arguments, even if the first has none.
        let reads_arguments = matches!(context, Context::Arguments { .. });
        let target = |((found, layout), position): ((&Found<'_>, &Layout), u64)| {
            let locations = layout.locations().filter(|_| reads_arguments);
            // SAFETY: the function's prototype says that its callers pass those words.
            unsafe { Target::new(found.function.clone(), position).reading(locations) }
        };
        let targets: Vec<_> = kept.iter().zip(&layouts).zip(0..).map(target).collect();
        let function = |(found, layout): (&Found<'_>, _)| Attached {
            layout,
            cookie: found.cookie,
            has_result: kind != Kind::Entry,
        };
        let (instance, functions) =
            (self.machine.load(&verified)?, kept.iter().zip(layouts).map(function).collect());
        // SAFETY: the program was verified against that layout, or as a uprobe, and is loaded into this runtime.
        let probe = Arc::new(unsafe {
            Probe::new(&verified, instance, context, functions, self.machine.surroundings.clone())
        });
        let link = match (&kept[..], &targets[..]) {
            ([found], [target]) if !section.is_multi && selection.metadata == Metadata::Auto => {
                process::link_dedicated(kind, probe, found, target.clone())?
            }
            _ => process::link(kind, probe, (&kept, &targets), selection, &mut skipped)?,
        };
        Ok(Attachment { semaphores: Vec::new(), links: vec![link], skipped, untyped })
    }
}

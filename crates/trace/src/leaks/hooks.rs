//! Putting the leak finder's programs on the process's allocators, and choosing the one for each call.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use bpfv_abi::AttachType;
use bpfv_isa::{SymbolKind, Symbols};
use bpfv_trampoline::{Call, Handler, Kind, LANES, Link, Location, Target};

use super::allocator::{self, EntryPoint, Form, Layer};
use super::{MAP_NAMES, flags};
use crate::process::{self, Found};
use crate::program::{Machine, Probe};
use crate::shared::Block;
use crate::{Error, Process, Selection, Skipped};

/// The constants that one copy of a program is assembled with.
struct Variant {
    layer: Layer,
    flags: u8,
    /// Whether its call is inside another of the same layer.
    is_nested: bool,
}

impl Symbols for Variant {
    fn resolve(&self, kind: SymbolKind, name: &str) -> Option<i64> {
        if kind == SymbolKind::Map {
            return MAP_NAMES.iter().position(|&map| map == name).map(|index| index as i64);
        }
        Some(match name {
            "size_first" => Form::SizeFirst as i64,
            "count_and_size" => Form::CountAndSize as i64,
            "size_second" => Form::SizeSecond as i64,
            "resize" => Form::Resize as i64,
            "resize_array" => Form::ResizeArray as i64,
            "free" => Form::Free as i64,
            "user_stack" => 1 << 8,
            "key_mask" => -i64::from(self.layer == Layer::Program),
            "flags" => self.flags.into(),
            "flags_shift" => flags::SHIFT.into(),
            "carved" => flags::CARVED.into(),
            "unknown" => flags::UNKNOWN.into(),
            "is_nested" => self.is_nested.into(),
            _ => return None,
        })
    }
}

/// One layer's programs.
struct Probes {
    allocated: Probe,
    /// For a block that the program's layer gets from the libraries', or makes of one.
    allocated_across: Probe,
    reused: Probe,
    freeing: Probe,
    freeing_nested: Probe,
}

impl Probes {
    fn new(machine: &Machine, layer: Layer, cookies: &[u64]) -> Result<Self, Error> {
        let probe = |(name, source, attach_type), flags, is_nested| {
            let source = [source, include_str!("find.s")].concat();
            let assembled = bpfv_isa::assemble_with(&source, &Variant { layer, flags, is_nested });
            machine.untyped_probe(name, attach_type, assembled.map_err(Error::object)?.insns, cookies)
        };
        let allocated = ("allocated", include_str!("allocated.s"), AttachType::TraceFexit);
        let freeing = ("freeing", include_str!("freeing.s"), AttachType::ModifyReturn);
        Ok(Self {
            allocated: probe(allocated, 0, false)?,
            allocated_across: probe(
                allocated,
                if layer == Layer::Library { flags::BACKING } else { flags::CARVED },
                false,
            )?,
            reused: probe(("reused", include_str!("reused.s"), AttachType::TraceFexit), 0, false)?,
            freeing: probe(freeing, 0, false)?,
            freeing_nested: probe(freeing, 0, true)?,
        })
    }
}

/// The handler on every entry point. A target's cookie is its position in `points`.
pub(crate) struct Finder {
    /// Each one's address, form and layer, in order.
    points: Vec<(usize, Form, Layer)>,
    /// By layer.
    probes: Vec<Probes>,
    /// glibc frees a dying thread's cached blocks a second time, by a private call.
    pub(super) glibc: Range<usize>,
    pub(super) is_only_glibc: bool,
    /// For each lane, whether the program's layer has taken a block from the libraries' in its present call.
    has_backing: [AtomicBool; LANES as usize],
    /// For each lane, the block that it is in the middle of resizing, or zero.
    resizing: [AtomicUsize; LANES as usize],
    /// Not where a call may have begun before the hooks were there: its block would seem to be free.
    stops_double_frees: bool,
    /// A forked child has the same addresses in another heap, and is left out.
    pid: u32,
    child_allocated: Arc<Block>,
}

impl Finder {
    /// The blocks that are marked as freed, though their contents are still on the way to another.
    pub(super) fn resizing(&self) -> Vec<usize> {
        self.resizing.iter().map(|block| block.load(Relaxed)).filter(|&block| block != 0).collect()
    }

    /// The forms of the innermost calls around `call`, of the libraries' layer and of the program's.
    fn enclosing(&self, call: &Call<'_>) -> [Option<Form>; 2] {
        let mut forms = [None; 2];
        // No other recorded call lies between two of glibc's.
        for function in call.enclosing_functions().take(if self.is_only_glibc { 1 } else { usize::MAX }) {
            let point =
                self.points.binary_search_by_key(&function, |point| point.0).map(|index| self.points[index]);
            if let Some((_, form, layer)) = point.ok().filter(|point| point.1 != Form::Unknown) {
                forms[layer as usize].get_or_insert(form);
            }
        }
        forms
    }
}

impl Handler for Finder {
    fn call(&self, call: &Call<'_>) -> u64 {
        if call.thread().pid != self.pid {
            if self.child_allocated[0].load(Relaxed) == 0 {
                self.child_allocated[0].store(1, Relaxed);
            }
            return 0;
        }
        if self.glibc.contains(&call.return_address()) && call.is_direct() {
            return 0;
        }
        let ((_, form, layer), enclosing) = (self.points[call.cookie() as usize], self.enclosing(call));
        let (probes, is_nested) = (&self.probes[layer as usize], enclosing[layer as usize].is_some());
        let has_backing = &self.has_backing[call.thread().lane() as usize];
        if form.frees() && form.allocates() && !is_nested {
            let block = if call.is_return() { 0 } else { call.argument(Location::General(0)) as usize };
            self.resizing[call.thread().lane() as usize].store(block, Relaxed);
        }
        let probe = match (call.is_return(), layer) {
            (false, _) if is_nested => &probes.freeing_nested,
            (false, _) => &probes.freeing,
            _ if is_nested || form == Form::Unknown => &probes.reused,
            (_, Layer::Library) if enclosing[Layer::Program as usize].is_some_and(Form::allocates) => {
                has_backing.store(true, Relaxed);
                &probes.allocated_across
            }
            (_, Layer::Program) if has_backing.swap(false, Relaxed) => &probes.allocated_across,
            _ => &probes.allocated,
        };
        probe.call(call) * u64::from(self.stops_double_frees)
    }
}

/// Starts recording this process's allocations, which `is_late` if it has made some, and adds the entry points that
/// could not be hooked to `skipped`. The links must be dropped in their order.
pub(crate) fn attach(
    process: &Process,
    machine: &Machine,
    child_allocated: Arc<Block>,
    is_late: bool,
    skipped: &mut Vec<Skipped>,
) -> Result<(Arc<Finder>, Vec<Link>), Error> {
    let mut points = allocator::entry_points(process);
    points.sort_by_key(|point| point.found.function.address());
    let is_glibc = |point: &EntryPoint<'_>| process.files()[point.found.file].image().is_c_library();
    let cookies: Vec<_> = points.iter().map(|point| point.found.cookie).collect();
    let layers = if points.iter().any(|point| point.layer == Layer::Program) { 2 } else { 1 };
    let probes = [Layer::Library, Layer::Program]
        .into_iter()
        .take(layers)
        .map(|layer| Probes::new(machine, layer, &cookies));
    let glibc = points.iter().find(|point| is_glibc(point)).map(|point| &process.files()[point.found.file]);
    let finder = Arc::new(Finder {
        points: points
            .iter()
            .map(|point| (point.found.function.address(), point.form, point.layer))
            .collect(),
        probes: probes.collect::<Result<_, _>>()?,
        glibc: glibc.map_or(0..0, |file| file.module.span()),
        is_only_glibc: points.iter().all(is_glibc),
        resizing: [const { AtomicUsize::new(0) }; _],
        stops_double_frees: !is_late,
        has_backing: [const { AtomicBool::new(false) }; _],
        pid: std::process::id(),
        child_allocated,
    });

    let mut links = Vec::new();
    let mut link =
        |kind, handler: Arc<dyn Handler>, takes: &dyn Fn(&EntryPoint<'_>) -> bool, skipped: &mut _| {
            let chosen = points.iter().zip(0..).filter(|(point, _)| takes(point));
            let (found, targets): (Vec<Found<'_>>, Vec<_>) = chosen
                .map(|(point, position)| {
                    let target = Target::new(point.found.function.clone(), position);
                    // SAFETY: that is no stack argument. With only such to keep, an entry takes the shortcut.
                    (point.found.clone(), unsafe { target.reading([Location::General(0)]) })
                })
                .unzip();
            let selection = Selection::default().skipping_unsuitable().allowing_none();
            process::link(kind, handler, (&found, &targets), &selection, skipped).map(|link| links.push(link))
        };
    // Frees come first, so that no block that is seen to be allocated is freed unseen.
    link(Kind::ModifyReturn, finder.clone(), &|point| point.form.frees(), skipped)?;
    link(Kind::Exit, finder.clone(), &|point| point.form.allocates(), skipped)?;
    link(Kind::Exit, finder.clone(), &|point| point.form == Form::Unknown, &mut Vec::new())?;
    // A call is known to be inside another only if that has a record. glibc's `free` calls no other.
    link(
        Kind::Span,
        Arc::new(|_: &Call<'_>| 0),
        &|point| point.form == Form::Free && !is_glibc(point),
        &mut Vec::new(),
    )?;
    match skipped.iter().find(|it| ["malloc", "free"].contains(&&*it.function)) {
        Some(Skipped { function, reason }) => {
            Err(Error::Selection(format!("{function} cannot be traced: {reason}")))
        }
        None if points.is_empty() => Err(Error::Selection("the process has no malloc".into())),
        None => Ok((finder, links)),
    }
}

/// Records the calls of the selected functions, so that stack traces can be copied from the shadow stack.
pub(crate) fn record_calls(process: &Process, selection: &Selection) -> Result<(Link, Vec<Skipped>), Error> {
    let (found, mut skipped) = process.find(&selection.patterns, selection)?;
    let targets: Vec<_> = found.iter().map(|found| Target::new(found.function.clone(), 0)).collect();
    let link =
        process::link(Kind::Span, Arc::new(|_: &Call<'_>| 0), (&found, &targets), selection, &mut skipped)?;
    Ok((link, skipped))
}

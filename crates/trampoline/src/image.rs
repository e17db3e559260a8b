//! A module's functions, and how each can be patched.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::arch::{self, LANDING_PAD, SWITCH_LEN};
use crate::landings::{Landings, Patch};
use crate::survey::{Survey, Verdict};
use crate::{Dynamic, Instruction, Kind, Module, Unsuitable, c_library, inner};

/// The size of the index that a function's padding holds.
pub(crate) const INDEX_LEN: usize = 4;

/// For up to this many functions, a survey walks only the code that their verdicts need.
const FEW: usize = 256;

/// A module and the extents of all of its code symbols.
#[derive(Debug)]
pub struct Image {
    module: Module,
    /// Sorted by start, and with no two starts alike.
    extents: Vec<Range<usize>>,
    landings: Landings,
    /// Wherever a branch lands. Sorted.
    branch_targets: OnceLock<Vec<usize>>,
    /// The first that was needed. It may have verdicts on only a few functions.
    survey: OnceLock<Survey>,
    /// The second, which has all.
    full_survey: OnceLock<Survey>,
    expects_several_links: AtomicBool,
    is_idle: AtomicBool,
}

/// A function that hooks can be attached to.
#[derive(Clone, Debug)]
pub struct Function {
    image: Arc<Image>,
    index: usize,
    is_vouched_for: bool,
}

/// How a function makes room for a switch.
pub(crate) struct Plan {
    /// The first byte that may be written: the entry, or what follows its landing pad.
    pub start: usize,
    /// How many bytes of whole instructions a jump there covers.
    pub len: usize,
    pub room: Room,
    /// Whether there is padding before the function for an index.
    pub padded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    /// One NOP, which is a switch already.
    Nop,
    /// Several NOPs, to be merged into one.
    Nops,
    /// Instructions that have to move to a stub.
    Instructions,
}

impl Image {
    /// Describes `module`, whose code symbols cover `extents` in memory.
    /// Extents outside its code are left out.
    ///
    /// # Safety
    /// The extents are true, and no module is unloaded while the image is used: see [`Module::pin`] and
    /// [`Module::hold_all`]. If this one is unloaded later, [`forget_unloaded`](crate::forget_unloaded) is
    /// called before any link is made or dropped.
    pub unsafe fn new(module: Module, extents: impl IntoIterator<Item = Range<usize>>) -> Arc<Self> {
        let extents = in_order(&module, extents);
        let (branch_targets, survey, full_survey, expects_several_links, is_idle) = Default::default();
        Arc::new(Self {
            module,
            landings: Landings::new(&extents),
            extents,
            branch_targets,
            survey,
            full_survey,
            expects_several_links,
            is_idle,
        })
    }

    /// Lets its functions be patched without pausing any thread.
    ///
    /// # Safety
    /// No thread runs the module's code while the image is used.
    pub unsafe fn assume_idle(&self) {
        self.is_idle.store(true, Ordering::Relaxed);
    }

    /// Says that links will be made to different functions, one after another. The first then has all functions
    /// judged, which is quicker than judging its own first and the rest later.
    pub fn expect_several_links(&self) {
        self.expects_several_links.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.is_idle.load(Ordering::Relaxed)
    }

    /// The module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// What the module exports.
    pub fn dynamic(&self) -> Option<Dynamic> {
        self.module.dynamic()
    }

    /// Whether the module is the C library.
    pub fn is_c_library(&self) -> bool {
        c_library().is_some_and(|libc| Some(libc) == self.dynamic())
    }

    /// The function that starts at `address`.
    ///
    /// # Safety
    /// The process does not depend on the function's bytes or its return address in a way that the survey
    /// cannot see: through pointers that pass through the heap, say, or from generated code.
    pub unsafe fn function(self: &Arc<Self>, address: usize) -> Option<Function> {
        let index = self.extents.binary_search_by_key(&address, |extent| extent.start).ok()?;
        Some(Function { image: Arc::clone(self), index, is_vouched_for: false })
    }

    /// The instruction at `address`, unless that is outside the code.
    ///
    /// # Safety
    /// As for [`Image::function`]; and every branch to the instructions around it is in the module's code or
    /// constants.
    pub unsafe fn instruction(self: &Arc<Self>, address: usize) -> Option<Instruction> {
        self.module.is_code(address).then(|| Instruction { image: Arc::clone(self), address })
    }

    /// Whether control may come to any of `addresses` other than from the instruction before.
    pub(crate) fn is_branched_to(&self, addresses: Range<usize>) -> bool {
        let targets = self.branch_targets.get_or_init(|| inner::branch_targets(&self.module, &self.extents));
        let next = targets.get(targets.partition_point(|&target| target < addresses.start));
        next.is_some_and(|target| addresses.contains(target))
    }

    /// The module's first survey. If there is none yet, it is made for the sake of the functions at `wanted`.
    fn first_survey(&self, wanted: &[usize]) -> &Survey {
        let wanted = Some(wanted)
            .filter(|wanted| wanted.len() <= FEW && !self.expects_several_links.load(Ordering::Relaxed));
        self.survey.get_or_init(|| Survey::of(&self.module, &self.extents, wanted))
    }

    /// The verdict on the function at `address`, if it has been judged.
    fn known_verdict(&self, address: usize) -> Option<Verdict> {
        [&self.survey, &self.full_survey].into_iter().find_map(|survey| survey.get()?.verdict(address))
    }

    fn verdict(&self, address: usize) -> Verdict {
        let verdict = self.first_survey(&[address]).verdict(address);
        verdict.or_else(|| self.full_survey().verdict(address)).expect("every symbol has a verdict")
    }

    fn full_survey(&self) -> &Survey {
        self.full_survey.get_or_init(|| Survey::of(&self.module, &self.extents, None))
    }

    /// Whether the program reads or writes any of `bytes`. `wanted` is for the first survey, if there is none yet.
    pub(crate) fn is_read(&self, bytes: &Range<usize>, wanted: &[usize]) -> bool {
        self.first_survey(wanted).is_read(bytes).or_else(|| self.full_survey().is_read(bytes)) != Some(false)
    }

    /// The functions that start threads unknown to the C library, if the module has been surveyed.
    pub(crate) fn thread_starters(self: &Arc<Self>) -> Vec<Function> {
        let found = self.survey.get().map_or(&[][..], |survey| &survey.thread_starters);
        // SAFETY: they are to get only entry hooks, which the survey still has to allow.
        found
            .iter()
            .filter(|_| !self.is_c_library())
            .filter_map(|&address| unsafe { self.function(address) })
            .collect()
    }
}

/// Those of `extents` that lie in the code of `module`, as an image has them.
pub(crate) fn in_order(
    module: &Module,
    extents: impl IntoIterator<Item = Range<usize>>,
) -> Vec<Range<usize>> {
    let in_code = |extent: &Range<usize>| {
        extent.start < extent.end && module.is_code(extent.start) && module.bytes(extent.clone()).is_some()
    };
    let mut extents: Vec<_> = extents.into_iter().filter(in_code).collect();
    extents.sort_unstable_by_key(|extent| (extent.start, std::cmp::Reverse(extent.end)));
    extents.dedup_by_key(|extent| extent.start);
    extents
}

/// Surveys the modules of `functions`, each once for all that it has.
pub(crate) fn survey_for<'a>(functions: impl Iterator<Item = &'a Function>) {
    let mut wanted: Vec<(&Arc<Image>, Vec<usize>)> = Vec::new();
    for function in functions.filter(|function| !function.is_vouched_for) {
        match wanted.iter_mut().rfind(|(image, _)| Arc::ptr_eq(image, &function.image)) {
            Some((_, addresses)) => addresses.push(function.address()),
            None => wanted.push((&function.image, vec![function.address()])),
        }
    }
    wanted.into_iter().for_each(|(image, addresses)| _ = image.first_survey(&addresses));
}

impl Function {
    /// Its addresses in memory.
    pub fn extent(&self) -> Range<usize> {
        self.image.extents[self.index].clone()
    }

    /// Its entry.
    pub fn address(&self) -> usize {
        self.extent().start
    }

    /// The same function, which takes any hook from any caller without a survey of its module.
    ///
    /// # Safety
    /// It is entered only by calls, and nothing depends on its first bytes. If it is given exit hooks, it
    /// returns at most once, and no harm comes of its seeing another return address.
    #[must_use]
    pub unsafe fn vouched_for(self) -> Self {
        Self { is_vouched_for: true, ..self }
    }

    pub(crate) fn image(&self) -> &Arc<Image> {
        &self.image
    }

    pub(crate) fn verdict(&self) -> Verdict {
        match self.is_vouched_for {
            true => Verdict { is_leaf: true, ..Verdict::default() },
            false => self.image.verdict(self.address()),
        }
    }

    /// Why a hook of this kind could be noticed.
    pub(crate) fn objection(&self, kind: Kind) -> Option<Unsuitable> {
        if arch::is_trampoline(self.address()) {
            return Some(Unsuitable::Tracer);
        }
        let verdict = self.verdict();
        verdict.against_any.or(verdict.against_return.filter(|_| kind >= Kind::Span))
    }

    /// Works out how to patch it. Nothing is written.
    pub(crate) fn plan(&self) -> Result<Plan, Unsuitable> {
        let (image, extent) = (&*self.image, self.extent());
        let segment = image.module.segment_range(extent.start).ok_or(Unsuitable::TooShort)?;
        let previous_end = self.index.checked_sub(1).map_or(0, |index| image.extents[index].end);
        let next_start = image.extents.get(self.index + 1).map_or(usize::MAX, |next| next.start);
        let end = next_start.min(segment.end);
        let bytes = |range| image.module.bytes(range).unwrap_or_default();

        let start = extent.start + if bytes(extent.start..end).starts_with(&LANDING_PAD) { 4 } else { 0 };
        let code = bytes(start..end);
        let size = extent.end.min(end).saturating_sub(start);
        let padded = arch::has_padding(bytes(previous_end.max(segment.start)..extent.start), code);
        let (len, room) = match arch::leading_nops(&code[..size]) {
            Some((len, true)) => (len, Room::Nop),
            Some((len, false)) => (len, Room::Nops),
            None => (arch::movable_length(code, size)?, Room::Instructions),
        };
        // The bytes after the function may be borrowed, up to the next one's padding.
        if start + len > extent.end.max(next_start.saturating_sub(INDEX_LEN)) {
            return Err(Unsuitable::TooShort);
        }
        if room == Room::Instructions && self.is_landed_in(start + len - extent.start) {
            return Err(Unsuitable::BranchIntoEntry);
        }
        let first_written = extent.start - if padded { INDEX_LEN } else { 0 };
        let is_read =
            || !self.is_vouched_for && image.is_read(&(first_written..start + len), &[extent.start]);
        if image.module.is_writable(start) || is_read() {
            return Err(Unsuitable::ReadAsData);
        }
        debug_assert!(len >= SWITCH_LEN);
        Ok(Plan { start, len, room, padded })
    }

    fn is_landed_in(&self, len: usize) -> bool {
        let Image { module, extents, landings, .. } = &*self.image;
        let patch = Patch { module, extents, index: self.index, len };
        match self.image.known_verdict(self.address()).map(|verdict| verdict.landing) {
            // The survey has seen every direct branch.
            Some(nearest) => nearest.is_some_and(|it| usize::from(it) < len) || landings.has_own(&patch),
            None => landings.has_any(&patch),
        }
    }

    /// The bytes that `plan` covers.
    pub(crate) fn covered(&self, plan: &Plan) -> &[u8] {
        self.image.module.bytes(plan.start..plan.start + plan.len).unwrap_or_default()
    }
}

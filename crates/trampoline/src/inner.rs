//! Hooks on an instruction inside a function.
//!
//! A jump replaces a *window* of whole instructions around it, in which no branch lands. They move to a stub
//! that has a switch before each, so that neighbours can be hooked too.

use std::ops::Range;
use std::sync::Arc;

use crate::arch::{self, SWITCH_LEN};
use crate::patch::originals;
use crate::{Image, Module, Unsuitable, eh_frame};

/// How much of the alignment after a function is looked at.
const LONGEST_FILLER: usize = 16;

/// An instruction that hooks can be attached to.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub(crate) image: Arc<Image>,
    pub(crate) address: usize,
}

/// The instructions that make way for a jump, each with its address.
pub(crate) struct Window(pub Vec<(usize, Vec<u8>)>);

/// A window's instructions, rewritten to run elsewhere.
#[derive(Default)]
pub(crate) struct Stub {
    pub code: Vec<u8>,
    /// For each instruction, its old address and where a thread that is stopped there goes on.
    pub detours: Vec<(usize, usize)>,
    /// For each instruction, its old address and that of its switch.
    pub switches: Vec<(usize, usize)>,
}

impl Instruction {
    /// Chooses its window. Nothing is written.
    pub(crate) fn window(&self) -> Result<Window, Unsuitable> {
        let (image, module) = (&*self.image, self.image.module());
        let entry = module.unwind_tables().and_then(|tables| tables.entry_for(self.address));
        let function = eh_frame::extent(&entry.ok_or(Unsuitable::MayBeCopied)?);
        let segment = module.segment_range(function.start).ok_or(Unsuitable::NoRoom)?;
        let code = module.original_code(function.start..segment.end.min(function.end + LONGEST_FILLER));
        let mut objection = Unsuitable::NoRoom;
        for bounds in arch::windows(&code, function.start, self.address)? {
            let covered = bounds[0]..bounds[bounds.len() - 1];
            if module.is_writable(covered.start) || image.is_read(&covered, &[]) {
                objection = Unsuitable::ReadAsData;
            } else if !originals::overlaps(&covered) && !image.is_branched_to(covered.start + 1..covered.end)
            {
                let bytes =
                    |pair: &[usize]| code[pair[0] - function.start..pair[1] - function.start].to_vec();
                return Ok(Window(bounds.windows(2).map(|pair| (pair[0], bytes(pair))).collect()));
            }
        }
        Err(objection)
    }
}

impl Window {
    pub fn start(&self) -> usize {
        self.0[0].0
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|(_, bytes)| bytes).copied().collect()
    }

    /// The most that its stub takes up.
    pub fn stub_len(&self) -> usize {
        self.0.len() * (arch::MAX_INNER_SWITCH_LEN + arch::MAX_MOVED_LEN)
    }

    pub fn stub(&self, at: usize) -> Result<Stub, Unsuitable> {
        let mut stub = Stub::default();
        for (address, bytes) in &self.0 {
            let start = at + stub.code.len();
            let (code, switch) = arch::inner_switch(start, *address);
            stub.detours.push((*address, start));
            stub.switches.push((*address, switch));
            stub.code.extend(code);
            stub.code.extend(arch::move_instructions(bytes, *address, at + stub.code.len())?.code);
            // Only the last instruction's jump back is needed.
            if stub.switches.len() < self.0.len() {
                stub.code.truncate(stub.code.len() - SWITCH_LEN);
            }
        }
        Ok(stub)
    }
}

/// Every address in `module` that control may reach other than from the instruction before, in order.
pub(crate) fn branch_targets(module: &Module, symbols: &[Range<usize>]) -> Vec<usize> {
    let described = module.unwind_tables().map(|tables| tables.extents()).unwrap_or_default();
    let described = Vec::from_iter(described.into_iter().map(|(extent, _)| extent));
    let is_described = |symbol: &&Range<usize>| {
        let next = described.get(described.partition_point(|extent| extent.end <= symbol.start));
        next.is_some_and(|extent| extent.start <= symbol.start)
    };
    let mut targets: Vec<_> = symbols.iter().chain(&described).map(|function| function.start).collect();
    for function in symbols.iter().filter(|symbol| !is_described(symbol)).chain(&described) {
        // A function's table may lead to its cold part, and that part's to the function.
        arch::branch_targets(module, function.clone(), module.span(), &mut |_, to| targets.push(to));
    }
    let span = module.span();
    targets.extend(module.data_words().filter(|word| span.contains(word)));
    targets.sort_unstable();
    targets.dedup();
    targets
}

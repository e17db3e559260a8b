//! One function's registers and stack, with the marks that pruning needs beside them.

use std::ops::{Deref, DerefMut};

use bpfv_isa::{InsnIdx, Reg};

use super::handle::{Registers, equal_among};
use super::{
    ARGUMENTS, Cell, CellSet, CheckpointId, Class, FrameIdx, Slot, SlotIdx, Stack, SubprogIdx, ValueId, bit,
    slots_in,
};

use crate::lists::seldom;

/// Why a frame's function is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It is the program, or was called.
    Function,
    /// A helper or kfunc called it back before returning.
    Callback,
    /// A timer or work queue runs it later.
    AsyncCallback,
    ExceptionCallback,
}

/// A series of calls, by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChainIdx(u32);

impl ChainIdx {
    pub fn new(index: usize) -> ChainIdx {
        ChainIdx(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The call sites that lead to a frame: all of them if there are few, and otherwise the last few.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Callsites(u64);

impl Callsites {
    const BITS_EACH: u32 = 20;
    const IS_PARTIAL: u64 = 1 << 63;

    /// These and one more. No call site is stored as zero, so the word also tells how many there are.
    pub fn then(self, callsite: InsnIdx) -> Callsites {
        let own = u64::from(callsite.0) + 1;
        let fits = self.0 >> (2 * Callsites::BITS_EACH) == 0 && own >> Callsites::BITS_EACH == 0;
        Callsites(self.0 << Callsites::BITS_EACH | own | if fits { 0 } else { Callsites::IS_PARTIAL })
    }

    #[inline(always)]
    pub fn is_whole(self) -> bool {
        self.0 & Callsites::IS_PARTIAL == 0
    }
}

/// A register of an earlier checkpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ancestor {
    pub checkpoint: CheckpointId,
    pub frame: FrameIdx,
    pub reg: Reg,
}

/// Where a read of a cell is reported, unless the cell was written since the last checkpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lineage {
    /// Cells that continue the same cell of the parent checkpoint.
    pub inherited: CellSet,
    /// Those of `r0` to `r5` that continue another register, since a call or return moved them.
    pub moved: u32,
    pub origins: [Ancestor; 6],
}

impl Lineage {
    /// Where reads of `reg` are reported, in the frame of this index below the checkpoint `parent`.
    pub fn origin_of(&self, reg: Reg, frame: FrameIdx, parent: Option<CheckpointId>) -> Option<Ancestor> {
        match self.inherited.regs & bit(reg) {
            0 => self.origins.get(reg.index()).copied().filter(|_| self.moved & bit(reg) != 0),
            _ => parent.map(|checkpoint| Ancestor { checkpoint, frame, reg }),
        }
    }

    /// Has reads of a new frame's `r1` to `r5` reported where those of its caller, which has this index, are.
    #[inline]
    pub fn continue_arguments(&mut self, caller: &Lineage, frame: FrameIdx, parent: Option<CheckpointId>) {
        (self.origins, self.moved) = (caller.origins, caller.moved & ARGUMENTS);
        if let Some(checkpoint) = parent {
            self.moved |= caller.inherited.regs & ARGUMENTS;
            for reg in Reg::ARGS.into_iter().filter(|&reg| caller.inherited.regs & bit(reg) != 0) {
                self.origins[reg.index()] = Ancestor { checkpoint, frame, reg };
            }
        }
    }

    /// Has reads of `reg` reported to `origin`, or nowhere.
    pub fn continue_from(&mut self, reg: Reg, origin: Option<Ancestor>) {
        self.inherited.regs &= !bit(reg);
        self.moved &= !bit(reg);
        if let (Some(origin), Some(entry)) = (origin, self.origins.get_mut(reg.index())) {
            *entry = origin;
            self.moved |= bit(reg);
        }
    }
}

/// How a frame's function came to run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Activation {
    /// The index of the call that made the frame, or all ones. Pruning hashes and compares it in this form.
    pub callsite_key: u32,
    pub subprog: SubprogIdx,
    pub role: Role,
    /// What a callback may return, inclusive.
    pub return_range: (i32, i32),
    /// How many times the helper now being called has run its callback.
    pub callback_depth: u32,
    /// How many asynchronous callbacks scheduled one another to get here.
    pub async_entries: u32,
}

impl Activation {
    /// The call that made the frame; the outermost has none.
    #[inline]
    pub fn callsite(&self) -> Option<InsnIdx> {
        (self.callsite_key != u32::MAX).then_some(InsnIdx(self.callsite_key))
    }
}

/// One function on the call stack. Copying one copies no value, only handles.
#[derive(Clone, Debug)]
#[doc(alias = "bpf_func_state")]
#[repr(C)] // See `FrameHead`.
pub(crate) struct Frame {
    head: FrameHead,
    pub stack: Stack,
}

/// All of a frame but its stack.
///
/// The registers come first, here and in all that holds the running frame, so that one address does for them all.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct FrameHead {
    pub regs: Registers,
    pub call: Activation,
    /// The call chain that leads here, where liveness or loops are tracked per chain.
    pub chain: ChainIdx,
    /// The cells that have not been written since the last checkpoint.
    pub kept: CellSet,
    /// In a checkpoint, the cells that some later instruction reads. On a path, reads not yet reported.
    pub read: CellSet,
    /// In a checkpoint, the scalars whose bounds some later instruction depends on.
    pub precise: CellSet,
    pub lineage: Lineage,
    pub callsites: Callsites,
}

impl Deref for Frame {
    type Target = FrameHead;

    #[inline(always)]
    fn deref(&self) -> &FrameHead {
        &self.head
    }
}

impl DerefMut for Frame {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut FrameHead {
        &mut self.head
    }
}

impl FrameHead {
    #[inline]
    pub fn reg(&self, reg: Reg) -> ValueId {
        self.regs[reg.index()]
    }

    /// The registers that hold the same handle in `other`.
    #[inline(always)]
    pub fn regs_equal_to(&self, other: &FrameHead) -> u32 {
        equal_among(&self.regs, &other.regs)
    }

    /// Makes every register but these and the frame pointer uninitialised.
    #[inline(always)]
    pub fn keep_regs(&mut self, kept: u32) {
        for (row, first) in self.regs[..Reg::FP.index()].chunks_mut(4).zip([0, 4, 8]) {
            ValueId::keep(row, kept as usize >> first);
        }
    }

    /// The frame at `index`, with nothing in it but its frame pointer.
    #[inline]
    pub fn new(subprog: SubprogIdx, index: FrameIdx, callsite: Option<InsnIdx>) -> FrameHead {
        let mut regs = [ValueId::NOT_INIT; _];
        regs[Reg::FP.index()] = ValueId::frame_pointer(index);
        let nowhere = Ancestor { checkpoint: CheckpointId::new(0), frame: FrameIdx(0), reg: Reg::R0 };
        FrameHead {
            regs,
            call: Activation {
                callsite_key: callsite.map_or(u32::MAX, |at| at.0),
                subprog,
                role: Role::Function,
                return_range: (0, 0),
                callback_depth: 0,
                async_entries: 0,
            },
            chain: ChainIdx::new(0),
            kept: !CellSet::EMPTY,
            read: CellSet::EMPTY,
            precise: CellSet::EMPTY,
            lineage: Lineage { inherited: CellSet::EMPTY, moved: 0, origins: [nowhere; 6] },
            callsites: Callsites(0),
        }
    }
}

impl Frame {
    pub fn new(head: FrameHead) -> Frame {
        Frame { head, stack: Stack::EMPTY }
    }

    /// Becomes a frame whose stack is untouched.
    #[inline]
    pub fn restart(&mut self, head: FrameHead) {
        self.stack.clear();
        self.head = head;
    }

    #[inline(always)]
    pub fn copy_from(&mut self, other: &Frame) {
        self.head = other.head;
        self.stack.copy_from(&other.stack);
    }

    #[inline(always)]
    pub fn swap(&mut self, other: &mut Frame) {
        std::mem::swap(&mut self.head, &mut other.head);
        self.stack.swap(&mut other.stack);
    }

    /// Empties the registers and the spills that are not in `read`.
    #[cold]
    pub fn forget_dead_values(&mut self) {
        let live = self.read;
        self.keep_regs(live.regs);
        slots_in(self.stack.spills() & !live.slots).for_each(|slot| self.stack.set_slot(slot, Slot::INVALID));
    }

    #[inline]
    pub fn slot(&self, slot: SlotIdx) -> Slot {
        self.stack.slot(slot)
    }

    #[inline]
    pub fn get(&self, cell: Cell) -> ValueId {
        match cell {
            Cell::Reg(reg) => self.reg(reg),
            Cell::Slot(slot) => self.slot(slot).value,
        }
    }

    /// Changes a value and nothing else about its cell.
    #[inline]
    pub fn set(&mut self, cell: Cell, value: ValueId) {
        match cell {
            Cell::Reg(reg) => self.regs[reg.index()] = value,
            Cell::Slot(slot) => self.stack.set_value(slot, value),
        }
    }

    /// The cells among `cells` whose register, or spilled register, is of a class.
    #[inline(always)]
    pub fn select(&self, cells: CellSet, class: Class) -> CellSet {
        let mut slots = 0;
        for slot in slots_in(cells.slots & class.candidates(&self.stack)) {
            if class.has(self.slot(slot).value) {
                seldom();
                slots |= slot.bit();
            }
        }
        CellSet { regs: class.among(&self.regs) & cells.regs, slots }
    }

    #[inline]
    pub fn for_each_handle(&mut self, mut visit: impl FnMut(&mut ValueId)) {
        self.regs.iter_mut().for_each(&mut visit);
        self.stack.for_each_handle(visit);
    }
}

//! The values in all the cells of a state, without the marks that the search keeps beside them.

use bpfv_isa::Reg;

use super::{Bytes, Cell, CellSet, Class, FrameIdx, Place, Pool, SlotIdx, State, ValueId, regs_in, slots_in};

/// Lets a rule refine values wherever they are. No change made through this counts as a write.
pub(crate) struct Contents<'s> {
    state: &'s mut State,
    pub values: &'s mut Pool,
}

impl<'s> Contents<'s> {
    #[inline(always)]
    pub fn new(state: &'s mut State, values: &'s mut Pool) -> Contents<'s> {
        Contents { state, values }
    }

    #[inline]
    pub fn top_index(&self) -> FrameIdx {
        self.state.top_index()
    }

    /// The index of every frame, outermost first.
    #[inline]
    pub fn frame_indices(&self) -> impl DoubleEndedIterator<Item = FrameIdx> + use<> {
        self.state.frame_indices()
    }

    /// A register of the running frame.
    #[inline]
    pub fn reg(&self, reg: Reg) -> ValueId {
        self.state.top.reg(reg)
    }

    #[inline]
    pub fn set_reg(&mut self, reg: Reg, value: ValueId) {
        self.state.top.regs[reg.index()] = value;
    }

    #[inline]
    pub fn get(&self, place: Place) -> ValueId {
        self.state.get(place)
    }

    #[inline]
    pub fn set(&mut self, place: Place, value: ValueId) {
        self.state.set(place, value);
    }

    pub fn bytes(&self, frame: FrameIdx, slot: SlotIdx) -> Bytes {
        self.state.frame(frame).slot(slot).bytes
    }

    /// The registers and spilled registers of a frame that are of a class.
    #[inline(always)]
    pub fn select(&self, frame: FrameIdx, class: Class) -> CellSet {
        self.state.frame(frame).select(CellSet::ALL, class)
    }

    /// Visits those in their order, but only such registers as are in `regs`.
    #[inline(always)]
    pub fn for_each(&self, frame: FrameIdx, regs: u32, class: Class, mut visit: impl FnMut(Cell, ValueId)) {
        let frame = self.state.frame(frame);
        regs_in(class.among(&frame.regs) & regs).for_each(|reg| visit(Cell::Reg(reg), frame.reg(reg)));
        for slot in slots_in(class.candidates(&frame.stack)).filter(|&slot| class.has(frame.slot(slot).value))
        {
            visit(Cell::Slot(slot), frame.slot(slot).value);
        }
    }

    /// Offers each register, spilled register and stored argument of a class to `change`, which may replace it.
    #[inline]
    #[doc(alias = "bpf_for_each_reg_in_vstate")]
    pub fn rewrite(&mut self, class: Class, mut change: impl FnMut(&mut Pool, ValueId) -> Option<ValueId>) {
        for index in self.state.frame_indices() {
            let frame = self.state.frame_mut(index);
            for reg in regs_in(class.among(&frame.regs)) {
                if let Some(new) = change(self.values, frame.reg(reg)) {
                    frame.regs[reg.index()] = new;
                }
            }
            for slot in slots_in(class.candidates(&frame.stack)) {
                let old = frame.slot(slot).value;
                if let Some(new) = class.has(old).then(|| change(self.values, old)).flatten() {
                    frame.stack.set_value(slot, new);
                }
            }
        }
        if self.state.has_outgoing() {
            self.rewrite_arguments(&mut |values, old| class.has(old).then(|| change(values, old))?);
        }
    }

    /// The same for the arguments that are stored for calls, which are in no cell.
    #[cold]
    pub fn rewrite_arguments(&mut self, change: &mut dyn FnMut(&mut Pool, ValueId) -> Option<ValueId>) {
        for argument in self.state.arguments_mut().filter(|argument| **argument != ValueId::NOT_INIT) {
            *argument = change(self.values, *argument).unwrap_or(*argument);
        }
    }
}

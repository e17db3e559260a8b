//! A frame, as the kernel's log shows it.

use std::fmt::{self, Display, Formatter};

use super::Scene;
use super::value::ValueText;
use crate::state::{
    Byte, ByteSet, Cell, CellSet, Frame, FrameIdx, Id, Pointee, Role, SlotIdx, State, ValueId, regs_in,
};
use crate::target::{Feature, Wording};

#[doc(alias = "print_verifier_state")]
pub(crate) struct FrameText<'s, 'a> {
    pub scene: Scene<'s, 'a>,
    pub state: &'s State,
    pub index: FrameIdx,
    pub cells: CellSet,
    /// Only a checkpoint has read marks.
    pub is_checkpoint: bool,
}

impl Display for FrameText<'_, '_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let frame = self.frame();
        if self.index.0 > 0 {
            write!(f, " frame{}:", self.index.0)?;
        }
        for reg in regs_in(self.cells.regs).filter(|&reg| frame.reg(reg) != ValueId::NOT_INIT) {
            write!(f, " R{}{}={}", reg.number(), self.marks(Cell::Reg(reg)), self.value(Cell::Reg(reg)))?;
        }
        let mut slots = (0..frame.stack.depth()).map(SlotIdx);
        while let Some(slot) = slots.next() {
            if self.cells.slots & slot.bit() != 0 {
                // A dynptr is shown once, at its second slot.
                let is_dynptr = frame.slot(slot).bytes.kind() == Byte::Dynptr
                    && self.scene.target.says(Wording::CompactLog);
                self.write_slot(f, if is_dynptr { slots.next().unwrap_or(slot) } else { slot })?;
            }
        }
        self.write_references(f)?;
        match frame.call.role {
            Role::Callback => f.write_str(" cb"),
            Role::AsyncCallback => f.write_str(" async_cb"),
            Role::Function | Role::ExceptionCallback => Ok(()),
        }
    }
}

impl<'a> FrameText<'_, 'a> {
    fn frame(&self) -> &Frame {
        self.state.frame(self.index)
    }

    fn value(&self, cell: Cell) -> ValueText<'_, 'a> {
        let (scene, value) = (self.scene, &self.scene.values[self.frame().get(cell)]);
        let is_precise = self.frame().precise.has(cell)
            || value.target == Pointee::Precise
            || !scene.target.capabilities().may_be_complex();
        ValueText { scene, value, frame: self.index, is_precise }
    }

    fn marks(&self, cell: Cell) -> &'static str {
        match (self.is_checkpoint && self.frame().read.has(cell), !self.frame().kept.has(cell)) {
            _ if self.scene.target.has(Feature::StaticLiveness) => "",
            (false, false) => "",
            (true, false) => "_r",
            (false, true) => "_w",
            (true, true) => "_rw",
        }
    }

    fn write_slot(&self, f: &mut Formatter<'_>, index: SlotIdx) -> fmt::Result {
        let (slot, cell) = (self.frame().slot(index), Cell::Slot(index));
        let (value, compact) = (&self.scene.values[slot.value], self.scene.target.says(Wording::CompactLog));
        let has_parents = self.scene.target.has(Feature::ReferencesHaveParents);
        let tags: String = (0..8).map(|byte| letter(slot.bytes.get(byte))).collect();
        let contents = match (slot.bytes.kind(), value.target) {
            _ if slot.bytes.matching(Byte::Invalid) == ByteSet::ALL => return Ok(()),
            (Byte::Spill, _) if compact => {
                format!("{}{}", tags.split('r').next().unwrap_or_default(), self.value(cell))
            }
            (Byte::Spill, _) => self.value(cell).brief(),
            (Byte::Dynptr, Pointee::Dynptr { kind, first }) if compact => {
                // A kernel quirk: its `dynptr_id` shares memory with the mark of the first slot.
                let ids = match has_parents {
                    true => vec![("id", value.id), ("parent_id", value.ref_id)],
                    false => {
                        vec![("id", value.id), ("ref_id", value.ref_id), ("dynptr_id", Id(first.into()))]
                    }
                };
                let ids = ids.into_iter().filter(|(_, id)| id.is_some());
                format!(
                    "dynptr_{kind}({})",
                    ids.map(|(name, id)| format!("{name}={id}")).collect::<Vec<_>>().join(",")
                )
            }
            (Byte::Iter, _) if !value.ref_id.is_some() => return Ok(()),
            (Byte::Iter, Pointee::Iter { ty, drained, depth }) => {
                let name = self.scene.analysis.types.name(ty).trim_start_matches("bpf_iter_");
                let state = if drained { "drained" } else { "active" };
                let label = if has_parents { "id" } else { "ref_id" };
                format!("iter_{name}({label}={},state={state},depth={depth})", value.ref_id)
            }
            _ => tags,
        };
        write!(f, " fp{}{}={contents}", index.offset(), self.marks(cell))
    }

    fn write_references(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let resources = self.state.resources();
        let ids: Vec<_> =
            if self.scene.target.has(Feature::ReferencesPerFrame) && self.index != self.state.top_index() {
                resources
                    .held_by_callers
                    .iter()
                    .filter(|held| held.0 == self.index)
                    .map(|held| held.1.id)
                    .collect()
            } else {
                resources.held.iter().map(|resource| resource.id).collect()
            };
        if ids.first().is_some_and(|id| id.is_some()) {
            let ids: Vec<String> = ids.iter().filter(|id| id.is_some()).map(ToString::to_string).collect();
            write!(f, " refs={}", ids.join(","))?;
        }
        Ok(())
    }
}

fn letter(byte: Byte) -> char {
    match byte {
        Byte::Invalid => '?',
        Byte::Misc => 'm',
        Byte::Zero => '0',
        Byte::Spill => 'r',
        Byte::Dynptr => 'd',
        Byte::Iter => 'i',
        Byte::IrqFlag => 'f',
        Byte::Erased => 'p',
    }
}

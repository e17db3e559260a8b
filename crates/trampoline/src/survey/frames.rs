//! What a function's unwind entry says about its frame.

use gimli::{CfaRule, EhFrameOffset, Register, RegisterRule, UnwindContext};

use super::code::Code;
use super::listing::{Reg, Regs};
use crate::arch::CONVENTION;

/// The frame from one address on. Offsets are from the stack pointer that the function was entered with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    start: usize,
    /// A register, and the offset that it points to.
    pub anchor: Option<(Reg, i32)>,
    /// Where the return address is, unless it is in the link register.
    pub return_slot: Option<i32>,
    /// Whether the frame is as a call leaves it.
    pub is_bare: bool,
}

/// One entry. It is filled again for each function.
#[derive(Default)]
pub(super) struct Frames {
    context: UnwindContext<usize>,
    rows: Vec<Row>,
    /// The tables and the offset that it was read from.
    source: Option<(usize, EhFrameOffset)>,
    pub end: usize,
    /// The registers that some row saves.
    pub saved: Regs,
}

impl Frames {
    /// Takes the entry at `offset`, or else none.
    pub fn fill(&mut self, code: &Code<'_>, offset: Option<EhFrameOffset>) {
        let source = code.module.eh_frame_hdr.zip(offset);
        if std::mem::replace(&mut self.source, source) != source {
            self.rows.clear();
            self.saved = 0;
            self.read(code);
        }
    }

    fn read(&mut self, code: &Code<'_>) -> Option<()> {
        let tables = code.tables.as_ref()?;
        let entry = tables.entry_at(self.source?.1, &code.commons)?;
        let (pushed, return_column) = (CONVENTION.pushed_by_call(), entry.cie().return_address_register());
        let general = |register: Register| {
            Some(register.0 as Reg).filter(|_| usize::from(register.0) < CONVENTION.registers)
        };
        let mut table = entry.rows(&tables.section, &tables.bases, &mut self.context).ok()?;
        while let Ok(Some(row)) = table.next_row() {
            let anchor = match *row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    general(register).map(|it| (it, pushed.wrapping_sub(offset as i32)))
                }
                CfaRule::Expression(_) => None,
            };
            let (return_slot, is_plain) = match row.register(return_column) {
                Some(RegisterRule::Offset(offset)) => {
                    let slot = pushed.wrapping_add(offset as i32);
                    (Some(slot), slot == 0 && CONVENTION.link.is_none())
                }
                None | Some(RegisterRule::SameValue) => (None, CONVENTION.link.is_some()),
                Some(_) => (None, false),
            };
            let is_bare =
                is_plain && anchor == Some((CONVENTION.stack_pointer, 0)) && !entry.is_signal_trampoline();
            self.saved |= row
                .registers()
                .filter_map(|&(register, _)| general(register))
                .fold(0, |all, it| all | 1 << it);
            self.rows.push(Row { start: row.start_address() as usize, anchor, return_slot, is_bare });
        }
        self.end = entry.end_address() as usize;
        Some(())
    }

    /// The row for `address`. An entry may begin only after a function's NOPs, which its first row is true of too.
    pub fn row(&self, address: usize) -> Option<Row> {
        let index = self.rows.partition_point(|row| row.start <= address).saturating_sub(1);
        self.rows.get(index).copied().filter(|_| address < self.end)
    }

    /// The same, if the entry follows the frame. Assembly often has one that says nothing, whatever the code does.
    pub fn trusted_row(&self, address: usize) -> Option<Row> {
        self.row(address).filter(|row| self.rows.len() > 1 || !row.is_bare)
    }
}

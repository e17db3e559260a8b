//! Lets an instruction that meets the same operands again do what it did, without its rule.
//!
//! Values are immutable, so equal handles are equal values. Results then keep their handles from round
//! to round, and so does whatever is computed from them.

use bpfv_isa::Reg;

use super::{Footprint, Record, Uses};
use crate::state::{FrameHead, Pool, Trail, ValueId, bit};

/// The one kind of run that can be repeated: it looks at two registers at most, and writes one at most.
///
/// A shape is only a guess at what a rule will use. If the rule uses more, nothing is repeated.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    /// What a run must not have used.
    excluded: Uses,
    written: u16,
    /// The complement of that, which is widened by its sign.
    kept: i16,
    sources: [Reg; 2],
    /// The first source stands in where nothing is written, and is given the value that it has.
    dst: Reg,
    footprint: Footprint,
}

impl Shape {
    #[inline(always)]
    pub fn new(sources: [Reg; 2], dst: Option<Reg>, footprint: Footprint) -> Shape {
        let regs = bit(sources[0]) | bit(sources[1]);
        let (uses, written) = (Uses::seen_and_read(regs).and(Uses::NUMBERS), dst.map_or(0, bit));
        Shape {
            excluded: !uses,
            written: written as u16,
            kept: !written as i16,
            sources,
            dst: dst.unwrap_or(sources[0]),
            footprint,
        }
    }

    /// For an instruction that is never repeated.
    pub const fn never(footprint: Footprint) -> Shape {
        // No rule writes the frame pointer.
        Shape {
            excluded: Uses::NONE,
            written: bit(Reg::FP) as u16,
            kept: 0,
            sources: [Reg::FP; 2],
            dst: Reg::FP,
            footprint,
        }
    }

    #[inline(always)]
    pub fn operands_in(&self, frame: &FrameHead) -> (ValueId, ValueId) {
        (frame.reg(self.sources[0]), frame.reg(self.sources[1]))
    }

    /// Whether a run with this record can be repeated.
    #[inline(always)]
    pub fn admits(&self, record: &Record) -> bool {
        !record.is_opaque() && record.written() == self.written.into() && !record.uses().meets(self.excluded)
    }

    #[inline(always)]
    pub fn footprint(&self) -> Footprint {
        self.footprint
    }
}

/// An instruction's last run, if that had its [`Shape`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Repeat {
    operands: (ValueId, ValueId),
    uses: Uses,
    result: ValueId,
    /// That of the instruction's footprint, as it is for this result.
    leads_to: u32,
}

impl Repeat {
    pub const NONE: Repeat = Repeat {
        operands: (ValueId::NONE, ValueId::NONE),
        uses: Uses::NONE,
        result: ValueId::NONE,
        leads_to: Footprint::NONE.leads_to,
    };

    /// A run with these operands begins.
    #[inline(always)]
    pub fn meet(&mut self, operands: (ValueId, ValueId)) {
        self.operands = operands;
    }

    /// That run has ended in `frame`. Keeps it if its record allows that, and takes the trail past it.
    #[inline(always)]
    pub fn learn(&mut self, shape: &Shape, record: &Record, frame: &FrameHead, trail: &mut Trail) {
        let (is_kept, written) = (shape.admits(record), record.written());
        if is_kept {
            self.result = frame.reg(shape.dst);
            self.uses = record.uses();
            let footprint = shape.footprint.giving(self.result);
            self.leads_to = footprint.leads_to;
            footprint.pass(trail, written);
        } else {
            self.forget();
            match written {
                0 => shape.footprint.pass(trail, 0),
                _ if written != shape.written.into() => shape.footprint.opened().pass(trail, written),
                _ => shape.footprint.giving(frame.reg(shape.dst)).pass(trail, written),
            }
        }
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        self.operands.0 = ValueId::NONE;
    }

    /// Of a right operand that the rule did not look at, only the class matters.
    /// If it read only numbers, no id does.
    #[inline(always)]
    pub fn applies_to(&self, shape: &Shape, (left, right): (ValueId, ValueId), values: &Pool) -> bool {
        let (was_left, was_right) = self.operands;
        let is_overlooked = || self.uses.overlooks(shape.sources[1]) && right.is_of_same_class(was_right);
        left == was_left && (right == was_right || is_overlooked())
            || self.uses.are_of_numbers()
                && values.are_alike(left, was_left)
                && values.are_alike(right, was_right)
    }

    /// Does to a path all that the run did.
    #[inline(always)]
    pub fn replay(&self, shape: &Shape, frame: &mut FrameHead, trail: &mut Trail) {
        let written = !i32::from(shape.kept).cast_unsigned();
        frame.read.regs |= self.uses.read_regs() & frame.kept.regs;
        frame.regs[shape.dst.index()] = self.result;
        frame.kept.regs &= !written;
        let footprint = Footprint { leads_to: self.leads_to, ..shape.footprint };
        footprint.enter(trail);
        footprint.pass(trail, written);
    }
}

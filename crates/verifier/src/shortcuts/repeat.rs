//! Lets an instruction that meets the same operands again do what it did, without its rule.
//!
//! Values are immutable, so equal handles are equal values. Results then keep their handles from round
//! to round, and so does whatever is computed from them.

use bpfv_isa::Reg;

use super::{Footprint, Record, Uses};
use crate::state::{FrameHead, Trail, ValueId, bit};

/// The one kind of run that can be repeated: it looks at two registers at most, and writes one at most.
///
/// A shape is only a guess at what a rule will use. If the rule uses more, nothing is repeated.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    uses: Uses,
    written: u16,
    sources: [Reg; 2],
    /// The first source stands in where nothing is written, and is given the value that it has.
    dst: Reg,
    footprint: Footprint,
}

impl Shape {
    #[inline(always)]
    pub fn new(sources: [Reg; 2], dst: Option<Reg>, footprint: Footprint) -> Shape {
        let regs = bit(sources[0]) | bit(sources[1]);
        let (uses, written) = (Uses::seen_and_read(regs), dst.map_or(0, bit));
        Shape { uses, written, sources, dst: dst.unwrap_or(sources[0]), footprint }
    }

    /// For an instruction that is never repeated.
    pub const fn never(footprint: Footprint) -> Shape {
        // No rule writes the frame pointer.
        Shape {
            uses: Uses::NONE,
            written: 1 << Reg::FP.number(),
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
        !record.is_opaque() && record.written() == self.written && record.uses().is_within(self.uses)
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
    seen: u16,
    read: u16,
    result: ValueId,
    /// The instruction's, as it is for this result.
    footprint: Footprint,
}

impl Repeat {
    pub const NONE: Repeat = Repeat {
        operands: (ValueId::NONE, ValueId::NONE),
        seen: 0,
        read: 0,
        result: ValueId::NONE,
        footprint: Footprint::NONE,
    };

    /// A run with these operands begins.
    #[inline(always)]
    pub fn meet(&mut self, operands: (ValueId, ValueId)) {
        self.operands = operands;
    }

    /// That run has ended in `frame`. Keeps it if its record allows that, and takes the trail past it.
    /// Says whether it was kept.
    #[inline(always)]
    pub fn learn(&mut self, shape: &Shape, record: &Record, frame: &FrameHead, trail: &mut Trail) -> bool {
        let (is_kept, written) = (shape.admits(record), record.written());
        if is_kept {
            self.result = frame.reg(shape.dst);
            (self.seen, self.read) = (record.uses().seen_regs(), record.uses().read_regs());
            self.footprint = shape.footprint.giving(self.result);
            self.footprint.pass(trail, written);
        } else {
            self.forget();
            match written {
                0 => shape.footprint.pass(trail, 0),
                _ if written != shape.written => shape.footprint.opened().pass(trail, written),
                _ => shape.footprint.giving(frame.reg(shape.dst)).pass(trail, written),
            }
        }
        is_kept
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        self.operands.0 = ValueId::NONE;
    }

    /// Of a right operand that the rule did not look at, only the class matters.
    #[inline(always)]
    pub fn applies_to(&self, shape: &Shape, (left, right): (ValueId, ValueId)) -> bool {
        let is_unseen = || self.seen & bit(shape.sources[1]) == 0;
        left == self.operands.0
            && (right == self.operands.1 || is_unseen() && right.is_of_same_class(self.operands.1))
    }

    /// Does to a path all that the run did.
    #[inline(always)]
    pub fn replay(&self, shape: &Shape, frame: &mut FrameHead, trail: &mut Trail) {
        let written = shape.written;
        frame.regs[shape.dst.index()] = self.result;
        frame.read.regs |= self.read & !frame.written.regs;
        frame.written.regs |= written;
        self.footprint.enter(trail);
        self.footprint.pass(trail, written);
    }
}

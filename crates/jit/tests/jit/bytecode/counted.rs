//! Loops without a branch inside, whose counters go either way, and past the places where a width or a sign matters.

use bpfv_isa::{AluOp, Cond, Op, Operand, Reg, Size, Width};

use super::{AREA, DATA, Generator, slots};

/// The number that the bits of a width stand for.
fn value(bits: i64, width: Width, is_signed: bool) -> i128 {
    match (width, is_signed) {
        (Width::W32, false) => (bits as u32).into(),
        (Width::W32, true) => (bits as i32).into(),
        (Width::W64, false) => (bits as u64).into(),
        (Width::W64, true) => bits.into(),
    }
}

fn holds(width: Width, cond: Cond, left: i64, right: i32) -> bool {
    let is_signed = matches!(cond, Cond::SGt | Cond::SGe | Cond::SLt | Cond::SLe);
    let [left, right] = [left, right.into()].map(|bits| value(bits, width, is_signed));
    match cond {
        Cond::Eq => left == right,
        Cond::Ne => left != right,
        Cond::Gt | Cond::SGt => left > right,
        Cond::Ge | Cond::SGe => left >= right,
        Cond::Lt | Cond::SLt => left < right,
        Cond::Le | Cond::SLe => left <= right,
        Cond::Set => left & right != 0,
    }
}

impl Generator {
    pub(super) fn counted_loop(&mut self) -> Vec<Op> {
        if self.regs.len() < 4 {
            return Vec::new();
        }
        self.rng.shuffle(&mut self.regs);
        // A compare-and-exchange would destroy a counter in `r0`.
        self.regs.sort_by_key(|&reg| reg == Reg::R0);
        let (counter, copy) = (self.regs.remove(0), self.regs.remove(0));
        let (by, rounds) = (self.pick(&[1, 1, 2, 4, -1, -1, -3]), self.rng.i32(1..60));
        let span = i64::from(by * rounds);
        let is_index = self.rng.bool();
        let first = if is_index {
            self.rng.i64(0..4) - span.min(0)
        } else {
            self.pick(&[0, 0, 1 << 31, 1 << 32]) - span * self.rng.i64(0..=4) / 4
        };

        let width = self.width();
        let count = |dst| Op::Alu { width, op: AluOp::Add, dst, src: by.into() };
        let last = value(first + span, width, false) as i64;
        let (mut parts, tested, last) = match self.rng.u32(..5) {
            0 => (vec![vec![count(counter)]], counter, last),
            1 => {
                let before =
                    if rounds == 1 { first } else { value(last - i64::from(by), width, false) as i64 };
                (vec![vec![Op::mov64(copy, counter)], vec![count(counter)]], copy, before)
            }
            2 => (
                vec![vec![Op::mov64(copy, counter), count(copy)], vec![Op::mov64(counter, copy)]],
                copy,
                last,
            ),
            3 => {
                // The counter's register has another use while the count is elsewhere.
                let (away, back) = (Op::mov64(copy, counter), Op::mov64(counter, copy));
                (vec![vec![away, count(copy), Op::alu64(AluOp::Mul, counter, 3), back]], counter, last)
            }
            _ => {
                let back = self.pick(&[AluOp::Rsh, AluOp::Arsh]);
                let extension =
                    [Op::mov64(copy, counter), Op::alu64(AluOp::Lsh, copy, 32), Op::alu64(back, copy, 32)];
                let extended = value(last, Width::W32, back == AluOp::Arsh) as i64;
                (vec![vec![count(counter)], extension.to_vec()], copy, extended)
            }
        };

        // A call would destroy the counter.
        let may_call = std::mem::replace(&mut self.may_call, false);
        for _ in 0..self.rng.u32(1..4) {
            let source = self.pick(&[counter, tested]);
            let work = self.work_with(source, is_index);
            parts.insert(self.rng.usize(..=parts.len()), work);
        }
        self.may_call = may_call;
        self.regs.extend([counter, copy]);

        let mut ops = parts.concat();
        ops.push(self.test_that_ends(tested, last, by, -slots(&ops) - 1));
        [vec![Op::load_u64(counter, first as u64), Op::mov64(copy, counter)], ops].concat()
    }

    /// Something that may read `count`, which if `is_index` is below half of the area.
    fn work_with(&mut self, count: Reg, is_index: bool) -> Vec<Op> {
        let (total, term) = self.two_regs();
        let mut ops = match self.rng.u32(..6) {
            0 | 1 if is_index => {
                let load = Op::load(self.pick(&Size::ALL), term, term, self.rng.i16(0..AREA / 4));
                let [left, right] = self.pick(&[[DATA, count], [count, DATA]]);
                vec![Op::mov64(term, left), Op::alu64(AluOp::Add, term, right), load]
            }
            0..3 => {
                let by = self.rng.i32(-9..9);
                let mut ops =
                    vec![self.any_width(AluOp::Mov, term, count), self.any_width(AluOp::Add, term, by)];
                match self.rng.u32(..4) {
                    0 => ops.push(Op::alu64(AluOp::And, term, self.pick(&[7, 0xff, i32::MAX, -2]))),
                    1 => ops.extend(self.bit_field(term)),
                    _ => {}
                }
                ops
            }
            3 => {
                let op = self.pick(&[AluOp::Add, AluOp::Add, AluOp::Xor, AluOp::Sub, AluOp::Mul]);
                vec![self.any_width(op, term, count)]
            }
            4 => [self.bit_field(term), vec![self.any_width(AluOp::Mov, total, term)]].concat(),
            _ => return self.statement(0),
        };
        let op = self.pick(&[AluOp::Add, AluOp::Add, AluOp::Xor]);
        match self.rng.u32(..4) {
            0 => {}
            // The shift lets the upper half of one round's total show in the next.
            1 => ops.extend([
                Op::alu64(AluOp::Rsh, total, self.rng.i32(0..3)),
                Op::alu64(AluOp::Mul, term, -0x1234_5679),
                self.any_width(op, term, total),
                self.any_width(AluOp::Mov, total, term),
            ]),
            _ => ops.push(self.any_width(op, total, term)),
        }
        ops
    }

    fn any_width(&mut self, op: AluOp, dst: Reg, src: impl Into<Operand>) -> Op {
        Op::Alu { width: self.width(), op, dst, src: src.into() }
    }

    /// A jump that is not taken once `tested` is `last`, and is most often taken in the round before.
    fn test_that_ends(&mut self, tested: Reg, last: i64, by: i32, off: i16) -> Op {
        loop {
            let (width, cond) = (self.width(), self.pick(Cond::ALL));
            let limit = (last as i32).wrapping_add(self.rng.i32(-2..=2));
            let goes_on = holds(width, cond, last - i64::from(by), limit) || self.rng.u32(..50) == 0;
            if goes_on && !holds(width, cond, last, limit) {
                return Op::Branch { width, cond, dst: tested, src: limit.into(), off };
            }
        }
    }
}

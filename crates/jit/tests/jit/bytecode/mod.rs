//! Random bytecode that is dense in what the JIT and the fast interpreter rewrite, against the checking interpreter.
//!
//! No verifier limits these programs, so they reach operands and register pairs that verified ones rarely do.

mod counted;

use bpfv_interp::{Checked, Interpreter};
use bpfv_isa::{
    AluOp, AtomicOp, ByteOrder, Callee, Cond, Op, Operand, Reg, Size, Width, disassemble, encode_all,
};
use bpfv_runtime::Bytecode;
use bpfv_runtime::engine::Engine;
use fastrand::Rng;

use crate::{jits, run_trusted, seeds};

/// The bytes of data and of stack that a program uses. Offsets into either are below half of this.
const AREA: i16 = 512;
const DATA: Reg = Reg::R9;

fn number(rng: &mut Rng) -> u64 {
    let power = 1_u64 << rng.u32(..64);
    match rng.u32(..8) {
        0 | 1 => rng.u64(..12),
        2 => rng.i64(-3..0) as u64,
        3 => power,
        4 => power - 1,
        5 => {
            *rng.choice(&[0xff, 0xffff, 0xffff_ffff, 1 << 31, 1 << 32, 1 << 63, 31, 32, 4095, 4096]).unwrap()
        }
        _ => rng.u64(..) >> rng.u32(..64),
    }
}

struct Generator {
    rng: Rng,
    /// The registers that hold numbers. Few of them make values meet often; many fill the machine's.
    regs: Vec<Reg>,
    may_call: bool,
    favours_loops: bool,
}

impl Generator {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn reg(&mut self) -> Reg {
        self.regs[self.rng.usize(..self.regs.len())]
    }

    fn two_regs(&mut self) -> (Reg, Reg) {
        self.rng.shuffle(&mut self.regs);
        (self.regs[0], self.regs[1])
    }

    fn width(&mut self) -> Width {
        self.pick(&[Width::W32, Width::W64])
    }

    fn operand(&mut self) -> Operand {
        if self.rng.bool() { self.reg().into() } else { (number(&mut self.rng) as i32).into() }
    }

    /// A pointer register and an offset at which eight aligned bytes lie.
    fn place(&mut self) -> (Reg, i16) {
        let slots = self.pick(&[2, AREA / 16]);
        let off = 8 * self.rng.i16(0..slots);
        if self.rng.bool() { (DATA, off) } else { (Reg::FP, off - AREA) }
    }

    fn access(&mut self, base: Reg, off: i16, value: Reg) -> Op {
        let (size, off) = (self.pick(&Size::ALL), off + self.pick(&[0, 0, 0, 1, 4]));
        match self.rng.u32(..4) {
            0 => Op::store(size, base, off, value),
            1 => Op::store(size, base, off, number(&mut self.rng) as i32),
            kind => Op::Load { size, signed: kind == 2 && size != Size::DW, dst: value, base, off },
        }
    }

    /// An access through a computed pointer, which is then overwritten so that no address is observed.
    fn indexed_access(&mut self) -> Vec<Op> {
        let ((pointer, index), (base, off)) = (self.two_regs(), self.place());
        let detour = self.pick(&[0, 8, 5000, -70_000]);
        let mut ops = vec![Op::alu64(AluOp::And, index, 15)];
        if self.rng.bool() {
            ops.extend([Op::mov64(pointer, index), Op::alu64(AluOp::Lsh, pointer, self.rng.i32(0..4))]);
            ops.extend([Op::alu64(AluOp::Add, pointer, base), Op::alu64(AluOp::Add, pointer, detour)]);
        } else {
            ops.extend([Op::mov64(pointer, base), Op::alu64(AluOp::Add, pointer, detour)]);
            ops.push(Op::alu64(AluOp::Add, pointer, index));
        }
        ops.extend([Op::alu64(AluOp::Add, pointer, -detour), self.access(pointer, off, index)]);
        ops.push(Op::mov64(pointer, index));
        ops
    }

    /// A rotation, or something that is nearly one.
    fn rotation(&mut self) -> Vec<Op> {
        let ((value, part), width) = (self.two_regs(), self.width());
        let count = self.rng.i32(0..=width.bits() as i32);
        let rest = width.bits() as i32 - count + self.pick(&[0, 0, 0, 1]);
        let mut shifts = [AluOp::Lsh, AluOp::Rsh];
        self.rng.shuffle(&mut shifts);
        let steps = [
            (AluOp::Mov, part, value.into()),
            (shifts[0], part, count.into()),
            (shifts[1], value, rest.into()),
            (AluOp::Or, value, part.into()),
        ];
        let mut ops = steps
            .map(|(op, dst, src)| Op::Alu {
                width: if self.rng.u32(..12) == 0 { self.width() } else { width },
                op,
                dst,
                src,
            })
            .to_vec();
        ops.extend(self.rng.bool().then(|| Op::mov64(part, 1)));
        ops
    }

    /// Moves, shifts and masks in a row on one register.
    fn bit_field(&mut self, dst: Reg) -> Vec<Op> {
        use AluOp::{Add, And, Arsh, Lsh, Mov, Rsh};
        let count = self.rng.i32(0..64);
        let step = |this: &mut Self| {
            let op = this.pick(&[Mov, Add, And, And, Lsh, Lsh, Rsh, Arsh]);
            let src = if matches!(op, Lsh | Rsh | Arsh) && this.rng.u32(..4) != 0 {
                count.into()
            } else {
                this.operand()
            };
            Op::Alu { width: this.width(), op, dst, src }
        };
        (0..self.rng.u32(2..5)).map(|_| step(self)).collect()
    }

    fn statement(&mut self, depth: u32) -> Vec<Op> {
        if self.favours_loops && depth > 0 && self.rng.u32(..3) == 0 {
            return self.counted_loop();
        }
        let (width, dst) = (self.width(), self.reg());
        let op = match self.rng.u32(..39) {
            0 | 1 => Op::load_u64(dst, number(&mut self.rng)),
            2 => Op::Neg { width, dst },
            3 => {
                let sizes = &Size::ALL[..if width == Width::W32 { 2 } else { 3 }];
                Op::MovSx { width, from: self.pick(sizes), dst, src: self.reg() }
            }
            4 => Op::Swap {
                order: self.pick(&[ByteOrder::Little, ByteOrder::Big]),
                size: self.pick(&Size::ALL[1..]),
                dst,
            },
            5..9 => {
                let (base, off) = self.place();
                self.access(base, off, dst)
            }
            9 => {
                let ((base, off), size) = (self.place(), self.pick(&Size::ALL[2..]));
                Op::Atomic { size, op: self.pick(&AtomicOp::ALL), base, off, src: dst }
            }
            10 | 11 => return self.indexed_access(),
            12 => {
                return vec![
                    Op::alu64(AluOp::Lsh, dst, 32),
                    Op::alu64(self.pick(&[AluOp::Rsh, AluOp::Arsh]), dst, 32),
                ];
            }
            13..17 if depth > 0 => return self.choice(depth - 1),
            17 if depth > 0 => return self.repetition(depth - 1),
            18 if self.may_call => {
                // The distance is filled in later. The callee leaves the arguments undefined.
                let mut ops = Reg::ARGS.map(|arg| Op::mov64(arg, self.reg())).to_vec();
                ops.extend([Op::mov64(Reg::R1, DATA), Op::Call(Callee::Subprog(0))]);
                ops.extend(Reg::ARGS.map(|arg| Op::mov64(arg, Reg::R0)));
                return ops;
            }
            22 => {
                let ((base, off), size, by) = (self.place(), self.pick(&Size::ALL), self.operand());
                let add = Op::Alu { width, op: AluOp::Add, dst, src: by };
                let mut ops = vec![Op::load(size, dst, base, off), add, Op::store(size, base, off, dst)];
                ops.extend(self.rng.bool().then(|| Op::mov64(dst, 1)));
                return ops;
            }
            23 => return self.rotation(),
            24..27 => return self.bit_field(dst),
            27 | 28 if depth > 0 => return self.repetition(0),
            29 => {
                // The largest remainder, which is the end of its range.
                let divisor = self.rng.i32(2..6);
                return vec![
                    Op::Alu { width, op: AluOp::Mod, dst, src: divisor.into() },
                    Op::branch64(Cond::Ne, dst, divisor - 1, 1),
                    Op::Neg { width, dst },
                ];
            }
            19..22 => Op::Alu { width, op: AluOp::Mov, dst, src: self.operand() },
            _ => Op::Alu { width, op: self.pick(AluOp::ALL), dst, src: self.operand() },
        };
        vec![op]
    }

    fn block(&mut self, longest: u32, depth: u32) -> Vec<Op> {
        (0..self.rng.u32(..=longest)).flat_map(|_| self.statement(depth)).collect()
    }

    fn choice(&mut self, depth: u32) -> Vec<Op> {
        let (mut first, second) = (self.block(4, depth), self.block(2, depth));
        first.extend((!second.is_empty()).then(|| Op::Jump { off: slots(&second) }));
        let (width, cond, dst, src) = (self.width(), self.pick(Cond::ALL), self.reg(), self.operand());
        [vec![Op::Branch { width, cond, dst, src, off: slots(&first) }], first, second].concat()
    }

    /// A loop, whose counter the body cannot touch.
    fn repetition(&mut self, depth: u32) -> Vec<Op> {
        let Some(at) = self.regs.iter().position(|&reg| reg > Reg::R5).filter(|_| self.regs.len() > 2) else {
            return Vec::new();
        };
        let counter = self.regs.remove(at);
        let ((copy, other), by, first) = (self.two_regs(), self.rng.i32(1..4), self.rng.i32(0..3));
        let tested = if self.regs.len() > 2 && copy > Reg::R5 && self.rng.bool() {
            self.regs.remove(0)
        } else {
            counter
        };
        let mut parts = vec![self.block(if depth == 0 { 2 } else { 5 }, depth)];
        parts.push(vec![Op::Alu { width: self.width(), op: AluOp::Add, dst: counter, src: by.into() }]);
        parts.extend((tested != counter).then(|| vec![Op::mov64(tested, counter)]));
        if self.rng.bool() {
            // The counter indexes the data, and what is there may be gathered.
            let (total, op) = (self.reg(), self.pick(&[AluOp::Add, AluOp::Xor, AluOp::Or, AluOp::Sub]));
            let mut part = vec![
                Op::mov64(other, self.pick(&[counter, tested])),
                Op::alu64(AluOp::Lsh, other, self.rng.i32(0..3)),
            ];
            part.extend([
                Op::alu64(AluOp::Add, other, DATA),
                Op::load(self.pick(&Size::ALL), other, other, 0),
            ]);
            parts.push(
                [part, vec![Op::Alu { width: self.width(), op, dst: total, src: other.into() }]].concat(),
            );
        }
        self.rng.shuffle(&mut parts);
        if tested != counter && self.rng.bool() {
            parts.sort_by_key(|part| part[..] != [Op::mov64(tested, counter)]);
        }
        self.regs.extend([counter].into_iter().chain((tested != counter).then_some(tested)));
        let mut ops = parts.concat();
        let (width, cond) = (self.width(), self.pick(&[Cond::Ne, Cond::Lt, Cond::Le, Cond::SLt, Cond::SLe]));
        let limit = first + by * self.rng.i32(1..17) + if cond == Cond::Ne { 0 } else { self.rng.i32(-2..2) };
        ops.push(Op::Branch { width, cond, dst: tested, src: limit.max(0).into(), off: -slots(&ops) - 1 });
        [vec![Op::mov64(tested, 0), Op::mov64(counter, first)], ops].concat()
    }

    /// Starts from the data and ends by mixing every number into the result.
    fn function(&mut self) -> Vec<Op> {
        self.regs = Reg::ALL[1..9].to_vec();
        self.rng.shuffle(&mut self.regs);
        self.regs.truncate(self.rng.usize(1..=8));
        self.regs.push(Reg::R0);
        let mut ops = vec![Op::mov64(DATA, Reg::R1)];
        ops.extend((0..).zip(&self.regs).map(|(slot, &reg)| Op::load(Size::DW, reg, DATA, 8 * slot)));
        ops.extend(self.block(24, 2));
        for &reg in self.regs.iter().filter(|&&reg| reg != Reg::R0) {
            ops.extend([Op::alu64(AluOp::Mul, Reg::R0, 0x1_0001), Op::alu64(AluOp::Add, Reg::R0, reg)]);
        }
        ops.push(Op::Exit);
        ops
    }

    fn program(&mut self) -> Vec<Op> {
        self.may_call = self.rng.bool();
        let mut ops = self.function();
        let mut to_end = i32::from(slots(&ops));
        for op in &mut ops {
            to_end -= op.slots() as i32;
            if let Op::Call(callee) = op {
                *callee = Callee::Subprog(to_end);
            }
        }
        if ops.iter().any(|op| matches!(op, Op::Call(_))) {
            self.may_call = false;
            ops.extend(self.function());
        }
        ops
    }
}

fn slots(ops: &[Op]) -> i16 {
    ops.iter().map(|op| op.slots() as i16).sum()
}

#[test]
fn the_jit_agrees_with_the_checking_interpreter() {
    compare_engines(false);
}

#[test]
fn the_engines_agree_on_counted_loops() {
    compare_engines(true);
}

fn compare_engines(favours_loops: bool) {
    for seed in seeds(1500) {
        let mut generator =
            Generator { rng: Rng::with_seed(seed), regs: Vec::new(), may_call: false, favours_loops };
        let insns = encode_all(generator.program());
        let input: Vec<u8> = (0..AREA / 8).flat_map(|_| number(&mut generator.rng).to_le_bytes()).collect();

        let mut expected_data = input.clone();
        let expected = Bytecode::new(&insns, &Checked::default()).unwrap().run(&mut expected_data).unwrap();
        let [optimising, plain] = jits();
        for (index, engine) in [&optimising as &dyn Engine, &plain, &Interpreter].into_iter().enumerate() {
            let mut data = input.clone();
            let result = run_trusted(&insns, engine, &mut data);
            assert!(
                (result, &data) == (expected, &expected_data),
                "seed {seed}, engine {index}:\n{}",
                disassemble(&insns)
            );
        }
    }
}

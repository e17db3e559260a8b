//! Within straight-line code, reads a value from where it came from.
//!
//! That turns BPF's two-address pairs into single instructions, pointer arithmetic into addressing
//! modes, and reloads from the stack into copies. What falls out of use is removed later.

use bpfv_isa::{AluOp, Size, Width};

use crate::ir::{Address, Binary, Condition, Function, Index, Inst, Unary, Value, Var, VarSet, size_mask};

/// How many stores to the stack are remembered.
const REMEMBERED_STORES: usize = 8;

/// A variable's value in terms of others' current values.
#[derive(Clone, Copy)]
enum Source {
    Sum(Address),
    Scaled(Index),
    LowHalf(Var),
    /// Shifted left by 32, the first half of how older compilers extend a 32-bit number.
    Raised(Var),
}

impl Source {
    fn vars(self) -> VarSet {
        match self {
            Self::Sum(address) => address.into(),
            Self::Scaled(Index { var, .. }) | Self::LowHalf(var) | Self::Raised(var) => var.into(),
        }
    }
}

#[derive(Clone, Copy)]
struct Spill {
    disp: i32,
    size: Size,
    value: Value,
}

#[derive(Default)]
struct Known {
    sources: [Option<Source>; Var::COUNT],
    spills: Vec<Spill>,
}

pub(super) fn propagate(function: &mut Function) {
    let mut known = Known::default();
    for at in 0..function.steps.len() {
        if let Some([first, second]) = function.steps.get_mut(at..at + 2) {
            fuse_extension(&mut first.inst, &mut second.inst);
        }
        let inst = &mut function.steps[at].inst;
        *inst = known.rewrite(*inst);
        known.record(*inst);
    }
    function
        .steps
        .retain(|step| !matches!(step.inst, Inst::Unary { op: Unary::COPY, dst, src } if dst == src));
}

/// `x <<= 32; x >>= 32` is one extension.
fn fuse_extension(first: &mut Inst, second: &mut Inst) {
    if let Inst::Binary(Binary { op: AluOp::Lsh, width: Width::W64, dst, lhs, rhs: Value::Imm(32) }) = *first
        && let Inst::Binary(down @ Binary { width: Width::W64, rhs: Value::Imm(32), .. }) = *second
        && (down.dst, down.lhs) == (dst, dst)
        && let Some(op) = extension(down.op)
    {
        *first = Inst::Unary { op, dst, src: lhs };
        *second = Inst::copy(Width::W64, dst, dst);
    }
}

fn extension(shift_down: AluOp) -> Option<Unary> {
    match shift_down {
        AluOp::Rsh => Some(Unary::ZeroExtend(Size::W)),
        AluOp::Arsh => Some(Unary::SignExtend(Size::W, Width::W64)),
        _ => None,
    }
}

impl Known {
    /// The oldest variable that equals `var` in `width`.
    fn original(&self, width: Width, var: Var) -> Var {
        match self.sources[var.index()] {
            Some(Source::Sum(Address { base, index: None, disp: 0 })) if base != Var::FRAME => base,
            Some(Source::LowHalf(whole)) if width == Width::W32 => whole,
            _ => var,
        }
    }

    fn operand(&self, width: Width, value: Value) -> Value {
        if let Value::Var(var) = value { self.original(width, var).into() } else { value }
    }

    fn as_address(&self, var: Var) -> Address {
        if let Some(Source::Sum(address)) = self.sources[var.index()] {
            address
        } else {
            Address::new(var, 0)
        }
    }

    fn address(&self, address: Address) -> Address {
        let base = self.as_address(address.base);
        if base.index.is_some() && address.index.is_some() {
            return address;
        }
        Address { index: base.index.or(address.index), ..base }.offset(address.disp).unwrap_or(address)
    }

    /// `base + addend` as an address.
    fn sum(&self, base: Var, addend: Value) -> Option<Address> {
        let addend = match addend {
            Value::Imm(imm) => return self.as_address(base).offset(imm),
            Value::Var(addend) => addend,
        };
        let is_scaled = |var: Var| matches!(self.sources[var.index()], Some(Source::Scaled(_)));
        let swap = is_scaled(base) || self.as_address(addend).base == Var::FRAME;
        let (base, addend) = if swap { (addend, base) } else { (base, addend) };
        let index = match self.sources[addend.index()] {
            Some(Source::Scaled(index)) => index,
            _ => Index { var: addend, shift: 0 },
        };
        Some(self.address(Address { base, index: Some(index), disp: 0 }))
    }

    fn rewrite(&self, inst: Inst) -> Inst {
        match inst {
            Inst::Unary { op, dst, src } => {
                let width = if op.reads_upper_half() { Width::W64 } else { Width::W32 };
                // A copy onto itself is about to be removed.
                Inst::Unary {
                    op,
                    dst,
                    src: if op == Unary::COPY && src == dst { src } else { self.original(width, src) },
                }
            }
            Inst::Binary(binary) => self.binary(binary),
            Inst::Sum { dst, address } => Inst::Sum { dst, address: self.address(address) },
            Inst::Load { size, signed, dst, address } => {
                let address = self.address(address);
                let reload = if signed { None } else { self.reload(size, dst, address) };
                reload.unwrap_or(Inst::Load { size, signed, dst, address })
            }
            Inst::Store { size, address, src } => {
                let width = if size == Size::DW { Width::W64 } else { Width::W32 };
                Inst::Store { size, address: self.address(address), src: self.operand(width, src) }
            }
            Inst::Increase { size, address, by } => {
                Inst::Increase { size, address: self.address(address), by }
            }
            Inst::Branch(condition @ Condition { width, lhs, rhs, .. }, target) => {
                let (lhs, rhs) = (self.original(width, lhs), self.operand(width, rhs));
                Inst::Branch(Condition { lhs, rhs, ..condition }, target)
            }
            _ => inst,
        }
    }

    fn binary(&self, binary: Binary) -> Inst {
        let Binary { op, width, dst, .. } = binary;
        let (lhs, rhs) = (self.original(width, binary.lhs), self.operand(width, binary.rhs));
        if width == Width::W64 {
            if op == AluOp::Add
                && let Some(address) = self.sum(lhs, rhs)
            {
                return Inst::Sum { dst, address };
            }
            if let (Some(Source::Raised(src)), Some(op), Value::Imm(32)) =
                (self.sources[lhs.index()], extension(op), rhs)
            {
                return Inst::Unary { op, dst, src };
            }
        }
        Inst::Binary(Binary { lhs, rhs, ..binary })
    }

    fn reload(&self, size: Size, dst: Var, address: Address) -> Option<Inst> {
        let disp = stack_slot(address)?;
        Some(match self.spills.iter().find(|spill| spill.disp == disp && spill.size >= size)?.value {
            Value::Var(src) => Inst::Unary { op: Unary::ZeroExtend(size), dst, src },
            Value::Imm(imm) => Inst::Const { dst, value: imm as u64 & size_mask(size) },
        })
    }

    fn record(&mut self, inst: Inst) {
        match inst {
            Inst::Unary { op: Unary::COPY, dst, src } if dst == src => return,
            Inst::Label(_) => {
                self.sources.fill(None);
                self.spills.clear();
            }
            Inst::Store { size, address, src } => self.store(size, address, src),
            Inst::Call { .. } | Inst::Increase { .. } | Inst::Atomic { .. } | Inst::StoreRelease { .. } => {
                self.spills.clear()
            }
            _ => {}
        }
        let mut written = inst.writes();
        if matches!(
            inst,
            Inst::Binary(Binary { op: AluOp::Div | AluOp::Mod | AluOp::SDiv | AluOp::SMod, .. })
        ) {
            // It may yet become a multiplication, which needs them.
            written = written | Var::T0 | Var::T1;
        }
        if written != VarSet::EMPTY {
            self.forget(written);
        }
        if let Some((dst, source)) = inst.pure_result().zip(source_of(inst))
            && !source.vars().intersects(written)
        {
            self.sources[dst.index()] = Some(source);
        }
    }

    fn forget(&mut self, vars: VarSet) {
        vars.iter().for_each(|var| self.sources[var.index()] = None);
        for source in &mut self.sources {
            source.take_if(|source| source.vars().intersects(vars));
        }
        self.spills.retain(|spill| !vars.intersects(spill.value.into()));
    }

    fn store(&mut self, size: Size, address: Address, value: Value) {
        // Any other pointer may point into the stack as well.
        let Some(disp) = stack_slot(address) else { return self.spills.clear() };
        let end = |disp: i32, size: Size| disp + size.bytes() as i32;
        self.spills.retain(|spill| end(spill.disp, spill.size) <= disp || end(disp, size) <= spill.disp);
        if self.spills.len() == REMEMBERED_STORES {
            self.spills.remove(0);
        }
        self.spills.push(Spill { disp, size, value });
    }
}

fn stack_slot(address: Address) -> Option<i32> {
    (address.base == Var::FRAME && address.index.is_none()).then_some(address.disp)
}

fn source_of(inst: Inst) -> Option<Source> {
    match inst {
        Inst::Sum { address, .. } => Some(Source::Sum(address)),
        Inst::Unary { op: Unary::COPY, src, .. } => Some(Source::Sum(Address::new(src, 0))),
        Inst::Unary { op: Unary::ZeroExtend(Size::W), src, .. } => Some(Source::LowHalf(src)),
        Inst::Binary(Binary { op: AluOp::Lsh, width: Width::W64, lhs, rhs: Value::Imm(shift), .. }) => {
            match shift as u8 {
                shift @ ..=Index::MAX_SHIFT => Some(Source::Scaled(Index { var: lhs, shift })),
                32 => Some(Source::Raised(lhs)),
                _ => None,
            }
        }
        _ => None,
    }
}

//! Loads, stores and atomics on aarch64.

use bpfv_isa::{AluOp, AtomicOp, Size, Width};
use bpfv_runtime::engine;
use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{ADDRESS, RESULT, SCRATCH, X0, X1, X2};
use crate::assemble::Emitter;
use crate::frame::Register;
use crate::ir::{Address, Callee, Index, Value, Var};

/// Holds a value on its way back to memory.
const NEW: Register = 8;

/// The addressing modes of a load or store. The first register may be the stack pointer.
enum Mode {
    /// A multiple of the access's size, up to 4095 times it.
    Scaled(Register, u32),
    /// From -256 to 255.
    Unscaled(Register, i32),
    /// A register, shifted by nothing or by the access's size.
    Indexed(Register, Register, u32),
}

/// Assembles an access in the given mode; the mnemonic for an unscaled offset comes second.
macro_rules! access {
    ($asm:expr, $mode:expr; $op:ident $unscaled:ident $($register:tt)+) => {
        match $mode {
            Mode::Scaled(base, offset) => a64!($asm; $op $($register)+, [XSP(base), offset]),
            Mode::Unscaled(base, offset) => a64!($asm; $unscaled $($register)+, [XSP(base), offset]),
            Mode::Indexed(base, index, 0) => a64!($asm; $op $($register)+, [XSP(base), X(index)]),
            Mode::Indexed(base, index, shift) => a64!($asm; $op $($register)+, [XSP(base), X(index), lsl shift]),
        }
    };
}

impl Emitter<'_> {
    /// May destroy [`SCRATCH`].
    pub(super) fn sum(&mut self, dst: Register, address: Address) {
        let (mut base, disp) = self.base(address);
        if let Some(index) = address.index {
            self.add_index(dst, base, index);
            if disp == 0 {
                return;
            }
            base = dst;
        }
        if !self.with_immediate(AluOp::Add, Width::W64, dst, base, disp) {
            self.constant(SCRATCH, disp as u64);
            a64!(self.asm; add XSP(dst), XSP(base), X(SCRATCH), uxtx 0);
        }
    }

    fn add_index(&mut self, dst: Register, base: Register, Index { var, shift }: Index) {
        let index = self.reg(var);
        a64!(self.asm; add XSP(dst), XSP(base), X(index), uxtx u32::from(shift));
    }

    /// May destroy [`SCRATCH`], which the result does not need.
    fn mode(&mut self, size: Size, address: Address) -> Mode {
        let (mut base, disp) = self.base(address);
        let scale = size.bytes();
        let scaled =
            u32::try_from(disp).ok().filter(|disp| disp.is_multiple_of(scale) && disp / scale < 4096);
        if scaled.is_none() && !(-256..256).contains(&disp) {
            self.sum(ADDRESS, address);
            return Mode::Scaled(ADDRESS, 0);
        }
        if let Some(index) = address.index {
            if disp == 0 && [0, scale.ilog2()].contains(&index.shift.into()) {
                return Mode::Indexed(base, self.reg(index.var), index.shift.into());
            }
            self.add_index(ADDRESS, base, index);
            base = ADDRESS;
        }
        scaled.map_or(Mode::Unscaled(base, disp), |offset| Mode::Scaled(base, offset))
    }

    pub(super) fn load(&mut self, size: Size, signed: bool, dst: Register, address: Address) {
        let mode = self.mode(size, address);
        match (size, signed) {
            (Size::B, false) => access!(self.asm, mode; ldrb ldurb W(dst)),
            (Size::H, false) => access!(self.asm, mode; ldrh ldurh W(dst)),
            (Size::W, false) => access!(self.asm, mode; ldr ldur W(dst)),
            (Size::B, true) => access!(self.asm, mode; ldrsb ldursb X(dst)),
            (Size::H, true) => access!(self.asm, mode; ldrsh ldursh X(dst)),
            (Size::W, true) => access!(self.asm, mode; ldrsw ldursw X(dst)),
            (Size::DW, _) => access!(self.asm, mode; ldr ldur X(dst)),
        }
    }

    pub(super) fn store(&mut self, size: Size, address: Address, src: Value) {
        let mode = self.mode(size, address);
        let src = self.operand(if size == Size::DW { Width::W64 } else { Width::W32 }, src);
        self.store_register(size, mode, src);
    }

    pub(super) fn increase(&mut self, size: Size, address: Address, by: Value) {
        self.load(size, false, NEW, address);
        if !matches!(by, Value::Imm(imm) if self.with_immediate(AluOp::Add, Width::W64, NEW, NEW, imm)) {
            let by = self.operand(Width::W64, by);
            self.with_register(AluOp::Add, Width::W64, NEW, NEW, by);
        }
        let mode = self.mode(size, address);
        self.store_register(size, mode, NEW);
    }

    fn store_register(&mut self, size: Size, mode: Mode, src: Register) {
        match size {
            Size::B => access!(self.asm, mode; strb sturb W(src)),
            Size::H => access!(self.asm, mode; strh sturh W(src)),
            Size::W => access!(self.asm, mode; str stur W(src)),
            Size::DW => access!(self.asm, mode; str stur X(src)),
        }
    }

    pub(super) fn load_acquire(&mut self, size: Size, dst: Register, address: Address) {
        self.sum(ADDRESS, address);
        match size {
            Size::B => a64!(self.asm; ldarb W(dst), [x16]),
            Size::H => a64!(self.asm; ldarh W(dst), [x16]),
            Size::W => a64!(self.asm; ldar W(dst), [x16]),
            Size::DW => a64!(self.asm; ldar X(dst), [x16]),
        }
    }

    pub(super) fn store_release(&mut self, size: Size, address: Address, src: Register) {
        self.sum(ADDRESS, address);
        match size {
            Size::B => a64!(self.asm; stlrb W(src), [x16]),
            Size::H => a64!(self.asm; stlrh W(src), [x16]),
            Size::W => a64!(self.asm; stlr W(src), [x16]),
            Size::DW => a64!(self.asm; stlr X(src), [x16]),
        }
    }

    pub(super) fn probe(&mut self, size: Size, signed: bool, dst: Var, address: Address) {
        self.sum(ADDRESS, address);
        let saved = self.frame.volatile_homes(self.live - dst);
        self.push_all(&saved);
        self.copy(X0, ADDRESS);
        self.constant(X1, size.bytes().into());
        self.constant(X2, signed.into());
        self.call(Callee::Helper(engine::probe as engine::HelperFn as usize as u64));
        self.copy(self.reg(dst), X0);
        self.pop_all(&saved);
    }

    /// An exclusive load and store, which every aarch64 processor has. As in Linux, an operation
    /// that returns the old value is a full barrier.
    pub(super) fn atomic(&mut self, size: Size, op: AtomicOp, address: Address, src: Register) {
        const OLD: Register = SCRATCH;
        let width = if size == Size::DW { Width::W64 } else { Width::W32 };
        let (retry, done) = (self.asm.new_dynamic_label(), self.asm.new_dynamic_label());
        self.sum(ADDRESS, address);
        a64!(self.asm; =>retry);
        sized!(self.asm, width; ldxr (OLD); [x16]);
        if op == AtomicOp::CmpXchg {
            sized!(self.asm, width; cmp (OLD), (RESULT));
            a64!(self.asm; b.ne =>done);
        }
        self.with_register(op.alu().unwrap_or(AluOp::Mov), width, NEW, OLD, src);
        match width {
            Width::W32 => a64!(self.asm; stlxr w6, W(NEW), [x16]),
            Width::W64 => a64!(self.asm; stlxr w6, X(NEW), [x16]),
        }
        a64!(self.asm; cbnz w6, =>retry; =>done);
        if op.fetches() {
            a64!(self.asm; dmb ish);
            self.copy(if op == AtomicOp::CmpXchg { RESULT } else { src }, OLD);
        }
    }
}

//! Loads, stores and atomics on x86_64.

use bpfv_isa::{AluOp, AtomicOp, Size, Width};
use bpfv_runtime::engine;
use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{RAX, RCX, RDI, RDX, RSI, SCRATCH};
use crate::assemble::Emitter;
use crate::frame::Register;
use crate::ir::{Address, Callee, Index, Value, Var};

/// Assembles an instruction around a memory operand, whose shape the assembler must see literally.
macro_rules! at {
    ($this:expr, $address:expr; {$($before:tt)*} {$($after:tt)*}) => {{
        let (base, disp) = $this.base($address);
        let index = $address.index.map(|Index { var, shift }| ($this.reg(var), shift));
        match (index, i8::try_from(disp)) {
            (None, Ok(disp)) => x86!($this.asm; $($before)* [BYTE Rq(base) + disp] $($after)*),
            (None, Err(_)) => x86!($this.asm; $($before)* [Rq(base) + disp] $($after)*),
            (Some((index, 0)), Ok(disp)) => x86!($this.asm; $($before)* [BYTE Rq(base) + Rq(index) * 1 + disp] $($after)*),
            (Some((index, 0)), Err(_)) => x86!($this.asm; $($before)* [Rq(base) + Rq(index) * 1 + disp] $($after)*),
            (Some((index, 1)), _) => x86!($this.asm; $($before)* [Rq(base) + Rq(index) * 2 + disp] $($after)*),
            (Some((index, 2)), _) => x86!($this.asm; $($before)* [Rq(base) + Rq(index) * 4 + disp] $($after)*),
            (Some((index, _)), _) => x86!($this.asm; $($before)* [Rq(base) + Rq(index) * 8 + disp] $($after)*),
        }
    }};
}

impl Emitter<'_> {
    pub(super) fn sum(&mut self, dst: Register, address: Address) {
        match (self.base(address), address.index) {
            ((base, 0), None) => self.copy(dst, base),
            ((base, disp), None) if base == dst => self.in_place(AluOp::Add, Width::W64, dst, disp.into()),
            ((base, 0), Some(Index { var, shift: 0 })) if base == dst => {
                self.in_place(AluOp::Add, Width::W64, dst, var.into())
            }
            _ => at!(self, address; {lea Rq(dst),} {}),
        }
    }

    pub(super) fn load(&mut self, size: Size, signed: bool, dst: Register, address: Address) {
        match (size, signed) {
            (Size::B, false) => at!(self, address; {movzx Rd(dst), BYTE} {}),
            (Size::H, false) => at!(self, address; {movzx Rd(dst), WORD} {}),
            (Size::W, false) => at!(self, address; {mov Rd(dst),} {}),
            (Size::B, true) => at!(self, address; {movsx Rq(dst), BYTE} {}),
            (Size::H, true) => at!(self, address; {movsx Rq(dst), WORD} {}),
            (Size::W, true) => at!(self, address; {movsxd Rq(dst), DWORD} {}),
            (Size::DW, _) => at!(self, address; {mov Rq(dst),} {}),
        }
    }

    pub(super) fn store(&mut self, size: Size, address: Address, src: Value) {
        match src {
            Value::Var(src) => {
                let src = self.reg(src);
                match size {
                    Size::B => at!(self, address; {mov} {, Rb(src)}),
                    Size::H => at!(self, address; {mov} {, Rw(src)}),
                    Size::W => at!(self, address; {mov} {, Rd(src)}),
                    Size::DW => at!(self, address; {mov} {, Rq(src)}),
                }
            }
            Value::Imm(imm) => match size {
                Size::B => at!(self, address; {mov BYTE} {, imm as i8}),
                Size::H => at!(self, address; {mov WORD} {, imm as i16}),
                Size::W => at!(self, address; {mov DWORD} {, imm}),
                Size::DW => at!(self, address; {mov QWORD} {, imm}),
            },
        }
    }

    pub(super) fn increase(&mut self, size: Size, address: Address, by: Value) {
        match by {
            Value::Imm(imm) if size == Size::DW => at!(self, address; {add QWORD} {, imm}),
            Value::Imm(imm) => at!(self, address; {add DWORD} {, imm}),
            Value::Var(by) => {
                let by = self.reg(by);
                match size {
                    Size::DW => at!(self, address; {add} {, Rq(by)}),
                    _ => at!(self, address; {add} {, Rd(by)}),
                }
            }
        }
    }

    pub(super) fn probe(&mut self, size: Size, signed: bool, dst: Var, address: Address) {
        self.sum(SCRATCH, address);
        let mut saved = self.frame.volatile_homes(self.live - dst);
        if !saved.len().is_multiple_of(2) {
            // Keeps the stack aligned.
            saved.push(saved[0]);
        }
        self.push_all(&saved);
        self.copy(RDI, SCRATCH);
        self.constant(RSI, size.bytes().into());
        self.constant(RDX, signed.into());
        self.call(Callee::Helper(engine::probe as engine::HelperFn as usize as u64));
        self.copy(self.reg(dst), RAX);
        self.pop_all(&saved);
    }

    pub(super) fn atomic(&mut self, size: Size, op: AtomicOp, address: Address, src: Register) {
        let width = if size == Size::DW { Width::W64 } else { Width::W32 };
        self.sum(SCRATCH, address);
        macro_rules! update {
            ($($op:ident)+) => {
                match width {
                    Width::W32 => x86!(self.asm; $($op)+ [r11], Rd(src)),
                    Width::W64 => x86!(self.asm; $($op)+ [r11], Rq(src)),
                }
            };
        }
        match op {
            AtomicOp::Add => update!(lock add),
            AtomicOp::Or => update!(lock or),
            AtomicOp::And => update!(lock and),
            AtomicOp::Xor => update!(lock xor),
            AtomicOp::FetchAdd => update!(lock xadd),
            AtomicOp::Xchg => update!(xchg),
            AtomicOp::CmpXchg => {
                update!(lock cmpxchg);
                // A successful exchange leaves the upper half of `rax` as it was.
                if width == Width::W32 {
                    x86!(self.asm; mov eax, eax);
                }
            }
            AtomicOp::FetchOr | AtomicOp::FetchAnd | AtomicOp::FetchXor => self.fetch_bitwise(op, width, src),
        }
    }

    /// x86 cannot fetch with a bitwise operation, so this retries an exchange at the address in `r11`.
    fn fetch_bitwise(&mut self, op: AtomicOp, width: Width, src: Register) {
        self.push_all(&[RAX, RCX, src]);
        sized!(self.asm, width; mov (RAX); [r11]);
        let retry = self.asm.new_dynamic_label();
        x86!(self.asm; =>retry; mov rcx, [rsp]);
        match op {
            AtomicOp::FetchOr => x86!(self.asm; or rcx, rax),
            AtomicOp::FetchAnd => x86!(self.asm; and rcx, rax),
            _ => x86!(self.asm; xor rcx, rax),
        }
        match width {
            Width::W32 => x86!(self.asm; lock cmpxchg [r11], ecx),
            Width::W64 => x86!(self.asm; lock cmpxchg [r11], rcx),
        }
        x86!(self.asm; jne BYTE =>retry; mov r11, rax);
        self.pop_all(&[RAX, RCX, src]);
        self.copy(src, SCRATCH);
    }
}

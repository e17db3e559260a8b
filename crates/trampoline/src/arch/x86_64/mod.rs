//! x86_64: the trampoline's frame, and the few instructions that Rust cannot spell.

mod addressing;
mod encode;
mod lifter;
mod lifting;
mod moving;
mod pattern;

use std::arch::{asm, is_x86_feature_detected};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU8, Ordering};

pub use encode::*;
pub use lifter::{Insn, Lifter};
pub use lifting::{CONVENTION, general_instruction_len};
pub use moving::{branch_targets, far_targets, inner_switch, movable_length, move_instructions, windows};

use crate::thread::Local;

/// How many general registers carry arguments.
pub const GENERAL_ARGUMENTS: usize = 6;
/// How many vector registers carry arguments.
pub const FLOAT_ARGUMENTS: usize = 8;
/// How many words the kernel's `pt_regs` has.
pub const KERNEL_REGISTERS: usize = 21;
/// Which of them each general argument is.
pub const KERNEL_ARGUMENT_WORDS: [usize; GENERAL_ARGUMENTS] = [14, 13, 12, 11, 9, 8];
/// Which of them the result is.
pub const KERNEL_RESULT_WORD: usize = 10;
/// DWARF's numbers for the stack pointer, the frame pointer, the first callee-saved register, and the return address.
pub const DWARF_REGISTERS: [u16; 4] = [7, 6, 3, 16];
/// Whether a call leaves its return address in a register.
pub const HAS_LINK_REGISTER: bool = false;
/// How many bytes below its stack pointer a function may keep data in.
pub const RED_ZONE: usize = 128;
/// How many words apart the trampoline saves the vector registers.
pub const VECTOR_WORDS: usize = 4;

pub(super) const AVX: u8 = 1;
/// Which vector registers there are: 0 for SSE, 1 for AVX, 2 for AVX-512.
pub(super) static VECTOR_LEVEL: AtomicU8 = AtomicU8::new(0);

/// Tells the trampoline which registers to save. Must run before the first patch.
pub fn detect_features() {
    let level = u8::from(is_x86_feature_detected!("avx")) + u8::from(is_x86_feature_detected!("avx512bw"));
    VECTOR_LEVEL.store(level, Ordering::Relaxed);
}

/// The general registers, as the trampoline saved them.
#[repr(C)]
pub struct Frame {
    /// rdi, rsi, rdx, rcx, r8 and r9.
    pub arguments: [u64; GENERAL_ARGUMENTS],
    rax: u64,
    r10_to_r15: [u64; 6],
    /// rbx.
    pub keep: usize,
    /// rbp.
    pub frame_pointer: usize,
    /// On entry, the body's address or the site; on exit, the record.
    pub key: usize,
    pub return_address: usize,
}

impl Frame {
    /// The caller's stack pointer, which is also where the stack arguments begin.
    #[inline]
    pub fn caller_stack(&self) -> usize {
        std::ptr::from_ref(self).addr() + size_of::<Self>()
    }

    #[inline]
    pub fn result(&self) -> [u64; 2] {
        [self.rax, self.arguments[2]]
    }

    #[inline]
    pub fn set_result(&mut self, value: u64) {
        self.rax = value;
    }

    /// The registers in the order of the kernel's `pt_regs`.
    pub fn kernel_registers(&self, ip: usize, stack_pointer: usize) -> [u64; KERNEL_REGISTERS] {
        let [di, si, dx, cx, r8, r9] = self.arguments;
        let [r10, r11, r12, r13, r14, r15] = self.r10_to_r15;
        let (bp, bx, ax) = (self.frame_pointer as u64, self.keep as u64, self.rax);
        let (no_syscall, user_cs, flags, user_ss) = (u64::MAX, 0x33, 0x202, 0x2b);
        let (ip, sp) = (ip as u64, stack_pointer as u64);
        [
            r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, no_syscall, ip, user_cs, flags,
            sp, user_ss,
        ]
    }

    /// The registers that a call leaves as they are.
    pub fn callee_saved(&self) -> impl Iterator<Item = u64> {
        let [_, _, r12, r13, r14, r15] = self.r10_to_r15;
        [self.keep as u64, self.frame_pointer as u64, r12, r13, r14, r15].into_iter()
    }

    /// The top of the compiler's shadow call stack, which this processor does not have.
    pub fn shadow_call_stack(&self) -> Option<usize> {
        None
    }
}

/// The calling thread's own variables.
#[inline]
pub fn local() -> *const Local {
    let address: *const Local;
    // SAFETY: adds the variable's initial-exec offset to the thread pointer, which fs:0 holds.
    unsafe {
        asm!(
            "mov {0}, [rip + bpfv_local@GOTTPOFF]",
            "add {0}, fs:[0]",
            out(reg) address,
            options(nostack, readonly),
        );
    }
    address
}

/// The processor's time counter, in units of its own.
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: every x86_64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Removes a pointer-authentication code, which this processor does not have.
#[inline]
pub fn strip_signature(address: usize) -> usize {
    address
}

/// Makes written code visible to instruction fetch, which this processor does by itself.
pub fn flush_instructions(_: std::ops::Range<usize>) {}

/// Calls `function` with the stack pointer at `top`.
///
/// # Safety
/// `top` is the aligned end of a stack that is large enough, and that nothing else is using.
pub unsafe fn call_on_stack(top: usize, function: extern "C" fn(*mut c_void), argument: *mut c_void) {
    // SAFETY: the caller's promise; the old stack pointer waits in a callee-saved register.
    unsafe {
        asm!(
        "mov r12, rsp",
        "mov rsp, {top}",
        "call {function}",
        "mov rsp, r12",
            top = in(reg) top,
            function = in(reg) function,
            in("rdi") argument,
            out("r12") _,
            clobber_abi("C"),
        );
    }
}

/// Waits on or wakes a futex without passing through any code that might be under patch.
#[inline(always)]
pub fn futex(word: *const u32, operation: i32, value: u32) {
    // SAFETY: waiting and waking only read the word, and the kernel checks its address.
    unsafe {
        asm!(
            "syscall",
            inout("rax") libc::SYS_futex => _,
            in("rdi") word, in("rsi") operation, in("rdx") value, in("r10") 0_usize,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
}

/// Where an interrupted thread will go on.
pub fn program_counter(context: &mut libc::ucontext_t) -> *mut usize {
    (&raw mut context.uc_mcontext.gregs[libc::REG_RIP as usize]).cast()
}

/// Where a signal frame keeps the registers, if the unwind tables do not say. Here they do.
pub fn signal_frame_offsets(_: usize) -> Option<[i32; 5]> {
    None
}

/// Whether `code` saves its return address on the compiler's shadow call stack.
pub fn pushes_shadow_call_stack(_: &[u8]) -> bool {
    false
}

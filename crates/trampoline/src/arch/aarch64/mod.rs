//! aarch64: the trampoline's frame, and the few instructions that Rust cannot spell.

mod encode;
mod lifting;
mod moving;

use std::arch::asm;
use std::ffi::c_void;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

pub use encode::*;
pub use lifting::{CONVENTION, Insn, Lifter, general_instruction_len};
pub use moving::{branch_targets, far_targets, inner_switch, movable_length, move_instructions, windows};

use crate::read_memory;
use crate::thread::Local;

/// How many general registers carry arguments.
pub const GENERAL_ARGUMENTS: usize = 8;
/// How many vector registers carry arguments.
pub const FLOAT_ARGUMENTS: usize = 8;
/// How many words the kernel's `user_pt_regs` has.
pub const KERNEL_REGISTERS: usize = 34;
/// Which of them each general argument is.
pub const KERNEL_ARGUMENT_WORDS: [usize; GENERAL_ARGUMENTS] = [0, 1, 2, 3, 4, 5, 6, 7];
/// Which of them the result is.
pub const KERNEL_RESULT_WORD: usize = 0;
/// DWARF's numbers for the stack pointer, the frame pointer, the first callee-saved register, and the return address.
pub const DWARF_REGISTERS: [u16; 4] = [31, 29, 19, 30];
/// Whether a call leaves its return address in a register.
pub const HAS_LINK_REGISTER: bool = true;
/// How many bytes below its stack pointer a function may keep data in.
pub const RED_ZONE: usize = 0;
/// How many words apart the trampoline saves the vector registers.
pub const VECTOR_WORDS: usize = 2;

pub(super) static HAS_SVE: AtomicBool = AtomicBool::new(false);

/// Tells the trampoline which registers to save. Must run before the first patch.
pub fn detect_features() {
    HAS_SVE.store(std::arch::is_aarch64_feature_detected!("sve"), Ordering::Relaxed);
}

/// The general registers, as the trampoline saved them.
#[repr(C)]
pub struct Frame {
    /// x0 to x7.
    pub arguments: [u64; GENERAL_ARGUMENTS],
    x8_to_x17: [u64; 10],
    x18: usize,
    /// x19.
    pub keep: usize,
    x20_to_x28: [u64; 9],
    /// x29.
    pub frame_pointer: usize,
    pub return_address: usize,
    /// The call's record, once it has one.
    pub key: usize,
    flags: u64,
    /// On entry, where the thunk has the key.
    thunk: usize,
}

impl Frame {
    /// The caller's stack pointer, which is also where the stack arguments begin.
    #[inline]
    pub fn caller_stack(&self) -> usize {
        std::ptr::from_ref(self).addr() + size_of::<Self>()
    }

    #[inline]
    pub fn result(&self) -> [u64; 2] {
        [self.arguments[0], self.arguments[1]]
    }

    #[inline]
    pub fn set_result(&mut self, value: u64) {
        self.arguments[0] = value;
    }

    /// The registers in the order of the kernel's `user_pt_regs`.
    pub fn kernel_registers(&self, ip: usize, stack_pointer: usize) -> [u64; KERNEL_REGISTERS] {
        let mut registers = [0; KERNEL_REGISTERS];
        registers[..8].copy_from_slice(&self.arguments);
        registers[8..18].copy_from_slice(&self.x8_to_x17);
        registers[18..20].copy_from_slice(&[self.x18, self.keep].map(|value| value as u64));
        registers[20..29].copy_from_slice(&self.x20_to_x28);
        let rest = [self.frame_pointer, self.return_address, stack_pointer, ip];
        registers[29..33].copy_from_slice(&rest.map(|value| value as u64));
        registers[33] = self.flags;
        registers
    }

    /// The registers that a call leaves as they are.
    pub fn callee_saved(&self) -> impl Iterator<Item = u64> {
        [self.keep as u64, self.frame_pointer as u64].into_iter().chain(self.x20_to_x28)
    }

    /// The top of the compiler's shadow call stack, if the caller keeps one.
    pub fn shadow_call_stack(&self) -> Option<usize> {
        Some(self.x18)
    }
}

/// The calling thread's own variables.
#[inline]
pub fn local() -> *const Local {
    let address: *const Local;
    // SAFETY: adds the variable's initial-exec offset to the thread pointer.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:bpfv_local",
            "ldr {0}, [{0}, :gottprel_lo12:bpfv_local]",
            "mrs {1}, tpidr_el0",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(nostack, readonly, preserves_flags),
        );
    }
    address
}

/// The processor's time counter, in units of its own.
#[inline]
pub fn ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read the virtual counter.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, nomem, preserves_flags)) };
    ticks
}

/// Removes a pointer-authentication code from a return address.
#[inline]
pub fn strip_signature(mut address: usize) -> usize {
    // SAFETY: `xpaclri` changes only x30, and is a NOP on processors without the feature.
    unsafe { asm!("hint 7", inout("x30") address, options(nostack, nomem, pure, preserves_flags)) };
    address
}

/// Makes written code visible to instruction fetch.
pub fn flush_instructions(range: Range<usize>) {
    unsafe extern "C" {
        fn __clear_cache(start: usize, end: usize);
    }
    // SAFETY: cache maintenance on mapped code changes nothing that a program can read.
    unsafe { __clear_cache(range.start, range.end) }
}

/// Calls `function` with the stack pointer at `top`.
///
/// # Safety
/// `top` is the aligned end of a stack that is large enough, and that nothing else is using.
pub unsafe fn call_on_stack(top: usize, function: extern "C" fn(*mut c_void), argument: *mut c_void) {
    // SAFETY: the caller's promise; the old stack pointer waits in a callee-saved register.
    unsafe {
        asm!(
        "mov x20, sp",
        "mov sp, {top}",
        "blr {function}",
        "mov sp, x20",
            top = in(reg) top,
            function = in(reg) function,
            in("x0") argument,
            out("x20") _,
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
            "svc 0",
            in("x8") libc::SYS_futex,
            inout("x0") word => _, in("x1") operation, in("x2") value, in("x3") 0_usize,
            options(nostack),
        );
    }
}

/// Where an interrupted thread will go on.
pub fn program_counter(context: &mut libc::ucontext_t) -> *mut usize {
    (&raw mut context.uc_mcontext.pc).cast()
}

/// If `address` is the code that returns from a signal, where the interrupted sp, x29, x19, x30 and pc
/// are, as offsets from the stack pointer. Its unwind table, where it has one, leaves most of them out.
pub fn signal_frame_offsets(address: usize) -> Option<[i32; 5]> {
    const SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4]; // mov x8, 139; svc 0
    const X0: usize = size_of::<libc::siginfo_t>() + offset_of!(libc::ucontext_t, uc_mcontext.regs);
    let mut code = [0; 8];
    (read_memory(address, &mut code) && code == SIGRETURN)
        .then(|| [31, 29, 19, 30, 32].map(|n| X0 as i32 + 8 * n))
}

/// Whether `code` saves its return address on the compiler's shadow call stack.
pub fn pushes_shadow_call_stack(code: &[u8]) -> bool {
    const PUSH: u32 = 0xf800_865e; // str x30, [x18], 8
    // If that was the first instruction and the function is traced, it now follows the switch in a stub.
    let was_moved = |(insn, at): (u32, usize)| {
        let mut moved = [0; 4];
        moving::jump_target(insn, at).is_some_and(|stub| read_memory(stub + SWITCH_LEN, &mut moved))
            && moved == PUSH.to_le_bytes()
    };
    words(code).any(|insn| insn == PUSH)
        || words(code).zip((code.as_ptr().addr()..).step_by(4)).take(2).any(was_moved)
}

fn words(code: &[u8]) -> impl Iterator<Item = u32> {
    code.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

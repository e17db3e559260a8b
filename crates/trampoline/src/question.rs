//! What a routine can ask about its call, of code that touches no vector register either.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::survey::listing::{Flow, Listing, Target};
use crate::{Call, Module, arch};

/// The kernel's `clock_gettime`, which the assembly calls.
pub(crate) static CLOCK: AtomicUsize = AtomicUsize::new(0);

/// Something about the call that the thread's present hook is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// [`Call::function`].
    Function,
    /// The word that was given to [`Routine::with_tag`](crate::Routine::with_tag) or [`Call::invite_questions`].
    Tag,
    /// The pid above the tid.
    Thread,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    Time,
}

unsafe extern "C" {
    fn bpfv_ask_function();
    fn bpfv_ask_tag();
    fn bpfv_ask_thread();
    fn bpfv_ask_time();
}

impl Question {
    /// The address of a C function without arguments that returns two words: the answer, and zero. It is safe
    /// to call anywhere, and fit for a routine. There may be none for the time.
    pub fn code(self) -> Option<usize> {
        static HAS_CLOCK: OnceLock<bool> = OnceLock::new();
        let has_clock = || kernel_clock().map(|clock| CLOCK.store(clock, Ordering::Relaxed)).is_some();
        let code = match self {
            Self::Function => bpfv_ask_function,
            Self::Tag => bpfv_ask_tag,
            Self::Thread => bpfv_ask_thread,
            Self::Time => HAS_CLOCK.get_or_init(has_clock).then_some(bpfv_ask_time)?,
        };
        Some(code as usize)
    }
}

impl Call<'_> {
    /// Has [questions](Question) answered for this call, as they are for a routine with this `tag`.
    #[inline]
    pub fn invite_questions(&self, tag: u64) {
        let thread = self.moment.section.thread;
        thread.site.set(Some(self.moment.site));
        thread.tag.set(tag);
    }
}

/// The vDSO's `clock_gettime`, if its code shows that a routine may call it.
fn kernel_clock() -> Option<usize> {
    let names: [&[u8]; 2] = [b"__vdso_clock_gettime", b"__kernel_clock_gettime"];
    Module::all().iter().filter(|module| module.is_system()).find_map(|module| {
        let entry = names.iter().find_map(|name| module.dynamic()?.export(name))?.start;
        keeps_to_general_registers(module, entry).then_some(entry)
    })
}

/// Whether all code that `entry` may lead to is known, and has only instructions on general registers.
fn keeps_to_general_registers(module: &Module, entry: usize) -> bool {
    const LONGEST_INSTRUCTION: usize = 16;
    let (mut pending, mut seen, mut listing) = (vec![entry], HashSet::new(), Listing::default());
    while let Some(address) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        let code = module.bytes(address..address + LONGEST_INSTRUCTION).unwrap_or_default();
        let Some(len) = arch::general_instruction_len(code) else { return false };
        listing.fill(&code[..len], address);
        match listing.insn(0).lift(&mut |_| {}) {
            Flow::Next | Flow::Pad => pending.push(address + len),
            Flow::Branch(to) | Flow::Call(Target::Direct(to)) => pending.extend([to, address + len]),
            Flow::Jump(Target::Direct(to)) => pending.push(to),
            Flow::Jump(_) | Flow::Call(_) => return false,
            Flow::Return(_) | Flow::Stop => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_arch = "x86_64")]
    std::arch::global_asm!(
        ".text; test_general: lfence; rdtsc; test eax, eax; jz test_general; call 2f; 2: ret",
        "test_vector: jz test_general; jmp 2f; ret; 2: movq xmm3, rax; ret",
        "test_indirect: jz test_general; jmp rax; .zero 16",
        ".globl test_general, test_vector, test_indirect",
    );

    #[cfg(target_arch = "aarch64")]
    std::arch::global_asm!(
        ".text; test_general: isb; ldr x0, [sp]; cbz x0, test_general; bl 2f; 2: ret",
        "test_vector: cbz x0, test_general; b 2f; ret; 2: ldr q3, [sp]; ret",
        "test_indirect: cbz x0, test_general; br x0; .zero 16",
        ".globl test_general, test_vector, test_indirect",
    );

    unsafe extern "C" {
        fn test_general();
        fn test_vector();
        fn test_indirect();
    }

    #[test]
    fn code_that_may_reach_a_vector_register_is_not_trusted() {
        let entries = [test_general, test_vector, test_indirect].map(|entry| entry as usize);
        let verdicts = entries.map(|entry| keeps_to_general_registers(&Module::all()[0], entry));
        assert_eq!(verdicts, [true, false, false]);
    }
}

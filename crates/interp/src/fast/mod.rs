//! The interpreter for verified programs.
//!
//! Operations are decoded once into three-address [`step::Step`]s, of few enough kinds that every
//! common pair has a handler of its own. A handler ends by jumping to the next one.

mod decode;
mod dispatch;
mod filter;
mod fuse;
mod handlers;
mod step;
mod unroll;

use std::mem::MaybeUninit;

use bpfv_runtime::code::{Code, FuncIdx, Op};
use bpfv_runtime::engine::{Engine, Executable, Return};
use bpfv_runtime::{Error, Run};

use self::step::{Slot, Step};
use crate::STACK_WORDS;
use crate::entries::{Compiled, Interpret};

/// The fast interpreter. It checks nothing, so it needs a verified program or a classic filter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interpreter;

// SAFETY: the steps do what their operations say; the engine tests compare them with `Checked`.
unsafe impl Engine for Interpreter {
    fn name(&self) -> &'static str {
        "interp"
    }

    fn compile(&self, code: &Code) -> Result<Box<dyn Executable>, Error> {
        Ok(match filter::Filter::decode(code) {
            Some(filter) => Compiled::executable(filter, code),
            None => Compiled::executable(decode::program(code), code),
        })
    }
}

struct Program {
    steps: Vec<Step>,
    /// Each function's first step and the size of its stack.
    functions: Vec<(usize, usize)>,
    /// The operations that are too rare to be worth a kind of step.
    rare: Vec<Op>,
}

/// The registers of a running function.
struct Frame<'a> {
    slots: [u64; Slot::COUNT],
    /// Without threading, the latest result.
    held: u64,
    run: *mut Run,
    program: &'a Compiled<Program>,
}

impl Interpret for Program {
    #[inline]
    unsafe fn run(
        program: &Compiled<Self>,
        function: FuncIdx,
        [r1, r2, r3, r4, r5]: [u64; 5],
        run: *mut Run,
    ) -> Return {
        let (first, stack_size) = program.functions[function.index()];
        let mut stack = [MaybeUninit::<u64>::uninit(); STACK_WORDS + 1];
        let top = stack.as_mut_ptr().wrapping_add(STACK_WORDS);
        let mut frame = Frame {
            slots: [0, r1, r2, r3, r4, r5, 0, 0, 0, 0, top.expose_provenance() as u64, 0],
            held: 0,
            run,
            program,
        };
        if stack_size != 0 {
            // SAFETY: no function has more stack than there is below `top`.
            unsafe { top.sub(stack_size / 8).write_bytes(0, stack_size / 8) };
        }
        // SAFETY: the step starts a function of this program; the rest is the caller's promise.
        unsafe { dispatch::execute(program.steps.as_ptr().add(first), &mut frame) }
    }
}

//! What lowering needs to know of a program's verification.

use std::sync::Arc;

use bpfv_abi::{MapIdx, Program};
use bpfv_btf::KernelTypes;
use bpfv_isa::InsnIdx;

/// A program with the verifier's findings.
#[derive(Debug)]
pub struct Verified {
    program: Program,
    types: Arc<KernelTypes>,
    subprogs: Vec<Subprog>,
    facts: Vec<Facts>,
}

/// A function.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Subprog {
    pub start: InsnIdx,
    pub stack_depth: u32,
}

/// What a memory access goes through, where that matters.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum PointerKind {
    Context,
    Btf,
    Socket,
}

/// What holds at an instruction on every path.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Facts {
    pub reached: bool,
    pub falls_through: bool,
    pub jumps: bool,
    pub pointer: Option<PointerKind>,
    pub map: Option<MapIdx>,
    pub btf_args: u8,
}

impl Verified {
    /// # Safety
    /// The verifier accepts the program, with these findings.
    pub unsafe fn assume(
        program: Program,
        types: Arc<KernelTypes>,
        subprogs: Vec<Subprog>,
        facts: Vec<Facts>,
    ) -> Self {
        Self { program, types, subprogs, facts }
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(crate) fn kernel_types(&self) -> &KernelTypes {
        &self.types
    }

    pub(crate) fn subprogs(&self) -> &[Subprog] {
        &self.subprogs
    }

    pub(crate) fn facts(&self, at: InsnIdx) -> Facts {
        self.facts[at.index()]
    }

    pub(crate) fn cpu_limit(&self) -> u32 {
        u32::MAX
    }
}

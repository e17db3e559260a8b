//! Finds a program's functions, and checks that control stays inside each.

use std::ops::{Index, IndexMut, Range};

use bpfv_abi::Program;
use bpfv_btf::{Kind, Linkage, TypeId};
use bpfv_isa::{InsnIdx, opcode};

use super::calls::Kfuncs;
use super::{Fastcall, Input, Survey, blame};
use crate::fault::{GuardFault, Rejection, StructureFault};
use crate::state::SubprogIdx;
use crate::target::helpers::Helper;
use crate::target::limits::{REGISTER_ARGUMENTS, STACK_ARGUMENTS};
use crate::target::types::tag_values;
use crate::target::{Feature, Target};

const MAX_SUBPROGS: usize = 256;

/// One function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subprog {
    pub start: InsnIdx,
    /// One past its last instruction.
    pub end: InsnIdx,
    /// Its `FUNC` in the program's types, if the program has function info.
    pub func: Option<TypeId>,
    /// Whether it is verified once, on its own, against its prototype.
    pub is_global: bool,
    pub has_tail_call: bool,
    pub has_packet_load: bool,
    /// Whether it, or a function that it reaches, may move the packet.
    pub changes_packet: bool,
    /// Whether it, or a function that it reaches, may sleep.
    pub might_sleep: bool,
    /// Whether it, or a function that it reaches, may throw.
    pub might_throw: bool,
    /// How many of its parameters are on the stack.
    pub stack_parameters: u8,
    pub fastcall: Option<Fastcall>,
}

impl Subprog {
    pub fn insns(&self) -> Range<usize> {
        self.start.index()..self.end.index()
    }

    /// Those of some sorted instructions that lie in it.
    pub fn share_of<'a>(&self, insns: &'a [InsnIdx]) -> &'a [InsnIdx] {
        &insns[insns.partition_point(|&at| at < self.start)..insns.partition_point(|&at| at < self.end)]
    }
}

/// A program's functions in the order of their instructions; the main one is first.
#[derive(Clone, Debug)]
pub(crate) struct Subprogs {
    list: Vec<Subprog>,
    /// The function that `bpf_throw` unwinds to, if the program names one.
    pub exception_callback: Option<SubprogIdx>,
}

impl Subprogs {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (SubprogIdx, &Subprog)> + ExactSizeIterator {
        self.list.iter().enumerate().map(|(index, subprog)| (SubprogIdx(index as u32), subprog))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Subprog> {
        self.list.iter_mut()
    }

    /// The function that holds an instruction.
    #[inline]
    pub fn containing(&self, at: InsnIdx) -> SubprogIdx {
        SubprogIdx(self.list.partition_point(|subprog| subprog.start <= at) as u32 - 1)
    }

    /// A function starts wherever a call or an address points. Kfuncs are looked up on the way,
    /// because the kernel reports a bad one as early.
    pub(super) fn find(input: Input<'_>, survey: &Survey) -> Result<Subprogs, Rejection> {
        let len = InsnIdx::new(input.program.insns.len());
        let mut starts = vec![InsnIdx(0)];
        let mut add = |start: InsnIdx| match starts.binary_search(&start) {
            _ if start >= len => Err(StructureFault::InvalidCallTarget),
            Ok(_) => Ok(()),
            Err(_) if starts.len() == MAX_SUBPROGS => Err(StructureFault::TooManySubprogs),
            Err(position) => {
                starts.insert(position, start);
                Ok(())
            }
        };
        let mut kfuncs = Kfuncs::default();
        let meets_kfuncs =
            input.target.has(Feature::HasKfuncCalls) && !input.target.has(Feature::ChecksFieldsFirst);
        for &at in &survey.calls {
            let insn = input.insn(at);
            let is_function = insn.is_subprog_call() || insn.is_func_address();
            if (is_function || insn.is_kfunc_call() && meets_kfuncs)
                && !input.target.capabilities().may_be_complex()
            {
                return Err(blame(at, needs_capability(input.target)));
            } else if is_function {
                add(at.target(insn.imm)).map_err(|fault| blame(at, fault))?;
            } else if insn.is_kfunc_call() && meets_kfuncs {
                kfuncs.admit(input, insn).map_err(|fault| blame(at, fault))?;
            }
        }
        let handler =
            if input.target.has(Feature::HasExceptions) { exception_callback(input)? } else { None };
        handler.map(&mut add).transpose()?;

        let ends = starts[1..].iter().chain([&len]);
        let list = starts.iter().zip(ends).map(|(&start, &end)| Subprog { start, end, ..Subprog::default() });
        let mut subprogs = Subprogs { list: list.collect(), exception_callback: None };
        subprogs.exception_callback = handler.map(|start| subprogs.containing(start));
        Ok(subprogs)
    }

    /// The main function is given its context alone, whatever it declares.
    pub(super) fn count_stack_parameters(&mut self, program: &Program) {
        for subprog in self.list.iter_mut().skip(1) {
            let declared = program
                .btf
                .as_ref()
                .zip(subprog.func)
                .map_or(0, |(btf, func)| btf.ty(func).target().params().len());
            let count = declared.saturating_sub(REGISTER_ARGUMENTS);
            subprog.stack_parameters = if count <= STACK_ARGUMENTS { count as u8 } else { 0 };
        }
    }

    /// No jump may leave its function, and no function may run off its end.
    pub(super) fn check_boundaries(&mut self, input: Input<'_>, survey: &Survey) -> Result<(), Rejection> {
        for subprog in &mut self.list {
            for &from in subprog.share_of(&survey.jumps) {
                let jump = input.insn(from);
                let to = from.target(if input.target.has(Feature::HasLongJumps) {
                    jump.jump_offset()
                } else {
                    jump.off.into()
                });
                if !(subprog.start..subprog.end).contains(&to) {
                    return Err(blame(from, StructureFault::JumpOutOfRange { from, to: to.0 as i32 }));
                }
            }
            let last = InsnIdx(subprog.end.0 - 1);
            let code = input.insn(last).code;
            let ends = match (code & 0x07, code & !0x07) {
                (opcode::JMP, opcode::EXIT | opcode::JA) => true,
                (opcode::JMP32, opcode::JA) => input.target.has(Feature::HasLongJumps),
                _ => survey.indirect_jumps.contains(&last),
            };
            if !ends {
                return Err(blame(last, StructureFault::RunsOffEnd));
            }
            let mut calls = subprog.share_of(&survey.calls).iter().map(|&at| input.insn(at));
            subprog.has_tail_call = calls.any(|insn| Helper::TailCall.is_called_by(insn));
            subprog.has_packet_load = !subprog.share_of(&survey.packet_loads).is_empty();
        }
        Ok(())
    }
}

/// Looks up the kfuncs, where the kernel does that in a pass of its own.
pub(super) fn admit_kfuncs(input: Input<'_>, survey: &Survey) -> Result<(), Rejection> {
    let mut kfuncs = Kfuncs::default();
    let mut calls = survey.calls.iter().filter(|&&at| input.insn(at).is_kfunc_call());
    calls.try_for_each(|&at| match input.target.capabilities().may_be_complex() {
        true => kfuncs.admit(input, input.insn(at)).map_err(|fault| blame(at, fault)),
        false => Err(blame(at, needs_capability(input.target))),
    })
}

fn needs_capability(target: &Target) -> GuardFault {
    GuardFault::Calls(match target.has(Feature::HasKfuncCalls) {
        true => "loading/calling other bpf or kernel functions are",
        false => "function calls to other bpf functions are",
    })
}

impl Index<SubprogIdx> for Subprogs {
    type Output = Subprog;

    #[inline]
    fn index(&self, index: SubprogIdx) -> &Subprog {
        &self.list[index.index()]
    }
}

impl IndexMut<SubprogIdx> for Subprogs {
    fn index_mut(&mut self, index: SubprogIdx) -> &mut Subprog {
        &mut self.list[index.index()]
    }
}

/// Where the function starts that the main one's `exception_callback:` tag names.
fn exception_callback(Input { program, .. }: Input<'_>) -> Result<Option<InsnIdx>, StructureFault> {
    let (Some(btf), Some(main)) = (&program.btf, program.func_info.first()) else { return Ok(None) };
    let mut names = tag_values(btf.ty(main.type_id), None, "exception_callback:");
    let Some(name) = names.next() else { return Ok(None) };
    if names.next().is_some() {
        return Err(StructureFault::SeveralExceptionCallbacks);
    }
    let func =
        btf.find(name, Kind::Func).ok_or_else(|| StructureFault::UnknownExceptionCallback(name.into()))?;
    if func.linkage() != Some(Linkage::Global) {
        return Err(StructureFault::StaticExceptionCallback(name.into()));
    }
    match program.func_info.iter().rfind(|info| info.type_id == func.id()) {
        None => Err(StructureFault::UnlinkedExceptionCallback),
        Some(info) if info.insn == 0 => Err(StructureFault::MainIsExceptionCallback),
        Some(info) => Ok(Some(InsnIdx(info.insn))),
    }
}

//! Checks a program's function and line records against its functions.

use bpfv_btf::{Btf, Kind, Linkage};

use super::{Input, Subprogs, blame};
use crate::fault::{RecordFault, Rejection};
use crate::target::types::is_small_int;

/// Checks what can be checked before the functions are known.
pub(super) fn check_function_records(input: Input<'_>) -> Result<(), RecordFault> {
    (0..input.program.func_info.len()).try_for_each(|index| {
        check_function_order(input, index)?;
        check_function_type(input, index)
    })
}

/// Checks the rest, and gives each function its type.
pub(super) fn check(input: Input<'_>, subprogs: &mut Subprogs) -> Result<(), Rejection> {
    if input.program.func_info.is_empty() {
        for (_, subprog) in subprogs.iter().skip(1) {
            if subprog.has_packet_load {
                return Err(blame(subprog.start, RecordFault::PacketLoadWithoutTypes));
            }
            if subprog.has_tail_call {
                return Err(blame(subprog.start, RecordFault::TailCallWithoutTypes));
            }
        }
    } else {
        assign_types(input, subprogs)?;
    }
    Ok(check_lines(input, subprogs)?)
}

fn types<'a>(input: Input<'a>) -> Result<&'a Btf, RecordFault> {
    input.program.btf.as_deref().ok_or(RecordFault::NoTypes)
}

fn check_function_order(input: Input<'_>, index: usize) -> Result<(), RecordFault> {
    let records = &input.program.func_info;
    match (records[..index].last(), records[index].insn) {
        (None, insn @ 1..) => Err(RecordFault::FirstFunctionOffset { insn }),
        (Some(previous), insn) if insn <= previous.insn => {
            Err(RecordFault::FunctionOrder { insn, previous: previous.insn })
        }
        _ => Ok(()),
    }
}

fn check_function_type(input: Input<'_>, index: usize) -> Result<(), RecordFault> {
    let id = input.program.func_info[index].type_id;
    let func = types(input)?.ty(id);
    let is_function = func.kind() == Kind::Func && func.target().kind() == Kind::FuncProto;
    if is_function { Ok(()) } else { Err(RecordFault::FunctionType { id: id.0 }) }
}

fn assign_types(input: Input<'_>, subprogs: &mut Subprogs) -> Result<(), Rejection> {
    let (btf, records) = (types(input)?, &input.program.func_info);
    if records.len() != subprogs.len() {
        return Err(RecordFault::FunctionCount.into());
    }
    for (index, (subprog, record)) in subprogs.iter_mut().zip(records).enumerate() {
        check_function_order(input, index)?;
        if record.insn != subprog.start.0 {
            return Err(RecordFault::FunctionLayout.into());
        }
        check_function_type(input, index)?;
        let func = btf.ty(record.type_id);
        (subprog.func, subprog.is_global) = (Some(func.id()), func.linkage() == Some(Linkage::Global));

        // Both leave a function without passing its `exit`, with a result of their own.
        if index != 0 && (subprog.has_packet_load || subprog.has_tail_call) {
            let result = func.target().target().skip_modifiers();
            if !is_small_int(result) && !result.is_enum() {
                let fault = if subprog.has_packet_load {
                    RecordFault::PacketLoadResult
                } else {
                    RecordFault::TailCallResult
                };
                return Err(blame(subprog.start, fault));
            }
        }
    }
    Ok(())
}

/// Lines have to be in order, to point at instructions and strings, and to start every function.
fn check_lines(input: Input<'_>, subprogs: &Subprogs) -> Result<(), RecordFault> {
    let program = input.program;
    if program.line_info.is_empty() {
        return Ok(());
    }
    let strings = types(input)?.string_bytes();
    let mut starts = subprogs.iter().map(|(index, subprog)| (index.0, subprog.start.0));
    let (mut next_function, mut previous) = (starts.next(), 0);
    for (index, line) in program.line_info.iter().enumerate() {
        let insn = program.insns.get(line.insn as usize).filter(|_| index == 0 || line.insn > previous);
        let len = program.insns.len();
        if insn.ok_or(RecordFault::LineOrder { index, insn: line.insn, previous, len })?.code == 0 {
            return Err(RecordFault::LineInsideWideLoad { index });
        }
        if line.text.max(line.file) as usize >= strings {
            return Err(RecordFault::LineString { index });
        }
        match next_function {
            Some((_, start)) if start == line.insn => next_function = starts.next(),
            Some((function, start)) if start < line.insn => {
                return Err(RecordFault::FunctionWithoutLine { function });
            }
            _ => {}
        }
        previous = line.insn;
    }
    next_function.map_or(Ok(()), |(first, _)| {
        Err(RecordFault::FunctionsWithoutLines { count: subprogs.len() as u32 - first, first })
    })
}

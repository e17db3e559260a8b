//! Moving an x86_64 function's first instructions out of a jump's way, and knowing when that is safe.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::RED_ZONE;
use super::encode::{NOP, SWITCH_LEN, is_atomic, jump};
use crate::Unsuitable;
use crate::arch::Moved;
use crate::module::Module;

fn decoder(code: &[u8], address: usize) -> Decoder<'_> {
    Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE)
}

fn is_direct_branch(insn: &Instruction) -> bool {
    insn.op0_kind() == OpKind::NearBranch64
}

/// Reports every address that the code in `range` may branch to, other than by recursion: `found(from, to)`.
/// Of the addresses in its tables, only those among `labels` count.
pub fn branch_targets(
    module: &Module,
    range: Range<usize>,
    labels: Range<usize>,
    found: &mut impl FnMut(usize, usize),
) {
    let code = module.original_code(range.clone());
    let mut tables = Vec::new();
    let mut jumps_indirectly = false;
    let (mut decoder, mut insn) = (decoder(&code, range.start), Instruction::default());
    while decoder.can_decode() {
        decoder.decode_out(&mut insn);
        let (at, target) = (insn.ip() as usize, insn.near_branch64() as usize);
        if is_direct_branch(&insn) && !(insn.is_call_near() && target == range.start) {
            found(at, target);
        }
        jumps_indirectly |= insn.flow_control() == FlowControl::IndirectBranch;
        let indexed = insn.memory_base() == Register::None && insn.memory_index_scale() == 8;
        if indexed || insn.mnemonic() == Mnemonic::Lea && insn.is_ip_rel_memory_operand() {
            tables.push((at, insn.memory_displacement64() as usize));
        }
    }
    if !jumps_indirectly {
        return;
    }
    // Any address that the code takes may be a label, or a table of labels as pointers or as offsets.
    for (at, table) in tables {
        let pointer = |n: usize| module.read(table.wrapping_add(8 * n)).map(usize::from_le_bytes);
        let offset = |n: usize| {
            let offset = module.read(table.wrapping_add(4 * n)).map(i32::from_le_bytes)?;
            Some(table.wrapping_add_signed(offset as isize))
        };
        let listed = cases(module, &range, pointer).chain(cases(module, &range, offset)).chain([table]);
        listed.filter(|&to| to > labels.start && to < labels.end).for_each(|to| found(at, to));
    }
}

/// Where `code`, which lies at `address`, would lead if a branch with a long displacement began at any of its bytes.
/// That takes no decoding.
pub fn far_targets(code: &[u8], address: usize) -> impl Iterator<Item = usize> {
    let candidates = memchr::memchr3_iter(0xe8, 0xe9, 0xf8, code).chain(memchr::memchr_iter(0x0f, code));
    candidates.filter_map(move |at| {
        // A call or a jump, a conditional one, or the start of a transaction.
        let opcode_end = match code[at..] {
            [0xe8 | 0xe9, ..] => at + 1,
            [0x0f, 0x80..=0x8f, ..] => at + 2,
            [0xf8, ..] if code[..at].ends_with(&[0xc7]) => at + 1,
            _ => return None,
        };
        let displacement = i32::from_le_bytes(*code[opcode_end..].first_chunk()?);
        Some((address + opcode_end + 4).wrapping_add_signed(displacement as isize))
    })
}

/// The entries of what may be a table of the function in `range`. Nothing says where it ends, but the next
/// function's table leads elsewhere, in entry after entry.
fn cases(
    module: &Module,
    range: &Range<usize>,
    entry: impl Fn(usize) -> Option<usize>,
) -> impl Iterator<Item = usize> {
    const MAX_STRANGERS: usize = 64;
    let (mut previous, mut strangers) = (0, 0);
    (0..).map_while(entry).take_while(move |&target| {
        strangers = if range.contains(&target) { 0 } else { strangers + usize::from(target != previous) };
        previous = target;
        module.is_code(target) && strangers <= MAX_STRANGERS
    })
}

/// How many bytes of whole instructions a jump at the start of `code` covers.
///
/// The function has `size` bytes; the rest of `code` belongs to no symbol and may be used if it is only filler.
pub fn movable_length(code: &[u8], size: usize) -> Result<usize, Unsuitable> {
    let mut decoder = decoder(code, 0);
    let mut falls_through = true;
    while decoder.position() < SWITCH_LEN {
        let inside = decoder.position() < size;
        let insn = decoder.decode();
        if !inside || !falls_through {
            // What follows a jump or a return is reached by a branch, unless it is filler.
            if falls_through || !matches!(insn.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) {
                return Err(if inside { Unsuitable::BranchIntoEntry } else { Unsuitable::TooShort });
            }
            // Only the jump's own bytes are taken: the filler's end may be the next function's padding.
            if decoder.position() >= SWITCH_LEN {
                return Ok(SWITCH_LEN);
            }
            continue;
        }
        match insn.flow_control() {
            FlowControl::Next => {}
            FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                falls_through = false;
            }
            FlowControl::ConditionalBranch if insn.is_jcc_short_or_near() => {}
            FlowControl::Call if insn.is_call_near() || insn.code() == Code::Syscall => {}
            FlowControl::IndirectCall if insn.is_ip_rel_memory_operand() && insn.is_call_near_indirect() => {}
            _ => return Err(Unsuitable::Immovable),
        }
    }
    Ok(decoder.position())
}

/// The runs of instructions that a jump could replace and that have the one at `address`, as their bounds.
/// `code` is the function's, which begins at `start`, with a few bytes more.
pub fn windows(code: &[u8], start: usize, address: usize) -> Result<Vec<Vec<usize>>, Unsuitable> {
    let near = |insn: &Instruction| (insn.ip() as usize) < address + SWITCH_LEN;
    let insns: Vec<_> = decoder(code, start).into_iter().take_while(near).collect();
    let at =
        insns.iter().position(|insn| insn.ip() as usize == address).ok_or(Unsuitable::NotAnInstruction)?;
    // A call returns to the next instruction, and an interrupted system call goes back to its own.
    let goes_on = |insn: &Instruction| match insn.flow_control() {
        FlowControl::Next => insn.mnemonic() != Mnemonic::Endbr64,
        flow => flow == FlowControl::ConditionalBranch && insn.is_jcc_short_or_near(),
    };
    let leaves = |insn: &Instruction| {
        matches!(
            insn.flow_control(),
            FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch
        )
    };
    let calls = |insn: &Instruction| {
        insn.is_call_near() || insn.is_call_near_indirect() && insn.is_ip_rel_memory_operand()
    };
    // Single NOPs may be the next function's padding.
    let is_filler = |insn: &Instruction| {
        insn.mnemonic() == Mnemonic::Int3 || insn.mnemonic() == Mnemonic::Nop && insn.len() > 1
    };
    let window = |first: usize| {
        let enough = insns[first].ip() + SWITCH_LEN as u64;
        let run = &insns[first..=(at..insns.len()).find(|&last| insns[last].next_ip() >= enough)?];
        let (run, filler) =
            run.split_at(run.iter().position(|insn| !goes_on(insn)).map_or(run.len(), |last| last + 1));
        let last = run.last().filter(|last| last.ip() >= address as u64)?;
        // Nothing runs the filler after a jump or a return, so it counts as a part of that.
        let can_borrow = filler.iter().all(|insn| is_filler(insn) && leaves(last));
        let bounds =
            run.iter().map(Instruction::ip).chain([last.next_ip().max(enough)]).map(|bound| bound as usize);
        (can_borrow && (goes_on(last) || leaves(last) || calls(last))).then(|| bounds.collect())
    };
    Ok((at.saturating_sub(SWITCH_LEN)..=at).rev().filter_map(window).collect())
}

/// Code at `at` that has a switch for the instruction from `address`, and where that switch is.
/// It steps over the red zone, and makes the stack look as if the instruction were a call.
pub fn inner_switch(at: usize, address: usize) -> (Vec<u8>, usize) {
    let move_stack = |by: i32| [[0x48, 0x8d, 0xa4, 0x24], by.to_le_bytes()].concat(); // lea rsp, [rsp + by]
    let mut code = move_stack(-(RED_ZONE as i32));
    push_return_address(&mut code, address as u64);
    while !is_atomic(at + code.len()) {
        code.push(0x90);
    }
    let switch = at + code.len();
    code.extend(NOP.into_iter().chain(move_stack(RED_ZONE as i32 + 8)));
    (code, switch)
}

/// Rewrites `code`, which [`movable_length`] chose at `from`, to run at `to`.
pub fn move_instructions(code: &[u8], from: usize, to: usize) -> Result<Moved, Unsuitable> {
    let mut moved = Moved { code: Vec::new(), addresses: Vec::new() };
    let mut decoder = decoder(code, from);
    while decoder.can_decode() {
        let start = decoder.position();
        let insn = decoder.decode();
        let out = &mut moved.code;
        moved.addresses.push((from + start, to + out.len()));
        let is_call = insn.is_call_near() || insn.is_call_near_indirect();
        if is_call {
            push_return_address(out, insn.next_ip());
        }
        if is_direct_branch(&insn) {
            match insn.is_jcc_short_or_near() {
                true => out.extend([0x0f, 0x80 + insn.condition_code() as u8 - 1]),
                false => out.push(0xe9),
            }
            out.extend(displacement(to + out.len() + 4, insn.near_branch_target())?);
        } else if is_call {
            out.extend([0xff, 0x25]);
            out.extend(displacement(to + out.len() + 4, insn.ip_rel_memory_address())?);
        } else {
            let copy = out.len();
            out.extend(&code[start..decoder.position()]);
            if insn.is_ip_rel_memory_operand() {
                let field = copy + decoder.get_constant_offsets(&insn).displacement_offset();
                let value = displacement(to + out.len(), insn.ip_rel_memory_address())?;
                out[field..field + 4].copy_from_slice(&value);
            }
        }
        let leaves = matches!(
            insn.flow_control(),
            FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch
        );
        if leaves || is_call {
            return Ok(moved);
        }
    }
    moved.code.extend(jump(to + moved.code.len(), from + code.len()));
    Ok(moved)
}

/// A moved call must still return to the function, where the unwind tables know it.
fn push_return_address(out: &mut Vec<u8>, address: u64) {
    let bytes = address.to_le_bytes();
    out.push(0x68); // push imm32
    out.extend(&bytes[..4]);
    out.extend([0xc7, 0x44, 0x24, 4]); // mov dword [rsp + 4], imm32
    out.extend(&bytes[4..]);
}

fn displacement(next: usize, target: u64) -> Result<[u8; 4], Unsuitable> {
    let distance = i32::try_from(target.wrapping_sub(next as u64) as i64);
    distance.map(i32::to_le_bytes).map_err(|_| Unsuitable::Immovable)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn covers_whole_instructions() {
        let prologue = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x10, 0xc3];
        assert_eq!(movable_length(&prologue, 9), Ok(8));
    }

    #[test]
    fn a_short_function_borrows_only_filler() {
        assert_eq!(movable_length(&[0x31, 0xc0, 0xc3, 0x0f, 0x1f, 0x40, 0x00], 3), Ok(5));
        assert_eq!(movable_length(&[0x31, 0xc0, 0xc3, 0x55, 0x53], 3), Err(Unsuitable::TooShort));
        assert_eq!(movable_length(&[0x31, 0xc0, 0xc3], 3), Err(Unsuitable::TooShort));
    }

    #[test]
    fn a_window_may_begin_before_its_instruction_and_ends_at_a_call() {
        // mov rdi, rbx; nop; call +0; nop; ret
        let code = [0x48, 0x89, 0xdf, 0x90, 0xe8, 0, 0, 0, 0, 0x90, 0xc3];
        assert_eq!(windows(&code, 100, 103), Ok(vec![vec![103, 104, 109], vec![100, 103, 104, 109]]));
        assert_eq!(windows(&code, 100, 109), Ok(vec![]));
        assert_eq!(windows(&code, 100, 101), Err(Unsuitable::NotAnInstruction));
    }

    #[test]
    fn a_window_borrows_the_filler_after_a_return() {
        // call +0; nop; ret; and then a long NOP, or another function
        assert_eq!(
            windows(&[0xe8, 0, 0, 0, 0, 0x90, 0xc3, 0x0f, 0x1f, 0x40, 0], 0, 5),
            Ok(vec![vec![5, 6, 10]])
        );
        assert_eq!(windows(&[0xe8, 0, 0, 0, 0, 0x90, 0xc3, 0x55, 0x48, 0x89, 0xe5], 0, 5), Ok(vec![]));
    }

    #[test]
    fn each_long_branch_is_among_the_far_targets() {
        // jne +0x100; call -0x10; jmp +0; jmp short +4
        let code = [0x0f, 0x85, 0, 1, 0, 0, 0xe8, 0xf0, 0xff, 0xff, 0xff, 0xe9, 0, 0, 0, 0, 0xeb, 4];
        assert_eq!(BTreeSet::from_iter(far_targets(&code, 0x1000)), [0x1106, 0xffb, 0x1010].into());
    }

    #[test]
    fn refuses_what_cannot_move() {
        assert_eq!(movable_length(&[0xe3, 0x10, 0x90, 0x90, 0x90], 5), Err(Unsuitable::Immovable)); // jrcxz
        assert_eq!(movable_length(&[0x50, 0xff, 0xd7, 0x59, 0xc3], 5), Err(Unsuitable::Immovable)); // call rdi
    }

    #[test]
    fn branches_and_operands_keep_their_targets() {
        // je +0x10; mov eax, [rip + 0x20]
        let moved = move_instructions(&[0x74, 0x10, 0x8b, 0x05, 0x20, 0, 0, 0], 0x1000, 0x9000).unwrap();
        let insns: Vec<_> = decoder(&moved.code, 0x9000).into_iter().collect();
        assert_eq!((insns[0].mnemonic(), insns[0].near_branch_target()), (Mnemonic::Je, 0x1012));
        assert_eq!(insns[1].ip_rel_memory_address(), 0x1028);
        assert_eq!((insns[2].mnemonic(), insns[2].near_branch_target()), (Mnemonic::Jmp, 0x1008));
        assert_eq!(moved.addresses, [(0x1000, 0x9000), (0x1002, 0x9006)]);
    }
}

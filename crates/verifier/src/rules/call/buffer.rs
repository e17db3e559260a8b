//! Arguments that point to memory which the callee reads or writes: buffers and strings.

use bpfv_abi::{MapType, ProgramType};
use bpfv_isa::{Reg, Size};

use crate::fault::{CallFault, Expected, MemoryFault, Result};
use crate::rules::mem::{Direction, StackRange};
use crate::rules::{Rules, View};
use crate::state::{Flags, Kind, Type};
use crate::target::helpers::Usage;
use crate::target::{Feature, Wording};

/// The exclusive bound on the length of a buffer.
const MAX_LENGTH: u64 = 1 << 29;

/// Stack bytes that a helper fills, and that are written once all of its arguments have been checked.
#[derive(Clone, Copy)]
pub(super) struct Fill {
    pub reg: Reg,
    pub size: i32,
}

/// The register before `reg`, which holds the buffer whose length is in `reg`.
pub(super) fn preceding(reg: Reg) -> Reg {
    Reg::ALL[reg.index().saturating_sub(1)]
}

impl<'a, V: View> Rules<'a, V> {
    /// Checks `size` bytes of the buffer that `reg` points to.
    #[inline(always)]
    pub(super) fn check_buffer(
        &mut self,
        reg: Reg,
        size: i32,
        usage: Usage,
        zero_ok: bool,
    ) -> Result<Option<Fill>> {
        let value = self.view.reg(reg);
        if value.kind() != Kind::Stack {
            return self.check_buffer_off_stack(reg, size, usage, zero_ok).map(|()| None);
        }
        let range = StackRange { zero_ok, writes: usage.writes(), uninit_ok: usage == Usage::Out };
        Ok(self.check_stack_range(reg, value.off, size, range)?.then_some(Fill { reg, size }))
    }

    #[inline(never)]
    fn check_buffer_off_stack(&mut self, reg: Reg, size: i32, usage: Usage, zero_ok: bool) -> Result {
        let value = self.view.reg(reg);
        let qualifies = self.has(Feature::QualifiesMemory);
        // Quirk: an older kernel takes a buffer to be written only if all of it is.
        let writes = if self.has(Feature::BuffersHaveAccess) { usage.writes() } else { usage == Usage::Out };
        let (ty, off) = (value.ty, value.off);
        let is_read_only =
            ty.kind == Kind::MapKey || matches!(ty.kind, Kind::Mem | Kind::Buf) && ty.has(Flags::RDONLY);
        match ty.kind {
            _ if writes && is_read_only && !qualifies => Err(CallFault::FillsReadOnlyBuffer(reg).into()),
            _ if writes && is_read_only => Err(MemoryFault::WriteToReadOnlyMemory { reg, ty }.into()),
            Kind::Packet | Kind::PacketMeta => self.check_packet_range(reg, off, size, zero_ok),
            Kind::MapKey => {
                let key_size = value.map().map_or(0, |map| self.analysis.maps.def(map).key_size);
                self.check_region(reg, off, size, key_size, false)
            }
            Kind::MapValue => {
                self.check_map_permission(reg, off, size, writes)?;
                self.log_region_access();
                self.check_map_range(reg, off, size, zero_ok)
            }
            Kind::Mem => {
                let limit = value.mem_size();
                self.log_region_access();
                self.check_region(reg, off, size, limit, zero_ok)
            }
            Kind::Buf => self.check_buffer_range(reg, off, size),
            Kind::Btf if self.has(Feature::KnowsTrustedPointers) => self.check_object_range(
                reg,
                off,
                size as u32,
                writes && self.has(Feature::BuffersInObjectsAreWritten),
            ),
            Kind::Context if self.context_is_buffer() => {
                self.check_region(reg, off, size, u16::MAX.into(), zero_ok)
            }
            Kind::Context
                if is_plain_memory(self.analysis.hook.program_type)
                    && self.has(Feature::PlainContextsAreMemory)
                    && !self.has(Feature::ContextsAreBuffers) =>
            {
                let direction = match writes {
                    true => Direction::Store { source: None },
                    false => Direction::Load { dst: None, signed: false },
                };
                if size == 0 {
                    Ok(())
                } else {
                    self.access(reg, size.wrapping_sub(1), Size::B, direction, false)
                }
            }
            _ if zero_ok && size == 0 && value.is_null() => Ok(()),
            _ => {
                const STACK: &[Type] = &[Kind::Stack.plain()];
                Err(CallFault::WrongArgumentType { reg, ty, expected: Expected(STACK) }.into())
            }
        }
    }

    pub(super) fn context_is_buffer(&self) -> bool {
        self.has(Feature::ContextsAreBuffers) && self.analysis.hook.program_type == ProgramType::Syscall
    }

    /// Checks the buffer in the register before `length`, at the greatest length that it can have.
    #[inline(always)]
    pub(super) fn check_sized_buffer(
        &mut self,
        length: Reg,
        usage: Usage,
        zero_ok: bool,
    ) -> Result<Option<Fill>> {
        let fill = self.check_longest_buffer(length, usage, zero_ok)?;
        self.view.mark_precise(length)?;
        Ok(fill)
    }

    #[inline(always)]
    fn check_longest_buffer(&mut self, length: Reg, usage: Usage, zero_ok: bool) -> Result<Option<Fill>> {
        let bounds = &self.view.reg(length).bounds;
        let (may_be_zero, max, buffer) = (bounds.umin() == 0, bounds.umax(), preceding(length));
        // A helper fills only as much as it is told to, so bytes past the least length stay as they are.
        let usage = if usage == Usage::Out && bounds.as_const().is_none() { Usage::InOut } else { usage };
        if bounds.smin() < 0 {
            return Err(CallFault::NegativeSize(length).into());
        }
        if may_be_zero && !self.has(Feature::RefusesZeroSizesFirst) {
            self.check_buffer(buffer, 0, usage, zero_ok)?;
        } else if may_be_zero && !zero_ok {
            return Err(CallFault::SizeMayBeZero { reg: length, max: max as i64 }.into());
        }
        if max >= MAX_LENGTH {
            return Err(CallFault::UnboundedSize(length).into());
        }
        self.check_buffer(buffer, max as i32, usage, zero_ok)
    }

    /// Checks memory of a fixed size that a kfunc or a global function may read and write.
    pub(super) fn check_shared_buffer(&mut self, reg: Reg, size: u32) -> Result {
        let as_passed = self.has(Feature::ChecksSharedMemoryAsPassed);
        if self.view.reg(reg).is_null() {
            return if as_passed { self.view.mark_precise(reg) } else { Ok(()) };
        }
        if as_passed && i32::try_from(size).is_err() {
            return Err(CallFault::MemoryTooLarge { reg, size }.into());
        }
        self.check_both_ways(reg, |rules, usage| rules.check_buffer(reg, size as i32, usage, true))
    }

    /// The same for a function of the program, whose own reads have decided which bytes of a stack are kept.
    pub(super) fn check_buffer_for_function(&mut self, reg: Reg, size: u32) -> Result {
        let pointer = self.view.reg(reg);
        match (pointer.off, i32::try_from(size)) {
            (off, Ok(size))
                if pointer.kind() == Kind::Stack && self.has(Feature::PrecomputesStackLiveness) =>
            {
                [false, true].into_iter().try_for_each(|writes| {
                    let range = StackRange { zero_ok: true, writes, uninit_ok: false };
                    self.check_stack_buffer(reg, off, size, range, true).map(drop)
                })
            }
            _ => self.check_shared_buffer(reg, size),
        }
    }

    /// Checks memory that a kfunc may read and write, and whose length is in `length`.
    pub(super) fn check_shared_sized_buffer(&mut self, length: Reg) -> Result {
        // The log shows whether the length is made precise after each way, or once.
        let marks_once = self.has(Feature::ChecksSharedMemoryAsPassed);
        self.check_both_ways(preceding(length), |rules, usage| match marks_once && usage == Usage::In {
            true => rules.check_longest_buffer(length, usage, true),
            false => rules.check_sized_buffer(length, usage, true),
        })
    }

    /// The callee has to test the pointer for null, so it is checked as if it had.
    fn check_both_ways(
        &mut self,
        reg: Reg,
        check: impl Fn(&mut Self, Usage) -> Result<Option<Fill>>,
    ) -> Result {
        let given = self.view.handle(reg);
        if self.view.reg(reg).ty.may_be_null() && !self.has(Feature::ChecksSharedMemoryAsPassed) {
            let non_null = self.non_null(self.view.reg(reg));
            self.view.refine(reg, |value| *value = non_null);
        }
        // An older kernel counts only a buffer that is filled as written. It asks so of all but the stack.
        let is_filled = self.has(Feature::SharedMemoryIsWritten)
            && !self.has(Feature::BuffersHaveAccess)
            && self.view.reg(reg).kind() != Kind::Stack;
        let written = if is_filled { Usage::Out } else { Usage::InOut };
        let checked = check(self, Usage::In).and_then(|_| check(self, written));
        self.view.set_handle(reg, given);
        checked.map(drop)
    }

    /// The string that a pointer to a map value points to, which nobody must be able to change.
    pub(super) fn constant_string(&mut self, reg: Reg) -> Result<&'a [u8]> {
        let value = self.view.reg(reg);
        let map = value.map().map(|map| self.analysis.maps.def(map));
        if let Some(unfit @ (MapType::InsnArray | MapType::PercpuArray)) = map.map(|map| map.map_type)
            && self.says(Wording::NamesUnfitStringMaps)
        {
            return Err(CallFault::StringInUnfitMap { reg, map_type: unfit.name() }.into());
        }
        let map = map.filter(|map| map.is_constant()).ok_or(CallFault::StringNotReadOnly(reg))?;
        let variable = value.bounds.as_const().ok_or(CallFault::StringAddressNotConstant(reg))?;
        if map.map_type != MapType::Array {
            return Err(CallFault::StringNotInArray.into());
        }
        let (off, start) = (value.off, value.off.wrapping_add(variable as i32) as u32);
        self.check_map_range(reg, off, (map.value_size as i32).wrapping_sub(off), false)?;
        if map.max_entries != 1 || start >= map.value_size {
            return Err(CallFault::StringNotInData.into());
        }
        let stored = &map.data[..map.data.len().min(map.value_size as usize)];
        let rest = stored.get(start as usize..).unwrap_or_default();
        match rest.iter().position(|&byte| byte == 0) {
            Some(length) => Ok(&rest[..length]),
            None if stored.len() < map.value_size as usize => Ok(rest),
            None => Err(CallFault::StringNotTerminated.into()),
        }
    }
}

/// Whether such a program's context is what it seems, and not a view whose accesses are rewritten.
fn is_plain_memory(program_type: ProgramType) -> bool {
    use ProgramType::*;
    matches!(program_type, Syscall | Kprobe | Tracepoint | RawTracepoint | RawTracepointWritable)
        || matches!(program_type, Tracing | Lsm | StructOps | CgroupDevice | LircMode2 | Netfilter)
}

//! Faults whose cause is a declaration: the program's type and hook, its licence, a constant.

use bpfv_abi::{Program, ProgramType};
use bpfv_btf::Type;
use bpfv_isa::{Insn, InsnIdx, Reg, Size, opcode};

use super::case::Case;
use super::path::access;
use super::words::bytes;
use super::{Anchor, Note};
use crate::fault::{
    AccessFault, AttachFault, CallFault, Fault, KfuncFault, MemoryFault, ReferenceFault, SpecialLoadFault,
};
use crate::options::Options;
use crate::state::Kind;

/// The declaration that a kind of fault goes back to, whatever the path.
pub(super) fn note(program: &Program, fault: &Fault) -> Option<Note> {
    let (anchor, text) = match fault {
        Fault::Call(CallFault::HelperNeedsGpl)
        | Fault::Access(AccessFault::ObjectNeedsGpl(_))
        | Fault::Reference(ReferenceFault::KfuncNeedsGpl)
        | Fault::Attach(AttachFault::LsmNeedsGpl | AttachFault::OperationNeedsGpl) => {
            (Anchor::Licence, "the licence is not compatible with the GPL".to_owned())
        }
        Fault::Call(CallFault::HelperNotAvailable { .. } | CallFault::HelperNotForProgramType { .. })
        | Fault::Kfunc(KfuncFault::KfuncNotAvailable(_))
        | Fault::Memory(MemoryFault::WriteToPacket)
        | Fault::SpecialLoad(SpecialLoadFault::PacketLoadNotAllowed)
        | Fault::Reference(ReferenceFault::ForbiddenField { .. }) => return Some(type_note(program)),
        Fault::Call(CallFault::HelperMightSleep | CallFault::HelperSleepsInProgram(_))
        | Fault::Kfunc(KfuncFault::KfuncMightSleep(_) | KfuncFault::ProgramCannotSleep(_))
            if !program.is_sleepable() =>
        {
            (Anchor::Section, "the program is not declared sleepable".to_owned())
        }
        Fault::Call(CallFault::HelperNotAllowedAtHook | CallFault::HelperNeedsTrampoline(..))
        | Fault::Attach(_)
        | Fault::Signature(_)
        | Fault::TracedArgument(_) => (Anchor::Section, "the section's name chooses the hook".to_owned()),
        _ => return None,
    };
    Some(Note { anchor, text })
}

fn type_note(program: &Program) -> Note {
    Note { anchor: Anchor::Section, text: format!("the program's type is {}", program.program_type) }
}

impl<'p> Case<'_, 'p> {
    pub fn forbidden_helper(&mut self) -> Option<()> {
        let (helper, hook) = (self.callee_at(self.rejection.insn()?)?, &self.analysis.hook);
        match self.rejection.cause() {
            Fault::Call(CallFault::HelperNeedsGpl) => {
                self.label(format!("{helper}() is for GPL programs only"))
            }
            Fault::Call(CallFault::HelperNotAllowedAtHook) => {
                if helper == "bpf_d_path" {
                    self.help(
                        "bpf_d_path() works only in iterators, at sleepable LSM hooks and in a few \
                         functions; attach to one such as security_file_open, vfs_truncate or filp_close",
                    );
                }
                self.label(format!(
                    "{helper}() is not allowed at {}",
                    if hook.name.is_empty() { "this hook" } else { hook.name }
                ))
            }
            _ => {
                let release = self.kernel.release();
                let twin = helper.strip_prefix("bpf_skb_").map(|rest| format!("bpf_xdp_{rest}"));
                let is_twin = |name: &String| {
                    hook.program_type == ProgramType::Xdp && bpfv_isa::helper::id(name).is_some()
                };
                if let Some(twin) = twin.filter(is_twin) {
                    self.help(format!("an XDP program has no socket buffer; call {twin}()"));
                } else if matches!(helper, "bpf_probe_read" | "bpf_probe_read_str") {
                    self.help(format!(
                        "call {}(), or its twin for user memory",
                        helper.replace("read", "read_kernel")
                    ));
                }
                self.label(format!(
                    "Linux {release} does not offer {helper}() to {} programs",
                    hook.program_type
                ))
            }
        }
    }

    pub fn context(&mut self, off: i32, size: u8, write: bool) -> Option<()> {
        let program_type = self.analysis.hook.program_type;
        let Some(field) = self.context_field(off) else {
            self.note_declared_field(off);
            self.found.notes.push(type_note(self.program));
            if program_type == ProgramType::Tracepoint && !write && (0..8).contains(&off) {
                self.help(
                    "a tracepoint's first 8 bytes are common fields, which cannot be read; start the struct with 8 \
                     bytes of padding, and get the pid from bpf_get_current_pid_tgid()",
                );
            } else if write {
                self.help("this context is read-only; copy the value to a variable, and change that");
            } else if self.analysis.hook.prototype.is_some() || program_type == ProgramType::RawTracepoint {
                self.help(
                    "this context is an array of the hook's arguments, 8 bytes each, and no struct; declare the \
                     program with BPF_PROG() and the hook's own parameters",
                );
            }
            return self
                .label(format!("a {program_type} program's context allows no such access at offset {off}"));
        };
        if self.declares_other_context() {
            self.label(format!("in a {program_type} program's context, this offset is `{field}`"));
            self.note_on(Anchor::Function(InsnIdx(0)), "the context is declared with another type's struct");
            self.found.notes.push(type_note(self.program));
            let own = self.analysis.hook.kind.structs.0?;
            return self.help(format!("declare the parameter as `struct {own} *`, or change the section"));
        }
        if write && self.may_read_context(off, size) {
            self.label(format!("`{field}` cannot be written like this in a {program_type} program"));
            self.found.notes.push(type_note(self.program));
            return self.help("keep the value in a variable or a map, or change the field through a helper");
        }
        let width = [4, 8].into_iter().find(|&width| self.may_read_context(off & -i32::from(width), width));
        if let Some(width) = width {
            self.label(format!("this accesses {} at `{field}`, which allows {width}", bytes(size)));
            if let Some(pointer) = self.accessed_variable() {
                self.note_on(
                    Anchor::Local(pointer.clone()),
                    format!("`{}` points at that field", pointer.name),
                );
            }
            return self.help(format!(
                "access each field on its own and whole, as in `*(volatile __u{} *)&ctx->{field}`; volatile \
                 keeps the compiler from merging or narrowing accesses",
                width * 8
            ));
        }
        self.label(format!("a {program_type} program may not access `{field}`"));
        self.found.notes.push(type_note(self.program));
        if program_type == ProgramType::SocketFilter && field.starts_with("data") {
            self.help("read the packet with bpf_skb_load_bytes(), or make this a tc or XDP program");
        } else if matches!(program_type, ProgramType::CgroupSock | ProgramType::CgroupSockAddr) {
            self.help("use a field that this hook offers; IPv4 and IPv6 hooks each have their own");
        }
        Some(())
    }

    /// The struct that the program says its context is.
    fn declared_context(&self) -> Option<Type<'p>> {
        let parameter = self.prototype(InsnIdx(0))?.params().next()?;
        Some(parameter.ty().pointee()?.skip_modifiers()).filter(|ty| ty.is_composite())
    }

    fn declares_other_context(&self) -> bool {
        let is_a_context =
            |name: &str| name.starts_with("bpf_") || name.ends_with("_md") || name.ends_with("sk_buff");
        let declared = self.declared_context().map(Type::name).filter(|name| is_a_context(name));
        declared.is_some() && declared != self.analysis.hook.kind.structs.0
    }

    fn note_declared_field(&mut self, off: i32) -> Option<()> {
        let declared = self.declared_context()?;
        if self.declares_other_context() {
            return self.note_on(
                Anchor::Function(InsnIdx(0)),
                format!("the context is declared as a `struct {}`", declared.name()),
            );
        }
        let member = declared.members().rfind(|it| i64::from(it.byte_offset()) <= off.into())?;
        let text = format!("`{}` is at offset {}", member.name(), member.byte_offset());
        self.note_on(Anchor::member(declared.name(), member.name()), text)
    }

    /// The member of the context's struct at an offset, looking into unnamed unions.
    fn context_field(&self, off: i32) -> Option<&'p str> {
        let declared = self.kernel.find_struct(self.analysis.hook.kind.structs.0?)?;
        let member_at = |holder: Type<'p>, off: u32| {
            holder.members().find_map(|member| {
                let within = off.checked_sub(member.byte_offset())?;
                (within < member.ty().size()?).then_some((member, within))
            })
        };
        let (member, within) = member_at(self.analysis.types.get(declared), off.try_into().ok()?)?;
        let member = if member.name().is_empty() { member_at(member.ty(), within)?.0 } else { member };
        Some(member.name()).filter(|name| !name.is_empty())
    }

    /// Asks the verifier about a program like this one that does nothing but read the context.
    fn may_read_context(&self, off: i32, size: u8) -> bool {
        let (Some(size), Ok(off)) = (Size::from_bits(i64::from(size) * 8), i16::try_from(off)) else {
            return false;
        };
        let insns = vec![
            Insn::new(opcode::LDX | opcode::MEM | size.code(), Reg::R0.number(), Reg::R1.number(), off, 0),
            Insn::new(opcode::JMP | opcode::EXIT, 0, 0, 0, 0),
        ];
        let (func_info, line_info) = (Vec::new(), Vec::new());
        let probe =
            Program { insns: insns.into(), func_info, line_info: line_info.into(), ..self.program.clone() };
        let outcome = crate::verify::run_passes(&probe, self.kernel, &Options::default());
        outcome.stats.insns == 2
    }

    pub fn read_only_map(&mut self) -> Option<()> {
        let step = self.failing()?;
        let is_frozen = |reg: &Reg| {
            let pointer = self.path.value(step.reg(*reg));
            pointer.kind() == Kind::MapValue
                && pointer.map().is_some_and(|map| !self.analysis.maps.get(map).is_writable())
        };
        let (reg, off) = access(step.op?).or_else(|| Some((Reg::ARGS.into_iter().find(is_frozen)?, 0)))?;
        let pointer = self.path.value(step.reg(reg));
        let map = &self.analysis.maps.def(pointer.map()?).name;
        self.label(format!("this writes to {}", self.memory(pointer, off)));
        match self.global_at(pointer, off) {
            Some(global) => {
                self.note_on(
                    Anchor::Global(global.to_owned()),
                    format!("`{global}` is constant, so it lies in {map}"),
                );
                self.help(format!(
                    "declare `{global}` as a variable that can change, or keep the new value in another"
                ))
            }
            None => self.note_on(Anchor::Global(map.clone()), format!("`{map}` is read-only for programs")),
        }
    }
}

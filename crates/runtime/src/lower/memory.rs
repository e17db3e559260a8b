//! Lowers accesses to contexts, to kernel objects and to a socket buffer's data.

use bpfv_isa::{AluOp, Cond, Op as Source, Operand, Reg, Size, Width};
use bpfv_verifier::{InsnFacts, PointerKind};

use super::verified::Lowerer;
use crate::code::Op;
use crate::context::{ContextKind, skb};
use crate::{Error, FaultKind, helpers};

/// `NO_QUEUE_MAPPING`: a store of this or more is ignored.
const NO_QUEUE: i32 = 0xffff;

impl Lowerer<'_> {
    pub(super) fn access(&mut self, source: Source, facts: InsnFacts) -> Result<(), Error> {
        match facts.pointer() {
            Some(PointerKind::Context) => self.context_access(source),
            Some(PointerKind::Btf | PointerKind::Socket) => {
                self.kernel_access(source);
                Ok(())
            }
            None
            | Some(PointerKind::Stack | PointerKind::MapValue | PointerKind::Packet | PointerKind::Memory) => {
                self.emit.plain(source)
            }
            Some(other) => Err(Error::Unsupported(format!("an access to {other:?} memory cannot be run"))),
        }
    }

    fn kernel_access(&mut self, source: Source) {
        match source {
            Source::Load { size, signed, dst, base, off } => {
                self.emit.push(Op::Probe { size, signed, dst, base, off })
            }
            Source::LoadAcquire { size, dst, base, off } => {
                self.emit.push(Op::Probe { size, signed: false, dst, base, off })
            }
            _ => self.emit.trap(FaultKind::NeedsKernel("a write to a kernel object")),
        }
    }

    fn context_access(&mut self, source: Source) -> Result<(), Error> {
        match source {
            Source::Load { dst, base, off, .. } => match self.context.pointer_field(off) {
                Some(off) => self.emit.plain(Source::Load { size: Size::DW, signed: false, dst, base, off }),
                None => self.emit.plain(source),
            },
            Source::Store { base, off, src, .. } if matches!(self.context, ContextKind::Skb { .. }) => {
                // The kernel keeps these fields in 16 bits.
                let narrow = Source::Store { size: Size::H, base, off, src };
                match src {
                    _ if skb::TC_INDEX.is_at(off) || skb::TC_CLASSID.is_at(off) => self.emit.plain(narrow),
                    _ if !skb::QUEUE_MAPPING.is_at(off) => self.emit.plain(source),
                    Operand::Imm(0..NO_QUEUE) => self.emit.plain(narrow),
                    Operand::Imm(_) => Ok(()),
                    Operand::Reg(dst) => {
                        let src = NO_QUEUE.into();
                        self.emit.plain(Source::Branch {
                            width: Width::W64,
                            cond: Cond::Ge,
                            dst,
                            src,
                            off: 0,
                        })?;
                        self.emit.plain(narrow)
                    }
                }
            }
            _ => self.emit.plain(source),
        }
    }

    /// `LD_ABS` and `LD_IND`, which take the context from `r6` and make the function return 0 on a miss.
    pub(super) fn packet_load(&mut self, size: Size, index: Option<Reg>, off: i32) -> Result<(), Error> {
        if !matches!(self.context, ContextKind::Skb { .. }) {
            return Err(Error::Unsupported("LD_ABS and LD_IND need a socket buffer".to_owned()));
        }
        self.emit.mov(Width::W32, Reg::R2, index.map_or(0.into(), Operand::Reg));
        self.emit.push(Op::Alu { width: Width::W32, op: AluOp::Add, dst: Reg::R2, src: off.into() });
        self.emit.mov(Width::W64, Reg::R1, Reg::R6);
        self.emit.mov(Width::W32, Reg::R3, size.bytes() as i32);
        self.emit.push(Op::Call(helpers::packet_load().into()));
        self.emit.plain(Source::Branch {
            width: Width::W64,
            cond: Cond::SGe,
            dst: Reg::R0,
            src: 0.into(),
            off: 0,
        })?;
        self.emit.mov(Width::W32, Reg::R0, 0);
        self.emit.plain(Source::Exit)
    }
}

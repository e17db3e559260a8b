//! Contexts. Each has the layout that programs are written against, so few accesses need converting.

mod packet;
pub(crate) mod skb;
pub(crate) mod xdp;

use bpfv_abi::{AttachType, Program, ProgramType};

pub(crate) use self::packet::{ETHERNET_HEADER, Field, Packet};
use crate::span::{Buffer, Span};
use crate::{Error, Input};

/// `PERF_MAX_TRACE_SIZE`, the largest offset that the verifier allows in any flat context but a syscall's.
const FLAT_BYTES: usize = 8192;
const SYSCALL_BYTES: usize = (1 << 16) + 8;

/// The context of a program type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ContextKind {
    Xdp,
    /// A socket buffer. Its data starts at the link header for tc, and at the network header elsewhere.
    Skb {
        link_header: bool,
    },
    /// This many plain bytes, in which a pointer can only lead to a probe.
    Flat(usize),
}

impl ContextKind {
    pub fn of(program: &Program) -> Result<Self, Error> {
        use ProgramType::*;
        match program.program_type {
            Xdp => Ok(Self::Xdp),
            SchedCls | SchedAct => Ok(Self::Skb { link_header: true }),
            SocketFilter | CgroupSkb | LwtIn | LwtOut | LwtXmit => Ok(Self::Skb { link_header: false }),
            Tracing if program.attach_type == AttachType::TraceIter => {
                Err(Error::Unsupported("iterator programs cannot be run".to_owned()))
            }
            Kprobe | Tracepoint | RawTracepoint | PerfEvent | Tracing | Lsm => Ok(Self::Flat(FLAT_BYTES)),
            CgroupSock | CgroupSockAddr | CgroupDevice | CgroupSysctl | SkLookup => {
                Ok(Self::Flat(FLAT_BYTES))
            }
            Syscall => Ok(Self::Flat(SYSCALL_BYTES)),
            other => Err(Error::Unsupported(format!("programs of type {other} cannot be run"))),
        }
    }

    /// For a 32-bit field that yields a pointer into the packet, where that pointer is.
    pub fn pointer_field(self, offset: i16) -> Option<i16> {
        let fields = match self {
            Self::Xdp => [xdp::DATA, xdp::DATA_END, xdp::DATA_META],
            Self::Skb { .. } => [skb::DATA, skb::DATA_END, skb::DATA_META],
            Self::Flat(_) => return None,
        };
        fields.iter().position(|field| field.is_at(offset)).map(|index| Packet::POINTER_OFFSETS[index])
    }
}

/// The context of a test run.
pub(crate) enum Context {
    Xdp(Box<Packet>),
    Skb { packet: Box<Packet>, link_header: bool },
    Flat { bytes: Buffer, given: usize },
}

impl Context {
    pub fn new(kind: ContextKind, input: &Input) -> Result<Self, Error> {
        let context = &input.context;
        match (kind, input.packet.as_deref()) {
            (ContextKind::Xdp, Some(frame)) => xdp::build(frame, context).map(Self::Xdp),
            (ContextKind::Skb { link_header }, Some(frame)) => {
                skb::build(frame, context, link_header).map(|packet| Self::Skb { packet, link_header })
            }
            (ContextKind::Flat(size), None) => check_size(context, size).map(|()| Self::flat(context, size)),
            (_, None) => Err(Error::Packet("the program needs a packet".to_owned())),
            (_, Some(_)) => Err(Error::Packet("the program takes a context, not a packet".to_owned())),
        }
    }

    /// `size` bytes that start with `given`.
    pub fn flat(given: &[u8], size: usize) -> Self {
        let bytes = Buffer::zeroed(size);
        bytes.span().write(0, given);
        Self::Flat { bytes, given: given.len() }
    }

    /// What `r1` starts as.
    pub fn address(&self) -> u64 {
        match self {
            Self::Xdp(packet) | Self::Skb { packet, .. } => packet.visible().address(),
            Self::Flat { bytes, .. } => bytes.span().address(),
        }
    }

    pub fn packet_data(&self) -> Span<'_> {
        match self {
            Self::Xdp(packet) | Self::Skb { packet, .. } => packet.data(),
            Self::Flat { .. } => Span::EMPTY,
        }
    }

    /// The rest of the context or the packet, if `address` is in one.
    pub fn memory_from(&self, address: u64) -> Option<Span<'_>> {
        match self {
            Self::Xdp(packet) | Self::Skb { packet, .. } => {
                packet.with_metadata().starting_at(address).or_else(|| packet.visible().starting_at(address))
            }
            Self::Flat { bytes, .. } => bytes.span().starting_at(address),
        }
    }

    /// The packet and the context as `BPF_PROG_TEST_RUN` gives them back.
    pub fn results(&self) -> (Vec<u8>, Vec<u8>) {
        match self {
            Self::Xdp(packet) => xdp::results(packet),
            Self::Skb { packet, link_header } => skb::results(packet, *link_header),
            Self::Flat { bytes, given } => (Vec::new(), bytes.span().part(0, *given).to_vec()),
        }
    }
}

fn check_size(context: &[u8], size: usize) -> Result<(), Error> {
    if context.len() > size {
        return Err(Error::Context(format!(
            "the context has {} bytes, but the program's has {size}",
            context.len()
        )));
    }
    Ok(())
}

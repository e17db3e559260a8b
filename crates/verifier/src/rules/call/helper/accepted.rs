//! The types of value that each kind of helper argument accepts, in the order that messages list them.

use crate::state::{Flags, Kind, Type};
use crate::target::helpers::{Arg, ArgKind, Usage};
use crate::target::{Feature, Target};

const STACK: Type = Kind::Stack.plain();
const PACKET: Type = Kind::Packet.plain();
const META: Type = Kind::PacketMeta.plain();
const KEY: Type = Kind::MapKey.plain();
const VALUE: Type = Kind::MapValue.plain();
const MEM: Type = Kind::Mem.plain();
const BUF: Type = Kind::Buf.plain();
const READ_ONLY_BUF: Type = Kind::Buf.with(Flags::RDONLY);
const OBJECT: Type = Kind::Btf.plain();
const TRUSTED: Type = Kind::Btf.with(Flags::TRUSTED);
const ALLOCATED: Type = Kind::Btf.with(Flags::ALLOC);
const NODE: Type = Kind::Btf.with(Flags::ALLOC.union(Flags::NON_OWNING));
const COUNTED_NODE: Type = Kind::Btf.with(NODE.flags.union(Flags::RCU));
const RECORD: Type = Kind::Mem.with(Flags::RINGBUF);
/// A ring buffer record, in a kernel where nothing else is allocated.
const ALLOCATED_RECORD: Type = Kind::Mem.with(Flags::ALLOC);

const MEMORY: [Type; 10] =
    [STACK, PACKET, META, KEY, VALUE, MEM, RECORD, BUF, TRUSTED, Kind::Context.plain()];
const SOCKETS: [Type; 6] = [
    Kind::SockCommon.plain(),
    Kind::Socket.plain(),
    Kind::TcpSock.plain(),
    Kind::XdpSock.plain(),
    OBJECT,
    TRUSTED,
];
const PER_CPU: [Type; 3] = [
    Kind::Btf.with(Flags::PERCPU),
    Kind::Btf.with(Flags::PERCPU.union(Flags::RCU)),
    Kind::Btf.with(Flags::PERCPU.union(Flags::TRUSTED)),
];

/// The qualifiers that say which kind of dynptr a slice came from.
const SLICE_ORIGINS: Flags = Flags::DYNPTR_LOCAL
    .union(Flags::DYNPTR_RINGBUF)
    .union(Flags::DYNPTR_SKB)
    .union(Flags::DYNPTR_XDP)
    .union(Flags::DYNPTR_SKB_META)
    .union(Flags::DYNPTR_FILE);

pub(super) fn record_type(target: &Target) -> Type {
    match (target.has(Feature::KnowsTrustedPointers), target.has(Feature::QualifiesMemory)) {
        (true, _) => RECORD,
        (false, true) => ALLOCATED_RECORD,
        (false, false) => MEM,
    }
}

#[inline]
pub(super) fn accepted_types(kind: ArgKind, target: &Target) -> &'static [Type] {
    use ArgKind::*;
    match (kind, target.has(Feature::KnowsTrustedPointers)) {
        (Anything | Scalar | Size { .. } | AllocSize, _) => const { &[Kind::Scalar.plain()] },
        (Context, _) => const { &[Kind::Context.plain()] },
        (Map, _) => const { &[Kind::Map.plain()] },
        // A number that a helper gives back without saying so has a kind of argument to itself.
        (Sized { usage: Usage::Unstated, aligned: true, .. }, _) if target.has(Feature::QualifiesMemory) => {
            &[STACK, PACKET, META, KEY, VALUE]
        }
        (Key | Value(_) | Buffer(_) | Sized { .. }, true) if target.has(Feature::ContextsAreBuffers) => {
            &MEMORY
        }
        (Key | Value(_) | Buffer(_) | Sized { .. }, true) => &MEMORY[..MEMORY.len() - 1],
        (Buffer(_), false) if !target.has(Feature::QualifiesMemory) => {
            &[STACK, PACKET, META, VALUE, MEM, READ_ONLY_BUF, BUF]
        }
        (Key | Value(_) | Sized { .. }, false) if !target.has(Feature::QualifiesMemory) => {
            &[STACK, PACKET, META, VALUE]
        }
        (Record, false) if !target.has(Feature::QualifiesMemory) => &[MEM],
        (Buffer(_) | Sized { .. }, false) => &[STACK, PACKET, META, KEY, VALUE, MEM, ALLOCATED_RECORD, BUF],
        (Key | Value(_), false) => &[STACK, PACKET, META, KEY, VALUE],
        (KptrField, _) if target.has(Feature::ExchangesKptrsUnderLocks) => {
            &[VALUE, ALLOCATED, NODE, COUNTED_NODE]
        }
        (Lock | KptrField, true) => &[VALUE, ALLOCATED],
        (Lock | KptrField | String | Timer, _) => &[VALUE],
        (Stack, _) => &[STACK],
        (Callback, _) => const { &[Kind::Func.plain()] },
        (Record, true) => &[RECORD],
        (Record, false) => &[ALLOCATED_RECORD],
        (Sock, _) => &SOCKETS[..4],
        (FullSock, _) => &SOCKETS[1..2],
        (AnySock, true) => &SOCKETS,
        (AnySock, false) => &SOCKETS[..5],
        (Object(_) | Kptr, true) => const { &[OBJECT, TRUSTED, Kind::Btf.with(Flags::RCU)] },
        (Object(_) | Kptr, false) => &[OBJECT],
        (PerCpu, true) => &PER_CPU,
        (PerCpu, false) => &PER_CPU[..1],
        (Dynptr { .. } | NewDynptr(_), _) => const { &[STACK, Kind::Dynptr.plain()] },
    }
}

/// A value's type without the qualifiers that make no difference to this argument.
#[inline]
pub(super) fn as_seen_by(arg: Arg, ty: Type) -> Type {
    if ty.flags.is_empty() {
        return ty;
    }
    let ignored = match arg.kind {
        ArgKind::Buffer(Usage::In) | ArgKind::Sized { usage: Usage::In, .. } => SLICE_ORIGINS | Flags::RDONLY,
        ArgKind::Buffer(_) | ArgKind::Sized { .. } => SLICE_ORIGINS,
        ArgKind::Kptr if ty.is_allocated() => Flags::ALLOC | Flags::PERCPU,
        _ => Flags::empty(),
    };
    ty.kind.with(ty.flags - ignored - if arg.nullable { Flags::MAYBE_NULL } else { Flags::empty() })
}

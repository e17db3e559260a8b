//! The types and ids of values, which messages, tables and states all speak of.

use std::fmt;

use bpfv_isa::Width;

/// What a value is, before any qualifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[doc(alias = "bpf_reg_type")]
// As wide as its flags, so that a `Type` has no padding.
#[repr(u16)]
pub(crate) enum Kind {
    #[strum(serialize = "?")]
    NotInit,
    Scalar,
    #[strum(serialize = "ctx")]
    Context,
    #[strum(serialize = "map_ptr")]
    Map,
    MapValue,
    MapKey,
    #[strum(serialize = "fp")]
    Stack,
    #[strum(serialize = "pkt")]
    Packet,
    #[strum(serialize = "pkt_meta")]
    PacketMeta,
    #[strum(serialize = "pkt_end")]
    PacketEnd,
    FlowKeys,
    #[strum(serialize = "sock")]
    Socket,
    SockCommon,
    TcpSock,
    XdpSock,
    TpBuffer,
    /// A kernel or allocated object, typed by BTF.
    #[strum(serialize = "ptr_")]
    Btf,
    Mem,
    Arena,
    Buf,
    Func,
    /// The address of an instruction, from a jump table.
    Insn,
    #[strum(serialize = "dynptr_ptr")]
    Dynptr,
}

bitflags::bitflags! {
    /// Qualifiers of a pointer.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[doc(alias = "bpf_type_flag")]
    pub(crate) struct Flags: u16 {
        const MAYBE_NULL = 1 << 0;
        const RDONLY = 1 << 1;
        const RINGBUF = 1 << 2;
        const USER = 1 << 3;
        const PERCPU = 1 << 4;
        const UNTRUSTED = 1 << 5;
        const TRUSTED = 1 << 6;
        const RCU = 1 << 7;
        /// Allocated by the program.
        const ALLOC = 1 << 8;
        /// A node that a list or tree owns.
        const NON_OWNING = 1 << 9;
        // The kind of dynptr that a slice came from.
        const DYNPTR_LOCAL = 1 << 10;
        const DYNPTR_RINGBUF = 1 << 11;
        const DYNPTR_SKB = 1 << 12;
        const DYNPTR_XDP = 1 << 13;
        const DYNPTR_SKB_META = 1 << 14;
        const DYNPTR_FILE = 1 << 15;
    }
}

/// A kind with its qualifiers. It prints as the kernel names it.
#[derive(Clone, Copy, Debug, Eq)]
#[repr(C, align(4))]
pub(crate) struct Type {
    pub kind: Kind,
    pub flags: Flags,
}

impl Default for Type {
    fn default() -> Type {
        Kind::NotInit.plain()
    }
}

impl PartialEq for Type {
    /// As one word.
    #[inline(always)]
    fn eq(&self, other: &Type) -> bool {
        let word = |ty: &Type| ty.kind as u32 | u32::from(ty.flags.bits()) << 16;
        word(self) == word(other)
    }
}

impl Kind {
    pub const fn with(self, flags: Flags) -> Type {
        Type { kind: self, flags }
    }

    pub const fn plain(self) -> Type {
        self.with(Flags::empty())
    }

    pub fn is_socket(self) -> bool {
        matches!(self, Kind::Socket | Kind::SockCommon | Kind::TcpSock | Kind::XdpSock)
    }
}

impl Type {
    /// Whether this is `kind` with no qualifier.
    pub fn is(self, kind: Kind) -> bool {
        self == kind.plain()
    }

    pub fn has(self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn may_be_null(self) -> bool {
        self.has(Flags::MAYBE_NULL)
    }

    /// Whether this points into a packet or its metadata. The end does not.
    pub fn is_packet(self) -> bool {
        matches!(self.kind, Kind::Packet | Kind::PacketMeta)
    }

    pub fn is_packet_or_end(self) -> bool {
        self.is_packet() || self.kind == Kind::PacketEnd
    }

    /// Whether this is a socket that is known not to be null.
    pub fn is_socket(self) -> bool {
        self.kind.is_socket() && self.flags.is_empty()
    }

    /// Whether a load through it may find nothing there, and has to be a probe.
    pub fn may_fault(self) -> bool {
        self.is(Kind::Btf) || self.has(Flags::UNTRUSTED)
    }

    pub fn is_allocated(self) -> bool {
        self.kind == Kind::Btf && self.has(Flags::ALLOC)
    }

    pub fn is_non_owning(self) -> bool {
        self.is_allocated() && self.has(Flags::NON_OWNING)
    }
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Type {
        kind.plain()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PREFIXES: [(Flags, &str); 7] = [
            (Flags::RDONLY, "rdonly_"),
            (Flags::RINGBUF, "ringbuf_"),
            (Flags::USER, "user_"),
            (Flags::PERCPU, "percpu_"),
            (Flags::RCU, "rcu_"),
            (Flags::UNTRUSTED, "untrusted_"),
            (Flags::TRUSTED, "trusted_"),
        ];
        for (_, prefix) in PREFIXES.iter().filter(|(flag, _)| self.has(*flag)) {
            f.write_str(prefix)?;
        }
        if self.kind == Kind::Mem && self.has(Flags::ALLOC) {
            f.write_str("alloc_")?;
        }
        f.write_str(self.kind.into())?;
        match (self.may_be_null(), self.kind) {
            (false, _) => Ok(()),
            (true, Kind::Btf) => f.write_str("or_null_"),
            (true, _) => f.write_str("_or_null"),
        }
    }
}

/// Names a family of values: the copies of a scalar, the pointers that one null test decides, or
/// those that share a reference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Id(pub u32);

impl Id {
    pub const NONE: Id = Id(0);
    const SHIFTED_WIDE: u32 = 1 << 31;
    const SHIFTED_LOW: u32 = 1 << 30;
    const SHIFTED: u32 = Id::SHIFTED_WIDE | Id::SHIFTED_LOW;

    pub fn is_some(self) -> bool {
        self != Id::NONE
    }

    /// The id of a copy to which a constant was added at this width.
    pub fn shifted(self, width: Width) -> Id {
        Id(self.0 | if width == Width::W32 { Id::SHIFTED_LOW } else { Id::SHIFTED_WIDE })
    }

    /// The width at which a constant was added, if one was.
    pub fn shift(self) -> Option<Width> {
        self.is_shifted().then_some(if self.0 & Id::SHIFTED_LOW != 0 { Width::W32 } else { Width::W64 })
    }

    pub fn is_shifted(self) -> bool {
        self.0 & Id::SHIFTED != 0
    }

    pub fn unshifted(self) -> Id {
        Id(self.0 & !Id::SHIFTED)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.unshifted().0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum DynptrKind {
    Local,
    Ringbuf,
    Skb,
    Xdp,
    SkbMeta,
    File,
}

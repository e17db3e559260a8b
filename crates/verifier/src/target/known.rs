//! The kernel structs that the verifier itself has to recognise.

use std::sync::OnceLock;

use strum::{EnumCount, IntoStaticStr};

use super::TypeRef;

/// A kernel struct. Its name is the variant's, in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Known {
    BpfMap,
    Cgroup,
    File,
    Inode,
    LinuxBinprm,
    MptcpSock,
    NfHookState,
    Path,
    PtRegs,
    SeqFile,
    SkBuff,
    Sock,
    SockCommon,
    Socket,
    TaskStruct,
    #[strum(serialize = "tcp6_sock")]
    Tcp6Sock,
    TcpRequestSock,
    TcpSock,
    TcpTimewaitSock,
    #[strum(serialize = "udp6_sock")]
    Udp6Sock,
    UnixSock,
    VmAreaStruct,
    XdpBuff,
}

/// Where one kernel has each of them, looked up on first use.
pub(super) struct KnownTypes([OnceLock<Option<TypeRef>>; Known::COUNT]);

impl Default for KnownTypes {
    fn default() -> KnownTypes {
        KnownTypes([const { OnceLock::new() }; Known::COUNT])
    }
}

impl KnownTypes {
    #[inline]
    pub fn get(&self, name: Known, find: impl FnOnce(&str) -> Option<TypeRef>) -> Option<TypeRef> {
        *self.0[name as usize].get_or_init(|| find(name.into()))
    }
}

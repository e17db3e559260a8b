//! Every helper: its number, and its prototype for each kernel and kind of program.
//!
//! A row reads `[releases; programs if condition] (arguments) -> result, properties`. A program
//! gets the first row that fits it, and may not call a helper that has none.

use super::audience::*;
use super::proto::Returns::*;
use super::proto::shorthand::*;
use super::{Offer, Proto};
use crate::state::DynptrKind::{Local, Ringbuf};
use crate::target::Known::*;
use crate::target::Releases;

macro_rules! helpers {
    ($($id:literal $name:ident { $(
        [$releases:ident; $($audience:ident)|+ $(if $condition:ident)?]
        ($($arg:expr),*) -> $returns:expr $(, $property:ident $(($guard:ident))?)*;
    )+ })+) => {
        /// A helper function, named as in the kernel without `bpf_`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Helper {
            $($name = $id,)+
        }

        impl Helper {
            /// The helper with this number in the newest kernel.
            #[inline]
            pub(crate) fn from_id(id: i32) -> Option<Helper> {
                match id {
                    $($id => Some(Helper::$name),)+
                    _ => None,
                }
            }

            #[inline]
            pub(super) fn offers(self) -> &'static [Offer] {
                match self {
                    $(Helper::$name => const { &[$(Offer {
                        releases: Releases::$releases,
                        audience: union(&[$($audience),+]),
                        condition: union(&[$($condition)?]),
                        proto: Proto::new(const { &[$($arg),*] }, $returns)$(.$property($($guard)?))*,
                    }),+] },)+
                }
            }
        }
    };
}

helpers! {
    1 MapLookupElem { [ALL; EVERY] (MAP, KEY) -> ValueOrNull, packet; }
    2 MapUpdateElem { [ALL; EVERY] (MAP, KEY, VALUE, ANY) -> Int, packet; }
    3 MapDeleteElem { [ALL; EVERY] (MAP, KEY) -> Int, packet; }
    4 ProbeRead { [ALL; PROBES] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    5 KtimeGetNs { [ALL; EVERY] () -> Int; }
    6 TracePrintk { [ALL; EVERY] (IN, SIZE) -> Int, gpl; }
    7 GetPrandomU32 { [ALL; EVERY] () -> Int; }
    8 GetSmpProcessorId {
        [ALL; CGROUP | SOCKET_FILTER | SK_SKB | SK_MSG | FLOW | REUSEPORT | SK_LOOKUP | NETFILTER | TCP_CA | SCHED_EXT | OTHER_OPS] () -> Int;
        [SINCE_6_12; PROBES | LWT | TC | XDP] () -> Int, fastcall;
        [ONLY_6_1; GENERAL] () -> Int;
    }
    9 SkbStoreBytes { [ALL; TC | SK_SKB | LWT_XMIT] (CTX, ANY, IN, SIZE, ANY) -> Int; }
    10 L3CsumReplace { [ALL; TC | LWT_XMIT] (CTX, ANY, ANY, ANY, ANY) -> Int; }
    11 L4CsumReplace { [ALL; TC | LWT_XMIT] (CTX, ANY, ANY, ANY, ANY) -> Int; }
    12 TailCall { [ALL; EVERY] (CTX, MAP, ANY) -> Void; }
    13 CloneRedirect { [ALL; TC | LWT_XMIT] (CTX, ANY, ANY) -> Int; }
    14 GetCurrentPidTgid {
        [ALL; PROBES | CGROUP_TASK | SK_MSG] () -> Int;
        [SINCE_6_12; GENERAL] () -> Int;
    }
    15 GetCurrentUidGid {
        [ALL; PROBES | CGROUP_TASK | SK_MSG] () -> Int;
        [SINCE_6_18; GENERAL] () -> Int;
    }
    16 GetCurrentComm {
        [ALL; PROBES | CGROUP_TASK] (OUT, SIZE) -> Int;
        [SINCE_6_18; GENERAL] (OUT, SIZE) -> Int;
    }
    17 GetCgroupClassid {
        [ALL; CGROUP_TASK | SK_MSG] () -> Int;
        [ALL; LWT | TC] (CTX) -> Int;
        [SINCE_6_18; PROBES | CGROUP | SOCKET_FILTER | XDP | SK_SKB | SK_MSG | FLOW | REUSEPORT | SK_LOOKUP | NETFILTER | TCP_CA | SCHED_EXT | OTHER_OPS] () -> Int;
    }
    18 SkbVlanPush { [ALL; TC] (CTX, ANY, ANY) -> Int; }
    19 SkbVlanPop { [ALL; TC] (CTX) -> Int; }
    20 SkbGetTunnelKey { [ALL; TC | LWT_XMIT] (CTX, OUT, SIZE, ANY) -> Int; }
    21 SkbSetTunnelKey { [ALL; TC | LWT_XMIT] (CTX, IN, SIZE, ANY) -> Int; }
    22 PerfEventRead {
        [ALL; PROBES] (MAP, ANY) -> Int, gpl;
        [SINCE_6_18; GENERAL] (MAP, ANY) -> Int, gpl;
    }
    23 Redirect { [ALL; TC | XDP | LWT_XMIT] (ANY, ANY) -> Int; }
    24 GetRouteRealm { [ALL; LWT | TC] (CTX) -> Int; }
    25 PerfEventOutput {
        [ALL; PROBES | CGROUP | LWT | SOCKET_FILTER | TC | XDP | SK_SKB | SK_MSG | SK_LOOKUP] (CTX, MAP, ANY, IN, SIZE_OR_0) -> Int, gpl;
    }
    26 SkbLoadBytes { [ALL; LWT | SOCKET_FILTER | TC | CGROUP_SKB | SK_SKB | FLOW | REUSEPORT] (CTX, ANY, OUT, SIZE) -> Int; }
    27 GetStackid {
        [ALL; PERF_EVENT] (CTX, MAP, ANY) -> Int;
        [ALL; TYPED | KPROBE | TRACEPOINT | RAW_TP] (CTX, MAP, ANY) -> Int, gpl;
    }
    28 CsumDiff { [ALL; LWT | TC | XDP] (IN.or_null(), SIZE_OR_0, IN.or_null(), SIZE_OR_0, ANY) -> Int, packet; }
    29 SkbGetTunnelOpt { [ALL; TC | LWT_XMIT] (CTX, OUT, SIZE) -> Int; }
    30 SkbSetTunnelOpt { [ALL; TC | LWT_XMIT] (CTX, IN, SIZE) -> Int; }
    31 SkbChangeProto { [ALL; TC] (CTX, ANY, ANY) -> Int; }
    32 SkbChangeType { [ALL; TC] (CTX, ANY) -> Int; }
    33 SkbUnderCgroup { [ALL; LWT | TC] (CTX, MAP, ANY) -> Int; }
    34 GetHashRecalc { [ALL; LWT | TC] (CTX) -> Int; }
    35 GetCurrentTask { [ALL; GENERAL] () -> Int, gpl; }
    36 ProbeWriteUser { [ALL; PROBES] (ANY, IN, SIZE) -> Int, gpl; }
    37 CurrentTaskUnderCgroup {
        [ALL; PROBES] (MAP, ANY) -> Int;
        [SINCE_6_12; CGROUP_TASK] (MAP, ANY) -> Int;
        [SINCE_6_18; GENERAL] (MAP, ANY) -> Int;
    }
    38 SkbChangeTail { [ALL; TC | SK_SKB | LWT_XMIT] (CTX, ANY, ANY) -> Int; }
    39 SkbPullData {
        [ALL; TC | SK_SKB | LWT_IN | LWT_OUT | LWT_XMIT] (CTX, ANY) -> Int;
        [SINCE_6_18; SEG6] (CTX, ANY) -> Int;
    }
    40 CsumUpdate { [ALL; TC | LWT_XMIT] (CTX, ANY) -> Int; }
    41 SetHashInvalid { [ALL; TC | LWT_XMIT] (CTX) -> Int; }
    42 GetNumaNodeId { [ALL; GENERAL] () -> Int; }
    43 SkbChangeHead { [ALL; TC | SK_SKB | LWT_XMIT] (CTX, ANY, ANY) -> Int; }
    44 XdpAdjustHead { [ALL; XDP] (CTX, ANY) -> Int; }
    45 ProbeReadStr { [ALL; PROBES] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    46 GetSocketCookie {
        [ALL; SOCKET_FILTER | TC | CGROUP_SKB | CGROUP_SOCK | SOCK_ADDR | SOCK_OPS | SK_SKB] (CTX) -> Int;
        [SINCE_6_12; TYPED | REUSEPORT] (ANY_SOCK.or_null()) -> Int;
        [ONLY_6_1; TYPED | REUSEPORT] (ANY_SOCK) -> Int;
    }
    47 GetSocketUid { [ALL; SOCKET_FILTER | TC | CGROUP_SKB | SK_SKB] (CTX) -> Int; }
    48 SetHash { [ALL; TC] (CTX, ANY) -> Int; }
    49 Setsockopt {
        [ALL; SOCKOPT | TRACING | LSM | TCP_CA if OWNS_SOCKET] (ANY_SOCK, ANY, ANY, IN, SIZE) -> Int;
        [ALL; SOCK_ADDR if OWNS_SOCKET] (CTX, ANY, ANY, IN, SIZE) -> Int;
        [ALL; SOCK_OPS] (CTX, ANY, ANY, IN, SIZE) -> Int;
    }
    50 SkbAdjustRoom { [ALL; TC | SK_SKB] (CTX, ANY, ANY, ANY) -> Int; }
    51 RedirectMap { [ALL; XDP] (MAP, ANY, ANY) -> Int; }
    52 SkRedirectMap { [ALL; SK_SKB] (CTX, MAP, ANY, ANY) -> Int; }
    53 SockMapUpdate { [ALL; SOCK_OPS] (CTX, MAP, KEY, ANY) -> Int, packet; }
    54 XdpAdjustMeta { [ALL; XDP] (CTX, ANY) -> Int; }
    55 PerfEventReadValue {
        [EXCEPT_6_12; PROBES] (MAP, ANY, OUT, SIZE) -> Int, gpl;
        [SINCE_6_18; GENERAL] (MAP, ANY, OUT, SIZE) -> Int, gpl;
    }
    56 PerfProgReadValue { [ALL; PERF_EVENT] (CTX, OUT, SIZE) -> Int, gpl; }
    57 Getsockopt {
        [ALL; SOCKOPT | TRACING | LSM | TCP_CA if OWNS_SOCKET] (ANY_SOCK, ANY, ANY, OUT, SIZE) -> Int;
        [ALL; SOCK_ADDR if OWNS_SOCKET] (CTX, ANY, ANY, OUT, SIZE) -> Int;
        [ALL; SOCK_OPS] (CTX, ANY, ANY, OUT, SIZE) -> Int;
    }
    58 OverrideReturn { [ALL; KPROBE if ERROR_INJECTION] (CTX, ANY) -> Int, gpl; }
    59 SockOpsCbFlagsSet { [ALL; SOCK_OPS] (CTX, ANY) -> Int; }
    60 MsgRedirectMap { [ALL; SK_MSG] (CTX, MAP, ANY, ANY) -> Int; }
    61 MsgApplyBytes { [ALL; SK_MSG] (CTX, ANY) -> Int; }
    62 MsgCorkBytes { [ALL; SK_MSG] (CTX, ANY) -> Int; }
    63 MsgPullData { [ALL; SK_MSG] (CTX, ANY, ANY, ANY) -> Int; }
    64 Bind { [ALL; SOCK_ADDR if CONNECTS] (CTX, IN, SIZE) -> Int; }
    65 XdpAdjustTail { [ALL; XDP] (CTX, ANY) -> Int; }
    66 SkbGetXfrmState { [ALL; TC] (CTX, ANY, OUT, SIZE, ANY) -> Int; }
    67 GetStack {
        [ONLY_6_12; KPROBE if SLEEPABLE] (CTX, OUT, SIZE_OR_0, ANY) -> Int, gpl, sleeps;
        [ALL; KPROBE | TRACEPOINT | PERF_EVENT] (CTX, OUT, SIZE_OR_0, ANY) -> Int, gpl;
        [SINCE_6_12; PROBES] (CTX, OUT, SIZE_OR_0, ANY) -> Int, gpl;
        [ONLY_6_1; TYPED | RAW_TP] (CTX, IN, SIZE_OR_0, ANY) -> Int, gpl;
    }
    68 SkbLoadBytesRelative { [ALL; SOCKET_FILTER | TC | CGROUP_SKB | REUSEPORT] (CTX, ANY, OUT, SIZE, ANY) -> Int; }
    69 FibLookup {
        [SINCE_6_12; TC | XDP] (CTX, IN_OUT, SIZE, ANY) -> Int, gpl;
        [ONLY_6_1; TC | XDP] (CTX, MEM, SIZE, ANY) -> Int, gpl;
    }
    70 SockHashUpdate { [ALL; SOCK_OPS] (CTX, MAP, KEY, ANY) -> Int, packet; }
    71 MsgRedirectHash { [ALL; SK_MSG] (CTX, MAP, KEY, ANY) -> Int; }
    72 SkRedirectHash { [ALL; SK_SKB] (CTX, MAP, KEY, ANY) -> Int; }
    73 LwtPushEncap { [ALL; LWT_IN | LWT_XMIT] (CTX, ANY, IN, SIZE) -> Int; }
    74 LwtSeg6StoreBytes { [ALL; SEG6] (CTX, ANY, IN, SIZE) -> Int; }
    75 LwtSeg6AdjustSrh { [ALL; SEG6] (CTX, ANY, ANY) -> Int; }
    76 LwtSeg6Action { [ALL; SEG6] (CTX, ANY, IN, SIZE) -> Int; }
    77 RcRepeat { [ALL; LIRC] (CTX) -> Int, gpl; }
    78 RcKeydown { [ALL; LIRC] (CTX, ANY, ANY, ANY) -> Int, gpl; }
    79 SkbCgroupId { [ALL; TC | CGROUP_SKB] (CTX) -> Int; }
    80 GetCurrentCgroupId {
        [ALL; PROBES | CGROUP_TASK | SK_MSG] () -> Int;
        [SINCE_6_12; GENERAL] () -> Int;
    }
    81 GetLocalStorage {
        [ALL; LSM if LSM_CGROUP] (MAP, ANY) -> Value;
        [ALL; CGROUP] (MAP, ANY) -> Value;
    }
    82 SkSelectReuseport { [ALL; REUSEPORT] (CTX, MAP, KEY, ANY) -> Int; }
    83 SkbAncestorCgroupId { [ALL; TC | CGROUP_SKB] (CTX, ANY) -> Int; }
    84 SkLookupTcp {
        [SINCE_6_12; SOCK_ADDR] (CTX, IN, SIZE_OR_0, ANY, ANY) -> FullSockOrNull;
        [SINCE_6_12; TC | XDP | CGROUP_SKB | SK_SKB] (CTX, IN, SIZE_OR_0, ANY, ANY) -> FullSockOrNull, packet;
        [ONLY_6_1; SOCK_ADDR] (CTX, IN, SIZE, ANY, ANY) -> FullSockOrNull;
        [ONLY_6_1; TC | XDP | CGROUP_SKB | SK_SKB] (CTX, IN, SIZE, ANY, ANY) -> FullSockOrNull, packet;
    }
    85 SkLookupUdp {
        [SINCE_6_12; SOCK_ADDR] (CTX, IN, SIZE_OR_0, ANY, ANY) -> FullSockOrNull;
        [SINCE_6_12; TC | XDP | CGROUP_SKB | SK_SKB] (CTX, IN, SIZE_OR_0, ANY, ANY) -> FullSockOrNull, packet;
        [ONLY_6_1; SOCK_ADDR] (CTX, IN, SIZE, ANY, ANY) -> FullSockOrNull;
        [ONLY_6_1; TC | XDP | CGROUP_SKB | SK_SKB] (CTX, IN, SIZE, ANY, ANY) -> FullSockOrNull, packet;
    }
    86 SkRelease { [ALL; TC | XDP | CGROUP_SKB | SOCK_ADDR | SK_SKB | SK_LOOKUP] (ANY_SOCK.released()) -> Int; }
    87 MapPushElem { [ALL; EVERY] (MAP, VALUE, ANY) -> Int, packet; }
    88 MapPopElem { [ALL; EVERY] (MAP, VALUE_OUT) -> Int; }
    89 MapPeekElem { [ALL; EVERY] (MAP, VALUE_OUT) -> Int; }
    90 MsgPushData { [ALL; SK_MSG] (CTX, ANY, ANY, ANY) -> Int; }
    91 MsgPopData { [ALL; SK_MSG] (CTX, ANY, ANY, ANY) -> Int; }
    92 RcPointerRel { [ALL; LIRC] (CTX, ANY, ANY) -> Int, gpl; }
    93 SpinLock { [ALL; GENERAL] (LOCK) -> Void; }
    94 SpinUnlock { [ALL; GENERAL] (LOCK) -> Void; }
    95 SkFullsock { [ALL; TC | CGROUP_SKB] (SOCK) -> FullSockOrNull; }
    96 TcpSock { [ALL; TC | CGROUP_SKB | SOCK_OPS | SOCKOPT] (SOCK) -> TcpSockOrNull; }
    97 SkbEcnSetCe { [ALL; TC | CGROUP_SKB] (CTX) -> Int; }
    98 GetListenerSock { [ALL; TC | CGROUP_SKB] (SOCK) -> FullSockOrNull; }
    99 SkcLookupTcp {
        [SINCE_6_12; SOCK_ADDR] (CTX, IN, SIZE_OR_0, ANY, ANY) -> SockOrNull;
        [SINCE_6_12; TC | XDP | CGROUP_SKB | SK_SKB] (CTX, IN, SIZE_OR_0, ANY, ANY) -> SockOrNull, packet;
        [ONLY_6_1; SOCK_ADDR] (CTX, IN, SIZE, ANY, ANY) -> SockOrNull;
        [ONLY_6_1; TC | XDP | CGROUP_SKB | SK_SKB] (CTX, IN, SIZE, ANY, ANY) -> SockOrNull, packet;
    }
    100 TcpCheckSyncookie { [ALL; TC | XDP] (ANY_SOCK, IN, SIZE, IN, SIZE) -> Int, gpl, packet; }
    101 SysctlGetName {
        [SINCE_6_12; SYSCTL] (CTX, IN_OUT, SIZE, ANY) -> Int;
        [ONLY_6_1; SYSCTL] (CTX, MEM, SIZE, ANY) -> Int;
    }
    102 SysctlGetCurrentValue { [ALL; SYSCTL] (CTX, OUT, SIZE) -> Int; }
    103 SysctlGetNewValue { [ALL; SYSCTL] (CTX, OUT, SIZE) -> Int; }
    104 SysctlSetNewValue { [ALL; SYSCTL] (CTX, IN, SIZE) -> Int; }
    105 Strtol { [ALL; GENERAL] (IN, SIZE, ANY, OUT.aligned(8)) -> Int; }
    106 Strtoul { [ALL; GENERAL] (IN, SIZE, ANY, OUT.aligned(8)) -> Int; }
    107 SkStorageGet {
        [ALL; CGROUP_SOCK] (MAP, CTX, VALUE.or_null(), ANY) -> ValueOrNull;
        [ALL; TC | CGROUP_SKB | SOCK_ADDR | SOCK_OPS | SK_MSG | SOCKOPT | LSM | TCP_CA] (MAP, ANY_SOCK, VALUE.or_null(), ANY) -> ValueOrNull;
        [SINCE_6_12; TRACING | SYSCALL] (MAP, object(SockCommon).or_null(), VALUE.or_null(), ANY) -> ValueOrNull, guarded(STORAGE_SAFE);
        [ONLY_6_1; TRACING | SYSCALL] (MAP, object(SockCommon), VALUE.or_null(), ANY) -> ValueOrNull, guarded(STORAGE_SAFE);
    }
    108 SkStorageDelete {
        [ALL; TC | CGROUP_SKB | SOCK_ADDR | SOCK_OPS | SK_MSG | SOCKOPT | LSM | TCP_CA] (MAP, ANY_SOCK) -> Int;
        [SINCE_6_12; TRACING | SYSCALL] (MAP, object(SockCommon).or_null()) -> Int, guarded(STORAGE_SAFE);
        [ONLY_6_1; TRACING | SYSCALL] (MAP, object(SockCommon)) -> Int, guarded(STORAGE_SAFE);
    }
    109 SendSignal {
        [ALL; PROBES] (ANY) -> Int;
        [SINCE_6_18; GENERAL] (ANY) -> Int;
    }
    110 TcpGenSyncookie { [ALL; TC | XDP] (ANY_SOCK, IN, SIZE, IN, SIZE) -> Int, gpl, packet; }
    111 SkbOutput { [ALL; TYPED] (object(SkBuff), MAP, ANY, IN, SIZE_OR_0) -> Int, gpl; }
    112 ProbeReadUser { [ALL; GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    113 ProbeReadKernel { [ALL; GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    114 ProbeReadUserStr { [ALL; GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    115 ProbeReadKernelStr { [ALL; GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    116 TcpSendAck { [ALL; TCP_CA] (object(TcpSock), ANY) -> Int; }
    117 SendSignalThread {
        [ALL; PROBES] (ANY) -> Int;
        [SINCE_6_18; GENERAL] (ANY) -> Int;
    }
    118 Jiffies64 { [ALL; GENERAL] () -> Int; }
    119 ReadBranchRecords {
        [SINCE_6_12; PERF_EVENT] (CTX, IN_OUT.or_null(), SIZE_OR_0, ANY) -> Int, gpl;
        [ONLY_6_1; PERF_EVENT] (CTX, MEM.or_null(), SIZE_OR_0, ANY) -> Int, gpl;
    }
    120 GetNsCurrentPidTgid {
        [ALL; PROBES] (ANY, ANY, OUT, SIZE) -> Int;
        [SINCE_6_12; GENERAL] (ANY, ANY, OUT, SIZE) -> Int;
    }
    121 XdpOutput { [ALL; TYPED] (object(XdpBuff), MAP, ANY, IN, SIZE_OR_0) -> Int, gpl; }
    122 GetNetnsCookie {
        [ALL; CGROUP_SOCK | SOCK_ADDR | SOCK_OPS | SK_MSG | SOCKOPT] (CTX.or_null()) -> Int;
        [SINCE_6_18; SOCKET_FILTER | TC | CGROUP_SKB] (CTX.or_null()) -> Int;
    }
    123 GetCurrentAncestorCgroupId {
        [ALL; PROBES | CGROUP_TASK | SK_MSG] (ANY) -> Int;
        [SINCE_6_12; GENERAL] (ANY) -> Int;
    }
    124 SkAssign {
        [ALL; SK_LOOKUP] (CTX, FULL_SOCK.or_null(), ANY) -> Int;
        [ALL; TC] (CTX, ANY_SOCK, ANY) -> Int;
    }
    125 KtimeGetBootNs { [ALL; EVERY] () -> Int; }
    126 SeqPrintf { [ALL; TRACING if ITERATOR] (object(SeqFile), IN, SIZE, IN.or_null(), SIZE_OR_0) -> Int, gpl; }
    127 SeqWrite { [ALL; TRACING if ITERATOR] (object(SeqFile), IN, SIZE_OR_0) -> Int, gpl; }
    128 SkCgroupId { [ALL; CGROUP_SKB] (ANY_SOCK) -> Int; }
    129 SkAncestorCgroupId { [ALL; CGROUP_SKB] (ANY_SOCK, ANY) -> Int; }
    130 RingbufOutput { [ALL; GENERAL] (MAP, IN, SIZE_OR_0, ANY) -> Int; }
    131 RingbufReserve { [ALL; GENERAL] (MAP, ALLOC_SIZE, ANY) -> RecordOrNull; }
    132 RingbufSubmit { [ALL; GENERAL] (RECORD.released(), ANY) -> Void; }
    133 RingbufDiscard { [ALL; GENERAL] (RECORD.released(), ANY) -> Void; }
    134 RingbufQuery { [ALL; GENERAL] (MAP, ANY) -> Int; }
    135 CsumLevel { [ALL; TC | LWT_XMIT] (CTX, ANY) -> Int; }
    136 SkcToTcp6Sock { [ALL; SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(Tcp6Sock); }
    137 SkcToTcpSock { [ALL; SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(TcpSock); }
    138 SkcToTcpTimewaitSock { [ALL; SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(TcpTimewaitSock); }
    139 SkcToTcpRequestSock { [ALL; SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(TcpRequestSock); }
    140 SkcToUdp6Sock { [ALL; SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(Udp6Sock); }
    141 GetTaskStack {
        [ONLY_6_12; PROBES if SLEEPABLE] (object(TaskStruct), OUT, SIZE_OR_0, ANY) -> Int, sleeps;
        [ALL; PROBES] (object(TaskStruct), OUT, SIZE_OR_0, ANY) -> Int;
        [SINCE_6_18; GENERAL] (object(TaskStruct), OUT, SIZE_OR_0, ANY) -> Int;
    }
    142 LoadHdrOpt { [ALL; SOCK_OPS] (CTX, IN_OUT, SIZE, ANY) -> Int; }
    143 StoreHdrOpt { [ALL; SOCK_OPS] (CTX, IN, SIZE, ANY) -> Int; }
    144 ReserveHdrOpt { [ALL; SOCK_OPS] (CTX, ANY, ANY) -> Int; }
    145 InodeStorageGet {
        [SINCE_6_12; LSM] (MAP, object(Inode).or_null(), VALUE.or_null(), ANY) -> ValueOrNull;
        [ONLY_6_1; LSM] (MAP, object(Inode), VALUE.or_null(), ANY) -> ValueOrNull;
    }
    146 InodeStorageDelete {
        [SINCE_6_12; LSM] (MAP, object(Inode).or_null()) -> Int;
        [ONLY_6_1; LSM] (MAP, object(Inode)) -> Int;
    }
    147 DPath {
        [SINCE_6_12; TYPED] (object(Path), IN_OUT, SIZE_OR_0) -> Int, guarded(PATH_SAFE);
        [ONLY_6_1; TYPED] (object(Path), MEM, SIZE_OR_0) -> Int, guarded(PATH_SAFE);
    }
    148 CopyFromUser {
        [ALL; PROBES] (OUT, SIZE_OR_0, ANY) -> Int, sleeps;
        [SINCE_6_18; GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, sleeps;
    }
    149 SnprintfBtf {
        [SINCE_6_12; GENERAL] (IN_OUT, SIZE, IN, SIZE, ANY) -> Int;
        [ONLY_6_1; GENERAL] (MEM, SIZE, IN, SIZE, ANY) -> Int;
    }
    150 SeqPrintfBtf { [ALL; TRACING if ITERATOR] (object(SeqFile), IN, SIZE_OR_0, ANY) -> Int, gpl; }
    151 SkbCgroupClassid { [ALL; TC] (CTX) -> Int; }
    152 RedirectNeigh { [ALL; TC] (ANY, IN.or_null(), SIZE_OR_0, ANY) -> Int; }
    153 PerCpuPtr { [ALL; GENERAL] (PER_CPU, ANY) -> PerCpuOrNull; }
    154 ThisCpuPtr { [ALL; GENERAL] (PER_CPU) -> PerCpu; }
    155 RedirectPeer { [ALL; TC] (ANY, ANY) -> Int; }
    156 TaskStorageGet {
        [SINCE_6_12; PROBES | SCHED_EXT] (MAP, object(TaskStruct).or_null(), VALUE.or_null(), ANY) -> ValueOrNull;
        [ONLY_6_1; PROBES] (MAP, object(TaskStruct), VALUE.or_null(), ANY) -> ValueOrNull;
        [SINCE_6_18; GENERAL] (MAP, object(TaskStruct).or_null(), VALUE.or_null(), ANY) -> ValueOrNull;
    }
    157 TaskStorageDelete {
        [SINCE_6_12; PROBES | SCHED_EXT] (MAP, object(TaskStruct).or_null()) -> Int;
        [ONLY_6_1; PROBES] (MAP, object(TaskStruct)) -> Int;
        [SINCE_6_18; GENERAL] (MAP, object(TaskStruct).or_null()) -> Int;
    }
    158 GetCurrentTaskBtf {
        [SINCE_6_12; GENERAL] () -> Trusted(TaskStruct), gpl;
        [ONLY_6_1; GENERAL] () -> Object(TaskStruct), gpl;
    }
    159 BprmOptsSet { [ALL; LSM] (object(LinuxBinprm), ANY) -> Int; }
    160 KtimeGetCoarseNs { [ALL; SOCKETS | CGROUP_SOCK | REUSEPORT | SYSCTL | TCP_CA] () -> Int; }
    161 ImaInodeHash { [ALL; LSM] (object(Inode), OUT, SIZE) -> Int, sleeps, guarded(SLEEPABLE_HOOK); }
    162 SockFromFile { [ALL; TYPED] (object(File)) -> ObjectOrNull(Socket); }
    163 CheckMtu {
        [SINCE_6_12; TC | XDP] (CTX, ANY, IN_OUT.aligned(4), ANY, ANY) -> Int, gpl;
        [ONLY_6_1; TC | XDP] (CTX, ANY, OUT.aligned(4), ANY, ANY) -> Int, gpl;
    }
    164 ForEachMapElem { [ALL; GENERAL] (MAP, CALLBACK, STACK.or_null(), ANY) -> Int; }
    165 Snprintf {
        [SINCE_6_12; GENERAL] (IN_OUT.or_null(), SIZE_OR_0, STRING, IN.or_null(), SIZE_OR_0) -> Int, gpl;
        [ONLY_6_1; GENERAL] (MEM.or_null(), SIZE_OR_0, STRING, IN.or_null(), SIZE_OR_0) -> Int, gpl;
    }
    166 SysBpf {
        [EXCEPT_6_12; SYSCALL] (ANY, IN, SIZE) -> Int;
        [ONLY_6_12; SYSCALL] (ANY, IN, SIZE) -> Int, sleeps;
    }
    167 BtfFindByNameKind {
        [UNTIL_6_12; SYSCALL] (IN, SIZE, ANY, ANY) -> Int, sleeps;
        [SINCE_6_18; SYSCALL] (IN, SIZE, ANY, ANY) -> Int;
    }
    168 SysClose {
        [EXCEPT_6_12; SYSCALL] (ANY) -> Int;
        [ONLY_6_12; SYSCALL] (ANY) -> Int, sleeps;
    }
    169 TimerInit { [ALL; GENERAL] (TIMER, MAP, ANY) -> Int, gpl; }
    170 TimerSetCallback { [ALL; GENERAL] (TIMER, CALLBACK) -> Int, gpl; }
    171 TimerStart { [ALL; GENERAL] (TIMER, ANY, ANY) -> Int, gpl; }
    172 TimerCancel { [ALL; GENERAL] (TIMER) -> Int, gpl; }
    173 GetFuncIp {
        [ALL; KPROBE if MULTI] (CTX) -> Int;
        [ALL; PROBES] (CTX) -> Int, gpl;
    }
    174 GetAttachCookie {
        [ALL; TRACING | LSM if TRAMPOLINE] (CTX) -> Int;
        [SINCE_6_12; TRACING if TYPED_TRACEPOINT] (CTX) -> Int;
        [ALL; KPROBE | TRACEPOINT | PERF_EVENT] (CTX) -> Int;
        [SINCE_6_12; RAW_TP] (CTX) -> Int;
    }
    175 TaskPtRegs { [ALL; GENERAL] (object(TaskStruct)) -> Object(PtRegs), gpl; }
    176 GetBranchSnapshot {
        [ALL; PROBES] (OUT, SIZE_OR_0) -> Int, gpl;
        [SINCE_6_18; GENERAL] (OUT, SIZE_OR_0) -> Int, gpl;
    }
    177 TraceVprintk { [ALL; GENERAL] (IN, SIZE, IN.or_null(), SIZE_OR_0) -> Int, gpl; }
    178 SkcToUnixSock { [ALL; SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(UnixSock); }
    179 KallsymsLookupName {
        [SINCE_6_12; SYSCALL] (IN, SIZE_OR_0, ANY, OUT.aligned(8)) -> Int;
        [ONLY_6_1; SYSCALL] (MEM, SIZE_OR_0, ANY, OUT.aligned(8)) -> Int;
    }
    180 FindVma {
        [ALL; PROBES] (object(TaskStruct), ANY, CALLBACK, STACK.or_null(), ANY) -> Int;
        [SINCE_6_18; GENERAL] (object(TaskStruct), ANY, CALLBACK, STACK.or_null(), ANY) -> Int;
    }
    181 Loop {
        [EXCEPT_6_12; GENERAL] (ANY, CALLBACK, STACK.or_null(), ANY) -> Int;
        [ONLY_6_12; GENERAL] (SCALAR, CALLBACK, STACK.or_null(), ANY) -> Int;
    }
    182 Strncmp {
        [SINCE_6_12; GENERAL] (IN, SIZE, STRING) -> Int;
        [ONLY_6_1; GENERAL] (MEM, SIZE, STRING) -> Int;
    }
    183 GetFuncArg { [ALL; TRACING | LSM if TRAMPOLINE] (CTX, ANY, OUT.aligned(8)) -> Int; }
    184 GetFuncRet { [ALL; TRACING | LSM if TRAMPOLINE] (CTX, OUT.aligned(8)) -> Int; }
    185 GetFuncArgCnt { [ALL; TRACING | LSM if TRAMPOLINE] (CTX) -> Int; }
    186 GetRetval {
        [ALL; CGROUP if SETS_RESULT] () -> Int;
        [ALL; LSM if LSM_CGROUP] () -> Int;
    }
    187 SetRetval {
        [ALL; CGROUP if SETS_RESULT] (ANY) -> Int;
        [ALL; LSM if LSM_CGROUP] (ANY) -> Int;
    }
    188 XdpGetBuffLen {
        [ALL; TYPED] (object(XdpBuff)) -> Int;
        [ALL; XDP] (CTX) -> Int;
    }
    189 XdpLoadBytes { [ALL; XDP] (CTX, ANY, OUT, SIZE) -> Int; }
    190 XdpStoreBytes { [ALL; XDP] (CTX, ANY, IN, SIZE) -> Int; }
    191 CopyFromUserTask {
        [ALL; PROBES] (OUT, SIZE_OR_0, ANY, object(TaskStruct), ANY) -> Int, gpl, sleeps;
        [SINCE_6_18; GENERAL] (OUT, SIZE_OR_0, ANY, object(TaskStruct), ANY) -> Int, gpl, sleeps;
    }
    192 SkbSetTstamp { [ALL; TC] (CTX, ANY, ANY) -> Int; }
    193 ImaFileHash { [ALL; LSM] (object(File), OUT, SIZE) -> Int, sleeps, guarded(SLEEPABLE_HOOK); }
    194 KptrXchg { [ALL; GENERAL] (KPTR_FIELD, KPTR.or_null().released()) -> Kptr; }
    195 MapLookupPercpuElem { [ALL; GENERAL] (MAP, KEY, ANY) -> ValueOrNull, packet; }
    196 SkcToMptcpSock { [ALL; SOCKETS | TYPED] (SOCK) -> ObjectOrNull(MptcpSock); }
    197 DynptrFromMem { [ALL; GENERAL] (OUT, SIZE_OR_0, ANY, new_dynptr(Local)) -> Int; }
    198 RingbufReserveDynptr { [ALL; GENERAL] (MAP, ANY, ANY, new_dynptr(Ringbuf)) -> Int; }
    199 RingbufSubmitDynptr { [ALL; GENERAL] (dynptr(Ringbuf).released(), ANY) -> Void; }
    200 RingbufDiscardDynptr { [ALL; GENERAL] (dynptr(Ringbuf).released(), ANY) -> Void; }
    201 DynptrRead {
        [SINCE_6_12; GENERAL] (OUT, SIZE_OR_0, CONST_DYNPTR, ANY, ANY) -> Int;
        [ONLY_6_1; GENERAL] (OUT, SIZE_OR_0, DYNPTR, ANY, ANY) -> Int;
    }
    202 DynptrWrite {
        [SINCE_6_12; GENERAL] (CONST_DYNPTR, ANY, IN, SIZE_OR_0, ANY) -> Int;
        [ONLY_6_1; GENERAL] (DYNPTR, ANY, IN, SIZE_OR_0, ANY) -> Int;
    }
    203 DynptrData {
        [SINCE_6_12; GENERAL] (CONST_DYNPTR, ANY, ALLOC_SIZE) -> SliceOrNull;
        [ONLY_6_1; GENERAL] (DYNPTR, ANY, ALLOC_SIZE) -> SliceOrNull;
    }
    204 TcpRawGenSyncookieIpv4 {
        [SINCE_6_12; TC | XDP] (IN.sized(20), IN, SIZE_OR_0) -> Int, gpl, packet;
        [ONLY_6_1; TC | XDP] (MEM.sized(20), MEM, SIZE) -> Int, gpl, packet;
    }
    205 TcpRawGenSyncookieIpv6 {
        [SINCE_6_12; TC | XDP] (IN.sized(40), IN, SIZE_OR_0) -> Int, gpl, packet;
        [ONLY_6_1; TC | XDP] (MEM.sized(40), MEM, SIZE) -> Int, gpl, packet;
    }
    206 TcpRawCheckSyncookieIpv4 {
        [SINCE_6_12; TC | XDP] (IN.sized(20), IN.sized(20)) -> Int, gpl, packet;
        [ONLY_6_1; TC | XDP] (MEM.sized(20), MEM.sized(20)) -> Int, gpl, packet;
    }
    207 TcpRawCheckSyncookieIpv6 {
        [SINCE_6_12; TC | XDP] (IN.sized(40), IN.sized(20)) -> Int, gpl, packet;
        [ONLY_6_1; TC | XDP] (MEM.sized(40), MEM.sized(20)) -> Int, gpl, packet;
    }
    208 KtimeGetTaiNs { [ALL; GENERAL] () -> Int; }
    209 UserRingbufDrain { [ALL; GENERAL] (MAP, CALLBACK, STACK.or_null(), ANY) -> Int; }
    210 CgrpStorageGet { [SINCE_6_12; GENERAL] (MAP, object(Cgroup).or_null(), VALUE.or_null(), ANY) -> ValueOrNull; }
    211 CgrpStorageDelete { [SINCE_6_12; GENERAL] (MAP, object(Cgroup).or_null()) -> Int; }
}

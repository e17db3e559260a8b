//! Every helper: its number, and its prototype for each kernel and kind of program.
//!
//! A row reads `[programs if condition; with Feature] (arguments) -> result, properties`. A program gets
//! the first row that fits it, and may not call a helper that has none or that is past its kernel's last.

use super::audience::*;
use super::proto::Returns::*;
use super::proto::shorthand::*;
use super::{Offer, Proto};
use crate::target::Known::*;
use crate::target::{ALWAYS, Feature};
use crate::ty::DynptrKind::{Local, Ringbuf};

macro_rules! helpers {
    ($($id:literal $name:ident { $(
        [$($audience:ident)|+ $(if $condition:ident)? $(; $($how:ident $feature:ident)+)?]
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
                        when: ALWAYS$($(.$how(Feature::$feature))+)?,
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
    1 MapLookupElem { [EVERY] (MAP, KEY) -> ValueOrNull, packet; }
    2 MapUpdateElem { [EVERY] (MAP, KEY, VALUE, ANY) -> Int, packet; }
    3 MapDeleteElem { [EVERY] (MAP, KEY) -> Int, packet; }
    4 ProbeRead { [PROBES] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    5 KtimeGetNs { [EVERY] () -> Int; }
    6 TracePrintk { [EVERY] (IN, SIZE) -> Int, gpl; }
    7 GetPrandomU32 { [EVERY] () -> Int; }
    8 GetSmpProcessorId {
        [CGROUP | SOCKET_FILTER | SK_SKB | SK_MSG | FLOW | REUSEPORT | SK_LOOKUP | NETFILTER | TCP_CA | SCHED_EXT | OTHER_OPS] () -> Int;
        [PROBES | LWT | TC | XDP; with HasFastcall] () -> Int, fastcall;
        [GENERAL; without HasFastcall] () -> Int;
    }
    9 SkbStoreBytes { [TC | SK_SKB | LWT_XMIT] (CTX, ANY, IN, SIZE, ANY) -> Int; }
    10 L3CsumReplace { [TC | LWT_XMIT] (CTX, ANY, ANY, ANY, ANY) -> Int; }
    11 L4CsumReplace { [TC | LWT_XMIT] (CTX, ANY, ANY, ANY, ANY) -> Int; }
    12 TailCall { [EVERY] (CTX, MAP, ANY) -> Void; }
    13 CloneRedirect { [TC | LWT_XMIT] (CTX, ANY, ANY) -> Int; }
    14 GetCurrentPidTgid {
        [PROBES | CGROUP_SOCK | SOCK_ADDR | SK_MSG] () -> Int;
        [GENERAL; with CommonPidHelpers] () -> Int;
        [CGROUP_TASK; with CgroupProgramsShareHelpers] () -> Int;
    }
    15 GetCurrentUidGid {
        [PROBES | CGROUP_TASK | SK_MSG] () -> Int;
        [GENERAL; with CommonTracingHelpers] () -> Int;
    }
    16 GetCurrentComm {
        [PROBES | CGROUP_SOCK | SOCK_ADDR] (OUT, SIZE) -> Int;
        [CGROUP_TASK; with CgroupProgramsShareHelpers] (OUT, SIZE) -> Int;
        [GENERAL; with CommonTracingHelpers] (OUT, SIZE) -> Int;
    }
    17 GetCgroupClassid {
        [CGROUP_SOCK | SOCK_ADDR | SK_MSG] () -> Int;
        [CGROUP_TASK; with CgroupProgramsShareHelpers] () -> Int;
        [LWT | TC] (CTX) -> Int;
        [PROBES | CGROUP | SOCKET_FILTER | XDP | SK_SKB | SK_MSG | FLOW | REUSEPORT | SK_LOOKUP | NETFILTER | TCP_CA | SCHED_EXT | OTHER_OPS; with CommonTracingHelpers] () -> Int;
    }
    18 SkbVlanPush { [TC] (CTX, ANY, ANY) -> Int; }
    19 SkbVlanPop { [TC] (CTX) -> Int; }
    20 SkbGetTunnelKey { [TC | LWT_XMIT] (CTX, OUT, SIZE, ANY) -> Int; }
    21 SkbSetTunnelKey { [TC | LWT_XMIT] (CTX, IN, SIZE, ANY) -> Int; }
    22 PerfEventRead {
        [PROBES] (MAP, ANY) -> Int, gpl;
        [GENERAL; with CommonTracingHelpers] (MAP, ANY) -> Int, gpl;
    }
    23 Redirect { [TC | XDP | LWT_XMIT] (ANY, ANY) -> Int; }
    24 GetRouteRealm { [LWT | TC] (CTX) -> Int; }
    25 PerfEventOutput {
        [PROBES | CGROUP | LWT | SOCKET_FILTER | TC | XDP | SK_SKB | SK_MSG | SK_LOOKUP] (CTX, MAP, ANY, IN, SIZE_OR_0) -> Int, gpl;
    }
    26 SkbLoadBytes { [LWT | SOCKET_FILTER | TC | CGROUP_SKB | SK_SKB | FLOW | REUSEPORT] (CTX, ANY, OUT, SIZE) -> Int; }
    27 GetStackid {
        [PERF_EVENT] (CTX, MAP, ANY) -> Int;
        [TYPED | KPROBE | TRACEPOINT | RAW_TP] (CTX, MAP, ANY) -> Int, gpl;
    }
    28 CsumDiff { [LWT | TC | XDP] (IN.or_null(), SIZE_OR_0, IN.or_null(), SIZE_OR_0, ANY) -> Int, packet; }
    29 SkbGetTunnelOpt { [TC | LWT_XMIT] (CTX, OUT, SIZE) -> Int; }
    30 SkbSetTunnelOpt { [TC | LWT_XMIT] (CTX, IN, SIZE) -> Int; }
    31 SkbChangeProto { [TC] (CTX, ANY, ANY) -> Int; }
    32 SkbChangeType { [TC] (CTX, ANY) -> Int; }
    33 SkbUnderCgroup { [LWT | TC] (CTX, MAP, ANY) -> Int; }
    34 GetHashRecalc { [LWT | TC] (CTX) -> Int; }
    35 GetCurrentTask { [GENERAL] () -> Int, gpl; }
    36 ProbeWriteUser { [PROBES] (ANY, IN, SIZE) -> Int, gpl; }
    37 CurrentTaskUnderCgroup {
        [PROBES] (MAP, ANY) -> Int;
        [CGROUP_TASK; with CgroupProgramsTestTasks] (MAP, ANY) -> Int;
        [GENERAL; with CommonTracingHelpers] (MAP, ANY) -> Int;
    }
    38 SkbChangeTail { [TC | SK_SKB | LWT_XMIT] (CTX, ANY, ANY) -> Int; }
    39 SkbPullData {
        [TC | SK_SKB | LWT_IN | LWT_OUT | LWT_XMIT] (CTX, ANY) -> Int;
        [SEG6; with SegmentRoutingPullsData] (CTX, ANY) -> Int;
    }
    40 CsumUpdate { [TC | LWT_XMIT] (CTX, ANY) -> Int; }
    41 SetHashInvalid { [TC | LWT_XMIT] (CTX) -> Int; }
    42 GetNumaNodeId { [GENERAL] () -> Int; }
    43 SkbChangeHead { [TC | SK_SKB | LWT_XMIT] (CTX, ANY, ANY) -> Int; }
    44 XdpAdjustHead { [XDP] (CTX, ANY) -> Int; }
    45 ProbeReadStr { [PROBES] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    46 GetSocketCookie {
        [SOCKET_FILTER | TC | CGROUP_SKB | CGROUP_SOCK | SOCK_ADDR | SOCK_OPS | SK_SKB] (CTX) -> Int;
        [TYPED | REUSEPORT; with NullableSocketCookie] (ANY_SOCK.or_null()) -> Int;
        [TYPED | REUSEPORT; with WiderSocketHelpers] (ANY_SOCK) -> Int;
    }
    47 GetSocketUid { [SOCKET_FILTER | TC | CGROUP_SKB | SK_SKB] (CTX) -> Int; }
    48 SetHash { [TC] (CTX, ANY) -> Int; }
    49 Setsockopt {
        [SOCKOPT | TRACING | LSM | TCP_CA if OWNS_SOCKET] (ANY_SOCK, ANY, ANY, IN, SIZE) -> Int;
        [SOCK_ADDR if OWNS_SOCKET] (CTX, ANY, ANY, IN, SIZE) -> Int;
        [CGROUP_SOCK if CREATES_SOCKET; with NewSocketsHaveOptions] (CTX, ANY, ANY, IN, SIZE) -> Int;
        [SOCK_OPS] (CTX, ANY, ANY, IN, SIZE) -> Int;
    }
    50 SkbAdjustRoom { [TC | SK_SKB] (CTX, ANY, ANY, ANY) -> Int; }
    51 RedirectMap { [XDP] (MAP, ANY, ANY) -> Int; }
    52 SkRedirectMap { [SK_SKB] (CTX, MAP, ANY, ANY) -> Int; }
    53 SockMapUpdate { [SOCK_OPS] (CTX, MAP, KEY, ANY) -> Int, packet; }
    54 XdpAdjustMeta { [XDP] (CTX, ANY) -> Int; }
    55 PerfEventReadValue {
        [PROBES; with ProbesReadPerfValues] (MAP, ANY, OUT, SIZE) -> Int, gpl;
        [GENERAL; with CommonTracingHelpers] (MAP, ANY, OUT, SIZE) -> Int, gpl;
    }
    56 PerfProgReadValue { [PERF_EVENT] (CTX, OUT, SIZE) -> Int, gpl; }
    57 Getsockopt {
        [SOCKOPT | TRACING | LSM | TCP_CA if OWNS_SOCKET] (ANY_SOCK, ANY, ANY, OUT, SIZE) -> Int;
        [SOCK_ADDR if OWNS_SOCKET] (CTX, ANY, ANY, OUT, SIZE) -> Int;
        [CGROUP_SOCK if CREATES_SOCKET; with NewSocketsHaveOptions] (CTX, ANY, ANY, OUT, SIZE) -> Int;
        [SOCK_OPS] (CTX, ANY, ANY, OUT, SIZE) -> Int;
    }
    58 OverrideReturn { [KPROBE if ERROR_INJECTION] (CTX, ANY) -> Int, gpl; }
    59 SockOpsCbFlagsSet { [SOCK_OPS] (CTX, ANY) -> Int; }
    60 MsgRedirectMap { [SK_MSG] (CTX, MAP, ANY, ANY) -> Int; }
    61 MsgApplyBytes { [SK_MSG] (CTX, ANY) -> Int; }
    62 MsgCorkBytes { [SK_MSG] (CTX, ANY) -> Int; }
    63 MsgPullData { [SK_MSG] (CTX, ANY, ANY, ANY) -> Int; }
    64 Bind { [SOCK_ADDR if CONNECTS] (CTX, IN, SIZE) -> Int; }
    65 XdpAdjustTail { [XDP] (CTX, ANY) -> Int; }
    66 SkbGetXfrmState { [TC] (CTX, ANY, OUT, SIZE, ANY) -> Int; }
    67 GetStack {
        [KPROBE if SLEEPABLE; with SleepableStackHelpers] (CTX, OUT, SIZE_OR_0, ANY) -> Int, gpl, sleeps;
        [KPROBE | TRACEPOINT | PERF_EVENT] (CTX, OUT, SIZE_OR_0, ANY) -> Int, gpl;
        [PROBES; with HelpersDeclareAccess] (CTX, OUT, SIZE_OR_0, ANY) -> Int, gpl;
        [TYPED | RAW_TP; without HelpersDeclareAccess] (CTX, IN, SIZE_OR_0, ANY) -> Int, gpl;
    }
    68 SkbLoadBytesRelative { [SOCKET_FILTER | TC | CGROUP_SKB | REUSEPORT] (CTX, ANY, OUT, SIZE, ANY) -> Int; }
    69 FibLookup {
        [TC | XDP; with HelpersDeclareAccess] (CTX, IN_OUT, SIZE, ANY) -> Int, gpl;
        [TC | XDP; without HelpersDeclareAccess] (CTX, MEM, SIZE, ANY) -> Int, gpl;
    }
    70 SockHashUpdate { [SOCK_OPS] (CTX, MAP, KEY, ANY) -> Int, packet; }
    71 MsgRedirectHash { [SK_MSG] (CTX, MAP, KEY, ANY) -> Int; }
    72 SkRedirectHash { [SK_SKB] (CTX, MAP, KEY, ANY) -> Int; }
    73 LwtPushEncap { [LWT_IN | LWT_XMIT] (CTX, ANY, IN, SIZE) -> Int; }
    74 LwtSeg6StoreBytes { [SEG6] (CTX, ANY, IN, SIZE) -> Int; }
    75 LwtSeg6AdjustSrh { [SEG6] (CTX, ANY, ANY) -> Int; }
    76 LwtSeg6Action { [SEG6] (CTX, ANY, IN, SIZE) -> Int; }
    77 RcRepeat { [LIRC] (CTX) -> Int, gpl; }
    78 RcKeydown { [LIRC] (CTX, ANY, ANY, ANY) -> Int, gpl; }
    79 SkbCgroupId { [TC | CGROUP_SKB] (CTX) -> Int; }
    80 GetCurrentCgroupId {
        [PROBES | CGROUP_TASK | SK_MSG] () -> Int;
        [GENERAL; with CommonCgroupIdHelpers] () -> Int;
    }
    81 GetLocalStorage {
        [LSM if LSM_CGROUP] (MAP, ANY) -> Value;
        [CGROUP] (MAP, ANY) -> Value;
    }
    82 SkSelectReuseport { [REUSEPORT] (CTX, MAP, KEY, ANY) -> Int; }
    83 SkbAncestorCgroupId { [TC | CGROUP_SKB] (CTX, ANY) -> Int; }
    84 SkLookupTcp {
        [SOCK_ADDR; with EmptySocketTuples] (CTX, IN, SIZE_OR_0, ANY, ANY) -> FullSockOrNull;
        [TC | XDP | CGROUP_SKB | SK_SKB; with EmptySocketTuples] (CTX, IN, SIZE_OR_0, ANY, ANY) -> FullSockOrNull, packet;
        [SOCK_ADDR; without EmptySocketTuples] (CTX, IN, SIZE, ANY, ANY) -> FullSockOrNull;
        [TC | XDP | CGROUP_SKB | SK_SKB; without EmptySocketTuples] (CTX, IN, SIZE, ANY, ANY) -> FullSockOrNull, packet;
    }
    85 SkLookupUdp {
        [SOCK_ADDR; with EmptySocketTuples] (CTX, IN, SIZE_OR_0, ANY, ANY) -> FullSockOrNull;
        [TC | XDP | CGROUP_SKB | SK_SKB; with EmptySocketTuples] (CTX, IN, SIZE_OR_0, ANY, ANY) -> FullSockOrNull, packet;
        [SOCK_ADDR; without EmptySocketTuples] (CTX, IN, SIZE, ANY, ANY) -> FullSockOrNull;
        [TC | XDP | CGROUP_SKB | SK_SKB; without EmptySocketTuples] (CTX, IN, SIZE, ANY, ANY) -> FullSockOrNull, packet;
    }
    86 SkRelease { [TC | XDP | CGROUP_SKB | SOCK_ADDR | SK_SKB | SK_LOOKUP] (ANY_SOCK.released()) -> Int; }
    87 MapPushElem { [EVERY] (MAP, VALUE, ANY) -> Int, packet; }
    88 MapPopElem { [EVERY] (MAP, VALUE_OUT) -> Int; }
    89 MapPeekElem { [EVERY] (MAP, VALUE_OUT) -> Int; }
    90 MsgPushData { [SK_MSG] (CTX, ANY, ANY, ANY) -> Int; }
    91 MsgPopData { [SK_MSG] (CTX, ANY, ANY, ANY) -> Int; }
    92 RcPointerRel { [LIRC] (CTX, ANY, ANY) -> Int, gpl; }
    93 SpinLock {
        [GENERAL; with ProbesHaveCommonHelpers] (LOCK) -> Void;
        [SOCKETS | CGROUP | REUSEPORT | TCP_CA] (LOCK) -> Void;
    }
    94 SpinUnlock {
        [GENERAL; with ProbesHaveCommonHelpers] (LOCK) -> Void;
        [SOCKETS | CGROUP | REUSEPORT | TCP_CA] (LOCK) -> Void;
    }
    95 SkFullsock { [TC | CGROUP_SKB] (SOCK) -> FullSockOrNull; }
    96 TcpSock { [TC | CGROUP_SKB | SOCK_OPS | SOCKOPT] (SOCK) -> TcpSockOrNull; }
    97 SkbEcnSetCe { [TC | CGROUP_SKB] (CTX) -> Int; }
    98 GetListenerSock { [TC | CGROUP_SKB] (SOCK) -> FullSockOrNull; }
    99 SkcLookupTcp {
        [SOCK_ADDR; with EmptySocketTuples] (CTX, IN, SIZE_OR_0, ANY, ANY) -> SockOrNull;
        [TC | XDP | CGROUP_SKB | SK_SKB; with EmptySocketTuples] (CTX, IN, SIZE_OR_0, ANY, ANY) -> SockOrNull, packet;
        [SOCK_ADDR; without EmptySocketTuples] (CTX, IN, SIZE, ANY, ANY) -> SockOrNull;
        [TC | XDP | CGROUP_SKB | SK_SKB; without EmptySocketTuples] (CTX, IN, SIZE, ANY, ANY) -> SockOrNull, packet;
    }
    100 TcpCheckSyncookie { [TC | XDP] (ANY_SOCK, IN, SIZE, IN, SIZE) -> Int, gpl, packet; }
    101 SysctlGetName {
        [SYSCTL; with SysctlNameIsWritten] (CTX, IN_OUT, SIZE, ANY) -> Int;
        [SYSCTL; without SysctlNameIsWritten] (CTX, MEM, SIZE, ANY) -> Int;
    }
    102 SysctlGetCurrentValue { [SYSCTL] (CTX, OUT, SIZE) -> Int; }
    103 SysctlGetNewValue { [SYSCTL] (CTX, OUT, SIZE) -> Int; }
    104 SysctlSetNewValue { [SYSCTL] (CTX, IN, SIZE) -> Int; }
    105 Strtol {
        [GENERAL; with CommonNumberParsers without OutputsAreDeclared] (IN, SIZE, ANY, MEM.aligned(8)) -> Int;
        [GENERAL; with CommonNumberParsers] (IN, SIZE, ANY, OUT.aligned(8)) -> Int;
        [SYSCTL; with OutputsAreDeclared] (IN, SIZE, ANY, OUT.aligned(8)) -> Int;
        [SYSCTL] (IN, SIZE, ANY, MEM.aligned(8)) -> Int;
    }
    106 Strtoul {
        [GENERAL; with CommonNumberParsers without OutputsAreDeclared] (IN, SIZE, ANY, MEM.aligned(8)) -> Int;
        [GENERAL; with CommonNumberParsers] (IN, SIZE, ANY, OUT.aligned(8)) -> Int;
        [SYSCTL; with OutputsAreDeclared] (IN, SIZE, ANY, OUT.aligned(8)) -> Int;
        [SYSCTL] (IN, SIZE, ANY, MEM.aligned(8)) -> Int;
    }
    107 SkStorageGet {
        [CGROUP_SOCK] (MAP, CTX, VALUE.or_null(), ANY) -> ValueOrNull;
        [TC | CGROUP_SKB | SOCK_ADDR | SOCK_OPS | SK_MSG | SOCKOPT | LSM | TCP_CA] (MAP, ANY_SOCK, VALUE.or_null(), ANY) -> ValueOrNull;
        [TRACING | SYSCALL; with NullableStorageOwners] (MAP, object(SockCommon).or_null(), VALUE.or_null(), ANY) -> ValueOrNull, guarded(STORAGE_SAFE);
        [TRACING | SYSCALL; with WiderSocketHelpers] (MAP, object(SockCommon), VALUE.or_null(), ANY) -> ValueOrNull, guarded(STORAGE_SAFE);
    }
    108 SkStorageDelete {
        [TC | CGROUP_SKB | SOCK_ADDR | SOCK_OPS | SK_MSG | SOCKOPT | LSM | TCP_CA] (MAP, ANY_SOCK) -> Int;
        [TRACING | SYSCALL; with NullableStorageOwners] (MAP, object(SockCommon).or_null()) -> Int, guarded(STORAGE_SAFE);
        [TRACING | SYSCALL; with WiderSocketHelpers] (MAP, object(SockCommon)) -> Int, guarded(STORAGE_SAFE);
    }
    109 SendSignal {
        [PROBES] (ANY) -> Int;
        [GENERAL; with CommonTracingHelpers] (ANY) -> Int;
    }
    110 TcpGenSyncookie { [TC | XDP] (ANY_SOCK, IN, SIZE, IN, SIZE) -> Int, gpl, packet; }
    111 SkbOutput { [TYPED] (object(SkBuff), MAP, ANY, IN, SIZE_OR_0) -> Int, gpl; }
    112 ProbeReadUser { [GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    113 ProbeReadKernel { [GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    114 ProbeReadUserStr { [GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    115 ProbeReadKernelStr { [GENERAL] (OUT, SIZE_OR_0, ANY) -> Int, gpl; }
    116 TcpSendAck { [TCP_CA] (object(TcpSock), ANY) -> Int; }
    117 SendSignalThread {
        [PROBES] (ANY) -> Int;
        [GENERAL; with CommonTracingHelpers] (ANY) -> Int;
    }
    118 Jiffies64 { [GENERAL] () -> Int; }
    119 ReadBranchRecords {
        [PERF_EVENT; with HelpersDeclareAccess] (CTX, IN_OUT.or_null(), SIZE_OR_0, ANY) -> Int, gpl;
        [PERF_EVENT; without HelpersDeclareAccess] (CTX, MEM.or_null(), SIZE_OR_0, ANY) -> Int, gpl;
    }
    120 GetNsCurrentPidTgid {
        [PROBES] (ANY, ANY, OUT, SIZE) -> Int;
        [GENERAL; with CommonPidHelpers] (ANY, ANY, OUT, SIZE) -> Int;
    }
    121 XdpOutput { [TYPED] (object(XdpBuff), MAP, ANY, IN, SIZE_OR_0) -> Int, gpl; }
    122 GetNetnsCookie {
        [CGROUP_SOCK | SOCK_ADDR] (CTX.or_null()) -> Int;
        [SOCK_OPS | SK_MSG | SOCKOPT; with WiderSocketHelpers] (CTX.or_null()) -> Int;
        [SOCKET_FILTER | TC | CGROUP_SKB; with SkbProgramsKnowNamespace] (CTX.or_null()) -> Int;
    }
    123 GetCurrentAncestorCgroupId {
        [GENERAL; with CommonCgroupIdHelpers] (ANY) -> Int;
        [CGROUP_SOCK | SOCK_ADDR | SK_MSG] (ANY) -> Int;
        [CGROUP_TASK; with CgroupProgramsShareHelpers] (ANY) -> Int;
        [PROBES; with ProbesHaveCommonHelpers] (ANY) -> Int;
    }
    124 SkAssign {
        [SK_LOOKUP] (CTX, FULL_SOCK.or_null(), ANY) -> Int;
        [TC] (CTX, ANY_SOCK, ANY) -> Int;
    }
    125 KtimeGetBootNs { [EVERY] () -> Int; }
    126 SeqPrintf { [TRACING if ITERATOR] (object(SeqFile), IN, SIZE, IN.or_null(), SIZE_OR_0) -> Int, gpl; }
    127 SeqWrite { [TRACING if ITERATOR] (object(SeqFile), IN, SIZE_OR_0) -> Int, gpl; }
    128 SkCgroupId { [CGROUP_SKB] (ANY_SOCK) -> Int; }
    129 SkAncestorCgroupId { [CGROUP_SKB] (ANY_SOCK, ANY) -> Int; }
    130 RingbufOutput { [GENERAL] (MAP, IN, SIZE_OR_0, ANY) -> Int; }
    131 RingbufReserve { [GENERAL] (MAP, ALLOC_SIZE, ANY) -> RecordOrNull; }
    132 RingbufSubmit { [GENERAL] (RECORD.released(), ANY) -> Void; }
    133 RingbufDiscard { [GENERAL] (RECORD.released(), ANY) -> Void; }
    134 RingbufQuery { [GENERAL] (MAP, ANY) -> Int; }
    135 CsumLevel { [TC | LWT_XMIT] (CTX, ANY) -> Int; }
    136 SkcToTcp6Sock { [SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(Tcp6Sock); }
    137 SkcToTcpSock { [SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(TcpSock); }
    138 SkcToTcpTimewaitSock { [SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(TcpTimewaitSock); }
    139 SkcToTcpRequestSock { [SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(TcpRequestSock); }
    140 SkcToUdp6Sock { [SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(Udp6Sock); }
    141 GetTaskStack {
        [PROBES if SLEEPABLE; with SleepableStackHelpers] (object(TaskStruct), OUT, SIZE_OR_0, ANY) -> Int, sleeps;
        [PROBES] (object(TaskStruct), OUT, SIZE_OR_0, ANY) -> Int;
        [GENERAL; with CommonTracingHelpers] (object(TaskStruct), OUT, SIZE_OR_0, ANY) -> Int;
    }
    142 LoadHdrOpt {
        [SOCK_OPS; with OutputsAreDeclared] (CTX, IN_OUT, SIZE, ANY) -> Int;
        [SOCK_OPS] (CTX, MEM, SIZE, ANY) -> Int;
    }
    143 StoreHdrOpt { [SOCK_OPS] (CTX, IN, SIZE, ANY) -> Int; }
    144 ReserveHdrOpt { [SOCK_OPS] (CTX, ANY, ANY) -> Int; }
    145 InodeStorageGet {
        [LSM; with NullableStorageOwners] (MAP, object(Inode).or_null(), VALUE.or_null(), ANY) -> ValueOrNull;
        [LSM; without NullableStorageOwners] (MAP, object(Inode), VALUE.or_null(), ANY) -> ValueOrNull;
    }
    146 InodeStorageDelete {
        [LSM; with NullableStorageOwners] (MAP, object(Inode).or_null()) -> Int;
        [LSM; without NullableStorageOwners] (MAP, object(Inode)) -> Int;
    }
    147 DPath {
        [TYPED; with HelpersDeclareAccess] (object(Path), IN_OUT, SIZE_OR_0) -> Int, guarded(PATH_SAFE);
        [TYPED; without HelpersDeclareAccess] (object(Path), MEM, SIZE_OR_0) -> Int, guarded(PATH_SAFE);
    }
    148 CopyFromUser {
        [PROBES; with HelpersDeclareSleep] (OUT, SIZE_OR_0, ANY) -> Int, sleeps;
        [PROBES if SLEEPABLE] (OUT, SIZE_OR_0, ANY) -> Int;
        [GENERAL; with CommonTracingHelpers] (OUT, SIZE_OR_0, ANY) -> Int, sleeps;
    }
    149 SnprintfBtf {
        [GENERAL; with HelpersDeclareAccess] (IN_OUT, SIZE, IN, SIZE, ANY) -> Int;
        [GENERAL; without HelpersDeclareAccess] (MEM, SIZE, IN, SIZE, ANY) -> Int;
    }
    150 SeqPrintfBtf { [TRACING if ITERATOR] (object(SeqFile), IN, SIZE_OR_0, ANY) -> Int, gpl; }
    151 SkbCgroupClassid { [TC] (CTX) -> Int; }
    152 RedirectNeigh { [TC] (ANY, IN.or_null(), SIZE_OR_0, ANY) -> Int; }
    153 PerCpuPtr { [GENERAL] (PER_CPU, ANY) -> PerCpuOrNull; }
    154 ThisCpuPtr { [GENERAL] (PER_CPU) -> PerCpu; }
    155 RedirectPeer { [TC] (ANY, ANY) -> Int; }
    156 TaskStorageGet {
        [PROBES | SCHED_EXT; with NullableStorageOwners] (MAP, object(TaskStruct).or_null(), VALUE.or_null(), ANY) -> ValueOrNull;
        [PROBES; without NullableStorageOwners] (MAP, object(TaskStruct), VALUE.or_null(), ANY) -> ValueOrNull;
        [GENERAL; with CommonTracingHelpers] (MAP, object(TaskStruct).or_null(), VALUE.or_null(), ANY) -> ValueOrNull;
    }
    157 TaskStorageDelete {
        [PROBES | SCHED_EXT; with NullableStorageOwners] (MAP, object(TaskStruct).or_null()) -> Int;
        [PROBES; without NullableStorageOwners] (MAP, object(TaskStruct)) -> Int;
        [GENERAL; with CommonTracingHelpers] (MAP, object(TaskStruct).or_null()) -> Int;
    }
    158 GetCurrentTaskBtf {
        [GENERAL; with KnowsTrustedPointers] () -> Trusted(TaskStruct), gpl;
        [GENERAL; without KnowsTrustedPointers] () -> Object(TaskStruct), gpl;
    }
    159 BprmOptsSet { [LSM] (object(LinuxBinprm), ANY) -> Int; }
    160 KtimeGetCoarseNs { [SOCKETS | CGROUP_SOCK | REUSEPORT | SYSCTL | TCP_CA] () -> Int; }
    161 ImaInodeHash { [LSM] (object(Inode), OUT, SIZE) -> Int, sleeps, guarded(SLEEPABLE_HOOK); }
    162 SockFromFile { [TYPED] (object(File)) -> ObjectOrNull(Socket); }
    163 CheckMtu {
        [TC | XDP; with MtuCheckReadsLength] (CTX, ANY, IN_OUT.aligned(4), ANY, ANY) -> Int, gpl;
        [TC | XDP; with OutputsAreDeclared] (CTX, ANY, OUT.aligned(4), ANY, ANY) -> Int, gpl;
        [TC | XDP] (CTX, ANY, MEM.aligned(4), ANY, ANY) -> Int, gpl;
    }
    164 ForEachMapElem { [GENERAL] (MAP, CALLBACK, STACK.or_null(), ANY) -> Int; }
    165 Snprintf {
        [GENERAL; with HelpersDeclareAccess] (IN_OUT.or_null(), SIZE_OR_0, STRING, IN.or_null(), SIZE_OR_0) -> Int, gpl;
        [GENERAL; without HelpersDeclareAccess] (MEM.or_null(), SIZE_OR_0, STRING, IN.or_null(), SIZE_OR_0) -> Int, gpl;
    }
    166 SysBpf {
        [SYSCALL; without SyscallHelpersSleep] (ANY, IN, SIZE) -> Int;
        [SYSCALL; with SyscallHelpersSleep] (ANY, IN, SIZE) -> Int, sleeps;
    }
    167 BtfFindByNameKind {
        [SYSCALL; with BtfLookupSleeps] (IN, SIZE, ANY, ANY) -> Int, sleeps;
        [SYSCALL; without BtfLookupSleeps] (IN, SIZE, ANY, ANY) -> Int;
    }
    168 SysClose {
        [SYSCALL; without SyscallHelpersSleep] (ANY) -> Int;
        [SYSCALL; with SyscallHelpersSleep] (ANY) -> Int, sleeps;
    }
    169 TimerInit { [GENERAL] (TIMER, MAP, ANY) -> Int, gpl; }
    170 TimerSetCallback { [GENERAL] (TIMER, CALLBACK) -> Int, gpl; }
    171 TimerStart { [GENERAL] (TIMER, ANY, ANY) -> Int, gpl; }
    172 TimerCancel { [GENERAL] (TIMER) -> Int, gpl; }
    173 GetFuncIp {
        [KPROBE if MULTI] (CTX) -> Int;
        [PROBES] (CTX) -> Int, gpl;
    }
    174 GetAttachCookie {
        [TRACING | LSM if TRAMPOLINE; with TrampolineCookies] (CTX) -> Int;
        [TRACING if TYPED_TRACEPOINT; with RawTracepointCookies] (CTX) -> Int;
        [KPROBE | TRACEPOINT | PERF_EVENT] (CTX) -> Int;
        [RAW_TP; with RawTracepointCookies] (CTX) -> Int;
    }
    175 TaskPtRegs { [GENERAL] (object(TaskStruct)) -> Object(PtRegs), gpl; }
    176 GetBranchSnapshot {
        [PROBES] (OUT, SIZE_OR_0) -> Int, gpl;
        [GENERAL; with CommonTracingHelpers] (OUT, SIZE_OR_0) -> Int, gpl;
    }
    177 TraceVprintk { [GENERAL] (IN, SIZE, IN.or_null(), SIZE_OR_0) -> Int, gpl; }
    178 SkcToUnixSock { [SOCKETS | TYPED] (ANY_SOCK) -> ObjectOrNull(UnixSock); }
    179 KallsymsLookupName {
        [SYSCALL; with HelpersDeclareAccess] (IN, SIZE_OR_0, ANY, OUT.aligned(8)) -> Int;
        [SYSCALL; with OutputsAreDeclared] (MEM, SIZE_OR_0, ANY, OUT.aligned(8)) -> Int;
        [SYSCALL] (MEM, SIZE_OR_0, ANY, MEM.aligned(8)) -> Int;
    }
    180 FindVma {
        [PROBES] (object(TaskStruct), ANY, CALLBACK, STACK.or_null(), ANY) -> Int;
        [GENERAL; with CommonTracingHelpers] (object(TaskStruct), ANY, CALLBACK, STACK.or_null(), ANY) -> Int;
    }
    181 Loop {
        [GENERAL; without LoopCountIsScalar] (ANY, CALLBACK, STACK.or_null(), ANY) -> Int;
        [GENERAL; with LoopCountIsScalar] (SCALAR, CALLBACK, STACK.or_null(), ANY) -> Int;
    }
    182 Strncmp {
        [GENERAL; with ComparesConstantStrings] (IN, SIZE, STRING) -> Int;
        [GENERAL; without ComparesConstantStrings] (MEM, SIZE, STRING) -> Int;
    }
    183 GetFuncArg {
        [TRACING | LSM if TRAMPOLINE; with OutputsAreDeclared] (CTX, ANY, OUT.aligned(8)) -> Int;
        [TRACING | LSM if TRAMPOLINE] (CTX, ANY, MEM.aligned(8)) -> Int;
        [TRACING if TYPED_TRACEPOINT; with TracepointsCountArguments] (CTX, ANY, OUT.aligned(8)) -> Int;
    }
    184 GetFuncRet {
        [TRACING | LSM if TRAMPOLINE; with OutputsAreDeclared] (CTX, OUT.aligned(8)) -> Int;
        [TRACING | LSM if TRAMPOLINE] (CTX, MEM.aligned(8)) -> Int;
    }
    185 GetFuncArgCnt {
        [TRACING | LSM if TRAMPOLINE] (CTX) -> Int;
        [TRACING if TYPED_TRACEPOINT; with TracepointsCountArguments] (CTX) -> Int;
    }
    186 GetRetval {
        [CGROUP if SETS_RESULT] () -> Int;
        [LSM if LSM_CGROUP] () -> Int;
    }
    187 SetRetval {
        [CGROUP if SETS_RESULT] (ANY) -> Int;
        [LSM if LSM_CGROUP] (ANY) -> Int;
    }
    188 XdpGetBuffLen {
        [TYPED] (object(XdpBuff)) -> Int;
        [XDP] (CTX) -> Int;
    }
    189 XdpLoadBytes { [XDP] (CTX, ANY, OUT, SIZE) -> Int; }
    190 XdpStoreBytes {
        [XDP; with XdpStoresReadBuffer] (CTX, ANY, IN, SIZE) -> Int;
        [XDP; without XdpStoresReadBuffer] (CTX, ANY, OUT, SIZE) -> Int;
    }
    191 CopyFromUserTask {
        [PROBES] (OUT, SIZE_OR_0, ANY, object(TaskStruct), ANY) -> Int, gpl, sleeps;
        [GENERAL; with CommonTracingHelpers] (OUT, SIZE_OR_0, ANY, object(TaskStruct), ANY) -> Int, gpl, sleeps;
    }
    192 SkbSetTstamp { [TC] (CTX, ANY, ANY) -> Int; }
    193 ImaFileHash { [LSM] (object(File), OUT, SIZE) -> Int, sleeps, guarded(SLEEPABLE_HOOK); }
    194 KptrXchg { [GENERAL] (KPTR_FIELD, KPTR.or_null().released()) -> Kptr; }
    195 MapLookupPercpuElem { [GENERAL] (MAP, KEY, ANY) -> ValueOrNull, packet; }
    196 SkcToMptcpSock { [SOCKETS | TYPED] (SOCK) -> ObjectOrNull(MptcpSock); }
    197 DynptrFromMem { [GENERAL] (OUT, SIZE_OR_0, ANY, new_dynptr(Local)) -> Int; }
    198 RingbufReserveDynptr { [GENERAL] (MAP, ANY, ANY, new_dynptr(Ringbuf)) -> Int; }
    199 RingbufSubmitDynptr { [GENERAL] (dynptr(Ringbuf).released(), ANY) -> Void; }
    200 RingbufDiscardDynptr { [GENERAL] (dynptr(Ringbuf).released(), ANY) -> Void; }
    201 DynptrRead {
        [GENERAL; with TracksDynptrs] (OUT, SIZE_OR_0, CONST_DYNPTR, ANY, ANY) -> Int;
        [GENERAL; without TracksDynptrs] (OUT, SIZE_OR_0, DYNPTR, ANY, ANY) -> Int;
    }
    202 DynptrWrite {
        [GENERAL; with TracksDynptrs] (CONST_DYNPTR, ANY, IN, SIZE_OR_0, ANY) -> Int;
        [GENERAL; without TracksDynptrs] (DYNPTR, ANY, IN, SIZE_OR_0, ANY) -> Int;
    }
    203 DynptrData {
        [GENERAL; with TracksDynptrs] (CONST_DYNPTR, ANY, ALLOC_SIZE) -> SliceOrNull;
        [GENERAL; without TracksDynptrs] (DYNPTR, ANY, ALLOC_SIZE) -> SliceOrNull;
    }
    204 TcpRawGenSyncookieIpv4 {
        [TC | XDP; with HelpersDeclareAccess] (IN.sized(20), IN, SIZE_OR_0) -> Int, gpl, packet;
        [TC | XDP; with EmptyCookieHeaders] (MEM.sized(20), MEM, SIZE_OR_0) -> Int, gpl, packet;
        [TC | XDP] (MEM.sized(20), MEM, SIZE) -> Int, gpl, packet;
    }
    205 TcpRawGenSyncookieIpv6 {
        [TC | XDP; with HelpersDeclareAccess] (IN.sized(40), IN, SIZE_OR_0) -> Int, gpl, packet;
        [TC | XDP; with EmptyCookieHeaders] (MEM.sized(40), MEM, SIZE_OR_0) -> Int, gpl, packet;
        [TC | XDP] (MEM.sized(40), MEM, SIZE) -> Int, gpl, packet;
    }
    206 TcpRawCheckSyncookieIpv4 {
        [TC | XDP; with HelpersDeclareAccess] (IN.sized(20), IN.sized(20)) -> Int, gpl, packet;
        [TC | XDP; without HelpersDeclareAccess] (MEM.sized(20), MEM.sized(20)) -> Int, gpl, packet;
    }
    207 TcpRawCheckSyncookieIpv6 {
        [TC | XDP; with HelpersDeclareAccess] (IN.sized(40), IN.sized(20)) -> Int, gpl, packet;
        [TC | XDP; without HelpersDeclareAccess] (MEM.sized(40), MEM.sized(20)) -> Int, gpl, packet;
    }
    208 KtimeGetTaiNs { [GENERAL] () -> Int; }
    209 UserRingbufDrain { [GENERAL] (MAP, CALLBACK, STACK.or_null(), ANY) -> Int; }
    210 CgrpStorageGet { [GENERAL] (MAP, object(Cgroup).or_null(), VALUE.or_null(), ANY) -> ValueOrNull; }
    211 CgrpStorageDelete { [GENERAL] (MAP, object(Cgroup).or_null()) -> Int; }
}

//! The values that each kind of program may return.

use bpfv_abi::AttachType::*;
use bpfv_abi::{AttachType, ProgramType};

use crate::target::attach::{Hook, lsm};
use crate::target::limits::MAX_ERRNO;
use crate::target::{Kernel, Releases};

/// The least and the greatest result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResultRange {
    pub min: i32,
    pub max: i32,
    /// Whether only the low 32 bits count.
    pub is_int: bool,
}

impl ResultRange {
    pub const fn new(min: i32, max: i32) -> ResultRange {
        ResultRange { min, max, is_int: false }
    }
}

/// The hooks that only observe an address, and so cannot refuse.
const OBSERVERS: &[AttachType] = &[
    CgroupUdp4Recvmsg,
    CgroupUdp6Recvmsg,
    CgroupUnixRecvmsg,
    CgroupInet4Getpeername,
    CgroupInet6Getpeername,
    CgroupUnixGetpeername,
    CgroupInet4Getsockname,
    CgroupInet6Getsockname,
    CgroupUnixGetsockname,
];

/// The program type, its attach types (any if none), the least and greatest result, and the
/// releases. The first row that fits applies; a program with none may return anything.
const RANGES: &[(ProgramType, &[AttachType], i32, i32, Releases)] = &[
    (ProgramType::CgroupSockAddr, OBSERVERS, 1, 1, Releases::ALL),
    (ProgramType::CgroupSockAddr, &[CgroupInet4Bind, CgroupInet6Bind], 0, 3, Releases::ALL),
    (ProgramType::CgroupSockAddr, &[], 0, 1, Releases::ALL),
    (ProgramType::CgroupSkb, &[CgroupInetEgress], 0, 3, Releases::ALL),
    (ProgramType::CgroupSkb, &[], 0, 1, Releases::ALL),
    (ProgramType::CgroupSock, &[], 0, 1, Releases::ALL),
    (ProgramType::SockOps, &[], 0, 1, Releases::ALL),
    (ProgramType::CgroupDevice, &[], 0, 1, Releases::ALL),
    (ProgramType::CgroupSysctl, &[], 0, 1, Releases::ALL),
    (ProgramType::CgroupSockopt, &[], 0, 1, Releases::ALL),
    (ProgramType::Tracing, &[TraceFentry, TraceFexit], 0, 0, Releases::ALL),
    (ProgramType::Tracing, &[TraceIter], 0, 1, Releases::ALL),
    (ProgramType::Kprobe, &[TraceKprobeSession], 0, 1, Releases::SINCE_6_12),
    (ProgramType::Kprobe, &[TraceUprobeSession], 0, 1, Releases::SINCE_6_18),
    (ProgramType::SkLookup, &[], 0, 1, Releases::ALL),
    (ProgramType::Netfilter, &[], 0, 1, Releases::ALL),
];

impl Hook<'_> {
    /// What the program may return; anything if `None`.
    pub fn result_range(&self, kernel: &Kernel) -> Option<ResultRange> {
        match self.program_type {
            ProgramType::Lsm if self.attach_type == LsmCgroup => {
                Some(ResultRange::new(self.returns_void().into(), 1))
            }
            ProgramType::Lsm => self.lsm_result_range(kernel),
            // Quirk: what marks a raw tracepoint with a target also marks an extension of one.
            ProgramType::RawTracepoint if self.is_extension() => Some(ResultRange::new(0, 0)),
            own => RANGES
                .iter()
                .filter(|row| row.0 == own && row.4.contains(kernel.release()))
                .find(|row| row.1.is_empty() || row.1.contains(&self.attach_type))
                .map(|row| ResultRange::new(row.2, row.3)),
        }
    }

    /// What an LSM hook can return, which is also what the program before this one has returned.
    pub fn lsm_result_range(&self, kernel: &Kernel) -> Option<ResultRange> {
        let applies =
            self.declared_type == ProgramType::Lsm && self.attach_type == LsmMac && !self.returns_void();
        let (min, max) = if lsm::returns_bool(self.name) { (0, 1) } else { (-MAX_ERRNO, 0) };
        (applies && kernel.program_rules().lsm_results_have_ranges).then_some(ResultRange {
            min,
            max,
            is_int: true,
        })
    }
}

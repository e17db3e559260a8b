//! Helper functions: which a program may call, and with what.

mod audience;
mod maps;
mod privilege;
mod proto;
mod table;

use bpfv_isa::Insn;

use crate::target::{Target, When};

pub(crate) use audience::Audience;
pub(super) use audience::bits;
pub(crate) use maps::can_be_walked;
pub(crate) use proto::{Arg, ArgKind, Proto, Returns, Usage};
pub(crate) use table::Helper;

/// One prototype of a helper, and who gets it.
#[derive(Debug)]
struct Offer {
    when: When,
    /// The program is one of these...
    audience: Audience,
    /// ...and all of these.
    condition: Audience,
    proto: Proto,
}

impl Helper {
    /// Whether an instruction is a call of this helper.
    #[inline(always)]
    pub(crate) fn is_called_by(self, insn: Insn) -> bool {
        insn.is_helper_call() && insn.imm == self as i32
    }

    /// The prototype that this kernel gives such a program, if it may call the helper at all.
    #[inline(always)]
    pub(crate) fn proto(self, target: &Target, caller: Audience) -> Option<&'static Proto> {
        let fits = |offer: &&Offer| {
            offer.when.holds(target) && caller.intersects(offer.audience) && caller.contains(offer.condition)
        };
        self.offers().iter().find(fits).filter(|_| target.has_helper(self)).map(|offer| &offer.proto)
    }

    /// Whether the call may move the packet, so that every pointer into it is lost.
    #[inline(always)]
    pub(crate) fn moves_packet(self) -> bool {
        use Helper::*;
        matches!(
            self,
            CloneRedirect
                | L3CsumReplace
                | L4CsumReplace
                | LwtPushEncap
                | LwtSeg6Action
                | LwtSeg6AdjustSrh
                | LwtSeg6StoreBytes
                | MsgPopData
                | MsgPullData
                | MsgPushData
                | SkbAdjustRoom
                | SkbChangeHead
                | SkbChangeProto
                | SkbChangeTail
                | SkbPullData
                | SkbStoreBytes
                | SkbVlanPop
                | SkbVlanPush
                | StoreHdrOpt
                | XdpAdjustHead
                | XdpAdjustMeta
                | XdpAdjustTail
        )
    }

    /// Whether a program comes by a typed pointer to a kernel object through it.
    pub(crate) fn gives_kernel_object(self) -> bool {
        use Returns::*;
        let is_typed = |offer: &Offer| {
            matches!(
                offer.proto.returns,
                Object(_) | ObjectOrNull(_) | Trusted(_) | Kptr | PerCpu | PerCpuOrNull
            )
        };
        self.offers().iter().any(is_typed)
    }

    /// Whether it returns its socket argument under another type, with the same reference.
    pub(crate) fn casts_socket(self) -> bool {
        use Helper::*;
        matches!(
            self,
            TcpSock
                | SkFullsock
                | SkcToTcpSock
                | SkcToTcp6Sock
                | SkcToUdp6Sock
                | SkcToMptcpSock
                | SkcToTcpTimewaitSock
                | SkcToTcpRequestSock
        )
    }

    /// Whether its result is an error number or at most the length of its buffer.
    pub(crate) fn returns_length(self) -> bool {
        use Helper::*;
        matches!(self, GetStack | GetTaskStack | ProbeReadStr | ProbeReadKernelStr | ProbeReadUserStr)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::Release;

    fn all() -> impl Iterator<Item = Helper> {
        (1..).map_while(Helper::from_id)
    }

    #[test]
    fn numbers_have_no_gaps() {
        assert_eq!(all().last(), Some(Helper::CgrpStorageDelete));
        assert!(Target::of(Release::V6_1).has_helper(Helper::UserRingbufDrain));
        assert!(!Target::of(Release::V6_1).has_helper(Helper::CgrpStorageGet));
    }

    /// The checker relies on this, as the kernel's does.
    #[test]
    fn every_buffer_is_followed_by_its_size_and_one_at_most_is_filled() {
        for offer in all().flat_map(Helper::offers) {
            let args = offer.proto.args;
            let positions = |wanted: fn(ArgKind) -> bool| {
                (0..args.len()).filter(move |&index| wanted(args[index].kind)).collect::<Vec<_>>()
            };
            let after_buffers =
                positions(|kind| matches!(kind, ArgKind::Buffer(_))).into_iter().map(|at| at + 1);
            assert_eq!(Vec::from_iter(after_buffers), positions(|kind| matches!(kind, ArgKind::Size { .. })));
            let filled = positions(|kind| {
                matches!(kind, ArgKind::Buffer(Usage::Out) | ArgKind::Sized { usage: Usage::Out, .. })
            });
            assert!(filled.len() <= 1 && args.len() <= 5, "{offer:?}");
        }
    }

    #[test]
    fn a_prototype_depends_on_the_program_and_the_kernel() {
        let first_arg =
            |caller| Some(Helper::GetSocketCookie.proto(&Target::of(Release::V6_12), caller)?.args[0].kind);
        assert_eq!(first_arg(audience::TC), Some(ArgKind::Context));
        assert_eq!(first_arg(audience::TRACING), Some(ArgKind::AnySock));
        assert_eq!(first_arg(audience::XDP), None);
        assert!(Helper::GetCurrentComm.proto(&Target::of(Release::V6_12), audience::XDP).is_none());
        assert!(Helper::GetCurrentComm.proto(&Target::of(Release::V6_18), audience::XDP).is_some());
    }
}

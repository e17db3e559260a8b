//! Comparisons with the end of a packet, which prove a range of it readable.

use bpfv_isa::{Cond, Reg};

use super::side;
use crate::rules::{Rules, View};
use crate::state::{Class, Kind, Value};
use crate::target::Feature;
use crate::target::limits::PACKET_OFFSET;

/// The range of a pointer that is known to be at the end or past it.
const AT_END: i32 = -1;
/// The range of a pointer that is known to be past the end.
const PAST_END: i32 = -2;

/// The same test with its operands exchanged.
fn mirrored(cond: Cond) -> Cond {
    match cond {
        Cond::Gt => Cond::Lt,
        Cond::Ge => Cond::Le,
        Cond::Lt => Cond::Gt,
        Cond::Le => Cond::Ge,
        other => other,
    }
}

/// The outcome of a comparison with the end that an earlier one has decided.
pub(super) fn decide(left: &Value, cond: Cond, right: &Value) -> Option<bool> {
    let (pointer, cond) = match (left.kind(), right.kind()) {
        (_, Kind::PacketEnd) => (left, cond),
        (Kind::PacketEnd, _) => (right, mirrored(cond)),
        _ => return None,
    };
    match (cond, pointer.packet_range()) {
        (Cond::Gt | Cond::Le, PAST_END) => Some(cond == Cond::Gt),
        (Cond::Ge | Cond::Lt, PAST_END | AT_END) => Some(cond == Cond::Ge),
        _ => None,
    }
}

/// Whether `end` is where the area that `pointer` is in ends. Metadata ends where the packet starts.
pub(super) fn ends_at(pointer: &Value, end: &Value) -> bool {
    match (pointer.kind(), end.kind()) {
        (Kind::Packet, Kind::PacketEnd) => true,
        (Kind::PacketMeta, Kind::Packet) => {
            !end.id.is_some() && end.off == 0 && end.bounds.as_const() == Some(0)
        }
        _ => false,
    }
}

impl<V: View> Rules<'_, V> {
    /// Applies an ordering of two pointers to both sides of the branch that was just forked.
    #[inline(never)]
    #[doc(alias = "try_match_pkt_pointers", alias = "find_good_pkt_pointers")]
    pub(super) fn learn_packet_range(&mut self, dst: Reg, cond: Cond, src: Reg) {
        let (reg, cond) = if ends_at(self.view.reg(dst), self.view.reg(src)) {
            (dst, cond)
        } else if ends_at(self.view.reg(src), self.view.reg(dst)) {
            (src, mirrored(cond))
        } else {
            return;
        };
        let (inside_if_taken, strictly_inside) = match cond {
            Cond::Gt => (false, false),
            Cond::Ge => (false, true),
            Cond::Lt => (true, true),
            Cond::Le => (true, false),
            _ => return,
        };
        let handle = self.view.handle(reg);
        let Value { ty, off, id, bounds, .. } = *self.view.value(handle);
        if ty.kind == Kind::Packet {
            let mark = if strictly_inside { AT_END } else { PAST_END };
            let outside = self.view.values_mut().relabel(handle, |pointer| pointer.set_packet_range(mark));
            self.view.contents(side(!inside_if_taken)).set_reg(reg, outside);
        }
        // A pointer that might wrap around proves nothing by being below the end.
        let reach = bounds.umax().saturating_add(off as u64);
        // Where offsets are folded, a range counts from the packet's start and not from the variable offset.
        let proved = if self.has(Feature::FoldsPointerOffsets) { reach as i32 } else { off };
        if reach > PACKET_OFFSET || proved < i32::from(strictly_inside) {
            return;
        }
        let range = proved + i32::from(strictly_inside);
        self.view.contents(side(inside_if_taken)).rewrite(Class::pointers(id.is_some()), |values, handle| {
            let pointer = &values[handle];
            (pointer.ty == ty && pointer.id == id && pointer.packet_range() < range)
                .then(|| values.relabel(handle, |pointer| pointer.set_packet_range(range)))
        });
    }
}

//! Rejections that come from a missing capability: which one, and how to do without it.

use bpfv_abi::Program;
use bpfv_isa::{Callee, Op};

use super::complexity::options_behind;
use super::path::{self, Path};
use super::{Anchor, Explanation, Note};
use crate::fault::Rejection;
use crate::state::Kind;
use crate::target::helpers::Helper;
use crate::target::{Capabilities, Kernel};
use crate::verify::run_passes;

/// The fewest further capabilities with which `rejection` would not have come, if any would do.
pub(super) fn lacking(program: &Program, kernel: &Kernel, rejection: &Rejection) -> Option<Capabilities> {
    let held = kernel.target().capabilities();
    let fares_otherwise = |&more: &Capabilities| {
        let kernel = kernel.with_target(kernel.target().with_capabilities(held | more));
        let other = run_passes(program, &kernel, &options_behind(rejection)).result.err();
        // Privileges also change how a message prints pointers.
        other.is_none_or(|other| {
            other.kind() != "needs-capability"
                && (other.kind(), other.insn()) != (rejection.kind(), rejection.insn())
        })
    };
    let mut choices: Vec<_> =
        (1..=Capabilities::all().bits()).map(Capabilities::from_bits_truncate).collect();
    choices.retain(|&more| !held.intersects(more) && !held.grant(more));
    choices.sort_by_key(|more| (more.contains(Capabilities::SYS_ADMIN), more.bits().count_ones()));
    choices.last().copied().filter(fares_otherwise)?;
    choices.into_iter().find(fares_otherwise)
}

/// Replaces what `found` says by what the lack of these capabilities does.
pub(super) fn blame(found: &mut Explanation, lacking: Capabilities, rejection: &Rejection, path: &Path) {
    let names = lacking.titles();
    let (what, instead) = describe(rejection, path);
    (found.label, found.help) =
        (Some(format!("{what} needs {names}")), format!("load with {names}, or {instead}"));
    if rejection.insn().is_none() {
        found.notes = vec![Note { anchor: Anchor::Section, text: "this gives the program its type".into() }];
    }
}

/// What the program does, and what it could do in its place.
fn describe(rejection: &Rejection, path: &Path) -> (&'static str, &'static str) {
    let step = path.steps.last().filter(|step| Some(step.at) == rejection.insn());
    let Some((step, op)) = step.and_then(|step| Some((step, step.op?))) else {
        return match rejection.kind() {
            "back-edge" => ("a loop", "unroll the loop with `#pragma unroll`"),
            _ => (
                "this",
                "use a small socket filter or cgroup_skb program, with plain maps and every function inlined",
            ),
        };
    };
    let kind_of = |reg| path.value(step.reg(reg)).kind();
    let is_print = |id| [Helper::TracePrintk, Helper::TraceVprintk].iter().any(|&it| it as i32 == id);
    match op {
        _ if rejection.kind().contains("stack") && !matches!(op, Op::Alu { .. }) => (
            "this use of the stack",
            "set the whole variable first, padding included, as with __builtin_memset(), and index it by constants",
        ),
        Op::Call(Callee::Helper(id)) if is_print(id) => (
            "printing",
            "drop the bpf_printk(), and keep the value in a global variable, a map or a ring buffer",
        ),
        Op::Call(_) => ("this call", "do without it, and pass only numbers and memory that has been set"),
        Op::Alu { dst, .. } if matches!(kind_of(dst), Kind::Packet | Kind::PacketMeta) => (
            "moving a packet pointer by a variable",
            "use constant offsets, as with a branch for each header length, or copy the bytes with bpf_skb_load_bytes() \
             or bpf_xdp_load_bytes()",
        ),
        Op::Alu { .. } => (
            "this arithmetic on a pointer",
            "add only an unsigned index that a mask keeps inside a map value, and never subtract or convert pointers",
        ),
        Op::Branch { .. } => ("comparing a pointer", "compare offsets or lengths in place of pointers"),
        Op::Exit => ("returning a pointer", "return a number"),
        _ => match path::access(op).map(|access| kind_of(access.0)) {
            Some(Kind::Btf | Kind::Map) => {
                ("access to an object", "take what is needed from the context or a map")
            }
            Some(Kind::Context) => (
                "this access to the context",
                "read the packet with bpf_skb_load_bytes(), and store only numbers",
            ),
            _ => (
                "this access",
                "store only numbers outside the stack, and mask each index, so that it stays in bounds even if a check is skipped",
            ),
        },
    }
}

//! Stack traces copied from the compiler's shadow call stack, which x18 points into on aarch64.
//!
//! Only functions built for it push their return address, and elsewhere x18 holds anything. So an
//! entry is followed only while it returns into such a function, and the trace is given only if
//! that leads to the bottom: a frame of other code in between would hide its caller.

use crate::record::RecordRef;
use crate::{Call, arch, read_memory};

const PAGE: usize = 4096;

/// Fills `frames` with return addresses, and returns how many.
#[inline]
pub(super) fn trace(call: &Call<'_>, frames: &mut [u64]) -> Option<usize> {
    let mut entry = call.moment.frame.shadow_call_stack()?;
    let unwinder = &call.moment.section.thread.unwinder;
    let rule = |address: usize| unwinder.rule(address.wrapping_sub(1));
    let mut address = call.return_address();
    if !rule(address)?.uses_shadow_call_stack {
        return None;
    }
    let mut recorded = recorded_callers(call);
    for (count, frame) in frames.iter_mut().enumerate() {
        *frame = address as u64;
        entry = entry.wrapping_sub(8);
        if !rule(address).is_some_and(|rule| rule.uses_shadow_call_stack) {
            let mut below = [0; 8];
            let below =
                read_memory(entry, &mut below).then(|| arch::strip_signature(usize::from_ne_bytes(below)));
            let goes_on = below.is_some_and(|below| below == arch::exit_point() || rule(below).is_some());
            return (!goes_on).then_some(count + 1);
        }
        // x18 may have been lost in a library, and the stack may end at a page's start.
        if (count == 0 || entry % PAGE == PAGE - 8)
            && !(entry.is_multiple_of(8) && read_memory(entry, &mut [0; 8]))
        {
            return None;
        }
        // SAFETY: the word is aligned, and its page was found readable.
        address = arch::strip_signature(unsafe { (entry as *const usize).read_volatile() });
        if address == arch::exit_point() {
            let record = recorded.filter(|_| call.moment.section.thread.shadow.is_complete())?;
            address = record.caller_address.get();
            recorded = record.first_of_tail_calls().parent();
        }
        rule(address)?;
    }
    Some(frames.len())
}

/// The innermost recorded call that is not this one, nor one that tail-called it.
fn recorded_callers(call: &Call<'_>) -> RecordRef {
    let below = call.moment.below()?;
    let is_tail_call = call.moment.frame.return_address == arch::exit_point();
    if is_tail_call { below.first_of_tail_calls().parent() } else { Some(below) }
}

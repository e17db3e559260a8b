//! Links the assembly in, and tells it where Rust keeps what it reads and writes.

use std::mem::offset_of;

use super::{AVX, LANDING_PAD, SWITCH_LEN, VECTOR_LEVEL};
use crate::image::INDEX_LEN;
use crate::metadata::{self, HashTable};
use crate::record::Record;
use crate::shortcut::{CONTEXT_WORDS, Shortcut, Step};
use crate::site::Site;
use crate::stack::Gap;
use crate::thread::{self, Thread};
use crate::{dispatch, shadow};

std::arch::global_asm!(
    include_str!("../common.s"),
    include_str!("vectors.s"),
    include_str!("shortcut.s"),
    include_str!("trampoline.s"),
    vector_level = sym VECTOR_LEVEL,
    missed = sym thread::MISSED,
    personality = sym shadow::personality,
    enter = sym dispatch::enter::<true>,
    enter_only = sym dispatch::enter::<false>,
    leave = sym dispatch::leave,
    segments = sym metadata::SEGMENTS,
    hash = sym metadata::HASH,
    avx = const AVX,
    sys_sigaltstack = const libc::SYS_sigaltstack,
    index_distance = const SWITCH_LEN + INDEX_LEN,
    landing_pad = const i32::from_le_bytes(LANDING_PAD),
    segment_bits = const metadata::SEGMENT_LEN.ilog2(),
    hash_factor = const metadata::HASH_FACTOR,
    site_size = const size_of::<Site>(),
    context_words = const CONTEXT_WORDS,
    gap_not_known = const Gap::NOT_KNOWN,
    site_body = const offset_of!(Site, body),
    site_shortcut = const offset_of!(Site, shortcut),
    hash_shift = const offset_of!(HashTable, shift),
    hash_mask = const offset_of!(HashTable, mask),
    hash_slots = const offset_of!(HashTable, slots),
    thread_sections = const offset_of!(Thread, sections),
    thread_is_seated = const offset_of!(Thread, is_seated),
    thread_lane = const offset_of!(Thread, lane),
    shadow_top = const offset_of!(Thread, shadow.top),
    shadow_in_doubt = const offset_of!(Thread, shadow.in_doubt),
    shadow_lost = const offset_of!(Thread, shadow.lost),
    shadow_pool = const offset_of!(Thread, shadow.pool),
    pool_unused = const offset_of!(Thread, shadow.pool.unused),
    pool_serial = const offset_of!(Thread, shadow.pool.serial),
    caller_address = const offset_of!(Record, caller_address),
    caller_keep = const offset_of!(Record, caller_keep),
    return_address = const offset_of!(Record, return_address),
    saved_keep = const offset_of!(Record, saved_keep),
    record_stack_pointer = const offset_of!(Record, stack_pointer),
    record_frame_pointer = const offset_of!(Record, frame_pointer),
    record_site = const offset_of!(Record, site),
    record_newest_link = const offset_of!(Record, newest_link),
    record_serial = const offset_of!(Record, serial),
    record_parent = const offset_of!(Record, parent),
    record_parent_serial = const offset_of!(Record, parent_serial),
    record_next = const offset_of!(Record, next),
    record_pool = const offset_of!(Record, pool),
    record_tail_calls = const offset_of!(Record, tail_calls),
    record_rooted = const offset_of!(Record, rooted),
    record_gap_len = const offset_of!(Record, gap.len),
    record_arguments = const offset_of!(Record, arguments.general),
    shortcut_on_entry = const offset_of!(Shortcut, on_entry),
    shortcut_on_exit = const offset_of!(Shortcut, on_exit),
    shortcut_newest_link = const offset_of!(Shortcut, newest_link),
    shortcut_keeps_arguments = const offset_of!(Shortcut, keeps_arguments),
    step_next = const offset_of!(Step, next),
    step_link = const offset_of!(Step, link),
    step_code = const offset_of!(Step, routine.code),
    step_has_context = const offset_of!(Step, routine.has_context),
    step_result_word = const offset_of!(Step, routine.result_word),
    step_result_mask = const offset_of!(Step, routine.result_mask),
    step_argument_masks = const offset_of!(Step, routine.argument_masks),
);

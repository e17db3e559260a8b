//! The built-in helpers and kfuncs, by name. Adding one is adding a row.

mod bind;
mod checksum;
mod dynptr;
mod format;
mod loops;
mod maps;
mod output;
mod probe;
mod redirect;
mod skb;
mod system;
mod xdp;

pub(crate) use self::bind::Builtin;
use self::bind::bind;
pub(crate) use self::loops::MAX_LOOPS;
use crate::context::ContextKind;
use crate::{Errno, Input, Run};

/// The name of the helper with this number.
pub(crate) fn name(id: i32) -> String {
    bpfv_isa::helper::name(id).map_or_else(|| format!("helper {id}"), str::to_owned)
}

/// The helper of this name for a verified program with this context.
pub(crate) fn helper(name: &str, context: ContextKind) -> Option<Builtin> {
    let short = name.strip_prefix("bpf_")?;
    let of_context = match context {
        ContextKind::Xdp => for_xdp(short),
        ContextKind::Skb { .. } => for_skb(short),
        ContextKind::Flat(_) => (short == "perf_event_output").then(|| bind(output::perf_event)),
    };
    of_context.or_else(|| without_arguments(name)).or_else(|| for_all(short))
}

/// The helpers that read no register, which unverified code may call too.
pub(crate) fn without_arguments(name: &str) -> Option<Builtin> {
    Some(match name.strip_prefix("bpf_")? {
        "ktime_get_ns" | "ktime_get_boot_ns" | "ktime_get_coarse_ns" => bind(system::monotonic_time),
        "ktime_get_tai_ns" => bind(system::calendar_time),
        "jiffies64" => bind(system::jiffies),
        "get_prandom_u32" => bind(system::random),
        "get_smp_processor_id" => bind(|run: &Run| run.cpu()),
        "get_numa_node_id" => bind(|_: &Run| 0_u32),
        "get_current_pid_tgid" => bind(|run: &Run| run.host().pid_tgid()),
        "get_current_uid_gid" => bind(|run: &Run| run.host().uid_gid()),
        "get_current_task" | "get_current_task_btf" => bind(|_: &Run| Input::CURRENT_TASK),
        _ => return None,
    })
}

fn for_all(name: &str) -> Option<Builtin> {
    Some(match name {
        "map_lookup_elem" => bind(maps::lookup),
        "map_lookup_percpu_elem" => bind(maps::lookup_on_cpu),
        "map_update_elem" => bind(maps::update),
        "map_delete_elem" => bind(maps::delete),
        "map_push_elem" => bind(maps::push),
        "map_pop_elem" => bind(maps::pop),
        "map_peek_elem" => bind(maps::peek),
        "spin_lock" => bind(maps::spin_lock),
        "spin_unlock" => bind(maps::spin_unlock),

        "loop" => bind(loops::repeat),
        "for_each_map_elem" => bind(loops::for_each_entry),

        "ringbuf_output" => bind(output::ring_output),
        "ringbuf_reserve" => bind(output::ring_reserve),
        "ringbuf_submit" => bind(output::ring_submit),
        "ringbuf_discard" => bind(output::ring_discard),
        "ringbuf_query" => bind(output::ring_query),

        "trace_printk" => bind(format::printk),
        "trace_vprintk" => bind(format::vprintk),
        "snprintf" => bind(format::snprintf),
        "strncmp" => bind(system::strncmp),
        "strtol" => bind(system::strtol),
        "strtoul" => bind(system::strtoul),

        "probe_read" | "probe_read_user" | "copy_from_user" => bind(probe::read),
        "probe_read_str" | "probe_read_user_str" => bind(probe::read_string),
        "probe_read_kernel" => bind(probe::read_kernel),
        "probe_read_kernel_str" => bind(probe::read_kernel_string),
        "probe_write_user" => bind(probe::write),
        "get_stack" => bind(probe::stack),
        "get_stackid" => bind(probe::stack_id),
        // A test run is attached to nothing.
        "get_attach_cookie" => bind(|_: &Run| 0_u64),
        "get_current_comm" => bind(system::task_name),

        "dynptr_from_mem" => bind(dynptr::from_memory),
        "ringbuf_reserve_dynptr" => bind(dynptr::reserve),
        "ringbuf_submit_dynptr" => bind(dynptr::submit),
        "ringbuf_discard_dynptr" => bind(dynptr::discard),
        "dynptr_read" => bind(dynptr::read),
        "dynptr_write" => bind(dynptr::write),
        "dynptr_data" => bind(dynptr::data),

        "csum_diff" => bind(checksum::diff),
        _ => return None,
    })
}

fn for_xdp(name: &str) -> Option<Builtin> {
    Some(match name {
        "xdp_adjust_head" => bind(xdp::adjust_head),
        "xdp_adjust_tail" => bind(xdp::adjust_tail),
        "xdp_adjust_meta" => bind(xdp::adjust_meta),
        "xdp_get_buff_len" => bind(xdp::len),
        "xdp_load_bytes" => bind(xdp::load_bytes),
        "xdp_store_bytes" => bind(xdp::store_bytes),
        "redirect" => bind(redirect::xdp_to_interface),
        "redirect_map" => bind(redirect::xdp_to_map),
        "perf_event_output" => bind(output::perf_event_with_packet),
        _ => return None,
    })
}

fn for_skb(name: &str) -> Option<Builtin> {
    Some(match name {
        "skb_load_bytes" => bind(skb::load_bytes),
        "skb_load_bytes_relative" => bind(skb::load_bytes_relative),
        "skb_store_bytes" => bind(skb::store_bytes),
        "skb_pull_data" => bind(skb::pull_data),
        "skb_change_head" => bind(skb::change_head),
        "skb_change_tail" => bind(skb::change_tail),
        "skb_change_proto" => bind(skb::change_proto),
        "skb_change_type" => bind(skb::change_type),
        "skb_adjust_room" => bind(skb::adjust_room),
        "skb_vlan_push" => bind(skb::vlan_push),
        "skb_vlan_pop" => bind(skb::vlan_pop),
        "skb_set_tstamp" => bind(skb::set_timestamp),
        "set_hash" => bind(skb::set_hash),
        "set_hash_invalid" => bind(skb::clear_hash),
        // The test's socket is a full one, and belongs to root, to no class and to no route.
        "sk_fullsock" => bind(|_: &Run, socket: u64| socket),
        "get_socket_uid" | "get_cgroup_classid" | "get_route_realm" => bind(|_: &Run| 0_u32),
        "l3_csum_replace" => bind(checksum::replace_l3),
        "l4_csum_replace" => bind(checksum::replace_l4),
        // No device has summed or checked the packet.
        "csum_update" => bind(|_: &Run| Errno::ENOTSUPP),
        "csum_level" => bind(checksum::level),
        "redirect" => bind(redirect::skb_to_interface),
        "redirect_peer" => bind(redirect::skb_to_peer),
        "redirect_neigh" => bind(redirect::skb_to_neighbour),
        "clone_redirect" => bind(redirect::clone),
        "perf_event_output" => bind(output::perf_event_with_packet),
        _ => return None,
    })
}

/// The kfunc of this name for a verified program with this context.
pub(crate) fn kfunc(name: &str, context: ContextKind) -> Option<Builtin> {
    Some(match (name.strip_prefix("bpf_")?, context) {
        ("iter_num_new", _) => bind(loops::numbers_new),
        ("iter_num_next", _) => bind(loops::numbers_next),
        ("iter_num_destroy", _) => bind(loops::numbers_destroy),
        // Nothing is freed during a run, and no run changes its CPU.
        ("rcu_read_lock" | "rcu_read_unlock" | "preempt_disable" | "preempt_enable", _) => bind(|_: &Run| ()),
        ("rdonly_cast", _) => bind(|_: &Run, address: u64| address),
        ("dynptr_from_skb", ContextKind::Skb { link_header }) if link_header => bind(dynptr::from_skb),
        ("dynptr_from_skb", ContextKind::Skb { .. }) => bind(dynptr::from_read_only_skb),
        ("dynptr_from_xdp", ContextKind::Xdp) => bind(dynptr::from_xdp),
        ("dynptr_slice", _) => bind(dynptr::slice),
        ("dynptr_slice_rdwr", _) => bind(dynptr::writable_slice),
        ("dynptr_size", _) => bind(dynptr::size),
        ("dynptr_adjust", _) => bind(dynptr::adjust),
        ("dynptr_clone", _) => bind(dynptr::clone),
        ("dynptr_is_null", _) => bind(dynptr::is_null),
        ("dynptr_is_rdonly", _) => bind(dynptr::is_read_only),
        _ => return None,
    })
}

/// Behind `LD_ABS` and `LD_IND`: takes the context, an offset and a size, and gives a negative number on a miss.
pub(crate) fn packet_load() -> Builtin {
    bind(skb::load_number)
}

/// Behind `callx` in unverified code: takes the number of a helper.
pub(crate) fn call_by_number() -> Builtin {
    bind(|run: &Run, id: i32| {
        let Some(builtin) = bpfv_isa::helper::name(id).and_then(without_arguments) else {
            return run.stop(crate::FaultKind::Missing(name(id).into()));
        };
        // SAFETY: it reads no register, and a run is only ever changed through its cells.
        unsafe { (builtin.function)(0, 0, 0, 0, 0, std::ptr::from_ref(run).cast_mut()) }
    })
}

/// Refuses flags that a helper does not know.
fn allow_flags(flags: u64, known: u64) -> Result<(), Errno> {
    if flags & !known == 0 { Ok(()) } else { Err(Errno::EINVAL) }
}

/// Runs `fill`, and zeroes `into` if that fails.
fn zero_on_error<T>(into: bind::Memory, fill: impl FnOnce() -> Result<T, Errno>) -> Result<T, Errno> {
    fill().inspect_err(|_| into.zero())
}

//! The arguments of raw tracepoints that are not always valid pointers.

use self::Hazard::*;
use crate::target::{Kernel, Releases};

/// What an argument may be instead of a live object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    Null,
    /// An error number.
    Error,
    Dangling,
}

/// The hazards of one tracepoint's arguments.
#[derive(Clone, Copy, Debug)]
pub enum Hazards {
    Listed(&'static [(usize, Hazard)]),
    /// It is a module's and nobody has vouched for it, so any argument may be null.
    Unknown,
}

impl Hazards {
    pub fn find(tracepoint: &str, in_module: bool, kernel: &Kernel) -> Hazards {
        let row = HAZARDS.binary_search_by_key(&tracepoint, |row| row.0).map(|index| HAZARDS[index]);
        match row {
            Ok((_, hazards, releases)) if releases.contains(kernel.release()) => Hazards::Listed(hazards),
            _ if in_module && kernel.program_rules().tracks_trust => Hazards::Unknown,
            _ => Hazards::Listed(&[]),
        }
    }

    pub fn of(self, argument: usize) -> Option<Hazard> {
        match self {
            Hazards::Listed(hazards) => hazards.iter().find(|row| row.0 == argument).map(|row| row.1),
            Hazards::Unknown => Some(Null),
        }
    }
}

const BOTH: Releases = Releases::SINCE_6_12;
const OLDER: Releases = Releases::ONLY_6_12;
const NEWER: Releases = Releases::SINCE_6_18;

type Row = (&'static str, &'static [(usize, Hazard)], Releases);

/// Each tracepoint, in order, with the positions of its doubtful arguments and the releases that know of them.
static HAZARDS: &[Row] = &[
    ("afs_flock_ev", &[(1, Null)], BOTH),
    ("afs_make_fs_call", &[(1, Null)], BOTH),
    ("afs_make_fs_call1", &[(1, Null)], BOTH),
    ("afs_make_fs_call2", &[(1, Null)], BOTH),
    ("afs_make_fs_calli", &[(1, Null)], BOTH),
    ("afs_protocol_error", &[(0, Null)], BOTH),
    ("amdgpu_vm_bo_map", &[(0, Null)], NEWER),
    ("amdgpu_vm_bo_unmap", &[(0, Null)], NEWER),
    ("amdtp_packet", &[(2, Null)], NEWER),
    ("binder_transaction", &[(2, Null)], NEWER),
    ("bpf_testmod_test_read", &[], BOTH),
    ("break_lease_block", &[(1, Null)], BOTH),
    ("break_lease_noblock", &[(1, Null)], BOTH),
    ("break_lease_unblock", &[(1, Null)], BOTH),
    ("btree_path_free", &[(2, Null)], NEWER),
    ("cachefiles_io_error", &[(0, Null)], BOTH),
    ("cachefiles_lookup", &[(0, Null), (2, Error)], BOTH),
    ("cachefiles_mark_active", &[(0, Null)], BOTH),
    ("cachefiles_mark_failed", &[(0, Null)], BOTH),
    ("cachefiles_mark_inactive", &[(0, Null)], BOTH),
    ("cachefiles_ondemand_close", &[(0, Null)], BOTH),
    ("cachefiles_ondemand_copen", &[(0, Null)], BOTH),
    ("cachefiles_ondemand_cread", &[(0, Null)], BOTH),
    ("cachefiles_ondemand_fd_release", &[(0, Null)], BOTH),
    ("cachefiles_ondemand_fd_write", &[(0, Null)], BOTH),
    ("cachefiles_ondemand_open", &[(0, Null)], BOTH),
    ("cachefiles_ondemand_read", &[(0, Null)], BOTH),
    ("cachefiles_prep_read", &[(0, Null)], BOTH),
    ("cachefiles_rename", &[(0, Null)], BOTH),
    ("cachefiles_unlink", &[(0, Null)], BOTH),
    ("cachefiles_vfs_error", &[(0, Null)], BOTH),
    ("cfg80211_inform_bss_frame", &[(2, Null)], NEWER),
    ("cfg80211_michael_mic_failure", &[(4, Null)], NEWER),
    ("cfg80211_report_wowlan_wakeup", &[(2, Null)], NEWER),
    ("cfg80211_scan_done", &[(0, Null), (1, Null)], NEWER),
    ("coda_dec_pic_done", &[(1, Null)], NEWER),
    ("coda_dec_pic_run", &[(1, Null)], NEWER),
    ("device_pm_callback_start", &[(1, Null)], BOTH),
    ("dpu_crtc_setup_mixer", &[(2, Null)], NEWER),
    ("ext4_mballoc_discard", &[(1, Null)], BOTH),
    ("ext4_mballoc_free", &[(1, Null)], BOTH),
    ("fcntl_setlk", &[(1, Null)], BOTH),
    ("fib_table_lookup", &[(2, Null)], BOTH),
    ("flock_lock_inode", &[(1, Null)], BOTH),
    ("folio_wait_writeback", &[(1, Null)], BOTH),
    ("generic_delete_lease", &[(1, Null)], BOTH),
    ("hfi1_sdma_progress", &[(3, Null)], NEWER),
    ("host1x_cdma_push_gather", &[(4, Null)], BOTH),
    ("hugetlbfs_alloc_inode", &[(1, Null)], NEWER),
    ("iptfs_ingress_postq_event", &[(3, Null)], NEWER),
    ("kfree_skb", &[(3, Null)], BOTH),
    ("kvm_page_fault_enter", &[(2, Null)], NEWER),
    ("locks_remove_posix", &[(1, Null)], BOTH),
    ("mm_collapse_huge_page_isolate", &[(0, Null)], BOTH),
    ("mm_khugepaged_collapse_file", &[(1, Null)], BOTH),
    ("mm_khugepaged_scan_file", &[(1, Null)], BOTH),
    ("mm_khugepaged_scan_pmd", &[(1, Null)], BOTH),
    ("mm_page_alloc", &[(0, Null)], BOTH),
    ("mm_page_alloc_zone_locked", &[(0, Null)], BOTH),
    ("mm_page_pcpu_drain", &[(0, Null)], BOTH),
    ("mr_integ_alloc", &[(3, Error)], BOTH),
    ("neigh_create", &[(3, Dangling)], OLDER),
    ("neigh_update", &[(1, Null)], NEWER),
    ("netfs_failure", &[(1, Null)], BOTH),
    ("netfs_folioq", &[(0, Null)], NEWER),
    ("nfs4_inode_callback_event", &[(2, Error)], NEWER),
    ("nfs4_inode_stateid_callback_event", &[(2, Error)], NEWER),
    ("nfs4_setup_sequence", &[(0, Null)], NEWER),
    ("nfsd_dirent", &[(0, Null)], NEWER),
    ("nfsd_file_acquire", &[(0, Null), (3, Null)], NEWER),
    ("nfsd_file_cons_err", &[(0, Null)], NEWER),
    ("nfsd_file_insert_err", &[(0, Null)], NEWER),
    ("pnfs_mds_fallback_pg_get_mirror_count", &[(4, Null)], NEWER),
    ("pnfs_mds_fallback_pg_init_read", &[(4, Null)], NEWER),
    ("pnfs_mds_fallback_pg_init_write", &[(4, Null)], NEWER),
    ("pnfs_mds_fallback_read_done", &[(4, Null)], NEWER),
    ("pnfs_mds_fallback_read_pagelist", &[(4, Null)], NEWER),
    ("pnfs_mds_fallback_write_done", &[(4, Null)], NEWER),
    ("pnfs_mds_fallback_write_pagelist", &[(4, Null)], NEWER),
    ("pnfs_update_layout", &[(4, Null)], NEWER),
    ("posix_lock_inode", &[(1, Null)], BOTH),
    ("qdisc_dequeue", &[(3, Null)], BOTH),
    ("rdev_set_coalesce", &[(1, Null)], NEWER),
    ("rxrpc_client", &[(0, Null)], NEWER),
    ("rxrpc_recvdata", &[(0, Null)], BOTH),
    ("rxrpc_resend", &[(1, Null)], BOTH),
    ("rxrpc_tq", &[(1, Null)], NEWER),
    ("sched_pi_setprio", &[(1, Null)], BOTH),
    ("sched_process_wait", &[(0, Null)], OLDER),
    ("sched_stick_numa", &[(2, Null)], BOTH),
    ("sched_swap_numa", &[(2, Null)], BOTH),
    ("signal_deliver", &[(1, Error)], OLDER),
    ("signal_generate", &[(1, Error)], OLDER),
    ("spufs_context", &[(1, Null)], NEWER),
    ("tcp_send_reset", &[(0, Null), (1, Null)], BOTH),
    ("tcp_sendmsg_locked", &[(2, Null)], NEWER),
    ("tegra_dma_tx_status", &[(2, Null)], BOTH),
    ("time_out_leases", &[(1, Null)], BOTH),
    ("tmigr_update_events", &[(0, Null)], BOTH),
    ("wiphy_work_cancel", &[(1, Null)], NEWER),
    ("wiphy_work_flush", &[(1, Null)], NEWER),
    ("wiphy_work_queue", &[(1, Null)], NEWER),
    ("wiphy_work_run", &[(1, Null)], NEWER),
    ("writeback_dirty_folio", &[(1, Null)], BOTH),
    ("xchk_metapath_lookup", &[(2, Null)], NEWER),
    ("xchk_nlinks_live_update", &[(1, Null)], NEWER),
    ("xfs_blockgc_flush_all", &[(0, Null)], NEWER),
    ("xfs_blockgc_free_space", &[(1, Null)], NEWER),
    ("xfs_blockgc_start", &[(0, Null)], NEWER),
    ("xfs_blockgc_stop", &[(0, Null)], NEWER),
    ("xfs_blockgc_worker", &[(0, Null)], NEWER),
    ("xfs_btree_overlapped_query_range", &[(2, Null)], NEWER),
    ("xfs_btree_updkeys", &[(2, Null)], NEWER),
    ("xfs_defer_add_item", &[(0, Null)], NEWER),
    ("xfs_defer_cancel_item", &[(0, Null)], NEWER),
    ("xfs_defer_cancel_list", &[(0, Null)], NEWER),
    ("xfs_defer_create_intent", &[(0, Null)], NEWER),
    ("xfs_defer_finish_item", &[(0, Null)], NEWER),
    ("xfs_defer_isolate_paused", &[(0, Null)], NEWER),
    ("xfs_defer_item_pause", &[(0, Null)], NEWER),
    ("xfs_defer_item_unpause", &[(0, Null)], NEWER),
    ("xfs_defer_pending_abort", &[(0, Null)], NEWER),
    ("xfs_defer_pending_finish", &[(0, Null)], NEWER),
    ("xfs_defer_relog_intent", &[(0, Null)], NEWER),
    ("xfs_fs_sync_fs", &[(0, Null)], NEWER),
    ("xfs_inodegc_flush", &[(0, Null)], NEWER),
    ("xfs_inodegc_push", &[(0, Null)], NEWER),
    ("xfs_inodegc_queue", &[(0, Null)], NEWER),
    ("xfs_inodegc_start", &[(0, Null)], NEWER),
    ("xfs_inodegc_stop", &[(0, Null)], NEWER),
    ("xfs_inodegc_throttle", &[(0, Null)], NEWER),
    ("xfs_ioc_free_eofblocks", &[(1, Null)], NEWER),
    ("xfs_iomap_alloc", &[(3, Null)], NEWER),
    ("xfs_iomap_found", &[(3, Null)], NEWER),
    ("xfs_map_blocks_alloc", &[(4, Null)], NEWER),
    ("xfs_map_blocks_found", &[(4, Null)], NEWER),
    ("xprt_get_cong", &[(1, Null)], BOTH),
    ("xprt_put_cong", &[(1, Null)], BOTH),
    ("xprt_release_cong", &[(1, Null)], BOTH),
    ("xprt_reserve_cong", &[(1, Null)], BOTH),
    ("xs_stream_read_data", &[(0, Null)], BOTH),
];

#[cfg(test)]
mod tests {
    #[test]
    fn rows_are_sorted_for_the_search() {
        assert!(super::HAZARDS.is_sorted_by_key(|row| row.0));
    }
}

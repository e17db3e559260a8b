//! Outliving the signals that end the command, so that its results can still be printed.

use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

/// The command's process while it runs, and otherwise zero.
static COMMAND: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid information, and these calls are safe in a handler.
    unsafe {
        match COMMAND.load(SeqCst) {
            0 => drop((libc::signal(signal, libc::SIG_DFL), libc::raise(signal))),
            // The terminal signals the whole group, and the command needs no echo of its own signal.
            pid if (*info).si_code == libc::SI_KERNEL || (*info).si_pid() == pid => {}
            pid => drop(libc::kill(pid, signal)),
        }
    }
}

/// While this lives, signals that would end bpfv go to the command.
pub(super) struct Forwarding;

impl Forwarding {
    pub fn to(pid: u32) -> Self {
        COMMAND.store(pid as i32, SeqCst);
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2]
        {
            // SAFETY: zeroes are a valid action, and the handler is safe in any context.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = pass_on as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
        Self
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        COMMAND.store(0, SeqCst);
    }
}

/// Lets the command inherit `descriptors`.
pub(super) fn keep_open(command: &mut Command, descriptors: Vec<RawFd>) {
    // SAFETY: the closure only makes system calls, as one must between fork and exec.
    unsafe {
        command.pre_exec(move || {
            match descriptors.iter().all(|&descriptor| libc::fcntl(descriptor, libc::F_SETFD, 0) == 0) {
                true => Ok(()),
                false => Err(std::io::Error::last_os_error()),
            }
        });
    }
}

//! A memory fence in two unequal halves, across processes.
//!
//! [`light`] on one side and [`heavy`] on the other order memory as a full fence on both would. The light half costs
//! no instruction, so it goes on the per-message path; the heavy half interrupts the other cores.

use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence, fence};

use rustix::thread::{MembarrierCommand, membarrier};

use crate::error::{Context, Result};

/// Lets [`heavy`] reach this process. It is instant while the process has one thread, and takes milliseconds later.
pub fn register() -> Result<()> {
    static REGISTERED: OnceLock<rustix::io::Result<()>> = OnceLock::new();
    REGISTERED
        .get_or_init(|| membarrier(MembarrierCommand::RegisterGlobalExpedited))
        .context("use the membarrier system call, which shmem and calls on a running channel need (Linux 4.16 or later, and allowed by seccomp)")
}

#[inline(always)]
pub fn light() {
    compiler_fence(Ordering::SeqCst);
}

pub fn heavy() {
    fence(Ordering::SeqCst);
    // Once `register` has succeeded, this fails only while the kernel is short of memory.
    while membarrier(MembarrierCommand::GlobalExpedited) == Err(rustix::io::Errno::NOMEM) {
        std::thread::yield_now();
    }
    fence(Ordering::SeqCst);
}

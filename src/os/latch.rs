//! A flag that `poll` can wait for.

use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd};

use super::{Deadline, lock, poll};
use crate::error::{Context, Result};

/// Its descriptor is readable exactly while it is raised.
pub struct Latch {
    raised: AtomicBool,
    descriptor: OwnedFd,
    changing: Mutex<()>,
}

impl Latch {
    pub fn new() -> Result<Self> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).context("create an eventfd")?;
        Ok(Self { raised: AtomicBool::new(false), descriptor, changing: Mutex::new(()) })
    }

    pub fn raise(&self) {
        let _changing = lock(&self.changing);
        if !self.raised.swap(true, Ordering::SeqCst) {
            // A counter that holds at most 1 cannot overflow.
            let _ = rustix::io::write(&self.descriptor, &1u64.to_ne_bytes());
        }
    }

    pub fn lower(&self) {
        let _changing = lock(&self.changing);
        if self.raised.swap(false, Ordering::SeqCst) {
            let _ = rustix::io::read(&self.descriptor, &mut [0u8; 8]);
        }
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.raised.load(Ordering::Acquire)
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.descriptor, PollFlags::IN)
    }

    /// Sleeps until it is raised or the deadline passes, and says whether it is raised.
    pub fn wait(&self, deadline: Deadline) -> Result<bool> {
        while !self.is_raised() && !deadline.has_passed() {
            poll(&mut [self.poll_fd()], deadline)?;
        }
        Ok(self.is_raised())
    }
}

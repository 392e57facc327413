//! How a device that is to end with no loss and the waits of its channels tell each other how far they are.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::PollFd;

use crate::error::Result;
use crate::os::{Latch, lock};

pub struct WindDown {
    begun: Latch,
    is_for_good: AtomicBool,
    ends_input: AtomicBool,
    expects_peer: AtomicBool,
    /// The sub-channels that stay open until their peers have read all.
    kept: Mutex<Vec<String>>,
    /// Raised for the device when one of its inputs has run dry.
    pub news: Latch,
}

impl WindDown {
    pub fn new() -> Result<Self> {
        let (is_for_good, ends_input, expects_peer, kept) = Default::default();
        Ok(Self { begun: Latch::new()?, is_for_good, ends_input, expects_peer, kept, news: Latch::new()? })
    }

    /// From now on, waits look out for channels that have no peer left.
    pub fn begin(&self) {
        self.is_for_good.store(true, Ordering::SeqCst);
        self.begun.raise();
    }

    #[inline]
    pub fn has_begun(&self) -> bool {
        self.begun.is_raised()
    }

    /// While this is set, waits for input end as on an interrupt. Those for room or memory go on.
    pub fn set_ends_input(&self, ends_input: bool) {
        let is_over = self.ends_input.swap(ends_input, Ordering::AcqRel) && !ends_input;
        if is_over && !self.is_for_good.load(Ordering::SeqCst) {
            self.begun.lower();
        }
        if ends_input || self.is_for_good.load(Ordering::SeqCst) {
            self.begun.raise();
        }
    }

    pub fn ends_input(&self) -> bool {
        self.ends_input.load(Ordering::Acquire)
    }

    /// While this is set, an output that has no peer keeps its messages, since one is on its way back.
    pub fn set_expects_peer(&self, expects_peer: bool) {
        self.expects_peer.store(expects_peer, Ordering::Relaxed);
    }

    pub fn expects_peer(&self) -> bool {
        self.expects_peer.load(Ordering::Relaxed)
    }

    pub fn set_kept(&self, names: Vec<String>) {
        *lock(&self.kept) = names;
    }

    pub fn keeps(&self, name: &str) -> bool {
        lock(&self.kept).iter().any(|kept| kept == name)
    }

    /// Readable once it has begun.
    pub fn poll_fd(&self) -> PollFd<'_> {
        self.begun.poll_fd()
    }
}

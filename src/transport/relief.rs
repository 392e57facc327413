//! What a transport does for its channels that have swap, whose senders must not wait for memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::error::{ErrorKind, Result};
use crate::message::{self, Payload};
use crate::os;

/// After the segment was found full, it is left alone for this many times as long as the search took.
const RESTS_PER_SEARCH: u64 = 20;
/// The queues with swap together leave most of the memory to others.
const PARTS_OF_MEMORY: u64 = 4;

/// Where a payload lies, as it matters to the transport's segment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Segment,
    /// It must be copied into the segment to be sent.
    Private,
    /// It can be sent as it is, from a region or another segment, or by a transport that has no segment.
    Elsewhere,
}

pub struct Relief {
    swaps: AtomicUsize,
    /// The bytes that messages are allocated from.
    segment: u64,
    largest_region: AtomicU64,
    /// In monotonic nanoseconds, or 0 if the last search found room.
    short_until: AtomicU64,
}

impl Relief {
    pub(super) fn new(segment: u64) -> Self {
        Self { swaps: 0.into(), segment, largest_region: 0.into(), short_until: 0.into() }
    }

    /// A channel with swap has opened.
    pub fn join(&self) {
        self.swaps.fetch_add(1, Relaxed);
    }

    pub fn leave(&self) {
        self.swaps.fetch_sub(1, Relaxed);
    }

    /// A transport with no segment needs none.
    pub(super) fn is_on(&self) -> bool {
        self.swaps.load(Relaxed) > 0 && self.segment < u64::MAX
    }

    pub(super) fn note_region(&self, size: usize) {
        self.largest_region.fetch_max(size as u64, Relaxed);
    }

    /// The bytes that one queue may hold, so that it runs out of neither the segment nor a region before it swaps.
    pub fn share(&self) -> u64 {
        let region = Some(self.largest_region.load(Relaxed)).filter(|&size| size > 0).unwrap_or(u64::MAX);
        self.segment.min(region) / (PARTS_OF_MEMORY * self.swaps.load(Relaxed).max(1) as u64)
    }

    /// A larger one cannot be copied into the segment.
    pub fn largest_message(&self) -> u64 {
        self.segment
    }

    pub fn is_short(&self) -> bool {
        self.short_until.load(Relaxed) != 0
    }

    /// `attempt` allocates from the segment without waiting.
    ///
    /// If that fails, the memory comes from the heap. A send then swaps the message, or waits to copy it.
    pub(super) fn allocate(
        &self,
        into: &mut Payload,
        (size, alignment): (usize, usize),
        attempt: impl FnOnce(&mut Payload) -> Result<()>,
    ) -> Result<()> {
        let start = os::monotonic_ns();
        if start >= self.short_until.load(Relaxed) || size as u64 > self.segment {
            match attempt(into) {
                Err(cause) if cause.kind() == ErrorKind::Timeout => {}
                outcome => return outcome.inspect(|()| self.short_until.store(0, Relaxed)),
            }
            self.short_until.store(start + (os::monotonic_ns() - start) * RESTS_PER_SEARCH, Relaxed);
        }
        *into = message::heap_block(size, alignment)?;
        Ok(())
    }
}

//! What an allocation does when the segment, or the file system, is full.
//!
//! Releases tell nobody, since that would cost every message. So a waiter looks again at growing intervals.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Allocator;
use super::pool::Request;
use crate::error::{Error, Result, error};
use crate::logging::{Throttle, log};
use crate::message::Payload;
use crate::os::{self, Latch};
use crate::transport::shmem::session::{FOLDER, Segment};
use crate::transport::{GRACE, WhenFull};

/// How long an allocation waits when only this process can free memory. Another of its threads may.
const OWN_MESSAGES_GRACE: Duration = Duration::from_secs(1);
const FIRST_COMPLAINT: Duration = Duration::from_millis(100);
const LONGEST_NAP: Duration = Duration::from_millis(5);
/// After this long, a waiter asks those who queue smaller messages to let its block come together.
const STARVING_AFTER: Duration = Duration::from_millis(10);
/// A plea ends by itself, so that a waiter's death needs no repair.
const PLEA_LASTS: Duration = Duration::from_millis(50);
const LONGEST_COURTESY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Shortage {
    /// For when the segment is full of this member's own input: see `Allocator::overflow`.
    overflow: OnceLock<Segment>,
    complaints: Throttle,
}

/// The bytes of the segment, by how they matter to this member.
struct Situation {
    /// With the room in the file system.
    capacity: u64,
    held_here: u64,
    /// In queues from other members to this one.
    input: u64,
    /// In queues from this member.
    output: u64,
    /// In any queue.
    queued: u64,
    total: u64,
    holders: String,
}

impl Allocator {
    /// The size that a starving waiter needs, if it is far above this one.
    pub(super) fn plea_above(&self, size: usize) -> Option<u64> {
        let arena = self.member.arena(self.segment.space);
        Some(arena.plea_size.load(Relaxed))
            .filter(|&wanted| wanted > 2 * size as u64 && os::monotonic_ns() < arena.plea_until.load(Relaxed))
    }

    #[cold]
    pub(super) fn wait_for_memory(&self, request: &Request<'_>) -> Result<Payload> {
        let (size, arena) = (request.size as u64, self.member.arena(self.segment.space));
        let start = Instant::now();
        let mut last_hope = start;
        let in_grace = request.patience.interrupt.is_some_and(Latch::is_raised);
        let outcome = loop {
            let round = Instant::now();
            let (now, waited) = (self.situation(request)?, round - start);
            let gives_way =
                waited < LONGEST_COURTESY && self.plea_above(request.size).is_some_and(|it| now.output > it / 8);
            if !gives_way {
                // While there is a backlog, the last part of the file system is kept for working that off.
                if now.queued < 4 * size {
                    self.member.back_from_reserve(&self.segment, size + request.alignment);
                }
                if let Some(payload) = self.try_allocate(&self.segment, request)? {
                    break Ok(payload);
                }
            }
            let mut is_hopeful = now.total > now.held_here + now.input && now.held_here + size <= now.capacity;
            let when_full = self.member.options.when_full;
            if now.input > 0 && !matches!(when_full, WhenFull::FailAfter(_)) {
                match self.overflow(request)? {
                    Ok(payload) => break Ok(payload),
                    Err(is_draining) => is_hopeful |= is_draining,
                }
            }
            if is_hopeful {
                last_hope = round;
            }
            let gives_up = match when_full {
                WhenFull::WaitForOthers => round - last_hope >= OWN_MESSAGES_GRACE,
                WhenFull::FailAfter(limit) => waited >= limit,
                WhenFull::WaitForEver => false,
            };
            if gives_up && !gives_way || size > now.capacity {
                break Err(error!(NoMemory, "{}", self.plight(size, &now)));
            }
            if waited >= FIRST_COMPLAINT && self.shortage.complaints.allows("full") {
                log!(Warn, "{}: waiting, since {}", self.member.describe(self.member.index), self.plight(size, &now));
            }
            if waited >= STARVING_AFTER && is_hopeful && self.plea_above(request.size / 2).is_none() {
                arena.plea_size.store(size, Relaxed);
                arena.plea_until.store(os::monotonic_ns() + PLEA_LASTS.as_nanos() as u64, Relaxed);
            }
            if request.patience.deadline.has_passed() {
                break Err(Error::TIMEOUT);
            }
            // The second bound keeps a waiter from hogging the lock in a session with very many messages.
            let nap = (waited / 4).min(LONGEST_NAP).max(round.elapsed() * 2);
            if in_grace && waited < GRACE {
                std::thread::sleep(nap);
            } else if let Err(cause) = request.patience.nap(nap) {
                break Err(cause);
            }
        };
        let _ = arena.plea_size.compare_exchange(size, 0, Relaxed, Relaxed);
        outcome
    }

    fn situation(&self, request: &Request<'_>) -> Result<Situation> {
        let locked = self.member.lock_patiently(request.patience)?;
        let census = locked.census(self.segment.space);
        Ok(Situation {
            capacity: self.member.capacity_of(&self.segment),
            held_here: census.held_by_this_process(&locked),
            input: census.queued_for(&locked),
            output: census.queued_by(&locked),
            queued: census.queued(),
            total: census.total(),
            holders: census.describe(&locked),
        })
    }

    /// A device that needs memory in order to work off the input that fills the segment would wait for ever. It
    /// allocates from a second segment instead, while its own queues hold little of that.
    ///
    /// If it cannot, it says whether others have memory of that segment to release.
    fn overflow(&self, request: &Request<'_>) -> Result<Result<Payload, bool>> {
        let locked = self.member.lock_patiently(request.patience)?;
        let overflow = match self.shortage.overflow.get() {
            Some(overflow) => overflow,
            None => {
                let (opened, _) = locked.open_segment(!self.segment.id, Some(self.segment.mapping.size() as u64))?;
                self.shortage.overflow.get_or_init(|| opened)
            }
        };
        let census = locked.census(overflow.space);
        let is_draining = census.total() > census.held_by_this_process(&locked);
        if census.queued_by(&locked) >= self.member.capacity_of(overflow).div_ceil(8).max(1) {
            return Ok(Err(true));
        }
        drop(locked);
        if let Some(payload) = self.try_allocate(overflow, request)? {
            return Ok(Ok(payload));
        }
        self.member.back_from_reserve(overflow, request.size as u64 + request.alignment);
        Ok(self.try_allocate(overflow, request)?.ok_or(is_draining))
    }

    fn plight(&self, wanted: u64, Situation { capacity, holders, .. }: &Situation) -> String {
        let Segment { id, size, .. } = self.segment;
        let (limit, remedy) = if *capacity < size {
            (format!("{FOLDER} has room for only {capacity} of its {size} bytes"), format!("enlarge {FOLDER}"))
        } else {
            (format!("it has {size} bytes"), "raise --shm-segment-size".into())
        };
        format!("segment {id} has no room for {wanted} bytes: {limit}; held: {holders}; free some messages or {remedy}")
    }
}

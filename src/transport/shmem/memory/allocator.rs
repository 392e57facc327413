//! Allocation, and what it does when the segment is full.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::pool::Entry;
use super::{block, cache};
use crate::error::{Error, Result, bail, error};
use crate::logging::log;
use crate::message::{self, Payload};
use crate::os::Deadline;
use crate::region::Mapping;
use crate::transport::shmem::layout::GRAIN;
use crate::transport::shmem::record::{self, Reference};
use crate::transport::shmem::session::{FOLDER, Member, Segment};
use crate::transport::{Patience, When, WhenFull};

/// How long an allocation waits when only this process's own messages are in the way. Another thread may free them.
const OWN_MESSAGES_GRACE: Duration = Duration::from_secs(1);
const FIRST_COMPLAINT: Duration = Duration::from_millis(100);
const COMPLAINT_INTERVAL_S: u64 = 10;
const LONGEST_NAP: Duration = Duration::from_millis(5);

pub struct Allocator {
    pub member: Arc<Member>,
    segment: Segment,
    /// For when the segment is full of this member's own input: see `Allocator::overflow`.
    overflow: OnceLock<Segment>,
    created: Instant,
    /// In seconds since `created`.
    next_complaint: AtomicU64,
}

impl Allocator {
    pub fn new(member: Arc<Member>) -> Result<Self> {
        let options = &member.options;
        if let Some(size) = options.segment_size.filter(|size| !(GRAIN..=message::MAX_SIZE as u64).contains(size)) {
            bail!(Config, "--shm-segment-size {size} is outside the range {GRAIN} to {}", message::MAX_SIZE);
        }
        let (segment, is_new) = match options.regions_only {
            true => (Segment::without_room(options.segment_id)?, false),
            false => member.lock().open_segment(options.segment_id, options.segment_size)?,
        };
        let applies = |when| segment.size > 0 && (when == When::Always || when == When::OnCreation && is_new);
        if applies(options.zero_segment) || applies(options.lock_segment) {
            member.back_segment(&segment, segment.size, segment.size)?;
        }
        if applies(options.lock_segment) {
            segment.mapping.lock()?;
        }
        if applies(options.zero_segment) {
            member.lock().zero_free_memory(&segment);
        }
        Ok(Self { member, segment, overflow: OnceLock::new(), created: Instant::now(), next_complaint: 0.into() })
    }

    pub fn segment_size(&self) -> u64 {
        self.segment.size
    }

    #[inline(always)]
    pub fn allocate(&self, into: &mut Payload, size: usize, alignment: usize, patience: &Patience<'_>) -> Result<()> {
        if alignment as u64 <= GRAIN
            && let Some(entry) = cache::next_block(&self.member, size)
        {
            into.put(self.payload(&self.segment, entry, size, 0));
            return Ok(());
        }
        self.allocate_slowly(into, size, alignment, patience)
    }

    /// Fills an empty payload with bytes that came in a ring. It never waits, since receiving may be what frees the
    /// segment.
    #[inline(always)]
    pub fn copy_into(&self, into: &mut Payload, bytes: &[u8]) {
        if !bytes.is_empty() {
            match cache::next_block(&self.member, bytes.len()) {
                Some(entry) => self.copy_to_block(into, entry, bytes),
                None => self.copy_slowly(into, bytes),
            }
        }
    }

    #[inline(always)]
    fn copy_to_block(&self, into: &mut Payload, entry: Entry, bytes: &[u8]) {
        // SAFETY: the block is new, and at least that long.
        unsafe { record::copy_few(bytes, entry.data) };
        into.put(self.payload(&self.segment, entry, bytes.len(), 0));
    }

    #[cold]
    fn copy_slowly(&self, into: &mut Payload, bytes: &[u8]) {
        match cache::block(&self.member, &self.segment, bytes.len(), 0) {
            Ok(Some(entry)) => self.copy_to_block(into, entry, bytes),
            _ => *into = message::on_heap(bytes),
        }
    }

    #[inline(always)]
    fn payload(&self, segment: &Segment, entry: Entry, size: usize, alignment: usize) -> Payload {
        let reference = Reference::root_of(entry.slot, segment.space, false);
        let reference = if alignment as u64 > GRAIN { reference.staying_put() } else { reference };
        // SAFETY: the member has claimed the entry, whose block has at least `size` bytes.
        unsafe { block::payload(&self.member, reference, entry.data, size) }
    }

    fn try_allocate(&self, segment: &Segment, size: usize, alignment: usize) -> Result<Option<Payload>> {
        Ok(cache::block(&self.member, segment, size, alignment)?
            .map(|entry| self.payload(segment, entry, size, alignment)))
    }

    #[inline(never)]
    fn allocate_slowly(
        &self,
        into: &mut Payload,
        size: usize,
        alignment: usize,
        patience: &Patience<'_>,
    ) -> Result<()> {
        let Segment { id, size: limit, .. } = self.segment;
        if size as u64 > limit || alignment > Mapping::alignment(self.segment.mapping.size()) {
            let aligned = if alignment > 0 { format!(" aligned to {alignment}") } else { String::new() };
            bail!(
                NoMemory,
                "{size} bytes{aligned} can never fit in segment {id} of {limit} bytes; raise --shm-segment-size"
            );
        }
        *into = match self.try_allocate(&self.segment, size, alignment)? {
            Some(payload) => payload,
            None => self.wait_for_memory(size, alignment, patience)?,
        };
        Ok(())
    }

    /// Releases tell nobody, since that would cost every message. So this looks again at growing intervals.
    #[cold]
    fn wait_for_memory(&self, size: usize, alignment: usize, patience: &Patience<'_>) -> Result<Payload> {
        let (member, when_full) = (&*self.member, self.member.options.when_full);
        let start = Instant::now();
        let mut last_hope = start;
        loop {
            let round = Instant::now();
            let locked = member.lock();
            let (census, capacity) = (locked.census(self.segment.space), member.capacity_of(&self.segment));
            let own = census.held_by_this_process(&locked);
            if census.total() > own && own + size as u64 <= capacity {
                last_hope = round;
            }
            let gives_up = match when_full {
                WhenFull::WaitForOthers => round - last_hope >= OWN_MESSAGES_GRACE,
                WhenFull::FailAfter(limit) => round - start >= limit,
                WhenFull::WaitForEver => false,
            };
            let complains = round - start >= FIRST_COMPLAINT && self.may_complain();
            let plight = || self.plight(size, capacity, &census.describe(&locked));
            if gives_up || size as u64 > capacity {
                return Err(error!(NoMemory, "{}", plight()));
            }
            let (plight, is_full_of_input) = (complains.then(plight), census.queued_for(&locked) > 0);
            drop(locked);
            if let Some(plight) = plight {
                log!(Warn, "{}: waiting, since {plight}", member.describe(member.index));
            }
            if is_full_of_input && let Some(payload) = self.overflow(size, alignment)? {
                return Ok(payload);
            }
            // The second bound keeps a waiter from hogging the lock in a session with very many messages.
            let nap = ((round - start) / 4).min(LONGEST_NAP).max(round.elapsed() * 4);
            if patience.interrupt.wait(Deadline::after(nap).min(patience.deadline))? {
                return Err(Error::INTERRUPTED);
            }
            if let Some(payload) = self.try_allocate(&self.segment, size, alignment)? {
                return Ok(payload);
            }
            if patience.deadline.has_passed() {
                return Err(Error::TIMEOUT);
            }
        }
    }

    /// A device that needs memory in order to work off the input that fills the segment would wait for ever. It
    /// allocates from a second segment instead, while its own queues hold little of that.
    fn overflow(&self, size: usize, alignment: usize) -> Result<Option<Payload>> {
        let locked = self.member.lock();
        let overflow = match self.overflow.get() {
            Some(overflow) => overflow,
            None => {
                let size = self.segment.mapping.size() as u64;
                let (opened, _) = locked.open_segment(!self.segment.id, Some(size))?;
                self.overflow.get_or_init(|| opened)
            }
        };
        if locked.census(overflow.space).queued_by(&locked) >= overflow.size / 8 {
            return Ok(None);
        }
        drop(locked);
        self.try_allocate(overflow, size, alignment)
    }

    fn may_complain(&self) -> bool {
        let now = self.created.elapsed().as_secs();
        self.next_complaint
            .fetch_update(Relaxed, Relaxed, |due| (now >= due).then_some(now + COMPLAINT_INTERVAL_S))
            .is_ok()
    }

    fn plight(&self, wanted: usize, capacity: u64, holders: &str) -> String {
        let Segment { id, size, .. } = self.segment;
        let (limit, remedy) = if capacity < size {
            (format!("{FOLDER} has room for only {capacity} of its {size} bytes"), format!("enlarge {FOLDER}"))
        } else {
            (format!("it has {size} bytes"), "raise --shm-segment-size".into())
        };
        format!("segment {id} has no room for {wanted} bytes: {limit}; held: {holders}; free some messages or {remedy}")
    }
}

//! Making payloads in a member's segment.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::pool::{Entry, Request};
use super::shortage::Shortage;
use super::{block, cache};
use crate::error::{Result, bail};
use crate::message::{self, Payload};
use crate::os::{self, Deadline};
use crate::region::{Mapping, in_steps};
use crate::transport::shmem::layout::GRAIN;
use crate::transport::shmem::record::{self, Reference};
use crate::transport::shmem::session::{Member, Segment};
use crate::transport::{Patience, When};

/// After a received copy found no room, the next ones go to the heap for this many times as long as the search took.
const RESTS_PER_SEARCH: u64 = 100;

pub struct Allocator {
    pub member: Arc<Member>,
    pub(super) segment: Segment,
    pub(super) shortage: Shortage,
    /// In monotonic nanoseconds.
    copies_on_heap_until: AtomicU64,
}

impl Allocator {
    pub fn new(member: Arc<Member>) -> Result<Self> {
        let options = &member.options;
        if let Some(size) = options.segment_size.filter(|size| !(GRAIN..=message::MAX_SIZE as u64).contains(size)) {
            bail!(Config, "--shm-segment-size {size} is outside the range {GRAIN} to {}", message::MAX_SIZE);
        }
        let (segment, is_new) = match options.regions_only {
            true => (Segment::without_room(options.segment_id)?, false),
            false => member.lock()?.open_segment(options.segment_id, options.segment_size)?,
        };
        let applies = |when| segment.size > 0 && (when == When::Always || when == When::OnCreation && is_new);
        if applies(options.zero_segment) || applies(options.lock_segment) {
            member.check_room(&segment, segment.size)?;
            in_steps(0..segment.size, &options.is_leaving, |step| member.back_segment(&segment, step.end))?;
        }
        if applies(options.lock_segment) {
            segment.mapping.lock(&options.is_leaving)?;
        }
        if applies(options.zero_segment) {
            member.lock()?.zero_free_memory(&segment)?;
        }
        Ok(Self { member, segment, shortage: Shortage::default(), copies_on_heap_until: 0.into() })
    }

    /// What the segment can hold, given the room in the file system.
    pub fn capacity(&self) -> u64 {
        self.member.capacity_of(&self.segment)
    }

    pub fn is_in_segment(&self, reference: Reference) -> bool {
        !reference.is_in_region() && reference.space() == self.segment.space
    }

    pub fn allocate(&self, into: &mut Payload, size: usize, alignment: usize, patience: &Patience<'_>) -> Result<()> {
        if self.allocate_at_hand(into, size, alignment) {
            return Ok(());
        }
        self.allocate_slowly(into, size, alignment, patience)
    }

    #[inline(always)]
    pub fn allocate_at_hand(&self, into: &mut Payload, size: usize, alignment: usize) -> bool {
        if alignment as u64 <= GRAIN
            && let Some(entry) = cache::next_block(&self.member, size)
        {
            into.put(self.payload(&self.segment, entry, size, 0));
            return true;
        }
        false
    }

    /// Fills an empty payload with bytes that came in a ring. In a full segment it uses the heap, since receiving may
    /// be what frees the segment.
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
        let start = os::monotonic_ns();
        if start >= self.copies_on_heap_until.load(Relaxed) {
            let patience = Patience { deadline: Deadline::Now, interrupt: None };
            let request = Request { size: bytes.len(), alignment: GRAIN, patience: &patience };
            if let Ok(Some(entry)) = cache::block(&self.member, &self.segment, &request) {
                return self.copy_to_block(into, entry, bytes);
            }
            self.copies_on_heap_until.store(start + (os::monotonic_ns() - start) * RESTS_PER_SEARCH, Relaxed);
        }
        *into = message::on_heap(bytes);
    }

    #[inline(always)]
    fn payload(&self, segment: &Segment, entry: Entry, size: usize, alignment: u64) -> Payload {
        let reference = Reference::root_of(entry.slot, segment.space, false);
        let reference = if alignment > GRAIN { reference.staying_put() } else { reference };
        // SAFETY: the member has claimed the entry, whose block has at least `size` bytes.
        unsafe { block::payload(&self.member, reference, entry.data, size) }
    }

    pub(super) fn try_allocate(&self, segment: &Segment, request: &Request<'_>) -> Result<Option<Payload>> {
        let entry = cache::block(&self.member, segment, request)?;
        Ok(entry.map(|entry| self.payload(segment, entry, request.size, request.alignment)))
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
        let request = Request { size, alignment: GRAIN.max(alignment as u64), patience };
        let at_once = if self.plea_above(size).is_some() { None } else { self.try_allocate(&self.segment, &request)? };
        *into = at_once.map_or_else(|| self.wait_for_memory(&request), Ok)?;
        Ok(())
    }
}

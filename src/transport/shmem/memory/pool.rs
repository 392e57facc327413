//! One thread's slots of one kind, which it claims in turn without a lock.

use std::sync::atomic::Ordering::{Relaxed, Release};

use std::time::Instant;

use super::arena::{Search, Shortfall};
use super::class;
use super::loans::{Lenders, Reach};
use super::thrift::Thrift;
use crate::error::Result;
use crate::os::{self, barrier};
use crate::transport::Patience;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{EXTENTS, GRAIN, GROUP_SLOTS, GroupKind, Holder};
use crate::transport::shmem::session::{Lock, Locked, Member, Segment, slots_in};

/// A pool grows when fewer than one slot in this many is free.
const MISSES_PER_HIT: usize = 4;
/// For each so many bytes of a block, one more miss is better than keeping more of them spare.
const BYTES_PER_MISS: u64 = 128;
/// After a collection, a pool's batches start again from this, so that the many pools of mixed sizes do not hoard.
const FIRST_BATCH_BYTES: u64 = 4096;
/// How far ahead of the hand cache lines are fetched.
const LOOK_AHEAD: usize = 16;
/// A pool up to this size takes new pages without first waiting for a release.
const SMALL_POOL_BYTES: u64 = 32 << 20;
/// The most memory that a pool takes at once, unless one block is larger.
const BATCH_BYTES: u64 = 4 << 20;
/// A segment of this size can spare a little memory for speed.
const PLENTIFUL: u64 = 256 << 20;
/// Blocks from this size on give back what a shrink cuts off.
pub const TRIMMED_FROM: u64 = 4096;

pub struct Request<'a> {
    pub size: usize,
    /// At least a grain.
    pub alignment: u64,
    pub patience: &'a Patience<'a>,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub slot: u32,
    /// What its next holder writes first: the slot's block if it has one, or else its extent.
    pub data: *mut u8,
}

/// Messages mostly come back in the order they left, so the slot at the hand is the likeliest to be free.
#[derive(Default)]
pub struct Pool {
    entries: Vec<Entry>,
    hand: usize,
    hits: usize,
    /// The hits that have been set against misses.
    hits_spent: usize,
    misses: usize,
    further_misses_per_hit: usize,
    pub groups: Vec<u32>,
}

// SAFETY: the pointers are only addresses in shared memory.
unsafe impl Send for Pool {}

impl Pool {
    /// The slot at the hand, if it is free.
    #[inline(always)]
    pub fn next(&mut self, member: &Member) -> Option<Entry> {
        let entry = *self.entries.get(self.hand)?;
        if !member.control.slot(entry.slot).is_wholly(Holder::Free) {
            return None;
        }
        self.hits += 1;
        self.advance();
        // Their last holder was probably on another core.
        if let Some(ahead) = self.entries.get(self.hand + LOOK_AHEAD) {
            os::prefetch_for_write(member.control.slot(ahead.slot));
            os::prefetch_for_write(ahead.data);
        }
        Some(entry)
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.hand = if self.hand + 1 == self.entries.len() { 0 } else { self.hand + 1 };
    }

    /// How often it would have gone round, had it always had its present size.
    fn laps(&self) -> usize {
        self.hits / self.entries.len().max(1)
    }

    /// Goes on round the pool. It gives up after a lap, or sooner if free slots have been rare.
    pub fn search(&mut self, member: &Member) -> Option<Entry> {
        let new_hits = self.hits - std::mem::replace(&mut self.hits_spent, self.hits);
        self.misses = self.misses.saturating_sub(new_hits.saturating_mul(MISSES_PER_HIT + self.further_misses_per_hit));
        while self.misses < self.entries.len() {
            if let Some(entry) = self.next(member) {
                return Some(entry);
            }
            self.misses += 1;
            self.advance();
        }
        self.misses = 0;
        None
    }

    /// A free slot of a kind that has no memory of its own.
    pub fn search_or_grow<'a>(
        &mut self,
        member: &Member,
        kind: GroupKind,
        space: u32,
        lock: impl Lock<'a>,
    ) -> Result<Entry> {
        if let Some(entry) = self.search(member) {
            return Ok(entry);
        }
        let (locked, start) = (lock()?, self.entries.len());
        for _ in 0..(start / GROUP_SLOTS as usize).clamp(2, 4096) {
            match locked.new_group(kind, space) {
                Ok(group) => {
                    self.groups.push(group);
                    let extent = |slot| std::ptr::from_ref(member.control.at(&EXTENTS, slot)).cast_mut().cast();
                    self.entries.extend(slots_in(group).map(|slot| Entry { slot, data: extent(slot) }));
                }
                Err(cause) if self.entries.len() == start => return Err(cause),
                Err(_) => break,
            }
        }
        self.hand = start + 1;
        Ok(self.entries[start])
    }
}

/// Blocks of a round length would all start in the same few sets of the caches and the TLB. Where memory is plentiful,
/// they are made a little longer.
fn staggered(length: u64, alignment: u64, segment: &Segment) -> u64 {
    const PAGE: u64 = 4096;
    match length {
        _ if alignment > GRAIN || segment.size < PLENTIFUL || !length.is_multiple_of(8 * GRAIN) => length,
        _ if length > segment.size / 256 => length,
        _ if length >= 32 * PAGE => length + PAGE + GRAIN,
        _ => length + GRAIN,
    }
}

/// A pool of blocks of one length and alignment, in one segment.
#[derive(Default)]
pub struct BlockPool {
    pub pool: Pool,
    length: u64,
    /// The pool is right for as long as the session's epoch is this.
    epoch: u32,
    /// The blocks added since a collection, if the pool has met one.
    regrown: Option<u64>,
    /// Slots that have no memory.
    bare: Vec<u32>,
    thrift: Thrift,
}

impl BlockPool {
    /// The fast path: the block at the hand, now held by the member.
    #[inline(always)]
    pub fn claim_next(&mut self, member: &Member, size: usize) -> Option<Entry> {
        if size as u64 > self.length {
            return None;
        }
        let entry = self.pool.next(member)?;
        self.claim(member, entry)
    }

    /// The length of its blocks, unless a collection has outdated it.
    pub fn length_in(&self, epoch: u32) -> Option<u64> {
        (self.epoch == epoch).then_some(self.length)
    }

    /// For a smaller size, in whole grains. As after a shrink, the next collection takes the rest of the block.
    pub fn claim_part(&mut self, member: &Member, size: u64) -> Option<Entry> {
        let entry = self.pool.search(member).and_then(|entry| self.claim(member, entry))?;
        if self.length >= TRIMMED_FROM {
            member.control.at(&EXTENTS, entry.slot).detail.store(size, Release);
        }
        Some(entry)
    }

    #[inline(always)]
    fn claim(&self, member: &Member, entry: Entry) -> Option<Entry> {
        let slot = member.control.slot(entry.slot);
        if self.length >= TRIMMED_FROM {
            member.control.at(&EXTENTS, entry.slot).detail.store(0, Relaxed);
        }
        slot.set_holder(member.as_holder());
        crash_point!("allocate.claimed");
        // Pairs with the heavy fence in `Locked::collect`.
        barrier::light();
        if member.epoch() == self.epoch {
            return Some(entry);
        }
        slot.set_holder(Holder::Free);
        None
    }

    /// A block held by the member, or `None` if the segment is full. It waits only for a release that is about to come.
    pub fn claim_or_grow(
        &mut self,
        member: &Member,
        segment: &Segment,
        request: &Request<'_>,
        lenders: &mut Lenders<'_>,
    ) -> Result<Option<Entry>> {
        if (request.size as u64) <= self.length {
            let Self { pool, thrift, .. } = self;
            let found = pool.search(member).or_else(|| {
                (!pool.entries.is_empty()).then(|| thrift.await_release(pool.laps(), || pool.search(member)))?
            });
            if let Some(entry) = found.and_then(|entry| self.claim(member, entry)) {
                return Ok(Some(entry));
            }
        }
        let (start, mut has_backed) = (Instant::now(), false);
        let entry = self.claim_from_arena(member, segment, request, lenders, &mut has_backed)?;
        let is_ample = self.pool.entries.len() as u64 * self.length >= SMALL_POOL_BYTES;
        let was_dear = entry.is_none() || has_backed && is_ample;
        self.thrift.note_trip(was_dear.then(|| start.elapsed()), self.pool.laps());
        Ok(entry)
    }

    fn claim_from_arena(
        &mut self,
        member: &Member,
        segment: &Segment,
        request: &Request<'_>,
        lenders: &mut Lenders<'_>,
        has_backed: &mut bool,
    ) -> Result<Option<Entry>> {
        let Request { size, alignment, patience } = *request;
        let exact = (size as u64).next_multiple_of(GRAIN);
        if let Some(entry) = lenders.lend(member, segment, exact, Reach::Near) {
            return Ok(Some(entry));
        }
        // Blocks fit the first size exactly, as most streams have one. They are rounded up once sizes vary.
        let mut length = match self.length {
            0 => staggered(exact, alignment, segment),
            length if exact <= length => length,
            _ => class::limit_of(class::class_of(size)).min(segment.size).max(exact),
        };
        let mut may_back = true;
        let arena_state = || (member.epoch(), member.arena(segment.space).carved.load(Relaxed));
        // While the arena stays like this, another collection would find little.
        let mut collected = None;
        loop {
            let locked = member.lock_patiently(patience)?;
            if length != self.length || self.epoch != member.epoch() {
                self.length = length;
                self.revise(&locked, segment);
                if let Some(entry) = self.pool.search(member) {
                    return Ok(self.claim(member, entry));
                }
            }
            let mut outcome = self.grow(&locked, segment, alignment, Search::Quick)?;
            let may_go_on =
                |outcome: &Result<_, _>| outcome.is_ok() || may_back && matches!(outcome, Err(Shortfall::Unbacked(_)));
            if !may_go_on(&outcome)
                && let Some(entry) = lenders.lend(member, segment, exact, Reach::Far)
            {
                return Ok(Some(entry));
            }
            // New pages are cheaper than a collection, up to a point.
            if collected != Some(arena_state())
                && (!may_go_on(&outcome) || outcome.is_err() && locked.is_collection_due(segment))
            {
                locked.collect(Some(segment.space));
                self.revise(&locked, segment);
                outcome = self.grow(&locked, segment, alignment, Search::Quick)?;
            }
            if !may_go_on(&outcome) {
                outcome = self.grow(&locked, segment, alignment, Search::Thorough)?;
            }
            match outcome {
                Ok(entry) => return Ok(self.claim(member, entry)),
                Err(Shortfall::Unbacked(end)) if may_back => {
                    drop(locked);
                    *has_backed = true;
                    let wanted = end + (self.batch(segment) - 1) * length;
                    may_back = member.back_sparingly(segment, end, wanted);
                }
                // The last resort: without the rounding.
                Err(_) if exact < length => (length, may_back, collected) = (exact, true, Some(arena_state())),
                Err(_) => return Ok(None),
            }
        }
    }

    fn batch(&self, segment: &Segment) -> u64 {
        let wanted = match self.regrown {
            None => (self.pool.entries.len() as u64).max(2 * u64::from(GROUP_SLOTS)),
            Some(regrown) => (regrown / 8).max(FIRST_BATCH_BYTES / self.length),
        };
        wanted.min(BATCH_BYTES.min(segment.size / 16) / self.length).max(1)
    }

    /// Adds a batch of blocks, and returns the first.
    fn grow(
        &mut self,
        locked: &Locked<'_>,
        segment: &Segment,
        alignment: u64,
        search: Search,
    ) -> Result<Result<Entry, Shortfall>> {
        let start = self.pool.entries.len();
        let first = self.add_block(locked, segment, alignment, search)?;
        if first.is_ok() {
            for _ in 1..self.batch(segment) {
                let Ok(Ok(_)) = self.add_block(locked, segment, alignment, search) else { break };
            }
            self.regrown = self.regrown.map(|before| before + (self.pool.entries.len() - start) as u64);
            self.pool.hand = start;
            self.pool.advance();
        }
        Ok(first)
    }

    fn add_block(
        &mut self,
        locked: &Locked<'_>,
        segment: &Segment,
        alignment: u64,
        search: Search,
    ) -> Result<Result<Entry, Shortfall>> {
        if self.bare.is_empty() {
            let group = locked.new_group(GroupKind::SegmentBlocks, 0)?;
            self.pool.groups.push(group);
            self.bare.extend(slots_in(group).rev());
        }
        Ok(locked.carve(segment, self.length, alignment, search).map(|offset| {
            let slot = self.bare.pop().expect("a group was just added");
            crash_point!("allocate.carved");
            let extent = locked.control.at(&EXTENTS, slot);
            extent.offset.store(offset, Relaxed);
            extent.of.store(segment.space, Relaxed);
            extent.detail.store(0, Relaxed);
            extent.length.store(self.length, Release);
            let entry = Entry { slot, data: segment.mapping.base().wrapping_add(offset as usize) };
            self.pool.entries.push(entry);
            entry
        }))
    }

    /// Finds out which slots still have a block of the pool's length, after a collection or a change of length.
    fn revise(&mut self, locked: &Locked<'_>, segment: &Segment) {
        let extent = |slot: u32| locked.control.at(&EXTENTS, slot);
        let Pool { entries, groups, .. } = &mut self.pool;
        if self.epoch != locked.epoch() && !groups.is_empty() {
            self.regrown = Some(0);
        }
        entries.clear();
        self.bare.clear();
        groups.retain(|&group| {
            let known = entries.len();
            entries.extend(slots_in(group).filter(|&slot| extent(slot).length.load(Relaxed) == self.length).map(
                |slot| Entry {
                    slot,
                    data: segment.mapping.base().wrapping_add(extent(slot).offset.load(Relaxed) as usize),
                },
            ));
            if entries.len() == known {
                locked.abandon_group(group);
            } else {
                self.bare.extend(slots_in(group).filter(|&slot| extent(slot).length.load(Relaxed) == 0));
            }
            entries.len() > known
        });
        self.bare.reverse();
        (self.pool.hand, self.pool.misses) = (0, 0);
        self.pool.further_misses_per_hit = (self.length / BYTES_PER_MISS) as usize;
        self.epoch = locked.epoch();
    }
}

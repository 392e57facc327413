//! The free memory of a segment, under the session lock.
//!
//! Nothing is ever freed into it. A *collection* derives it anew from the blocks that are still referenced, so the
//! code that repairs a session after a death is the code that runs every day.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::error::{Context, Result, bail};
use crate::os::barrier;
use crate::region::back;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{Arena, BINS, EXTENTS, GAPS, GRAIN, GroupKind, Holder, SPACES};
use crate::transport::shmem::session::{FOLDER, Locked, Member, Segment};

/// A segment gets its pages at least so many bytes at a time.
const BACKING_STEP: u64 = 256 << 10;
/// Left free in the file system, so that a full segment does not keep rings and slots from growing.
const FILE_SYSTEM_RESERVE: u64 = 2 << 20;
/// Up to this much, taking new pages is better than looking for released ones.
const COLLECTION_THRESHOLD: u64 = 32 << 20;

pub enum Shortfall {
    /// The block would fit once the file has pages up to this offset.
    Unbacked(u64),
    Full,
}

/// Four bins for each doubling.
fn bin_of(length: u64) -> usize {
    let log = length.ilog2();
    (log * 4 + (length >> (log - 2)) as u32 % 4) as usize - 4 * GRAIN.ilog2() as usize
}

const _: () = assert!(BINS > 4 * (crate::message::MAX_SIZE.ilog2() + 1 - GRAIN.ilog2()) as usize);

impl Member {
    fn arena(&self, space: u32) -> &Arena {
        &self.control.at(&SPACES, space).arena.0
    }

    /// The most that the segment could hold, given the room in the file system.
    pub(super) fn capacity_of(&self, segment: &Segment) -> u64 {
        let room = rustix::fs::fstatvfs(&segment.file).ok().filter(|it| it.f_blocks > 0);
        let room = room.map_or(u64::MAX, |it| (it.f_bavail * it.f_frsize).saturating_sub(FILE_SYSTEM_RESERVE));
        segment.size.min(self.arena(segment.space).backed.load(Acquire).saturating_add(room))
    }

    /// Gives the segment pages up to `needed`, and up to `wanted` if it can. It is slow, so it takes no lock.
    pub fn back_segment(&self, segment: &Segment, needed: u64, wanted: u64) -> Result<()> {
        let backed = &self.arena(segment.space).backed;
        let (start, capacity) = (backed.load(Acquire), self.capacity_of(segment));
        if needed > capacity {
            bail!(
                NoMemory,
                "{FOLDER} has room for only {capacity} of the {} bytes of segment {}",
                segment.size,
                segment.id
            );
        }
        let end = wanted.max(needed).next_multiple_of(BACKING_STEP).min(capacity);
        back(&segment.file, start, end.saturating_sub(start))
            .context(format_args!("grow segment {} in {FOLDER}", segment.id))?;
        backed.fetch_max(end, Release);
        Ok(())
    }
}

impl Locked<'_> {
    /// Finds the offset of a new block. It is lost to the next collection unless the caller puts it in a slot.
    pub(super) fn carve(&self, segment: &Segment, length: u64, alignment: u64) -> Result<u64, Shortfall> {
        let arena = self.arena(segment.space);
        let offset = match self.carve_from_gap(arena, length, alignment) {
            Some(offset) => offset,
            None => {
                let offset = arena.top.load(Relaxed).next_multiple_of(alignment);
                match offset + length {
                    end if end > segment.size => return Err(Shortfall::Full),
                    end if end > arena.backed.load(Acquire) => return Err(Shortfall::Unbacked(end)),
                    end => arena.top.store(end, Relaxed),
                }
                offset
            }
        };
        arena.carved.store(arena.carved.load(Relaxed) + length, Relaxed);
        Ok(offset)
    }

    fn carve_from_gap(&self, arena: &Arena, length: u64, alignment: u64) -> Option<u64> {
        for bin in arena.bins.get(bin_of(length)..)? {
            let mut link = bin;
            while let Some(index) = link.load(Relaxed).checked_sub(1) {
                let gap = self.control.at(&GAPS, index);
                let (start, end) = (gap.offset.load(Relaxed), gap.offset.load(Relaxed) + gap.length.load(Relaxed));
                let offset = start.next_multiple_of(alignment);
                if offset + length <= end {
                    link.store(gap.next.load(Relaxed), Relaxed);
                    self.add_gap(arena, index, offset + length, end);
                    return Some(offset);
                }
                link = &gap.next;
            }
        }
        None
    }

    fn add_gap(&self, arena: &Arena, index: u32, start: u64, end: u64) {
        if start < end {
            let (gap, bin) = (self.control.at(&GAPS, index), &arena.bins[bin_of(end - start)]);
            gap.offset.store(start, Relaxed);
            gap.length.store(end - start, Relaxed);
            gap.next.store(bin.swap(index + 1, Relaxed), Relaxed);
        }
    }

    /// Whether so much was handed out since the last collection that another should come before new pages.
    pub(super) fn is_collection_due(&self, segment: &Segment) -> bool {
        let arena = self.arena(segment.space);
        arena.carved.load(Relaxed) > COLLECTION_THRESHOLD.max(arena.backed.load(Relaxed) / 2)
    }

    /// Takes all unreferenced memory of a segment back from the threads' pools, without their help.
    pub fn collect(&self, space: u32) {
        self.control.header().watched.0.epoch.fetch_add(1, SeqCst);
        // Pairs with the light fence in `Pool::claim`: a claim is seen here, or else sees the new epoch and is undone.
        barrier::heavy();
        crash_point!("repair.epoch");
        let mut live = Vec::new();
        for (index, slot) in self.control.slots_of(GroupKind::SegmentBlocks) {
            let extent = self.control.at(&EXTENTS, index);
            if extent.length.load(Relaxed) == 0 || extent.of.load(Relaxed) != space {
                continue;
            }
            if slot.is_wholly(Holder::Free) {
                extent.length.store(0, Relaxed);
                continue;
            }
            let length = extent.needed();
            extent.length.store(length, Relaxed);
            live.push((extent.offset.load(Relaxed), length, index));
        }
        live.sort();
        let arena = self.arena(space);
        arena.bins.iter().for_each(|bin| bin.store(0, Relaxed));
        crash_point!("repair.gaps");
        // From the top down, so that the lowest gap of each bin is used first.
        for (at, &(offset, _, index)) in live.iter().enumerate().rev() {
            self.add_gap(arena, index, live[..at].last().map_or(0, |&(offset, length, _)| offset + length), offset);
        }
        arena.top.store(live.last().map_or(0, |&(offset, length, _)| offset + length), Relaxed);
        arena.carved.store(0, Relaxed);
        self.free_abandoned_groups();
    }

    /// Zeroes all that no message refers to. The whole segment must have its pages.
    pub fn zero_free_memory(&self, segment: &Segment) {
        self.collect(segment.space);
        let arena = self.arena(segment.space);
        // SAFETY: the range is inside the segment, and free while the lock is held.
        let zero = |offset: u64, length: u64| unsafe {
            segment.mapping.base().add(offset as usize).write_bytes(0, length as usize)
        };
        for bin in &arena.bins {
            let mut link = bin;
            while let Some(gap) = link.load(Relaxed).checked_sub(1).map(|index| self.control.at(&GAPS, index)) {
                zero(gap.offset.load(Relaxed), gap.length.load(Relaxed));
                link = &gap.next;
            }
        }
        zero(arena.top.load(Relaxed), segment.size - arena.top.load(Relaxed));
    }
}

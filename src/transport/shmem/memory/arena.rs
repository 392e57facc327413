//! The free memory of a segment, under the session lock.
//!
//! Nothing is ever freed into it. A *collection* derives it anew from the blocks that are still referenced, so the
//! code that repairs a session after a death is the code that runs every day.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::error::{Context, Result, bail};
use crate::os::barrier;
use crate::region::back;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{
    Arena, BINS, EXTENTS, GAPS, GRAIN, GroupKind, Holder, MAX_SLOTS, SPACES, SpaceState,
};
use crate::transport::shmem::session::{FOLDER, Locked, Member, Segment};

/// A segment gets its pages at least so many bytes at a time.
const BACKING_STEP: u64 = 256 << 10;
/// Left free in the file system, so that a full segment does not keep rings and slots from growing.
const CONTROL_ROOM: u64 = 2 << 20;
/// Up to this much, taking new pages is better than looking for released ones.
const COLLECTION_THRESHOLD: u64 = 32 << 20;

/// How many gaps of each bin to try.
#[derive(Clone, Copy)]
pub enum Search {
    Quick = 48,
    Thorough = MAX_SLOTS as isize,
}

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
const _: () = assert!(crate::message::MAX_SIZE.ilog2() + MAX_SLOTS.ilog2() <= u64::BITS);

impl Member {
    /// Each collection raises it.
    #[inline(always)]
    pub(super) fn epoch(&self) -> u32 {
        self.control.header().watched.0.epoch.load(Relaxed)
    }

    pub(super) fn arena(&self, space: u32) -> &Arena {
        &self.control.at(&SPACES, space).arena.0
    }

    /// The most that the segment could hold, given the room in the file system.
    pub(super) fn capacity_of(&self, segment: &Segment) -> u64 {
        self.capacities_of(segment).0
    }

    /// With and without the reserve. There is one only if the file system is too small for the segment.
    fn capacities_of(&self, segment: &Segment) -> (u64, u64) {
        let backed = self.arena(segment.space).backed.load(Acquire);
        match rustix::fs::fstatvfs(&segment.file).ok().filter(|it| it.f_blocks > 0) {
            Some(system)
                if backed + (system.f_bavail * system.f_frsize).saturating_sub(CONTROL_ROOM) < segment.size =>
            {
                let room = (system.f_bavail * system.f_frsize).saturating_sub(CONTROL_ROOM);
                (backed + room, backed + room - room.min((system.f_blocks * system.f_frsize).min(segment.size) / 4))
            }
            _ => (segment.size, segment.size),
        }
    }

    /// Gives the segment pages up to `needed`, and up to `wanted` if it can, without touching the reserve.
    pub(super) fn back_sparingly(&self, segment: &Segment, needed: u64, wanted: u64) -> bool {
        let (_, allowed) = self.capacities_of(segment);
        needed <= allowed && self.back_segment(segment, wanted.next_multiple_of(BACKING_STEP).min(allowed)).is_ok()
    }

    /// If only the reserve stands in the way, gives the segment pages for that many more bytes.
    pub(super) fn back_from_reserve(&self, segment: &Segment, bytes: u64) {
        let (capacity, sparing) = self.capacities_of(segment);
        let end = self.arena(segment.space).top.load(Relaxed) + bytes;
        if end > sparing && end - GRAIN <= capacity {
            // A failure shows when the block is looked for.
            let _ = self.back_segment(segment, end.next_multiple_of(BACKING_STEP).min(capacity));
        }
    }

    /// Gives the segment pages up to `end`. It is slow, so it takes no lock.
    pub fn back_segment(&self, segment: &Segment, end: u64) -> Result<()> {
        let backed = &self.arena(segment.space).backed;
        let start = backed.load(Acquire);
        self.check_room(segment, end)?;
        back(&segment.file, start, end.saturating_sub(start))
            .context(format_args!("grow segment {} in {FOLDER}", segment.id))?;
        backed.fetch_max(end, Release);
        Ok(())
    }

    pub fn check_room(&self, segment: &Segment, end: u64) -> Result<()> {
        let capacity = self.capacity_of(segment);
        if end > capacity {
            bail!(
                NoMemory,
                "{FOLDER} has room for only {capacity} of the {} bytes of segment {}",
                segment.size,
                segment.id
            );
        }
        Ok(())
    }
}

impl Locked<'_> {
    /// Finds the offset of a new block. It is lost to the next collection unless the caller puts it in a slot.
    pub(super) fn carve(
        &self,
        segment: &Segment,
        length: u64,
        alignment: u64,
        search: Search,
    ) -> Result<u64, Shortfall> {
        let arena = self.arena(segment.space);
        let offset = match self.carve_from_gap(arena, length, alignment, search) {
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

    /// From the shortest gap that fits among the first of a bin, which keeps the long ones for long blocks.
    fn carve_from_gap(&self, arena: &Arena, length: u64, alignment: u64, search: Search) -> Option<u64> {
        for bin in arena.bins.get(bin_of(length)..)? {
            let (mut link, mut best, mut least_spare) = (bin, None, u64::MAX);
            for tries in 0..search as u32 {
                let is_content = least_spare == 0 || best.is_some() && tries >= Search::Quick as u32;
                let Some(index) = link.load(Relaxed).checked_sub(1).filter(|_| !is_content) else { break };
                let gap = self.control.at(&GAPS, index);
                let (start, end) = (gap.offset.load(Relaxed), gap.offset.load(Relaxed) + gap.length.load(Relaxed));
                let offset = start.next_multiple_of(alignment);
                if offset + length <= end && end - start - length < least_spare {
                    (best, least_spare) = (Some((link, index, offset, end)), end - start - length);
                }
                link = &gap.next;
            }
            if let Some((link, index, offset, end)) = best {
                link.store(self.control.at(&GAPS, index).next.load(Relaxed), Relaxed);
                self.add_gap(arena, index, offset + length, end);
                return Some(offset);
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

    /// Takes all unreferenced memory of a segment, if one is named, back from the threads' pools, without their help.
    ///
    /// The gaps of all segments are derived anew, since they share one table.
    pub fn collect(&self, from: Option<u32>) {
        self.control.header().watched.0.epoch.fetch_add(1, SeqCst);
        // Pairs with the light fence in `Pool::claim`: a claim is seen here, or else sees the new epoch and is undone.
        barrier::heavy();
        crash_point!("repair.epoch");
        // For each space, the offsets of its blocks with their slots in the low bits. Plain numbers sort fastest.
        let mut live = vec![Vec::new(); self.control.count(&SPACES) as usize];
        for (index, slot) in self.control.slots_of(GroupKind::SegmentBlocks) {
            let extent = self.control.at(&EXTENTS, index);
            let space = extent.of.load(Relaxed);
            if from == Some(space) {
                extent.length.store(if slot.is_wholly(Holder::Free) { 0 } else { extent.needed() }, Relaxed);
            }
            if let Some(blocks) = live.get_mut(space as usize).filter(|_| extent.length.load(Relaxed) > 0) {
                blocks.push(extent.offset.load(Relaxed) * u64::from(MAX_SLOTS) + u64::from(index));
            }
        }
        for (space, record) in self.control.all(&SPACES).filter(|(_, space)| space.state.is(SpaceState::Segment)) {
            let arena = &record.arena.0;
            arena.bins.iter().for_each(|bin| bin.store(0, Relaxed));
            crash_point!("repair.gaps");
            let blocks = &mut live[space as usize];
            blocks.sort_unstable();
            let parts = |block: u64| (block / u64::from(MAX_SLOTS), (block % u64::from(MAX_SLOTS)) as u32);
            let end_of = |blocks: &[u64]| {
                let last = blocks.last().map(|&block| parts(block));
                last.map_or(0, |(offset, index)| offset + self.control.at(&EXTENTS, index).length.load(Relaxed))
            };
            // From the top down, so that the lowest gap of each bin is used first.
            for (at, (offset, index)) in blocks.iter().map(|&block| parts(block)).enumerate().rev() {
                self.add_gap(arena, index, end_of(&blocks[..at]), offset);
            }
            arena.top.store(end_of(blocks), Relaxed);
            if from == Some(space) {
                arena.carved.store(0, Relaxed);
            }
        }
        self.free_abandoned_groups();
    }

    /// Zeroes all that no message refers to. The whole segment must have its pages.
    pub fn zero_free_memory(&self, segment: &Segment) -> Result<()> {
        self.collect(Some(segment.space));
        let arena = self.arena(segment.space);
        // What is free stays so while the lock is held.
        let zero = |offset: u64, length: u64| segment.mapping.zero(offset..offset + length, &self.options.is_leaving);
        for bin in &arena.bins {
            let mut link = bin;
            while let Some(gap) = link.load(Relaxed).checked_sub(1).map(|index| self.control.at(&GAPS, index)) {
                zero(gap.offset.load(Relaxed), gap.length.load(Relaxed))?;
                link = &gap.next;
            }
        }
        zero(arena.top.load(Relaxed), segment.size - arena.top.load(Relaxed))
    }
}

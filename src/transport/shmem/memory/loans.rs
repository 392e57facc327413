//! A pool that has run out may use a free block of a larger class of its thread.
//!
//! Mixed sizes then need far fewer spare blocks, and a segment that is nearly full far fewer collections.

use super::pool::{BlockPool, Entry};
use crate::transport::shmem::session::{Member, Segment};

/// Between two collections, a thread's loans waste at most this share of the segment.
const MOST_WASTE: u64 = 64;

/// How many classes up to look.
#[derive(Clone, Copy)]
pub enum Reach {
    /// In place of a new block.
    Near = 1,
    /// In place of a collection.
    Far = 16,
}

/// The bytes that one thread's loans have had to spare, since the collection that began an epoch.
#[derive(Default)]
pub struct Waste {
    epoch: u32,
    bytes: u64,
}

pub struct Lenders<'a> {
    /// Of the next classes, in order.
    pub pools: &'a mut [BlockPool],
    pub waste: &'a mut Waste,
}

impl Lenders<'_> {
    /// A block held by the member.
    pub fn lend(&mut self, member: &Member, segment: &Segment, size: u64, reach: Reach) -> Option<Entry> {
        let epoch = member.epoch();
        if self.waste.epoch != epoch {
            *self.waste = Waste { epoch, bytes: 0 };
        }
        self.pools.iter_mut().take(reach as usize).find_map(|pool| {
            let wasted = self.waste.bytes + pool.length_in(epoch)?.checked_sub(size)?;
            let entry = (wasted <= segment.size / MOST_WASTE).then(|| pool.claim_part(member, size))??;
            self.waste.bytes = wasted;
            Some(entry)
        })
    }
}

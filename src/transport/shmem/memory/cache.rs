//! Each thread's pools, for each member that it has used.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::class::class_of;
use super::lent::RegionSlots;
use super::loans::{Lenders, Waste};
use super::pool::{BlockPool, Entry, Pool, Request};
use crate::error::Result;
use crate::os;
use crate::os::fork::Lineage;
use crate::transport::shmem::layout::{GRAIN, GroupKind};
use crate::transport::shmem::session::{Lock, Member, Segment};

thread_local! {
    #[expect(clippy::vec_box, reason = "`AT_HAND` points into a box")]
    static CACHES: RefCell<Vec<Box<Cache>>> = const { RefCell::new(Vec::new()) };
    /// The cache that was used last, and its key, unless it is in use. Without a destructor, this is quick to reach.
    static AT_HAND: Cell<(u64, *mut Cache)> = const { Cell::new(NONE) };
}

const NONE: (u64, *mut Cache) = (0, std::ptr::null_mut());

struct Cache {
    key: u64,
    member: Weak<Member>,
    lineage: Lineage,
    /// By size class, in the member's own segment.
    blocks: Vec<BlockPool>,
    waste: Waste,
    /// By space, alignment and size class.
    unusual_blocks: HashMap<(u32, u64, usize), BlockPool>,
    copies: Pool,
    regions: Vec<(Weak<RegionSlots>, Pool)>,
}

/// `work` must not call back into this module.
#[inline(always)]
fn if_at_hand<T>(member: &Member, work: impl FnOnce(&mut Cache) -> Option<T>) -> Option<T> {
    let (key, cache) = AT_HAND.get();
    // SAFETY: the pointer is cleared while `with_cache` runs, and when any cache is dropped.
    if key == member.key { work(unsafe { &mut *cache }) } else { None }
}

#[inline(never)]
fn with_cache<T>(member: &Member, mut work: impl FnMut(&mut Cache) -> T) -> T {
    AT_HAND.set(NONE);
    let found = CACHES.try_with(|caches| {
        let mut caches = caches.try_borrow_mut().ok()?;
        let at = caches.iter().position(|cache| cache.key == member.key).unwrap_or_else(|| {
            caches.retain(|cache| cache.member.strong_count() > 0);
            caches.push(Box::new(Cache::new(member)));
            caches.len() - 1
        });
        let outcome = work(&mut caches[at]);
        AT_HAND.set((member.key, &raw mut *caches[at]));
        Some(outcome)
    });
    // The thread is exiting, or the host's log sink has called back in.
    found.ok().flatten().unwrap_or_else(|| work(&mut Cache::new(member)))
}

/// The fast path of an allocation in the member's own segment.
#[inline(always)]
pub fn next_block(member: &Member, size: usize) -> Option<Entry> {
    if_at_hand(
        member,
        #[inline(always)]
        |cache| cache.blocks.get_mut(class_of(size))?.claim_next(member, size),
    )
}

/// A block held by the member, or `None` if the segment is full.
pub fn block(member: &Member, segment: &Segment, request: &Request<'_>) -> Result<Option<Entry>> {
    let (class, alignment) = (class_of(request.size), request.alignment);
    with_cache(member, |cache| {
        let (pool, larger) = if alignment == GRAIN && segment.id == member.options.segment_id {
            cache.blocks.resize_with(cache.blocks.len().max(class + 1), BlockPool::default);
            cache.blocks[class..].split_first_mut().expect("the class has a pool")
        } else {
            (cache.unusual_blocks.entry((segment.space, alignment, class)).or_default(), &mut [][..])
        };
        pool.claim_or_grow(member, segment, request, &mut Lenders { pools: larger, waste: &mut cache.waste })
    })
}

/// A free slot for a copy, which `take` gives a holder while the pool still has it.
#[inline(always)]
pub fn copy_slot<'a>(member: &Member, lock: impl Lock<'a>, take: impl Fn(u32) -> Result<()>) -> Result<u32> {
    let take = |entry: Entry| take(entry.slot).map(|()| entry.slot);
    match if_at_hand(member, |cache| cache.copies.next(member)) {
        Some(entry) => take(entry),
        None => {
            with_cache(member, |cache| cache.copies.search_or_grow(member, GroupKind::Copies, 0, lock).and_then(take))
        }
    }
}

/// A slot for a block of a region, held by the member.
#[inline(always)]
pub fn region_slot(member: &Member, space: u32, slots: &Arc<RegionSlots>) -> Result<u32> {
    let hold = |entry: Entry| {
        member.control.slot(entry.slot).set_holder(member.as_holder());
        slots.note_lent(entry.slot);
        entry.slot
    };
    let position = |cache: &Cache| cache.regions.iter().position(|(region, _)| region.as_ptr() == Arc::as_ptr(slots));
    if let Some(entry) = if_at_hand(member, |cache| position(cache).and_then(|at| cache.regions[at].1.next(member))) {
        return Ok(hold(entry));
    }
    with_cache(member, |cache| {
        let at = position(cache).unwrap_or_else(|| {
            cache.regions.retain(|(region, _)| region.strong_count() > 0);
            cache.regions.push((Arc::downgrade(slots), os::lock(&slots.idle).pop().unwrap_or_default()));
            cache.regions.len() - 1
        });
        let pool = &mut cache.regions[at].1;
        let entry = pool.search_or_grow(member, GroupKind::RegionBlocks, space, || member.lock())?;
        if !pool.groups.is_empty() {
            slots.add_groups(pool.groups.drain(..));
        }
        Ok(hold(entry))
    })
}

impl Cache {
    fn new(member: &Member) -> Self {
        Self {
            key: member.key,
            member: member.weak.clone(),
            lineage: member.lineage,
            blocks: Vec::new(),
            waste: Waste::default(),
            unusual_blocks: HashMap::new(),
            copies: Pool::default(),
            regions: Vec::new(),
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        AT_HAND.set(NONE);
        let Some(member) = self.member.upgrade().filter(|_| !self.lineage.is_inherited()) else { return };
        for (region, pool) in self.regions.drain(..) {
            if let Some(region) = region.upgrade() {
                os::lock(&region.idle).push(pool);
            }
        }
        let pools = self.blocks.iter().chain(self.unusual_blocks.values()).map(|blocks| &blocks.pool);
        let groups: Vec<u32> = pools.chain([&self.copies]).flat_map(|pool| &pool.groups).copied().collect();
        member.tidy(move |locked| groups.into_iter().for_each(|group| locked.abandon_group(group)));
    }
}

//! The slots that a region's owner has lent blocks in, from all threads.
//!
//! A region keeps the slots of its largest burst. So that a search for returned blocks need not pass over them all,
//! they are kept by *page*, and only pages in which a block was lent since they were last seen empty are searched.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::pool::Pool;
use crate::os;
use crate::transport::shmem::layout::{GROUP_SLOTS, Holder, MAX_SLOTS};
use crate::transport::shmem::session::{Control, slots_in};

const PAGE_SLOTS: u32 = 2048;
const PAGES: usize = (MAX_SLOTS / PAGE_SLOTS) as usize;

pub struct RegionSlots {
    /// By page.
    groups: Mutex<BTreeMap<usize, Vec<u32>>>,
    is_busy: [AtomicBool; PAGES],
    /// Left by threads that have ended.
    pub(super) idle: Mutex<Vec<Pool>>,
}

impl Default for RegionSlots {
    fn default() -> Self {
        Self { groups: Mutex::default(), is_busy: [const { AtomicBool::new(false) }; _], idle: Mutex::default() }
    }
}

#[inline(always)]
fn page_of(slot: u32) -> usize {
    (slot / PAGE_SLOTS) as usize % PAGES
}

impl RegionSlots {
    pub fn add_groups(&self, new: impl IntoIterator<Item = u32>) {
        let mut groups = os::lock(&self.groups);
        new.into_iter().for_each(|group| groups.entry(page_of(group * GROUP_SLOTS)).or_default().push(group));
    }

    pub fn take_groups(&self) -> Vec<u32> {
        std::mem::take(&mut *os::lock(&self.groups)).into_values().flatten().collect()
    }

    /// After the slot has got its holder.
    #[inline(always)]
    pub fn note_lent(&self, slot: u32) {
        // Pairs with the swap in `forget_empty_pages`: that sees the holder, or else this store comes after it.
        self.is_busy[page_of(slot)].store(true, Release);
    }

    /// Visits at least the slots that are not free.
    pub fn for_each(&self, mut visit: impl FnMut(u32)) {
        for (_, groups) in os::lock(&self.groups).iter().filter(|&(&page, _)| self.is_busy[page].load(Acquire)) {
            groups.iter().flat_map(|&group| slots_in(group)).for_each(&mut visit);
        }
    }

    /// Only for the thread that calls `for_each`.
    pub fn forget_empty_pages(&self, control: &Control) {
        for (&page, groups) in os::lock(&self.groups).iter() {
            let (is_busy, slots) = (&self.is_busy[page], || groups.iter().flat_map(|&group| slots_in(group)));
            if is_busy.load(Acquire)
                && is_busy.swap(false, AcqRel)
                && slots().any(|slot| control.slot(slot).holder() != Holder::Free)
            {
                is_busy.store(true, Release);
            }
        }
    }
}

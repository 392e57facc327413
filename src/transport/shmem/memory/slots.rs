//! Changes to the slot table that need the session lock.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::error::Result;
use crate::os::barrier;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{EXTENTS, GROUPS, GroupKind, Holder, SLOTS};
use crate::transport::shmem::session::{Locked, slots_in};

/// Groups that may pile up, beyond twice those in use, before the abandoned ones are looked for.
const SLACK_GROUPS: u32 = 1024;

impl Locked<'_> {
    /// A group of free slots, at home in this member.
    pub fn new_group(&self, kind: GroupKind, space: u32) -> Result<u32> {
        let state = self.control.lock_state();
        if state.first_free_group.load(Relaxed) > 2 * state.groups_after_collection.load(Relaxed) + SLACK_GROUPS {
            self.free_abandoned_groups();
        }
        let find = || {
            let start = state.first_free_group.load(Relaxed);
            self.find_free(&GROUPS, start, "groups of 8 messages that exist at once", |group| {
                group.kind.is(GroupKind::Free)
            })
        };
        let index = find().or_else(|_| {
            self.free_abandoned_groups();
            find()
        })?;
        for slot in slots_in(index) {
            self.control.at(&EXTENTS, slot).length.store(0, Relaxed);
            self.control.slot(slot).set_holder(Holder::Free);
        }
        let group = self.control.at(&GROUPS, index);
        group.home.store(self.index + 1, Relaxed);
        group.space.store(space, Relaxed);
        crash_point!("allocate.group");
        group.kind.set(kind);
        state.first_free_group.store(index + 1, Relaxed);
        Ok(index)
    }

    /// None of its slots may be referenced. Their memory is found again by the next collection.
    pub fn free_group(&self, group: u32) {
        self.control.lock_state().first_free_group.fetch_min(group, Relaxed);
        self.control.at(&GROUPS, group).kind.set(GroupKind::Free);
    }

    /// No thread will claim the group's slots again.
    pub fn abandon_group(&self, group: u32) {
        self.control.at(&GROUPS, group).home.store(0, Release);
    }

    pub fn disown_groups(&self, is_gone: impl Fn(u32) -> bool) {
        for (index, group) in self.control.all(&GROUPS) {
            if group.home.load(Relaxed).checked_sub(1).is_some_and(&is_gone) {
                self.abandon_group(index);
            }
        }
    }

    pub(super) fn free_abandoned_groups(&self) {
        let mut in_use = 0;
        for (index, group) in self.control.all(&GROUPS) {
            if group.kind.is(GroupKind::Free)
                || group.home.load(Relaxed) == 0
                    && slots_in(index).all(|slot| self.control.slot(slot).is_unreferenced())
            {
                self.free_group(index);
            } else {
                in_use += 1;
            }
        }
        self.control.lock_state().groups_after_collection.store(in_use, Relaxed);
    }

    /// Releases a slot for a holder that no longer can.
    pub fn release_slot(&self, index: u32) {
        let (slot, kind) = (self.control.slot(index), &self.control.at(&GROUPS, index / SLOTS.per_count).kind);
        if !kind.is(GroupKind::Copies) {
            return slot.set_holder(if kind.is(GroupKind::RegionBlocks) { Holder::Returned } else { Holder::Free });
        }
        let root = self.control.slot(self.control.at(&EXTENTS, index).of.load(Relaxed));
        let was_counted = !matches!(slot.holder(), Holder::Counting(_));
        if !was_counted {
            self.control.lock_state().needs_recount.store(true, Release);
        }
        // The count is never below the truth, so a death between these two steps only delays the block's release.
        slot.set_holder(Holder::Free);
        if was_counted {
            crash_point!("repair.copy-released");
            root.copies.fetch_sub(1, Release);
        }
    }

    pub fn release_slots(&self, is_gone: impl Fn(Holder) -> bool) {
        for (index, _) in self.control.all(&SLOTS).filter(|(_, slot)| is_gone(slot.holder())) {
            self.release_slot(index);
        }
        self.wake_acknowledgers();
    }

    /// Rebuilds the copy counts from the slots, if one may be wrong.
    pub fn recount_copies(&self) {
        let needs_recount = &self.control.lock_state().needs_recount;
        if !needs_recount.load(Acquire) {
            return;
        }
        let recounting = &self.control.header().watched.0.recounting;
        recounting.store(true, SeqCst);
        // Pairs with the light fence in `block::counting`: a change of a count is seen here, or else waits for the lock.
        barrier::heavy();
        // `None` for a root that a live member is counting at this moment. It is left for the next round.
        let mut counts: HashMap<u32, Option<u32>> = HashMap::new();
        crash_point!("repair.recounting");
        for (index, slot) in self.control.slots_of(GroupKind::Copies) {
            let holder = slot.holder();
            if holder != Holder::Free {
                let count = counts.entry(self.control.at(&EXTENTS, index).of.load(Relaxed)).or_insert(Some(0));
                *count = count.filter(|_| !matches!(holder, Holder::Counting(_))).map(|count| count + 1);
            }
        }
        for (index, slot) in self.control.all(&SLOTS).filter(|(_, slot)| slot.copies.load(Relaxed) != 0) {
            if let Some(count) = counts.get(&index).copied().unwrap_or(Some(0)) {
                slot.copies.store(count, Release);
            }
        }
        needs_recount.store(counts.values().any(Option::is_none), Release);
        recounting.store(false, Release);
        self.wake_acknowledgers();
    }
}

//! Clearing up after dead members. Each step can be done again, so dying in here is harmless too.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::{Locked, Member};
use crate::logging::Severity;
use crate::os;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{Holder, LINKS, MEMBERS, MemberRecord, MemberState, SPACES, SpaceState};

/// Members share the work of looking for deaths: none looks if another has within this time.
const PROBE_INTERVAL: Duration = Duration::from_millis(15);
/// The kernel searches its list of locks for each member, so a look costs about a tenth of this times their number squared.
const REST_PER_PAIR: Duration = Duration::from_nanos(40);

impl Member {
    /// The service thread's round. It takes the lock only if there is something to do.
    pub fn keep_watch(&self) {
        let state = self.control.lock_state();
        if self.takes_turn_to_probe(PROBE_INTERVAL) {
            let is_gone = |(index, record): (u32, &MemberRecord)| self.has_died(index, record);
            let has_work = state.needs_recount.load(Relaxed)
                || state.has_destroyed_region.load(Relaxed)
                || self.control.all(&MEMBERS).any(is_gone);
            if has_work && let Some(locked) = self.lock_if_prompt() {
                locked.bury_the_dead();
                locked.recount_copies();
                locked.retire_regions();
            }
        }
        if !os::lock(&self.chores).is_empty() {
            drop(self.lock_if_prompt());
        }
        self.views.forget_retired(&self.control);
    }

    /// Whether no member has looked for deaths within `interval`, or so lately that looking would take up much of a core.
    pub(super) fn takes_turn_to_probe(&self, interval: Duration) -> bool {
        let (probed_at, now) = (&self.control.lock_state().probed_at, os::monotonic_ns());
        let rested = Duration::from_nanos(now.wrapping_sub(probed_at.load(Relaxed)));
        let members = || self.control.all(&MEMBERS).filter(|(_, it)| !it.state.is(MemberState::Free)).count() as u32;
        let is_due = rested >= interval && rested >= REST_PER_PAIR * members().pow(2);
        if is_due {
            probed_at.store(now, Relaxed);
        }
        is_due
    }

    fn has_died(&self, index: u32, record: &MemberRecord) -> bool {
        let is_self = index == self.index && !self.has_left.load(Relaxed);
        !is_self && !record.state.is(MemberState::Free) && !self.file.is_alive(index)
    }
}

impl Locked<'_> {
    /// After the last holder of the lock died: finishes or forgets what it began, and rebuilds all that is derived.
    pub(super) fn repair(&self) {
        let state = self.control.lock_state();
        state.needs_recount.store(true, Release);
        state.has_destroyed_region.store(true, Release);
        state.first_free_chunk.store(0, Relaxed);
        self.control.all(&LINKS).for_each(|(_, link)| link.suspect.store(true, Release));
        self.bury_the_dead();
        self.tidy_links();
        self.recount_copies();
        self.collect(None);
        self.retire_regions();
        self.announce_spaces();
        self.wake_acknowledgers();
        self.notify_all_ports();
    }

    pub fn bury_the_dead(&self) {
        // All deaths are declared before any scan: a member that dies during one may have moved a slot behind it.
        let mut dead = Vec::new();
        for (index, record) in self.control.all(&MEMBERS).filter(|&(index, record)| self.has_died(index, record)) {
            let severity = if record.state.is(MemberState::Alive) { Severity::Warn } else { Severity::Debug };
            self.note(severity, format!("{} has died; what it held in shmem is released", self.describe(index)));
            record.state.set(MemberState::Dead);
            dead.push(record);
        }
        if dead.is_empty() {
            return;
        }
        let is_dead = |member: u32| self.control.at(&MEMBERS, member).state.is(MemberState::Dead);
        crash_point!("repair.declared");
        self.close_ports_of(is_dead);
        crash_point!("repair.ports");
        self.release_slots(|holder| match holder {
            Holder::Member(member) | Holder::Queued(member) | Holder::Counting(member) => is_dead(member),
            _ => false,
        });
        self.recount_copies();
        self.disown_groups(is_dead);
        crash_point!("repair.disowned");
        for (index, space) in self.control.all(&SPACES) {
            let dies_with_owner = space.state.is(SpaceState::Creating)
                || space.state.is(SpaceState::Region) && !space.persistent.load(Relaxed);
            if dies_with_owner && is_dead(space.owner.load(Acquire)) {
                self.destroy_region(index);
            }
        }
        self.tidy_links();
        self.retire_regions();
        dead.into_iter().for_each(|record| record.state.set(MemberState::Free));
    }
}

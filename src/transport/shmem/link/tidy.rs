//! What becomes of a link when an end leaves, under the session lock. It needs no help from the other end.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::Bell;
use crate::logging::Severity;
use crate::os::barrier;
use crate::transport::SocketType;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::*;
use crate::transport::shmem::record;
use crate::transport::shmem::session::{self, Locked};

impl Locked<'_> {
    /// Closes the ports of dead members. It comes before their slots are released.
    pub fn close_ports_of(&self, is_dead: impl Fn(u32) -> bool) {
        let is_dead = |port: &Port| !port.state.is(PortState::Free) && is_dead(port.member.load(Relaxed));
        for (index, link) in self.control.all(&LINKS).filter(|(_, link)| !link.state.is(LinkState::Free)) {
            for side in
                (0..2).filter(|&side| link.port(side).is_some_and(|port| is_dead(self.control.at(&PORTS, port))))
            {
                link.suspect.store(true, Release);
                // It may have died between taking a message's slots and committing: the message is still the link's.
                if link.has_lane[1 - side].load(Relaxed) {
                    let mut reader = record::ring(&self.control, index, 1 - side).reader();
                    if reader.look() > 0 {
                        record::references(&mut reader.records, |it| {
                            self.control.slot(it.slot()).set_holder(Holder::Link(index))
                        });
                    }
                }
            }
        }
        self.control
            .all(&PORTS)
            .filter(|(_, port)| is_dead(port))
            .for_each(|(_, port)| port.state.set(PortState::Closed));
    }

    pub fn tidy_links(&self) {
        let mut to_notify = self.break_links_of_closed_ports();
        if !to_notify.is_empty() {
            to_notify.iter().for_each(|&port| _ = self.control.at(&PORTS, port).changes.fetch_add(1, SeqCst));
            // Pairs with the light fence after a commit: a message is seen below, or else its sender sees the change.
            barrier::heavy();
        }
        let mut ended = Vec::new();
        for (index, link) in self.control.all(&LINKS).filter(|(_, link)| link.state.is(LinkState::Broken)) {
            for side in (0..2).filter(|&side| link.has_lane[side].load(Relaxed) && link.port(1 - side).is_none()) {
                to_notify.extend(self.settle_unread(index, link, side));
            }
            if link.port(0).is_none() && link.port(1).is_none() {
                ended.push(index);
            }
        }
        self.free_links(&ended);
        crash_point!("repair.links-freed");
        for (_, port) in self.control.all(&PORTS).filter(|(_, port)| port.state.is(PortState::Closed)) {
            session::remove(&Bell::path(self.shmid, port.serial.load(Relaxed)));
            port.state.set(PortState::Free);
        }
        to_notify.into_iter().for_each(|port| self.notify_port(port));
    }

    pub fn break_link(&self, link: &Link) {
        if !link.state.is(LinkState::Broken) {
            link.broken_after.store(self.control.lock_state().serial.load(Relaxed), Relaxed);
        }
        link.state.set(LinkState::Broken);
    }

    /// Returns the ports at the other ends.
    fn break_links_of_closed_ports(&self) -> Vec<u32> {
        let mut survivors = Vec::new();
        for (_, link) in self.control.all(&LINKS).filter(|(_, link)| !link.state.is(LinkState::Free)) {
            let mut is_broken = link.state.is(LinkState::Pending) && link.port(1).is_some();
            for side in 0..2 {
                let port = link.port(side).map(|port| self.control.at(&PORTS, port));
                if port.is_some_and(|port| port.state.is(PortState::Closed)) {
                    self.break_link(link);
                    crash_point!("repair.link-broken");
                    link.set_port(side, None);
                    is_broken = true;
                }
            }
            if is_broken {
                link.state.set(LinkState::Broken);
                survivors.extend((0..2).filter_map(|side| link.port(side)));
            }
        }
        survivors
    }

    /// Deals with a lane that has no reader. Returns the port that adopted it, if one did.
    fn settle_unread(&self, index: u32, link: &Link, side: usize) -> Option<u32> {
        let is_push = self.side(index, side).socket_type() == SocketType::Push;
        let is_spent = || {
            is_push && link.sealed[side].load(Relaxed) && self.control.at(&LINK_BODIES, index).lanes[side].unread() == 0
        };
        let sender = link.port(side).filter(|_| link.adoptable.load(Relaxed));
        if let Some(sender) = sender.filter(|_| !is_spent()) {
            let live = self.links_of(sender).filter(|(_, other, _)| other.state.is(LinkState::Live));
            let receivers: Vec<u32> = live.filter_map(|(_, other, side)| other.port(1 - side)).collect();
            let may_adopt = |&port: &u32| {
                let port = self.control.at(&PORTS, port);
                !port.follows_reset.load(Relaxed) || port.serial.load(Relaxed) <= link.broken_after.load(Relaxed)
            };
            receivers.first()?;
            if let Some(heir) = receivers.into_iter().find(may_adopt) {
                link.adopted.store(true, Relaxed);
                link.set_port(1 - side, Some(heir));
                return Some(heir);
            }
            // The receivers are back after a reset, and must not get the last run's data.
            link.adoptable.store(false, Release);
        }
        let receiver = self.control.at(&LINK_BODIES, index).sides[1 - side].label.plain();
        let cause = match link.port(side) {
            _ if receiver.is_empty() => "it closed before a peer came".into(),
            Some(_) => format!("{receiver} left without reading them"),
            None => format!("both it and {receiver} are gone"),
        };
        self.discard(index, side, None, &cause);
        if is_spent() {
            link.set_port(side, None);
        }
        None
    }

    /// Drops what is queued now. Only its reader can do that to a lane that has one.
    pub fn discard_all_queued(&self) {
        for (index, link) in self.control.all(&LINKS).filter(|(_, link)| !link.state.is(LinkState::Free)) {
            let body = self.control.at(&LINK_BODIES, index);
            for side in (0..2).filter(|&side| link.has_lane[side].load(Relaxed)) {
                body.sides[side].stale.store(body.lanes[side].written(), Relaxed);
                body.sides[side].has_stale.store(true, Release);
                if link.port(1 - side).is_none() {
                    self.discard_stale(index, side);
                }
            }
        }
        self.tidy_links();
        self.notify_all_ports();
    }

    /// By the lane's reader, or by anyone if it has none. Says whether it may have moved the reading position.
    pub fn discard_stale(&self, index: u32, side: usize) -> bool {
        let body = self.control.at(&LINK_BODIES, index);
        let has_stale = body.sides[side].has_stale.swap(false, Relaxed);
        if has_stale {
            self.discard(index, side, Some(body.sides[side].stale.load(Relaxed)), "the session was reset");
        }
        has_stale
    }

    /// Empties the port's lanes that have no reader, with no complaint.
    pub fn recall(&self, port: u32) {
        for (index, link, side) in self.links_of(port) {
            if link.has_lane[side].load(Relaxed) && link.port(1 - side).is_none() {
                self.skip(index, side, self.control.at(&LINK_BODIES, index).lanes[side].unread());
            }
        }
        self.tidy_links();
    }

    /// Drops the unread messages of a lane, or only those among the first `end` that were written.
    fn discard(&self, index: u32, side: usize, end: Option<u32>, cause: &str) {
        let mut reader = record::ring(&self.control, index, side).reader();
        let unread = reader.look();
        let count = end.map_or(unread, |end| reader.known_before(end));
        if count > 0 {
            // Counted first, so that whoever sees a receipt fulfilled sees the loss too.
            if let Some(port) = self.control.at(&LINKS, index).port(side) {
                self.control.at(&PORTS, port).dropped.fetch_add(count.into(), Relaxed);
            }
            self.skip(index, side, count);
            let sender = &self.control.at(&LINK_BODIES, index).sides[side];
            let is_lossy = sender.socket_type().is_publisher() || sender.socket_type() == SocketType::XSub;
            let text = format!("{}: {count} queued messages are dropped, since {cause}", sender.label.plain());
            self.note(if is_lossy { Severity::Debug } else { Severity::Error }, text);
        }
    }

    /// Commits so many of a lane's unread messages, and releases their blocks.
    fn skip(&self, index: u32, side: usize, count: u32) {
        let (mut reader, mut slots) = (record::ring(&self.control, index, side).reader(), Vec::new());
        for _ in 0..count {
            let bytes = record::references(&mut reader.records, |reference| slots.push(reference.slot()));
            // Commit first: if this process dies in between, the slots are found when the link is freed.
            reader.commit(1, bytes as u64);
            crash_point!("repair.discarded");
            slots.drain(..).for_each(|slot| self.release_slot(slot));
        }
        self.wake_acknowledgers();
    }

    /// The indices are in order.
    fn free_links(&self, ended: &[u32]) {
        if ended.is_empty() {
            return;
        }
        let has_ended = |link: u32| ended.binary_search(&link).is_ok();
        if ended.iter().any(|&link| self.control.at(&LINKS, link).suspect.load(Relaxed)) {
            self.release_slots(|holder| matches!(holder, Holder::Link(link) if has_ended(link)));
        }
        for (chunk, owner) in self.control.all(&CHUNK_OWNERS) {
            if owner.load(Relaxed).checked_sub(1).is_some_and(has_ended) {
                self.free_chunk(chunk);
            }
        }
        ended.iter().for_each(|&link| self.control.at(&LINKS, link).state.set(LinkState::Free));
    }
}

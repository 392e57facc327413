//! The table of every tcp:// and ipc:// link in the process.
//!
//! The hooks report on descriptors, and the monitors tell which socket each belongs to. Monitors are read before a
//! descriptor is closed, so an event never meets a reused number, and at most two wait for each open link.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;

use super::ffi::{self, RawSocket};
use super::frame::Frame;
use super::greeting::Peer;
use super::link::{Ends, Link, Opening, Stage};
use super::owner::Owner;
use crate::logging::{Throttle, log};
use crate::os::fork::{PerProcess, Private};
use crate::os::lock;
use crate::transport::Address;
use crate::transport::Name;

/// [`Network::greeted`] is not empty.
static HAS_GREETED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Network {
    pub links: HashMap<RawFd, Link>,
    pub owners: HashMap<u64, Owner>,
    /// For each context, a router that is connected to the monitors of its sockets.
    pub collectors: HashMap<u64, RawSocket>,
    pub tcp_ends: HashSet<Ends>,
    pub placeholders: HashMap<Ipv4Addr, Name>,
    /// Addresses that their sockets are giving up. A peer that came back now would send into a link about to be cut.
    pub barred: Vec<(u64, Address)>,
    /// Links whose handshakes libzmq is about to finish.
    greeted: Vec<RawFd>,
    last_id: u64,
    shortages: Throttle,
    /// Logged once the lock is free, since the host's log sink may call the library.
    errors: Vec<String>,
}

pub fn with<T>(work: impl FnOnce(&mut Network) -> T) -> T {
    static NETWORK: PerProcess<Mutex<Network>> = PerProcess::new();
    let mut network = lock(NETWORK.get());
    let result = work(&mut network);
    let errors = std::mem::take(&mut network.errors);
    drop(network);
    errors.iter().for_each(|text| log!(Error, "{text}"));
    result
}

/// Makes new peers known, though nobody asks for them.
pub fn count_new_peers() {
    if HAS_GREETED.load(Relaxed) {
        with(|network| {
            network.read_monitors();
            network.greeted.retain(|it| network.links.get(it).is_some_and(|link| link.stage() == Stage::Greeted));
            HAS_GREETED.store(!network.greeted.is_empty(), Relaxed);
        });
    }
}

impl Network {
    pub fn link(&mut self, descriptor: RawFd) -> Option<&mut Link> {
        self.links.get_mut(&descriptor)
    }

    /// Takes the outcome of `socket` or `accept`, and passes it on.
    pub fn opened(&mut self, outcome: Result<Private<OwnedFd>, i32>) -> Result<RawFd, i32> {
        if matches!(outcome, Err(libc::EMFILE | libc::ENFILE)) && self.shortages.allows("descriptors") {
            self.errors.push("zeromq links must wait for a free descriptor; raise the limit with `ulimit -n`".into());
        }
        let descriptor = outcome?;
        let number = descriptor.as_raw_fd();
        self.links.insert(number, Link::new(descriptor));
        Ok(number)
    }

    /// How many of the `size` bytes that libzmq asks for it may read now, if any.
    pub fn screen(&mut self, descriptor: RawFd, size: usize) -> Option<usize> {
        if !self.barred.is_empty() {
            self.hold_if_barred(descriptor);
        }
        let Some(link) = self.link(descriptor) else { return Some(size) };
        match link.stage() {
            Stage::Greeted | Stage::Up | Stage::Refused => Some(size),
            Stage::Held => None,
            Stage::Opening => match link.peek(size) {
                Opening::Silent => None,
                Opening::Unknown(count) => Some(count),
                Opening::Known(peer) => (self.admit(descriptor, peer)? != Stage::Held).then_some(size),
            },
        }
    }

    /// Takes the outcome of `recv`, and passes on what libzmq may see of it.
    pub fn received(&mut self, descriptor: RawFd, outcome: Result<usize, Errno>) -> Result<usize, Errno> {
        let Some(link) = self.links.get_mut(&descriptor) else { return outcome };
        link.note_end(outcome);
        match (outcome, link.stage(), link.owner.and_then(|id| self.owners.get_mut(&id))) {
            (Ok(1..), Stage::Refused, _) => Err(Errno::AGAIN),
            (Ok(0), stage, _) if link.is_seen_off() => {
                link.enter(stage);
                Err(Errno::AGAIN)
            }
            (Ok(1..), Stage::Up, Some(owner)) if owner.discards_input => {
                owner.has_discarded = true;
                Err(Errno::AGAIN)
            }
            _ => outcome,
        }
    }

    fn hold_if_barred(&mut self, descriptor: RawFd) {
        self.read_monitors();
        let Some(link) = self.links.get_mut(&descriptor).filter(|link| link.stage() == Stage::Opening) else { return };
        if self.barred.iter().any(|(owner, address)| link.owner == Some(*owner) && link.came_by(address)) {
            link.enter(Stage::Held);
        }
    }

    fn admit(&mut self, descriptor: RawFd, peer: Peer) -> Option<Stage> {
        self.read_monitors();
        let link = self.links.get_mut(&descriptor)?;
        self.greeted.push(descriptor);
        HAS_GREETED.store(true, Relaxed);
        link.ends = link.find_ends();
        self.tcp_ends.extend(link.ends);
        if link.ends.is_none() {
            link.widen_ipc_buffer();
        }
        let is_zmtp2 = matches!(peer, Peer::Zmtp2(_));
        let Some(owner) = link.owner.and_then(|id| self.owners.get_mut(&id)) else {
            // With several I/O threads, the monitor can be late. libzmq then compares the types by itself.
            let is_welcome = matches!(peer, Peer::Zmtp2(_) | Peer::Zmtp3(..)) && link.objection(&peer).is_none();
            link.enter(if is_welcome { Stage::Greeted } else { Stage::Refused });
            return Some(link.stage());
        };
        self.errors.extend(owner.admit(descriptor, link, peer));
        let stage = link.stage();
        if is_zmtp2 {
            owner.count_greeted(&mut self.links);
        }
        Some(stage)
    }

    /// Says whether the descriptor was a link.
    pub fn close(&mut self, descriptor: RawFd) -> bool {
        if self.links.contains_key(&descriptor) {
            self.read_monitors();
        }
        let Some(link) = self.links.remove(&descriptor) else { return false };
        if let Some(ends) = &link.ends {
            self.tcp_ends.remove(ends);
        }
        if let Some(owner) = link.owner.and_then(|id| self.owners.get_mut(&id)) {
            self.errors.extend(owner.part(descriptor, link, &mut self.links));
        }
        true
    }

    /// Ends the links whose hosts have vanished.
    pub fn end_dead_links(&mut self) {
        self.read_monitors();
        for link in self.links.values_mut() {
            if link.end_if_dead() {
                self.errors.extend(link.owner.and_then(|id| self.owners.get(&id)?.obituary(link)));
            }
        }
    }

    pub fn read_monitors(&mut self) {
        let [mut sender, mut event, mut endpoint] = [Frame::EMPTY; 3];
        for collector in self.collectors.values() {
            while [&mut sender, &mut event, &mut endpoint].into_iter().all(|it| collector.receive(it).unwrap_or(false))
            {
                let (Ok(id), &[a, b, c, d, e, f]) = (sender.bytes().try_into(), event.bytes()) else { continue };
                let id = u64::from_ne_bytes(id);
                let (kind, descriptor) = (u16::from_ne_bytes([a, b]), RawFd::from_ne_bytes([c, d, e, f]));
                let Some(owner) = self.owners.get_mut(&id) else { continue };
                if kind == ffi::EVENT_HANDSHAKE_SUCCEEDED {
                    owner.count_greeted(&mut self.links);
                } else if let Some(link) = self.links.get_mut(&descriptor).filter(|link| link.owner.is_none()) {
                    (link.owner, link.is_accepted) = (Some(id), kind == ffi::EVENT_ACCEPTED);
                    link.address = str::from_utf8(endpoint.bytes()).ok().and_then(|text| text.parse().ok());
                    owner.adopt(descriptor, &mut self.links);
                }
            }
        }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

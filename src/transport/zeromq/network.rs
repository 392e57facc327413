//! The state of every tcp:// and ipc:// link in the process: peer counts, refusals, and what closing waits for.
//!
//! The hooks report on descriptors, and the monitors tell which socket each belongs to. Monitors are read before a
//! descriptor is closed, so an event never meets a reused number, and at most two wait for each open link.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::Shutdown;

use super::ffi::{self, RawSocket, SocketOption};
use super::frame::Frame;
use super::greeting::Peer;
use super::link::{Ends, Link, Stage};
use crate::logging::log;
use crate::os::fork::{PerProcess, Private};
use crate::os::{Deadline, lock};
use crate::transport::{Backlog, SocketSpec, SocketType};

/// The least time between two log lines of one kind from one socket.
const QUIET_TIME: Duration = Duration::from_secs(10);
/// libzmq closes descriptors on its own threads, which a host's free callback can hold up.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Network {
    links: HashMap<RawFd, Link>,
    owners: HashMap<u64, Owner>,
    /// For each context, a router that is connected to the monitors of its sockets.
    collectors: HashMap<u64, RawSocket>,
    tcp_ends: HashSet<Ends>,
    last_id: u64,
    shortages: Throttle,
    /// Logged once the lock is free, since the host's log sink may call the library.
    errors: Vec<String>,
}

struct Owner {
    label: String,
    socket_type: SocketType,
    links: HashSet<RawFd>,
    greeted: Vec<RawFd>,
    peers: usize,
    has_sent: bool,
    discards_input: bool,
    has_discarded: bool,
    /// The socket has logged its own losses.
    is_closed: bool,
    refusals: Throttle,
}

#[derive(Default)]
struct Throttle(Option<Instant>);

impl Throttle {
    fn allows(&mut self) -> bool {
        let allows = self.0.is_none_or(|last| last.elapsed() >= QUIET_TIME);
        if allows {
            self.0 = Some(Instant::now());
        }
        allows
    }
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

impl Network {
    pub fn link(&mut self, descriptor: RawFd) -> Option<&mut Link> {
        self.links.get_mut(&descriptor)
    }

    /// Takes the outcome of `socket` or `accept`, and passes it on.
    pub fn opened(&mut self, outcome: Result<Private<OwnedFd>, i32>) -> Result<RawFd, i32> {
        if matches!(outcome, Err(libc::EMFILE | libc::ENFILE)) && self.shortages.allows() {
            self.errors.push("zeromq links must wait for a free descriptor; raise the limit with `ulimit -n`".into());
        }
        let descriptor = outcome?;
        let number = descriptor.as_raw_fd();
        self.links.insert(number, Link::new(descriptor));
        Ok(number)
    }

    /// Takes the outcome of `recv`, and says whether libzmq may see it.
    pub fn received(&mut self, descriptor: RawFd, outcome: Result<&[u8], i32>) -> bool {
        let Some(link) = self.links.get_mut(&descriptor) else { return true };
        link.note_end(outcome.map(<[u8]>::len).map_err(Errno::from_raw_os_error));
        let Ok(bytes @ [_, ..]) = outcome else { return true };
        match &mut link.stage {
            Stage::Opening(opening) => {
                opening.extend_from_slice(bytes);
                // Given the start of a shmem hello, libzmq would settle on ZMTP 1.0.
                let is_zmtp = opening[0] == 0xff;
                Peer::from_opening(opening).map_or(is_zmtp, |peer| self.admit(descriptor, peer))
            }
            Stage::Refused => false,
            Stage::Greeted | Stage::Up => {
                let Some(owner) = link.owner.and_then(|id| self.owners.get_mut(&id)) else { return true };
                owner.has_discarded |= owner.discards_input;
                !owner.discards_input
            }
        }
    }

    fn admit(&mut self, descriptor: RawFd, peer: Peer) -> bool {
        self.read_monitors();
        let Some(link) = self.links.get_mut(&descriptor) else { return true };
        link.ends = link.find_ends();
        self.tcp_ends.extend(link.ends);
        let Some(owner) = link.owner.and_then(|id| self.owners.get_mut(&id)) else {
            // With several I/O threads, the monitor can be late. libzmq then compares the types by itself.
            link.stage = if matches!(peer, Peer::Zmtp3(_) | Peer::Zmtp2(_)) { Stage::Greeted } else { Stage::Refused };
            link.hang_up_if_refused();
            return matches!(link.stage, Stage::Greeted);
        };
        if let Some(objection) = peer.objection(owner.socket_type) {
            if owner.refusals.allows() {
                self.errors.push(format!("{}: no link with {}: {objection}", owner.label, link.peer_name()));
            }
            link.stage = Stage::Refused;
            link.hang_up_if_refused();
            return false;
        }
        link.stage = Stage::Greeted;
        owner.greeted.push(descriptor);
        if matches!(peer, Peer::Zmtp2(_)) {
            owner.count_greeted(&mut self.links);
        }
        true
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
        let Some(owner) = link.owner.and_then(|id| self.owners.get_mut(&id)) else { return true };
        owner.links.remove(&descriptor);
        owner.greeted.retain(|&other| other != descriptor);
        owner.peers -= usize::from(link.is_up());
        let is_answerable = link.is_up() && owner.has_sent && !owner.is_closed && !owner.socket_type.is_publisher();
        if is_answerable && (link.was_reset || link.has_bytes_in_flight()) {
            let peer = link.peer_name();
            self.errors.push(format!("{}: {peer} left, and the messages on their way to it are lost", owner.label));
        }
        true
    }

    fn read_monitors(&mut self) {
        let [mut sender, mut event, mut endpoint] = [Frame::EMPTY; 3];
        for collector in self.collectors.values() {
            while [&mut sender, &mut event, &mut endpoint].into_iter().all(|it| collector.receive(it).unwrap_or(false))
            {
                let (Ok(id), &[a, b, c, d, e, f]) = (sender.bytes().try_into(), event.bytes()) else { continue };
                let (id, descriptor) = (u64::from_ne_bytes(id), RawFd::from_ne_bytes([c, d, e, f]));
                let Some(owner) = self.owners.get_mut(&id) else { continue };
                if u16::from_ne_bytes([a, b]) == ffi::EVENT_HANDSHAKE_SUCCEEDED {
                    owner.count_greeted(&mut self.links);
                } else if let Some(link) = self.links.get_mut(&descriptor) {
                    link.owner = Some(id);
                    owner.links.insert(descriptor);
                    if matches!(link.stage, Stage::Greeted) {
                        owner.greeted.push(descriptor);
                        owner.count_greeted(&mut self.links);
                    }
                }
            }
        }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Owner {
    /// The event for a finished handshake does not name its link, so it stands for all that were greeted.
    fn count_greeted(&mut self, links: &mut HashMap<RawFd, Link>) {
        for descriptor in self.greeted.drain(..) {
            links.entry(descriptor).and_modify(|link| link.stage = Stage::Up);
            self.peers += 1;
        }
    }
}

/// Reads the monitors of one context's sockets.
pub struct Collector(u64);

impl Collector {
    pub fn new(router: RawSocket) -> io::Result<Self> {
        // A full queue would stall libzmq's threads.
        router.set(SocketOption::ReceiveQueue, 0)?;
        Ok(with(|network| {
            let id = network.next_id();
            network.collectors.insert(id, router);
            Self(id)
        }))
    }

    /// Starts to follow the links of a new socket.
    pub fn watch(&self, socket: &RawSocket, spec: &SocketSpec) -> io::Result<Links> {
        let id = with(Network::next_id);
        let endpoint = format!("inproc://monitor/{id}");
        let events = ffi::EVENT_LISTENING | ffi::EVENT_CONNECTED | ffi::EVENT_ACCEPTED | ffi::EVENT_HANDSHAKE_SUCCEEDED;
        socket.monitor(&endpoint, events)?;
        let owner = Owner {
            label: spec.label.clone(),
            socket_type: spec.socket_type,
            links: HashSet::new(),
            greeted: Vec::new(),
            peers: 0,
            has_sent: false,
            discards_input: false,
            has_discarded: false,
            is_closed: false,
            refusals: Throttle::default(),
        };
        with(|network| {
            // This also lets the router forget the monitors that have closed.
            network.read_monitors();
            let router = &network.collectors[&self.0];
            router.set_bytes(SocketOption::ConnectRoutingId, &id.to_ne_bytes())?;
            router.connect(&endpoint)?;
            network.owners.insert(id, owner);
            Ok(Links(id))
        })
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        drop(with(|network| network.collectors.remove(&self.0)));
    }
}

/// The links of one socket. Dropped after the socket, it waits until they are closed and their addresses are free.
pub struct Links(u64);

/// What closing a socket now would lose.
pub struct Losses {
    pub output: bool,
    pub input: bool,
}

impl Links {
    pub fn peer_counter(&self) -> impl Fn() -> usize + use<> {
        let id = self.0;
        move || with_owner(id, |owner, _, _| owner.peers).unwrap_or(0)
    }

    pub fn note_first_send(&self) {
        with_owner(self.0, |owner, _, _| owner.has_sent = true);
    }

    /// Discards input, and says what the links still hold. `is_queue_empty` was found before this call.
    pub fn drain(&self, is_queue_empty: bool) -> Backlog {
        let backlog = with_owner(self.0, |owner, links, tcp_ends| {
            owner.discards_input = owner.socket_type.can_receive();
            let mut backlog = Backlog::None;
            for descriptor in &owner.links {
                let Some(link) = links.get_mut(descriptor).filter(|link| link.is_up()) else { continue };
                owner.has_discarded |= owner.discards_input && link.discard_input();
                if is_local(link, tcp_ends) {
                    // The kernel delivers what it has been given, and this process reads it to the end.
                    if link.is_writing() && backlog == Backlog::None {
                        backlog = Backlog::Unclaimed;
                    }
                } else if !link.has_ended && is_draining(link, owner.socket_type, is_queue_empty) {
                    backlog = Backlog::Draining;
                }
            }
            backlog
        });
        backlog.unwrap_or(Backlog::None)
    }

    /// From now on, no input reaches the socket and nothing is logged for it.
    pub fn abandon(&self) -> Losses {
        let losses = with_owner(self.0, |owner, links, tcp_ends| {
            (owner.is_closed, owner.discards_input) = (true, true);
            let mut up = owner.links.iter().filter_map(|descriptor| links.get(descriptor)).filter(|link| link.is_up());
            let is_busy = |link: &Link| link.is_writing() || (link.has_bytes_in_flight() && !is_local(link, tcp_ends));
            Losses { output: owner.has_sent && up.any(is_busy), input: owner.has_discarded }
        });
        losses.unwrap_or(Losses { output: false, input: false })
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        let deadline = Deadline::after(CLOSE_TIMEOUT);
        while with_owner(self.0, |owner, _, _| !owner.links.is_empty()) == Some(true) && !deadline.has_passed() {
            std::thread::sleep(Duration::from_micros(50));
        }
        with(|network| network.owners.remove(&self.0));
    }
}

fn with_owner<T>(id: u64, work: impl FnOnce(&mut Owner, &mut HashMap<RawFd, Link>, &HashSet<Ends>) -> T) -> Option<T> {
    with(|network| {
        network.read_monitors();
        Some(work(network.owners.get_mut(&id)?, &mut network.links, &network.tcp_ends))
    })
}

/// Whether the other end is in this process.
fn is_local(link: &Link, tcp_ends: &HashSet<Ends>) -> bool {
    match link.ends {
        Some((own, peer)) => tcp_ends.contains(&(peer, own)),
        None => link.peer_process() == Some(std::process::id()),
    }
}

/// Whether a peer, which may be a plain ZeroMQ socket, could still lose something if the link closed now.
fn is_draining(link: &Link, socket_type: SocketType, is_queue_empty: bool) -> bool {
    use SocketType::{Dealer, Pair, Rep, Router};
    if link.is_writing() {
        return true;
    }
    let is_tcp = link.ends.is_some();
    if is_tcp && is_queue_empty {
        // The end of the stream is acknowledged without delay, and a peer that reads it closes its end.
        link.shut(Shutdown::Write);
    }
    // A peer that sends to a closed TCP link gets a reset, on which libzmq drops its unread bytes.
    link.has_bytes_in_flight() || (is_tcp && is_queue_empty && matches!(socket_type, Pair | Dealer | Router | Rep))
}

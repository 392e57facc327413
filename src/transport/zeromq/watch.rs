//! The handles through which a context and a socket follow their links, and what a closing socket waits for.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rustix::net::Shutdown;

use super::ffi::{self, RawSocket, SocketOption};
use super::link::{Ends, Link};
use super::network::{Network, with};
use super::owner::Owner;
use crate::os::Deadline;
use crate::transport::{Address, Backlog, SocketSpec, SocketType};

/// libzmq closes descriptors on its own threads, which a host's free callback can hold up.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// They mostly take less than one nap, which would add up over a device's channels.
const CLOSE_NAP: Duration = Duration::from_micros(200);

/// Reads the monitors of one context's sockets.
pub struct Collector {
    id: u64,
    peer_timeout: Duration,
}

impl Collector {
    pub fn new(router: RawSocket, peer_timeout: Duration) -> io::Result<Self> {
        // A full queue would stall libzmq's threads.
        router.set(SocketOption::ReceiveQueue, 0)?;
        Ok(with(|network| {
            let id = network.next_id();
            network.collectors.insert(id, router);
            Self { id, peer_timeout }
        }))
    }

    /// Starts to follow the links of a new socket.
    pub fn watch(&self, socket: &RawSocket, spec: &SocketSpec, news: &Arc<AtomicBool>) -> io::Result<Links> {
        let id = with(Network::next_id);
        let endpoint = format!("inproc://monitor/{id}");
        let events = ffi::EVENT_LISTENING | ffi::EVENT_CONNECTED | ffi::EVENT_ACCEPTED | ffi::EVENT_HANDSHAKE_SUCCEEDED;
        socket.monitor(&endpoint, events)?;
        with(|network| {
            // This also lets the router forget the monitors that have closed.
            network.read_monitors();
            let router = &network.collectors[&self.id];
            router.set_bytes(SocketOption::ConnectRoutingId, &id.to_ne_bytes())?;
            router.connect(&endpoint)?;
            network.owners.insert(id, Owner::new(spec, self.peer_timeout, news));
            Ok(Links(id))
        })
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        drop(with(|network| network.collectors.remove(&self.id)));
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
        move || with_owner(id, |owner, links, _| owner.peers(links)).unwrap_or(0)
    }

    /// Counts the links that libzmq has more to write to.
    pub fn writer_counter(&self) -> impl Fn() -> usize + use<> {
        let id = self.0;
        let count = |owner: &mut Owner, links: &mut HashMap<RawFd, Link>, _: &HashSet<Ends>| {
            owner.links.iter().filter_map(|it| links.get(it)).filter(|link| link.is_up() && link.is_writing()).count()
        };
        move || with_owner(id, count).unwrap_or(0)
    }

    pub fn has_partner_left(&self) -> bool {
        with_owner(self.0, |owner, links, _| owner.has_partner_left(links)) == Some(true)
    }

    /// A pair socket can neither send nor receive, so libzmq is done with any peer that has left.
    pub fn vacate(&self) {
        with_owner(self.0, |owner, links, _| owner.vacate(links));
    }

    pub fn note_first_send(&self) {
        with_owner(self.0, |owner, _, _| owner.has_sent = true);
    }

    /// The peer of a link that is up or has departed, or else 0.
    pub fn peer_at(&self, descriptor: RawFd) -> u32 {
        let peer = with_owner(self.0, |owner, links, _| {
            let departed = owner.departed.iter().find(|(it, _)| *it == descriptor).map(|(_, link)| link);
            departed.or(links.get(&descriptor).filter(|link| link.owner == Some(self.0))).map(|link| link.peer)
        });
        peer.flatten().unwrap_or(0)
    }

    pub fn departed(&self) -> Vec<u32> {
        with_owner(self.0, |owner, _, _| owner.departed.iter().map(|(_, link)| link.peer).collect()).unwrap_or_default()
    }

    pub fn forget(&self, departed: &[u32]) {
        with_owner(self.0, |owner, _, _| owner.departed.retain(|(_, link)| !departed.contains(&link.peer)));
    }

    /// No new link of that address finishes its handshake. `None` lifts that.
    pub fn bar(&self, address: Option<&Address>) {
        with(|network| {
            network.barred.retain(|(owner, _)| *owner != self.0);
            network.barred.extend(address.map(|address| (self.0, address.clone())));
        });
    }

    /// Counts the links of one address that pass the test.
    pub fn count_at(&self, address: &Address, test: impl Fn(&Link) -> bool) -> usize {
        let count = with_owner(self.0, |owner, links, _| {
            let own = owner.links.iter().filter_map(|descriptor| links.get(descriptor));
            own.filter(|link| link.came_by(address) && test(link)).count()
        });
        count.unwrap_or(0)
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
        let (deadline, soon) = (Deadline::after(CLOSE_TIMEOUT), Deadline::after(CLOSE_NAP));
        while with_owner(self.0, |owner, _, _| !owner.links.is_empty()) == Some(true) && !deadline.has_passed() {
            if soon.has_passed() { std::thread::sleep(CLOSE_NAP) } else { std::thread::yield_now() }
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
fn is_draining(link: &mut Link, socket_type: SocketType, is_queue_empty: bool) -> bool {
    use SocketType::{Dealer, Pair, Rep, Router};
    if link.is_writing() {
        return true;
    }
    let is_tcp = link.ends.is_some();
    if is_tcp && is_queue_empty {
        // The end of the stream is acknowledged without delay, and a peer that reads it closes its end.
        link.has_taken_leave = true;
        link.shut(Shutdown::Write);
    }
    // A peer that sends to a closed TCP link gets a reset, on which libzmq drops its unread bytes.
    link.has_bytes_in_flight() || (is_tcp && is_queue_empty && matches!(socket_type, Pair | Dealer | Router | Rep))
}

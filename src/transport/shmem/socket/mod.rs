//! ZeroMQ's socket types, over links in shared memory.

mod broadcast;
mod holding;
mod pacer;
mod peer;
mod peers;
mod routing;
mod status;

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::broadcast::Topics;
use self::holding::Holding;
use self::peers::Peers;
use self::routing::Routing;
use super::session::Locked;
use super::{Shmem, record};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::logging::log;
use crate::message::{Message, Payload, Position};
use crate::os::Deadline;
use crate::transport::{
    Address, Backlog, Buffers, Custody, Events, Gauge, PeerCount, Receipt, Sent, Socket, SocketSpec, SocketType, stamp,
};

/// Bytes that have to be copied in and out anyway go through the ring up to this size, and need no block.
const LARGEST_IN_RING: usize = 1024;

const LOCK_RETRY: Duration = Duration::from_millis(5);

pub struct ShmemSocket {
    socket_type: SocketType,
    /// The user gets each message as it comes out of a ring.
    receives_plainly: bool,
    holding: Option<Box<Holding>>,
    is_sequenced: bool,
    /// The last arming, which silenced the bell, was for input too.
    was_armed_for_input: bool,
    /// Parts that were taken from a ring, and not yet received by the user.
    inbox: VecDeque<Message>,
    routing: Routing,
    topics: Topics,
    scratch: Vec<Payload>,
    peers: Peers,
}

impl ShmemSocket {
    pub fn open(shmem: Arc<Shmem>, spec: SocketSpec) -> Result<Self> {
        use SocketType::*;
        Ok(Self {
            socket_type: spec.socket_type,
            receives_plainly: matches!(spec.socket_type, Pull | Sub | XSub | Pair | Dealer),
            holding: None,
            is_sequenced: spec.sequencing.is_some(),
            was_armed_for_input: false,
            inbox: VecDeque::new(),
            routing: Routing::default(),
            topics: Topics::default(),
            scratch: Vec::new(),
            peers: Peers::open(shmem, spec)?,
        })
    }

    /// False if a stopped process has the session lock. The socket then moves nothing, so that timeouts still hold.
    #[inline(always)]
    fn keep_up(&mut self) -> Result<bool> {
        if self.peers.has_changed() { self.follow_changes_if_prompt() } else { Ok(true) }
    }

    #[inline(always)]
    fn keep_up_patiently(&mut self) -> Result<()> {
        if self.peers.has_changed() { self.follow_changes() } else { Ok(()) }
    }

    #[cold]
    fn follow_changes_if_prompt(&mut self) -> Result<bool> {
        let shmem = self.peers.shmem.clone();
        let locked = shmem.allocator.member.lock_if_prompt();
        locked.map_or(Ok(false), |locked| self.follow_changes_with(locked))
    }

    #[cold]
    fn follow_changes(&mut self) -> Result<()> {
        let shmem = self.peers.shmem.clone();
        while !self.follow_changes_with(shmem.allocator.member.lock()?)? {}
        Ok(())
    }

    /// False if it needed the lock once more, and could not get it.
    fn follow_changes_with(&mut self, locked: Locked<'_>) -> Result<bool> {
        let outcome = self.peers.follow_changes(locked);
        match self.socket_type {
            SocketType::Pub | SocketType::XPub | SocketType::XSub => {
                if let Err(cause) = self.topics.follow(&mut self.peers, &mut self.inbox) {
                    return self.blocked_if_stalled(cause).map(|_| false);
                }
            }
            SocketType::Router => self.routing.follow(&mut self.peers),
            _ => {}
        }
        self.peers.departed.clear();
        outcome.map(|()| true)
    }

    /// A timeout means that a stopped process has the lock. `keep_up` then holds the socket until that is free.
    #[cold]
    fn blocked_if_stalled(&self, cause: Error) -> Result<Sent> {
        if cause.kind() != ErrorKind::Timeout {
            return Err(cause);
        }
        self.peers.invalidate();
        Ok(Sent::Blocked)
    }

    #[inline(always)]
    fn send<const STAMPED: bool>(&mut self, parts: &mut [Message]) -> Result<Sent> {
        if !self.keep_up()? {
            return Ok(Sent::Blocked);
        }
        if !parts.iter().all(|part| peer::is_sendable(self.peers.member(), &part.payload)) {
            return Ok(Sent::NeedsImport);
        }
        let sent = if self.sends_plainly() {
            self.peers
                .send_in_turn(
                    peer::words_for(parts) + if STAMPED { peer::STAMP_WORDS } else { 0 },
                    #[inline(always)]
                    |mut outgoing| {
                        if STAMPED {
                            outgoing.put_bytes(&stamp::of_message(parts), true);
                        }
                        outgoing.finish(parts)
                    },
                )
                .map(|link| if link.is_some() { Sent::Yes } else { Sent::Blocked })
        } else {
            self.send_by_pattern(parts)
        };
        let sent = match sent {
            Ok(sent) => sent,
            Err(cause) => return self.blocked_if_stalled(cause),
        };
        if sent == Sent::Yes {
            self.after_send(1);
        }
        Ok(sent)
    }

    #[inline(always)]
    fn after_send(&mut self, messages: u32) {
        if self.peers.after_send(messages) {
            // The message has gone. A failure comes up again in the next call.
            let _ = self.follow_changes();
        }
    }

    #[inline(never)]
    fn send_parts(&mut self, parts: &mut [Message]) -> Result<Sent> {
        self.send::<false>(parts)
    }

    #[inline(never)]
    fn send_stamped(&mut self, parts: &mut [Message]) -> Result<Sent> {
        self.send::<true>(parts)
    }

    #[inline(never)]
    fn take_stamped(&mut self, at: usize, into: &mut Message) -> Result<bool> {
        self.peers.take_as::<true>(at, into, &mut self.inbox).map(|()| true)
    }

    /// The types whose send is more than taking turns.
    #[inline(never)]
    fn send_by_pattern(&mut self, parts: &mut [Message]) -> Result<Sent> {
        let Self { peers, routing, topics, inbox, scratch, .. } = self;
        match self.socket_type {
            SocketType::Req if !inbox.is_empty() => {
                bail!(State, "a req channel must receive the reply before it sends again")
            }
            SocketType::Req => return routing.send_request(peers, parts),
            SocketType::Rep if !inbox.is_empty() => {
                bail!(State, "a rep channel must receive a whole request before it sends")
            }
            SocketType::Rep => routing.send_reply(peers, parts)?,
            SocketType::Router => routing.send_routed(peers, parts)?,
            SocketType::XSub if !topics.remember(parts)? => drop(parts[0].payload.take()),
            SocketType::XSub => broadcast::broadcast(peers, topics.byte_limit, parts, scratch)
                .inspect_err(|_| topics.take_back(parts))?,
            _ => {
                topics.read_subscriptions(peers, inbox)?;
                broadcast::broadcast(peers, topics.byte_limit, parts, scratch)?;
            }
        }
        Ok(Sent::Yes)
    }

    /// Fills an empty inbox, for the types that must see a message before they know whether the user gets it.
    #[inline(never)]
    fn fetch_by_pattern(&mut self) -> Result<()> {
        let Self { peers, routing, topics, inbox, holding, .. } = self;
        match (self.socket_type, routing.open_request) {
            (SocketType::Req, Some(_)) => routing.fetch_reply(peers, inbox),
            (SocketType::Rep, None) => routing.fetch_request(peers, inbox),
            (SocketType::Router, _) => routing::fetch_routed(peers, inbox),
            (SocketType::XPub, _) => topics.read_subscriptions(peers, inbox),
            _ => holding.as_mut().map_or(Ok(()), |holding| holding.fetch(peers, inbox)),
        }
    }

    #[inline(always)]
    fn sends_plainly(&self) -> bool {
        matches!(self.socket_type, SocketType::Push | SocketType::Pair | SocketType::Dealer)
    }

    fn has_input(&mut self) -> Result<bool> {
        if self.inbox.is_empty() {
            if self.receives_plainly {
                return Ok(self.peers.next_with_input().is_some());
            }
            self.fetch_by_pattern()?;
        }
        Ok(!self.inbox.is_empty())
    }

    fn has_room(&mut self) -> bool {
        match self.socket_type {
            _ if self.sends_plainly() => self.peers.has_room(),
            SocketType::Req => self.routing.open_request.is_none() && self.inbox.is_empty() && self.peers.has_room(),
            SocketType::Rep => self.routing.open_request.is_some() && self.inbox.is_empty(),
            other => other.can_send(),
        }
    }
}

impl Socket for ShmemSocket {
    fn set_buffers(&mut self, buffers: Buffers) -> Result<()> {
        self.peers.spec.buffers = buffers;
        self.peers.port().receive_queue.store(buffers.receive_queue, Relaxed);
        self.peers.invalidate();
        Ok(())
    }

    fn bind(&mut self, address: &Address) -> Result<()> {
        self.peers.attach(address, true)
    }

    fn connect(&mut self, address: &Address) -> Result<()> {
        self.peers.attach(address, false)
    }

    fn detach(&mut self, address: &Address, _: Deadline) -> Result<u64> {
        let dropped = self.peers.port().dropped.load(Relaxed);
        self.peers.detach(address);
        self.follow_changes()?;
        Ok(self.peers.port().dropped.load(Relaxed) - dropped)
    }

    fn try_send(&mut self, parts: &mut [Message]) -> Result<Sent> {
        // The same code twice, so that a single part runs no loop.
        match parts {
            _ if self.is_sequenced => self.send_stamped(parts),
            [part] => self.send::<false>(std::slice::from_mut(part)),
            _ => self.send_parts(parts),
        }
    }

    fn send_marks(&mut self, next: &[Position], is_last: bool) -> Result<()> {
        // If a stopped process hides the latest peers, the others still get them.
        self.keep_up()?;
        broadcast::send_marks(&mut self.peers, next, is_last)
    }

    fn try_receive(&mut self, into: &mut Message) -> Result<bool> {
        if self.inbox.is_empty() {
            if !self.keep_up()? {
                return Ok(false);
            }
            match (self.socket_type, self.routing.open_request) {
                _ if self.receives_plainly => {
                    let Some(at) = self.peers.next_with_input() else { return Ok(false) };
                    if self.is_sequenced {
                        return self.take_stamped(at, into);
                    }
                    return self.peers.take(at, into, &mut self.inbox).map(|()| true);
                }
                (SocketType::Req, None) => bail!(State, "a req channel must send a request before it receives"),
                (SocketType::Rep, Some(_)) => {
                    bail!(State, "a rep channel must send the reply before it receives again")
                }
                _ => self.fetch_by_pattern()?,
            }
        }
        Ok(self.inbox.pop_front().map(|part| into.receive_from(part)).is_some())
    }

    fn try_send_copies(&mut self, bytes: &[u8], size: usize) -> usize {
        if size > LARGEST_IN_RING || !self.sends_plainly() || !self.keep_up().unwrap_or(false) {
            return 0;
        }
        let words = record::words_for_bytes(size) as usize;
        let mut sent = 0;
        while let rest = &bytes[sent * size..]
            && let Some(next) = rest.get(..size)
        {
            // Several peers take turns with each message.
            let (turn, mut count) = (if self.peers.list.len() == 1 { rest } else { next }, 0);
            let link = self.peers.send_in_turn(
                words,
                #[inline(always)]
                |outgoing| count = outgoing.finish_copies(turn, size),
            );
            let Ok(Some(_)) = link else { break };
            self.after_send(count);
            sent += count as usize;
        }
        sent
    }

    fn try_receive_copies(&mut self, buffer: &mut [u8], size: usize) -> Option<usize> {
        if !self.inbox.is_empty() || !self.receives_plainly || self.is_sequenced {
            return None;
        }
        if !self.keep_up().ok()? {
            return Some(0);
        }
        let mut received = 0;
        while let rest @ [_, ..] = &mut buffer[received * size..]
            && let Some(at) = self.peers.next_with_input()
        {
            match self.peers.take_copies(at, rest, size) {
                0 => return (received > 0).then_some(received),
                taken => received += taken as usize,
            }
        }
        Some(received)
    }

    fn ready(&mut self, interest: Events) -> Result<Events> {
        let mut ready = Events::empty();
        if !self.keep_up()? {
            return Ok(ready);
        }
        ready.set(Events::INPUT, interest.contains(Events::INPUT) && self.has_input()?);
        ready.set(Events::OUTPUT, interest.contains(Events::OUTPUT) && self.has_room());
        Ok(ready)
    }

    fn arm(&mut self, interest: Events, patient: bool) -> Result<Events> {
        loop {
            if !self.keep_up()? {
                // Nothing tells when the lock is free, so the waiter is to look again soon.
                std::thread::sleep(LOCK_RETRY);
                self.peers.bell.ring();
                return Ok(Events::empty());
            }
            self.peers.arm(interest, patient);
            self.was_armed_for_input = interest.contains(Events::INPUT);
            let is_current = !self.peers.has_changed();
            let ready = self.ready(interest)?;
            // A link that came or ended meanwhile was not armed, and its ring of the bell may have been silenced.
            if is_current && !self.peers.has_changed() {
                return Ok(ready);
            }
        }
    }

    fn is_still_armed(&mut self, interest: Events) -> bool {
        // A rep gets room only by receiving.
        (interest == Events::INPUT || self.socket_type == SocketType::Rep)
            && self.was_armed_for_input
            && self.peers.port().input.is_armed()
            && !self.peers.has_changed()
            && self.ready(interest).is_ok_and(|ready| ready.is_empty())
            && !self.peers.has_changed()
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.peers.bell.descriptor()
    }

    fn is_cheap_to_poll(&self) -> bool {
        true
    }

    fn peer_count(&self) -> PeerCount {
        let (member, port) = (self.peers.member().weak.clone(), self.peers.id);
        Arc::new(move || member.upgrade().map_or(0, |member| member.peer_count(port)))
    }

    fn gauge(&self) -> Gauge {
        status::gauge(self.peers.member(), self.peers.id)
    }

    fn receipt(&mut self) -> Receipt {
        status::receipt(self.peers.member(), self.peers.id)
    }

    fn custody(&mut self) -> Option<&mut dyn Custody> {
        matches!(self.socket_type, SocketType::Push | SocketType::Pull).then_some(self)
    }

    fn backlog(&mut self) -> Backlog {
        // What a connected peer has yet to read stays with it, unless that peer counts on the sender to keep it.
        if self.peers.has_held() {
            Backlog::Draining
        } else if self.socket_type != SocketType::XSub && self.peers.has_unclaimed() {
            Backlog::Unclaimed
        } else {
            Backlog::None
        }
    }
}

impl Drop for ShmemSocket {
    fn drop(&mut self) {
        if !self.inbox.is_empty() && self.socket_type != SocketType::XPub && self.holding.is_none() {
            log!(Error, "{}: {} parts of a message are dropped unread", self.peers.spec.label, self.inbox.len());
        }
    }
}

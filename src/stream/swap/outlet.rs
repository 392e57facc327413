//! The transport's socket behind its watermarks.
//!
//! The transport keeps the one in messages, `sndBufSize`, by itself. For the one in bytes, sends run on credit, and
//! the queue is looked at only when that is spent.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};

use super::SwapOptions;
use super::pace::{Flow, Patience, SHORTEST_NAP, SwapSpeed, Tally};
use crate::error::{ErrorKind, Result, bail};
use crate::message::{self, Message};
use crate::os::{self, Deadline};
use crate::transport::wait::{Waitable, Waiter};
use crate::transport::{Address, Events, Gauge, Place, Queue, Receipt, Sent, Socket, Transport};

const DEFAULT_HIGH_BYTES: u64 = 32 << 20;
/// Credit comes in steps of this part of the high watermark.
const STEPS: u64 = 16;
/// The same for a fast stream, which feels each step.
const FAST_STEPS: u64 = 4;

/// Why the transport takes nothing now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It might queue messages all the same, but could not give them back at a signal.
    NoPeer,
    QueueFull,
    SegmentFull,
}

pub struct Outlet {
    pub socket: Box<dyn Socket>,
    sent: Tally,
    /// Sends need no look at the queue while `sent.bytes` is below this.
    credit_until: u64,
    /// `sent` at the start of each step that the transport may still hold some of.
    steps: VecDeque<Tally>,
    /// At the last look: the messages that the transport was done with, and its peers.
    done: u64,
    peers: usize,
    /// `sent.messages` when one of those two last changed.
    sent_at_change: u64,
    /// `sent.messages` when it last had no peer.
    sent_with_no_peer: u64,
    /// The addresses that it binds, and those that it connects to.
    pub bound: Vec<Address>,
    pub connected: Vec<Address>,
    flow: Flow,
    patience: Patience,
    waiter: Waiter,
    /// Receipts to make once so many messages have been sent.
    promised: VecDeque<(u64, Arc<OnceLock<Receipt>>)>,
    gauge: Gauge,
    transport: Arc<Transport>,
    options: SwapOptions,
}

/// The high watermark. Fast receivers raise its default to what is `ample` for them.
pub fn high_bytes(options: &SwapOptions, transport: &Transport, ample: u64) -> u64 {
    match options.high_bytes {
        0 => DEFAULT_HIGH_BYTES.max(ample).min(transport.relief().share()).max(1),
        given => given,
    }
}

#[inline(always)]
pub fn size_of_parts(parts: &[Message]) -> u64 {
    match parts {
        [part] => part.payload.size() as u64,
        _ => parts.iter().map(|part| part.payload.size() as u64).sum(),
    }
}

/// Refuses a message that could never be sent. Accepted, it would block all that follow.
pub fn check_fit(transport: &Transport, parts: &[Message]) -> Result<()> {
    let most = transport.relief().largest_message();
    if size_of_parts(parts) > most {
        let payloads = parts.iter().map(|part| &part.payload).filter(|it| transport.place_of(it) != Place::Elsewhere);
        let size: u64 = payloads.map(|it| it.size() as u64).sum();
        if size > most {
            bail!(NoMemory, "a message of {size} bytes can never fit in a segment of {most}; raise --shm-segment-size");
        }
    }
    Ok(())
}

/// Moves parts out of the segment, where they may be in the way of the messages before them.
pub fn vacate(transport: &Transport, parts: &mut [Message]) -> Result<()> {
    for part in parts.iter_mut().filter(|part| transport.place_of(&part.payload) == Place::Segment) {
        let mut copy = message::heap_block(part.payload.size(), part.alignment as usize)?;
        copy.fill(part.payload.bytes());
        part.payload = copy;
    }
    Ok(())
}

impl Outlet {
    pub fn new(socket: Box<dyn Socket>, transport: Arc<Transport>, options: SwapOptions, speed: SwapSpeed) -> Self {
        Self {
            gauge: socket.gauge(),
            socket,
            sent: Tally::default(),
            credit_until: 0,
            steps: VecDeque::new(),
            done: 0,
            peers: 0,
            sent_at_change: 0,
            sent_with_no_peer: 0,
            bound: Vec::new(),
            connected: Vec::new(),
            flow: Flow::new(),
            patience: Patience::new(speed),
            waiter: Waiter::default(),
            promised: VecDeque::new(),
            transport,
            options,
        }
    }

    /// Whether a send needs no look at the queue, after so many bytes that are yet to be counted.
    #[inline(always)]
    pub fn has_credit_after(&self, bytes: u64) -> bool {
        self.sent.bytes + bytes < self.credit_until
    }

    /// The socket has taken these.
    pub fn count(&mut self, messages: u64, bytes: u64) {
        self.sent.add(messages, bytes);
    }

    #[inline(always)]
    pub fn try_send(&mut self, parts: &mut [Message]) -> Result<Sent> {
        let size = size_of_parts(parts);
        let sent = self.socket.try_send(parts)?;
        if sent == Sent::Yes {
            self.count(1, size);
        }
        Ok(sent)
    }

    /// `Socket::try_send_copies`, as far as the credit goes.
    pub fn send_copies_on_credit(&mut self, bytes: &[u8], size: usize) -> usize {
        let allowed = (self.credit_until.saturating_sub(self.sent.bytes) as usize).next_multiple_of(size.max(1));
        let count = self.socket.try_send_copies(&bytes[..allowed.min(bytes.len())], size);
        self.count(count as u64, (count * size) as u64);
        count
    }

    /// Sends, or else says what is in the way.
    pub fn offer(&mut self, parts: &mut [Message]) -> Result<Option<Stall>> {
        if !self.has_credit_after(0)
            && let Some(stall) = self.renew_credit()
        {
            return Ok(Some(stall));
        }
        let mut sent = self.try_send(parts)?;
        if sent == Sent::NeedsImport {
            check_fit(&self.transport, parts)?;
            match parts.iter_mut().try_for_each(|part| self.transport.import(&mut part.payload, Deadline::Now)) {
                Err(cause) if cause.kind() == ErrorKind::Timeout => return Ok(Some(Stall::SegmentFull)),
                outcome => outcome?,
            }
            sent = self.try_send(parts)?;
        }
        // A peer is counted a moment before the socket can send to it.
        let stall = if self.sent.messages == self.sent_with_no_peer { Stall::NoPeer } else { Stall::QueueFull };
        Ok((sent != Sent::Yes).then_some(stall))
    }

    /// Like [`Outlet::offer`], but it waits for a peer that has just been dialled, and for a receiver that has lately
    /// been faster than the swap would be.
    pub fn offer_patiently(&mut self, parts: &mut [Message], latest: Deadline) -> Result<Option<Stall>> {
        let mut stall = self.offer(parts)?;
        if stall == Some(Stall::NoPeer) {
            let start = Instant::now();
            let end = start + self.patience.allow_for_peer(start);
            stall = self.offer_until(parts, Stall::NoPeer, latest.min(Deadline::At(end)))?;
        }
        if stall == Some(Stall::QueueFull) {
            let start = Instant::now();
            let end = start + self.patience.allow(start, self.sent);
            stall = self.offer_until(parts, Stall::QueueFull, latest.min(Deadline::At(end)))?;
            self.patience.spend(start, start.elapsed(), self.sent, stall.is_none());
        }
        Ok(stall)
    }

    /// Offers the parts for as long as that is what is in the way.
    fn offer_until(&mut self, parts: &mut [Message], awaited: Stall, end: Deadline) -> Result<Option<Stall>> {
        let mut waiter = self.waiter;
        let mut offer = Offer { outlet: self, parts, awaited, stall: Some(awaited) };
        let outcome = waiter.wait(&mut offer, end);
        offer.outlet.waiter = waiter;
        match outcome {
            Err(cause) if cause.kind() != ErrorKind::Timeout => Err(cause),
            _ => Ok(offer.stall),
        }
    }

    pub fn connect(&mut self, address: &Address) -> Result<()> {
        self.socket.connect(address)?;
        self.connected.push(address.clone());
        self.patience.note_dial(Instant::now());
        Ok(())
    }

    /// What is in the way after a stall: the queue must first fall to its low watermark.
    pub fn remaining_stall(&mut self) -> Option<Stall> {
        let queue = self.look();
        let high = self.high_bytes();
        let low = if self.options.low_bytes > 0 { self.options.low_bytes } else { high / 2 };
        let is_short =
            queue.capacity.is_none_or(|most| queue.messages as f64 <= most as f64 * low as f64 / high as f64);
        match self.queues() {
            0 => Some(Stall::NoPeer),
            1 if !is_short || self.queued_bytes() > low => Some(Stall::QueueFull),
            // With several receivers, a stalled one would keep the sum above any watermark.
            _ => None,
        }
    }

    /// A receipt that also covers the `backlog` of messages that are yet to be offered.
    pub fn receipt(&mut self, backlog: u64) -> Receipt {
        let slot = Arc::new(OnceLock::new());
        self.promised.push_back((self.sent.messages + backlog, slot.clone()));
        self.keep_promises(backlog);
        Box::new(move || slot.get().is_some_and(|is_done| is_done()))
    }

    pub fn keep_promises(&mut self, backlog: u64) {
        while let Some((_, slot)) = self.promised.front().filter(|(due, _)| backlog == 0 || *due <= self.sent.messages)
        {
            slot.get_or_init(|| self.socket.receipt());
            self.promised.pop_front();
        }
    }

    /// No message takes less than a byte on its way.
    pub fn bytes_sent(&self) -> u64 {
        self.sent.bytes + self.sent.messages
    }

    /// The bytes that the drainer sends between two receipts.
    pub fn step(&self) -> u64 {
        self.high_bytes().div_ceil(STEPS)
    }

    fn high_bytes(&self) -> u64 {
        high_bytes(&self.options, &self.transport, self.flow.ample_bytes())
    }

    /// How many queues share the messages, or 0 with no peer. An address that it connects to has one even with no peer.
    fn queues(&self) -> usize {
        if self.peers == 0 { 0 } else { self.peers.max(self.connected.len() + self.bound.len().min(1)) }
    }

    /// At most a step too many. It takes the transport to finish messages in order.
    fn queued_bytes(&self) -> u64 {
        if self.done == self.sent.messages { 0 } else { self.steps.front().map_or(0, |it| self.sent.bytes - it.bytes) }
    }

    fn look(&mut self) -> Queue {
        let status = (self.gauge)();
        let queue = status.outgoing.unwrap_or_default();
        if self.peers == 0 {
            self.sent_with_no_peer = self.sent.messages;
        }
        let seen = (status.peers, self.sent.messages.saturating_sub(queue.messages));
        if seen != (self.peers, self.done) {
            ((self.peers, self.done), self.sent_at_change) = (seen, self.sent.messages);
        }
        while self.steps.get(1).is_some_and(|next| next.messages <= self.done) {
            self.steps.pop_front();
        }
        if self.done == self.sent.messages {
            self.steps.clear();
        }
        if self.steps.is_empty() || self.peers == 0 {
            self.credit_until = 0;
        }
        self.flow.note(Instant::now(), self.sent.bytes - self.queued_bytes());
        queue
    }

    fn renew_credit(&mut self) -> Option<Stall> {
        let mut high = self.high_bytes();
        let mut credit = high.div_ceil(STEPS).max(high.min(self.flow.ample_bytes()) / FAST_STEPS);
        if self.peers == 0 || self.queued_bytes() >= high {
            self.look();
            high = self.high_bytes();
            match self.queues() as u64 {
                0 => return Some(Stall::NoPeer),
                _ if self.queued_bytes() < high => {}
                // A stalled or absent receiver must not starve the others. Only a whole round that nobody reads is a stall.
                queues @ 2.. if self.sent.messages - self.sent_at_change < queues => {
                    credit = credit.max(queues * self.queued_bytes().div_ceil(self.sent.messages - self.done));
                }
                _ => return Some(Stall::QueueFull),
            }
        }
        self.steps.push_back(self.sent);
        self.credit_until = self.sent.bytes.saturating_add(credit);
        None
    }
}

/// A message that waits for a stall to end.
struct Offer<'a> {
    outlet: &'a mut Outlet,
    parts: &'a mut [Message],
    awaited: Stall,
    stall: Option<Stall>,
}

impl Waitable for Offer<'_> {
    fn attempt(&mut self) -> Result<bool> {
        self.stall = self.outlet.offer(self.parts)?;
        Ok(self.stall != Some(self.awaited))
    }

    fn is_cheap_to_attempt(&self) -> bool {
        self.outlet.socket.is_cheap_to_poll()
    }

    fn awaits_reply_or_room(&self) -> bool {
        true
    }

    /// The wait is too short for that to matter.
    fn is_interrupted(&self) -> bool {
        false
    }

    fn sleep(&mut self, end: Deadline, _patient: bool, _interruptible: bool) -> Result<()> {
        let outlet = &mut *self.outlet;
        if outlet.socket.is_cheap_to_poll() {
            std::thread::yield_now();
            return Ok(());
        }
        // The descriptor tells of room in messages, but not of room in bytes, nor of a peer.
        let has_credit = outlet.has_credit_after(0);
        if !outlet.socket.arm(Events::OUTPUT, true)?.is_empty() && has_credit {
            return Ok(());
        }
        let nap = if self.awaited == Stall::NoPeer { SHORTEST_NAP } else { outlet.flow.nap(outlet.high_bytes()) };
        let until = if has_credit { end } else { end.min(Deadline::after(nap)) };
        os::poll(&mut [PollFd::from_borrowed_fd(outlet.socket.descriptor(), PollFlags::IN)], until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::{Buffers, SocketSpec, SocketType, Status, TransportKind, TransportOptions};

    #[test]
    fn a_peer_that_is_counted_before_its_link_works_is_no_full_queue() {
        let transport = Transport::new(TransportKind::Zeromq, &TransportOptions::default()).unwrap();
        let spec = SocketSpec {
            socket_type: SocketType::Push,
            identity: "sender".into(),
            label: "sender".into(),
            buffers: Buffers::DEFAULT,
            sequencing: None,
            bulletin: Arc::default(),
            is_expendable: false,
        };
        let (socket, speed) = (transport.open_socket(spec).unwrap(), SwapSpeed::on(transport.kind()));
        let mut outlet = Outlet::new(socket, transport, SwapOptions::default(), speed);
        outlet.count(7, 700);
        outlet.gauge = Arc::new(|| Status { peers: 1, ..Status::default() });
        assert_eq!(outlet.offer(&mut [Message::default()]).unwrap(), Some(Stall::NoPeer));
        outlet.count(1, 100);
        assert_eq!(outlet.offer(&mut [Message::default()]).unwrap(), Some(Stall::QueueFull));
    }
}

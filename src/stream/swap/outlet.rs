//! The transport's socket behind its watermarks.
//!
//! The transport keeps the one in messages, `sndBufSize`, by itself. For the one in bytes, sends run on credit, and
//! the queue is looked at only when that is spent.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::SwapOptions;
use crate::error::{ErrorKind, Result, bail};
use crate::message::{self, Message};
use crate::os::{self, Deadline};
use crate::transport::{Address, Events, Gauge, Place, Queue, Receipt, Sent, Socket, Transport};

const DEFAULT_HIGH_BYTES: u64 = 32 << 20;
/// Credit comes in steps of this part of the high watermark.
const STEPS: u64 = 16;
/// What swapping costs at best. A receiver that is faster than that is better waited for.
const SWAP_NS_PER_MESSAGE: u64 = 100;
const SWAP_BYTES_PER_NS: u64 = 4;
/// Enough for a receiver that has lost its core for a time slice.
const MOST_PATIENCE: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_micros(100);

/// Why the transport takes nothing now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It might queue messages all the same, but could not give them back at a signal.
    NoPeer,
    QueueFull,
    SegmentFull,
}

/// Totals since the socket was opened.
#[derive(Clone, Copy, Default)]
struct Tally {
    messages: u64,
    bytes: u64,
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
    /// The addresses that it binds, and those that it connects to.
    pub bound: Vec<Address>,
    pub connected: Vec<Address>,
    /// How long a send may wait, and `sent` when that was last topped up.
    patience: (Duration, Tally),
    /// Receipts to make once so many messages have been sent.
    promised: VecDeque<(u64, Arc<OnceLock<Receipt>>)>,
    gauge: Gauge,
    transport: Arc<Transport>,
    options: SwapOptions,
}

pub fn high_bytes(options: &SwapOptions, transport: &Transport) -> u64 {
    if options.high_bytes > 0 { options.high_bytes } else { DEFAULT_HIGH_BYTES.min(transport.relief().share()).max(1) }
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
    pub fn new(socket: Box<dyn Socket>, transport: Arc<Transport>, options: SwapOptions) -> Self {
        Self {
            gauge: socket.gauge(),
            socket,
            sent: Tally::default(),
            credit_until: 0,
            steps: VecDeque::new(),
            done: 0,
            peers: 0,
            sent_at_change: 0,
            bound: Vec::new(),
            connected: Vec::new(),
            patience: (MOST_PATIENCE, Tally::default()),
            promised: VecDeque::new(),
            transport,
            options,
        }
    }

    /// The path of an unused swap. With no credit left it is `Sent::Blocked`.
    #[inline(always)]
    pub fn send_on_credit(&mut self, parts: &mut [Message]) -> Result<Sent> {
        if self.sent.bytes >= self.credit_until {
            return Ok(Sent::Blocked);
        }
        let bytes = size_of_parts(parts);
        let sent = self.socket.try_send(parts)?;
        if sent == Sent::Yes {
            self.sent = Tally { messages: self.sent.messages + 1, bytes: self.sent.bytes + bytes };
        }
        Ok(sent)
    }

    /// The same for `Socket::try_send_copies`.
    pub fn send_copies_on_credit(&mut self, bytes: &[u8], size: usize) -> usize {
        let allowed = (self.credit_until.saturating_sub(self.sent.bytes) as usize).next_multiple_of(size.max(1));
        let count = self.socket.try_send_copies(&bytes[..allowed.min(bytes.len())], size);
        self.sent =
            Tally { messages: self.sent.messages + count as u64, bytes: self.sent.bytes + (count * size) as u64 };
        count
    }

    /// Sends, or else says what is in the way.
    pub fn offer(&mut self, parts: &mut [Message]) -> Result<Option<Stall>> {
        if self.sent.bytes >= self.credit_until
            && let Some(stall) = self.renew_credit()
        {
            return Ok(Some(stall));
        }
        let mut sent = self.send_on_credit(parts)?;
        if sent == Sent::NeedsImport {
            check_fit(&self.transport, parts)?;
            match parts.iter_mut().try_for_each(|part| self.transport.import(&mut part.payload, Deadline::Now)) {
                Err(cause) if cause.kind() == ErrorKind::Timeout => return Ok(Some(Stall::SegmentFull)),
                outcome => outcome?,
            }
            sent = self.send_on_credit(parts)?;
        }
        Ok((sent != Sent::Yes).then_some(Stall::QueueFull))
    }

    /// Like [`Outlet::offer`], but it waits for a receiver that has lately been faster than the swap would be.
    pub fn offer_patiently(&mut self, parts: &mut [Message]) -> Result<Option<Stall>> {
        let mut stall = self.offer(parts)?;
        if stall != Some(Stall::QueueFull) {
            return Ok(stall);
        }
        let (left, since) = self.patience;
        let earned = (self.sent.messages - since.messages) * SWAP_NS_PER_MESSAGE
            + (self.sent.bytes - since.bytes) / SWAP_BYTES_PER_NS;
        let end = Instant::now() + MOST_PATIENCE.min(left + Duration::from_nanos(earned));
        while stall == Some(Stall::QueueFull) && Instant::now() < end {
            self.pause()?;
            stall = self.offer(parts)?;
        }
        self.patience = (end.saturating_duration_since(Instant::now()), self.sent);
        Ok(stall)
    }

    fn pause(&mut self) -> Result<()> {
        if self.socket.is_cheap_to_poll() {
            std::thread::yield_now();
            return Ok(());
        }
        // The descriptor tells of room in messages, but not of room in bytes.
        if !self.socket.arm(Events::OUTPUT, true)?.is_empty() && self.sent.bytes < self.credit_until {
            return Ok(());
        }
        os::poll(&mut [PollFd::from_borrowed_fd(self.socket.descriptor(), PollFlags::IN)], Deadline::after(NAP))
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
        high_bytes(&self.options, &self.transport)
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
        queue
    }

    fn renew_credit(&mut self) -> Option<Stall> {
        let high = self.high_bytes();
        let mut credit = high.div_ceil(STEPS);
        if self.peers == 0 || self.queued_bytes() >= high {
            self.look();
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

//! A producer's socket in a tree. It keeps each message until the root has published it.
//!
//! A thread sends one batch at a time through the parent, and again until the root's receipt comes. The relays on the
//! way keep nothing, so their deaths lose nothing. The root drops what it has had before, by the producer's numbers.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use super::SOON;
use super::patience::{Flight, RoundTrips};
use super::protocol::{Frame, Progress};
use super::uplink::{Signs, Uplink};
use crate::error::{Result, bail};
use crate::logging::{Throttle, log};
use crate::message::{Message, Position};
use crate::os::{self, Beacon, Deadline, Latch, lock};
use crate::stream::history::{Wire, put_message};
use crate::transport::{
    Address, Backlog, Buffers, Events, Gauge, PeerCount, Queue, Receipt, Sent, Socket, SocketSpec, Status,
};

/// A batch ends with the message that takes it past this.
const BATCH_BYTES: usize = 1 << 20;
/// No further message is taken while so much waits.
const MOST_BYTES: usize = 64 << 20;

pub struct Submitter {
    shared: Arc<Shared>,
    /// Stands for `room`.
    beacon: Beacon,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    label: String,
    uplink: Mutex<Uplink>,
    outbox: Mutex<Outbox>,
    /// For the thread, and for the channel. The first is the line's alarm.
    work: Arc<Latch>,
    room: Latch,
}

struct Outbox {
    /// Each as it is written in a submission.
    messages: VecDeque<Vec<u8>>,
    /// Of the first of them. The stream is random.
    first: Position,
    bytes: usize,
    /// 0 is no limit.
    capacity: usize,
    is_closed: bool,
}

impl Outbox {
    fn has_room(&self) -> bool {
        self.bytes < MOST_BYTES && (self.capacity == 0 || self.messages.len() < self.capacity)
    }

    fn end(&self) -> Position {
        Position { number: self.first.number + self.messages.len() as u64, ..self.first }
    }

    /// Says whether the receipt was news.
    fn settle(&mut self, next: Position) -> bool {
        let is_news = self.first < next && next <= self.end();
        if is_news {
            let done = self.messages.drain(..(next.number - self.first.number) as usize);
            self.bytes -= done.map(|message| message.len()).sum::<usize>();
            self.first = next;
        }
        is_news
    }

    fn batch(&self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        for message in &self.messages {
            bytes.extend_from_slice(message);
            if bytes.len() >= BATCH_BYTES {
                break;
            }
        }
        (!bytes.is_empty()).then(|| Frame::Submission { first: self.first, messages: &bytes }.encode())
    }
}

impl Submitter {
    pub fn new(mut uplink: Uplink, spec: &SocketSpec) -> Result<Self> {
        let first = Position { stream: os::random(), epoch: os::wall_clock_ns(), number: 0 };
        let capacity = spec.buffers.send_queue as usize;
        let shared = Shared {
            label: spec.label.clone(),
            work: uplink.line().alarm().clone(),
            uplink: Mutex::new(uplink),
            outbox: Mutex::new(Outbox { messages: VecDeque::new(), first, bytes: 0, capacity, is_closed: false }),
            room: Latch::new()?,
        };
        let beacon = Beacon::new()?;
        beacon.add(shared.room.poll_fd().as_fd())?;
        Ok(Self { shared: Arc::new(shared), beacon, thread: None })
    }

    /// It starts with the first message, when the channel has all its addresses.
    fn start(&mut self) -> Result<()> {
        if self.thread.is_none() {
            let shared = self.shared.clone();
            self.thread = Some(os::spawn("fmq-submit", move || shared.submit())?);
        }
        Ok(())
    }
}

impl Shared {
    fn submit(&self) {
        let (mut flight, mut trips, complaints) = (None, RoundTrips::new(), Throttle::default());
        loop {
            self.work.lower();
            if lock(&self.outbox).is_closed {
                return;
            }
            if let Err(cause) = self.step(&mut flight, &mut trips).and_then(|due| self.work.wait(Deadline::At(due))) {
                if complaints.allows("failure") {
                    log!(Error, "{}: {cause}", self.label);
                }
                std::thread::sleep(SOON);
            }
        }
    }

    /// Returns when to go on.
    fn step(&self, flight: &mut Option<Flight>, trips: &mut RoundTrips) -> Result<Instant> {
        let (mut uplink, now, mut has_spoken) = (lock(&self.uplink), Instant::now(), false);
        while let Some(receipt) = uplink.line().take_receipt() {
            if let Some(Frame::Receipt { next }) = Frame::decode(receipt.payload.bytes()) {
                has_spoken |= lock(&self.outbox).settle(next);
            }
        }
        // Only its line tells of its parent, and in a search that leads elsewhere.
        let signs = Signs { has_spoken, is_linked: uplink.has_line() && !uplink.is_searching() };
        let due = uplink.steer(signs, now, &Progress::default)?;
        if has_spoken {
            self.room.raise();
            flight.take().into_iter().for_each(|it| trips.land(it, now));
        }
        if uplink.is_searching() {
            *flight = None;
        } else if flight.as_ref().is_none_or(|it| now >= it.due) {
            let (before, batch) = (flight.take(), lock(&self.outbox).batch());
            if let Some(batch) = batch
                && uplink.line().send(&batch)?
            {
                *flight = Some(trips.launch(before, batch.len(), uplink.interval(), now));
            }
        }
        Ok(flight.as_ref().map_or(due, |it| due.min(it.due)))
    }
}

impl Socket for Submitter {
    fn set_buffers(&mut self, buffers: Buffers) -> Result<()> {
        lock(&self.shared.outbox).capacity = buffers.send_queue as usize;
        Ok(())
    }

    fn bind(&mut self, _: &Address) -> Result<()> {
        bail!(Config, "{}", super::NO_BIND)
    }

    fn connect(&mut self, address: &Address) -> Result<()> {
        lock(&self.shared.uplink).add(address)
    }

    /// What has no receipt goes through the next parent.
    fn detach(&mut self, address: &Address, _: Deadline) -> Result<u64> {
        lock(&self.shared.uplink).remove(address);
        self.shared.work.raise();
        Ok(0)
    }

    fn try_send(&mut self, parts: &mut [Message]) -> Result<Sent> {
        self.start()?;
        let mut outbox = lock(&self.shared.outbox);
        if !outbox.has_room() {
            return Ok(Sent::Blocked);
        }
        let mut message = Vec::new();
        put_message(&mut message, outbox.end(), parts);
        outbox.bytes += message.len();
        outbox.messages.push_back(message);
        if outbox.messages.len() == 1 {
            self.shared.work.raise();
        }
        parts.iter_mut().for_each(|part| part.payload.clear());
        Ok(Sent::Yes)
    }

    fn try_receive(&mut self, _: &mut Message) -> Result<bool> {
        Ok(false)
    }

    fn ready(&mut self, interest: Events) -> Result<Events> {
        Ok(if lock(&self.shared.outbox).has_room() { interest & Events::OUTPUT } else { Events::empty() })
    }

    fn arm(&mut self, interest: Events, _: bool) -> Result<Events> {
        self.shared.room.lower();
        self.ready(interest)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.beacon.descriptor()
    }

    fn is_cheap_to_poll(&self) -> bool {
        false
    }

    fn peer_count(&self) -> PeerCount {
        let shared = Arc::downgrade(&self.shared);
        // One that is between two parents must not be taken for one whose messages have nowhere to go.
        Arc::new(move || shared.upgrade().is_some_and(|it| lock(&it.uplink).is_served()).into())
    }

    fn gauge(&self) -> Gauge {
        let (shared, peer_count) = (Arc::downgrade(&self.shared), self.peer_count());
        let figures = lock(&self.shared.uplink).figures();
        Arc::new(move || {
            let outgoing = shared.upgrade().map(|shared| {
                let outbox = lock(&shared.outbox);
                Queue {
                    messages: outbox.messages.len() as u64,
                    capacity: Some(outbox.capacity as u64).filter(|&it| it > 0),
                }
            });
            Status { peers: peer_count(), outgoing, figures: figures().into(), ..Status::default() }
        })
    }

    fn receipt(&mut self) -> Receipt {
        let (shared, end) = (Arc::downgrade(&self.shared), lock(&self.shared.outbox).end());
        Box::new(move || shared.upgrade().is_some_and(|it| lock(&it.outbox).first >= end))
    }

    fn backlog(&mut self) -> Backlog {
        let is_empty = lock(&self.shared.outbox).messages.is_empty();
        let uplink = lock(&self.shared.uplink);
        match uplink.is_hopeful() || uplink.is_served() {
            _ if is_empty => Backlog::None,
            true => Backlog::Draining,
            false => Backlog::Unclaimed,
        }
    }
}

impl Drop for Submitter {
    fn drop(&mut self) {
        lock(&self.shared.outbox).is_closed = true;
        self.shared.work.raise();
        self.thread.take().into_iter().for_each(os::join);
        let count = lock(&self.shared.outbox).messages.len();
        if count > 0 {
            log!(Error, "{}: closing drops {count} messages that the root has not confirmed", self.shared.label);
        }
    }
}

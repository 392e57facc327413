//! A subscriber's part in a tree: its socket is connected to one parent, and that parent's history fills its holes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::protocol::Progress;
use super::trunk::Tap;
use super::uplink::{Signs, Uplink};
use crate::error::{ErrorKind, Result};
use crate::message::{Message, Payload, Position};
use crate::os::{Beacon, Deadline, lock};
use crate::stream::history::{Allocate, History, Recall, Wire, Wish};
use crate::stream::merge::Merge;
use crate::transport::{Address, Bulletin, Socket, Upward};

pub struct Branch {
    /// The receiver's merge has it too, on the same thread.
    uplink: Arc<Mutex<Uplink>>,
    bulletin: Arc<Bulletin>,
    /// Its alarm says that the parent's link has begun or ended, or that the line has news.
    tap: Arc<Tap>,
    connected: Option<Address>,
    /// The peers that the socket had before, which take a moment to leave.
    abandoned: Vec<u32>,
    /// A message has come since the last steering.
    pub has_spoken: bool,
    /// It has passed a submission up, so receipts may come.
    has_passed: bool,
    /// When to steer again. With none, only the alarm calls for that.
    due: Option<Instant>,
}

/// What steering came to.
pub enum Turn {
    None,
    /// The line may have brought something for the merge.
    News,
    /// The line has reached another relay. To ask its history at once saves a round trip.
    Dialled,
    /// A relay has told the next position of each of its streams.
    Told(Vec<Position>),
}

impl Branch {
    /// The socket that it steers posts to that bulletin.
    pub fn new(mut uplink: Uplink, bulletin: &Arc<Bulletin>) -> Self {
        Self {
            tap: uplink.line().tap().clone(),
            uplink: Arc::new(Mutex::new(uplink)),
            bulletin: bulletin.clone(),
            connected: None,
            abandoned: Vec::new(),
            has_spoken: false,
            has_passed: false,
            due: Some(Instant::now()),
        }
    }

    /// Adds what calls for steering, besides the pause.
    pub fn signal_through(&self, beacon: &Beacon) -> Result<()> {
        beacon.add(self.tap.alarm.poll_fd())
    }

    pub fn history(&self) -> Box<dyn History> {
        Box::new(Inherited(self.uplink.clone()))
    }

    pub fn with_uplink<T>(&self, work: impl FnOnce(&Uplink) -> T) -> T {
        work(&lock(&self.uplink))
    }

    pub fn connect(&mut self, socket: &mut dyn Socket, address: &Address) -> Result<()> {
        lock(&self.uplink).add(address)?;
        self.follow(socket)
    }

    pub fn detach(&mut self, socket: &mut dyn Socket, address: &Address, deadline: Deadline) -> Result<u64> {
        let mut uplink = lock(&self.uplink);
        uplink.remove(address);
        self.tap.alarm.raise();
        self.connected.take_if(|_| uplink.parent().is_none()).map_or(Ok(0), |old| socket.detach(&old, deadline))
    }

    /// The owner gets a message, by whichever path.
    #[inline(always)]
    pub fn note_taken(&self) {
        self.tap.has_taken.store(true, Relaxed);
    }

    /// For a receiver that has found nothing, and is not in the middle of a message.
    pub fn steer(&mut self, socket: &mut dyn Socket, merge: &Merge) -> Result<Turn> {
        let (has_spoken, mut uplink) = (std::mem::take(&mut self.has_spoken), lock(&self.uplink));
        self.tap.has_run_out.store(true, Relaxed);
        if has_spoken {
            let mut positions = merge.positions();
            uplink.line().note_message(positions.next().filter(|_| positions.next().is_none()));
        }
        let (has_news, wants_marks) = (self.tap.alarm.is_raised(), merge.wants_marks());
        if has_news {
            self.tap.alarm.lower();
        } else if self.due.is_none() && !wants_marks {
            return Ok(Turn::None);
        }
        let signs = Signs { has_spoken, is_linked: self.bulletin.has_peer_besides(&self.abandoned) };
        // After a failure it is not left dozing.
        let now = *self.due.insert(Instant::now());
        let due = uplink.steer(signs, now, &|| Progress::new(merge.positions(), wants_marks, true))?;
        self.due = if wants_marks { Some(due) } else { uplink.doze() };
        let turn = match uplink.ends.take() {
            Some(ends) => Turn::Told(ends),
            None if uplink.has_new_history => Turn::Dialled,
            None if has_news => Turn::News,
            None => Turn::None,
        };
        drop(uplink);
        self.follow(socket).map(|()| turn)
    }

    /// After steering: when to do so again.
    pub fn pause(&self) -> Option<Duration> {
        self.due.map(|due| due.saturating_duration_since(Instant::now()))
    }

    pub fn has_receipts(&self) -> bool {
        self.has_passed && lock(&self.uplink).line().has_receipts()
    }

    fn follow(&mut self, socket: &mut dyn Socket) -> Result<()> {
        let uplink = lock(&self.uplink);
        if let Some(parent) = uplink.parent().filter(|&parent| self.connected.as_ref() != Some(parent)) {
            self.abandoned = self.bulletin.peers();
            self.connected.take().map_or(Ok(()), |old| socket.abandon(&old))?;
            socket.connect(parent)?;
            self.connected = Some(parent.clone());
        }
        Ok(())
    }
}

impl Upward for Branch {
    fn level(&self) -> u8 {
        lock(&self.uplink).level()
    }

    fn streams(&self) -> Vec<u64> {
        lock(&self.uplink).streams.clone()
    }

    fn pass(&mut self, frame: &[u8]) -> Result<()> {
        let mut uplink = lock(&self.uplink);
        self.has_passed = true;
        if uplink.is_searching() { Ok(()) } else { uplink.line().send(frame).map(drop) }
    }

    fn take_receipt(&mut self) -> Option<Message> {
        lock(&self.uplink).line().take_receipt()
    }
}

/// The history of whichever relay the line leads to. All relays know a message by the same position.
struct Inherited(Arc<Mutex<Uplink>>);

impl History for Inherited {
    fn seek(&mut self, wish: Wish) {
        lock(&self.0).history.seek(wish);
    }

    fn read(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall> {
        let mut uplink = lock(&self.0);
        // The answer to a search's first greeting must not wait behind a long reply.
        if uplink.is_searching() && uplink.has_ungreeted_link() {
            return Ok(Recall::Pending);
        }
        let outcome = uplink.history.read(parts, allocate);
        uplink.awaits_reply = matches!(outcome, Ok(Recall::Pending));
        uplink.is_catching_up |= matches!(outcome, Ok(Recall::Message(_)));
        match outcome {
            // The uplink deals with a parent that has gone, and tells of it.
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Recall::End),
            outcome => outcome,
        }
    }

    fn read_due(&mut self, due: &Position, into: &mut Payload, allocate: Allocate<'_>) -> bool {
        let mut uplink = lock(&self.0);
        let has_read = uplink.history.read_due(due, into, allocate);
        uplink.is_catching_up |= has_read;
        has_read
    }

    fn rest(&mut self) {
        let mut uplink = lock(&self.0);
        uplink.awaits_reply = false;
        uplink.history.rest();
    }
}

//! A subscriber's part in a tree: its socket is connected to one parent, and that parent's history fills its holes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::protocol::Progress;
use super::uplink::{Signs, Uplink};
use crate::error::{ErrorKind, Result};
use crate::message::{Message, Position};
use crate::os::{Beacon, Deadline, Latch, lock};
use crate::stream::history::{Allocate, History, Recall, Wish};
use crate::transport::{Address, Bulletin, Socket, Upward};

pub struct Branch {
    /// The receiver's merge has it too, on the same thread.
    uplink: Arc<Mutex<Uplink>>,
    bulletin: Arc<Bulletin>,
    /// The parent's link has begun or ended.
    alarm: Arc<Latch>,
    connected: Option<Address>,
    /// The peers that the socket had before, which take a moment to leave.
    abandoned: Vec<u32>,
    /// A message has come since the last steering.
    pub has_spoken: bool,
    /// It has passed a submission up, so receipts may come.
    has_passed: bool,
    /// Until then only the alarm calls for steering.
    rests_until: Instant,
    due: Instant,
}

/// What steering came to.
pub enum Turn {
    None,
    /// The line has brought something, for the merge or for the next steering.
    News,
    /// A relay has told the next position of each of its streams.
    Told(Vec<Position>),
}

impl Branch {
    /// The socket that it steers posts to that bulletin.
    pub fn new(uplink: Uplink, bulletin: &Arc<Bulletin>) -> Result<Self> {
        Ok(Self {
            uplink: Arc::new(Mutex::new(uplink)),
            bulletin: bulletin.clone(),
            alarm: bulletin.alarm()?,
            connected: None,
            abandoned: Vec::new(),
            has_spoken: false,
            has_passed: false,
            rests_until: Instant::now(),
            due: Instant::now(),
        })
    }

    /// Adds all that calls for steering, besides the pause.
    pub fn signal_through(&self, beacon: &Beacon) -> Result<()> {
        beacon.add(self.alarm.poll_fd())?;
        beacon.add(lock(&self.uplink).line.line_descriptor())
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
        self.rests_until = Instant::now();
        self.connected.take_if(|_| uplink.parent().is_none()).map_or(Ok(0), |old| socket.detach(&old, deadline))
    }

    /// For a receiver that has found nothing, and is not in the middle of a message.
    pub fn steer(&mut self, socket: &mut dyn Socket, progress: &dyn Fn() -> Progress) -> Result<Turn> {
        let (has_spoken, now) = (std::mem::take(&mut self.has_spoken), Instant::now());
        if now < self.rests_until && !self.has_passed && !self.alarm.is_raised() {
            return Ok(Turn::None);
        }
        self.alarm.lower();
        let mut uplink = lock(&self.uplink);
        // An answer that waits must be seen before the parent is judged.
        let had_news = uplink.has_asked() && uplink.line.sort()?;
        let signs = Signs { has_spoken, is_linked: self.bulletin.has_peer_besides(&self.abandoned) };
        self.due = uplink.steer(signs, now, progress)?;
        self.rests_until = if uplink.is_at_ease() { self.due.min(now + uplink.interval() / 2) } else { now };
        // This comes after the sends, which may use up the line's wake-up.
        let has_news = (uplink.has_asked() || self.has_passed) && uplink.line.sort()?;
        let ends = uplink.ends.take();
        drop(uplink);
        self.follow(socket)?;
        Ok(ends.map_or(if had_news || has_news { Turn::News } else { Turn::None }, Turn::Told))
    }

    /// After steering: when to do so again.
    pub fn pause(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    pub fn has_receipts(&self) -> bool {
        self.has_passed && lock(&self.uplink).has_receipts()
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
        if uplink.is_searching() { Ok(()) } else { uplink.line.send_aside(frame) }
    }

    fn take_receipt(&mut self) -> Option<Message> {
        let mut uplink = lock(&self.uplink);
        // A relay whose input never runs dry does not steer. A failure of the line comes up when it does.
        let _ = uplink.line.sort();
        uplink.take_receipt()
    }
}

/// The history of whichever relay the line leads to. All relays know a message by the same position.
struct Inherited(Arc<Mutex<Uplink>>);

impl History for Inherited {
    fn seek(&mut self, wish: Wish) {
        lock(&self.0).line.seek(wish);
    }

    fn read(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall> {
        let mut uplink = lock(&self.0);
        let outcome = uplink.line.read(parts, allocate);
        uplink.is_catching_up |= matches!(outcome, Ok(Recall::Message(_)));
        match outcome {
            // The uplink deals with a parent that has gone, and tells of it.
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Recall::End),
            outcome => outcome,
        }
    }

    fn rest(&mut self) {
        lock(&self.0).line.rest();
    }

    fn arm(&mut self) -> Result<()> {
        lock(&self.0).line.arm()
    }
}

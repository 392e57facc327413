//! A channel's line to the service of one relay at a time. It runs over a trunk, and all its news raises one alarm.

use std::fmt::{self, Display};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::candidates::Candidate;
use super::exchange::Exchange;
use super::trunk::{Digest, TICKS, Tap, Trunk, Watch};
use crate::error::Result;
use crate::message::{Message, Position};
use crate::os::{Latch, lock};
use crate::stream::history::Wire;
use crate::transport::{SocketSpec, Transport};

pub struct Line {
    label: String,
    tap: Arc<Tap>,
    trunk: Option<Arc<Mutex<Trunk>>>,
    /// An answer is lost while the tap is on another trunk, even if it comes back to the same link.
    dials: u32,
    /// The trunk's, at the last look.
    other_frames: u64,
    exchange: Arc<Exchange>,
}

impl Line {
    /// It leads nowhere yet. The alarm is that of the socket's bulletin.
    pub fn new(transport: &Arc<Transport>, spec: &SocketSpec, timeout: Duration) -> Result<Self> {
        Ok(Self::on(Exchange::of(transport, timeout)?, format!("{}: parent", spec.label), spec.bulletin.alarm()?))
    }

    /// One more for the same channel.
    pub fn twin(&self) -> Self {
        Self::on(self.exchange.clone(), self.label.clone(), self.alarm().clone())
    }

    fn on(exchange: Arc<Exchange>, label: String, alarm: Arc<Latch>) -> Self {
        Self { label, tap: Arc::new(Tap::new(alarm)), trunk: None, dials: 0, other_frames: 0, exchange }
    }

    pub fn tap(&self) -> &Arc<Tap> {
        &self.tap
    }

    pub fn alarm(&self) -> &Arc<Latch> {
        &self.tap.alarm
    }

    pub fn dial(&mut self, relay: &Arc<Candidate>) -> Result<()> {
        self.hang_up();
        self.take_standing();
        self.dials = self.dials.wrapping_add(1);
        self.trunk = Some(self.exchange.connect(&self.label, relay, &self.tap)?);
        Ok(())
    }

    fn hang_up(&mut self) {
        self.trunk.take().inspect(|trunk| lock(trunk).dismiss(&self.tap));
    }

    /// Whether the relay has sent something since the last call that a standing would have to wait behind.
    pub fn is_busy(&mut self) -> bool {
        let count = self.trunk.as_ref().map_or(0, |trunk| lock(trunk).other_frames);
        std::mem::replace(&mut self.other_frames, count) != count
    }

    pub fn take_standing(&self) -> Option<Arc<[u8]>> {
        lock(&self.tap.inbox).standing.take()
    }

    pub fn has_receipts(&self) -> bool {
        !lock(&self.tap.inbox).receipts.is_empty()
    }

    pub fn take_receipt(&self) -> Option<Message> {
        lock(&self.tap.inbox).receipts.pop_front()
    }

    /// The relay has published something. `reached` is the next position of the channel's stream, if it has only one.
    pub fn note_message(&self, reached: Option<Position>) {
        let mut inbox = lock(&self.tap.inbox);
        (inbox.silence, inbox.reached) = (0, reached);
    }

    /// Has the trunk raise the alarm if the relay falls silent, or tells of another level or other ends.
    pub fn begin_watch(&self, level: u8, ends: Digest) {
        lock(&self.tap.inbox).watch = Some(Watch { level, ends });
    }

    /// If there was one: whether the relay has given no sign of life for the whole timeout.
    pub fn end_watch(&self) -> Option<bool> {
        let mut inbox = lock(&self.tap.inbox);
        inbox.watch.take().map(|_| inbox.silence >= TICKS)
    }
}

impl Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trunk.as_ref().map_or(Ok(()), |trunk| lock(trunk).service().fmt(formatter))
    }
}

impl Wire for Line {
    const MOST_OPEN: usize = 1;

    fn link(&self) -> Option<u64> {
        lock(self.trunk.as_ref()?).link().map(|link| u64::from(self.dials) << 32 | link)
    }

    fn send(&mut self, frame: &[u8]) -> Result<bool> {
        self.trunk.as_ref().map_or(Ok(false), |trunk| lock(trunk).send(&self.tap, frame))
    }

    fn receive(&mut self, reply: &mut Message) -> Result<bool> {
        Ok(lock(&self.tap.inbox).replies.pop_front().map(|it| *reply = it).is_some())
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.hang_up();
    }
}

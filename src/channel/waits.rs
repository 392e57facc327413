//! What a channel's waits tell other threads, and how they behave while its device winds down.
//!
//! All of it lies on the slow path, after a transfer has found no message or no room.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::time::Duration;

use rustix::event::PollFd;
use rustix::thread::{Pid, gettid};

use super::{Channel, Open};
use crate::error::Result;
use crate::logging::log;
use crate::message::Message;
use crate::os::{self, Deadline};
use crate::transport::{Events, SocketType, Transport, WindDown};

/// Not every peer that leaves wakes a waiter, so during a wind-down that looks this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// A wait on dry channels is about to be ended.
const DRY_LOOK_INTERVAL: Duration = Duration::from_millis(1);

/// One writer, any readers.
#[derive(Default)]
pub struct Waits {
    pub input: Stopwatch,
    pub output: Stopwatch,
    /// One more than the count of received messages when the channel was last found dry.
    dry_at: AtomicU64,
    /// The thread that sleeps on it and on other dry channels alone, with no timeout.
    stranded: AtomicI32,
    abandoned: AtomicU64,
}

/// The lowest bit says that it runs. The rest is the total in nanoseconds, less the start if it runs.
#[derive(Default)]
pub struct Stopwatch(AtomicU64);

impl Stopwatch {
    fn set_running(&self, is_running: bool, now_ns: u64) {
        let (word, now) = (self.0.load(Relaxed), now_ns << 1 | 1);
        // A poller may have a channel twice.
        if is_running != (word & 1 == 1) {
            self.0.store(if is_running { word.wrapping_sub(now) } else { word.wrapping_add(now) }, Relaxed);
        }
    }

    pub fn is_running(&self) -> bool {
        self.0.load(Relaxed) & 1 == 1
    }

    pub fn total_ns(&self) -> u64 {
        let word = self.0.load(Relaxed);
        (if word & 1 == 1 { word.wrapping_add(os::monotonic_ns() << 1 | 1) } else { word }) >> 1
    }
}

impl Waits {
    /// Whether that thread waits for input that cannot come.
    pub fn has_stranded(&self, thread: Pid) -> bool {
        self.stranded.load(Relaxed) == thread.as_raw_pid()
    }

    /// Messages that were dropped during a wind-down, for want of a peer.
    pub fn abandoned(&self) -> u64 {
        self.abandoned.load(Relaxed)
    }
}

impl Channel {
    pub fn waits(&self) -> &Waits {
        &self.waits
    }

    /// Whether, during a wind-down, its user has come back for more when it had no peer and nothing left.
    pub fn has_run_dry(&self) -> bool {
        self.waits.dry_at.load(Acquire) == self.counters.received.messages() + 1 && self.peer_count() == 0
    }

    /// Whether it has no peer and nothing to receive. Any thread may ask, at the cost of a visit.
    pub fn is_dry(&self) -> bool {
        self.peer_count() == 0 && self.visit(|open| self.is_dry_inside(open)).unwrap_or(false)
    }

    fn is_dry_inside(&self, open: &mut Open) -> Result<bool> {
        // In this order: a peer stops counting only once all that it sent can be received.
        Ok(self.peer_count() == 0
            && (open.socket.ready(Events::INPUT)? | open.held_events()).is_empty()
            && !open.socket.expects_input())
    }

    /// Call it when the user asks for something. Says whether that is input, which a wind-down has left none of.
    #[inline]
    pub(super) fn look_for_end(&self, open: &mut Open, interest: Events) -> Result<bool> {
        if !interest.contains(Events::INPUT) || open.transport.winding_down().is_none() {
            return Ok(false);
        }
        let is_dry = self.is_dry_inside(open)?;
        let mark = if is_dry { self.counters.received.messages() + 1 } else { 0 };
        if self.waits.dry_at.swap(mark, Release) != mark && is_dry {
            open.transport.wind_down().iter().for_each(|it| it.news.raise());
        }
        Ok(is_dry)
    }

    /// Whether a wind-down ends a wait that no interrupt has ended.
    pub(super) fn gives_up(&self, interest: Events, transport: &Transport) -> bool {
        let Some(wind_down) = transport.winding_down() else { return false };
        let is_req = self.socket_type == SocketType::Req;
        if interest != Events::OUTPUT && !is_req {
            return wind_down.ends_input();
        }
        // A message on its way out, or the reply to it, is waited for as long as there is a peer.
        (wind_down.ends_input() || !is_req) && self.peer_count() == 0 && !wind_down.expects_peer()
    }

    /// Drops a message that has no room and no peer, so that the device gets through the rest of its input.
    pub(super) fn abandon(&self, parts: &mut [Message], transport: &Transport) -> bool {
        if transport.winding_down().is_none_or(WindDown::ends_input) || !self.gives_up(Events::OUTPUT, transport) {
            return false;
        }
        parts.iter_mut().for_each(Message::clear);
        if self.waits.abandoned.fetch_add(1, Relaxed) == 0 {
            log!(Warn, "{}: no peer is left, so what is still sent is dropped; a total follows", self.label);
        }
        true
    }

    pub(super) fn log_abandoned(&self) {
        if let count @ 1.. = self.waits.abandoned() {
            log!(Warn, "{}: dropped {count} messages that were sent after its last peer had left", self.label);
        }
    }
}

/// What ends a sleep for a wind-down: its beginning, or else the time for the next look.
pub fn expect_wind_down(transport: &Transport, until: Deadline, is_dry: bool) -> (Option<PollFd<'_>>, Deadline) {
    match transport.winding_down() {
        Some(_) => (None, until.min(Deadline::after(if is_dry { DRY_LOOK_INTERVAL } else { LOOK_INTERVAL }))),
        None => (transport.wind_down().map(WindDown::poll_fd), until),
    }
}

/// Runs the stopwatches of the channels that a sleep is for.
pub fn timed<'a>(
    waiting: impl Iterator<Item = (&'a Channel, Events)> + Clone,
    is_stranded: bool,
    sleep: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let set = |is_running: bool, stranded: i32| {
        let now_ns = os::monotonic_ns();
        for (Channel { waits, .. }, interest) in waiting.clone() {
            let stopwatches = [(Events::INPUT, &waits.input), (Events::OUTPUT, &waits.output)];
            let used = stopwatches.into_iter().filter(|&(direction, _)| interest.contains(direction));
            used.for_each(|(_, stopwatch)| stopwatch.set_running(is_running, now_ns));
            waits.stranded.store(stranded, Relaxed);
        }
    };
    set(true, if is_stranded { gettid().as_raw_pid() } else { 0 });
    let outcome = sleep();
    set(false, 0);
    outcome
}

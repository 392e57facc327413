//! A thread that has a publisher send marks, so that a subscriber learns of a gap at the end of a quiet stream.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::marks::BETWEEN_SHARES;
use crate::error::Result;
use crate::os;

const INTERVAL: Duration = Duration::from_millis(100);
/// Marks take places in the zeromq queue of a subscriber that does not read, so they thin out while nothing happens.
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// A beat holds the publisher up for a moment. A busy one needs it only for those of its streams that are quiet.
const BUSY_INTERVAL: Duration = Duration::from_secs(2);

pub struct Heartbeat {
    /// The thread ends when this is dropped.
    alive: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Heartbeat {
    /// `activity` gives a value that changes with each message and each peer. An `interval` is kept to, whatever that does.
    /// `beat` sends a share of the marks, and says whether there are more.
    pub fn start<T: PartialEq>(
        interval: Option<Duration>,
        activity: impl Fn() -> T + Send + 'static,
        beat: impl Fn() -> bool + Send + 'static,
    ) -> Result<Self> {
        let (alive, ended) = mpsc::channel();
        let thread = os::spawn("fmq-heartbeat", move || {
            let (mut seen, mut changed_at, mut beaten_at) = (activity(), Instant::now(), Instant::now());
            while ended.recv_timeout(interval.unwrap_or(INTERVAL)) == Err(RecvTimeoutError::Timeout) {
                let (latest, now) = (activity(), Instant::now());
                let is_busy = latest != seen;
                if is_busy {
                    (seen, changed_at) = (latest, now);
                }
                let due = if is_busy { BUSY_INTERVAL } else { ((now - changed_at) / 2).min(LONGEST_INTERVAL) };
                if interval.is_some() || now - beaten_at >= due {
                    while beat() && ended.recv_timeout(BETWEEN_SHARES) == Err(RecvTimeoutError::Timeout) {}
                    beaten_at = Instant::now();
                }
            }
        })?;
        Ok(Self { alive: Some(alive), thread: Some(thread) })
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.alive = None;
        self.thread.take().into_iter().for_each(os::join);
    }
}

//! Waiting: a short spin while that pays, then a sleep on descriptors.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::GRACE;
use crate::error::{Error, Result};
use crate::os::{self, Deadline, Latch, Spinner};

/// How long a blocked sender holds out for a lot of room before it settles for any.
const PATIENCE: Duration = Duration::from_millis(1);
/// How often a thread with no descriptor to spare looks for visitors.
const VISITING_INTERVAL: Duration = Duration::from_millis(20);

/// Something to wait for.
pub trait Waitable {
    /// Whether a wait that starts after an interrupt still gets all of a finite timeout.
    const KEEPS_TIMEOUT: bool = false;

    /// Tries to finish, and says whether it has.
    fn attempt(&mut self) -> Result<bool>;
    fn is_cheap_to_attempt(&self) -> bool;
    /// Costly attempts pay only for a reply or for room. They would take a stream's messages from under libzmq's thread.
    fn awaits_reply_or_room(&self) -> bool {
        false
    }
    fn is_interrupted(&self) -> bool;
    /// Sleeps unless an attempt may succeed now. An interrupt ends the sleep if `interruptible`.
    fn sleep(&mut self, until: Deadline, patient: bool, interruptible: bool) -> Result<()>;
}

#[derive(Clone, Copy, Default)]
pub struct Waiter(Spinner);

impl Waiter {
    /// Call it after a first attempt has failed.
    pub fn wait<T: Waitable>(&mut self, target: &mut T, deadline: Deadline) -> Result<()> {
        let start = Instant::now();
        let in_grace = target.is_interrupted();
        let is_cut = in_grace && !(T::KEEPS_TIMEOUT && deadline != Deadline::Never);
        let deadline = if is_cut { deadline.min(Deadline::At(start + GRACE)) } else { deadline };
        let is_cheap = target.is_cheap_to_attempt();
        let may_spin = is_cheap || target.awaits_reply_or_room();
        if may_spin && Deadline::At(start) < deadline && self.0.spin(start, is_cheap, || target.attempt())? {
            return Ok(());
        }
        let patience = Deadline::At(start + PATIENCE);
        loop {
            let expired = deadline.has_passed();
            if (expired || !in_grace) && target.is_interrupted() {
                return Err(Error::INTERRUPTED);
            }
            if expired {
                return Err(Error::TIMEOUT);
            }
            let patient = !patience.has_passed();
            target.sleep(deadline, patient, !in_grace)?;
            if target.attempt()? {
                self.0.note_wake_up(start);
                return Ok(());
            }
        }
    }
}

/// The end of a sleep that has armed its sockets for output: see `Socket::arm`.
pub fn bounded(until: Deadline, patient: bool) -> Deadline {
    if patient { until.min(Deadline::after(PATIENCE)) } else { until }
}

/// What ends a sleep for a visitor to the channel: a lowered latch, or else an earlier deadline.
pub fn expect_visits(until: Deadline) -> (Option<Arc<Latch>>, Deadline) {
    match os::own_latch().inspect(|latch| latch.lower()) {
        Ok(latch) => (Some(latch), until),
        Err(_) => (None, until.min(Deadline::after(VISITING_INTERVAL))),
    }
}

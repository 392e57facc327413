//! Waiting: a short spin while that pays, then a sleep on descriptors.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::os::{self, Deadline, Latch};
use crate::transport::GRACE;

/// Spinning this long is cheaper than any system call that could end the wait.
const BUSY_SPIN: Duration = Duration::from_micros(3);
/// About what a sleep and a wake-up cost on both sides.
const YIELDING_SPIN: Duration = Duration::from_micros(60);
/// A wait that ends within this would have ended within the spin, but for the time it takes to wake up.
const NEAR_MISS: Duration = Duration::from_micros(150);
/// A yield that takes this long went to other work than the peer's.
const LOST_SLICE: Duration = Duration::from_millis(1);
const RESTS_PER_LOST_SLICE: u32 = 30;
/// The most waits in a row that skip the spin after it has failed.
const MAX_PENALTY: u32 = 64;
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
    /// Costly attempts pay only then. In a stream they would take messages one by one from under libzmq's thread.
    fn awaits_reply(&self) -> bool {
        false
    }
    fn is_interrupted(&self) -> bool;
    /// Sleeps unless an attempt may succeed now. An interrupt ends the sleep if `interruptible`.
    fn sleep(&mut self, until: Deadline, patient: bool, interruptible: bool) -> Result<()>;
}

/// Remembers whether spinning has paid lately.
#[derive(Clone, Copy, Default)]
pub struct Waiter {
    spins_to_skip: u32,
    penalty: u32,
    /// A yield has lately cost a whole time slice, which a sleeper would not have had to wait for.
    no_yield_until: Option<Instant>,
}

impl Waiter {
    /// Call it after a first attempt has failed.
    pub fn wait<T: Waitable>(&mut self, target: &mut T, deadline: Deadline) -> Result<()> {
        let start = Instant::now();
        let in_grace = target.is_interrupted();
        let is_cut = in_grace && !(T::KEEPS_TIMEOUT && deadline != Deadline::Never);
        let deadline = if is_cut { deadline.min(Deadline::At(start + GRACE)) } else { deadline };
        let may_spin = target.is_cheap_to_attempt() || target.awaits_reply();
        if may_spin && Deadline::At(start) < deadline && self.spin(target, start)? {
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
                if start.elapsed() < NEAR_MISS {
                    self.spins_to_skip /= 2;
                }
                return Ok(());
            }
        }
    }

    fn spin(&mut self, target: &mut impl Waitable, start: Instant) -> Result<bool> {
        if self.spins_to_skip > 0 {
            self.spins_to_skip -= 1;
            return Ok(false);
        }
        let mut spent = Duration::ZERO;
        while spent < YIELDING_SPIN {
            let yields = spent > BUSY_SPIN || !target.is_cheap_to_attempt();
            if yields && !self.yield_core(start + spent) {
                return Ok(false);
            }
            for _ in 0..if yields { 1 } else { 16 } {
                if target.attempt()? {
                    self.penalty /= 2;
                    return Ok(true);
                }
                std::hint::spin_loop();
            }
            spent = start.elapsed();
        }
        self.penalty = (self.penalty * 2 + 1).min(MAX_PENALTY);
        self.spins_to_skip = self.penalty - 1;
        Ok(false)
    }

    /// The peer, or libzmq's thread, may be waiting for this very core. Says whether it was offered.
    fn yield_core(&mut self, now: Instant) -> bool {
        if self.no_yield_until.is_some_and(|until| now < until) {
            return false;
        }
        std::thread::yield_now();
        let away = now.elapsed();
        if away > LOST_SLICE {
            self.no_yield_until = Some(now + (away * RESTS_PER_LOST_SLICE).min(Duration::from_secs(1)));
        }
        true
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

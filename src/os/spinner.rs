//! A short spin before a sleep, for as long as that pays.

use std::time::{Duration, Instant};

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

/// Remembers whether spinning has paid lately.
#[derive(Clone, Copy, Default)]
pub struct Spinner {
    spins_to_skip: u32,
    penalty: u32,
    /// A yield has lately cost a whole time slice, which a sleeper would not have had to wait for.
    no_yield_until: Option<Instant>,
}

impl Spinner {
    /// Says whether an attempt has succeeded. The core is offered to others before each one that is not cheap.
    #[inline]
    pub fn spin<E>(
        &mut self,
        start: Instant,
        is_cheap: bool,
        mut attempt: impl FnMut() -> Result<bool, E>,
    ) -> Result<bool, E> {
        if self.spins_to_skip > 0 {
            self.spins_to_skip -= 1;
            return Ok(false);
        }
        let mut spent = Duration::ZERO;
        while spent < YIELDING_SPIN {
            let yields = spent > BUSY_SPIN || !is_cheap;
            if yields && !self.yield_core(start + spent) {
                return Ok(false);
            }
            for _ in 0..if yields { 1 } else { 16 } {
                if attempt()? {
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

    /// The wait that began at `start` has succeeded after a sleep.
    pub fn note_wake_up(&mut self, start: Instant) {
        if start.elapsed() < NEAR_MISS {
            self.spins_to_skip /= 2;
        }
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

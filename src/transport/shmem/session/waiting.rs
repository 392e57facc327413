//! Waiting for the session lock, whose holder may be stopped for any length of time.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::logging::{Throttle, log};
use crate::os::{self, Deadline};

/// A holder that takes longer is probably not running, and a wait may be given up.
const PROMPT: Duration = Duration::from_millis(100);
/// A holder that takes longer is named in the log.
pub const OVERDUE: Duration = Duration::from_secs(1);
const YIELDING: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(5);
/// After this long without a try, the lock may have been free in between.
const FORGOTTEN_AFTER_NS: u64 = 250_000_000;

/// The waits of one member's threads. They count as one, so that the many steps of an exit do not each wait anew.
#[derive(Default)]
pub struct Waiting {
    /// The first and the last of the tries that have failed in a row, in monotonic nanoseconds.
    first_failure: AtomicU64,
    last_failure: AtomicU64,
    complaints: Throttle,
}

impl Waiting {
    /// From [`PROMPT`] on, the wait ends if the process `is_leaving`, or as `give_up` says, which is told its length.
    pub fn acquire<T>(
        &self,
        try_lock: impl Fn() -> Option<T>,
        holder: impl Fn() -> String,
        is_leaving: &AtomicBool,
        give_up: impl Fn(Duration) -> Result<()>,
    ) -> Result<T> {
        loop {
            if let Some(guard) = try_lock() {
                self.last_failure.store(0, Relaxed);
                return Ok(guard);
            }
            let stalled = self.note_failure();
            if stalled < YIELDING {
                std::thread::yield_now();
            } else if stalled < PROMPT {
                std::thread::sleep((stalled / 8).min(LONGEST_NAP));
            } else {
                let is_leaving = is_leaving.load(Relaxed);
                if is_leaving || stalled >= OVERDUE {
                    self.complain(&holder());
                }
                if is_leaving {
                    return Err(Error::INTERRUPTED);
                }
                give_up(stalled)?;
                os::sleep(Deadline::after(LONGEST_NAP))?;
            }
        }
    }

    fn complain(&self, holder: &str) {
        if self.complaints.allows(holder) {
            log!(Warn, "waiting for the shmem session lock, held by {holder}; is it stopped or in a debugger?");
        }
    }

    fn note_failure(&self) -> Duration {
        let now = os::monotonic_ns();
        if now.saturating_sub(self.last_failure.load(Relaxed)) > FORGOTTEN_AFTER_NS {
            self.first_failure.store(now, Relaxed);
        }
        self.last_failure.store(now, Relaxed);
        Duration::from_nanos(now.saturating_sub(self.first_failure.load(Relaxed)))
    }
}

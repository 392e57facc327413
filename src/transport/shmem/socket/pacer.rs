//! Keeps one end of a stream from treading on the other's heels.
//!
//! An end that looks at the other's count after every message takes that cache line away each time, and slows both.
//! A short pause lets a run of messages build up. It would only delay a request and its reply, so it is tried now and
//! then, and kept up only while it finds runs.

use std::time::{Duration, Instant};

/// The pause for a run of at least so many messages. A faster stream gains more from a longer one.
const PAUSES: [(u32, Duration); 2] = [(24, Duration::from_micros(6)), (6, TRIAL_PAUSE)];
const TRIAL_PAUSE: Duration = Duration::from_nanos(1500);
/// A run this long has paid for its look.
const LONG_RUN: u32 = 256;
const RUNS_PER_TRIAL: u32 = 64;

#[derive(Default)]
pub struct Pacer {
    pause: Option<Duration>,
    runs: u32,
}

impl Pacer {
    /// `look` returns the length of the run that it found.
    #[inline(always)]
    pub fn look(&mut self, look: impl FnOnce() -> u32) -> u32 {
        if let Some(pause) = self.pause {
            spin_for(pause);
        }
        let run = look();
        self.runs = self.runs.wrapping_add(u32::from(run > 0));
        // A run that is there without a pause may be a burst that awaits an answer, so only a trial starts pausing.
        self.pause = match PAUSES.iter().find(|&&(least, _)| run >= least && self.pause.is_some()) {
            _ if run == 0 => None,
            _ if run >= LONG_RUN => Some(Duration::ZERO),
            Some(&(_, pause)) => Some(pause),
            None => self.runs.is_multiple_of(RUNS_PER_TRIAL).then_some(TRIAL_PAUSE),
        };
        run
    }
}

#[inline(never)]
fn spin_for(pause: Duration) {
    let start = Instant::now();
    while start.elapsed() < pause {
        std::hint::spin_loop();
    }
}

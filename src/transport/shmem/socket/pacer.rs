//! Keeps one end of a stream from treading on the other's heels.
//!
//! An end that looks at the other's count after every message takes that cache line away each time, and slows both.
//! A short pause lets a run of messages build up. It would only delay a request and its reply, so it is tried now and
//! then, and kept up only while it finds runs.

use std::time::{Duration, Instant};

const RUNS_PER_TRIAL: u32 = 64;
const TRIAL_GAP: Duration = Duration::from_nanos(1500);
const LONGEST_GAP: Duration = Duration::from_micros(6);
/// A shorter run was not worth its pause.
const SHORT_RUN: u32 = 6;
/// A run this long has paid for its look.
const LONG_RUN: u32 = 256;
/// Where a short queue or a few large blocks bound the run, a longer gap would only keep the other end waiting.
const GAP_PER_MESSAGE: Duration = Duration::from_nanos(60);

#[derive(Default)]
pub struct Pacer {
    pace: Option<Pace>,
    runs: u32,
}

struct Pace {
    /// The least time between two looks.
    gap: Duration,
    looked_at: Instant,
}

impl Pacer {
    /// `look` returns the length of the run that it found.
    #[inline(always)]
    pub fn look(&mut self, look: impl FnOnce() -> u32) -> u32 {
        let lap = self.pace.as_mut().map(Pace::sit_out);
        let run = look();
        self.runs = self.runs.wrapping_add(u32::from(run > 0));
        // A run that is there without a pause may be a burst that awaits an answer, so only a trial starts pausing.
        match self.pace.as_mut().zip(lap) {
            Some((pace, lap)) if run >= SHORT_RUN => pace.adapt(run, lap),
            Some(_) => self.pace = None,
            None if run > 0 && self.runs.is_multiple_of(RUNS_PER_TRIAL) => {
                self.pace = Some(Pace { gap: TRIAL_GAP, looked_at: Instant::now() });
            }
            None => {}
        }
        run
    }
}

impl Pace {
    /// Returns the time since the last look.
    #[inline(never)]
    fn sit_out(&mut self) -> Duration {
        loop {
            let now = Instant::now();
            let lap = now - self.looked_at;
            if lap >= self.gap {
                self.looked_at = now;
                return lap;
            }
            std::hint::spin_loop();
        }
    }

    #[inline(never)]
    fn adapt(&mut self, run: u32, lap: Duration) {
        let for_a_long_run = lap * LONG_RUN / run;
        self.gap = (GAP_PER_MESSAGE * run).clamp(TRIAL_GAP, LONGEST_GAP).min(for_a_long_run);
    }
}

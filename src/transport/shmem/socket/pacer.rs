//! Keeps one end of a stream from treading on the other's heels.
//!
//! An end that looks at the other's count after every message takes that cache line away each time, and slows both.
//! A short pause lets a run of messages build up. It would only delay a request and its reply, so it is tried now and
//! then, and kept up only while it finds runs.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_nanos(1500);
/// A run this long has paid for its look.
const LONG_RUN: u32 = 64;
/// A pause that finds fewer messages did not help.
const WORTHWHILE_RUN: u32 = 6;
const SHORT_RUNS_PER_TRIAL: u32 = 64;

#[derive(Default)]
pub struct Pacer {
    pauses_next: bool,
    is_streaming: bool,
    short_runs: u32,
}

impl Pacer {
    /// `look` returns the length of the run that it found.
    #[inline(always)]
    pub fn look(&mut self, look: impl FnOnce() -> u32) -> u32 {
        let paused = self.pauses_next;
        if paused {
            pause();
        }
        let run = look();
        self.is_streaming =
            run >= WORTHWHILE_RUN && (paused || self.is_streaming || run >= LONG_RUN) || self.is_streaming && !paused;
        self.short_runs += u32::from(run > 0);
        let is_trial = self.short_runs >= SHORT_RUNS_PER_TRIAL;
        if is_trial {
            self.short_runs = 0;
        }
        self.pauses_next = run < LONG_RUN && (self.is_streaming || is_trial);
        run
    }
}

#[inline(never)]
fn pause() {
    let start = Instant::now();
    while start.elapsed() < PAUSE {
        std::hint::spin_loop();
    }
}

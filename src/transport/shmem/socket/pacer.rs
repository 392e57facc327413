//! Keeps one end of a stream from treading on the other's heels.
//!
//! An end that looks at the other's count after every message takes that cache line away each time, and slows both.
//! A short pause lets a run of messages build up. It would only delay a request and its reply, so it is tried now and
//! then. It is lengthened while that lengthens the runs, and kept up only if they become long enough.

use std::time::{Duration, Instant};

const RUNS_PER_TRIAL: u32 = 64;
const TRIAL_GAP: Duration = Duration::from_nanos(1500);
const LONGEST_GAP: Duration = Duration::from_micros(12);
/// A shorter run is no stream.
const SHORTEST_RUN: u32 = 2;
/// A shorter run was not worth its pause.
const SHORT_RUN: u32 = 6;
/// A run this long has paid for its look.
const LONG_RUN: u32 = 256;

#[derive(Default)]
pub struct Pacer {
    pace: Option<Pace>,
    runs: u32,
}

struct Pace {
    /// The least time between two looks.
    gap: Duration,
    looked_at: Instant,
    /// The longest gap that has been seen to pay.
    limit: Duration,
    /// If the limit has just been doubled: the run before that.
    run_before: Option<u32>,
}

impl Pacer {
    /// `look` returns the length of the run that it found.
    #[inline(always)]
    pub fn look(&mut self, look: impl FnOnce() -> u32) -> u32 {
        let lap = self.pace.as_mut().map(Pace::sit_out);
        let run = look();
        self.runs = self.runs.wrapping_add(u32::from(run > 0));
        let is_time_for_trial = run > 0 && self.runs.is_multiple_of(RUNS_PER_TRIAL);
        // A run that is there without a pause may be a burst that awaits an answer, so only a trial starts pausing.
        match self.pace.as_mut().zip(lap).map(|(pace, lap)| pace.adapt(run, lap, is_time_for_trial)) {
            Some(false) => self.pace = None,
            None if is_time_for_trial => self.pace = Some(Pace::new()),
            _ => {}
        }
        run
    }
}

impl Pace {
    fn new() -> Self {
        Self { gap: TRIAL_GAP, looked_at: Instant::now(), limit: TRIAL_GAP, run_before: Some(0) }
    }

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

    /// Says whether pausing pays.
    #[inline(never)]
    fn adapt(&mut self, run: u32, lap: Duration, is_time_for_trial: bool) -> bool {
        let for_a_long_run = lap * LONG_RUN / run.max(1);
        let has_grown = self.run_before.take().map(|before| run >= SHORTEST_RUN && run - run / 3 >= before);
        if has_grown == Some(false) {
            // Where a short queue or a few large blocks bound the run, a longer gap only keeps the other end waiting.
            self.limit = TRIAL_GAP.max(self.limit / 2);
        } else if has_grown.unwrap_or(is_time_for_trial) && 2 * self.limit <= for_a_long_run.min(LONGEST_GAP) {
            (self.limit, self.run_before) = (2 * self.limit, Some(run));
        }
        self.gap = self.limit.min(for_a_long_run);
        run >= SHORT_RUN || self.run_before.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The gaps of a trial, for as long as it goes on, if the other end brings that run within each.
    fn gaps(run_within: impl Fn(Duration) -> u32) -> Vec<u128> {
        let (mut pace, mut gaps) = (Pace::new(), vec![TRIAL_GAP.as_nanos()]);
        while gaps.len() < 6 && pace.adapt(run_within(pace.gap), pace.gap, false) {
            gaps.push(pace.gap.as_nanos());
        }
        gaps
    }

    #[test]
    fn a_stream_gets_the_gap_of_a_long_run_or_the_longest() {
        let one_in = |ns: u128| move |gap: Duration| (gap.as_nanos() / ns) as u32;
        assert_eq!(gaps(one_in(5)), [1500, 1280, 1280, 1280, 1280, 1280]);
        assert_eq!(gaps(one_in(25)), [1500, 3000, 6000, 6000, 6000, 6000]);
        assert_eq!(gaps(one_in(700)), [1500, 3000, 6000, 12000, 12000, 12000]);
    }

    #[test]
    fn a_bounded_run_gets_no_longer_gap() {
        assert_eq!(gaps(|_| 1), [1500]);
        assert_eq!(gaps(|_| 4), [1500, 3000]);
        assert_eq!(gaps(|_| 10), [1500, 3000, 1500, 1500, 1500, 1500]);
    }
}

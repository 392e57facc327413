//! Rates: holding a loop to one, and logging those of the channels.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::channels::Table;
use super::{Flow, Machine, Stage, StageHandler, Transition};
use crate::channel::{Channel, RateMeter};
use crate::error::Result;
use crate::logging::log;
use crate::os::{self, Deadline};

/// A fast loop reads the clock and sleeps about this often, and not on each turn.
const BATCH_TIME: Duration = Duration::from_millis(1);
/// How much lost time a loop makes up for. More would send a burst after each stall.
const MAX_CATCH_UP: Duration = Duration::from_millis(20);
const LONGEST_PERIOD: Duration = Duration::from_secs(1 << 30);

/// Keeps to a schedule, so that late wake-ups do not add up.
pub struct RateLimiter {
    batch: u64,
    left_in_batch: u64,
    /// Of one batch.
    period: Duration,
    due: Instant,
}

impl RateLimiter {
    /// A rate that is not above 0 means no limit.
    pub fn new(per_second: f64) -> Self {
        let (batch, period) = if per_second > 0.0 {
            let batch = (per_second * BATCH_TIME.as_secs_f64()).max(1.0) as u64;
            (batch, Duration::try_from_secs_f64(batch as f64 / per_second).unwrap_or(LONGEST_PERIOD))
        } else {
            (u64::MAX, Duration::ZERO)
        };
        Self { batch, left_in_batch: batch, period: period.min(LONGEST_PERIOD), due: Instant::now() }
    }

    /// Counts one turn, and says until when to sleep, if at all.
    #[inline(always)]
    pub fn tick(&mut self) -> Option<Deadline> {
        self.left_in_batch -= 1;
        if self.left_in_batch > 0 { None } else { self.end_batch(Instant::now()) }
    }

    /// Like [`RateLimiter::tick`], and does the sleeping.
    pub fn wait(&mut self) -> Result<()> {
        self.tick().map_or(Ok(()), os::sleep)
    }

    fn end_batch(&mut self, now: Instant) -> Option<Deadline> {
        self.left_in_batch = self.batch;
        self.due = (self.due + self.period).max(now.checked_sub(MAX_CATCH_UP).unwrap_or(now));
        (self.due > now).then_some(Deadline::At(self.due))
    }
}

/// Writes the rate lines from a thread of its own, until it is dropped.
pub struct RateLog {
    machine: Arc<Machine>,
    has_ended: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

struct Metered {
    channel: Arc<Channel>,
    meter: RateMeter,
    interval: Duration,
    due: Instant,
}

impl RateLog {
    /// The thread first calls the host's `handler`, which may take the place of the lines.
    pub fn start(table: &Table, machine: &Arc<Machine>, handler: Option<StageHandler>) -> Result<Self> {
        let start = Instant::now();
        let mut metered = Vec::new();
        for (group, index) in table.iter() {
            let channel = group.channels[index].clone();
            // A thread of the host may be using the channel, whose live settings then cannot be read.
            let seconds = channel.config().map_or(group.configs[index].rate_logging, |live| live.rate_logging);
            let (meter, interval) = (RateMeter::start(channel.counters()), Duration::from_secs(seconds.into()));
            metered.extend((seconds > 0).then_some(Metered { channel, meter, interval, due: start + interval }));
        }
        let has_ended = Arc::new(AtomicBool::new(false));
        let (clock, end) = (machine.clone(), has_ended.clone());
        let is_needed = !metered.is_empty();
        let work = move || match handler.map_or(Ok(Flow::Continue), |handler| handler()) {
            Ok(Flow::Continue) => write_lines(metered, &clock, &end),
            Ok(Flow::Done) => {}
            Err(cause) => log!(Error, "{}", cause.at(Stage::LogRates)),
        };
        let thread = is_needed.then(|| os::spawn("fmq-rates", work));
        Ok(Self { machine: machine.clone(), has_ended, thread: thread.transpose()? })
    }
}

impl Drop for RateLog {
    fn drop(&mut self) {
        // Only a run that has failed ends with no transition pending, and the host's handler waits for one.
        self.machine.advance(|_| Some(Transition::ErrorFound));
        self.has_ended.store(true, Ordering::Relaxed);
        self.machine.wake();
        self.thread.take().into_iter().for_each(os::join);
    }
}

fn write_lines(mut metered: Vec<Metered>, machine: &Machine, has_ended: &AtomicBool) {
    let width = metered.iter().map(|it| it.channel.name().len()).max().unwrap_or(0);
    while let Some(due) = metered.iter().map(|it| it.due).min()
        && !machine.wait_until(Deadline::At(due), |_| has_ended.load(Ordering::Relaxed))
    {
        let now = Instant::now();
        for Metered { channel, meter, interval, due } in metered.iter_mut().filter(|it| it.due <= now) {
            let line = meter.line(channel.counters());
            log!(Info, "{:>width$}: {line}", channel.name());
            *due = if *due + *interval > now { *due + *interval } else { now + *interval };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_wake_ups_do_not_slow_the_rate() {
        let mut limiter = RateLimiter::new(50_000.0);
        let (start, mut now) = (limiter.due, limiter.due);
        for _ in 0..50_000 / limiter.batch {
            if let Some(Deadline::At(due)) = limiter.end_batch(now) {
                now = due + Duration::from_micros(300);
            }
        }
        assert_eq!((now - start).as_millis(), 1000);
    }

    #[test]
    fn a_stall_is_not_followed_by_a_long_burst() {
        let mut limiter = RateLimiter::new(1000.0);
        let after_stall = limiter.due + Duration::from_secs(5);
        assert_eq!((0..).take_while(|_| limiter.end_batch(after_stall).is_none()).count(), 21);
    }

    #[test]
    fn extreme_rates_are_no_fault() {
        for unlimited in [0.0, -1.0, f64::NAN, f64::INFINITY, 1e300] {
            assert_eq!(RateLimiter::new(unlimited).tick(), None);
        }
        assert!(RateLimiter::new(1e-300).tick() > Some(Deadline::after(Duration::from_secs(3600))));
    }
}

//! Spaces out the wake-ups of the event loop while messages stream.
//!
//! Each wake-up costs the broker and the devices too. With fewer of them, all three work in batches.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fmq::os::lock;
use tokio::runtime::Builder;

use super::context::Context;

/// The least time between two wake-ups.
const GAP: Duration = Duration::from_millis(1);
/// The rate is judged over this long.
const PERIOD: Duration = Duration::from_millis(20);
/// With under two messages in each gap, there is nothing to gather.
const LEAST_RATE: f64 = 2.0 / GAP.as_secs_f64();
/// At most a window moves in each gap, so a small one would limit the rate.
const LEAST_WINDOW: usize = 256;

struct Pace {
    settled: Arc<AtomicU64>,
    woken: Instant,
    /// When the period began, and the count of settled messages then.
    period: (Instant, u64),
    is_streaming: bool,
}

pub fn apply(event_loop: &mut Builder, context: &Context) {
    if context.window >= LEAST_WINDOW {
        let pace = Arc::new(Mutex::new(Pace::new(context.figures.settled.clone(), Instant::now())));
        let (waking, pulse) = (pace.clone(), context.pulse.clone());
        event_loop.on_thread_park(move || {
            if let Some(pause) = lock(&pace).pause(Instant::now()) {
                std::thread::sleep(pause);
                pulse.notify_waiters();
            }
        });
        event_loop.on_thread_unpark(move || lock(&waking).woken = Instant::now());
    }
}

impl Pace {
    fn new(settled: Arc<AtomicU64>, now: Instant) -> Self {
        Self { period: (now, settled.load(Relaxed)), settled, woken: now, is_streaming: false }
    }

    /// For a loop that has run out of work. It is zero after a whole gap of work, and `None` unless messages stream.
    fn pause(&mut self, now: Instant) -> Option<Duration> {
        let ((since, earlier), settled) = (self.period, self.settled.load(Relaxed));
        if now - since >= PERIOD {
            self.is_streaming = (settled - earlier) as f64 >= LEAST_RATE * (now - since).as_secs_f64();
            self.period = (now, settled);
        }
        self.is_streaming.then(|| GAP.saturating_sub(now - self.woken))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loop_that_streams_and_has_time_to_spare_pauses() {
        let mut now = Instant::now();
        let mut pace = Pace::new(Arc::default(), now);
        let cases = [(10, GAP / 5, None), (100, GAP / 5, Some(GAP * 4 / 5)), (100, GAP, Some(Duration::ZERO))];
        for (messages, busy, pause) in cases.into_iter().chain([cases[0]]) {
            now += PERIOD;
            pace.settled.fetch_add(messages, Relaxed);
            pace.woken = now - busy;
            assert_eq!(pace.pause(now), pause);
        }
    }
}

//! How fast a queue is being read, and what that earns its receivers: a longer queue, and a sender that waits for them.
//!
//! Going over the disk would only slow a sender whose receivers are faster than that.

use std::time::{Duration, Instant};

use crate::transport::TransportKind;

/// On zeromq, a swap in use keeps this many threads busy. With fewer cores they slow each other threefold.
const ZEROMQ_THREADS: usize = 4;
/// Enough for a receiver that has lost its core for a time slice.
const PATIENCE: Duration = Duration::from_millis(5);
/// Of a sender that waits much of its time anyway, and so has no pace of its own to keep.
const MOST_PATIENCE: Duration = Duration::from_millis(50);
/// It waits much of its time if it runs for less than this many times as long.
const RUNS_PER_WAIT: u32 = 8;
const SHORTEST_NAP: Duration = Duration::from_micros(50);
/// Over this time, spilling and draining are compared.
const LAP: Duration = Duration::from_millis(100);
/// One lap may be a burst, or have begun before the receivers came.
const LAPS_TO_GIVE_WAY: u32 = 2;

/// Totals since the socket was opened.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

/// What a swap passes on while it is also being written. Slower receivers are not waited for.
#[derive(Clone, Copy)]
pub struct SwapSpeed {
    ns_per_message: u64,
    bytes_per_us: u64,
}

impl SwapSpeed {
    pub fn on(transport: TransportKind) -> Self {
        let is_crowded = || std::thread::available_parallelism().is_ok_and(|cores| cores.get() < ZEROMQ_THREADS);
        match transport {
            TransportKind::Shmem => Self { ns_per_message: 150, bytes_per_us: 1500 },
            TransportKind::Zeromq if is_crowded() => Self { ns_per_message: 1500, bytes_per_us: 500 },
            TransportKind::Zeromq => Self { ns_per_message: 500, bytes_per_us: 1500 },
        }
    }

    fn time_for(self, messages: u64, bytes: u64) -> Duration {
        let by_count = Duration::from_nanos(messages.saturating_mul(self.ns_per_message));
        by_count.max(Duration::from_micros(bytes / self.bytes_per_us))
    }
}

/// The bytes that the receivers have lately read within [`PATIENCE`].
pub struct Flow {
    /// When the current period began, and the bytes that had been read by then.
    period: (Instant, u64),
    bytes: u64,
}

impl Flow {
    pub fn new() -> Self {
        Self { period: (Instant::now(), 0), bytes: 0 }
    }

    pub fn note(&mut self, now: Instant, read_in_all: u64) {
        let (start, before) = self.period;
        let read = read_in_all.saturating_sub(before);
        if now - start < PATIENCE {
            self.bytes = self.bytes.max(read);
        } else {
            self.bytes = (read as f64 * PATIENCE.div_duration_f64(now - start)) as u64;
            self.period = (now, read_in_all);
        }
    }

    /// A queue of this size keeps either end busy while the other has lost its core.
    pub fn ample_bytes(&self) -> u64 {
        self.bytes
    }

    /// A sleep in which the receivers read at most a quarter of a queue of so many bytes.
    pub fn nap(&self, queue: u64) -> Duration {
        SHORTEST_NAP.max(PATIENCE.mul_f64((queue as f64 / self.bytes.max(1) as f64).min(1.0)) / 4)
    }
}

/// How long a send may wait at a watermark.
pub struct Patience {
    speed: SwapSpeed,
    /// When the last wait ended, and what had been sent by then.
    last: (Instant, Tally),
    /// Each message that did not go over the disk has saved some time, and each wait has spent some.
    saved: Duration,
    /// Lately, and with success.
    waited: Duration,
}

impl Patience {
    pub fn new(speed: SwapSpeed) -> Self {
        Self { speed, last: (Instant::now(), Tally::default()), saved: PATIENCE, waited: Duration::ZERO }
    }

    /// For a wait that starts then.
    pub fn allow(&mut self, start: Instant, sent: Tally) -> Duration {
        let (ended, before) = self.last;
        self.waited = self.waited.saturating_sub((start - ended) / RUNS_PER_WAIT);
        self.saved += self.speed.time_for(sent.messages - before.messages, sent.bytes - before.bytes);
        self.saved = self.saved.min(PATIENCE.max(self.waited));
        self.saved
    }

    pub fn spend(&mut self, start: Instant, wait: Duration, sent: Tally, has_paid: bool) {
        self.last = (start + wait, sent);
        self.saved = self.saved.saturating_sub(wait);
        self.waited = if has_paid { MOST_PATIENCE.min(self.waited + wait) } else { Duration::ZERO };
    }
}

/// Notices a sender that would keep fast receivers from ever catching up, and then has to give way.
pub struct Race {
    speed: SwapSpeed,
    /// When the current lap began, and the messages that had been spilled and drained by then.
    lap: (Instant, u64, u64),
    /// In a row.
    laps_led: u32,
}

impl Race {
    pub fn new(speed: SwapSpeed) -> Self {
        Self { speed, lap: (Instant::now(), 0, 0), laps_led: 0 }
    }

    /// Takes the totals so far, and the size of a typical message. A sender that `is_held` by a full swap would lead.
    pub fn must_give_way(&mut self, now: Instant, (spilled, drained): (u64, u64), size: u64, is_held: bool) -> bool {
        let (start, spilled_before, drained_before) = self.lap;
        if now - start >= LAP {
            let count = drained - drained_before;
            let is_fast = self.speed.time_for(count, count.saturating_mul(size)) >= now - start;
            let leads = self.laps_led == LAPS_TO_GIVE_WAY || is_held || spilled - spilled_before >= count;
            self.laps_led = if is_fast && leads { LAPS_TO_GIVE_WAY.min(self.laps_led + 1) } else { 0 };
            self.lap = (now, spilled, drained);
        }
        self.laps_led == LAPS_TO_GIVE_WAY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1_000_000;
    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_queue_is_ample_by_what_is_being_read() {
        let mut flow = Flow::new();
        let start = flow.period.0;
        flow.note(start + 10 * MS, 200 * MB);
        assert_eq!(flow.ample_bytes(), 100 * MB);
        flow.note(start + 20 * MS, 200 * MB);
        assert_eq!(flow.ample_bytes(), 0);
    }

    #[test]
    fn only_a_sender_that_keeps_waiting_for_fast_receivers_gets_more_patient() {
        // Each message of 1 MB takes so long to make, and then so long to find room.
        let allowed_after = |work: Duration, wait: Duration| {
            let (mut patience, mut allowed) = (Patience::new(SwapSpeed::on(TransportKind::Shmem)), Duration::ZERO);
            let mut now = patience.last.0;
            for messages in 1..1000 {
                let sent = Tally { messages, bytes: messages * MB };
                allowed = patience.allow(now + work, sent);
                patience.spend(now + work, wait.min(allowed), sent, wait <= allowed);
                now += work + wait.min(allowed);
            }
            allowed
        };
        assert_eq!(allowed_after(Duration::ZERO, MS / 4), MOST_PATIENCE);
        assert_eq!(allowed_after(10 * MS, MS / 4), PATIENCE);
        assert!(allowed_after(Duration::ZERO, MS) < MS);
    }

    #[test]
    fn a_sender_gives_way_only_while_it_outruns_fast_receivers() {
        // Messages of 1 MB that are spilled and drained in each lap.
        let verdicts = |laps: &[(u64, u64)], is_held| {
            let (mut race, mut totals) = (Race::new(SwapSpeed::on(TransportKind::Shmem)), (0, 0));
            let lap = |&(spilled, drained): &(u64, u64)| {
                totals = (totals.0 + spilled, totals.1 + drained);
                race.must_give_way(race.lap.0 + LAP, totals, MB, is_held)
            };
            laps.iter().map(lap).collect::<Vec<_>>()
        };
        assert_eq!(verdicts(&[(300, 200), (300, 200), (70, 200), (0, 10)], false), [false, true, true, false]);
        assert_eq!(verdicts(&[(300, 120); 3], true), [false; 3]);
        assert_eq!(verdicts(&[(190, 200); 3], false), [false; 3]);
        assert_eq!(verdicts(&[(190, 200); 3], true), [false, true, true]);
    }
}

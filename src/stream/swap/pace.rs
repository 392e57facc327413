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
pub const MOST_PATIENCE: Duration = Duration::from_millis(50);
/// It waits much of its time if it runs for less than this many times as long.
const RUNS_PER_WAIT: u32 = 8;
pub const SHORTEST_NAP: Duration = Duration::from_micros(50);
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

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, messages: u64, bytes: u64) {
        *self = Self { messages: self.messages + messages, bytes: self.bytes.wrapping_add(bytes) };
    }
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
    /// When the socket last connected, unless a send has waited for that.
    dialled: Option<Instant>,
}

impl Patience {
    pub fn new(speed: SwapSpeed) -> Self {
        Self { speed, last: (Instant::now(), Tally::default()), saved: PATIENCE, waited: Duration::ZERO, dialled: None }
    }

    pub fn note_dial(&mut self, now: Instant) {
        self.dialled = Some(now);
    }

    /// A peer that is there answers within this, in which a fast sender could pass its watermarks many times.
    pub fn allow_for_peer(&mut self, start: Instant) -> Duration {
        self.dialled.take().filter(|&it| start - it < MOST_PATIENCE).map_or(Duration::ZERO, |_| PATIENCE)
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
    /// When the drained messages were last seen to rise, and their count.
    progress: (Instant, u64),
}

impl Race {
    pub fn new(speed: SwapSpeed) -> Self {
        let now = Instant::now();
        Self { speed, lap: (now, 0, 0), laps_led: 0, progress: (now, 0) }
    }

    /// Takes the totals so far, and the size of a typical message. A sender that `is_held` by a full swap would lead.
    pub fn must_give_way(&mut self, now: Instant, (spilled, drained): (u64, u64), size: u64, is_held: bool) -> bool {
        let (start, spilled_before, drained_before) = self.lap;
        let (time, count) = (now - start, drained - drained_before);
        let is_fast = self.speed.time_for(count, count.saturating_mul(size)) >= time;
        // A backlog that is gone this soon is only a hiccup of the receivers, and giving way to it costs little.
        let is_hiccup = is_fast
            && time >= PATIENCE
            && spilled.saturating_sub(drained) as f64 <= count as f64 * MOST_PATIENCE.div_duration_f64(time);
        if time >= LAP || is_hiccup {
            let leads = self.laps_led == LAPS_TO_GIVE_WAY || is_held || spilled - spilled_before >= count;
            self.laps_led = if is_fast && leads { LAPS_TO_GIVE_WAY.min(self.laps_led + 1) } else { 0 };
            self.lap = (now, spilled, drained);
        }
        if drained > self.progress.1 {
            self.progress = (now, drained);
        } else if now - self.progress.0 >= MOST_PATIENCE {
            self.laps_led = 0;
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

    #[test]
    fn a_sender_gives_way_soon_to_a_short_backlog_and_not_for_long_to_a_stalled_receiver() {
        // The receivers take 10 messages of 1 MB in each step of 5 ms, until they stall. The sender keeps its lead.
        let steps_given_way = |backlog: u64| {
            let mut race = Race::new(SwapSpeed::on(TransportKind::Shmem));
            let start = race.lap.0;
            let gives_way = |&step: &u32| {
                let drained = 10 * u64::from(step.min(50));
                race.must_give_way(start + 5 * step * MS, (drained + backlog, drained), MB, false)
            };
            (1..100).filter(gives_way).collect::<Vec<_>>()
        };
        assert_eq!(steps_given_way(90), Vec::from_iter(2..60));
        assert_eq!(steps_given_way(10_000), Vec::from_iter(40..60));
    }

    #[test]
    fn only_the_first_send_after_a_dial_waits_for_the_peer() {
        let (mut patience, now) = (Patience::new(SwapSpeed::on(TransportKind::Shmem)), Instant::now());
        assert_eq!(patience.allow_for_peer(now), Duration::ZERO);
        patience.note_dial(now);
        assert_eq!([patience.allow_for_peer(now + MS), patience.allow_for_peer(now + MS)], [PATIENCE, Duration::ZERO]);
        patience.note_dial(now);
        assert_eq!(patience.allow_for_peer(now + MOST_PATIENCE), Duration::ZERO);
    }
}

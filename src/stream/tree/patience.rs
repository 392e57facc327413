//! How long to wait for an answer on a link whose speed is unknown.

use std::time::{Duration, Instant};

/// The wait for a receipt doubles up to this, unless it starts above it.
const LONGEST_RESEND: Duration = Duration::from_secs(8);

/// How long a parent may leave a greeting unanswered.
///
/// The greeting may be waiting behind a large batch, which a move cuts off. So each silence that runs out doubles the
/// next, until a batch gets through. Once answers have been prompt for a while, a hang is noticed as early as before.
pub struct Allowance {
    least: Duration,
    present: Duration,
    needed_at: Instant,
}

impl Allowance {
    pub fn new(least: Duration) -> Self {
        Self { least, present: least, needed_at: Instant::now() }
    }

    pub fn get(&self) -> Duration {
        self.present
    }

    pub fn double(&mut self, now: Instant) {
        (self.present, self.needed_at) = (self.present.saturating_mul(2), now);
    }

    pub fn update(&mut self, now: Instant, is_kept_waiting: bool) {
        if now - self.needed_at > self.present.saturating_mul(2) {
            self.present = self.least;
        }
        if is_kept_waiting {
            self.needed_at = now;
        }
    }
}

/// How long the last batch of each size has taken to be confirmed, by the powers of two.
pub struct RoundTrips([Duration; usize::BITS as usize]);

/// The batch that is on its way.
pub struct Flight {
    class: usize,
    first_sent_at: Instant,
    patience: Duration,
    /// When it is sent again.
    pub due: Instant,
}

impl RoundTrips {
    pub fn new() -> Self {
        Self([Duration::ZERO; usize::BITS as usize])
    }

    /// For a batch that has just been sent, and perhaps `before` too.
    pub fn launch(&self, before: Option<Flight>, size: usize, least: Duration, now: Instant) -> Flight {
        let class = size.max(1).ilog2() as usize;
        let (first_sent_at, doubled) = before.map_or((now, least), |it| (it.first_sent_at, it.patience * 2));
        let patience = doubled.min(LONGEST_RESEND).max(self.0[class] * 2);
        Flight { class, first_sent_at, patience, due: now + patience }
    }

    pub fn land(&mut self, flight: Flight, now: Instant) {
        self.0[flight.class] = now - flight.first_sent_at;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAST: Duration = Duration::from_millis(100);

    #[test]
    fn an_allowance_stays_doubled_only_while_answers_are_late() {
        let (mut allowance, start) = (Allowance::new(LEAST), Instant::now());
        allowance.double(start);
        (1..10).for_each(|turn| allowance.update(start + LEAST * turn, true));
        assert_eq!(allowance.get(), 2 * LEAST);
        allowance.update(start + LEAST * 20, true);
        assert_eq!(allowance.get(), LEAST);
    }

    #[test]
    fn a_batch_is_not_sent_again_before_the_last_of_its_size_would_have_arrived() {
        let (mut trips, start, slow) = (RoundTrips::new(), Instant::now(), 2 * LONGEST_RESEND);
        let first = trips.launch(None, 1 << 20, LEAST, start);
        let again = trips.launch(Some(first), 1 << 20, LEAST, start + LEAST);
        assert_eq!(again.due, start + 3 * LEAST);
        trips.land(again, start + slow);
        assert_eq!(trips.launch(None, 100, LEAST, start).due, start + LEAST);
        assert_eq!(trips.launch(None, 1 << 20, LEAST, start).due, start + 2 * slow);
    }
}

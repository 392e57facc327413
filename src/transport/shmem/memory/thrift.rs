//! Whether a pool that has run out waits for a release, or goes to the arena.
//!
//! New pages are slow to get and cold for ever after, and a search of a full segment is slow and in vain. So after such
//! a trip, the pool first spends a multiple of its cost on waiting for blocks that are about to come back.

use std::time::{Duration, Instant};

/// The multiple for a pool whose receiver sets the pace, so that more blocks would gain nothing but a longer queue.
const WAITS_PER_TRIP: u32 = 16;
/// A pool that goes round in less than this is too shallow for both ends to work at once, and grows sooner.
const SHORTEST_LAP: Duration = Duration::from_micros(30);
const WAITS_PER_TRIP_IF_SHALLOW: u32 = 2;
/// A trip that took longer was held up, or took a huge block.
const DEAREST_TRIP: Duration = Duration::from_millis(100);
/// After this long with no release, the holders are not merely passing the blocks on.
const LONGEST_WAIT: Duration = Duration::from_millis(1);
/// From then on, the holder may be waiting for this very core.
const BUSY_SPIN: Duration = Duration::from_micros(3);

#[derive(Default)]
pub struct Thrift(Option<Trip>);

struct Trip {
    cost: Duration,
    ended: Instant,
    laps_by_then: usize,
    waited_since: Duration,
}

impl Thrift {
    /// `cost` is given if the next trip would be as slow. `laps` counts the pool's rounds.
    pub fn note_trip(&mut self, cost: Option<Duration>, laps: usize) {
        self.0 = cost.map(|cost| Trip {
            cost: cost.min(DEAREST_TRIP),
            ended: Instant::now(),
            laps_by_then: laps,
            waited_since: Duration::ZERO,
        });
    }

    pub fn await_release<T>(&mut self, laps: usize, mut search: impl FnMut() -> Option<T>) -> Option<T> {
        let (trip, start) = (self.0.as_mut()?, Instant::now());
        let laps = u32::try_from(laps.saturating_sub(trip.laps_by_then)).unwrap_or(u32::MAX);
        let is_shallow = start - trip.ended < SHORTEST_LAP * laps;
        let budget = trip.cost * if is_shallow { WAITS_PER_TRIP_IF_SHALLOW } else { WAITS_PER_TRIP };
        let limit = budget.saturating_sub(trip.waited_since).min(trip.cost).min(LONGEST_WAIT);
        let mut waited = Duration::ZERO;
        while waited < limit {
            if waited < BUSY_SPIN {
                std::hint::spin_loop()
            } else {
                std::thread::yield_now()
            }
            let found = search();
            waited = start.elapsed();
            if found.is_some() {
                trip.waited_since += waited;
                return found;
            }
        }
        None
    }
}

//! Keeps a thread that streams large messages only a little ahead of a fast link.
//!
//! Left alone, it would fill the queue: gigabytes of new pages, whose bytes have left the cache by the time that they
//! are sent. So its next allocation waits for the link. That never holds it below the speed at which it could write to
//! new pages, and it does not wait at all for a link that is slower than that. The queue keeps its whole size.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::Ledger;
use crate::os::Deadline;

/// A full queue of smaller messages fits into the cache.
pub const LARGE_MESSAGE: usize = 8 << 10;
/// A wait starts above this backlog, and ends at half of it. One message is always allowed.
const MOST_BYTES: usize = 4 << 20;
/// About the speed at which a thread can write to new pages.
const FLOOR_BYTES_PER_NS: usize = 2;
/// A link counts as fast until it has fallen this far behind that speed.
const MOST_LAG: Duration = Duration::from_millis(100);
/// The link does not run dry in this time.
const NAP: Duration = Duration::from_micros(200);

thread_local! {
    static STREAM: RefCell<Stream> = RefCell::new(Stream::new(Instant::now()));
    static IS_AHEAD: Cell<bool> = const { Cell::new(false) };
}

fn time_for(bytes: usize) -> Duration {
    Duration::from_nanos((bytes / FLOOR_BYTES_PER_NS) as u64)
}

/// The large messages that a thread has sent in a row to one peer.
struct Stream {
    ledger: Option<Arc<Ledger>>,
    /// The number in the ledger, and the size, of each that is still queued.
    queued: VecDeque<(u64, usize)>,
    bytes: usize,
    /// When a thread at the floor speed would be ready for its next message. No wait goes on beyond it.
    due: Instant,
    /// How far the link has fallen behind that speed, while it had something to take.
    lag: Duration,
    last_look: Instant,
}

impl Stream {
    fn new(now: Instant) -> Self {
        Self { ledger: None, queued: VecDeque::new(), bytes: 0, due: now, lag: Duration::ZERO, last_look: now }
    }

    fn add(&mut self, ledger: &Arc<Ledger>, size: usize, now: Instant) {
        if !self.ledger.as_ref().is_some_and(|own| Arc::ptr_eq(own, ledger)) {
            self.ledger = Some(ledger.clone());
            self.queued.clear();
            self.bytes = 0;
        }
        self.look(now);
        self.queued.push_back((ledger.issued(), size));
        self.bytes += size;
        // The thread may make up for a nap that overshot, and saves up for one wait at most.
        let on_time = self.due.max(now - 2 * NAP) + time_for(size);
        self.due = on_time.min(now + time_for(size.max(MOST_BYTES)));
    }

    /// Forgets the messages that the link has taken.
    fn look(&mut self, now: Instant) {
        let elapsed = now - std::mem::replace(&mut self.last_look, now);
        let settled = self.ledger.as_deref().map_or(0, Ledger::settled);
        let count = self.queued.iter().take_while(|&&(number, _)| number <= settled).count();
        let taken: usize = self.queued.drain(..count).map(|(_, size)| size).sum();
        self.bytes -= taken;
        // A link that has run dry may have been idle for most of the time.
        if !self.queued.is_empty() {
            self.lag = (self.lag + elapsed).saturating_sub(time_for(taken)).min(2 * MOST_LAG);
        }
    }

    fn should_wait(&self, allowed_bytes: usize) -> bool {
        self.bytes > allowed_bytes && self.queued.len() > 1 && self.last_look < self.due && self.lag < MOST_LAG
    }
}

fn with_stream(work: impl FnOnce(&mut Stream)) {
    // It fails only while the thread ends.
    let _ = STREAM.try_with(|stream| work(&mut stream.borrow_mut()));
}

/// Takes note of the ledger's latest message. Its socket has one peer, which takes messages in their order.
pub fn note_sent(ledger: &Arc<Ledger>, size: usize) {
    with_stream(|stream| {
        stream.add(ledger, size, Instant::now());
        IS_AHEAD.set(stream.should_wait(MOST_BYTES));
    });
}

#[inline(always)]
pub fn is_ahead() -> bool {
    IS_AHEAD.get()
}

/// Call it before an allocation.
#[inline(always)]
pub fn let_link_catch_up(deadline: &Deadline) {
    if is_ahead() {
        wait(*deadline);
    }
}

#[inline(never)]
fn wait(deadline: Deadline) {
    IS_AHEAD.set(false);
    with_stream(|stream| {
        stream.look(Instant::now());
        while stream.should_wait(MOST_BYTES / 2) && !deadline.has_passed() {
            std::thread::sleep(NAP);
            stream.look(Instant::now());
        }
    });
}

#[cfg(test)]
mod tests {
    use super::super::ledger;
    use super::*;

    /// Sends 1 GB, by a thread that takes no time, to a link that needs `link_time` for each MB. Returns the largest
    /// backlog in messages, and how long the thread has waited.
    fn send_a_gigabyte(link_time: Duration) -> (u64, Duration) {
        let (start, ledger) = (Instant::now(), Arc::new(Ledger::new()));
        let (mut stream, mut waited, mut most) = (Stream::new(start), Duration::ZERO, 0);
        for _ in 0..1000 {
            ledger.issue();
            stream.add(&ledger, 1_000_000, start + waited);
            most = most.max(ledger.outstanding());
            let is_ahead = stream.should_wait(MOST_BYTES);
            while is_ahead && stream.should_wait(MOST_BYTES / 2) {
                waited += NAP;
                while ledger.outstanding() > 0 && link_time * (ledger.settled() as u32 + 1) <= waited {
                    // SAFETY: a message is outstanding.
                    unsafe { ledger::release(ledger.balance()) };
                }
                stream.look(start + waited);
            }
        }
        // SAFETY: as above.
        (0..ledger.outstanding()).for_each(|_| unsafe { ledger::release(ledger.balance()) });
        (most, waited)
    }

    #[test]
    fn the_queue_before_a_fast_link_stays_short() {
        for link_time in [100, 400].map(Duration::from_micros) {
            let (most, waited) = send_a_gigabyte(link_time);
            assert!(most <= 5 && waited <= 1000 * link_time, "{most} messages, {waited:?}");
        }
    }

    #[test]
    fn the_queue_before_a_slow_link_fills_at_the_floor_speed_or_faster() {
        for (link_time, longest) in [(Duration::from_millis(1), 2 * MOST_LAG), (Duration::from_secs(9), MOST_LAG)] {
            let (most, waited) = send_a_gigabyte(link_time);
            assert!(most >= 790 && waited <= longest + 5 * NAP, "{most} messages, {waited:?}");
        }
        assert!(send_a_gigabyte(Duration::from_micros(550)).1 <= time_for(1_000_000_000));
    }
}

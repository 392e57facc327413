//! Lets a host's thread wait until libzmq's threads have finished what they are in the middle of.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::os::Deadline;

const NAP: Duration = Duration::from_micros(100);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// A round is the work between two waits of a thread.
static BEGUN: AtomicU64 = AtomicU64::new(0);
static ENDED: AtomicU64 = AtomicU64::new(0);

struct Round;

impl Drop for Round {
    fn drop(&mut self) {
        ENDED.fetch_add(1, SeqCst);
    }
}

/// Ends this thread's round, and begins the next when `wait` returns.
pub fn between_rounds<T>(wait: impl FnOnce() -> T) -> T {
    thread_local!(static ROUND: Cell<Option<Round>> = const { Cell::new(None) });
    ROUND.take();
    let outcome = wait();
    BEGUN.fetch_add(1, SeqCst);
    ROUND.set(Some(Round));
    outcome
}

/// Waits until as many rounds have ended as have begun by now.
pub fn await_current() {
    let (begun, deadline) = (BEGUN.load(SeqCst), Deadline::after(LONGEST_WAIT));
    while ENDED.load(SeqCst) < begun && !deadline.has_passed() {
        std::thread::sleep(NAP);
    }
}

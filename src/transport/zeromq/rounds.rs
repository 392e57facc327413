//! Lets a host's thread wait until libzmq's threads have finished what they are in the middle of.
//!
//! A round is the work between two waits of a thread.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::os::fork::PerProcess;
use crate::os::{Deadline, lock};

const NAP: Duration = Duration::from_micros(100);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// For each thread, how often it has begun or ended a round. It is odd during one.
static THREADS: PerProcess<Mutex<Vec<Weak<AtomicU64>>>> = PerProcess::new();

/// For a thread in its first round.
fn enrol() -> Arc<AtomicU64> {
    let (mut threads, turns) = (lock(THREADS.get()), Arc::new(AtomicU64::new(1)));
    threads.retain(|it| it.strong_count() > 0);
    threads.push(Arc::downgrade(&turns));
    turns
}

/// Ends this thread's round, and begins the next when `wait` returns.
pub fn between_rounds<T>(wait: impl FnOnce() -> T) -> T {
    thread_local!(static TURNS: Arc<AtomicU64> = enrol());
    TURNS.with(|turns| {
        turns.fetch_add(1, SeqCst);
        let outcome = wait();
        turns.fetch_add(1, SeqCst);
        outcome
    })
}

/// Waits until each round that has begun by now has ended, or its thread has.
pub fn await_current() {
    let turns_of = |thread: &Weak<AtomicU64>| thread.upgrade().map(|turns| turns.load(SeqCst));
    let threads: Vec<_> = lock(THREADS.get()).iter().map(|it| (it.clone(), turns_of(it))).collect();
    let deadline = Deadline::after(LONGEST_WAIT);
    for (thread, turns) in threads.iter().filter(|(_, turns)| turns.is_some_and(|it| it % 2 == 1)) {
        while turns_of(thread) == *turns && !deadline.has_passed() {
            std::thread::sleep(NAP);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn the_rounds_of_a_busy_thread_do_not_stand_in_for_that_of_a_slow_one() {
        let (has_ended, (begun, on_begun)) = (AtomicBool::new(false), mpsc::channel());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                between_rounds(|| ());
                begun.send(()).unwrap();
                std::thread::sleep(Duration::from_millis(50));
                has_ended.store(true, SeqCst);
            });
            scope.spawn(|| {
                while !has_ended.load(SeqCst) {
                    between_rounds(std::thread::yield_now);
                }
            });
            on_begun.recv().unwrap();
            await_current();
            assert!(has_ended.load(SeqCst));
        });
    }
}

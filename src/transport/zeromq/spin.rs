//! libzmq's threads spin before they sleep, since waking one takes longer than passing a message on.
//!
//! A fast stream of tiny messages is the exception. A spinning thread would take those a few at a time, and its core from
//! the thread that makes or reads them.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::os::{self, Spinner};

const LARGEST_TINY: usize = 128;
/// A stream is fast if it has so many parts in that time.
const LAP_PARTS: u32 = 2048;
const LONGEST_LAP_NS: u64 = 2_000_000;

/// In monotonic nanoseconds.
static NO_SPIN_UNTIL: AtomicU64 = AtomicU64::new(0);

/// The tiny parts that one socket has moved in a row.
#[derive(Default)]
pub struct TinyStream {
    parts: u32,
    lap_start_ns: u64,
}

impl TinyStream {
    #[inline(always)]
    pub fn note(&mut self, size: usize) {
        self.parts = if size <= LARGEST_TINY { self.parts + 1 } else { 0 };
        if self.parts == LAP_PARTS {
            self.end_lap();
        }
    }

    #[cold]
    fn end_lap(&mut self) {
        let now = os::monotonic_ns();
        if now - self.lap_start_ns < LONGEST_LAP_NS {
            NO_SPIN_UNTIL.store(now + LONGEST_LAP_NS, Relaxed);
        }
        *self = Self { parts: 0, lap_start_ns: now };
    }
}

/// `wait` takes a timeout, and returns 0 if that ran out.
pub fn spin_then_sleep(timeout: c_int, wait: impl Fn(c_int) -> c_int) -> c_int {
    thread_local!(static SPINNER: RefCell<Spinner> = RefCell::default());
    if os::monotonic_ns() < NO_SPIN_UNTIL.load(Relaxed) {
        return wait(timeout);
    }
    let mut count = wait(0);
    if count != 0 {
        return count;
    }
    SPINNER.with_borrow_mut(|spinner| {
        let start = Instant::now();
        let Ok(has_come) = spinner.spin(start, false, || {
            count = wait(0);
            Ok::<_, Infallible>(count != 0)
        });
        if !has_come {
            count = wait(timeout);
            spinner.note_wake_up(start);
        }
        count
    })
}

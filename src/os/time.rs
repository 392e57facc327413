//! Deadlines, and sleeping on descriptors until one.

use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, Timespec};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use super::wait_check;
use crate::error::{Context, Result};

/// When a wait gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deadline {
    /// It has passed, which needs no look at the clock.
    Now,
    At(Instant),
    Never,
}

impl Deadline {
    pub fn after(duration: Duration) -> Self {
        Instant::now().checked_add(duration).map_or(Self::Never, Self::At)
    }

    /// From a timeout as FairMQ writes it: milliseconds, and no limit if negative.
    pub fn after_ms(timeout: i32) -> Self {
        match u64::try_from(timeout) {
            Ok(0) => Self::Now,
            Ok(ms) => Self::after(Duration::from_millis(ms)),
            Err(_) => Self::Never,
        }
    }

    pub fn remaining(self) -> Option<Duration> {
        match self {
            Self::Now => Some(Duration::ZERO),
            Self::At(end) => Some(end.saturating_duration_since(Instant::now())),
            Self::Never => None,
        }
    }

    pub fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }
}

/// A time that processes can compare.
pub fn monotonic_ns() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default().as_nanos() as u64
}

/// Nanoseconds since 1970, in UTC.
pub fn wall_clock_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// Sleeps until a descriptor is ready, the deadline passes or a signal arrives. It may return early.
///
/// It is `ErrorKind::Interrupted` if the thread's wait check says so.
pub fn poll(descriptors: &mut [PollFd<'_>], deadline: Deadline) -> Result<()> {
    wait_check::checked(deadline, |deadline| {
        let timeout = deadline.remaining().and_then(|left| Timespec::try_from(left).ok());
        match rustix::event::poll(descriptors, timeout.as_ref()) {
            Ok(_) => Ok(false),
            Err(Errno::INTR) => Ok(true),
            Err(cause) => Err(cause).context("wait on descriptors"),
        }
    })
}

/// Sleeps until the deadline, unless the thread's wait check interrupts it.
pub fn sleep(deadline: Deadline) -> Result<()> {
    while !deadline.has_passed() {
        poll(&mut [], deadline)?;
    }
    Ok(())
}

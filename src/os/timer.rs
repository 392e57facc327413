//! A descriptor that becomes readable after a while.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::error::{Context, Result};

/// It may be off by this share of the time, if that saves a system call.
const SLACK: u32 = 64;

pub struct Timer {
    descriptor: OwnedFd,
    ends_at: Option<Instant>,
}

impl Timer {
    pub fn new() -> Result<Self> {
        let created = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK);
        Ok(Self { descriptor: created.context("create a timer")?, ends_at: None })
    }

    /// It is not readable until that time has passed. `None` is never.
    pub fn set(&mut self, after: Option<Duration>) -> Result<()> {
        match (self.ends_at, after) {
            (None, None) => return Ok(()),
            (Some(end), Some(after))
                if end.saturating_duration_since(Instant::now()).abs_diff(after) < after / SLACK =>
            {
                return Ok(());
            }
            _ => self.ends_at = after.and_then(|after| Instant::now().checked_add(after)),
        }
        // To the kernel, 0 is never.
        let after = after.map_or(Duration::ZERO, |it| it.max(Duration::from_nanos(1)));
        let value = Itimerspec { it_interval: Timespec::default(), it_value: after.try_into().unwrap_or_default() };
        time::timerfd_settime(&self.descriptor, TimerfdTimerFlags::empty(), &value).map(drop).context("set a timer")
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

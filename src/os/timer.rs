//! A descriptor that becomes readable after a while.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::error::{Context, Result};

pub struct Timer {
    descriptor: OwnedFd,
    is_set: bool,
}

impl Timer {
    pub fn new() -> Result<Self> {
        let created = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK);
        Ok(Self { descriptor: created.context("create a timer")?, is_set: false })
    }

    /// It is not readable until that time has passed. `None` is never.
    pub fn set(&mut self, after: Option<Duration>) -> Result<()> {
        if !std::mem::replace(&mut self.is_set, after.is_some()) && after.is_none() {
            return Ok(());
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

//! Waiting for a journal to grow.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::error::Result;
use crate::os::{self, Deadline, Latch};

/// inotify does not see a writer on another host, so a waiter also looks this often.
const WATCHED_NAP: Duration = Duration::from_millis(100);
/// A user has only 128 inotify instances by default.
const UNWATCHED_NAP: Duration = Duration::from_millis(2);

pub struct Growth(Option<OwnedFd>);

impl Growth {
    pub fn watch(folder: &Path) -> Self {
        let watcher = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let changes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO;
        Self(watcher.filter(|watcher| inotify::add_watch(watcher, folder, changes).is_ok()))
    }

    /// Sleeps until something may have changed since the last call.
    pub fn wait(&self, deadline: Deadline, interrupt: Option<&Latch>) -> Result<()> {
        let watcher = self.0.iter().map(|watcher| PollFd::new(watcher, PollFlags::IN));
        let mut descriptors: Vec<_> = watcher.chain(interrupt.map(Latch::poll_fd)).collect();
        let nap = if self.0.is_some() { WATCHED_NAP } else { UNWATCHED_NAP };
        os::poll(&mut descriptors, deadline.min(Deadline::after(nap)))?;
        if let Some(watcher) = &self.0 {
            // Events that are left over only end the next wait early.
            let _ = rustix::io::read(watcher, &mut [0u8; 4096]);
        }
        Ok(())
    }
}

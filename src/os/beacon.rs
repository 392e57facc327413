//! One descriptor that stands for several.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::retry_on_intr;

use crate::error::{Context, Result};

/// It is readable while any of its members is. A member that is closed leaves by itself.
pub struct Beacon(OwnedFd);

impl Beacon {
    pub fn new() -> Result<Self> {
        epoll::create(CreateFlags::CLOEXEC).map(Self).context("create an epoll set")
    }

    pub fn add(&self, member: impl AsFd) -> Result<()> {
        self.add_numbered(member, 0)
    }

    pub fn add_numbered(&self, member: impl AsFd, number: usize) -> Result<()> {
        epoll::add(&self.0, member, EventData::new_u64(number as u64), EventFlags::IN).context("watch a descriptor")
    }

    pub fn remove(&self, member: impl AsFd) -> Result<()> {
        epoll::delete(&self.0, member).context("stop watching a descriptor")
    }

    /// The numbers of the members that are readable now, out of `count`.
    pub fn readable(&self, count: usize) -> Result<impl Iterator<Item = usize> + use<>> {
        let mut events = Vec::with_capacity(count);
        retry_on_intr(|| epoll::wait(&self.0, spare_capacity(&mut events), Some(&Timespec::default())))
            .context("ask an epoll set")?;
        Ok(events.into_iter().map(|event| event.data.u64() as usize))
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

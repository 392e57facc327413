//! One descriptor that stands for several.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use crate::error::{Context, Result};

/// It is readable while any of its members is. A member that is closed leaves by itself.
pub struct Beacon(OwnedFd);

impl Beacon {
    pub fn new() -> Result<Self> {
        epoll::create(CreateFlags::CLOEXEC).map(Self).context("create an epoll set")
    }

    pub fn add(&self, member: impl AsFd) -> Result<()> {
        epoll::add(&self.0, member, EventData::new_u64(0), EventFlags::IN).context("watch a descriptor")
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

//! What a host can learn of a channel's peers and gaps, on any thread. It asks, so no code of its runs in the library.

use std::os::fd::{AsFd, AsRawFd, RawFd};

use super::Channel;
use crate::error::{Error, Result, error};
use crate::os::{self, Deadline};
use crate::text::parse_choice;
use crate::transport::Notice;

impl Channel {
    /// Takes the oldest notice. An interrupt of the transport ends the wait.
    pub fn next_notice(&self, deadline: Deadline) -> Result<Notice> {
        self.lineage.check()?;
        loop {
            if let Some(notice) = self.bulletin.take() {
                return Ok(notice);
            }
            if deadline.has_passed() {
                return Err(Error::TIMEOUT);
            }
            let transport = self.transport.upgrade().ok_or_else(|| self.refusal(false))?;
            if transport.interrupt().is_raised() {
                return Err(Error::INTERRUPTED);
            }
            os::poll(&mut [self.bulletin.latch()?.poll_fd(), transport.interrupt().poll_fd()], deadline)?;
        }
    }

    /// Readable for as long as there is a notice.
    pub fn notice_descriptor(&self) -> Result<RawFd> {
        self.lineage.check()?;
        Ok(self.bulletin.latch()?.poll_fd().as_fd().as_raw_fd())
    }

    /// One of [`Channel::status`], by name.
    pub fn figure(&self, name: &str) -> Result<u64> {
        let status = self.status();
        let figures = [&[("dropped", status.dropped)], &status.figures[..]].concat();
        parse_choice("figure", name, &figures).map_err(|cause| error!(NotFound, "{}: {cause}", self.label))
    }

    /// Of a message's `source`, or a notice's `peer`.
    pub fn peer_name(&self, peer: u32) -> Result<String> {
        self.lineage.check()?;
        self.bulletin
            .name_of(peer)
            .ok_or_else(|| error!(NotFound, "{}: it knows no peer with the id {peer}", self.label))
    }
}

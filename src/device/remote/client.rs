//! The client's end of a connection with one device.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::PollFd;

use super::{Answer, Hello, Notice, Order, Request, VERSION, Wire};
use crate::error::{Result, bail};
use crate::os::Deadline;

/// To serve many from one thread, use [`Client::send`], poll, and call [`Client::receive`] until it gives nothing.
pub struct Client {
    wire: Wire,
    last_number: u64,
    /// What came while [`Client::ask`] waited for something else.
    passed_over: VecDeque<Notice>,
}

impl From<Wire> for Client {
    fn from(wire: Wire) -> Self {
        Self { wire, last_number: 0, passed_over: VecDeque::new() }
    }
}

impl Client {
    /// Never blocks. Returns the number that the answer will have.
    pub fn send(&mut self, request: Request) -> u64 {
        self.last_number += 1;
        self.wire.send(&Order { number: self.last_number, request });
        self.last_number
    }

    /// Never blocks. After the device's last notice, the error is `ErrorKind::NotFound`.
    pub fn receive(&mut self) -> Result<Option<Notice>> {
        self.wire.flush();
        match self.passed_over.pop_front() {
            None => self.wire.receive()?.map(checked).transpose(),
            notice => Ok(notice),
        }
    }

    /// Sends a request, and waits for its answer. Other notices are kept for [`Client::receive`].
    pub fn ask(&mut self, request: Request, deadline: Deadline) -> Result<Answer> {
        let asked = self.send(request);
        loop {
            match checked(self.wire.wait(deadline)?)? {
                Notice::Answer { number, answer } if number == asked => return Ok(answer),
                other => self.passed_over.push_back(other),
            }
        }
    }

    /// Ready when [`Client::receive`] has work.
    pub fn poll_fd(&self) -> PollFd<'_> {
        self.wire.poll_fd()
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wire.as_fd()
    }
}

fn checked(notice: Notice) -> Result<Notice> {
    if let Notice::Hello(Hello { version, id, .. }) = &notice
        && *version != VERSION
    {
        bail!(State, "{id:?} speaks version {version} of the remote control, not {VERSION}; use one release of libfmq");
    }
    Ok(notice)
}

//! The client's end of a connection with one device.

use rustix::event::PollFd;

use super::{Hello, Notice, Order, Request, VERSION, Wire};
use crate::error::{Result, bail};

/// To serve many from one thread, use [`Client::send`], poll, and call [`Client::receive`] until it gives nothing.
pub struct Client {
    wire: Wire,
    last_number: u64,
}

impl From<Wire> for Client {
    fn from(wire: Wire) -> Self {
        Self { wire, last_number: 0 }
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
        self.wire.receive()?.map(checked).transpose()
    }

    /// Ready when [`Client::receive`] has work.
    pub fn poll_fd(&self) -> PollFd<'_> {
        self.wire.poll_fd()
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

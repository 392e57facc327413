//! Lines of JSON over a unix socket. Only [`Wire::wait`] ever blocks.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result, error};
use crate::os::fork::Private;
use crate::os::{self, Deadline};

/// Room for the report of a device with 30,000 channels.
const LONGEST_LINE: usize = 32 << 20;

pub struct Wire {
    socket: Private<OwnedFd>,
    incoming: VecDeque<u8>,
    /// So many bytes of `incoming` have no line's end.
    scanned: usize,
    outgoing: VecDeque<u8>,
    longest_line: usize,
    is_closed: bool,
}

impl Wire {
    pub(super) fn new(socket: Private<OwnedFd>) -> Self {
        let (incoming, outgoing) = Default::default();
        Self { socket, incoming, scanned: 0, outgoing, longest_line: LONGEST_LINE, is_closed: false }
    }

    /// A longer line closes the connection.
    pub fn limit_lines(&mut self, bytes: usize) {
        self.longest_line = bytes;
    }

    /// Queues a value, and writes what the socket takes. A peer that has left shows in [`Wire::receive`].
    pub fn send(&mut self, value: &impl Serialize) {
        // Writing to memory cannot fail, and all maps of the protocols have texts for keys.
        let _ = serde_json::to_writer(&mut self.outgoing, value);
        self.outgoing.push_back(b'\n');
        self.flush();
    }

    pub fn flush(&mut self) {
        while !self.outgoing.is_empty() {
            match net::send(&*self.socket, self.outgoing.as_slices().0, SendFlags::NOSIGNAL | SendFlags::DONTWAIT) {
                Ok(count) => drop(self.outgoing.drain(..count)),
                Err(Errno::AGAIN) => return,
                Err(_) => self.outgoing.clear(),
            }
        }
    }

    /// The bytes that the peer has had no room for.
    pub fn backlog(&self) -> usize {
        self.outgoing.len()
    }

    /// The next value, if all of it has come. Call it until it gives none, since a poll does not show what was read.
    ///
    /// The error is `ErrorKind::NotFound` once the connection has ended, and `ErrorKind::Invalid` for a wrong line.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            if let Some(length) = self.incoming.range(self.scanned..).position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.incoming.drain(..=std::mem::take(&mut self.scanned) + length).collect();
                return serde_json::from_slice(&line).map(Some).map_err(|it| error!(Invalid, "unreadable line: {it}"));
            }
            self.scanned = self.incoming.len();
            if self.is_closed || self.scanned > self.longest_line {
                return Err(error!(NotFound, "the connection has ended"));
            }
            let mut bytes = [0; 16 << 10];
            match net::recv(&*self.socket, &mut bytes, RecvFlags::DONTWAIT) {
                Ok((count @ 1.., _)) => self.incoming.extend(&bytes[..count]),
                Err(Errno::AGAIN) => return Ok(None),
                _ => self.is_closed = true,
            }
        }
    }

    /// Writes what is queued, and waits for the next value.
    pub fn wait<T: DeserializeOwned>(&mut self, deadline: Deadline) -> Result<T> {
        loop {
            self.flush();
            match self.receive()? {
                Some(value) => return Ok(value),
                None if deadline.has_passed() => return Err(Error::TIMEOUT),
                None => os::poll(&mut [self.poll_fd()], deadline)?,
            }
        }
    }

    /// Ready when there is something to receive or to flush.
    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self, if self.outgoing.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT })
    }

    /// Fails unless the other end belongs to this user.
    pub(super) fn check_user(&self) -> Result<()> {
        let peer = os::peer_credentials(self.as_fd()).context("learn the peer's user")?;
        match peer.uid == rustix::process::geteuid().as_raw() {
            true => Ok(()),
            false => Err(error!(State, "the other end belongs to user {}; only a run's own user may use it", peer.uid)),
        }
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

//! Calls that move many messages. Each waits only for its first, and returns how many it moved.
//!
//! A failure after the first is left for the next call to report, since the count must reach the caller.

use std::slice;

use super::{Channel, Open, Timeout};
use crate::error::{Result, bail};
use crate::message::Message;
use crate::transport::Events;

/// Repeats a step, which says how many messages it moved, until it moves none or fails.
#[inline(always)]
fn repeat(timeout: Timeout, mut step: impl FnMut(usize, Timeout) -> Result<usize>) -> Result<usize> {
    let mut done = 0;
    loop {
        match step(done, if done == 0 { timeout } else { Timeout::Ms(0) }) {
            Ok(moved @ 1..) => done += moved,
            Err(cause) if done == 0 => return Err(cause),
            _ => return Ok(done),
        }
    }
}

impl Channel {
    pub fn send_many<'a>(
        &self,
        mut messages: impl Iterator<Item = &'a mut Message>,
        timeout: Timeout,
    ) -> Result<usize> {
        repeat(timeout, |_, timeout| {
            messages.next().map_or(Ok(0), |it| self.send(slice::from_mut(it), timeout).map(|_| 1))
        })
    }

    pub fn receive_many<'a>(&self, mut into: impl Iterator<Item = &'a mut Message>, timeout: Timeout) -> Result<usize> {
        repeat(timeout, |_, timeout| into.next().map_or(Ok(0), |it| self.receive(it, timeout).map(|_| 1)))
    }

    /// Sends a copy of each `size` bytes as a message. `size` is above 0.
    pub fn send_copies(&self, bytes: &[u8], size: usize, timeout: Timeout) -> Result<usize> {
        let mut message = Message::default();
        repeat(timeout, |done, timeout| {
            let rest = &bytes[done * size..];
            let Some(next) = rest.get(..size) else { return Ok(0) };
            let sent = self.with_open(|open| {
                let sent = open.socket.caught_up(&self.counters.sent).try_send_copies(rest, size);
                self.counters.sent.add(sent as u64, sent * size);
                open.has_just_sent |= sent > 0;
                Ok(sent)
            })?;
            if sent > 0 {
                return Ok(sent);
            }
            self.allocate(&mut message, size, timeout)?;
            message.payload.fill(next);
            self.send(slice::from_mut(&mut message), timeout).map(|_| 1)
        })
    }

    /// Copies messages of `size` bytes into the buffer, side by side. `size` is above 0.
    ///
    /// A message of another size, or of several parts, ends the batch and stays for the next receive.
    pub fn receive_copies(&self, buffer: &mut [u8], size: usize, timeout: Timeout) -> Result<usize> {
        repeat(timeout, |done, timeout| {
            let rest = &mut buffer[done * size..];
            if rest.len() < size {
                return Ok(0);
            }
            self.with_open(|open| {
                let mut copied = open.held_back.is_none().then(|| open.socket.try_receive_copies(rest, size)).flatten();
                if copied == Some(0) {
                    // An event loop needs the wait, which arms its descriptor.
                    if done > 0 && !open.is_watched {
                        return Ok(0);
                    }
                    open.wait(self, Events::INPUT, timeout.deadline(open.config.receive_timeout_ms), |socket| {
                        copied = socket.try_receive_copies(rest, size);
                        Ok(copied != Some(0))
                    })?;
                }
                let received = match copied {
                    Some(received) => received,
                    None => self.receive_copy(open, &mut rest[..size], timeout).map(|()| 1)?,
                };
                self.counters.received.add(received as u64, received * size);
                Ok(received)
            })
        })
    }

    #[inline(never)]
    fn receive_copy(&self, open: &mut Open, place: &mut [u8], timeout: Timeout) -> Result<()> {
        let mut message = Message::default();
        self.receive_part(open, &mut message, timeout)?;
        let (size, found, is_part) = (place.len(), message.payload.size(), message.more);
        if found != size || is_part {
            open.held_back = Some(message);
            let misfit = if is_part { "several parts".into() } else { format!("{found} bytes") };
            bail!(Invalid, "the next message has {misfit}, and not {size} bytes; receive it on its own");
        }
        place.copy_from_slice(message.payload.bytes());
        Ok(())
    }
}

//! Sending and receiving, with timeouts and counters, on any transport.

use rustix::event::{PollFd, PollFlags};

use super::{Channel, Open, waits};
use crate::error::{ErrorKind, Result, bail};
use crate::message::{Message, check_part_count};
use crate::os::{self, Deadline};
use crate::transport::wait::{self, Waitable};
use crate::transport::{Events, Sent, Socket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    /// The channel's `sndTimeoutMs` or `rcvTimeoutMs`.
    Configured,
    /// Negative means no limit.
    Ms(i32),
}

impl Timeout {
    pub fn deadline(self, configured: i32) -> Deadline {
        Deadline::after_ms(if let Self::Ms(given) = self { given } else { configured })
    }
}

impl Channel {
    /// Fills a message with memory that this channel can send. A wait for that is part of the send.
    #[inline(always)]
    pub fn allocate(&self, into: &mut Message, size: usize, timeout: Timeout) -> Result<()> {
        self.with_open(
            #[inline(always)]
            |open| {
                into.clear();
                let deadline = || timeout.deadline(open.config.send_timeout_ms);
                open.transport.allocate_within(&mut into.payload, size, 0, deadline)
            },
        )
    }

    /// Sends the parts as one message, and returns their size. They are emptied on success, and kept otherwise.
    #[inline(always)]
    pub fn send(&self, parts: &mut [Message], timeout: Timeout) -> Result<usize> {
        self.with_open(
            #[inline(always)]
            |open| {
                if !self.socket_type.can_send() {
                    bail!(State, "a {} channel cannot send", self.socket_type);
                }
                check_part_count(parts.len())?;
                let bytes = parts.iter().map(|part| part.payload.size()).sum();
                match open.socket.try_send_first(parts, &self.counters.sent)? {
                    Sent::Yes => {}
                    refusal => open.send_slowly(self, parts, refusal, timeout)?,
                }
                self.counters.sent.add(1, bytes);
                // A stream then makes no store here.
                if !open.has_just_sent {
                    open.has_just_sent = true;
                }
                Ok(bytes)
            },
        )
    }

    /// Receives one part in place of what the message held, and returns its size.
    #[inline(always)]
    pub fn receive(&self, into: &mut Message, timeout: Timeout) -> Result<usize> {
        self.with_open(
            #[inline(always)]
            |open| {
                self.receive_part(open, into, timeout)?;
                self.counters.received.add(u64::from(!into.more), into.payload.size());
                Ok(into.payload.size())
            },
        )
    }

    #[inline(always)]
    pub(super) fn receive_part(&self, open: &mut Open, into: &mut Message, timeout: Timeout) -> Result<()> {
        if !self.socket_type.can_receive() {
            bail!(State, "a {} channel cannot receive", self.socket_type);
        }
        into.position = None;
        if into.alignment != 0 || open.held_back.is_some() {
            open.receive_aligned(self, into, timeout)?;
        } else if !open.socket.try_receive(into)? {
            open.receive_slowly(self, into, timeout)?;
        }
        Ok(())
    }
}

impl Open {
    #[inline(never)]
    fn send_slowly(
        &mut self,
        channel: &Channel,
        parts: &mut [Message],
        mut refusal: Sent,
        timeout: Timeout,
    ) -> Result<()> {
        refusal = self.socket.follow_refusal(parts, refusal, &channel.counters.sent)?;
        let deadline = timeout.deadline(self.config.send_timeout_ms);
        // A socket that is blocked need not yet have looked at the parts.
        while refusal != Sent::Yes {
            if refusal == Sent::NeedsImport {
                parts.iter_mut().try_for_each(|part| self.transport.import(&mut part.payload, deadline))?;
                refusal = self.socket.try_send(parts)?;
                continue;
            }
            if channel.abandon(parts, &self.transport) {
                break;
            }
            let waited = self.wait(channel, Events::OUTPUT, deadline, |socket| {
                refusal = socket.try_send(parts)?;
                Ok(refusal != Sent::Blocked)
            });
            match waited {
                Err(cause) if cause.kind() == ErrorKind::Interrupted && channel.abandon(parts, &self.transport) => {
                    break;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn receive_slowly(&mut self, channel: &Channel, into: &mut Message, timeout: Timeout) -> Result<()> {
        // What the message holds may be the very memory that the sender is waiting for.
        into.payload.clear();
        self.wait(channel, Events::INPUT, timeout.deadline(self.config.receive_timeout_ms), |socket| {
            socket.try_receive(into)
        })
    }

    #[cold]
    fn receive_aligned(&mut self, channel: &Channel, into: &mut Message, timeout: Timeout) -> Result<()> {
        let deadline = timeout.deadline(self.config.receive_timeout_ms);
        if let Some(part) = self.held_back.take() {
            into.receive_from(part);
        } else if !self.socket.try_receive(into)? {
            self.receive_slowly(channel, into, timeout)?;
        }
        let alignment = into.alignment as usize;
        if !into.payload.data().addr().is_multiple_of(alignment.max(1)) {
            match self.transport.copy_of(into.payload.bytes(), alignment, deadline) {
                Ok(aligned) => into.payload = aligned,
                Err(cause) => {
                    self.held_back = Some(Message { payload: into.payload.take(), ..*into });
                    return Err(cause);
                }
            }
        }
        Ok(())
    }

    pub(super) fn wait(
        &mut self,
        channel: &Channel,
        interest: Events,
        deadline: Deadline,
        attempt: impl FnMut(&mut dyn Socket) -> Result<bool>,
    ) -> Result<()> {
        let awaits_reply =
            interest == Events::INPUT && deadline != Deadline::Now && std::mem::take(&mut self.has_just_sent);
        channel.look_for_end(self, interest)?;
        let mut waiter = self.waiter;
        let mut transfer = Transfer { open: self, channel, interest, awaits_reply, attempt };
        let outcome = waiter.wait(&mut transfer, deadline);
        transfer.open.waiter = waiter;
        // An outside event loop takes a failed transfer to mean that the descriptor will tell it of a change.
        if outcome.is_err()
            && transfer.open.is_watched
            && !transfer.open.arm_outside(interest)?.is_empty()
            && transfer.attempt()?
        {
            return Ok(());
        }
        outcome
    }
}

struct Transfer<'a, F> {
    open: &'a mut Open,
    channel: &'a Channel,
    interest: Events,
    awaits_reply: bool,
    attempt: F,
}

impl<F: FnMut(&mut dyn Socket) -> Result<bool>> Waitable for Transfer<'_, F> {
    #[inline]
    fn attempt(&mut self) -> Result<bool> {
        (self.attempt)(&mut *self.open.socket)
    }

    fn is_cheap_to_attempt(&self) -> bool {
        self.open.socket.is_cheap_to_poll()
    }

    fn awaits_reply_or_room(&self) -> bool {
        self.awaits_reply || self.interest == Events::OUTPUT
    }

    fn is_interrupted(&self) -> bool {
        let transport = &self.open.transport;
        transport.interrupt().is_raised() || self.channel.gives_up(self.interest, transport)
    }

    fn sleep(&mut self, until: Deadline, patient: bool, interruptible: bool) -> Result<()> {
        let (patient, is_endless) = (patient && self.interest == Events::OUTPUT, until == Deadline::Never);
        let (visits, until) = wait::expect_visits(until);
        visits.iter().for_each(|latch| self.channel.open.wake_for_visits(latch));
        self.channel.open.step_aside(self.open);
        let is_dry = self.channel.look_for_end(self.open, self.interest)?;
        let Open { socket, transport, .. } = self.open;
        if !socket.arm(self.interest, patient)?.is_empty() {
            return Ok(());
        }
        let own = PollFd::from_borrowed_fd(socket.descriptor(), PollFlags::IN);
        let visits = visits.as_ref().map_or(own.clone(), |latch| latch.poll_fd());
        let (wind_down, until) = waits::expect_wind_down(transport, until, is_dry);
        let mut watched = [own.clone(), visits, wind_down.unwrap_or(own), transport.interrupt().poll_fd()];
        let sleep = || os::poll(&mut watched[..3 + usize::from(interruptible)], wait::bounded(until, patient));
        waits::timed([(self.channel, self.interest)].into_iter(), is_dry && is_endless, sleep)
    }
}

//! Handing messages to libzmq, each of them whole or not at all.

use std::sync::atomic::Ordering;

use super::ZeromqSocket;
use crate::error::Result;
use crate::message::Message;
use crate::transport::zeromq::frame::Frame;
use crate::transport::zeromq::pace;
use crate::transport::{Events, Sent, SocketType, stamp};

/// How often a socket that drops messages looks for room, while it sends as many as its queue holds.
const LOOKS_PER_QUEUE: u64 = 8;

impl ZeromqSocket {
    #[inline(always)]
    pub(super) fn offer(&mut self, parts: &mut [Message]) -> Result<Sent> {
        self.keep_up()?;
        let drops = self.spec.socket_type.is_publisher() || self.spec.socket_type == SocketType::Router;
        if drops {
            self.look_for_room()?;
        }
        let size = parts.iter().map(|part| part.payload.size()).sum();
        while !self.send_message(parts)? {
            // The news of room may be unread.
            if !self.events()?.contains(Events::OUTPUT) {
                return Ok(Sent::Blocked);
            }
        }
        // A socket that drops messages never waits, and no peer is kept waiting for another.
        if size >= pace::LARGE_MESSAGE && !drops && self.uses_network && self.has_one_link {
            pace::note_sent(&self.ledger, size);
        }
        if !self.has_sent && !self.spec.is_expendable {
            self.has_sent = true;
            self.links.note_first_send();
        }
        Ok(Sent::Yes)
    }

    /// By itself libzmq learns of room once in a millisecond, and drops messages for a queue that has long been empty.
    #[inline(always)]
    fn look_for_room(&mut self) -> Result<()> {
        self.sends_since_look += 1;
        if (1..=self.sends_since_look * LOOKS_PER_QUEUE).contains(&self.books.capacity.load(Ordering::Relaxed)) {
            self.sends_since_look = 0;
            self.events()?;
        }
        Ok(())
    }

    /// Sends the first part of a message, which decides the fate of the others.
    #[inline(always)]
    fn send_first(&mut self, part: &mut Message, more: bool) -> Result<bool> {
        let mut frame = self.pack(part, more)?;
        match frame.send(&self.raw, more) {
            Ok(true) => Ok(true),
            outcome => {
                part.payload = frame.withdraw();
                outcome.map_err(|cause| self.explain(cause, "send", "receive"))
            }
        }
    }

    /// Sends a first frame with `lead`, and then the `rest`.
    fn send_parts(&mut self, lead: impl FnOnce(&mut Self) -> Result<bool>, rest: &mut [Message]) -> Result<bool> {
        // Packed ahead, since nothing may fail once the first frame has gone.
        let count = rest.len();
        let packed = rest
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, part)| self.pack(part, index + 1 < count).map(|frame| self.outgoing.push(frame)));
        let outcome = packed.and_then(|()| lead(self));
        for (index, (frame, part)) in self.outgoing.iter_mut().zip(rest).enumerate() {
            if matches!(outcome, Ok(true)) {
                // A refusal means that the peer has just left. libzmq then drops the whole message with its queue.
                let _ = frame.send(&self.raw, index + 1 < count);
            } else {
                part.payload = frame.withdraw();
            }
        }
        self.outgoing.clear();
        outcome
    }

    #[inline(always)]
    fn pack(&self, part: &mut Message, more: bool) -> Result<Frame> {
        let ledger = (!more).then_some(&*self.ledger);
        let mut frame = Frame::pack(&mut part.payload, ledger, self.spec.socket_type.is_publisher())?;
        frame.sender = self.id;
        Ok(frame)
    }

    #[inline(always)]
    fn send_message(&mut self, parts: &mut [Message]) -> Result<bool> {
        match parts {
            _ if self.spec.sequencing.is_some() => {
                let stamp = stamp::of_message(parts);
                self.send_parts(|socket| socket.send_stamp(&stamp), parts)
            }
            [] => Ok(true),
            [only] => self.send_first(only, false),
            [first, rest @ ..] => self.send_parts(|socket| socket.send_first(first, true), rest),
        }
    }
}

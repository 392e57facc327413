//! The leading frame of a sequenced socket.

use super::ZeromqSocket;
use crate::error::Result;
use crate::logging::log;
use crate::message::{Message, Position};
use crate::transport::stamp::{self, Stamp};
use crate::transport::zeromq::frame::{self, Frame};

impl ZeromqSocket {
    pub(super) fn send_stamp(&mut self, stamp: &Stamp) -> Result<bool> {
        self.send_lead(Frame::inline(stamp), true)
    }

    pub(super) fn send_mark(&mut self, next: Position, is_last: bool) -> Result<()> {
        let mark = stamp::of_mark(next);
        let frame = if is_last {
            let mut payload = frame::allocate(mark.len(), 0)?;
            payload.fill(&mark);
            Frame::pack(&mut payload, Some(&self.last_marks), true)?
        } else {
            Frame::inline(&mark)
        };
        self.send_lead(frame, false).map(drop)
    }

    #[inline(always)]
    fn send_lead(&mut self, mut frame: Frame, more: bool) -> Result<bool> {
        frame.sender = self.id;
        self.raw.send(&mut frame, more).map_err(|cause| self.explain(cause, "send", "receive"))
    }

    #[inline(never)]
    pub(super) fn receive_stamped(&mut self, into: &mut Message) -> Result<bool> {
        while self.open_stamp.is_none() {
            if !self.fetch()? {
                return Ok(false);
            }
            let more = self.incoming.has_more();
            match stamp::read(self.incoming.bytes(), more) {
                Some((position, true)) => {
                    into.payload.clear();
                    into.source = self.sources.of(&mut self.incoming, &self.links);
                    (into.more, into.position, into.is_mark) = (false, Some(position), true);
                    self.advance();
                    return Ok(true);
                }
                Some((position, false)) => {
                    self.open_stamp = Some(position);
                    self.advance();
                }
                None => self.discard_unstamped()?,
            }
        }
        (into.position, into.is_mark) = (self.open_stamp, false);
        let has_come = self.receive_part(into)?;
        self.open_stamp.take_if(|_| has_come && !into.more);
        Ok(has_come)
    }

    #[cold]
    fn discard_unstamped(&mut self) -> Result<()> {
        if self.complaints.allows("no stamp") {
            let peer = self.spec.bulletin.name_of(self.sources.of(&mut self.incoming, &self.links));
            log!(
                Error,
                "{}: messages from {} are dropped: they do not begin with the frame of a sequenced channel, version {}",
                self.spec.label,
                peer.as_deref().unwrap_or("a peer"),
                stamp::VERSION
            );
        }
        loop {
            let more = self.incoming.has_more();
            self.advance();
            if !more || !self.fetch()? {
                return Ok(());
            }
        }
    }
}

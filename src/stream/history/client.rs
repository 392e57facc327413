//! A history that a server has: it asks for one batch after another, and keeps ahead of its reader.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::protocol::{self, Outcome, Request};
use super::{Allocate, History, Origin, Recall, Wire, Wish};
use crate::error::{Result, bail, error};
use crate::message::{Message, Payload, Position};
use crate::os;
use crate::text::plain;

/// After this, a server counts as away. The request still stands: asking again would only add to a slow server's work.
const PATIENCE: Duration = Duration::from_secs(3);
/// After this, the request or its answer counts as lost.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Client<W> {
    pub wire: W,
    /// Its wish moves on with each batch, for a server that has restarted.
    request: Request,
    /// The link by which the open requests went, and since when the next answer is due.
    awaited: Option<(Option<u64>, Instant)>,
    open: usize,
    batch: Message,
    /// The bytes at the end of the batch that are still to be read.
    unread: usize,
    ends_with_batch: bool,
}

impl<W: Wire> Client<W> {
    pub fn new(wire: W) -> Self {
        Self {
            wire,
            request: Request { id: 0, wish: Wish { stream: None, origin: Origin::Start } },
            awaited: None,
            open: 0,
            batch: Message::default(),
            unread: 0,
            ends_with_batch: false,
        }
    }

    fn ask(&mut self) -> Result<()> {
        let link = self.wire.link();
        self.check_link()?;
        if !self.wire.send(&self.request.encode())? {
            bail!(NotFound, "no server is at {}", self.wire);
        }
        self.awaited.get_or_insert((link, Instant::now()));
        self.open += 1;
        Ok(())
    }

    /// Says whether the answer has come.
    fn fetch(&mut self) -> Result<bool> {
        while self.wire.receive(&mut self.batch)? {
            let garbled = || error!(Invalid, "{} does not answer as a recorder of this version does", self.wire);
            let (id, outcome, body) = protocol::open_reply(self.batch.payload.bytes()).ok_or_else(garbled)?;
            if id != self.request.id {
                continue;
            }
            // A request may have waited for a new link, while the answer to the one before it was lost with the old.
            if W::MOST_OPEN > 1 && self.wire.link().is_some() {
                self.check_link()?;
            }
            self.open = self.open.saturating_sub(1);
            self.awaited = self.awaited.filter(|_| self.open > 0).map(|(link, _)| (link, Instant::now()));
            if outcome == Outcome::Failed {
                bail!(System, "{}: {}", self.wire, plain(&String::from_utf8_lossy(&body[..body.len().min(500)])));
            }
            let (mut rest, mut last, wish) = (body, None, &mut self.request.wish);
            while !rest.is_empty() {
                last = Some(protocol::take_message(&mut rest, drop).ok_or_else(garbled)?);
            }
            if let Some(last) = last.filter(|_| wish.stream.is_some() || wish.origin != Origin::Start) {
                *wish = Wish { stream: Some(last.stream), origin: Origin::Position(last.next()) };
            }
            // An answer that is still to come may have more.
            (self.unread, self.ends_with_batch) = (body.len(), outcome == Outcome::End && self.open == 0);
            // A failure comes up again when the batch has been read.
            while outcome == Outcome::More && self.open < W::MOST_OPEN && self.ask().is_ok() {}
            return Ok(true);
        }
        if self.awaited.is_some_and(|(_, since)| since.elapsed() > LONGEST_WAIT) {
            bail!(NotFound, "{} does not answer", self.wire);
        }
        self.check_link().map(|()| false)
    }

    fn check_link(&self) -> Result<()> {
        if self.awaited.is_some_and(|(link, _)| link != self.wire.link()) {
            bail!(NotFound, "the server at {} has left", self.wire);
        }
        Ok(())
    }

    fn take(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall> {
        let bytes = self.batch.payload.bytes();
        let mut body = &bytes[bytes.len() - self.unread..];
        let position = protocol::read_message(&mut body, parts, allocate)?;
        self.unread = body.len();
        Ok(Recall::Message(position.expect("the batch was checked when it came")))
    }
}

impl<W: Wire> History for Client<W> {
    fn seek(&mut self, wish: Wish) {
        self.rest();
        self.request.wish = wish;
    }

    fn read(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall> {
        parts.clear();
        if self.unread > 0 {
            return self.take(parts, allocate);
        }
        if std::mem::take(&mut self.ends_with_batch) {
            return Ok(Recall::End);
        }
        if self.awaited.is_none() {
            self.ask()?;
        }
        // The server may have moved its cursor past a reply that never came, so a new id makes it seek.
        if !self.fetch().inspect_err(|_| self.rest())? {
            if self.awaited.as_ref().is_some_and(|(_, since)| since.elapsed() > PATIENCE) {
                bail!(NotFound, "{} is slow to answer", self.wire);
            }
            return Ok(Recall::Pending);
        }
        Ok(Recall::Busy)
    }

    fn read_due(&mut self, due: &Position, into: &mut Payload, allocate: Allocate<'_>) -> bool {
        let bytes = self.batch.payload.bytes();
        let Some(part) = protocol::lone_part(&bytes[bytes.len() - self.unread..], due) else { return false };
        if part.is_empty() || allocate(into, part.len()).is_err() {
            return false;
        }
        into.fill(part);
        self.unread -= protocol::LONE_HEAD + part.len();
        true
    }

    fn rest(&mut self) {
        (self.request.id, self.awaited, self.open) = (os::random(), None, 0);
        (self.unread, self.ends_with_batch) = (0, false);
        self.batch.clear();
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.wire.descriptor()
    }

    fn arm(&mut self) -> Result<()> {
        self.wire.arm()
    }
}

//! A history that a server has: it asks for one batch after another, and keeps one request ahead of its reader.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::protocol::{self, Outcome, Request};
use super::{Allocate, History, Origin, Recall, Wish};
use crate::error::{Result, bail, error};
use crate::message::{self, Message};
use crate::os;
use crate::text::plain;
use crate::transport::{Address, Bulletin, Events, Sent, Socket};

/// After this, a server counts as away. The request still stands: asking again would only add to a slow server's work.
const PATIENCE: Duration = Duration::from_secs(3);
/// After this, the request or its answer counts as lost.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Client {
    /// A zeromq dealer.
    socket: Box<dyn Socket>,
    bulletin: Arc<Bulletin>,
    place: String,
    /// Its wish moves on with each batch, for a server that has restarted.
    request: Request,
    /// The peers that the open request went to, and when.
    awaited: Option<(Vec<u32>, Instant)>,
    batch: Message,
    /// The bytes at the end of the batch that are still to be read.
    unread: usize,
    ends_with_batch: bool,
    /// In a tree the socket carries other frames too. What has arrived then waits here: the replies, and the others.
    sorted: Option<[VecDeque<Message>; 2]>,
    /// Where that socket leads now.
    dialled: Option<Address>,
    /// The peers that it had before, which take a moment to leave.
    abandoned: Vec<u32>,
}

impl Client {
    /// The socket is connected to the server at `place`, and posts to that bulletin.
    pub fn new(socket: Box<dyn Socket>, bulletin: Arc<Bulletin>, place: String) -> Self {
        Self {
            socket,
            bulletin,
            place,
            request: Request { id: 0, wish: Wish { stream: None, origin: Origin::Start } },
            awaited: None,
            batch: Message::default(),
            unread: 0,
            ends_with_batch: false,
            sorted: None,
            dialled: None,
            abandoned: Vec::new(),
        }
    }

    /// For a socket that is not connected yet, and is shared with another protocol.
    pub fn shared(socket: Box<dyn Socket>, bulletin: Arc<Bulletin>) -> Self {
        let mut client = Self::new(socket, bulletin, String::new());
        client.sorted = Some(Default::default());
        client
    }

    /// Turns to another server with the same history. A request that is open fails, and is then made anew.
    pub fn redial(&mut self, new: &Address) -> Result<()> {
        self.abandoned = self.bulletin.peers();
        self.dialled.replace(new.clone()).map_or(Ok(()), |old| self.socket.abandon(&old))?;
        self.place = new.to_string();
        self.socket.connect(new)
    }

    pub fn is_linked(&self) -> bool {
        self.bulletin.has_peer_besides(&self.abandoned)
    }

    pub fn line_descriptor(&self) -> BorrowedFd<'_> {
        self.socket.descriptor()
    }

    /// Sends a frame of the other protocol, if there is room.
    pub fn send_aside(&mut self, frame: &[u8]) -> Result<()> {
        self.socket.try_send(&mut [Message::new(message::on_heap(frame))]).map(drop)
    }

    /// The next frame of the other protocol, among those that have been sorted.
    pub fn take_aside(&mut self) -> Option<Message> {
        self.sorted.as_mut()?[1].pop_front()
    }

    /// Empties a shared socket. Says whether it had anything.
    pub fn sort(&mut self) -> Result<bool> {
        let Some([replies, others]) = &mut self.sorted else { return Ok(false) };
        let (mut frame, mut has_come) = (Message::default(), false);
        while self.socket.try_receive(&mut frame)? {
            match protocol::open_reply(frame.payload.bytes()) {
                Some((id, ..)) if id != self.request.id => {}
                Some(_) => replies.push_back(std::mem::take(&mut frame)),
                None => others.push_back(std::mem::take(&mut frame)),
            }
            has_come = true;
        }
        Ok(has_come)
    }

    /// Puts the next reply in `batch`, if one has come.
    fn next_reply(&mut self) -> Result<bool> {
        self.sort()?;
        match &mut self.sorted {
            Some([replies, _]) => Ok(replies.pop_front().map(|reply| self.batch = reply).is_some()),
            None => self.socket.try_receive(&mut self.batch),
        }
    }

    fn ask(&mut self) -> Result<()> {
        let peers = self.bulletin.peers();
        // A request would wait in the queue, and be stale by the time that a server came.
        if peers.is_empty()
            || self.socket.try_send(&mut [Message::new(message::on_heap(&self.request.encode()))])? != Sent::Yes
        {
            bail!(NotFound, "no server is at {}", self.place);
        }
        self.awaited = Some((peers, Instant::now()));
        Ok(())
    }

    /// Says whether the answer has come.
    fn fetch(&mut self) -> Result<bool> {
        while self.next_reply()? {
            let garbled = || error!(Invalid, "{} does not answer as a recorder of this version does", self.place);
            let (id, outcome, body) = protocol::open_reply(self.batch.payload.bytes()).ok_or_else(garbled)?;
            if id != self.request.id {
                continue;
            }
            self.awaited = None;
            if outcome == Outcome::Failed {
                bail!(System, "{}: {}", self.place, plain(&String::from_utf8_lossy(&body[..body.len().min(500)])));
            }
            let (mut rest, mut wish) = (body, self.request.wish);
            while !rest.is_empty() {
                let position = protocol::take_message(&mut rest, drop).ok_or_else(garbled)?;
                if wish.stream.is_some() || wish.origin != Origin::Start {
                    wish = Wish { stream: Some(position.stream), origin: Origin::Position(position.next()) };
                }
            }
            (self.unread, self.ends_with_batch, self.request.wish) = (body.len(), outcome == Outcome::End, wish);
            return Ok(true);
        }
        match &self.awaited {
            Some((_, since)) if since.elapsed() > LONGEST_WAIT => bail!(NotFound, "{} does not answer", self.place),
            Some((peers, _)) if *peers != self.bulletin.peers() => {
                bail!(NotFound, "the server at {} has left", self.place)
            }
            _ => Ok(false),
        }
    }

    fn take(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall> {
        let bytes = self.batch.payload.bytes();
        let mut body = &bytes[bytes.len() - self.unread..];
        let position = protocol::read_message(&mut body, parts, allocate)?;
        self.unread = body.len();
        Ok(Recall::Message(position.expect("the batch was checked when it came")))
    }
}

impl History for Client {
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
                bail!(NotFound, "{} is slow to answer", self.place);
            }
            return Ok(Recall::Pending);
        }
        if !self.ends_with_batch {
            // A failure comes up again when the batch has been read.
            let _ = self.ask();
        }
        Ok(Recall::Busy)
    }

    fn rest(&mut self) {
        (self.request.id, self.awaited, self.unread, self.ends_with_batch) = (os::random(), None, 0, false);
        self.batch.clear();
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.descriptor())
    }

    fn arm(&mut self) -> Result<()> {
        self.socket.arm(Events::INPUT, false).map(drop)
    }
}

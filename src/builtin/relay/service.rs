//! What a relay does for its children besides publishing: it tells its level, serves its history, and takes submissions.
//!
//! It runs on the relay's own thread, so a relay that hangs or is stopped gives no answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::departure::Departure;
use super::fan::Fan;
use super::memory::Cursor;
use crate::builtin::serving::{Caller, bind_router, receive_request, send_reply};
use crate::channel::{Channel, Method, parse_endpoints};
use crate::error::{ErrorKind, Result};
use crate::logging::{Throttle, log};
use crate::message::{self, Payload, Position};
use crate::os::{self, lock};
use crate::stream::history::{History, Server, is_empty_reply, read_message};
use crate::stream::tree::protocol::{Frame, Progress};
use crate::stream::tree::service_of;
use crate::transport::Transport;

/// A producer that has been silent for this long is forgotten, once there are many.
const PRODUCER_LIFE: Duration = Duration::from_secs(3600);
const MANY_PRODUCERS: usize = 1 << 16;

type Open = Box<dyn FnMut() -> Box<dyn History> + Send>;

pub struct Service {
    pub router: Arc<Channel>,
    identity: u64,
    /// `None` at the root.
    parent: Option<Arc<Channel>>,
    server: Server<Open>,
    /// By the streams that they have made up.
    producers: HashMap<u64, Producer>,
    sweep_at: usize,
    pub departure: Option<Departure>,
    complaints: Throttle,
}

struct Producer {
    /// The child through which it last spoke.
    child: Caller,
    heard_at: Instant,
    /// At the root: its first message that has not been published.
    next: Position,
}

impl Service {
    /// Binds beside each address at which the relay publishes.
    pub fn bind(zeromq: &Arc<Transport>, fan: &Fan, parent: Option<Arc<Channel>>) -> Result<Self> {
        let mut addresses = Vec::new();
        for output in &fan.outputs {
            let endpoints = parse_endpoints(&output.endpoints()?, output.config()?.method)?;
            for endpoint in endpoints.iter().filter(|it| it.method == Method::Bind) {
                addresses.push(service_of(&endpoint.address).map_err(|cause| cause.at(output.name()))?.to_string());
            }
        }
        let memory = fan.memory.clone();
        Ok(Self {
            router: bind_router(zeromq, "service", &addresses.join(",")).map_err(|cause| {
                cause.at("beside each of its addresses a relay needs the next port, or the path with .service added")
            })?,
            identity: os::random(),
            parent,
            server: Server::new(Box::new(move || Box::new(Cursor::new(&memory)))),
            producers: HashMap::new(),
            sweep_at: MANY_PRODUCERS,
            departure: None,
            complaints: Throttle::default(),
        })
    }

    /// Says whether there was a request.
    pub fn answer_one(&mut self, fan: &mut Fan) -> Result<bool> {
        let (child, request) = match receive_request(&self.router, 0) {
            Err(cause) if cause.kind() == ErrorKind::Timeout => return Ok(false),
            received => received?,
        };
        let bytes = request.payload.bytes();
        let reply = match Frame::decode(bytes) {
            Some(Frame::Greeting { id, progress }) => {
                self.note_greeting(&child, &progress, fan)?;
                let (level, ends) = (self.level()?, lock(&fan.memory).standing(&self.streams_above()?));
                // Counting them takes a while, and only a root's matter.
                let has_children = level == 1 && fan.children() > 0;
                Some(Frame::Standing { id, level, has_children, relay: self.identity, ends }.encode())
            }
            Some(Frame::Backlog) => {
                self.departure.iter_mut().for_each(Departure::note_backlog);
                None
            }
            // The producer is about to move, and tries again there.
            Some(Frame::Submission { .. }) if self.departure.is_some() => None,
            Some(Frame::Submission { first, messages }) => {
                self.note_producer(first, &child);
                match &self.parent {
                    Some(parent) => parent.with_upward(|up| up.pass(bytes)).map(|_| None)?,
                    None => Some(Frame::Receipt { next: self.order(first, messages, fan)? }.encode()),
                }
            }
            _ => self.recall(child.name(), bytes),
        };
        reply.map_or(Ok(()), |reply| send_reply(&self.router, &child, reply)).map(|()| true)
    }

    /// Hands the root's receipts down to the children that their producers are under.
    pub fn return_receipts(&mut self) -> Result<()> {
        // Even with no producers: one that is left from before a `RESET TASK` would keep the input ready for ever.
        let Some(parent) = &self.parent else { return Ok(()) };
        while let Some(receipt) = parent.with_upward(|up| Ok(up.take_receipt()))?.flatten() {
            if let Some(Frame::Receipt { next }) = Frame::decode(receipt.payload.bytes())
                && let Some(Producer { child, .. }) = self.producers.get(&next.stream)
            {
                send_reply(&self.router, child, receipt.payload.bytes().into())?;
            }
        }
        Ok(())
    }

    fn note_greeting(&mut self, child: &Caller, progress: &Progress, fan: &mut Fan) -> Result<()> {
        if self.parent.is_none() {
            progress.next.iter().try_for_each(|&position| fan.go_past(position))?;
        }
        if let Some(departure) = &mut self.departure {
            match progress.next.iter().any(|&next| lock(&fan.memory).is_ahead_of(next)) {
                true => departure.note_behind(child.name(), &progress.next),
                false => departure.note_idle(child.name(), progress.is_idle_child),
            }
        }
        if progress.wants_marks { fan.send_marks() } else { Ok(()) }
    }

    fn level(&self) -> Result<u8> {
        Ok(match &self.parent {
            _ if self.departure.is_some() => 0,
            Some(parent) => parent.with_upward(|up| Ok(up.level()))?.unwrap_or(0),
            None => 1,
        })
    }

    fn streams_above(&self) -> Result<Vec<u64>> {
        let Some(parent) = &self.parent else { return Ok(Vec::new()) };
        Ok(parent.with_upward(|up| Ok(up.streams()))?.unwrap_or_default())
    }

    fn recall(&mut self, child: &[u8], request: &[u8]) -> Option<Vec<u8>> {
        let reply = self.server.answer(child, request, &mut on_heap);
        let (name, is_foreign) = (self.router.name(), Frame::is_foreign(request));
        match (&reply, &mut self.departure) {
            (Some(reply), Some(departure)) if !is_empty_reply(reply) => departure.note_reply(),
            (None, _) if is_foreign && self.complaints.allows("version") => {
                log!(Error, "{name}: a child speaks another version, and is ignored; run one release in all of a tree")
            }
            (None, _) if !is_foreign && self.complaints.allows("stranger") => {
                log!(Warn, "{name}: ignoring what is no request of a child")
            }
            _ => {}
        }
        reply
    }

    fn note_producer(&mut self, first: Position, child: &Caller) {
        let heard_at = Instant::now();
        if self.producers.len() >= self.sweep_at {
            self.producers.retain(|_, it| heard_at - it.heard_at < PRODUCER_LIFE);
            self.sweep_at = MANY_PRODUCERS.max(2 * self.producers.len());
        }
        let next = self.producers.get(&first.stream).map_or(first, |known| known.next.max(first));
        self.producers.insert(first.stream, Producer { child: child.clone(), heard_at, next });
    }

    /// Publishes those of a producer's messages that are new. Returns the position after them.
    fn order(&mut self, first: Position, mut messages: &[u8], fan: &mut Fan) -> Result<Position> {
        let Some(Producer { next, .. }) = self.producers.get_mut(&first.stream) else { return Ok(first) };
        let mut parts = Vec::new();
        while let Some(position) = read_message(&mut messages, &mut parts, &mut on_heap)? {
            if position == *next && !parts.is_empty() {
                *next = position.next();
                fan.publish(&mut parts)?;
            }
            parts.clear();
        }
        Ok(*next)
    }
}

fn on_heap(into: &mut Payload, size: usize) -> Result<()> {
    message::heap_block(size, 0).map(|block| *into = block)
}

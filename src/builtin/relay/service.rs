//! What a relay does for its children besides publishing: it tells its level, serves its history, and takes submissions.
//!
//! It runs on the relay's own thread, so a relay that hangs or is stopped gives no answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::fan::Fan;
use super::memory::Cursor;
use crate::builtin::serving::{Caller, bind_router, receive_request, send_reply};
use crate::channel::{Channel, Method, parse_endpoints};
use crate::error::{ErrorKind, Result};
use crate::logging::{Throttle, log};
use crate::message::{self, Payload, Position};
use crate::os::lock;
use crate::stream::history::{History, Server, is_empty_reply, read_message};
use crate::stream::tree::protocol::{Frame, WATCH_TAG};
use crate::stream::tree::service_of;
use crate::transport::Transport;

/// A producer that has been silent for this long is forgotten, once there are many.
const PRODUCER_LIFE: Duration = Duration::from_secs(3600);
const MANY_PRODUCERS: usize = 1 << 16;

type Open = Box<dyn FnMut() -> Box<dyn History> + Send>;

pub struct Service {
    pub router: Arc<Channel>,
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

/// What a relay that is about to leave knows of its children.
pub struct Departure {
    /// When one last took something from the history, or may have learned that it must.
    pub needed_at: Instant,
    /// Those that have had nothing to read since.
    pub idle: HashSet<Vec<u8>>,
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
                progress.next.iter().for_each(|&position| fan.go_past(position));
                if progress.wants_marks {
                    fan.send_marks()?;
                }
                self.departure.iter_mut().for_each(|it| it.note_greeting(child.name()));
                let (level, above) = (self.level()?, self.streams_above()?);
                Some(Frame::Standing { id, level, ends: lock(&fan.memory).ends(&above) }.encode())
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
        let Some(parent) = self.parent.as_ref().filter(|_| !self.producers.is_empty()) else { return Ok(()) };
        while let Some(receipt) = parent.with_upward(|up| Ok(up.take_receipt()))?.flatten() {
            if let Some(Frame::Receipt { next }) = Frame::decode(receipt.payload.bytes())
                && let Some(Producer { child, .. }) = self.producers.get(&next.stream)
            {
                send_reply(&self.router, child, receipt.payload.bytes().into())?;
            }
        }
        Ok(())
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
            (Some(reply), Some(departure)) if !is_empty_reply(reply) => *departure = Departure::new(),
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

impl Departure {
    pub fn new() -> Self {
        Self { needed_at: Instant::now(), idle: HashSet::new() }
    }

    /// The answer may be the first that the child hears of what it lacks, so it gets time to ask for that.
    fn note_greeting(&mut self, child: &[u8]) {
        if child != WATCH_TAG && self.idle.insert(child.into()) {
            self.needed_at = Instant::now();
        }
    }
}

fn on_heap(into: &mut Payload, size: usize) -> Result<()> {
    message::heap_block(size, 0).map(|block| *into = block)
}

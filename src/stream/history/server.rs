//! Answers the requests of [`super::Client`]s, with a cursor of its own for each.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::protocol::{Outcome, Reply, Request};
use super::{Allocate, History, Recall};
use crate::message::Message;

/// A reply ends with the message that takes it past this.
const BATCH_BYTES: usize = 1 << 20;
/// So that one long search does not hold up the other clients.
const MOST_READS: usize = 1 << 15;
/// Each cursor may hold a file and a buffer, until it is parked.
const MOST_CURSORS: usize = 128;
const CURSOR_LIFE: Duration = Duration::from_secs(10);
/// A client whose cursor has gone goes on at a position, but one that reads all streams must start again.
const MOST_PARKED: usize = 1 << 14;

struct Cursor {
    id: u64,
    history: Box<dyn History>,
    used_at: Instant,
}

pub struct Server<F> {
    open: F,
    cursors: HashMap<Vec<u8>, Cursor>,
    parked: HashMap<Vec<u8>, Cursor>,
    parts: Vec<Message>,
}

impl<F: FnMut() -> Box<dyn History>> Server<F> {
    /// `open` makes one more cursor over the history. None may be pending.
    pub fn new(open: F) -> Self {
        Self { open, cursors: HashMap::new(), parked: HashMap::new(), parts: Vec::new() }
    }

    /// The reply to a request from the peer with that identity, or `None` if the bytes are no request.
    pub fn answer(&mut self, client: &[u8], request: &[u8], allocate: Allocate<'_>) -> Option<Vec<u8>> {
        let Request { id, wish } = Request::decode(request)?;
        let mut history = self
            .cursors
            .remove(client)
            .or_else(|| self.parked.remove(client))
            .filter(|it| it.id == id)
            .map(|it| it.history)
            .unwrap_or_else(|| {
                let mut history = (self.open)();
                history.seek(wish);
                history
            });
        let (mut reply, mut outcome) = (Reply::to(id), Outcome::More);
        for _ in 0..MOST_READS {
            match history.read(&mut self.parts, allocate) {
                Ok(Recall::Message(position)) => {
                    reply.add(position, &self.parts);
                    history.write_on(&mut reply.0, BATCH_BYTES);
                }
                Ok(Recall::Busy) => {}
                Err(cause) if reply.is_empty() => {
                    reply.0.extend(cause.text().bytes());
                    outcome = Outcome::Failed;
                }
                // An error comes up again in the next request.
                Ok(Recall::End | Recall::Pending) | Err(_) => outcome = Outcome::End,
            }
            if outcome != Outcome::More || reply.0.len() >= BATCH_BYTES {
                break;
            }
        }
        self.parts.clear();
        self.park_idle();
        self.cursors.insert(client.into(), Cursor { id, history, used_at: Instant::now() });
        Some(reply.finish(outcome))
    }

    /// Parks the cursors that have not been used lately. Call it now and then while no request comes.
    pub fn park_idle(&mut self) {
        let oldest = self.cursors.values().map(|it| it.used_at).min().filter(|_| self.cursors.len() >= MOST_CURSORS);
        let now = Instant::now();
        let is_idle = |it: &Cursor| now - it.used_at >= CURSOR_LIFE || Some(it.used_at) == oldest;
        for (client, mut cursor) in self.cursors.extract_if(|_, it| is_idle(it)) {
            if self.parked.len() == MOST_PARKED {
                self.parked.clear();
            }
            cursor.history.park();
            self.parked.insert(client, cursor);
        }
    }
}

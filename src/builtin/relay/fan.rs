//! The way down: each message goes into the history, and then to every output.

use std::sync::{Arc, Mutex};

use super::memory::Memory;
use crate::channel::{Channel, Timeout};
use crate::error::Result;
use crate::message::{Message, Position};
use crate::os::{self, lock};

pub struct Fan {
    /// Never empty.
    pub outputs: Vec<Arc<Channel>>,
    pub memory: Arc<Mutex<Memory>>,
    /// For the next message that comes with no position. All outputs must give it the same. Only a root has such messages.
    next: Position,
    /// Empty between sends, and kept for its capacity.
    copies: Vec<Message>,
}

impl Fan {
    pub fn new(outputs: Vec<Arc<Channel>>, memory: Memory, stream: &str) -> Self {
        let next = Position { stream: Position::stream_named(stream), epoch: 0, number: 0 };
        Self { outputs, memory: Arc::new(Mutex::new(memory)), next, copies: Vec::new() }
    }

    /// Even after a failure the message is not to be given again, since the children find it in the history.
    pub fn publish(&mut self, parts: &mut [Message]) -> Result<()> {
        let position = *parts[0].position.get_or_insert_with(|| {
            // A spare root may be older than the one that it follows.
            if self.next.number == 0 {
                self.next.epoch = self.next.epoch.max(os::wall_clock_ns());
            }
            let next = self.next.next();
            std::mem::replace(&mut self.next, next)
        });
        lock(&self.memory).add(position, parts);
        for output in &self.outputs[1..] {
            let share = |part: &Message| part.payload.share().map(|payload| Message { payload, ..*part });
            let shared = parts.iter().try_for_each(|part| share(part).map(|copy| self.copies.push(copy)));
            let sent = shared.and_then(|()| output.send(&mut self.copies, Timeout::Ms(-1)));
            self.copies.clear();
            sent?;
        }
        self.outputs[0].send(parts, Timeout::Ms(-1)).map(drop)
    }

    /// A child has had that message. If another root numbered it, this one goes on in a later epoch, whatever its clock says.
    pub fn go_past(&mut self, position: Position) {
        if position.stream == self.next.stream && position.epoch > self.next.epoch {
            self.next = Position { epoch: position.epoch.saturating_add(1), number: 0, ..position };
        }
    }

    pub fn children(&self) -> usize {
        self.outputs.iter().map(|output| output.peer_count()).sum()
    }
}

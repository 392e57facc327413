//! The way down: each message goes into the history, and then to every output.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::memory::Memory;
use crate::channel::{Channel, Timeout};
use crate::error::Result;
use crate::message::{Message, Position};
use crate::os::{self, lock};

/// Marks go to all children, however few want them. One that still does asks again.
const BETWEEN_MARKS: Duration = Duration::from_millis(100);

pub struct Fan {
    /// Never empty.
    pub outputs: Vec<Arc<Channel>>,
    pub memory: Arc<Mutex<Memory>>,
    /// For the next message that comes with no position. All outputs must give it the same. Only a root has such messages.
    next: Position,
    /// Empty between sends, and kept for its capacity.
    copies: Vec<Message>,
    marked_at: Option<Instant>,
    /// Of the root before this one. Its mark follows this root's first message, since a busy parent is never greeted.
    untold_end: Option<Position>,
}

impl Fan {
    pub fn new(outputs: Vec<Arc<Channel>>, memory: Memory, stream: &str) -> Self {
        let next = Position { stream: Position::stream_named(stream), epoch: 0, number: 0 };
        Self {
            outputs,
            memory: Arc::new(Mutex::new(memory)),
            next,
            copies: Vec::new(),
            marked_at: None,
            untold_end: None,
        }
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
        let untold_end = self.untold_end.take_if(|end| end.stream == position.stream);
        self.remember(|memory| memory.add(position, parts))?;
        for output in &self.outputs[1..] {
            let share = |part: &Message| part.payload.share().map(|payload| Message { payload, ..*part });
            let shared = parts.iter().try_for_each(|part| share(part).map(|copy| self.copies.push(copy)));
            let sent = shared.and_then(|()| output.send(&mut self.copies, Timeout::Ms(-1)));
            self.copies.clear();
            sent?;
        }
        self.outputs[0].send(parts, Timeout::Ms(-1))?;
        untold_end.map_or(Ok(()), |end| self.mark_end(end))
    }

    /// Nothing that follows shows where an earlier epoch has ended. The stream's own end then says how far it really is.
    fn mark_end(&self, end: Position) -> Result<()> {
        let later = lock(&self.memory).end_of(end.stream).filter(|later| later.epoch > end.epoch);
        let marks: Vec<_> = std::iter::once(end).chain(later).collect();
        self.outputs.iter().try_for_each(|output| output.send_marks(&marks, later.is_some()))
    }

    /// Tells the children of messages up to `end` that this relay has missed. No later one may come to show them that.
    pub fn pass_end(&self, end: Position) -> Result<()> {
        if self.remember(|memory| memory.note_end(end))? { self.mark_end(end) } else { Ok(()) }
    }

    fn remember<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> Result<T> {
        let mut memory = lock(&self.memory);
        let outcome = change(&mut memory);
        // A mark would send children to a history that knows nothing of the stream.
        while let Some(stream) = memory.evict_surplus() {
            self.outputs.iter().try_for_each(|output| output.forget_stream(stream))?;
        }
        Ok(outcome)
    }

    /// Unlike a standing, they cannot overtake a message.
    pub fn send_marks(&mut self) -> Result<()> {
        if self.marked_at.is_some_and(|at| at.elapsed() < BETWEEN_MARKS) {
            return Ok(());
        }
        self.marked_at = Some(Instant::now());
        let ends: Vec<_> = lock(&self.memory).ends().collect();
        self.outputs.iter().try_for_each(|output| output.send_marks(&ends, false))
    }

    /// At the root: a child has got that far. If another root numbered that, this one goes on in a later epoch, whatever
    /// its clock says, and the children that have had less learn what they lack.
    pub fn go_past(&mut self, position: Position) -> Result<()> {
        let own = self.next;
        if position.stream != own.stream || position.epoch == own.epoch {
            return Ok(());
        }
        if lock(&self.memory).end_of(own.stream).is_some() {
            self.pass_end(position)?;
        } else {
            // A child that has only ever had this root would take a mark for the first of a stream that it has missed.
            lock(&self.memory).note_earlier_end(position);
            self.untold_end = self.untold_end.max(Some(position));
        }
        if position.epoch > own.epoch {
            self.next = Position { epoch: position.epoch.saturating_add(1), number: 0, ..position };
            // The child has missed what this root has published meanwhile.
            self.pass_end(own)?;
        }
        Ok(())
    }

    pub fn children(&self) -> usize {
        self.outputs.iter().map(|output| output.peer_count()).sum()
    }
}

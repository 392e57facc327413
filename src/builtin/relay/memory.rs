//! A relay's history: copies of its latest messages, up to a size. They are in private memory, and pin no segment.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::message::{Message, Position};
use crate::os::lock;
use crate::stream::history::{Allocate, History, Origin, Recall, Wish, put_message, read_message};

/// What keeping a message costs, besides its bytes.
const OVERHEAD: usize = 80;

#[derive(Default)]
pub struct Memory {
    limit: usize,
    bytes: usize,
    /// Oldest first, each as it is written in a reply. The first has the index `first`.
    messages: VecDeque<(Position, Vec<u8>)>,
    first: u64,
    /// The indices of each stream's messages, whose positions rise.
    streams: HashMap<u64, VecDeque<u64>>,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The newest message stays even if it is over the limit alone.
    pub fn add(&mut self, position: Position, parts: &[Message]) {
        // An older epoch beside a newer one is never asked for.
        if self.limit == 0 || self.newest(Some(position.stream)).is_some_and(|newest| newest >= position) {
            return;
        }
        let mut bytes = Vec::new();
        put_message(&mut bytes, position, parts);
        self.bytes += bytes.len() + OVERHEAD;
        self.streams.entry(position.stream).or_default().push_back(self.first + self.messages.len() as u64);
        self.messages.push_back((position, bytes));
        while self.bytes > self.limit && self.messages.len() > 1 {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let Some((Position { stream, .. }, bytes)) = self.messages.pop_front() else { return };
        (self.bytes, self.first) = (self.bytes - bytes.len() - OVERHEAD, self.first + 1);
        if self.streams.get_mut(&stream).is_some_and(|indices| indices.pop_front().is_some() && indices.is_empty()) {
            self.streams.remove(&stream);
        }
    }

    fn at(&self, index: u64) -> Option<&(Position, Vec<u8>)> {
        self.messages.get(index.checked_sub(self.first)?.try_into().ok()?)
    }

    fn newest(&self, stream: Option<u64>) -> Option<Position> {
        let newest = match stream {
            Some(stream) => self.at(*self.streams.get(&stream)?.back()?),
            None => self.messages.back(),
        };
        newest.map(|(position, _)| *position)
    }

    /// The index of the first message from `start` on that the wish covers.
    fn find(&self, wish: Wish, start: u64) -> Option<u64> {
        let Some(stream) = wish.stream else { return Some(start.max(self.first)) };
        let is_passed = |&index: &u64| index < start || self.at(index).is_some_and(|(it, _)| !wish.covers(*it));
        let indices = self.streams.get(&stream)?;
        indices.get(indices.partition_point(is_passed)).copied()
    }
}

pub struct Cursor {
    memory: Arc<Mutex<Memory>>,
    wish: Wish,
    next: u64,
}

impl Cursor {
    pub fn new(memory: &Arc<Mutex<Memory>>) -> Self {
        Self { memory: memory.clone(), wish: Wish { stream: None, origin: Origin::Start }, next: 0 }
    }
}

impl History for Cursor {
    fn seek(&mut self, wish: Wish) {
        (self.wish, self.next) = (wish, 0);
    }

    fn read(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall> {
        let memory = lock(&self.memory);
        if let Origin::Number(number) = self.wish.origin {
            let Some(newest) = memory.newest(self.wish.stream) else { return Ok(Recall::End) };
            self.wish = Wish { stream: Some(newest.stream), origin: Origin::Position(Position { number, ..newest }) };
        }
        let found = memory.find(self.wish, self.next).and_then(|index| Some((index, memory.at(index)?)));
        let Some((index, (position, bytes))) = found else { return Ok(Recall::End) };
        parts.clear();
        read_message(&mut &bytes[..], parts, allocate)?;
        self.next = index + 1;
        Ok(Recall::Message(*position))
    }

    fn rest(&mut self) {}
}

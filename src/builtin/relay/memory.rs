//! A relay's history: copies of its latest messages, up to a size. They are in private memory, and pin no segment.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::message::{Message, Position};
use crate::os::lock;
use crate::stream::history::{Allocate, History, Origin, Recall, Wish, put_message, read_message};
use crate::stream::merge::MAX_STREAMS;

/// What keeping a message costs, besides its bytes.
const OVERHEAD: usize = 80;

#[derive(Default)]
pub struct Memory {
    limit: usize,
    bytes: usize,
    /// Oldest first, each as it is written in a reply. The first has the index `first`.
    messages: VecDeque<(Position, Vec<u8>)>,
    first: u64,
    streams: HashMap<u64, Stream>,
}

/// It outlives its messages, so that a child can be told that they are gone.
struct Stream {
    newest: Position,
    /// Of the messages that are left, whose positions rise.
    indices: VecDeque<u64>,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The next position of each stream.
    pub fn ends(&self) -> Vec<Position> {
        self.streams.values().map(|stream| stream.newest.next()).collect()
    }

    /// The newest message stays even if it is over the limit alone.
    pub fn add(&mut self, position: Position, parts: &[Message]) {
        // An older epoch beside a newer one is never asked for, nor are more streams than a child orders.
        let count = self.streams.len();
        let stream = match self.streams.entry(position.stream) {
            Entry::Occupied(known) if known.get().newest < position => known.into_mut(),
            Entry::Vacant(new) if count < MAX_STREAMS => {
                new.insert(Stream { newest: position, indices: VecDeque::new() })
            }
            _ => return,
        };
        stream.newest = position;
        if self.limit == 0 {
            return;
        }
        let mut bytes = Vec::new();
        put_message(&mut bytes, position, parts);
        self.bytes += bytes.len() + OVERHEAD;
        stream.indices.push_back(self.first + self.messages.len() as u64);
        self.messages.push_back((position, bytes));
        while self.bytes > self.limit && self.messages.len() > 1 {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let Some((Position { stream, .. }, bytes)) = self.messages.pop_front() else { return };
        (self.bytes, self.first) = (self.bytes - bytes.len() - OVERHEAD, self.first + 1);
        if let Some(Stream { indices, .. }) = self.streams.get_mut(&stream) {
            indices.pop_front();
            if indices.is_empty() {
                indices.shrink_to_fit();
            }
        }
    }

    fn at(&self, index: u64) -> Option<&(Position, Vec<u8>)> {
        self.messages.get(index.checked_sub(self.first)?.try_into().ok()?)
    }

    fn newest(&self, stream: Option<u64>) -> Option<Position> {
        match stream {
            Some(stream) => self.streams.get(&stream).map(|it| it.newest),
            None => self.messages.back().map(|(position, _)| *position),
        }
    }

    /// The last message that the wish covers, if all of its stream is forgotten.
    fn forgotten(&self, wish: Wish) -> Option<Position> {
        let stream = self.streams.get(&wish.stream?)?;
        (stream.indices.is_empty() && wish.covers(stream.newest)).then_some(stream.newest)
    }

    /// The index of the first message from `start` on that the wish covers.
    fn find(&self, wish: Wish, start: u64) -> Option<u64> {
        let Some(stream) = wish.stream else { return Some(start.max(self.first)) };
        let is_passed = |&index: &u64| index < start || self.at(index).is_some_and(|(it, _)| !wish.covers(*it));
        let indices = &self.streams.get(&stream)?.indices;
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
        parts.clear();
        let position = match found {
            Some((index, (position, bytes))) => {
                read_message(&mut &bytes[..], parts, allocate)?;
                self.next = index + 1;
                Some(*position)
            }
            None => memory.forgotten(self.wish),
        };
        if let Some(position) = position.filter(|_| self.wish.stream.is_some()) {
            self.wish.origin = Origin::Position(position.next());
        }
        Ok(position.map_or(Recall::End, Recall::Message))
    }

    fn rest(&mut self) {}
}

//! A relay's history: copies of its latest messages, up to a size. They are in private memory, and pin no segment.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::message::{Message, Position};
use crate::os::lock;
use crate::stream::history::{Allocate, History, Origin, Recall, Wish, put_message, read_message};
use crate::stream::merge::MAX_STREAMS;

/// What keeping a message costs, besides its bytes.
const OVERHEAD: usize = 80;
/// Of the streams that have no message left. Each is in every standing.
const MOST_EMPTIED: usize = 1024;

#[derive(Default)]
pub struct Memory {
    limit: usize,
    bytes: usize,
    /// Oldest first, each as it is written in a reply. The first has the index `first`.
    messages: VecDeque<(Position, Vec<u8>)>,
    first: u64,
    streams: HashMap<u64, Stream>,
    /// Where the earlier epoch of a stream has ended, if that was learned too late for the history.
    earlier_ends: HashMap<u64, Position>,
    /// The streams with no message left, by the indices of their last ones.
    emptied: BTreeMap<u64, u64>,
}

/// It outlives its messages, so that a child can be told that they are gone.
struct Stream {
    newest: Position,
    newest_index: u64,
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
    pub fn ends(&self) -> impl Iterator<Item = Position> {
        self.streams.values().map(|stream| stream.newest.next())
    }

    /// The ends of earlier epochs come first. Those of `others` that it has had nothing of get the number 0.
    pub fn standing(&self, others: &[u64]) -> Vec<Position> {
        let unseen = others.iter().chain(self.earlier_ends.keys()).filter(|stream| !self.streams.contains_key(stream));
        let unseen = unseen.map(|&stream| Position { stream, epoch: 0, number: 0 });
        self.earlier_ends.values().copied().chain(self.ends()).chain(unseen).collect()
    }

    pub fn is_ahead_of(&self, next: Position) -> bool {
        self.streams.get(&next.stream).is_some_and(|stream| stream.newest >= next)
    }

    /// There were messages up to `end`, which it may never get. Says whether that is news.
    pub fn note_end(&mut self, end: Position) -> bool {
        let Some(last) = end.number.checked_sub(1).map(|number| Position { number, ..end }) else { return false };
        match self.streams.get(&end.stream) {
            Some(stream) if stream.newest >= last => end.epoch < stream.newest.epoch && self.note_earlier_end(end),
            _ => {
                // With no parts, it tells a reader that the history has nothing more up to there.
                self.add(last, &[]);
                true
            }
        }
    }

    /// Keeps it out of the history, for only the children that have followed that epoch. Says whether it is news.
    pub fn note_earlier_end(&mut self, end: Position) -> bool {
        let known = self.earlier_ends.entry(end.stream).or_insert(Position { number: 0, ..end });
        std::mem::replace(known, end.max(*known)) < end
    }

    pub fn end_of(&self, stream: u64) -> Option<Position> {
        self.streams.get(&stream).map(|stream| stream.newest.next())
    }

    /// The newest message stays even if it is over the limit alone.
    pub fn add(&mut self, position: Position, parts: &[Message]) {
        // An older epoch beside a newer one is never asked for.
        let index = self.first + self.messages.len() as u64;
        let stream = match self.streams.entry(position.stream) {
            Entry::Occupied(known) if known.get().newest < position => known.into_mut(),
            Entry::Occupied(_) => return,
            Entry::Vacant(new) => {
                new.insert(Stream { newest: position, newest_index: index, indices: VecDeque::new() })
            }
        };
        if stream.indices.is_empty() {
            self.emptied.remove(&stream.newest_index);
        }
        (stream.newest, stream.newest_index) = (position, index);
        if self.limit == 0 {
            self.emptied.insert(index, position.stream);
            self.first += 1;
            return;
        }
        let mut bytes = Vec::new();
        put_message(&mut bytes, position, parts);
        self.bytes += bytes.len() + OVERHEAD;
        stream.indices.push_back(index);
        self.messages.push_back((position, bytes));
        while self.bytes > self.limit && self.messages.len() > 1 {
            self.forget_oldest();
        }
    }

    /// If it knows too many streams, it forgets the one that has been silent longest, and returns that.
    pub fn evict_surplus(&mut self) -> Option<u64> {
        if self.emptied.len() <= MOST_EMPTIED && self.streams.len() <= MAX_STREAMS {
            return None;
        }
        while self.emptied.is_empty() && !self.messages.is_empty() {
            self.forget_oldest();
        }
        let (_, stream) = self.emptied.pop_first()?;
        self.earlier_ends.remove(&stream);
        self.streams.remove(&stream).map(|_| stream)
    }

    fn forget_oldest(&mut self) {
        let Some((Position { stream, .. }, bytes)) = self.messages.pop_front() else { return };
        (self.bytes, self.first) = (self.bytes - bytes.len() - OVERHEAD, self.first + 1);
        if let Some(Stream { indices, newest_index, .. }) = self.streams.get_mut(&stream) {
            indices.pop_front();
            if indices.is_empty() {
                indices.shrink_to_fit();
                self.emptied.insert(*newest_index, stream);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_streams_that_have_been_silent_longest_make_room_for_new_ones() {
        const LAST: u64 = MAX_STREAMS as u64 + 10;
        for (limit, known) in [(0, MOST_EMPTIED), (1, MOST_EMPTIED + 1), (usize::MAX, MAX_STREAMS)] {
            let (mut memory, mut evicted) = (Memory::new(limit), Vec::new());
            for turn in 1..=LAST {
                // Stream 0 is the oldest, but goes on.
                for (stream, number) in [(0, turn), (turn, 0)] {
                    memory.add(Position { stream, epoch: 1, number }, &[Message::default()]);
                    evicted.extend(std::iter::from_fn(|| memory.evict_surplus()));
                }
            }
            assert_eq!(memory.ends().count(), known);
            assert!(evicted.into_iter().eq(1..=LAST + 1 - known as u64));
            assert_eq!(memory.find(Wish { stream: Some(LAST), origin: Origin::Start }, 0).is_some(), limit > 0);
        }
    }
}

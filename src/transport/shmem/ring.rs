//! A queue of words from one writer to one reader, in a chain of chunks that grows as needed.
//!
//! A message is any number of records, and is committed by one store. So is the reader's progress, which lets another
//! reader take over from a dead one. The first word of a record must not have both low bits clear: that is a jump to
//! the next chunk.

use std::collections::VecDeque;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::layout::Apart;
use super::word::Word;

/// Counts of messages wrap at 32 bits, and compare by their difference.
pub const MAX_CAPACITY: u32 = i32::MAX as u32;
/// Chunks that a writer keeps for later, after a burst.
const SPARE_CHUNKS: usize = 32;
const WORDS_PER_LINE: usize = 8;

#[repr(C)]
#[derive(Default)]
pub struct Lane<W> {
    writer: Apart<WriterWords<W>>,
    reader: Apart<ReaderWords<W>>,
}

#[repr(C)]
#[derive(Default)]
struct WriterWords<W> {
    /// Messages written.
    head: W,
    /// A sleeping writer wants waking once this many messages are read.
    wake_at: W,
}

#[repr(C)]
#[derive(Default)]
struct ReaderWords<W> {
    /// Messages read in the upper half, and the position of the next one in the lower.
    tail: W,
    /// Bytes read, as the user of the ring counts them.
    bytes: W,
}

impl<W: Word> Lane<W> {
    /// Starts an empty lane in the chunk at that position.
    pub fn reset(&self, start: u32) {
        self.writer.0.head.set(0, Relaxed);
        self.reader.0.bytes.set(0, Relaxed);
        self.reader.0.tail.set(start.into(), Release);
    }

    pub fn unread(&self) -> u32 {
        let read = self.read();
        self.written().wrapping_sub(read)
    }

    #[inline(always)]
    pub fn written(&self) -> u32 {
        // Pairs with `Writer::commit`: the records are there.
        self.writer.0.head.get(Acquire) as u32
    }

    #[inline(always)]
    pub fn read(&self) -> u32 {
        // Pairs with `Reader::commit`: the records are no longer needed.
        (self.reader.0.tail.get(Acquire) >> 32) as u32
    }
}

/// A lane, and the words that its positions count in.
pub struct Ring<W, const CHUNK: u32> {
    lane: *const Lane<W>,
    words: *const W,
}

// SAFETY: it only points to atomics.
unsafe impl<W: Word, const CHUNK: u32> Send for Ring<W, CHUNK> {}

impl<W, const CHUNK: u32> Clone for Ring<W, CHUNK> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W, const CHUNK: u32> Copy for Ring<W, CHUNK> {}

impl<W: Word, const CHUNK: u32> Ring<W, CHUNK> {
    /// # Safety
    /// The lane, and each chunk that it is given, must outlive the ring's writer and readers.
    pub unsafe fn new(lane: &Lane<W>, words: *const W) -> Self {
        Self { lane, words }
    }

    #[inline(always)]
    fn lane(&self) -> &Lane<W> {
        // SAFETY: promised to `new`.
        unsafe { &*self.lane }
    }

    #[inline(always)]
    fn words<'a>(&self, position: u32, count: u32) -> &'a [W] {
        debug_assert!(position % CHUNK + count <= CHUNK);
        // SAFETY: the position is in one of the lane's chunks, and no record crosses the end of a chunk.
        unsafe { slice::from_raw_parts(self.words.add(position as usize), count as usize) }
    }

    #[inline(always)]
    fn ahead(&self, position: u32, words: u32, next_chunk: impl FnOnce() -> u32) -> *const W {
        let position = match (position % CHUNK + words).checked_sub(CHUNK) {
            None => position + words,
            Some(beyond) => next_chunk().wrapping_add(beyond),
        };
        self.words.wrapping_add(position as usize)
    }

    /// The one writer of a lane that has not been written to.
    pub fn writer(self) -> Writer<W, CHUNK> {
        let cursor = self.lane().reader.0.tail.get(Acquire) as u32;
        Writer {
            ring: self,
            cursor,
            written: 0,
            read: 0,
            capacity: 0,
            full_capacity: 0,
            left: VecDeque::new(),
            spare: VecDeque::new(),
        }
    }

    /// A reader that goes on where the last commit ended.
    pub fn reader(self) -> Reader<W, CHUNK> {
        let tail = self.lane().reader.0.tail.get(Acquire);
        let (read, bytes) = ((tail >> 32) as u32, self.lane().reader.0.bytes.get(Relaxed));
        Reader { records: Records { ring: self, cursor: tail as u32 }, read, written: read, bytes }
    }
}

/// Where a writer gets chunks. A chunk is named by the position of its first word.
pub trait Chunks {
    type Error;
    fn take(&mut self, count: usize, into: &mut VecDeque<u32>) -> Result<(), Self::Error>;
    fn give_back(&mut self, chunks: VecDeque<u32>);
}

pub struct Writer<W, const CHUNK: u32> {
    ring: Ring<W, CHUNK>,
    cursor: u32,
    written: u32,
    /// As last seen.
    read: u32,
    capacity: u32,
    /// The capacity that comes back once the lane is empty.
    full_capacity: u32,
    /// Chunks that were left, each with the number of the message that jumps out of it.
    left: VecDeque<(u32, u32)>,
    spare: VecDeque<u32>,
}

impl<W: Word, const CHUNK: u32> Writer<W, CHUNK> {
    /// A record may fill up to half a chunk.
    pub const MAX_RECORD: u32 = CHUNK / 2;

    pub fn capacity(&self) -> u32 {
        self.capacity
    }

    pub fn set_capacity(&mut self, capacity: u32) {
        (self.capacity, self.full_capacity) = (capacity, capacity);
    }

    /// Counts the lane as full with what it holds now, if it holds anything.
    pub fn throttle(&mut self) -> bool {
        self.look();
        let unread = self.written.wrapping_sub(self.read);
        if unread > 0 {
            self.capacity = unread;
        }
        unread > 0
    }

    /// Messages that surely fit.
    #[inline(always)]
    pub fn known_room(&self) -> u32 {
        self.capacity.saturating_sub(self.written.wrapping_sub(self.read))
    }

    /// Messages that fit, after a look at the reader's cache line.
    #[inline(always)]
    pub fn look(&mut self) -> u32 {
        self.read = self.ring.lane().read();
        if self.read == self.written {
            self.capacity = self.full_capacity;
        }
        self.known_room()
    }

    pub fn unread(&self) -> u32 {
        self.ring.lane().unread()
    }

    pub fn bytes_read(&self) -> u64 {
        self.ring.lane().reader.0.bytes.get(Relaxed)
    }

    /// Asks to be woken when there is room for that many messages.
    pub fn want_room(&self, messages: u32) {
        let wake_at = self.written.wrapping_sub(self.capacity).wrapping_add(messages);
        self.ring.lane().writer.0.wake_at.set(wake_at.into(), Relaxed);
    }

    /// The words that need no further chunk. The last word of a chunk is kept for the jump.
    #[inline(always)]
    pub fn words_left(&self) -> u32 {
        CHUNK - 1 - self.cursor % CHUNK
    }

    #[inline(always)]
    pub fn fits(&self, words: usize) -> bool {
        words <= self.words_left() as usize
    }

    /// Makes sure that records of that many words in all can be pushed.
    #[inline(always)]
    pub fn reserve<C: Chunks>(&mut self, words: usize, chunks: &mut C) -> Result<(), C::Error> {
        if self.fits(words) { Ok(()) } else { self.reserve_chunks(words, chunks) }
    }

    #[inline(never)]
    fn reserve_chunks<C: Chunks>(&mut self, words: usize, chunks: &mut C) -> Result<(), C::Error> {
        // A chunk is left only when it is at least half full.
        let needed = words.div_ceil(Self::MAX_RECORD as usize);
        // One more, if it can be had, so that it is known where writing goes on.
        if self.spare.len() <= needed {
            self.look();
            while let Some(&(chunk, jumper)) = self.left.front()
                && self.read.wrapping_sub(jumper) as i32 > 0
            {
                self.left.pop_front();
                self.spare.push_back(chunk);
            }
        }
        if self.spare.len() <= needed {
            let taken = chunks.take(needed + 1 - self.spare.len(), &mut self.spare);
            if self.spare.len() < needed {
                return taken;
            }
        } else if self.spare.len() > 2 * (needed + SPARE_CHUNKS) {
            chunks.give_back(self.spare.split_off(needed + SPARE_CHUNKS));
        }
        Ok(())
    }

    /// The words of the next record, which were reserved.
    #[inline(always)]
    pub fn push(&mut self, words: u32) -> &[W] {
        if words > self.words_left() {
            self.jump();
        }
        let record = self.ring.words(self.cursor, words);
        self.cursor += words;
        record
    }

    #[inline(never)]
    fn jump(&mut self) {
        let next = self.spare.pop_front().expect("the words were reserved");
        // Also in the last word, where a reader finds it in time to fetch ahead.
        for position in [self.cursor, self.cursor | (CHUNK - 1)] {
            self.ring.words(position, 1)[0].set(u64::from(next) << 2, Relaxed);
        }
        self.left.push_back((self.cursor - self.cursor % CHUNK, self.written));
        self.cursor = next;
        // Some processors ignore a prefetch for a line that the reader shares. Stores in a row at least wait together.
        self.ring.words(next, CHUNK).iter().step_by(WORDS_PER_LINE).for_each(|word| word.set(0, Relaxed));
    }

    /// Where the record that lies so many words ahead will probably go.
    #[inline(always)]
    pub fn ahead(&self, words: u32) -> *const W {
        self.ring.ahead(self.cursor, words, || self.spare.front().copied().unwrap_or(self.cursor - self.cursor % CHUNK))
    }

    /// Publishes the records since the last commit as that many messages. Only the first may have left a chunk.
    #[inline(always)]
    pub fn commit(&mut self, messages: u32) {
        self.written = self.written.wrapping_add(messages);
        // Pairs with `Lane::written`.
        self.ring.lane().writer.0.head.set(self.written.into(), Release);
    }
}

/// A position among the records. It may be used only up to the end of the last message known to be written.
pub struct Records<W, const CHUNK: u32> {
    ring: Ring<W, CHUNK>,
    cursor: u32,
}

impl<W, const CHUNK: u32> Clone for Records<W, CHUNK> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<W: Word, const CHUNK: u32> Records<W, CHUNK> {
    /// The first word of the next record.
    #[inline(always)]
    pub fn peek(&mut self) -> u64 {
        let word = self.ring.words(self.cursor, 1)[0].get(Relaxed);
        if word & 3 != 0 {
            return word;
        }
        self.cursor = (word >> 2) as u32;
        self.ring.words(self.cursor, 1)[0].get(Relaxed)
    }

    #[inline(always)]
    pub fn move_to(&mut self, other: &Self) {
        self.cursor = other.cursor;
    }

    /// Moves past the record that was peeked at. Its words are valid until the reader commits.
    #[inline(always)]
    pub fn take<'a>(&mut self, words: u32) -> &'a [W] {
        let record = self.ring.words(self.cursor, words);
        self.cursor += words;
        record
    }

    /// Where the record that lies so many words ahead probably is.
    #[inline(always)]
    pub fn ahead(&self, words: u32) -> *const W {
        self.ring
            .ahead(self.cursor, words, || (self.ring.words(self.cursor | (CHUNK - 1), 1)[0].get(Relaxed) >> 2) as u32)
    }
}

pub struct Reader<W, const CHUNK: u32> {
    pub records: Records<W, CHUNK>,
    read: u32,
    /// As last seen.
    written: u32,
    bytes: u64,
}

impl<W: Word, const CHUNK: u32> Reader<W, CHUNK> {
    /// Messages that are surely there.
    #[inline(always)]
    pub fn known(&self) -> u32 {
        self.written.wrapping_sub(self.read)
    }

    /// Messages committed so far.
    pub fn read(&self) -> u32 {
        self.read
    }

    /// Those of the known messages that are among the first `end` ever written.
    pub fn known_before(&self, end: u32) -> u32 {
        self.known().saturating_sub(self.written.wrapping_sub(end))
    }

    /// Messages that are there, after a look at the writer's cache line.
    #[inline(always)]
    pub fn look(&mut self) -> u32 {
        self.written = self.records.ring.lane().written();
        self.known()
    }

    /// Ends that many messages, whose records were all taken.
    #[inline(always)]
    pub fn commit(&mut self, messages: u32, bytes: u64) {
        (self.read, self.bytes) = (self.read.wrapping_add(messages), self.bytes.wrapping_add(bytes));
        let words = &self.records.ring.lane().reader.0;
        words.bytes.set(self.bytes, Relaxed);
        // Pairs with `Lane::read`.
        words.tail.set(u64::from(self.read) << 32 | u64::from(self.records.cursor), Release);
    }

    /// Whether a sleeping writer has the room that it asked for.
    pub fn has_made_room(&self) -> bool {
        self.read.wrapping_sub(self.records.ring.lane().writer.0.wake_at.get(Relaxed) as u32) as i32 >= 0
    }
}

//! A recording in a folder, as a [`History`].

use std::path::Path;

use super::protocol::{LONE_HEAD, lone_head};
use super::{Allocate, History, Origin, Recall, Wish};
use crate::error::Result;
use crate::logging::{Throttle, log};
use crate::message::{Message, Payload, Position};
use crate::stream::journal::{Folder, Found, Reader, Run, Start};

/// How far a recorder's clock may be behind a publisher's, in nanoseconds.
const CLOCK_SKEW: u64 = 60_000_000_000;

pub struct Recorded {
    folder: Folder,
    wish: Wish,
    /// Opened by the first read after a seek, since the recorder may start later.
    reader: Option<Reader>,
    /// Of the message that was read last since the seek.
    last_index: Option<u64>,
    complaints: Throttle,
}

impl Recorded {
    pub fn new(folder: &Path) -> Self {
        let wish = Wish { stream: None, origin: Origin::Start };
        Self { folder: Folder::new(folder), wish, reader: None, last_index: None, complaints: Throttle::default() }
    }

    /// `None` if there is nothing yet that a number could refer to.
    fn open(&mut self) -> Result<Option<Reader>> {
        let mut reader = Reader::open(self.folder.clone())?;
        if let Some(index) = self.last_index {
            return reader.seek(Start::Index(index + 1)).map(|_| Some(reader));
        }
        if let Origin::Number(number) = self.wish.origin {
            let newest = reader.newest()?.map(|record| record.position);
            let Some(newest) = newest.filter(|it| self.wish.stream.is_none_or(|stream| stream == it.stream)) else {
                return Ok(None);
            };
            self.wish = Wish { stream: Some(newest.stream), origin: Origin::Position(Position { number, ..newest }) };
        }
        if let Origin::Position(position) = self.wish.origin
            && !reader.seek(Start::Position(position))?
        {
            // That epoch is still to be recorded, or is gone. No later one was recorded before it began.
            reader.seek(Start::Time(position.epoch.saturating_sub(CLOCK_SKEW)))?;
        }
        Ok(Some(reader))
    }
}

impl History for Recorded {
    fn seek(&mut self, wish: Wish) {
        (self.wish, self.reader, self.last_index) = (wish, None, None);
    }

    fn read(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall> {
        if self.reader.is_none() {
            self.reader = self.open()?;
        }
        let Some(reader) = &mut self.reader else { return Ok(Recall::End) };
        Ok(match reader.read(parts, allocate)? {
            Found::Message(record) => {
                self.last_index = Some(record.index);
                if self.wish.covers(record.position) { Recall::Message(record.position) } else { Recall::Busy }
            }
            Found::Damage(damage) => {
                if self.complaints.allows("damage") {
                    log!(Warn, "{damage}");
                }
                Recall::Busy
            }
            Found::End => Recall::End,
        })
    }

    fn read_due(&mut self, due: &Position, into: &mut Payload, allocate: Allocate<'_>) -> bool {
        let Some(reader) = &mut self.reader else { return false };
        let Some(Run { first, stride, bytes }) = reader.run(1) else { return false };
        if first.position != *due || allocate(into, bytes.len()).is_err() {
            return false;
        }
        into.fill(bytes);
        reader.pass(stride, 1);
        self.last_index = Some(first.index);
        true
    }

    fn write_on(&mut self, body: &mut Vec<u8>, length: usize) {
        let Some(reader) = &mut self.reader else { return };
        let Some(size) = reader.run(1).map(|run| run.stride.size) else { return };
        let most = length.saturating_sub(body.len()) / (LONE_HEAD + size) + 1;
        let run = reader.run(most as u64).filter(|run| body.len() < length && self.wish.covers(run.first.position));
        let Some(Run { first, stride, bytes }) = run else { return };
        let (count, mut position) = (bytes.len() / size, first.position);
        body.reserve(count * LONE_HEAD + bytes.len());
        for part in bytes.chunks_exact(size) {
            body.extend_from_slice(&lone_head(position, size));
            body.extend_from_slice(part);
            position = position.next();
        }
        reader.pass(stride, count);
        self.last_index = Some(first.index + (count as u64 - 1));
    }

    fn rest(&mut self) {
        self.park();
    }

    fn park(&mut self) {
        self.reader = None;
    }
}

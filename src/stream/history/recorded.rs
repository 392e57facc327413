//! A recording in a folder, as a [`History`].

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::protocol::{LONE_HEAD, lone_head};
use super::{Allocate, History, Origin, Recall, Wish};
use crate::error::Result;
use crate::logging::{Throttle, log};
use crate::message::{Message, Payload, Position};
use crate::os::lock;
use crate::stream::journal::{Folder, Found, Reader, Record, Run, Start};

/// How far a recorder's clock may be behind a publisher's, in nanoseconds.
const CLOCK_SKEW: u64 = 60_000_000_000;
const MOST_ABSENCES: usize = 1 << 16;

/// A search has found nothing. A quiet stream is asked for again and again, and the next search goes on from here.
#[derive(Clone, Copy)]
struct Absence {
    /// The last message that it passed.
    last: Record,
    has_lost: bool,
}

pub struct Recorded {
    folder: Folder,
    /// By the position that was wished for.
    absences: Arc<Mutex<HashMap<Position, Absence>>>,
    wish: Wish,
    /// Opened by the first read after a seek, since the recorder may start later.
    reader: Option<Reader>,
    progress: Progress,
    complaints: Throttle,
}

/// Since the last seek.
#[derive(Default)]
struct Progress {
    /// Of the message that was read last.
    last_index: Option<u64>,
    last_passed: Option<Record>,
    has_found: bool,
    /// Once it has passed a place where messages are gone: the streams that have been told so.
    told: Option<HashSet<u64>>,
    /// The message that follows such a word.
    withheld: Option<(Position, Vec<Message>)>,
}

impl Recorded {
    pub fn new(folder: &Path) -> Self {
        Self::sharing(Folder::new(folder), Arc::default())
    }

    /// Another cursor over the recording. Each profits by the searches of the others.
    pub fn another(&self) -> Self {
        Self::sharing(self.folder.clone(), self.absences.clone())
    }

    fn sharing(folder: Folder, absences: Arc<Mutex<HashMap<Position, Absence>>>) -> Self {
        let wish = Wish { stream: None, origin: Origin::Start };
        Self { folder, absences, wish, reader: None, progress: Progress::default(), complaints: Throttle::default() }
    }

    /// The lowest position that a wish for one stream covers.
    fn lowest(&self) -> Option<Position> {
        match self.wish.origin {
            Origin::Position(position) => self.wish.stream.and(Some(position)),
            _ => self.wish.stream.map(|stream| Position { stream, epoch: 0, number: 0 }),
        }
    }

    fn open(&mut self) -> Result<Reader> {
        let mut reader = Reader::open(self.folder.clone())?;
        if let Some(index) = self.progress.last_index {
            if self.oldest_index()? > index + 1 {
                self.progress.told = Some(HashSet::new());
            }
            return reader.seek(Start::Index(index + 1)).map(|_| reader);
        }
        if let Some(Absence { last, has_lost }) = self.lowest().and_then(|it| lock(&self.absences).get(&it).copied()) {
            // That message may have been deleted, or the whole recording replaced.
            if reader.seek(Start::Index(last.index))? && reader.check()? == Found::Message(last) {
                (self.progress.last_index, self.progress.told) = (Some(last.index), has_lost.then(HashSet::new));
                return Ok(reader);
            }
            reader.seek(Start::First)?;
        }
        self.place_number(&reader)?;
        if let Origin::Position(position) = self.wish.origin
            && !reader.approach(Start::Position(position))?
        {
            // That epoch is still to be recorded, or is gone. No later one was recorded before it began.
            reader.approach(Start::Time(position.epoch.saturating_sub(CLOCK_SKEW)))?;
            self.progress.told = (self.oldest_index()? > 0).then(HashSet::new);
        }
        Ok(reader)
    }

    fn oldest_index(&self) -> Result<u64> {
        Ok(self.folder.segments()?.first().copied().unwrap_or(0))
    }

    /// Turns a number into a position, if there is anything yet that it could refer to.
    fn place_number(&mut self, reader: &Reader) -> Result<()> {
        let Origin::Number(number) = self.wish.origin else { return Ok(()) };
        let position = match self.wish.stream {
            Some(stream) => reader.newest_epoch(stream)?.map(|epoch| Position { stream, epoch, number }),
            None => reader.newest()?.map(|record| Position { number, ..record.position }),
        };
        if let Some(position) = position {
            self.wish = Wish { stream: Some(position.stream), origin: Origin::Position(position) };
        }
        Ok(())
    }

    /// For a message that the wish covers, and that needs more than handing on.
    #[cold]
    fn introduce(&mut self, position: Position, parts: &mut Vec<Message>) -> Result<Recall> {
        if let Origin::Number(_) = self.wish.origin {
            // The stream has begun to be recorded, so the number has a place now.
            self.seek(self.wish);
            return self.place_number(&Reader::open(self.folder.clone())?).map(|()| Recall::Busy);
        }
        // A hole shows by itself only within an epoch. Before the number 0, this wraps around.
        self.progress.withheld = Some((position, std::mem::take(parts)));
        Ok(Recall::Message(Position { number: position.number.wrapping_sub(1), ..position }))
    }

    fn note_absence(&self) {
        let Progress { last_passed: Some(last), has_found: false, ref told, .. } = self.progress else { return };
        let mut absences = lock(&self.absences);
        if absences.len() == MOST_ABSENCES {
            absences.clear();
        }
        absences.extend(self.lowest().map(|lowest| (lowest, Absence { last, has_lost: told.is_some() })));
    }
}

impl History for Recorded {
    fn seek(&mut self, wish: Wish) {
        (self.wish, self.reader, self.progress) = (wish, None, Progress::default());
    }

    fn read(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall> {
        if let Some((position, withheld)) = self.progress.withheld.take() {
            *parts = withheld;
            return Ok(Recall::Message(position));
        }
        if self.reader.is_none() {
            self.reader = Some(self.open()?);
        }
        let (Some(reader), progress) = (&mut self.reader, &mut self.progress) else { return Ok(Recall::End) };
        Ok(match reader.read(parts, allocate)? {
            Found::Message(Record { index, position, .. }) if self.wish.covers(position) => {
                (progress.last_index, progress.has_found) = (Some(index), true);
                let is_untold = progress.told.as_mut().is_some_and(|told| told.insert(position.stream));
                if is_untold || matches!(self.wish.origin, Origin::Number(_)) {
                    return self.introduce(position, parts);
                }
                Recall::Message(position)
            }
            Found::Message(record) => {
                (progress.last_index, progress.last_passed) = (Some(record.index), Some(record));
                if let Some(stream) = self.wish.stream.filter(|&stream| stream != record.position.stream) {
                    reader.leap(stream)?;
                }
                Recall::Busy
            }
            Found::Damage(damage) => {
                if !damage.lost.is_empty() {
                    progress.told = Some(HashSet::new());
                }
                if self.complaints.allows("damage") {
                    log!(Warn, "{damage}");
                }
                Recall::Busy
            }
            Found::End => {
                self.note_absence();
                Recall::End
            }
        })
    }

    fn read_due(&mut self, due: &Position, into: &mut Payload, allocate: Allocate<'_>) -> bool {
        let (Some(reader), None) = (&mut self.reader, &self.progress.withheld) else { return false };
        let Some(Run { first, stride, bytes }) = reader.run(1) else { return false };
        if first.position != *due || allocate(into, bytes.len()).is_err() {
            return false;
        }
        into.fill(bytes);
        reader.pass(stride, 1);
        self.progress.last_index = Some(first.index);
        true
    }

    fn write_on(&mut self, body: &mut Vec<u8>, length: usize) {
        let (Some(reader), None) = (&mut self.reader, &self.progress.withheld) else { return };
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
        self.progress.last_index = Some(first.index + (count as u64 - 1));
    }

    fn rest(&mut self) {
        self.park();
    }

    fn park(&mut self) {
        self.reader = None;
    }
}

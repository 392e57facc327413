//! Appending to a journal.
//!
//! A batch is in its file wholly or not at all: after a failed write, the file is cut back. Only a crash leaves a torn
//! tail, and the next writer cuts that off.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use super::folder::Folder;
use super::format::{self, BATCH_HEADER, Batch, Checksum, Entry, INDEX_ENTRY, SEGMENT_HEADER};
use super::index::{self, Chooser, Survey};
use super::segment::Segment;
use super::write_behind::WriteBehind;
use super::{Damage, DamageKind, Record};
use crate::error::{Context, Result, bail};
use crate::message::{Message, Position, check_part_count};
use crate::os::fork::Private;

/// Smaller messages are copied into a batch, until it has this size. A file system takes large writes much faster.
const BATCH_SIZE: usize = 1 << 20;
/// From this size on, a message is a batch of its own, and is written from where it lies.
const LARGE: usize = 512 << 10;
/// A bounded journal has at least this many segments, so that deleting one takes little of it.
const FEWEST_SEGMENTS: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A new segment starts before one would grow past this.
    pub segment_size: u64,
    /// The oldest segments are deleted before all files together would grow past this.
    pub total_size: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { segment_size: 256 << 20, total_size: None }
    }
}

/// Dropping it loses what has not been flushed.
pub struct Writer {
    folder: Folder,
    limits: Limits,
    /// The complete segments, oldest first, with their sizes.
    complete: VecDeque<(u64, u64)>,
    current: Option<Current>,
    /// Of all files.
    size: u64,
    /// The segments from this one on may not be on the disk yet.
    first_unsynced: u64,
    write_behind: WriteBehind,
    pending: Pending,
    next_index: u64,
    /// The newest message, flushed or not.
    pub(super) last: Option<Record>,
    torn_tail: Option<Damage>,
    _lock: Private<File>,
}

/// The segment that grows.
struct Current {
    name: u64,
    file: Arc<File>,
    length: u64,
    /// `None` after a failure, since an index may end early but must have no holes.
    index: Option<File>,
    index_length: u64,
    chooser: Chooser,
}

/// The batch that is being gathered.
#[derive(Default)]
struct Pending {
    count: u32,
    table: Vec<u8>,
    data: Vec<u8>,
    /// The first message, and each whose stream or epoch differs from the one before it.
    turns: Vec<Record>,
}

impl Writer {
    /// Makes the journal, or goes on with it. If it has a writer, the error is `ErrorKind::AddressInUse`.
    pub fn open(folder: Folder, mut limits: Limits) -> Result<Self> {
        let lock = folder.lock()?;
        limits.segment_size = limits.segment_size.min(limits.total_size.unwrap_or(u64::MAX) / FEWEST_SEGMENTS);
        let mut segments = folder.segments()?;
        let newest = segments.pop();
        let complete: VecDeque<_> = segments.into_iter().map(|name| (name, folder.size_of(name))).collect();
        let mut writer = Self {
            size: complete.iter().map(|(_, size)| size).sum(),
            first_unsynced: newest.unwrap_or(0),
            folder,
            limits,
            complete,
            current: None,
            write_behind: WriteBehind::new(),
            pending: Pending::default(),
            next_index: 0,
            last: None,
            torn_tail: None,
            _lock: lock,
        };
        newest.map_or(Ok(()), |name| writer.resume(name))?;
        Ok(writer)
    }

    fn survey(&self, name: u64) -> Result<Survey> {
        match Segment::open(&self.folder, name)? {
            Some(mut segment) => Survey::of(&self.folder, &mut segment),
            None => bail!(NotFound, "{} has vanished", self.folder.segment_path(name).display()),
        }
    }

    fn resume(&mut self, name: u64) -> Result<()> {
        let (survey, path) = (self.survey(name)?, self.folder.segment_path(name));
        let mut current = Current::open(&self.folder, name)?;
        let length = current.file.metadata().context(format_args!("read {}", path.display()))?.len();
        if length > survey.end {
            current.file.set_len(survey.end).context(format_args!("cut the torn tail off {}", path.display()))?;
            let (bytes, lost) = (survey.end..length, survey.next_index..survey.next_index);
            self.torn_tail = Some(Damage { kind: DamageKind::TornTail, file: path, bytes, lost });
        }
        current.length = survey.end;
        current.add_to_index(&survey.entries);
        self.size += current.length + current.index_length;
        self.last = match (survey.last, self.complete.back()) {
            (None, Some(&(before, _))) => self.survey(before)?.last,
            (last, _) => last,
        };
        (self.current, self.next_index) = (Some(current), survey.next_index);
        Ok(())
    }

    /// What opening the journal has cut off.
    pub fn torn_tail(&self) -> Option<&Damage> {
        self.torn_tail.as_ref()
    }

    /// The index that the next message gets.
    pub fn next_index(&self) -> u64 {
        self.next_index
    }

    /// The messages below this index are in the files, where readers find them and a crash does not lose them.
    pub fn flushed_index(&self) -> u64 {
        self.next_index - u64::from(self.pending.count)
    }

    /// The bytes in its files.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// While a reader is on its way, what is written stays in the page cache even if that slows the writer.
    pub fn expect_reader(&mut self, is_expected: bool) {
        self.write_behind.keeps_cache = is_expected;
    }

    /// Adds a message, unless it fails. A small one stays in memory until its batch is full, or [`Writer::flush`].
    ///
    /// With no position, its index is its number. A full disk is `ErrorKind::NoMemory`, and it may be tried again.
    #[inline]
    pub fn append(&mut self, position: Option<Position>, time: u64, parts: &[Message]) -> Result<()> {
        check_part_count(parts.len())?;
        let size = parts.iter().map(|part| part.payload.size() + 1).sum::<usize>();
        let batch_size = BATCH_SIZE.min(self.limits.segment_size as usize / 2);
        let is_large = size >= LARGE.min(batch_size);
        if is_large || self.pending.table.len() + self.pending.data.len() + size > batch_size {
            self.flush()?;
        }
        let record = Record {
            index: self.next_index,
            time: self.last.map_or(time, |last| time.max(last.time)),
            position: position.unwrap_or(Position { stream: 0, epoch: 0, number: self.next_index }),
        };
        let previous = self.last.filter(|_| self.pending.count > 0);
        let pending = &mut self.pending;
        format::put_row(&mut pending.table, previous.as_ref(), &record, parts.iter().map(|part| part.payload.size()));
        if !index::continues(previous, &record) {
            pending.turns.push(record);
        }
        pending.count += 1;
        self.next_index += 1;
        if is_large {
            self.write(parts).inspect_err(|_| self.discard())?;
        } else {
            parts.iter().for_each(|part| pending.data.extend_from_slice(part.payload.bytes()));
        }
        self.last = Some(record);
        Ok(())
    }

    /// Writes the gathered batch. After a failure it is still there.
    pub fn flush(&mut self) -> Result<()> {
        if self.pending.count == 0 { Ok(()) } else { self.write(&[]) }
    }

    /// Drops the gathered batch.
    pub fn discard(&mut self) {
        self.next_index = self.flushed_index();
        self.pending.clear();
    }

    /// Flushes, and waits until everything would survive a power failure.
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.write_behind.rest();
        self.check_disk()?;
        let newest = self.current.as_ref().map(|current| current.name);
        let segments = self.complete.iter().map(|&(name, _)| name).chain(newest);
        let files = segments.filter(|&name| name >= self.first_unsynced).map(|name| self.folder.segment_path(name));
        for path in files.chain([self.folder.path().into()]) {
            File::open(&path).and_then(|file| file.sync_data()).context(format_args!("sync {}", path.display()))?;
        }
        self.first_unsynced = newest.unwrap_or(self.first_unsynced);
        Ok(())
    }

    /// Deletes the segments that hold only messages below this index, even the newest.
    pub fn delete_below(&mut self, index: u64) -> Result<()> {
        if index >= self.flushed_index() {
            self.complete_current();
        }
        let after_complete = self.current.as_ref().map_or(self.flushed_index(), |current| current.name);
        while !self.complete.is_empty() && self.complete.get(1).map_or(after_complete, |&(name, _)| name) <= index {
            self.delete_oldest()?;
        }
        Ok(())
    }

    /// Deletes the journal with its folder.
    pub fn delete(mut self) -> Result<()> {
        self.delete_below(u64::MAX)?;
        self.folder.remove()
    }

    fn delete_oldest(&mut self) -> Result<()> {
        if let Some(&(name, size)) = self.complete.front() {
            self.folder.remove_segment(name)?;
            self.complete.pop_front();
            self.size -= size;
            self.write_behind.forget_deleted();
        }
        Ok(())
    }

    fn complete_current(&mut self) {
        if let Some(current) = self.current.take() {
            self.complete.push_back((current.name, current.length + current.index_length));
            self.write_behind.finished(&current.file, current.length);
        }
    }

    fn check_disk(&mut self) -> Result<()> {
        self.write_behind
            .take_failure()
            .context(format_args!("store earlier messages in {}", self.folder.path().display()))
    }

    /// Makes sure of a segment with room for so many more bytes, within the limit of the total.
    fn make_room(&mut self, size: u64) -> Result<()> {
        let needed = size + (SEGMENT_HEADER + INDEX_ENTRY * self.pending.turns.len()) as u64;
        let total = self.limits.total_size.unwrap_or(u64::MAX);
        if needed > total {
            bail!(Limit, "a message of {size} bytes can never fit in a recording that is limited to {total} bytes");
        }
        let first_index = self.flushed_index();
        let is_full = |it: &Current| it.length + it.index_length + needed > self.limits.segment_size;
        if self.current.as_ref().is_none_or(|current| current.name < first_index && is_full(current)) {
            // Made before anything is deleted, since its name carries the count on.
            let next = Current::open(&self.folder, first_index)?;
            self.complete_current();
            self.current = Some(next);
        }
        while self.size + needed > total && !self.complete.is_empty() {
            self.delete_oldest()?;
        }
        Ok(())
    }

    /// Writes the pending table, with the pending data or else with these parts.
    fn write(&mut self, parts: &[Message]) -> Result<()> {
        self.check_disk()?;
        let data_size = self.pending.data.len() + parts.iter().map(|part| part.payload.size()).sum::<usize>();
        self.make_room((BATCH_HEADER + self.pending.table.len() + data_size) as u64)?;
        let began = Instant::now();
        let (Pending { count, table, data, turns }, Some(current)) = (&self.pending, &mut self.current) else {
            bail!(Internal, "the journal has no segment to write to")
        };
        let data = [&data[..]].into_iter().chain(parts.iter().map(|part| part.payload.bytes()));
        let mut data_checksum = Checksum::new();
        data.clone().for_each(|bytes| data_checksum.add(bytes));
        let batch = Batch {
            count: *count,
            offset: current.length.max(SEGMENT_HEADER as u64),
            first_index: turns[0].index,
            time: turns[0].time,
            data_size: data_size as u64,
            table_size: table.len() as u32,
            table_checksum: format::checksum(table),
            data_checksum: data_checksum.value(),
        };
        let (file_header, header) = (format::segment_header(current.name), batch.to_bytes());
        let front = [if current.length == 0 { &file_header[..] } else { &[] }, &header, table];
        let mut slices: Vec<_> = front.into_iter().chain(data).filter(|it| !it.is_empty()).map(IoSlice::new).collect();
        self.write_behind.prepare(&current.file, current.length..batch.end());
        if let Err(cause) = write_all_at(&current.file, &mut slices, current.length) {
            // If this fails too, the next batch overwrites the torn one.
            let _ = current.file.set_len(current.length);
            return Err(cause).context(format_args!("write to {}", self.folder.segment_path(current.name).display()));
        }
        let before = current.length + current.index_length;
        current.length = batch.end();
        let entries = turns.iter().map(|&record| Entry { offset: batch.offset, record });
        let entries: Vec<_> = entries.filter(|entry| current.chooser.wants(entry)).collect();
        current.add_to_index(&entries);
        self.size += current.length + current.index_length - before;
        self.write_behind.grown(&current.file, current.length, began);
        self.pending.clear();
        Ok(())
    }
}

impl Current {
    /// With an empty index.
    fn open(folder: &Folder, name: u64) -> Result<Self> {
        let path = folder.segment_path(name);
        let file = Arc::new(folder.open_to_write(&path).context(format_args!("write to {}", path.display()))?);
        let index = folder.open_to_write(&folder.index_path(name)).ok().filter(|index| index.set_len(0).is_ok());
        Ok(Self { name, file, length: 0, index, index_length: 0, chooser: Chooser::default() })
    }

    fn add_to_index(&mut self, entries: &[Entry]) {
        let bytes: Vec<u8> = entries.iter().flat_map(|entry| entry.to_bytes()).collect();
        self.index = self.index.take().filter(|index| index.write_all_at(&bytes, self.index_length).is_ok());
        self.index_length += if self.index.is_some() { bytes.len() as u64 } else { 0 };
    }
}

impl Pending {
    fn clear(&mut self) {
        self.count = 0;
        self.table.clear();
        self.data.clear();
        self.turns.clear();
    }
}

fn write_all_at(file: &File, mut slices: &mut [IoSlice<'_>], mut offset: u64) -> io::Result<()> {
    while !slices.is_empty() {
        let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(file, slices, offset))?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        IoSlice::advance_slices(&mut slices, written);
        offset += written as u64;
    }
    Ok(())
}

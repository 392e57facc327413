//! Reading a journal in order, from any place, while it may grow at its end and be deleted at its start.
//!
//! No message is handed out before its checksum has been checked.

use std::collections::VecDeque;
use std::ops::Range;

use super::folder::Folder;
use super::format::{Batch, Rows, SEGMENT_HEADER, Stride};
use super::growth::Growth;
use super::index::{self, STRETCH, Survey};
use super::segment::{Segment, Step};
use super::{Damage, DamageKind, Found, Record, Start};
use crate::error::{Result, bail};
use crate::message::{Message, Payload, Position};
use crate::os::{Deadline, Latch};

/// Memory for a larger message is allocated only once its checksum has shown that it is real.
const TRUSTED_SIZE: u64 = 64 << 20;
/// From this size on, a copy costs more than a read of its own.
const LARGE: u64 = 64 << 10;

pub struct Reader {
    folder: Folder,
    segment: Option<Segment>,
    /// The segments after this one, as last listed.
    later: VecDeque<u64>,
    /// Of the next batch, or 0 at the file's header.
    offset: u64,
    /// What the next batch should start with. It is unknown before the first segment.
    next_index: Option<u64>,
    batch: Batch,
    rows: Rows,
    /// Of the parts of the latest message.
    sizes: Vec<usize>,
    /// Messages are skipped until one has at least this index and is at this start.
    target: Option<(u64, Start)>,
    /// The segment and the stream that [`Reader::leap`] was last called for, and its stops that are left.
    stops: ((u64, u64), VecDeque<u64>),
    /// The segment and the bytes of the torn tail that has been reported.
    known_tail: Option<(u64, Range<u64>)>,
    growth: Option<Growth>,
}

/// Messages that have one part each, of one size, and the same time. Their indices and numbers count up.
pub struct Run<'a> {
    pub first: Record,
    pub stride: Stride,
    /// Of all of them, side by side.
    pub bytes: &'a [u8],
}

/// A lone large message is read straight into its parts. Others are copied from the batch in memory.
fn is_direct(batch: &Batch) -> bool {
    batch.count == 1 && batch.data_size >= LARGE
}

impl Reader {
    /// It starts at the oldest message. If the folder is no journal, the error is `ErrorKind::NotFound`.
    pub fn open(folder: Folder) -> Result<Self> {
        let path = folder.path().display();
        if !folder.path().is_dir() {
            bail!(NotFound, "{path} is not a folder, so it holds no recording");
        }
        let later = folder.segments()?.into();
        if !folder.is_journal() {
            bail!(NotFound, "{path} holds no recording; name the folder that `fmq record` was given");
        }
        Ok(Self {
            folder,
            segment: None,
            later,
            offset: 0,
            next_index: None,
            batch: Batch::default(),
            rows: Rows::default(),
            sizes: Vec::new(),
            target: None,
            stops: Default::default(),
            known_tail: None,
            growth: None,
        })
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Goes to a place, or to the oldest message after it if that has been deleted. It may lie in the future.
    ///
    /// It returns false, and stays where it was, for a position whose stream and epoch the journal does not have.
    pub fn seek(&mut self, start: Start) -> Result<bool> {
        let segments = self.folder.segments()?;
        let start = match start {
            Start::End => Start::Index(self.newest_of(&segments)?.map_or(0, |last| last.index + 1)),
            Start::Number(number) => match self.newest_of(&segments)? {
                Some(last) => Start::Position(Position { number, ..last.position }),
                None => Start::Number(number),
            },
            other => other,
        };
        let place = if start == Start::First { None } else { index::locate(&self.folder, &segments, start)? };
        if place.is_none() && matches!(start, Start::Position(_)) {
            return Ok(false);
        }
        (self.segment, self.next_index, self.later) = (None, None, segments.into());
        (self.batch, self.rows, self.target) = (Batch::default(), Rows::default(), Some((0, start)));
        self.stops.1.clear();
        if let Some((at, entry)) = place {
            self.later.drain(..at);
            if let Some(mut segment) = Segment::open(&self.folder, self.later[0])? {
                segment.refresh()?;
                if let Some(batch) = segment.whole_batch_at(entry.offset)? {
                    (self.offset, self.next_index) = (batch.offset, Some(batch.first_index));
                    (self.segment, self.target) = (Some(segment), Some((entry.record.index, start)));
                    self.later.pop_front();
                }
            }
        }
        Ok(true)
    }

    /// Like [`Reader::seek`], but it goes only as far as the index leads, so no read has far to search.
    pub fn approach(&mut self, start: Start) -> Result<bool> {
        let is_found = self.seek(start)?;
        self.target = self.target.map(|(floor, own)| (floor, if is_found { Start::First } else { own }));
        Ok(is_found)
    }

    /// After a message: goes past those stretches of its segment that come next and have nothing of that stream.
    pub fn leap(&mut self, stream: u64) -> Result<()> {
        let (Some(segment), (subject, stops)) = (&mut self.segment, &mut self.stops) else { return Ok(()) };
        let here = self.batch.offset;
        let drop_passed = |stops: &mut VecDeque<u64>| {
            while stops.front().is_some_and(|stop| stop / STRETCH < here / STRETCH) {
                stops.pop_front();
            }
        };
        drop_passed(stops);
        if stops.is_empty() || *subject != (segment.name, stream) {
            (*stops, *subject) = (index::stops(&self.folder, segment.name, stream)?, (segment.name, stream));
            drop_passed(stops);
            // An index that ends before here is not asked again in this stretch.
            stops.extend(stops.is_empty().then_some(here));
        }
        if stops[0] > here {
            // In a segment of its own, since the present batch must stay loaded if this fails.
            let mut fresh = Segment::open(&self.folder, segment.name)?;
            let batch = fresh.as_mut().map(|it| it.refresh().and_then(|()| it.whole_batch_at(stops[0]))).transpose()?;
            match batch.flatten().filter(|batch| Some(batch.first_index) >= self.next_index) {
                Some(batch) => {
                    (self.segment, self.offset, self.next_index) = (fresh, batch.offset, Some(batch.first_index));
                    (self.batch, self.rows) = (Batch::default(), Rows::default());
                }
                None => stops.push_front(here),
            }
        }
        Ok(())
    }

    /// Like [`Reader::seek`], for a place that a person has named.
    pub fn seek_or_fail(&mut self, start: Start) -> Result<()> {
        match (self.seek(start)?, start) {
            (false, Start::Position(position)) => {
                let folder = self.folder.path().display();
                bail!(
                    NotFound,
                    "{folder} has nothing of the stream and epoch of {position}; see `fmq inspect --verify`"
                )
            }
            _ => Ok(()),
        }
    }

    /// The newest message, as of now. It does not move the reader.
    pub fn newest(&self) -> Result<Option<Record>> {
        self.newest_of(&self.folder.segments()?)
    }

    /// The epoch in which a stream was recorded last.
    pub fn newest_epoch(&self, stream: u64) -> Result<Option<u64>> {
        for name in self.folder.segments()?.into_iter().rev() {
            let mut positions = index::entries_of(&self.folder, name)?.into_iter().map(|entry| entry.record.position);
            if let Some(last) = positions.rfind(|position| position.stream == stream) {
                return Ok(Some(last.epoch));
            }
        }
        Ok(None)
    }

    fn newest_of(&self, segments: &[u64]) -> Result<Option<Record>> {
        for &name in segments.iter().rev() {
            if let Some(mut segment) = Segment::open(&self.folder, name)?
                && let Some(last) = Survey::of(&self.folder, &mut segment)?.last
            {
                return Ok(Some(last));
            }
        }
        Ok(None)
    }

    /// A short cut: up to `most` of the next messages, if they are a run that is already in memory. It does not move.
    #[inline(always)]
    pub fn run(&self, most: u64) -> Option<Run<'_>> {
        let (Some(segment), None, batch @ Batch { count: 2.., .. }) = (&self.segment, &self.target, &self.batch) else {
            return None;
        };
        if self.rows.next_index() >= batch.end_index() {
            return None;
        }
        let loaded = segment.loaded(batch.table_offset(), (batch.end() - batch.table_offset()) as usize);
        let (table, data) = loaded.split_at(batch.table_size as usize);
        let (first, stride, count) = self.rows.run(batch, table, most)?;
        Some(Run { first, stride, bytes: &data[self.rows.data_used as usize..][..count * stride.size] })
    }

    /// Goes past the first messages of the run that was found last.
    #[inline(always)]
    pub fn pass(&mut self, stride: Stride, count: usize) {
        self.rows.pass(stride, count);
    }

    /// Reads the next message in place of `parts`. `allocate` fills an empty payload with so many bytes, above 0.
    ///
    /// After an error, the same message is next.
    #[inline(always)]
    pub fn read(
        &mut self,
        parts: &mut Vec<Message>,
        mut allocate: impl FnMut(&mut Payload, usize) -> Result<()>,
    ) -> Result<Found> {
        parts.clear();
        let Some(Run { first, stride, bytes }) = self.run(1) else { return self.read_any(parts, allocate) };
        parts.resize_with(1, Message::default);
        allocate(&mut parts[0].payload, bytes.len()).inspect_err(|_| parts.clear())?;
        parts[0].payload.fill(bytes);
        self.pass(stride, 1);
        Ok(Found::Message(first))
    }

    #[inline(never)]
    fn read_any(
        &mut self,
        parts: &mut Vec<Message>,
        mut allocate: impl FnMut(&mut Payload, usize) -> Result<()>,
    ) -> Result<Found> {
        let (record, after) = match self.next_row()? {
            Ok(row) => row,
            Err(other) => return Ok(other),
        };
        let (Some(segment), batch) = (&mut self.segment, &self.batch) else { return Ok(Found::End) };
        if batch.data_size > TRUSTED_SIZE {
            let is_intact = segment.check_data(batch);
            if !(segment.load_batch(batch, false)? && is_intact?) {
                return Ok(self.skip_damaged_batch());
            }
        }
        let mut offset = batch.data_offset() + self.rows.data_used;
        parts.resize_with(self.sizes.len(), Message::default);
        let filled = parts.iter_mut().zip(&self.sizes).try_for_each(|(part, &size)| {
            part.more = true;
            if size > 0 {
                allocate(&mut part.payload, size)?;
                if !is_direct(batch) {
                    part.payload.fill(segment.loaded(offset, size));
                }
            }
            offset += size as u64;
            Ok(())
        });
        let is_intact = filled.and_then(|()| match is_direct(batch) {
            true => segment.read_data(batch, parts.iter_mut().map(|part| bytes_of_new(&mut part.payload))),
            false => Ok(true),
        });
        if !matches!(is_intact, Ok(true)) {
            parts.clear();
            return is_intact.map(|_| self.skip_damaged_batch());
        }
        parts[self.sizes.len() - 1].more = false;
        self.rows = after;
        Ok(Found::Message(record))
    }

    /// Like [`Reader::read`], but it only checks the message. [`Reader::sizes`] then has its parts.
    pub fn check(&mut self) -> Result<Found> {
        let (record, after) = match self.next_row()? {
            Ok(row) => row,
            Err(other) => return Ok(other),
        };
        let (Some(segment), batch) = (&mut self.segment, self.batch) else { return Ok(Found::End) };
        let before = std::mem::replace(&mut self.rows, after);
        if is_direct(&batch) && !segment.check_data(&batch)? {
            self.rows = before;
            return Ok(self.skip_damaged_batch());
        }
        Ok(Found::Message(record))
    }

    /// The sizes of the parts of the message that was checked last.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// After [`Found::End`], sleeps until there may be more, or until the deadline or the interrupt.
    pub fn wait(&mut self, deadline: Deadline, interrupt: Option<&Latch>) -> Result<()> {
        match &self.growth {
            Some(growth) => return growth.wait(deadline, interrupt),
            // It may have grown before the watch began.
            None => self.growth = Some(Growth::watch(self.folder.path())),
        }
        Ok(())
    }

    /// The next message that is wanted, with the place after its row, or else what is in the way.
    #[inline(always)]
    fn next_row(&mut self) -> Result<Result<(Record, Rows), Found>> {
        loop {
            let segment = match &self.segment {
                Some(segment) if self.rows.next_index() < self.batch.end_index() => segment,
                _ => match self.next_batch()? {
                    Some(found) => return Ok(Err(found)),
                    None => continue,
                },
            };
            let (table, mut after) =
                (segment.loaded(self.batch.table_offset(), self.batch.table_size as usize), self.rows);
            let Some(record) = after.next(&self.batch, table, &mut self.sizes) else {
                return Ok(Err(self.skip_damaged_batch()));
            };
            if self.target.is_none_or(|(floor, start)| record.index >= floor && start.is_reached_by(&record)) {
                self.target = None;
                return Ok(Ok((record, after)));
            }
            self.rows = after;
        }
    }

    /// Takes one step toward the next batch. It returns what the caller must hear of.
    #[inline(never)]
    fn next_batch(&mut self) -> Result<Option<Found>> {
        let (Some(segment), Some(next_index)) = (&mut self.segment, self.next_index) else {
            self.later = self.folder.segments()?.into();
            return if self.later.is_empty() { Ok(Some(Found::End)) } else { self.next_segment(0) };
        };
        if self.offset == 0 {
            let Some(is_sound) = segment.has_sound_header()? else { return self.at_tail() };
            self.offset = SEGMENT_HEADER as u64;
            return Ok((!is_sound).then(|| self.damage(DamageKind::Corrupt, 0..self.offset, next_index..next_index)));
        }
        let batch = match segment.step(self.offset, next_index)? {
            Step::Batch(batch) if batch.first_index == next_index => batch,
            Step::Batch(next) | Step::Damage(next) => {
                let found = self.damage(DamageKind::Corrupt, self.offset..next.offset, next_index..next.first_index);
                (self.offset, self.next_index) = (next.offset, Some(next.first_index));
                return Ok(Some(found));
            }
            Step::Tail => return self.at_tail(),
        };
        let mut is_intact = segment.load_batch(&batch, !is_direct(&batch))?;
        if !is_intact {
            // What was read ahead may have been a torn tail, which a new writer has since replaced.
            segment.refresh()?;
            if segment.whole_batch_at(self.offset)? != Some(batch) {
                return Ok(None);
            }
            is_intact = segment.load_batch(&batch, !is_direct(&batch))?;
        }
        (self.batch, self.rows) = (batch, Rows::of(&batch));
        (self.offset, self.next_index) = (batch.end(), Some(batch.end_index()));
        Ok((!is_intact).then(|| self.skip_damaged_batch()))
    }

    /// No whole batch was found. It goes on to the next segment, if there is one.
    fn at_tail(&mut self) -> Result<Option<Found>> {
        let (Some(segment), Some(next_index)) = (&mut self.segment, self.next_index) else { return Ok(None) };
        let (name, is_ragged) = (segment.name, segment.length() > self.offset);
        let had_writer = is_ragged && self.folder.has_writer();
        if self.later.is_empty() {
            // Listing a long recording each time would be slow. A writer names its next segment after the next index.
            if next_index > name && self.folder.segment_path(next_index).exists() {
                self.later.push_back(next_index);
            } else if segment.is_deleted() || is_ragged && !had_writer {
                self.later = self.folder.segments()?.into_iter().filter(|&later| later > name).collect();
            }
        }
        if self.later.is_empty() && (!is_ragged || had_writer) {
            return Ok(Some(Found::End));
        }
        // The writer may have added to this segment before it left it.
        let length = match self.offset {
            0 if segment.has_sound_header()?.is_some() => return Ok(None),
            0 => segment.length(),
            offset if matches!(segment.step(offset, next_index)?, Step::Tail) => segment.length(),
            _ => return Ok(None),
        };
        if !self.later.is_empty() {
            return self.next_segment(length);
        }
        let tail = Some((name, self.offset..length));
        if length <= self.offset || self.known_tail == tail || self.folder.has_writer() {
            return Ok(Some(Found::End));
        }
        self.known_tail = tail;
        Ok(Some(self.damage(DamageKind::TornTail, self.offset..length, next_index..next_index)))
    }

    /// Leaves a segment of that length for the next one that is still there.
    fn next_segment(&mut self, length: u64) -> Result<Option<Found>> {
        let Some(&name) = self.later.front() else { return Ok(None) };
        let Some(next) = Segment::open(&self.folder, name)? else {
            let current = self.segment.as_ref().map(|segment| segment.name);
            let listed = self.folder.segments()?.into_iter().filter(|&later| Some(later) > current);
            self.later = listed.collect();
            if self.later.contains(&name) && !self.folder.segment_path(name).exists() {
                bail!(NotFound, "{} is a link that leads nowhere", self.folder.segment_path(name).display());
            }
            return Ok(None);
        };
        self.later.pop_front();
        let expected = self.next_index.unwrap_or(name);
        let (lost, rest) = (expected..name.max(expected), self.offset..length);
        let corrupt = (!rest.is_empty()).then(|| self.damage(DamageKind::Corrupt, rest, lost.clone()));
        (self.segment, self.offset, self.next_index) = (Some(next), 0, Some(lost.end));
        Ok(corrupt.or_else(|| (!lost.is_empty()).then(|| self.damage(DamageKind::Missing, 0..0, lost))))
    }

    #[cold]
    fn skip_damaged_batch(&mut self) -> Found {
        let (batch, rows) = (std::mem::take(&mut self.batch), std::mem::take(&mut self.rows));
        self.damage(DamageKind::Corrupt, batch.offset..batch.end(), rows.next_index()..batch.end_index())
    }

    #[cold]
    fn damage(&self, kind: DamageKind, bytes: Range<u64>, lost: Range<u64>) -> Found {
        let file = self.segment.as_ref().map_or(self.folder.path(), |segment| &segment.path).into();
        Found::Damage(Box::new(Damage { kind, file, bytes, lost }))
    }
}

fn bytes_of_new(payload: &mut Payload) -> &mut [u8] {
    if payload.size() == 0 {
        return &mut [];
    }
    // SAFETY: the payload has just been allocated, so nobody else has its bytes.
    unsafe { std::slice::from_raw_parts_mut(payload.data(), payload.size()) }
}

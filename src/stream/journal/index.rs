//! The sparse index of each segment, and finding a place with it.
//!
//! An index is derived from its segment. Whatever its file lacks, after a crash or damage, is made up by a scan.

use std::collections::{HashSet, VecDeque};
use std::io::{BufReader, Read};

use super::folder::{self, Folder};
use super::format::{Entry, INDEX_ENTRY, Rows, SEGMENT_HEADER};
use super::segment::{Segment, Step};
use super::{Record, Start};
use crate::error::Result;

/// The bytes of a segment within which each stream has one entry.
pub const STRETCH: u64 = 1 << 20;

/// Chooses the messages that get an entry: the first of each stream and epoch in each stretch.
#[derive(Default)]
pub struct Chooser {
    stretch: u64,
    seen: HashSet<(u64, u64)>,
}

impl Chooser {
    pub fn wants(&mut self, Entry { offset, record }: &Entry) -> bool {
        if std::mem::replace(&mut self.stretch, offset / STRETCH) != offset / STRETCH {
            self.seen.clear();
        }
        self.seen.insert((record.position.stream, record.position.epoch))
    }
}

/// All that is known of a segment without reading its data.
pub struct Survey {
    pub entries: Vec<Entry>,
    /// The end of the last whole batch, or of the file's header. It is 0 if even that is torn.
    pub end: u64,
    pub next_index: u64,
    pub last: Option<Record>,
}

impl Survey {
    pub fn of(folder: &Folder, segment: &mut Segment) -> Result<Self> {
        let mut survey = Self { entries: Vec::new(), end: 0, next_index: segment.name, last: None };
        if segment.has_sound_header()?.is_none() {
            return Ok(survey);
        }
        survey.end = SEGMENT_HEADER as u64;
        survey.entries = stored_entries(folder, segment.name);
        // After a power failure, an index can be ahead of its segment.
        while let Some(Entry { offset, record }) = survey.entries.last() {
            match segment.whole_batch_at(*offset)? {
                Some(batch) if (batch.first_index..batch.end_index()).contains(&record.index) => {
                    survey.end = batch.offset;
                    break;
                }
                _ => drop(survey.entries.pop()),
            }
        }
        survey.scan(segment)?;
        Ok(survey)
    }

    fn scan(&mut self, segment: &mut Segment) -> Result<()> {
        let (mut chooser, mut sizes, mut offset) = (Chooser::default(), Vec::new(), self.end);
        loop {
            let batch = match segment.step(offset, self.next_index)? {
                Step::Batch(batch) => batch,
                Step::Damage(next) => {
                    offset = next.offset;
                    continue;
                }
                Step::Tail => return Ok(()),
            };
            (offset, self.end, self.next_index) = (batch.end(), batch.end(), batch.end_index());
            if !segment.load_batch(&batch, false)? {
                continue;
            }
            let (table, mut rows) = (segment.loaded(batch.table_offset(), batch.table_size as usize), Rows::of(&batch));
            for record in (0..batch.count).map_while(|_| rows.next(&batch, table, &mut sizes)) {
                let entry = Entry { offset: batch.offset, record };
                let may_be_first = record.index == batch.first_index || !continues(self.last, &record);
                if may_be_first
                    && chooser.wants(&entry)
                    && self.entries.last().is_none_or(|it| it.record.index < record.index)
                {
                    self.entries.push(entry);
                }
                self.last = Some(record);
            }
        }
    }
}

/// Whether both are of one stream and epoch.
#[inline(always)]
pub fn continues(previous: Option<Record>, Record { position, .. }: &Record) -> bool {
    previous.is_some_and(|it| (it.position.stream, it.position.epoch) == (position.stream, position.epoch))
}

/// The entries of the file, up to the first that is damaged or out of order.
fn stored_entries(folder: &Folder, segment: u64) -> Vec<Entry> {
    let Ok(file) = folder::open_to_read(&folder.index_path(segment)) else { return Vec::new() };
    let (mut file, mut bytes, mut entries) = (BufReader::new(file), [0; INDEX_ENTRY], Vec::<Entry>::new());
    while let Some(entry) = file.read_exact(&mut bytes).ok().and_then(|()| Entry::parse(&bytes))
        && entries.last().is_none_or(|last| last.record.index < entry.record.index && last.offset <= entry.offset)
    {
        entries.push(entry);
    }
    entries
}

/// The offsets of the batches with which a stream begins in each stretch of a segment, and then that of the last entry.
pub fn stops(folder: &Folder, segment: u64, stream: u64) -> Result<VecDeque<u64>> {
    let entries = entries_of(folder, segment)?;
    let own = entries.iter().filter(|entry| entry.record.position.stream == stream);
    Ok(own.chain(entries.last()).map(|entry| entry.offset).collect())
}

/// None, if the segment has been deleted.
pub fn entries_of(folder: &Folder, segment: u64) -> Result<Vec<Entry>> {
    let Some(mut segment) = Segment::open(folder, segment)? else { return Ok(Vec::new()) };
    Ok(Survey::of(folder, &mut segment)?.entries)
}

/// The entry to scan from in order to reach `start`, with its segment's place in the list.
///
/// It is the last one that is not past `start`, or else the first that is. For a position, only the entries of its
/// stream and epoch count.
pub fn locate(folder: &Folder, segments: &[u64], start: Start) -> Result<Option<(usize, Entry)>> {
    let counts = |Entry { record: Record { position, .. }, .. }: &Entry| match start {
        Start::Position(wanted) => (position.stream, position.epoch) == (wanted.stream, wanted.epoch),
        _ => true,
    };
    let is_past = |Entry { record, .. }: &Entry| match start {
        Start::First | Start::Number(_) => true,
        Start::End => false,
        Start::Index(index) => record.index > index,
        // Earlier messages may have the same time.
        Start::Time(time) => record.time >= time,
        Start::Position(wanted) => record.position.number > wanted.number,
    };
    let (mut low, mut high, mut before, mut after) = (0, segments.len(), None, None);
    while low < high {
        let middle = low.midpoint(high);
        let mut nearest = None;
        for at in (low..=middle).rev() {
            let entries: Vec<_> = entries_of(folder, segments[at])?.into_iter().filter(counts).collect();
            if !entries.is_empty() {
                nearest = Some((at, entries));
                break;
            }
        }
        match nearest {
            Some((at, entries)) if is_past(&entries[0]) => (high, after) = (at, Some((at, entries[0]))),
            Some((at, entries)) => {
                before = entries.into_iter().take_while(|entry| !is_past(entry)).last().map(|entry| (at, entry));
                low = middle + 1;
            }
            None => low = middle + 1,
        }
    }
    Ok(before.or(after))
}

//! The bytes of version 1 of the format. They are a promise to files that exist, so nothing here may change.

use crc_fast::{CrcAlgorithm, Digest};

use super::Record;
use crate::message::{MAX_PARTS, Position};

pub const VERSION: u32 = 1;
pub const SEGMENT_HEADER: usize = 24;
pub const BATCH_HEADER: usize = 56;
pub const INDEX_ENTRY: usize = 56;
const SEGMENT_MAGIC: [u8; 8] = *b"\x89FMQREC\n";
pub const BATCH_MAGIC: [u8; 4] = *b"\x89FMB";
/// The most bytes in a batch's table.
const MAX_TABLE: u32 = 8 << 20;
/// The most bytes in the parts of a batch that has several messages.
const MAX_SHARED_DATA: u64 = 4 << 20;

/// Flags in the first number of a row of the table, below the count of parts.
const HAS_POSITION: u64 = 1;
const HAS_TIME: u64 = 2;
const FLAG_BITS: u32 = 2;

/// CRC-32C.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// The same checksum, over bytes that come in pieces.
pub struct Checksum(Digest);

impl Checksum {
    pub fn new() -> Self {
        Self(Digest::new(CrcAlgorithm::Crc32Iscsi))
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn value(&self) -> u32 {
        self.0.finalize() as u32
    }
}

/// The fields end to end, zeros, and the checksum of all that in the last four bytes.
pub fn sealed<const SIZE: usize>(fields: &[&[u8]]) -> [u8; SIZE] {
    let (mut bytes, mut at) = ([0; SIZE], 0);
    for field in fields {
        bytes[at..at + field.len()].copy_from_slice(field);
        at += field.len();
    }
    let sum = checksum(&bytes[..SIZE - 4]);
    bytes[SIZE - 4..].copy_from_slice(&sum.to_le_bytes());
    bytes
}

/// Takes little-endian values off the front of some bytes.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// The fields of what [`sealed`] made, unless it is damaged.
    fn unsealed(bytes: &'a [u8]) -> Option<Self> {
        let (fields, sum) = bytes.split_last_chunk()?;
        (checksum(fields) == u32::from_le_bytes(*sum)).then_some(Self(fields))
    }

    #[inline(always)]
    fn array<const SIZE: usize>(&mut self) -> Option<[u8; SIZE]> {
        let (value, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*value)
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn position(&mut self) -> Option<Position> {
        self.array().as_ref().map(Position::from_bytes)
    }

    /// Unsigned LEB128.
    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let (mut value, mut shift) = (0, 0);
        loop {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f).checked_shl(shift)?;
            if byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
    }
}

#[inline(always)]
fn put_number(table: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        table.push(value as u8 | 0x80);
        value >>= 7;
    }
    table.push(value as u8);
}

pub fn segment_header(first_index: u64) -> [u8; SEGMENT_HEADER] {
    sealed(&[&SEGMENT_MAGIC, &first_index.to_le_bytes(), &VERSION.to_le_bytes()])
}

/// The first index and the version, unless the header is damaged.
pub fn read_segment_header(bytes: &[u8]) -> Option<(u64, u32)> {
    let mut fields = Fields::unsealed(bytes)?;
    (fields.array()? == SEGMENT_MAGIC).then_some((fields.u64()?, fields.u32()?))
}

/// The header of a batch. A table with a row for each message follows, and then the data: all parts, end to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub count: u32,
    /// Of this header in its file. It tells a real header from one that lies in a message.
    pub offset: u64,
    pub first_index: u64,
    /// Of the first message.
    pub time: u64,
    pub data_size: u64,
    pub table_size: u32,
    pub table_checksum: u32,
    pub data_checksum: u32,
}

impl Batch {
    pub fn to_bytes(self) -> [u8; BATCH_HEADER] {
        sealed(&[
            &BATCH_MAGIC,
            &self.count.to_le_bytes(),
            [self.offset, self.first_index, self.time, self.data_size].map(u64::to_le_bytes).as_flattened(),
            [self.table_size, self.table_checksum, self.data_checksum].map(u32::to_le_bytes).as_flattened(),
        ])
    }

    /// The header in these bytes, if it is intact, within the limits and meant for that offset.
    pub fn parse(bytes: &[u8], offset: u64) -> Option<Self> {
        let mut fields = bytes.starts_with(&BATCH_MAGIC).then(|| Fields::unsealed(bytes))??;
        fields.array::<4>()?;
        let batch = Self {
            count: fields.u32()?,
            offset: fields.u64()?,
            first_index: fields.u64()?,
            time: fields.u64()?,
            data_size: fields.u64()?,
            table_size: fields.u32()?,
            table_checksum: fields.u32()?,
            data_checksum: fields.u32()?,
        };
        let most_data = if batch.count == 1 { 1 << 62 } else { MAX_SHARED_DATA };
        let is_sound = batch.offset == offset
            && batch.first_index < 1 << 63
            && (1..=batch.table_size / 2).contains(&batch.count)
            && batch.table_size <= MAX_TABLE
            && batch.data_size <= most_data;
        is_sound.then_some(batch)
    }

    pub fn table_offset(&self) -> u64 {
        self.offset + BATCH_HEADER as u64
    }

    pub fn data_offset(&self) -> u64 {
        self.table_offset() + u64::from(self.table_size)
    }

    pub fn end(&self) -> u64 {
        self.data_offset() + self.data_size
    }

    pub fn end_index(&self) -> u64 {
        self.first_index + u64::from(self.count)
    }
}

/// Adds a row to a table. `previous` is that of the row before it.
#[inline(always)]
pub fn put_row(
    table: &mut Vec<u8>,
    previous: Option<&Record>,
    record: &Record,
    sizes: impl ExactSizeIterator<Item = usize>,
) {
    let has_position = previous.is_none_or(|previous| previous.position.next() != record.position);
    let delay = previous.map_or(0, |previous| record.time - previous.time);
    let flags = u64::from(has_position) * HAS_POSITION + u64::from(delay > 0) * HAS_TIME;
    put_number(table, (sizes.len() as u64) << FLAG_BITS | flags);
    if has_position {
        table.extend_from_slice(&record.position.to_bytes());
    }
    if delay > 0 {
        put_number(table, delay);
    }
    sizes.for_each(|size| put_number(table, size as u64));
}

/// What each message of a run takes: its one part, and its row.
#[derive(Clone, Copy)]
pub struct Stride {
    pub size: usize,
    row_size: usize,
}

/// A place between the rows of a batch's table.
#[derive(Clone, Copy, Default)]
pub struct Rows {
    table_used: usize,
    /// By the rows so far.
    pub data_used: u64,
    /// What the next row has, unless it says otherwise.
    index: u64,
    time: u64,
    position: Option<Position>,
}

impl Rows {
    pub fn of(batch: &Batch) -> Self {
        Self { index: batch.first_index, time: batch.time, ..Self::default() }
    }

    pub fn next_index(&self) -> u64 {
        self.index
    }

    /// Reads a row, and the sizes of its parts. It is `None` if the row is malformed or points outside the batch.
    #[inline(always)]
    pub fn next(&mut self, batch: &Batch, table: &[u8], sizes: &mut Vec<usize>) -> Option<Record> {
        let mut fields = Fields(table.get(self.table_used..)?);
        let head = fields.number()?;
        let position = if head & HAS_POSITION == 0 { self.position? } else { fields.position()? };
        if head & HAS_TIME != 0 {
            self.time = self.time.checked_add(fields.number()?)?;
        }
        let parts = Some(head >> FLAG_BITS).filter(|parts| (1..=MAX_PARTS as u64).contains(parts))?;
        sizes.clear();
        for _ in 0..parts {
            let size = fields.number()?;
            self.data_used = self.data_used.checked_add(size).filter(|&used| used <= batch.data_size)?;
            sizes.push(size as usize);
        }
        let record = Record { index: self.index, time: self.time, position };
        (self.table_used, self.position) = (table.len() - fields.0.len(), Some(position.next()));
        self.index += 1;
        (self.index < batch.end_index() || self.data_used == batch.data_size).then_some(record)
    }

    /// The next rows, up to `most`, for as long as they are all the same, and say nothing but the size of one part.
    ///
    /// Returns the first, and their count. A batch's last row is left to [`Rows::next`], which checks the sum.
    #[inline(always)]
    pub fn run(&self, batch: &Batch, table: &[u8], most: u64) -> Option<(Record, Stride, usize)> {
        let rows = table.get(self.table_used..)?;
        let mut fields = Fields(rows);
        if fields.array()? != [1 << FLAG_BITS] {
            return None;
        }
        let size = fields.number()?;
        let (row, data_left) = (&rows[..rows.len() - fields.0.len()], batch.data_size - self.data_used);
        let most = most.min(batch.end_index().saturating_sub(self.index + 1));
        if most == 0 || !(1..=data_left).contains(&size) {
            return None;
        }
        let count = if most == 1 { 1 } else { count_repeats(rows, row.len(), most.min(data_left / size) as usize) };
        let record = Record { index: self.index, time: self.time, position: self.position? };
        Some((record, Stride { size: size as usize, row_size: row.len() }, count))
    }

    /// Goes past so many rows of a run.
    #[inline(always)]
    pub fn pass(&mut self, stride: Stride, count: usize) {
        self.table_used += count * stride.row_size;
        self.data_used += (count * stride.size) as u64;
        self.index += count as u64;
        if let Some(position) = &mut self.position {
            position.number = position.number.wrapping_add(count as u64);
        }
    }
}

/// How often the first `size` bytes stand at the start, up to `most` times.
fn count_repeats(bytes: &[u8], size: usize, most: usize) -> usize {
    let bytes = &bytes[..bytes.len().min(size * most)];
    1 + bytes[size..].iter().zip(bytes).take_while(|(byte, earlier)| byte == earlier).count() / size
}

/// An entry of a segment's index: a message, and the offset of its batch.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub offset: u64,
    pub record: Record,
}

impl Entry {
    pub fn to_bytes(self) -> [u8; INDEX_ENTRY] {
        let Record { index, time, position } = self.record;
        let place = [self.offset, index, time].map(u64::to_le_bytes);
        sealed(&[place.as_flattened(), &position.to_bytes()])
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields::unsealed(bytes)?;
        let offset = fields.u64()?;
        Some(Self {
            offset,
            record: Record { index: fields.u64()?, time: fields.u64()?, position: fields.position()? },
        })
    }
}

/// An index that a reader keeps in a file of its own.
pub struct Bookmark(pub u64);

impl Bookmark {
    pub const SIZE: usize = 12;

    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        sealed(&[&self.0.to_le_bytes()])
    }

    pub fn parse(bytes: &[u8; Self::SIZE]) -> Option<Self> {
        Fields::unsealed(bytes)?.u64().map(Self)
    }
}

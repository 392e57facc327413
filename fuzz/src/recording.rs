//! The files of a recording. Whatever they hold, reading ends, goes forward, and makes up no bytes.
//!
//! The input is a byte of flags, and then two segments and the first one's index, each but the last behind its length.

use std::fs;

use crc_fast::crc32_iscsi as checksum;
use fmq::error::{ErrorKind, Result};
use fmq::message::{Message, heap_block, on_heap};
use fmq::stream::journal::{Folder, Found, Limits, Reader, Record, Start, Writer};

/// Each costs a pass over the file.
const MOST_MENDED_BATCHES: usize = 64;

pub fn check(input: &[u8]) {
    let Some((&flags, rest)) = input.split_first() else { return };
    let (mut first, rest) = take(rest);
    let (mut second, rest) = take(rest);
    let mut index = rest.to_vec();
    if flags & 1 != 0 {
        mend(&mut first);
        mend(&mut second);
        index.chunks_exact_mut(56).for_each(seal);
    }
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path());
    fs::write(folder.segment_path(0), &first).unwrap();
    fs::write(folder.segment_path(0).with_extension("fmqi"), index).unwrap();
    if !second.is_empty() {
        fs::write(folder.segment_path(u64::from(flags >> 1) + 1), &second).unwrap();
    }
    if let Err(error) = exercise(&folder, input.len(), second.is_empty()) {
        assert!(error.kind() == ErrorKind::Invalid && error.text().contains("version"), "{error}");
    }
}

fn exercise(folder: &Folder, size: usize, is_one_segment: bool) -> Result<()> {
    let mut reader = Reader::open(folder.clone())?;
    let all = read_on(&mut reader, size)?;
    let Record { index, time, position } =
        all.get(all.len() / 2).copied().unwrap_or(Record { index: 1, time: 1, position: Default::default() });
    for start in [Start::Index(index), Start::Time(time), Start::Position(position), Start::Number(1), Start::End] {
        reader.seek(start)?;
        read_on(&mut reader, size)?;
    }
    let mut writer = Writer::open(folder.clone(), Limits::default())?;
    writer.append(None, 0, &[Message::new(on_heap(b"x"))])?;
    writer.flush()?;
    reader.seek(Start::First)?;
    let after = read_on(&mut reader, size + 1)?;
    assert!(!is_one_segment || after.starts_with(&all), "a writer has cut off what could be read");
    Ok(())
}

fn read_on(reader: &mut Reader, mut bytes_left: usize) -> Result<Vec<Record>> {
    let (mut records, mut parts) = (Vec::<Record>::new(), Vec::new());
    loop {
        assert!(reader.run(u64::MAX).is_none_or(|run| (1..=bytes_left).contains(&run.bytes.len())));
        let found = reader.read(&mut parts, |payload, size| {
            bytes_left = bytes_left.checked_sub(size).expect("the messages are larger than the files");
            heap_block(size, 0).map(|block| *payload = block)
        })?;
        match found {
            Found::Message(record) => {
                assert!(records.last().is_none_or(|last| last.index < record.index) && !parts.is_empty());
                records.push(record);
            }
            Found::Damage(damage) => assert!(damage.to_string().contains("offset")),
            Found::End => return Ok(records),
        }
    }
}

fn take(input: &[u8]) -> (Vec<u8>, &[u8]) {
    let Some((length, rest)) = input.split_first_chunk() else { return (Vec::new(), &[]) };
    let (taken, rest) = rest.split_at(rest.len().min(u16::from_le_bytes(*length).into()));
    (taken.to_vec(), rest)
}

/// Makes the checksums right, by `docs/recording-format.md`, since the fuzzer would never get past them.
fn mend(segment: &mut [u8]) {
    segment.get_mut(..24).map(seal);
    let starts = (24..segment.len().saturating_sub(55)).filter(|&at| segment[at..].starts_with(b"\x89FMB"));
    for at in starts.take(MOST_MENDED_BATCHES).collect::<Vec<_>>().into_iter().rev() {
        let (header, body) = segment[at..].split_at_mut(56);
        let table_size = u32::from_le_bytes(header[40..44].try_into().unwrap()) as usize;
        let data_size = u64::from_le_bytes(header[32..40].try_into().unwrap()) as usize;
        let (table, data) = body.split_at(table_size.min(body.len()));
        header[8..16].copy_from_slice(&(at as u64).to_le_bytes());
        header[44..48].copy_from_slice(&checksum(table).to_le_bytes());
        header[48..52].copy_from_slice(&checksum(&data[..data_size.min(data.len())]).to_le_bytes());
        seal(header);
    }
}

fn seal(bytes: &mut [u8]) {
    let (fields, sum) = bytes.split_last_chunk_mut().unwrap();
    *sum = checksum(fields).to_le_bytes();
}

//! Seeded properties: what is written is read, from any place, and damage costs only what it touches.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::format::{self, Batch, SEGMENT_HEADER};
use super::*;
use crate::error::ErrorKind;
use crate::message::{Message, on_heap};

type Stored = (Record, Vec<Vec<u8>>);

#[derive(Clone, Debug)]
struct Input {
    sizes: Vec<usize>,
    stream: u64,
    delay: u64,
    flushes: bool,
    reopens: bool,
}

fn inputs() -> impl Strategy<Value = Vec<Input>> {
    let size = prop_oneof![4 => Just(0), 20 => 1..300usize, 3 => 300..9000usize, 1 => 60_000..400_000usize];
    let delay = prop_oneof![Just(0), 1..1_000_000u64];
    let chance = prop::bool::weighted;
    let input = (prop::collection::vec(size, 1..4), 1..3u64, delay, chance(0.3), chance(0.03));
    let input =
        input.prop_map(|(sizes, stream, delay, flushes, reopens)| Input { sizes, stream, delay, flushes, reopens });
    prop::collection::vec(input, 1..120)
}

fn limits() -> impl Strategy<Value = Limits> {
    prop_oneof![Just(4096), Just(300_000), Just(1 << 28)]
        .prop_map(|segment_size| Limits { segment_size, total_size: None })
}

fn parts_of(bytes: &[Vec<u8>]) -> Vec<Message> {
    bytes.iter().map(|part| Message::new(on_heap(part))).collect()
}

fn write(inputs: &[Input], limits: Limits) -> (TempDir, Folder, Vec<Stored>) {
    let scratch = TempDir::new().unwrap();
    let folder = Folder::new(scratch.path().join("journal"));
    let mut writer = Writer::open(folder.clone(), limits).unwrap();
    let (mut stored, mut time, mut numbers) = (Vec::new(), 1000, [0; 3]);
    for (index, input) in (0..).zip(inputs) {
        let position = Position { stream: input.stream, epoch: 7, number: numbers[input.stream as usize] };
        numbers[input.stream as usize] += 1;
        time += input.delay;
        let bytes: Vec<_> = (index..).zip(&input.sizes).map(|(fill, &size)| vec![fill as u8; size]).collect();
        writer.append(Some(position), time, &parts_of(&bytes)).unwrap();
        stored.push((Record { index, time, position }, bytes));
        if input.flushes || input.reopens {
            writer.flush().unwrap();
        }
        if input.reopens {
            drop(writer);
            writer = Writer::open(folder.clone(), limits).unwrap();
            assert_eq!((writer.last, writer.torn_tail()), (stored.last().map(|it| it.0), None));
        }
    }
    writer.flush().unwrap();
    (scratch, folder, stored)
}

fn read_on(reader: &mut Reader) -> (Vec<Stored>, Vec<Damage>) {
    let (mut stored, mut damage, mut parts) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        let found = reader.read(&mut parts, |payload, size| {
            assert!(size <= 400_000, "{size} bytes are asked for");
            *payload = on_heap(&vec![0; size]);
            Ok(())
        });
        match found.unwrap() {
            Found::Message(record) => {
                stored.push((record, parts.iter().map(|it| it.payload.bytes().to_vec()).collect()))
            }
            Found::Damage(found) => damage.push(*found),
            Found::End => return (stored, damage),
        }
    }
}

fn read_all(folder: &Folder) -> (Vec<Stored>, Vec<Damage>) {
    read_on(&mut Reader::open(folder.clone()).unwrap())
}

fn edit(path: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_is_read(inputs in inputs(), limits in limits()) {
        let (_scratch, folder, stored) = write(&inputs, limits);
        prop_assert!(read_all(&folder) == (stored, Vec::new()));
    }

    #[test]
    fn runs_hold_what_was_written(inputs in inputs(), limits in limits(), most in 2..20u64) {
        let stretch = |input: Input| {
            let rest = Input { delay: 0, flushes: false, reopens: false, ..input.clone() };
            [input].into_iter().chain(vec![rest; 9])
        };
        let inputs: Vec<_> = inputs.into_iter().take(30).flat_map(stretch).collect();
        let (_scratch, folder, stored) = write(&inputs, limits);
        let (mut reader, mut at, mut longest) = (Reader::open(folder).unwrap(), 0, 0);
        while at < stored.len() {
            let Some(Run { first, stride, bytes }) = reader.run(most) else {
                prop_assert_eq!(reader.check().unwrap(), Found::Message(stored[at].0));
                at += 1;
                continue;
            };
            let count = bytes.len() / stride.size;
            for (step, part) in (0..).zip(bytes.chunks(stride.size)) {
                let position = Position { number: first.position.number + step, ..first.position };
                let record = Record { index: first.index + step, position, ..first };
                prop_assert!(stored[at + step as usize] == (record, vec![part.to_vec()]));
            }
            reader.pass(stride, count.div_ceil(2));
            (at, longest) = (at + count.div_ceil(2), longest.max(count as u64));
        }
        prop_assert_eq!(reader.check().unwrap(), Found::End);
        let has_runs = limits.segment_size > 4096 && inputs.iter().any(|it| matches!(it.sizes[..], [1..300]));
        prop_assert!(longest <= most && (longest > 1 || !has_runs));
    }

    #[test]
    fn a_seek_finds_the_first_match_with_or_without_an_index(
        inputs in inputs(), limits in limits(), at: prop::sample::Index, index_length in 0..200usize,
    ) {
        let (_scratch, folder, stored) = write(&inputs, limits);
        let wanted = at.get(&stored).0;
        let first_of_time = stored.iter().position(|it| it.0.time == wanted.time).unwrap();
        for _ in 0..2 {
            let mut reader = Reader::open(folder.clone()).unwrap();
            prop_assert_eq!(reader.newest().unwrap(), stored.last().map(|it| it.0));
            for (start, first) in [
                (Start::Index(wanted.index), wanted.index as usize),
                (Start::End, stored.len()),
                (Start::Position(wanted.position), wanted.index as usize),
                (Start::Time(wanted.time), first_of_time),
                (Start::First, 0),
            ] {
                prop_assert!(reader.seek(start).unwrap());
                prop_assert!(read_on(&mut reader) == (stored[first..].to_vec(), Vec::new()), "{start:?}");
            }
            let unknown = Position { epoch: 8, ..wanted.position };
            prop_assert!(!reader.seek(Start::Position(unknown)).unwrap());
            for segment in folder.segments().unwrap() {
                edit(folder.index_path(segment), |bytes| bytes.truncate(index_length));
            }
        }
    }

    #[test]
    fn a_flipped_bit_is_reported_and_costs_one_batch(
        inputs in inputs(), limits in limits(), file: prop::sample::Index, at: prop::sample::Index, near_start: bool,
    ) {
        let (_scratch, folder, stored) = write(&inputs, limits);
        let (path, mut offset) = (folder.segment_path(*file.get(&folder.segments().unwrap())), 0);
        edit(path.clone(), |bytes| {
            offset = at.index(if near_start { bytes.len().min(120) } else { bytes.len() });
            bytes[offset] ^= 0x10;
        });
        let (read, damage) = read_all(&folder);
        prop_assert_eq!(damage.len(), 1);
        let Damage { kind, file, bytes, lost } = &damage[0];
        prop_assert!(*file == path && bytes.contains(&(offset as u64)), "{damage:?} at {offset}");
        let lost = lost.start..if *kind == DamageKind::TornTail { u64::MAX } else { lost.end };
        let (gone, kept): (Vec<_>, Vec<_>) = stored.into_iter().partition(|it| lost.contains(&it.0.index));
        prop_assert!(read == kept);
        prop_assert!(gone.iter().rev().skip(1).all(|it| !inputs[it.0.index as usize].flushes));
    }

    #[test]
    fn a_torn_tail_is_cut_off_under_a_reader(inputs in inputs(), limits in limits(), at: prop::sample::Index) {
        let (_scratch, folder, stored) = write(&inputs, limits);
        edit(folder.segment_path(*folder.segments().unwrap().last().unwrap()), |it| it.truncate(at.index(it.len())));
        let mut reader = Reader::open(folder.clone()).unwrap();
        let (read, damage) = read_on(&mut reader);
        prop_assert!(read.len() < stored.len() && stored.starts_with(&read));

        let mut writer = Writer::open(folder.clone(), limits).unwrap();
        prop_assert_eq!(writer.torn_tail(), damage.first());
        writer.append(None, 0, &parts_of(&[b"again".to_vec()])).unwrap();
        writer.flush().unwrap();
        let added = (writer.last.unwrap(), vec![b"again".to_vec()]);
        prop_assert_eq!(added.0.index, read.len() as u64);
        prop_assert_eq!(read_on(&mut reader), (vec![added.clone()], Vec::new()));
        prop_assert!(read_all(&folder) == ([read, vec![added]].concat(), Vec::new()));
    }

    #[test]
    fn a_bounded_journal_keeps_its_newest_messages(inputs in inputs()) {
        let total = 1_300_000;
        let (_scratch, folder, stored) = write(&inputs, Limits { total_size: Some(total), ..Limits::default() });
        let size: u64 = folder.segments().unwrap().into_iter().map(|segment| folder.size_of(segment)).sum();
        let (read, damage) = read_all(&folder);
        prop_assert!(size <= total && damage.is_empty() && !read.is_empty() && stored.ends_with(&read));
    }
}

#[test]
fn a_reader_that_is_overtaken_hears_what_it_missed() {
    let scratch = TempDir::new().unwrap();
    let folder = Folder::new(scratch.path());
    let mut writer = Writer::open(folder.clone(), Limits { total_size: Some(80_000), ..Limits::default() }).unwrap();
    let mut reader = Reader::open(folder).unwrap();
    let mut append = |count| (0..count).for_each(|_| writer.append(None, 0, &parts_of(&[vec![1; 6000]])).unwrap());
    append(1);
    assert_eq!(read_on(&mut reader).0.len(), 1);
    append(99);
    let (read, damage) = read_on(&mut reader);
    assert_eq!((damage.len(), damage[0].kind, damage[0].lost.clone()), (1, DamageKind::Missing, 1..read[0].0.index));
    assert_eq!(read.last().unwrap().0.index, 99);
}

#[test]
fn a_reader_follows_a_writer_on_another_thread() {
    let scratch = TempDir::new().unwrap();
    let folder = Folder::new(scratch.path());
    let mut writer = Writer::open(folder.clone(), Limits { segment_size: 400_000, total_size: None }).unwrap();
    let second = Writer::open(folder.clone(), Limits::default());
    assert_eq!(second.err().map(|cause| cause.kind()), Some(ErrorKind::AddressInUse));
    let (mut reader, mut count) = (Reader::open(folder).unwrap(), 0);
    let writing = std::thread::spawn(move || {
        for index in 0..1000 {
            writer.append(None, 0, &parts_of(&[vec![index as u8; index * 97]])).unwrap();
            writer.flush().unwrap();
        }
    });
    while count < 1000 {
        let (read, damage) = read_on(&mut reader);
        assert_eq!(damage, []);
        for (_, parts) in read {
            assert!(parts == [vec![count as u8; count * 97]]);
            count += 1;
        }
        reader.wait(crate::os::Deadline::Never, None).unwrap();
    }
    writing.join().unwrap();
}

#[test]
fn a_huge_length_allocates_nothing_and_a_later_version_is_refused() {
    let scratch = TempDir::new().unwrap();
    let (folder, mut table, size) = (Folder::new(scratch.path()), Vec::new(), 65 << 20);
    let record = Record { index: 0, time: 0, position: Position::default() };
    format::put_row(&mut table, None, &record, [size as usize].into_iter());
    let (table_size, table_checksum) = (table.len() as u32, format::checksum(&table));
    let offset = SEGMENT_HEADER as u64;
    let batch = Batch { count: 1, offset, data_size: size, table_size, table_checksum, ..Batch::default() };
    fs::write(folder.segment_path(0), [&format::segment_header(0)[..], &batch.to_bytes(), &table].concat()).unwrap();
    assert_eq!(read_all(&folder).1[0].kind, DamageKind::TornTail);
    folder.open_to_write(&folder.segment_path(0)).unwrap().set_len(batch.end()).unwrap();
    assert_eq!(read_all(&folder).1[0].kind, DamageKind::Corrupt);

    let header: [u8; SEGMENT_HEADER] = format::sealed(&[&format::segment_header(0)[..16], &2u32.to_le_bytes()]);
    fs::write(folder.segment_path(0), header).unwrap();
    assert!(Reader::open(folder.clone()).unwrap().check().unwrap_err().text().contains("version 2"));
    assert!(Writer::open(folder, Limits::default()).is_err_and(|cause| cause.text().contains("version 2")));
}

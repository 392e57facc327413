//! A recording that several streams share, as a history of one.

use std::ops::Range;

use tempfile::TempDir;

use super::*;
use crate::message::{heap_block, on_heap};
use crate::stream::journal::{Folder, Limits, Writer};

const QUIET: u64 = 1;
const BUSY: u64 = 2;
/// Of the busy stream's messages, in a stretch of the index.
const PER_STRETCH: u64 = 16;

struct Tape {
    scratch: TempDir,
    writer: Writer,
    recorded: Recorded,
}

fn at(stream: u64, epoch: u64, number: u64) -> Position {
    Position { stream, epoch, number }
}

fn from(position: Position) -> Wish {
    Wish { stream: Some(position.stream), origin: Origin::Position(position) }
}

/// The messages up to the end, each with its count of parts, and how many reads that took.
fn read_on(history: &mut Recorded) -> (Vec<(Position, usize)>, u64) {
    let (mut found, mut parts) = (Vec::new(), Vec::new());
    for reads in 1.. {
        match history.read(&mut parts, &mut |payload, size| heap_block(size, 0).map(|it| *payload = it)).unwrap() {
            Recall::Message(position) => found.push((position, parts.len())),
            Recall::End => return (found, reads),
            _ => {}
        }
    }
    unreachable!()
}

impl Tape {
    fn new(segment_size: u64) -> Self {
        let scratch = TempDir::new().unwrap();
        let writer = Writer::open(Folder::new(scratch.path()), Limits { segment_size, total_size: None }).unwrap();
        Self { recorded: Recorded::new(scratch.path()), scratch, writer }
    }

    fn add(&mut self, stream: u64, epoch: u64, numbers: Range<u64>) {
        let parts =
            [Message::new(on_heap(&vec![0; if stream == BUSY { (1 << 20) / PER_STRETCH as usize } else { 8 }]))];
        for number in numbers {
            self.writer.append(Some(at(stream, epoch, number)), 0, &parts).unwrap();
            self.writer.flush().unwrap();
        }
    }

    /// With a new cursor, as a server has for each probe.
    fn ask(&self, wish: Wish) -> (Vec<(Position, usize)>, u64) {
        let mut cursor = self.recorded.another();
        cursor.seek(wish);
        read_on(&mut cursor)
    }
}

#[test]
fn a_quiet_stream_is_searched_for_in_steps_by_the_index_and_only_once() {
    let mut tape = Tape::new(8 << 20);
    tape.add(QUIET, 7, 0..2);
    tape.add(BUSY, 7, 0..12 * PER_STRETCH);
    let (probe, unknown) = (from(at(QUIET, 7, 2)), from(at(9, 7, 0)));
    for wish in [probe, unknown] {
        let (found, reads) = tape.ask(wish);
        assert!(found.is_empty() && (2..4 * PER_STRETCH).contains(&reads), "{reads}");
        assert_eq!(tape.ask(wish), (vec![], 1));
    }
    for (turn, epoch, number) in [(0, 7, 2), (1, 8, 0)] {
        tape.add(BUSY, 8 + turn, 0..2 * PER_STRETCH + 3);
        tape.add(QUIET, epoch, number..number + 1);
    }
    assert_eq!(tape.ask(probe).0, [(at(QUIET, 7, 2), 1), (at(QUIET, 8, 0), 1)]);
    assert_eq!(tape.ask(Wish { origin: Origin::Start, ..probe }).0.len(), 4);
}

#[test]
fn what_a_search_has_passed_does_not_hold_for_a_new_recording() {
    let (mut tape, mut other) = (Tape::new(1 << 20), Tape::new(1 << 20));
    tape.add(BUSY, 7, 0..2);
    assert_eq!(tape.ask(from(at(QUIET, 7, 0))).0, []);
    other.add(QUIET, 7, 0..3);
    std::fs::remove_dir_all(tape.scratch.path()).unwrap();
    std::fs::rename(other.scratch.path(), tape.scratch.path()).unwrap();
    assert_eq!(tape.ask(from(at(QUIET, 7, 0))).0.len(), 3);
}

#[test]
fn a_number_is_in_the_newest_epoch_of_its_own_stream() {
    let (mut tape, wish) = (Tape::new(1 << 20), Wish { stream: Some(QUIET), origin: Origin::Number(2) });
    tape.add(BUSY, 7, 0..1);
    tape.recorded.seek(wish);
    assert_eq!(read_on(&mut tape.recorded).0, []);
    (7..9).for_each(|epoch| tape.add(QUIET, epoch, 0..3));
    tape.add(BUSY, 7, 1..2 * PER_STRETCH);
    let mut late = Recorded::new(tape.scratch.path());
    late.seek(wish);
    for cursor in [&mut tape.recorded, &mut late] {
        assert_eq!(read_on(cursor).0, [(at(QUIET, 8, 2), 1)]);
    }
}

#[test]
fn it_says_when_the_end_of_an_epoch_is_deleted() {
    let (mut tape, wish) = (Tape::new(4096), from(at(QUIET, 7, 1)));
    tape.add(QUIET, 7, 0..2);
    let mut cursors = [(); 2].map(|()| Recorded::new(tape.scratch.path()));
    for cursor in &mut cursors {
        cursor.seek(wish);
        assert_eq!(read_on(cursor).0.len(), 1);
    }
    cursors[0].park();
    tape.add(BUSY, 7, 0..1);
    tape.add(QUIET, 7, 2..3);
    tape.add(BUSY, 7, 1..3);
    tape.add(QUIET, 8, 0..1);
    assert_eq!(tape.ask(from(at(QUIET, 7, 3))).0, [(at(QUIET, 8, 0), 1)]);
    tape.writer.delete_below(5).unwrap();
    let expected = [(at(QUIET, 8, u64::MAX), 0), (at(QUIET, 8, 0), 1)];
    assert_eq!(tape.ask(wish).0, expected);
    cursors.iter_mut().for_each(|cursor| assert_eq!(read_on(cursor).0, expected));
}

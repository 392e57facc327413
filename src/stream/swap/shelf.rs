//! One journal of a swap, as the drainer sees it: what is read next, and how much of it has been delivered.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::outlet::{Outlet, Stall};
use super::staging::Staging;
use super::state::Shared;
use crate::error::{Context, Result};
use crate::logging::log;
use crate::message::Payload;
use crate::os::{Deadline, lock};
use crate::stream::journal::{Bookmark, Folder, Found, Limits, Reader, Start, Writer};
use crate::transport::Receipt;

/// Holds the index below which all has been delivered.
const DONE: &str = "done";
/// Starts the name of a folder of messages that were taken back from the transport. The highest number goes first.
const RETURNED: &str = "returned-";
/// The most messages between two receipts.
const MOST_IN_ROUND: u64 = 256;

pub struct Shelf {
    folder: Folder,
    reader: Option<Reader>,
    /// Has been read, but not handed to the transport.
    pub in_hand: Staging,
    /// The index of the next message to read.
    read: u64,
    /// Where reading goes on once the hand is empty, after damage.
    lost_below: u64,
    pub done: u64,
    done_file: File,
    /// Those that have been handed over, and are not done.
    rounds: VecDeque<Round>,
}

struct Round {
    /// The index after its last message.
    end: u64,
    bytes: u64,
    receipt: Receipt,
}

impl Shelf {
    /// Goes on where the last start left off.
    pub fn open(path: &Path, limits: Limits) -> Result<(Self, Writer)> {
        let (folder, done_path) = (Folder::private(path), path.join(DONE));
        let writer = Writer::open(folder.clone(), limits)?;
        let done_file = folder.open_to_write(&done_path).context(format_args!("write to {}", done_path.display()))?;
        let mut bytes = [0; Bookmark::SIZE];
        let noted = done_file.read_exact_at(&mut bytes, 0).ok().and_then(|()| Bookmark::parse(&bytes));
        let first = folder.segments()?.first().copied().unwrap_or(0);
        let done = noted.map_or(0, |Bookmark(index)| index).max(first).min(writer.next_index());
        let (in_hand, rounds) = Default::default();
        let mut shelf = Self { folder, reader: None, in_hand, read: done, lost_below: 0, done, done_file, rounds };
        shelf.note_done(done);
        Ok((shelf, writer))
    }

    /// The index below which the transport has been handed all.
    pub fn handed(&self) -> u64 {
        self.read - self.in_hand.amount().messages
    }

    /// Reads about so many bytes of the messages below `end`, unless some are in hand.
    pub fn fill_hand(&mut self, shared: &Shared, end: u64, bytes: u64) -> Result<()> {
        if !self.in_hand.is_empty() {
            return Ok(());
        }
        self.read = self.read.max(self.lost_below);
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => {
                let mut reader = Reader::open(self.folder.clone())?;
                reader.seek(Start::Index(self.read))?;
                self.reader.insert(reader)
            }
        };
        let (mut parts, end) = (Vec::new(), end.min(self.read + MOST_IN_ROUND));
        let allocate = |into: &mut Payload, size| shared.transport.allocate_into(into, size, 0, Deadline::Now);
        while self.read < end && self.in_hand.amount().cost < bytes {
            let (place, next) = match reader.read(&mut parts, allocate)? {
                Found::Message(record) => {
                    parts[0].position = Some(record.position);
                    self.in_hand.push(&mut parts);
                    self.read = record.index + 1;
                    continue;
                }
                Found::Damage(damage) => (damage.to_string(), damage.lost.end),
                Found::End => (format!("{} ends early", self.folder.path().display()), end),
            };
            let lost = next.saturating_sub(self.read);
            log!(Error, "{}: the swap has lost {lost} messages: {place}", shared.label);
            lock(&shared.state).lost += lost;
            self.lost_below = next;
            break;
        }
        Ok(())
    }

    /// A short cut past the hand, for small messages below `end`. Says whether the transport took any.
    pub fn hand_over_runs(&mut self, outlet: &mut Outlet, end: u64) -> bool {
        let is_next = self.in_hand.is_empty() && self.read >= self.lost_below;
        let Some(reader) = self.reader.as_mut().filter(|_| is_next) else { return false };
        let (first, before, end) = (self.read, outlet.bytes_sent(), end.min(self.read + MOST_IN_ROUND));
        while let Some(run) = reader.run(end.saturating_sub(self.read))
            && let sent @ 1.. = outlet.send_copies_on_credit(run.bytes, run.stride.size)
        {
            reader.pass(run.stride, sent);
            self.read += sent as u64;
        }
        self.end_round(outlet, before);
        self.read > first
    }

    /// Offers what is in hand.
    pub fn hand_over(&mut self, outlet: &mut Outlet) -> Result<Option<Stall>> {
        let before = outlet.bytes_sent();
        let stall = self.in_hand.pass_on(|parts| outlet.offer(parts));
        self.end_round(outlet, before);
        stall
    }

    /// Asks for a receipt for all that has been handed over since the outlet had sent so many bytes.
    fn end_round(&mut self, outlet: &mut Outlet, before: u64) {
        if self.handed() > self.rounds.back().map_or(self.done, |round| round.end) {
            let bytes = outlet.bytes_sent() - before;
            self.rounds.push_back(Round { end: self.handed(), bytes, receipt: outlet.socket.receipt() });
        }
    }

    /// Notes how far the transport has come. `end` is that of the journal.
    pub fn check_receipts(&mut self, shared: &Shared, end: u64) {
        let taken = self.rounds.iter().take_while(|round| (round.receipt)()).count();
        // The last bytes that the transport has taken may still be in its memory.
        let mut unwritten = if taken > 0 { (shared.gauge)().unwritten } else { 0 };
        let is_in_doubt = |round: &&Round| {
            let is_in_doubt = unwritten > 0;
            unwritten = unwritten.saturating_sub(round.bytes);
            is_in_doubt
        };
        let safe = taken - self.rounds.range(..taken).rev().take_while(is_in_doubt).count();
        let done = self.rounds.drain(..safe).next_back().map_or(self.done, |round| round.end);
        if done > self.done {
            self.note_done(done);
        }
        if done == end {
            // Its open file would keep the space of a deleted segment in use.
            self.reader = None;
        }
    }

    pub fn note_done(&mut self, index: u64) {
        self.done = index;
        // A failure only makes a later start repeat more.
        let _ = self.done_file.write_all_at(&Bookmark(index).to_bytes(), 0);
    }

    pub fn delete(&mut self, mut writer: Writer) -> Result<()> {
        self.reader = None;
        writer.delete_below(u64::MAX)?;
        let path = self.folder.path().join(DONE);
        fs::remove_file(&path).context(format_args!("delete {}", path.display()))?;
        writer.delete()
    }
}

/// The folders of returned messages in a swap, in the order of sending, and the name for one to go before them.
pub fn returned_folders(swap: &Path) -> Result<(Vec<PathBuf>, PathBuf)> {
    let names = fs::read_dir(swap).context(format_args!("list {}", swap.display()))?.flatten().map(|it| it.file_name());
    let mut numbers: Vec<u32> = names.filter_map(|name| name.to_str()?.strip_prefix(RETURNED)?.parse().ok()).collect();
    numbers.sort_unstable_by(|a, b| b.cmp(a));
    let path = |number: u64| swap.join(format!("{RETURNED}{number}"));
    let next = path(numbers.first().map_or(0, |&highest| u64::from(highest) + 1));
    Ok((numbers.into_iter().map(|number| path(number.into())).collect(), next))
}

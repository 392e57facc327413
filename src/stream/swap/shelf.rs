//! One journal of a swap, as the drainer sees it: what is read next, and how much of it has been delivered.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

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
    /// Each with the index below which it vouches for all.
    receipts: VecDeque<(u64, Receipt)>,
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
        let (in_hand, receipts) = Default::default();
        let mut shelf = Self { folder, reader: None, in_hand, read: done, lost_below: 0, done, done_file, receipts };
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

    /// The receipt is for all that has been handed over so far.
    pub fn await_receipt(&mut self, receipt: Receipt) {
        self.receipts.push_back((self.handed(), receipt));
    }

    /// Notes how far the transport has come. `end` is that of the journal.
    pub fn check_receipts(&mut self, end: u64) {
        let mut done = self.done;
        while let Some((index, _)) = self.receipts.front().filter(|(_, is_done)| is_done()) {
            done = *index;
            self.receipts.pop_front();
        }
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

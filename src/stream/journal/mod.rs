//! The journal: messages in a folder of checksummed files. Recordings and swap are both journals.
//!
//! One [`Writer`] appends, and any number of [`Reader`]s, in any process, may read meanwhile.
//! `docs/recording-format.md` specifies the files.

mod folder;
mod format;
mod growth;
mod index;
mod playback;
mod reader;
mod segment;
mod start;
#[cfg(test)]
mod tests;
mod write_behind;
mod writer;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

pub use folder::Folder;
pub use format::{Bookmark, VERSION};
pub use playback::Playback;
pub use reader::{Reader, Run};
pub use start::{Start, time_text};
pub use writer::{Limits, Writer};

use crate::message::Position;
use crate::text::named_enum;

/// What a journal knows about a message, apart from its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// Counts the journal's messages from 0, including those that have been deleted.
    pub index: u64,
    /// Nanoseconds since 1970 in UTC. It never falls within a journal.
    pub time: u64,
    pub position: Position,
}

/// What a read came upon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Message(Record),
    /// The next read goes on behind it.
    Damage(Box<Damage>),
    /// There is no more, for now.
    End,
}

named_enum! {
    pub enum DamageKind as "kind of damage" {
        TornTail = "torn tail",
        Corrupt = "corrupt",
        Missing = "missing",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub kind: DamageKind,
    pub file: PathBuf,
    /// Offsets in the file.
    pub bytes: Range<u64>,
    /// The indices of the messages that cannot be read. It is empty if none is known to be lost.
    pub lost: Range<u64>,
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, bytes: Range { start, end }, lost, .. } = self;
        write!(formatter, "{}, offset {start}: ", file.display())?;
        match self.kind {
            DamageKind::TornTail => write!(formatter, "a torn tail of {} bytes is cut off", end - start)?,
            DamageKind::Corrupt => write!(formatter, "{} bytes are corrupt", end - start)?,
            DamageKind::Missing => write!(formatter, "what comes before has been deleted")?,
        }
        if !lost.is_empty() {
            write!(formatter, "; the messages with the indices {} to {} are lost", lost.start, lost.end - 1)?;
        }
        Ok(())
    }
}

//! The frames between a child and its parent's service, apart from those of the history. `docs/trees.md` specifies them.

use crate::message::Position;
use crate::stream::history::{Tag, take_message};

const MAGIC: &[u8] = b"FMQT\x04";
/// Of the streams in a greeting.
const MOST_NAMED: usize = 1024;
/// Ahead of the greeting that a trunk sends for all its channels.
pub const WATCH_TAG: Tag = [0; 8];
/// Of that greeting.
pub const WATCH_ID: u64 = 0;

/// How far a child has got, under whichever parents.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The next position of each stream.
    pub next: Vec<Position>,
    /// It lacks what the history does not have, and only a mark can tell that this is not still on its way.
    pub wants_marks: bool,
    /// It subscribes to the relay that it greets, and awaits no reply from its history.
    pub is_idle_child: bool,
}

impl Progress {
    pub fn new(next: impl Iterator<Item = Position>, wants_marks: bool, is_idle_child: bool) -> Self {
        Self { next: next.take(MOST_NAMED).collect(), wants_marks, is_idle_child }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// "Are you well?"
    Greeting { id: u64, progress: Progress },
    /// The root's level is 1, and a relay that has no way up has 0. `ends` is the next position of each of its streams,
    /// with the number 0 for one that it has only heard of. The end of a stream's earlier epoch may come ahead of that.
    /// `relay` is random, and the same at each of its addresses.
    Standing { id: u64, level: u8, has_children: bool, relay: u64, ends: Vec<Position> },
    /// Whole messages of one producer, from the first that it has no receipt for, written as in a history's reply.
    Submission { first: Position, messages: &'a [u8] },
    /// The root has published that producer's messages below this one.
    Receipt { next: Position },
    /// The child is working through messages that it has, and so gets to no greeting. It has no answer.
    Backlog,
}

impl<'a> Frame<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let listing = |head: [u8; 3], words: &[u64], positions: &[Position]| {
            let positions: Vec<_> = positions.iter().map(|it| it.to_bytes()).collect();
            let words: Vec<_> = words.iter().map(|it| it.to_le_bytes()).collect();
            [MAGIC, &head, words.as_flattened(), positions.as_flattened()].concat()
        };
        match self {
            Self::Greeting { id, progress: it } => {
                listing([0, it.wants_marks.into(), it.is_idle_child.into()], &[*id], &it.next)
            }
            Self::Standing { id, level, has_children, relay, ends } => {
                listing([1, *level, (*has_children).into()], &[*id, *relay], ends)
            }
            Self::Submission { messages, .. } => [MAGIC, &[2, 0, 0], messages].concat(),
            Self::Receipt { next } => [MAGIC, &[3, 0, 0], &next.to_bytes()].concat(),
            Self::Backlog => listing([4, 0, 0], &[0], &[]),
        }
    }

    /// Whether the bytes are a frame of another version.
    pub fn is_foreign(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC[..MAGIC.len() - 1]) && !bytes.starts_with(MAGIC)
    }

    pub fn is_greeting(bytes: &[u8]) -> bool {
        matches!(bytes.strip_prefix(MAGIC), Some([0, ..]))
    }

    pub fn is_standing(bytes: &[u8]) -> bool {
        matches!(bytes.strip_prefix(MAGIC), Some([1, ..]))
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (&[kind, detail, flag], body) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let word = |bytes: &'a [u8]| bytes.split_first_chunk().map(|(it, rest)| (u64::from_le_bytes(*it), rest));
        let positions = |bytes: &'a [u8]| bytes.as_chunks().0.iter().map(Position::from_bytes);
        let (id, after_id) = word(body)?;
        Some(match kind {
            0 => Self::Greeting { id, progress: Progress::new(positions(after_id), detail != 0, flag != 0) },
            1 => {
                let (relay, ends) = word(after_id)?;
                Self::Standing { id, level: detail, has_children: flag != 0, relay, ends: positions(ends).collect() }
            }
            2 => {
                let mut rest = body;
                let first = take_message(&mut rest, drop)?;
                while !rest.is_empty() {
                    take_message(&mut rest, drop)?;
                }
                Self::Submission { first, messages: body }
            }
            3 => Self::Receipt { next: Position::from_bytes(body.try_into().ok()?) },
            4 => Self::Backlog,
            _ => return None,
        })
    }
}

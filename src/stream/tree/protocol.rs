//! The frames between a child and its parent's service, apart from those of the history. `docs/trees.md` specifies them.

use crate::message::Position;
use crate::stream::history::take_message;

const MAGIC: &[u8] = b"FMQT\x01";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// "Are you well?" It names the last message that the child has had from any parent.
    Greeting { id: u64, latest: Position },
    /// The root's level is 1, and a relay that has no way up has 0. `ends` is the next position of each of its streams.
    Standing { id: u64, level: u8, ends: Vec<Position> },
    /// Whole messages of one producer, from the first that it has no receipt for, written as in a history's reply.
    Submission { first: Position, messages: &'a [u8] },
    /// The root has published that producer's messages below this one.
    Receipt { next: Position },
}

impl<'a> Frame<'a> {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Greeting { id, latest } => [MAGIC, &[0, 0, 0], &id.to_le_bytes(), &latest.to_bytes()].concat(),
            Self::Standing { id, level, ends } => {
                let ends: Vec<_> = ends.iter().map(|end| end.to_bytes()).collect();
                [MAGIC, &[1, *level, 0], &id.to_le_bytes(), ends.as_flattened()].concat()
            }
            Self::Submission { messages, .. } => [MAGIC, &[2, 0, 0], messages].concat(),
            Self::Receipt { next } => [MAGIC, &[3, 0, 0], &next.to_bytes()].concat(),
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (&[kind, level, _], body) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (id, after_id) = body.split_first_chunk().map(|(id, rest)| (u64::from_le_bytes(*id), rest))?;
        Some(match kind {
            0 => Self::Greeting { id, latest: Position::from_bytes(after_id.try_into().ok()?) },
            1 => Self::Standing { id, level, ends: after_id.as_chunks().0.iter().map(Position::from_bytes).collect() },
            2 => {
                let mut rest = body;
                let first = take_message(&mut rest, drop)?;
                while !rest.is_empty() {
                    take_message(&mut rest, drop)?;
                }
                Self::Submission { first, messages: body }
            }
            3 => Self::Receipt { next: Position::from_bytes(body.try_into().ok()?) },
            _ => return None,
        })
    }
}

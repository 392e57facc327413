//! Places in a journal, and how people write them.

use std::str::FromStr;

use jiff::Timestamp;

use super::Record;
use crate::error::{Error, Result, error};
use crate::message::Position;

/// Where reading starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the oldest message that is left.
    First,
    /// After the newest message.
    End,
    Index(u64),
    /// At the first message of this time or later.
    Time(u64),
    /// At the first message of this stream and epoch with this number or a higher one, or else where the stream's next
    /// epoch begins.
    Position(Position),
    /// Such a position, in the stream and epoch of the newest message.
    Number(u64),
}

impl Start {
    /// Whether a reader that has skipped all before this message is there.
    pub(super) fn is_reached_by(self, Record { index, time, position }: &Record) -> bool {
        match self {
            Self::First | Self::End => true,
            Self::Number(wanted) => position.number >= wanted,
            Self::Index(wanted) => *index >= wanted,
            Self::Time(wanted) => *time >= wanted,
            Self::Position(wanted) => {
                position.stream == wanted.stream && (position.epoch != wanted.epoch || position.number >= wanted.number)
            }
        }
    }

    fn parse(text: &str) -> Option<Self> {
        Some(match text.split(':').collect::<Vec<_>>()[..] {
            ["start"] => Self::First,
            ["end"] => Self::End,
            [number] => Self::Number(number.parse().ok()?),
            ["index", index] => Self::Index(index.parse().ok()?),
            [stream, epoch, number] if stream.len() == 16 && !stream.contains('-') => Self::Position(Position {
                stream: u64::from_str_radix(stream, 16).ok()?,
                epoch: epoch.parse().ok()?,
                number: number.parse().ok()?,
            }),
            _ => Self::Time(text.parse::<Timestamp>().ok()?.as_nanosecond().clamp(0, u64::MAX.into()) as u64),
        })
    }
}

impl FromStr for Start {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.trim()).ok_or_else(|| {
            error!(
                Config,
                "{text:?} is no place in a recording; use start, end, a message's number, index:N, a position as \
                 `fmq inspect` prints it, or a time with its zone, such as 2025-06-01T14:30:00Z"
            )
        })
    }
}

/// A record's time, as [`Start`] reads it.
pub fn time_text(time: u64) -> String {
    Timestamp::from_nanosecond(time.into()).unwrap_or_default().to_string()
}

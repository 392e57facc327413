//! Where a subscriber gets the messages that it has missed: a recording in a folder, or whatever a server has.
//!
//! A [`Server`] answers for any [`History`], and a [`Client`] is the history at the other end.

mod client;
mod protocol;
mod recorded;
mod server;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt::{self, Display};
use std::os::fd::BorrowedFd;
use std::str::FromStr;

pub use client::Client;
pub use protocol::{Tag, is_empty_reply, put_message, read_message, take_message};
pub use recorded::Recorded;
pub use server::Server;
pub use wire::{Dealer, Wire};

use super::journal::Start;
use crate::error::{Error, Result, error};
use crate::message::{Message, Payload, Position};

/// Where a replay starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// With the oldest message that is left.
    Start,
    /// At this number in the newest epoch.
    Number(u64),
    /// There, or with the first message after it.
    Position(Position),
}

/// "Give me this stream from there."
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wish {
    /// `None` is every stream, or for a number the stream of the newest message.
    pub stream: Option<u64>,
    pub origin: Origin,
}

impl Wish {
    /// For a number, which only a history can place, that is any position of the stream.
    #[inline]
    pub fn covers(&self, position: Position) -> bool {
        self.stream.is_none_or(|stream| stream == position.stream)
            && !matches!(self.origin, Origin::Position(origin) if position < origin)
    }
}

/// What a read came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recall {
    /// With no parts, it has forgotten that message and all before it in its stream. The number may be one below 0.
    Message(Position),
    /// It has done a share of its search, and is to be called again.
    Busy,
    /// It waits for an answer, which makes its descriptor readable.
    Pending,
    /// It has no more, for now. A later read finds what was added.
    End,
}

/// Fills an empty payload with so many bytes, above 0.
pub type Allocate<'a> = &'a mut dyn FnMut(&mut Payload, usize) -> Result<()>;

/// A cursor over stored messages. Those of one stream come in rising order, and any may be missing. No call waits long.
pub trait History: Send {
    fn seek(&mut self, wish: Wish);
    /// Replaces `parts` with those of the next message. After an error it is asked again later, for the same message.
    fn read(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Recall>;
    /// A short cut, right after a message: fills an empty payload with the next, if that has one part and this position.
    ///
    /// Whatever it leaves, for any reason, `read` finds.
    fn read_due(&mut self, _due: &Position, _into: &mut Payload, _allocate: Allocate<'_>) -> bool {
        false
    }
    /// A server's short cut, right after a message: adds those that follow to a body, until that is about so long.
    ///
    /// Whatever it leaves, `read` finds.
    fn write_on(&mut self, _body: &mut Vec<u8>, _length: usize) {}
    /// It will not be read before the next seek, and can let go of what it holds.
    fn rest(&mut self);

    /// It will not be read for a while. It keeps its place, and can let go of all else.
    fn park(&mut self) {}

    /// For one that can be pending.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Makes the descriptor readable only for what comes from now on.
    fn arm(&mut self) -> Result<()> {
        Ok(())
    }
}

impl FromStr for Origin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(Start::First) => Ok(Self::Start),
            Ok(Start::Number(number)) => Ok(Self::Number(number)),
            Ok(Start::Position(position)) => Ok(Self::Position(position)),
            _ => Err(error!(
                Config,
                "{text:?} is not start, live, a message's number, or a position as STREAM:EPOCH:NUMBER"
            )),
        }
    }
}

impl Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => formatter.write_str("start"),
            Self::Number(number) => number.fmt(formatter),
            Self::Position(position) => position.fmt(formatter),
        }
    }
}

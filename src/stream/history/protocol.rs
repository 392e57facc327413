//! The bytes between a client and a server of a history. `docs/streams.md` specifies them.
//!
//! A request and its reply are one part each. Nothing in either is trusted.

use super::{Allocate, Origin, Wish};
use crate::error::Result;
use crate::message::{MAX_PARTS, Message, Position};

const REQUEST: &[u8] = b"FMQR\x01";
const REPLY: &[u8] = b"FMQA\x01";
const HEAD: usize = 16;
/// Ahead of the bytes of a message with one part.
pub const LONE_HEAD: usize = Position::SIZE + 16;

/// Clients that share a connection each put their own ahead of a request, as a part. It comes back ahead of the reply.
pub type Tag = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// A request with the id of the one before asks for what follows. A server that has forgotten goes by the wish.
    pub id: u64,
    pub wish: Wish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    More,
    End,
    /// The reply holds the cause, as text.
    Failed,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        let stream = self.wish.stream.unwrap_or(0);
        let (kind, position) = match self.wish.origin {
            Origin::Start => (0, Position { stream, epoch: 0, number: 0 }),
            Origin::Number(number) => (1, Position { stream, epoch: 0, number }),
            Origin::Position(position) => (2, position),
        };
        [REQUEST, &[kind, self.wish.stream.is_some().into(), 0], &self.id.to_le_bytes(), &position.to_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[kind, has_stream, _], mut rest) = bytes.strip_prefix(REQUEST)?.split_first_chunk()?;
        let (id, position) = (take_number(&mut rest)?, Position::from_bytes(rest.try_into().ok()?));
        let origin =
            *[Origin::Start, Origin::Number(position.number), Origin::Position(position)].get(usize::from(kind))?;
        Some(Self { id, wish: Wish { stream: (has_stream != 0 || kind == 2).then_some(position.stream), origin } })
    }
}

/// A reply that is being written.
pub struct Reply(pub Vec<u8>);

impl Reply {
    pub fn to(id: u64) -> Self {
        Self([REPLY, &[0; 3], &id.to_le_bytes()].concat())
    }

    pub fn is_empty(&self) -> bool {
        is_empty_reply(&self.0)
    }

    pub fn add(&mut self, position: Position, parts: &[Message]) {
        put_message(&mut self.0, position, parts);
    }

    pub fn finish(mut self, outcome: Outcome) -> Vec<u8> {
        self.0[REPLY.len()] = outcome as u8;
        self.0
    }
}

/// The id, the outcome and the body of a reply.
pub fn open_reply(bytes: &[u8]) -> Option<(u64, Outcome, &[u8])> {
    let (&[outcome, ..], mut rest) = bytes.strip_prefix(REPLY)?.split_first_chunk::<3>()?;
    let outcome = *[Outcome::More, Outcome::End, Outcome::Failed].get(usize::from(outcome))?;
    Some((take_number(&mut rest)?, outcome, rest))
}

pub fn is_empty_reply(bytes: &[u8]) -> bool {
    bytes.len() == HEAD
}

/// Adds a message to a body.
pub fn put_message(body: &mut Vec<u8>, position: Position, parts: &[Message]) {
    body.reserve(Position::SIZE + 8 + parts.iter().map(|part| 8 + part.payload.size()).sum::<usize>());
    body.extend_from_slice(&position.to_bytes());
    body.extend_from_slice(&(parts.len() as u64).to_le_bytes());
    for Message { payload, .. } in parts {
        body.extend_from_slice(&(payload.size() as u64).to_le_bytes());
        body.extend_from_slice(payload.bytes());
    }
}

#[inline(always)]
pub fn lone_head(position: Position, size: usize) -> [u8; LONE_HEAD] {
    let mut head = [0; LONE_HEAD];
    let words = [position.stream, position.epoch, position.number, 1, size as u64];
    head.chunks_exact_mut(8).zip(words).for_each(|(place, word)| place.copy_from_slice(&word.to_le_bytes()));
    head
}

/// The bytes of the first message of a body, if that has one part and this position.
#[inline(always)]
pub fn lone_part<'a>(mut body: &'a [u8], due: &Position) -> Option<&'a [u8]> {
    // Word by word: a wider read of the number that was just written would wait for all earlier stores.
    let is_due = [due.stream, due.epoch, due.number, 1].into_iter().all(|word| take_number(&mut body) == Some(word));
    let size = take_number(&mut body).filter(|_| is_due)?;
    body.get(..size.try_into().ok()?)
}

/// Like [`take_message`], and adds copies of the parts to `parts`.
pub fn read_message(body: &mut &[u8], parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Option<Position>> {
    let mut outcome = Ok(());
    let position = take_message(body, |bytes| {
        let mut part = Message::default();
        if outcome.is_ok() && !bytes.is_empty() {
            outcome = allocate(&mut part.payload, bytes.len()).map(|()| part.payload.fill(bytes));
        }
        parts.push(part);
    });
    outcome.map(|()| position)
}

/// Moves past the first message of a body, and shows each of its parts to `visit`.
pub fn take_message<'a>(body: &mut &'a [u8], mut visit: impl FnMut(&'a [u8])) -> Option<Position> {
    let position = Position::from_bytes(body.split_off(..Position::SIZE)?.try_into().ok()?);
    for _ in 0..take_number(body).filter(|&count| count <= MAX_PARTS as u64)? {
        let size = take_number(body)?.try_into().ok()?;
        visit(body.split_off(..size)?);
    }
    Some(position)
}

#[inline(always)]
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::message::on_heap;

    proptest! {
        #[test]
        fn a_request_comes_back_as_it_went(id: u64, stream: u64, epoch: u64, number: u64) {
            let position = Origin::Position(Position { stream, epoch, number });
            for (stream, origin) in [(None, Origin::Start), (Some(stream), Origin::Number(number)), (Some(stream), position)] {
                let request = Request { id, wish: Wish { stream, origin } };
                prop_assert_eq!(Request::decode(&request.encode()), Some(request));
            }
        }

        #[test]
        fn the_short_cuts_agree_with_the_long_way(stream: u64, epoch: u64, number: u64, bytes: Vec<u8>) {
            let (position, mut body, mut pair) = (Position { stream, epoch, number }, Vec::new(), Vec::new());
            let parts = [(); 2].map(|()| Message::new(on_heap(&bytes)));
            put_message(&mut body, position, &parts[..1]);
            put_message(&mut pair, position, &parts);
            prop_assert_eq!(&body, &[&lone_head(position, bytes.len())[..], &bytes].concat());
            prop_assert_eq!(lone_part(&body, &position), Some(&bytes[..]));
            prop_assert_eq!(lone_part(&body, &position.next()), None);
            prop_assert_eq!(lone_part(&pair, &position), None);
        }

        #[test]
        fn a_reply_is_read_whole_or_not_at_all(parts in prop::collection::vec(any::<Vec<u8>>(), 1..4), cut in 1..40usize) {
            let (mut reply, position) = (Reply::to(7), Position { stream: 1, epoch: 2, number: 3 });
            reply.add(position, &Vec::from_iter(parts.iter().map(|bytes| Message::new(on_heap(bytes)))));
            let bytes = reply.finish(Outcome::End);
            let (id, outcome, mut body) = open_reply(&bytes).unwrap();
            prop_assert_eq!(take_message(&mut &body[..body.len() - cut], drop), None);
            let mut found = Vec::new();
            prop_assert_eq!(take_message(&mut body, |part| found.push(part.to_vec())), Some(position));
            prop_assert_eq!((id, outcome, found, body.len()), (7, Outcome::End, parts, 0));
        }
    }
}

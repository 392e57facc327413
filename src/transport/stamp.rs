//! What goes ahead of each message of a sequenced socket: a frame on zeromq, and a record on shmem.
//!
//! `docs/streams.md` specifies it.

use crate::message::{Message, Position};

pub const SIZE: usize = 8 + Position::SIZE;
pub const VERSION: u8 = 1;
const MESSAGE: [u8; 8] = [b'F', b'M', b'Q', b'S', VERSION, 0, 0, 0];
const MARK: [u8; 8] = [b'F', b'M', b'Q', b'S', VERSION, 1, 0, 0];

pub type Stamp = [u8; SIZE];

#[inline(always)]
pub fn of_message(parts: &[Message]) -> Stamp {
    join(MESSAGE, parts.first().and_then(|part| part.position).unwrap_or_default())
}

pub fn of_mark(next: Position) -> Stamp {
    join(MARK, next)
}

#[inline(always)]
fn join(head: [u8; 8], position: Position) -> Stamp {
    let mut stamp = [0; SIZE];
    stamp[..8].copy_from_slice(&head);
    stamp[8..].copy_from_slice(&position.to_bytes());
    stamp
}

/// The position, and whether it is that of a mark. A mark stands alone, and a message has `more`.
#[inline(always)]
pub fn read(bytes: &[u8], more: bool) -> Option<(Position, bool)> {
    let (head, position) = bytes.split_first_chunk()?;
    (*head == if more { MESSAGE } else { MARK }).then_some((Position::from_bytes(position.try_into().ok()?), !more))
}

/// Why two ends cannot be linked, if only one is sequenced.
pub fn mismatch(is_own_sequenced: bool, is_peer_sequenced: bool) -> Option<&'static str> {
    match (is_own_sequenced, is_peer_sequenced) {
        (true, false) => Some("it is not sequenced, and this end is; give both the channel property sequence=on"),
        (false, true) => Some("it is sequenced, and this end is not; give both the channel property sequence=on"),
        _ => None,
    }
}

pub const ONE_PEER: &str = "a sequenced push has one receiver, since workers that share its messages would each see gaps; \
                            use pub, or sequence=ids";

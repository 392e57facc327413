//! Which peer a frame came from.
//!
//! libzmq tells only the descriptor. So a link that has ended keeps its descriptor's number until the socket has read
//! all that it brought.

use std::collections::BTreeMap;

use crate::transport::zeromq::frame::Frame;
use crate::transport::zeromq::watch::Links;

#[derive(Default)]
pub struct Sources {
    /// The connection of the last frame, and its peer.
    last: (usize, u32),
    /// Each with a frame that keeps its key from being used again.
    known: BTreeMap<usize, (u32, Frame)>,
    /// Peers whose links had ended before the socket's last look for input.
    departed: Vec<u32>,
}

impl Sources {
    #[inline(always)]
    pub fn of(&mut self, frame: &mut Frame, links: &Links) -> u32 {
        match frame.connection() {
            0 => frame.sender,
            connection if connection == self.last.0 => self.last.1,
            _ => self.look_up(frame, links),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, frame: &mut Frame, links: &Links) -> u32 {
        let connection = frame.connection();
        let (peer, _) = self.known.entry(connection).or_insert_with(|| {
            let (descriptor, keeper) = frame.take_connection();
            (links.peer_at(descriptor), keeper)
        });
        self.last = (connection, *peer);
        *peer
    }

    /// A peer has come or gone. It goes before a look for input.
    pub fn note_change(&mut self, links: &Links) {
        (self.departed, self.last) = (links.departed(), (0, 0));
        self.known.clear();
    }

    /// The socket has no input left.
    #[inline]
    pub fn note_silence(&mut self, links: &Links) {
        if !self.departed.is_empty() {
            links.forget(&std::mem::take(&mut self.departed));
        }
    }
}

//! Which peer a frame came from.
//!
//! libzmq tells only the descriptor. So a link that has ended keeps its descriptor's number until the socket has read
//! all that it brought.

use std::collections::BTreeMap;

use crate::transport::zeromq::frame::{Connection, Frame};
use crate::transport::zeromq::watch::Links;

#[derive(Default)]
pub struct Sources {
    /// The connections that frames have come by, each with its peer.
    known: Vec<(Connection, u32)>,
    /// Where in `known` each connection is, and where the last frame's was.
    places: BTreeMap<usize, usize>,
    last: usize,
    /// Peers whose links had ended before the socket's last look for input.
    departed: Vec<u32>,
}

impl Sources {
    /// The frame then no longer refers to its link, and may outlive it.
    #[inline(always)]
    pub fn of(&mut self, frame: &mut Frame, links: &Links) -> u32 {
        if let Some((connection, peer)) = self.known.get_mut(self.last)
            && connection.absorb(frame)
        {
            frame.sender = *peer;
        } else if frame.connection() != 0 {
            frame.sender = self.look_up(frame, links);
        }
        frame.sender
    }

    #[inline(never)]
    fn look_up(&mut self, frame: &mut Frame, links: &Links) -> u32 {
        self.last = *self.places.entry(frame.connection()).or_insert_with(|| {
            let (descriptor, connection) = frame.take_connection();
            self.known.push((connection, links.peer_at(descriptor)));
            self.known.len() - 1
        });
        let (connection, peer) = &mut self.known[self.last];
        connection.absorb(frame);
        *peer
    }

    /// A peer has come or gone. It goes before a look for input.
    pub fn note_change(&mut self, links: &Links) {
        *self = Self { departed: links.departed(), ..Self::default() };
    }

    /// The socket has no input left.
    #[inline]
    pub fn note_silence(&mut self, links: &Links) {
        if !self.departed.is_empty() {
            links.forget(&std::mem::take(&mut self.departed));
        }
    }
}

//! What happens to a socket, kept for a host that wants to know: who its peers are, and a bounded queue of notices.
//!
//! Any thread posts and reads. No code of the host runs here.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::message::Position;
use crate::os::{Latch, lock};
use crate::text::named_enum;

/// Of notices, and of the names of peers that have left.
const MOST_KEPT: usize = 1024;

named_enum! {
    pub enum NoticeKind as "kind of notice" {
        Joined = "joined",
        Left = "left",
        Gap = "gap",
        Restart = "restart",
        Replaying = "replaying",
        Live = "live",
        Overflow = "overflow",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice {
    pub kind: NoticeKind,
    /// The one that joined or left.
    pub peer: u32,
    /// Where a gap, a new epoch, a replay or the live stream begins.
    pub position: Position,
    /// The messages in a gap, or the notices that an overflow has dropped.
    pub count: u64,
}

impl Notice {
    pub fn at(kind: NoticeKind, position: Position) -> Self {
        Self { kind, peer: 0, position, count: 0 }
    }
}

#[derive(Default)]
pub struct Bulletin(Mutex<Board>);

#[derive(Default)]
struct Board {
    peers: BTreeMap<u32, String>,
    departed: VecDeque<(u32, String)>,
    notices: VecDeque<Notice>,
    overflow: u64,
    /// Raised while there is a notice. It is made for the first reader who waits.
    latch: Option<Arc<Latch>>,
    /// Raised when a peer joins or leaves, and lowered by its owner.
    alarm: Option<Arc<Latch>>,
}

impl Bulletin {
    pub fn join(&self, peer: u32, name: String) {
        let mut board = lock(&self.0);
        board.peers.insert(peer, name);
        board.alarm.iter().for_each(|alarm| alarm.raise());
        drop(board);
        self.post(Notice { peer, ..Notice::at(NoticeKind::Joined, Position::default()) });
    }

    pub fn leave(&self, peer: u32) {
        let mut board = lock(&self.0);
        let Some(name) = board.peers.remove(&peer) else { return };
        if board.departed.len() == MOST_KEPT {
            board.departed.pop_front();
        }
        board.departed.push_back((peer, name));
        board.alarm.iter().for_each(|alarm| alarm.raise());
        drop(board);
        self.post(Notice { peer, ..Notice::at(NoticeKind::Left, Position::default()) });
    }

    pub fn post(&self, notice: Notice) {
        let mut board = lock(&self.0);
        if board.notices.len() == MOST_KEPT {
            board.notices.pop_front();
            board.overflow += 1;
        }
        board.notices.push_back(notice);
        board.latch.iter().for_each(|latch| latch.raise());
    }

    /// The oldest notice.
    pub fn take(&self) -> Option<Notice> {
        let mut board = lock(&self.0);
        let notice = match std::mem::take(&mut board.overflow) {
            0 => board.notices.pop_front(),
            count => Some(Notice { count, ..Notice::at(NoticeKind::Overflow, Position::default()) }),
        };
        board.latch.iter().filter(|_| board.notices.is_empty()).for_each(|latch| latch.lower());
        notice
    }

    /// Raised while [`Bulletin::take`] has something.
    pub fn latch(&self) -> Result<Arc<Latch>> {
        let mut board = lock(&self.0);
        let latch = board.latch.clone().map_or_else(|| Latch::new().map(Arc::new), Ok)?;
        if !board.notices.is_empty() {
            latch.raise();
        }
        Ok(board.latch.insert(latch).clone())
    }

    /// A new latch that is raised whenever a peer has joined or left. The socket's own descriptor may tell of that too early.
    pub fn alarm(&self) -> Result<Arc<Latch>> {
        let alarm = Arc::new(Latch::new()?);
        Ok(lock(&self.0).alarm.insert(alarm).clone())
    }

    /// The ids of the peers that are there, in rising order.
    pub fn peers(&self) -> Vec<u32> {
        lock(&self.0).peers.keys().copied().collect()
    }

    /// `others` are in rising order.
    pub fn has_peer_besides(&self, others: &[u32]) -> bool {
        lock(&self.0).peers.keys().any(|peer| others.binary_search(peer).is_err())
    }

    /// Of a peer that is there, or has left lately.
    pub fn name_of(&self, peer: u32) -> Option<String> {
        let board = lock(&self.0);
        board.peers.get(&peer).or_else(|| Some(&board.departed.iter().rfind(|(id, _)| *id == peer)?.1)).cloned()
    }
}

//! A receiver that reads ahead of what it commits, so that its death loses nothing: see [`Custody`].

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::ShmemSocket;
use super::peer::{self, Peer};
use super::peers::Peers;
use crate::error::Result;
use crate::message::{self, Message, Position};
use crate::transport::Custody;
use crate::transport::shmem::layout::{LINKS, LinkSide};
use crate::transport::shmem::record::{self, Part, Reader, Records};
use crate::transport::shmem::session::Member;

#[derive(Default)]
pub struct Holding {
    /// By the serial numbers of the links.
    cursors: HashMap<u32, Cursor>,
    /// The link of each held message, oldest first, and how many came before it in that link.
    held: VecDeque<(u32, u32)>,
    released: u64,
    turn: usize,
    /// Then the messages bring positions of their own.
    is_sequenced: bool,
}

/// At the first message of a link that has not been copied.
struct Cursor {
    records: Records,
    position: Position,
}

impl Cursor {
    /// The link keeps what names its messages, so that each holder gives a message the same position.
    fn new(sender: &LinkSide, reader: &Reader) -> Self {
        sender.begin_holding();
        let position = Position {
            stream: Position::stream_named(&sender.identity.get()),
            epoch: sender.held_since.load(Relaxed),
            number: widen(sender.released.load(Relaxed), reader.read()),
        };
        Self { records: reader.records.clone(), position }
    }

    /// Negative if a reset of the session has moved the reader past it.
    fn lead(&self, reader: &Reader) -> i32 {
        (self.position.number as u32).wrapping_sub(reader.read()) as i32
    }

    fn copy_message(&mut self, member: &Member, source: u32, inbox: &mut VecDeque<Message>) -> Result<()> {
        let (mut records, mut more) = (self.records.clone(), true);
        while more {
            let part;
            (part, more) = record::read(&mut records);
            let bytes = match part {
                Part::Bytes(bytes) => bytes,
                Part::Block { reference, offset, size } => {
                    let base = member.base_of(reference.space()).inspect_err(|_| inbox.clear())?;
                    // SAFETY: the link holds the block until this reader commits the message.
                    unsafe { std::slice::from_raw_parts(base.add(offset as usize), size) }
                }
            };
            let position = Some(self.position);
            inbox.push_back(Message { more, source, position, ..Message::new(message::on_heap(bytes)) });
        }
        *self = Self { records, position: self.position.next() };
        Ok(())
    }
}

/// The first count from `earlier` on that ends in these 32 bits.
fn widen(earlier: u64, count: u32) -> u64 {
    earlier + u64::from(count.wrapping_sub(earlier as u32))
}

fn sender_of<'a>(member: &'a Member, port: u32, peer: &Peer) -> &'a LinkSide {
    member.side(peer.link, usize::from(member.control.at(&LINKS, peer.link).port(0) == Some(port)))
}

impl Holding {
    /// Copies the next message into the empty inbox, if there is one.
    pub fn fetch(&mut self, peers: &mut Peers, inbox: &mut VecDeque<Message>) -> Result<()> {
        if self.cursors.len() > peers.list.len() {
            self.cursors.retain(|&serial, _| peers.find(serial).is_some());
        }
        let (member, count) = (&*peers.shmem.allocator.member, peers.list.len());
        let adopted: Vec<_> = (0..count).filter(|&at| peers.list[at].goes_first).collect();
        for at in adopted.into_iter().chain((1..=count).map(|step| (self.turn + step) % count)) {
            let peer = &mut peers.list[at];
            let (sender, unread) = (sender_of(member, peers.id.index, peer), peer.look_for_input());
            let Some(reader) = peer.reader.as_ref().filter(|_| unread > 0) else { continue };
            let cursor = self.cursors.entry(peer.serial).or_insert_with(|| Cursor::new(sender, reader));
            if cursor.lead(reader) < 0 {
                *cursor = Cursor::new(sender, reader);
            }
            if (cursor.lead(reader) as u32) < unread {
                let number = cursor.position.number as u32;
                let mut copying = Cursor { records: cursor.records.clone(), position: cursor.position };
                if self.is_sequenced {
                    copying.position = peer::read_stamp(&mut copying.records).0;
                }
                copying.copy_message(member, peer.serial, inbox)?;
                *cursor = Cursor { records: copying.records, position: cursor.position.next() };
                self.held.push_back((peer.serial, number));
                self.turn = at;
                break;
            }
        }
        Ok(())
    }

    fn release_oldest(&mut self, peers: &mut Peers) -> Result<()> {
        let (serial, number) = self.held[0];
        let is_there = |&at: &usize| peers.list[at].reader.as_ref().is_some_and(|reader| reader.read() == number);
        if let Some(at) = peers.find(serial).filter(is_there) {
            let peer = &mut peers.list[at];
            peer.look_for_input();
            peer.take::<false>(&peers.shmem.allocator, &mut Message::default(), &mut VecDeque::new())?;
            let released = &sender_of(&peers.shmem.allocator.member, peers.id.index, peer).released;
            released.store(widen(released.load(Relaxed), number), Relaxed);
            if peer.is_ending && peer.known_input() == 0 {
                peers.invalidate();
            }
        }
        self.held.pop_front();
        self.released += 1;
        Ok(())
    }
}

impl Custody for ShmemSocket {
    fn hold(&mut self) {
        if self.holding.is_some() {
            self.inbox.clear();
        }
        self.peers.port().holds.store(true, SeqCst);
        let member = self.peers.member();
        member.links_of(self.peers.id.index).for_each(|(index, _, side)| member.side(index, 1 - side).begin_holding());
        let holding = Holding { is_sequenced: self.is_sequenced, ..Holding::default() };
        (self.holding, self.receives_plainly) = (Some(Box::new(holding)), false);
    }

    fn mark(&self) -> u64 {
        // A look at the socket may have copied a message that the user has yet to receive.
        let fetched = self.holding.as_ref().map_or(0, |holding| holding.released + holding.held.len() as u64);
        fetched.saturating_sub(u64::from(!self.inbox.is_empty()))
    }

    fn release(&mut self, mark: u64) -> Result<()> {
        self.keep_up_patiently()?;
        while let Some(holding) = self.holding.as_mut().filter(|it| it.released < mark && !it.held.is_empty()) {
            holding.release_oldest(&mut self.peers)?;
        }
        Ok(())
    }

    fn copy_unclaimed(&mut self) -> Result<VecDeque<Message>> {
        let (member, mut parts) = (self.peers.member(), VecDeque::new());
        let locked = member.lock()?;
        let mut orphans: Vec<_> = locked.links_of(self.peers.id.index).collect();
        orphans.retain(|(_, link, side)| link.has_lane[*side].load(Relaxed) && link.port(1 - side).is_none());
        orphans.sort_by_key(|(_, link, _)| link.serial.load(Relaxed));
        for (index, _, side) in orphans {
            let mut reader = record::ring(&member.control, index, side).reader();
            let count = reader.look();
            let mut cursor = Cursor { records: reader.records, position: Position::default() };
            for _ in 0..count {
                if self.is_sequenced {
                    cursor.position = peer::read_stamp(&mut cursor.records).0;
                }
                cursor.copy_message(member, 0, &mut parts)?;
            }
        }
        Ok(parts)
    }

    fn recall(&mut self) -> Result<()> {
        self.peers.member().lock().map(|locked| locked.recall(self.peers.id.index))
    }
}

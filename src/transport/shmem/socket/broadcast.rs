//! Publishers and `xsub`: one message to many peers, and ZeroMQ's subscription messages.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;

use super::peer::{self, Peer};
use super::peers::Peers;
use crate::error::{Result, bail};
use crate::message::{self, Message, Payload, Position};
use crate::transport::SocketType;
use crate::transport::shmem::memory::block;
use crate::transport::shmem::record;
use crate::transport::shmem::session::Member;
use crate::transport::stamp;

const SUBSCRIBE: u8 = 1;
const CANCEL: u8 = 0;

/// How often each topic is subscribed to: by peers at a publisher, and by the user at an `xsub`.
#[derive(Default)]
pub struct Topics {
    counts: BTreeMap<Vec<u8>, usize>,
    /// The serial numbers of the links that have been welcomed, in order.
    welcomed: Vec<u32>,
    /// At a publisher: the bytes that a subscriber may have queued while none is stalled.
    pub byte_limit: u64,
}

impl Topics {
    /// Says whether this was the first subscription, or the last cancellation.
    fn apply(&mut self, command: u8, topic: &[u8]) -> bool {
        let count = self.counts.entry(topic.to_vec()).or_default();
        let before = *count;
        *count = if command == SUBSCRIBE { before + 1 } else { before.saturating_sub(1) };
        let after = *count;
        if after == 0 {
            self.counts.remove(topic);
        }
        (before == 0) != (after == 0)
    }

    /// Deals with the peers that came and went. What an `xpub` is to receive goes to `inbox`.
    pub fn follow(&mut self, peers: &mut Peers, inbox: &mut VecDeque<Message>) -> Result<()> {
        let own_type = peers.spec.socket_type;
        for topic in peers.departed.drain(..).flat_map(|peer| peer.topics) {
            self.note(own_type, CANCEL, &topic, inbox);
        }
        self.byte_limit = peers.shmem.allocator.capacity() / (4 * peers.member().publishers().count().max(1) as u64);
        self.welcomed.retain(|&serial| peers.find(serial).is_some());
        let member = &peers.shmem.allocator.member;
        for peer in peers.list.iter_mut().filter(|peer| peer.writer.is_some()) {
            let Err(place) = self.welcomed.binary_search(&peer.serial) else { continue };
            if peer.remote_type == Some(SocketType::Sub) {
                // As in FairMQ, a sub socket takes everything.
                peer.topics.insert(Vec::new());
                self.note(own_type, SUBSCRIBE, &[], inbox);
            }
            for topic in self.counts.keys().filter(|_| own_type == SocketType::XSub) {
                let command = [&[SUBSCRIBE], &topic[..]].concat();
                if let Some(mut outgoing) = peer.begin(member, record::words_for_bytes(command.len()) as usize)? {
                    outgoing.put_bytes(&command, false);
                    outgoing.commit();
                }
            }
            // Only now, so that a failure is tried again. A publisher ignores a subscription that it has already.
            self.welcomed.insert(place, peer.serial);
        }
        Ok(())
    }

    fn note(&mut self, own_type: SocketType, command: u8, topic: &[u8], inbox: &mut VecDeque<Message>) {
        if self.apply(command, topic) && own_type == SocketType::XPub {
            inbox.push_back(Message::new(message::on_heap(&[&[command], topic].concat())));
        }
    }

    /// At a publisher: reads what its `xsub` peers have sent.
    pub fn read_subscriptions(&mut self, peers: &mut Peers, inbox: &mut VecDeque<Message>) -> Result<()> {
        let own_type = peers.spec.socket_type;
        for peer in &mut peers.list {
            while peer.known_input() > 0 || peer.look_for_input() > 0 {
                let (mut first, mut rest) = (Message::default(), VecDeque::new());
                peer.take::<false>(&peers.shmem.allocator, &mut first, &mut rest)?;
                match first.payload.bytes() {
                    [command @ (SUBSCRIBE | CANCEL), topic @ ..] if !first.more => {
                        let topics = &mut peer.topics;
                        let is_news =
                            if *command == SUBSCRIBE { topics.insert(topic.to_vec()) } else { topics.remove(topic) };
                        if is_news {
                            self.note(own_type, *command, topic, inbox);
                        }
                    }
                    _ if own_type == SocketType::XPub => inbox.extend([first].into_iter().chain(rest)),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// At an `xsub`: remembers a subscription, for the publishers that come later. Says whether to pass it on.
    pub fn remember(&mut self, parts: &[Message]) -> Result<bool> {
        let [Message { payload, .. }] = parts else { return Ok(true) };
        match payload.bytes() {
            [SUBSCRIBE, ..] if payload.size() > record::MAX_BYTES => {
                bail!(Limit, "a subscription of {} bytes is over the limit of {}", payload.size(), record::MAX_BYTES)
            }
            [command @ (SUBSCRIBE | CANCEL), topic @ ..] => Ok(self.apply(*command, topic)),
            _ => Ok(true),
        }
    }

    /// Undoes `remember`, for a message that could not be passed on.
    pub fn take_back(&mut self, parts: &[Message]) {
        if let [Message { payload, .. }] = parts
            && let [command @ (SUBSCRIBE | CANCEL), topic @ ..] = payload.bytes()
        {
            self.apply(if *command == SUBSCRIBE { CANCEL } else { SUBSCRIBE }, topic);
        }
    }
}

/// Gives the message to each peer that wants it and has room, and empties it. The others miss it, as in ZeroMQ.
pub fn broadcast(peers: &mut Peers, byte_limit: u64, parts: &mut [Message], copies: &mut Vec<Payload>) -> Result<()> {
    let stamp = peers.spec.sequencing.map(|_| stamp::of_message(parts));
    let bytes =
        parts.iter().map(|part| part.payload.size() as u64).sum::<u64>() + stamp.map_or(0, |it| it.len() as u64);
    // Running subscribers share their blocks, but each stalled one may pin others. So each halves the limit, down to an
    // equal share, and together they pin at most three times the full limit.
    let stalled = peers.list.iter().filter(|peer| peer.is_stalled).count().min(63);
    let byte_limit = (byte_limit >> stalled).max(byte_limit / peers.list.len().max(1) as u64);
    let (member, words) = (&*peers.shmem.allocator.member, peer::words_for(parts) + peer::STAMP_WORDS);
    let is_publisher = peers.spec.socket_type.is_publisher();
    let (mut due, mut missed) = (0, 0);
    // All that can fail comes before the first write, or else a second try would repeat the message for some.
    for peer in &mut peers.list {
        let wants = |topic: &Vec<u8>| topic.is_empty() || parts[0].payload.bytes().starts_with(topic);
        peer.is_due = false;
        if is_publisher && !peer.topics.iter().any(wants) {
            continue;
        }
        peer.is_stalled = is_publisher && !(peer.has_room() && has_room_for_bytes(peer, bytes, byte_limit));
        peer.is_due = !peer.is_stalled && peer.begin(member, words)?.is_some();
        if peer.is_due { due += 1 } else { missed += 1 }
    }
    (1..due).try_for_each(|_| share_blocks(member, parts, copies)).inspect_err(|_| copies.clear())?;
    let mut copies = copies.drain(..);
    for peer in peers.list.iter_mut().filter(|peer| peer.is_due) {
        peer.bytes_written += bytes;
        let mut outgoing = peer.resume(member).expect("the message was begun");
        stamp.iter().for_each(|stamp| outgoing.put_bytes(stamp, true));
        if copies.as_slice().is_empty() {
            outgoing.finish(parts);
            break;
        }
        for (index, (part, mut copy)) in parts.iter().zip(&mut copies).enumerate() {
            let more = index + 1 < parts.len();
            if copy.has_backing() {
                outgoing.put(&mut copy, more)
            } else {
                outgoing.put_bytes(part.payload.bytes(), more)
            }
        }
        outgoing.commit();
    }
    if missed > 0 {
        peers.port().dropped.fetch_add(missed, Relaxed);
    }
    parts.iter_mut().for_each(|part| part.payload = Payload::EMPTY);
    Ok(())
}

/// Marks go to each subscriber that has read everything, so they never fill a queue. The last ones go to all.
pub fn send_marks(peers: &mut Peers, next: &[Position], is_last: bool) -> Result<()> {
    let is_due = |peer: &&mut Peer| peer.writer.as_ref().is_some_and(|writer| is_last || writer.unread() == 0);
    for peer in peers.list.iter_mut().filter(is_due) {
        for &position in next {
            let Some(mut outgoing) = peer.begin_regardless(&peers.shmem.allocator.member, peer::STAMP_WORDS)? else {
                break;
            };
            outgoing.put_bytes(&stamp::of_mark(position), false);
            outgoing.commit();
            peer.bytes_written += stamp::SIZE as u64;
        }
    }
    Ok(())
}

/// One more reference to each part, or an empty payload for a part whose bytes travel in the ring.
fn share_blocks(member: &Member, parts: &[Message], copies: &mut Vec<Payload>) -> Result<()> {
    for Message { payload, .. } in parts {
        let share = |reference| block::share(member, reference, || member.lock_to_send());
        copies.push(match peer::reference_to_pass(member, payload).map(share).transpose()? {
            // SAFETY: the new reference is this member's, to the block that has those bytes.
            Some(copy) => unsafe { block::payload(member, copy, payload.address(), payload.size()) },
            None => Payload::EMPTY,
        });
    }
    Ok(())
}

fn has_room_for_bytes(peer: &mut Peer, bytes: u64, limit: u64) -> bool {
    let fits =
        |peer: &Peer| peer.bytes_written == peer.bytes_read || peer.bytes_written - peer.bytes_read + bytes <= limit;
    fits(peer) || {
        peer.bytes_read = peer.writer.as_ref().map_or(0, |writer| writer.bytes_read());
        fits(peer)
    }
}

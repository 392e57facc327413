//! `req`, `rep` and `router`, with ZeroMQ's envelopes, so that they mix with `dealer` as they do there.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;

use super::peer;
use super::peers::Peers;
use crate::error::{Result, bail};
use crate::logging::log;
use crate::message::Message;
use crate::transport::Sent;

/// Whose turn it is on a `req` or a `rep`, and who a router's peers are.
#[derive(Default)]
pub struct Routing {
    /// The link of the request that awaits its reply.
    pub open_request: Option<u32>,
    /// At a `rep`: the parts in front of the request, up to the empty one.
    envelope: Vec<Message>,
    links_by_identity: HashMap<Vec<u8>, u32>,
    dropped: u64,
}

impl Routing {
    /// At a router. A peer whose identity is taken gets one made up, in ZeroMQ's form.
    pub fn follow(&mut self, peers: &mut Peers) {
        self.links_by_identity.clear();
        for peer in peers.list.iter_mut().filter(|peer| peer.writer.is_some()) {
            if peer.identity.is_empty() || self.links_by_identity.contains_key(&peer.identity) {
                peer.identity = [&[0], &peer.serial.to_be_bytes()[..]].concat();
            }
            self.links_by_identity.insert(peer.identity.clone(), peer.serial);
        }
    }

    pub fn send_request(&mut self, peers: &mut Peers, parts: &mut [Message]) -> Result<Sent> {
        if self.open_request.is_some() {
            bail!(State, "a req channel must receive the reply before it sends again");
        }
        self.open_request = peers.send_in_turn(1 + peer::words_for(parts), |mut outgoing| {
            outgoing.put_bytes(&[], true);
            outgoing.finish(parts);
        })?;
        Ok(if self.open_request.is_some() { Sent::Yes } else { Sent::Blocked })
    }

    pub fn send_reply(&mut self, peers: &mut Peers, parts: &mut [Message]) -> Result<()> {
        let Some(link) = self.open_request else {
            bail!(State, "a rep channel must receive a request before it sends")
        };
        let mut envelope = std::mem::take(&mut self.envelope);
        let outcome = self.send_to(peers, Some(link), &mut envelope, parts);
        if outcome.is_ok() {
            envelope.clear();
            self.open_request = None;
        }
        self.envelope = envelope;
        outcome
    }

    pub fn send_routed(&mut self, peers: &mut Peers, parts: &mut [Message]) -> Result<()> {
        let [identity, body @ ..] = parts else { return Ok(()) };
        if body.is_empty() {
            bail!(Invalid, "a router sends a peer's identity as the first part, and at least one part after it");
        }
        self.send_to(peers, self.links_by_identity.get(identity.payload.bytes()).copied(), &mut [], body)?;
        drop(identity.payload.take());
        Ok(())
    }

    /// As in ZeroMQ, one peer that is gone or full must not stop a server, so its message is dropped.
    fn send_to(
        &mut self,
        peers: &mut Peers,
        link: Option<u32>,
        envelope: &mut [Message],
        parts: &mut [Message],
    ) -> Result<()> {
        let words = peer::words_for(envelope) + peer::words_for(parts);
        if let Some(at) = link.and_then(|link| peers.find(link))
            && let Some(mut outgoing) = peers.list[at].begin(&peers.shmem.allocator.member, words)?
        {
            envelope.iter_mut().for_each(|part| outgoing.put(&mut part.payload, true));
            outgoing.finish(parts);
            return Ok(());
        }
        parts.iter_mut().for_each(|part| drop(part.payload.take()));
        self.dropped += 1;
        peers.port().dropped.fetch_add(1, Relaxed);
        if self.dropped.is_power_of_two() {
            log!(
                Warn,
                "{}: {} messages so far were dropped: their peer is unknown, gone or full",
                peers.spec.label,
                self.dropped
            );
        }
        Ok(())
    }

    /// Puts the reply in the inbox, if it has come. Anything else is discarded.
    pub fn fetch_reply(&mut self, peers: &mut Peers, inbox: &mut VecDeque<Message>) -> Result<()> {
        while let Some(at) = peers.next_with_input() {
            let mut delimiter = Message::default();
            peers.take(at, &mut delimiter, inbox)?;
            if self.open_request == Some(peers.list[at].serial) && delimiter.payload.size() == 0 && delimiter.more {
                self.open_request = None;
                break;
            }
            inbox.clear();
        }
        Ok(())
    }

    /// Puts the next request in the inbox, and keeps its envelope.
    pub fn fetch_request(&mut self, peers: &mut Peers, inbox: &mut VecDeque<Message>) -> Result<()> {
        while let Some(at) = peers.next_with_input() {
            let mut first = Message::default();
            peers.take(at, &mut first, inbox)?;
            inbox.push_front(first);
            if let Some(delimiter) = inbox.iter().position(|part| part.payload.size() == 0 && part.more) {
                self.envelope.extend(inbox.drain(..=delimiter));
                self.open_request = Some(peers.list[at].serial);
                break;
            }
            inbox.clear();
        }
        Ok(())
    }
}

/// Puts the next message in a router's inbox, behind its sender's identity.
pub fn fetch_routed(peers: &mut Peers, inbox: &mut VecDeque<Message>) -> Result<()> {
    if let Some(at) = peers.next_with_input() {
        let mut first = Message::default();
        peers.take(at, &mut first, inbox)?;
        inbox.push_front(first);
        let mut identity = Message { more: true, source: peers.list[at].serial, ..Message::default() };
        peers.shmem.allocator.copy_into(&mut identity.payload, &peers.list[at].identity);
        inbox.push_front(identity);
    }
    Ok(())
}

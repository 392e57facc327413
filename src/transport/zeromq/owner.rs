//! One socket's side of its tcp:// and ipc:// links: which peers it admits, and how many it has.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use super::greeting::Peer;
use super::link::{Link, Stage};
use crate::logging::Throttle;
use crate::transport::{Bulletin, Sequencing, SocketSpec, SocketType, stamp};

/// A host that does not receive keeps no more descriptors than this for the sake of its messages' sources.
const MOST_DEPARTED: usize = 16;

/// It is never 0.
pub fn new_peer_id() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1
}

pub struct Owner {
    label: String,
    pub socket_type: SocketType,
    peer_timeout: Duration,
    sequencing: Option<Sequencing>,
    bulletin: Arc<Bulletin>,
    news: Arc<AtomicBool>,
    /// Links that have ended, and whose messages may be unread: see `socket/sources.rs`.
    pub departed: VecDeque<(RawFd, Link)>,
    pub links: HashSet<RawFd>,
    greeted: Vec<RawFd>,
    held: Vec<RawFd>,
    up: usize,
    /// The identities of a router's or a rep's peers, each of which can be there only once.
    identities: HashMap<RawFd, Vec<u8>>,
    taken_identities: HashSet<Vec<u8>>,
    /// The link that a bound pair has accepted. Its place stays taken until its last message has been received.
    partner: Option<RawFd>,
    pub has_sent: bool,
    pub discards_input: bool,
    pub has_discarded: bool,
    /// The socket has logged its own losses.
    pub is_closed: bool,
    complaints: Throttle,
}

impl Owner {
    pub fn new(spec: &SocketSpec, peer_timeout: Duration, news: &Arc<AtomicBool>) -> Self {
        Self {
            label: spec.label.clone(),
            socket_type: spec.socket_type,
            peer_timeout,
            sequencing: spec.sequencing,
            bulletin: spec.bulletin.clone(),
            departed: VecDeque::new(),
            news: news.clone(),
            links: HashSet::new(),
            greeted: Vec::new(),
            held: Vec::new(),
            up: 0,
            identities: HashMap::new(),
            taken_identities: HashSet::new(),
            partner: None,
            has_sent: false,
            discards_input: false,
            has_discarded: false,
            is_closed: false,
            complaints: Throttle::default(),
        }
    }

    /// The next peer of a pair counts while it is held, since only a transfer can let it in.
    pub fn peers(&self, links: &HashMap<RawFd, Link>) -> usize {
        // Nothing reads a held link, so its end goes unnoticed.
        let waiting = self.held.iter().filter(|held| links.get(held).is_some_and(|link| !link.has_hung_up()));
        self.up + if self.socket_type == SocketType::Pair { waiting.count() } else { 0 }
    }

    /// Moves an opening link to its next stage, and returns what is wrong, for the log.
    ///
    /// libzmq would finish the handshake with a peer whose place is taken, and then drop all that it sends.
    pub fn admit(&mut self, descriptor: RawFd, link: &mut Link, peer: Peer) -> Option<String> {
        let has_one_peer = self.socket_type == SocketType::Pair || self.sequencing.is_some_and(|it| it.has_one_peer);
        let objection = link.objection(&peer).or_else(|| peer.objection(self.socket_type, self.sequencing));
        let (stage, objection) = match (objection, self.socket_type, peer) {
            (Some(objection), ..) => (Stage::Refused, Some(objection)),
            (_, SocketType::Pair, _) if link.is_accepted && self.partner.is_some() => {
                (Stage::Held, (self.up > 0).then(|| "a pair has one peer, so it waits for the first to leave".into()))
            }
            (_, SocketType::Push, _) if self.partner.is_some() => (Stage::Held, Some(stamp::ONE_PEER.into())),
            _ if has_one_peer && link.is_accepted => {
                self.partner = Some(descriptor);
                (Stage::Greeted, None)
            }
            (_, SocketType::Router | SocketType::Rep, Peer::Zmtp3(_, identity, ..)) if !identity.is_empty() => {
                if self.taken_identities.insert(identity.clone()) {
                    self.identities.insert(descriptor, identity);
                    (Stage::Greeted, None)
                } else {
                    let identity = identity.escape_ascii();
                    (Stage::Held, Some(format!("it waits for another peer with the identity \"{identity}\" to leave")))
                }
            }
            _ => (Stage::Greeted, None),
        };
        link.enter(stage);
        match stage {
            Stage::Greeted => self.greeted.push(descriptor),
            Stage::Held => self.held.push(descriptor),
            _ => {}
        }
        let objection = objection.filter(|objection| self.complaints.allows(objection))?;
        Some(format!("{}: no link with {}: {objection}", self.label, link.peer_name()))
    }

    /// Takes over a link that the monitor has named.
    pub fn adopt(&mut self, descriptor: RawFd, links: &mut HashMap<RawFd, Link>) {
        self.links.insert(descriptor);
        links.entry(descriptor).and_modify(|link| link.expect_answers(self.peer_timeout));
        if links[&descriptor].stage() == Stage::Greeted {
            self.greeted.push(descriptor);
            self.count_greeted(links);
        }
    }

    /// The event for a finished handshake does not name its link, so it stands for all that were greeted.
    pub fn count_greeted(&mut self, links: &mut HashMap<RawFd, Link>) {
        for descriptor in self.greeted.drain(..) {
            links.entry(descriptor).and_modify(|link| {
                link.enter(Stage::Up);
                link.peer = new_peer_id();
                self.bulletin.join(link.peer, link.describe());
            });
            self.up += 1;
        }
        self.news.store(true, Ordering::Release);
    }

    /// What the log says of a link whose peer was taken for dead.
    pub fn obituary(&self, link: &Link) -> Option<String> {
        let (label, peer, seconds) = (&self.label, link.peer_name(), self.peer_timeout.as_secs());
        let loss = if self.socket_type.can_receive() { "; whatever it was still sending is lost" } else { "" };
        (link.is_up() && !self.is_closed).then(|| {
            format!(
                "{label}: {peer} is taken for dead: its host has not answered for {seconds} s (--peer-timeout){loss}"
            )
        })
    }

    /// Forgets a link that has left `links`, and returns what was lost with it, for the log.
    pub fn part(&mut self, descriptor: RawFd, link: Link, links: &mut HashMap<RawFd, Link>) -> Option<String> {
        self.links.remove(&descriptor);
        self.greeted.retain(|&other| other != descriptor);
        self.held.retain(|&other| other != descriptor);
        self.up -= usize::from(link.is_up());
        self.bulletin.leave(link.peer);
        self.news.store(true, Ordering::Release);
        if let Some(identity) = self.identities.remove(&descriptor) {
            self.taken_identities.remove(&identity);
            self.release_held(links);
        }
        if self.partner == Some(descriptor) && !(link.is_up() && self.socket_type.can_receive()) {
            self.vacate(links);
        }
        let is_answerable = link.is_up() && self.has_sent && !self.is_closed && !self.socket_type.is_publisher();
        let loss = (is_answerable && (link.was_reset || link.has_bytes_in_flight())).then(|| {
            format!("{}: {} left, and the messages on their way to it are lost", self.label, link.peer_name())
        });
        if link.is_up() && link.has_ended && self.socket_type.can_receive() && !self.is_closed {
            link.end_in_place();
            self.departed.push_back((descriptor, link));
            self.departed.drain(..self.departed.len().saturating_sub(MOST_DEPARTED));
        }
        loss
    }

    pub fn has_partner_left(&self, links: &HashMap<RawFd, Link>) -> bool {
        let is_alive = |link: &Link| matches!(link.stage(), Stage::Greeted | Stage::Up) && !link.has_ended;
        self.partner.is_some_and(|partner| !(self.links.contains(&partner) && is_alive(&links[&partner])))
    }

    /// Frees the place of a pair's peer, if that has left.
    pub fn vacate(&mut self, links: &mut HashMap<RawFd, Link>) {
        if self.has_partner_left(links) {
            self.partner = None;
            self.release_held(links);
        }
    }

    fn release_held(&mut self, links: &mut HashMap<RawFd, Link>) {
        for descriptor in self.held.drain(..) {
            links.entry(descriptor).and_modify(|link| link.enter(Stage::Opening));
        }
    }
}

//! `inproc://` addresses, for which libzmq neither checks socket types, nor counts peers, nor reconnects.
//!
//! libzmq sees each name as several endpoints. Each connecting type has its own, so that only matching types meet. Each
//! successive peer of a pair has its own too, where it queues its messages until the one before is done with.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use super::context::Context;
use super::ffi::RawSocket;
use super::greeting::Peer;
use crate::logging::log;
use crate::os::lock;
use crate::transport::{Bulletin, Events, Sequencing, SocketSpec, SocketType, stamp};

/// How long a pair gives libzmq's reaper to take away a peer that has closed.
const PARTING_TIME: Duration = Duration::from_millis(10);

/// Who uses which name in one context.
pub type Directory = HashMap<String, Entry>;

#[derive(Default)]
pub struct Entry {
    bound: Option<Arc<Member>>,
    connected: BTreeMap<usize, Arc<Member>>,
    /// Counts the departures after which the other end has to attach again.
    generation: u64,
}

/// What other sockets know of one.
struct Member {
    id: u32,
    sequencing: Option<Sequencing>,
    bulletin: Arc<Bulletin>,
    label: String,
    socket_type: SocketType,
    peers: AtomicUsize,
    news: Arc<AtomicBool>,
}

struct Attachment {
    name: String,
    is_bound: bool,
    is_sequenced: bool,
    generation: u64,
}

/// The inproc side of one socket.
pub struct Inproc {
    context: Arc<Context>,
    member: Arc<Member>,
    attachments: Vec<Attachment>,
}

impl Inproc {
    pub fn new(context: &Arc<Context>, id: u32, spec: &SocketSpec, news: &Arc<AtomicBool>) -> Self {
        let (label, socket_type) = (spec.label.clone(), spec.socket_type);
        let (sequencing, bulletin) =
            (spec.sequencing.map(|it| Sequencing { trusts_peers: false, ..it }), spec.bulletin.clone());
        let member =
            Arc::new(Member { id, sequencing, bulletin, label, socket_type, peers: 0.into(), news: news.clone() });
        Self { context: context.clone(), member, attachments: Vec::new() }
    }

    pub fn has_peers(&self) -> bool {
        self.member.peers.load(Ordering::Acquire) > 0
    }

    pub fn peer_counter(&self) -> impl Fn() -> usize + use<> {
        let member = self.member.clone();
        move || member.peers.load(Ordering::Acquire)
    }

    pub fn attach(&mut self, raw: &RawSocket, name: &str, is_bound: bool) -> io::Result<()> {
        let mut directory = lock(&self.context.directory);
        let entry = directory.entry(name.into()).or_default();
        if is_bound && entry.bound.is_some() {
            return Err(io::Error::from_raw_os_error(libc::EADDRINUSE));
        }
        if !is_bound && entry.connected.contains_key(&self.key()) {
            return Ok(());
        }
        let binder = if is_bound { Some(&self.member) } else { entry.bound.as_ref() };
        if binder.and_then(|it| it.sequencing).is_some_and(|it| it.has_one_peer)
            && entry.connected.len() > usize::from(is_bound)
        {
            return Err(io::Error::other(stamp::ONE_PEER));
        }
        let is_sequenced = self.member.sequencing.is_some();
        let attachment = Attachment { name: name.into(), is_bound, is_sequenced, generation: entry.generation };
        attachment.open(raw, self.member.socket_type)?;
        self.attachments.push(attachment);
        let mismatches: Vec<String> = if is_bound {
            entry.bound = Some(self.member.clone());
            entry.connected.values().filter_map(|connected| meet(name, &self.member, connected)).collect()
        } else {
            entry.connected.insert(self.key(), self.member.clone());
            entry.bound.iter().filter_map(|bound| meet(name, bound, &self.member)).collect()
        };
        drop(directory);
        mismatches.iter().for_each(|text| log!(Error, "{text}"));
        Ok(())
    }

    /// Attaches again wherever the other end has left.
    pub fn rejoin(&mut self, raw: &RawSocket) -> io::Result<()> {
        let socket_type = self.member.socket_type;
        for attachment in &mut self.attachments {
            let latest = lock(&self.context.directory)[&attachment.name].generation;
            if attachment.generation == latest {
                continue;
            }
            if socket_type == SocketType::Pair && !has_parted(raw)? {
                self.member.news.store(true, Ordering::Relaxed);
                continue;
            }
            // The reaper may not have ended the old link yet. One that brings input is left to run dry.
            if attachment.is_bound || !socket_type.can_receive() {
                attachment.close(raw, socket_type);
            }
            // A bound pair goes through its waiting peers one by one.
            attachment.generation = if attachment.is_bound { attachment.generation + 1 } else { latest };
            self.member.news.fetch_or(attachment.generation != latest, Ordering::Relaxed);
            attachment.open(raw, socket_type)?;
        }
        Ok(())
    }

    /// Frees the names and tells the peers, which closing would do only later, on another thread.
    pub fn leave(&mut self, raw: &RawSocket, is_leaving: impl Fn(&str) -> bool) {
        let (key, socket_type) = (self.key(), self.member.socket_type);
        let mut directory = lock(&self.context.directory);
        for attachment in self.attachments.extract_if(.., |it| is_leaving(&it.name)) {
            attachment.close(raw, socket_type);
            let Some(entry) = directory.get_mut(&attachment.name) else { continue };
            if attachment.is_bound {
                entry.bound = None;
                entry.generation += 1;
                entry.connected.values().for_each(|connected| _ = part(&self.member, connected));
            } else {
                entry.connected.remove(&key);
                let had_peer = entry.bound.as_ref().is_some_and(|bound| part(bound, &self.member));
                entry.generation +=
                    u64::from(had_peer && socket_type == SocketType::Pair && entry.connected.is_empty());
            }
            if entry.bound.is_none() && entry.connected.is_empty() {
                directory.remove(&attachment.name);
            }
        }
    }

    fn key(&self) -> usize {
        Arc::as_ptr(&self.member).addr()
    }
}

impl Attachment {
    fn endpoints(&self, own: SocketType) -> impl Iterator<Item = String> {
        let is_served =
            move |&connecting: &SocketType| if self.is_bound { own.matches(connecting) } else { own == connecting };
        let types = (0..).map_while(SocketType::from_index).filter(is_served);
        types.map(|connecting| format!("inproc://{connecting}/{}/{}/{}", self.is_sequenced, self.generation, self.name))
    }

    fn open(&self, raw: &RawSocket, own: SocketType) -> io::Result<()> {
        self.endpoints(own).try_for_each(|it| if self.is_bound { raw.bind(&it) } else { raw.connect(&it) })
    }

    fn close(&self, raw: &RawSocket, own: SocketType) {
        self.endpoints(own).for_each(|endpoint| raw.detach(&endpoint));
    }
}

/// A pair turns a new peer away until all from the old one has been received, and the reaper has answered.
fn has_parted(raw: &RawSocket) -> io::Result<bool> {
    // One round to hear that the peer has closed, and one to hear the answer.
    for _ in 0..2 {
        if raw.events()?.contains(Events::INPUT) {
            return Ok(false);
        }
        std::thread::sleep(PARTING_TIME);
    }
    Ok(!raw.events()?.contains(Events::INPUT))
}

/// Counts two sockets as peers, or else returns the mismatch, for the log.
fn meet(name: &str, bound: &Member, connected: &Member) -> Option<String> {
    if let Some(objection) = objection(bound, connected) {
        return Some(format!("{}: no link with {} at inproc://{name}: {objection}", connected.label, bound.label));
    }
    for (member, peer) in [(bound, connected), (connected, bound)] {
        member.bulletin.join(peer.id, peer.label.clone());
        member.news.store(true, Ordering::Release);
        member.peers.fetch_add(1, Ordering::Release);
    }
    None
}

fn objection(bound: &Member, connected: &Member) -> Option<String> {
    Peer::Zmtp3(bound.socket_type, Vec::new(), Vec::new(), bound.sequencing.is_some())
        .objection(connected.socket_type, connected.sequencing)
}

/// Says whether the two were peers.
fn part(bound: &Member, connected: &Member) -> bool {
    let were_peers = objection(bound, connected).is_none();
    for (member, peer) in [(bound, connected), (connected, bound)] {
        member.bulletin.leave(peer.id);
        member.news.store(true, Ordering::Release);
        member.peers.fetch_sub(were_peers.into(), Ordering::Release);
    }
    were_peers
}

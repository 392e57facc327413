//! `inproc://` addresses, for which libzmq neither checks socket types, nor counts peers, nor reconnects.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::greeting::Peer;
use crate::transport::SocketType;

/// The inproc side of one socket.
pub struct Member {
    label: String,
    socket_type: SocketType,
    peers: AtomicUsize,
    is_orphaned: AtomicBool,
}

impl Member {
    pub fn new(label: &str, socket_type: SocketType) -> Arc<Self> {
        Arc::new(Self { label: label.into(), socket_type, peers: 0.into(), is_orphaned: false.into() })
    }

    pub fn peers(&self) -> usize {
        self.peers.load(Ordering::Relaxed)
    }

    /// A socket that it was connected to has closed: see [`Directory::take_orphaned`].
    #[inline(always)]
    pub fn is_orphaned(&self) -> bool {
        self.is_orphaned.load(Ordering::Relaxed)
    }

    /// Each type connects to an endpoint of its own, so that only matching types ever meet.
    pub fn endpoint_to_connect(&self, name: &str) -> String {
        endpoint(self.socket_type, name)
    }

    pub fn endpoints_to_bind(&self, name: &str) -> impl Iterator<Item = String> {
        let peers = (0..).map_while(SocketType::from_index).filter(|&peer| self.socket_type.matches(peer));
        peers.map(move |peer| endpoint(peer, name))
    }

    fn key(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self).addr()
    }
}

fn endpoint(connecting: SocketType, name: &str) -> String {
    format!("inproc://{connecting}/{name}")
}

/// Who uses which name in one context.
#[derive(Default)]
pub struct Directory(HashMap<String, Entry>);

#[derive(Default)]
struct Entry {
    bound: Option<Arc<Member>>,
    connections: BTreeMap<usize, Connection>,
}

struct Connection {
    member: Arc<Member>,
    /// Its socket has to connect again.
    is_broken: bool,
}

impl Directory {
    pub fn is_bound(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|entry| entry.bound.is_some())
    }

    /// Returns the mismatches, for the log.
    pub fn bind(&mut self, name: &str, member: &Arc<Member>) -> Vec<String> {
        let entry = self.0.entry(name.into()).or_default();
        entry.bound = Some(member.clone());
        entry.connections.values().filter_map(|connection| meet(name, member, &connection.member)).collect()
    }

    /// Returns the mismatch, for the log.
    pub fn connect(&mut self, name: &str, member: &Arc<Member>) -> Option<String> {
        let entry = self.0.entry(name.into()).or_default();
        let earlier = entry.connections.insert(member.key(), Connection { member: member.clone(), is_broken: false });
        meet(name, entry.bound.as_ref().filter(|_| earlier.is_none())?, member)
    }

    /// Ends a socket's use of a name, and says whether it was bound there.
    pub fn leave(&mut self, name: &str, member: &Arc<Member>) -> bool {
        let Some(entry) = self.0.get_mut(name) else { return false };
        if let (Some(_), Some(bound)) = (entry.connections.remove(&member.key()), &entry.bound) {
            part(bound, member);
        }
        let was_bound = entry.bound.take_if(|bound| Arc::ptr_eq(bound, member)).is_some();
        for connection in entry.connections.values_mut().take_while(|_| was_bound) {
            if part(member, &connection.member) {
                connection.is_broken = true;
                connection.member.is_orphaned.store(true, Ordering::Relaxed);
            }
        }
        if entry.bound.is_none() && entry.connections.is_empty() {
            self.0.remove(name);
        }
        was_bound
    }

    /// Which of a socket's names it has to connect to again.
    pub fn take_orphaned<'a>(&mut self, names: &'a [String], member: &Arc<Member>) -> Vec<&'a String> {
        member.is_orphaned.store(false, Ordering::Relaxed);
        let is_broken = |name: &&String| {
            let connection = self.0.get_mut(*name).and_then(|entry| entry.connections.get_mut(&member.key()));
            connection.is_some_and(|connection| std::mem::take(&mut connection.is_broken))
        };
        names.iter().filter(is_broken).collect()
    }
}

fn meet(name: &str, bound: &Member, connecting: &Member) -> Option<String> {
    if let Some(objection) = Peer::Zmtp3(bound.socket_type).objection(connecting.socket_type) {
        return Some(format!("{}: no link with {} at inproc://{name}: {objection}", connecting.label, bound.label));
    }
    for member in [bound, connecting] {
        member.peers.fetch_add(1, Ordering::Relaxed);
    }
    None
}

/// Says whether the two were peers.
fn part(bound: &Member, connecting: &Member) -> bool {
    let were_peers = bound.socket_type.matches(connecting.socket_type);
    for member in [bound, connecting] {
        member.peers.fetch_sub(were_peers.into(), Ordering::Relaxed);
    }
    were_peers
}

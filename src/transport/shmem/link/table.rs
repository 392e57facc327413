//! Opening ports and making links, under the session lock.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::Bell;
use crate::error::{Error, Result};
use crate::logging::Severity;
use crate::os::barrier;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::*;
use crate::transport::shmem::ring::Chunks;
use crate::transport::shmem::session::{Locked, Member};
use crate::transport::{SocketSpec, SocketType};

/// A port's index is used again after it closes, and its serial number is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortId {
    pub index: u32,
    pub serial: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId {
    pub index: u32,
    pub serial: u32,
}

/// One bind or connect of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub port: PortId,
    pub number: u32,
}

/// Why two ports were not linked.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Gone,
    Taken,
}

fn socket_type(code: &std::sync::atomic::AtomicU8) -> SocketType {
    SocketType::from_index(code.load(Relaxed).into()).unwrap_or(SocketType::Pair)
}

impl Port {
    pub fn socket_type(&self) -> SocketType {
        socket_type(&self.socket_type)
    }
}

impl LinkSide {
    pub fn begin_holding(&self) {
        // An earlier holder's time stays, since it is part of the messages' positions.
        let _ = self.held_since.compare_exchange(0, crate::os::wall_clock_ns(), Relaxed, Relaxed);
    }

    pub fn socket_type(&self) -> SocketType {
        socket_type(&self.socket_type)
    }
}

impl Link {
    pub fn port(&self, side: usize) -> Option<u32> {
        self.ports[side].load(Acquire).checked_sub(1)
    }

    pub fn set_port(&self, side: usize, port: Option<u32>) {
        self.ports[side].store(port.map_or(0, |port| port + 1), Release);
    }
}

impl Member {
    pub fn is_open(&self, port: PortId) -> bool {
        let record = self.control.at(&PORTS, port.index);
        port.index < self.control.count(&PORTS)
            && record.state.is(PortState::Open)
            && record.serial.load(Relaxed) == port.serial
    }

    pub fn is_live(&self, link: LinkId) -> bool {
        let record = self.control.at(&LINKS, link.index);
        record.state.is(LinkState::Live) && record.serial.load(Relaxed) == link.serial
    }

    /// The links of a port, each with the port's side.
    pub fn links_of(&self, port: u32) -> impl Iterator<Item = (u32, &Link, usize)> {
        let links = self.control.all(&LINKS).filter(|(_, link)| !link.state.is(LinkState::Free));
        links.filter_map(move |(index, link)| Some((index, link, (0..2).find(|&side| link.port(side) == Some(port))?)))
    }

    /// The unbroken links that a port has made by connecting, each with the number of its endpoint.
    pub fn connections_of(&self, port: u32) -> impl Iterator<Item = (u32, u32)> {
        let made = self.links_of(port).filter(|(_, link, side)| *side == 0 && !link.state.is(LinkState::Broken));
        made.map(|(index, ..)| (index, self.side(index, 0).endpoint.load(Relaxed)))
    }

    pub fn side(&self, link: u32, side: usize) -> &LinkSide {
        &self.control.at(&LINK_BODIES, link).sides[side]
    }

    pub fn publishers(&self) -> impl Iterator<Item = &Port> {
        self.control
            .all(&PORTS)
            .map(|(_, port)| port)
            .filter(|port| port.state.is(PortState::Open) && port.socket_type().is_publisher())
    }

    pub fn peer_count(&self, port: PortId) -> usize {
        let count = self.links_of(port.index).filter(|(_, link, _)| link.state.is(LinkState::Live)).count();
        if self.is_open(port) { count } else { 0 }
    }
}

impl Locked<'_> {
    pub fn open_port(&self, spec: &SocketSpec) -> Result<(PortId, Bell)> {
        let index = self.find_free(&PORTS, 0, "channels", |port| port.state.is(PortState::Free))?;
        let (port, serial) = (self.control.at(&PORTS, index), self.control.next_serial());
        port.serial.store(serial, Relaxed);
        port.member.store(self.index, Relaxed);
        port.socket_type.store(spec.socket_type as u8, Relaxed);
        port.receive_queue.store(spec.buffers.receive_queue, Relaxed);
        port.follows_reset.store(self.options.follows_reset, Relaxed);
        port.holds.store(false, Relaxed);
        port.is_sequenced.store(spec.sequencing.is_some(), Relaxed);
        let has_one_peer = spec.socket_type == SocketType::Pair || spec.sequencing.is_some_and(|it| it.has_one_peer);
        port.has_one_peer.store(has_one_peer, Relaxed);
        port.dropped.store(0, Relaxed);
        port.input.reset(serial);
        port.room.reset(serial);
        port.label.set(&spec.label);
        port.identity.0.set(&spec.identity);
        if spec.socket_type.is_publisher() {
            // Their shares of the segment shrink.
            self.publishers().for_each(|other| _ = other.changes.fetch_add(1, SeqCst));
        }
        // The record comes before the pipe, so that a repair finds the pipe.
        port.state.set(PortState::Open);
        crash_point!("port.recorded");
        let bell = Bell::create(self.shmid, serial).inspect_err(|_| self.close_port(index))?;
        Ok((PortId { index, serial }, bell))
    }

    pub fn close_port(&self, port: u32) {
        self.control.at(&PORTS, port).state.set(PortState::Closed);
        crash_point!("port.closed");
        self.tidy_links();
    }

    /// Makes the port's owner look at its links again.
    pub fn notify_port(&self, index: u32) {
        self.control.at(&PORTS, index).changes.fetch_add(1, SeqCst);
        self.ring_bell(index);
    }

    pub fn ring_bell(&self, index: u32) {
        let port = self.control.at(&PORTS, index);
        match Bell::open(self, port.serial.load(Relaxed)) {
            Ok(bell) => _ = bell.map(|bell| bell.ring()),
            Err(cause) => {
                self.note(Severity::Error, format!("{} may miss a change of its peers: {cause}", port.label.plain()))
            }
        }
    }

    pub fn notify_all_ports(&self) {
        self.control
            .all(&PORTS)
            .filter(|(_, port)| port.state.is(PortState::Open))
            .for_each(|(index, _)| self.notify_port(index));
    }

    /// The link of one endpoint of a connecting port. If it has none, a pending one is made.
    pub fn link_of_endpoint(&self, port: u32, endpoint: u32) -> Result<u32> {
        if let Some((index, _)) = self.connections_of(port).find(|&(_, number)| number == endpoint) {
            return Ok(index);
        }
        let index = self.find_free(&LINKS, 0, "links", |link| link.state.is(LinkState::Free))?;
        let link = self.control.at(&LINKS, index);
        link.serial.store(self.control.next_serial(), Relaxed);
        for flag in
            [&link.adoptable, &link.adopted, &link.suspect].into_iter().chain(&link.sealed).chain(&link.has_lane)
        {
            flag.store(false, Relaxed);
        }
        (0..2).for_each(|side| link.set_port(side, None));
        self.control.at(&LINK_BODIES, index).sides[1].label.set("");
        // A broken link with no ends is one that the next tidying frees, chunks and all.
        link.state.set(LinkState::Broken);
        self.attach(index, 0, port, endpoint)?;
        crash_point!("link.begun");
        link.state.set(LinkState::Pending);
        Ok(index)
    }

    /// Links a connecting endpoint to a bound one. Their socket types match.
    pub fn link(&self, from: Endpoint, to: Endpoint) -> Result<Result<LinkId, Refusal>> {
        let (connecting, bound) = (from.port, to.port);
        let is_taken =
            |port: PortId| self.control.at(&PORTS, port.index).has_one_peer.load(Relaxed) && self.peer_count(port) > 0;
        let refusal = || match [connecting, bound] {
            ports if !ports.iter().all(|&port| self.is_open(port)) || connecting == bound => Some(Refusal::Gone),
            ports => ports.into_iter().any(is_taken).then_some(Refusal::Taken),
        };
        if refusal() == Some(Refusal::Taken) {
            self.bury_the_dead();
        }
        if let Some(refusal) = refusal() {
            return Ok(Err(refusal));
        }
        let index = self.link_of_endpoint(connecting.index, from.number)?;
        let link = self.control.at(&LINKS, index);
        self.attach(index, 1, bound.index, to.number)?;
        for (side, reader) in [bound, connecting].into_iter().enumerate() {
            if self.control.at(&PORTS, reader.index).holds.load(SeqCst) {
                self.side(index, side).begin_holding();
            }
        }
        crash_point!("link.attached");
        link.state.set(LinkState::Live);
        crash_point!("link.unannounced");
        // What a departed receiver left unread is adopted before the new one reads anything later.
        self.tidy_links();
        self.notify_port(connecting.index);
        self.notify_port(bound.index);
        // Pairs with the light fence after a commit: a sender that knew no bell to ring sees the change, and rings.
        barrier::heavy();
        Ok(Ok(LinkId { index, serial: link.serial.load(Relaxed) }))
    }

    /// Ends a link whose ports both stay open.
    pub fn give_up(&self, id: LinkId) {
        if self.is_live(id) {
            let link = self.control.at(&LINKS, id.index);
            self.break_link(link);
            (0..2).filter_map(|side| link.port(side)).for_each(|port| self.notify_port(port));
        }
    }

    fn attach(&self, index: u32, side: usize, port: u32, endpoint: u32) -> Result<()> {
        let (link, body) = (self.control.at(&LINKS, index), self.control.at(&LINK_BODIES, index));
        let record = self.control.at(&PORTS, port);
        if record.socket_type().can_send() {
            body.lanes[side].reset(self.take_chunk(index)?);
            link.has_lane[side].store(true, Release);
        }
        if record.socket_type() == SocketType::Push {
            link.adoptable.store(true, Relaxed);
        }
        body.sides[side].endpoint.store(endpoint, Relaxed);
        body.sides[side].capacity.store(0, Relaxed);
        body.sides[side].held_since.store(0, Relaxed);
        body.sides[side].released.store(0, Relaxed);
        body.sides[side].has_stale.store(false, Relaxed);
        body.sides[side].socket_type.store(record.socket_type() as u8, Relaxed);
        body.sides[side].label.set(&record.label.get());
        body.sides[side].identity.set(&record.identity.0.get());
        link.set_port(side, Some(port));
        Ok(())
    }

    fn take_chunk(&self, link: u32) -> Result<u32> {
        let first_free = &self.control.lock_state().first_free_chunk;
        let chunk = self
            .find_free(&CHUNK_OWNERS, first_free.load(Relaxed), "8 KiB chunks of queues", |it| it.load(Relaxed) == 0)?;
        self.control.at(&CHUNK_OWNERS, chunk).store(link + 1, Release);
        first_free.store(chunk + 1, Relaxed);
        Ok(chunk * CHUNK_WORDS)
    }

    pub(super) fn free_chunk(&self, chunk: u32) {
        self.control.lock_state().first_free_chunk.fetch_min(chunk, Relaxed);
        self.control.at(&CHUNK_OWNERS, chunk).store(0, Release);
    }
}

/// The session's chunks, for the writer of one link.
pub struct LinkChunks<'a>(pub &'a Member, pub u32);

impl Chunks for LinkChunks<'_> {
    type Error = Error;

    fn take(&mut self, count: usize, into: &mut VecDeque<u32>) -> Result<()> {
        let locked = self.0.lock_to_send()?;
        (0..count).try_for_each(|_| locked.take_chunk(self.1).map(|chunk| into.push_back(chunk)))
    }

    fn give_back(&mut self, chunks: VecDeque<u32>) {
        // Without the lock they stay the link's, and go with it.
        let Some(locked) = self.0.lock_if_prompt() else { return };
        chunks.iter().for_each(|position| locked.free_chunk(position / CHUNK_WORDS));
    }
}

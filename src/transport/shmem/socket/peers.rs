//! A port and its peers: following the link table, taking turns, and sleeping.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::pacer::Pacer;
use super::peer::{Outgoing, Peer};
use crate::error::Result;
use crate::message::Message;
use crate::os::barrier;
use crate::transport::shmem::Shmem;
use crate::transport::shmem::layout::{LINK_BODIES, Link, LinkState, PORTS, Port};
use crate::transport::shmem::link::{Bell, Endpoint, PortId, Roster};
use crate::transport::shmem::session::{Locked, Member};
use crate::transport::shmem::signal::Signal;
use crate::transport::shmem::{record, ring};
use crate::transport::{Address, Events, SocketSpec, SocketType};

/// Messages without a sleep, after which peers may stop fencing.
const STREAMING_AFTER: u32 = 256;
/// Idle peers are looked at again after so many messages from busy ones, plus one for each peer.
const MESSAGES_PER_SURVEY: usize = 16;

pub struct Peers {
    pub shmem: Arc<Shmem>,
    pub id: PortId,
    pub bell: Bell,
    pub spec: SocketSpec,
    /// In the order in which their links were made.
    pub list: Vec<Peer>,
    /// Peers that have gone, for a publisher to look at.
    pub departed: Vec<Peer>,
    /// The addresses in use, by their endpoints' numbers, and whether each is bound.
    endpoints: BTreeMap<u32, (Address, bool)>,
    next_endpoint: u32,
    roster: Arc<Roster>,
    /// The port's `changes` that the list reflects.
    seen_changes: u32,
    next_to_send: usize,
    /// The peers that have input, in turn.
    with_input: VecDeque<usize>,
    until_survey: usize,
    input_pacer: Pacer,
    room_pacer: Pacer,
    input_streak: u32,
    output_streak: u32,
}

impl Peers {
    pub fn open(shmem: Arc<Shmem>, spec: SocketSpec) -> Result<Self> {
        let (id, bell) = shmem.allocator.member.lock()?.open_port(&spec)?;
        let roster = Arc::new(Roster::new(id, spec.bulletin.clone()));
        shmem.service.keep_up_to_date(&roster);
        Ok(Self {
            roster,
            seen_changes: shmem.allocator.member.control.at(&PORTS, id.index).changes.load(Acquire),
            shmem,
            id,
            bell,
            spec,
            list: Vec::new(),
            departed: Vec::new(),
            endpoints: BTreeMap::new(),
            next_endpoint: 0,
            next_to_send: 0,
            with_input: VecDeque::new(),
            until_survey: 0,
            input_pacer: Pacer::default(),
            room_pacer: Pacer::default(),
            input_streak: 0,
            output_streak: 0,
        })
    }

    #[inline(always)]
    pub fn member(&self) -> &Member {
        &self.shmem.allocator.member
    }

    #[inline(always)]
    pub fn port(&self) -> &Port {
        self.member().control.at(&PORTS, self.id.index)
    }

    #[inline(always)]
    pub fn has_changed(&self) -> bool {
        self.port().changes.load(Acquire) != self.seen_changes
    }

    /// Makes the next call look at the link table.
    pub fn invalidate(&self) {
        self.port().changes.fetch_add(1, Release);
    }

    pub fn attach(&mut self, address: &Address, is_bound: bool) -> Result<()> {
        let endpoint = Endpoint { port: self.id, number: self.next_endpoint };
        if is_bound {
            self.shmem.service.bind(endpoint, address)?;
        } else {
            if self.queues_before_peer() {
                self.member().lock()?.link_of_endpoint(self.id.index, endpoint.number)?;
                self.invalidate();
            }
            self.shmem.service.connect(endpoint, address);
        }
        self.endpoints.insert(endpoint.number, (address.clone(), is_bound));
        self.next_endpoint += 1;
        Ok(())
    }

    /// `follow_changes` then breaks its links.
    pub fn detach(&mut self, address: &Address) {
        self.endpoints.retain(|_, (known, _)| known != address);
        self.shmem.service.forget(|it| it.port == self.id && !self.endpoints.contains_key(&it.number));
    }

    /// Brings the list up to date with the link table.
    #[cold]
    pub fn follow_changes(&mut self, locked: Locked<'_>) -> Result<()> {
        let changes = self.port().changes.load(Acquire);
        let mut outcome = Ok(());
        if self.queues_before_peer() {
            let linked: HashSet<u32> = locked.connections_of(self.id.index).map(|(_, endpoint)| endpoint).collect();
            let mut unlinked = self.endpoints.iter().filter(|(it, (_, is_bound))| !is_bound && !linked.contains(it));
            outcome = unlinked.try_for_each(|(&number, _)| locked.link_of_endpoint(self.id.index, number).map(drop));
        }
        for (index, link, side) in locked.links_of(self.id.index) {
            if !self.endpoints.contains_key(&locked.side(index, side).endpoint.load(Relaxed)) {
                locked.break_link(link);
            }
        }
        self.roster.update(&locked);
        let mut known: HashMap<u32, Peer> = self.list.drain(..).map(|peer| (peer.serial, peer)).collect();
        let mut has_let_go = false;
        for (index, link, side) in locked.links_of(self.id.index) {
            let serial = link.serial.load(Relaxed);
            let mut peer = known.remove(&serial).unwrap_or_else(|| Peer::new(index, serial));
            if link.state.is(LinkState::Broken) && !link.sealed[side].swap(true, Release) {
                has_let_go = true;
                link.port(1 - side).into_iter().for_each(|reader| locked.notify_port(reader));
            }
            outcome = outcome.and(self.update(&locked, &mut peer, link, side));
            if !link.state.is(LinkState::Broken) {
                self.list.push(peer);
            } else if self.spec.socket_type == SocketType::Push {
                // The link stays this port's, so that another of its receivers can adopt what is unread.
            } else if !self.spec.socket_type.is_publisher()
                && (peer.look_for_input() > 0 || peer.reader.is_some() && !peer.is_ending)
            {
                self.list.push(peer);
            } else {
                link.set_port(side, None);
                has_let_go = true;
                self.departed.push(peer);
            }
        }
        if has_let_go {
            locked.tidy_links();
        }
        self.list.sort_by_key(|peer| peer.serial);
        self.put_predecessors_first();
        self.with_input.clear();
        self.until_survey = 0;
        outcome.map(|()| self.seen_changes = changes)
    }

    /// A sender that has been restarted goes on where it left off, as from its swap.
    fn put_predecessors_first(&mut self) {
        let mut later = HashSet::new();
        for Peer { identity, is_ending, goes_first, .. } in self.list.iter_mut().rev() {
            *goes_first |= !later.insert(&*identity) && *is_ending;
        }
    }

    /// As in ZeroMQ, these types can send as soon as they connect.
    fn queues_before_peer(&self) -> bool {
        matches!(
            self.spec.socket_type,
            SocketType::Push | SocketType::Pair | SocketType::Req | SocketType::Dealer | SocketType::XSub
        )
    }

    fn update(&self, locked: &Locked<'_>, peer: &mut Peer, link: &Link, side: usize) -> Result<()> {
        let control = &locked.control;
        let is_broken = link.state.is(LinkState::Broken);
        let remote = link.port(1 - side).map(|index| (index, control.at(&PORTS, index)));
        peer.is_listed = false;
        peer.is_ending = is_broken && (remote.is_none() || link.sealed[1 - side].load(Relaxed));
        peer.goes_first = is_broken && (link.adopted.load(Relaxed) || self.spec.socket_type == SocketType::Pair);
        match remote.filter(|_| !is_broken) {
            Some((index, port)) if peer.remote.is_none() => {
                let serial = port.serial.load(Relaxed);
                peer.remote = Bell::open(locked, serial)?.map(|bell| (PortId { index, serial }, bell));
                if let (Some((_, bell)), Some(1..)) = (&peer.remote, peer.writer.as_ref().map(|writer| writer.unread()))
                {
                    bell.ring();
                }
            }
            Some(_) => {}
            None => (peer.remote, peer.writer) = (None, peer.writer.take().filter(|_| !is_broken)),
        }
        if link.has_lane[1 - side].load(Relaxed) && (locked.discard_stale(peer.link, 1 - side) || peer.reader.is_none())
        {
            peer.read_from(record::ring(control, peer.link, 1 - side).reader());
            link.port(1 - side).into_iter().for_each(|sender| locked.ring_bell(sender));
        }
        if !link.state.is(LinkState::Pending) && peer.remote_type.is_none() {
            let other = &control.at(&LINK_BODIES, peer.link).sides[1 - side];
            (peer.remote_type, peer.identity) = (Some(other.socket_type()), other.identity.get().into_bytes());
        }
        if link.has_lane[side].load(Relaxed) && !is_broken && (remote.is_some() || self.queues_before_peer()) {
            let queues = [Some(self.spec.buffers.send_queue), remote.map(|(_, port)| port.receive_queue.load(Relaxed))];
            let is_unlimited = queues.contains(&Some(0)) || self.spec.socket_type == SocketType::XSub;
            let capacity = if is_unlimited { u32::MAX } else { queues.into_iter().flatten().sum() };
            let writer = peer.writer.get_or_insert_with(|| record::ring(control, peer.link, side).writer());
            writer.set_capacity(capacity.min(ring::MAX_CAPACITY));
            locked.side(peer.link, side).capacity.store(writer.capacity(), Relaxed);
        }
        Ok(())
    }

    pub fn find(&self, serial: u32) -> Option<usize> {
        self.list.binary_search_by_key(&serial, |peer| peer.serial).ok()
    }

    pub fn has_room(&mut self) -> bool {
        self.list.iter_mut().any(Peer::has_room)
    }

    /// Writes a message to the next peer in turn that has room, and returns the serial number of its link.
    #[inline(always)]
    pub fn send_in_turn(&mut self, words: usize, write: impl FnOnce(Outgoing<'_>)) -> Result<Option<u32>> {
        let peer = if let [only] = &mut self.list[..]
            && only.writer.as_ref().is_some_and(|it| it.known_room() > 0 && it.fits(words))
        {
            only
        } else {
            let Some(at) = self.make_room_in_turn(words)? else { return Ok(None) };
            &mut self.list[at]
        };
        let serial = peer.serial;
        let Some(outgoing) = peer.resume(&self.shmem.allocator.member) else { return Ok(None) };
        write(outgoing);
        Ok(Some(serial))
    }

    #[inline(never)]
    fn make_room_in_turn(&mut self, words: usize) -> Result<Option<usize>> {
        if let [Peer { writer: Some(writer), .. }] = &mut self.list[..]
            && writer.known_room() == 0
        {
            self.room_pacer.look(|| writer.look());
        }
        let count = self.list.len();
        for _ in 0..count {
            let at = if self.next_to_send < count { self.next_to_send } else { 0 };
            self.next_to_send = at + 1;
            if self.list[at].begin(&self.shmem.allocator.member, words)?.is_some() {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// After each commit of that many messages. Says whether the links changed meanwhile, which must then be followed at once.
    #[inline(always)]
    pub fn after_send(&mut self, messages: u32) -> bool {
        let port = self.shmem.allocator.member.control.at(&PORTS, self.id.index);
        count_streak(&mut self.output_streak, messages, &port.room);
        // Pairs with the heavy fence in `tidy_links`.
        barrier::light();
        self.has_changed()
    }

    /// The peer whose turn it is, among those with input.
    #[inline(always)]
    pub fn next_with_input(&mut self) -> Option<usize> {
        if self.until_survey == 0 || self.with_input.is_empty() {
            self.survey();
        }
        self.with_input.front().copied()
    }

    #[inline(never)]
    fn survey(&mut self) {
        let Self { list, with_input, .. } = self;
        let is_idle = with_input.is_empty();
        let mut has_ended = false;
        let mut look = || {
            let mut run = 0;
            for (at, peer) in list.iter_mut().enumerate() {
                let found = if peer.is_listed { peer.known_input() } else { peer.look_for_input() };
                has_ended |= found == 0 && peer.is_ending;
                run += found;
                if found > 0 && !peer.is_listed {
                    peer.is_listed = true;
                    with_input.push_back(at);
                }
                // Such a link is older than the one that replaced it, so that comes later in the list.
                if found > 0 && peer.goes_first {
                    break;
                }
            }
            run
        };
        _ = if is_idle { self.input_pacer.look(look) } else { look() };
        self.until_survey = if self.list.len() == 1 { usize::MAX } else { self.list.len() + MESSAGES_PER_SURVEY };
        if has_ended {
            self.invalidate();
        }
    }

    /// Takes a message from the peer that `next_with_input` gave.
    #[inline(always)]
    pub fn take(&mut self, at: usize, first: &mut Message, rest: &mut VecDeque<Message>) -> Result<()> {
        self.take_as::<false>(at, first, rest)
    }

    /// See [`Peer::take`].
    #[inline(always)]
    pub fn take_as<const STAMPED: bool>(
        &mut self,
        at: usize,
        first: &mut Message,
        rest: &mut VecDeque<Message>,
    ) -> Result<()> {
        self.list[at].take::<STAMPED>(&self.shmem.allocator, first, rest)?;
        self.after_take(at, 1);
        Ok(())
    }

    /// See [`Peer::take_copies`]. It takes no more than is that peer's turn.
    #[inline(always)]
    pub fn take_copies(&mut self, at: usize, buffer: &mut [u8], size: usize) -> u32 {
        let turn = if self.with_input.len() > 1 { 1 } else { self.until_survey };
        let length = buffer.len().min(turn.saturating_mul(size));
        let taken = self.list[at].take_copies(&self.shmem.allocator.member, &mut buffer[..length], size);
        if taken > 0 {
            self.after_take(at, taken);
        }
        taken
    }

    #[inline(always)]
    fn after_take(&mut self, at: usize, messages: u32) {
        let peer = &mut self.list[at];
        if peer.known_input() == 0 {
            peer.is_listed = false;
            self.with_input.pop_front();
        } else if self.with_input.len() > 1 {
            self.with_input.rotate_left(1);
        }
        self.until_survey -= messages as usize;
        let port = self.shmem.allocator.member.control.at(&PORTS, self.id.index);
        count_streak(&mut self.input_streak, messages, &port.input);
    }

    /// Asks the peers to ring the bell. The caller then looks at them once more.
    pub fn arm(&mut self, interest: Events, patient: bool) {
        self.bell.silence();
        if interest.contains(Events::INPUT) {
            self.input_streak = 0;
            self.port().input.arm();
        }
        if interest.contains(Events::OUTPUT) {
            for writer in self.list.iter().filter_map(|peer| peer.writer.as_ref()) {
                writer.want_room(if patient { writer.capacity().div_ceil(2) } else { 1 });
            }
            self.output_streak = 0;
            self.port().room.arm();
        }
    }

    /// Whether messages wait for a receiver that holds what it reads, or for the successor of one.
    pub fn has_held(&self) -> bool {
        let member = self.member();
        member.links_of(self.id.index).any(|(index, link, side)| {
            member.side(index, side).held_since.load(Relaxed) != 0
                && link.has_lane[side].load(Relaxed)
                && member.control.at(&LINK_BODIES, index).lanes[side].unread() > 0
        })
    }

    /// Whether messages wait for a peer that is not there.
    pub fn has_unclaimed(&self) -> bool {
        // Without the lock, whose holder may be stopped. The caller asks again and again.
        let member = self.member();
        let mut orphans = member.links_of(self.id.index).filter(|(_, link, side)| link.port(1 - side).is_none());
        orphans.any(|(index, link, side)| {
            link.has_lane[side].load(Relaxed) && member.control.at(&LINK_BODIES, index).lanes[side].unread() > 0
        })
    }
}

#[inline(always)]
fn count_streak(streak: &mut u32, messages: u32, signal: &Signal<AtomicU64>) {
    if *streak < STREAMING_AFTER {
        *streak += messages;
        if *streak >= STREAMING_AFTER {
            signal.stream();
        }
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        self.shmem.service.forget(|it| it.port == self.id);
        let port = self.id.index;
        self.member().tidy(move |locked| locked.close_port(port));
    }
}

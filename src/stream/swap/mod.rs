//! Swap: what a sending channel's queue cannot hold goes to a journal, and comes back in order.
//!
//! While nothing is swapped, the channel's thread owns the socket, and takes no lock. At a stall it hands the socket to
//! the drainer, and messages wait in memory, from where the spiller takes them to the disk. The first send that finds
//! nothing ahead of it takes the socket back.

mod drainer;
mod ending;
mod options;
mod outlet;
mod pace;
mod reserve;
mod shelf;
mod spiller;
mod staging;
mod state;

use std::os::fd::BorrowedFd;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;

pub use options::SwapOptions;
pub use pace::Tally;

use self::drainer::Drainer;
use self::outlet::{Outlet, Stall};
use self::pace::{MOST_PATIENCE, SwapSpeed};
use self::shelf::Shelf;
use self::state::{Shared, State};
use super::journal::{Limits, Writer};
use crate::error::{ErrorKind, Result, error};
use crate::logging::log;
use crate::message::Message;
use crate::os::{self, Beacon, Deadline, Latch, lock};
use crate::transport::{
    Address, Backlog, Buffers, Events, Gauge, PeerCount, Receipt, Sent, Socket, SocketSpec, Status, Transport,
    TransportKind,
};

/// Space comes back by segments, so a swap has many.
const FEWEST_SEGMENTS: u64 = 16;
const LARGEST_SEGMENT: u64 = 64 << 20;

pub struct Swap {
    /// It is here while the swap is not in use.
    outlet: Option<Outlet>,
    /// What the channel has sent, as far as the swap knows.
    seen: Tally,
    shared: Arc<Shared>,
    spiller: Option<JoinHandle<Writer>>,
    drainer: Option<JoinHandle<Drainer>>,
    /// The socket's descriptor, and `news`.
    beacon: Beacon,
    peer_count: PeerCount,
    is_cheap_to_poll: bool,
    receives: bool,
    /// The parts that closing has received and dropped.
    discarded: u64,
}

impl Swap {
    /// `name` is the channel's. It takes over what an earlier start has left.
    pub fn wrap(
        socket: Box<dyn Socket>,
        transport: &Arc<Transport>,
        name: &str,
        spec: &SocketSpec,
        options: &SwapOptions,
    ) -> Result<Self> {
        options.validate(spec.socket_type)?;
        let (label, folder) = (spec.label.clone(), options.folder_of(transport, name)?);
        let limits = Limits { segment_size: LARGEST_SEGMENT.min(options.size / FEWEST_SEGMENTS), total_size: None };
        let (main, writer) = Shelf::open(&folder, limits).map_err(|cause| match cause.kind() {
            ErrorKind::AddressInUse => error!(
                Config,
                "the swap in {} is in use by a running device with the same id and session; change --id or --session",
                folder.display()
            ),
            _ => cause,
        })?;
        writer.torn_tail().inspect(|tail| log!(Warn, "{label}: {tail}"));
        let (written, disk_bytes, high_messages) = (writer.next_index(), writer.size(), spec.buffers.send_queue);
        let shared = Arc::new(Shared {
            label,
            folder,
            options: options.clone(),
            is_sequenced: spec.sequencing.is_some(),
            gauge: socket.gauge(),
            transport: transport.clone(),
            outlet: Mutex::new(None),
            state: Mutex::new(State { written, disk_bytes, high_messages, ..State::default() }),
            for_spiller: Condvar::new(),
            for_drainer: Condvar::new(),
            news: Latch::new()?,
            throttle: Default::default(),
        });
        let (beacon, receives) = (Beacon::new()?, spec.socket_type.can_receive());
        beacon.add(socket.descriptor())?;
        beacon.add(shared.news.poll_fd())?;
        let drainer = Drainer::new(&shared, main, receives)?;
        let speed = SwapSpeed::on(transport.kind());
        transport.relief().join();
        let mut swap = Self {
            peer_count: socket.peer_count(),
            is_cheap_to_poll: socket.is_cheap_to_poll(),
            outlet: Some(Outlet::new(socket, transport.clone(), options.clone(), speed)),
            seen: Tally::default(),
            shared: shared.clone(),
            spiller: None,
            drainer: None,
            beacon,
            receives,
            discarded: 0,
        };
        let left = lock(&shared.state).on_disk();
        if left > 0 {
            let Shared { label, folder, .. } = &*shared;
            log!(Warn, "{label}: an earlier start left {left} messages in {}; they are sent first", folder.display());
            swap.hand_over(Stall::NoPeer);
        }
        let for_spiller = shared.clone();
        swap.spiller = Some(os::spawn("fmq-swap-out", move || spiller::run(&for_spiller, writer, speed))?);
        swap.drainer = Some(os::spawn("fmq-swap-in", move || drainer.run(&shared))?);
        Ok(swap)
    }

    /// The transport's socket, if a channel that has sent so many bytes may send to it past the swap.
    ///
    /// The swap must then [catch up](Swap::catch_up) before it is given a message itself.
    #[inline(always)]
    pub fn short_cut(&mut self, bytes_sent: u64) -> Option<&mut dyn Socket> {
        let outlet = self.outlet.as_mut().filter(|it| it.has_credit_after(bytes_sent.wrapping_sub(self.seen.bytes)))?;
        Some(&mut *outlet.socket)
    }

    /// Takes the channel's totals. A message that it has counted and never sent passes for one that was read at once.
    pub fn catch_up(&mut self, sent: Tally) {
        let seen = std::mem::replace(&mut self.seen, sent);
        // A new one has had no credit, and the totals are those of the socket before it.
        if let Some(outlet) = self.outlet.as_mut().filter(|it| it.has_credit_after(0)) {
            outlet.count(sent.messages.saturating_sub(seen.messages), sent.bytes.wrapping_sub(seen.bytes));
        }
    }

    #[inline(always)]
    fn with_outlet<T>(&mut self, work: impl FnOnce(&mut Outlet) -> T) -> T {
        match &mut self.outlet {
            Some(outlet) => work(outlet),
            None => work(lock(&self.shared.outlet).as_mut().expect("the outlet is here or there")),
        }
    }

    #[inline(always)]
    fn with_socket<T>(&mut self, work: impl FnOnce(&mut dyn Socket) -> T) -> T {
        self.with_outlet(|outlet| work(&mut *outlet.socket))
    }

    fn hand_over(&mut self, stall: Stall) {
        *lock(&self.shared.outlet) = self.outlet.take();
        lock(&self.shared.state).stall = Some(stall);
    }

    /// Sends what waits. If that is all, the swap is out of use.
    fn take_back(&mut self, latest: Deadline) -> Result<()> {
        let mut shared_outlet = lock(&self.shared.outlet);
        let mut state = lock(&self.shared.state);
        if let Some(outlet) = shared_outlet.as_mut().filter(|_| state.is_turn_of_waiting()) {
            state.stall = state.waiting.pass_on(|parts| outlet.offer_patiently(parts, latest))?;
            state.gives_way = false;
            outlet.keep_promises(state.backlog());
            match state.stall {
                Some(_) => self.shared.for_spiller.notify_one(),
                None => self.outlet = shared_outlet.take(),
            }
        }
        Ok(())
    }

    /// `try_send`, after the short cut has refused.
    #[inline(never)]
    pub fn send_slowly(&mut self, parts: &mut [Message]) -> Result<Sent> {
        let size = outlet::size_of_parts(parts);
        let sent = self.send_or_stage(parts)?;
        if sent == Sent::Yes {
            self.seen.add(1, size);
        }
        Ok(sent)
    }

    fn send_or_stage(&mut self, parts: &mut [Message]) -> Result<Sent> {
        let mut latest = Deadline::Never;
        if self.outlet.is_none() {
            let mut state = lock(&self.shared.state);
            if (state.stall.is_some() && !state.gives_way) || !state.is_turn_of_waiting() {
                return self.stage(&mut state, parts);
            }
            drop(state);
            // Each message that waits would otherwise get the whole patience.
            latest = Deadline::after(MOST_PATIENCE);
            self.take_back(latest)?;
        }
        if let Some(outlet) = &mut self.outlet {
            let Some(stall) = outlet.offer_patiently(parts, latest)? else { return Ok(Sent::Yes) };
            self.hand_over(stall);
        }
        self.stage(&mut lock(&self.shared.state), parts)
    }

    fn stage(&self, state: &mut State, parts: &mut [Message]) -> Result<Sent> {
        let shared = &*self.shared;
        if !shared.has_room(state) {
            if state.is_jammed {
                outlet::vacate(&shared.transport, parts)?;
            }
            return Ok(Sent::Blocked);
        }
        outlet::check_fit(&shared.transport, parts)?;
        if shared.transport.kind() == TransportKind::Zeromq {
            parts.iter().for_each(|part| part.payload.mark_queued());
        }
        if state.backlog() == 0 {
            shared.for_drainer.notify_one();
        }
        let urge = |state: &State| shared.must_spill(state).then(|| shared.has_batch(state));
        let before = urge(state);
        state.waiting.push(parts);
        if urge(state) != before {
            shared.for_spiller.notify_one();
        }
        Ok(Sent::Yes)
    }

    /// A send succeeds whenever one more message may wait.
    fn output(&self, interest: Events, arms: bool) -> Events {
        if self.outlet.is_none() && interest.contains(Events::OUTPUT) {
            let mut state = lock(&self.shared.state);
            if !self.shared.has_room(&state) {
                state.wants_room |= arms;
                return Events::empty();
            }
        }
        interest & Events::OUTPUT
    }
}

impl Socket for Swap {
    fn set_buffers(&mut self, buffers: Buffers) -> Result<()> {
        lock(&self.shared.state).high_messages = buffers.send_queue;
        self.with_socket(|socket| socket.set_buffers(buffers))
    }

    fn bind(&mut self, address: &Address) -> Result<()> {
        self.with_outlet(|outlet| outlet.socket.bind(address).map(|()| outlet.bound.push(address.clone())))
    }

    fn connect(&mut self, address: &Address) -> Result<()> {
        self.with_outlet(|outlet| outlet.connect(address))
    }

    fn detach(&mut self, address: &Address, deadline: Deadline) -> Result<u64> {
        self.with_outlet(|outlet| {
            let lost = outlet.socket.detach(address, deadline)?;
            outlet.bound.retain(|it| it != address);
            outlet.connected.retain(|it| it != address);
            Ok(lost)
        })
    }

    fn try_send(&mut self, parts: &mut [Message]) -> Result<Sent> {
        let size = outlet::size_of_parts(parts);
        if let Some(outlet) = self.outlet.as_mut().filter(|it| it.has_credit_after(0))
            && outlet.try_send(parts)? == Sent::Yes
        {
            self.seen.add(1, size);
            return Ok(Sent::Yes);
        }
        self.send_slowly(parts)
    }

    fn try_receive(&mut self, into: &mut Message) -> Result<bool> {
        self.with_socket(|socket| socket.try_receive(into))
    }

    fn try_send_copies(&mut self, bytes: &[u8], size: usize) -> usize {
        let count = self.outlet.as_mut().map_or(0, |outlet| outlet.send_copies_on_credit(bytes, size));
        self.seen.add(count as u64, (count * size) as u64);
        count
    }

    fn try_receive_copies(&mut self, buffer: &mut [u8], size: usize) -> Option<usize> {
        self.with_socket(|socket| socket.try_receive_copies(buffer, size))
    }

    fn ready(&mut self, interest: Events) -> Result<Events> {
        let wants_input = self.receives && interest.contains(Events::INPUT);
        let input = if wants_input { self.with_socket(|socket| socket.ready(Events::INPUT))? } else { Events::empty() };
        Ok(input | self.output(interest, false))
    }

    fn arm(&mut self, interest: Events, patient: bool) -> Result<Events> {
        self.shared.news.lower();
        // Even with no interest, since that silences the socket's descriptor.
        let input = self.with_socket(|socket| socket.arm(interest & Events::INPUT, patient))?;
        Ok(input | self.output(interest, true))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.beacon.descriptor()
    }

    fn is_cheap_to_poll(&self) -> bool {
        self.is_cheap_to_poll
    }

    fn peer_count(&self) -> PeerCount {
        self.peer_count.clone()
    }

    fn gauge(&self) -> Gauge {
        let (inner, shared) = (self.shared.gauge.clone(), Arc::downgrade(&self.shared));
        Arc::new(move || {
            let mut status: Status = inner();
            if let Some(shared) = shared.upgrade() {
                let state = lock(&shared.state);
                status.dropped += state.lost;
                status.figures.extend([
                    ("swapped", state.backlog()),
                    ("swap_bytes", state.disk_bytes),
                    ("swap_size", shared.options.size),
                ]);
            }
            status
        })
    }

    fn receipt(&mut self) -> Receipt {
        let shared = self.shared.clone();
        self.with_outlet(|outlet| outlet.receipt(lock(&shared.state).backlog()))
    }

    fn backlog(&mut self) -> Backlog {
        self.closing_backlog()
    }
}

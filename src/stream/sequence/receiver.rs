//! Puts a [`Merge`] between a socket and its channel, with a descriptor that stands for all that it waits on.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Mode, Options};
use crate::error::{Result, bail};
use crate::message::{self, Message, Payload, Position};
use crate::os::{Beacon, Deadline, Timer};
use crate::stream::history::History;
use crate::stream::merge::{Figures, Live, Merge, Reporter, Settings};
use crate::stream::tree::{self, Branch, Turn};
use crate::transport::{
    Address, Backlog, Buffers, Bulletin, Events, Gauge, PeerCount, Receipt, Sent, Socket, SocketSpec, Transport,
    TransportKind, Upward,
};

/// A host that stays away for longer than it was asked to has not waited for a gap to fill.
const MOST_LATENESS: Duration = Duration::from_millis(100);
/// The messages that are taken to be in a queue with no limit.
const ENDLESS_QUEUE: u64 = 1 << 16;

pub struct Receiver {
    inlet: Inlet,
    merge: Merge,
    /// A first part that `ready` has found.
    staged: Message,
    has_staged: bool,
    figures: Arc<Figures>,
    beacon: Beacon,
    timer: Timer,
}

struct Inlet {
    socket: Box<dyn Socket>,
    /// In a tree, it decides what the socket is connected to.
    branch: Option<Branch>,
    transport: Arc<Transport>,
    bulletin: Arc<Bulletin>,
    /// What [`Live::now`] gave last, when that was, and how much later it may have come by the next call.
    clock: (Duration, Instant, Duration),
}

impl Receiver {
    pub fn new(
        socket: Box<dyn Socket>,
        spec: &SocketSpec,
        options: &Options,
        transport: &Arc<Transport>,
        history: Option<Box<dyn History>>,
        branch: Option<Branch>,
    ) -> Result<Self> {
        let (beacon, timer) = (Beacon::new()?, Timer::new()?);
        let sources = [socket.descriptor(), timer.descriptor()].into_iter();
        sources.chain(history.as_ref().and_then(|it| it.descriptor())).try_for_each(|it| beacon.add(it))?;
        branch.iter().try_for_each(|branch| branch.signal_through(&beacon))?;
        let history = history.or_else(|| branch.as_ref().map(Branch::history));
        let reporter = Reporter::new(&spec.label, &spec.bulletin);
        let settings = Settings {
            is_ordered: options.mode() != Mode::Ids,
            origin: options.replay_from,
            stream: options.stream.as_deref().map(Position::stream_named),
            gap_timeout: options.gap_timeout(),
            // Thousands of children may share one relay's history.
            first_probe: options.parent.map_or(Settings::default().first_probe, |_| options.parent_timeout() / 2),
            is_told_ends: branch.is_some(),
            queue_length: queue_length(spec.buffers),
            ..Settings::default()
        };
        let clock = (Duration::ZERO, Instant::now(), MOST_LATENESS);
        Ok(Self {
            inlet: Inlet { socket, branch, transport: transport.clone(), bulletin: spec.bulletin.clone(), clock },
            figures: reporter.figures().clone(),
            merge: Merge::new(settings, history, reporter),
            staged: Message::default(),
            has_staged: false,
            beacon,
            timer,
        })
    }

    fn has_input(&mut self) -> Result<bool> {
        if !self.has_staged {
            self.has_staged = self.inlet.next(&mut self.merge, &mut self.staged)?;
        }
        Ok(self.has_staged || self.inlet.branch.as_ref().is_some_and(Branch::has_receipts))
    }

    #[inline(never)]
    fn take_staged(&mut self, into: &mut Message) {
        self.has_staged = false;
        into.receive_from(std::mem::take(&mut self.staged));
    }
}

/// It does not know the sender's part, and takes that to be the default.
fn queue_length(buffers: Buffers) -> u64 {
    match buffers.receive_queue {
        0 => ENDLESS_QUEUE,
        own => u64::from(own) + u64::from(Buffers::DEFAULT.send_queue),
    }
}

impl Inlet {
    #[inline(always)]
    fn next(&mut self, merge: &mut Merge, into: &mut Message) -> Result<bool> {
        let has_come = merge.receive(self, into)?;
        match &self.branch {
            Some(branch) if has_come => branch.note_taken(),
            Some(_) => return self.steer(merge, into),
            None => {}
        }
        Ok(has_come)
    }

    #[inline(never)]
    fn steer(&mut self, merge: &mut Merge, into: &mut Message) -> Result<bool> {
        while let Some(branch) = &mut self.branch {
            match branch.steer(&mut *self.socket, merge)? {
                Turn::None => break,
                Turn::Told(ends) => merge.hear_of(&ends),
                Turn::Dialled => merge.probe(),
                Turn::News => {}
            }
            if merge.receive(self, into)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Live for Inlet {
    #[inline(always)]
    fn receive(&mut self, into: &mut Message) -> Result<bool> {
        let has_come = self.socket.try_receive(into)?;
        // A relay that has lost its way up still sends marks.
        if let Some(branch) = self.branch.as_mut().filter(|_| has_come && !into.is_mark) {
            branch.has_spoken = true;
        }
        Ok(has_come)
    }

    fn peers(&self) -> Vec<u32> {
        self.bulletin.peers()
    }

    fn now(&mut self) -> Duration {
        let ((before, at, most), now) = (self.clock, Instant::now());
        self.clock = (before + (now - at).min(most), now, MOST_LATENESS);
        self.clock.0
    }

    fn allocate(&self, into: &mut Payload, size: usize) -> Result<()> {
        // A full segment must not stop a replay: it may be full of the very messages that wait for this one.
        self.transport
            .allocate_into(into, size, 0, Deadline::Now)
            .or_else(|_| message::heap_block(size, 0).map(|block| *into = block))
    }

    fn set_aside(&self, payload: &mut Payload) {
        if self.transport.kind() == TransportKind::Shmem && payload.has_backing() {
            *payload = message::on_heap(payload.bytes());
        }
    }

    fn bring_back(&self, payload: &mut Payload) {
        // It stays on the heap if the segment is full.
        let _ = self.transport.import(payload, Deadline::Now);
    }
}

impl Socket for Receiver {
    fn set_buffers(&mut self, buffers: Buffers) -> Result<()> {
        self.inlet.socket.set_buffers(buffers).map(|()| self.merge.set_queue_length(queue_length(buffers)))
    }

    fn bind(&mut self, address: &Address) -> Result<()> {
        if self.inlet.branch.is_some() {
            bail!(Config, "{}", tree::NO_BIND);
        }
        self.inlet.socket.bind(address)
    }

    fn connect(&mut self, address: &Address) -> Result<()> {
        match &mut self.inlet.branch {
            Some(branch) => branch.connect(&mut *self.inlet.socket, address),
            None => self.inlet.socket.connect(address),
        }
    }

    fn detach(&mut self, address: &Address, deadline: Deadline) -> Result<u64> {
        match &mut self.inlet.branch {
            Some(branch) => branch.detach(&mut *self.inlet.socket, address, deadline),
            None => self.inlet.socket.detach(address, deadline),
        }
    }

    fn try_send(&mut self, parts: &mut [Message]) -> Result<Sent> {
        self.inlet.socket.try_send(parts)
    }

    fn try_receive(&mut self, into: &mut Message) -> Result<bool> {
        if self.has_staged {
            self.take_staged(into);
            return Ok(true);
        }
        self.inlet.next(&mut self.merge, into)
    }

    fn ready(&mut self, interest: Events) -> Result<Events> {
        let mut ready =
            if interest.contains(Events::OUTPUT) { self.inlet.socket.ready(Events::OUTPUT)? } else { Events::empty() };
        ready.set(Events::INPUT, interest.contains(Events::INPUT) && self.has_input()?);
        Ok(ready)
    }

    fn arm(&mut self, interest: Events, patient: bool) -> Result<Events> {
        self.merge.arm()?;
        let wants_input = interest.contains(Events::INPUT);
        let has_input = wants_input && self.has_input()?;
        // It comes last, since reading a run of repeats would disarm the socket.
        let found = self.inlet.socket.arm(interest, patient)?;
        let is_unread = found.contains(Events::INPUT) && !self.merge.is_full();
        let pause = if is_unread { Some(Duration::ZERO) } else { self.merge.pause() };
        let pause = pause.into_iter().chain(self.inlet.branch.as_ref().and_then(Branch::pause)).min();
        let (output, pause) = (found & Events::OUTPUT, pause.filter(|_| wants_input && !has_input));
        self.timer.set(pause)?;
        self.inlet.clock.2 = pause.unwrap_or_default() + MOST_LATENESS;
        Ok(if has_input { output | Events::INPUT } else { output })
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.beacon.descriptor()
    }

    fn is_cheap_to_poll(&self) -> bool {
        self.inlet.socket.is_cheap_to_poll()
    }

    fn peer_count(&self) -> PeerCount {
        self.inlet.socket.peer_count()
    }

    fn gauge(&self) -> Gauge {
        let (gauge, figures) = (self.inlet.socket.gauge(), self.figures.clone());
        let of_tree = self.inlet.branch.as_ref().map(|branch| branch.with_uplink(|uplink| uplink.figures()));
        Arc::new(move || {
            let mut status = gauge();
            status.figures.extend(figures.named());
            status.figures.extend(of_tree.iter().flat_map(|figures| figures()));
            status
        })
    }

    fn receipt(&mut self) -> Receipt {
        self.inlet.socket.receipt()
    }

    fn expects_input(&mut self) -> bool {
        let may_move = |branch: &Branch| branch.with_uplink(|uplink| uplink.is_hopeful());
        self.merge.is_unfinished(&mut self.inlet) || self.inlet.branch.as_ref().is_some_and(may_move)
    }

    fn upward(&mut self) -> Option<&mut dyn Upward> {
        self.inlet.branch.as_mut().map(|branch| branch as _)
    }

    fn backlog(&mut self) -> Backlog {
        self.inlet.socket.backlog()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.merge.close(self.has_staged);
    }
}

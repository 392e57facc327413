//! Gives each message that a socket sends its position.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::heartbeat::Heartbeat;
use super::marks::{BETWEEN_SHARES, Kept, Round};
use super::{Mode, Options};
use crate::error::{Result, bail};
use crate::logging::log;
use crate::message::{Message, Position};
use crate::os::{self, Deadline, Exclusive};
use crate::stream::merge::MAX_STREAMS;
use crate::transport::{
    Address, Backlog, Buffers, Custody, Events, Gauge, PeerCount, Receipt, Sent, Socket, SocketSpec, stamp,
};

/// Those of the kept streams, and of its own.
const ALL_MARKS: usize = MAX_STREAMS + 1;
/// While closing waits for a queue.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(50);

pub struct Sender {
    heartbeat: Option<Heartbeat>,
    shared: Arc<Shared>,
    keeps_positions: bool,
    has_one_peer: bool,
    /// The endpoints so far.
    attached: usize,
    /// Until the last mark has gone.
    owes_mark: bool,
    /// While it closes: whether messages were still queued, and when the next marks are due.
    closing: Option<(bool, Deadline)>,
    /// Of the marks that its owner gives it.
    given: Round,
    descriptor: RawFd,
    is_cheap_to_poll: bool,
    peer_count: PeerCount,
    gauge: Gauge,
}

/// The heartbeat visits it.
struct Shared {
    outlet: Exclusive<Outlet>,
    /// Counts messages. Only the channel's thread writes it.
    sent: AtomicU64,
}

struct Outlet {
    socket: Box<dyn Socket>,
    /// Of the next message of its own stream.
    next: Position,
    kept: Kept,
    round: Round,
    /// The most marks that go at once.
    share: usize,
    /// Subscribers are told of its own stream before the first message.
    announces: bool,
}

impl Sender {
    pub fn new(socket: Box<dyn Socket>, spec: &SocketSpec, options: &Options) -> Result<Self> {
        // The identity is the same after a restart, and without a device id it is random.
        let name = options.stream.as_deref().unwrap_or(spec.identity.rsplit_once('.').map_or("", |(name, _)| name));
        let next = Position { stream: Position::stream_named(name), epoch: new_epoch(), number: 0 };
        log!(Debug, "{}: its stream {name:?} starts at {next}", spec.label);
        let keeps_positions = options.keeps_positions();
        let owes_mark = spec.socket_type.is_publisher() && options.mode() != Mode::Ids;
        let mut sender = Self {
            heartbeat: None,
            keeps_positions,
            has_one_peer: spec.sequencing.is_some_and(|it| it.has_one_peer),
            attached: 0,
            owes_mark,
            closing: None,
            given: Round::default(),
            descriptor: socket.descriptor().as_raw_fd(),
            is_cheap_to_poll: socket.is_cheap_to_poll(),
            peer_count: socket.peer_count(),
            gauge: socket.gauge(),
            shared: Arc::new(Shared {
                outlet: Exclusive::new(Outlet {
                    share: share_of(spec.buffers, socket.is_cheap_to_poll()),
                    socket,
                    next,
                    kept: Kept::default(),
                    round: Round::default(),
                    announces: !keeps_positions,
                }),
                sent: AtomicU64::new(0),
            }),
        };
        if owes_mark && options.heartbeat_ms != Some(0) {
            let (watched, shared, peer_count) =
                (sender.shared.clone(), sender.shared.clone(), sender.peer_count.clone());
            sender.heartbeat = Some(Heartbeat::start(
                options.heartbeat_ms.map(|ms| Duration::from_millis(ms.into())),
                move || (watched.sent.load(Relaxed), peer_count()),
                // The next beat tries again, and the channel's own calls report what is wrong with the socket.
                move || shared.outlet.visit(|it| it.map_or(Ok(false), |it| it.send_marks(false))).unwrap_or(false),
            )?);
        }
        Ok(sender)
    }

    #[inline(always)]
    fn with<T>(&self, work: impl FnOnce(&mut Outlet) -> Result<T>) -> Result<T> {
        match self.shared.outlet.enter().as_deref_mut() {
            Some(Some(outlet)) => work(outlet),
            _ => bail!(State, "the channel is in use by another thread; give each thread its own"),
        }
    }

    fn attach(&mut self, attach: impl FnOnce(&mut dyn Socket) -> Result<()>) -> Result<()> {
        if self.has_one_peer && self.attached > 0 {
            bail!(Config, "it cannot have a second address: {}", stamp::ONE_PEER);
        }
        self.with(|outlet| attach(&mut *outlet.socket))?;
        self.attached += 1;
        Ok(())
    }

    /// On zeromq, a full queue misses marks as it has missed messages, and one subscriber may never empty its own. So
    /// rounds are repeated until one has begun with no message queued.
    fn send_last_marks(&mut self) {
        let is_queued = !self.is_cheap_to_poll
            && (self.gauge)().outgoing.is_some_and(|it| it.messages > 0)
            && self.ready(Events::OUTPUT).is_ok();
        let due = self.closing.filter(|&(was_queued, _)| was_queued == is_queued).map(|(_, due)| due);
        if due.is_some_and(|due| !due.has_passed()) {
            return;
        }
        let sent = self.with(|outlet| {
            if due.is_none() {
                outlet.round.done = 0;
            }
            outlet.send_marks(true)
        });
        // Closing reports what is left in the queues, whatever became of the marks.
        let has_more = sent.unwrap_or(false);
        self.owes_mark = has_more || is_queued;
        self.closing = Some((is_queued, Deadline::after(if has_more { BETWEEN_SHARES } else { BETWEEN_ROUNDS })));
    }
}

/// A shmem queue has the subscriber's places too, and gets marks only when it is empty. libzmq may take a queue that
/// is empty to be half full.
fn share_of(buffers: Buffers, is_shmem: bool) -> usize {
    match buffers.send_queue as usize {
        0 => ALL_MARKS,
        places if is_shmem => places,
        places => places.div_ceil(4),
    }
}

/// The time, made to differ from each earlier one of this process.
fn new_epoch() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let after = |last: u64| os::wall_clock_ns().max(last + 1);
    let mut epoch = 0;
    let _ = LAST.fetch_update(Relaxed, Relaxed, |last| {
        epoch = after(last);
        Some(epoch)
    });
    epoch
}

impl Outlet {
    #[inline(always)]
    fn send(&mut self, parts: &mut [Message], keeps_positions: bool) -> Result<Sent> {
        let kept = if keeps_positions { parts[0].position } else { None };
        parts[0].position = Some(kept.unwrap_or(self.next));
        let sent = self.socket.try_send(parts);
        if !matches!(sent, Ok(Sent::Yes)) {
            parts[0].position = kept;
            return sent;
        }
        // The handle may be filled again, with another message.
        parts[0].position = None;
        match kept {
            None => self.next.number += 1,
            Some(kept) => self.kept.note(kept.next()),
        }
        sent
    }

    /// Sends the next share, and says whether its round has more.
    fn send_marks(&mut self, is_last: bool) -> Result<bool> {
        let (kept, has_own) = (&self.kept.ends, self.announces || self.next.number > 0);
        // On shmem the last ones go whether or not there is room.
        let most = if is_last && self.socket.is_cheap_to_poll() { ALL_MARKS } else { self.share };
        let places = self.round.share(kept.len() + usize::from(has_own), most);
        let marks: Vec<_> = places.map(|place| *kept.get(place).unwrap_or(&self.next)).collect();
        self.socket.send_marks(&marks, is_last).map(|()| self.round.done > 0)
    }
}

impl Socket for Sender {
    fn set_buffers(&mut self, buffers: Buffers) -> Result<()> {
        self.with(|outlet| {
            outlet.socket.set_buffers(buffers).map(|()| outlet.share = share_of(buffers, self.is_cheap_to_poll))
        })
    }

    fn bind(&mut self, address: &Address) -> Result<()> {
        self.attach(|socket| socket.bind(address))
    }

    fn connect(&mut self, address: &Address) -> Result<()> {
        self.attach(|socket| socket.connect(address))
    }

    fn detach(&mut self, address: &Address, deadline: Deadline) -> Result<u64> {
        self.with(|outlet| outlet.socket.detach(address, deadline))
            .inspect(|_| self.attached = self.attached.saturating_sub(1))
    }

    fn try_send(&mut self, parts: &mut [Message]) -> Result<Sent> {
        let sent = self.with(
            #[inline(always)]
            |outlet| outlet.send(parts, self.keeps_positions),
        )?;
        self.shared.sent.store(self.shared.sent.load(Relaxed) + 1, Relaxed);
        Ok(sent)
    }

    /// Of many, each call sends the next share.
    fn send_marks(&mut self, next: &[Position], is_last: bool) -> Result<()> {
        let most = self.with(|outlet| Ok(outlet.share))?;
        let marks: Vec<_> = match next.len() {
            // They are no part of a longer round that may be under way.
            count if count <= most => next.into(),
            count => self.given.share(count, most).map(|place| next[place]).collect(),
        };
        self.with(|outlet| outlet.socket.send_marks(&marks, is_last))
    }

    fn forget_stream(&mut self, stream: u64) -> Result<()> {
        self.with(|outlet| {
            outlet.kept.forget(stream);
            Ok(())
        })
    }

    fn try_receive(&mut self, into: &mut Message) -> Result<bool> {
        self.with(|outlet| outlet.socket.try_receive(into))
    }

    fn ready(&mut self, interest: Events) -> Result<Events> {
        self.with(|outlet| outlet.socket.ready(interest))
    }

    fn arm(&mut self, interest: Events, patient: bool) -> Result<Events> {
        self.with(|outlet| outlet.socket.arm(interest, patient))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open for as long as the socket, which `self` owns.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }

    fn is_cheap_to_poll(&self) -> bool {
        self.is_cheap_to_poll
    }

    fn peer_count(&self) -> PeerCount {
        self.peer_count.clone()
    }

    fn gauge(&self) -> Gauge {
        self.gauge.clone()
    }

    fn receipt(&mut self) -> Receipt {
        self.with(|outlet| Ok(outlet.socket.receipt())).unwrap_or_else(|_| Box::new(|| false))
    }

    fn custody(&mut self) -> Option<&mut dyn Custody> {
        Arc::get_mut(&mut self.shared)?.outlet.get_mut().as_mut()?.socket.custody()
    }

    fn backlog(&mut self) -> Backlog {
        self.heartbeat = None;
        if self.owes_mark {
            self.send_last_marks();
        }
        if self.owes_mark {
            return Backlog::Draining;
        }
        self.with(|outlet| Ok(outlet.socket.backlog())).unwrap_or(Backlog::None)
    }
}

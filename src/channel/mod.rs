//! Channels: one socket with its configuration and counters. A sub-channel of a device is one [`Channel`].
//!
//! One thread at a time may use a channel. Its names, counters and peer count can be read from any thread, and any
//! thread can add or drop an endpoint.

mod batch;
mod closing;
mod config;
mod counters;
mod destinations;
mod endpoint;
mod notices;
mod opening;
mod poll_set;
mod poller;
mod stack;
mod transfer;
mod waits;

use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;

pub use closing::close_all;
pub use config::{ChannelConfig, Key, Method, Setting, check_name, judge};
pub use counters::{Counter, Counters, RateMeter};
pub use endpoint::parse_list as parse_endpoints;
pub use poller::Poller;
pub use transfer::Timeout;
pub use waits::{Stopwatch, Waits};

use self::endpoint::Endpoint;
use self::opening::{Naming, Probes};
use self::stack::Stack;
use crate::directory::Names;
use crate::error::{Error, Result, bail, error};
use crate::message::Message;
use crate::message::Position;
use crate::os::fork::Lineage;
use crate::os::{Beacon, Exclusive, Latch};
use crate::transport::wait::Waiter;
use crate::transport::{Bulletin, Custody, Events, Receipt, SocketType, Status, Transport, Upward};

pub struct Channel {
    open: Exclusive<Open>,
    counters: Counters,
    waits: Waits,
    lineage: Lineage,
    name: String,
    label: String,
    identity: String,
    socket_type: SocketType,
    probes: ArcSwap<Probes>,
    bulletin: Arc<Bulletin>,
    transport: Weak<Transport>,
}

struct Open {
    socket: Stack,
    /// A property has changed what the socket should be made of.
    is_outdated: bool,
    /// How often it was made anew, with another descriptor.
    renewals: u32,
    /// After the socket, so that a name is free only when its address is.
    names: Names,
    transport: Arc<Transport>,
    config: ChannelConfig,
    waiter: Waiter,
    /// Since the last wait for input.
    has_just_sent: bool,
    /// A received part that could not be aligned for want of memory.
    held_back: Option<Message>,
    /// The descriptor was handed to an outside event loop.
    is_watched: bool,
    /// That descriptor on zeromq, where a visitor can use up the socket's own signal and then raises the latch.
    beacon: Option<(Beacon, Latch)>,
    /// The endpoints so far, as they were really bound or connected.
    attached: Vec<Endpoint>,
}

impl Open {
    fn held_events(&self) -> Events {
        if self.held_back.is_some() { Events::INPUT } else { Events::empty() }
    }

    /// Makes the descriptor of an outside event loop tell of the next change.
    fn arm_outside(&mut self, interest: Events) -> Result<Events> {
        self.beacon.iter().for_each(|(_, latch)| latch.lower());
        self.socket.arm(interest, false)
    }
}

impl Channel {
    /// Opens the socket, without binding or connecting it.
    pub fn new(transport: &Arc<Transport>, name: &str, mut config: ChannelConfig) -> Result<Arc<Self>> {
        let id = transport.id();
        let label = if id.is_empty() { name.to_owned() } else { format!("{id}: {name}") };
        let socket_type = config.socket_type.ok_or_else(|| error!(Config, "{label}: no type is given"))?;
        // Routers and reps tell their peers apart by identity, so FairMQ too makes up a missing id.
        let id = if id.is_empty() { &format!("{:016x}", crate::os::random()) } else { id };
        let identity = format!("{id}.{name}.{socket_type}");
        let (bulletin, mut names) = (Arc::default(), Names::default());
        let naming = Naming { name, label: &label, identity: &identity, socket_type, bulletin: &bulletin };
        let socket = opening::open_socket(transport, naming, &config, &mut names).map_err(|cause| cause.at(&label))?;
        config.transport = Some(transport.kind());
        Ok(Arc::new(Self {
            probes: ArcSwap::from_pointee(Probes::of(&*socket)),
            open: Exclusive::new(Open {
                socket,
                is_outdated: false,
                renewals: 0,
                names,
                transport: transport.clone(),
                config,
                waiter: Waiter::default(),
                has_just_sent: false,
                held_back: None,
                is_watched: false,
                beacon: None,
                attached: Vec::new(),
            }),
            bulletin,
            counters: Counters::default(),
            waits: Waits::default(),
            transport: Arc::downgrade(transport),
            lineage: transport.lineage(),
            name: name.into(),
            label,
            identity,
            socket_type,
        }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `id.name.type`, which routers see.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn peer_count(&self) -> usize {
        if self.lineage.is_inherited() { 0 } else { (self.probes.load().peer_count)() }
    }

    /// Peers, queues, drops and named figures. Any thread may ask.
    pub fn status(&self) -> Status {
        if self.lineage.is_inherited() { Status::default() } else { (self.probes.load().gauge)() }
    }

    /// Tells later, on any thread, whether all that was sent so far has been delivered.
    pub fn receipt(&self) -> Result<Receipt> {
        self.with_open(|open| Ok(open.socket.receipt()))
    }

    /// `None` if the socket has no [`Custody`].
    pub fn with_custody<T>(&self, work: impl FnOnce(&mut dyn Custody) -> Result<T>) -> Result<Option<T>> {
        self.with_open(|open| open.socket.custody().map(work).transpose())
    }

    /// `None` if the socket has no [`Upward`].
    pub fn with_upward<T>(&self, work: impl FnOnce(&mut dyn Upward) -> Result<T>) -> Result<Option<T>> {
        self.with_open(|open| open.socket.upward().map(work).transpose())
    }

    /// Tells a sequenced publisher's subscribers these next positions, behind all that it has sent.
    pub fn send_marks(&self, next: &[Position], is_last: bool) -> Result<()> {
        self.with_open(|open| open.socket.send_marks(next, is_last))
    }

    /// See `Socket::forget_stream`.
    pub fn forget_stream(&self, stream: u64) -> Result<()> {
        self.with_open(|open| open.socket.forget_stream(stream))
    }

    /// Weak, so that a closed channel does not keep its session alive.
    pub fn transport(&self) -> &Weak<Transport> {
        &self.transport
    }

    pub fn config(&self) -> Result<ChannelConfig> {
        self.with_open(|open| Ok(open.config.clone()))
    }

    /// Changes a property. Buffer sizes apply to links made from now on.
    pub fn set(&self, key: Key, value: &str) -> Result<()> {
        self.with_open(|open| {
            if matches!(key, Key::Type | Key::Transport | Key::Address) {
                bail!(State, "the {key} of an open channel cannot be set");
            }
            if key.is_addition() {
                return open.set_addition(key, value);
            }
            open.config.set(key, value)?;
            open.socket.set_buffers(open.config.buffers)
        })
    }

    /// A descriptor for outside event loops. As in ZeroMQ, it signals an edge: see [`Channel::events`].
    pub fn descriptor(&self) -> Result<RawFd> {
        self.with_open(|open| {
            self.renew_socket(open)?;
            open.is_watched = true;
            if open.beacon.is_none() && !open.socket.is_cheap_to_poll() {
                let (beacon, latch) = (Beacon::new()?, Latch::new()?);
                beacon.add(open.socket.descriptor())?;
                beacon.add(latch.poll_fd())?;
                open.beacon = Some((beacon, latch));
            }
            Ok(open.beacon.as_ref().map_or(open.socket.descriptor(), |(beacon, _)| beacon.descriptor()).as_raw_fd())
        })
    }

    /// What would succeed now. The descriptor becomes readable when something else may.
    pub fn events(&self) -> Result<Events> {
        self.with_open(|open| {
            let interest = self.possible_events();
            self.look_for_end(open, interest)?;
            let mut ready = open.socket.ready(interest)?;
            if open.is_watched && (ready != interest || open.beacon.is_some()) {
                ready |= open.arm_outside(interest - ready)?;
            }
            Ok(ready | open.held_events())
        })
    }

    /// Later calls fail. See [`close_all`] for the wait.
    pub fn close(&self) {
        close_all([self]);
    }

    /// What its socket type can ever do.
    pub fn possible_events(&self) -> Events {
        let mut events = Events::empty();
        events.set(Events::INPUT, self.socket_type.can_receive());
        events.set(Events::OUTPUT, self.socket_type.can_send());
        events
    }

    #[inline(always)]
    fn with_open<T>(&self, work: impl FnOnce(&mut Open) -> Result<T>) -> Result<T> {
        let mut entered = self.open.enter();
        match entered.as_deref_mut() {
            Some(Some(open)) if !self.lineage.is_inherited() => work(open).map_err(|cause| cause.at(&self.label)),
            state => Err(self.refusal(state.is_none())),
        }
    }

    #[cold]
    fn refusal(&self, in_use: bool) -> Error {
        let cause = match self.lineage.check() {
            Err(inherited) => inherited,
            Ok(()) if in_use => error!(State, "the channel is in use by another thread; give each thread its own"),
            Ok(()) => error!(State, "the channel is closed"),
        };
        cause.at(&self.label)
    }

    /// Waits for another thread's call to end. A forked child leaves the socket alone, since it is the parent's.
    fn take_open(&self) -> Option<Open> {
        loop {
            match self.open.close() {
                Some(open) if self.lineage.is_inherited() => {
                    std::mem::forget(open);
                    return None;
                }
                Some(open) => return open,
                None if self.lineage.is_inherited() => return None,
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.close();
        // It is still open only in a forked child, if a thread of the parent was inside a call.
        std::mem::forget(self.open.get_mut().take());
    }
}

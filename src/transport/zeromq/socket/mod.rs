//! A libzmq socket behind the [`Socket`] trait.

mod detach;
mod sending;
mod sources;
mod stamped;

use std::collections::VecDeque;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::sources::Sources;
use super::context::{BATCH_SIZE, Context};
use super::ffi::{EFSM, RawSocket, SocketOption};
use super::frame::Frame;
use super::greeting::{MAX_IDENTITY, SEQUENCE_PROPERTY};
use super::inproc::Inproc;
use super::ledger::{Books, Ledger};
use super::owner::new_peer_id;
use super::redirect::Aliases;
use super::spin::TinyStream;
use super::watch::Links;
use crate::error::{Context as _, Error, Result, bail, error};
use crate::logging::{Throttle, log};
use crate::message::{Message, Position};
use crate::os::Deadline;
use crate::transport::bound_file::BoundFile;
use crate::transport::{
    Address, Backlog, Buffers, Events, Gauge, PeerCount, Queue, Receipt, Sent, Socket, SocketSpec, SocketType, Status,
    stamp,
};

pub struct ZeromqSocket {
    // These five are dropped in this order.
    incoming: Frame,
    /// Parts that are due after `incoming`. They were taken from libzmq before a detach could drop them.
    rescued: VecDeque<Frame>,
    raw: RawSocket,
    links: Links,
    inproc: Inproc,

    /// `incoming` holds a part that has yet to be handed over.
    has_incoming: bool,
    sources: Sources,
    /// Of the message whose parts are being received.
    open_stamp: Option<Position>,
    complaints: Throttle,
    /// How `inproc://` peers know it.
    id: u32,
    outgoing: Vec<Frame>,
    ledger: Arc<Ledger>,
    books: Arc<Books>,
    /// Closing waits for them, but they are no messages in the books.
    last_marks: Ledger,
    has_sent: bool,
    /// It has at most one peer, and that is not on `inproc://`.
    has_one_link: bool,
    /// See `look_for_room`.
    sends_since_look: u64,
    tiny_stream: TinyStream,
    descriptor: RawFd,
    spec: SocketSpec,
    /// A peer has come or gone.
    news: Arc<AtomicBool>,
    uses_network: bool,
    files: Vec<(Address, BoundFile)>,
    aliases: Aliases,
}

impl ZeromqSocket {
    pub fn new(context: &Arc<Context>, spec: SocketSpec) -> Result<Self> {
        let identity = spec.identity.as_bytes();
        let fits = identity.len() <= MAX_IDENTITY;
        if !fits && matches!(spec.socket_type, SocketType::Req | SocketType::Dealer | SocketType::Router) {
            bail!(Limit, "identity {:?} is over {MAX_IDENTITY} bytes; shorten the id or the name", spec.identity);
        }
        let news = Arc::default();
        let open = || -> io::Result<_> {
            let raw = context.socket(spec.socket_type)?;
            if fits {
                raw.set_bytes(SocketOption::RoutingId, identity)?;
            }
            if spec.sequencing.is_some() {
                raw.set_bytes(SocketOption::Metadata, format!("{SEQUENCE_PROPERTY}:{}", stamp::VERSION).as_bytes())?;
            }
            Ok((raw.get(SocketOption::Descriptor)?, context.collector.watch(&raw, &spec, &news)?, raw))
        };
        let (descriptor, links, raw) = open().context("open a ZeroMQ socket")?;
        let (id, books) = (new_peer_id(), Arc::new(Books::default()));
        let mut socket = Self {
            incoming: Frame::EMPTY,
            rescued: VecDeque::new(),
            raw,
            links,
            inproc: Inproc::new(context, id, &spec, &news),
            has_incoming: false,
            sources: Sources::default(),
            open_stamp: None,
            complaints: Throttle::default(),
            id,
            outgoing: Vec::new(),
            ledger: books.open_ledger().0,
            books,
            last_marks: Ledger::new(),
            has_sent: false,
            has_one_link: true,
            sends_since_look: 0,
            tiny_stream: TinyStream::default(),
            descriptor,
            news,
            spec,
            uses_network: false,
            files: Vec::new(),
            aliases: Aliases::default(),
        };
        socket.set_buffers(socket.spec.buffers)?;
        Ok(socket)
    }

    /// Prepares the socket for a tcp:// or ipc:// address, and spells that for libzmq.
    fn network_endpoint(&mut self, address: &Address) -> io::Result<String> {
        self.uses_network = true;
        // Only where needed, since it would turn IPv4 addresses into mapped ones.
        self.raw.set(SocketOption::Ipv6, matches!(address, Address::Tcp { host, .. } if host.contains(':')).into())?;
        Ok(match address {
            // libzmq would make up a name.
            Address::Ipc(path) if path.starts_with('*') => format!("ipc://./{path}"),
            _ => address.to_string(),
        })
    }

    /// A send looks at the news from libzmq's threads only once in a millisecond, and might pick a peer that has left.
    #[inline(always)]
    fn keep_up(&mut self) -> Result<()> {
        if self.news.load(Ordering::Relaxed) { self.events().map(drop) } else { Ok(()) }
    }

    fn events(&mut self) -> Result<Events> {
        let poll = |raw: &RawSocket| raw.events().context("poll a ZeroMQ socket");
        let mut events = poll(&self.raw)?;
        // Asked after the poll, or the wake-up for a closed peer could be spent unnoticed.
        if self.news.load(Ordering::Relaxed) && self.news.swap(false, Ordering::Acquire) {
            self.inproc.rejoin(&self.raw).context("renew an inproc link")?;
            self.sources.note_change(&self.links);
            self.has_one_link = !self.inproc.has_peers() && self.links.peer_counter()() <= 1;
            events = poll(&self.raw)?;
        }
        // A req or a rep that is not to receive now may have input all the same.
        if !(events.contains(Events::INPUT) || self.has_incoming || self.receives_in_turn()) {
            self.sources.note_silence(&self.links);
        }
        if self.spec.socket_type == SocketType::Pair && events.is_empty() && self.links.has_partner_left() {
            // libzmq ends a pipe in two steps. Between them it is silent too, but would drop a successor's messages.
            super::rounds::await_current();
            events = poll(&self.raw)?;
            if events.is_empty() {
                self.links.vacate();
            }
        }
        Ok(events)
    }

    fn receives_in_turn(&self) -> bool {
        matches!(self.spec.socket_type, SocketType::Req | SocketType::Rep)
    }

    /// Says whether `incoming` holds a frame now.
    #[inline(always)]
    fn fetch(&mut self) -> Result<bool> {
        self.keep_up()?;
        while !self.has_incoming {
            let outcome = self.raw.receive(&mut self.incoming);
            self.has_incoming = outcome.map_err(|cause| self.explain(cause, "receive", "send"))?;
            if !self.has_incoming {
                self.sources.note_silence(&self.links);
                // A pair may be ready for its next peer, and a caller that never waits would not find out.
                if self.spec.socket_type != SocketType::Pair || !self.events()?.contains(Events::INPUT) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Is done with `incoming`.
    #[inline(always)]
    fn advance(&mut self) {
        self.has_incoming = false;
        if !self.rescued.is_empty() {
            self.take_rescued();
        }
    }

    #[inline(always)]
    fn receive_part(&mut self, into: &mut Message) -> Result<bool> {
        if !self.fetch()? {
            return Ok(false);
        }
        let (more, source) = (self.incoming.has_more(), self.sources.of(&mut self.incoming, &self.links));
        (into.payload, into.more, into.source) = (self.incoming.unpack()?, more, source);
        self.advance();
        Ok(true)
    }

    #[cold]
    fn explain(&self, cause: io::Error, doing: &str, due: &str) -> Error {
        let socket_type = self.spec.socket_type;
        match cause.raw_os_error() {
            Some(EFSM) => error!(State, "a {socket_type} channel cannot {doing} now: it must {due} first"),
            _ => error!(System, "cannot {doing}: {cause}"),
        }
    }

    /// Whatever is queued has an inproc peer, whose queue outlives this socket.
    fn is_queue_safe(&self) -> bool {
        self.books.outstanding() == 0 || (!self.uses_network && self.inproc.has_peers())
    }

    fn log_losses(&mut self) {
        let (label, losses) = (&self.spec.label, self.links.abandon());
        if self.spec.is_expendable {
            return;
        }
        // Among other news, this releases the queues of peers that have left.
        let has_input = self.has_incoming | self.raw.events().is_ok_and(|events| events.contains(Events::INPUT));
        match self.books.outstanding() {
            count @ 1.. if !self.is_queue_safe() => {
                log!(Error, "{label}: closing drops {count} queued messages, which no peer has taken");
            }
            _ if losses.output => log!(Error, "{label}: closing drops what a peer has yet to read"),
            _ => {}
        }
        let is_lossless = !matches!(self.spec.socket_type, SocketType::Sub | SocketType::XSub | SocketType::XPub);
        if is_lossless && (has_input || losses.input) {
            log!(Error, "{label}: closing drops messages that had arrived and were not received");
        }
    }
}

impl Socket for ZeromqSocket {
    fn set_buffers(&mut self, buffers: Buffers) -> Result<()> {
        self.books.capacity.store(buffers.send_queue.into(), Ordering::Relaxed);
        let or_system = |bytes: u32| if bytes == 0 { -1 } else { bytes as i32 };
        [
            (SocketOption::SendQueue, buffers.send_queue as i32),
            (SocketOption::ReceiveQueue, buffers.receive_queue as i32),
            (SocketOption::SendKernel, or_system(buffers.send_kernel)),
            (SocketOption::ReceiveKernel, or_system(buffers.receive_kernel)),
        ]
        .into_iter()
        // Setting a queue size sends a command along each link, even one that is being torn down.
        .filter(|&(option, value)| self.raw.get(option).ok() != Some(value))
        .try_for_each(|(option, value)| self.raw.set(option, value))
        .context("set the buffer sizes")
    }

    fn bind(&mut self, address: &Address) -> Result<()> {
        match address {
            Address::Inproc(name) => self.inproc.attach(&self.raw, name, true),
            Address::Name(name) => return self.aliases.bind(name, &self.raw).and_then(|it| self.bind(&it)),
            _ => self.network_endpoint(address).and_then(|endpoint| self.raw.bind(&endpoint)),
        }
        .context(format_args!("bind {address}"))?;
        self.files.extend(BoundFile::of(address).map(|file| (address.clone(), file)));
        Ok(())
    }

    fn connect(&mut self, address: &Address) -> Result<()> {
        match address {
            Address::Inproc(name) => self.inproc.attach(&self.raw, name, false),
            Address::Name(name) => {
                let placeholder = self.aliases.connect(name);
                return self.connect(&placeholder);
            }
            _ => self.network_endpoint(address).and_then(|endpoint| self.raw.connect(&endpoint)),
        }
        .context(format_args!("connect to {address}"))
    }

    fn detach(&mut self, address: &Address, deadline: Deadline) -> Result<u64> {
        if let Address::Name(name) = address {
            return self.aliases.remove(name).map_or(Ok(0), |(alias, _placeholder)| self.detach(&alias, deadline));
        }
        let lost = self.drain_and_detach(address, deadline).context(format_args!("detach {address}"))?;
        self.files.retain(|(bound, _)| bound != address);
        self.books.dropped.fetch_add(lost, Ordering::Relaxed);
        Ok(lost)
    }

    fn abandon(&mut self, address: &Address) -> Result<()> {
        if let Address::Name(name) = address {
            return self.aliases.remove(name).map_or(Ok(()), |(alias, _placeholder)| self.abandon(&alias));
        }
        self.network_endpoint(address).map(|it| self.raw.detach(&it)).context(format_args!("detach {address}"))
    }

    fn try_send(&mut self, parts: &mut [Message]) -> Result<Sent> {
        let size = parts.last().map_or(0, |part| part.payload.size());
        let sent = self.offer(parts)?;
        if sent == Sent::Yes {
            self.tiny_stream.note(size);
        }
        Ok(sent)
    }

    fn send_marks(&mut self, next: &[Position], is_last: bool) -> Result<()> {
        // The news of room may be unread.
        self.events()?;
        next.iter().try_for_each(|&position| self.send_mark(position, is_last))
    }

    fn try_receive(&mut self, into: &mut Message) -> Result<bool> {
        let has_come =
            if self.spec.sequencing.is_some() { self.receive_stamped(into) } else { self.receive_part(into) }?;
        if has_come {
            self.tiny_stream.note(into.payload.size());
        }
        Ok(has_come)
    }

    fn ready(&mut self, interest: Events) -> Result<Events> {
        // Asking libzmq takes a system call, and taking the next frame of a stream does not.
        let only_receives = matches!(self.spec.socket_type, SocketType::Pull | SocketType::Sub);
        if only_receives && self.raw.known_events().is_none() && interest == Events::INPUT && self.fetch()? {
            return Ok(interest);
        }
        let mut events = self.events()?;
        events.set(Events::INPUT, events.contains(Events::INPUT) || self.has_incoming);
        Ok(events & interest)
    }

    /// libzmq always signals its descriptor.
    fn arm(&mut self, interest: Events, _patient: bool) -> Result<Events> {
        self.ready(interest)
    }

    fn is_still_armed(&mut self, interest: Events) -> bool {
        self.raw.known_events().is_some_and(|events| !events.intersects(interest))
            && !self.has_incoming
            && !self.news.load(Ordering::Relaxed)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open for as long as the socket.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }

    fn is_cheap_to_poll(&self) -> bool {
        false
    }

    fn peer_count(&self) -> PeerCount {
        let (network_peers, inproc_peers) = (self.links.peer_counter(), self.inproc.peer_counter());
        let most = if self.spec.socket_type == SocketType::Pair { 1 } else { usize::MAX };
        Arc::new(move || most.min(network_peers() + inproc_peers()))
    }

    fn gauge(&self) -> Gauge {
        let (peer_count, books, can_send) = (self.peer_count(), self.books.clone(), self.spec.socket_type.can_send());
        let writers = self.links.writer_counter();
        Arc::new(move || {
            let peers = peer_count();
            let capacity = Some(books.capacity.load(Ordering::Relaxed) * peers.max(1) as u64).filter(|&it| it > 0);
            let outgoing = can_send.then(|| Queue { messages: books.outstanding(), capacity });
            let unwritten = writers() as u64 * BATCH_SIZE as u64;
            Status { peers, outgoing, unwritten, dropped: books.dropped.load(Ordering::Relaxed), ..Status::default() }
        })
    }

    fn receipt(&mut self) -> Receipt {
        let earlier;
        (self.ledger, earlier) = self.books.open_ledger();
        Box::new(move || earlier.iter().all(|ledger| ledger.outstanding() == 0))
    }

    fn backlog(&mut self) -> Backlog {
        if !self.has_sent {
            return Backlog::None;
        }
        // Among other news, this releases the queues of peers that have left.
        let _ = self.raw.events();
        let holds_marks = self.last_marks.outstanding() > 0 && self.links.peer_counter()() > 0;
        let is_queue_safe = self.is_queue_safe() && !holds_marks;
        match self.links.drain(is_queue_safe) {
            Backlog::None if !is_queue_safe => Backlog::Unclaimed,
            backlog => backlog,
        }
    }
}

impl Drop for ZeromqSocket {
    fn drop(&mut self) {
        self.log_losses();
        self.inproc.leave(&self.raw, |_| true);
        self.files.clear();
    }
}

//! What a channel needs from a transport's socket. Nothing here waits: that is done once, in `wait`.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use bitflags::bitflags;

use super::{Address, Bulletin, Custody, Gauge, Receipt, Upward};
use crate::error::Result;
use crate::message::{Message, Position};
use crate::os::Deadline;
use crate::text::named_enum;

named_enum! {
    /// ZeroMQ's socket types, with its numbers.
    pub enum SocketType as "socket type" {
        Pair = "pair",
        Pub = "pub",
        Sub = "sub",
        Req = "req",
        Rep = "rep",
        Dealer = "dealer",
        Router = "router",
        Pull = "pull",
        Push = "push",
        XPub = "xpub",
        XSub = "xsub",
    }
}

impl SocketType {
    pub fn matches(self, peer: Self) -> bool {
        use SocketType::*;
        let one_way = |a, b| {
            matches!(
                (a, b),
                (Pair, Pair)
                    | (Push, Pull)
                    | (Pub | XPub, Sub | XSub)
                    | (Req | Dealer, Rep | Router)
                    | (Dealer, Dealer)
                    | (Router, Router)
            )
        };
        one_way(self, peer) || one_way(peer, self)
    }

    pub fn can_send(self) -> bool {
        !matches!(self, Self::Pull | Self::Sub)
    }

    pub fn can_receive(self) -> bool {
        !matches!(self, Self::Push | Self::Pub)
    }

    pub fn is_publisher(self) -> bool {
        matches!(self, Self::Pub | Self::XPub)
    }
}

bitflags! {
    /// The values are those of `ZMQ_POLLIN` and `ZMQ_POLLOUT`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Events: u32 {
        const INPUT = 1;
        const OUTPUT = 2;
    }
}

/// Queue sizes count messages, and 0 is no limit. Kernel sizes count bytes, and 0 is the system's choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffers {
    pub send_queue: u32,
    pub receive_queue: u32,
    pub send_kernel: u32,
    pub receive_kernel: u32,
}

impl Buffers {
    pub const DEFAULT: Self = Self { send_queue: 1000, receive_queue: 1000, send_kernel: 0, receive_kernel: 0 };
}

/// How a socket carries the positions of its messages, as [`super::stamp`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequencing {
    /// A second peer waits until the first has left.
    pub has_one_peer: bool,
    /// On zeromq: a peer need not say in its handshake that it is sequenced.
    pub trusts_peers: bool,
}

#[derive(Clone)]
pub struct SocketSpec {
    pub socket_type: SocketType,
    /// `id.name.type`, which routers see.
    pub identity: String,
    /// `id: name`, which starts the socket's log lines.
    pub label: String,
    pub buffers: Buffers,
    /// For push, pull, pub, sub and pair.
    pub sequencing: Option<Sequencing>,
    pub bulletin: Arc<Bulletin>,
    /// On zeromq: its messages are asked for again if they are lost, so that is not logged.
    pub is_expendable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    Yes,
    /// No peer has room.
    Blocked,
    /// A part must first go through `Transport::import`.
    NeedsImport,
}

/// What a closing socket would lose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    None,
    /// Messages that no peer in another process is there to take.
    Unclaimed,
    /// Messages that a connected peer in another process has yet to take.
    Draining,
    /// Messages of a channel with swap, which are worth waiting for even with no peer.
    Swapped,
}

/// Counts the connected peers, from any thread, even after the socket has closed.
pub type PeerCount = Arc<dyn Fn() -> usize + Send + Sync>;

/// Dropping a socket closes it at once, and logs as an error what that loses.
pub trait Socket: Send {
    /// Applies to links made from now on.
    fn set_buffers(&mut self, buffers: Buffers) -> Result<()>;
    /// The address is resolved and has a port. A busy one gives `ErrorKind::AddressInUse`.
    fn bind(&mut self, address: &Address) -> Result<()>;
    /// Returns at once, and keeps trying in the background.
    fn connect(&mut self, address: &Address) -> Result<()>;
    /// Undoes a bind or a connect, and returns how many accepted messages that loses. What has arrived stays readable.
    ///
    /// zeromq, whose queues end with their links, may wait until the deadline for them to drain. shmem never waits.
    fn detach(&mut self, address: &Address, deadline: Deadline) -> Result<u64>;
    /// Undoes a connect to another process with no wait and no report, for an owner that makes up for what that loses.
    ///
    /// Its peer may count until a later call.
    fn abandon(&mut self, address: &Address) -> Result<()> {
        self.detach(address, Deadline::Now).map(drop)
    }

    /// Sends one or more parts as one message. They are all emptied, or else all left as they were.
    fn try_send(&mut self, parts: &mut [Message]) -> Result<Sent>;
    /// On a sequenced pub: tells the subscribers the next position of each stream. A socket that holds messages back does
    /// not, since the marks would overtake them.
    ///
    /// `is_last` says that they will not be repeated. They then go to busy subscribers too, and closing waits for them.
    fn send_marks(&mut self, _next: &[Position], _is_last: bool) -> Result<()> {
        Ok(())
    }
    /// A publisher that keeps positions sends no more marks for that stream, until it goes on.
    fn forget_stream(&mut self, _stream: u64) -> Result<()> {
        Ok(())
    }
    /// Sets `payload`, `more` and `source` from the next part, if there is one. The rest of a multipart message is always there.
    ///
    /// A sequenced socket also sets `position` and `is_mark` in a first part.
    fn try_receive(&mut self, into: &mut Message) -> Result<bool>;

    /// A short cut for messages of `size` bytes each that lie side by side. Returns how many went.
    ///
    /// Whatever it leaves, for any reason, the caller gives to `try_send`.
    fn try_send_copies(&mut self, _bytes: &[u8], _size: usize) -> usize {
        0
    }
    /// The same short cut for `try_receive`. `Some(0)` says that no message is there, and `None` to use `try_receive`.
    fn try_receive_copies(&mut self, _buffer: &mut [u8], _size: usize) -> Option<usize> {
        None
    }

    /// Which of `interest` would succeed now.
    fn ready(&mut self, interest: Events) -> Result<Events>;
    /// Like `ready`, and makes the descriptor readable when one of the rest may have become ready.
    ///
    /// A `patient` caller wakes by itself soon, and need not be woken for a little room in a long queue.
    fn arm(&mut self, interest: Events, patient: bool) -> Result<Events>;
    /// Whether an earlier look still holds: none of `interest` is ready, or else the descriptor is readable.
    ///
    /// It makes no system call, and saves a poller those for its idle channels. It may always say no.
    fn is_still_armed(&mut self, _interest: Events) -> bool {
        false
    }
    fn descriptor(&self) -> BorrowedFd<'_>;
    /// Whether `ready` and a failed try make no system call, so that a waiter may spin on them without yielding.
    fn is_cheap_to_poll(&self) -> bool;

    fn peer_count(&self) -> PeerCount;
    fn gauge(&self) -> Gauge;
    /// For all that was sent so far. It allocates, so take one for a batch and not for each message.
    fn receipt(&mut self) -> Receipt;
    /// After `ready` has found no input: whether some may come though no peer is left, as from a recording.
    fn expects_input(&mut self) -> bool {
        false
    }
    /// Only shmem's push and pull have it. A wrapper that keeps no messages of its own passes it on.
    fn custody(&mut self) -> Option<&mut dyn Custody> {
        None
    }
    /// Only a sub with a parent has it.
    fn upward(&mut self) -> Option<&mut dyn Upward> {
        None
    }
    /// Called again and again while the socket closes. From the first call on, input is no longer wanted.
    fn backlog(&mut self) -> Backlog;
}

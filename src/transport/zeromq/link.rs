//! One of libzmq's connections or listeners, as seen from its system calls.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use libc::{EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD, EPOLLET, EPOLLIN, EPOLLOUT, epoll_event};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, Shutdown};

use super::greeting::{Peer, VERSION_END};
use super::liveness::Liveness;
use crate::os::fork::Private;
use crate::transport::{Address, Name, Target};

/// Room for the handshake of a socket that has bound hundreds of names.
const MAX_WARY_PEEK: usize = 64 << 10;

/// Both ends of a TCP connection: this one, and the peer's.
pub type Ends = (SocketAddr, SocketAddr);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The bytes so far do not tell what the peer is.
    Opening,
    /// The peer's handshake stays in the kernel, with all that follows it, until its place is free.
    Held,
    /// The peer is welcome, and libzmq has yet to finish the handshake.
    Greeted,
    Up,
    Refused,
}

pub struct Link {
    descriptor: Private<OwnedFd>,
    /// The socket that it belongs to, once the monitor has told.
    pub owner: Option<u64>,
    /// The id of its peer, once it is up.
    pub peer: u32,
    pub is_accepted: bool,
    /// The address that it was accepted at, or connected to.
    pub address: Option<Address>,
    /// The name that it was dialled for, and where that pointed.
    pub sought: Option<(Name, Target)>,
    stage: Stage,
    /// What libzmq has read so far, while it is opening.
    opening: Vec<u8>,
    /// `None` for ipc://, and before the greeting.
    pub ends: Option<Ends>,
    epoll: RawFd,
    /// What libzmq waits for, and which of those events the epoll set has.
    wish: epoll_event,
    watched: u32,
    /// The peer has closed its end.
    pub has_ended: bool,
    /// Its socket is closing, and has ended its side of the stream.
    pub has_taken_leave: bool,
    /// The peer closed its end with bytes unread.
    pub was_reset: bool,
    /// Of a tcp:// connection, until its peer is taken for dead.
    liveness: Option<Liveness>,
    is_dead: bool,
}

/// What a look at the unread bytes of an opening link came to.
pub enum Opening {
    /// libzmq may read so many bytes, which do not yet tell what the peer is.
    Unknown(usize),
    Known(Peer),
    /// There is nothing for libzmq to read.
    Silent,
}

impl Link {
    pub fn new(descriptor: Private<OwnedFd>) -> Self {
        Self {
            descriptor,
            owner: None,
            peer: 0,
            is_accepted: false,
            address: None,
            sought: None,
            stage: Stage::Opening,
            opening: Vec::new(),
            ends: None,
            epoll: -1,
            wish: epoll_event { events: 0, u64: 0 },
            watched: 0,
            has_ended: false,
            has_taken_leave: false,
            was_reset: false,
            liveness: None,
            is_dead: false,
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// Whether a bind or a connect to that address made it.
    pub fn came_by(&self, address: &Address) -> bool {
        match (&self.address, address) {
            (Some(Address::Tcp { port, .. }), Address::Tcp { host, port: bound })
                if host == "*" || host == "0.0.0.0" || host == "::" =>
            {
                self.is_accepted && port == bound
            }
            (own, _) => own.as_ref() == Some(address),
        }
    }

    /// Why the peer is not the one that was sought.
    pub fn objection(&self, peer: &Peer) -> Option<String> {
        let (name, target) = self.sought.as_ref()?;
        name.objection(target, if let Peer::Zmtp3(_, _, digests, _) = peer { digests } else { &[] })
    }

    /// This end's handshake waits for the peer's. A stranger would take it for a new peer, and send its data here.
    fn is_wary(&self) -> bool {
        self.stage == Stage::Opening && self.sought.is_some() && self.opening.len() >= VERSION_END
    }

    pub fn is_up(&self) -> bool {
        self.stage == Stage::Up
    }

    /// The peer has answered this end's leave with its own. libzmq must not learn of that, or it would dial again.
    pub fn is_seen_off(&self) -> bool {
        self.has_taken_leave && self.has_ended && !self.was_reset
    }

    pub fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        // Only a kernel out of memory fails this, and libzmq's next wish then tries again.
        let _ = self.watch(self.epoll, self.wish);
    }

    /// Keeps the epoll set in step with libzmq's wish and with the stage.
    pub fn watch(&mut self, epoll: RawFd, wish: epoll_event) -> io::Result<()> {
        (self.epoll, self.wish) = (epoll, wish);
        // This end's greeting goes out first, so that the peer can name the mismatch too.
        if self.stage == Stage::Refused && !self.is_writing() {
            self.shut(Shutdown::Both);
        }
        let events = match self.stage {
            Stage::Held => wish.events & !EPOLLIN as u32,
            _ if self.is_seen_off() => wish.events & !EPOLLIN as u32,
            // The bytes so far stay unread.
            _ if self.is_wary() && wish.events != 0 => wish.events | EPOLLET as u32,
            _ => wish.events,
        };
        let operation = match (self.watched, events) {
            _ if self.watched == events => return Ok(()),
            (0, _) => EPOLL_CTL_ADD,
            (_, 0) => EPOLL_CTL_DEL,
            _ => EPOLL_CTL_MOD,
        };
        let mut event = epoll_event { events, ..wish };
        // SAFETY: the event is valid during the call.
        if unsafe { libc::epoll_ctl(epoll, operation, self.descriptor.as_raw_fd(), &mut event) } != 0 {
            return Err(io::Error::last_os_error());
        }
        self.watched = events;
        Ok(())
    }

    /// Looks at up to `size` bytes, which libzmq is about to read.
    pub fn peek(&mut self, size: usize) -> Opening {
        let (is_wary, flags) = (self.is_wary(), RecvFlags::PEEK | RecvFlags::DONTWAIT);
        let mut bytes = vec![0; if is_wary { MAX_WARY_PEEK } else { size.min(4096) }];
        let count = match net::recv(&*self.descriptor, &mut bytes[..], flags) {
            Ok((count @ 1.., _)) => count,
            Err(Errno::AGAIN) => return Opening::Silent,
            // libzmq finds the end for itself.
            _ => return Opening::Unknown(size),
        };
        self.opening.extend(&bytes[..count]);
        match Peer::from_opening(&self.opening) {
            Some(peer) => {
                self.opening.truncate(self.opening.len() - count);
                Opening::Known(peer)
            }
            None if is_wary && (count == bytes.len() || self.has_hung_up()) => Opening::Known(Peer::Stranger),
            None if is_wary => {
                self.opening.truncate(self.opening.len() - count);
                self.enter(Stage::Opening);
                Opening::Silent
            }
            None if self.opening[0] == 0xff => Opening::Unknown(count),
            None => {
                // Given the start of a shmem hello, libzmq would settle on ZMTP 1.0.
                let _ = net::recv(&*self.descriptor, &mut bytes[..count], RecvFlags::DONTWAIT);
                Opening::Silent
            }
        }
    }

    /// libzmq asks for `EPOLLOUT` before it takes a message from its queue, and until the last byte is written.
    pub fn is_writing(&self) -> bool {
        self.wish.events & EPOLLOUT as u32 != 0
    }

    /// Whether the kernel holds bytes that the peer has not read (ipc://) or acknowledged (tcp://).
    pub fn has_bytes_in_flight(&self) -> bool {
        let mut count: libc::c_int = 0;
        // SAFETY: the request writes one `int`.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::TIOCOUTQ, &mut count) };
        // The end of the stream counts as a byte.
        count > self.is_dead.into()
    }

    /// From now on, the host of a tcp:// peer may be silent for no longer than that.
    pub fn expect_answers(&mut self, timeout: Duration) {
        self.liveness = self.find_ends().map(|_| Liveness::start(self.descriptor.as_fd(), timeout));
    }

    /// Says whether it ended the link now. libzmq still reads all that has arrived, and then finds the end.
    pub fn end_if_dead(&mut self) -> bool {
        if self.liveness.take_if(|liveness| liveness.is_dead(self.descriptor.as_fd())).is_none() {
            return false;
        }
        self.is_dead = true;
        // Closing then discards the unsent bytes, which could otherwise arrive among those of the next link.
        let _ = net::sockopt::set_socket_linger(&*self.descriptor, Some(Duration::ZERO));
        self.shut(Shutdown::Both);
        true
    }

    /// Ends the connection as closing would, but keeps the descriptor's number.
    pub fn end_in_place(&self) {
        if self.is_dead {
            // This discards the unsent bytes. It fails only if the connection is gone already.
            let _ = net::connect_unspec(&*self.descriptor);
        } else {
            self.shut(Shutdown::Both);
        }
    }

    pub fn has_hung_up(&self) -> bool {
        let mut watched = [PollFd::new(&*self.descriptor, PollFlags::RDHUP)];
        rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(1)
    }

    pub fn shut(&self, how: Shutdown) {
        // It fails only if the connection is gone already.
        let _ = net::shutdown(&*self.descriptor, how);
    }

    /// Reads past libzmq, which has stopped reading if its queue is full. Says whether there was anything.
    pub fn discard_input(&mut self) -> bool {
        let mut bytes = [0; 64 << 10];
        // Bounded, since the peer may send faster than this reads.
        let reads = (0..64).take_while(|_| {
            let outcome = net::recv(&*self.descriptor, &mut bytes, RecvFlags::DONTWAIT).map(|(count, _)| count);
            self.note_end(outcome);
            outcome.is_ok_and(|count| count > 0)
        });
        reads.count() > 0
    }

    /// Takes note of what a read returned.
    pub fn note_end(&mut self, outcome: Result<usize, Errno>) {
        self.was_reset |= outcome == Err(Errno::CONNRESET);
        self.has_ended |= !matches!(outcome, Ok(1..) | Err(Errno::AGAIN | Errno::INTR));
    }

    pub fn find_ends(&self) -> Option<Ends> {
        let plain = |address: net::SocketAddrAny| {
            SocketAddr::try_from(address).ok().map(|it| SocketAddr::new(it.ip().to_canonical(), it.port()))
        };
        Some((plain(net::getsockname(&*self.descriptor).ok()?)?, plain(net::getpeername(&*self.descriptor).ok()??)?))
    }

    /// The kernel grows TCP's buffers by itself. With the 208 KiB that ipc:// gets, wake-ups take more time than copies.
    pub fn widen_ipc_buffer(&self) {
        // The kernel cuts it down to `wmem_max`, and a failure only costs speed.
        let _ = net::sockopt::set_socket_send_buffer_size(&*self.descriptor, 1 << 20);
    }

    /// The process at the other end of an ipc:// link, if it is in this pid namespace.
    pub fn peer_process(&self) -> Option<u32> {
        let peer = crate::os::peer_credentials(self.descriptor.as_fd()).ok()?;
        u32::try_from(peer.pid).ok().filter(|&pid| pid != 0)
    }

    /// Names the peer for the host: by the address that was dialled, or else as well as can be done.
    pub fn describe(&self) -> String {
        let address = self.address.as_ref().map(Address::to_string).unwrap_or_default();
        match (self.ends, self.peer_process()) {
            (Some((_, peer)), _) if self.is_accepted => format!("tcp://{peer}"),
            (None, Some(process)) if self.is_accepted => format!("pid {process} at {address}"),
            _ => address,
        }
    }

    /// Names the peer for the log.
    pub fn peer_name(&self) -> String {
        match (self.ends, self.peer_process()) {
            (Some((_, address)), _) => format!("the peer at {address}"),
            (None, Some(process)) => format!("the peer with pid {process}"),
            (None, None) => "a peer".into(),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(liveness) = self.liveness.take() {
            liveness.stop(self.descriptor.as_fd());
        }
    }
}

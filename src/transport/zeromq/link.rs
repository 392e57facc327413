//! One of libzmq's connections or listeners, as seen from its system calls.

use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, Shutdown};

use crate::os::fork::Private;

/// Both ends of a TCP connection: this one, and the peer's.
pub type Ends = (SocketAddr, SocketAddr);

pub enum Stage {
    /// Holds the bytes so far, until they tell what the peer is.
    Opening(Vec<u8>),
    /// The peer is welcome, and libzmq has yet to finish the handshake.
    Greeted,
    Up,
    Refused,
}

pub struct Link {
    descriptor: Private<OwnedFd>,
    /// The socket that it belongs to, once the monitor has told.
    pub owner: Option<u64>,
    pub stage: Stage,
    /// `None` for ipc://, and before the greeting.
    pub ends: Option<Ends>,
    /// What libzmq waits for, as epoll events.
    interest: u32,
    /// The peer has closed its end.
    pub has_ended: bool,
    /// The peer closed its end with bytes unread.
    pub was_reset: bool,
}

impl Link {
    pub fn new(descriptor: Private<OwnedFd>) -> Self {
        let stage = Stage::Opening(Vec::new());
        Self { descriptor, owner: None, stage, ends: None, interest: 0, has_ended: false, was_reset: false }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.stage, Stage::Up)
    }

    /// Returns the earlier interest.
    pub fn set_interest(&mut self, interest: u32) -> u32 {
        let before = std::mem::replace(&mut self.interest, interest);
        self.hang_up_if_refused();
        before
    }

    /// libzmq asks for `EPOLLOUT` before it takes a message from its queue, and until the last byte is written.
    pub fn is_writing(&self) -> bool {
        self.interest & libc::EPOLLOUT as u32 != 0
    }

    /// Whether the kernel holds bytes that the peer has not read (ipc://) or acknowledged (tcp://).
    pub fn has_bytes_in_flight(&self) -> bool {
        let mut count: libc::c_int = 0;
        // SAFETY: the request writes one `int`.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::TIOCOUTQ, &mut count) };
        count > 0
    }

    /// This end's greeting goes out first, so that the peer can name the mismatch too.
    pub fn hang_up_if_refused(&self) {
        if matches!(self.stage, Stage::Refused) && !self.is_writing() {
            self.shut(Shutdown::Both);
        }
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

    /// The process at the other end of an ipc:// link, if it is in this pid namespace.
    pub fn peer_process(&self) -> Option<u32> {
        // rustix cannot hold the pid 0 that stands for another namespace.
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let (value, mut size) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
        // SAFETY: the value has the size given.
        unsafe { libc::getsockopt(self.descriptor.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut size) };
        u32::try_from(peer.pid).ok().filter(|&pid| pid != 0)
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

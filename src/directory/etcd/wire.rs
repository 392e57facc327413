//! The TCP connections under ureq.
//!
//! ureq's own would stay open in a forked child, and a read from one could not be woken. With these, one thread can
//! wait for a watch and for its orders.

use std::fmt::{self, Debug};
use std::io;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport};

use crate::os::fork::Private;
use crate::os::{self, Deadline, Latch, lock};

const BUFFER_SIZE: usize = 16 << 10;
/// A watch is silent for hours, and a firewall might forget it.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// Makes connections, and bounds the waits of all of them.
#[derive(Clone)]
pub struct Wires(Arc<Mutex<(Deadline, Option<Arc<Latch>>)>>);

impl Wires {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new((Deadline::Now, None))))
    }

    /// From now on, a wait ends with `TimedOut` at the deadline, or when `wake` is raised.
    pub fn limit(&self, deadline: Deadline, wake: Option<&Arc<Latch>>) {
        *lock(&self.0) = (deadline, wake.cloned());
    }

    /// Repeats a call on a socket until it need not wait.
    fn finish<T>(
        &self,
        socket: &OwnedFd,
        wish: PollFlags,
        mut call: impl FnMut() -> Result<T, Errno>,
    ) -> io::Result<T> {
        let (deadline, wake) = lock(&self.0).clone();
        loop {
            match call() {
                Err(Errno::AGAIN | Errno::INTR | Errno::INPROGRESS | Errno::ALREADY) => {}
                outcome => return Ok(outcome?),
            }
            if deadline.has_passed() || wake.as_ref().is_some_and(|wake| wake.is_raised()) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let mut awaited: Vec<_> = wake.iter().map(|it| it.poll_fd()).chain([PollFd::new(socket, wish)]).collect();
            os::poll(&mut awaited, deadline).map_err(io::Error::other)?;
        }
    }

    fn dial(&self, address: SocketAddr) -> io::Result<Private<OwnedFd>> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = Private::open(|| net::socket_with(family, SocketType::STREAM, flags, None))?;
        sockopt::set_tcp_nodelay(&*socket, true)?;
        sockopt::set_socket_keepalive(&*socket, true)?;
        sockopt::set_tcp_keepidle(&*socket, KEEPALIVE_INTERVAL)?;
        self.finish(&socket, PollFlags::OUT, || net::connect(&*socket, &address))?;
        Ok(socket)
    }
}

impl Connector for Wires {
    type Out = Wire;

    fn connect(&self, details: &ConnectionDetails<'_>, _: Option<()>) -> Result<Option<Wire>, ureq::Error> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in details.uri.authority().map_or("", |it| it.as_str()).to_socket_addrs()? {
            outcome = outcome.or_else(|_: io::Error| self.dial(address));
        }
        Ok(Some(Wire { socket: outcome?, wires: self.clone(), buffers: LazyBuffers::new(BUFFER_SIZE, BUFFER_SIZE) }))
    }
}

/// Finds nothing: `connect` asks the name server, once for each connection. ureq would for each request, in a thread.
impl Resolver for Wires {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

pub struct Wire {
    socket: Private<OwnedFd>,
    wires: Wires,
    buffers: LazyBuffers,
}

impl Transport for Wire {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        let (socket, mut rest) = (&*self.socket, &self.buffers.output()[..amount]);
        while !rest.is_empty() {
            match self.wires.finish(socket, PollFlags::OUT, || net::send(socket, rest, SendFlags::NOSIGNAL)) {
                // The next read tells why, as when TLS has refused the client's certificate.
                Err(cause) if matches!(cause.kind(), BrokenPipe | ConnectionReset) => break,
                sent => rest = &rest[sent?..],
            }
        }
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        let (socket, room) = (&*self.socket, self.buffers.input_append_buf());
        let count = self.wires.finish(socket, PollFlags::IN, || rustix::io::read(socket, &mut *room))?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        net::recv(&*self.socket, &mut [0], RecvFlags::PEEK).err() == Some(Errno::AGAIN)
    }
}

impl Debug for Wires {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Wires")
    }
}

impl Debug for Wire {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(formatter)
    }
}

//! A libzmq context, and the settings that its sockets start with.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

use super::ffi::{ContextOption, RawContext, RawSocket, SocketOption};
use super::inproc::Directory;
use super::watch::Collector;
use super::{liveness, pool};
use crate::error::{Context as _, Result};
use crate::transport::{SocketType, TransportOptions};

/// Each socket has a monitor, which libzmq counts too, and closed ones count until they are reaped.
const MAX_SOCKETS: i32 = 1 << 16;
/// The most that one system call reads or writes, unless a single message is larger. libzmq's own is 8 KiB.
///
/// It fits into two of the kernel's packets, which hold a little less than 64 KiB.
pub const BATCH_SIZE: i32 = 127 << 10;

const SOCKET_SETTINGS: [(SocketOption, i32); 8] = [
    (SocketOption::InBatchSize, BATCH_SIZE),
    (SocketOption::OutBatchSize, BATCH_SIZE),
    (SocketOption::ListenBacklog, 4096),
    // Milliseconds, doubling from the first to the second.
    (SocketOption::ReconnectInterval, 10),
    (SocketOption::ReconnectIntervalMax, 200),
    // The kernel's own tries grow to a minute apart, and would be that late for a host that is back.
    (SocketOption::ConnectTimeout, 3000),
    // The probes are for `liveness`, whose verdict comes long before the kernel's.
    (SocketOption::Keepalive, 1),
    (SocketOption::KeepaliveCount, 30),
];

pub struct Context {
    /// Closed before `raw`, which would wait for it.
    pub collector: Collector,
    pub directory: Mutex<Directory>,
    probe_seconds: i32,
    raw: RawContext,
}

impl Context {
    pub fn new(options: &TransportOptions) -> Result<Self> {
        // With none, only inproc:// would work.
        Self::start(options.io_threads.max(1), options.peer_timeout).context("start ZeroMQ")
    }

    fn start(io_threads: u32, peer_timeout: Duration) -> io::Result<Self> {
        // libzmq aborts if one of its threads gets no descriptor. Each needs two, and so does the reaper.
        let needed = (0..2 * io_threads + 4).map(|_| eventfd(0, EventfdFlags::CLOEXEC));
        drop(needed.collect::<Result<Vec<_>, _>>()?);
        let raw = RawContext::new()?;
        raw.set(ContextOption::IoThreads, io_threads as i32)?;
        raw.set(ContextOption::MaxSockets, MAX_SOCKETS)?;
        // Otherwise messages point into the batch that they came in: misaligned, and each keeping all of it alive.
        raw.set(ContextOption::ZeroCopyReceive, 0)?;
        let collector = Collector::new(raw.socket(SocketType::Router)?, peer_timeout)?;
        let probe_seconds = liveness::probe_interval(peer_timeout).as_secs() as i32;
        Ok(Self { collector, probe_seconds, directory: Mutex::default(), raw })
    }

    pub fn socket(&self, socket_type: SocketType) -> io::Result<RawSocket> {
        let socket = self.raw.socket(socket_type)?;
        for (option, value) in SOCKET_SETTINGS {
            socket.set(option, value)?;
        }
        socket.set(SocketOption::KeepaliveIdle, self.probe_seconds)?;
        socket.set(SocketOption::KeepaliveInterval, self.probe_seconds)?;
        match socket_type {
            SocketType::Sub => socket.set_bytes(SocketOption::Subscribe, b"")?,
            // Otherwise a peer that restarts is ignored for good if its earlier messages are still unread.
            SocketType::Router | SocketType::Rep => socket.set(SocketOption::Handover, 1)?,
            _ => {}
        }
        if matches!(socket_type, SocketType::Pair | SocketType::Router | SocketType::Rep) {
            // A peer is held in its handshake for as long as another has its place.
            socket.set(SocketOption::HandshakeTimeout, 0)?;
        }
        Ok(socket)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        pool::trim();
    }
}

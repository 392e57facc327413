//! A libzmq context, and the settings that its sockets start with.

use std::io;
use std::sync::Mutex;

use rustix::event::{EventfdFlags, eventfd};

use super::ffi::{ContextOption, RawContext, RawSocket, SocketOption};
use super::inproc::Directory;
use super::pool;
use super::watch::Collector;
use crate::error::{Context as _, Result};
use crate::transport::SocketType;

/// Each socket has a monitor, which libzmq counts too, and closed ones count until they are reaped.
const MAX_SOCKETS: i32 = 1 << 16;
/// The most that one system call reads or writes, unless a single message is larger. libzmq's own is 8 KiB.
const BATCH_SIZE: i32 = 128 << 10;

const SOCKET_SETTINGS: [(SocketOption, i32); 9] = [
    (SocketOption::InBatchSize, BATCH_SIZE),
    (SocketOption::OutBatchSize, BATCH_SIZE),
    (SocketOption::ListenBacklog, 4096),
    // Milliseconds, doubling from the first to the second.
    (SocketOption::ReconnectInterval, 10),
    (SocketOption::ReconnectIntervalMax, 200),
    // A dead host is noticed in a minute. Its kernel answers for a slow peer, which ZMTP's heartbeats would drop.
    (SocketOption::Keepalive, 1),
    (SocketOption::KeepaliveIdle, 30),
    (SocketOption::KeepaliveInterval, 5),
    (SocketOption::KeepaliveCount, 6),
];

pub struct Context {
    /// Closed before `raw`, which would wait for it.
    pub collector: Collector,
    pub directory: Mutex<Directory>,
    raw: RawContext,
}

impl Context {
    pub fn new(io_threads: u32) -> Result<Self> {
        // With none, only inproc:// would work.
        Self::start(io_threads.max(1)).context("start ZeroMQ")
    }

    fn start(io_threads: u32) -> io::Result<Self> {
        // libzmq aborts if one of its threads gets no descriptor. Each needs two, and so does the reaper.
        let needed = (0..2 * io_threads + 4).map(|_| eventfd(0, EventfdFlags::CLOEXEC));
        drop(needed.collect::<Result<Vec<_>, _>>()?);
        let raw = RawContext::new()?;
        raw.set(ContextOption::IoThreads, io_threads as i32)?;
        raw.set(ContextOption::MaxSockets, MAX_SOCKETS)?;
        // Otherwise messages point into the batch that they came in: misaligned, and each keeping all of it alive.
        raw.set(ContextOption::ZeroCopyReceive, 0)?;
        let collector = Collector::new(raw.socket(SocketType::Router)?)?;
        Ok(Self { collector, directory: Mutex::default(), raw })
    }

    pub fn socket(&self, socket_type: SocketType) -> io::Result<RawSocket> {
        let socket = self.raw.socket(socket_type)?;
        for (option, value) in SOCKET_SETTINGS {
            socket.set(option, value)?;
        }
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

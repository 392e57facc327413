//! The part of libzmq's C interface that is used here.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::ptr::{self, NonNull};

use super::frame::Frame;
use crate::transport::{Events, SocketType};

pub const EFSM: c_int = 156_384_763;

pub const EVENT_CONNECTED: u16 = 0x0001;
pub const EVENT_LISTENING: u16 = 0x0008;
pub const EVENT_ACCEPTED: u16 = 0x0020;
pub const EVENT_HANDSHAKE_SUCCEEDED: u16 = 0x1000;

const DONTWAIT: c_int = 1;
const SNDMORE: c_int = 2;

#[derive(Clone, Copy)]
pub enum ContextOption {
    IoThreads = 1,
    MaxSockets = 2,
    ZeroCopyReceive = 10,
}

#[derive(Clone, Copy)]
pub enum SocketOption {
    RoutingId = 5,
    Subscribe = 6,
    SendKernel = 11,
    ReceiveKernel = 12,
    Descriptor = 14,
    Events = 15,
    Linger = 17,
    ReconnectInterval = 18,
    ListenBacklog = 19,
    ReconnectIntervalMax = 21,
    SendQueue = 23,
    ReceiveQueue = 24,
    Keepalive = 34,
    KeepaliveCount = 35,
    KeepaliveIdle = 36,
    KeepaliveInterval = 37,
    Ipv6 = 42,
    Handover = 56,
    ConnectRoutingId = 61,
    HandshakeTimeout = 66,
    ConnectTimeout = 79,
    Metadata = 95,
    InBatchSize = 101,
    OutBatchSize = 102,
}

unsafe extern "C" {
    safe fn zmq_ctx_new() -> *mut c_void;
    fn zmq_ctx_set_ext(context: *mut c_void, option: c_int, value: *const c_void, size: usize) -> c_int;
    fn zmq_ctx_term(context: *mut c_void) -> c_int;
    fn zmq_socket(context: *mut c_void, socket_type: c_int) -> *mut c_void;
    fn zmq_close(socket: *mut c_void) -> c_int;
    fn zmq_setsockopt(socket: *mut c_void, option: c_int, value: *const c_void, size: usize) -> c_int;
    fn zmq_getsockopt(socket: *mut c_void, option: c_int, value: *mut c_void, size: *mut usize) -> c_int;
    fn zmq_bind(socket: *mut c_void, endpoint: *const c_char) -> c_int;
    fn zmq_connect(socket: *mut c_void, endpoint: *const c_char) -> c_int;
    fn zmq_disconnect(socket: *mut c_void, endpoint: *const c_char) -> c_int;
    fn zmq_socket_monitor(socket: *mut c_void, endpoint: *const c_char, events: c_int) -> c_int;
    fn zmq_msg_send(frame: *mut Frame, socket: *mut c_void, flags: c_int) -> c_int;
    fn zmq_msg_recv(frame: *mut Frame, socket: *mut c_void, flags: c_int) -> c_int;
    pub fn zmq_msg_get(frame: *const Frame, property: c_int) -> c_int;
    pub fn zmq_msg_close(frame: *mut Frame) -> c_int;
}

/// Makes a call until no signal interrupts it.
#[inline(always)]
fn checked(mut call: impl FnMut() -> c_int) -> io::Result<()> {
    while call() < 0 {
        let cause = io::Error::last_os_error();
        if cause.kind() != io::ErrorKind::Interrupted {
            return Err(cause);
        }
    }
    Ok(())
}

#[inline(always)]
fn unless_blocked(outcome: io::Result<()>) -> io::Result<bool> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
        other => other.map(|()| true),
    }
}

/// Dropping it waits until all its sockets are closed.
pub struct RawContext(NonNull<c_void>);

// SAFETY: libzmq's contexts are thread-safe.
unsafe impl Send for RawContext {}
// SAFETY: as above.
unsafe impl Sync for RawContext {}

impl RawContext {
    pub fn new() -> io::Result<Self> {
        NonNull::new(zmq_ctx_new()).map(Self).ok_or_else(io::Error::last_os_error)
    }

    pub fn set(&self, option: ContextOption, value: c_int) -> io::Result<()> {
        let value = ptr::from_ref(&value).cast();
        // SAFETY: the context is open, and the value has the size given.
        checked(|| unsafe { zmq_ctx_set_ext(self.0.as_ptr(), option as c_int, value, size_of::<c_int>()) })
    }

    /// The socket drops its queues when it closes.
    pub fn socket(&self, socket_type: SocketType) -> io::Result<RawSocket> {
        // SAFETY: the context is open.
        let socket = unsafe { zmq_socket(self.0.as_ptr(), socket_type as c_int) };
        let socket =
            NonNull::new(socket).map(|it| RawSocket(it, Cell::new(None))).ok_or_else(io::Error::last_os_error)?;
        socket.set(SocketOption::Linger, 0)?;
        Ok(socket)
    }
}

impl Drop for RawContext {
    fn drop(&mut self) {
        // SAFETY: the context is open, and is not used again. Only a signal can make this fail.
        let _ = checked(|| unsafe { zmq_ctx_term(self.0.as_ptr()) });
    }
}

/// No call on it waits. It keeps the events that were last found, until another call may have reset the descriptor.
pub struct RawSocket(NonNull<c_void>, Cell<Option<Events>>);

// SAFETY: a libzmq socket may move between threads. It is not `Sync`.
unsafe impl Send for RawSocket {}

impl RawSocket {
    #[inline(always)]
    fn touch(&self) -> *mut c_void {
        self.1.set(None);
        self.0.as_ptr()
    }

    /// The events as they are now, unless the descriptor is readable.
    pub fn known_events(&self) -> Option<Events> {
        self.1.get()
    }

    pub fn set(&self, option: SocketOption, value: c_int) -> io::Result<()> {
        self.set_bytes(option, &value.to_ne_bytes())
    }

    pub fn set_bytes(&self, option: SocketOption, value: &[u8]) -> io::Result<()> {
        // SAFETY: the socket is open, and the value has the size given.
        checked(|| unsafe { zmq_setsockopt(self.touch(), option as c_int, value.as_ptr().cast(), value.len()) })
    }

    pub fn get(&self, option: SocketOption) -> io::Result<c_int> {
        let (mut value, mut size): (c_int, _) = (0, size_of::<c_int>());
        // SAFETY: the socket is open, and the value has the size given.
        checked(|| unsafe { zmq_getsockopt(self.touch(), option as c_int, (&raw mut value).cast(), &mut size) })?;
        Ok(value)
    }

    /// Also takes in the news from libzmq's threads, which resets the descriptor.
    pub fn events(&self) -> io::Result<Events> {
        let events = Events::from_bits_truncate(self.get(SocketOption::Events)? as u32);
        self.1.set(Some(events));
        Ok(events)
    }

    pub fn bind(&self, endpoint: &str) -> io::Result<()> {
        self.with_endpoint(zmq_bind, endpoint)
    }

    /// Undoes a bind or a connect, if there was one.
    pub fn detach(&self, endpoint: &str) {
        let _ = self.with_endpoint(zmq_disconnect, endpoint);
    }

    pub fn connect(&self, endpoint: &str) -> io::Result<()> {
        self.with_endpoint(zmq_connect, endpoint)
    }

    fn with_endpoint(
        &self,
        call: unsafe extern "C" fn(*mut c_void, *const c_char) -> c_int,
        endpoint: &str,
    ) -> io::Result<()> {
        let endpoint = CString::new(endpoint)?;
        // SAFETY: the socket is open, and the text ends with a zero.
        checked(|| unsafe { call(self.touch(), endpoint.as_ptr()) })
    }

    /// Publishes the events at an `inproc://` endpoint. libzmq's threads stall at the first one if nobody connects.
    pub fn monitor(&self, endpoint: &str, events: u16) -> io::Result<()> {
        let endpoint = CString::new(endpoint)?;
        // SAFETY: the socket is open, and the text ends with a zero.
        checked(|| unsafe { zmq_socket_monitor(self.0.as_ptr(), endpoint.as_ptr(), events.into()) })
    }

    /// Says whether libzmq took the frame, which is then left empty.
    #[inline(always)]
    pub fn send(&self, frame: &mut Frame, more: bool) -> io::Result<bool> {
        let flags = if more { DONTWAIT | SNDMORE } else { DONTWAIT };
        // SAFETY: the socket is open, and a `Frame` is a valid message.
        unless_blocked(checked(|| unsafe { zmq_msg_send(frame, self.touch(), flags) }))
    }

    /// Says whether there was a frame. What `frame` held is released.
    #[inline(always)]
    pub fn receive(&self, frame: &mut Frame) -> io::Result<bool> {
        // SAFETY: the socket is open, and a `Frame` is a valid message.
        unless_blocked(checked(|| unsafe { zmq_msg_recv(frame, self.touch(), DONTWAIT) }))
    }
}

impl Drop for RawSocket {
    fn drop(&mut self) {
        // SAFETY: the socket is open, and is not used again. A monitor would outlive it, and might outlive its reader.
        unsafe {
            zmq_socket_monitor(self.0.as_ptr(), ptr::null(), 0);
            zmq_close(self.0.as_ptr());
        }
    }
}

//! Turns payloads into libzmq's messages and back, without a copy.
//!
//! A buffer is one block of the pool, which starts with libzmq's own header. So a buffer that nobody shares becomes a
//! frame in place, and a received frame becomes a buffer. Any other payload travels in a [`Parcel`].
//!
//! [`Frame`] and [`Content`] mirror `msg.hpp` of libzmq 4.3.5, [`Connection`] knows `metadata.hpp`, and tests hold them
//! against it.

use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering};

use super::ledger::{self, Balance, Ledger};
use super::{ffi, pool};
use crate::error::{Result, error};
use crate::message::{Backing, Claim, FOREIGN, Payload};

const KIND_INLINE: u8 = 101;
const KIND_LONG: u8 = 102;
const FLAG_MORE: u8 = 1;
const FLAG_SHARED: u8 = 128;

type Release = unsafe extern "C" fn(data: *mut u8, hint: *mut c_void);

/// libzmq calls `release` with the last reference, and then gives the block back to the pool.
#[repr(C)]
struct Content {
    data: *mut u8,
    size: usize,
    release: Option<Release>,
    hint: *mut c_void,
    /// Counts the claims on a buffer, and the frames that have `FLAG_SHARED`.
    references: AtomicU32,
}

impl Content {
    #[inline(always)]
    fn new(data: *mut u8, size: usize) -> Self {
        Self { data, size, release: None, hint: ptr::null_mut(), references: AtomicU32::new(1) }
    }
}

static BUFFER: Backing = Backing {
    // SAFETY: a claim owns one reference, and the block came from the pool.
    release: |claim| unsafe {
        let references = references(claim);
        if references.load(Ordering::Acquire) == 1 || references.fetch_sub(1, Ordering::AcqRel) == 1 {
            pool::free(claim.owner.cast_mut().cast());
        }
    },
    share: |claim| {
        // SAFETY: the caller's claim is live.
        unsafe { references(claim) }.fetch_add(1, Ordering::Relaxed);
        Ok(claim)
    },
    // SAFETY: as above.
    count: |claim| unsafe { references(claim) }.load(Ordering::Acquire) as usize,
    shrunk: |_, _| {},
    queued: |_| {},
};

#[inline(always)]
unsafe fn references<'a>(claim: Claim) -> &'a AtomicU32 {
    // SAFETY: a live claim of `BUFFER` points to a `Content`.
    unsafe { &(*claim.owner.cast::<Content>()).references }
}

/// A new buffer. The layout has passed `message::check_layout`.
#[inline(always)]
pub fn allocate(size: usize, alignment: usize) -> Result<Payload> {
    let padding = if alignment > 16 { alignment } else { 0 };
    let block = block_of(size_of::<Content>() + padding + size)
        .ok_or_else(|| error!(NoMemory, "cannot allocate a message of {size} bytes: out of memory"))?;
    let mask = padding.saturating_sub(1);
    let data = block.wrapping_add(size_of::<Content>()).map_addr(|address| (address + mask) & !mask);
    // SAFETY: the block has room for the header, the padding and the bytes, and the claim owns it.
    unsafe {
        block.cast::<Content>().write(Content::new(data, size));
        Ok(Payload::new(data, size, &BUFFER, Claim { owner: block.cast(), token: 0 }))
    }
}

#[inline(always)]
fn block_of(size: usize) -> Option<*mut u8> {
    NonNull::new(pool::allocate(size)).map(NonNull::as_ptr)
}

unsafe extern "C" fn release_buffer(_: *mut u8, balance: *mut c_void) {
    // SAFETY: the part was issued against this balance.
    unsafe { ledger::release(balance.cast()) };
}

#[repr(C)]
struct Parcel {
    content: Content,
    balance: *mut Balance,
    payload: Payload,
}

unsafe extern "C" fn release_parcel(_: *mut u8, parcel: *mut c_void) {
    let parcel = parcel.cast::<Parcel>();
    // SAFETY: this was the last reference, and the part was issued against this balance.
    unsafe {
        (&raw mut (*parcel).payload).drop_in_place();
        ledger::release((*parcel).balance);
    }
}

/// A `zmq_msg_t`.
#[repr(C)]
pub struct Frame {
    metadata: *mut AtomicU32,
    /// With `inline_rest`, the bytes of an inline frame.
    content: *mut Content,
    inline_rest: [u8; 25],
    inline_size: u8,
    kind: u8,
    flags: u8,
    /// Only an `inproc://` peer sees it.
    pub sender: u32,
    group: [u8; 16],
}

// SAFETY: libzmq's messages may move between threads.
unsafe impl Send for Frame {}

impl Frame {
    pub const EMPTY: Self = Self {
        metadata: ptr::null_mut(),
        content: ptr::null_mut(),
        inline_rest: [0; 25],
        inline_size: 0,
        kind: KIND_INLINE,
        flags: 0,
        sender: 0,
        group: [0; 16],
    };

    /// A frame that holds up to 33 bytes itself.
    #[inline(always)]
    pub fn inline<const SIZE: usize>(bytes: &[u8; SIZE]) -> Self {
        const { assert!(SIZE <= 33) };
        let mut frame = Self { inline_size: SIZE as u8, ..Self::EMPTY };
        // SAFETY: `content` and `inline_rest` are 33 bytes in a row.
        unsafe { (&raw mut frame).byte_add(std::mem::offset_of!(Self, content)).cast::<[u8; SIZE]>().write(*bytes) };
        frame
    }

    /// The same for all frames of one connection, and 0 over `inproc://`.
    #[inline(always)]
    pub fn connection(&self) -> usize {
        self.metadata.addr()
    }

    /// The descriptor that it came by. Its reference to the connection passes to the result.
    pub fn take_connection(&mut self) -> (RawFd, Connection) {
        const SOURCE_DESCRIPTOR: c_int = 2;
        // SAFETY: the frame is a valid message.
        let descriptor = unsafe { ffi::zmq_msg_get(self, SOURCE_DESCRIPTOR) };
        let keeper = Self { metadata: std::mem::replace(&mut self.metadata, ptr::null_mut()), ..Self::EMPTY };
        (descriptor, Connection { keeper, absorbed: 0 })
    }

    /// Takes the payload, unless there is no memory. `fans_out` says that several peers may get the frame.
    ///
    /// The last part of a message comes with the ledger.
    #[inline(always)]
    pub fn pack(payload: &mut Payload, ledger: Option<&Ledger>, fans_out: bool) -> Result<Self> {
        let (data, size, balance) =
            (payload.address(), payload.size(), ledger.map_or(ptr::null_mut(), Ledger::balance));
        let content = match payload.claim_of(&BUFFER) {
            // SAFETY: the claim is live. As the only one, it owns the block, which passes to the frame.
            Some(claim) if !fans_out && unsafe { references(claim) }.load(Ordering::Acquire) == 1 => unsafe {
                let content = claim.owner.cast::<Content>().cast_mut();
                content.write(Content {
                    release: Some(release_buffer),
                    hint: balance.cast(),
                    ..Content::new(data, size)
                });
                payload.forget();
                content
            },
            _ => {
                let block = block_of(size_of::<Parcel>()).ok_or_else(|| error!(NoMemory, "out of memory"))?;
                // libzmq passes the address of an empty frame to `memcpy` too.
                let data = if size == 0 { block } else { data };
                let content = Content { release: Some(release_parcel), hint: block.cast(), ..Content::new(data, size) };
                // SAFETY: the block has the size and the alignment of a parcel.
                unsafe { block.cast::<Parcel>().write(Parcel { content, balance, payload: payload.take() }) };
                block.cast()
            }
        };
        ledger.inspect(|ledger| ledger.issue());
        Ok(Self { content, kind: KIND_LONG, ..Self::EMPTY })
    }

    /// Undoes [`Frame::pack`], for a frame that was not sent.
    pub fn withdraw(&mut self) -> Payload {
        // SAFETY: no other frame refers to the parcel.
        self.parcel().map_or_else(|| self.adopt(), |parcel| unsafe { (*parcel).payload.take() })
    }

    /// Sends the frame, and then marks its payload as queued.
    #[inline(always)]
    pub fn send(&mut self, socket: &ffi::RawSocket, more: bool) -> std::io::Result<bool> {
        // SAFETY: the frame keeps its parcel alive.
        let payload = self.parcel().map(|parcel| unsafe { &(*parcel).payload });
        // These kinds keep no such mark, and a host's free callback must not run in here.
        let Some(payload) = payload.filter(|it| it.claim_of(&BUFFER).or(it.claim_of(&FOREIGN)).is_none()) else {
            return socket.send(self, more);
        };
        // A second reference keeps the payload alive, however soon libzmq is done with it.
        // SAFETY: no other thread knows the content yet.
        unsafe { (*self.content).references.store(2, Ordering::Relaxed) };
        self.flags |= FLAG_SHARED;
        let _second = Self { ..*self };
        socket.send(self, more).inspect(|&taken| _ = taken.then(|| payload.mark_queued()))
    }

    /// The payload of a received frame, which is left empty. After a failure the frame is as it was.
    #[inline(always)]
    pub fn unpack(&mut self) -> Result<Payload> {
        let payload = match self.parcel() {
            // It came over inproc://. A new claim keeps the count of references exact.
            // SAFETY: the frame keeps its parcel alive.
            Some(parcel) => unsafe { &(*parcel).payload }.share()?,
            None if self.kind == KIND_LONG && self.flags & FLAG_SHARED == 0 => self.adopt(),
            None if self.bytes().is_empty() => Payload::EMPTY,
            None => {
                let mut copy = allocate(self.bytes().len(), 0)?;
                copy.fill(self.bytes());
                copy
            }
        };
        *self = Self::EMPTY;
        Ok(payload)
    }

    /// Takes the block of a long frame that is neither shared nor a parcel.
    #[inline(always)]
    fn adopt(&mut self) -> Payload {
        self.kind = KIND_INLINE;
        // SAFETY: the frame owned the block, and no longer refers to it.
        unsafe {
            let content = &mut *self.content;
            if let Some(release) = content.release.take() {
                release(content.data, content.hint);
            }
            *content.references.get_mut() = 1;
            Payload::new(content.data, content.size, &BUFFER, Claim { owner: self.content.cast(), token: 0 })
        }
    }

    /// Only a parcel is its own hint.
    #[inline(always)]
    fn parcel(&self) -> Option<*mut Parcel> {
        // SAFETY: a long frame keeps its content alive.
        (self.kind == KIND_LONG && unsafe { (*self.content).hint } == self.content.cast()).then(|| self.content.cast())
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: with libzmq's zero-copy receive turned off, a frame is long or inline.
        unsafe {
            match self.kind {
                KIND_LONG => std::slice::from_raw_parts((*self.content).data, (*self.content).size),
                _ => std::slice::from_raw_parts((&raw const self.content).cast(), self.inline_size.into()),
            }
        }
    }

    #[inline(always)]
    pub fn has_more(&self) -> bool {
        self.flags & FLAG_MORE != 0
    }
}

impl Drop for Frame {
    #[inline(always)]
    fn drop(&mut self) {
        if self.kind != KIND_INLINE || !self.metadata.is_null() {
            // SAFETY: the frame is a valid message, and is not used again.
            unsafe { ffi::zmq_msg_close(self) };
        }
    }
}

/// References to libzmq's record of a connection, which keep its address from being used again.
///
/// libzmq's thread takes one for each frame. Dropping them singly would pull the count to and fro between two cores.
pub struct Connection {
    keeper: Frame,
    absorbed: u16,
}

impl Connection {
    /// Takes over the frame's reference, if it came by this connection.
    #[inline(always)]
    pub fn absorb(&mut self, frame: &mut Frame) -> bool {
        if frame.metadata != self.keeper.metadata || frame.metadata.is_null() {
            return false;
        }
        frame.metadata = ptr::null_mut();
        self.absorbed += 1;
        if self.absorbed == u16::MAX {
            self.drop_absorbed();
        }
        true
    }

    fn drop_absorbed(&mut self) {
        if let count @ 1.. = std::mem::take(&mut self.absorbed) {
            // SAFETY: libzmq's `metadata_t` starts with its count, which the keeper holds above 0.
            unsafe { &*self.keeper.metadata }.fetch_sub(count.into(), Ordering::Release);
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.drop_absorbed();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::SocketType;

    unsafe extern "C" {
        fn zmq_msg_init_buffer(frame: *mut Frame, data: *const u8, size: usize) -> c_int;
        fn zmq_msg_copy(to: *mut Frame, from: *mut Frame) -> c_int;
    }

    #[test]
    fn the_layout_is_libzmqs() {
        assert_eq!((size_of::<Frame>(), size_of::<Content>()), (64, 40));
        for (size, kind) in [(33, KIND_INLINE), (34, KIND_LONG)] {
            let (bytes, mut frame, mut copy) = (Vec::from_iter(0..size), Frame::EMPTY, Frame::EMPTY);
            // SAFETY: both frames are valid, and the bytes have the size given.
            unsafe {
                assert_eq!(zmq_msg_init_buffer(&mut frame, bytes.as_ptr(), bytes.len()), 0);
                assert_eq!(zmq_msg_copy(&mut copy, &mut frame), 0);
            }
            assert_eq!((copy.kind, copy.bytes()), (kind, &bytes[..]));
            if kind == KIND_LONG {
                // SAFETY: a long frame keeps its content alive.
                let references = unsafe { &(*copy.content).references };
                assert_eq!((copy.flags, references.load(Ordering::Relaxed)), (FLAG_SHARED, 2));
            }
        }
    }

    #[test]
    fn a_connection_drops_the_references_that_it_has_absorbed() {
        let context = ffi::RawContext::new().unwrap();
        let [push, pull] = [SocketType::Push, SocketType::Pull].map(|it| context.socket(it).unwrap());
        let address = format!("ipc://@fmq-frame-{}", crate::os::random());
        pull.bind(&address).and_then(|()| push.connect(&address)).unwrap();
        let [mut first, mut second] = [Frame::EMPTY; 2];
        for frame in [&mut first, &mut second] {
            assert!(push.send(&mut Frame::inline(b"x"), false).unwrap());
            while !pull.receive(frame).unwrap() {
                std::thread::yield_now();
            }
        }
        let (_, mut connection) = first.take_connection();
        // SAFETY: the keeper holds a reference.
        let count = unsafe { &*connection.keeper.metadata };
        assert!(connection.absorb(&mut second) && !connection.absorb(&mut second));
        assert_eq!(count.load(Ordering::Relaxed), 3, "the link's, and one for each frame");
        connection.drop_absorbed();
        assert_eq!(count.load(Ordering::Relaxed), 2);
    }

    #[test]
    fn the_ledger_counts_a_part_until_libzmq_releases_it() {
        let ledger = Ledger::new();
        for fans_out in [false, true] {
            let frame = Frame::pack(&mut allocate(100, 0).unwrap(), Some(&ledger), fans_out).unwrap();
            assert_eq!(ledger.outstanding(), 1);
            drop(frame);
            assert_eq!(ledger.outstanding(), 0);
        }
    }
}

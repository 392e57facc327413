//! A message: a view of bytes, and one reference to whatever keeps them alive.
//!
//! Each kind of memory (the heap, shared memory, a libzmq frame) describes itself with a [`Backing`], so that any
//! message can go out on any transport.

mod foreign;
mod position;

use std::mem::{self, offset_of};
use std::ptr;

pub use foreign::{FOREIGN, foreign};
pub use foreign::{heap_block, on_heap};
pub use position::Position;

use crate::error::{Result, bail};

/// The largest message, in bytes.
pub const MAX_SIZE: usize = 1 << 40;
/// The largest alignment, in bytes.
pub const MAX_ALIGNMENT: usize = 1 << 30;
/// The most parts in one multipart message.
pub const MAX_PARTS: usize = 1 << 20;

/// One reference to some memory. Only its [`Backing`] knows what the two words mean.
#[derive(Clone, Copy)]
pub struct Claim {
    pub owner: *const (),
    pub token: u64,
}

/// The operations of one kind of memory. Each takes a live claim of that kind, on any thread.
///
/// Kinds are told apart by address, so each is a `static`.
pub struct Backing {
    /// Gives the claim up.
    pub release: unsafe fn(Claim),
    /// Makes one more claim on the same bytes. Several threads may do so at once.
    pub share: unsafe fn(Claim) -> Result<Claim>,
    /// How many claims there are on these bytes, in all processes.
    pub count: unsafe fn(Claim) -> usize,
    /// Only so many bytes are still needed through this claim.
    pub shrunk: unsafe fn(Claim, usize),
    /// The claim now waits in a send queue, and will be released without the user's help.
    pub queued: unsafe fn(Claim),
}

/// Bytes and the claim on them, apart from the message that carries them.
#[repr(C)]
pub struct Payload {
    claim: Claim,
    backing: Option<&'static Backing>,
    size: usize,
    data: *mut u8,
}

// SAFETY: every `Backing` works from any thread, and nothing else is reachable through a payload.
unsafe impl Send for Payload {}
// SAFETY: as above; `share` and `count` may run concurrently.
unsafe impl Sync for Payload {}

impl Payload {
    pub const EMPTY: Self =
        Self { data: ptr::null_mut(), size: 0, backing: None, claim: Claim { owner: ptr::null(), token: 0 } };

    /// # Safety
    /// `claim` must be a live claim of `backing`, which keeps `size` bytes at `data` valid until it is released.
    #[inline(always)]
    pub unsafe fn new(data: *mut u8, size: usize, backing: &'static Backing, claim: Claim) -> Self {
        Self { data, size, backing: Some(backing), claim }
    }

    /// Null if the payload is empty.
    #[inline(always)]
    pub fn data(&self) -> *mut u8 {
        if self.size == 0 { ptr::null_mut() } else { self.data }
    }

    /// Where the bytes start, even if there are none.
    #[inline(always)]
    pub fn address(&self) -> *mut u8 {
        self.data
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the claim keeps the bytes valid.
        if self.size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.data, self.size) } }
    }

    /// Overwrites a new payload of the same size as `bytes`.
    #[inline(always)]
    pub fn fill(&mut self, bytes: &[u8]) {
        assert_eq!(bytes.len(), self.size);
        if !bytes.is_empty() {
            // SAFETY: the claim keeps `size` bytes valid, and `&mut self` keeps `bytes` apart from them.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.data, bytes.len()) };
        }
    }

    #[inline(always)]
    pub fn has_backing(&self) -> bool {
        self.backing.is_some()
    }

    /// The claim, if it is of that kind.
    #[inline(always)]
    pub fn claim_of(&self, kind: &'static Backing) -> Option<Claim> {
        self.backing.is_some_and(|backing| ptr::eq(backing, kind)).then_some(self.claim)
    }

    /// Like an assignment to a payload that is known to be empty, with no release to get in the way.
    #[inline(always)]
    pub fn put(&mut self, contents: Self) {
        debug_assert!(!self.has_backing());
        mem::forget(mem::replace(self, contents));
    }

    /// Releases the claim, and leaves the payload empty.
    #[inline(always)]
    pub fn clear(&mut self) {
        if let Some(backing) = self.backing {
            self.forget();
            // SAFETY: the claim is live, and is not used again.
            unsafe { (backing.release)(self.claim) };
        }
    }

    /// Empties the payload without a release, because its claim has passed to someone else.
    #[inline(always)]
    pub fn forget(&mut self) {
        (self.size, self.backing) = (0, None);
    }

    #[inline(always)]
    pub fn take(&mut self) -> Self {
        mem::replace(self, Self::EMPTY)
    }

    /// Like `put(other.take())`, word by word. A wider read of words that were just written waits for all earlier stores.
    #[inline(always)]
    pub fn put_from(&mut self, other: &mut Self) {
        // SAFETY: each pointer comes from a reference, and `other` gives the claim up.
        self.put(unsafe {
            let claim =
                Claim { owner: ptr::read_volatile(&other.claim.owner), token: ptr::read_volatile(&other.claim.token) };
            let (data, size) = (ptr::read_volatile(&other.data), ptr::read_volatile(&other.size));
            Self { data, size, backing: ptr::read_volatile(&other.backing), claim }
        });
        other.forget();
    }

    /// A second payload over the same bytes.
    pub fn share(&self) -> Result<Self> {
        let Some(backing) = self.backing else { return Ok(Self::EMPTY) };
        // SAFETY: the claim is live.
        Ok(Self { claim: unsafe { (backing.share)(self.claim) }?, ..*self })
    }

    pub fn reference_count(&self) -> usize {
        // SAFETY: the claim is live.
        self.backing.map_or(1, |backing| unsafe { (backing.count)(self.claim) })
    }

    pub fn shrink(&mut self, size: usize) -> Result<()> {
        if size > self.size {
            bail!(Invalid, "a message of {} bytes cannot shrink to {size} bytes", self.size);
        }
        if let Some(backing) = self.backing {
            // SAFETY: the claim is live, and the bytes past `size` can no longer be reached through it.
            unsafe { (backing.shrunk)(self.claim, size) };
        }
        self.size = size;
        Ok(())
    }

    /// Tells the backing that this payload now waits in a send queue of this process.
    pub fn mark_queued(&self) {
        if let Some(backing) = self.backing {
            // SAFETY: the claim is live.
            unsafe { (backing.queued)(self.claim) };
        }
    }
}

impl Drop for Payload {
    #[inline(always)]
    fn drop(&mut self) {
        self.clear();
    }
}

/// A payload, and what is known about it.
#[repr(C)]
pub struct Message {
    pub payload: Payload,
    /// After a receive: further parts of the same multipart message follow.
    pub more: bool,
    /// Between a transport and the sequencing above it: this is no message, and only tells where the stream has got to.
    pub is_mark: bool,
    /// What was asked for, or 0. A receive into this message keeps to it.
    pub alignment: u32,
    /// After a receive: the id of the peer that it came from, or 0 if that is not known.
    pub source: u32,
    /// A sequenced channel sets it in each part that it receives. A send goes by that of the first part.
    pub position: Option<Position>,
}

impl Message {
    /// Of the size, the address and `more`, which the C ABI shows side by side.
    pub const OFFSETS_OF_CONTENTS: [usize; 3] =
        [offset_of!(Self, payload.size), offset_of!(Self, payload.data), offset_of!(Self, more)];

    pub const fn new(payload: Payload) -> Self {
        Self { payload, alignment: 0, more: false, is_mark: false, source: 0, position: None }
    }

    /// Takes all that a receive put into another message.
    #[inline(always)]
    pub fn receive_from(&mut self, other: Self) {
        *self = Self { alignment: self.alignment, ..other };
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        // A sender's messages have none of these, and its speed is set by the number of its stores.
        if self.alignment != 0 || self.source != 0 || self.more || self.position.is_some() {
            (self.alignment, self.more, self.source, self.position) = (0, false, 0, None);
        }
        self.payload.clear();
    }
}

impl Default for Message {
    fn default() -> Self {
        Self::new(Payload::EMPTY)
    }
}

/// Refuses a size or an alignment that no transport serves. An alignment of 0 asks for none.
#[inline(always)]
pub fn check_layout(size: usize, alignment: usize) -> Result<()> {
    if size > MAX_SIZE {
        bail!(Limit, "a message of {size} bytes is over the limit of {MAX_SIZE} bytes");
    }
    if alignment > MAX_ALIGNMENT || alignment & alignment.wrapping_sub(1) != 0 {
        bail!(Invalid, "alignment {alignment} is not a power of two up to {MAX_ALIGNMENT}");
    }
    Ok(())
}

#[inline(always)]
pub fn check_part_count(count: usize) -> Result<()> {
    if !(1..=MAX_PARTS).contains(&count) {
        bail!(Limit, "a message of {count} parts is outside the limits of 1 to {MAX_PARTS} parts");
    }
    Ok(())
}

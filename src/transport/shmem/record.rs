//! One part of a message, as it lies in a ring: its bytes if they are few, or else a reference to its block.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::layout::{CHUNK_WORDS, CHUNKS, LINK_BODIES};
use super::ring;
use super::session::Control;
use crate::os;

pub type Ring = ring::Ring<AtomicU64, CHUNK_WORDS>;
pub type Writer = ring::Writer<AtomicU64, CHUNK_WORDS>;
pub type Reader = ring::Reader<AtomicU64, CHUNK_WORDS>;
pub type Records = ring::Records<AtomicU64, CHUNK_WORDS>;

/// The most bytes that a record can hold.
pub const MAX_BYTES: usize = (Writer::MAX_RECORD as usize - 1) * 8;
pub const BLOCK_WORDS: u32 = 3;

const KIND: u64 = 3;
const BYTES: u64 = 1;
const SEGMENT_BLOCK: u64 = 2;
const REGION_BLOCK: u64 = 3;
const MORE: u64 = 4;
const STAYS_PUT: u64 = 8;

/// The lane that one side of a link writes. The caller keeps `control` mapped while it uses the ring.
pub fn ring(control: &Control, link: u32, side: usize) -> Ring {
    // SAFETY: the lane and all chunks lie in the control file.
    unsafe { Ring::new(&control.at(&LINK_BODIES, link).lanes[side], control.start_of(&CHUNKS).cast()) }
}

/// Names one reference to a block: four bits of flags, then its space, its slot and its root slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference(pub u64);

impl Reference {
    #[inline(always)]
    pub fn root_of(slot: u32, space: u32, in_region: bool) -> Self {
        let kind = if in_region { REGION_BLOCK } else { SEGMENT_BLOCK };
        Self(kind | u64::from(space) << 4 | u64::from(slot) << 16 | u64::from(slot) << 40)
    }

    /// The block's address matters, so its bytes must not travel in the ring.
    pub fn staying_put(self) -> Self {
        Self(self.0 | STAYS_PUT)
    }

    /// Another reference to the same block.
    pub fn in_slot(self, slot: u32) -> Self {
        Self(self.0 & !(0xff_ffff << 16) | u64::from(slot) << 16)
    }

    #[inline(always)]
    pub fn space(self) -> u32 {
        (self.0 >> 4) as u32 & 0xfff
    }

    #[inline(always)]
    pub fn slot(self) -> u32 {
        (self.0 >> 16) as u32 & 0xff_ffff
    }

    #[inline(always)]
    pub fn root(self) -> u32 {
        (self.0 >> 40) as u32
    }

    #[inline(always)]
    pub fn is_root(self) -> bool {
        self.slot() == self.root()
    }

    #[inline(always)]
    pub fn is_in_region(self) -> bool {
        self.0 & KIND == REGION_BLOCK
    }

    #[inline(always)]
    pub fn may_move(self) -> bool {
        self.0 & (KIND | STAYS_PUT) == SEGMENT_BLOCK && self.is_root()
    }
}

pub enum Part<'a> {
    Bytes(&'a [u8]),
    Block { reference: Reference, offset: u64, size: usize },
}

#[inline(always)]
pub fn words_for_bytes(size: usize) -> u32 {
    1 + size.div_ceil(8) as u32
}

/// Appends a part, for which words were reserved.
#[inline(always)]
pub fn write(writer: &mut Writer, part: Part<'_>, more: bool) {
    let more = if more { MORE } else { 0 };
    match part {
        Part::Bytes(bytes) => {
            assert!(bytes.len() <= MAX_BYTES);
            // SAFETY: the words are those for that size.
            unsafe { put_bytes(writer.push(words_for_bytes(bytes.len())), bytes, more) };
        }
        Part::Block { reference, offset, size } => {
            let words = writer.push(BLOCK_WORDS);
            words[0].store(reference.0 | more, Relaxed);
            words[1].store(offset, Relaxed);
            words[2].store(size as u64, Relaxed);
        }
    }
}

/// Appends a message for each `size` bytes. They were reserved, and unless there is only one they fit in this chunk.
#[inline(always)]
pub fn write_each(writer: &mut Writer, bytes: &[u8], size: usize) {
    assert!(size <= MAX_BYTES);
    let length = words_for_bytes(size);
    let total = length * (bytes.len() / size) as u32;
    let start = writer.push(total).as_ptr();
    // The same place in the next chunk, which the reader has had in its cache.
    let ahead = writer.ahead(CHUNK_WORDS - total);
    let length = length as usize;
    for (at, bytes) in bytes.chunks_exact(size).enumerate() {
        (0..length).step_by(8).for_each(|word| os::prefetch_for_write(ahead.wrapping_add(at * length + word)));
        // SAFETY: that many words were pushed for each message.
        unsafe { put_bytes(std::slice::from_raw_parts(start.add(at * length), length), bytes, 0) };
    }
}

#[inline(always)]
fn head_of_bytes(size: usize) -> u64 {
    BYTES | (size as u64) << 8
}

/// # Safety
/// `words` must be a new record of `words_for_bytes` words.
#[inline(always)]
unsafe fn put_bytes(words: &[AtomicU64], bytes: &[u8], more: u64) {
    words[0].store(head_of_bytes(bytes.len()) | more, Relaxed);
    // SAFETY: the words after the first have room for the bytes, and no reader looks at them before the commit.
    unsafe { copy_few(bytes, words.as_ptr().add(1).cast_mut().cast()) };
}

/// Moves past the next message and copies it, if it lies in the ring and just fills the place.
#[inline(always)]
pub fn read_copy(records: &mut Records, place: &mut [u8]) -> bool {
    let fits = records.peek() == head_of_bytes(place.len());
    if fits {
        // SAFETY: the record and the place both have that many bytes.
        unsafe { copy_few(take_bytes(records, place.len()), place.as_mut_ptr()) };
    }
    fits
}

/// # Safety
/// The record that was peeked at must have that many bytes.
#[inline(always)]
unsafe fn take_bytes<'a>(records: &mut Records, size: usize) -> &'a [u8] {
    let words = records.take(words_for_bytes(size));
    // SAFETY: the bytes follow the first word, and the writer does not touch them until the reader commits.
    unsafe { std::slice::from_raw_parts(words.as_ptr().add(1).cast(), size) }
}

/// The next part, and whether more follow. Its bytes are valid until the reader commits.
#[inline(always)]
pub fn read<'a>(records: &mut Records) -> (Part<'a>, bool) {
    let first = records.peek();
    let part = if first & KIND == BYTES {
        // SAFETY: the first word has the size.
        Part::Bytes(unsafe { take_bytes(records, (first >> 8) as usize) })
    } else {
        let words = records.take(BLOCK_WORDS);
        let (offset, size) = (words[1].load(Relaxed), words[2].load(Relaxed) as usize);
        Part::Block { reference: Reference(first & !MORE), offset, size }
    };
    (part, first & MORE != 0)
}

/// Moves past the next message, visits its references, and returns its size.
pub fn references(records: &mut Records, mut visit: impl FnMut(Reference)) -> usize {
    let mut total = 0;
    loop {
        let (part, more) = read(records);
        match part {
            Part::Bytes(bytes) => total += bytes.len(),
            Part::Block { reference, size, .. } => {
                total += size;
                visit(reference);
            }
        }
        if !more {
            return total;
        }
    }
}

/// A `memcpy` that needs no call for 8 to 64 bytes.
///
/// # Safety
/// `to` must have room for the bytes, apart from them.
#[inline(always)]
pub unsafe fn copy_few(bytes: &[u8], to: *mut u8) {
    let (from, size) = (bytes.as_ptr(), bytes.len());
    // SAFETY: both ranges lie within `size`, and may overlap each other.
    let both_ends = |half: usize| unsafe {
        from.copy_to_nonoverlapping(to, half);
        from.add(size - half).copy_to_nonoverlapping(to.add(size - half), half);
    };
    match size {
        32..=64 => both_ends(32),
        16..32 => both_ends(16),
        8..16 => both_ends(8),
        // SAFETY: promised by the caller.
        _ => unsafe { from.copy_to_nonoverlapping(to, size) },
    }
}

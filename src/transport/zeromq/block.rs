//! The pool's memory, as it comes from the system and goes back to it.

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::mm::{self, MapFlags, ProtFlags};

/// Each block starts with its size. What follows is aligned to 8 bytes, and to 16 after libzmq's 40-byte header.
pub const PREFIX: usize = size_of::<usize>();
/// Blocks from this size on are mapped. `malloc` would keep freed ones from the kernel, behind any that is in use.
const MAPPED_SIZE: usize = 512 << 10;

static MAPPED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The size of all large blocks, in use or not.
pub fn mapped_bytes() -> usize {
    MAPPED_BYTES.load(Ordering::Relaxed)
}

pub struct Block(NonNull<usize>);

// SAFETY: it owns its memory.
unsafe impl Send for Block {}

impl Block {
    /// The size includes the prefix.
    pub fn new(size: usize) -> Option<Self> {
        // SAFETY: any size may be asked for, and the kernel chooses the address.
        let start = unsafe {
            if size < MAPPED_SIZE {
                libc::malloc(size)
            } else {
                let access = ProtFlags::READ | ProtFlags::WRITE;
                let start = mm::mmap_anonymous(ptr::null_mut(), size, access, MapFlags::PRIVATE).ok()?;
                MAPPED_BYTES.fetch_add(size, Ordering::Relaxed);
                start
            }
        };
        let start = NonNull::new(start.cast::<usize>())?;
        // SAFETY: a block has room for its prefix.
        unsafe { start.write(size) };
        Some(Self(start))
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        // SAFETY: the prefix was written when the block was made.
        unsafe { self.0.read() }
    }

    /// What follows the prefix.
    #[inline(always)]
    pub fn into_memory(self) -> *mut u8 {
        ManuallyDrop::new(self).0.as_ptr().wrapping_add(1).cast()
    }

    /// # Safety
    /// `memory` must come from [`Block::into_memory`], and the block owns it again.
    #[inline(always)]
    pub unsafe fn from_memory(memory: *mut u8) -> Self {
        // SAFETY: the prefix lies before the memory.
        Self(unsafe { NonNull::new_unchecked(memory.cast::<usize>().sub(1)) })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (start, size) = (self.0.as_ptr().cast(), self.size());
        // SAFETY: the size tells where the memory came from, and it is not used again.
        unsafe {
            if size < MAPPED_SIZE {
                return libc::free(start);
            }
            // At the limit of mappings the kernel cannot split one, but it can still take the pages.
            let _ = mm::munmap(start, size).or_else(|_| mm::madvise(start, size, mm::Advice::LinuxDontNeed));
        }
        MAPPED_BYTES.fetch_sub(size, Ordering::Relaxed);
    }
}

//! Mapped memory, for regions and segments.
//!
//! `memmap2` can neither align a mapping nor pass the user's own flags, and both are needed here.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, ptr};

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use crate::error::{Context, Result};
use crate::message::MAX_ALIGNMENT;
use crate::os::fork::CopyOnFork;

pub struct Mapping {
    base: *mut u8,
    size: usize,
    /// The address range that was set aside in order to align `base`.
    reserved: (*mut libc::c_void, usize),
    copy_on_fork: Option<CopyOnFork>,
}

// SAFETY: it only owns an address range.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps a file, or private memory if there is none, with further `mmap` flags.
    ///
    /// The base is aligned to [`Mapping::alignment`], so an offset has the same alignment in every process.
    pub fn new(file: Option<&File>, size: usize, flags: i32) -> Result<Self> {
        let map = |address, length, protection, flags, descriptor| {
            // SAFETY: the kernel picks the address, or it lies inside the range reserved by the first call.
            match unsafe { libc::mmap(address, length, protection, flags, descriptor, 0) } {
                libc::MAP_FAILED => Err(io::Error::last_os_error()).context(format_args!("map {size} bytes")),
                address => Ok(address),
            }
        };
        let alignment = Self::alignment(size);
        let length = size.next_multiple_of(alignment) + alignment;
        let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = map(ptr::null_mut(), length, libc::PROT_NONE, private | libc::MAP_NORESERVE, -1)?;
        let base = start.map_addr(|address| address.next_multiple_of(alignment));
        let mapping = Self { base: base.cast(), size, reserved: (start, length), copy_on_fork: None };
        let (sharing, descriptor) = file.map_or((private, -1), |file| (libc::MAP_SHARED, file.as_raw_fd()));
        map(base, size, libc::PROT_READ | libc::PROT_WRITE, flags | sharing | libc::MAP_FIXED, descriptor)?;
        Ok(mapping)
    }

    /// Maps a segment. A forked child has no claim on its blocks, so what it writes there must reach nobody.
    pub fn of_segment(file: File, size: usize) -> Result<Self> {
        let mut mapping = Self::new(Some(&file), size, 0)?;
        // SAFETY: it is dropped before the range is unmapped.
        mapping.copy_on_fork = Some(unsafe { CopyOnFork::new(mapping.base.addr(), size, file) });
        Ok(mapping)
    }

    /// The alignment of a mapping of that size.
    pub fn alignment(size: usize) -> usize {
        (1 << size.max(1).ilog2()).clamp(2 << 20, MAX_ALIGNMENT)
    }

    #[inline(always)]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn lock(&self) -> Result<()> {
        // SAFETY: the range is mapped.
        unsafe { rustix::mm::mlock(self.base.cast(), self.size) }
            .context(format_args!("lock {} bytes in RAM (see `ulimit -l`)", self.size))
    }

    pub fn zero(&self) {
        // SAFETY: the range is mapped and writable.
        unsafe { self.base.write_bytes(0, self.size) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.copy_on_fork = None;
        // SAFETY: the range is this mapping's own.
        unsafe { libc::munmap(self.reserved.0, self.reserved.1) };
    }
}

/// Gives a range of a file its pages now, so that a full file system is an error here and not SIGBUS later.
pub fn back(file: &File, offset: u64, length: u64) -> rustix::io::Result<()> {
    // tmpfs undoes an interrupted call, so a long one would never finish under a profiler's timer signal.
    const STEP: u64 = 8 << 20;
    let mut done = 0;
    while done < length {
        match rustix::fs::fallocate(file, FallocateFlags::empty(), offset + done, STEP.min(length - done)) {
            Ok(()) => done += STEP,
            Err(Errno::INTR) => {}
            Err(Errno::OPNOTSUPP) => break,
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

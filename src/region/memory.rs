//! Mapped memory, for regions and segments.
//!
//! `memmap2` can neither align a mapping nor pass the user's own flags, and both are needed here.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use crate::error::{Context, Error, Result};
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

    pub fn lock(&self, is_leaving: &AtomicBool) -> Result<()> {
        in_steps(0..self.size as u64, is_leaving, |step| {
            // SAFETY: the range is mapped.
            unsafe { rustix::mm::mlock(self.base.add(step.start as usize).cast(), (step.end - step.start) as usize) }
                .context(format_args!("lock {} bytes in RAM (see `ulimit -l`)", self.size))
        })
    }

    /// Nothing else may be using those bytes.
    pub fn zero(&self, range: Range<u64>, is_leaving: &AtomicBool) -> Result<()> {
        in_steps(range.start..range.end.min(self.size as u64), is_leaving, |step| {
            // SAFETY: the range is mapped and writable.
            unsafe { self.base.add(step.start as usize).write_bytes(0, (step.end - step.start) as usize) };
            Ok(())
        })
    }
}

/// Preparing gigabytes takes seconds, which a device that is leaving does not wait for.
pub fn in_steps(range: Range<u64>, is_leaving: &AtomicBool, work: impl Fn(Range<u64>) -> Result<()>) -> Result<()> {
    const STEP: u64 = 16 << 20;
    range.clone().step_by(STEP as usize).try_for_each(|start| match is_leaving.load(Relaxed) && start > range.start {
        true => Err(Error::INTERRUPTED),
        false => work(start..range.end.min(start + STEP)),
    })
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

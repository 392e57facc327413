//! Sends what has been written to the disk in a steady stream, on a thread that starts when there is some.
//!
//! Left alone, the kernel would let gigabytes of dirty pages pile up, and then stall every writer on the host.
//!
//! What has reached the disk stays in the page cache, unless the writer is busy. That one is much faster if it gets the
//! same pages again, and would only push all else out of the cache.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::fs::{Advice, FallocateFlags};

use crate::os::{self, lock};

/// What is handed to the disk at once.
const STRIDE: u64 = 8 << 20;
/// How many strides may be on their way, and how many more may wait for that.
const DEPTH: usize = 16;
const SLACK: usize = 4;
/// A writer is busy if writing takes this share of its time. Receiving and copying small messages may take the rest.
const BUSY_SHARE: f64 = 0.3;
/// The weight of the latest stride in that share.
const WEIGHT: f64 = 0.25;
/// From this size on, a write gains more from an allocation of its own than that costs.
const LARGE_WRITE: u64 = 512 << 10;

pub struct WriteBehind {
    /// Of the current file, the bytes that have been handed over.
    handed: u64,
    /// When the current stride began, and how long its writes have taken.
    stride_time: (Instant, Duration),
    busy_share: f64,
    /// A reader is about to want what is written.
    pub keeps_cache: bool,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    due: VecDeque<Stride>,
    on_their_way: VecDeque<Stride>,
    /// The kernel tells of a failure once, so a later sync would not.
    failure: Option<io::Error>,
    is_ending: bool,
}

#[derive(Clone)]
struct Stride {
    file: Arc<File>,
    offset: u64,
    size: u64,
    leaves_cache: bool,
}

impl WriteBehind {
    pub fn new() -> Self {
        let stride_time = (Instant::now(), Duration::ZERO);
        Self { handed: 0, stride_time, busy_share: 0.0, keeps_cache: false, shared: Arc::default(), thread: None }
    }

    /// A write to these bytes of the current file is next. Left alone, a file system books them block by block.
    pub fn prepare(&self, file: &File, bytes: Range<u64>) {
        if bytes.end - bytes.start >= LARGE_WRITE && self.busy_share > BUSY_SHARE {
            // The write tells of a full disk.
            let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, bytes.start, bytes.end - bytes.start);
        }
    }

    /// The current file has grown to that length, in a write that began then. It waits while the disk is far behind.
    pub fn grown(&mut self, file: &Arc<File>, length: u64, began: Instant) {
        self.stride_time.1 += began.elapsed();
        self.hand_over(file, length - length % STRIDE);
    }

    /// The current file is complete, and the next one starts at offset 0.
    pub fn finished(&mut self, file: &Arc<File>, length: u64) {
        self.hand_over(file, length);
        self.handed = 0;
    }

    pub fn take_failure(&mut self) -> io::Result<()> {
        lock(&self.shared.queue).failure.take().map_or(Ok(()), Err)
    }

    /// Lets go of deleted files, whose space would stay in use.
    pub fn forget_deleted(&mut self) {
        let Queue { due, on_their_way, .. } = &mut *lock(&self.shared.queue);
        for strides in [due, on_their_way] {
            strides.retain(|stride| !super::folder::is_deleted(&stride.file));
        }
    }

    /// Ends the thread, so that it learns of no further failure.
    pub fn rest(&mut self) {
        if let Some(thread) = self.thread.take() {
            lock(&self.shared.queue).is_ending = true;
            self.shared.changed.notify_all();
            os::join(thread);
            lock(&self.shared.queue).is_ending = false;
        }
    }

    fn hand_over(&mut self, file: &Arc<File>, end: u64) {
        if end <= self.handed {
            return;
        }
        let ((began, writing), now) = (self.stride_time, Instant::now());
        let share = writing.div_duration_f64((now - began).max(Duration::from_nanos(1)));
        self.busy_share += (share - self.busy_share) * WEIGHT;
        let leaves_cache = self.busy_share > BUSY_SHARE && !self.keeps_cache;
        for offset in (std::mem::replace(&mut self.handed, end)..end).step_by(STRIDE as usize) {
            self.enqueue(Stride { file: file.clone(), offset, size: STRIDE.min(end - offset), leaves_cache });
        }
        self.stride_time = (now, now.elapsed());
    }

    fn enqueue(&mut self, stride: Stride) {
        if self.thread.is_none() {
            let shared = self.shared.clone();
            // With no thread to spare, the kernel writes in its own time.
            let Ok(thread) = os::spawn("fmq-write-out", move || shared.run()) else { return };
            self.thread = Some(thread);
        }
        let room = self.shared.changed.wait_while(lock(&self.shared.queue), |queue| queue.due.len() >= SLACK);
        room.unwrap_or_else(PoisonError::into_inner).due.push_back(stride);
        self.shared.changed.notify_all();
    }
}

impl Drop for WriteBehind {
    fn drop(&mut self) {
        self.rest();
    }
}

impl Shared {
    fn run(&self) {
        while let Some((newest, oldest)) = self.next() {
            let started = newest.write_out(libc::SYNC_FILE_RANGE_WRITE);
            if let Err(cause) = started.and(oldest.map_or(Ok(()), Stride::finish)) {
                lock(&self.queue).failure.get_or_insert(cause);
            }
        }
    }

    /// A stride to start, and one to wait for if too many are on their way.
    fn next(&self) -> Option<(Stride, Option<Stride>)> {
        let work = self.changed.wait_while(lock(&self.queue), |queue| queue.due.is_empty() && !queue.is_ending);
        let mut queue = work.unwrap_or_else(PoisonError::into_inner);
        let newest = if queue.is_ending { None } else { queue.due.pop_front() }?;
        self.changed.notify_all();
        queue.on_their_way.push_back(newest.clone());
        Some((newest, if queue.on_their_way.len() > DEPTH { queue.on_their_way.pop_front() } else { None }))
    }
}

impl Stride {
    fn finish(self) -> io::Result<()> {
        self.write_out(libc::SYNC_FILE_RANGE_WAIT_BEFORE)?;
        if self.leaves_cache {
            // It is only advice.
            let _ = rustix::fs::fadvise(&self.file, self.offset, NonZeroU64::new(self.size), Advice::DontNeed);
        }
        Ok(())
    }

    fn write_out(&self, flags: u32) -> io::Result<()> {
        // SAFETY: it takes no pointer.
        if unsafe { libc::sync_file_range(self.file.as_raw_fd(), self.offset as i64, self.size as i64, flags) } == 0 {
            return Ok(());
        }
        match io::Error::last_os_error() {
            // A sandbox or a file system may lack the call. Then the kernel writes in its own time.
            cause if matches!(cause.raw_os_error(), Some(libc::ENOSYS | libc::EPERM | libc::EOPNOTSUPP)) => Ok(()),
            cause => Err(cause),
        }
    }
}

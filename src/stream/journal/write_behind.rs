//! Sends what has been written to the disk in a steady stream.
//!
//! Left alone, the kernel would let gigabytes of dirty pages pile up, and then stall every writer on the host.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;

/// What is handed to the disk at once.
const STRIDE: u64 = 8 << 20;
/// How many strides may be on their way.
const DEPTH: usize = 16;

#[derive(Default)]
pub struct WriteBehind {
    /// Of the current file, the bytes that have been handed over.
    started: u64,
    on_their_way: VecDeque<(Arc<File>, Range<u64>)>,
    /// The kernel tells of a failure once, so a later sync would not.
    failure: Option<io::Error>,
}

impl WriteBehind {
    /// The current file has grown to that length. It waits while the disk is too far behind.
    pub fn grown(&mut self, file: &Arc<File>, length: u64) {
        while self.started + STRIDE <= length {
            self.start(file, self.started + STRIDE);
        }
    }

    /// The current file is complete, and the next one starts at offset 0.
    pub fn finished(&mut self, file: &Arc<File>, length: u64) {
        if self.started < length {
            self.start(file, length);
        }
        self.started = 0;
    }

    pub fn take_failure(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Lets go of deleted files, whose space would stay in use.
    pub fn forget_deleted(&mut self) {
        self.on_their_way.retain(|(file, _)| !super::folder::is_deleted(file));
    }

    fn start(&mut self, file: &Arc<File>, end: u64) {
        let range = std::mem::replace(&mut self.started, end)..end;
        let mut outcome = write_out(file, &range, libc::SYNC_FILE_RANGE_WRITE);
        self.on_their_way.push_back((file.clone(), range));
        if self.on_their_way.len() > DEPTH
            && let Some((file, range)) = self.on_their_way.pop_front()
        {
            outcome = outcome.and(write_out(&file, &range, libc::SYNC_FILE_RANGE_WAIT_BEFORE));
        }
        self.failure = self.failure.take().or(outcome.err());
    }
}

fn write_out(file: &File, range: &Range<u64>, flags: u32) -> io::Result<()> {
    let (offset, size) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: it takes no pointer.
    if unsafe { libc::sync_file_range(file.as_raw_fd(), offset, size, flags) } == 0 {
        return Ok(());
    }
    match io::Error::last_os_error() {
        // A sandbox or a file system may lack the call. Then the kernel writes in its own time.
        cause if matches!(cause.raw_os_error(), Some(libc::ENOSYS | libc::EPERM | libc::EOPNOTSUPP)) => Ok(()),
        cause => Err(cause),
    }
}

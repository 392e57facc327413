//! Disk space that a swap in use keeps for closing, which must store what is in memory even if the disk has filled.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, FallocateFlags, Mode, OFlags};

use crate::os::fork::Private;

/// A file with no name, so the space is free again when this is dropped or its process dies.
pub struct Reserve {
    _file: Option<Private<OwnedFd>>,
}

impl Reserve {
    /// Takes the first of these sizes that the disk has. Where it has none, or cannot allocate ahead, nothing is kept.
    pub fn take(folder: &Path, sizes: &[u64]) -> Self {
        let allocate = |&size: &u64| {
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            let file = Private::open(|| fs::open(folder, flags, Mode::WUSR)).ok()?;
            fs::fallocate(&*file, FallocateFlags::empty(), 0, size).ok().map(|()| file)
        };
        Self { _file: sizes.iter().find_map(allocate) }
    }
}

//! The file of a bound `ipc://` address.

use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use super::Address;

/// Dropping it removes the file, unless another socket has been bound there since.
pub struct BoundFile {
    /// Absolute, since the host may change its folder.
    path: PathBuf,
    inode: u64,
}

impl BoundFile {
    /// Of an address that was just bound, if that made a file.
    pub fn of(address: &Address) -> Option<Self> {
        let path = path::absolute(address.file()?).ok()?;
        Some(Self { inode: inode(&path)?, path })
    }
}

impl Drop for BoundFile {
    fn drop(&mut self) {
        if inode(&self.path) == Some(self.inode) {
            // The next bind replaces a file that stays.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|metadata| metadata.ino())
}

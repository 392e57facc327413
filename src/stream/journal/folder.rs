//! A journal's folder: the names of its files, and the writer's lock.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Context, Result, bail};
use crate::os::byte_lock;
use crate::os::fork::Private;

const LOCK: &str = "fmq-lock";
const SEGMENT_SUFFIX: &str = ".fmqr";
const INDEX_SUFFIX: &str = ".fmqi";
const DIGITS: usize = 20;

#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    /// The permissions of new folders, before the umask.
    mode: u32,
}

impl Folder {
    pub fn new(path: impl AsRef<Path>) -> Self {
        // The host may change its working directory later.
        Self { path: std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().into()), mode: 0o777 }
    }

    /// One whose new files only their owner can use.
    pub fn private(path: impl AsRef<Path>) -> Self {
        Self { mode: 0o700, ..Self::new(path) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A segment goes by the index of its first message.
    pub fn segment_path(&self, segment: u64) -> PathBuf {
        self.path.join(format!("{segment:0DIGITS$}{SEGMENT_SUFFIX}"))
    }

    pub(super) fn index_path(&self, segment: u64) -> PathBuf {
        self.path.join(format!("{segment:0DIGITS$}{INDEX_SUFFIX}"))
    }

    /// The oldest comes first.
    pub fn segments(&self) -> Result<Vec<u64>> {
        let list = || -> io::Result<_> {
            let mut segments = Vec::new();
            for entry in fs::read_dir(&self.path)? {
                let name = entry?.file_name();
                let digits = name.to_str().and_then(|name| name.strip_suffix(SEGMENT_SUFFIX));
                let digits = digits.filter(|it| it.len() == DIGITS && it.bytes().all(|byte| byte.is_ascii_digit()));
                segments.extend(digits.and_then(|it| it.parse::<i64>().ok()).map(|it| it as u64));
            }
            segments.sort_unstable();
            Ok(segments)
        };
        list().context(format_args!("list {}", self.path.display()))
    }

    /// The bytes of a segment with its index.
    pub fn size_of(&self, segment: u64) -> u64 {
        [self.segment_path(segment), self.index_path(segment)].iter().flat_map(fs::metadata).map(|it| it.len()).sum()
    }

    /// Whether a writer has ever opened it.
    pub fn is_journal(&self) -> bool {
        self.path.join(LOCK).exists() || self.segments().is_ok_and(|segments| !segments.is_empty())
    }

    pub fn has_writer(&self) -> bool {
        let holder = open_to_read(&self.path.join(LOCK)).and_then(|file| byte_lock::held_length(file, 0, 0));
        holder.is_ok_and(|holder| holder.is_some())
    }

    /// Makes the folder if need be, and becomes its writer for as long as the result lives.
    pub(super) fn lock(&self) -> Result<Private<File>> {
        let (folder, path) = (self.path.display(), self.path.join(LOCK));
        loop {
            DirBuilder::new()
                .recursive(true)
                .mode(self.mode)
                .create(&self.path)
                .context(format_args!("make {folder}"))?;
            let file = Private::open(|| self.open_to_write(&path)).context(format_args!("write to {folder}"))?;
            if !byte_lock::try_lock(&*file, 0, 0).context(format_args!("lock {}", path.display()))? {
                bail!(AddressInUse, "{folder} already has a writer, and can have only one");
            }
            // The last writer may have removed the folder, just before it let go.
            if !is_deleted(&file) {
                return Ok(file);
            }
        }
    }

    /// Creates the file if it is not there.
    pub fn open_to_write(&self, path: &Path) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(self.mode & 0o666).custom_flags(libc::O_NOFOLLOW).open(path)
    }

    pub(super) fn remove_segment(&self, segment: u64) -> Result<()> {
        // An index without its segment would stay for ever.
        for path in [self.index_path(segment), self.segment_path(segment)] {
            match fs::remove_file(&path) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                outcome => outcome.context(format_args!("delete {}", path.display()))?,
            }
        }
        Ok(())
    }

    /// Removes a folder that holds nothing but the lock.
    pub(super) fn remove(&self) -> Result<()> {
        let removed = fs::remove_file(self.path.join(LOCK)).and_then(|()| fs::remove_dir(&self.path));
        removed.context(format_args!("delete {}", self.path.display()))
    }
}

/// It does not wait, even if the path names a pipe.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

pub fn is_deleted(file: &File) -> bool {
    rustix::fs::fstat(file).is_ok_and(|status| status.st_nlink == 0)
}

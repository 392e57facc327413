//! The files of a session, and the kernel's locks on its control file.
//!
//! The locks belong to an open file description, so they end with their process however it ends, stay while it is
//! stopped, and mean the same in every pid namespace.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use sha2::{Digest, Sha256};

use super::waiting::Waiting;
use crate::error::{Context, Result, bail};
use crate::os::byte_lock;
use crate::os::fork::Private;
use crate::transport::shmem::layout::{FILE_SIZE, MAGIC, MAX_MEMBERS, VERSION};

pub const FOLDER: &str = "/dev/shm";
/// FairMQ's files have the same prefix, and none of these suffixes.
const DATA_SUFFIXES: [&str; 3] = ["segment_", "region_", "bell_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShmId(pub u64);

impl ShmId {
    /// The id that FairMQ gives to this user's session of that name.
    pub fn of_session(session: &str) -> Self {
        Self::of_users_session(&rustix::process::geteuid().as_raw().to_string(), session)
    }

    pub fn of_users_session(user: &str, session: &str) -> Self {
        let hash = Sha256::digest([user, session].concat());
        Self(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]).into())
    }

    pub fn file_name(self, suffix: std::fmt::Arguments<'_>) -> String {
        format!("fmq_{self}_{suffix}")
    }

    pub fn path(self, suffix: std::fmt::Arguments<'_>) -> PathBuf {
        Path::new(FOLDER).join(self.file_name(suffix))
    }

    pub fn control_path(self) -> PathBuf {
        self.path(format_args!("control"))
    }

    /// Removes all but the control file.
    pub fn remove_data_files(self) {
        let prefixes = DATA_SUFFIXES.map(|suffix| self.file_name(format_args!("{suffix}")));
        for entry in fs::read_dir(FOLDER).into_iter().flatten().flatten() {
            if prefixes.iter().any(|prefix| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())) {
                remove(&entry.path());
            }
        }
    }
}

impl std::fmt::Display for ShmId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:08x}", self.0)
    }
}

/// A repair may repeat a removal, so a missing file is no error.
pub fn remove(path: &Path) {
    let _ = fs::remove_file(path);
}

/// Options to read and write a file that only this user can open.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

/// The control file, opened for its locks. It is never mapped, since a forked child's mapping would keep them alive.
pub struct LockFile(Private<File>);

/// The session lock starts at byte 0. Its length, less 1, is its holder's index, or else this plus its pid.
const FIRST_PID: u32 = 2 * MAX_MEMBERS;
/// From here on, each member locks one byte as its sign of life.
const FIRST_MEMBER: i64 = 1 << 33;

impl LockFile {
    /// Opens it, creating it if asked to, and takes the session lock.
    pub fn open_locked(shmid: ShmId, create: bool, is_leaving: &AtomicBool) -> Result<Self> {
        loop {
            let file = Self::open(shmid, create)?;
            let try_lock = || file.try_lock_session(None).then_some(());
            let holder = || file.describe_holder(|member| file.describe_member(shmid, member));
            Waiting::default().acquire(try_lock, holder, is_leaving, |_| Ok(()))?;
            if !file.is_removed() {
                return Ok(file);
            }
        }
    }

    fn open(shmid: ShmId, create: bool) -> Result<Self> {
        let path = shmid.control_path();
        let doing = format!("open {}", path.display());
        let file = match Private::open(|| private().create(create).truncate(false).open(&path)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && !create => {
                bail!(NotFound, "there is no session {shmid}")
            }
            opened => opened.context(&doing)?,
        };
        let found = file.metadata().context(&doing)?;
        if create && found.uid() != rustix::process::geteuid().as_raw() {
            bail!(Config, "{} belongs to user {}; choose another --session or --shmid", path.display(), found.uid());
        }
        // A second name, or an open mode, would let the session's contents out.
        if !found.is_file() || found.nlink() > 1 || found.mode() & 0o077 != 0 {
            bail!(Config, "{} is not a private file of libfmq; remove it, or choose another --session", path.display());
        }
        Ok(Self(file))
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// Opens another file of the session. Once one has been removed, any user can put another under its name.
    pub fn open_beside(&self, path: &Path) -> io::Result<File> {
        let file = private().open(path)?;
        match file.metadata()?.uid() {
            user if user == self.0.metadata()?.uid() => Ok(file),
            user => Err(io::Error::new(ErrorKind::PermissionDenied, format!("it belongs to user {user}"))),
        }
    }

    /// The layout version, or 0 if the file is not a whole control file.
    pub fn version(&self) -> u32 {
        let mut start = [[0; 4]; 2];
        let is_whole = self.0.read_exact_at(start.as_flattened_mut(), 0).is_ok();
        match start.map(u32::from_ne_bytes) {
            [VERSION, _] if !self.0.metadata().is_ok_and(|file| file.len() == FILE_SIZE as u64) => 0,
            [version, MAGIC] if is_whole => version,
            _ => 0,
        }
    }

    /// Whether the session's last member has removed it since it was opened.
    pub fn is_removed(&self) -> bool {
        self.0.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    pub fn try_lock_session(&self, member: Option<u32>) -> bool {
        let holder = member.unwrap_or_else(|| FIRST_PID + std::process::id());
        byte_lock::try_lock(&*self.0, 0, i64::from(holder) + 1).unwrap_or(false)
    }

    /// Names the holder of the session lock, for the log.
    pub fn describe_holder(&self, describe_member: impl Fn(u32) -> String) -> String {
        let length = byte_lock::held_length(&*self.0, 0, 1).ok().flatten();
        match length.and_then(|length| u32::try_from(length - 1).ok()) {
            Some(member @ ..FIRST_PID) => describe_member(member),
            Some(code) => format!("a process (pid {}) that is joining or inspecting it", code - FIRST_PID),
            None => "a thread of this process".into(),
        }
    }

    fn describe_member(&self, shmid: ShmId, member: u32) -> String {
        match (self.version() == VERSION).then(|| super::joining::map(self, shmid)) {
            Some(Ok(control)) => control.describe(member),
            _ => "another process of the session".into(),
        }
    }

    pub fn unlock_session(&self) {
        byte_lock::unlock(&*self.0, 0, FIRST_MEMBER);
    }

    pub fn try_stay_alive_as(&self, member: u32) -> bool {
        byte_lock::try_lock(&*self.0, FIRST_MEMBER + i64::from(member), 1).unwrap_or(false)
    }

    pub fn stop_being(&self, member: u32) {
        byte_lock::unlock(&*self.0, FIRST_MEMBER + i64::from(member), 1);
    }

    /// Of another member than this one.
    pub fn is_alive(&self, member: u32) -> bool {
        self.is_locked(FIRST_MEMBER + i64::from(member), 1)
    }

    pub fn is_anyone_else_alive(&self) -> bool {
        self.is_locked(FIRST_MEMBER, 0)
    }

    /// In doubt it is, since taking the living for dead is the worse mistake.
    fn is_locked(&self, start: i64, length: i64) -> bool {
        !matches!(byte_lock::held_length(&*self.0, start, length), Ok(None))
    }
}

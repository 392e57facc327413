//! What a port sleeps on: a named pipe, which any member can ring and any event loop can watch.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use rustix::fs::{CWD, FileType, Mode};

use crate::error::{Context, Result};
use crate::transport::shmem::session::{self, Member, ShmId};

/// Open for reading and writing, so that it neither ends nor raises SIGPIPE.
pub struct Bell(File);

impl Bell {
    pub(super) fn create(shmid: ShmId, serial: u32) -> Result<Self> {
        let path = Self::path(shmid, serial);
        let doing = format!("create {}", path.display());
        rustix::fs::mknodat(CWD, &path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).context(&doing)?;
        session::private().open(&path).map(Self).context(&doing)
    }

    /// `None` if the port has gone, even if another user has taken the name since.
    pub fn open(member: &Member, serial: u32) -> Result<Option<Self>> {
        match member.file.open_beside(&Self::path(member.shmid, serial)) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(None),
            opened => opened.map(|file| Some(Self(file))).context("open the wake-up pipe of a peer"),
        }
    }

    pub(super) fn path(shmid: ShmId, serial: u32) -> PathBuf {
        shmid.path(format_args!("bell_{serial:x}"))
    }

    /// Says whether it rings now. A full pipe does already.
    pub fn ring(&self) -> bool {
        (&self.0).write(&[0]).map_or_else(|cause| cause.kind() == ErrorKind::WouldBlock, |_| true)
    }

    pub fn silence(&self) {
        let mut rings = [0; 256];
        while (&self.0).read(&mut rings).is_ok_and(|count| count == rings.len()) {}
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

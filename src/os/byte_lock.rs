//! Locks on bytes of a file that belong to its open description. The kernel drops them when the process ends.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// Says whether it got the lock. A length of 0 reaches to the end.
pub fn try_lock(file: impl AsFd, start: i64, length: i64) -> io::Result<bool> {
    match request(file, libc::F_OFD_SETLK, libc::F_WRLCK, start, length) {
        Err(cause) if matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

pub fn unlock(file: impl AsFd, start: i64, length: i64) {
    // It fails only where no lock could be taken.
    let _ = request(file, libc::F_OFD_SETLK, libc::F_UNLCK, start, length);
}

/// The length of a lock that another description holds on any of these bytes.
pub fn held_length(file: impl AsFd, start: i64, length: i64) -> io::Result<Option<i64>> {
    let found = request(file, libc::F_OFD_GETLK, libc::F_WRLCK, start, length)?;
    Ok((i32::from(found.l_type) != libc::F_UNLCK).then_some(found.l_len))
}

fn request(file: impl AsFd, command: i32, kind: i32, l_start: i64, l_len: i64) -> io::Result<libc::flock> {
    let mut lock = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
    // SAFETY: these commands take a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_fd().as_raw_fd(), command, &mut lock) } {
        0 => Ok(lock),
        _ => Err(io::Error::last_os_error()),
    }
}

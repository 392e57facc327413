//! Sleeping on a word of memory, which may be shared between processes.

use std::sync::atomic::AtomicU32;

use rustix::thread::futex::{self, Flags, Timespec};

use super::Deadline;

/// Sleeps while `word` holds `expected`. It may return early.
pub fn wait(word: &AtomicU32, expected: u32, deadline: Deadline) {
    let timeout = deadline.remaining().and_then(|left| Timespec::try_from(left).ok());
    // Every failure means "look again".
    let _ = futex::wait(word, Flags::empty(), expected, timeout.as_ref());
}

/// The word may be unmapped by now.
pub fn wake_all(word: *const AtomicU32) {
    // SAFETY: the kernel only looks the address up.
    unsafe { libc::syscall(libc::SYS_futex, word.addr(), libc::FUTEX_WAKE, i32::MAX) };
}

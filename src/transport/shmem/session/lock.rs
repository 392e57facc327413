//! The session lock, which guards all that is not on the per-message path.
//!
//! It is the kernel's, so it cannot outlive its holder. A word in the header tells the next holder whether the last
//! one finished; if not, it repairs the session first.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::time::{Duration, Instant};

use super::Member;
use super::files::LockFile;
use crate::error::Result;
use crate::logging::{Severity, log};
use crate::os::{self, Deadline};
use crate::transport::shmem::layout::Table;

const PROMPT: Duration = Duration::from_secs(1);
const FIRST_COMPLAINT: Duration = Duration::from_secs(1);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);

/// No payload may be dropped while this is held, and no code of the host may run.
pub struct Locked<'a> {
    member: &'a Member,
    local: Option<MutexGuard<'a, ()>>,
    /// Lines for the log, held back because the host's sink may block.
    notes: RefCell<Vec<(Severity, String)>>,
}

impl Member {
    pub fn lock(&self) -> Locked<'_> {
        let local = os::lock(&self.local_lock);
        acquire(&self.file, || match self.control.lock_state().holder.load(Acquire) {
            0 => "a process that is joining".into(),
            holder => self.describe(holder - 1),
        });
        Locked::new(self, local)
    }

    /// For a thread or a process that is ending, which must not hang: it may have been interrupted under the lock.
    pub fn lock_if_prompt(&self) -> Option<Locked<'_>> {
        let deadline = Deadline::after(PROMPT);
        while !deadline.has_passed() {
            if let Ok(local) = self.local_lock.try_lock()
                && self.file.try_lock_session()
            {
                return Some(Locked::new(self, local));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        None
    }
}

/// Waits for the kernel's lock, and names its holder if that takes long, as when it is stopped.
pub(super) fn acquire(file: &LockFile, holder: impl Fn() -> String) {
    if file.try_lock_session() {
        return;
    }
    let start = Instant::now();
    let mut next_complaint = FIRST_COMPLAINT;
    while !file.try_lock_session() {
        let waited = start.elapsed();
        if waited < Duration::from_micros(50) {
            std::thread::yield_now();
        } else {
            std::thread::sleep((waited / 8).min(Duration::from_millis(5)));
        }
        if waited > next_complaint {
            next_complaint += COMPLAINT_INTERVAL;
            log!(Warn, "waiting for the shmem session lock, held by {}; is it stopped or in a debugger?", holder());
        }
    }
}

impl<'a> Locked<'a> {
    /// The caller has the kernel's lock.
    pub(super) fn new(member: &'a Member, local: MutexGuard<'a, ()>) -> Self {
        let locked = Self { member, local: Some(local), notes: RefCell::default() };
        if member.control.lock_state().holder.swap(member.index + 1, SeqCst) != 0 {
            locked.repair();
        }
        locked
    }

    pub fn note(&self, severity: Severity, text: String) {
        self.notes.borrow_mut().push((severity, text));
    }

    /// The first free record from `start` on, which may be a new one.
    pub fn find_free<T>(&self, table: &Table<T>, start: u32, what: &str, is_free: impl Fn(&T) -> bool) -> Result<u32> {
        self.control.find_free(self.file.file(), table, start, what, is_free)
    }
}

impl Deref for Locked<'_> {
    type Target = Member;

    fn deref(&self) -> &Member {
        self.member
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // After a panic the change may be half made, as after a death.
        if !std::thread::panicking() {
            self.control.lock_state().holder.store(0, Release);
        }
        self.file.unlock_session();
        self.local = None;
        for (severity, text) in self.notes.take() {
            match severity {
                Severity::Error => log!(Error, "{text}"),
                Severity::Warn => log!(Warn, "{text}"),
                _ => log!(Debug, "{text}"),
            }
        }
    }
}

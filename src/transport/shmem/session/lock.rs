//! The session lock, which guards all that is not on the per-message path.
//!
//! It is the kernel's, so it cannot outlive its holder. A word in the header tells the next holder whether the last
//! one finished; if not, it repairs the session first.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::{MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use super::Member;

use crate::error::Result;
use crate::logging::{Severity, log};
use crate::transport::Patience;
use crate::transport::shmem::layout::Table;

const PROMPT: Duration = Duration::from_millis(150);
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
        let Ok(locked) = self.lock_unless::<Infallible>(|| Ok(()));
        locked
    }

    /// Gives up as `patience` says, if the holder takes longer than any that is running would.
    pub fn lock_patiently(&self, patience: &Patience<'_>) -> Result<Locked<'_>> {
        self.lock_unless(|| patience.check())
    }

    /// For a thread or a process that is ending, which must not hang: it may have been interrupted under the lock.
    pub fn lock_if_prompt(&self) -> Option<Locked<'_>> {
        self.lock_unless(|| Err(())).ok()
    }

    fn lock_unless<E>(&self, give_up: impl Fn() -> Result<(), E>) -> Result<Locked<'_>, E> {
        let try_lock = || {
            let local = match self.local_lock.try_lock() {
                Ok(local) => local,
                Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
                Err(TryLockError::WouldBlock) => return None,
            };
            self.file.try_lock_session(Some(self.index)).then_some(local)
        };
        let holder = || self.file.session_holder().map_or("a process that is joining".into(), |it| self.describe(it));
        Ok(Locked::new(self, acquire(try_lock, holder, give_up)?))
    }
}

/// Waits for the kernel's lock, and names its holder if that takes long, as when it is stopped.
pub(super) fn acquire<T, E>(
    try_lock: impl Fn() -> Option<T>,
    holder: impl Fn() -> String,
    give_up: impl Fn() -> Result<(), E>,
) -> Result<T, E> {
    let start = Instant::now();
    let mut next_complaint = FIRST_COMPLAINT;
    loop {
        let waited = start.elapsed();
        if let Some(guard) = try_lock() {
            return Ok(guard);
        }
        if waited < Duration::from_micros(50) {
            std::thread::yield_now();
        } else {
            std::thread::sleep((waited / 8).min(Duration::from_millis(5)));
        }
        if waited > PROMPT {
            give_up()?;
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
        if member.control.lock_state().is_held.swap(true, SeqCst) {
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
            self.control.lock_state().is_held.store(false, Release);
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

//! The session lock, which guards all that is not on the per-message path.
//!
//! It is the kernel's, so it cannot outlive its holder. A word in the header tells the next holder whether the last
//! one finished; if not, it repairs the session first.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::{MutexGuard, TryLockError};
use std::time::Duration;

use super::Member;
use super::waiting::OVERDUE;
use crate::error::{Error, Result};
use crate::logging::{Severity, log};
use crate::os;
use crate::transport::Patience;
use crate::transport::shmem::layout::Table;

/// Tidying that waits for the member's next turn with the lock.
pub type Chore = Box<dyn FnOnce(&Locked<'_>) + Send>;

/// One of a member's ways to take the lock, for work that seldom needs it.
pub trait Lock<'a>: Fn() -> Result<Locked<'a>> + Copy {}

impl<'a, F: Fn() -> Result<Locked<'a>> + Copy> Lock<'a> for F {}

/// No payload may be dropped while this is held, and no code of the host may run.
pub struct Locked<'a> {
    member: &'a Member,
    local: Option<MutexGuard<'a, ()>>,
    /// Lines for the log, held back because the host's sink may block.
    notes: RefCell<Vec<(Severity, String)>>,
}

impl Member {
    /// Fails only if the holder seems stopped, and the member's device is leaving or the thread's wait check says so.
    pub fn lock(&self) -> Result<Locked<'_>> {
        self.lock_unless(|_| Ok(()))
    }

    /// Also gives up as `patience` says, if the holder seems stopped.
    pub fn lock_patiently(&self, patience: &Patience<'_>) -> Result<Locked<'_>> {
        self.lock_unless(|_| patience.check())
    }

    /// For work that comes up again by itself.
    pub fn lock_if_prompt(&self) -> Option<Locked<'_>> {
        self.lock_unless(|_| Err(Error::TIMEOUT)).ok()
    }

    /// For a send, which takes the timeout to mean that it is blocked for now.
    pub fn lock_to_send(&self) -> Result<Locked<'_>> {
        self.lock_if_prompt().ok_or(Error::TIMEOUT)
    }

    /// For what is ending, and so must not hang.
    pub fn lock_to_end(&self) -> Option<Locked<'_>> {
        self.lock_unless(|stalled| if stalled < OVERDUE { Ok(()) } else { Err(Error::TIMEOUT) }).ok()
    }

    /// Does the chore now or, if the holder is stopped, later. It must be one that the member's death would also do.
    pub fn tidy(&self, chore: impl FnOnce(&Locked<'_>) + Send + 'static) {
        os::lock(&self.chores).push(Box::new(chore));
        drop(self.lock_to_end());
    }

    fn lock_unless(&self, give_up: impl Fn(Duration) -> Result<()>) -> Result<Locked<'_>> {
        let try_lock = || {
            let local = match self.local_lock.try_lock() {
                Ok(local) => local,
                Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
                Err(TryLockError::WouldBlock) => return None,
            };
            self.file.try_lock_session(Some(self.index)).then_some(local)
        };
        let holder = || self.file.describe_holder(|member| self.describe(member));
        Ok(Locked::new(self, self.waiting.acquire(try_lock, holder, &self.options.is_leaving, give_up)?))
    }
}

impl<'a> Locked<'a> {
    /// The caller has the kernel's lock.
    pub(super) fn new(member: &'a Member, local: MutexGuard<'a, ()>) -> Self {
        let locked = Self { member, local: Some(local), notes: RefCell::default() };
        if member.control.lock_state().is_held.swap(true, SeqCst) {
            locked.repair();
        }
        let chores = std::mem::take(&mut *os::lock(&member.chores));
        if !member.has_left.load(Relaxed) {
            chores.into_iter().for_each(|chore| chore(&locked));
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

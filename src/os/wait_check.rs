//! Lets the host end the waits of one thread. An interpreter runs its signal handlers this way.

use std::cell::Cell;
use std::time::Duration;

use super::Deadline;
use crate::error::{Error, Result};

/// A signal may come just before a sleep, or to another thread, so the host is also asked this often.
const INTERVAL: Duration = Duration::from_millis(50);

/// Says whether the wait must end.
pub type WaitCheck = Box<dyn Fn() -> bool>;

thread_local! {
    /// The check, and when it is next due. It is taken out while it runs, so it may wait or set one itself.
    static CHECK: Cell<Option<(WaitCheck, Deadline)>> = const { Cell::new(None) };
}

/// Replaces this thread's check.
pub fn set_wait_check(check: Option<WaitCheck>) {
    put(check.map(|check| (check, Deadline::Never)));
}

pub(super) fn is_set() -> bool {
    let check = CHECK.try_with(Cell::take).ok().flatten();
    let is_set = check.is_some();
    put(check);
    is_set
}

fn put(check: Option<(WaitCheck, Deadline)>) {
    // A thread that is exiting waits unchecked.
    let _ = CHECK.try_with(|slot| slot.set(check));
}

/// Runs `sleep`, which says whether a signal ended it, for no longer than this thread's check allows.
pub(super) fn checked(deadline: Deadline, sleep: impl FnOnce(Deadline) -> Result<bool>) -> Result<()> {
    let Ok(Some((check, due))) = CHECK.try_with(Cell::take) else { return sleep(deadline).map(drop) };
    let due = due.min(Deadline::after(INTERVAL));
    let asks = sleep(deadline.min(due)).map(|was_signalled| was_signalled || due.has_passed());
    let is_asked = matches!(asks, Ok(true));
    let must_end = is_asked && check();
    put(Some((check, if is_asked { Deadline::Never } else { due })));
    if must_end { Err(Error::INTERRUPTED) } else { asks.map(drop) }
}

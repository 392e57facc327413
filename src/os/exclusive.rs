//! A cell for state that one thread at a time uses at no cost, and that another can visit now and then.

use std::cell::{RefCell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::fork::Lineage;
use super::{Deadline, Latch, barrier, lock};
use crate::error::{Result, bail};

/// A user that neither returns nor sleeps for this long is waiting for something else, such as memory.
const LONGEST_KNOCK: Duration = Duration::from_secs(10);
const SPINS: u32 = 200;
const KNOCK_INTERVAL: Duration = Duration::from_micros(100);

/// For its users it is not a lock: one atomic exchange for each message would cost most of the speed. It turns the
/// usual breaches of their rule, such as a send while another thread waits in a receive, into errors. Two calls that
/// begin in the same instant get past it.
///
/// A visitor is kept apart from the user for certain, and pays for that alone, with a heavy fence.
pub struct Exclusive<T> {
    in_use: AtomicBool,
    is_wanted: AtomicBool,
    /// `None` once it is closed.
    value: UnsafeCell<Option<T>>,
    /// Held for the whole of a visit.
    visit: Mutex<()>,
    /// The value, while its user has stepped aside.
    lent: AtomicPtr<T>,
    /// Of the thread that last slept on the value's descriptors.
    sleeper: Mutex<Option<Arc<Latch>>>,
    lineage: Lineage,
}

// SAFETY: users keep the documented rule of one thread at a time, and visitors wait for their turn.
unsafe impl<T: Send> Sync for Exclusive<T> {}

pub struct Entered<'a, T>(&'a Exclusive<T>);

struct Wanted<'a, T>(&'a Exclusive<T>);

impl<T> Exclusive<T> {
    pub fn new(value: T) -> Self {
        Self {
            in_use: AtomicBool::new(false),
            is_wanted: AtomicBool::new(false),
            value: UnsafeCell::new(Some(value)),
            visit: Mutex::new(()),
            lent: AtomicPtr::default(),
            sleeper: Mutex::new(None),
            lineage: Lineage::current(),
        }
    }

    pub fn get_mut(&mut self) -> &mut Option<T> {
        self.value.get_mut()
    }

    /// `None` if another user is inside. It waits for a visitor.
    #[inline(always)]
    pub fn enter(&self) -> Option<Entered<'_, T>> {
        if self.in_use.load(Acquire) {
            return None;
        }
        self.in_use.store(true, Relaxed);
        // Pairs with the heavy fence in `visit`: one of the two sees the other.
        barrier::light();
        if self.is_wanted.load(Acquire) { self.enter_after_visit() } else { Some(Entered(self)) }
    }

    #[cold]
    fn enter_after_visit(&self) -> Option<Entered<'_, T>> {
        self.in_use.store(false, Release);
        // The visitor was left behind by a fork.
        if self.lineage.is_inherited() {
            return None;
        }
        let _visit = lock(&self.visit);
        (!self.in_use.swap(true, Acquire)).then(|| Entered(self))
    }

    /// Runs `work` between two calls of the user, or while the user has stepped aside.
    pub fn visit<R>(&self, work: impl FnOnce(Option<&mut T>) -> Result<R>) -> Result<R> {
        self.lineage.check()?;
        barrier::register()?;
        let _visit = lock(&self.visit);
        self.is_wanted.store(true, Relaxed);
        let _wanted = Wanted(self);
        barrier::heavy();
        let deadline = Deadline::after(LONGEST_KNOCK);
        // A user that streams is outside in a moment, and then waits for this thread.
        (0..SPINS).take_while(|_| self.in_use.load(Relaxed)).for_each(|_| std::hint::spin_loop());
        loop {
            // SAFETY: a user that has lent the value, or is outside, waits for `visit` before it touches it again.
            match unsafe { self.lent.load(Acquire).as_mut() } {
                Some(value) => return work(Some(value)),
                // SAFETY: as above.
                None if !self.in_use.load(Acquire) => return work(unsafe { &mut *self.value.get() }.as_mut()),
                None if deadline.has_passed() => {
                    bail!(State, "its thread has been busy in one call for {LONGEST_KNOCK:?}; try again later")
                }
                None => self.wake_sleeper(),
            }
            std::thread::sleep(KNOCK_INTERVAL);
        }
    }

    /// By a user that waits inside a call, each time before it sleeps: lets a visitor have the value meanwhile.
    pub fn step_aside(&self, value: &mut T) {
        if self.is_wanted.load(Acquire) {
            self.lent.store(value, Release);
            let _visit = lock(&self.visit);
            self.lent.store(ptr::null_mut(), Relaxed);
        }
    }

    /// Has visitors raise the latch: to ask the user to step aside, and since they may use up what it sleeps on.
    pub fn wake_for_visits(&self, latch: &Arc<Latch>) {
        let mut sleeper = lock(&self.sleeper);
        if !sleeper.as_ref().is_some_and(|known| Arc::ptr_eq(known, latch)) {
            *sleeper = Some(latch.clone());
        }
    }

    /// Gives the value up, unless a user is inside.
    pub fn close(&self) -> Option<Option<T>> {
        let value = self.enter()?.take();
        if !self.lineage.is_inherited() {
            *lock(&self.sleeper) = None;
        }
        Some(value)
    }

    fn wake_sleeper(&self) {
        lock(&self.sleeper).iter().for_each(|latch| latch.raise());
    }
}

/// The latch that this thread sleeps on for visits. It lasts while some cell knows it.
pub fn own_latch() -> Result<Arc<Latch>> {
    thread_local!(static OWN: RefCell<Option<(Weak<Latch>, Lineage)>> = const { RefCell::new(None) });
    let known = OWN.try_with(|own| own.borrow().as_ref().filter(|(_, it)| !it.is_inherited())?.0.upgrade());
    if let Ok(Some(latch)) = known {
        return Ok(latch);
    }
    let latch = Arc::new(Latch::new()?);
    // A thread that is exiting makes one for each sleep.
    let _ = OWN.try_with(|own| own.replace(Some((Arc::downgrade(&latch), Lineage::current()))));
    Ok(latch)
}

impl<T> Drop for Wanted<'_, T> {
    fn drop(&mut self) {
        self.0.is_wanted.store(false, Release);
        self.0.wake_sleeper();
    }
}

impl<T> Deref for Entered<'_, T> {
    type Target = Option<T>;

    #[inline(always)]
    fn deref(&self) -> &Option<T> {
        // SAFETY: this is the only `Entered`, and no visitor is inside.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Entered<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Option<T> {
        // SAFETY: this is the only `Entered`, and no visitor is inside.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Entered<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.in_use.store(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_addition_of_a_user_or_a_visitor_is_lost() {
        const VISITS: u64 = 300;
        let add = |count: &mut u64| *count = std::hint::black_box(*count) + 1;
        let cell = Exclusive::new(0);
        let uses = std::thread::scope(|scope| {
            let visitor =
                scope.spawn(|| (0..VISITS).try_for_each(|_| cell.visit(|count| Ok(count.map(add))).map(drop)));
            let mut uses = 0;
            while !visitor.is_finished() {
                let mut entered = cell.enter().unwrap();
                let count = entered.as_mut().unwrap();
                add(count);
                uses += 1;
                if uses % 3 == 0 {
                    cell.step_aside(count);
                }
            }
            uses
        });
        assert_eq!(cell.close(), Some(Some(uses + VISITS)));
    }
}

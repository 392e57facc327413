//! A cell for state that the C ABI allows one thread at a time to use.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};

/// Not a lock: one atomic exchange for each message would cost most of the speed. It turns the usual breaches of the
/// rule, such as a send while another thread waits in a receive, into errors. Two calls that begin in the same
/// instant get past it.
pub struct Exclusive<T> {
    in_use: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: callers keep the documented rule of one thread at a time.
unsafe impl<T: Send> Sync for Exclusive<T> {}

pub struct Entered<'a, T>(&'a Exclusive<T>);

impl<T> Exclusive<T> {
    pub fn new(value: T) -> Self {
        Self { in_use: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[inline(always)]
    pub fn enter(&self) -> Option<Entered<'_, T>> {
        if self.in_use.load(Ordering::Acquire) {
            return None;
        }
        self.in_use.store(true, Ordering::Relaxed);
        Some(Entered(self))
    }
}

impl<T> Deref for Entered<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only `Entered`.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Entered<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only `Entered`.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Entered<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.in_use.store(false, Ordering::Release);
    }
}

//! The atomic word that rings and signals are built of, so that the model checker runs the very same code.

use std::sync::atomic::{AtomicU64, Ordering, fence};

use crate::os::barrier;

pub trait Word: Sync + 'static {
    fn get(&self, order: Ordering) -> u64;
    fn set(&self, value: u64, order: Ordering);
    /// Sets it only if it still holds `current`.
    fn replace(&self, current: u64, value: u64);
    fn full_fence();
    /// See [`barrier`].
    fn light_fence();
    fn heavy_fence();
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn get(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline(always)]
    fn set(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    fn replace(&self, current: u64, value: u64) {
        let _ = self.compare_exchange(current, value, Ordering::SeqCst, Ordering::Relaxed);
    }

    fn full_fence() {
        fence(Ordering::SeqCst);
    }

    #[inline(always)]
    fn light_fence() {
        barrier::light();
    }

    fn heavy_fence() {
        barrier::heavy();
    }
}

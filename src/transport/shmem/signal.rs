//! Waking only a peer that sleeps, with no fence while data streams.
//!
//! The sleeper arms its signal and then looks at its rings; a peer changes a ring and then looks at the signal. One
//! of them must see the other, which takes a fence on both sides. While the sleeper has declared the signal
//! *streaming*, peers skip theirs, and the sleeper pays for both with one heavy fence when it next arms.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::word::Word;

const FENCED: u64 = 1;
const ARMED: u64 = 2;
const ONE_ROUND: u64 = 4;
const ROUNDS: u64 = u32::MAX as u64 & !(FENCED | ARMED);

/// The owner's serial number in the upper half, then a count of armings, and two flags.
#[repr(transparent)]
#[derive(Default)]
pub struct Signal<W>(W);

impl<W: Word> Signal<W> {
    pub fn reset(&self, serial: u32) {
        self.0.set(u64::from(serial) << 32 | FENCED, Release);
    }

    /// By the owner, before it looks at its rings for the last time.
    pub fn arm(&self) {
        let word = self.0.get(Relaxed);
        self.0.set(word & !ROUNDS | word.wrapping_add(ONE_ROUND) & ROUNDS | FENCED | ARMED, Release);
        // Pairs with the fences in `notify`.
        if word & FENCED == 0 { W::heavy_fence() } else { W::full_fence() }
    }

    /// By the owner: whether its last arming is unspent.
    pub fn is_armed(&self) -> bool {
        self.0.get(Acquire) & ARMED != 0
    }

    /// By the owner, when it has not had to sleep for a while.
    pub fn stream(&self) {
        self.0.set(self.0.get(Relaxed) & !(FENCED | ARMED), Release);
    }

    /// By a peer, after it has changed a ring. `wake` runs if the owner sleeps, and says whether it woke it.
    #[inline(always)]
    pub fn notify(&self, serial: u32, wake: impl FnOnce() -> bool) {
        // Pairs with the heavy fence in `arm`.
        W::light_fence();
        if self.0.get(Relaxed) & FENCED != 0 {
            self.notify_quiet(serial, wake);
        }
    }

    #[inline(never)]
    fn notify_quiet(&self, serial: u32, wake: impl FnOnce() -> bool) {
        // Pairs with the full fence in `arm`.
        W::full_fence();
        let word = self.0.get(Acquire);
        // Disarming comes last, so that a peer that is stopped here does not keep the others from waking the owner.
        // The count of armings makes a late disarming fail.
        if word & ARMED != 0 && (word >> 32) as u32 == serial && wake() {
            self.0.replace(word, word & !ARMED);
        }
    }
}

//! Counts the messages that libzmq holds for one socket, with no counter that two threads write.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;

use crate::os::lock;

pub type Balance = CachePadded<AtomicI64>;

pub struct Ledger {
    /// Written only by the socket's thread.
    issued: AtomicI64,
    /// Counts down from 0. The ledger adds `issued` when it ends, and whoever then reaches 0 frees it.
    balance: NonNull<Balance>,
}

// SAFETY: the balance is atomic.
unsafe impl Send for Ledger {}
// SAFETY: as above.
unsafe impl Sync for Ledger {}

impl Ledger {
    pub fn new() -> Self {
        Self { issued: AtomicI64::new(0), balance: NonNull::from(Box::leak(Box::default())) }
    }

    #[inline(always)]
    pub fn balance(&self) -> *mut Balance {
        self.balance.as_ptr()
    }

    /// A frame now holds the balance, and will [`release`] it.
    #[inline(always)]
    pub fn issue(&self) {
        self.issued.store(self.issued.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    pub fn issued(&self) -> u64 {
        self.issued.load(Ordering::Relaxed) as u64
    }

    /// How many have been released.
    pub fn settled(&self) -> u64 {
        // SAFETY: the balance lives at least as long as the ledger.
        unsafe { self.balance.as_ref() }.load(Ordering::Acquire).unsigned_abs()
    }

    pub fn outstanding(&self) -> u64 {
        // In this order, so that no release is seen without its issue.
        let settled = self.settled();
        self.issued() - settled
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // SAFETY: this is the ledger's one addition.
        unsafe { adjust(self.balance.as_ptr(), *self.issued.get_mut()) };
    }
}

/// # Safety
/// The balance is null, or one message was issued against it for this call.
#[inline(always)]
pub unsafe fn release(balance: *mut Balance) {
    if !balance.is_null() {
        // SAFETY: promised by the caller.
        unsafe { adjust(balance, -1) };
    }
}

#[inline(always)]
unsafe fn adjust(balance: *mut Balance, change: i64) {
    // SAFETY: the balance is 0 again only after the ledger and each of its messages have made their change.
    unsafe {
        if (*balance).fetch_add(change, Ordering::AcqRel) + change == 0 {
            drop(Box::from_raw(balance));
        }
    }
}

/// A socket's ledgers, for any thread to read. Each receipt closes one and opens the next.
#[derive(Default)]
pub struct Books {
    ledgers: Mutex<Vec<Arc<Ledger>>>,
    pub dropped: AtomicU64,
    /// `sndBufSize`.
    pub capacity: AtomicU64,
}

impl Books {
    /// Returns it, and the earlier ones that are not settled. Those take no more messages.
    pub fn open_ledger(&self) -> (Arc<Ledger>, Vec<Arc<Ledger>>) {
        let (mut ledgers, next) = (lock(&self.ledgers), Arc::new(Ledger::new()));
        ledgers.retain(|ledger| ledger.outstanding() > 0);
        let earlier = ledgers.clone();
        ledgers.push(next.clone());
        (next, earlier)
    }

    pub fn outstanding(&self) -> u64 {
        lock(&self.ledgers).iter().map(|ledger| ledger.outstanding()).sum()
    }
}

//! Payloads over memory that some other value keeps alive.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::{Backing, Claim, Payload};
use crate::error::{Result, error};

type Keeper = Box<dyn Send + Sync>;

pub static FOREIGN: Backing = Backing {
    // SAFETY: a claim owns one count of the `Arc`.
    release: |claim| drop(unsafe { keeper(claim) }),
    share: |claim| {
        // SAFETY: the caller's claim keeps the `Arc` alive.
        unsafe { Arc::increment_strong_count(claim.owner.cast::<Keeper>()) };
        Ok(claim)
    },
    // SAFETY: as above, and the count is not given up.
    count: |claim| Arc::strong_count(&ManuallyDrop::new(unsafe { keeper(claim) })),
    shrunk: |_, _| {},
    queued: |_| {},
};

unsafe fn keeper(claim: Claim) -> Arc<Keeper> {
    // SAFETY: `foreign` made the pointer with `Arc::into_raw`.
    unsafe { Arc::from_raw(claim.owner.cast()) }
}

/// A payload over `size` bytes at `data`. `keeper` is dropped with the last reference, on any thread.
///
/// # Safety
/// The bytes must stay valid until then.
pub unsafe fn foreign(data: *mut u8, size: usize, keeper: impl Send + Sync + 'static) -> Payload {
    let owner = Arc::into_raw(Arc::new(Box::new(keeper) as Keeper)).cast();
    // SAFETY: the claim owns the keeper, and the caller vouches for the bytes.
    unsafe { Payload::new(data, size, &FOREIGN, Claim { owner, token: 0 }) }
}

/// A copy of a few bytes in private memory.
pub fn on_heap(bytes: &[u8]) -> Payload {
    let mut copy = bytes.to_vec();
    // SAFETY: the vector's buffer stays where it is until the vector is dropped.
    unsafe { foreign(copy.as_mut_ptr(), bytes.len(), copy) }
}

/// Private memory with arbitrary contents, aligned at least as the transports align theirs.
pub fn heap_block(size: usize, alignment: usize) -> Result<Payload> {
    let (mut buffer, alignment) = (Vec::<u8>::new(), alignment.max(64));
    buffer.try_reserve_exact(size + alignment).map_err(|_| error!(NoMemory, "there is no memory for {size} bytes"))?;
    let data = buffer.as_mut_ptr().map_addr(|address| address.next_multiple_of(alignment));
    // SAFETY: the buffer has that many bytes from `data` on, and stays where it is until it is dropped.
    Ok(unsafe { foreign(data, size, buffer) })
}

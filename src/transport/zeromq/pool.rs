//! A bounded cache in front of `malloc`, for messages and for libzmq.
//!
//! One thread allocates a message and another frees it. That is the worst case for `malloc`, which also hands large
//! blocks back to the kernel, only to fault them in again. Here a thread collects freed blocks in a bundle for each
//! size class, and full bundles pass to other threads through a depot. What lies there unused is soon freed.
//!
//! Nothing here waits for a lock, so it also works in a forked child.

use std::cell::UnsafeCell;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// The most that the depot keeps. A full queue of the default size drains by 500 messages before it fills again.
const DEPOT_BYTES: usize = 1 << 30;
/// How long a bundle may lie unused.
const SHELF_LIFE: Duration = Duration::from_secs(2);
/// A bundle holds about this much, or one larger block.
const BUNDLE_BYTES: usize = 64 << 10;
const MAX_BUNDLE_BLOCKS: usize = 256;
/// Four classes for each doubling, from 64 bytes to 128 MiB. Larger blocks are not kept.
const CLASSES: usize = 85;
/// Each block starts with its size. What follows is aligned to 8 bytes, and to 16 after libzmq's 40-byte header.
const PREFIX: usize = size_of::<usize>();

/// Blocks of one class, which are freed with it.
#[derive(Default)]
struct Bundle(Vec<*mut usize>);

// SAFETY: it owns its blocks.
unsafe impl Send for Bundle {}

impl Drop for Bundle {
    fn drop(&mut self) {
        // SAFETY: each block came from `malloc`, and is not in use.
        self.0.drain(..).for_each(|block| unsafe { libc::free(block.cast()) });
    }
}

/// The depot's bundles of one class, the latest on top.
struct Shelf {
    bundles: Vec<Bundle>,
    /// How many at the bottom have not moved since the last sweep.
    unused: usize,
}

static DEPOT: [Mutex<Shelf>; CLASSES] = [const { Mutex::new(Shelf { bundles: Vec::new(), unused: 0 }) }; CLASSES];
static IN_DEPOT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static AT_HAND: UnsafeCell<[Bundle; CLASSES]> = const { UnsafeCell::new([const { Bundle(Vec::new()) }; CLASSES]) };
}

/// The smallest class that holds `size` bytes.
#[inline(always)]
fn class_of(size: usize) -> usize {
    let last = size.max(64) - 1;
    let doubling = last.ilog2() as usize;
    4 * doubling + (last >> (doubling - 2)) - 27
}

#[inline(always)]
fn size_of_class(class: usize) -> usize {
    (4 + class % 4) << (4 + class / 4)
}

#[inline(always)]
fn with_bundle<T>(class: usize, work: impl FnOnce(&mut Bundle) -> T) -> Option<T> {
    // SAFETY: only this thread reaches its bundles, and `work` never comes back here.
    AT_HAND.try_with(|bundles| unsafe { &mut *bundles.get() }.get_mut(class).map(work)).ok().flatten()
}

/// Null if there is no memory.
#[inline]
pub fn allocate(size: usize) -> *mut u8 {
    let size = size.saturating_add(PREFIX);
    let class = class_of(size);
    let kept = with_bundle(class, |bundle| bundle.0.pop().or_else(|| withdraw(bundle, class))).flatten();
    let block = kept.unwrap_or_else(|| fresh(if class < CLASSES { size_of_class(class) } else { size }));
    if block.is_null() { ptr::null_mut() } else { block.wrapping_add(1).cast() }
}

#[inline(never)]
fn fresh(size: usize) -> *mut usize {
    // SAFETY: any size may be asked for, and a block has room for its prefix.
    unsafe {
        let mut block = libc::malloc(size).cast::<usize>();
        if block.is_null() {
            trim();
            block = libc::malloc(size).cast();
        }
        if !block.is_null() {
            block.write(size);
        }
        block
    }
}

/// # Safety
/// `memory` must come from [`allocate`], and is not used again.
#[inline]
pub unsafe fn free(memory: *mut u8) {
    let block = memory.cast::<usize>().wrapping_sub(1);
    // SAFETY: the prefix lies before the memory.
    let size = unsafe { block.read() };
    let class = class_of(size);
    let kept = with_bundle(class, |bundle| {
        bundle.0.push(block);
        if bundle.0.len() >= MAX_BUNDLE_BLOCKS || bundle.0.len() * size >= BUNDLE_BYTES {
            deposit(std::mem::take(bundle), class);
        }
    });
    if kept.is_none() {
        // SAFETY: the block came from `malloc`.
        unsafe { libc::free(block.cast()) };
    }
}

/// # Safety
/// `memory` must come from [`allocate`].
pub unsafe fn capacity(memory: *mut u8) -> usize {
    // SAFETY: the prefix lies before the memory.
    unsafe { memory.cast::<usize>().sub(1).read() - PREFIX }
}

#[inline(never)]
fn withdraw(empty: &mut Bundle, class: usize) -> Option<*mut usize> {
    let mut shelf = DEPOT[class].try_lock().ok()?;
    *empty = shelf.bundles.pop()?;
    shelf.unused = shelf.unused.min(shelf.bundles.len());
    IN_DEPOT.fetch_sub(empty.0.len() * size_of_class(class), Ordering::Relaxed);
    empty.0.pop()
}

#[inline(never)]
fn deposit(bundle: Bundle, class: usize) {
    let bytes = bundle.0.len() * size_of_class(class);
    if IN_DEPOT.load(Ordering::Relaxed) + bytes <= DEPOT_BYTES
        && let Ok(mut shelf) = DEPOT[class].try_lock()
    {
        IN_DEPOT.fetch_add(bytes, Ordering::Relaxed);
        shelf.bundles.push(bundle);
    }
}

/// Gives the depot's memory back to `malloc`.
pub fn trim() {
    clear_shelves(|shelf| shelf.bundles.len());
}

/// Frees what has outlived its shelf life. Call it at least once in that time.
pub fn sweep() {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    if let Ok(mut last) = LAST.try_lock()
        && last.is_none_or(|last| last.elapsed() >= SHELF_LIFE)
    {
        *last = Some(Instant::now());
        clear_shelves(|shelf| shelf.unused);
    }
}

fn clear_shelves(count: impl Fn(&Shelf) -> usize) {
    for (class, shelf) in DEPOT.iter().enumerate() {
        let Ok(mut shelf) = shelf.try_lock() else { continue };
        let count = count(&shelf);
        let blocks: usize = shelf.bundles.drain(..count).map(|bundle| bundle.0.len()).sum();
        IN_DEPOT.fetch_sub(blocks * size_of_class(class), Ordering::Relaxed);
        shelf.unused = shelf.bundles.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_class_that_holds_it() {
        assert_eq!((class_of(1), size_of_class(0), size_of_class(CLASSES - 1)), (0, 64, 128 << 20));
        for class in 0..CLASSES {
            assert_eq!(class_of(size_of_class(class)), class);
            assert_eq!(class_of(size_of_class(class) + 1), class + 1);
        }
    }

    #[test]
    fn the_depot_is_bounded_and_lets_unused_blocks_go() {
        let blocks: Vec<_> = (0..200).map(|_| allocate(8 << 20)).collect();
        // SAFETY: each block is freed once.
        blocks.into_iter().for_each(|block| unsafe { free(block) });
        assert!((DEPOT_BYTES / 2..=DEPOT_BYTES).contains(&IN_DEPOT.load(Ordering::Relaxed)));
        (0..2).for_each(|_| clear_shelves(|shelf| shelf.unused));
        assert!(IN_DEPOT.load(Ordering::Relaxed) < 8 << 20);
        assert!(allocate(usize::MAX).is_null());
    }
}

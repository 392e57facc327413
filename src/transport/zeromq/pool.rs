//! A bounded cache in front of `malloc`, for messages and for libzmq.
//!
//! One thread allocates a message and another frees it. That is the worst case for `malloc`, which also hands large
//! blocks back to the kernel, only to fault them in again. Here a thread collects freed blocks in a bundle for each
//! size class, and full bundles pass to other threads through a depot. What lies there unused is soon freed.
//!
//! Nothing here waits for a lock, so it also works in a forked child.

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::block::{self, Block};

/// The depot keeps this much, or as much as is in use: a full queue drains by half before it fills again.
const DEPOT_BYTES: usize = 1 << 30;
/// How long a bundle may lie unused.
const SHELF_LIFE: Duration = Duration::from_secs(2);
/// A bundle holds about this much, or one larger block.
const BUNDLE_BYTES: usize = 64 << 10;
const MAX_BUNDLE_BLOCKS: usize = 256;
/// Four classes for each doubling, from 64 bytes to 128 MiB. Larger blocks are not kept.
const CLASSES: usize = 85;

/// Blocks of one class, which are freed with it.
type Bundle = Vec<Block>;

/// The depot's bundles of one class, the latest on top.
struct Shelf {
    bundles: Vec<Bundle>,
    /// How many at the bottom have not moved since the last sweep.
    unused: usize,
}

static DEPOT: [Mutex<Shelf>; CLASSES] = [const { Mutex::new(Shelf { bundles: Vec::new(), unused: 0 }) }; CLASSES];
static IN_DEPOT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static AT_HAND: UnsafeCell<[Bundle; CLASSES]> = const { UnsafeCell::new([const { Vec::new() }; CLASSES]) };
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
    let size = size.saturating_add(block::PREFIX);
    let class = class_of(size);
    let kept = with_bundle(class, |bundle| bundle.pop().or_else(|| withdraw(bundle, class))).flatten();
    let block = kept.or_else(|| fresh(if class < CLASSES { size_of_class(class) } else { size }));
    block.map_or(ptr::null_mut(), Block::into_memory)
}

#[inline(never)]
fn fresh(size: usize) -> Option<Block> {
    Block::new(size).or_else(|| {
        trim();
        Block::new(size)
    })
}

/// # Safety
/// `memory` must come from [`allocate`], and is not used again.
#[inline]
pub unsafe fn free(memory: *mut u8) {
    // SAFETY: promised by the caller.
    let block = unsafe { Block::from_memory(memory) };
    let (size, class) = (block.size(), class_of(block.size()));
    // If there is no bundle, the block is dropped with the closure.
    with_bundle(class, |bundle| {
        bundle.push(block);
        if bundle.len() >= MAX_BUNDLE_BLOCKS || bundle.len() * size >= BUNDLE_BYTES {
            deposit(bundle, class);
        }
    });
}

/// Null if there is no memory, and `old` then stays as it is.
///
/// # Safety
/// As for [`free`].
pub unsafe fn reallocate(old: *mut u8, size: usize) -> *mut u8 {
    let new = allocate(size);
    if !new.is_null() {
        // SAFETY: `old` came from a block, and both hold what is copied.
        unsafe {
            let old_size = ManuallyDrop::new(Block::from_memory(old)).size() - block::PREFIX;
            new.copy_from_nonoverlapping(old, size.min(old_size));
            free(old);
        }
    }
    new
}

#[inline(never)]
fn withdraw(empty: &mut Bundle, class: usize) -> Option<Block> {
    let mut shelf = DEPOT[class].try_lock().ok()?;
    *empty = shelf.bundles.pop()?;
    shelf.unused = shelf.unused.min(shelf.bundles.len());
    IN_DEPOT.fetch_sub(empty.len() * size_of_class(class), Ordering::Relaxed);
    empty.pop()
}

#[inline(never)]
fn deposit(full: &mut Bundle, class: usize) {
    let bundle = std::mem::replace(full, Vec::with_capacity(full.len()));
    let bytes = bundle.len() * size_of_class(class);
    if IN_DEPOT.load(Ordering::Relaxed) + bytes <= DEPOT_BYTES.max(block::mapped_bytes() / 2)
        && let Ok(mut shelf) = DEPOT[class].try_lock()
    {
        IN_DEPOT.fetch_add(bytes, Ordering::Relaxed);
        shelf.bundles.push(bundle);
    }
}

/// Gives the depot's memory back.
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
        let blocks: usize = shelf.bundles.drain(..count).map(|bundle| bundle.len()).sum();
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
        let mut blocks: Vec<_> = (0..400).map(|_| allocate((8 << 20) - block::PREFIX)).collect();
        // SAFETY: each block is freed once.
        let mut free_some = |count| blocks.drain(..count).for_each(|block| unsafe { free(block) });
        let kept = || IN_DEPOT.load(Ordering::Relaxed) >> 23;
        free_some(200);
        assert!((190..=202).contains(&kept()), "as much as is in use");
        free_some(200);
        assert!(kept() <= 202);
        (0..2).for_each(|_| clear_shelves(|shelf| shelf.unused));
        assert!(kept() == 0 && block::mapped_bytes() < DEPOT_BYTES / 2);
        assert!(allocate(usize::MAX).is_null());
    }
}

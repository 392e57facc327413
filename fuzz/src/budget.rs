//! Bounds the time and the memory that one input may cost.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const FIXED_BYTES: usize = 128 << 10;
/// Of the thread's own CPU time, which a busy machine does not add to.
const TIME: Duration = Duration::from_secs(2);

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size() as isize);
        PEAK.set(PEAK.get().max(HELD.get()));
        // SAFETY: the caller's arguments are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

pub fn within(bytes: usize, work: impl FnOnce()) {
    HELD.set(0);
    PEAK.set(0);
    let start = cpu_time();
    work();
    let (time, peak) = (cpu_time() - start, PEAK.get() as usize);
    assert!(time <= TIME, "it took {time:?}");
    assert!(peak <= FIXED_BYTES + bytes, "it held {peak} bytes, with a budget of {}", FIXED_BYTES + bytes);
}

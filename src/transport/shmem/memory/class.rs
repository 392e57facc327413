//! Size classes: sixteen for each doubling, so that rounding up wastes at most a sixteenth.

use crate::transport::shmem::layout::GRAIN;

const STEPS: u32 = 16;

/// The class of a size above 0.
#[inline(always)]
pub fn class_of(size: usize) -> usize {
    let grains_less_one = (size as u64 - 1) / GRAIN;
    let shift = (grains_less_one | u64::from(STEPS)).ilog2() - STEPS.ilog2();
    (shift * STEPS) as usize + (grains_less_one >> shift) as usize
}

/// The largest size in a class.
pub fn limit_of(class: usize) -> u64 {
    let shift = (class as u32 / STEPS).saturating_sub(1);
    (u64::from(class as u32 - shift * STEPS + 1) << shift) * GRAIN
}

//! Holding a loop to a rate.

use pyo3::prelude::*;

use crate::ffi::Owned;
use crate::sys::*;
use crate::wait::asleep;

/// Holds a loop to `per_second` turns, or to no limit if that is not above 0. One thread at a time may use it.
#[pyclass(module = "fmq")]
pub struct RateLimiter(Owned<fmq_limiter>);

#[pymethods]
impl RateLimiter {
    #[new]
    fn new(per_second: f64) -> PyResult<Self> {
        Owned::new(|out| unsafe { fmq_limiter_new(per_second, out) }).map(Self)
    }

    /// Counts one turn, and sleeps if the loop is ahead.
    fn wait(&mut self, py: Python<'_>) -> PyResult<()> {
        asleep(py, &(), || unsafe { fmq_limiter_wait(self.0.raw()) })
    }
}

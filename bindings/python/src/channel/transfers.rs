//! The steps that the sends and receives of an entered channel share.

use pyo3::prelude::*;

use super::entering::Entered;
use crate::ffi::class_of;
use crate::outgoing::Outgoing;
use crate::sys::*;
use crate::transport::Allocator;
use crate::wait::{Timeout, patiently};

/// A batch call handles each of its messages, however few of them go or come.
pub const LARGEST_BATCH: usize = 1024;

impl Entered<'_> {
    #[inline]
    pub(super) fn allocator(
        &self,
        timeout: &mut Timeout,
    ) -> Allocator<impl FnMut(*mut fmq_message, usize) -> PyResult<()>> {
        let fill = |message, size| {
            self.transfer(timeout, |channel, ms| unsafe { fmq_channel_allocate(channel, message, size, ms) })
        };
        Allocator { fill }
    }

    pub(super) fn prepare_all<'py>(
        &self,
        items: &[Bound<'py, PyAny>],
        timeout: &mut Timeout,
    ) -> PyResult<Vec<Outgoing<'py>>> {
        let mut allocator = self.allocator(timeout);
        items.iter().map(|item| Outgoing::new(item, &mut allocator)).collect()
    }

    /// As many of the items as there is memory for. Only the first may wait, since the others need not be in hand.
    pub(super) fn prepare_batch<'py>(
        &self,
        items: &[Bound<'py, PyAny>],
        timeout: &mut Timeout,
    ) -> PyResult<Vec<Outgoing<'py>>> {
        let mut batch = self.prepare_all(&items[..1], timeout)?;
        let at_once = &mut Timeout::new(Some(0.0))?;
        for item in items.iter().take(LARGEST_BATCH).skip(1) {
            match Outgoing::new(item, &mut self.allocator(at_once)) {
                Err(failure) if is_ordinary(self.py, &failure)? => break,
                prepared => batch.push(prepared?),
            }
        }
        Ok(batch)
    }

    #[inline]
    pub(super) fn transfer(
        &self,
        timeout: &mut Timeout,
        mut call: impl FnMut(*mut fmq_channel, i32) -> fmq_result,
    ) -> PyResult<()> {
        patiently(self.py, self.channel, || timeout.left_ms(), |ms| call(self.raw, ms))
    }

    /// Repeats a step that adds what it has sent to the total, until all went or an ordinary failure ends it.
    pub(super) fn send_all(&self, count: usize, mut step: impl FnMut(&mut usize) -> PyResult<()>) -> PyResult<usize> {
        let mut total = 0;
        while total < count {
            match step(&mut total) {
                Err(failure) if total > 0 && is_ordinary(self.py, &failure)? => break,
                outcome => outcome?,
            }
        }
        Ok(total)
    }

    /// The parts may have gone even if this fails, since a signal handler can raise at the last moment.
    #[inline]
    pub(super) fn send(
        &self,
        parts: &mut [Outgoing<'_>],
        timeout: &mut Timeout,
        mut call: impl FnMut(*mut fmq_channel, i32) -> fmq_result,
    ) -> PyResult<()> {
        let mut result = FMQ_TIMEOUT;
        let outcome = self.transfer(timeout, |channel, ms| {
            result = call(channel, ms);
            result
        });
        if result == FMQ_OK {
            parts.iter_mut().for_each(Outgoing::sent);
        }
        outcome
    }
}

/// Whether it is a timeout or an interrupt, after which nothing is lost.
fn is_ordinary(py: Python<'_>, failure: &PyErr) -> PyResult<bool> {
    failure.matches(py, (class_of(py, FMQ_TIMEOUT)?, class_of(py, FMQ_INTERRUPTED)?))
}

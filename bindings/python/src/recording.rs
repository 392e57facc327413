//! Reading recordings.

use std::ffi::CString;

use pyo3::prelude::*;

use crate::ffi::{Owned, check, output, unlocked};
use crate::message::{Message, empty_handle};
use crate::process;
use crate::sys::*;
use crate::wait::{Closable, Timeout, patiently};

/// Each method borrows it exclusively, which keeps a second thread from the handle.
#[pyclass(module = "fmq._fmq")]
pub struct Recording(Option<Owned<fmq_recording>>);

impl Closable for Recording {
    fn closed(&self) -> Option<&str> {
        self.0.is_none().then_some("the recording")
    }
}

impl Recording {
    fn handle(&self) -> PyResult<&Owned<fmq_recording>> {
        self.0.as_ref().ok_or_else(|| process::closed("the recording"))
    }
}

#[pymethods]
impl Recording {
    #[new]
    fn new(path: Vec<u8>) -> PyResult<Self> {
        let path = CString::new(path)?;
        Owned::new(|out| unsafe { fmq_recording_open(path.as_ptr(), out) }).map(|handle| Self(Some(handle)))
    }

    fn seek(&mut self, py: Python<'_>, start: CString) -> PyResult<()> {
        let handle = self.handle()?;
        check(unlocked(py, || unsafe { fmq_recording_seek(handle.raw(), start.as_ptr()) }))
    }

    /// Returns the parts, the index, the time, the stream, the epoch and the number.
    fn read(&mut self, py: Python<'_>, timeout: Option<f64>) -> PyResult<(Vec<Message>, u64, u64, u64, u64, u64)> {
        let (recording, ms, mut parts) = (self.handle()?.raw(), Timeout::new(timeout)?.ms, Vec::new());
        loop {
            let part = empty_handle()?;
            patiently(py, self, || ms, |ms| unsafe { fmq_recording_read(recording, part.raw(), ms) })?;
            let has_more = unsafe { fmq_message_has_more(part.raw()) };
            parts.push(Message::new(part));
            if !has_more {
                break;
            }
        }
        let get = |field| output(|out| unsafe { fmq_recording_get(recording, field, out) });
        let (index, time) = (get(FMQ_RECORD_INDEX)?, get(FMQ_RECORD_TIME)?);
        Ok((parts, index, time, get(FMQ_RECORD_STREAM)?, get(FMQ_RECORD_EPOCH)?, get(FMQ_RECORD_NUMBER)?))
    }

    fn close(&mut self) {
        self.0 = None;
    }
}

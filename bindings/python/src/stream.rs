//! Positions and notices.

use std::ffi::CString;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::ffi::{check, output};
use crate::message::Handle;
use crate::sys::*;

/// The stream, the epoch and the number.
pub type Position = (u64, u64, u64);
/// The kind, the peer, the position and the count.
pub type Notice = (u32, u32, Position, u64);

pub fn position_of(message: &Handle) -> Option<Position> {
    let (mut stream, mut epoch, mut number) = (0, 0, 0);
    let result = unsafe { fmq_message_position(message.raw(), &mut stream, &mut epoch, &mut number) };
    (result == FMQ_OK).then_some((stream, epoch, number))
}

pub fn set_position(message: &Handle, (stream, epoch, number): Position) -> PyResult<()> {
    check(unsafe { fmq_message_set_position(message.raw(), stream, epoch, number) })
}

/// As an `fmq.Position`.
pub fn named(py: Python<'_>, position: Position) -> PyResult<Bound<'_, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    CLASS.import(py, "fmq._stream", "Position")?.call1(position)
}

pub unsafe fn next_notice(channel: *mut fmq_channel, timeout_ms: i32, into: &mut Notice) -> fmq_result {
    let (kind, peer, (stream, epoch, number), count) = into;
    unsafe { fmq_channel_next_notice(channel, timeout_ms, kind, peer, stream, epoch, number, count) }
}

/// The number that stands for a stream's name in a `Position`.
#[pyfunction]
pub fn stream_id(name: CString) -> PyResult<u64> {
    output(|out| unsafe { fmq_stream_id(name.as_ptr(), out) })
}

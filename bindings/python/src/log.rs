//! The library's log, in both directions.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::time::UNIX_EPOCH;

use pyo3::prelude::*;

use crate::ffi::{check, lossy, text, unlocked};
use crate::inbox::{Inbox, Item};
use crate::sys::*;

unsafe extern "C" fn on_line(
    severity: u32,
    file: *const c_char,
    line: u32,
    function: *const c_char,
    message: *const c_char,
    user: *mut c_void,
) {
    let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    unsafe { Inbox::deliver(user, [Item::Line(severity, time, text(file), line, text(function), text(message))]) };
}

/// Sends the lines to an inbox, which then lives for ever, or with `None` to the console.
#[pyfunction]
pub fn log_to(inbox: Option<Py<Inbox>>) -> PyResult<()> {
    let user = inbox.as_ref().map_or(ptr::null_mut(), |inbox| inbox.get().as_user());
    let callback: fmq_log_fn = if user.is_null() { None } else { Some(on_line) };
    // The library's threads may log until the process is gone.
    std::mem::forget(inbox);
    check(unsafe { fmq_log_set_callback(callback, user, FMQ_SEVERITY_DEBUG, false) })
}

#[pyfunction]
pub fn is_logged(severity: u32) -> bool {
    unsafe { fmq_log_is_enabled(severity) }
}

#[pyfunction]
pub fn log(py: Python<'_>, severity: u32, file: &str, line: u32, function: &str, text: &str) -> PyResult<()> {
    let [file, function, text] = [file, function, text].map(lossy);
    check(unlocked(py, || unsafe {
        fmq_log_at(severity, fmq_log_verbosity(), file.as_ptr(), line, function.as_ptr(), text.as_ptr())
    }))
}

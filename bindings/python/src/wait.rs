//! Waiting: with the GIL released, and open to Ctrl-C and to another thread's `close`.

use std::ffi::c_void;
use std::ptr;
use std::time::Instant;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::ffi::{check, unlocked};
use crate::process;
use crate::sys::*;

/// How often a wait that takes no wait check comes up for signals.
const SLICE_MS: i32 = 50;

/// A timeout that several waits may share. Its clock starts with the first.
pub struct Timeout {
    pub ms: i32,
    since: Option<Instant>,
}

impl Timeout {
    /// `None` gives `FMQ_WAIT_DEFAULT`, which means no limit where there is no channel.
    #[inline]
    pub fn new(seconds: Option<f64>) -> PyResult<Self> {
        let ms = match seconds.map(|seconds| (seconds * 1e3).ceil()) {
            None => FMQ_WAIT_DEFAULT,
            Some(f64::INFINITY) => FMQ_WAIT_FOREVER,
            Some(ms) if (0.0..=i32::MAX.into()).contains(&ms) => ms as i32,
            Some(_) => return Err(out_of_range(seconds.unwrap_or_default())),
        };
        Ok(Self { ms, since: None })
    }

    pub fn left_ms(&mut self) -> i32 {
        if self.ms <= 0 {
            return self.ms;
        }
        let spent = self.since.get_or_insert_with(Instant::now).elapsed().as_millis();
        (self.ms - i32::try_from(spent).unwrap_or(i32::MAX)).max(0)
    }
}

#[cold]
fn out_of_range(seconds: f64) -> PyErr {
    PyValueError::new_err(format!("a timeout must be 0 to {} seconds, or math.inf, not {seconds}", i32::MAX / 1000))
}

/// Something that another thread may close during a wait.
pub trait Closable: Sync {
    /// Names it, if it is closed. This is called without the GIL.
    fn closed(&self) -> Option<&str>;
}

impl Closable for () {
    fn closed(&self) -> Option<&str> {
        None
    }
}

/// Makes a call that takes a timeout. It keeps the GIL unless the call has to wait.
#[inline]
pub fn patiently(
    py: Python<'_>,
    subject: &dyn Closable,
    timeout_ms: impl FnOnce() -> i32,
    mut call: impl FnMut(i32) -> fmq_result,
) -> PyResult<()> {
    match call(0) {
        FMQ_OK => Ok(()),
        refusal @ (FMQ_TIMEOUT | FMQ_INTERRUPTED) => match timeout_ms() {
            0 => check(refusal),
            ms => asleep(py, subject, || call(ms)),
        },
        failure => check(failure),
    }
}

struct Watch<'a> {
    subject: &'a dyn Closable,
    raised: Option<PyErr>,
}

/// Makes a call that may sleep. What a signal handler raises meanwhile ends it.
#[inline(never)]
pub fn asleep(py: Python<'_>, subject: &dyn Closable, call: impl FnOnce() -> fmq_result) -> PyResult<()> {
    unsafe extern "C" fn must_end(user: *mut c_void) -> bool {
        let watch = unsafe { &mut *user.cast::<Watch<'_>>() };
        if watch.raised.is_none() && process::is_main_thread() {
            watch.raised = Python::try_attach(|py| py.check_signals().err()).flatten();
        }
        watch.raised.is_some() || watch.subject.closed().is_some()
    }

    let mut watch = Watch { subject, raised: None };
    let result = unlocked(py, || {
        unsafe { fmq_thread_set_wait_check(Some(must_end), (&raw mut watch).cast()) };
        let result = call();
        unsafe { fmq_thread_set_wait_check(None, ptr::null_mut()) };
        result
    });
    match (watch.raised, subject.closed()) {
        (Some(raised), _) => Err(raised),
        (None, Some(what)) if result == FMQ_INTERRUPTED => Err(process::closed(what)),
        (None, _) => check(result),
    }
}

/// Makes one of the state machine's waits, which can be repeated after `FMQ_TIMEOUT`. Returns its last result.
pub fn in_slices(
    py: Python<'_>,
    seconds: Option<f64>,
    mut call: impl FnMut(i32) -> fmq_result,
) -> PyResult<fmq_result> {
    let mut timeout = Timeout::new(seconds)?;
    loop {
        let left = timeout.left_ms();
        let is_last = (0..=SLICE_MS).contains(&left);
        let result = unlocked(py, || call(if is_last { left } else { SLICE_MS }));
        if result != FMQ_TIMEOUT || is_last {
            return Ok(result);
        }
        py.check_signals()?;
    }
}

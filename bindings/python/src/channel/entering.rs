//! Who may use a channel. A call enters it under the GIL, which keeps every other thread out until it leaves.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{ptr, thread};

use pyo3::prelude::*;

use super::Channel;
use crate::ffi::error;
use crate::process::{self, this_thread};
use crate::sys::*;
use crate::wait::{Closable, asleep};

const NOBODY: usize = 0;

pub struct State {
    /// Null once it is freed.
    handle: Cell<*mut fmq_channel>,
    /// The thread that has entered.
    user: Cell<usize>,
    /// The only thread that may enter, while a device uses the channel without the GIL.
    confined_to: Cell<usize>,
    /// The threads in calls that any thread may make, and that release the GIL.
    visitors: RefCell<Vec<usize>>,
    /// A signal handler has closed the channel in the middle of a wait.
    frees_on_leaving: Cell<bool>,
    /// Called after each transfer and on closing, which may swallow the edge that an event loop is waiting for.
    pub watcher: RefCell<Option<Py<PyAny>>>,
}

impl State {
    pub fn new(handle: *mut fmq_channel, confined_to: Option<usize>) -> Self {
        Self {
            handle: handle.into(),
            user: NOBODY.into(),
            confined_to: confined_to.unwrap_or(NOBODY).into(),
            visitors: RefCell::default(),
            frees_on_leaving: false.into(),
            watcher: None.into(),
        }
    }

    pub fn confine(&self, thread: Option<usize>) {
        self.confined_to.set(thread.unwrap_or(NOBODY));
    }
}

pub struct Entered<'a> {
    pub(super) py: Python<'a>,
    pub(super) channel: &'a Channel,
    pub raw: *mut fmq_channel,
    pub(super) tells_watcher: bool,
}

impl Channel {
    #[inline]
    pub fn enter<'a>(&'a self, py: Python<'a>) -> PyResult<Entered<'a>> {
        let (raw, me) = (self.raw()?, this_thread());
        if self.state.user.get() != NOBODY || ![NOBODY, me].contains(&self.state.confined_to.get()) {
            self.refuse_second_user()?;
        }
        self.state.user.set(me);
        Ok(Entered { py, channel: self, raw, tells_watcher: true })
    }

    #[inline]
    pub(super) fn raw(&self) -> PyResult<*mut fmq_channel> {
        self.closed().map_or(Ok(self.state.handle.get()), |what| Err(process::closed(what)))
    }

    /// Makes calls that need not enter. The handle stays until they end.
    pub(super) fn visit<T>(&self, py: Python<'_>, calls: impl FnOnce(*mut fmq_channel) -> PyResult<T>) -> PyResult<T> {
        let (raw, me) = (self.raw()?, this_thread());
        self.state.visitors.borrow_mut().push(me);
        let outcome = calls(raw);
        let place = self.state.visitors.borrow().iter().position(|&thread| thread == me);
        place.map(|at| self.state.visitors.borrow_mut().swap_remove(at));
        self.free_if_last(py);
        outcome
    }

    pub(super) fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.is_closed.store(true, Relaxed);
        self.tell_watcher(py);
        if self.state.user.get() == this_thread() || self.state.visitors.borrow().contains(&this_thread()) {
            self.state.frees_on_leaving.set(true);
            return Ok(());
        }
        // The other thread's wait check sees the flag.
        while self.is_in_a_call() && !self.origin.is_inherited() {
            py.detach(|| thread::sleep(Duration::from_millis(1)));
        }
        self.free(py)
    }

    fn is_in_a_call(&self) -> bool {
        self.state.user.get() != NOBODY || !self.state.visitors.borrow().is_empty()
    }

    #[inline]
    fn free_if_last(&self, py: Python<'_>) {
        if self.state.frees_on_leaving.get() && !self.is_in_a_call() {
            self.free_unasked(py);
        }
    }

    #[cold]
    fn refuse_second_user(&self) -> PyResult<()> {
        let cause = match self.state.user.get() {
            // The library refuses, with the real cause.
            _ if self.origin.is_inherited() => return Ok(()),
            NOBODY => "is in use by its device, so only the device's callbacks may use it",
            user if user == this_thread() => "is already in use by this thread",
            _ => "is in use by another thread; give each thread its own",
        };
        Err(error(FMQ_ERROR_STATE, format!("{} {cause}", self.label)))
    }

    fn free(&self, py: Python<'_>) -> PyResult<()> {
        let raw = self.state.handle.replace(ptr::null_mut());
        if raw.is_null() || self.device.is_some() {
            return Ok(());
        }
        asleep(py, &(), || {
            unsafe { fmq_channel_free(raw) };
            FMQ_OK
        })
    }

    #[inline]
    fn tell_watcher(&self, py: Python<'_>) {
        let watcher = self.state.watcher.borrow().as_ref().map(|watcher| watcher.clone_ref(py));
        if let Some(Err(failure)) = watcher.map(|watcher| watcher.call0(py)) {
            failure.write_unraisable(py, None);
        }
    }

    #[cold]
    fn free_unasked(&self, py: Python<'_>) {
        self.free(py).unwrap_or_else(|failure| failure.write_unraisable(py, None));
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        Python::try_attach(|py| self.free_unasked(py));
    }
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        self.channel.state.user.set(NOBODY);
        self.channel.free_if_last(self.py);
        if self.tells_watcher {
            self.channel.tell_watcher(self.py);
        }
    }
}

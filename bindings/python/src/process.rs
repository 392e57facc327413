//! What is known about the process: its main thread, its forks and its exit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::ffi;
use crate::sys::*;

static GENERATION: AtomicU32 = AtomicU32::new(0);
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    /// What `threading.get_ident` returns. It is never 0.
    #[link_name = "pthread_self"]
    pub safe fn this_thread() -> usize;
}

/// The process that an object was made in.
#[derive(Clone, Copy)]
pub struct Origin(u32);

impl Origin {
    pub fn here() -> Self {
        Self(GENERATION.load(Relaxed))
    }

    pub fn is_inherited(self) -> bool {
        self.0 != GENERATION.load(Relaxed)
    }
}

/// Only that thread runs signal handlers.
pub fn is_main_thread() -> bool {
    this_thread() == MAIN_THREAD.load(Relaxed)
}

/// A daemon thread whose channel was closed by the interpreter's exit ends without a traceback.
#[cold]
pub fn closed(what: &str) -> PyErr {
    if IS_EXITING.load(Relaxed) && !is_main_thread() {
        return PySystemExit::new_err(());
    }
    ffi::error(FMQ_ERROR_STATE, format!("{what} is closed"))
}

/// To be called on import, and in the child of each fork.
#[pyfunction]
pub fn begin_process(main_thread: usize) {
    GENERATION.fetch_add(1, Relaxed);
    MAIN_THREAD.store(main_thread, Relaxed);
}

#[pyfunction]
pub fn begin_exit() {
    IS_EXITING.store(true, Relaxed);
}

#[pyfunction]
pub fn version() -> String {
    unsafe { ffi::text(fmq_version()) }
}

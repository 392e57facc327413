//! Carries log lines, acknowledgements and region events from the library's threads to a Python thread.
//!
//! Those callbacks never take the GIL, since its holder may be waiting for their thread or for one of its locks.

use std::ffi::c_void;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

use crate::process::Origin;

/// Each becomes a tuple.
#[derive(IntoPyObject)]
pub enum Item {
    /// The severity, the time, the file, the line, the function and the text.
    Line(u32, f64, String, u32, String, String),
    /// The address, the size and the hint.
    Block(usize, usize, usize),
    /// The event, whether it is managed, the id, the address, the size and the user's flags.
    Region(u32, bool, u16, usize, usize, i64),
}

#[derive(Default)]
struct Queue {
    items: Vec<Item>,
    is_closed: bool,
}

#[pyclass(frozen, module = "fmq._fmq")]
pub struct Inbox {
    queue: Mutex<Queue>,
    changed: Condvar,
    /// A forked child leaves the lock alone, since a thread that it lacks may hold it.
    origin: Origin,
}

impl Inbox {
    /// For a callback that calls [`Inbox::deliver`]. The inbox must outlive it.
    pub fn as_user(&self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    pub unsafe fn deliver(user: *mut c_void, items: impl IntoIterator<Item = Item>) {
        unsafe { &*user.cast::<Self>() }.change(|queue| queue.items.extend(items));
    }

    fn lock(&self) -> Option<MutexGuard<'_, Queue>> {
        (!self.origin.is_inherited()).then(|| self.queue.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        if let Some(mut queue) = self.lock() {
            change(&mut queue);
            self.changed.notify_one();
        }
    }
}

#[pymethods]
impl Inbox {
    #[new]
    fn new() -> Self {
        Self { queue: Mutex::default(), changed: Condvar::new(), origin: Origin::here() }
    }

    /// Sleeps until there are items, and returns False if no more will come.
    fn wait(&self, py: Python<'_>) -> bool {
        py.detach(|| {
            let is_idle = |queue: &mut Queue| queue.items.is_empty() && !queue.is_closed;
            self.lock()
                .is_some_and(|queue| self.changed.wait_while(queue, is_idle).is_ok_and(|it| !it.items.is_empty()))
        })
    }

    fn take(&self) -> Vec<Item> {
        self.lock().map(|mut queue| std::mem::take(&mut queue.items)).unwrap_or_default()
    }

    pub fn close(&self) {
        self.change(|queue| queue.is_closed = true);
    }
}

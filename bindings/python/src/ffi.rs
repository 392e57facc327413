//! Results, outputs, texts and handles of `fmq.h`, in Rust's terms.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ops::Deref;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::sys::*;

/// State that is touched only with the GIL held.
pub struct Gil<T>(pub T);

// SAFETY: it lies in Python objects, which are used and freed under the GIL, and is not passed to `unlocked`.
unsafe impl<T> Send for Gil<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Gil<T> {}

impl<T> Deref for Gil<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Runs calls of `fmq.h` with the GIL released. They must not touch a Python object or a [`Gil`].
pub fn unlocked<T: Send>(py: Python<'_>, calls: impl FnOnce() -> T) -> T {
    struct SameThread<F>(F);
    // SAFETY: `detach` stays on this thread. It asks for `Send` only to keep Python objects out.
    unsafe impl<F> Send for SameThread<F> {}
    let calls = SameThread(calls);
    py.detach(move || ({ calls }.0)())
}

/// The exception class that stands for a result.
pub fn class_of(py: Python<'_>, result: fmq_result) -> PyResult<Bound<'_, PyType>> {
    static CLASSES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(CLASSES.import(py, "fmq._errors", "class_of")?.call1((result,))?.cast_into()?)
}

#[cold]
pub fn error(result: fmq_result, cause: String) -> PyErr {
    Python::attach(|py| class_of(py, result).map_or_else(|failure| failure, |class| PyErr::from_type(class, cause)))
}

#[inline]
pub fn check(result: fmq_result) -> PyResult<()> {
    if result == FMQ_OK { Ok(()) } else { Err(error(result, unsafe { text(fmq_last_error()) })) }
}

/// Makes a call that writes one output on success.
#[inline]
pub fn output<T>(call: impl FnOnce(*mut T) -> fmq_result) -> PyResult<T> {
    let mut value = MaybeUninit::uninit();
    check(call(value.as_mut_ptr())).map(|()| unsafe { value.assume_init() })
}

/// Like [`output`], for a text that the library hands over.
pub fn text_output(call: impl FnOnce(*mut *mut c_char) -> fmq_result) -> PyResult<String> {
    let given = output(call)?;
    let copy = unsafe { text(given) };
    unsafe { fmq_string_free(given) };
    Ok(copy)
}

/// The pointer must be null or a C text.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}

/// For a text that must get through, whatever it holds.
pub fn lossy(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

pub fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).collect()
}

/// Makes a call whose callback fills the `Vec<T>` that it gets as `user`.
pub fn collect<T>(call: impl FnOnce(*mut c_void) -> fmq_result) -> PyResult<Vec<T>> {
    let mut items = Vec::new();
    check(call((&raw mut items).cast())).map(|()| items)
}

/// For the callback of [`collect`], with the same `T`.
pub unsafe fn push<T>(user: *mut c_void, item: T) {
    unsafe { (*user.cast::<Vec<T>>()).push(item) };
}

pub trait Handle {
    const FREE: unsafe extern "C" fn(*mut Self);
}

macro_rules! handles {
    ($($handle:ty: $free:ident,)*) => {
        $(impl Handle for $handle {
            const FREE: unsafe extern "C" fn(*mut Self) = $free;
        })*
    };
}

handles! {
    fmq_config: fmq_config_free,
    fmq_device: fmq_device_free,
    fmq_limiter: fmq_limiter_free,
    fmq_message: fmq_message_free,
    fmq_parts: fmq_parts_free,
    fmq_poller: fmq_poller_free,
    fmq_recording: fmq_recording_free,
    fmq_region: fmq_region_free,
    fmq_transport: fmq_transport_free,
}

/// A handle that is freed when it is dropped. It has the layout of the pointer.
#[repr(transparent)]
pub struct Owned<T: Handle>(*mut T);

// SAFETY: no handle is tied to a thread. Each owner keeps the header's rule on how many may use it at once.
unsafe impl<T: Handle> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T: Handle> Sync for Owned<T> {}

impl<T: Handle> Owned<T> {
    #[inline]
    pub fn new(make: impl FnOnce(*mut *mut T) -> fmq_result) -> PyResult<Self> {
        output(make).map(Self)
    }

    /// The caller must own the handle.
    pub unsafe fn adopt(handle: *mut T) -> Self {
        Self(handle)
    }

    #[inline]
    pub fn raw(&self) -> *mut T {
        self.0
    }
}

impl<T: Handle> Drop for Owned<T> {
    #[inline]
    fn drop(&mut self) {
        unsafe { T::FREE(self.0) };
    }
}

//! Python functions that the library calls with no lock held: those of devices, and subscribers.

use std::ffi::{c_int, c_void};

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyTuple};

use crate::ffi::{class_of, lossy};
use crate::sys::*;

/// Gives the library a reference to a function, as `user`. [`release`] ends it.
pub fn hand_over(function: Py<PyAny>) -> *mut c_void {
    function.into_ptr().cast()
}

pub unsafe extern "C" fn release(user: *mut c_void) {
    Python::try_attach(|py| drop(unsafe { Bound::from_owned_ptr(py, user.cast()) }));
}

/// Before Python 3.14, an exiting interpreter ends its daemon threads with `pthread_exit`. That must not unwind through
/// the library, so such a thread sleeps here for good, as it does in later versions.
unsafe fn call_or_hang<'py>(function: *mut c_void, arguments: Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    unsafe extern "C-unwind" {
        fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
    }
    struct Hang;
    impl Drop for Hang {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    let hang = Hang;
    let answer = unsafe { PyObject_CallObject(function.cast(), arguments.as_ptr()) };
    std::mem::forget(hang);
    unsafe { Bound::from_owned_ptr_or_err(arguments.py(), answer) }
}

/// Calls the function that `user` must point to, and returns its outcome as a stage does.
///
/// `False` ends a run. An exception shows its traceback, and becomes the cause of the device's ERROR.
pub unsafe fn run(user: *mut c_void, arguments: impl FnOnce(Python<'_>) -> PyResult<Bound<'_, PyTuple>>) -> c_int {
    let outcome = Python::try_attach(|py| match arguments(py).and_then(|tuple| unsafe { call_or_hang(user, tuple) }) {
        Ok(answer) if answer.is_none() => FMQ_OK,
        Ok(answer) if answer.extract().is_ok_and(|goes_on: bool| !goes_on) => FMQ_DONE,
        Ok(answer) if !answer.is_instance_of::<PyBool>() && answer.hasattr("cr_code").unwrap_or(false) => unsafe {
            fmq_fail(c"a device's callback cannot be `async def`; call asyncio.run inside a plain one".as_ptr())
        },
        Ok(_) => FMQ_OK,
        Err(failure) if class_of(py, FMQ_INTERRUPTED).is_ok_and(|it| failure.is_instance(py, &it)) => FMQ_INTERRUPTED,
        Err(failure) => {
            failure.display(py);
            unsafe { fmq_fail(lossy(&failure.to_string()).as_ptr()) }
        }
    });
    // The interpreter is going down.
    outcome.unwrap_or(FMQ_DONE)
}

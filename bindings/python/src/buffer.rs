//! Reads any Python buffer, whatever its shape and strides.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi::{
    Py_buffer, PyBUF_FULL_RO, PyBuffer_IsContiguous, PyBuffer_Release, PyBuffer_ToContiguous, PyObject_GetBuffer,
};
use pyo3::prelude::*;

/// The exporter neither frees nor resizes its memory while this exists.
pub struct Buffer<'a>(Python<'a>, &'a mut Py_buffer);

impl Buffer<'_> {
    /// A closure, since a `Py_buffer` may point into itself and so must not move.
    #[inline]
    pub fn with<T>(object: &Bound<'_, PyAny>, read: impl FnOnce(&Buffer<'_>) -> PyResult<T>) -> PyResult<T> {
        let mut view = MaybeUninit::uninit();
        if unsafe { PyObject_GetBuffer(object.as_ptr(), view.as_mut_ptr(), PyBUF_FULL_RO) } != 0 {
            return Err(PyErr::fetch(object.py()));
        }
        let buffer = Buffer(object.py(), unsafe { view.assume_init_mut() });
        if buffer.holds_objects() {
            return Err(PyTypeError::new_err("an array of Python objects holds only their addresses; serialise it"));
        }
        read(&buffer)
    }

    pub fn size(&self) -> usize {
        self.1.len as usize
    }

    /// Copies the elements in C order. `target` must have room for [`Buffer::size`] bytes.
    #[inline]
    pub unsafe fn copy_to(&self, target: *mut c_void) -> PyResult<()> {
        let view = (&raw const *self.1).cast_mut();
        if self.size() > 0 && unsafe { PyBuffer_ToContiguous(target, view, self.1.len, b'C' as c_char) } != 0 {
            return Err(PyErr::fetch(self.0));
        }
        Ok(())
    }

    /// Where the rows lie, the size of each, and their number.
    pub fn rows(&self, will_write: bool) -> PyResult<(*mut c_void, usize, usize)> {
        if self.1.ndim == 0 || unsafe { PyBuffer_IsContiguous(self.1, b'C' as c_char) } == 0 {
            return Err(PyValueError::new_err("the rows must lie side by side, as after np.ascontiguousarray"));
        }
        if will_write && self.1.readonly != 0 {
            return Err(PyTypeError::new_err("cannot receive into a read-only buffer"));
        }
        let count = unsafe { self.1.shape.read() } as usize;
        Ok((self.1.buf, self.size().checked_div(count).unwrap_or(1), count))
    }

    fn holds_objects(&self) -> bool {
        let format = if self.1.format.is_null() { c"" } else { unsafe { CStr::from_ptr(self.1.format) } };
        // The names of fields stand between colons.
        format.to_bytes().split(|&byte| byte == b':').step_by(2).any(|codes| codes.contains(&b'O'))
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        unsafe { PyBuffer_Release(self.1) };
    }
}

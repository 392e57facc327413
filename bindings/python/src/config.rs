//! Properties, as Python values.

use std::ffi::{CString, c_char, c_void};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use crate::callback;
use crate::ffi::{Owned, check, collect, output, pointers, push, text, text_output};
use crate::sys::*;

#[pyclass(frozen, module = "fmq._fmq")]
pub struct Config(Owned<fmq_config>);

impl Config {
    /// Becomes one more owner of a valid config.
    pub unsafe fn retain(lent: *mut fmq_config) -> Self {
        Self(unsafe { Owned::adopt(fmq_config_retain(lent)) })
    }

    pub fn raw(&self) -> *mut fmq_config {
        self.0.raw()
    }
}

unsafe extern "C" fn push_text(item: *const c_char, user: *mut c_void) {
    unsafe { push(user, text(item)) };
}

#[pymethods]
impl Config {
    #[new]
    fn new() -> PyResult<Self> {
        Owned::new(|out| unsafe { fmq_config_new(out) }).map(Self)
    }

    fn get(&self, py: Python<'_>, key: CString) -> PyResult<Py<PyAny>> {
        let (config, key) = (self.raw(), key.as_ptr());
        match unsafe { fmq_config_type(config, key) } {
            FMQ_TYPE_BOOL => output(|out| unsafe { fmq_config_get_bool(config, key, out) })?.into_py_any(py),
            FMQ_TYPE_INT => output(|out| unsafe { fmq_config_get_int(config, key, out) })?.into_py_any(py),
            FMQ_TYPE_UINT => output(|out| unsafe { fmq_config_get_uint(config, key, out) })?.into_py_any(py),
            FMQ_TYPE_FLOAT => output(|out| unsafe { fmq_config_get_float(config, key, out) })?.into_py_any(py),
            FMQ_TYPE_LIST => {
                collect::<String>(|user| unsafe { fmq_config_get_list(config, key, Some(push_text), user) })?
                    .into_py_any(py)
            }
            _ => text_output(|out| unsafe { fmq_config_get_string(config, key, out) })?.into_py_any(py),
        }
    }

    fn get_bytes(&self, key: CString) -> PyResult<usize> {
        output(|out| unsafe { fmq_config_get_bytes(self.raw(), key.as_ptr(), out) })
    }

    fn set(&self, name: CString, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let (config, key) = (self.raw(), name.as_ptr());
        check(if value.is_instance_of::<PyBool>() {
            unsafe { fmq_config_set_bool(config, key, value.extract()?) }
        } else if value.is_instance_of::<PyFloat>() {
            unsafe { fmq_config_set_float(config, key, value.extract()?) }
        } else if value.is_instance_of::<PyString>() {
            unsafe { fmq_config_set_string(config, key, value.extract::<CString>()?.as_ptr()) }
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            let items: Vec<CString> = value.extract()?;
            unsafe { fmq_config_set_list(config, key, pointers(&items).as_ptr(), items.len()) }
        } else if let Ok(number) = value.extract() {
            unsafe { fmq_config_set_int(config, key, number) }
        } else if value.hasattr(intern!(value.py(), "__index__"))? {
            unsafe { fmq_config_set_uint(config, key, value.extract()?) }
        } else {
            let found = value.get_type().name()?;
            let cause = format!("{name:?} must be a bool, an int, a float, a str or a list of str, not {found}");
            return Err(PyTypeError::new_err(cause));
        })
    }

    fn delete(&self, key: CString) -> PyResult<()> {
        check(unsafe { fmq_config_delete(self.raw(), key.as_ptr()) })
    }

    fn keys(&self) -> PyResult<Vec<String>> {
        collect(|user| unsafe { fmq_config_list_keys(self.raw(), c"".as_ptr(), Some(push_text), user) })
    }

    fn is_given(&self, key: CString) -> bool {
        unsafe { fmq_config_is_given(self.raw(), key.as_ptr()) }
    }

    fn mark_default(&self, key: CString) -> PyResult<()> {
        check(unsafe { fmq_config_mark_default(self.raw(), key.as_ptr()) })
    }

    fn copy(&self, prefix: CString) -> PyResult<Self> {
        Owned::new(|out| unsafe { fmq_config_copy(self.raw(), prefix.as_ptr(), out) }).map(Self)
    }

    fn merge(&self, changes: &Self, must_exist: bool) -> PyResult<()> {
        let merge = if must_exist { fmq_config_update } else { fmq_config_merge };
        check(unsafe { merge(self.raw(), changes.raw()) })
    }

    fn subscribe(&self, name: CString, function: Py<PyAny>) -> PyResult<()> {
        unsafe extern "C" fn on_change(key: *const c_char, change: *const fmq_config, user: *mut c_void) {
            let value = |py: Python<'_>| {
                let copy = Owned::new(|out| unsafe { fmq_config_copy(change, c"".as_ptr(), out) }).map(Config)?;
                copy.get(py, unsafe { std::ffi::CStr::from_ptr(key) }.into())
            };
            unsafe { callback::run(user, |py| (text(key), value(py)?).into_pyobject(py)) };
        }
        let user = callback::hand_over(function);
        check(unsafe {
            fmq_config_subscribe(self.raw(), name.as_ptr(), Some(on_change), user, Some(callback::release))
        })
    }

    fn unsubscribe(&self, name: CString) -> PyResult<()> {
        check(unsafe { fmq_config_unsubscribe(self.raw(), name.as_ptr()) })
    }

    fn parse_channels(&self, arguments: Vec<CString>) -> PyResult<()> {
        check(unsafe { fmq_config_parse_channels(self.raw(), pointers(&arguments).as_ptr(), arguments.len()) })
    }

    fn read_json(&self, path: CString, id: CString) -> PyResult<()> {
        check(unsafe { fmq_config_read_json(self.raw(), path.as_ptr(), id.as_ptr()) })
    }

    fn parse_json(&self, json: CString, id: CString) -> PyResult<()> {
        check(unsafe { fmq_config_parse_json(self.raw(), json.as_ptr(), id.as_ptr()) })
    }

    fn add_channel(&self, name: CString, settings: &Self) -> PyResult<()> {
        check(unsafe { fmq_config_add_channel(self.raw(), name.as_ptr(), settings.raw()) })
    }

    fn channels(&self) -> PyResult<Vec<(String, usize)>> {
        unsafe extern "C" fn push_channel(name: *const c_char, count: usize, user: *mut c_void) {
            unsafe { push(user, (text(name), count)) };
        }
        collect(|user| unsafe { fmq_config_list_channels(self.raw(), Some(push_channel), user) })
    }
}

/// The flags that every device has.
#[pyfunction]
pub fn option_names() -> PyResult<Vec<String>> {
    unsafe extern "C" fn push_name(name: *const c_char, _: u32, _: *const c_char, _: *const c_char, user: *mut c_void) {
        unsafe { push_text(name, user) };
    }
    collect(|user| unsafe { fmq_options_list(Some(push_name), user) })
}

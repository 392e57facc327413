//! Looking after shmem sessions from outside.

use std::ffi::CString;

use pyo3::prelude::*;

use crate::ffi::{check, output};
use crate::sys::*;

#[pyfunction]
pub fn session_id(name: CString, user: Option<CString>) -> PyResult<u64> {
    output(|out| match user {
        Some(user) => unsafe { fmq_session_id_of_user(name.as_ptr(), user.as_ptr(), out) },
        None => unsafe { fmq_session_id(name.as_ptr(), out) },
    })
}

#[pyfunction]
pub fn free_memory(shmid: u64, segment_id: u16) -> PyResult<u64> {
    output(|out| unsafe { fmq_session_free_memory(shmid, segment_id, out) })
}

#[pyfunction]
pub fn region_size(shmid: u64, region_id: u16) -> PyResult<u64> {
    output(|out| unsafe { fmq_session_region_size(shmid, region_id, out) })
}

#[pyfunction]
pub fn reset_session(py: Python<'_>, shmid: u64) -> PyResult<()> {
    check(py.detach(|| unsafe { fmq_session_reset(shmid) }))
}

#[pyfunction]
pub fn remove_session(py: Python<'_>, shmid: u64, force: bool) -> PyResult<()> {
    check(py.detach(|| unsafe { fmq_session_remove(shmid, force) }))
}

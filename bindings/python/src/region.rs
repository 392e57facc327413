//! Regions, as buffers that lend blocks.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr;

use pyo3::ffi::Py_buffer;
use pyo3::prelude::*;

use crate::config::Config;
use crate::ffi::{Gil, Owned, check, unlocked};
use crate::inbox::{Inbox, Item};
use crate::message::Message;
use crate::process;
use crate::sys::*;
use crate::transport::Transport;
use crate::wait::asleep;

#[pyclass(frozen, subclass, module = "fmq._fmq")]
pub struct Region {
    handle: Gil<RefCell<Option<Owned<fmq_region>>>>,
    /// Serves the views, and keeps the memory mapped for those that outlive the region.
    memory: Message,
    acknowledged: Option<Py<Inbox>>,
}

impl Region {
    /// It is valid until the GIL is released.
    #[inline]
    fn raw(&self) -> PyResult<*mut fmq_region> {
        let raw = self.handle.borrow().as_ref().map(Owned::raw);
        raw.ok_or_else(|| process::closed("the region"))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // The library must be done with the inbox, even if the interpreter is going down.
        if Python::try_attach(|py| self._close(py).unwrap_or_else(|it| it.write_unraisable(py, None))).is_none() {
            self.handle.take();
        }
    }
}

unsafe extern "C" fn on_acknowledged(blocks: *const fmq_block, count: usize, user: *mut c_void) {
    let blocks = unsafe { std::slice::from_raw_parts(blocks, count) };
    unsafe { Inbox::deliver(user, blocks.iter().map(|it| Item::Block(it.data.addr(), it.size, it.hint.addr()))) };
}

#[pymethods]
impl Region {
    #[new]
    fn new(
        py: Python<'_>,
        transport: &Transport,
        size: usize,
        options: &Config,
        acknowledged: Option<Py<Inbox>>,
    ) -> PyResult<Self> {
        let (owner, options) = (transport.handle()?, options.raw());
        let (transport, user) = (owner.raw(), acknowledged.as_ref().map_or(ptr::null_mut(), |it| it.get().as_user()));
        let callback: fmq_acknowledge_fn = if user.is_null() { None } else { Some(on_acknowledged) };
        let handle = Owned::new(|out| {
            unlocked(py, || unsafe { fmq_region_new(transport, size, options, callback, user, out) })
        })?;
        let memory = Message::new(Owned::new(|out| unsafe { fmq_message_new_region_view(handle.raw(), out) })?);
        Ok(Self { handle: Gil(RefCell::new(Some(handle))), memory, acknowledged })
    }

    unsafe fn __getbuffer__(&self, py: Python<'_>, view: *mut Py_buffer, flags: c_int) -> PyResult<()> {
        self.raw().and_then(|_| unsafe { self.memory.export(py, view, flags) })
    }

    /// As for `Message`.
    unsafe fn __releasebuffer__(&self, _view: *mut Py_buffer) {}

    fn __len__(&self) -> PyResult<usize> {
        Ok(unsafe { fmq_region_size(self.raw()?) })
    }

    /// Makes a message over `size` bytes at `offset`, with no copy. Do not change them until they are acknowledged.
    ///
    /// That happens exactly once, with `hint`, when the block's last holder lets go or dies.
    #[pyo3(signature = (offset, size, hint=0))]
    fn block(&self, offset: isize, size: usize, hint: usize) -> PyResult<Message> {
        let (region, hint) = (self.raw()?, ptr::without_provenance_mut(hint));
        let data = unsafe { fmq_region_data(region) }.wrapping_byte_offset(offset);
        Owned::new(|out| unsafe { fmq_message_new_block(region, data, size, hint, out) }).map(Message::new)
    }

    /// The id that region events report.
    #[getter]
    fn id(&self) -> PyResult<u16> {
        Ok(unsafe { fmq_region_id(self.raw()?) })
    }

    /// Where the region starts in this process, for a driver or a GPU.
    #[getter]
    fn address(&self) -> PyResult<usize> {
        Ok(unsafe { fmq_region_data(self.raw()?) }.addr())
    }

    /// How many milliseconds closing waits for blocks that are still out.
    #[getter]
    fn linger(&self) -> PyResult<u32> {
        Ok(unsafe { fmq_region_linger(self.raw()?) })
    }

    #[setter]
    fn set_linger(&self, ms: u32) -> PyResult<()> {
        check(unsafe { fmq_region_set_linger(self.raw()?, ms) })
    }

    /// Whether the region was closed.
    #[getter]
    fn closed(&self) -> bool {
        self.handle.borrow().is_none()
    }

    fn _close(&self, py: Python<'_>) -> PyResult<()> {
        let Some(handle) = self.handle.take() else { return Ok(()) };
        let outcome = asleep(py, &(), || {
            drop(handle);
            FMQ_OK
        });
        self.memory.release();
        self.acknowledged.iter().for_each(|inbox| inbox.get().close());
        outcome
    }
}

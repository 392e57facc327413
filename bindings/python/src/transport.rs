//! Transports, and the messages that they allocate.

use std::cell::RefCell;
use std::ffi::{CString, c_void};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::exceptions::PyValueError;
use pyo3::ffi::PyIndex_Check;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyInt;

use crate::buffer::Buffer;
use crate::config::Config;
use crate::device::Device;
use crate::ffi::{self, Gil, Owned, check, output, unlocked};
use crate::inbox::{Inbox, Item};
use crate::message::{Contents, Handle, Message, empty_handle};
use crate::process;
use crate::sys::*;
use crate::wait::{Closable, Timeout, patiently};

const NAME: &str = "the transport";

#[derive(FromPyObject)]
enum Source<'py> {
    Config(Bound<'py, Config>),
    Device(Bound<'py, Device>),
}

#[pyclass(frozen, subclass, module = "fmq._fmq")]
pub struct Transport {
    /// A call holds a clone, so that closing does not free the handle under it.
    handle: Gil<RefCell<Option<Rc<Owned<fmq_transport>>>>>,
    is_closed: AtomicBool,
    /// "shmem" or "zeromq".
    #[pyo3(get)]
    pub kind: String,
}

impl Closable for Transport {
    fn closed(&self) -> Option<&str> {
        self.is_closed.load(Relaxed).then_some(NAME)
    }
}

/// Allocates for one call. `fill` gives a message its bytes, and does the waiting.
pub struct Allocator<F> {
    pub fill: F,
}

impl<F: FnMut(*mut fmq_message, usize) -> PyResult<()>> Allocator<F> {
    #[inline]
    fn allocate(&mut self, size: usize) -> PyResult<Handle> {
        let message = empty_handle()?;
        (self.fill)(message.raw(), size).map(|()| message)
    }

    #[inline]
    pub fn copy_buffer(&mut self, object: &Bound<'_, PyAny>) -> PyResult<Handle> {
        Buffer::with(object, |buffer| {
            let message = self.allocate(buffer.size())?;
            unsafe { buffer.copy_to(fmq_message_data(message.raw())) }.map(|()| message)
        })
    }

    pub fn copy_contents(&mut self, contents: &Contents) -> PyResult<Handle> {
        self.allocate(contents.size()).inspect(|copy| contents.copy_to(copy))
    }
}

impl Transport {
    #[inline]
    pub fn handle(&self) -> PyResult<Rc<Owned<fmq_transport>>> {
        self.handle.borrow().clone().ok_or_else(|| process::closed(NAME))
    }

    #[inline]
    fn allocator<'a>(
        &'a self,
        py: Python<'a>,
        alignment: usize,
        seconds: Option<f64>,
    ) -> PyResult<Allocator<impl FnMut(*mut fmq_message, usize) -> PyResult<()>>> {
        let timeout = Timeout::new(seconds)?.ms;
        let fill = move |message, size| {
            let owner = self.handle()?;
            let transport = owner.raw();
            patiently(
                py,
                self,
                || timeout,
                |ms| unsafe { fmq_message_allocate(message, transport, size, alignment, ms) },
            )
        };
        Ok(Allocator { fill })
    }
}

unsafe extern "C" fn on_region(
    event: u32,
    managed: bool,
    id: u16,
    data: *mut c_void,
    size: usize,
    user_flags: i64,
    user: *mut c_void,
) {
    unsafe { Inbox::deliver(user, [Item::Region(event, managed, id, data.addr(), size, user_flags)]) };
}

#[pymethods]
impl Transport {
    #[new]
    fn new(py: Python<'_>, kind: Option<CString>, source: Source<'_>) -> PyResult<Self> {
        let kind = kind.as_deref().map_or(ptr::null(), |kind| kind.as_ptr());
        let handle = match source {
            Source::Config(config) => {
                let config = config.get().raw();
                Owned::new(|out| unlocked(py, || unsafe { fmq_transport_new(kind, config, out) }))?
            }
            Source::Device(device) => {
                let device = device.get().on_own_thread()?;
                let lent = output(|out| unlocked(py, || unsafe { fmq_device_transport(device, kind, out) }))?;
                unsafe { Owned::adopt(fmq_transport_retain(lent)) }
            }
        };
        let kind = unsafe { ffi::text(fmq_transport_kind(handle.raw())) };
        Ok(Self { handle: Gil(RefCell::new(Some(Rc::new(handle)))), is_closed: false.into(), kind })
    }

    /// Makes a message of that many uninitialised bytes, to fill in place, or one with a copy of a buffer.
    ///
    /// `alignment` is a power of two. In a full segment this waits for memory, for up to `timeout` seconds.
    #[pyo3(signature = (size_or_data, /, *, alignment=0, timeout=None))]
    fn message(&self, size_or_data: &Bound<'_, PyAny>, alignment: usize, timeout: Option<f64>) -> PyResult<Message> {
        let py = size_or_data.py();
        let mut allocator = self.allocator(py, alignment, timeout)?;
        // numpy's integers are buffers too, and its arrays all have `__index__`.
        let is_size = size_or_data.is_instance_of::<PyInt>()
            || (unsafe { PyIndex_Check(size_or_data.as_ptr()) } != 0
                && !size_or_data.hasattr(intern!(py, "__len__"))?);
        let handle = if is_size {
            let invalid = |_| PyValueError::new_err(format!("a message cannot have {size_or_data} bytes"));
            allocator.allocate(size_or_data.extract().map_err(invalid)?)
        } else {
            allocator.copy_buffer(size_or_data)
        };
        handle.map(Message::new)
    }

    /// If the bytes of `message` are shared, gives it a copy of its own. Earlier views keep the shared bytes.
    #[pyo3(signature = (message, timeout=None))]
    fn make_writable(&self, py: Python<'_>, message: &Message, timeout: Option<f64>) -> PyResult<()> {
        let shared = message.contents()?;
        if shared.is_shared() {
            let copy = self.allocator(py, 0, timeout)?.copy_contents(&shared)?;
            // Another thread may have sent it during a wait.
            message.contents().map(|_| message.set(Ok(Contents::new(copy))))?;
        }
        Ok(())
    }

    /// Ends each wait on this transport with `Interrupted`, until `resume`.
    fn interrupt(&self) -> PyResult<()> {
        check(unsafe { fmq_transport_interrupt(self.handle()?.raw()) })
    }

    /// Undoes `interrupt`.
    fn resume(&self) -> PyResult<()> {
        check(unsafe { fmq_transport_resume(self.handle()?.raw()) })
    }

    /// Whether the transport was closed.
    #[getter(closed)]
    fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    fn _list_regions(&self, inbox: &Inbox) -> PyResult<()> {
        check(unsafe { fmq_transport_list_regions(self.handle()?.raw(), Some(on_region), inbox.as_user()) })
    }

    fn _subscribe_regions(&self, inbox: Py<Inbox>) -> PyResult<Subscription> {
        let transport = unsafe { Owned::adopt(fmq_transport_retain(self.handle()?.raw())) };
        check(unsafe { fmq_transport_subscribe_regions(transport.raw(), Some(on_region), inbox.get().as_user()) })?;
        Ok(Subscription { transport, inbox })
    }

    fn _close(&self, py: Python<'_>) {
        self.is_closed.store(true, Relaxed);
        let last = self.handle.take().and_then(Rc::into_inner);
        unlocked(py, || drop(last));
    }
}

/// Region events go to the inbox until this is dropped.
#[pyclass(frozen, module = "fmq._fmq")]
struct Subscription {
    transport: Owned<fmq_transport>,
    inbox: Py<Inbox>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // It fails only in a forked child, where no callback runs.
        unsafe { fmq_transport_unsubscribe_regions(self.transport.raw()) };
        self.inbox.get().close();
    }
}

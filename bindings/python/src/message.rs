//! Messages as buffers.
//!
//! Each view owns a [`Lease`] on the handle whose bytes it shows. A handle that has a lease is never sent, cut or freed,
//! so a view stays valid whatever becomes of its message, and cannot reach memory that has gone to someone else.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ptr::NonNull;
use std::rc::Rc;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi::{Py_buffer, PyBUF_ANY_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_FillInfo};
use pyo3::prelude::*;

use crate::ffi::{Gil, Owned, check, error};
use crate::process::Origin;
use crate::stream::{self, Position};
use crate::sys::*;

pub type Handle = Owned<fmq_message>;

#[inline]
pub fn empty_handle() -> PyResult<Handle> {
    Owned::new(|out| unsafe { fmq_message_new_empty(out) })
}

pub struct Contents {
    pub handle: Handle,
    writable_leases: Cell<usize>,
}

impl Contents {
    pub fn new(handle: Handle) -> Rc<Self> {
        Rc::new(Self { handle, writable_leases: Cell::new(0) })
    }

    pub fn size(&self) -> usize {
        unsafe { fmq_message_size(self.handle.raw()) }
    }

    pub fn is_shared(&self) -> bool {
        unsafe { fmq_message_reference_count(self.handle.raw()) > 1 }
    }

    pub fn has_writable_view(&self) -> bool {
        self.writable_leases.get() > 0
    }

    pub fn share(&self) -> PyResult<Handle> {
        let copy = empty_handle()?;
        check(unsafe { fmq_message_share(copy.raw(), self.handle.raw()) }).map(|()| copy)
    }

    /// Fills a new message of the same size.
    pub fn copy_to(&self, target: &Handle) {
        if self.size() > 0 {
            unsafe { fmq_message_data(target.raw()).copy_from(fmq_message_data(self.handle.raw()), self.size()) };
        }
    }
}

/// The `obj` of a view. Consumers that give the buffer back early still keep this alive.
#[pyclass(frozen, module = "fmq._fmq")]
struct Lease {
    contents: Gil<Rc<Contents>>,
    is_writable: bool,
}

impl Lease {
    fn new(contents: Rc<Contents>, is_writable: bool) -> Self {
        contents.writable_leases.update(|count| count + usize::from(is_writable));
        Self { contents: Gil(contents), is_writable }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.contents.writable_leases.update(|count| count - usize::from(self.is_writable));
    }
}

/// The contents, or what has become of them.
pub type State = Result<Rc<Contents>, &'static str>;

/// Some bytes, in shared memory or ready for ZeroMQ. `Transport.message` makes one, and `Channel.receive` returns one.
///
/// It is a buffer: `memoryview(message)` and `np.frombuffer(message)` make no copy, and stay valid for as long as they
/// live. They are read-only if the bytes are shared. Sending uses the message up.
#[pyclass(frozen, module = "fmq")]
pub struct Message {
    state: Gil<RefCell<State>>,
    /// Leases that last as long as this object.
    pinned: Gil<RefCell<Vec<Lease>>>,
    /// Whether further parts of the same multipart message follow.
    #[pyo3(get)]
    has_more: bool,
    origin: Origin,
}

impl Message {
    #[inline]
    pub fn new(handle: Handle) -> Self {
        Self {
            has_more: unsafe { fmq_message_has_more(handle.raw()) },
            state: Gil(RefCell::new(Ok(Contents::new(handle)))),
            pinned: Gil(RefCell::default()),
            origin: Origin::here(),
        }
    }

    /// Moves the contents out of a valid handle that the library has lent.
    pub unsafe fn taken_from(lent: *mut fmq_message) -> PyResult<Self> {
        let handle = empty_handle()?;
        check(unsafe { fmq_message_move(handle.raw(), lent) }).map(|()| Self::new(handle))
    }

    /// Like [`Message::taken_from`], for an array of at least one handle.
    pub unsafe fn all_taken_from(lent: *const *mut fmq_message, count: usize) -> PyResult<Vec<Self>> {
        unsafe { std::slice::from_raw_parts(lent, count).iter().map(|&part| Self::taken_from(part)).collect() }
    }

    #[inline]
    pub fn contents(&self) -> PyResult<Rc<Contents>> {
        let state = if self.origin.is_inherited() {
            Err("was inherited through fork, and its memory is the parent's; pass bytes(message) to the child")
        } else {
            self.state.borrow().clone()
        };
        state.map_err(|fate| error(FMQ_ERROR_STATE, format!("the message {fate}")))
    }

    #[inline]
    pub fn set(&self, state: State) {
        drop(self.state.replace(state));
    }

    /// Serves a request of the buffer protocol, whose `view` must be valid.
    #[inline]
    pub unsafe fn export(&self, py: Python<'_>, view: *mut Py_buffer, flags: c_int) -> PyResult<()> {
        unsafe { (*view).obj = std::ptr::null_mut() };
        let contents = self.contents()?;
        let is_writable = !contents.is_shared();
        if !is_writable && flags & PyBUF_WRITABLE != 0 {
            return Err(PyBufferError::new_err("the message is shared, and so read-only; see Transport.make_writable"));
        }
        // `np.ndarray(buffer=message)` asks like this. It gives the buffer back at once, and keeps only this object.
        if flags & PyBUF_ANY_CONTIGUOUS == PyBUF_ANY_CONTIGUOUS {
            self.pin(Lease::new(contents.clone(), is_writable));
        }
        let data = NonNull::new(unsafe { fmq_message_data(contents.handle.raw()) }).unwrap_or(NonNull::dangling());
        let size = contents.size() as isize;
        let lease = Bound::new(py, Lease::new(contents, is_writable))?;
        match unsafe { PyBuffer_FillInfo(view, lease.as_ptr(), data.as_ptr(), size, (!is_writable).into(), flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(py)),
        }
    }

    fn pin(&self, lease: Lease) {
        let mut pinned = self.pinned.borrow_mut();
        let is_same =
            |last: &Lease| Rc::ptr_eq(&last.contents, &lease.contents) && last.is_writable == lease.is_writable;
        if !pinned.last().is_some_and(is_same) {
            pinned.push(lease);
        }
    }
}

#[pymethods]
impl Message {
    unsafe fn __getbuffer__(&self, py: Python<'_>, view: *mut Py_buffer, flags: c_int) -> PyResult<()> {
        unsafe { self.export(py, view, flags) }
    }

    /// Never called, since a view's `obj` is its lease. Without it, numpy would not hold on to the view.
    unsafe fn __releasebuffer__(&self, _view: *mut Py_buffer) {}

    /// The id of the peer that it was received from, or 0. `Channel.peer_name` names that.
    #[getter]
    fn source(&self) -> PyResult<u32> {
        Ok(unsafe { fmq_message_source(self.contents()?.handle.raw()) })
    }

    /// Its `Position` on a sequenced channel, or `None`. A channel with `sequence=keep` sends it with that one.
    #[getter]
    fn position<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        stream::position_of(&self.contents()?.handle).map(|position| stream::named(py, position)).transpose()
    }

    #[setter]
    fn set_position(&self, position: Position) -> PyResult<()> {
        stream::set_position(&self.contents()?.handle, position)
    }

    fn __len__(&self) -> PyResult<usize> {
        Ok(self.contents()?.size())
    }

    fn __repr__(&self) -> String {
        match &*self.state.borrow() {
            Ok(contents) => format!("<fmq.Message of {} bytes>", contents.size()),
            Err(_) => "<fmq.Message, used up>".into(),
        }
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyAny>) {
        self.release();
    }

    /// How many messages refer to these bytes, in queues and other processes too. Above 1, they are shared.
    #[getter]
    fn reference_count(&self) -> PyResult<usize> {
        Ok(unsafe { fmq_message_reference_count(self.contents()?.handle.raw()) })
    }

    /// Whether a view could still change the bytes. If so, sending the message copies them.
    #[getter]
    fn has_writable_view(&self) -> PyResult<bool> {
        Ok(self.contents()?.has_writable_view())
    }

    /// Cuts the message down to its first `size` bytes. It must have no view.
    fn shrink(&self, size: usize) -> PyResult<()> {
        let contents = self.contents()?;
        // The message has one, and this function another.
        if Rc::strong_count(&contents) > 2 {
            return Err(PyBufferError::new_err("a message cannot shrink while it has a view; delete that first"));
        }
        check(unsafe { fmq_message_shrink(contents.handle.raw(), size) })
    }

    /// Returns a second message over the same bytes, which both then show read-only. There must be no writable view.
    fn share(&self) -> PyResult<Self> {
        let contents = self.contents()?;
        if contents.has_writable_view() {
            return Err(PyBufferError::new_err("a message cannot be shared while it has a writable view; delete that"));
        }
        contents.share().map(Self::new)
    }

    /// Lets go of the bytes now, or once their last view is gone. Leaving a `with` block does the same.
    pub fn release(&self) {
        if self.state.borrow().is_ok() {
            self.set(Err("was released"));
        }
    }
}

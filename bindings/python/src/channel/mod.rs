//! The class of channels.

mod entering;
mod transfers;

use std::ffi::{CString, c_int};
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use self::entering::State;
use self::transfers::LARGEST_BATCH;
use crate::buffer::Buffer;
use crate::device::Device;
use crate::ffi::{Gil, Owned, check, output, text_output, unlocked};
use crate::message::{Message, empty_handle};
use crate::outgoing::Outgoing;
use crate::process::{Origin, this_thread};
use crate::stream::{self, Notice};
use crate::sys::*;
use crate::transport::Transport;
use crate::wait::{Closable, Timeout, patiently};

#[derive(FromPyObject)]
enum Source {
    SocketType(CString),
    SubChannel(Py<Device>, usize),
}

#[pyclass(frozen, subclass, module = "fmq._fmq")]
pub struct Channel {
    state: Gil<State>,
    is_closed: AtomicBool,
    label: String,
    origin: Origin,
    /// The transport whose messages this channel sends without a copy.
    #[pyo3(get)]
    transport: Py<Transport>,
    /// Owns the handle, if there is one.
    device: Option<Py<Device>>,
}

impl Closable for Channel {
    fn closed(&self) -> Option<&str> {
        self.is_closed.load(Relaxed).then_some(&self.label)
    }
}

#[pymethods]
impl Channel {
    #[new]
    fn new(transport: Py<Transport>, name: CString, source: Source) -> PyResult<Self> {
        let (owner, label) = (transport.get().handle()?, format!("channel {name:?}"));
        let (handle, device) = match source {
            Source::SocketType(socket_type) => {
                (output(|out| unsafe { fmq_channel_new(owner.raw(), name.as_ptr(), socket_type.as_ptr(), out) })?, None)
            }
            Source::SubChannel(device, index) => {
                let raw = device.get().on_own_thread()?;
                (output(|out| unsafe { fmq_device_channel(raw, name.as_ptr(), index, out) })?, Some(device))
            }
        };
        let state = State::new(handle, device.as_ref().map(|_| this_thread()));
        Ok(Self { state: Gil(state), is_closed: false.into(), label, origin: Origin::here(), transport, device })
    }

    /// Sends a message or any buffer. A list or tuple of them goes as one multipart message, whole or not at all.
    ///
    /// A buffer is copied. A message is not, unless it still has a writable view, and it is used up. After `timeout`
    /// seconds this raises `TimeoutError`, and the messages keep their bytes.
    #[pyo3(signature = (data, timeout=None))]
    fn send(&self, data: &Bound<'_, PyAny>, timeout: Option<f64>) -> PyResult<()> {
        let (entered, timeout) = (self.enter(data.py())?, &mut Timeout::new(timeout)?);
        if data.is_instance_of::<PyList>() || data.is_instance_of::<PyTuple>() {
            let mut parts = entered.prepare_all(&data.extract::<Vec<_>>()?, timeout)?;
            let raw: Vec<_> = parts.iter().map(Outgoing::raw).collect();
            let send = |channel, ms| unsafe { fmq_channel_send_parts(channel, raw.as_ptr(), raw.len(), ms) };
            return entered.send(&mut parts, timeout, send);
        }
        let mut message = Outgoing::new(data, &mut entered.allocator(timeout))?;
        let raw = message.raw();
        entered
            .send(slice::from_mut(&mut message), timeout, |channel, ms| unsafe { fmq_channel_send(channel, raw, ms) })
    }

    /// Sends each item of a sequence as a message of its own, and returns how many went.
    ///
    /// That is all of them, unless a timeout or an interrupt comes after the first. The rest then keep their bytes.
    #[pyo3(signature = (items, timeout=None))]
    fn send_many(&self, py: Python<'_>, items: Vec<Bound<'_, PyAny>>, timeout: Option<f64>) -> PyResult<usize> {
        let (entered, timeout) = (self.enter(py)?, &mut Timeout::new(timeout)?);
        entered.send_all(items.len(), |total| {
            let mut messages = entered.prepare_batch(&items[*total..], timeout)?;
            let (raw, mut sent): (Vec<_>, _) = (messages.iter().map(Outgoing::raw).collect(), 0);
            let end = *total + raw.len();
            while *total < end {
                let rest = &raw[raw.len() - (end - *total)..];
                let outcome = entered.transfer(timeout, |channel, ms| unsafe {
                    fmq_channel_send_many(channel, rest.as_ptr(), rest.len(), ms, &mut sent)
                });
                messages[raw.len() - rest.len()..][..sent].iter_mut().for_each(Outgoing::sent);
                *total += std::mem::take(&mut sent);
                outcome?;
            }
            Ok(())
        })
    }

    /// Receives a message, or the next part of a multipart message. After `timeout` seconds it raises `TimeoutError`.
    #[pyo3(signature = (timeout=None))]
    fn receive(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Message> {
        let (timeout, message) = (&mut Timeout::new(timeout)?, empty_handle()?);
        self.enter(py)?.transfer(timeout, |channel, ms| unsafe { fmq_channel_receive(channel, message.raw(), ms) })?;
        Ok(Message::new(message))
    }

    /// Receives all parts of one message. After `timeout` seconds it raises `TimeoutError`.
    #[pyo3(signature = (timeout=None))]
    fn receive_parts(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Vec<Message>> {
        let (timeout, list) = (&mut Timeout::new(timeout)?, Owned::new(|out| unsafe { fmq_parts_new(out) })?);
        self.enter(py)?
            .transfer(timeout, |channel, ms| unsafe { fmq_channel_receive_parts(channel, list.raw(), ms) })?;
        unsafe { Message::all_taken_from(fmq_parts_messages(list.raw()), fmq_parts_count(list.raw())) }
    }

    /// Receives what has arrived, up to `limit` messages or parts and at most 1024. It waits only for the first.
    #[pyo3(signature = (limit=64, timeout=None))]
    fn receive_many(&self, py: Python<'_>, limit: isize, timeout: Option<f64>) -> PyResult<Vec<Message>> {
        if limit < 1 {
            return Err(PyValueError::new_err(format!("the limit must be at least 1, not {limit}")));
        }
        let handles = (0..limit).take(LARGEST_BATCH).map(|_| empty_handle()).collect::<PyResult<Vec<_>>>()?;
        let mut received = 0;
        self.enter(py)?.transfer(&mut Timeout::new(timeout)?, |channel, ms| unsafe {
            fmq_channel_receive_many(channel, handles.as_ptr().cast(), handles.len(), ms, &mut received)
        })?;
        Ok(handles.into_iter().take(received).map(Message::new).collect())
    }

    /// Sends a copy of each row of an array as a message, and returns how many went, as `send_many` does.
    #[pyo3(signature = (rows, timeout=None))]
    fn send_copies(&self, rows: &Bound<'_, PyAny>, timeout: Option<f64>) -> PyResult<usize> {
        let (entered, timeout) = (self.enter(rows.py())?, &mut Timeout::new(timeout)?);
        Buffer::with(rows, |buffer| {
            let (data, size, count) = buffer.rows(false)?;
            entered.send_all(count, |total| {
                let (rest, mut sent) = (data.wrapping_byte_add(*total * size), 0);
                let outcome = entered.transfer(timeout, |channel, ms| unsafe {
                    fmq_channel_send_copies(channel, rest, size, count - *total, ms, &mut sent)
                });
                *total += sent;
                outcome
            })
        })
    }

    /// Copies what has arrived into the first rows of an array, and returns their number. It waits only for the first.
    ///
    /// A message that is not the size of a row stays for the next receive, and raises `InvalidError` if it is the first.
    #[pyo3(signature = (rows, timeout=None))]
    fn receive_copies(&self, rows: &Bound<'_, PyAny>, timeout: Option<f64>) -> PyResult<usize> {
        Buffer::with(rows, |buffer| {
            let ((data, size, count), mut received) = (buffer.rows(true)?, 0);
            self.enter(rows.py())?.transfer(&mut Timeout::new(timeout)?, |channel, ms| unsafe {
                fmq_channel_receive_copies(channel, data, size, count, ms, &mut received)
            })?;
            Ok(received)
        })
    }

    /// Binds to `tcp://host:port`, `ipc://path`, `ipc://@name` or `inproc://name`. Port `*` takes a free one.
    fn bind(&self, py: Python<'_>, address: CString) -> PyResult<()> {
        let entered = self.enter(py)?;
        check(unlocked(py, || unsafe { fmq_channel_bind(entered.raw, address.as_ptr()) }))
    }

    /// Connects to an address, written as for `bind`. The peer may come later, and may restart.
    fn connect(&self, py: Python<'_>, address: CString) -> PyResult<()> {
        let entered = self.enter(py)?;
        check(unlocked(py, || unsafe { fmq_channel_connect(entered.raw, address.as_ptr()) }))
    }

    /// Adds a destination or a source, also while another thread sends or receives. `@` in front binds, and `+` connects.
    fn attach(&self, py: Python<'_>, address: CString) -> PyResult<()> {
        self.visit(py, |raw| check(unlocked(py, || unsafe { fmq_channel_attach(raw, address.as_ptr()) })))
    }

    /// Undoes a bind or a connect, on any thread. Returns how many queued messages could not be delivered.
    fn detach(&self, py: Python<'_>, address: CString) -> PyResult<u64> {
        self.visit(py, |raw| output(|lost| unlocked(py, || unsafe { fmq_channel_detach(raw, address.as_ptr(), lost) })))
    }

    /// Names the `source` of a message, or the `peer` of a notice. Any thread may ask.
    fn peer_name(&self, peer: u32) -> PyResult<String> {
        let raw = self.raw()?;
        text_output(|out| unsafe { fmq_channel_peer_name(raw, peer, out) })
    }

    /// Reads "dropped", or a figure such as "gaps", "lost" or "repeats". Any thread may ask.
    fn figure(&self, name: CString) -> PyResult<u64> {
        let raw = self.raw()?;
        output(|out| unsafe { fmq_channel_figure(raw, name.as_ptr(), out) })
    }

    /// A descriptor that is readable while `next_notice` has something.
    fn notice_fileno(&self) -> PyResult<c_int> {
        let raw = self.raw()?;
        output(|out| unsafe { fmq_channel_notice_descriptor(raw, out) })
    }

    fn _next_notice(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Notice> {
        let (timeout, mut notice) = (Timeout::new(timeout)?, Notice::default());
        self.visit(py, |raw| {
            patiently(py, self, || timeout.ms, |ms| unsafe { stream::next_notice(raw, ms, &mut notice) })
        })?;
        Ok(notice)
    }

    /// Reads a property, such as "address" or "sndBufSize", or "name" or "identity".
    fn get(&self, py: Python<'_>, key: CString) -> PyResult<String> {
        let entered = self.enter(py)?;
        text_output(|out| unsafe { fmq_channel_get(entered.raw, key.as_ptr(), out) })
    }

    /// Sets a property, such as "linger". Set queue sizes before binding or connecting.
    fn set(&self, key: CString, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let text: CString = value.str()?.extract()?;
        check(unsafe { fmq_channel_set(self.enter(value.py())?.raw, key.as_ptr(), text.as_ptr()) })
    }

    /// A descriptor for an event loop to watch for reading. It signals only changes: check `events` before each sleep.
    fn fileno(&self, py: Python<'_>) -> PyResult<c_int> {
        let entered = self.enter(py)?;
        output(|out| unsafe { fmq_channel_descriptor(entered.raw, out) })
    }

    fn __repr__(&self) -> String {
        let closed = if self.is_closed() { ", closed" } else { "" };
        format!("<fmq {} on {}{closed}>", self.label, self.transport.get().kind)
    }

    /// The number of connected peers. Any thread may read it.
    #[getter]
    fn peer_count(&self) -> PyResult<usize> {
        Ok(unsafe { fmq_channel_peer_count(self.raw()?) })
    }

    /// Whether the channel was closed.
    #[getter(closed)]
    fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    fn _events(&self, py: Python<'_>) -> PyResult<u32> {
        let mut entered = self.enter(py)?;
        entered.tells_watcher = false;
        output(|out| unsafe { fmq_channel_events(entered.raw, out) })
    }

    fn _counter(&self, counter: u32) -> PyResult<u64> {
        let raw = self.raw()?;
        output(|out| unsafe { fmq_channel_counter(raw, counter, out) })
    }

    fn _watch(&self, watcher: Option<Py<PyAny>>) {
        drop(self.state.watcher.replace(watcher));
    }

    fn _confine(&self, thread: Option<usize>) {
        self.state.confine(thread);
    }

    fn _close(&self, py: Python<'_>) -> PyResult<()> {
        self.close(py)
    }
}

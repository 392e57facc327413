//! Devices and their state machines. A device runs with the GIL released, and takes it for each callback.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_int, c_void};
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::callback::{self, hand_over, release};
use crate::config::Config;
use crate::ffi::{Gil, Owned, check, error, output, pointers, text, text_output, unlocked};
use crate::message::Message;
use crate::process::this_thread;
use crate::sys::*;
use crate::wait::in_slices;

#[pyclass(frozen, module = "fmq._fmq")]
pub struct Device {
    handle: Owned<fmq_device>,
    /// The thread that is in `main`.
    runner: Gil<Cell<Option<usize>>>,
    /// The library may call a function even after it was replaced, so all are kept until `main` returns.
    functions: Gil<RefCell<Vec<Py<PyAny>>>>,
}

impl Device {
    /// For calls whose result is lent until the next reset, which no other thread can rule out.
    pub fn on_own_thread(&self) -> PyResult<*mut fmq_device> {
        if self.runner.get() == Some(this_thread()) {
            return Ok(self.handle.raw());
        }
        Err(error(FMQ_ERROR_STATE, "only a callback of the running device can open its transports".into()))
    }

    fn machine(&self) -> *mut fmq_machine {
        unsafe { fmq_device_machine(self.handle.raw()) }
    }

    fn keep(&self, function: Py<PyAny>) -> *mut c_void {
        let user = function.as_ptr().cast();
        self.functions.borrow_mut().push(function);
        user
    }
}

unsafe extern "C" fn on_stage(_: *mut fmq_device, user: *mut c_void) -> c_int {
    unsafe { callback::run(user, |py| Ok(PyTuple::empty(py))) }
}

unsafe extern "C" fn on_data(_: *mut fmq_device, message: *mut fmq_message, index: usize, user: *mut c_void) -> c_int {
    unsafe { callback::run(user, |py| (Message::taken_from(message)?, index).into_pyobject(py)) }
}

unsafe extern "C" fn on_parts(
    _: *mut fmq_device,
    parts: *const *mut fmq_message,
    count: usize,
    index: usize,
    user: *mut c_void,
) -> c_int {
    unsafe { callback::run(user, |py| (Message::all_taken_from(parts, count)?, index).into_pyobject(py)) }
}

unsafe extern "C" fn on_state(state: u32, user: *mut c_void) -> c_int {
    match unsafe { callback::run(user, |py| (state,).into_pyobject(py)) } {
        FMQ_DONE => FMQ_OK,
        result => result,
    }
}

unsafe extern "C" fn on_transition(transition: u32, user: *mut c_void) {
    unsafe { on_state(transition, user) };
}

#[pymethods]
impl Device {
    #[new]
    fn new() -> PyResult<Self> {
        let handle = Owned::new(|out| unsafe { fmq_device_new(out) })?;
        Ok(Self { handle, runner: Gil(None.into()), functions: Gil(RefCell::default()) })
    }

    fn config(&self) -> Config {
        unsafe { Config::retain(fmq_device_config(self.handle.raw())) }
    }

    fn add_option(&self, name: CString, kind: u32, default: Option<CString>, help: CString) -> PyResult<()> {
        let default = default.as_deref().map_or(ptr::null(), |default| default.as_ptr());
        check(unsafe { fmq_device_add_option(self.handle.raw(), name.as_ptr(), kind, default, help.as_ptr()) })
    }

    fn expect_channel(&self, name: CString, least: usize, most: usize, enforce: bool) -> PyResult<()> {
        check(unsafe { fmq_device_expect_channel(self.handle.raw(), name.as_ptr(), least, most, enforce) })
    }

    fn set_version(&self, version: CString) -> PyResult<()> {
        check(unsafe { fmq_device_set_version(self.handle.raw(), version.as_ptr()) })
    }

    fn set_addresses_published(&self, published: bool) -> PyResult<()> {
        check(unsafe { fmq_device_set_addresses_published(self.handle.raw(), published) })
    }

    fn on(&self, stage: u32, function: Py<PyAny>) -> PyResult<()> {
        check(unsafe { fmq_device_on(self.handle.raw(), stage, Some(on_stage), self.keep(function)) })
    }

    fn on_data(&self, channel: CString, function: Option<Py<PyAny>>, wants_parts: bool) -> PyResult<()> {
        let (device, channel) = (self.handle.raw(), channel.as_ptr());
        check(match function.map(|function| self.keep(function)) {
            Some(user) if wants_parts => unsafe { fmq_device_on_parts(device, channel, Some(on_parts), user) },
            Some(user) => unsafe { fmq_device_on_data(device, channel, Some(on_data), user) },
            None => unsafe { fmq_device_on_data(device, channel, None, ptr::null_mut()) },
        })
    }

    /// To be called once.
    fn main(&self, py: Python<'_>, words: Vec<CString>) -> PyResult<c_int> {
        let (device, argv, argc) = (self.handle.raw(), pointers(&words), words.len().try_into()?);
        self.runner.set(Some(this_thread()));
        let status = unlocked(py, || unsafe { fmq_device_main(device, argc, argv.as_ptr().cast()) });
        self.runner.set(None);
        drop(self.functions.take());
        Ok(status)
    }

    /// The kind of transport of each sub-channel.
    fn transport_kinds(&self, name: CString) -> PyResult<Vec<String>> {
        let (device, name) = (self.on_own_thread()?, name.as_ptr());
        let kind = |index| {
            let channel = output(|out| unsafe { fmq_device_channel(device, name, index, out) })?;
            Ok(unsafe { text(fmq_transport_kind(fmq_channel_transport(channel))) })
        };
        (0..unsafe { fmq_device_channel_count(device, name) }).map(kind).collect()
    }

    fn should_stop(&self) -> bool {
        unsafe { fmq_device_should_stop(self.handle.raw()) }
    }

    fn wait_for(&self, py: Python<'_>, seconds: Option<f64>) -> PyResult<()> {
        let sleep = |ms| match unsafe { fmq_device_wait_for(self.handle.raw(), ms) } {
            FMQ_OK => FMQ_TIMEOUT,
            failure => failure,
        };
        in_slices(py, seconds, sleep).and_then(|result| if result == FMQ_TIMEOUT { Ok(()) } else { check(result) })
    }

    fn state(&self) -> u32 {
        unsafe { fmq_machine_state(self.machine()) }
    }

    fn change_state(&self, py: Python<'_>, transition: u32, controller: Option<CString>) -> PyResult<()> {
        check(unlocked(py, || match controller {
            Some(name) => unsafe { fmq_device_change_state(self.handle.raw(), name.as_ptr(), transition) },
            None => unsafe { fmq_machine_request(self.machine(), transition) },
        }))
    }

    fn move_to(&self, py: Python<'_>, state: u32) -> PyResult<()> {
        if self.runner.get() == Some(this_thread()) {
            return Err(error(FMQ_ERROR_STATE, "a callback cannot wait for its own device; use change_state".into()));
        }
        check(unlocked(py, || unsafe { fmq_machine_move_to(self.machine(), state) }))
    }

    fn next_state(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<u32> {
        let mut state = 0;
        check(in_slices(py, timeout, |ms| unsafe { fmq_machine_next_state(self.machine(), ms, &mut state) })?)?;
        Ok(state)
    }

    fn wait_state(&self, py: Python<'_>, state: u32, timeout: Option<f64>) -> PyResult<()> {
        check(in_slices(py, timeout, |ms| unsafe { fmq_machine_wait_state(self.machine(), state, ms) })?)
    }

    fn take_control(&self, controller: CString, steal: bool) -> PyResult<()> {
        let take = if steal { fmq_device_steal_control } else { fmq_device_take_control };
        check(unsafe { take(self.handle.raw(), controller.as_ptr()) })
    }

    fn release_control(&self, controller: CString) -> PyResult<()> {
        check(unsafe { fmq_device_release_control(self.handle.raw(), controller.as_ptr()) })
    }

    fn controller(&self) -> PyResult<String> {
        text_output(|out| unsafe { fmq_device_controller(self.handle.raw(), out) })
    }

    fn subscribe_states(&self, name: CString, function: Option<Py<PyAny>>) -> PyResult<()> {
        let (machine, name) = (self.machine(), name.as_ptr());
        check(match function.map(hand_over) {
            Some(user) => unsafe { fmq_machine_subscribe_states(machine, name, Some(on_state), user, Some(release)) },
            None => unsafe { fmq_machine_unsubscribe_states(machine, name) },
        })
    }

    fn subscribe_transitions(&self, name: CString, function: Option<Py<PyAny>>) -> PyResult<()> {
        let (machine, name) = (self.machine(), name.as_ptr());
        check(match function.map(hand_over) {
            Some(user) => unsafe {
                fmq_machine_subscribe_transitions(machine, name, Some(on_transition), user, Some(release))
            },
            None => unsafe { fmq_machine_unsubscribe_transitions(machine, name) },
        })
    }
}

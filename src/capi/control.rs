//! Controllers.

use std::ffi::c_char;

use super::device::fmq_device;
use super::ffi::{self, answer, borrow, handle, text};
use super::machine::to_transition;
use super::result::{fmq_result, guard};
use crate::device::Controller;
use crate::error::error;

/// The built-in controller of a device.
pub struct fmq_controller;
handle!(fmq_controller, Controller, "the controller");

/// Starts the controller that the property "control" names, unless another has control. Its name is "control".
///
/// Unless "catch-signals" is 0, it catches SIGINT and SIGTERM, on which it takes control and ends the device. Free it
/// with `fmq_controller_free`. It keeps the device alive. Threads: any, with one at a time for one device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_controller_start(device: *mut fmq_device, out: *mut *mut fmq_controller) -> fmq_result {
    unsafe { answer(out, || Ok(ffi::from_box(Box::new(Controller::start(&ffi::clone_arc(device)?)?)))) }
}

/// Stops the controller, and restores the terminal and the signal handlers. Null is allowed. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_controller_free(controller: *mut fmq_controller) {
    ffi::release(unsafe { ffi::into_box(controller) });
}

/// Gives control to the name `controller`. It is `FMQ_ERROR_STATE` if another has it. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_take_control(device: *mut fmq_device, controller: *const c_char) -> fmq_result {
    guard(|| unsafe { borrow(device)?.control().take(text(controller, "controller")?) })
}

/// Gives control to `controller`, whoever has it. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_steal_control(device: *mut fmq_device, controller: *const c_char) -> fmq_result {
    guard(|| unsafe {
        text(controller, "controller").and_then(|name| borrow(device).map(|it| it.control().steal(name)))
    })
}

/// Gives up control, if `controller` has it. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_release_control(device: *mut fmq_device, controller: *const c_char) -> fmq_result {
    guard(|| {
        unsafe { borrow(device)?.control().release(text(controller, "controller")?) };
        Ok(())
    })
}

/// The name that has control, which the caller frees with `fmq_string_free`, or `FMQ_ERROR_NOT_FOUND`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_controller(device: *const fmq_device, out: *mut *mut c_char) -> fmq_result {
    let holder = || unsafe { borrow(device) }?.control().holder().ok_or_else(|| error!(NotFound, "nobody has control"));
    unsafe { answer(out, || holder().map(|name| ffi::owned_text(&name))) }
}

/// Sleeps until nobody has control. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_wait_for_release(device: *const fmq_device) -> fmq_result {
    guard(|| unsafe { borrow(device) }.map(|device| device.control().wait_for_release()))
}

/// `fmq_device_take_control`, followed by `fmq_machine_request`. Threads: any, but not a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_change_state(
    device: *mut fmq_device,
    controller: *const c_char,
    transition: u32,
) -> fmq_result {
    guard(|| {
        let (device, transition) = (unsafe { borrow(device) }?, to_transition(transition)?);
        device.control().take(unsafe { text(controller, "controller") }?)?;
        device.machine().request(transition)
    })
}

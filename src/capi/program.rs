//! A device as a program.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use super::device::{fmq_device, fmq_stage_fn, to_flow};
use super::ffi::{self, answer, borrow, text};
use super::result::{fmq_result, guard, guard_or};
use crate::device::{Device, Expected};
use crate::error::{Result, bail, error};

pub(super) unsafe fn words<'a>(argc: c_int, argv: *const *mut c_char) -> Result<Vec<&'a str>> {
    let count = usize::try_from(argc).map_err(|_| error!(Invalid, "argc is {argc}"))?;
    unsafe { ffi::texts(argv.cast(), count, "an argument") }
}

unsafe fn run_main(device: &Arc<Device>, argc: c_int, argv: *const *mut c_char, setup: Result<()>) -> Result<c_int> {
    let outcome = setup.and_then(|()| device.run_as_program(&unsafe { words(argc, argv) }?));
    outcome.inspect_err(|cause| device.report(cause)).map(|()| libc::EXIT_SUCCESS)
}

/// The whole of a device's `main`: makes a device, has `setup` add its options and callbacks, and runs it as
/// `fmq_device_main` does. Returns the exit status. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_main(
    argc: c_int,
    argv: *const *mut c_char,
    setup: fmq_stage_fn,
    user: *mut c_void,
) -> c_int {
    guard_or(libc::EXIT_FAILURE, || {
        let device = Device::new();
        let setup = setup.ok_or_else(|| ffi::null("setup"));
        let setup = setup.and_then(|setup| to_flow(unsafe { setup(ffi::lend(Arc::as_ptr(&device)), user) }));
        unsafe { run_main(&device, argc, argv, setup.map(drop).map_err(|cause| cause.at("setup"))) }
    })
}

/// Runs a device as a program: `fmq_device_parse_arguments`, `fmq_controller_start` and `fmq_device_run`.
///
/// Returns the exit status: 0, or 1 after logging the cause. The device stays the caller's. Threads: any, once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_main(device: *mut fmq_device, argc: c_int, argv: *const *mut c_char) -> c_int {
    guard_or(libc::EXIT_FAILURE, || unsafe { run_main(&ffi::clone_arc(device)?, argc, argv, Ok(())) })
}

/// Turns a command line into properties, applies the log options, and has each initialisation load the channels.
///
/// `should_run` is false if it has answered an option such as `--help`. Threads: any, before the device runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_parse_arguments(
    device: *mut fmq_device,
    argc: c_int,
    argv: *const *mut c_char,
    should_run: *mut bool,
) -> fmq_result {
    unsafe { answer(should_run, || ffi::clone_arc(device)?.configure(&words(argc, argv)?)) }
}

/// Says that the program uses a channel, with `min` to `max` sub-channels. `--print-channels` lists it.
///
/// If `enforce`, any other number stops the device before it binds. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_expect_channel(
    device: *mut fmq_device,
    name: *const c_char,
    min: usize,
    max: usize,
    enforce: bool,
) -> fmq_result {
    guard(|| {
        let (device, name) = unsafe { (borrow(device)?, text(name, "name")?) };
        if min > max {
            bail!(Invalid, "channel {name:?} cannot have {min} to {max} sub-channels");
        }
        device.program().channels.insert(name.into(), Expected { sub_channels: min..=max, is_checked: enforce });
        Ok(())
    })
}

/// Sets the program's own version, which `--version` shows. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_set_version(device: *mut fmq_device, version: *const c_char) -> fmq_result {
    guard(|| {
        unsafe { borrow(device) }?.program().version = Some(unsafe { text(version, "version") }?.into());
        Ok(())
    })
}

//! The ready-made programs.

use std::ffi::{c_char, c_int, c_void};

use super::device::fmq_device;
use super::ffi::{self, text, to_c_string};
use super::options::{fmq_option_fn, list_options};
use super::program::words;
use super::result::{fmq_result, guard, guard_or};
use crate::builtin::{self, Builtin};
use crate::logging::log;

/// Gets one channel, as in `fmq_device_expect_channel`. The name is valid during the call.
pub type fmq_expected_channel_fn =
    Option<unsafe extern "C" fn(name: *const c_char, min: usize, max: usize, user: *mut c_void)>;

/// Gives a device the options and the work of a built-in one: "bsampler", "sink", "splitter", "merger", "multiplier",
/// "proxy", "record", "replay" or "relay". It takes the stages `INIT_TASK`, `RUN` and `RESET_TASK`.
///
/// Threads: any, before the device runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_builtin_install(name: *const c_char, device: *mut fmq_device) -> fmq_result {
    guard(|| unsafe { Builtin::named(text(name, "name")?)?.install(&ffi::clone_arc(device)?) })
}

/// Like `fmq_options_list`, for the options that a built-in device adds. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_builtin_options(
    name: *const c_char,
    callback: fmq_option_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| unsafe { list_options(Builtin::named(text(name, "name")?)?.options(), callback, user) })
}

/// Calls `callback` for each channel that a built-in device lists for `--print-channels`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_builtin_channels(
    name: *const c_char,
    callback: fmq_expected_channel_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| {
        let callback = callback.ok_or_else(|| ffi::null("callback"))?;
        for (channel, count) in Builtin::named(unsafe { text(name, "name") }?)?.channels {
            unsafe { callback(to_c_string(channel).as_ptr(), *count.start(), *count.end(), user) };
        }
        Ok(())
    })
}

/// The whole `main` of the program `fairmq-<name>`: a built-in device, "shmmonitor" or "uuid-gen".
///
/// Returns the exit status, after logging the cause of a failure. `shmmonitor --daemonize` ends this process, and
/// goes on in a child. Threads: any, and for a tool the only one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_builtin_main(name: *const c_char, argc: c_int, argv: *const *mut c_char) -> c_int {
    guard_or(libc::EXIT_FAILURE, || {
        let run = || unsafe { builtin::main(text(name, "name")?, &words(argc, argv)?) };
        run().inspect_err(|cause| log!(Error, "{cause}"))
    })
}

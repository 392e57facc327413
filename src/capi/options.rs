//! Command-line options.

use std::ffi::{c_char, c_void};

use super::device::fmq_device;
use super::ffi::{self, borrow, constant, optional_text, text, to_c_string};
use super::result::{fmq_result, guard};
use crate::config::{Kind, OptionSpec, Options, unknown_option};
use crate::error::Result;
use crate::logging::log;

/// What an option takes. A flag takes no value, and its property exists only if it is given.
pub const FMQ_OPTION_FLAG: u32 = 0;
pub const FMQ_OPTION_BOOL: u32 = 1;
pub const FMQ_OPTION_INT32: u32 = 2;
pub const FMQ_OPTION_INT64: u32 = 3;
pub const FMQ_OPTION_UINT16: u32 = 4;
pub const FMQ_OPTION_UINT64: u32 = 5;
/// A size, which may have a unit such as `MiB`.
pub const FMQ_OPTION_BYTES: u32 = 6;
pub const FMQ_OPTION_FLOAT: u32 = 7;
pub const FMQ_OPTION_STRING: u32 = 8;
/// Each word up to the next option. It may be given several times.
pub const FMQ_OPTION_LIST: u32 = 9;

const _: () = assert!(FMQ_OPTION_LIST == Kind::List as u32);

/// Gets one option, with the arguments of `fmq_device_add_option`. The texts are valid during the call.
pub type fmq_option_fn = Option<
    unsafe extern "C" fn(
        name: *const c_char,
        kind: u32,
        default_value: *const c_char,
        help: *const c_char,
        user: *mut c_void,
    ),
>;

/// Adds the option `--name`, whose value becomes the property `name`. `kind` is one of `FMQ_OPTION_*`.
///
/// `default_value` is written as on a command line. If it is null, the property exists only if the option is given.
/// Threads: any, before the command line is parsed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_add_option(
    device: *mut fmq_device,
    name: *const c_char,
    kind: u32,
    default_value: *const c_char,
    help: *const c_char,
) -> fmq_result {
    guard(|| unsafe {
        borrow(device)?.program().options.add(OptionSpec {
            name: text(name, "name")?.to_owned().into(),
            kind: constant(kind, Kind::from_index, "FMQ_OPTION_*")?,
            default: optional_text(default_value, "default_value")?.map(|text| text.to_owned().into()),
            help: text(help, "help")?.to_owned().into(),
        })
    })
}

/// Calls `callback` for each option that every device has, before it returns.
///
/// This is for a binding that parses the command line itself. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_options_list(callback: fmq_option_fn, user: *mut c_void) -> fmq_result {
    guard(|| unsafe { list_options(Options::default().all().iter().cloned(), callback, user) })
}

pub(super) unsafe fn list_options(
    options: impl Iterator<Item = OptionSpec>,
    callback: fmq_option_fn,
    user: *mut c_void,
) -> Result<()> {
    let callback = callback.ok_or_else(|| ffi::null("callback"))?;
    for OptionSpec { name, kind, default, help } in options {
        let (name, default, help) = (to_c_string(&name), default.as_deref().map(to_c_string), to_c_string(&help));
        let default = default.as_ref().map_or(std::ptr::null(), |text| text.as_ptr());
        unsafe { callback(name.as_ptr(), kind as u32, default, help.as_ptr(), user) };
    }
    Ok(())
}

/// Logs the warning for an unknown `flag`, and suggests the one of `count` `known` names that it resembles.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_options_warn_unknown(
    flag: *const c_char,
    known: *const *const c_char,
    count: usize,
) -> fmq_result {
    guard(|| {
        let warning = unsafe { unknown_option(text(flag, "flag")?, ffi::texts(known, count, "a known name")?) };
        log!(Warn, "{warning}");
        Ok(())
    })
}

//! The log.

use std::ffi::{c_char, c_void};

use super::config::fmq_config;
use super::ffi::{self, UserData, answer, constant, lossy_text, text, to_c_string};
use super::result::{fmq_result, guard, guard_or};
use crate::config::follow_log_options;
use crate::error::Result;
use crate::logging::{self, Callback, Field, Output, Record, Severity, Verbosity};

/// Severities, with FairLogger's numbers. As a threshold, `FMQ_SEVERITY_NOLOG` turns an output off.
pub const FMQ_SEVERITY_NOLOG: u32 = 0;
pub const FMQ_SEVERITY_TRACE: u32 = 1;
pub const FMQ_SEVERITY_DEBUG4: u32 = 2;
pub const FMQ_SEVERITY_DEBUG3: u32 = 3;
pub const FMQ_SEVERITY_DEBUG2: u32 = 4;
pub const FMQ_SEVERITY_DEBUG1: u32 = 5;
pub const FMQ_SEVERITY_DEBUG: u32 = 6;
pub const FMQ_SEVERITY_DETAIL: u32 = 7;
pub const FMQ_SEVERITY_INFO: u32 = 8;
pub const FMQ_SEVERITY_STATE: u32 = 9;
pub const FMQ_SEVERITY_WARN: u32 = 10;
pub const FMQ_SEVERITY_IMPORTANT: u32 = 11;
pub const FMQ_SEVERITY_ALARM: u32 = 12;
pub const FMQ_SEVERITY_ERROR: u32 = 13;
pub const FMQ_SEVERITY_CRITICAL: u32 = 14;
pub const FMQ_SEVERITY_FATAL: u32 = 15;

/// Verbosities, with FairLogger's numbers: how much stands in front of a line. Medium is `[HH:MM:SS][LEVEL] `.
pub const FMQ_VERBOSITY_VERYLOW: u32 = 0;
pub const FMQ_VERBOSITY_LOW: u32 = 1;
pub const FMQ_VERBOSITY_MEDIUM: u32 = 2;
pub const FMQ_VERBOSITY_HIGH: u32 = 3;
pub const FMQ_VERBOSITY_VERYHIGH: u32 = 4;
pub const FMQ_VERBOSITY_USER1: u32 = 5;
pub const FMQ_VERBOSITY_USER2: u32 = 6;
pub const FMQ_VERBOSITY_USER3: u32 = 7;
pub const FMQ_VERBOSITY_USER4: u32 = 8;

/// The parts of that prefix, for `fmq_log_define_verbosity`.
pub const FMQ_FIELD_PROCESS: u32 = 0;
pub const FMQ_FIELD_SECONDS: u32 = 1;
pub const FMQ_FIELD_MICROSECONDS: u32 = 2;
pub const FMQ_FIELD_SEVERITY: u32 = 3;
pub const FMQ_FIELD_FILE: u32 = 4;
pub const FMQ_FIELD_FILE_LINE: u32 = 5;
pub const FMQ_FIELD_FILE_LINE_FUNCTION: u32 = 6;

/// The outputs of the log. Each has its own threshold.
pub const FMQ_LOG_CONSOLE: u32 = 0;
pub const FMQ_LOG_FILE: u32 = 1;
pub const FMQ_LOG_CALLBACK: u32 = 2;

const _: () = assert!(FMQ_SEVERITY_FATAL == Severity::Fatal as u32 && FMQ_VERBOSITY_USER4 == Verbosity::User4 as u32);
const _: () = assert!(FMQ_FIELD_FILE_LINE_FUNCTION == Field::FileLineFunction as u32);

/// Gets one line, without prefix or newline. The texts are valid during the call.
///
/// It runs on whichever thread logs, perhaps on several at once, and must not wait on libfmq. What it logs itself
/// goes to the console.
pub type fmq_log_fn = Option<
    unsafe extern "C" fn(
        severity: u32,
        file: *const c_char,
        line: u32,
        function: *const c_char,
        text: *const c_char,
        user: *mut c_void,
    ),
>;

fn to_severity(number: u32) -> Result<Severity> {
    constant(number, Severity::from_index, "FMQ_SEVERITY_*")
}

fn to_verbosity(number: u32) -> Result<Verbosity> {
    constant(number, Verbosity::from_index, "FMQ_VERBOSITY_*")
}

fn to_output(number: u32) -> Result<Output> {
    constant(number, Output::from_index, "FMQ_LOG_*")
}

/// Logs a line. Threads: any, also during exit and after a fork, but not a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_log(severity: u32, text: *const c_char) -> fmq_result {
    unsafe { fmq_log_at(severity, fmq_log_verbosity(), std::ptr::null(), 0, std::ptr::null(), text) }
}

/// Like `fmq_log`, with a verbosity for this line and its place in the source. `file` and `function` may be null.
///
/// Threads: as for `fmq_log`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_log_at(
    severity: u32,
    verbosity: u32,
    file: *const c_char,
    line: u32,
    function: *const c_char,
    text: *const c_char,
) -> fmq_result {
    guard(|| {
        let (severity, verbosity) = (to_severity(severity)?, to_verbosity(verbosity)?);
        if text.is_null() {
            return Err(ffi::null("text"));
        }
        if logging::is_enabled(severity) {
            let [file, function, text] = &[file, function, text].map(|text| unsafe { lossy_text(text) });
            Record { severity, file, line, function, text }.write(verbosity);
        }
        Ok(())
    })
}

/// Whether any output has a threshold that lets this severity pass. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_log_is_enabled(severity: u32) -> bool {
    Severity::from_index(severity as usize).is_some_and(logging::is_enabled)
}

/// The threshold of one of `FMQ_LOG_*`. At first it is info for the console. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_log_severity(output: u32) -> u32 {
    guard_or(FMQ_SEVERITY_NOLOG, || Ok(to_output(output)?.threshold() as u32))
}

/// Sets the least severe line that one of `FMQ_LOG_*` takes. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_log_set_severity(output: u32, severity: u32) -> fmq_result {
    guard(|| to_severity(severity).and_then(|severity| to_output(output).map(|output| output.set_threshold(severity))))
}

/// The verbosity of the console and the file. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_log_verbosity() -> u32 {
    logging::verbosity() as u32
}

/// Changes `fmq_log_verbosity`. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_log_set_verbosity(verbosity: u32) -> fmq_result {
    guard(|| to_verbosity(verbosity).map(logging::set_verbosity))
}

/// Gives a verbosity a new prefix of up to 7 `FMQ_FIELD_*`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_log_define_verbosity(verbosity: u32, fields: *const u32, count: usize) -> fmq_result {
    guard(|| {
        let fields = unsafe { ffi::slice(fields, count, "fields") }?.iter();
        let fields =
            fields.map(|&field| constant(field, Field::from_index, "FMQ_FIELD_*")).collect::<Result<Vec<_>>>()?;
        logging::define_verbosity(to_verbosity(verbosity)?, &fields)
    })
}

/// Turns colour on the console on or off. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_log_set_color(color: bool) {
    logging::set_color(color);
}

/// Appends lines from `severity` up to a file. If `dated`, its name is `path` followed by `_<date>_<time>.log`.
///
/// `out` gets that name, which the caller frees with `fmq_string_free`. It may be null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_log_open_file(
    path: *const c_char,
    dated: bool,
    severity: u32,
    out: *mut *mut c_char,
) -> fmq_result {
    guard(|| {
        let name = logging::open_file(unsafe { text(path, "path") }?, dated, to_severity(severity)?)?;
        if let Some(out) = unsafe { out.as_mut() } {
            *out = ffi::owned_text(&name);
        }
        Ok(())
    })
}

/// Sends lines from `severity` up to `callback`. Unless `keep_console`, the console stays silent meanwhile.
///
/// It replaces any earlier callback, and waits until other threads have left that one. A null `callback` only
/// removes it. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_log_set_callback(
    callback: fmq_log_fn,
    user: *mut c_void,
    severity: u32,
    keep_console: bool,
) -> fmq_result {
    let user = UserData::new(user);
    let callback = callback.map(|callback| {
        let forward = move |record: &Record<'_>| {
            let [file, function, text] = [record.file, record.function, record.text].map(to_c_string);
            let (file, function, text) = (file.as_ptr(), function.as_ptr(), text.as_ptr());
            unsafe { callback(record.severity as u32, file, record.line, function, text, user.get()) };
        };
        Callback { write: Box::new(forward), keeps_console: keep_console }
    });
    guard(|| to_severity(severity).map(|severity| logging::set_callback(callback, severity)))
}

/// Applies the properties "severity", "file-severity", "verbosity", "color" and "log-to-file" now, and whenever one
/// is set. The environment's `FAIRMQ_SEVERITY` overrides the first "severity". Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_log_follow_config(config: *mut fmq_config) -> fmq_result {
    guard(|| follow_log_options(&unsafe { ffi::clone_arc(config) }?))
}

/// A severity's name, such as "WARN", or "" if there is none. The text is static. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_severity_name(severity: u32) -> *const c_char {
    Severity::from_index(severity as usize).map_or(c"".as_ptr(), Severity::c_name)
}

/// The number of the terminal colour that a severity is printed in, or 0 if there is none. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_severity_color(severity: u32) -> u32 {
    Severity::from_index(severity as usize).map_or(0, |severity| logging::color_of(severity).into())
}

/// The severity of a name, in any case. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_severity_from_name(name: *const c_char, out: *mut u32) -> fmq_result {
    unsafe { answer(out, || Ok(Severity::from_name(text(name, "name")?)? as u32)) }
}

/// A verbosity's name, such as "medium", or "" if there is none. The text is static. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_verbosity_name(verbosity: u32) -> *const c_char {
    Verbosity::from_index(verbosity as usize).map_or(c"".as_ptr(), Verbosity::c_name)
}

/// The verbosity of a name, in any case. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_verbosity_from_name(name: *const c_char, out: *mut u32) -> fmq_result {
    unsafe { answer(out, || Ok(text(name, "name")?.parse::<Verbosity>()? as u32)) }
}

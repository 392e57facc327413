//! The values of single properties.

use std::any::Any;
use std::ffi::{CString, c_char, c_void};
use std::fmt;
use std::sync::Arc;

use super::config::{fmq_config, fmq_text_fn, visit};
use super::ffi::{self, Owned, answer, borrow, fmq_release_fn, text};
use super::result::{fmq_result, guard, guard_or};
use crate::config::{HostValue, Value};
use crate::error::{Result, error};

/// The types of properties, for `fmq_config_type`.
pub const FMQ_TYPE_NONE: u32 = 0;
pub const FMQ_TYPE_BOOL: u32 = 1;
pub const FMQ_TYPE_INT: u32 = 2;
pub const FMQ_TYPE_UINT: u32 = 3;
pub const FMQ_TYPE_FLOAT: u32 = 4;
pub const FMQ_TYPE_STRING: u32 = 5;
pub const FMQ_TYPE_LIST: u32 = 6;
pub const FMQ_TYPE_HOST: u32 = 7;

/// Copies a host value, or returns null if memory is short. It runs on any thread.
pub type fmq_clone_fn = Option<unsafe extern "C" fn(value: *const c_void) -> *mut c_void>;

/// Prints a host value as `snprintf` does: it writes at most `size` bytes, and returns the text's full length.
///
/// It runs on any thread.
pub type fmq_print_fn = Option<unsafe extern "C" fn(value: *const c_void, buffer: *mut c_char, size: usize) -> usize>;

/// Makes a new host value of the type that `like` has, or returns null if the text is none. It runs on any thread.
pub type fmq_parse_fn = Option<unsafe extern "C" fn(like: *const c_void, text: *const c_char) -> *mut c_void>;

struct Foreign {
    value: Owned,
    tag: u64,
    clone: unsafe extern "C" fn(*const c_void) -> *mut c_void,
    print: fmq_print_fn,
}

impl HostValue for Foreign {}

impl fmt::Display for Foreign {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST_TEXT: usize = 16 << 20;
        let Some(print) = self.print else { return formatter.write_str("[unidentified_type]") };
        let fill = |buffer: &mut [u8]| unsafe { print(self.value.get(), buffer.as_mut_ptr().cast(), buffer.len()) };
        let mut buffer = vec![0; 128];
        let length = fill(&mut buffer).min(LONGEST_TEXT);
        if length >= buffer.len() {
            buffer.resize(length + 1, 0);
            fill(&mut buffer);
        }
        formatter.write_str(&String::from_utf8_lossy(&buffer[..length]))
    }
}

impl fmt::Debug for Foreign {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

unsafe fn set(config: *mut fmq_config, key: *const c_char, value: impl FnOnce() -> Result<Value>) -> fmq_result {
    guard(|| {
        let value = value()?;
        unsafe { borrow(config)?.set(text(key, "key")?, value) };
        Ok(())
    })
}

unsafe fn get<T>(
    config: *const fmq_config,
    key: *const c_char,
    out: *mut T,
    convert: impl FnOnce(&Value) -> Result<T>,
) -> fmq_result {
    unsafe { answer(out, || borrow(config)?.require(text(key, "key")?, convert)) }
}

/// Sets a property to a text, marks it as given, and tells the subscribers. Threads: any.
///
/// A text serves for any option, as on a command line: "64MiB", "true", "100".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_set_string(
    config: *mut fmq_config,
    key: *const c_char,
    value: *const c_char,
) -> fmq_result {
    unsafe { set(config, key, || Ok(Value::Text(text(value, "value")?.into()))) }
}

/// Like `fmq_config_set_string`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_set_bool(config: *mut fmq_config, key: *const c_char, value: bool) -> fmq_result {
    unsafe { set(config, key, || Ok(Value::Bool(value))) }
}

/// Like `fmq_config_set_string`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_set_int(config: *mut fmq_config, key: *const c_char, value: i64) -> fmq_result {
    unsafe { set(config, key, || Ok(Value::Int(value))) }
}

/// Like `fmq_config_set_string`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_set_uint(config: *mut fmq_config, key: *const c_char, value: u64) -> fmq_result {
    unsafe { set(config, key, || Ok(Value::Uint(value))) }
}

/// Like `fmq_config_set_string`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_set_float(config: *mut fmq_config, key: *const c_char, value: f64) -> fmq_result {
    unsafe { set(config, key, || Ok(Value::Float(value))) }
}

/// Like `fmq_config_set_string`, with a copy of `count` texts. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_set_list(
    config: *mut fmq_config,
    key: *const c_char,
    items: *const *const c_char,
    count: usize,
) -> fmq_result {
    let list =
        || Ok(Value::List(unsafe { ffi::texts(items, count, "an item") }?.into_iter().map(String::from).collect()));
    unsafe { set(config, key, list) }
}

/// Like `fmq_config_set_string`, with a value of a type that only the host knows. `tag` is its number for that type.
///
/// The library owns `value` until it calls `release`, also if this fails, and never changes it. Every other getter
/// reads the text that `print` gives. `release` and `print` may be null. None runs under a lock. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_set_host(
    config: *mut fmq_config,
    key: *const c_char,
    value: *mut c_void,
    tag: u64,
    clone: fmq_clone_fn,
    release: fmq_release_fn,
    print: fmq_print_fn,
) -> fmq_result {
    let foreign = || {
        let (value, clone) = (Owned::new(value, release), clone.ok_or_else(|| ffi::null("clone"))?);
        Ok(Value::Host(Arc::new(Foreign { value, tag, clone, print })))
    };
    unsafe { set(config, key, foreign) }
}

/// Lets `fmq ctl set` replace the host values of `tag`. Without this, it refuses to. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_parse_host(config: *mut fmq_config, tag: u64, parse: fmq_parse_fn) -> fmq_result {
    guard(|| {
        let parse = parse.ok_or_else(|| ffi::null("parse"))?;
        unsafe { borrow(config) }?.set_host_parser(Arc::new(move |like, text| {
            let like = (like as &dyn Any).downcast_ref::<Foreign>().filter(|like| like.tag == tag)?;
            let value = unsafe { parse(like.value.get(), CString::new(text).ok()?.as_ptr()) };
            (!value.is_null()).then(|| Value::Host(Arc::new(Foreign { value: like.value.sibling(value), ..*like })))
        }));
        Ok(())
    })
}

/// The text of a property of any type, which the caller frees with `fmq_string_free`.
///
/// Here and in the other getters, a missing key is `FMQ_ERROR_NOT_FOUND`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_get_string(
    config: *const fmq_config,
    key: *const c_char,
    out: *mut *mut c_char,
) -> fmq_result {
    unsafe { get(config, key, out, |value| Ok(ffi::owned_text(&value.to_string()))) }
}

/// Reads a property whose text is true, yes, on or 1, or their opposite. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_get_bool(
    config: *const fmq_config,
    key: *const c_char,
    out: *mut bool,
) -> fmq_result {
    unsafe { get(config, key, out, Value::to_bool) }
}

/// Reads a property whose text is a whole number that fits. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_get_int(
    config: *const fmq_config,
    key: *const c_char,
    out: *mut i64,
) -> fmq_result {
    unsafe { get(config, key, out, |value| value.to_whole(i64::MIN..=i64::MAX)) }
}

/// Like `fmq_config_get_int`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_get_uint(
    config: *const fmq_config,
    key: *const c_char,
    out: *mut u64,
) -> fmq_result {
    unsafe { get(config, key, out, |value| value.to_whole(0..=u64::MAX)) }
}

/// Reads a size in bytes, whose text may have a unit: "4096", "64MB", "2GiB". Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_get_bytes(
    config: *const fmq_config,
    key: *const c_char,
    out: *mut usize,
) -> fmq_result {
    unsafe { get(config, key, out, |value| value.to_bytes().map(|bytes| bytes as usize)) }
}

/// Reads a property whose text is a number. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_get_float(
    config: *const fmq_config,
    key: *const c_char,
    out: *mut f64,
) -> fmq_result {
    unsafe { get(config, key, out, Value::to_float) }
}

/// Calls `callback` with each item of a list, before it returns. Any other property is a list of one. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_get_list(
    config: *const fmq_config,
    key: *const c_char,
    callback: fmq_text_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| unsafe { visit(borrow(config)?.require(text(key, "key")?, |value| Ok(value.to_list()))?, callback, user) })
}

/// A clone of a host value, which the caller owns. Any other type or `tag` is `FMQ_ERROR_INVALID`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_get_host(
    config: *const fmq_config,
    key: *const c_char,
    tag: u64,
    out: *mut *mut c_void,
) -> fmq_result {
    let clone = |value: &Value| {
        let host = if let Value::Host(host) = value { (&**host as &dyn Any).downcast_ref::<Foreign>() } else { None };
        let host =
            host.filter(|host| host.tag == tag).ok_or_else(|| error!(Invalid, "not a host value of tag {tag}"))?;
        let copy = unsafe { (host.clone)(host.value.get()) };
        if copy.is_null() { Err(error!(NoMemory, "the host could not clone its value")) } else { Ok(copy) }
    };
    unsafe { get(config, key, out, clone) }
}

/// One of `FMQ_TYPE_*`. It is `FMQ_TYPE_NONE` for a missing key, or for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_type(config: *const fmq_config, key: *const c_char) -> u32 {
    guard_or(FMQ_TYPE_NONE, || {
        Ok(match unsafe { borrow(config)?.get(text(key, "key")?) }.map(|property| property.value) {
            None => FMQ_TYPE_NONE,
            Some(Value::Bool(_)) => FMQ_TYPE_BOOL,
            Some(Value::Int(_)) => FMQ_TYPE_INT,
            Some(Value::Uint(_)) => FMQ_TYPE_UINT,
            Some(Value::Float(_)) => FMQ_TYPE_FLOAT,
            Some(Value::Text(_)) => FMQ_TYPE_STRING,
            Some(Value::List(_)) => FMQ_TYPE_LIST,
            Some(Value::Host(_)) => FMQ_TYPE_HOST,
        })
    })
}

/// Whether the property exists and is not a default. Some options, such as `linger`, do more if given. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_is_given(config: *const fmq_config, key: *const c_char) -> bool {
    guard_or(false, || unsafe { Ok(borrow(config)?.is_given(text(key, "key")?)) })
}

/// Marks a property as a default, until it is set again. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_mark_default(config: *mut fmq_config, key: *const c_char) -> fmq_result {
    guard(|| unsafe { borrow(config)?.mark_default(text(key, "key")?) })
}

/// Removes a property, if it exists. Subscribers are not told. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_delete(config: *mut fmq_config, key: *const c_char) -> fmq_result {
    guard(|| unsafe { text(key, "key").and_then(|key| borrow(config).map(|config| config.delete(key))) })
}

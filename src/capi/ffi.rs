//! Every cast between a C pointer and a Rust value.
//!
//! Each function here is unsafe for one reason: its pointer must be null or valid, as the header asks of callers.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::result::{fmq_result, guard};
use crate::error::{Error, Result, error};

/// An opaque C type, and the Rust value that a pointer to it really points to.
pub trait Handle {
    type Value;
    /// How errors speak of it.
    const NAME: &str;
}

macro_rules! handle {
    ($opaque:ident, $value:ty, $name:literal) => {
        impl $crate::capi::ffi::Handle for $opaque {
            type Value = $value;
            const NAME: &str = $name;
        }
    };
}

pub(super) use handle;

#[cold]
pub fn null(name: &str) -> Error {
    error!(Invalid, "{name} is null")
}

#[inline(always)]
pub unsafe fn borrow<'a, H: Handle>(handle: *const H) -> Result<&'a H::Value> {
    unsafe { handle.cast::<H::Value>().as_ref() }.ok_or_else(|| null(H::NAME))
}

#[inline(always)]
pub unsafe fn borrow_mut<'a, H: Handle>(handle: *mut H) -> Result<&'a mut H::Value> {
    unsafe { handle.cast::<H::Value>().as_mut() }.ok_or_else(|| null(H::NAME))
}

/// A handle that C may use for as long as the value stays where it is.
#[inline(always)]
pub fn lend<H: Handle>(value: *const H::Value) -> *mut H {
    value.cast_mut().cast()
}

#[inline(always)]
pub fn from_box<H: Handle>(value: Box<H::Value>) -> *mut H {
    Box::into_raw(value).cast()
}

#[inline(always)]
pub unsafe fn into_box<H: Handle>(handle: *mut H) -> Option<Box<H::Value>> {
    (!handle.is_null()).then(|| unsafe { Box::from_raw(handle.cast()) })
}

pub fn from_arc<H: Handle>(value: Arc<H::Value>) -> *mut H {
    lend(Arc::into_raw(value))
}

pub unsafe fn into_arc<H: Handle>(handle: *mut H) -> Option<Arc<H::Value>> {
    (!handle.is_null()).then(|| unsafe { Arc::from_raw(handle.cast()) })
}

/// One more owner of a value that lives in an `Arc`.
pub unsafe fn clone_arc<H: Handle>(handle: *const H) -> Result<Arc<H::Value>> {
    let owner = std::mem::ManuallyDrop::new(unsafe { into_arc(handle.cast_mut()) }.ok_or_else(|| null(H::NAME))?);
    Ok(Arc::clone(&owner))
}

/// Drops a value behind the panic guard.
pub fn release<T>(value: T) {
    guard(|| {
        drop(value);
        Ok(())
    });
}

/// An output parameter. Ask for it before the work, and write it after, so that it changes only on success.
#[inline(always)]
pub unsafe fn output<'a, T>(pointer: *mut T) -> Result<&'a mut MaybeUninit<T>> {
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null("the output pointer"))
}

/// An array, which may be null if it is empty.
#[inline(always)]
pub unsafe fn slice<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if start.is_null() => Err(null(name)),
        _ if count > isize::MAX as usize / size_of::<T>() => {
            Err(error!(Invalid, "{name} cannot have {count} elements"))
        }
        _ => Ok(unsafe { std::slice::from_raw_parts(start, count) }),
    }
}

#[inline(always)]
pub unsafe fn slice_mut<'a, T>(start: *mut T, count: usize, name: &str) -> Result<&'a mut [T]> {
    Ok(if unsafe { slice(start, count, name) }?.is_empty() {
        &mut []
    } else {
        unsafe { std::slice::from_raw_parts_mut(start, count) }
    })
}

pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    unsafe { optional_text(start, name) }?.ok_or_else(|| null(name))
}

pub unsafe fn optional_text<'a>(start: *const c_char, name: &str) -> Result<Option<&'a str>> {
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    text.map(|text| text.to_str().map_err(|_| error!(Invalid, "{name} {text:?} is not UTF-8"))).transpose()
}

/// A text for people, which is never refused. Null is "".
pub unsafe fn lossy_text<'a>(start: *const c_char) -> Cow<'a, str> {
    if start.is_null() { "".into() } else { unsafe { CStr::from_ptr(start) }.to_string_lossy() }
}

pub unsafe fn texts<'a>(start: *const *const c_char, count: usize, name: &str) -> Result<Vec<&'a str>> {
    unsafe { slice(start, count, name) }?.iter().map(|&item| unsafe { text(item, name) }).collect()
}

/// The value of an enum that C has named by one of the constants `family`.
pub fn constant<T>(number: u32, from_index: fn(usize) -> Option<T>, family: &str) -> Result<T> {
    from_index(number as usize).ok_or_else(|| error!(Invalid, "{number} is not one of {family}"))
}

/// Runs the body of an entry that has one output.
#[inline(always)]
pub unsafe fn answer<T>(out: *mut T, body: impl FnOnce() -> Result<T>) -> fmq_result {
    guard(|| {
        unsafe { output(out) }?.write(body()?);
        Ok(())
    })
}

pub fn to_c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// A text that the caller frees with `fmq_string_free`.
pub fn owned_text(text: &str) -> *mut c_char {
    to_c_string(text).into_raw()
}

/// Frees a text that the library handed over. Null is allowed. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_string_free(text: *mut c_char) {
    if !text.is_null() {
        drop(unsafe { CString::from_raw(text) });
    }
}

/// The host's pointer that goes back to its callback. The header says on which thread that runs.
#[derive(Clone, Copy)]
pub struct UserData(*mut c_void);

unsafe impl Send for UserData {}
unsafe impl Sync for UserData {}

impl UserData {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }
}

/// Tells the host that the library is done with a pointer. It runs once, on any thread.
pub type fmq_release_fn = Option<unsafe extern "C" fn(user: *mut c_void)>;

/// A pointer of the host that is released when this is dropped.
pub struct Owned(UserData, fmq_release_fn);

impl Owned {
    pub fn new(pointer: *mut c_void, release: fmq_release_fn) -> Self {
        Self(UserData(pointer), release)
    }

    pub fn get(&self) -> *mut c_void {
        self.0.get()
    }

    /// Another pointer that is released in the same way.
    pub fn sibling(&self, pointer: *mut c_void) -> Self {
        Self::new(pointer, self.1)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(release) = self.1 {
            unsafe { release(self.get()) };
        }
    }
}

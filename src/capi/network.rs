//! The addresses of this host and of others, as channels find them.

use std::ffi::{c_char, c_void};

use super::ffi::{self, answer, owned_text, text, to_c_string};
use super::result::{fmq_result, guard};
use crate::error::error;
use crate::transport::{default_interface, ip_of, ipv4_interfaces};

/// Gets the name of a network interface and one of its addresses. The texts are valid during the call.
pub type fmq_interface_fn = Option<unsafe extern "C" fn(name: *const c_char, ip: *const c_char, user: *mut c_void)>;

/// Calls `callback` for each IPv4 address of this host, before it returns. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_network_list_interfaces(callback: fmq_interface_fn, user: *mut c_void) -> fmq_result {
    guard(|| {
        let callback = callback.ok_or_else(|| ffi::null("callback"))?;
        for (name, ip) in ipv4_interfaces() {
            unsafe { callback(to_c_string(&name).as_ptr(), to_c_string(&ip.to_string()).as_ptr(), user) };
        }
        Ok(())
    })
}

/// The interface of the default route, which the caller frees with `fmq_string_free`, or `FMQ_ERROR_NOT_FOUND`.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_network_default_interface(out: *mut *mut c_char) -> fmq_result {
    let missing = || error!(NotFound, "this host has no default route; name a network interface instead");
    unsafe { answer(out, || Ok(owned_text(&default_interface().ok_or_else(missing)?))) }
}

/// The IP address of a host or an interface, IPv4 if it has one. The caller frees it with `fmq_string_free`.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_network_resolve(name: *const c_char, out: *mut *mut c_char) -> fmq_result {
    unsafe { answer(out, || Ok(owned_text(&ip_of(text(name, "name")?)?.to_string()))) }
}

//! Sets of properties. Single values are in `property.rs`.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::ffi::{self, Owned, answer, borrow, fmq_release_fn, handle, text, to_c_string};
use super::result::{fmq_result, guard, guard_or};
use crate::config::{self, Config, Properties, Property, channels};
use crate::error::Result;
use crate::region::RegionOptions;
use crate::transport::TransportOptions;

/// Properties: typed values under keys. Any thread may use it.
pub struct fmq_config;
handle!(fmq_config, Config, "the config");

/// Gets one text of several, which is valid during the call.
pub type fmq_text_fn = Option<unsafe extern "C" fn(text: *const c_char, user: *mut c_void)>;

/// Tells that `key` was set. `change` holds that one property as it was set, and is valid during the call.
///
/// It runs on the thread that set the property, with no lock held, and may call any function.
pub type fmq_change_fn = Option<unsafe extern "C" fn(key: *const c_char, change: *const fmq_config, user: *mut c_void)>;

/// Gets a channel's name, which is valid during the call, and the number of its sub-channels.
pub type fmq_channel_count_fn = Option<unsafe extern "C" fn(name: *const c_char, count: usize, user: *mut c_void)>;

pub(super) unsafe fn transport_options(config: *const fmq_config) -> Result<TransportOptions> {
    unsafe { borrow(config) }.map_or(Ok(TransportOptions::default()), config::transport_options)
}

pub(super) unsafe fn region_options(config: *const fmq_config) -> Result<RegionOptions> {
    unsafe { borrow(config) }.map_or(Ok(RegionOptions::default()), config::region_options)
}

pub(super) unsafe fn visit(
    texts: impl IntoIterator<Item = String>,
    callback: fmq_text_fn,
    user: *mut c_void,
) -> Result<()> {
    let callback = callback.ok_or_else(|| ffi::null("callback"))?;
    texts.into_iter().for_each(|text| unsafe { callback(to_c_string(&text).as_ptr(), user) });
    Ok(())
}

fn new_handle(properties: Properties) -> *mut fmq_config {
    ffi::from_arc(Arc::new(Config::from(properties)))
}

/// Makes an empty config. Free it with `fmq_config_free`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_new(out: *mut *mut fmq_config) -> fmq_result {
    unsafe { answer(out, || Ok(new_handle(Properties::new()))) }
}

/// Copies the properties whose keys start with `prefix`, as they are at one instant. Free the copy with
/// `fmq_config_free`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_copy(
    config: *const fmq_config,
    prefix: *const c_char,
    out: *mut *mut fmq_config,
) -> fmq_result {
    unsafe { answer(out, || Ok(new_handle(borrow(config)?.with_prefix(text(prefix, "prefix")?)))) }
}

/// Becomes one more owner of a config, such as one that was lent. Free it with `fmq_config_free`.
///
/// Returns its argument. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_retain(config: *mut fmq_config) -> *mut fmq_config {
    guard_or(std::ptr::null_mut(), || unsafe { ffi::clone_arc(config) }.map(ffi::from_arc))
}

/// Gives up the handle. A device that uses the config keeps it alive. Null is allowed. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_free(config: *mut fmq_config) {
    ffi::release(unsafe { ffi::into_arc(config) });
}

/// Calls `callback` with each key that starts with `prefix`, in sorted order, before it returns. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_list_keys(
    config: *const fmq_config,
    prefix: *const c_char,
    callback: fmq_text_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| unsafe { visit(borrow(config)?.with_prefix(text(prefix, "prefix")?).into_keys(), callback, user) })
}

/// Sets every property of `changes` at once, and then tells the subscribers. Defaults stay marked as such.
///
/// `changes` is only read. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_merge(config: *mut fmq_config, changes: *const fmq_config) -> fmq_result {
    guard(|| {
        unsafe { borrow(config)?.merge(&borrow(changes)?.with_prefix("")) };
        Ok(())
    })
}

/// Like `fmq_config_merge`, but if a key does not exist yet, it changes nothing and is `FMQ_ERROR_NOT_FOUND`.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_update(config: *mut fmq_config, changes: *const fmq_config) -> fmq_result {
    guard(|| unsafe { borrow(config)?.update(&borrow(changes)?.with_prefix("")) })
}

/// Calls `callback` for each property that is set from now on. It replaces any subscriber of the same `name`.
///
/// `release` may be null. It gets `user` once no call is running or can start, also if this fails. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_subscribe(
    config: *mut fmq_config,
    name: *const c_char,
    callback: fmq_change_fn,
    user: *mut c_void,
    release: fmq_release_fn,
) -> fmq_result {
    guard(|| {
        let (user, callback) = (Owned::new(user, release), callback.ok_or_else(|| ffi::null("callback"))?);
        let forward = move |key: &str, property: &Property| {
            let change = Arc::new(Config::from(Properties::from([(key.into(), property.clone())])));
            unsafe { callback(to_c_string(key).as_ptr(), ffi::lend(Arc::as_ptr(&change)), user.get()) };
        };
        unsafe { borrow(config)?.subscribers().add(text(name, "name")?, Box::new(forward)) };
        Ok(())
    })
}

/// Ends a subscription, if there is one. A call that another thread has begun may still finish. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_unsubscribe(config: *mut fmq_config, name: *const c_char) -> fmq_result {
    guard(|| unsafe { text(name, "name").and_then(|name| borrow(config).map(|it| it.subscribers().remove(name))) })
}

/// Sets the `chans.<name>.<index>.<key>` properties that `count` arguments of `--channel-config` describe.
///
/// On failure nothing is set. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_parse_channels(
    config: *mut fmq_config,
    arguments: *const *const c_char,
    count: usize,
) -> fmq_result {
    guard(|| {
        let (config, arguments) = unsafe { (borrow(config)?, ffi::texts(arguments, count, "an argument")?) };
        config::parse_channel_list(&arguments).map(|channels| config.merge(&channels))
    })
}

/// Sets the `chans.*` properties of the device `id` from a file as for `--mq-config`, of at most 16 MiB.
///
/// On failure nothing is set. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_read_json(
    config: *mut fmq_config,
    path: *const c_char,
    id: *const c_char,
) -> fmq_result {
    guard(|| {
        let (config, path, id) = unsafe { (borrow(config)?, text(path, "path")?, text(id, "id")?) };
        config::read_json(path, id).map(|channels| config.merge(&channels))
    })
}

/// Like `fmq_config_read_json`, from a text. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_parse_json(
    config: *mut fmq_config,
    json: *const c_char,
    id: *const c_char,
) -> fmq_result {
    guard(|| {
        let (config, json, id) = unsafe { (borrow(config)?, text(json, "json")?, text(id, "id")?) };
        config::parse_json(json.as_bytes(), "the JSON text", id).map(|channels| config.merge(&channels))
    })
}

/// Sets the `chans.*` properties that the config's own "mq-config" or "channel-config" describes, if it has either.
///
/// A device that has parsed a command line does this each time it enters INITIALIZING DEVICE. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_load_channels(config: *mut fmq_config) -> fmq_result {
    guard(|| channels::load(unsafe { borrow(config) }?))
}

/// Appends a sub-channel to the channel `name`. `settings` has keys such as "type" and "address", and is only read.
///
/// Threads: any, but one at a time for one channel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_add_channel(
    config: *mut fmq_config,
    name: *const c_char,
    settings: *const fmq_config,
) -> fmq_result {
    guard(|| unsafe { channels::add(borrow(config)?, text(name, "name")?, &borrow(settings)?.with_prefix("")) })
}

/// Calls `callback` for each channel that the `chans.*` properties describe, before it returns. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_config_list_channels(
    config: *const fmq_config,
    callback: fmq_channel_count_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| {
        let callback = callback.ok_or_else(|| ffi::null("callback"))?;
        for (name, count) in channels::counts(unsafe { borrow(config) }?) {
            unsafe { callback(to_c_string(&name).as_ptr(), count, user) };
        }
        Ok(())
    })
}

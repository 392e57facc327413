//! Regions and region events.

use std::ffi::c_void;
use std::ptr;

use super::config::{fmq_config, region_options};
use super::ffi::{self, UserData, borrow, borrow_mut, handle, output};
use super::handles;
use super::message::fmq_message;
use super::result::{fmq_result, guard, guard_or};
use super::transport::fmq_transport;

use crate::region::{Block, Region, RegionEvent, RegionInfo};

/// Memory that the caller manages, whose blocks are sent without a copy. Any thread may use it.
pub struct fmq_region;
handle!(fmq_region, Region, "the region");

/// A block of a region, as it was given to `fmq_message_new_block`.
#[repr(C)]
pub struct fmq_block {
    pub data: *mut c_void,
    pub size: usize,
    pub hint: *mut c_void,
}

const _: () = assert!(size_of::<fmq_block>() == size_of::<Block>());

/// Acknowledges one or more blocks, which the caller may now fill again. The array is valid during the call.
///
/// It runs on the region's own thread, and never inside a send or a free.
pub type fmq_acknowledge_fn = Option<unsafe extern "C" fn(blocks: *const fmq_block, count: usize, user: *mut c_void)>;

pub const FMQ_REGION_CREATED: u32 = 0;
pub const FMQ_REGION_DESTROYED: u32 = 1;
/// zeromq reports this first, with no memory: its ordinary messages lie in no segment.
pub const FMQ_REGION_LOCAL_ONLY: u32 = 2;

/// Tells of a region, or of a segment if `managed`. `event` is one of `FMQ_REGION_*`.
///
/// For a subscriber, the memory stays mapped until the call that reports its destruction has returned.
pub type fmq_region_event_fn = Option<
    unsafe extern "C" fn(
        event: u32,
        managed: bool,
        id: u16,
        data: *mut c_void,
        size: usize,
        user_flags: i64,
        user: *mut c_void,
    ),
>;

/// Creates a region of `size` bytes. Free it with `fmq_region_free`.
///
/// `options` may be null, and is only read. Its keys are "id", "lock", "zero", "path", "linger" (ms), "userFlags",
/// "creationFlags" and "removeOnDestruction". `acknowledge` may be null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_region_new(
    transport: *const fmq_transport,
    size: usize,
    options: *const fmq_config,
    acknowledge: fmq_acknowledge_fn,
    user: *mut c_void,
    out: *mut *mut fmq_region,
) -> fmq_result {
    guard(|| {
        let (transport, options, out) = unsafe { (borrow(transport)?, region_options(options)?, output(out)?) };
        let user = UserData::new(user);
        let forward = move |blocks: &[Block]| {
            if let Some(acknowledge) = acknowledge {
                unsafe { acknowledge(blocks.as_ptr().cast(), blocks.len(), user.get()) };
            }
        };
        out.write(ffi::from_box(Box::new(transport.create_region(size, &options, Box::new(forward))?)));
        Ok(())
    })
}

/// The start of the region, or null for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_region_data(region: *const fmq_region) -> *mut c_void {
    guard_or(ptr::null_mut(), || Ok(unsafe { borrow(region) }?.data().cast()))
}

/// The size in bytes, or 0 for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_region_size(region: *const fmq_region) -> usize {
    guard_or(0, || Ok(unsafe { borrow(region) }?.size()))
}

/// The id, or 0 for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_region_id(region: *const fmq_region) -> u16 {
    guard_or(0, || Ok(unsafe { borrow(region) }?.id()))
}

/// How many milliseconds `fmq_region_free` waits for blocks that are still out, or 0 for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_region_linger(region: *const fmq_region) -> u32 {
    guard_or(0, || Ok(unsafe { borrow(region) }?.linger_ms()))
}

/// Changes `fmq_region_linger`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_region_set_linger(region: *mut fmq_region, linger_ms: u32) -> fmq_result {
    guard(|| unsafe { borrow(region) }.map(|region| region.set_linger_ms(linger_ms)))
}

/// Destroys the region, once its blocks are acknowledged or its linger has passed. Null is allowed.
///
/// Blocks that are still out stay readable, and no callback runs after this returns. Threads: any, once the others
/// are done with the region.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_region_free(region: *mut fmq_region) {
    ffi::release(unsafe { ffi::into_box(region) });
}

/// Makes a message over `size` bytes of a region. Free it with `fmq_message_free`.
///
/// On success the block is acknowledged exactly once, with `hint`, when its last holder lets go or dies. Until then
/// it must not be overwritten. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_new_block(
    region: *const fmq_region,
    data: *mut c_void,
    size: usize,
    hint: *mut c_void,
    out: *mut *mut fmq_message,
) -> fmq_result {
    guard(|| {
        let (region, out) = unsafe { (borrow(region)?, output(out)?) };
        let block = Block { address: data as usize, size, hint: hint as usize };
        out.write(handles::filled(|message| region.lend(block, &mut message.payload))?);
        Ok(())
    })
}

/// Makes a message over a whole region, which keeps the memory mapped even after `fmq_region_free`. Free it with
/// `fmq_message_free`.
///
/// It is no block, and is never acknowledged. It serves views whose end the host cannot foresee. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_new_region_view(
    region: *const fmq_region,
    out: *mut *mut fmq_message,
) -> fmq_result {
    guard(|| {
        let (region, out) = unsafe { (borrow(region)?, output(out)?) };
        out.write(handles::filled(|message| {
            message.payload = region.view();
            Ok(())
        })?);
        Ok(())
    })
}

/// Like `fmq_message_new_block`, in place of what an existing message held. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_wrap_block(
    message: *mut fmq_message,
    region: *const fmq_region,
    data: *mut c_void,
    size: usize,
    hint: *mut c_void,
) -> fmq_result {
    guard(|| {
        let (message, region) = unsafe { (borrow_mut(message)?, borrow(region)?) };
        message.clear();
        region.lend(Block { address: data as usize, size, hint: hint as usize }, &mut message.payload)
    })
}

fn reporter(
    callback: fmq_region_event_fn,
    user: *mut c_void,
) -> crate::error::Result<impl Fn(RegionEvent, Option<&RegionInfo>) + Send> {
    let (callback, user) = (callback.ok_or_else(|| ffi::null("callback"))?, UserData::new(user));
    Ok(move |event, info: Option<&RegionInfo>| {
        let event = match event {
            RegionEvent::Created => FMQ_REGION_CREATED,
            RegionEvent::Destroyed => FMQ_REGION_DESTROYED,
            RegionEvent::LocalOnly => FMQ_REGION_LOCAL_ONLY,
        };
        match info {
            Some(RegionInfo { managed, id, user_flags, mapping }) => unsafe {
                callback(event, *managed, *id, mapping.base().cast(), mapping.size(), *user_flags, user.get());
            },
            None => unsafe { callback(event, true, 0, ptr::null_mut(), 0, 0, user.get()) },
        }
    })
}

/// Calls `callback` for each segment and region that exists now, before it returns. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_list_regions(
    transport: *const fmq_transport,
    callback: fmq_region_event_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| {
        let report = reporter(callback, user)?;
        unsafe { borrow(transport) }?.regions()?.iter().for_each(|info| report(RegionEvent::Created, Some(info)));
        Ok(())
    })
}

/// Reports each segment and region that exists, and then each change, on a thread of the library.
///
/// It replaces any earlier subscription. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_subscribe_regions(
    transport: *mut fmq_transport,
    callback: fmq_region_event_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| unsafe { borrow(transport) }?.subscribe_to_regions(reporter(callback, user)?))
}

/// Ends the subscription. No callback runs after this returns. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_unsubscribe_regions(transport: *mut fmq_transport) -> fmq_result {
    guard(|| unsafe { borrow(transport) }?.unsubscribe_from_regions())
}

/// Whether there is a subscription to region events. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_has_region_subscription(transport: *const fmq_transport) -> bool {
    guard_or(false, || Ok(unsafe { borrow(transport) }?.is_subscribed_to_regions()))
}

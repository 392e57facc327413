//! Message handles. Each thread keeps some that were freed, which spares each message a trip to the allocator.

use std::cell::Cell;
use std::ptr;

use super::ffi;
use super::message::fmq_message;
use crate::error::Result;
use crate::message::Message;

/// Enough for the parts of a large message.
const MOST_SPARE: usize = 16384;

/// The message comes first, so a pointer to this is a handle.
#[repr(C)]
struct Node {
    message: Message,
    next: *mut Node,
}

/// It has no destructor, so using it needs no check that the thread is still alive. `Closer` empties it.
struct Spare {
    first: Cell<*mut Node>,
    /// 0 until the closer is in place, and after it has run.
    room: Cell<usize>,
}

struct Closer;

thread_local! {
    static SPARE: Spare = const { Spare { first: Cell::new(ptr::null_mut()), room: Cell::new(0) } };
    static CLOSER: Closer = {
        SPARE.with(|spare| spare.room.set(MOST_SPARE));
        Closer
    };
}

impl Drop for Closer {
    fn drop(&mut self) {
        while take_spare().is_some() {}
        SPARE.with(|spare| spare.room.set(0));
    }
}

#[inline(always)]
fn spare() -> &'static Spare {
    // It lives as long as the thread, and the reference cannot leave the thread.
    unsafe { &*SPARE.with(ptr::from_ref) }
}

#[inline(always)]
fn take_spare() -> Option<Box<Node>> {
    let spare = spare();
    let first = spare.first.get();
    if first.is_null() {
        return None;
    }
    let node = unsafe { Box::from_raw(first) };
    spare.first.set(node.next);
    spare.room.set(spare.room.get() + 1);
    Some(node)
}

/// Makes a handle, and lets `fill` put its contents in place: moving a message just after it was written stalls.
#[inline(always)]
pub fn filled(fill: impl FnOnce(&mut Message) -> Result<()>) -> Result<*mut fmq_message> {
    let mut node = take_spare().unwrap_or_else(new_node);
    fill(&mut node.message)?;
    Ok(ffi::lend(Box::into_raw(node).cast()))
}

#[cold]
fn new_node() -> Box<Node> {
    Box::new(Node { message: Message::default(), next: ptr::null_mut() })
}

/// The handle must be one from `filled`.
#[inline(always)]
pub unsafe fn free(handle: *mut fmq_message) {
    let mut node = unsafe { Box::from_raw(handle.cast::<Node>()) };
    node.message.clear();
    let spare = spare();
    if spare.room.get() > 0 || has_room_after_all() {
        node.next = spare.first.get();
        spare.first.set(Box::into_raw(node));
        spare.room.set(spare.room.get() - 1);
    }
}

#[cold]
fn has_room_after_all() -> bool {
    CLOSER.try_with(|_| spare().room.get() > 0).unwrap_or(false)
}

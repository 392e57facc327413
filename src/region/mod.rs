//! Regions: memory that the user manages, whose blocks go out without a copy.
//!
//! Each block is acknowledged exactly once, on the region's own thread, so a callback never runs inside the user's
//! send or free.

mod events;
mod memory;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

pub use events::{Catalogue, RegionEvent, RegionInfo, Subscription};
pub use memory::{Mapping, back, in_steps};

use crate::error::{Error, Result, error};
use crate::logging::log;
use crate::message::{self, Payload};
use crate::os::fork::Lineage;
use crate::os::{self, Deadline};

#[derive(Clone, Debug)]
pub struct RegionOptions {
    /// Keep the pages in RAM.
    pub lock: bool,
    pub zero: bool,
    /// If false, the region outlives its creator, and a later one with the same id opens it.
    pub remove_on_destruction: bool,
    /// Further flags for `mmap`.
    pub creation_flags: i32,
    /// Passed on to region events, and not interpreted.
    pub user_flags: i64,
    /// If not empty, the region is a file whose name starts with this.
    pub path: String,
    pub id: Option<u16>,
    /// How long destruction waits for blocks that are still out.
    pub linger_ms: u32,
}

impl Default for RegionOptions {
    fn default() -> Self {
        Self {
            lock: false,
            zero: false,
            remove_on_destruction: true,
            creation_flags: 0,
            user_flags: 0,
            path: String::new(),
            id: None,
            linger_ms: 100,
        }
    }
}

/// A block as its sender described it. The layout is that of `fmq_block`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: usize,
    pub size: usize,
    pub hint: usize,
}

pub type Acknowledge = Box<dyn FnMut(&[Block]) + Send>;

/// A transport's side of a region. Dropping it destroys the region; blocks that are still out stay readable.
pub trait Lender: Send + Sync {
    fn id(&self) -> u16;
    fn mapping(&self) -> &Arc<Mapping>;
    /// Puts an empty payload over a block that lies inside the mapping.
    ///
    /// The block's fields come singly, since a struct would go through memory, and stall the sender.
    fn lend(&self, address: usize, size: usize, hint: usize, into: &mut Payload) -> Result<()>;
    /// Moves the blocks whose last holder has let go into `returned`, and says how many are still out.
    fn collect(&self, returned: &mut Vec<Block>) -> usize;
    /// Sleeps until a block may have returned since the last `collect`. It may return early.
    fn wait(&self, deadline: Deadline);
    /// Ends the current `wait`, or else the next one.
    fn wake(&self);
}

pub struct Region {
    /// `None` only during destruction.
    lender: Option<Arc<dyn Lender>>,
    span: Block,
    id: u16,
    control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
    lineage: Lineage,
}

struct Control {
    closing: AtomicBool,
    linger_ms: AtomicU32,
}

impl Region {
    pub fn new(
        lender: Arc<dyn Lender>,
        options: &RegionOptions,
        is_leaving: &AtomicBool,
        acknowledge: Acknowledge,
    ) -> Result<Self> {
        let mapping = lender.mapping();
        if options.lock {
            mapping.lock(is_leaving)?;
        }
        if options.zero {
            mapping.zero(0..mapping.size() as u64, is_leaving)?;
        }
        let span = Block { address: mapping.base() as usize, size: mapping.size(), hint: 0 };
        let control = Arc::new(Control { closing: false.into(), linger_ms: options.linger_ms.into() });
        let thread = os::spawn("fmq-region", {
            let (lender, control) = (lender.clone(), control.clone());
            move || acknowledge_until_closed(&*lender, &control, acknowledge)
        })?;
        let id = lender.id();
        Ok(Self { lender: Some(lender), span, id, control, thread: Some(thread), lineage: Lineage::current() })
    }

    pub fn id(&self) -> u16 {
        self.id
    }

    pub fn data(&self) -> *mut u8 {
        self.span.address as *mut u8
    }

    pub fn size(&self) -> usize {
        self.span.size
    }

    pub fn linger_ms(&self) -> u32 {
        self.control.linger_ms.load(Ordering::Relaxed)
    }

    pub fn set_linger_ms(&self, linger_ms: u32) {
        self.control.linger_ms.store(linger_ms, Ordering::Relaxed);
    }

    /// A payload over the whole region, which keeps it mapped and is never acknowledged.
    pub fn view(&self) -> Payload {
        let Some(lender) = &self.lender else { return Payload::EMPTY };
        // SAFETY: the payload keeps the mapping.
        unsafe { message::foreign(self.data(), self.size(), lender.mapping().clone()) }
    }

    #[inline]
    pub fn lend(&self, block: Block, into: &mut Payload) -> Result<()> {
        self.lineage.check()?;
        let offset = block.address.wrapping_sub(self.span.address);
        match &self.lender {
            Some(lender) if offset <= self.size() && block.size <= self.size() - offset => {
                lender.lend(block.address, block.size, block.hint, into)
            }
            _ => Err(self.stray_block(offset as isize, block.size)),
        }
    }

    #[cold]
    fn stray_block(&self, offset: isize, size: usize) -> Error {
        let (id, limit) = (self.id, self.size());
        error!(
            Invalid,
            "a block of {size} bytes at offset {offset} does not lie inside region {id}, which has {limit} bytes"
        )
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let (Some(lender), Some(thread)) = (self.lender.take(), self.thread.take()) else { return };
        if self.lineage.is_inherited() {
            return std::mem::forget((lender, thread));
        }
        self.control.closing.store(true, Ordering::SeqCst);
        lender.wake();
        if os::wait_for_end(&thread).is_err() {
            self.set_linger_ms(0);
            lender.wake();
        }
        os::join(thread);
    }
}

fn acknowledge_until_closed(lender: &dyn Lender, control: &Control, mut acknowledge: Acknowledge) {
    let mut returned = Vec::new();
    let mut deadline = Deadline::Never;
    loop {
        if control.closing.load(Ordering::SeqCst) {
            let linger = Duration::from_millis(control.linger_ms.load(Ordering::Relaxed).into());
            deadline = deadline.min(Deadline::after(linger));
        }
        let still_out = lender.collect(&mut returned);
        if !returned.is_empty() {
            acknowledge(&returned);
            returned.clear();
        }
        if deadline != Deadline::Never && still_out == 0 {
            return;
        }
        if deadline.has_passed() {
            let id = lender.id();
            return log!(Warn, "region {id} is destroyed with {still_out} blocks unacknowledged; raise its linger");
        }
        lender.wait(deadline);
    }
}

//! What a forked child may do with what it inherits: nothing.
//!
//! Handles remember their [`Lineage`] and are inert in a child. A [`Private`] descriptor is closed there, so that a
//! child never keeps its dead parent's lock or address alive.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once};

use super::lock;
use crate::error::{Result, bail};

static FORKS: AtomicU32 = AtomicU32::new(0);
static PRIVATE: Mutex<NotForChildren> =
    Mutex::new(NotForChildren { descriptors: BTreeSet::new(), mappings: BTreeMap::new() });

#[derive(Default)]
struct NotForChildren {
    descriptors: BTreeSet<RawFd>,
    /// By address, with the length and the file.
    mappings: BTreeMap<usize, (usize, RawFd)>,
}

thread_local! {
    static HELD_ACROSS_FORK: RefCell<Option<MutexGuard<'static, NotForChildren>>> = const { RefCell::new(None) };
}

/// The process that something was made in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lineage(u32);

impl Lineage {
    pub fn current() -> Self {
        static WATCHING: Once = Once::new();
        // SAFETY: the three handlers are plain functions that live as long as the library.
        WATCHING.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn check(self) -> Result<()> {
        if self.is_inherited() {
            bail!(State, "this handle was inherited through fork; the child must create a transport of its own");
        }
        Ok(())
    }
}

extern "C" fn before_fork() {
    let _ = HELD_ACROSS_FORK.try_with(|held| held.replace(Some(lock(&PRIVATE))));
}

extern "C" fn in_parent() {
    let _ = HELD_ACROSS_FORK.try_with(RefCell::take);
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Ordering::Relaxed);
    if let Ok(Some(mut private)) = HELD_ACROSS_FORK.try_with(RefCell::take) {
        let NotForChildren { descriptors, mappings } = std::mem::take(&mut *private);
        for (address, (length, file)) in mappings {
            let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
            // SAFETY: it replaces a mapping by another of the same bytes.
            unsafe { libc::mmap(address as *mut _, length, libc::PROT_READ | libc::PROT_WRITE, flags, file, 0) };
        }
        for descriptor in descriptors {
            // SAFETY: its `Private` is inherited, and so neither uses nor closes it again.
            unsafe { libc::close(descriptor) };
        }
    }
}

/// While it lives, what a forked child writes to a shared mapping of the file stays in the child.
pub struct CopyOnFork {
    address: usize,
    _file: File,
    lineage: Lineage,
}

impl CopyOnFork {
    /// # Safety
    /// The range must map the file from its start, for as long as this lives.
    pub unsafe fn new(address: usize, length: usize, file: File) -> Self {
        let lineage = Lineage::current();
        lock(&PRIVATE).mappings.insert(address, (length, file.as_raw_fd()));
        Self { address, _file: file, lineage }
    }
}

impl Drop for CopyOnFork {
    fn drop(&mut self) {
        if !self.lineage.is_inherited() {
            lock(&PRIVATE).mappings.remove(&self.address);
        }
    }
}

/// A descriptor that a forked child does not keep.
pub struct Private<T: AsRawFd> {
    descriptor: ManuallyDrop<T>,
    lineage: Lineage,
}

impl<T: AsRawFd> Private<T> {
    /// `open` must not block: forks wait for it.
    pub fn open<E>(open: impl FnOnce() -> Result<T, E>) -> Result<Self, E> {
        let lineage = Lineage::current();
        let descriptors = &mut lock(&PRIVATE).descriptors;
        let descriptor = open()?;
        descriptors.insert(descriptor.as_raw_fd());
        Ok(Self { descriptor: ManuallyDrop::new(descriptor), lineage })
    }
}

impl<T: AsRawFd> Deref for Private<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.descriptor
    }
}

impl<T: AsRawFd> Drop for Private<T> {
    fn drop(&mut self) {
        if !self.lineage.is_inherited() {
            let descriptors = &mut lock(&PRIVATE).descriptors;
            descriptors.remove(&self.descriptor.as_raw_fd());
            // SAFETY: dropped once, here.
            unsafe { ManuallyDrop::drop(&mut self.descriptor) };
        }
    }
}

/// A static value that a forked child makes anew, since a thread that it lacks may have locked the parent's.
pub struct PerProcess<T>(AtomicPtr<(Lineage, T)>);

impl<T: Default + Send + Sync> PerProcess<T> {
    #[expect(clippy::new_without_default, reason = "only for statics")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn get(&self) -> &T {
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: a value that was stored is never freed.
            if let Some((_, value)) = unsafe { current.as_ref() }.filter(|(lineage, _)| !lineage.is_inherited()) {
                return value;
            }
            let fresh = Box::into_raw(Box::new((Lineage::current(), T::default())));
            if self.0.compare_exchange(current, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

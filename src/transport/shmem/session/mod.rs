//! A session is the processes that share a control file. Each transport in it is a [`Member`].

mod control;
mod files;
mod joining;
pub mod leaving;
mod lock;
mod recovery;
mod spaces;
mod waiting;

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, Weak};

pub use control::{Control, slots_in};
pub use files::{FOLDER, ShmId, private, remove};
pub use lock::{Lock, Locked};
pub use spaces::{Segment, Views};

use self::files::LockFile;
use self::lock::Chore;
use self::waiting::Waiting;
use super::layout::{Holder, MAX_MEMBERS};
use crate::os::fork::Lineage;
use crate::transport::TransportOptions;

/// The index of a process that takes the lock without being a member.
const VISITOR: u32 = MAX_MEMBERS;

/// It lives until its last message is gone: see [`leaving`].
pub struct Member {
    pub control: Control,
    pub index: u32,
    pub lineage: Lineage,
    /// Its transport, channels and regions are gone.
    pub closed: AtomicBool,
    /// Its index may be another member's by now. A thread that held a weak reference may still take the lock.
    pub has_left: AtomicBool,
    /// Tells it from every other member that this process has had.
    pub key: u64,
    pub weak: Weak<Self>,
    pub views: Views,
    pub shmid: ShmId,
    pub options: TransportOptions,
    pub file: LockFile,
    /// The kernel's lock does not keep this member's own threads apart.
    local_lock: Mutex<()>,
    waiting: Waiting,
    chores: Mutex<Vec<Chore>>,
}

impl Member {
    #[inline(always)]
    pub fn as_holder(&self) -> Holder {
        Holder::Member(self.index)
    }

    pub fn instance(&self) -> u64 {
        self.control.header().instance.load(std::sync::atomic::Ordering::Relaxed)
    }

    pub fn describe(&self, member: u32) -> String {
        self.control.describe(member)
    }
}

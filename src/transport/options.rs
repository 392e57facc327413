//! The settings of a transport.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::shmem::ShmId;

#[derive(Clone, Debug)]
pub struct TransportOptions {
    /// The device's id, for identities and the log.
    pub id: String,
    /// libzmq's I/O threads.
    pub io_threads: u32,
    /// How long the host of a zeromq peer may be silent before it is taken for dead.
    pub peer_timeout: Duration,
    pub session: String,
    /// Replaces the id that is derived from the session and the user.
    pub shmid: Option<u64>,
    pub segment_id: u16,
    /// `None` takes an existing segment as it is, or creates one of the default size.
    pub segment_size: Option<u64>,
    pub lock_segment: When,
    pub zero_segment: When,
    /// Leave segments and regions in place after the last process.
    pub keep_files: bool,
    /// Open no segment, for a process that only keeps regions for others.
    pub regions_only: bool,
    pub when_full: WhenFull,
    /// Its device has been reset, and is to start with empty queues: it adopts nothing that was left unread before.
    pub follows_reset: bool,
    /// Set once its device is on the way out, after which nothing waits for a stopped process.
    pub is_leaving: Arc<AtomicBool>,
    pub directory: DirectoryOptions,
}

/// For the `name://` addresses of a transport's channels.
#[derive(Clone, Debug)]
pub struct DirectoryOptions {
    pub location: Option<String>,
    /// The value of `network-interface`.
    pub interface: Option<String>,
    /// How long a bind waits for the directory.
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Never,
    OnCreation,
    Always,
}

/// What an allocation does in a full segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// Wait while queues or other processes hold the memory.
    WaitForOthers,
    /// Fail after this long.
    FailAfter(Duration),
    WaitForEver,
}

impl TransportOptions {
    pub fn resolved_shmid(&self) -> ShmId {
        self.shmid.map_or_else(|| ShmId::of_session(&self.session), ShmId)
    }
}

impl Default for TransportOptions {
    fn default() -> Self {
        Self {
            id: String::new(),
            io_threads: 1,
            peer_timeout: Duration::from_secs(10),
            session: "default".into(),
            shmid: None,
            segment_id: 0,
            segment_size: None,
            lock_segment: When::Never,
            zero_segment: When::Never,
            keep_files: false,
            regions_only: false,
            when_full: WhenFull::WaitForOthers,
            follows_reset: false,
            is_leaving: Arc::default(),
            directory: DirectoryOptions { location: None, interface: None, timeout: Duration::from_secs(120) },
        }
    }
}

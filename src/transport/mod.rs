//! A transport makes messages, regions and sockets. [`Transport`] holds what `shmem` and `zeromq` have in common.

mod address;
mod bound_file;
mod bulletin;
mod custody;
mod name;
mod options;
mod relief;
pub mod shmem;
mod socket;
pub mod stamp;
mod status;
mod upward;
pub mod wait;
mod wind_down;
mod zeromq;

use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

pub use address::{Address, default_interface, ip_of, ipv4_interfaces, is_wildcard, outward_ip, own_ip};
pub use bulletin::{Bulletin, Notice, NoticeKind};
pub use custody::Custody;
pub use name::{Name, Target};
pub use options::{DirectoryOptions, TransportOptions, When, WhenFull};
pub use relief::{Place, Relief};
pub use socket::{Backlog, Buffers, Events, PeerCount, Sent, Sequencing, Socket, SocketSpec, SocketType};
pub use status::{Gauge, Queue, Receipt, Status};
pub use upward::Upward;
pub use wind_down::WindDown;
pub use zeromq::{Peer as ZeromqPeer, leave_old_targets};

use crate::error::{Error, Result, bail};
use crate::message::{self, Message, Payload};
use crate::os::fork::Lineage;
use crate::os::{Deadline, Latch, lock};
use crate::region::{Acknowledge, Catalogue, Lender, Region, RegionEvent, RegionInfo, RegionOptions, Subscription};
use crate::text::named_enum;

named_enum! {
    pub enum TransportKind as "transport" {
        Zeromq = "zeromq",
        Shmem = "shmem",
    }
}

/// A wait that starts after an interrupt, as in `PostRun`, still gets this long. FairMQ gives a transfer the same.
pub const GRACE: Duration = Duration::from_millis(100);

/// What ends a wait for memory.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    pub deadline: Deadline,
    pub interrupt: Option<&'a Latch>,
}

impl Patience<'_> {
    /// Sleeps for that long, or until the deadline. An interrupt ends it with an error.
    pub fn nap(&self, duration: Duration) -> Result<()> {
        let until = Deadline::after(duration).min(self.deadline);
        match self.interrupt {
            Some(interrupt) if interrupt.wait(until)? => return Err(Error::INTERRUPTED),
            Some(_) => {}
            None => std::thread::sleep(until.remaining().unwrap_or(duration)),
        }
        Ok(())
    }

    /// Fails if the wait is to end.
    pub fn check(&self) -> Result<()> {
        if self.interrupt.is_some_and(Latch::is_raised) {
            return Err(Error::INTERRUPTED);
        }
        if self.deadline.has_passed() { Err(Error::TIMEOUT) } else { Ok(()) }
    }
}

/// One kind of transport. Its payloads, regions and sockets may all outlive it.
pub trait Backend: Send + Sync {
    /// Fills an empty payload. The size is above 0, and the layout has passed `message::check_layout`.
    fn allocate(&self, into: &mut Payload, size: usize, alignment: usize, patience: &Patience<'_>) -> Result<()>;
    /// The short cut of `allocate`, for memory that needs no search. Says whether there was some.
    fn allocate_at_hand(&self, into: &mut Payload, size: usize, alignment: usize) -> bool;
    /// The bytes that all payloads together can have.
    fn capacity(&self) -> u64 {
        u64::MAX
    }
    /// Makes a payload one that this transport's sockets can send, by a copy if there is no other way.
    fn import(&self, payload: &mut Payload, patience: &Patience<'_>) -> Result<()>;
    fn place_of(&self, _: &Payload) -> Place {
        Place::Elsewhere
    }
    fn open_socket(&self, spec: SocketSpec) -> Result<Box<dyn Socket>>;
    fn create_region(&self, size: usize, options: &RegionOptions) -> Result<Arc<dyn Lender>>;
    fn catalogue(&self) -> Arc<dyn Catalogue>;
}

pub struct Transport {
    kind: TransportKind,
    id: String,
    directory: DirectoryOptions,
    session: String,
    relief: Relief,
    backend: ManuallyDrop<Box<dyn Backend>>,
    interrupt: Latch,
    hurry: Latch,
    is_leaving: Arc<AtomicBool>,
    wind_down: OnceLock<Arc<WindDown>>,
    subscription: Mutex<Option<Subscription>>,
    lineage: Lineage,
}

impl Transport {
    pub fn new(kind: TransportKind, options: &TransportOptions) -> Result<Arc<Self>> {
        let (interrupt, hurry) = (Latch::new()?, Latch::new()?);
        let backend = open_backend(kind, options)?;
        Ok(Arc::new(Self {
            kind,
            id: options.id.clone(),
            directory: options.directory.clone(),
            session: options.shmid.map_or_else(|| options.session.clone(), |shmid| format!("shmid {shmid}")),
            relief: Relief::new(backend.capacity()),
            backend: ManuallyDrop::new(backend),
            interrupt,
            hurry,
            is_leaving: options.is_leaving.clone(),
            wind_down: OnceLock::new(),
            subscription: Mutex::new(None),
            lineage: Lineage::current(),
        }))
    }

    pub fn kind(&self) -> TransportKind {
        self.kind
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn directory(&self) -> &DirectoryOptions {
        &self.directory
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    #[inline(always)]
    pub fn relief(&self) -> &Relief {
        &self.relief
    }

    #[inline(always)]
    pub fn lineage(&self) -> Lineage {
        self.lineage
    }

    /// While this is raised, waits end with `ErrorKind::Interrupted`.
    pub fn interrupt(&self) -> &Latch {
        &self.interrupt
    }

    /// While this is raised, a closing channel waits for its peers no longer than its linger.
    pub fn hurry(&self) -> &Latch {
        &self.hurry
    }

    /// Makes its channels take part in their device's wind-down.
    pub fn follow(&self, wind_down: &Arc<WindDown>) {
        self.wind_down.get_or_init(|| wind_down.clone());
    }

    pub fn wind_down(&self) -> Option<&WindDown> {
        self.wind_down.get().map(|it| &**it)
    }

    /// The wind-down, once it has begun.
    #[inline]
    pub fn winding_down(&self) -> Option<&WindDown> {
        self.wind_down().filter(|it| it.has_begun())
    }

    /// Fills an empty payload where it lies, since moving one that was just written stalls the processor.
    #[inline(always)]
    pub fn allocate_into(&self, into: &mut Payload, size: usize, alignment: usize, deadline: Deadline) -> Result<()> {
        self.allocate_within(into, size, alignment, || deadline)
    }

    /// Like `allocate_into`, for a deadline that takes a look at the clock. Most allocations do not need it.
    #[inline(always)]
    pub fn allocate_within(
        &self,
        into: &mut Payload,
        size: usize,
        alignment: usize,
        deadline: impl FnOnce() -> Deadline,
    ) -> Result<()> {
        self.lineage.check()?;
        message::check_layout(size, alignment)?;
        if size == 0 || self.backend.allocate_at_hand(into, size, alignment) {
            return Ok(());
        }
        self.allocate_slowly(into, size, alignment, deadline())
    }

    #[inline(never)]
    fn allocate_slowly(&self, into: &mut Payload, size: usize, alignment: usize, deadline: Deadline) -> Result<()> {
        let attempt = |into: &mut Payload, deadline| {
            self.backend.allocate(into, size, alignment, &Patience { deadline, interrupt: Some(&self.interrupt) })
        };
        if !self.relief.is_on() {
            return attempt(into, deadline);
        }
        self.relief.allocate(into, (size, alignment), |into| attempt(into, Deadline::Now))
    }

    pub fn allocate(&self, size: usize, alignment: usize, deadline: Deadline) -> Result<Payload> {
        let mut payload = Payload::EMPTY;
        self.allocate_into(&mut payload, size, alignment, deadline).map(|()| payload)
    }

    pub fn copy_of(&self, bytes: &[u8], alignment: usize, deadline: Deadline) -> Result<Payload> {
        let mut payload = self.allocate(bytes.len(), alignment, deadline)?;
        payload.fill(bytes);
        Ok(payload)
    }

    /// Gives a message whose bytes are shared a copy of its own.
    pub fn make_writable(&self, message: &mut Message) -> Result<()> {
        if message.payload.reference_count() > 1 {
            message.payload = self.copy_of(message.payload.bytes(), message.alignment as usize, Deadline::Never)?;
        }
        Ok(())
    }

    /// See [`Backend::import`]. A failure leaves the payload as it was.
    pub fn import(&self, payload: &mut Payload, deadline: Deadline) -> Result<()> {
        self.lineage.check()?;
        self.backend.import(payload, &Patience { deadline, interrupt: Some(&self.interrupt) })
    }

    pub fn place_of(&self, payload: &Payload) -> Place {
        self.backend.place_of(payload)
    }

    pub fn open_socket(&self, spec: SocketSpec) -> Result<Box<dyn Socket>> {
        self.lineage.check()?;
        self.backend.open_socket(spec)
    }

    pub fn create_region(&self, size: usize, options: &RegionOptions, acknowledge: Acknowledge) -> Result<Region> {
        self.lineage.check()?;
        if !(1..=message::MAX_SIZE).contains(&size) {
            bail!(Invalid, "a region must have 1 to {} bytes, not {size}", message::MAX_SIZE);
        }
        let region = Region::new(self.backend.create_region(size, options)?, options, &self.is_leaving, acknowledge)?;
        self.relief.note_region(size);
        Ok(region)
    }

    pub fn regions(&self) -> Result<Vec<RegionInfo>> {
        self.lineage.check()?;
        self.backend.catalogue().list()
    }

    /// Replaces any earlier subscription.
    pub fn subscribe_to_regions(
        &self,
        callback: impl FnMut(RegionEvent, Option<&RegionInfo>) + Send + 'static,
    ) -> Result<()> {
        self.unsubscribe_from_regions()?;
        let subscription = Subscription::new(self.backend.catalogue(), callback)?;
        let replaced = lock(&self.subscription).replace(subscription);
        drop(replaced);
        Ok(())
    }

    pub fn unsubscribe_from_regions(&self) -> Result<()> {
        self.lineage.check()?;
        // Dropped outside the lock, which the running callback may ask for.
        let subscription = lock(&self.subscription).take();
        drop(subscription);
        Ok(())
    }

    pub fn is_subscribed_to_regions(&self) -> bool {
        !self.lineage.is_inherited() && lock(&self.subscription).is_some()
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        if self.unsubscribe_from_regions().is_ok() {
            // SAFETY: dropped once, here.
            unsafe { ManuallyDrop::drop(&mut self.backend) };
        } else {
            // In a forked child the threads are gone, and the shared state is the parent's.
            std::mem::forget(std::mem::take(&mut self.subscription));
        }
    }
}

fn open_backend(kind: TransportKind, options: &TransportOptions) -> Result<Box<dyn Backend>> {
    match kind {
        TransportKind::Zeromq => Ok(Box::new(zeromq::Zeromq::new(options)?)),
        TransportKind::Shmem => Ok(Box::new(shmem::ShmemBackend::open(options)?)),
    }
}

//! Region events: tells a subscriber which memory its transport's messages can point into.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::JoinHandle;

use super::Mapping;
use crate::error::Result;
use crate::logging::log;
use crate::os::{self, Deadline, futex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionEvent {
    Created,
    Destroyed,
    /// The transport's ordinary messages are in private memory. It comes once, first.
    LocalOnly,
}

/// A segment or a region. Its memory stays mapped for as long as this lives.
#[derive(Clone)]
pub struct RegionInfo {
    /// A segment, which the transport allocates from.
    pub managed: bool,
    pub id: u16,
    pub user_flags: i64,
    pub mapping: Arc<Mapping>,
}

/// The segments and regions of a transport.
pub trait Catalogue: Send + Sync {
    fn list(&self) -> Result<Vec<RegionInfo>>;
    /// A futex word, which is incremented and woken after each change to the list.
    fn changes(&self) -> &AtomicU32;
    fn is_local_only(&self) -> bool;
}

/// Reports what exists and then each change, on a thread of its own, until it is dropped.
pub struct Subscription {
    catalogue: Arc<dyn Catalogue>,
    cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Subscription {
    /// The callback gets no `RegionInfo` with [`RegionEvent::LocalOnly`].
    pub fn new(
        catalogue: Arc<dyn Catalogue>,
        mut callback: impl FnMut(RegionEvent, Option<&RegionInfo>) + Send + 'static,
    ) -> Result<Self> {
        let cancelled = Arc::new(AtomicBool::new(false));
        let mut listed = Some((catalogue.changes().load(Ordering::SeqCst), catalogue.list()?));
        let (source, stop) = (catalogue.clone(), cancelled.clone());
        let thread = os::spawn("fmq-events", move || {
            if source.is_local_only() {
                callback(RegionEvent::LocalOnly, None);
            }
            let mut known = Vec::new();
            while let Some((version, current)) = listed.take() {
                for gone in missing(&known, &current) {
                    callback(RegionEvent::Destroyed, Some(gone));
                }
                for new in missing(&current, &known) {
                    callback(RegionEvent::Created, Some(new));
                }
                known = current;
                if stop.load(Ordering::SeqCst) {
                    break;
                }
                futex::wait(source.changes(), version, Deadline::Never);
                let version = source.changes().load(Ordering::SeqCst);
                let current = source.list().inspect_err(|error| log!(Error, "region events are delayed: {error}"));
                listed = Some((version, current.unwrap_or_else(|_| known.clone())));
            }
        })?;
        Ok(Self { catalogue, cancelled, thread: Some(thread) })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.cancelled.store(true, Ordering::SeqCst);
        self.catalogue.changes().fetch_add(1, Ordering::SeqCst);
        futex::wake_all(self.catalogue.changes());
        if let Some(thread) = self.thread.take() {
            os::join(thread);
        }
    }
}

/// The entries of `these` that `those` lacks.
fn missing<'a>(these: &'a [RegionInfo], those: &'a [RegionInfo]) -> impl Iterator<Item = &'a RegionInfo> {
    let those: HashSet<_> = those.iter().map(|that| Arc::as_ptr(&that.mapping)).collect();
    these.iter().filter(move |this| !those.contains(&Arc::as_ptr(&this.mapping)))
}

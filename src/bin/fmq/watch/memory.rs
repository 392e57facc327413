//! Who holds shared memory. That is read under the session's lock, which a stopped process may hold, and which devices
//! need now and then. So a thread reads it, and a large session is read less often.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use fmq::os::{self, Deadline, lock};
use fmq::transport::shmem::ShmId;
use serde::{Deserialize, Serialize};

const LONGEST_WAIT: Duration = Duration::from_millis(300);
/// A watcher has the lock for at most one part in so many of the time.
const RESTS_PER_READING: u32 = 50;
const LONGEST_REST: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
pub struct Segment {
    pub host: String,
    pub shmid: String,
    pub id: u16,
    pub size: u64,
    pub used: u64,
    /// Processes and queues, the largest first.
    pub holders: Vec<Holder>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Holder {
    pub name: String,
    pub bytes: u64,
}

impl Segment {
    pub fn queued(&self) -> u64 {
        self.holders.iter().filter(|holder| holder.pid().is_none()).map(|holder| holder.bytes).sum()
    }

    pub fn is_nearly_full(&self) -> bool {
        self.used >= self.size - self.size / 5
    }
}

impl Holder {
    /// `None` for a queue.
    pub fn pid(&self) -> Option<u32> {
        self.name.strip_suffix(')')?.rsplit_once("(pid ")?.1.parse().ok()
    }
}

struct Reading {
    segments: Vec<Segment>,
    /// `Never` while a thread is at work.
    next: Deadline,
}

static READINGS: Mutex<BTreeMap<u64, Reading>> = Mutex::new(BTreeMap::new());
static READ: Condvar = Condvar::new();

/// A session that cannot be read in time is given as it last was.
pub fn segments(shmids: BTreeSet<u64>, host: &str) -> Vec<Segment> {
    let mut readings = lock(&READINGS);
    readings.retain(|shmid, reading| shmids.contains(shmid) || !reading.next.has_passed());
    let mut begun = Vec::new();
    for &shmid in &shmids {
        let reading = readings.entry(shmid).or_insert(Reading { segments: Vec::new(), next: Deadline::Now });
        let host = host.to_owned();
        if reading.next.has_passed() && os::spawn("fmq-memory", move || read(ShmId(shmid), &host)).is_ok() {
            reading.next = Deadline::Never;
            begun.push(shmid);
        }
    }
    let is_at_work = |all: &mut BTreeMap<u64, Reading>| {
        begun.iter().filter_map(|shmid| all.get(shmid)).any(|reading| reading.next == Deadline::Never)
    };
    let (readings, _) =
        READ.wait_timeout_while(readings, LONGEST_WAIT, is_at_work).unwrap_or_else(PoisonError::into_inner);
    shmids.iter().filter_map(|shmid| readings.get(shmid)).flat_map(|reading| reading.segments.clone()).collect()
}

fn read(shmid: ShmId, host: &str) {
    let start = Instant::now();
    let found = shmid.observe().map(|session| session.segments).unwrap_or_default();
    let segments = found.into_iter().map(|segment| Segment {
        host: host.into(),
        shmid: shmid.to_string(),
        id: segment.id,
        size: segment.size,
        used: segment.size - segment.free,
        holders: segment.holders.into_iter().map(|(name, bytes)| Holder { name, bytes }).collect(),
    });
    let next = Deadline::after((start.elapsed() * RESTS_PER_READING).min(LONGEST_REST));
    lock(&READINGS).insert(shmid.0, Reading { segments: segments.collect(), next });
    READ.notify_all();
}

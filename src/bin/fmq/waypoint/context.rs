//! What the tasks of one run share. They all run on the device's thread.

use std::cell::RefCell;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fmq::channel::Channel;
use fmq::device::{Device, remote};
use fmq::error::{Context as _, Result};
use fmq::logging::{Throttle, log};
use fmq::message::{MAX_PARTS, Message, on_heap};
use fmq::stream::journal::{Folder, Limits, Writer};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Mutex, Notify, watch};

use super::connection::Backoff;
use super::hub::Hub;
use super::letter::Letter;

/// A source takes no more while it has this many bytes under way.
pub const WINDOW_BYTES: usize = 64 << 20;
/// The least number of messages in a window that was widened for a starved destination.
const WIDE_WINDOW: usize = 1024;

pub struct Context {
    pub id: String,
    pub hub: Hub,
    /// The most messages that one source has under way.
    pub window: usize,
    /// The bytes after which a connection that writes is made anew.
    pub renew_after: u64,
    pub figures: Figures,
    /// Comes after each pause of the [pace](super::pace), which is finer than a timer.
    pub pulse: Arc<Notify>,
    /// Held for an inquiry into a full segment. Two at once would each take the other's parts for a hopeless case.
    pub inquiry: Mutex<()>,
    pub aside: RefCell<Aside>,
}

impl Context {
    /// The most messages and bytes that one source may have under way now.
    pub fn limits(&self) -> (usize, usize) {
        match self.hub.is_starved() {
            true => (WIDE_WINDOW.max(2 * self.window), 2 * WINDOW_BYTES),
            false => (self.window, WINDOW_BYTES),
        }
    }

    /// Keeps messages that cannot go on. While the disk does not take them, they stay where they are.
    pub async fn set_aside(&self, letters: &[&Letter], cause: &str) {
        let (mut backoff, complaints) = (Backoff::default(), Throttle::default());
        loop {
            let outcome = self.aside.borrow_mut().keep(letters.iter().copied(), cause);
            match outcome {
                Ok(()) => return,
                Err(failure) if complaints.allows("disk") => log!(Error, "{failure}; trying again"),
                Err(_) => {}
            }
            backoff.pause().await;
        }
    }
}

/// What a task is to do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Work,
    /// The device is to finish, and nothing gets through. A channel's messages are set aside, so that it runs dry.
    Divert,
    /// A source takes no more, and ends once all that it took is settled.
    Drain,
    End,
}

pub type Orders = watch::Receiver<Phase>;

/// Waits until a task is in this phase or a later one.
pub async fn reach(orders: &mut Orders, phase: Phase) {
    // With no sender left, all has ended.
    let _ = orders.wait_for(|now| *now >= phase).await;
}

/// It becomes readable when the channel's events have changed since they were last asked for.
pub fn descriptor_of(channel: &Channel) -> Result<AsyncFd<RawFd>> {
    // SAFETY: the descriptor lasts as long as the channel, which the device closes only after the run.
    unsafe { AsyncFd::register_with_interest(channel.descriptor()?, Interest::READABLE) }.context("watch a channel")
}

const BROKERS_DOWN: &str = "brokers_down";

/// `None` if the device that reports these figures is no waypoint.
pub fn brokers_down(figures: &remote::Figures) -> Option<u64> {
    figures.get(BROKERS_DOWN).copied()
}

/// The numbers that `fmq status` and `fmq top` show.
#[derive(Clone)]
pub struct Figures {
    pub brokers_down: Arc<AtomicU64>,
    pub unsettled: Arc<AtomicU64>,
    pub settled: Arc<AtomicU64>,
    failures: Arc<AtomicU64>,
    set_aside: Arc<AtomicU64>,
    undecoded: Arc<AtomicU64>,
}

impl Figures {
    pub fn new(device: &Device) -> Self {
        Self {
            brokers_down: device.figure(BROKERS_DOWN),
            unsettled: device.figure("unsettled"),
            settled: device.figure("settled_total"),
            failures: device.figure("broker_failures_total"),
            set_aside: device.figure("set_aside_total"),
            undecoded: device.figure("undecoded_total"),
        }
    }

    pub fn count_settled(&self) {
        self.settled.fetch_add(1, Relaxed);
    }

    pub fn count_undecoded(&self) {
        self.undecoded.fetch_add(1, Relaxed);
    }

    pub fn count_failure(&self) {
        self.failures.fetch_add(1, Relaxed);
    }
}

/// One task's part in a sum, for as long as it lives.
pub struct Share {
    sum: Arc<AtomicU64>,
    own: u64,
}

impl Share {
    pub fn new(sum: &Arc<AtomicU64>, own: u64) -> Self {
        sum.fetch_add(own, Relaxed);
        Self { sum: sum.clone(), own }
    }

    pub fn set(&mut self, own: u64) {
        self.sum.fetch_add(own.wrapping_sub(std::mem::replace(&mut self.own, own)), Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// The recording of the messages that could not go on. It is made for the first one.
pub struct Aside {
    folder: Folder,
    writer: Option<Writer>,
    count: Arc<AtomicU64>,
}

impl Aside {
    pub fn new(folder: PathBuf, figures: &Figures) -> Self {
        Self { folder: Folder::private(folder), writer: None, count: figures.set_aside.clone() }
    }

    /// Returns once they are on the disk.
    pub fn keep<'a>(&mut self, letters: impl IntoIterator<Item = &'a Letter>, cause: &str) -> Result<()> {
        let letters: Vec<_> = letters.into_iter().collect();
        let (what, path) = match letters[..] {
            [] => return Ok(()),
            [one] => (format!("message {}", one.id), self.folder.path().to_owned()),
            _ => (format!("a batch of {} messages", letters.len()), self.folder.path().to_owned()),
        };
        self.write(&letters).map_err(|it| it.at(format_args!("{cause}, and {what} cannot go to --aside-dir")))?;
        self.count.fetch_add(letters.len() as u64, Relaxed);
        log!(Error, "{cause}; {what} is set aside in {}", path.display());
        Ok(())
    }

    fn write(&mut self, letters: &[&Letter]) -> Result<()> {
        // After a failure it is opened anew, which cuts off what was half written.
        let mut writer = self.writer.take().map_or_else(|| Writer::open(self.folder.clone(), Limits::default()), Ok)?;
        for letter in letters {
            writer.append(Some(letter.id), fmq::os::wall_clock_ns(), &recordable_parts(letter))?;
        }
        writer.sync()?;
        self.writer = Some(writer);
        Ok(())
    }
}

/// A body with more parts than a recording takes becomes one part, in its AMQP encoding.
fn recordable_parts(letter: &Letter) -> Vec<Message> {
    let copy = |bytes: &[u8]| Message::new(on_heap(bytes));
    if letter.parts().len() <= MAX_PARTS {
        letter.parts().map(copy).collect()
    } else {
        vec![copy(letter.encoded_body())]
    }
}

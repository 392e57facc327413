//! The trunks of one transport, and the thread that reads them and counts their ticks.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::SOON;
use super::candidates::Candidate;
use super::trunk::{TICKS, Tap, Trunk};
use crate::error::Result;
use crate::logging::{Throttle, log};
use crate::os::fork::PerProcess;
use crate::os::{self, Beacon, Deadline, Latch, lock};
use crate::stream::history::Dealer;
use crate::transport::Transport;

/// Of the trunks that are read between two looks at the clock.
const MOST_READ: usize = 256;

pub struct Exchange {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    /// With the timeout, it is what channels must have in common to share an exchange.
    transport: Arc<Transport>,
}

struct Shared {
    timeout: Duration,
    trunks: Mutex<Trunks>,
    /// Has the descriptors of each trunk, under its number.
    beacon: Beacon,
    must_end: Latch,
    zeromq: Arc<Transport>,
}

#[derive(Default)]
struct Trunks {
    by_number: HashMap<usize, Arc<Mutex<Trunk>>>,
    last_number: usize,
}

impl Exchange {
    /// It lasts for as long as a channel has it.
    pub fn of(transport: &Arc<Transport>, timeout: Duration) -> Result<Arc<Self>> {
        static ALL: PerProcess<Mutex<Vec<Weak<Exchange>>>> = PerProcess::new();
        let mut all = lock(ALL.get());
        all.retain(|it| it.strong_count() > 0);
        let fits = |it: &Arc<Self>| Arc::ptr_eq(&it.transport, transport) && it.shared.timeout == timeout;
        if let Some(known) = all.iter().filter_map(Weak::upgrade).find(fits) {
            return Ok(known);
        }
        let shared = Arc::new(Shared {
            timeout,
            trunks: Mutex::default(),
            beacon: Beacon::new()?,
            must_end: Latch::new()?,
            zeromq: Dealer::transport_for(transport)?,
        });
        let thread = os::spawn("fmq-parents", {
            let shared = shared.clone();
            move || shared.run()
        })?;
        let exchange = Arc::new(Self { shared, thread: Some(thread), transport: transport.clone() });
        all.push(Arc::downgrade(&exchange));
        Ok(exchange)
    }

    /// Puts the tap on a trunk to that relay. A new trunk logs under the label.
    pub fn connect(&self, label: &str, relay: &Arc<Candidate>, tap: &Arc<Tap>) -> Result<Arc<Mutex<Trunk>>> {
        let mut trunks = lock(&self.shared.trunks);
        if let Some(known) = trunks.by_number.values().find(|trunk| lock(trunk).admit(relay, tap)) {
            return Ok(known.clone());
        }
        let (mut trunk, number) = (Trunk::open(&self.shared.zeromq, label.into(), relay)?, trunks.last_number + 1);
        trunk.with_descriptors(|it| self.shared.beacon.add_numbered(it, number))?;
        trunk.admit(relay, tap);
        trunks.last_number = number;
        Ok(trunks.by_number.entry(number).or_insert(Arc::new(Mutex::new(trunk))).clone())
    }
}

impl Shared {
    fn run(&self) {
        let (mut next_tick, complaints) = (Instant::now(), Throttle::default());
        while !self.must_end.is_raised() {
            if let Err(cause) = self.step(&mut next_tick) {
                if complaints.allows("failure") {
                    log!(Error, "a connection to a parent's service has failed: {cause}");
                }
                std::thread::sleep(SOON);
            }
        }
    }

    fn step(&self, next_tick: &mut Instant) -> Result<()> {
        let mut watched = [self.must_end.poll_fd(), PollFd::from_borrowed_fd(self.beacon.descriptor(), PollFlags::IN)];
        os::poll(&mut watched, Deadline::At(*next_tick))?;
        for number in self.beacon.readable(MOST_READ)? {
            let trunk = lock(&self.trunks).by_number.get(&number).cloned();
            trunk.map_or(Ok(()), |trunk| lock(&trunk).deliver())?;
        }
        let now = Instant::now();
        if now >= *next_tick {
            *next_tick = now + self.timeout / TICKS;
            self.tick()?;
        }
        Ok(())
    }

    fn tick(&self) -> Result<()> {
        let trunks = lock(&self.trunks).by_number.clone();
        for (number, trunk) in trunks {
            if !lock(&trunk).tick()? {
                lock(&self.trunks).by_number.remove(&number);
                // libzmq closes its descriptor later.
                lock(&trunk).with_descriptors(|it| self.beacon.remove(it))?;
            }
        }
        Ok(())
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.shared.must_end.raise();
        self.thread.take().into_iter().for_each(os::join);
    }
}

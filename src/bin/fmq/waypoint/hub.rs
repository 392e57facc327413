//! Hands what the sources take to the destinations, and tells a source when a message has arrived everywhere it must.
//!
//! A source takes messages only while the hub is open, and keeps the original of each until it is told.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use fmq::text::named_enum;
use tokio::sync::{Notify, mpsc, watch};

use super::letter::Letter;

named_enum! {
    pub enum Distribution as "distribution" {
        Balanced = "balanced",
        Multicast = "multicast",
    }
}

/// Where a source hears of the messages that have arrived, by the numbers that it gave them.
pub type Arrivals = mpsc::UnboundedSender<u64>;

pub struct Parcel {
    pub letter: Arc<Letter>,
    /// It was under way when a broker hung up with an error, so it travels alone. Counts the times that it was alone.
    pub suspicion: Cell<Option<u32>>,
    number: u64,
    arrivals: Arrivals,
    copies_left: Cell<usize>,
}

/// The messages for one destination.
#[derive(Default)]
pub struct Lane {
    waiting: RefCell<VecDeque<Rc<Parcel>>>,
    /// Those that wait, and those that the destination has taken and not finished.
    load: Cell<usize>,
    is_ready: Cell<bool>,
    is_starved: Cell<bool>,
    has_news: Notify,
}

impl Lane {
    fn add(&self, parcel: Rc<Parcel>) {
        self.waiting.borrow_mut().push_back(parcel);
        self.load.set(self.load.get() + 1);
        self.has_news.notify_one();
    }

    pub fn peek(&self) -> Option<Rc<Parcel>> {
        self.waiting.borrow().front().cloned()
    }

    pub fn take(&self) -> Option<Rc<Parcel>> {
        self.waiting.borrow_mut().pop_front()
    }

    pub async fn wait(&self) {
        while self.waiting.borrow().is_empty() {
            self.has_news.notified().await;
        }
    }

    /// For a message that was taken, and is now safe.
    pub fn finish(&self, parcel: &Parcel) {
        self.load.set(self.load.get() - 1);
        parcel.copies_left.set(parcel.copies_left.get() - 1);
        if parcel.copies_left.get() == 0 {
            // A source that has ended has left the original where it was.
            let _ = parcel.arrivals.send(parcel.number);
        }
    }

    /// For messages that were taken, and must go again. The oldest comes first.
    pub fn put_back(&self, parcels: impl DoubleEndedIterator<Item = Rc<Parcel>>) {
        parcels.rev().for_each(|parcel| self.waiting.borrow_mut().push_front(parcel));
    }
}

pub struct Hub {
    distribution: Distribution,
    lanes: RefCell<VecDeque<Rc<Lane>>>,
    /// Those that no lane is there for.
    unassigned: RefCell<VecDeque<Rc<Parcel>>>,
    is_open: watch::Sender<bool>,
    is_starved: Cell<bool>,
}

impl Hub {
    pub fn new(distribution: Distribution) -> Self {
        Self {
            distribution,
            lanes: RefCell::default(),
            unassigned: RefCell::default(),
            is_open: watch::Sender::new(false),
            is_starved: Cell::new(false),
        }
    }

    /// Follows whether a message could go on now. It also wakes its reader when a lane or `is_starved` changes.
    pub fn openness(&self) -> watch::Receiver<bool> {
        self.is_open.subscribe()
    }

    pub fn post(&self, letter: Arc<Letter>, number: u64, arrivals: &Arrivals) {
        let (arrivals, copies_left) = (arrivals.clone(), Cell::new(1));
        self.assign(Rc::new(Parcel { letter, suspicion: Cell::new(None), number, arrivals, copies_left }));
    }

    fn assign(&self, parcel: Rc<Parcel>) {
        let mut lanes = self.lanes.borrow_mut();
        let ready = lanes.iter().filter(|lane| lane.is_ready.get());
        match (self.distribution, ready.min_by_key(|lane| lane.load.get())) {
            (Distribution::Multicast, _) if !lanes.is_empty() => {
                parcel.copies_left.set(lanes.len());
                lanes.iter().for_each(|lane| lane.add(parcel.clone()));
            }
            (_, Some(lane)) => {
                lane.add(parcel);
                // Lanes with equal loads take turns.
                lanes.rotate_left(1);
            }
            (_, None) => self.unassigned.borrow_mut().push_back(parcel),
        }
    }

    /// Takes a source's messages out again, and says whether it has: only if all `count` of them are unassigned.
    pub fn withdraw(&self, arrivals: &Arrivals, count: usize) -> bool {
        let mut unassigned = self.unassigned.borrow_mut();
        let is_own = |parcel: &Rc<Parcel>| parcel.arrivals.same_channel(arrivals);
        let has_all = unassigned.iter().filter(|parcel| is_own(parcel)).count() == count;
        unassigned.retain(|parcel| !(has_all && is_own(parcel)));
        has_all
    }

    pub fn add_lane(&self) -> Rc<Lane> {
        let lane = Rc::<Lane>::default();
        self.lanes.borrow_mut().push_back(lane.clone());
        self.review();
        lane
    }

    /// What it has taken must have been put back.
    pub fn remove_lane(&self, lane: &Rc<Lane>) {
        self.lanes.borrow_mut().retain(|other| !Rc::ptr_eq(other, lane));
        self.unload(lane);
        self.review();
    }

    /// A lane that stops being ready must have put back what it has taken.
    pub fn set_ready(&self, lane: &Lane, is_ready: bool) {
        if lane.is_ready.replace(is_ready) != is_ready {
            if !is_ready && self.distribution == Distribution::Balanced {
                self.unload(lane);
            }
            self.review();
        }
    }

    /// Whether a destination refuses all that it has been offered, and wants to try other messages.
    pub fn is_starved(&self) -> bool {
        self.is_starved.get()
    }

    /// Whether a destination has nothing to do, and could take a message by itself.
    pub fn has_idle_lane(&self) -> bool {
        let is_idle = |lane: &Rc<Lane>| lane.is_ready.get() && lane.load.get() == 0;
        self.distribution == Distribution::Balanced && self.lanes.borrow().iter().any(is_idle)
    }

    pub fn set_starved(&self, lane: &Lane, is_starved: bool) {
        if lane.is_starved.replace(is_starved) != is_starved {
            self.is_starved.set(self.lanes.borrow().iter().any(|lane| lane.is_starved.get()));
            self.is_open.send_modify(|_| {});
        }
    }

    fn unload(&self, lane: &Lane) {
        for parcel in lane.waiting.take().into_iter().rev() {
            lane.load.set(lane.load.get() - 1);
            match parcel.copies_left.get() {
                1 => self.unassigned.borrow_mut().push_front(parcel),
                copies => parcel.copies_left.set(copies - 1),
            }
        }
    }

    fn review(&self) {
        self.unassigned.take().into_iter().for_each(|parcel| self.assign(parcel));
        let lanes = self.lanes.borrow();
        let ready = lanes.iter().filter(|lane| lane.is_ready.get()).count();
        let is_open = ready > 0 && (self.distribution == Distribution::Balanced || ready == lanes.len());
        self.is_open.send_replace(is_open);
    }
}

//! The descriptors of a poller's channels, as one. One system call then tells which of any number have news.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use rustix::event::{PollFd, PollFlags};

use crate::error::Result;
use crate::os::Beacon;

/// Each descriptor has a number, which a channel that is polled twice shares.
pub struct PollSet {
    /// `None` if the system had none to spare. All descriptors then count as raised, and are slept on singly.
    beacon: Option<Beacon>,
    numbers: HashMap<RawFd, usize>,
    is_raised: Vec<bool>,
}

impl PollSet {
    pub fn new() -> Self {
        Self { beacon: Beacon::new().ok(), numbers: HashMap::new(), is_raised: Vec::new() }
    }

    pub fn number_of(&mut self, descriptor: BorrowedFd<'_>) -> usize {
        *self.numbers.entry(descriptor.as_raw_fd()).or_insert_with(|| {
            let number = self.is_raised.len();
            self.beacon.take_if(|beacon| beacon.add_numbered(descriptor, number).is_err());
            self.is_raised.push(true);
            number
        })
    }

    /// Says for each number whether its descriptor is readable now.
    pub fn raised(&mut self) -> Result<&[bool]> {
        if let Some(beacon) = &self.beacon {
            self.is_raised.fill(false);
            for number in beacon.readable(self.is_raised.len())? {
                self.is_raised[number] = true;
            }
        }
        Ok(&self.is_raised)
    }

    /// # Safety
    /// The descriptors must stay open while the result is used.
    pub unsafe fn to_sleep_on(&self) -> Vec<PollFd<'_>> {
        let watched = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        match &self.beacon {
            Some(beacon) => vec![watched(beacon.descriptor())],
            // SAFETY: the caller keeps them open.
            None => self.numbers.keys().map(|&raw| watched(unsafe { BorrowedFd::borrow_raw(raw) })).collect(),
        }
    }
}

//! Waiting on several channels, of any mix of transports.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};

use super::wait::{self, Waitable, Waiter};
use super::{Channel, waits};
use crate::error::{Result, bail};
use crate::os::{self, Deadline};
use crate::transport::{Events, Transport, WindDown};

/// While it waits, a poller counts as the one thread that uses each of its channels.
#[derive(Default)]
pub struct Poller {
    watched: Watched,
    waiter: Waiter,
}

#[derive(Default)]
struct Watched {
    items: Vec<Item>,
    transports: Vec<Arc<Transport>>,
    has_costly_item: bool,
}

struct Item {
    channel: Arc<Channel>,
    interest: Events,
    ready: Events,
}

impl Poller {
    /// Returns the item's index. Interest in what the socket type cannot do is dropped.
    pub fn add(&mut self, channel: &Arc<Channel>, mut interest: Events) -> Result<usize> {
        let Watched { items, transports, has_costly_item } = &mut self.watched;
        channel.with_open(|open| {
            *has_costly_item |= !open.socket.is_cheap_to_poll();
            if !transports.iter().any(|known| Arc::ptr_eq(known, &open.transport)) {
                transports.push(open.transport.clone());
            }
            Ok(())
        })?;
        interest &= channel.possible_events();
        items.push(Item { channel: channel.clone(), interest, ready: Events::empty() });
        Ok(items.len() - 1)
    }

    /// Waits until an item is ready. A negative timeout means no limit.
    pub fn wait(&mut self, timeout_ms: i32) -> Result<()> {
        if self.watched.items.is_empty() {
            bail!(State, "the poller has no channels");
        }
        self.watched.look_for_ends()?;
        if !self.watched.attempt()? {
            self.waiter.wait(&mut self.watched, Deadline::after_ms(timeout_ms))?;
        }
        Ok(())
    }

    /// What the last wait found for an item.
    pub fn ready(&self, index: usize) -> Result<Events> {
        match self.watched.items.get(index) {
            Some(item) => Ok(item.ready),
            None => bail!(Invalid, "index {index} is past the poller's {} channels", self.watched.items.len()),
        }
    }
}

impl Watched {
    /// Says whether a wind-down has left nothing that it waits for.
    fn look_for_ends(&self) -> Result<bool> {
        if self.transports.iter().all(|transport| transport.winding_down().is_none()) {
            return Ok(false);
        }
        let look = |Item { channel, interest, .. }: &Item| {
            Ok(channel.with_open(|open| channel.look_for_end(open, *interest))? && *interest == Events::INPUT)
        };
        self.items.iter().try_fold(true, |are_dry, item| look(item).map(|is_dry| are_dry && is_dry))
    }
}

impl Waitable for Watched {
    /// `PostRun` may poll for the tail of the data.
    const KEEPS_TIMEOUT: bool = true;

    fn attempt(&mut self) -> Result<bool> {
        let mut any = false;
        for item in &mut self.items {
            item.ready = item.channel.with_open(|open| Ok(open.socket.ready(item.interest)? | open.held_events()))?;
            item.ready &= item.interest;
            any |= !item.ready.is_empty();
        }
        Ok(any)
    }

    fn is_cheap_to_attempt(&self) -> bool {
        !self.has_costly_item
    }

    fn is_interrupted(&self) -> bool {
        // Before the `STOP`, a wait for room is left alone: only a send can drop what has no peer.
        let gives_up = |transport: &Transport| {
            transport.winding_down().is_some_and(WindDown::ends_input)
                && self.items.iter().all(|item| item.channel.gives_up(item.interest, transport))
        };
        self.transports.iter().any(|transport| transport.interrupt().is_raised() || gives_up(transport))
    }

    fn sleep(&mut self, until: Deadline, _patient: bool, interruptible: bool) -> Result<()> {
        let mut descriptors = Vec::with_capacity(self.items.len() + self.transports.len() + 2);
        let (are_dry, is_endless) = (self.look_for_ends()?, until == Deadline::Never);
        let (visits, until) = wait::expect_visits(until);
        descriptors.extend(visits.iter().map(|latch| latch.poll_fd()));
        for item in &self.items {
            visits.iter().for_each(|latch| item.channel.open.wake_for_visits(latch));
            let (ready, descriptor) = item
                .channel
                .with_open(|open| Ok((open.socket.arm(item.interest, false)?, open.socket.descriptor().as_raw_fd())))?;
            if !ready.is_empty() {
                return Ok(());
            }
            // SAFETY: the descriptor stays open, as no other thread may close the channel during the wait.
            descriptors.push(PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(descriptor) }, PollFlags::IN));
        }
        if interruptible {
            descriptors.extend(self.transports.iter().map(|transport| transport.interrupt().poll_fd()));
        }
        let of_device = self.transports.iter().find(|transport| transport.wind_down().is_some());
        let (wind_down, until) = of_device.map_or((None, until), |it| waits::expect_wind_down(it, until, are_dry));
        descriptors.extend(wind_down);
        let waiting = self.items.iter().map(|item| (&*item.channel, item.interest));
        waits::timed(waiting, are_dry && is_endless, || os::poll(&mut descriptors, until))
    }
}

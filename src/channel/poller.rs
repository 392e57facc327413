//! Waiting on several channels, of any mix of transports. An idle one costs no system call, in a look or in a sleep.

use std::sync::Arc;

use super::poll_set::PollSet;
use super::{Channel, Open, waits};
use crate::error::{Result, bail};
use crate::os::{self, Deadline};
use crate::transport::wait::{self, Waitable, Waiter};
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
    /// Made when first needed, and again after an item was added or has got another socket.
    set: Option<PollSet>,
    /// The last look found a costly item idle, so the next has use for the set.
    has_idle_costly_item: bool,
}

struct Item {
    channel: Arc<Channel>,
    interest: Events,
    /// That of all items of its channel. Arming for less would use up the signal that another item waits for.
    joint_interest: Events,
    ready: Events,
    is_costly: bool,
    /// Its number in the set, which holds for that count of the socket's renewals.
    number: usize,
    renewals: u32,
}

impl Item {
    fn is_known_idle(&self, open: &mut Open, raised: &[bool]) -> bool {
        raised.get(self.number) == Some(&false)
            && self.renewals == open.renewals
            && open.socket.is_still_armed(self.joint_interest)
    }
}

impl Poller {
    /// Returns the item's index. Interest in what the socket type cannot do is dropped.
    pub fn add(&mut self, channel: &Arc<Channel>, mut interest: Events) -> Result<usize> {
        let Watched { items, transports, has_costly_item, set, .. } = &mut self.watched;
        let is_costly = channel.with_open(|open| {
            if !transports.iter().any(|known| Arc::ptr_eq(known, &open.transport)) {
                transports.push(open.transport.clone());
            }
            Ok(!open.socket.is_cheap_to_poll())
        })?;
        (*has_costly_item, *set) = (*has_costly_item || is_costly, None);
        interest &= channel.possible_events();
        items.push(Item {
            channel: channel.clone(),
            interest,
            joint_interest: interest,
            ready: Events::empty(),
            is_costly,
            number: 0,
            renewals: 0,
        });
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
    fn take_set(&mut self) -> Result<PollSet> {
        if let Some(set) = self.set.take() {
            return Ok(set);
        }
        let mut set = PollSet::new();
        for item in &mut self.items {
            (item.number, item.renewals) =
                item.channel.with_open(|open| Ok((set.number_of(open.socket.descriptor()), open.renewals)))?;
        }
        let mut joint = vec![Events::empty(); self.items.len()];
        self.items.iter().for_each(|item| joint[item.number] |= item.interest);
        self.items.iter_mut().for_each(|item| item.joint_interest = joint[item.number]);
        Ok(set)
    }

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
        if self.has_idle_costly_item && self.set.is_none() {
            self.set = Some(self.take_set()?);
        }
        let has_use = std::mem::take(&mut self.has_idle_costly_item);
        let raised = self.set.as_mut().filter(|_| has_use).map_or(Ok(&[][..]), PollSet::raised)?;
        let mut any = false;
        for item in &mut self.items {
            let ready = item.channel.with_open(|open| match item.is_costly && item.is_known_idle(open, raised) {
                true => Ok(open.held_events()),
                false => Ok(open.socket.ready(item.interest)? | open.held_events()),
            })?;
            item.ready = ready & item.interest;
            any |= !item.ready.is_empty();
            self.has_idle_costly_item |= item.is_costly && item.ready.is_empty();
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
        let (are_dry, is_endless) = (self.look_for_ends()?, until == Deadline::Never);
        let (visits, until) = wait::expect_visits(until);
        let set = self.take_set()?;
        let set = self.set.insert(set);
        let raised = set.raised()?;
        for item in &self.items {
            visits.iter().for_each(|latch| item.channel.open.wake_for_visits(latch));
            let (is_idle, renewals) = item.channel.with_open(|open| {
                let is_idle =
                    item.is_known_idle(open, raised) || open.socket.arm(item.joint_interest, false)?.is_empty();
                Ok((is_idle, open.renewals))
            })?;
            if renewals != item.renewals {
                self.set = None;
                return Ok(());
            }
            if !is_idle {
                return Ok(());
            }
        }
        // SAFETY: they are those of the present sockets, and no other thread may close a channel during the wait.
        let mut descriptors = unsafe { set.to_sleep_on() };
        descriptors.extend(visits.iter().map(|latch| latch.poll_fd()));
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

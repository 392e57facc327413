//! The names that one channel has bound or follows, and how long each step waits for the directory.

use std::sync::Arc;
use std::time::Duration;

use super::orders::{Answer, Desk, Order, Ticket, Wish};
use super::{Holder, Location};
use crate::error::{ErrorKind, Result, bail, error};
use crate::os::fork::Lineage;
use crate::os::{self, Deadline, Latch};
use crate::transport::{Address, DirectoryOptions, Name, Patience, is_wildcard, outward_ip, own_ip};

/// After this, connecting goes on without having heard whether the name is known.
const LOOK_UP_WAIT: Duration = Duration::from_secs(2);
/// After this, a closed channel's name is left to the thread, or else to its lease.
const RELEASE_WAIT: Duration = Duration::from_millis(250);

/// The channel for which a name is bound or followed.
pub struct User<'a> {
    pub options: &'a DirectoryOptions,
    pub label: &'a str,
    pub interrupt: &'a Latch,
}

/// Dropping it gives up all its names.
#[derive(Default)]
pub struct Names(Vec<Use>);

struct Use {
    desk: Arc<Desk>,
    name: Name,
    ticket: Ticket,
    is_bound: bool,
    lineage: Lineage,
}

impl Names {
    /// Keeps the name pointing at its device.
    pub fn follow(&mut self, name: &Name, user: &User<'_>) -> Result<()> {
        let (usage, answer) = (Use::new(name, user, false)?, Answer::new()?);
        usage.order(Wish::Follow(answer.clone()))?;
        usage.wait_briefly(&answer, LOOK_UP_WAIT, Some(user.interrupt))?;
        self.0.push(usage);
        Ok(())
    }

    /// Claims the name, has `bind` bind an address for it, and registers the address that this returns.
    pub fn bind(&mut self, name: &Name, user: &User<'_>, bind: impl FnOnce(Address) -> Result<Address>) -> Result<()> {
        let usage = Use::new(name, user, true)?;
        let own_host = || Ok(own_ip(user.options.interface.as_deref())?.unwrap_or_else(outward_ip).to_string());
        let wanted = match usage.claim(user)? {
            Some(fixed) => fixed.resolve()?,
            None => Address::Tcp { host: own_host()?, port: 0 },
        };
        let reachable = match bind(wanted).map_err(|cause| cause.at(format_args!("name://{name}")))? {
            Address::Tcp { host, port } if is_wildcard(&host) => Address::Tcp { host: own_host()?, port },
            bound => bound,
        };
        let answer = Answer::new()?;
        usage.order(Wish::Publish(reachable, answer.clone()))?;
        usage.wait_briefly(&answer, LOOK_UP_WAIT, Some(user.interrupt))?;
        self.0.push(usage);
        Ok(())
    }

    /// Gives up one name.
    pub fn forget(&mut self, name: &Name) {
        self.0.retain(|it| it.name != *name);
    }
}

impl Use {
    fn new(name: &Name, user: &User<'_>, is_bound: bool) -> Result<Self> {
        let desk = Desk::of(Location::choose(user.options.location.as_deref())?)?;
        Ok(Self { desk, name: name.clone(), ticket: os::random(), is_bound, lineage: Lineage::current() })
    }

    fn order(&self, wish: Wish) -> Result<()> {
        self.desk.place(Order { name: self.name.clone(), ticket: self.ticket, wish })
    }

    /// Only the directory knows the fixed address, and whether the name is free. So this waits for it.
    fn claim(&self, user: &User<'_>) -> Result<Option<Address>> {
        let (answer, timeout) = (Answer::new()?, user.options.timeout);
        self.order(Wish::Claim(Holder::here(&self.name, user.label), answer.clone()))?;
        let deadline = Deadline::after(timeout.max(LOOK_UP_WAIT));
        match answer.wait(&Patience { deadline, interrupt: Some(user.interrupt) }) {
            Err(cause) if cause.kind() == ErrorKind::Timeout => {
                let (name, seconds, location) = (&self.name, timeout.as_secs(), &self.desk.location);
                let cause = self.desk.trouble().unwrap_or_else(|| error!(System, "{location} has not granted it"));
                bail!(System, "cannot bind name://{name} within --init-timeout {seconds}: {cause}")
            }
            outcome => outcome,
        }
    }

    /// Does not wait for a directory that is out of reach, so that the waits of many channels do not add up.
    fn wait_briefly(&self, answer: &Answer<()>, most: Duration, interrupt: Option<&Latch>) -> Result<()> {
        let deadline = if self.desk.is_worth_waiting_for() { Deadline::after(most) } else { Deadline::Now };
        let outcome = answer.wait_briefly(deadline, interrupt);
        if deadline.has_passed() {
            self.desk.note_silence();
        }
        outcome
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        if self.lineage.is_inherited() {
            return;
        }
        // With no descriptor left for an answer, the name is still given up.
        let answer = Answer::new().ok().filter(|_| self.is_bound);
        if let (Ok(()), Some(answer)) = (self.order(Wish::End(answer.clone())), answer) {
            let _ = self.wait_briefly(&answer, RELEASE_WAIT, None);
        }
    }
}

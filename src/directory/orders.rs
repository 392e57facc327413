//! How channels talk to the thread that keeps their names. No lock here is held across a call to the store.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::keeper::Keeper;
use super::{Holder, Location};
use crate::error::{Error, ErrorKind, Result};
use crate::os::fork::PerProcess;
use crate::os::{self, Deadline, Latch, lock};
use crate::transport::{Address, Name, Patience};

/// Tells one use of a name from the others in the process.
pub type Ticket = u64;

pub enum Wish {
    /// Keep the name pointing at its target. The answer says whether the name may be used.
    Follow(Arc<Answer<()>>),
    /// Become the name's holder. The answer is its fixed address.
    Claim(Holder, Arc<Answer<Option<Address>>>),
    /// Tell where the claimed name was bound.
    Publish(Address, Arc<Answer<()>>),
    End(Option<Arc<Answer<()>>>),
}

pub struct Order {
    pub name: Name,
    pub ticket: Ticket,
    pub wish: Wish,
}

/// One for each directory that the process has used. Its thread runs while any name is in use.
pub struct Desk {
    pub location: Location,
    pub wake: Arc<Latch>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    orders: Vec<Order>,
    is_kept: bool,
    /// Why the directory is out of reach, while it is.
    trouble: Option<Error>,
    /// A channel has waited in vain, and the keeper has not been heard of since.
    is_silent: bool,
}

impl Desk {
    pub fn of(location: Location) -> Result<Arc<Self>> {
        static DESKS: PerProcess<Mutex<HashMap<Location, Arc<Desk>>>> = PerProcess::new();
        let mut desks = lock(DESKS.get());
        if let Some(desk) = desks.get(&location) {
            return Ok(desk.clone());
        }
        let desk = Self { location: location.clone(), wake: Arc::new(Latch::new()?), state: Mutex::default() };
        Ok(desks.entry(location).or_insert(Arc::new(desk)).clone())
    }

    pub fn place(self: &Arc<Self>, order: Order) -> Result<()> {
        let mut state = lock(&self.state);
        if !state.is_kept {
            let keeper = Keeper::new(self.clone());
            // Never joined: it may hang on the directory, and holds nothing that a channel needs back.
            os::spawn("fmq-directory", move || keeper.run())?;
            *state = State { is_kept: true, ..State::default() };
        }
        state.orders.push(order);
        self.wake.raise();
        Ok(())
    }

    /// `None` tells an idle keeper to end.
    pub fn take_orders(&self, is_idle: bool) -> Option<Vec<Order>> {
        let mut state = lock(&self.state);
        self.wake.lower();
        state.is_silent = false;
        state.is_kept = !(is_idle && state.orders.is_empty());
        state.is_kept.then(|| std::mem::take(&mut state.orders))
    }

    pub fn trouble(&self) -> Option<Error> {
        lock(&self.state).trouble.clone()
    }

    pub fn note_silence(&self) {
        lock(&self.state).is_silent = true;
    }

    /// A refusal is an answer too.
    pub fn is_worth_waiting_for(&self) -> bool {
        let state = lock(&self.state);
        !state.is_silent && state.trouble.as_ref().is_none_or(|cause| cause.kind() == ErrorKind::Config)
    }

    /// Returns the trouble so far.
    pub fn set_trouble(&self, trouble: Option<Error>) -> Option<Error> {
        std::mem::replace(&mut lock(&self.state).trouble, trouble)
    }
}

/// Only the first that is given counts.
pub struct Answer<T> {
    value: OnceLock<Result<T>>,
    given: Latch,
}

impl<T: Clone> Answer<T> {
    pub fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self { value: OnceLock::new(), given: Latch::new()? }))
    }

    /// Returns an error that comes too late for the caller, who waits no longer.
    pub fn give(&self, value: Result<T>) -> Option<Error> {
        let late = self.value.set(value).err();
        self.given.raise();
        late?.err()
    }

    /// Ends with `ErrorKind::Timeout` or `ErrorKind::Interrupted` if there is none in time.
    pub fn wait(&self, patience: &Patience<'_>) -> Result<T> {
        loop {
            if let Some(value) = self.value.get() {
                return value.clone();
            }
            patience.check()?;
            let mut latches: Vec<_> = patience.interrupt.into_iter().chain([&self.given]).map(Latch::poll_fd).collect();
            os::poll(&mut latches, patience.deadline)?;
        }
    }
}

impl Answer<()> {
    /// Takes silence for consent.
    pub fn wait_briefly(&self, deadline: Deadline, interrupt: Option<&Latch>) -> Result<()> {
        // What ended the wait does not matter, and an answer stays for the next line.
        let _ = self.wait(&Patience { deadline, interrupt });
        self.value.get_or_init(|| Ok(())).clone()
    }
}

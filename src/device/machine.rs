//! The state machine. Any thread asks for a transition, and the one thread in [`Machine::run`] enters the states.
//!
//! At most one transition is pending, and only `ERROR FOUND` overrides it. Subscribers run with no lock held, and all
//! have heard of a transition before its state is entered.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, mpsc};

use crossbeam_utils::CachePadded;

use super::{State, Transition};
use crate::error::{Error, Result, bail, error};
use crate::logging::log;
use crate::os::fork::Lineage;
use crate::os::{Deadline, lock};
use crate::subscribers::Subscribers;

/// A failure leads to `ERROR`.
pub type StateSubscriber = dyn Fn(State) -> Result<()> + Send + Sync;
pub type TransitionSubscriber = dyn Fn(Transition) + Send + Sync;

/// Which waiting transfers are to end.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Interrupt {
    #[default]
    None,
    Input,
    All,
}

pub struct Machine {
    /// Read for each message, so it has a cache line of its own.
    must_yield: CachePadded<AtomicBool>,
    progress: Mutex<Progress>,
    changed: Condvar,
    /// Follows `Progress::interrupt`, under the lock.
    interrupt: Box<dyn Fn(Interrupt) + Send + Sync>,
    state_subscribers: Subscribers<StateSubscriber>,
    transition_subscribers: Subscribers<TransitionSubscriber>,
    lineage: Lineage,
}

pub struct Progress {
    pub state: State,
    /// Where the pending transition leads.
    pub next: Option<State>,
    /// The log and the subscribers have yet to hear of `state`.
    pub is_entering: bool,
    /// The program is about to end, so no state's work may wait.
    is_leaving: bool,
    /// The pending `STOP` lets sends and allocations go on.
    is_gentle: bool,
    has_started: bool,
    /// Transitions whose subscribers are being called.
    announcing: usize,
    /// States that were entered, for [`Machine::next_entered`].
    entered: VecDeque<State>,
}

impl Progress {
    pub fn must_yield(&self) -> bool {
        self.next.is_some() || self.is_leaving || self.state == State::Error
    }

    /// On the way up, a transfer that another thread of the host waits in goes on.
    fn interrupt(&self) -> Interrupt {
        use State::*;
        let goes_down =
            self.state == Running || matches!(self.next, Some(ResettingTask | ResettingDevice | Exiting | Error));
        if self.is_gentle && self.next == Some(Ready) && !self.is_leaving {
            Interrupt::Input
        } else if self.must_yield() && (goes_down || self.is_leaving || self.state == Error) {
            Interrupt::All
        } else {
            Interrupt::None
        }
    }
}

impl Machine {
    /// `interrupt` hears, after each change, which waiting transfers are to end. It must not call the machine.
    pub fn new(interrupt: impl Fn(Interrupt) + Send + Sync + 'static) -> Self {
        Self {
            must_yield: CachePadded::default(),
            progress: Mutex::new(Progress {
                state: State::Idle,
                next: None,
                is_entering: false,
                is_leaving: false,
                is_gentle: false,
                has_started: false,
                announcing: 0,
                entered: VecDeque::new(),
            }),
            changed: Condvar::new(),
            interrupt: Box::new(interrupt),
            state_subscribers: Subscribers::default(),
            transition_subscribers: Subscribers::default(),
            lineage: Lineage::current(),
        }
    }

    pub fn state(&self) -> State {
        lock(&self.progress).state
    }

    /// The state, and where the pending transition leads.
    pub fn position(&self) -> (State, Option<State>) {
        let progress = lock(&self.progress);
        (progress.state, progress.next)
    }

    /// Whether the current state's work should end: a transition is pending, or the program is leaving.
    #[inline(always)]
    pub fn must_yield(&self) -> bool {
        self.must_yield.load(Ordering::Acquire)
    }

    pub fn state_subscribers(&self) -> &Subscribers<StateSubscriber> {
        &self.state_subscribers
    }

    pub fn transition_subscribers(&self) -> &Subscribers<TransitionSubscriber> {
        &self.transition_subscribers
    }

    pub fn request(&self, transition: Transition) -> Result<()> {
        self.lineage.check()?;
        let progress = lock(&self.progress);
        let state = progress.state;
        if let Some(next) = progress.next.filter(|_| transition != Transition::ErrorFound) {
            bail!(State, "transition {transition} is refused: the change from {state} to {next} is under way");
        }
        let next = state.after(transition);
        let next = next.ok_or_else(|| error!(State, "transition {transition} is not possible in state {state}"))?;
        self.begin(progress, transition, next);
        Ok(())
    }

    /// Asks for the transition that `choose` picks for the current state, unless one is pending. Says whether it did.
    pub fn advance(&self, choose: impl FnOnce(State) -> Option<Transition>) -> bool {
        let progress = lock(&self.progress);
        let transition = choose(progress.state).filter(|_| progress.next.is_none());
        let step = transition.and_then(|transition| Some((transition, progress.state.after(transition)?)));
        step.map(|(transition, next)| self.begin(progress, transition, next)).is_some()
    }

    /// Asks for a `STOP` that ends only the waits for input, unless a transition is pending. Says whether it did.
    pub fn stop_gently(&self) -> bool {
        let mut progress = lock(&self.progress);
        let may_stop = progress.state == State::Running && progress.next.is_none();
        if may_stop {
            progress.is_gentle = true;
            self.begin(progress, Transition::Stop, State::Ready);
        }
        may_stop
    }

    fn begin(&self, mut progress: MutexGuard<'_, Progress>, transition: Transition, next: State) {
        progress.next = Some(next);
        progress.announcing += 1;
        self.publish(progress);
        self.transition_subscribers.for_each(|subscriber| subscriber(transition));
        let mut progress = lock(&self.progress);
        progress.announcing -= 1;
        // Under the lock: once the last state is entered, its thread may free the machine.
        self.changed.notify_all();
    }

    /// From now on every wait ends at once, even in a state that no controller can leave, such as `CONNECTING`.
    pub fn leave(&self) {
        let mut progress = lock(&self.progress);
        progress.is_leaving = true;
        self.publish(progress);
    }

    pub fn is_leaving(&self) -> bool {
        lock(&self.progress).is_leaving
    }

    fn publish(&self, progress: MutexGuard<'_, Progress>) {
        // In this order, so that whoever is interrupted finds the reason.
        self.must_yield.store(progress.must_yield(), Ordering::Release);
        (self.interrupt)(progress.interrupt());
        self.changed.notify_all();
    }

    /// Enters each state as it is asked for, until `EXITING` or `ERROR`.
    ///
    /// For each, it calls `prepare`, the subscribers and `handle`. The first failure leads to `ERROR` and is returned.
    pub fn run(&self, prepare: &dyn Fn(State) -> Result<()>, handle: &dyn Fn(State) -> Result<()>) -> Result<()> {
        self.lineage.check()?;
        if std::mem::replace(&mut lock(&self.progress).has_started, true) {
            bail!(State, "the state machine was started before; it runs once, on one thread");
        }
        log!(State, "Starting FairMQ state machine --> IDLE");
        let mut outcome = self.announce(State::Idle);
        let mut state = State::Idle;
        while !state.is_final() {
            if outcome.is_err() && lock(&self.progress).next != Some(State::Error) {
                self.request(Transition::ErrorFound)?;
            }
            state = self.enter_next();
            let announced = prepare(state).and(self.announce(state));
            self.finish_entering();
            outcome = outcome.and(announced.and_then(|()| handle(state)));
        }
        log!(State, "Exiting FairMQ state machine");
        if outcome.is_ok() && state == State::Error {
            bail!(State, "the device was sent to state ERROR");
        }
        outcome
    }

    fn enter_next(&self) -> State {
        let mut progress = self.wait(Deadline::Never, |progress| progress.next.is_some() && progress.announcing == 0);
        let left = progress.state;
        let entered = progress.next.take().unwrap_or(left);
        (progress.state, progress.is_entering, progress.is_gentle) = (entered, true, false);
        self.publish(progress);
        log!(State, "{left} ---> {entered}");
        entered
    }

    fn finish_entering(&self) {
        let progress = &mut *lock(&self.progress);
        progress.is_entering = false;
        progress.entered.push_back(progress.state);
        self.changed.notify_all();
    }

    /// Every subscriber hears of the state, even after one has failed.
    fn announce(&self, state: State) -> Result<()> {
        let mut failure = None;
        self.state_subscribers.for_each(|subscriber| failure = failure.take().or(subscriber(state).err()));
        failure.map_or(Ok(()), Err)
    }

    /// Sleeps until `condition` holds, and says whether it does. It runs under the lock, after each change or wake.
    pub fn wait_until(&self, deadline: Deadline, condition: impl Fn(&Progress) -> bool) -> bool {
        condition(&self.wait(deadline, &condition))
    }

    /// Makes waiters look at their conditions again.
    pub fn wake(&self) {
        let _progress = lock(&self.progress);
        self.changed.notify_all();
    }

    /// Takes the oldest state from the queue of those that were entered, so that a controller misses none.
    pub fn next_entered(&self, deadline: Deadline) -> Result<State> {
        let is_over = |progress: &Progress| progress.state.is_final() && !progress.is_entering;
        let mut progress = self.wait(deadline, |progress| !progress.entered.is_empty() || is_over(progress));
        match progress.entered.pop_front() {
            Some(state) => Ok(state),
            None if is_over(&progress) => Ok(progress.state),
            None => Err(Error::TIMEOUT),
        }
    }

    /// Takes states from that queue up to `wanted`.
    pub fn wait_for_state(&self, wanted: State, deadline: Deadline) -> Result<()> {
        loop {
            match self.next_entered(deadline)? {
                state if state == wanted => return Ok(()),
                state if state.is_final() => bail!(State, "the device ended in {state} before it reached {wanted}"),
                _ => {}
            }
        }
    }

    /// Asks for each transition on the way to `wanted`, until that is entered. It leaves the queue of states alone.
    pub fn move_to(&self, wanted: State) -> Result<()> {
        self.lineage.check()?;
        if wanted != State::Exiting && !(State::Idle as u32..=State::Running as u32).contains(&(wanted as u32)) {
            bail!(Invalid, "cannot move to {wanted}; choose EXITING, or a state from IDLE to RUNNING");
        }
        let (name, (tell, entered)) = (format!("fmq.move.{:?}", std::thread::current().id()), mpsc::channel());
        self.state_subscribers.add(&name, Box::new(move |state| tell.send(state).or(Ok(()))));
        let last = std::iter::once(self.state()).chain(&entered).find(|&state| {
            let is_last = state == wanted || state.is_final();
            self.advance(|now| now.toward(wanted).filter(|_| now == state && !is_last));
            is_last
        });
        self.state_subscribers.remove(&name);
        match last.unwrap_or(State::Undefined) {
            state if state == wanted => Ok(()),
            state => bail!(State, "the device ended in {state} before it reached {wanted}"),
        }
    }

    fn wait(&self, deadline: Deadline, condition: impl Fn(&Progress) -> bool) -> MutexGuard<'_, Progress> {
        let (progress, go_on) = (lock(&self.progress), |progress: &mut Progress| !condition(progress));
        match deadline.remaining() {
            Some(left) => {
                self.changed.wait_timeout_while(progress, left, go_on).unwrap_or_else(PoisonError::into_inner).0
            }
            None => self.changed.wait_while(progress, go_on).unwrap_or_else(PoisonError::into_inner),
        }
    }
}

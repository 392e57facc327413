//! Devices: a state machine that opens channels from properties, and calls the host at each stage.
//!
//! The order of states and callbacks is FairMQ's. All but [`Stage::LogRates`] run on the thread that is in
//! [`Device::run`].

mod attach;
mod channels;
mod control;
mod controller;
mod inputs;
mod keyboard;
mod machine;
mod program;
mod rate;
pub mod remote;
mod signals;
mod states;
#[cfg(test)]
mod tests;
mod transports;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;

pub use channels::Expected;
pub use control::Control;
pub use controller::Controller;
pub use inputs::{BURST, DataHandler};
pub use keyboard::Terminal;
pub use machine::{Machine, Progress};
pub use program::Program;
pub use rate::RateLimiter;
pub use signals::Signals;
pub use states::{State, Transition};

use self::channels::Channels;
use self::inputs::Inputs;
use self::rate::RateLog;
use self::transports::Transports;
use crate::channel::Channel;
use crate::config::{self, Config, Value};
use crate::error::{ErrorKind, Result, bail};
use crate::logging::log;
use crate::os::{Deadline, lock};
use crate::text::named_enum;
use crate::transport::{Transport, TransportKind};

named_enum! {
    pub enum Stage as "stage" {
        Init = "init",
        ChannelsCreated = "channels-created",
        Bind = "bind",
        Connect = "connect",
        InitTask = "init-task",
        PreRun = "pre-run",
        ConditionalRun = "conditional-run",
        Run = "run",
        PostRun = "post-run",
        ResetTask = "reset-task",
        Reset = "reset",
        LogRates = "log-rates",
    }
}

/// Whether a loop goes on after a callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Done,
}

pub type StageHandler = Arc<dyn Fn() -> Result<Flow> + Send + Sync>;

pub struct Device {
    machine: Arc<Machine>,
    config: Mutex<Arc<Config>>,
    transports: Arc<Transports>,
    channels: Channels,
    stages: Mutex<HashMap<Stage, StageHandler>>,
    inputs: Inputs,
    control: Control,
    program: Mutex<Program>,
    /// The program is ending after a run that ended by itself, so the reset waits until slow peers have taken its data.
    has_finished: AtomicBool,
    addresses_are_published: AtomicBool,
    /// The `STOP` after a run that ends by itself lets `PostRun` wait for slow peers.
    ends_gently: AtomicBool,
    /// The last run was stopped from outside, and could go on.
    is_paused: AtomicBool,
    /// The host is inside `Run`, whose turns cannot be seen.
    is_in_own_loop: AtomicBool,
    /// The calls of `ConditionalRun` that have returned.
    turns: CachePadded<AtomicU64>,
    figures: Mutex<BTreeMap<String, Arc<AtomicU64>>>,
}

impl Device {
    pub fn new() -> Arc<Self> {
        let transports = Arc::new(Transports::new());
        let interrupted = transports.clone();
        Arc::new(Self {
            machine: Arc::new(Machine::new(move |which| interrupted.set_interrupt(which))),
            config: Mutex::default(),
            transports,
            channels: Channels::default(),
            stages: Mutex::default(),
            inputs: Inputs::default(),
            control: Control::default(),
            program: Mutex::default(),
            has_finished: AtomicBool::new(false),
            addresses_are_published: AtomicBool::new(false),
            ends_gently: AtomicBool::new(false),
            is_paused: AtomicBool::new(false),
            is_in_own_loop: AtomicBool::new(false),
            turns: CachePadded::default(),
            figures: Mutex::default(),
        })
    }

    #[inline(always)]
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    pub fn config(&self) -> Arc<Config> {
        lock(&self.config).clone()
    }

    pub fn set_config(&self, config: Arc<Config>) {
        let replaced = std::mem::replace(&mut *lock(&self.config), config);
        drop(replaced);
    }

    /// Says that something passes bound addresses on to the peers, so that a busy port may move.
    pub fn set_addresses_published(&self, published: bool) {
        self.addresses_are_published.store(published, Ordering::Relaxed);
    }

    /// A number of the device's own, which `fmq status`, `top` and `metrics` show. See [`remote::Figures`].
    pub fn figure(&self, name: &str) -> Arc<AtomicU64> {
        lock(&self.figures).entry(name.into()).or_default().clone()
    }

    pub fn set_stage(&self, stage: Stage, handler: Option<StageHandler>) {
        match handler {
            Some(handler) => lock(&self.stages).insert(stage, handler),
            None => lock(&self.stages).remove(&stage),
        };
    }

    /// It counts from the next run on.
    pub fn set_data_handler(&self, channel: &str, handler: Option<DataHandler>) {
        self.inputs.set(channel, handler);
    }

    /// The sub-channels of a channel, or none. After a reset they are closed, and stay in memory.
    #[inline]
    pub fn sub_channels(&self, name: &[u8]) -> &[Arc<Channel>] {
        self.channels.table().find(name)
    }

    pub fn channel(&self, name: &str, index: usize) -> Result<&Arc<Channel>> {
        self.channels.table().get(name, index)
    }

    /// Opens the transport if need be. `None` stands for the property `transport`.
    pub fn transport(&self, kind: Option<TransportKind>) -> Result<Arc<Transport>> {
        let config = self.config();
        self.transports.get(kind.map_or_else(|| default_transport(&config), Ok)?, &config)
    }

    /// Runs the state machine on this thread, until `EXITING` or `ERROR`.
    pub fn run(&self) -> Result<()> {
        self.machine.run(&|_| Ok(()), &|state| self.handle(state))
    }

    /// Makes the work of every state end at once, and closing wait no longer than the linger.
    fn leave(&self) {
        self.transports.leave();
        self.machine.leave();
    }

    fn handle(&self, state: State) -> Result<()> {
        match state {
            State::InitializingDevice => self.forgive_interrupt(self.initialize())?,
            State::Binding => {
                self.forgive_interrupt(attach::bind(self.channels.table(), &self.config()))?;
                self.call(Stage::Bind)?;
            }
            State::Connecting => {
                let connected = attach::connect(self.channels.table(), &self.config(), &self.machine);
                self.forgive_interrupt(connected.and_then(|()| self.call(Stage::Connect)))?;
            }
            State::InitializingTask => self.call(Stage::InitTask)?,
            State::Running => self.run_task()?,
            State::ResettingTask => {
                self.is_paused.store(false, Ordering::Relaxed);
                self.call(Stage::ResetTask)?;
            }
            State::ResettingDevice => {
                self.call(Stage::Reset)?;
                self.close();
            }
            _ => {}
        }
        self.machine.advance(|_| Some(Transition::Auto));
        Ok(())
    }

    fn initialize(&self) -> Result<()> {
        // Controllers may change properties until they ask for COMPLETE INIT.
        self.machine.wait_until(Deadline::Never, |progress| progress.next.is_some());
        if self.machine.wait_until(Deadline::after_ms(0), |progress| progress.next == Some(State::Error)) {
            return Ok(());
        }
        self.call(Stage::Init)?;
        let config = self.config();
        rate_limiter(&config)?;
        config::init_timeout(&config)?;
        let planned = channels::plan(&config, self.addresses_are_published.load(Ordering::Relaxed))?;
        self.transport(None)?;
        self.channels.open(planned, |kind| self.transport(kind))?;
        self.channels.table().check(&lock(&self.program).channels)?;
        self.inputs.resolve(self.channels.table())?;
        self.call(Stage::ChannelsCreated)
    }

    fn run_task(&self) -> Result<()> {
        log!(Info, "fair::mq::Device running...");
        self.has_finished.store(false, Ordering::Relaxed);
        self.is_paused.store(false, Ordering::Relaxed);
        let _rate_log = RateLog::start(self.channels.table(), &self.machine, self.handler(Stage::LogRates))?;
        self.call(Stage::PreRun)?;
        let inputs = self.inputs.resolve(self.channels.table())?;
        if inputs.is_empty() {
            self.forgive_interrupt(self.run_conditionally())?;
            self.is_in_own_loop.store(true, Ordering::Relaxed);
            self.call(Stage::Run)?;
            self.is_in_own_loop.store(false, Ordering::Relaxed);
        } else {
            self.forgive_interrupt(inputs::serve(inputs, &self.machine))?;
        }
        let has_ended_by_itself = match self.ends_gently.load(Ordering::Relaxed) {
            true => self.machine.stop_gently(),
            false => self.machine.advance(|_| Some(Transition::Stop)),
        };
        self.is_paused.store(!has_ended_by_itself, Ordering::Relaxed);
        self.call(Stage::PostRun)
    }

    fn run_conditionally(&self) -> Result<()> {
        let Some(step) = self.handler(Stage::ConditionalRun) else { return Ok(()) };
        let (step, machine, mut limiter) = (&*step, self.machine(), rate_limiter(&self.config())?);
        while !machine.must_yield() && step().map_err(|cause| cause.at(Stage::ConditionalRun))? == Flow::Continue {
            self.turns.store(self.turns.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
            if let Some(resume) = limiter.tick() {
                machine.wait_until(resume, Progress::must_yield);
            }
        }
        Ok(())
    }

    fn handler(&self, stage: Stage) -> Option<StageHandler> {
        lock(&self.stages).get(&stage).cloned()
    }

    fn call(&self, stage: Stage) -> Result<()> {
        let Some(handler) = self.handler(stage) else { return Ok(()) };
        let outcome = handler().map(drop).map_err(|cause| cause.at(stage));
        if stage != Stage::Run && outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Interrupted) {
            log!(Error, "{stage} was cut short: a state change ended its wait for a peer or for memory");
        }
        self.forgive_interrupt(outcome)
    }

    /// Work that a state change has interrupted has ended in the ordinary way.
    fn forgive_interrupt(&self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(cause) if cause.kind() == ErrorKind::Interrupted && self.machine.must_yield() => Ok(()),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {
                bail!(Callback, "the work of {} was interrupted, but no state change is pending", self.machine.state())
            }
            outcome => outcome,
        }
    }

    fn close(&self) {
        if !self.has_finished.swap(false, Ordering::Relaxed) {
            self.transports.hurry();
        }
        self.channels.close();
        self.transports.release();
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.close();
    }
}

fn default_transport(config: &Config) -> Result<TransportKind> {
    config.text("transport").map_or(Ok(TransportKind::Zeromq), |name| name.parse())
}

fn rate_limiter(config: &Config) -> Result<RateLimiter> {
    Ok(RateLimiter::new(config.read("rate", Value::to_float)?.unwrap_or(0.0)))
}

//! The built-in controller, as `--control` and `--catch-signals` choose it.
//!
//! It takes each step from a state subscription. Its threads only sleep on signals, on keys and on the
//! remote control. Under a supervisor it waits in `IDLE` and reads no keys, whatever `--control` says.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;

use crossbeam_utils::atomic::AtomicCell;

use super::remote::{self, Entry, Server};
use super::signals::Signals;
use super::{Device, State, Transition, keyboard};
use crate::error::Result;
use crate::logging::log;
use crate::os::fork::Lineage;
use crate::os::{self, Latch};
use crate::text::parse_choice;

/// FairMQ's name for it, which plugins see as the holder of control.
const NAME: &str = "control";
/// The number makes it the last subscriber, so the others hear of a state before it asks to leave that.
const SUBSCRIBER: &str = "9223372036854775807 fmq.control";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Static,
    Interactive,
    Gui,
    None,
}

const MODES: &[(&str, Mode)] = &[
    ("static", Mode::Static),
    ("dynamic", Mode::Interactive),
    ("external", Mode::Interactive),
    ("interactive", Mode::Interactive),
    ("gui", Mode::Gui),
    ("none", Mode::None),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Plan {
    Start,
    /// Keys, or other controllers, say what comes next.
    Attend,
    ExitAfterRun,
    ExitGently,
    ExitNow,
}

/// What the controller's threads and its subscription share.
pub struct Pilot {
    pub device: Arc<Device>,
    plan: AtomicCell<Plan>,
    after_start: Plan,
    /// Where the remote control wants the device. It goes before the plan, until the device runs.
    goal: AtomicCell<Option<State>>,
    /// The signal that has ended the device, until the supervisor has been told.
    pub signal: AtomicCell<Option<i32>>,
    /// Ends the threads.
    pub dismissed: Latch,
}

impl Pilot {
    pub fn has_control(&self) -> bool {
        self.device.control.holder().as_deref() == Some(NAME)
    }

    /// The other controller that has control, if one does.
    pub fn rival(&self) -> Option<String> {
        self.device.control.holder().filter(|holder| holder != NAME)
    }

    /// Takes the device to a state, and keeps it there. The error is the name of the controller that has control.
    pub fn head_for(&self, goal: State) -> Result<(), String> {
        self.device.control.take(NAME).map_err(|_| self.rival().unwrap_or_default())?;
        if goal == State::Error {
            // It fails only if the device has ended.
            let _ = self.device.machine.request(Transition::ErrorFound);
        } else {
            self.goal.store(Some(goal));
            self.step();
        }
        Ok(())
    }

    pub fn forget_goal(&self) {
        self.goal.store(None);
    }

    pub fn is_starting(&self) -> bool {
        self.plan.load() == Plan::Start
    }

    pub fn is_attending(&self) -> bool {
        self.plan.load() == Plan::Attend && !self.dismissed.is_raised()
    }

    /// From now on it acts as `static` does.
    pub fn stop_attending(&self) {
        if self.plan.compare_exchange(Plan::Attend, Plan::ExitAfterRun).is_ok() {
            self.step();
        }
    }

    /// Takes control from whoever has it, and ends the device by the shortest way.
    pub fn exit_now(&self) {
        self.plan.store(Plan::ExitNow);
        self.device.control.steal(NAME);
        self.device.leave();
        self.step();
    }

    /// Takes control from whoever has it, and ends the device with a `STOP` that cuts no send short.
    pub fn exit_gently(&self) {
        let machine = &self.device.machine;
        let state = machine.state();
        let may_wait_long = [State::Connecting, State::InitializingTask, State::InitializingDevice].contains(&state);
        if may_wait_long || machine.is_leaving() {
            return self.exit_now();
        }
        self.forget_goal();
        self.plan.store(Plan::ExitGently);
        self.device.control.steal(NAME);
        self.step();
    }

    fn notice(&self, state: State) {
        if state == State::Running && self.plan.compare_exchange(Plan::Start, self.after_start).is_ok() {
            self.device.machine.wake();
        }
        self.step();
    }

    fn step(&self) {
        if self.device.machine.state().is_final() {
            self.device.control.release(NAME);
        } else if self.has_control() {
            self.device.machine.advance(|state| self.choose(state));
            if self.plan.load() == Plan::ExitGently {
                self.device.machine.stop_gently();
            }
        }
    }

    /// It runs under the machine's lock, so a goal of `RUNNING` is gone before that run can end.
    fn choose(&self, state: State) -> Option<Transition> {
        if state == State::Running {
            let _ = self.goal.compare_exchange(Some(state), None);
        }
        match (self.plan.load(), self.goal.load()) {
            (Plan::ExitNow, _) => state.toward_exit(),
            (_, Some(goal)) => state.toward(goal).filter(|_| state != goal),
            (Plan::Start, _) => state.toward_running().filter(|_| state != State::Running),
            (Plan::Attend, _) => Some(Transition::CompleteInit),
            _ if state == State::Running => None,
            _ => {
                self.device.has_finished.fetch_or(state == State::Ready, Ordering::Relaxed);
                state.toward_exit()
            }
        }
    }
}

/// It works until it is dropped, which also restores the terminal and the signal handlers.
pub struct Controller {
    pilot: Arc<Pilot>,
    threads: Vec<JoinHandle<()>>,
    lineage: Lineage,
}

impl Controller {
    /// If another controller has control, this one only handles signals.
    pub fn start(device: &Arc<Device>) -> Result<Self> {
        // Instant before the first thread starts. A transport that needs it reports a failure.
        let _ = os::barrier::register();
        let config = device.config();
        let catches_signals = config.read("catch-signals", |it| it.to_whole(i32::MIN..=i32::MAX))?.unwrap_or(1) > 0;
        let dismissed = Latch::new()?;
        let mode = match parse_choice("control mode", config.text("control").as_deref().unwrap_or("dynamic"), MODES) {
            Ok(Mode::None) => Mode::None,
            _ if device.control.take(NAME).is_err() => Mode::None,
            Ok(mode) => mode,
            Err(cause) => {
                log!(Error, "{cause}; going on with static");
                Mode::Static
            }
        };
        let supervisor = Entry::of_supervisor();
        let is_supervised = supervisor.is_some();
        device.ends_gently.store(is_supervised, Ordering::Relaxed);
        let plan = AtomicCell::new(if mode == Mode::None && !is_supervised { Plan::Attend } else { Plan::Start });
        let after_start = if mode == Mode::Static || is_supervised { Plan::ExitAfterRun } else { Plan::Attend };
        let goal = AtomicCell::new(is_supervised.then_some(State::Idle));
        let pilot = Arc::new(Pilot {
            device: device.clone(),
            plan,
            after_start,
            goal,
            signal: AtomicCell::new(None),
            dismissed,
        });
        let mut controller = Self { pilot: pilot.clone(), threads: Vec::new(), lineage: Lineage::current() };

        let subscriber = pilot.clone();
        let notice = move |state| {
            subscriber.notice(state);
            Ok(())
        };
        device.machine.state_subscribers().add(SUBSCRIBER, Box::new(notice));
        if catches_signals {
            let signals = Signals::catch()?;
            controller.spawn("fmq-signals", move |pilot| watch_signals(pilot, &signals))?;
        }
        if mode == Mode::Interactive && !is_supervised {
            controller.spawn("fmq-keys", keyboard::serve)?;
        }
        match Server::open(&pilot, supervisor).and_then(|server| controller.spawn("fmq-remote", |_| server.serve())) {
            Err(cause) if !is_supervised => log!(Warn, "the device runs with no remote control: {cause}"),
            started => started?,
        }
        pilot.step();
        Ok(controller)
    }

    fn spawn(&mut self, name: &str, work: impl FnOnce(&Pilot) + Send + 'static) -> Result<()> {
        let pilot = self.pilot.clone();
        self.threads.push(os::spawn(name, move || work(&pilot))?);
        Ok(())
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut self.threads);
        if self.lineage.is_inherited() {
            return std::mem::forget(threads);
        }
        let device = &self.pilot.device;
        self.pilot.dismissed.raise();
        device.machine.wake();
        threads.into_iter().for_each(os::join);
        device.machine.state_subscribers().remove(SUBSCRIBER);
        device.machine.state_subscribers().remove(remote::SUBSCRIBER);
        device.control.release(NAME);
    }
}

fn watch_signals(pilot: &Pilot, signals: &Signals) {
    if let Some(signal) = signals.wait(&pilot.dismissed) {
        log!(Info, "Received device shutdown request (signal {signal}).");
        log!(Info, "Shutting down. Press Ctrl-C again to end at once.");
        pilot.signal.store(Some(signal));
        pilot.exit_now();
        // The handlers stay in place until then.
        let _ = pilot.dismissed.wait(os::Deadline::Never);
    }
}

//! Ending a device with no loss, though its loop would never end by itself.
//!
//! The run goes on until each input has run dry: it has no peer, it is empty, and the device has come back for more.
//! The device then holds no message, and gets a `STOP` that ends only its waits for input. Two kinds never come back:
//!
//! - A device that waits for ever on one dry input will not read the others. It is stopped once all else is quiet.
//! - One that does not ask for input is stopped once its inputs have no peer and are empty: at once if it never read
//!   them, else when `ConditionalRun` returns, or after [`UNASKED`] in `Run`, whose turns cannot be seen.
//!
//! Only a device whose supervisor has gone is ever given up on.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::thread::Pid;

use super::{Ending, server};
use crate::channel::{Channel, Method};
use crate::device::channels::Group;
use crate::device::controller::Pilot;
use crate::device::{Device, State};
use crate::logging::log;
use crate::os::Deadline;
use crate::transport::{SocketType, WindDown};

/// A channel that runs dry wakes the server at once. This is for the devices that do not come back.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// So long the other threads of a stranded device must have moved nothing.
const QUIET: Duration = Duration::from_millis(500);
const UNASKED: Duration = Duration::from_secs(5);

/// When a number last changed.
struct Change {
    value: u64,
    at: Instant,
}

impl Change {
    fn new() -> Self {
        Self { value: 0, at: Instant::now() }
    }

    /// For how long it has had this value. `is_busy` counts as a change.
    fn age(&mut self, value: u64, is_busy: bool) -> Duration {
        if is_busy || value != self.value {
            *self = Self { value, at: Instant::now() };
            return Duration::ZERO;
        }
        self.at.elapsed()
    }
}

pub struct Finish {
    waits_for: String,
    /// The device was paused when the finish began.
    may_resume: bool,
    /// Of all messages that were received or sent, and of those that the inputs have received.
    moved: Change,
    taken: Change,
    /// The turn of `ConditionalRun` in which `taken` last changed.
    taken_in_turn: u64,
    stopped: Option<Instant>,
    orphaned: Option<Instant>,
    given_up: Option<Instant>,
}

impl Finish {
    pub fn begin(pilot: &Pilot, wind_down: &WindDown) -> Self {
        pilot.device.ends_gently.store(true, Relaxed);
        wind_down.begin();
        let is_stopping = pilot.device.machine.position() == (State::Running, Some(State::Ready));
        Self {
            waits_for: "its inputs".into(),
            may_resume: is_stopping || pilot.device.is_paused.load(Relaxed),
            moved: Change::new(),
            taken: Change::new(),
            taken_in_turn: pilot.device.turns.load(Relaxed),
            stopped: None,
            orphaned: None,
            given_up: None,
        }
    }

    /// From now on the limits of [`Ending`] hold.
    pub fn set_limits(&mut self) {
        (self.orphaned, self.moved.at) = (Some(Instant::now()), Instant::now());
    }

    pub fn describe(&self) -> String {
        self.waits_for.clone()
    }

    /// Takes the next step, if one is due. Returns when to look again.
    pub fn advance(&mut self, pilot: &Pilot, ending: &Ending, run_thread: Option<Pid>) -> Deadline {
        let device = &pilot.device;
        let table = device.channels.table();
        let channels: Vec<_> = table.iter().map(|(group, index)| &group.channels[index]).collect();
        let inputs = table.iter().filter(|&(group, index)| is_input(ending, group, index));
        let inputs: Vec<_> = inputs.map(|(group, index)| &group.channels[index]).collect();
        let moved = channels.iter().map(|it| it.counters().received.messages() + it.counters().sent.messages()).sum();
        let state = device.machine.state();
        // Whoever waits for a peer leaves it to that peer to give up.
        let awaits_peer = |it: &&Arc<Channel>| {
            (it.waits().input.is_running() || it.waits().output.is_running()) && it.peer_count() > 0
        };
        let is_sending = moved != self.moved.value;
        let quiet = self.moved.age(moved, state == State::ResettingDevice || channels.iter().any(awaits_peer));

        if self.stopped.is_some() {
            let blocked = channels.iter().find(|it| it.waits().output.is_running());
            self.waits_for = match (state, blocked) {
                (_, Some(channel)) => format!("room in {}", channel.name()),
                (State::ResettingDevice, _) => "its peers to take what is queued".into(),
                _ => format!("its own code to leave {state}"),
            };
        } else if self.is_due(pilot, &channels, &inputs, run_thread.filter(|_| quiet >= QUIET)) {
            (self.stopped, self.waits_for) = (Some(Instant::now()), "its run to end".into());
            pilot.exit_gently();
        }
        self.keep_limits(pilot, ending, quiet, is_sending);
        Deadline::after(LOOK_INTERVAL)
    }

    fn is_due(&mut self, pilot: &Pilot, all: &[&Arc<Channel>], inputs: &[&Arc<Channel>], quiet: Option<Pid>) -> bool {
        let device = &pilot.device;
        let (state, next) = device.machine.position();
        if state != State::Running || next.is_some() {
            // What was queued for a device while it was paused is not to be lost either.
            let may_resume = !inputs.is_empty() && self.may_resume && !device.machine.is_leaving();
            return match (state, next) {
                (State::Ready, None) if may_resume && device.is_paused.load(Relaxed) => {
                    self.may_resume = false;
                    pilot.head_for(State::Running).is_err()
                }
                (State::Running, _) | (_, Some(State::Running)) => false,
                _ => true,
            };
        }
        let open: Vec<_> = inputs.iter().copied().filter(|it| !it.has_run_dry()).collect();
        let Some(first) = open.first() else { return true };
        let fed = open.iter().find(|it| it.peer_count() > 0);
        self.waits_for = match fed {
            Some(channel) => format!("the peers of {} to leave", channel.name()),
            None => format!("its own code to read {} to the end", first.name()),
        };
        let is_stranded = quiet.is_some_and(|thread| all.iter().any(|it| it.waits().has_stranded(thread)));
        let is_blocked = all.iter().any(|it| it.waits().output.is_running());
        is_stranded | self.is_unasked(device, &open, fed.is_some(), is_blocked)
    }

    /// Whether the device has had its chance to ask for inputs that have nothing more to give.
    fn is_unasked(&mut self, device: &Device, open: &[&Arc<Channel>], is_fed: bool, is_blocked: bool) -> bool {
        let is_asking = open.iter().any(|it| it.waits().input.is_running());
        let are_dry = !is_fed && !is_asking && open.iter().all(|it| it.is_dry());
        let taken = open.iter().map(|it| it.counters().received.messages()).sum();
        let (is_in_own_loop, turn) = (device.is_in_own_loop.load(Relaxed), device.turns.load(Relaxed));
        let age = self.taken.age(taken, !are_dry || (is_in_own_loop && is_blocked));
        if age.is_zero() {
            self.taken_in_turn = turn;
            return false;
        }
        taken == 0 || turn > self.taken_in_turn || (is_in_own_loop && age >= UNASKED)
    }

    fn keep_limits(&mut self, pilot: &Pilot, ending: &Ending, quiet: Duration, is_sending: bool) {
        let Some(orphaned) = self.orphaned else { return };
        // The supervisor's descriptors close one by one.
        server::replace_broken_pipes();
        let patience = Duration::from_millis(ending.patience_ms);
        let is_over = |since: Option<Instant>| since.is_some_and(|since| since.elapsed() > patience);
        let ignores_stop = is_over(self.stopped) && is_sending && pilot.device.is_in_own_loop.load(Relaxed);
        let is_late = orphaned.elapsed() > Duration::from_millis(ending.limit_ms);
        if is_over(self.given_up) {
            log!(Error, "the device's own code does not return, so its process ends here");
            // SAFETY: it ends the process with no handlers, which could wait for the thread that hangs.
            unsafe { libc::_exit(libc::EXIT_FAILURE) };
        } else if self.given_up.is_none() && (quiet > patience || ignores_stop || is_late) {
            log!(Error, "the device has no supervisor, and gives up waiting for {}", self.waits_for);
            self.given_up = Some(Instant::now());
            pilot.exit_now();
        }
    }
}

/// Whether a finishing device waits for the peers of a sub-channel to leave.
pub fn is_input(ending: &Ending, group: &Group, index: usize) -> bool {
    let (channel, config) = (&group.channels[index], &group.configs[index]);
    let (received, sent) = (channel.counters().received.messages(), channel.counters().sent.messages());
    match (config.socket_type.filter(|it| it.can_receive()), &ending.inputs) {
        (None, _) => false,
        (_, Some(names)) => names.iter().any(|name| *name == group.name || name == channel.name()),
        (Some(SocketType::Req | SocketType::XPub), _) => false,
        // The two ends must not wait for each other.
        (Some(SocketType::Pair | SocketType::Dealer), _) if (received == 0) != (sent == 0) => sent == 0,
        (Some(SocketType::Pair | SocketType::Dealer), _) => config.method == Some(Method::Bind),
        _ => true,
    }
}

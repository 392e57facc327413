//! The device's end: one thread that sleeps until a client, a state or a finish needs it.
//!
//! No socket is ever waited for. A client is read from only while it takes its answers.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::stdio;
use rustix::thread::{Pid, gettid};

use super::finish::Finish;
use super::{
    Answer, Ending, Entry, Hello, Listener, Notice, Order, Request, Role, Run, VERSION, Wire, endpoints, report,
};
use crate::device::controller::Pilot;
use crate::device::{State, Transition};
use crate::error::{ErrorKind, Result, bail, error};
use crate::logging::log;
use crate::os::{self, Deadline, lock};
use crate::transport::WindDown;

/// The number puts it just before the controller, and after the host's subscribers.
pub const SUBSCRIBER: &str = "9223372036854775806 fmq.remote";
/// One more takes the place of the client that has been silent for longest.
const MOST_CLIENTS: usize = 16;
const LONGEST_ORDER: usize = 1 << 20;
/// So many orders of one client are served before the others get their turn.
const BURST: usize = 16;
/// A client that leaves so many bytes of states unread, or so many orders unanswered, is dropped.
const MOST_UNREAD: usize = 64 << 20;
const MOST_AWAITED: usize = 64;
/// How long a listener rests when the process has no descriptor to spare.
const REST_MS: i32 = 200;

/// What the thread that runs the device leaves for the server.
#[derive(Default)]
struct Inbox {
    states: Mutex<VecDeque<State>>,
    run_thread: AtomicI32,
}

struct Connection {
    wire: Wire,
    is_supervisor: bool,
    is_subscribed: bool,
    /// Orders that are answered when a state is entered.
    awaited: Vec<(u64, State)>,
    last_heard: Instant,
}

pub struct Server {
    pilot: Arc<Pilot>,
    id: String,
    listener: Option<Listener>,
    listen_again: Deadline,
    connections: Vec<Connection>,
    inbox: Arc<Inbox>,
    wind_down: Arc<WindDown>,
    ending: Ending,
    finish: Option<Finish>,
    /// Of the latest order. Once the device is there, earlier orders that it has not met have failed.
    goal: Option<State>,
}

impl Server {
    /// Fails only if the device has a supervisor and cannot serve that. Any other trouble is logged.
    pub fn open(pilot: &Arc<Pilot>, supervisor: Option<Entry>) -> Result<Self> {
        let (device, inbox) = (&pilot.device, Arc::<Inbox>::default());
        let (config, wind_down) = (device.config(), Arc::new(WindDown::new()?));
        let id = config.text("id").unwrap_or_default();
        let run = Run::from_environment().unwrap_or_else(|| Run::named(&config.text("session").unwrap_or_default()));
        let listener = run.listen(Role::Device, &id);
        let listener =
            listener.inspect_err(|cause| log!(Warn, "fmq status and fmq ctl will miss this device: {cause}"));
        // This removes what killed devices have left.
        let _ = Run::all();
        let mut server = Self {
            pilot: pilot.clone(),
            id,
            listener: listener.ok(),
            listen_again: Deadline::Now,
            connections: Vec::new(),
            inbox: inbox.clone(),
            wind_down: wind_down.clone(),
            ending: Ending::default(),
            finish: None,
            goal: None,
        };
        if let Some(supervisor) = supervisor {
            let wire = supervisor.connect().and_then(|wire| wire.ok_or_else(|| error!(NotFound, "it has gone")));
            server.welcome(wire.map_err(|cause| cause.at("the supervisor that FMQ_SUPERVISOR names"))?, true);
            survive_broken_pipes();
        }
        device.transports.follow(wind_down.clone());
        let notice = move |state| {
            inbox.run_thread.store(gettid().as_raw_pid(), Ordering::Relaxed);
            lock(&inbox.states).push_back(state);
            wind_down.news.raise();
            Ok(())
        };
        device.machine.state_subscribers().add(SUBSCRIBER, Box::new(notice));
        Ok(server)
    }

    /// Serves until the controller is dismissed.
    pub fn serve(mut self) {
        loop {
            let is_last_turn = self.pilot.dismissed.is_raised();
            self.wind_down.news.lower();
            self.pass_on_states();
            if is_last_turn {
                return;
            }
            self.accept();
            let has_more = self.serve_connections();
            let run_thread = Pid::from_raw(self.inbox.run_thread.load(Ordering::Relaxed));
            let next_look = self.finish.as_mut().map(|finish| finish.advance(&self.pilot, &self.ending, run_thread));
            self.sleep(if has_more { Deadline::Now } else { next_look.unwrap_or(Deadline::Never) });
        }
    }

    fn sleep(&self, mut until: Deadline) {
        let mut watched = vec![self.pilot.dismissed.poll_fd(), self.wind_down.news.poll_fd()];
        match &self.listener {
            Some(listener) if self.listen_again.has_passed() => watched.push(PollFd::new(listener, PollFlags::IN)),
            Some(_) => until = until.min(self.listen_again),
            None => {}
        }
        let interest = |wire: &Wire| if wire.backlog() > 0 { PollFlags::OUT } else { PollFlags::IN };
        watched.extend(self.connections.iter().map(|it| PollFd::new(&it.wire, interest(&it.wire))));
        if os::poll(&mut watched, until).is_err() {
            let _ = os::sleep(Deadline::after_ms(REST_MS));
        }
    }

    fn accept(&mut self) {
        for _ in 0..BURST {
            match self.listener.as_ref().map_or(Ok(None), Listener::accept) {
                Ok(Some(wire)) => self.welcome(wire, false),
                Ok(None) => return,
                Err(_) => return self.listen_again = Deadline::after_ms(REST_MS),
            }
        }
    }

    fn welcome(&mut self, mut wire: Wire, is_supervisor: bool) {
        let (id, pid, state) = (self.id.clone(), std::process::id(), self.pilot.device.machine.state());
        wire.limit_lines(LONGEST_ORDER);
        wire.send(&Notice::Hello(Hello { version: VERSION, id, pid, state }));
        let (awaited, last_heard) = (Vec::new(), Instant::now());
        self.connections.push(Connection { wire, is_supervisor, is_subscribed: is_supervisor, awaited, last_heard });
    }

    /// Says whether orders are left.
    fn serve_connections(&mut self) -> bool {
        let mut has_more = false;
        for at in (0..self.connections.len()).rev() {
            match self.serve_connection(at) {
                Ok(has_orders) => has_more |= has_orders,
                Err(_) => self.hang_up(at),
            }
        }
        while self.connections.len() > MOST_CLIENTS {
            let worth = |it: &Connection| (it.is_supervisor, !it.awaited.is_empty(), it.last_heard);
            let least = (0..self.connections.len()).min_by_key(|&at| worth(&self.connections[at]));
            self.hang_up(least.unwrap_or(0));
        }
        has_more
    }

    fn serve_connection(&mut self, at: usize) -> Result<bool> {
        for _ in 0..BURST {
            let Connection { wire, awaited, last_heard, .. } = &mut self.connections[at];
            wire.flush();
            if wire.backlog() > MOST_UNREAD || awaited.len() > MOST_AWAITED {
                bail!(Limit, "the client does not keep up");
            }
            let order = if wire.backlog() > 0 { Ok(None) } else { wire.receive() };
            let (number, answer) = match order {
                Ok(None) => return Ok(false),
                Ok(Some(Order { number, request })) => {
                    *last_heard = Instant::now();
                    (number, self.obey(at, number, request))
                }
                Err(cause) if cause.kind() == ErrorKind::Invalid => (0, Err(cause)),
                Err(ended) => return Err(ended),
            };
            if let Some(answer) = answer.unwrap_or_else(|cause| Some(Answer::Failed(cause.to_string()))) {
                self.connections[at].wire.send(&Notice::Answer { number, answer });
            }
        }
        Ok(true)
    }

    fn hang_up(&mut self, at: usize) {
        if self.connections.remove(at).is_supervisor {
            replace_broken_pipes();
            log!(Warn, "the supervisor has gone, so the device finishes");
            self.wind_down.set_expects_peer(false);
            self.begin_finish().set_limits();
        }
    }

    fn begin_finish(&mut self) -> &mut Finish {
        self.finish.get_or_insert_with(|| Finish::begin(&self.pilot, &self.wind_down))
    }

    /// `None` if the answer comes later.
    fn obey(&mut self, at: usize, number: u64, request: Request) -> Result<Option<Answer>> {
        let device = self.pilot.device.clone();
        match request {
            Request::Report => {
                let finishing = self.finish.as_ref().map(Finish::describe);
                return Ok(Some(Answer::Report(report::of(&self.pilot, &self.id, &self.ending, finishing).into())));
            }
            Request::Get(prefix) => {
                let found = device.config().with_prefix(&prefix).into_iter();
                return Ok(Some(Answer::Properties(found.map(|(key, it)| (key, it.value.to_string())).collect())));
            }
            Request::Reach(state) => return self.head_for(at, number, state),
            Request::Transition(transition) => {
                let state = device.machine.state();
                let next = state.after(transition).filter(|_| transition != Transition::Auto);
                let next = next.ok_or_else(|| error!(State, "{transition} is not possible in state {state}"))?;
                return self.head_for(at, number, next.after(Transition::Auto).unwrap_or(next));
            }
            Request::Subscribe => self.connections[at].is_subscribed = true,
            Request::Set(texts) => device.config().set_from_texts(&texts)?,
            Request::Attach { channel, endpoints } => endpoints::add(&device, &channel, &endpoints)?,
            Request::Detach { channel, endpoints } => endpoints::remove(&device, &channel, &endpoints)?,
            Request::Ending(ending) => {
                self.wind_down.set_kept(ending.kept.clone());
                self.ending = ending;
            }
            Request::ExpectPeer(is_expected) => self.wind_down.set_expects_peer(is_expected),
            Request::Finish => _ = self.begin_finish(),
            Request::Quit => {
                log!(Info, "Shutting down, as the remote control asks.");
                self.pilot.exit_now();
            }
        }
        Ok(Some(Answer::Done))
    }

    fn head_for(&mut self, at: usize, number: u64, goal: State) -> Result<Option<Answer>> {
        if goal.after(Transition::Auto).is_some() || matches!(goal, State::Undefined | State::Ok) {
            bail!(Invalid, "a device cannot rest in {goal}");
        }
        if self.finish.is_some() || self.pilot.device.machine.is_leaving() {
            bail!(State, "the device is ending, and takes no more transitions");
        }
        // Those that were entered before the order do not answer it.
        self.pass_on_states();
        if let Err(holder) = self.pilot.head_for(goal) {
            return Ok(Some(Answer::Controlled(holder)));
        }
        self.goal = Some(goal);
        if self.pilot.device.machine.position() == (goal, None) {
            return Ok(Some(Answer::Done));
        }
        self.connections[at].awaited.push((number, goal));
        Ok(None)
    }

    fn pass_on_states(&mut self) {
        let states = std::mem::take(&mut *lock(&self.inbox.states));
        if let Some(signal) = self.pilot.signal.take() {
            let supervisors = self.connections.iter_mut().filter(|it| it.is_supervisor);
            supervisors.for_each(|it| it.wire.send(&Notice::Signal(signal)));
        }
        for state in states {
            let is_last = state.is_final() || self.goal == Some(state);
            for Connection { wire, is_subscribed, awaited, .. } in &mut self.connections {
                if *is_subscribed {
                    wire.send(&Notice::State(state));
                }
                for (number, goal) in awaited.extract_if(.., |&mut (_, goal)| is_last || goal == state) {
                    let missed = || Answer::Failed(format!("the device went to {state} and not to {goal}"));
                    wire.send(&Notice::Answer { number, answer: if goal == state { Answer::Done } else { missed() } });
                }
            }
        }
    }
}

/// A supervisor reads the device's output. Its death must not kill the device at the next log line.
fn survive_broken_pipes() {
    extern "C" fn ignore(_: libc::c_int) {}
    // SAFETY: a zeroed action is valid. Unlike `SIG_IGN`, a handler is not passed on to programs that the device starts.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
            (action.sa_sigaction, action.sa_flags) = (ignore as *const () as usize, libc::SA_RESTART);
            libc::sigaction(libc::SIGPIPE, &action, std::ptr::null_mut());
        }
    }
}

/// Python and Fortran would fail on a write that does.
pub fn replace_broken_pipes() {
    let mut outputs = [stdio::stdout(), stdio::stderr()].map(|it| PollFd::from_borrowed_fd(it, PollFlags::empty()));
    let _ = os::poll(&mut outputs, Deadline::Now);
    let are_broken = outputs.map(|it| it.revents().intersects(PollFlags::ERR | PollFlags::HUP));
    for (is_broken, replace) in are_broken.into_iter().zip([stdio::dup2_stdout::<File>, stdio::dup2_stderr]) {
        if is_broken {
            let _ = File::options().write(true).open("/dev/null").map(replace);
        }
    }
}

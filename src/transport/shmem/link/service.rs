//! The thread that accepts, greets, reconnects and notices deaths, whether or not the host makes any call.
//!
//! The connecting side makes the link. The bound side only greets, so that both logs can name a mismatch.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;

use super::greeting::{Greeting, Hello, Progress};
use super::meeting::{self, Listener};
use super::roster::Roster;
use super::table::{Endpoint, LinkId, Refusal};
use crate::error::{Context, Result, bail};
use crate::logging::{Throttle, log};
use crate::os::{self, Latch};
use crate::transport::shmem::session::Member;
use crate::transport::{Address, SocketType, Target, stamp};

/// How often deaths and broken links are looked for.
const TICK: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_millis(1);
const LONGEST_RETRY: Duration = Duration::from_millis(100);
/// A client that connects and stays silent is dropped after this.
const GREETING_LIMIT: Duration = Duration::from_secs(10);
const NUDGE: u64 = 0;

pub struct Service {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    member: Arc<Member>,
    epoll: OwnedFd,
    nudge: Latch,
    state: Mutex<State>,
    rosters: Mutex<Vec<Weak<Roster>>>,
}

#[derive(Default)]
struct State {
    /// By the number that `epoll` reports.
    tasks: HashMap<u64, Task>,
    last_number: u64,
    stopping: bool,
    is_short_of_descriptors: bool,
    complaints: Throttle,
    unlogged: Vec<String>,
}

struct Task {
    endpoint: Endpoint,
    address: Address,
    role: Role,
}

enum Role {
    /// An `inproc://` address has no socket.
    Listening(Option<Listener>),
    Answering(Greeting, Instant),
    Dialling {
        retry: Duration,
        stage: Stage,
        /// Where its name pointed when it was last dialled.
        target: Option<Target>,
    },
}

enum Stage {
    Due(Instant),
    Greeting(Greeting),
    Linked(LinkId),
}

impl Service {
    pub fn start(member: Arc<Member>) -> Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).context("create an epoll set")?;
        let shared = Arc::new(Shared {
            member,
            epoll,
            nudge: Latch::new()?,
            state: Mutex::default(),
            rosters: Mutex::default(),
        });
        epoll::add(&shared.epoll, shared.nudge.poll_fd(), EventData::new_u64(NUDGE), EventFlags::IN)
            .context("watch an eventfd")?;
        let thread = os::spawn("fmq-shmem", {
            let shared = shared.clone();
            move || shared.run()
        })?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub fn bind(&self, endpoint: Endpoint, address: &Address) -> Result<()> {
        self.shared.with_state(|state| {
            let number = state.next_number();
            let listener = match address {
                Address::Inproc(_) if state.bound_to(address).is_some() => {
                    bail!(AddressInUse, "cannot bind {address}: it is in use")
                }
                Address::Inproc(_) => None,
                _ => address.target().as_ref().map(Listener::bind).transpose()?,
            };
            if let Some(listener) = &listener {
                self.shared.watch(&*listener.socket, number).context(format_args!("watch {address}"))?;
            }
            state.tasks.insert(number, Task { endpoint, address: address.clone(), role: Role::Listening(listener) });
            // As in ZeroMQ, an inproc link is there as soon as both ends are.
            let mut waiting: Vec<u64> = Vec::new();
            for (&number, task) in state.tasks.iter_mut().filter(|(_, task)| task.address == *address) {
                if let Role::Dialling { stage: Stage::Due(due), .. } = &mut task.role {
                    *due = Instant::now();
                    waiting.push(number);
                }
            }
            waiting.into_iter().for_each(|number| self.shared.step(state, number));
            Ok(())
        })
    }

    pub fn connect(&self, endpoint: Endpoint, address: &Address) {
        self.shared.with_state(|state| {
            let role = Role::Dialling { retry: FIRST_RETRY, stage: Stage::Due(Instant::now()), target: None };
            let number = state.next_number();
            state.tasks.insert(number, Task { endpoint, address: address.clone(), role });
            self.shared.step(state, number);
        });
        self.shared.nudge.raise();
    }

    pub fn keep_up_to_date(&self, roster: &Arc<Roster>) {
        os::lock(&self.shared.rosters).push(Arc::downgrade(roster));
    }

    /// The addresses of those endpoints are free on return.
    pub fn forget(&self, is_gone: impl Fn(Endpoint) -> bool) {
        self.shared.with_state(|state| state.tasks.retain(|_, task| !is_gone(task.endpoint)));
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        os::lock(&self.shared.state).stopping = true;
        self.shared.nudge.raise();
        if let Some(thread) = self.thread.take() {
            os::join(thread);
        }
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn bound_to(&self, address: &Address) -> Option<Endpoint> {
        self.tasks
            .values()
            .find(|task| matches!(task.role, Role::Listening(_)) && task.address == *address)
            .map(|it| it.endpoint)
    }

    fn complain(&mut self, text: String) {
        if self.complaints.allows(&text) {
            self.unlogged.push(text);
        }
    }
}

impl Shared {
    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = os::lock(&self.state);
        let outcome = work(&mut state);
        let unlogged = std::mem::take(&mut state.unlogged);
        drop(state);
        unlogged.iter().for_each(|text| log!(Warn, "{text}"));
        outcome
    }

    fn watch(&self, socket: impl AsFd, number: u64) -> Result<(), Errno> {
        epoll::add(&self.epoll, socket, EventData::new_u64(number), EventFlags::IN | EventFlags::OUT | EventFlags::ET)
    }

    fn run(&self) {
        let mut next_tick = Instant::now() + TICK;
        let mut wake_at = next_tick;
        let mut events = [MaybeUninit::uninit(); 64];
        loop {
            let timeout = Timespec::try_from(wake_at.saturating_duration_since(Instant::now())).unwrap_or_default();
            let ready = epoll::wait(&self.epoll, &mut events, Some(&timeout));
            let mut numbers: Vec<u64> =
                ready.iter().flat_map(|(ready, _)| ready.iter()).map(|it| it.data.u64()).collect();
            self.nudge.lower();
            let now = Instant::now();
            let is_tick = now >= next_tick;
            if is_tick {
                next_tick = now + TICK;
                self.member.keep_watch();
                self.update_rosters();
            }
            let next_due = self.with_state(|state| {
                let is_due = |task: &Task| match &task.role {
                    Role::Dialling { target, .. } if is_tick && has_moved(&task.address, target) => true,
                    Role::Dialling { stage: Stage::Due(due), .. } => *due <= now,
                    Role::Dialling { stage: Stage::Linked(link), .. } => !self.member.is_live(*link),
                    // A connection may be waiting from when descriptors ran out.
                    Role::Listening(_) => is_tick && state.is_short_of_descriptors,
                    Role::Answering(_, since) => now > *since + GREETING_LIMIT,
                    _ => false,
                };
                numbers.extend(state.tasks.iter().filter(|(_, task)| is_due(task)).map(|(&number, _)| number));
                state.is_short_of_descriptors &= !is_tick;
                numbers.iter().for_each(|&number| self.step(state, number));
                let dues = state.tasks.values().filter_map(|task| match task.role {
                    Role::Dialling { stage: Stage::Due(due), .. } => Some(due),
                    _ => None,
                });
                (!state.stopping).then(|| dues.fold(next_tick, Instant::min))
            });
            let Some(next_due) = next_due else { return };
            wake_at = next_due;
        }
    }

    fn update_rosters(&self) {
        let mut rosters = os::lock(&self.rosters);
        rosters.retain(|roster| roster.strong_count() > 0);
        let behind: Vec<_> = rosters.iter().filter_map(Weak::upgrade).filter(|it| it.is_behind(&self.member)).collect();
        drop(rosters);
        // If the lock cannot be had, the next tick tries again.
        if let Some(Some(locked)) = (!behind.is_empty()).then(|| self.member.lock_if_prompt()) {
            behind.iter().for_each(|roster| roster.update(&locked));
        }
    }

    /// Takes a task as far as it goes without waiting.
    fn step(&self, state: &mut State, number: u64) {
        let Some(mut task) = state.tasks.remove(&number) else { return };
        let (endpoint, address) = (task.endpoint, &task.address);
        let own = || Hello::of(&self.member, endpoint, address);
        let mut trouble = None;
        let goes_on = match &mut task.role {
            Role::Listening(listener) => {
                trouble =
                    listener.as_ref().and_then(|listener| self.accept_all(state, listener, endpoint, address).err());
                state.is_short_of_descriptors |= trouble.is_some();
                true
            }
            Role::Answering(greeting, since) => match greeting.advance(own) {
                Progress::Waiting => since.elapsed() < GREETING_LIMIT,
                progress => {
                    trouble = vetted(progress, &own()).err();
                    false
                }
            },
            Role::Dialling { retry, stage, target } => {
                if has_moved(address, target) && self.hang_up(stage) {
                    *target = None;
                }
                let progress = self.dial(state, number, stage, address, target, &own);
                if !matches!(progress, Progress::Waiting) {
                    let linked =
                        vetted(progress, &own()).and_then(|peer| peer.map_or(Ok(None), |it| self.link(endpoint, &it)));
                    (*stage, *retry) = match linked {
                        Ok(Some(link)) => (Stage::Linked(link), FIRST_RETRY),
                        _ => (Stage::Due(Instant::now() + *retry), (*retry * 2).min(LONGEST_RETRY)),
                    };
                    trouble = linked.err();
                }
                true
            }
        };
        if let Some(cause) = trouble {
            state.complain(format!("{}: no link with the peer at {address}: {cause}", own().label));
        }
        if goes_on {
            state.tasks.insert(number, task);
        }
    }

    fn accept_all(
        &self,
        state: &mut State,
        listener: &Listener,
        endpoint: Endpoint,
        address: &Address,
    ) -> Result<(), String> {
        loop {
            let number = state.next_number();
            match listener.accept().and_then(|stream| self.watch(&*stream, number).map(|()| stream)) {
                Ok(stream) => {
                    let role = Role::Answering(Greeting::new(stream), Instant::now());
                    state.tasks.insert(number, Task { endpoint, address: address.clone(), role });
                }
                Err(Errno::AGAIN) => return Ok(()),
                Err(Errno::CONNABORTED) => {}
                Err(cause) => return Err(cause).context("accept it").map_err(|error| error.to_string()),
            }
        }
    }

    fn dial(
        &self,
        state: &State,
        number: u64,
        stage: &mut Stage,
        address: &Address,
        target: &mut Option<Target>,
        own: &impl Fn() -> Hello,
    ) -> Progress {
        match stage {
            Stage::Greeting(greeting) => return turn_strangers_away(greeting.advance(own), address, target),
            Stage::Linked(link) if self.member.is_live(*link) => return Progress::Waiting,
            Stage::Due(due) if *due > Instant::now() => return Progress::Waiting,
            _ => {}
        }
        if let Address::Name(name) = address {
            *target = name.target();
        }
        let Ok(place) = target.as_ref().map_or(address, |target| &target.address).to_socket() else {
            return state
                .bound_to(address)
                .filter(|_| matches!(address, Address::Inproc(_)))
                .map_or(Progress::Ended, |bound| Progress::Greeted(Hello::of(&self.member, bound, address)));
        };
        match meeting::dial(&place).and_then(|stream| self.watch(&*stream, number).map(|()| stream)) {
            Ok(stream) => {
                *stage = Stage::Greeting(Greeting::new(stream));
                Progress::Waiting
            }
            Err(Errno::CONNREFUSED | Errno::NOENT | Errno::AGAIN) => Progress::Ended,
            Err(cause) => Progress::Refused(Err::<(), _>(cause).context("connect").unwrap_err().to_string()),
        }
    }

    /// False if a stopped process has the lock. The next tick then tries again.
    fn hang_up(&self, stage: &mut Stage) -> bool {
        if let Stage::Linked(link) = *stage {
            let Some(locked) = self.member.lock_if_prompt() else { return false };
            locked.give_up(link);
        }
        *stage = Stage::Due(Instant::now());
        true
    }

    fn link(&self, endpoint: Endpoint, peer: &Hello) -> Result<Option<LinkId>, String> {
        let Some(locked) = self.member.lock_if_prompt() else { return Ok(None) };
        match locked.link(endpoint, peer.endpoint).map_err(|error| error.to_string())? {
            Ok(link) => Ok(Some(link)),
            Err(Refusal::Gone) => Ok(None),
            Err(Refusal::Taken) if peer.socket_type != SocketType::Pair => Err(stamp::ONE_PEER.into()),
            Err(Refusal::Taken) => Err(format!("a pair socket takes one peer, and this or {} has it", peer.label)),
        }
    }
}

fn has_moved(address: &Address, dialled: &Option<Target>) -> bool {
    matches!((address, dialled), (Address::Name(name), Some(target)) if name.has_left(target))
}

fn turn_strangers_away(progress: Progress, address: &Address, dialled: &Option<Target>) -> Progress {
    let objection = match (&progress, address, dialled) {
        (Progress::Greeted(peer), Address::Name(name), Some(target)) => name.objection(target, peer.digest.as_slice()),
        _ => None,
    };
    objection.map_or(progress, Progress::Refused)
}

/// The peer, if there was one and it may be linked.
fn vetted(progress: Progress, own: &Hello) -> Result<Option<Hello>, String> {
    match progress {
        Progress::Greeted(peer) => own.check(&peer).map(|()| Some(peer)),
        Progress::Refused(cause) => Err(cause),
        Progress::Waiting | Progress::Ended => Ok(None),
    }
}

//! `fmq agent`: runs the devices of one host for `fmq run`, which talks to it through standard input and output.
//!
//! It decides nothing while `fmq run` lives. After that it lets the devices finish, and still clears up behind them.

mod launch;
pub mod protocol;
mod ward;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use fmq::device::remote::{Client, Entry, Listener, Notice, Request, Role, Run};
use fmq::error::{Context, Result, bail, error};
use fmq::logging::{Output, Severity};
use fmq::os::{self, Deadline};
use fmq::transport::shmem::{Presence, ShmId};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Signal, WaitOptions, wait};

use self::protocol::{Errand, Event, Finding, Launch, Order, Purpose, Setup};
use self::ward::Ward;
use crate::pipes::{Intake, Outlet, Signals};
use crate::{host, watch};

/// Leaves room for a link's file within the 107 bytes of a socket's address.
const LONGEST_FOLDER: usize = 90;
/// More than a pipe holds.
const LAST_READS: usize = 32;
/// The longest that a killed process may take to go.
const DYING: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// The release of the fmq run that starts it
    release: String,
    /// In JSON
    setup: String,
}

struct Agent {
    setup: Setup,
    run: Run,
    listener: Listener,
    /// Open while links are reached through it.
    folder: File,
    events: Outlet,
    wards: BTreeMap<usize, Ward>,
    instances: HashMap<String, usize>,
    /// Connections that have yet to say who they are.
    strangers: Vec<Client>,
}

pub fn main(Arguments { release, setup }: Arguments) -> Result<ExitCode> {
    let own = env!("CARGO_PKG_VERSION");
    if release != own {
        bail!(State, "this host has fmq {own}, and the run has {release}; install one release on all hosts");
    }
    let mut signals = Signals::catch(&[libc::SIGCHLD, libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
    host::raise_descriptor_limit();
    // The library's log would get among the events.
    Output::Console.set_threshold(Severity::Nolog);
    let mut orders = Intake::new(std::io::stdin().as_fd().try_clone_to_owned().context("read orders")?, usize::MAX)?;
    let events = Outlet::standard()?;
    let setup = serde_json::from_str(&setup).map_err(|_| error!(Config, "only fmq run starts an agent"))?;
    let outcome = Agent::open(setup, events.clone()).and_then(|mut agent| {
        let outcome = agent.serve(&mut orders, &mut signals);
        agent.clear_up(orders.has_ended());
        outcome
    });
    if let Err(cause) = &outcome {
        events.send(&Event::Refused(cause.to_string()));
    }
    events.flush(|| orders.has_ended());
    Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn mention_gap(events: &Outlet, is_last_chance: bool) {
    events.take_gap(is_last_chance).into_iter().for_each(|text| events.send(&Event::Remark(text)));
}

impl Agent {
    fn open(setup: Setup, events: Outlet) -> Result<Self> {
        let run = Run::named(&setup.run);
        // One machine may play several nodes of the same run.
        let is_rival = |entry: &Entry| entry.name != setup.token && matches!(entry.connect(), Ok(Some(_)));
        if run.entries(Role::Supervisor).iter().any(is_rival) {
            bail!(State, "a run called {:?} is here already; choose another with --name", setup.run);
        }
        if let Some(names) = setup.names.as_ref().filter(|names| !names.is_dir()) {
            bail!(Config, "{names:?} is not shared with this host; give a --directory that all hosts reach");
        }
        let listener = run.listen(Role::Supervisor, &setup.token)?;
        let folder = File::open(run.folder()).context("open the run's folder")?;
        let (wards, instances, strangers) = Default::default();
        let agent = Self { setup, run, listener, folder, events, wards, instances, strangers };
        let fits = |path: &&str| path.len() <= LONGEST_FOLDER && !path.contains([',', '=']);
        let by_descriptor = || format!("/proc/{}/fd/{}", std::process::id(), agent.folder.as_raw_fd());
        let links = agent.run.folder().to_str().filter(fits).map_or_else(by_descriptor, String::from);
        agent.events.send(&Event::Opened(links.into(), os::host_name()));
        Ok(agent)
    }

    fn serve(&mut self, orders: &mut Intake, signals: &mut Signals) -> Result<()> {
        let mut give_up = Deadline::Never;
        while !orders.has_ended() || !(self.wards.is_empty() || give_up.has_passed()) {
            for instance in self.wait(orders, signals, give_up)? {
                self.attend(instance, 1);
            }
            self.welcome()?;
            for signal in signals.pending() {
                if signal == libc::SIGCHLD { self.reap() } else { self.events.send(&Event::Interrupted) }
            }
            for line in orders.read().iter().flat_map(|lines| lines.lines()) {
                match serde_json::from_str(line) {
                    Ok(Order::Close) => return Ok(()),
                    Ok(order) => self.obey(order),
                    // The runner has died in mid-line.
                    Err(_) if orders.has_ended() => {}
                    Err(cause) => return Err(error!(Invalid, "cannot read an order: {cause}")),
                }
            }
            if orders.has_ended() {
                give_up = give_up.min(Deadline::after(self.setup.patience));
                self.let_go();
            }
        }
        Ok(())
    }

    /// Returns the instances that have news.
    fn wait(&self, orders: &Intake, signals: &Signals, until: Deadline) -> Result<Vec<usize>> {
        let (mut owners, mut watched) = (Vec::new(), Vec::new());
        for ward in self.wards.values() {
            watched.extend(ward.output.iter().map(Intake::poll_fd).chain(ward.client.iter().map(Client::poll_fd)));
            owners.resize(watched.len(), ward.instance);
        }
        watched.extend([signals.poll_fd(), PollFd::new(&self.listener, PollFlags::IN)]);
        watched.extend(self.strangers.iter().map(Client::poll_fd));
        watched.extend((!orders.has_ended()).then(|| orders.poll_fd()));
        os::poll(&mut watched, until)?;
        Ok(owners.into_iter().zip(&watched).filter(|(_, it)| !it.revents().is_empty()).map(|it| it.0).collect())
    }

    fn attend(&mut self, instance: usize, reads: usize) {
        let Some(ward) = self.wards.get_mut(&instance) else { return };
        for lines in std::iter::from_fn(|| ward.read()).take(reads) {
            let count = lines.lines().count();
            mention_gap(&self.events, false);
            self.events.offer(Outlet::encode(&Event::Output(instance, lines)), count);
        }
        std::iter::from_fn(|| ward.listen()).for_each(|event| self.events.send(&event));
        if ward.pid.is_none() && ward.state.is_some() && ward.client.is_none() {
            self.dismiss(instance, None);
        }
    }

    fn welcome(&mut self) -> Result<()> {
        while let Some(wire) = self.listener.accept()? {
            self.strangers.push(wire.into());
        }
        for mut client in std::mem::take(&mut self.strangers) {
            match client.receive() {
                Ok(None) => self.strangers.push(client),
                Ok(Some(Notice::Hello(hello))) => {
                    let ward = self.instances.get(&hello.id).and_then(|instance| self.wards.get_mut(instance));
                    let Some(ward) = ward.filter(|ward| ward.state.is_none()) else {
                        let text = format!("{:?} (pid {}) is not awaited here, and is sent away", hello.id, hello.pid);
                        self.events.send(&Event::Remark(text));
                        continue;
                    };
                    (ward.client, ward.state) = (Some(client), Some(hello.state));
                    let instance = ward.instance;
                    self.events.send(&Event::Registered(instance, hello.state));
                    self.attend(instance, 0);
                }
                Err(cause) if cause.kind() == fmq::error::ErrorKind::State => {
                    self.events.send(&Event::Remark(cause.to_string()));
                }
                // Others connect only to see that the run is alive.
                _ => {}
            }
        }
        Ok(())
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let Some(ward) = self.wards.values().find(|ward| ward.pid == Some(pid)) else { continue };
            // What it has started goes with it.
            ward.signal(Signal::KILL);
            let instance = ward.instance;
            // It may have registered only just now.
            let _ = self.welcome();
            self.attend(instance, LAST_READS);
            self.dismiss(instance, Some(ExitStatus::from_raw(status.as_raw())));
        }
    }

    fn dismiss(&mut self, instance: usize, status: Option<ExitStatus>) {
        let Some(mut ward) = self.wards.remove(&instance) else { return };
        if let Some(rest) = ward.output.as_mut().and_then(Intake::take_rest) {
            self.events.send(&Event::Output(instance, rest));
        }
        self.events.send(&Event::Ended(instance, ward.fault(status)));
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start(instance, launch) => match self.start(instance, launch) {
                Ok(ward) => drop(self.wards.insert(instance, ward)),
                Err(cause) => self.events.send(&Event::Ended(instance, Some(format!("did not start: {cause}")))),
            },
            Order::Ask(instance, purpose, request) => {
                self.wards.get_mut(&instance).into_iter().for_each(|ward| ward.ask(purpose, request.clone()));
            }
            Order::Terminate(instance) => self.wards.get_mut(&instance).into_iter().for_each(Ward::terminate),
            Order::Kill(instance) => match self.wards.get_mut(&instance) {
                Some(ward) if ward.pid.is_none() => {
                    ward.ask(Purpose::None, Request::Quit);
                    self.dismiss(instance, None);
                }
                ward => ward.into_iter().for_each(|ward| ward.signal(Signal::KILL)),
            },
            Order::Errand(ticket, errand) => self.run_errand(ticket, errand),
            Order::Close => {}
        }
    }

    /// On a thread, since it waits for devices. If none can be started, the caller finds this host silent.
    fn run_errand(&self, ticket: u64, errand: Errand) {
        let (run, events) = (self.run.clone(), self.events.clone());
        let _ = os::spawn("fmq-errand", move || {
            let mut finding = Finding::default();
            match errand {
                Errand::Look => finding.sighting = watch::look(&run),
                Errand::Ask { ids, request, timeout } => finding.replies = watch::ask(&run, &ids, &request, timeout),
            }
            events.send(&Event::Found(ticket, finding.into()));
        });
    }

    fn start(&mut self, instance: usize, mut launch: Launch) -> Result<Ward> {
        // The first names the run, and the second its supervisor.
        let own = self.run.environment(&self.listener).into_iter().take(if launch.is_supervised { 2 } else { 1 });
        launch.environment.extend(own.map(|(name, value)| (name.into(), value.to_string_lossy().into())));
        self.instances.insert(launch.id.clone(), instance);
        if !launch.is_external {
            return Ward::start(instance, &launch);
        }
        launch.post(&self.run, instance)?;
        self.events.send(&Event::Awaited(instance, launch.for_shell()));
        Ok(Ward::external(instance))
    }

    /// A device finishes by itself when its supervisor hangs up.
    fn let_go(&mut self) {
        self.wards.retain(|_, ward| ward.pid.is_some());
        for ward in self.wards.values_mut() {
            ward.client = None;
            if ward.state.is_none() {
                ward.signal(if ward.is_supervised { Signal::KILL } else { Signal::TERM });
                ward.state = Some(fmq::device::State::Exiting);
            }
        }
    }

    fn clear_up(&mut self, is_orphan: bool) {
        for ward in std::mem::take(&mut self.wards).into_values() {
            ward.signal(Signal::KILL);
            let _ = ward.pid.map(|pid| rustix::process::waitpid(Some(pid), WaitOptions::empty()));
        }
        mention_gap(&self.events, true);
        self.run.remove_unborn();
        // A killed run closes its descriptors one by one, so its socket may still seem alive to the last sweep.
        let has_view = || self.run.entries(Role::View).iter().any(|view| matches!(view.connect(), Ok(Some(_))));
        let give_up = Deadline::after(DYING);
        while is_orphan && has_view() && !give_up.has_passed() {
            std::thread::sleep(DYING / 200);
        }
        let session = ShmId::of_session(&self.setup.session);
        let is_rubbish = self.setup.owns_session || session.presence().is_ok_and(|it| it == Presence::Abandoned);
        if is_rubbish && let Err(cause) = session.remove(true) {
            self.events.send(&Event::Remark(format!("shared memory is left behind: {cause}")));
        }
        if let Some(names) = self.setup.names.as_ref().filter(|_| is_orphan) {
            // The agent of another host may have been faster.
            let _ = std::fs::remove_dir_all(names);
        }
    }
}

//! `fmq run`: starts a topology, and stays until all its devices have ended.
//!
//! One event loop serves the signals, the agents of the hosts and the operator's commands. The [`Conductor`] decides.

mod conductor;
mod console;
mod desk;
mod detach;
mod ending;
mod flow;
mod hosts;
mod leftovers;
mod member;
mod starting;

use std::env;
use std::fs::File;
use std::io::PipeWriter;
use std::ops::ControlFlow;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::ExitCode;

use fmq::device::remote::{Role, Run};
use fmq::error::{Context, Result, bail};
use fmq::os;
use rustix::fs::{FlockOperation, flock};

use self::conductor::Conductor;
use self::console::Console;
use self::desk::Desk;
use self::hosts::Agent;
use crate::agent::protocol::{Event, Setup};
use crate::pipes::Signals;
use crate::topology::{Hosts, Mistakes, Plan, Site, Source, Topology, check_common_flag, program};

const DIRECTORY_VARIABLE: &str = "FMQ_DIRECTORY";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// What the other subcommands call this run [default: the topology's name, with a number if that is taken]
    #[arg(long, allow_hyphen_values = true)]
    name: Option<String>,
    /// Return once the devices run, and leave them running until `fmq ctl stop`
    #[arg(short, long)]
    detach: bool,
    /// The file that a detached run adds its output to [default: NAME.log]
    #[arg(long, value_name = "FILE", requires = "detach")]
    log: Option<PathBuf>,
    /// Do not start this device, but wait for `fmq join` to do so
    #[arg(long, value_name = "DEVICE", allow_hyphen_values = true)]
    external: Vec<String>,
    /// Put all devices on this host, and do not use Slurm
    #[arg(long)]
    local: bool,
    /// Where the links between hosts are looked up: a shared folder, or etcd://HOST:PORT,...
    #[arg(long)]
    directory: Option<String>,
    /// Flags for every device
    #[arg(last = true)]
    flags: Vec<String>,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (plan, turn) = arguments.plan()?;
    let location = Directory::choose(&plan, arguments.directory.as_deref())?;
    let mut witness = None;
    if arguments.detach {
        let log = arguments.log.clone().unwrap_or_else(|| format!("{}.log", file_name(&plan.site.run)).into());
        match detach::detach(&plan.site.run, &log)? {
            ControlFlow::Break(status) => return Ok(status),
            ControlFlow::Continue(pipe) => witness = Some(pipe),
        }
    }
    let mut signals = Signals::catch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT])?;
    let mut desk = Desk::open(&Run::named(&plan.site.run))?;
    drop(turn);
    let directory = Directory::open(&plan, location)?;
    let mut conductor = open(plan, &directory, witness)?;
    let verdict = serve(&mut conductor, &mut signals, &mut desk).and_then(|()| conductor.verdict());
    drop(directory);
    drop(desk);
    conductor.console.flush(|| !signals.pending().is_empty());
    verdict.map(|()| ExitCode::SUCCESS)
}

impl Arguments {
    /// The name that it chooses stays free for as long as the turn lasts.
    fn plan(&self) -> Result<(Plan, Turn)> {
        let mut mistakes = Mistakes::default();
        let mut topology = self.source.read(&mut mistakes)?;
        self.flags.iter().try_for_each(|flag| check_common_flag(flag))?;
        topology.flags.extend(self.flags.iter().map(|flag| flag.as_str().into()));
        self.external.iter().try_for_each(|name| topology.make_external(name))?;
        let hosts = hosts::available(self.local)?;
        let is_remote = matches!(hosts, Hosts::Allocation(_));
        let turn = Turn::take()?;
        let run = match self.name.as_deref().map(Run::named) {
            None => free_name(&topology, is_remote),
            Some(run) if has_none(&run, &[Role::View]) => run.name().into(),
            Some(run) => bail!(Config, "a run called {:?} is here already; choose another with --name", run.name()),
        };
        let token = format!("{:.24}-{:012x}", file_name(&run), os::random() >> 16);
        let plan = Plan::new(topology, Site { hosts, run, token }, &mut mistakes);
        // The nodes may have programs that this host lacks.
        if !is_remote {
            program::check_all(&plan, &mut mistakes);
        }
        self.source.refuse(mistakes).map(|()| (plan, turn))
    }
}

fn file_name(name: &str) -> String {
    name.chars().map(|it| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' }).collect()
}

fn has_none(run: &Run, roles: &[Role]) -> bool {
    !roles.iter().flat_map(|&role| run.entries(role)).any(|entry| matches!(entry.connect(), Ok(Some(_))))
}

fn free_name(topology: &Topology, is_remote: bool) -> String {
    let job = env::var("SLURM_JOB_ID").ok().filter(|_| is_remote).map(|job| format!("-{job}")).unwrap_or_default();
    let first = format!("{}{job}", topology.name);
    let names = [first.clone()].into_iter().chain((2..).map(|number| format!("{first}-{number}")));
    let is_free = |run: &Run| has_none(run, &[Role::View, Role::Supervisor, Role::Device]);
    names.map(|name| Run::named(&name)).find(is_free).map_or(first.clone(), |run| run.name().into())
}

/// Runs that start at once take their names in turn. It is a lock on the user's folder.
struct Turn(File);

impl Turn {
    fn take() -> Result<Self> {
        let folder = os::user_folder::create()?;
        let locked =
            File::open(&folder).and_then(|file| Ok(flock(&file, FlockOperation::LockExclusive).map(|()| file)?));
        locked.map(Self).context(format_args!("lock {folder:?}"))
    }
}

impl Drop for Turn {
    /// Closing would not do, since the parent of a detached run has the file open too.
    fn drop(&mut self) {
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}

/// Where the names of links between hosts are kept.
struct Directory {
    location: Option<String>,
    /// A folder beside the topology, which goes with the run.
    own: Option<PathBuf>,
}

impl Directory {
    fn choose(plan: &Plan, given: Option<&str>) -> Result<Option<String>> {
        let absolute = |text: &str, base: PathBuf| match text.contains("://") {
            true => text.into(),
            false => base.join(text).display().to_string(),
        };
        let given = given
            .map(String::from)
            .or_else(|| env::var(DIRECTORY_VARIABLE).ok().filter(|_| plan.topology.directory.is_none()));
        let given = given.filter(|it| !it.is_empty()).map(|it| absolute(&it, env::current_dir().unwrap_or_default()));
        let location =
            given.or_else(|| Some(absolute(plan.topology.directory.as_ref()?, plan.topology.folder.clone())));
        fmq::directory::Location::choose(location.as_deref()).map(|_| location)
    }

    fn open(plan: &Plan, location: Option<String>) -> Result<Self> {
        if location.is_some() || !plan.has_links_between_hosts() {
            return Ok(Self { location, own: None });
        }
        let own = plan.topology.folder.join(format!(".fmq-{}", plan.site.token));
        let made = std::fs::DirBuilder::new().mode(0o700).create(&own);
        made.context(format_args!("create {own:?} for the names of links (--directory chooses another place)"))?;
        Ok(Self { location: Some(own.display().to_string()), own: Some(own) })
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        let _ = self.own.as_ref().map(std::fs::remove_dir_all);
    }
}

fn open(plan: Plan, directory: &Directory, witness: Option<PipeWriter>) -> Result<Conductor> {
    crate::host::raise_descriptor_limit();
    let setup = Setup {
        run: plan.site.run.clone(),
        token: plan.site.token.clone(),
        session: plan.session().into(),
        owns_session: plan.topology.session.is_none(),
        names: directory.own.clone(),
        // The devices give up by themselves first.
        patience: plan.topology.stop_timeout * (starting::ORPHAN_TIMEOUTS + 2),
    };
    let agents = plan.hosts.iter().map(|host| Agent::start(&plan.site.hosts, host, &setup)).collect::<Result<_>>()?;
    let mut environment: Vec<_> = directory.location.iter().map(|it| (DIRECTORY_VARIABLE.into(), it.clone())).collect();
    // Into a pipe, these would hold lines back.
    environment.extend(
        [("PYTHONUNBUFFERED", "1"), ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    let console = Console::new(&plan, witness)?;
    Ok(Conductor::new(plan, console, agents, environment))
}

fn serve(conductor: &mut Conductor, signals: &mut Signals, desk: &mut Desk) -> Result<()> {
    let mut was_interrupted = false;
    loop {
        let next_turn = conductor.advance();
        if conductor.is_over() {
            return Ok(());
        }
        let open: Vec<_> = (0..conductor.agents.len()).filter(|&it| !conductor.agents[it].events.has_ended()).collect();
        let agents = open.iter().map(|&host| conductor.agents[host].events.poll_fd());
        let mut watched: Vec<_> = agents.chain([signals.poll_fd(), desk.poll_fd()]).collect();
        os::poll(&mut watched, next_turn)?;
        let ready: Vec<_> =
            open.into_iter().zip(watched).filter(|(_, it)| !it.revents().is_empty()).map(|it| it.0).collect();

        for host in ready {
            for event in conductor.agents[host].receive() {
                match event {
                    Event::Found(ticket, finding) => desk.hand_over(ticket, *finding),
                    event => conductor.hear(host, event),
                }
            }
            if conductor.agents[host].events.has_ended() {
                conductor.lose(host, "its agent has gone");
            }
        }
        for signal in signals.pending() {
            match signal {
                libc::SIGINT if !std::mem::replace(&mut was_interrupted, true) => {
                    let advice = "press it again to kill all devices at once";
                    match conductor.ending.has_begun() {
                        true => conductor.console.say(format_args!("Ctrl-C finds the run stopping already; {advice}")),
                        false => conductor.end(&format!("of Ctrl-C; {advice}")),
                    }
                }
                libc::SIGINT | libc::SIGQUIT => conductor.abort(),
                _ => conductor.end(&format!("of {}", signal_hook::low_level::signal_name(signal).unwrap_or_default())),
            }
        }
        desk.attend(conductor);
    }
}

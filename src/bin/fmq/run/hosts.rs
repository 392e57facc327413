//! The hosts of a run, each with its agent: a child process, or under Slurm a job step of its own.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use fmq::error::{Context, Result, bail};

use crate::agent::protocol::{Event, Order, Setup};
use crate::pipes::{Intake, Outlet};
use crate::topology::Hosts;

/// They would change what comes out of srun and where it goes, or confine the agent to the CPUs of one task.
const UNWANTED_BY_SRUN: [&str; 6] = [
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_CPU_BIND",
    "SRUN_CPUS_PER_TASK",
];

/// `all_here` ignores both the file's hosts and an allocation.
pub fn available(all_here: bool) -> Result<Hosts> {
    let own = fmq::os::host_name();
    let Some(list) = env::var_os("SLURM_JOB_NODELIST").filter(|_| !all_here) else {
        return Ok(if all_here { Hosts::AllOn(own) } else { Hosts::Only(own) });
    };
    let answer = Command::new("scontrol").args(["show", "hostnames"]).arg(&list).output();
    let answer = answer.context("run scontrol to list the allocation's nodes (--local does without Slurm)")?;
    let nodes: Vec<_> = String::from_utf8_lossy(&answer.stdout).lines().map(String::from).collect();
    if !answer.status.success() || nodes.is_empty() {
        bail!(System, "scontrol cannot list the nodes {list:?}: {}", String::from_utf8_lossy(&answer.stderr).trim());
    }
    Ok(Hosts::Allocation(nodes))
}

pub struct Agent {
    process: Child,
    orders: Outlet,
    pub events: Intake,
    /// For the sockets of links. Known once the agent has opened the run.
    pub folder: Option<PathBuf>,
    /// It is not on the host of `fmq run`.
    pub is_elsewhere: bool,
}

impl Agent {
    pub fn start(hosts: &Hosts, host: &str, setup: &Setup) -> Result<Self> {
        let own = env::current_exe().context("find the fmq program")?;
        let mut command = Command::new(&own);
        if let Hosts::Allocation(_) = hosts {
            command = Command::new("srun");
            // The agent gets all that the job has on its node, whatever the job's own count and size of tasks.
            command.args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--whole", "--mpi=none"]);
            command.args(["--export=ALL", "--job-name=fmq", "--quiet", "--nodelist", host]).arg(own);
            UNWANTED_BY_SRUN.iter().for_each(|name| _ = command.env_remove(name));
        }
        command.args(["agent", env!("CARGO_PKG_VERSION"), Outlet::encode(setup).trim_end()]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env_remove("FMQ_SUPERVISOR");
        // SAFETY: it makes one system call. In a session of its own, no key and no hang-up reaches the agent.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let mut process = command.spawn().context(format_args!("run {:?}", command.get_program()))?;
        let (orders, events) = process.stdin.take().zip(process.stdout.take()).expect("both are pipes");
        let (orders, events) = (Outlet::new(vec![orders.into()])?, Intake::new(events.into(), usize::MAX)?);
        Ok(Self { process, orders, events, folder: None, is_elsewhere: false })
    }

    pub fn send(&self, order: Order) {
        self.orders.send(&order);
    }

    pub fn receive(&mut self) -> Vec<Event> {
        // A site's task prolog may print too.
        let event = |line: &str| serde_json::from_str(line).unwrap_or_else(|_| Event::Remark(line.into()));
        let events = self.events.read().iter().flat_map(|lines| lines.lines()).map(event).collect();
        if self.events.has_ended() {
            let _ = self.process.wait();
        }
        events
    }

    /// For an agent that does not answer. srun takes its step with it.
    pub fn abandon(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_child(&self.process),
                rustix::process::Signal::TERM,
            );
        }
    }
}

//! The `fmq` program. Each subcommand has a module, with its arguments and a `main`.

mod agent;
mod check;
mod ctl;
mod device;
mod directory;
mod graph;
mod host;
mod inspect;
mod join;
mod pipes;
mod run;
mod text;
mod topology;
mod watch;
mod waypoint;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use fmq::error::{ErrorKind, Result};

/// The status that clap too gives a wrong command line.
const WRONG_INPUT: u8 = 2;

/// Starts and watches topologies of libfmq devices.
#[derive(Parser)]
#[command(name = "fmq", version)]
#[command(after_help = "Exit status: 0 on success, 1 on a failure, 2 on a mistake in the command line or in a file.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find the mistakes in a topology file, or in a FairMQ JSON file
    Check(check::Arguments),
    /// Draw a topology
    Graph(graph::Arguments),
    /// Start a topology, and stay until it has ended
    Run(run::Arguments),
    /// Start an external device of a run
    Join(join::Arguments),
    /// Show the devices of a run, their peers, rates and queues, and who holds shared memory
    Status(watch::status::Arguments),
    /// Show the same live, and point out the device that holds the others up
    Top(watch::top::Arguments),
    /// Serve the same in Prometheus's format
    Metrics(watch::metrics::Arguments),
    /// Stop a run, or change the states, properties or destinations of its devices
    Ctl(ctl::Arguments),
    /// Load, list and change the names that channels bind and connect to
    Directory(directory::Arguments),
    /// Be a device that appends what it receives to a recording
    Record(device::Arguments),
    /// Be a device that sends the messages of a recording
    Replay(device::Arguments),
    /// Be a node of a distribution tree, which fans a stream out to its children
    Relay(device::Arguments),
    /// Show what a recording holds, and check it
    Inspect(inspect::Arguments),
    /// Be a device that joins channels to the queues of AMQP 1.0 brokers
    Waypoint(device::Arguments),
    #[command(hide = true)]
    Agent(agent::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Status(arguments) => watch::status::main(&arguments),
            Self::Top(arguments) => watch::top::main(&arguments),
            Self::Metrics(arguments) => watch::metrics::main(&arguments),
            Self::Ctl(arguments) => ctl::main(&arguments),
            Self::Directory(arguments) => directory::main(arguments),
            Self::Record(arguments) => device::main("record", &arguments),
            Self::Replay(arguments) => device::main("replay", &arguments),
            Self::Relay(arguments) => device::main("relay", &arguments),
            Self::Inspect(arguments) => inspect::main(arguments),
            Self::Check(arguments) => check::main(arguments),
            Self::Graph(arguments) => graph::main(arguments),
            Self::Run(arguments) => run::main(arguments),
            Self::Join(arguments) => join::main(arguments),
            Self::Agent(arguments) => agent::main(arguments),
            Self::Waypoint(arguments) => waypoint::main(&arguments),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "fmq", &mut script);
                fmq::logging::print(&String::from_utf8_lossy(&script));
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn main() -> ExitCode {
    Arguments::parse().command.execute().unwrap_or_else(|cause| {
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), "fmq: {cause}");
        if cause.kind() == ErrorKind::Config { ExitCode::from(WRONG_INPUT) } else { ExitCode::FAILURE }
    })
}

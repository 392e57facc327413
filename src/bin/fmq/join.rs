//! `fmq join`: becomes an external device of a run, with the command line and the environment that the run planned.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use fmq::error::{Result, bail};

use crate::agent::protocol::Launch;
use crate::topology::suggestion;
use crate::watch::Choice;

#[derive(clap::Args)]
pub struct Arguments {
    /// The device's id
    #[arg(allow_hyphen_values = true)]
    id: String,
    #[command(flatten)]
    choice: Choice,
    /// Only print a shell command that starts it
    #[arg(long, conflicts_with = "front")]
    print: bool,
    /// Goes in front of the device's command, as `gdb --args` does; or is the command, if the topology gives none
    #[arg(last = true, value_name = "COMMAND")]
    front: Vec<String>,
}

pub fn main(Arguments { id, choice, print, front }: Arguments) -> Result<ExitCode> {
    let run = choice.one()?;
    let launches = Launch::posted(&run);
    let Some(launch) = launches.iter().find(|launch| launch.id == id) else {
        let advice = fmq::text::plain(&suggestion(&id, launches.iter().map(|launch| launch.id.as_str())));
        bail!(Config, "run {:?} has no external device {id:?} on this host; {advice}", run.name());
    };
    if print {
        fmq::logging::print(&format!("{}\n", launch.for_shell()));
        return Ok(ExitCode::SUCCESS);
    }
    let mut command = launch.to_command(&front)?;
    let cause = command.exec();
    Err(launch.explain(&command, cause))
}

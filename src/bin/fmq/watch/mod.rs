//! Watching a run: `fmq status`, `top` and `metrics`, and what `fmq ctl` shares with them.
//!
//! Each asks the devices of this host through their own sockets. A supervisor adds the plan, and the other hosts: it
//! implements [`Supervisor`], and keeps what [`serve`] returns until its last device has ended.

mod bottleneck;
mod columns;
mod memory;
pub mod metrics;
mod picture;
mod scrapes;
mod screen;
pub mod status;
mod supervisor;
mod survey;
pub mod top;

use fmq::device::remote::Run;
use fmq::error::{Result, bail};
use fmq::logging::{Output, Severity};
pub use picture::{Device, Picture, Presence};
pub use supervisor::{Link, Planned, Serving, Supervisor, serve};
pub use survey::{Replies, Sighting, ask, ask_each, look};

#[derive(clap::Args)]
pub struct Choice {
    /// The run, or the session of devices that were started by hand [default: $FMQ_RUN, or the only one]
    #[arg(long, short, global = true, value_name = "NAME", allow_hyphen_values = true)]
    run: Option<String>,
}

impl Choice {
    /// The run that was named, or else all.
    pub fn runs(&self) -> Result<Vec<Run>> {
        // Each device takes a descriptor, and the library's log would get among the data.
        crate::host::raise_descriptor_limit();
        Output::Console.set_threshold(Severity::Nolog);
        let mut runs = Run::all()?;
        let named = self.run.as_deref().map(Run::named).or_else(Run::from_environment);
        runs.retain(|run| named.as_ref().is_none_or(|named| named == run));
        Ok(runs)
    }

    pub fn one(&self) -> Result<Run> {
        let names = |runs: &[Run]| runs.iter().map(|run| format!("{:?}", run.name())).collect::<Vec<_>>().join(", ");
        match (&self.runs()?[..], &Run::all()?[..]) {
            ([run], _) => Ok(run.clone()),
            ([], []) => bail!(NotFound, "this user has no run on this host"),
            ([], others) => bail!(NotFound, "there is no such run; this user has {}", names(others)),
            (several, _) => bail!(Config, "there are several runs; choose one with --run: {}", names(several)),
        }
    }
}

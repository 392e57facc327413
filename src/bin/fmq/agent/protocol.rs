//! What `fmq run` and its agents say to each other, as one JSON value on each line. A number names an instance.

use std::path::PathBuf;
use std::time::Duration;

use fmq::device::State;
use fmq::device::remote::{Answer, Request};
use serde::{Deserialize, Serialize};

use crate::watch::{Replies, Sighting};

#[derive(Serialize, Deserialize)]
pub enum Order {
    Start(usize, Launch),
    Ask(usize, Purpose, Request),
    /// With SIGTERM.
    Terminate(usize),
    /// With SIGKILL. An external device is only told to quit, and forgotten.
    Kill(usize),
    /// With a ticket for the finding.
    Errand(u64, Errand),
    /// The last. All devices have ended.
    Close,
}

/// It goes on the agent's command line.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub run: String,
    /// Tells this run from another of the same name.
    pub token: String,
    pub session: String,
    /// The run made the session up, so nothing of it is meant to stay.
    pub owns_session: bool,
    /// A directory that the run has made, and that each host must see.
    pub names: Option<PathBuf>,
    /// How long the devices may take to end, once `fmq run` has gone.
    pub patience: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub id: String,
    /// It is empty for an external device that has none.
    pub command: Vec<String>,
    pub flags: Vec<String>,
    pub folder: PathBuf,
    pub environment: Vec<(String, String)>,
    pub cpus: Vec<usize>,
    pub is_external: bool,
    pub is_supervised: bool,
}

/// What an operator's command on another host wants done here.
#[derive(Clone, Serialize, Deserialize)]
pub enum Errand {
    Look,
    Ask { ids: Vec<String>, request: Request, timeout: Duration },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Finding {
    pub sighting: Sighting,
    pub replies: Replies,
}

/// Comes back with the answer.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    /// The next step on the way to `RUNNING`.
    Step,
    Report,
    /// A report, for the messages that senders have left behind.
    Leftovers,
    None,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// With the folder for the sockets of links, and what the host calls itself.
    Opened(PathBuf, String),
    /// The agent cannot work, and ends.
    Refused(String),
    /// The agent was asked to end, as by `scancel`.
    Interrupted,
    /// With a shell command that starts this external device.
    Awaited(usize, String),
    Registered(usize, State),
    Entered(usize, State),
    Answered(usize, Purpose, Answer),
    /// Whole lines.
    Output(usize, String),
    /// With what went wrong, if anything: "exited with status 1".
    Ended(usize, Option<String>),
    Remark(String),
    Found(u64, Box<Finding>),
}

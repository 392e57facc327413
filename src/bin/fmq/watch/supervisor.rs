//! What a supervisor tells the operator's commands, through a socket in the run's folder: one question and one reply
//! on each connection.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use fmq::device::remote::{Listener, Request, Role, Run, Wire};
use fmq::error::{ErrorKind, Result, error};
use fmq::os::{self, Deadline, Latch};
use rustix::event::{PollFd, PollFlags};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::survey::{REPORT_TIME, Replies, Sighting};

/// How long a client may take to ask, and to take the reply.
const CLIENT_TIME: Duration = Duration::from_secs(5);
const MOST_CLIENTS: usize = 64;
const REST_MS: i32 = 100;

/// A device as the topology has it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Planned {
    pub id: String,
    /// Its name in the file, which its copies share.
    pub group: String,
    /// Empty for the supervisor's own.
    pub host: String,
    /// Higher than that of any device upstream. Sources have 0.
    pub stage: u32,
    /// For each sub-channel, such as `data[0]`, how many peers it should have.
    pub peers: BTreeMap<String, u64>,
    /// The groups, or single devices, that must end before it can finish.
    pub senders: Vec<String>,
    pub restarts: u32,
    /// Once it has ended and is not to be restarted.
    pub has_ended: bool,
    /// How it failed, in words.
    pub failure: Option<String>,
}

/// Each call comes on a thread of its own.
pub trait Supervisor: Send + Sync + 'static {
    fn plan(&self) -> Vec<Planned>;

    /// Begins to end the run, as the first Ctrl-C does or, `at_once`, the second.
    fn stop(&self, at_once: bool);

    /// What [`look`](super::look) gives on the other hosts.
    fn look_elsewhere(&self) -> Sighting {
        Sighting::default()
    }

    /// What [`ask`](super::ask) gives on the other hosts.
    fn ask_elsewhere(&self, _ids: &[String], _request: &Request, _timeout: Duration) -> Replies {
        Replies::new()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Question {
    Plan,
    Look,
    Ask { ids: Vec<String>, request: Request, timeout: Duration },
    Stop { at_once: bool },
}

/// Serves until it is dropped. `fmq ctl stop` takes that for the end of the run.
pub struct Serving {
    dismissed: Arc<Latch>,
    thread: Option<JoinHandle<()>>,
}

pub fn serve(run: &Run, supervisor: Arc<dyn Supervisor>) -> Result<Serving> {
    let (listener, dismissed) = (run.listen(Role::View, "")?, Arc::new(Latch::new()?));
    let end = dismissed.clone();
    let thread = os::spawn("fmq-view", move || accept(&listener, &supervisor, &end))?;
    Ok(Serving { dismissed, thread: Some(thread) })
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.dismissed.raise();
        self.thread.take().into_iter().for_each(os::join);
    }
}

fn accept(listener: &Listener, supervisor: &Arc<dyn Supervisor>, dismissed: &Latch) {
    let mut clients: Vec<JoinHandle<()>> = Vec::new();
    while !dismissed.is_raised() {
        clients.retain(|client| !client.is_finished());
        let mut watched = [dismissed.poll_fd(), PollFd::new(listener, PollFlags::IN)];
        match (clients.len() < MOST_CLIENTS).then(|| listener.accept()) {
            Some(Ok(Some(wire))) => {
                let supervisor = supervisor.clone();
                clients.extend(os::spawn("fmq-view", move || drop(reply(wire, &*supervisor))));
            }
            Some(Ok(None)) => drop(os::poll(&mut watched, Deadline::Never)),
            _ => drop(dismissed.wait(Deadline::after_ms(REST_MS))),
        }
    }
}

fn reply(mut wire: Wire, supervisor: &dyn Supervisor) -> Result<()> {
    match wire.wait(Deadline::after(CLIENT_TIME))? {
        Question::Plan => wire.send(&supervisor.plan()),
        Question::Look => wire.send(&supervisor.look_elsewhere()),
        Question::Ask { ids, request, timeout } => wire.send(&supervisor.ask_elsewhere(&ids, &request, timeout)),
        Question::Stop { at_once } => {
            supervisor.stop(at_once);
            wire.send(&());
        }
    }
    // It writes the rest of the reply, until the client hangs up.
    wire.wait::<IgnoredAny>(Deadline::after(CLIENT_TIME)).map(drop)
}

/// The way to a run's supervisor. Each call gives `None` if there is none.
pub struct Link<'a>(pub &'a Run);

impl Link<'_> {
    pub fn plan(&self) -> Result<Option<Vec<Planned>>> {
        self.call(&Question::Plan, REPORT_TIME)
    }

    pub fn look(&self) -> Result<Option<Sighting>> {
        self.call(&Question::Look, CLIENT_TIME)
    }

    pub fn ask(&self, ids: Vec<String>, request: Request, timeout: Duration) -> Result<Option<Replies>> {
        self.call(&Question::Ask { ids, request, timeout }, timeout + REPORT_TIME)
    }

    pub fn stop(&self, at_once: bool) -> Result<Option<()>> {
        self.call(&Question::Stop { at_once }, CLIENT_TIME)
    }

    fn call<T: DeserializeOwned>(&self, question: &Question, timeout: Duration) -> Result<Option<T>> {
        let wire = self.0.entries(Role::View).iter().find_map(|entry| entry.connect().transpose()).transpose()?;
        let Some(mut wire) = wire else { return Ok(None) };
        wire.send(question);
        match wire.wait(Deadline::after(timeout)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) if cause.kind() == ErrorKind::Timeout => Err(error!(Timeout, "`fmq run` does not answer")),
            reply => reply.map(Some),
        }
    }
}

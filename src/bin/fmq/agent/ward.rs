//! One device, as the agent of its host sees it: a process, its output, and its remote control.

use std::collections::HashMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};

use fmq::device::State;
use fmq::device::remote::{Client, Notice, Request};
use fmq::error::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};

use super::protocol::{Event, Launch, Purpose};
use crate::pipes::Intake;

/// A longer line is cut into several.
const LONGEST_LINE: usize = 64 << 10;

pub struct Ward {
    pub instance: usize,
    pub is_supervised: bool,
    /// None if it is external. It leads a process group of its own.
    pub pid: Option<Pid>,
    pub output: Option<Intake>,
    pub client: Option<Client>,
    /// None until it has registered.
    pub state: Option<State>,
    /// A signal that it has caught and obeyed.
    caught: Option<i32>,
    was_terminated: bool,
    purposes: HashMap<u64, Purpose>,
}

impl Ward {
    pub fn external(instance: usize) -> Self {
        Self {
            instance,
            is_supervised: true,
            pid: None,
            output: None,
            client: None,
            state: None,
            caught: None,
            was_terminated: false,
            purposes: HashMap::new(),
        }
    }

    pub fn start(instance: usize, launch: &Launch) -> Result<Self> {
        let (reader, writer) = std::io::pipe().context("make a pipe")?;
        let mut command = launch.to_command(&[])?;
        command.stdin(Stdio::null()).stdout(writer.try_clone().context("make a pipe")?).stderr(writer).process_group(0);
        if !launch.is_supervised {
            // SAFETY: it makes one system call. A supervised device notices the agent's death by itself.
            unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
        }
        let output = Some(Intake::new(reader.into(), LONGEST_LINE)?);
        let pid = Some(Pid::from_child(&command.spawn().map_err(|cause| launch.explain(&command, cause))?));
        Ok(Self { is_supervised: launch.is_supervised, pid, output, ..Self::external(instance) })
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only if the group is empty.
        let _ = self.pid.map(|pid| kill_process_group(pid, signal));
    }

    pub fn terminate(&mut self) {
        self.was_terminated = true;
        self.signal(Signal::TERM);
    }

    pub fn ask(&mut self, purpose: Purpose, request: Request) {
        if let Some(client) = &mut self.client {
            self.purposes.insert(client.send(request), purpose);
        }
    }

    /// What the device has said. `client` is gone once it has hung up.
    pub fn listen(&mut self) -> Option<Event> {
        loop {
            match self.client.as_mut()?.receive().inspect_err(|_| self.client = None).ok()?? {
                Notice::State(state) => {
                    self.state = Some(state);
                    return Some(Event::Entered(self.instance, state));
                }
                Notice::Answer { number, answer } => match self.purposes.remove(&number) {
                    None | Some(Purpose::None) => {}
                    Some(purpose) => return Some(Event::Answered(self.instance, purpose, answer)),
                },
                Notice::Signal(signal) => self.caught = Some(signal),
                Notice::Hello(_) => {}
            }
        }
    }

    /// One read's worth of lines.
    pub fn read(&mut self) -> Option<String> {
        let output = self.output.as_mut()?;
        let lines = output.read();
        if output.has_ended() {
            self.output = None;
        }
        lines
    }

    /// What was wrong with its end. An external device has no status.
    pub fn fault(&self, status: Option<ExitStatus>) -> Option<String> {
        let before =
            self.state.filter(|state| !state.is_final()).map(|state| format!(" in {state}")).unwrap_or_default();
        // Ctrl-C is the ordinary end of an external device.
        let signal = status.and_then(|it| it.signal().or(self.caught));
        // A shell, or Java, passes a signal on as 128 plus its number.
        let signal_passed_on = status.and_then(|it| it.code()).map(|code| code - 128);
        if self.was_terminated && signal.or(signal_passed_on) == Some(libc::SIGTERM) {
            return None;
        }
        let name =
            signal.map(|it| signal_hook::low_level::signal_name(it).map_or(format!("signal {it}"), String::from));
        match (name, status.and_then(|it| it.code()), self.state) {
            (Some(name), ..) => Some(format!("was ended by {name}{before}")),
            (_, Some(code @ 1..), _) => Some(format!("exited with status {code}{before}")),
            (_, _, Some(State::Error)) => Some("went to ERROR".into()),
            (_, None, state) if state != Some(State::Exiting) => Some(format!("has gone{before}")),
            (_, _, None) if self.is_supervised => {
                Some("exited before it registered; if it is no libfmq device, give it supervised = false".into())
            }
            _ => None,
        }
    }
}

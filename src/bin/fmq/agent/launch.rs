//! Starting one device: by an agent, by `fmq join`, or by a user's shell.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use fmq::device::remote::Run;
use fmq::error::{Context, Error, Result, bail, error};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::protocol::Launch;
use crate::topology::program;

const EXTENSION: &str = "launch";

impl Launch {
    /// `front` goes before the command, as `gdb --args` does.
    pub fn to_command(&self, front: &[String]) -> Result<Command> {
        let mut words = front.iter().chain(&self.command).chain(&self.flags).cloned().collect::<Vec<_>>();
        if front.is_empty() && self.command.is_empty() {
            bail!(Config, "{:?} has no command in the topology; give one after --", self.id);
        }
        let name = words.remove(0);
        let base = if front.is_empty() { self.folder.clone() } else { std::env::current_dir().unwrap_or_default() };
        let mut command = Command::new(program::find(&name, &base, &self.environment)?);
        if let Some(own) = self.command.first().filter(|_| !front.is_empty()) {
            words[front.len() - 1] = program::find(own, &self.folder, &self.environment)?.display().to_string();
        }
        command.args(words).current_dir(&self.folder).envs(self.environment.iter().cloned());
        if !self.cpus.is_empty() {
            let mut wanted = CpuSet::new();
            self.cpus.iter().for_each(|&cpu| wanted.set(cpu));
            let pin = move || {
                // The kernel silently leaves out the CPUs that it cannot give.
                let is_pinned = sched_setaffinity(None, &wanted).is_ok() && sched_getaffinity(None)? == wanted;
                if is_pinned { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EDOM)) }
            };
            // SAFETY: `pin` makes two system calls, and neither allocates nor locks.
            unsafe { command.pre_exec(pin) };
        }
        Ok(command)
    }

    /// Why the command of [`Launch::to_command`] did not start.
    pub fn explain(&self, command: &Command, cause: io::Error) -> Error {
        let program = command.get_program();
        match cause.raw_os_error() {
            Some(libc::EDOM) => error!(Config, "this host cannot give it all the CPUs {:?}; change `cpus`", self.cpus),
            Some(libc::ENOENT) => {
                error!(Config, "the interpreter that {program:?} names is missing; check its first line")
            }
            _ => error!(System, "cannot run {program:?}: {cause}"),
        }
    }

    pub fn for_shell(&self) -> String {
        let found = |name| program::find(name, &self.folder, &self.environment).map(|it| it.display().to_string());
        let program = self.command.first().map_or("PROGRAM".into(), |name| found(name).unwrap_or(name.clone()));
        let cpus = self.cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let mut words = vec!["env".into(), "-C".into(), self.folder.display().to_string()];
        words.extend(self.environment.iter().map(|(name, value)| format!("{name}={value}")));
        words.extend(["taskset".into(), "-c".into(), cpus].into_iter().filter(|_| !self.cpus.is_empty()));
        words.extend([&program].into_iter().chain(self.command.iter().skip(1)).chain(&self.flags).cloned());
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    /// Leaves it in the run's folder, for [`Launch::posted`].
    pub fn post(&self, run: &Run, instance: usize) -> Result<()> {
        let path = run.folder().join(format!("{instance}.{EXTENSION}"));
        serde_json::to_vec(self)
            .map_err(io::Error::from)
            .and_then(|it| std::fs::write(&path, it))
            .context(format_args!("write {path:?}"))
    }

    /// The external devices of a run on this host.
    pub fn posted(run: &Run) -> Vec<Self> {
        let paths = std::fs::read_dir(run.folder()).into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |path: PathBuf| serde_json::from_slice(&std::fs::read(path).ok()?).ok();
        paths.filter(|path| path.extension().is_some_and(|it| it == EXTENSION)).filter_map(read).collect()
    }
}

//! `--detach`: the run goes on in a child with no terminal, and the parent shows how its start goes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;

use fmq::error::{Context, Result, bail};
use fmq::logging::print;
use fmq::text::plain;
use rustix::process::{Pid, WaitOptions, setsid, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

/// Follows the child's lines, once the parent need not wait any longer.
pub const IN_BACKGROUND: u8 = 0;

/// The child continues, with a pipe to the parent. The parent breaks. No thread may have been started yet.
pub fn detach(run: &str, log: &Path) -> Result<ControlFlow<ExitCode, PipeWriter>> {
    let file = File::options().create(true).append(true).open(log).context(format_args!("open the log {log:?}"))?;
    let (reader, writer) = io::pipe().context("make a pipe")?;
    // SAFETY: the process has one thread, so the child may do anything.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()).context("start a process"),
        child => Pid::from_raw(child),
    };
    if child.is_none() {
        let nothing = File::open("/dev/null").context("open /dev/null")?;
        setsid()
            .and(dup2_stdin(nothing))
            .and(dup2_stdout(&file))
            .and(dup2_stderr(&file))
            .context("leave the terminal")?;
        return Ok(ControlFlow::Continue(writer));
    }
    drop(writer);
    let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
    while reader.read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        if line == [IN_BACKGROUND] {
            let name = plain(&shlex::try_quote(run).unwrap_or_default());
            let _ = writeln!(
                io::stderr(),
                "fmq: the run goes on, and logs to {log:?}; end it with: fmq ctl --run {name} stop"
            );
            print(&format!("{}\n", plain(run)));
            return Ok(ControlFlow::Break(ExitCode::SUCCESS));
        }
        let _ = io::stderr().write_all(&std::mem::take(&mut line));
    }
    match waitpid(child, WaitOptions::empty()).context("wait for the run")?.and_then(|(_, it)| it.exit_status()) {
        Some(0) => Ok(ControlFlow::Break(ExitCode::SUCCESS)),
        _ => bail!(State, "the run has failed; its log is {log:?}"),
    }
}

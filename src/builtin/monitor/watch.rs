//! The modes that stay: `--monitor` and `--interactive`.
//!
//! The kernel says whether a process lives, so one that is only paused is never taken for dead.

use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::stdin;

use super::{remove, report};
use crate::builtin::tool::is_set;
use crate::config::Config;
use crate::device::{Flow, Signals, Terminal};
use crate::error::{Context, ErrorKind, Result};
use crate::logging::{self, Severity, log};
use crate::os::{self, Deadline};
use crate::transport::shmem::{Presence, ShmId};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const KEYS: &str = "Keys:  b report now   x remove the session   h this text   q quit";

struct Watch {
    shmid: ShmId,
    /// Whether it removes a session that its processes have left.
    tidies: bool,
    is_view_only: bool,
    force: bool,
    ends_with_session: bool,
    timeout: Duration,
    /// When to stop waiting for a session. `None` once there has been one.
    first_due: Option<Deadline>,
    has_seen_processes: bool,
    removal_due: Option<Deadline>,
}

pub fn run(config: &Config, shmid: ShmId) -> Result<()> {
    let asks = |switch| is_set(config, switch);
    let duration = |key, least| config.require(key, |it| it.to_whole(least..=u64::MAX)).map(Duration::from_millis);
    let (timeout, interval) = (duration("timeout", 0)?, duration("interval", 1)?);
    if asks("daemonize") && !asks("interactive") {
        daemonize(asks("verbose"))?;
    }
    let mut watch = Watch {
        shmid,
        tidies: asks("monitor") && !asks("view"),
        is_view_only: asks("view"),
        force: asks("force"),
        ends_with_session: asks("self-destruct"),
        timeout,
        first_due: Some(Deadline::after(2 * timeout)),
        has_seen_processes: false,
        removal_due: None,
    };
    watch.serve(asks("interactive").then_some(interval))?;
    if asks("clean-on-exit") {
        watch.remove_unless_in_use(watch.force)?;
    }
    Ok(())
}

fn daemonize(keeps_log: bool) -> Result<()> {
    if keeps_log {
        logging::open_file("fairmq-shmmonitor", true, Severity::Trace)?;
    }
    // SAFETY: the tool has started no thread.
    let outcome = if unsafe { libc::daemon(0, 0) } == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) };
    outcome.context("go into the background")
}

impl Watch {
    /// With an interval between reports, it also obeys keys until its input ends.
    fn serve(&mut self, interval: Option<Duration>) -> Result<()> {
        let signals = Signals::catch()?;
        let _terminal = interval.and_then(|_| Terminal::without_line_editing());
        let mut reads_keys = interval.is_some();
        let mut report_due = interval.map_or(Deadline::Never, |_| Deadline::after(Duration::ZERO));
        log!(Info, "Watching session {}.{}", self.shmid, if reads_keys { format!(" {KEYS}") } else { String::new() });
        while signals.received().is_none() && self.look()? == Flow::Continue {
            if let Some(interval) = interval.filter(|_| report_due.has_passed()) {
                report::show(self.shmid)?;
                report_due = Deadline::after(interval);
            }
            let mut watched = [signals.poll_fd(), PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
            os::poll(&mut watched[..1 + usize::from(reads_keys)], report_due.min(Deadline::after(LOOK_EVERY)))?;
            if !watched[1].revents().is_empty() {
                let mut key = [0u8];
                match rustix::io::read(stdin(), &mut key) {
                    Ok(1) if key == *b"q" => break,
                    Ok(1) => self.obey(key[0])?,
                    Err(Errno::INTR | Errno::AGAIN) => {}
                    _ => reads_keys = false,
                }
            }
        }
        Ok(())
    }

    fn look(&mut self) -> Result<Flow> {
        let presence = self.shmid.presence()?;
        if presence == Presence::Absent {
            (self.has_seen_processes, self.removal_due) = (false, None);
            let is_over = self.ends_with_session && self.first_due.is_none_or(Deadline::has_passed);
            return Ok(if is_over { Flow::Done } else { Flow::Continue });
        }
        self.first_due = None;
        match presence {
            Presence::Live { .. } => (self.has_seen_processes, self.removal_due) = (true, None),
            // It was prepared for devices that have yet to come.
            Presence::Kept if !self.has_seen_processes => {}
            _ if self.tidies && self.removal_due.get_or_insert(Deadline::after(self.timeout)).has_passed() => {
                self.removal_due = None;
                self.remove_unless_in_use(false)?;
            }
            _ => {}
        }
        Ok(Flow::Continue)
    }

    fn obey(&self, key: u8) -> Result<()> {
        match key {
            b'b' => report::show(self.shmid)?,
            b'x' => self.remove_unless_in_use(self.force)?,
            key if key.is_ascii_graphic() => log!(Info, "{KEYS}"),
            _ => {}
        }
        Ok(())
    }

    fn remove_unless_in_use(&self, force: bool) -> Result<()> {
        if self.is_view_only {
            log!(Warn, "Nothing is removed under --view.");
            return Ok(());
        }
        match remove(self.shmid, force) {
            Err(cause) if cause.kind() == ErrorKind::State => log!(Warn, "{cause}"),
            removed => removed?,
        }
        Ok(())
    }
}

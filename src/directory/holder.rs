//! The channel that has bound a name, and how to tell that it is dead before its lease runs out.

use std::fmt::{self, Display};
use std::io::ErrorKind::ConnectionRefused;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use crate::os;
use crate::text::plain;
use crate::transport::Name;

const PROBE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub name: String,
    /// A name is claimed first, and bound after that.
    pub address: Option<String>,
    /// `id: channel`.
    pub channel: String,
    pub host: String,
    pub pid: u32,
    /// Where the pid means this process, and where loopback reaches it.
    pid_space: Option<String>,
    network_space: Option<String>,
}

impl Holder {
    pub(super) fn here(name: &Name, channel: &str) -> Self {
        Self {
            name: name.text().into(),
            address: None,
            channel: channel.into(),
            host: os::host_name(),
            pid: std::process::id(),
            pid_space: own_space("pid"),
            network_space: own_space("net"),
        }
    }

    /// Its process is gone, or its host says that nothing listens at its port. Silence proves nothing.
    pub(super) fn is_surely_dead(&self) -> bool {
        let is_own = |space: &Option<String>, kind| space.is_some() && *space == own_space(kind);
        let pid = i32::try_from(self.pid).ok().and_then(Pid::from_raw).filter(|_| is_own(&self.pid_space, "pid"));
        if pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
            return true;
        }
        let port = self.address.as_ref().and_then(|it| it.strip_prefix("tcp://")?.parse::<SocketAddr>().ok());
        port.filter(|it| !it.ip().is_loopback() || is_own(&self.network_space, "net"))
            .and_then(|it| TcpStream::connect_timeout(&it, PROBE_TIMEOUT).err())
            .is_some_and(|cause| cause.kind() == ConnectionRefused)
    }
}

impl Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (pid {} on {})", plain(&self.channel), self.pid, plain(&self.host))
    }
}

/// Names one of this process's namespaces, among those of all hosts.
fn own_space(kind: &str) -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = Path::new("/proc/self/ns").join(kind).read_link().ok()?;
    Some(format!("{}/{}", boot.trim(), namespace.display()))
}

//! Addresses: `tcp://host:port`, `ipc://path`, `ipc://@abstract` and `inproc://name`.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Result, bail, error};
use crate::text::parse_whole;

/// What `sockaddr_un` holds, less the closing zero.
const MAX_IPC_PATH: usize = 107;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// Port 0 stands for `*`: none was chosen.
    Tcp {
        host: String,
        port: u16,
    },
    /// A leading `@` selects the abstract namespace.
    Ipc(String),
    Inproc(String),
}

impl Address {
    /// Where its socket lies in the file system, if it does.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Ipc(path) if !path.starts_with('@') => Some(Path::new(path)),
            _ => None,
        }
    }

    /// Replaces a host or interface name by its IP address, IPv4 if it has one. `*` stays.
    pub fn resolve(self) -> Result<Self> {
        match self {
            Self::Tcp { host, port } if host != "*" => Ok(Self::Tcp { host: ip_of(&host)?.to_string(), port }),
            other => Ok(other),
        }
    }
}

/// The IP address of a host, of a network interface, or of `*` (all interfaces).
pub fn ip_of(host: &str) -> Result<IpAddr> {
    if host == "*" {
        return Ok(Ipv4Addr::UNSPECIFIED.into());
    }
    if let Ok(ip) = host.parse() {
        return Ok(ip);
    }
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let mut found: Vec<IpAddr> = interfaces.iter().filter(|it| it.name == host).map(if_addrs::Interface::ip).collect();
    if found.is_empty() {
        let addresses = (host, 0).to_socket_addrs();
        let addresses = addresses.map_err(|cause| error!(NotFound, "cannot resolve host {host:?}: {cause}"))?;
        found.extend(addresses.map(|address| address.ip()));
    }
    found.into_iter().min_by_key(IpAddr::is_ipv6).ok_or_else(|| error!(NotFound, "host {host:?} has no address"))
}

/// Each IPv4 address of this host, with the name of its interface.
pub fn ipv4_interfaces() -> impl Iterator<Item = (String, IpAddr)> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.into_iter().map(|it| (it.name.clone(), it.ip())).filter(|(_, ip)| ip.is_ipv4())
}

/// The network interface of the default route.
pub fn default_interface() -> Option<String> {
    let routes = std::fs::read_to_string("/proc/net/route").ok()?;
    let mut routes = routes.lines().filter_map(|line| line.split_once('\t'));
    routes.find(|(_, rest)| rest.starts_with("00000000")).map(|(interface, _)| interface.into())
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let place = || format!("address {text:?}");
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            _ if text.contains('\0') => bail!(Config, "{} holds a zero byte", place()),
            "tcp" => {
                let Some((host, port)) = rest.rsplit_once(':').filter(|(host, _)| !host.is_empty()) else {
                    bail!(Config, "{} needs a host and a port, as in tcp://localhost:5555", place());
                };
                let port = if port == "*" { "0" } else { port };
                let port = parse_whole(port, 0..=u16::MAX).map_err(|cause| cause.at("port").at(place()))?;
                Ok(Self::Tcp { host: host.trim_matches(['[', ']']).into(), port })
            }
            "ipc" | "inproc" if rest.is_empty() => bail!(Config, "{} has no name after ://", place()),
            "ipc" if rest.len() > MAX_IPC_PATH => bail!(Config, "{} has a path over {MAX_IPC_PATH} bytes", place()),
            "ipc" => Ok(Self::Ipc(rest.into())),
            "inproc" => Ok(Self::Inproc(rest.into())),
            _ => bail!(Config, "{} must start with tcp://, ipc:// or inproc://", place()),
        }
    }
}

impl Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } => {
                let port = if *port == 0 { "*".into() } else { port.to_string() };
                let (open, close) = if host.contains(':') { ("[", "]") } else { ("", "") };
                write!(formatter, "tcp://{open}{host}{close}:{port}")
            }
            Self::Ipc(path) => write!(formatter, "ipc://{path}"),
            Self::Inproc(name) => write!(formatter, "inproc://{name}"),
        }
    }
}

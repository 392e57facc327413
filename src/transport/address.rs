//! Addresses: `tcp://host:port`, `ipc://path`, `ipc://@abstract`, `inproc://name` and `name://name`.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::str::FromStr;

use rustix::net::{SocketAddrAny, SocketAddrUnix};

use super::Name;
use crate::error::{Context, Error, Result, bail, error};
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
    Name(Name),
}

/// Whether binding to this host means all interfaces.
pub fn is_wildcard(host: &str) -> bool {
    matches!(host, "*" | "0.0.0.0" | "::")
}

impl Address {
    /// Where its socket lies in the file system, if it does.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Ipc(path) if !path.starts_with('@') => Some(Path::new(path)),
            _ => None,
        }
    }

    /// Whether it leaves the host or the port open, so that nobody can connect to it.
    pub fn has_wildcard(&self) -> bool {
        matches!(self, Self::Tcp { host, port } if host == "*" || *port == 0)
    }

    /// What a name points at now. Any other address is its own target.
    pub fn target(&self) -> Option<Self> {
        match self {
            Self::Name(name) => name.target().map(|target| target.address),
            other => Some(other.clone()),
        }
    }

    /// Of a resolved `tcp://` or `ipc://` address.
    pub fn to_socket(&self) -> Result<SocketAddrAny> {
        let unix = match self {
            Self::Tcp { host, port } => return Ok(SocketAddr::new(ip_of(host)?, *port).into()),
            Self::Ipc(path) => match path.strip_prefix('@') {
                Some(name) => SocketAddrUnix::new_abstract_name(name.as_bytes()),
                None => SocketAddrUnix::new(path.as_str()),
            },
            Self::Inproc(_) | Self::Name(_) => bail!(Internal, "{self} has no socket"),
        };
        unix.map(Into::into).context(format_args!("use {self}"))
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

/// The IP address of `network-interface`, or else of the interface of the default route.
pub fn own_ip(interface: Option<&str>) -> Result<Option<IpAddr>> {
    match interface.filter(|&name| name != "default") {
        Some(name) => ip_of(name).map(Some).map_err(|cause| cause.at("--network-interface")),
        None => Ok(default_interface().and_then(|name| ip_of(&name).ok())),
    }
}

/// For a host with no default route: its first address that is not loopback, if it has one.
pub fn outward_ip() -> IpAddr {
    ipv4_interfaces().map(|(_, ip)| ip).find(|ip| !ip.is_loopback()).unwrap_or(Ipv4Addr::LOCALHOST.into())
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let place = || format!("address {text:?}");
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            _ if text.contains('\0') => bail!(Config, "{} holds a zero byte", place()),
            "tcp" => {
                let parts = rest.rsplit_once(':').map(|(host, port)| (host.trim_matches(['[', ']']), port));
                let Some((host, port)) = parts.filter(|(host, _)| !host.is_empty()) else {
                    bail!(Config, "{} needs a host and a port, as in tcp://localhost:5555", place());
                };
                let port = if port == "*" { "0" } else { port };
                let port = parse_whole(port, 0..=u16::MAX).map_err(|cause| cause.at("port").at(place()))?;
                Ok(Self::Tcp { host: host.into(), port })
            }
            "ipc" | "inproc" | "name" if rest.is_empty() => bail!(Config, "{} has no name after ://", place()),
            "ipc" if rest.len() > MAX_IPC_PATH => bail!(Config, "{} has a path over {MAX_IPC_PATH} bytes", place()),
            "ipc" => Ok(Self::Ipc(rest.into())),
            "inproc" => Ok(Self::Inproc(rest.into())),
            "name" => Name::unescape(rest).map(Self::Name).map_err(|cause| cause.at(place())),
            _ => bail!(Config, "{} must start with tcp://, ipc://, inproc:// or name://", place()),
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
            Self::Name(name) => write!(formatter, "name://{name}"),
        }
    }
}

//! Lists of endpoints, and binding with automatic ports.

use std::os::unix::fs::FileTypeExt;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags};

use super::{ChannelConfig, Method};
use crate::error::{ErrorKind, Result, bail};
use crate::os;
use crate::transport::Address;

#[derive(Clone)]
pub struct Endpoint {
    pub method: Method,
    pub address: Address,
    /// It was written with `@`, `+` or `>`.
    pub has_prefix: bool,
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let prefix = match self.method {
            _ if !self.has_prefix => "",
            Method::Bind => "@",
            Method::Connect => "+",
        };
        write!(formatter, "{prefix}{}", self.address)
    }
}

pub fn parse_list(list: &str, default: Option<Method>) -> Result<Vec<Endpoint>> {
    list.split(',').map(|text| parse(text.trim(), default)).collect()
}

fn parse(text: &str, default: Option<Method>) -> Result<Endpoint> {
    let prefixed = (text.strip_prefix('@').map(|rest| (Method::Bind, rest)))
        .or_else(|| text.strip_prefix(['+', '>']).map(|rest| (Method::Connect, rest)));
    let Some((method, rest)) = prefixed.or(default.map(|method| (method, text))) else {
        bail!(Config, "no method is given for {text:?}; add method=bind or method=connect");
    };
    let address: Address = rest.parse()?;
    if method == Method::Connect && address.has_wildcard() {
        bail!(Config, "cannot connect to {rest:?}: give the host and the port of the binding side");
    }
    Ok(Endpoint { method, address, has_prefix: prefixed.is_some() })
}

/// Binds, and returns the address that it got.
///
/// A busy port moves only if the peers can learn of that, or the user asked for it.
pub fn bind(mut bind: impl FnMut(&Address) -> Result<()>, address: Address, config: &ChannelConfig) -> Result<Address> {
    let Address::Tcp { host, port } = &address else {
        if let Address::Ipc(path) = &address {
            check_ipc_path(path)?;
        }
        return bind(&address).map(|()| address);
    };
    // Port 1 is how FairMQ says "any".
    let is_chosen = *port > 1 || (*port == 1 && config.auto_bind == Some(false));
    if is_chosen {
        match bind(&address) {
            Err(cause) if cause.kind() != ErrorKind::AddressInUse => return Err(cause),
            Err(_) if config.auto_bind.unwrap_or(config.address_is_published) => {}
            Err(_) => bail!(AddressInUse, "cannot bind {address}: port {port} is in use; free it or choose another"),
            Ok(()) => return Ok(address),
        }
    }
    let (low, high) = config.port_range;
    let start = os::random() as usize % (low..=high).len().max(1);
    for port in (low..=high).cycle().skip(start).take((low..=high).len()) {
        let candidate = Address::Tcp { host: host.clone(), port };
        match bind(&candidate) {
            Err(cause) if cause.kind() == ErrorKind::AddressInUse => {}
            outcome => return outcome.map(|()| candidate),
        }
    }
    bail!(AddressInUse, "cannot bind {address}: no port is free from portRangeMin {low} to portRangeMax {high}")
}

/// Binding replaces what lies at the path, which is right only for a socket that its process left behind.
fn check_ipc_path(path: &str) -> Result<()> {
    let Some(found) = std::fs::symlink_metadata(path).ok().filter(|_| !path.starts_with('@')) else { return Ok(()) };
    if !found.file_type().is_socket() {
        // Scripts reserve a name with `mktemp`.
        if found.is_file() && found.len() == 0 {
            return Ok(());
        }
        bail!(AddressInUse, "cannot bind ipc://{path}: a file that is not a socket lies there");
    }
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let answer = net::socket_with(AddressFamily::UNIX, net::SocketType::STREAM, flags, None)
        .and_then(|probe| net::connect(probe, &SocketAddrUnix::new(path)?));
    if matches!(answer, Ok(()) | Err(Errno::AGAIN)) {
        bail!(AddressInUse, "cannot bind ipc://{path}: another socket is bound there");
    }
    Ok(())
}

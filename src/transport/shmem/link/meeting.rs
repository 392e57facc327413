//! The sockets at which ports meet. They carry a greeting and no data.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use crate::error::{Context, Result, bail};
use crate::os::fork::Private;
use crate::transport::bound_file::BoundFile;
use crate::transport::shmem::session;
use crate::transport::{Address, ip_of};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Of a resolved `tcp://` or `ipc://` address.
pub fn socket_address(address: &Address) -> Result<SocketAddrAny> {
    let unix = match address {
        Address::Tcp { host, port } => return Ok(SocketAddr::new(ip_of(host)?, *port).into()),
        Address::Ipc(path) => match path.strip_prefix('@') {
            Some(name) => SocketAddrUnix::new_abstract_name(name.as_bytes()),
            None => SocketAddrUnix::new(path.as_str()),
        },
        Address::Inproc(_) => bail!(Internal, "{address} has no socket"),
    };
    unix.map(Into::into).context(format_args!("use {address}"))
}

fn open(target: &SocketAddrAny) -> Result<Private<OwnedFd>, Errno> {
    let socket = Private::open(|| net::socket_with(target.address_family(), SocketType::STREAM, FLAGS, None))?;
    if target.address_family() != AddressFamily::UNIX {
        sockopt::set_tcp_nodelay(&*socket, true)?;
        sockopt::set_socket_reuseaddr(&*socket, true)?;
    }
    Ok(socket)
}

/// Starts to connect.
pub fn dial(target: &SocketAddrAny) -> Result<Private<OwnedFd>, Errno> {
    let socket = open(target)?;
    match net::connect(&*socket, target) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(cause) => Err(cause),
    }
}

pub struct Listener {
    /// First, so that it goes before the socket closes.
    _file: Option<BoundFile>,
    pub socket: Private<OwnedFd>,
}

impl Listener {
    pub fn bind(address: &Address) -> Result<Self> {
        let target = socket_address(address)?;
        // The channel has checked that nothing of value lies there.
        address.file().into_iter().for_each(session::remove);
        let socket = open(&target).and_then(|socket| {
            net::bind(&*socket, &target)?;
            net::listen(&*socket, libc::SOMAXCONN).map(|()| socket)
        });
        let socket = socket.context(format_args!("bind {address}"))?;
        Ok(Self { socket, _file: BoundFile::of(address) })
    }

    pub fn accept(&self) -> Result<Private<OwnedFd>, Errno> {
        Private::open(|| net::accept_with(&*self.socket, FLAGS))
    }
}

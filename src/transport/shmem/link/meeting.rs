//! The sockets at which ports meet. They carry a greeting and no data.

use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrAny, SocketFlags, SocketType, sockopt};

use crate::error::{Context, Result};
use crate::os::fork::Private;
use crate::transport::Address;
use crate::transport::bound_file::BoundFile;
use crate::transport::shmem::session;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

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
        let target = address.to_socket()?;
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

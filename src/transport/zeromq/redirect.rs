//! Connects libzmq to names. It dials a placeholder, and the `connect` hook sends that to the name's target.
//!
//! libzmq then keeps one queue for the name, wherever it moves.

use std::collections::hash_map::{Entry, HashMap};
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, Shutdown, SocketFlags, SocketType, sockopt};

use super::ffi::{RawSocket, SocketOption};
use super::greeting::NAME_PROPERTY;
use super::network::{self, Network};
use crate::error::{Context, Result, error};
use crate::os::fork::Private;
use crate::transport::{Address, Name, Target};

/// 0.128.0.0/9, to which no packet can be sent.
const FIRST_PLACEHOLDER: u32 = 1 << 23;

/// The addresses that libzmq has for one socket's names.
#[derive(Default)]
pub struct Aliases(HashMap<String, (Address, Option<Placeholder>)>);

impl Aliases {
    /// Returns the address to bind. Its handshakes will show the name.
    pub fn bind(&mut self, name: &Name, raw: &RawSocket) -> Result<Address> {
        let (target, digest) = (name.target().ok_or_else(|| error!(Internal, "no address to bind"))?, name.digest());
        let property = format!("{NAME_PROPERTY}{digest}:{digest}");
        raw.set_bytes(SocketOption::Metadata, property.as_bytes()).context("add a name to the handshake")?;
        self.0.insert(name.text().into(), (target.address.clone(), None));
        Ok(target.address)
    }

    /// Returns the address to connect to.
    pub fn connect(&mut self, name: &Name) -> Address {
        // A bind that failed has left its address here.
        let placeholder = self.remove(name).and_then(|(_, known)| known).unwrap_or_else(|| Placeholder::new(name));
        let address = Address::Tcp { host: placeholder.0.to_string(), port: 1 };
        self.0.insert(name.text().into(), (address.clone(), Some(placeholder)));
        address
    }

    pub fn remove(&mut self, name: &Name) -> Option<(Address, Option<Placeholder>)> {
        self.0.remove(name.text())
    }
}

/// Stands for a name for as long as it lives.
pub struct Placeholder(Ipv4Addr);

impl Placeholder {
    fn new(name: &Name) -> Self {
        network::with(|network| {
            loop {
                let ip = Ipv4Addr::from(FIRST_PLACEHOLDER | (network.next_id() as u32 % FIRST_PLACEHOLDER));
                if let Entry::Vacant(free) = network.placeholders.entry(ip) {
                    free.insert(name.clone());
                    return Self(ip);
                }
            }
        })
    }

    pub fn includes(ip: &Ipv4Addr) -> bool {
        ip.to_bits() / FIRST_PLACEHOLDER == 1
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        network::with(|network| network.placeholders.remove(&self.0));
    }
}

/// Ends the links whose names have moved. A host that has vanished would hold them for minutes.
///
/// shmem's service thread looks for itself.
pub fn leave_old_targets() {
    network::with(|network| {
        let has_moved = |(name, target): &(Name, Target)| name.has_left(target);
        // What a peer sent before it closed is still read to the end.
        let old = network.links.values().filter(|link| link.sought.as_ref().is_some_and(has_moved));
        old.filter(|link| !link.has_hung_up()).for_each(|link| link.shut(Shutdown::Both));
    });
}

impl Network {
    /// Starts to connect a new socket of libzmq's to where the placeholder's name points.
    pub fn dial(&mut self, descriptor: RawFd, placeholder: Ipv4Addr) -> Result<(), Errno> {
        let name = self.placeholders.get(&placeholder).ok_or(Errno::CONNREFUSED)?.clone();
        let target = name.target().ok_or(Errno::CONNREFUSED)?;
        let address = target.address.to_socket().map_err(|_| Errno::CONNREFUSED)?;
        self.link(descriptor).ok_or(Errno::CONNREFUSED)?.sought = Some((name, target));
        // SAFETY: the link keeps it open.
        let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
        if address.address_family() != AddressFamily::INET {
            change_family(socket, address.address_family())?;
        }
        net::connect(socket, &address)
    }
}

/// Puts a socket of another family under the same descriptor, with the buffer sizes that libzmq has set.
fn change_family(socket: BorrowedFd<'_>, family: AddressFamily) -> Result<(), Errno> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let open = |family| Private::open(|| net::socket_with(family, SocketType::STREAM, flags, None));
    let sizes = |it: BorrowedFd<'_>| {
        Ok::<_, Errno>((sockopt::socket_send_buffer_size(it)?, sockopt::socket_recv_buffer_size(it)?))
    };
    let (other, given, default) = (open(family)?, sizes(socket)?, sizes(open(AddressFamily::INET)?.as_fd())?);
    // Setting a size ends the kernel's own tuning. It reports twice what was set.
    if given.0 != default.0 {
        sockopt::set_socket_send_buffer_size(&*other, given.0 / 2)?;
    }
    if given.1 != default.1 {
        sockopt::set_socket_recv_buffer_size(&*other, given.1 / 2)?;
    }
    // SAFETY: the descriptor stays open, and libzmq has not yet added it to an epoll set.
    let outcome = unsafe { libc::dup3(other.as_raw_fd(), socket.as_raw_fd(), libc::O_CLOEXEC) };
    if outcome < 0 { Err(Errno::CONNREFUSED) } else { Ok(()) }
}

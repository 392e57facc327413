//! What carries a client's requests to a server, and the replies back.

use std::fmt::{self, Display};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use crate::error::Result;
use crate::message::{self, Message};
use crate::os;
use crate::transport::{
    Address, Buffers, Bulletin, Events, Sent, Socket, SocketSpec, SocketType, Transport, TransportKind,
    TransportOptions,
};

/// It displays as the server's address.
pub trait Wire: Display + Send {
    /// Of a client's requests. It is above 1 only where no reply can be dropped, since the next would hide that.
    const MOST_OPEN: usize;

    /// A number for the present link, if there is one. What was on its way may be lost once that changes.
    fn link(&self) -> Option<u64>;
    /// Says whether the frame has gone. None waits for a link, since it would be stale by the time that a server came.
    fn send(&mut self, frame: &[u8]) -> Result<bool>;
    fn receive(&mut self, reply: &mut Message) -> Result<bool>;

    /// As in [`super::History`]. One that has none wakes its owner in another way.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A connection of its own to one server.
pub struct Dealer {
    pub socket: Box<dyn Socket>,
    pub bulletin: Arc<Bulletin>,
    address: Address,
}

impl Dealer {
    /// The transport for the dealers of a channel on this one.
    pub fn transport_for(transport: &Arc<Transport>) -> Result<Arc<Transport>> {
        match transport.kind() {
            TransportKind::Zeromq => Ok(transport.clone()),
            TransportKind::Shmem => Transport::new(TransportKind::Zeromq, &TransportOptions::default()),
        }
    }

    pub fn connect(zeromq: &Transport, label: String, address: &Address) -> Result<Self> {
        let bulletin = Arc::<Bulletin>::default();
        let mut socket = zeromq.open_socket(SocketSpec {
            socket_type: SocketType::Dealer,
            // The same device may run twice, and a router takes each identity once.
            identity: format!("{:016x}", os::random()),
            label,
            buffers: Buffers::DEFAULT,
            sequencing: None,
            bulletin: bulletin.clone(),
            is_expendable: true,
        })?;
        socket.connect(address)?;
        Ok(Self { socket, bulletin, address: address.clone() })
    }
}

impl Display for Dealer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(formatter)
    }
}

impl Wire for Dealer {
    /// The server reads one batch while the one before is on its way.
    const MOST_OPEN: usize = 2;

    fn link(&self) -> Option<u64> {
        self.bulletin.peers().pop().map(u64::from)
    }

    fn send(&mut self, frame: &[u8]) -> Result<bool> {
        Ok(self.link().is_some() && self.socket.try_send(&mut [Message::new(message::on_heap(frame))])? == Sent::Yes)
    }

    fn receive(&mut self, reply: &mut Message) -> Result<bool> {
        self.socket.try_receive(reply)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.descriptor())
    }

    fn arm(&mut self) -> Result<()> {
        self.socket.arm(Events::INPUT, false).map(drop)
    }
}

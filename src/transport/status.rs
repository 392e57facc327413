//! What any thread can learn about a socket, at no cost to the thread that uses it.

use std::sync::Arc;

/// Whole messages, summed over all peers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    pub messages: u64,
    /// `None` is no limit.
    pub capacity: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub peers: usize,
    /// Sent messages that the transport is not done with: see [`Receipt`]. `None` if the type cannot send.
    pub outgoing: Option<Queue>,
    /// `None` if the type cannot receive, and on zeromq, which does not tell.
    pub incoming: Option<Queue>,
    /// Those of the incoming messages whose sender has gone. Nobody keeps them if this end fails.
    pub leftovers: u64,
    /// Accepted messages that a peer will not get, once for each peer. zeromq tells only those of a disconnect.
    pub dropped: u64,
    /// The most bytes of messages that count as done, but that libzmq has yet to write. A crash loses them.
    pub unwritten: u64,
    /// What the wrappers of a socket add, by name: `gaps`, `repeats` and the like.
    pub figures: Vec<(&'static str, u64)>,
}

/// It may outlive the socket.
pub type Gauge = Arc<dyn Fn() -> Status + Send + Sync>;

/// Says whether the transport is done with all that was sent before the receipt was made, whichever peers it went to.
///
/// On shmem a receiver has then read it, and on zeromq a connection has taken it. Or else it was dropped, which
/// [`Status::dropped`] shows.
pub type Receipt = Box<dyn Fn() -> bool + Send + Sync>;

//! Sequenced channels: the sender numbers its messages, and the receiver hands each on once and in order.
//!
//! The transports carry the positions. [`super::merge`] does the ordering.

mod heartbeat;
mod marks;
mod options;
mod receiver;
mod sender;

use std::sync::Arc;

pub use options::{Mode, Options, Recording};

use self::receiver::Receiver;
use self::sender::Sender;
use super::history::History;
use super::tree::Branch;
use crate::error::Result;
use crate::transport::{Socket, SocketSpec, SocketType, Transport};

/// Wraps a socket that was opened with [`Options::sequencing`].
pub fn wrap(
    mut socket: Box<dyn Socket>,
    spec: &SocketSpec,
    options: &Options,
    transport: &Arc<Transport>,
    history: Option<Box<dyn History>>,
    branch: Option<Branch>,
) -> Result<Box<dyn Socket>> {
    if spec.socket_type.can_send() {
        socket = Box::new(Sender::new(socket, spec, options)?);
    }
    // Such a pull has nothing to order and gets no marks. Unwrapped, it takes no message from its ring before the user does.
    let only_shows_ids = spec.socket_type == SocketType::Pull && options.mode() == Mode::Ids;
    if spec.socket_type.can_receive() && !only_shows_ids {
        socket = Box::new(Receiver::new(socket, spec, options, transport, history, branch)?);
    }
    Ok(socket)
}

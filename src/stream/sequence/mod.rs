//! Sequenced channels: the sender numbers its messages, and the receiver hands each on once and in order.
//!
//! The transports carry the positions. [`super::merge`] does the ordering.

mod heartbeat;
mod options;
mod receiver;
mod sender;

use std::sync::Arc;

pub use options::{Mode, Options, Recording};

use self::receiver::Receiver;
use self::sender::Sender;
use super::history::History;
use crate::error::Result;
use crate::transport::{Socket, SocketSpec, Transport};

/// Wraps a socket that was opened with [`Options::sequencing`].
pub fn wrap(
    mut socket: Box<dyn Socket>,
    spec: &SocketSpec,
    options: &Options,
    transport: &Arc<Transport>,
    history: Option<Box<dyn History>>,
) -> Result<Box<dyn Socket>> {
    if spec.socket_type.can_send() {
        socket = Box::new(Sender::new(socket, spec, options)?);
    }
    if spec.socket_type.can_receive() {
        socket = Box::new(Receiver::new(socket, spec, options, transport, history)?);
    }
    Ok(socket)
}

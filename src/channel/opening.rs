//! Making a channel's socket: the transport's, inside the wrappers that the properties ask for.
//!
//! A channel that is opened by a call gets its properties one by one, so its socket is made anew before it first binds
//! or connects.

use std::sync::Arc;

use super::{Channel, ChannelConfig, Key, Open};
use crate::error::{Result, bail};
use crate::stream::swap::Swap;
use crate::transport::{Gauge, PeerCount, Socket, SocketSpec, SocketType, Transport};

pub struct Naming<'a> {
    pub name: &'a str,
    pub label: &'a str,
    pub identity: &'a str,
    pub socket_type: SocketType,
}

/// What other threads may ask of the socket.
pub struct Probes {
    pub peer_count: PeerCount,
    pub gauge: Gauge,
}

impl Probes {
    pub fn of(socket: &dyn Socket) -> Self {
        Self { peer_count: socket.peer_count(), gauge: socket.gauge() }
    }
}

pub fn open_socket(transport: &Arc<Transport>, naming: Naming<'_>, config: &ChannelConfig) -> Result<Box<dyn Socket>> {
    let Naming { name, label, identity, socket_type } = naming;
    let spec = SocketSpec { socket_type, identity: identity.into(), label: label.into(), buffers: config.buffers };
    let mut socket = transport.open_socket(spec.clone())?;
    if config.swap.size > 0 {
        socket = Box::new(Swap::wrap(socket, transport, name, &spec, &config.swap)?);
    }
    Ok(socket)
}

impl Open {
    /// Sets a property that decides what the socket is made of.
    pub(super) fn set_addition(&mut self, key: Key, value: &str) -> Result<()> {
        let mut config = self.config.clone();
        config.set(key, value)?;
        if config != self.config {
            let has_swap = self.config.swap.size > 0 && !self.is_outdated;
            if has_swap || self.is_watched || !self.attached.is_empty() {
                bail!(State, "{key} cannot change any more; set it before the channel binds, connects or is watched");
            }
            (self.config, self.is_outdated) = (config, true);
        }
        Ok(())
    }
}

impl Channel {
    pub(super) fn renew_socket(&self, open: &mut Open) -> Result<()> {
        if open.is_outdated {
            let Self { name, label, identity, socket_type, .. } = self;
            let naming = Naming { name, label, identity, socket_type: *socket_type };
            (open.socket, open.is_outdated) = (open_socket(&open.transport, naming, &open.config)?, false);
            self.probes.store(Arc::new(Probes::of(&*open.socket)));
        }
        Ok(())
    }
}

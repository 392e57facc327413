//! Making a channel's socket: the transport's, inside the wrappers that the properties ask for.
//!
//! A channel that is opened by a call gets its properties one by one, so its socket is made anew before it first binds
//! or connects.

use std::sync::Arc;

use super::stack::Stack;
use super::{Channel, ChannelConfig, Key, Open};
use crate::directory::{Names, User};
use crate::error::{Result, bail};
use crate::stream::history::{Client, Dealer, History, Recorded};
use crate::stream::sequence::{self, Recording};
use crate::stream::swap::Swap;
use crate::stream::tree::{Branch, Submitter, Uplink};
use crate::transport::{Address, Bulletin, Gauge, PeerCount, Socket, SocketSpec, SocketType, Transport};

pub struct Naming<'a> {
    pub name: &'a str,
    pub label: &'a str,
    pub identity: &'a str,
    pub socket_type: SocketType,
    pub bulletin: &'a Arc<Bulletin>,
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

pub fn open_socket(
    transport: &Arc<Transport>,
    naming: Naming<'_>,
    config: &ChannelConfig,
    names: &mut Names,
) -> Result<Stack> {
    let Naming { name, label, identity, socket_type, bulletin } = naming;
    config.sequence.validate(socket_type)?;
    let spec = SocketSpec {
        socket_type,
        identity: identity.into(),
        label: label.into(),
        buffers: config.buffers,
        sequencing: config.sequence.sequencing(socket_type),
        bulletin: bulletin.clone(),
        is_expendable: config.is_expendable,
    };
    let timeout = config.sequence.parent_timeout();
    let mut uplink = config.sequence.parent.map(|choice| Uplink::new(transport, &spec, choice, timeout)).transpose()?;
    let socket = match uplink.take_if(|_| socket_type == SocketType::Push) {
        Some(uplink) => Box::new(Submitter::new(uplink, &spec)?),
        None => transport.open_socket(spec.clone())?,
    };
    let stack = match config.swap.size {
        0 => Stack::Other(socket),
        _ => Stack::Swapping(Box::new(Swap::wrap(socket, transport, name, &spec, &config.swap)?)),
    };
    if spec.sequencing.is_none() {
        return Ok(stack);
    }
    let history = config.sequence.recording.as_ref().map(|it| open_history(it, transport, &spec, names)).transpose()?;
    let branch = uplink.map(|uplink| Branch::new(uplink, bulletin));
    sequence::wrap(stack.into_socket(), &spec, &config.sequence, transport, history, branch).map(Stack::Other)
}

fn open_history(
    recording: &Recording,
    transport: &Arc<Transport>,
    owner: &SocketSpec,
    names: &mut Names,
) -> Result<Box<dyn History>> {
    let address = match recording {
        Recording::Folder(path) => return Ok(Box::new(Recorded::new(path))),
        Recording::Served(address) => address.clone().resolve()?,
    };
    if let Address::Name(name) = &address {
        names.follow(
            name,
            &User { options: transport.directory(), label: &owner.label, interrupt: transport.interrupt() },
        )?;
    }
    let zeromq = Dealer::transport_for(transport)?;
    Ok(Box::new(Client::new(Dealer::connect(&zeromq, format!("{}: recording", owner.label), &address)?)))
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
            let Self { name, label, identity, socket_type, bulletin, .. } = self;
            let naming = Naming { name, label, identity, socket_type: *socket_type, bulletin };
            (open.socket, open.is_outdated) =
                (open_socket(&open.transport, naming, &open.config, &mut open.names)?, false);
            open.renewals += 1;
            self.probes.store(Arc::new(Probes::of(&*open.socket)));
        }
        Ok(())
    }
}

//! The endpoints of an open channel: adding and dropping them, also while another thread sends or receives.

use super::endpoint::{self, Endpoint};
use super::{Channel, ChannelConfig, Method, Open};
use crate::directory::User;
use crate::error::{Result, bail};
use crate::logging::log;
use crate::os::Deadline;
use crate::transport::{Address, Name, Target};

impl Channel {
    /// Binds or connects to each endpoint of a list, by its prefix or else by `method`.
    ///
    /// Returns the channel's new `address`: all its endpoints, with hosts resolved and ports as bound. If a host is
    /// unknown, the error is `ErrorKind::NotFound` and nothing was attached.
    pub fn attach(&self, list: &str, method: Option<Method>) -> Result<String> {
        self.with_open(|open| self.attach_all(open, resolved(list, method)?))
    }

    /// Like [`Channel::attach`], on any thread, and by default with the channel's own method.
    ///
    /// An address that the channel has already is refused, since its peer would get each message twice.
    pub fn add_endpoints(&self, list: &str, method: Option<Method>) -> Result<String> {
        // A slow name server must not hold up the channel's thread.
        let method = self.visit(|open| Ok(method.or(open.config.method)))?;
        let endpoints = resolved(list, method).map_err(|cause| cause.at(&self.label))?;
        self.visit(|open| match endpoints.iter().find(|it| open.has_attached(&it.address)) {
            Some(known) => bail!(AddressInUse, "it has {} already", known.address),
            None => self.attach_all(open, endpoints),
        })
    }

    /// Gives up each endpoint of a list, on any thread. Returns how many accepted messages that loses.
    ///
    /// zeromq waits for the endpoint's queues for up to `linger`, and the channel's own thread waits with it.
    pub fn detach(&self, list: &str) -> Result<u64> {
        let endpoints = resolved(list, Some(Method::Bind)).map_err(|cause| cause.at(&self.label))?;
        self.visit(|open| {
            if let Some(unknown) = endpoints.iter().find(|it| !open.has_attached(&it.address)) {
                let known = open.config.address.as_deref().unwrap_or("none");
                bail!(NotFound, "cannot drop {}: it is not among its addresses ({known})", unknown.address);
            }
            let deadline = Deadline::after_ms(open.config.linger_ms());
            let mut total = 0;
            for Endpoint { address, .. } in &endpoints {
                let lost = open.socket.detach(address, deadline)?;
                if let Address::Name(name) = address {
                    open.names.forget(name);
                }
                open.attached.retain(|it| it.address != *address);
                open.list_endpoints();
                if lost > 0 {
                    log!(Error, "{}: dropping {address} loses {lost} messages that were queued for it", self.label);
                }
                total += lost;
            }
            Ok(total)
        })
    }

    /// Its `address` as it is now, on any thread.
    pub fn endpoints(&self) -> Result<String> {
        self.visit(|open| Ok(open.config.address.clone().unwrap_or_default()))
    }

    fn attach_all(&self, open: &mut Open, endpoints: Vec<Endpoint>) -> Result<String> {
        self.renew_socket(open)?;
        for mut endpoint in endpoints {
            match (endpoint.method, &endpoint.address) {
                (method, Address::Name(name)) => open.attach_name(name, method, &self.label)?,
                (Method::Bind, _) => {
                    endpoint.address = endpoint::bind(|it| open.socket.bind(it), endpoint.address, &open.config)?
                }
                (Method::Connect, address) => open.socket.connect(address)?,
            }
            log!(Debug, "Attached channel {} to {endpoint} ({}) ({})", self.name, endpoint.method, self.socket_type);
            endpoint.has_prefix |= *open.config.method.get_or_insert(endpoint.method) != endpoint.method;
            open.attached.push(endpoint);
            open.list_endpoints();
        }
        Ok(open.config.address.clone().unwrap_or_default())
    }

    /// Like `with_open`, on any thread.
    pub(super) fn visit<T>(&self, work: impl FnOnce(&mut Open) -> Result<T>) -> Result<T> {
        let outcome = self.open.visit(|open| {
            let Some(open) = open else { bail!(State, "the channel is closed") };
            open.beacon.iter().for_each(|(_, latch)| latch.raise());
            work(open)
        });
        outcome.map_err(|cause| cause.at(&self.label))
    }
}

impl Open {
    fn attach_name(&mut self, name: &Name, method: Method, label: &str) -> Result<()> {
        let user = User { options: self.transport.directory(), label, interrupt: self.transport.interrupt() };
        let address = Address::Name(name.clone());
        if self.attached.iter().any(|it| it.address == address && it.method != method) {
            bail!(Config, "it cannot both bind and connect to {address}");
        }
        if method == Method::Connect {
            self.names.follow(name, &user)?;
            return self.socket.connect(&address);
        }
        let bind = |candidate: &Address| {
            name.point_at(Some(Target { address: candidate.clone(), is_registered: true }));
            self.socket.bind(&address)
        };
        // A port that an administrator has fixed does not move.
        let config = ChannelConfig { auto_bind: Some(false), ..self.config.clone() };
        self.names.bind(name, &user, |wanted| endpoint::bind(bind, wanted, &config))
    }

    fn has_attached(&self, address: &Address) -> bool {
        self.attached.iter().any(|it| it.address == *address)
    }

    fn list_endpoints(&mut self) {
        let list: Vec<String> = self.attached.iter().map(Endpoint::to_string).collect();
        self.config.address = Some(list.join(",")).filter(|list| !list.is_empty());
    }
}

fn resolved(list: &str, method: Option<Method>) -> Result<Vec<Endpoint>> {
    let resolve = |endpoint: Endpoint| Ok(Endpoint { address: endpoint.address.resolve()?, ..endpoint });
    endpoint::parse_list(list, method)?.into_iter().map(resolve).collect()
}

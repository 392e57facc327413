//! Turns links into sub-channels: who binds, where, and over which transport.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use fmq::channel::{ChannelConfig, Key, Method, parse_endpoints};
use fmq::error::{Result, bail};
use fmq::transport::{Address, SocketType, TransportKind, is_wildcard, stamp};
use petgraph::unionfind::UnionFind;

use super::model::End;
use super::template::Values;
use super::{Channel, Link, Mistakes, Place, Plan, Restart, Side, SubChannel};

const MAX_CONNECTIONS: usize = 1_000_000;
/// They share one argument of the command line, which holds 128 KiB.
const MAX_ADDRESSES_OF_CHANNEL: usize = 1000;
const MAX_ADDRESS_BYTES: usize = 120;

/// One sub-channel of one instance.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Socket<'a> {
    instance: usize,
    channel: &'a str,
    index: usize,
}

/// What is known of one channel of one instance.
struct Record {
    /// In `Wiring::joined`.
    number: usize,
    /// The sub-channel for all the peers that have none of their own.
    shared: Option<usize>,
    addresses: usize,
}

/// Why some channels must have a certain transport.
struct Demand {
    channel: usize,
    transport: TransportKind,
    line: usize,
    /// The hosts that make it so, unless the link names it.
    hosts: Option<[usize; 2]>,
}

/// The binding of a given address.
struct Claim<'a> {
    interface: String,
    socket: Socket<'a>,
    line: usize,
}

struct Wiring<'a> {
    plan: &'a mut Plan,
    records: HashMap<(usize, &'a str), Record>,
    /// Channels that are linked, however indirectly, have one transport.
    joined: UnionFind<usize>,
    demands: Vec<Demand>,
    numbers: HashMap<Socket<'a>, usize>,
    /// By host, and by port or address.
    bound: HashMap<(Option<usize>, String), Vec<Claim<'a>>>,
    connections: usize,
}

pub fn wire(plan: &mut Plan, mistakes: &mut Mistakes) {
    let links = plan.topology.links.clone();
    let mut wiring = Wiring {
        plan,
        records: HashMap::new(),
        joined: UnionFind::new_empty(),
        demands: Vec::new(),
        numbers: HashMap::new(),
        bound: HashMap::new(),
        connections: 0,
    };
    let mut seen = HashMap::new();
    for link in &links {
        let ends = link.ends.each_ref().map(|end| end.as_ref().map(|end| (end.device, &end.channel)));
        match seen.insert(ends, link.line).filter(|_| ends.iter().all(Option::is_some)) {
            Some(first) => mistakes.add(link.line, format_args!("line {first} has this link already; remove one")),
            None if ends[0] == ends[1] => mistakes.add(link.line, "a channel cannot be its own peer; rename one end"),
            None => drop(mistakes.keep(link.line, wiring.add(link))),
        }
    }
    wiring.choose_transports(mistakes);
}

/// The side with a stable place, or else the receiver.
///
/// A publisher comes early among the rules: on zeromq, a subscriber that binds subscribes only at its first receive.
fn default_binder(plan: &Plan, link: &Link) -> Side {
    let stability = |side: Side| {
        let end = link.ends[side].as_ref()?;
        let device = &plan.topology.devices[end.device];
        let stays = device.restart == Restart::Never && !device.is_optional;
        Some((!device.is_external, end.socket_type.is_publisher(), device.instances() == 1, stays))
    };
    if stability(Side::From) > stability(Side::To) { Side::From } else { Side::To }
}

impl Link {
    pub fn binder(&self, plan: &Plan) -> Side {
        self.binder.unwrap_or_else(|| default_binder(plan, self))
    }
}

impl<'a> Wiring<'a> {
    fn add(&mut self, link: &'a Link) -> Result<()> {
        // An end outside the topology counts as one unknown instance.
        let [senders, receivers] = link.ends.each_ref().map(|end| match end {
            Some(end) => self.plan.groups[end.device].clone().map(Some).collect(),
            None => vec![None],
        });
        if link.is_pairwise && senders.len() != receivers.len() {
            let (from, to) = (senders.len(), receivers.len());
            bail!(Config, "a pairwise link cannot join {from} instances to {to}; give both devices one count");
        }
        if link.parents_of(0).is_some() {
            return self.add_level(link, &senders, &receivers);
        }
        self.connections += senders.len() * if link.is_pairwise { 1 } else { receivers.len() };
        if self.connections > MAX_CONNECTIONS {
            bail!(Limit, "this makes more than {MAX_CONNECTIONS} connections; put a merger or a splitter between");
        }
        let binder = link.binder(self.plan);
        let mut ordinals = HashMap::new();
        for (position, &sender) in senders.iter().enumerate() {
            for &receiver in if link.is_pairwise { &receivers[position..=position] } else { &receivers[..] } {
                let instances = [sender, receiver];
                let mut sockets = [None, None];
                for side in Side::BOTH {
                    if let (Some(end), Some(instance)) = (&link.ends[side], instances[side]) {
                        sockets[side] = Some(self.socket(end, instance, instances[side.other()])?);
                    }
                }
                let (binding, connecting) = (sockets[binder], sockets[binder.other()]);
                let next = ordinals.len();
                let ordinal = *ordinals.entry(binding.or(connecting)).or_insert(next);
                self.join(link, binding, connecting, ordinal)?;
            }
        }
        Ok(())
    }

    /// Each receiver gets the addresses of its parents in their order, and only the first counts as its peer.
    fn add_level(&mut self, link: &'a Link, senders: &[Option<usize>], receivers: &[Option<usize>]) -> Result<()> {
        let [Some(from), Some(to)] = &link.ends else { return Ok(()) };
        for (position, &child) in receivers.iter().flatten().enumerate() {
            let parents = link.parents_of(position).into_iter().flatten().filter_map(|&it| *senders.get(it)?);
            for (rank, parent) in parents.enumerate() {
                let binding = self.socket(from, parent, (rank == 0).then_some(child))?;
                let connecting = self.socket(to, child, (rank == 0).then_some(parent))?;
                self.join(link, Some(binding), Some(connecting), 0)?;
            }
        }
        Ok(())
    }

    fn channel(&mut self, instance: usize, name: &str) -> &mut Channel {
        self.plan.instances[instance].channels.get_mut(name).expect("a socket's channel exists")
    }

    fn sub_channel(&mut self, socket: Socket<'_>) -> &mut SubChannel {
        &mut self.channel(socket.instance, socket.channel).sub_channels[socket.index]
    }

    fn label(&self, instance: usize, channel: &str) -> String {
        format!("{}.{channel}", self.plan.instances[instance].id)
    }

    /// The sub-channel through which `instance` meets `peer`.
    fn socket(&mut self, end: &'a End, instance: usize, peer: Option<usize>) -> Result<Socket<'a>> {
        let name = end.channel.as_str();
        let transport = self.plan.topology.transport;
        let channels = &mut self.plan.instances[instance].channels;
        let record = self.records.entry((instance, name)).or_insert_with(|| {
            let (properties, sub_channels) = (Vec::new(), Vec::new());
            channels.insert(name.into(), Channel { socket_type: end.socket_type, transport, properties, sub_channels });
            Record { number: self.joined.new_set(), shared: None, addresses: 0 }
        });
        let channel = channels.get_mut(name).expect("it was added with its record");
        let next = channel.sub_channels.len();
        let index = if end.has_sub_channels { next } else { *record.shared.get_or_insert(next) };
        channel.sub_channels.resize_with(next.max(index + 1), SubChannel::default);
        channel.sub_channels[index].peers.extend(peer);
        let is_crowded = end.socket_type == SocketType::Pair && index < next;
        adopt(channel, end)
            .and_then(|()| if index < next { check_sharing(channel) } else { Ok(()) })
            .map_err(|cause| cause.at(self.label(instance, name)))?;
        if is_crowded {
            let label = self.label(instance, name);
            let advice =
                "give it one for each peer with sub-channels = \"both\", or join equal counts with pairwise = true";
            bail!(Config, "{label} is a pair, and would have two peers; {advice}");
        }
        Ok(Socket { instance, channel: name, index })
    }

    /// `ordinal` counts the link's binding sockets.
    fn join(
        &mut self,
        link: &Link,
        binding: Option<Socket<'a>>,
        connecting: Option<Socket<'a>>,
        ordinal: usize,
    ) -> Result<()> {
        let Some(known) = binding.or(connecting) else { return Ok(()) };
        let sockets = [binding.unwrap_or(known), connecting.unwrap_or(known)];
        let hosts = sockets.map(|socket| self.plan.instances[socket.instance].host);
        let [channel, other] = sockets.map(|socket| self.records[&(socket.instance, socket.channel)].number);
        self.joined.union(channel, other);
        let is_remote = hosts[0] != hosts[1];
        // Nothing says that a peer outside the topology shares our host and session.
        let is_open = link.ends.iter().any(Option::is_none);
        let named = link.transport.or(is_open.then_some(TransportKind::Zeromq)).map(|transport| (transport, None));
        let demands = named.into_iter().chain(is_remote.then_some((TransportKind::Zeromq, Some(hosts))));
        self.demands.extend(demands.map(|(transport, hosts)| Demand { channel, transport, line: link.line, hosts }));

        let (bound_at, reached_at) = match &link.address {
            Some(template) => {
                let values = Values { index: ordinal, ..self.plan.values(&self.plan.instances[known.instance]) };
                let text = template.expand(&values);
                self.given_places(link, &text, binding, connecting.map(|_| hosts))?
            }
            None => {
                let next = self.numbers.len();
                let number = *self.numbers.entry(known).or_insert(next);
                let place = if is_remote { Place::Named(number) } else { Place::Local(number) };
                (place.clone(), place)
            }
        };
        if let Some(socket) = binding.filter(|&socket| !self.sub_channel(socket).binds.contains(&bound_at)) {
            self.count_address(socket)?;
            self.sub_channel(socket).binds.push(bound_at);
        }
        if let Some(socket) = connecting {
            self.count_address(socket)?;
            self.sub_channel(socket).connects.push(reached_at);
        }
        Ok(())
    }

    fn count_address(&mut self, socket: Socket<'a>) -> Result<()> {
        let record = self.records.get_mut(&(socket.instance, socket.channel)).expect("a socket has a record");
        record.addresses += 1;
        if record.addresses > MAX_ADDRESSES_OF_CHANNEL {
            let label = self.label(socket.instance, socket.channel);
            bail!(
                Limit,
                "{label} would have over {MAX_ADDRESSES_OF_CHANNEL} addresses; let one sub-channel bind for all"
            );
        }
        Ok(())
    }

    /// Where a given address is bound, and where it is reached. `hosts` is there if one of ours connects to it.
    fn given_places(
        &mut self,
        link: &Link,
        text: &str,
        binding: Option<Socket<'a>>,
        hosts: Option<[usize; 2]>,
    ) -> Result<(Place, Place)> {
        if text.contains([',', '=']) || text.len() > MAX_ADDRESS_BYTES {
            bail!(Config, "{text:?} cannot be an address; give one of up to {MAX_ADDRESS_BYTES} bytes, with no , or =");
        }
        let address: Address = text.parse()?;
        let is_remote = hosts.is_some_and(|[binder, peer]| binder != peer);
        let reached = match (&address, hosts) {
            (Address::Inproc(_), _) => bail!(Config, "{address} reaches no other process; leave the address out"),
            (Address::Ipc(_), _) if is_remote => {
                bail!(Config, "{address} reaches no other host; leave the address out")
            }
            (Address::Tcp { port: 0 | 1, .. }, _) => {
                bail!(Config, "no peer can know the port of {address}; choose one, or leave the address out")
            }
            (Address::Tcp { host, .. }, _) if is_remote && is_loopback(host) => {
                bail!(Config, "{address} reaches no other host; write * for the host, or leave the address out")
            }
            (&Address::Tcp { ref host, port }, Some([binder, _])) if is_wildcard(host) && binding.is_some() => {
                let host = if is_remote { self.plan.hosts[binder].clone() } else { "127.0.0.1".into() };
                Address::Tcp { host, port }
            }
            _ => address.clone(),
        };
        match binding {
            Some(socket) => self.claim(link, &address, socket)?,
            None => drop(parse_endpoints(text, Some(Method::Connect))?),
        }
        Ok((Place::Given(address.to_string()), Place::Given(reached.to_string())))
    }

    fn claim(&mut self, link: &Link, address: &Address, socket: Socket<'a>) -> Result<()> {
        let host = self.plan.instances[socket.instance].host;
        let (scope, interface) = match address {
            Address::Tcp { host: interface, port } => ((Some(host), format!("port {port}")), interface.as_str()),
            Address::Ipc(_) => ((Some(host), address.to_string()), "*"),
            _ => ((None, address.to_string()), "*"),
        };
        let what = scope.1.clone();
        let claims = self.bound.entry(scope).or_default();
        match claims.iter().find(|claim| interfaces_overlap(&claim.interface, interface)) {
            None => claims.push(Claim { interface: interface.into(), socket, line: link.line }),
            Some(claim) if claim.socket == socket && claim.interface == interface => {}
            Some(&Claim { socket: owner, line, .. }) => {
                let [first, second] = [owner, socket].map(|it| self.label(it.instance, it.channel));
                let advice = "choose another, count with {index+5550}, or leave the address out";
                bail!(Config, "{what} is bound by {second} and by {first} (line {line}); {advice}");
            }
        }
        Ok(())
    }

    fn choose_transports(&mut self, mistakes: &mut Mistakes) {
        let mut chosen: HashMap<usize, &Demand> = HashMap::new();
        let mut refused = std::collections::HashSet::new();
        for demand in &self.demands {
            let first = match chosen.entry(self.joined.find_mut(demand.channel)) {
                Entry::Vacant(entry) => *entry.insert(demand),
                Entry::Occupied(entry) => *entry.get(),
            };
            let (shmem, zeromq) =
                if first.transport == TransportKind::Shmem { (first, demand) } else { (demand, first) };
            if first.transport == demand.transport || !refused.insert(shmem.line) {
                continue;
            }
            let obstacle = match zeromq.hosts.map(|hosts| hosts.map(|host| &self.plan.hosts[host])) {
                Some([one, other]) if zeromq.line == shmem.line => format!("cannot join {one} and {other}"),
                _ => format!("cannot share a channel with the link of line {}, which is on zeromq", zeromq.line),
            };
            mistakes.add(shmem.line, format_args!("shmem {obstacle}; use transport = \"zeromq\", or leave it out"));
        }
        for (&(instance, name), record) in &self.records {
            let demand = chosen.get(&self.joined.find_mut(record.number));
            if let Some((channel, demand)) = self.plan.instances[instance].channels.get_mut(name).zip(demand) {
                channel.transport = demand.transport;
            }
        }
    }
}

/// Gives a channel the type and the properties that one of its links asks for.
fn adopt(channel: &mut Channel, end: &End) -> Result<()> {
    if channel.socket_type != end.socket_type {
        let (earlier, now) = (channel.socket_type, end.socket_type);
        bail!(Config, "this is {now} here and {earlier} in an earlier link; use one pattern, or another channel");
    }
    let known = channel.properties.len();
    for (key, value) in &end.properties {
        match channel.properties.iter().find(|(earlier, _)| earlier == key) {
            Some((_, earlier)) if earlier != value => {
                bail!(Config, "{key} is {value} here and {earlier} in an earlier link; give one value")
            }
            Some(_) => {}
            None => channel.properties.push((*key, value.clone())),
        }
    }
    if channel.properties.len() == known {
        return Ok(());
    }
    config_of(channel)?.validate()
}

/// For a sub-channel with a second peer.
fn check_sharing(channel: &Channel) -> Result<()> {
    match config_of(channel)?.sequence.sequencing(channel.socket_type) {
        Some(sequencing) if sequencing.has_one_peer => bail!(Config, "{}", stamp::ONE_PEER),
        _ => Ok(()),
    }
}

fn config_of(channel: &Channel) -> Result<ChannelConfig> {
    let mut config = ChannelConfig::default();
    config.set(Key::Type, channel.socket_type.name())?;
    config.set(Key::Method, Method::Connect.name())?;
    channel.properties.iter().try_for_each(|(key, value)| config.set(*key, value))?;
    Ok(config)
}

pub(super) fn is_loopback(host: &str) -> bool {
    matches!(host, "localhost" | "lo") || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

/// Whether two sockets of one host cannot both bind a port, the one here and the other there.
pub(super) fn interfaces_overlap(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|host| if matches!(host, "localhost" | "lo") { "127.0.0.1" } else { host });
    is_wildcard(one) || is_wildcard(other) || one.eq_ignore_ascii_case(other)
}

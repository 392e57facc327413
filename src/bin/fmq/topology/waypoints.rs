//! Links that stop over in brokers: reading `via`, and putting waypoints in the place of such a link.
//!
//! Each producer gets a waypoint on its host, and so does each consumer, so that both hand-overs are on shmem. No link
//! joins the two halves: each goes on, and ends, without the other.

use std::collections::HashMap;

use fmq::channel::Key;
use fmq::error::{Result, bail};
use fmq::transport::{SocketType, TransportKind};

use super::fields::{Document, Field, Fields};
use super::model::End;
use super::template::Template;
use super::{Device, Host, Link, Restart, Side, Topology};
use crate::waypoint::Distribution;
use crate::waypoint::queue::{self, Password, Queue};

const MAX_STOPS: usize = 16;
const MAX_SHARDS: usize = 100;
const IDS: &str = "ids";

/// The shards of one stop, each with its URL.
type Stop = Vec<(String, Queue)>;

#[derive(Clone)]
pub struct Route {
    /// Empty if they have a mistake.
    stops: Vec<Stop>,
    distribution: Distribution,
}

/// What sets a waypoint apart from the devices of the file.
#[derive(Clone, Default)]
pub struct Role {
    /// The names of the queues that it reads and writes.
    pub queues: [Vec<String>; 2],
    /// If there are any, it is stopped once all these devices have ended.
    pub serves: Vec<usize>,
}

/// Takes `via` and `distribution` out of a link's table. `constant` gives a text with its variables filled in.
pub fn read(fields: &mut Fields<'_, '_>, constant: impl Fn(Field<'_, '_>) -> Result<String>) -> Option<Route> {
    let (via, distribution) = (fields.take("via"), fields.take("distribution"));
    let distribution = distribution.and_then(|field| {
        field.read(|it| if via.is_some() { it.parse() } else { bail!(Config, "only a link with `via` has one") })
    });
    let stop = |stop: Field<'_, '_>| {
        let text = |it: Field<'_, '_>| queue::refuse_password(&it.text()?).and_then(|()| constant(it));
        let texts = stop.items().into_iter().map(text).collect::<Result<Vec<_>>>()?;
        let urls: Vec<_> = texts.iter().flat_map(|text| queue::split(text)).map(String::from).collect();
        if !(1..=MAX_SHARDS).contains(&urls.len()) {
            bail!(Config, "a stop has {} queues; give one URL, or a list of up to {MAX_SHARDS} shards", urls.len());
        }
        Ok(urls.into_iter().zip(queue::parse_list(&texts)?).collect::<Stop>())
    };
    let stops = via?.read(|via| {
        let stops: Vec<_> = via.items().into_iter().map(|it| it.read(stop)).collect();
        if !(1..=MAX_STOPS).contains(&stops.len()) {
            bail!(Config, "this has {} stops; list 1 to {MAX_STOPS} queues in the order of the way", stops.len());
        }
        let names: Vec<_> = stops.iter().flatten().flatten().map(|(_, queue)| &queue.name).collect();
        if let Some(at) = (0..names.len()).find(|&at| names[..at].contains(&names[at])) {
            bail!(Config, "{} comes twice, so its messages would circle; give each stop its own queue", names[at]);
        }
        Ok(stops.into_iter().collect::<Option<_>>())
    });
    Some(Route {
        stops: stops.flatten().unwrap_or_default(),
        distribution: distribution.unwrap_or(Distribution::Balanced),
    })
}

pub fn insert(topology: &mut Topology, document: &Document<'_>) {
    let mut number = 0;
    let mut with_ids = HashMap::new();
    for mut link in std::mem::take(&mut topology.links) {
        let Some(route) = link.route.take() else {
            topology.links.push(link);
            continue;
        };
        number += 1;
        if let Err(cause) = check(topology, &link, &route) {
            document.complain(link.line, cause);
        } else if !route.stops.is_empty() {
            if let Some(end) = link.ends[Side::To].as_mut().filter(|end| sequence(end).is_none()) {
                end.properties.push((Key::Sequence, IDS.into()));
                with_ids.insert((end.device, end.channel.clone()), link.line);
            }
            Builder { topology, link: &link, name: format!("waypoint{number}") }.build(&route);
        }
    }
    for link in &topology.links {
        if let [from, Some(to)] = &link.ends
            && let Some(line) = with_ids.get(&(to.device, to.channel.clone()))
            && from.as_ref().is_none_or(|from| sequence(from).is_none())
        {
            let advice = "add sequence = \"ids\" here, or sequence = \"off\" there";
            document.complain(link.line, format_args!("the link of line {line} brings ids to this channel; {advice}"));
        }
    }
}

fn sequence(end: &End) -> Option<&str> {
    end.properties.iter().find(|(key, _)| *key == Key::Sequence).map(|(_, mode)| mode.as_str())
}

fn distinct_hosts(device: &Device) -> Vec<Host> {
    let mut seen = std::collections::HashSet::new();
    device.hosts.iter().filter(|host| seen.insert(host.to_string())).cloned().collect()
}

fn check(topology: &Topology, link: &Link, route: &Route) -> Result<()> {
    if link.pattern != "push-pull" {
        bail!(Config, "a link with `via` must be push-pull; for all to get all, add distribution = \"multicast\"");
    }
    let chooses_peers = link.is_pairwise || link.ends.iter().flatten().any(|end| end.has_sub_channels);
    if chooses_peers || link.address.is_some() || link.binder.is_some() {
        bail!(Config, "the ends of a link with `via` never meet; remove pairwise, sub-channels, address and bind");
    }
    for (_, queue) in route.stops.iter().flatten() {
        if matches!(&queue.login, Some((_, Password::Variable(name))) if topology.environment.contains_key(name)) {
            bail!(
                Config,
                "`env` holds the password of {queue}, but it is printed for external devices; \
                 export the variable before `fmq run`, or add ?password-file=PATH"
            );
        }
    }
    match link.ends[Side::To].as_ref().filter(|_| route.distribution == Distribution::Multicast) {
        Some(end) if distinct_hosts(&topology.devices[end.device]).len() > 1 => bail!(
            Config,
            "multicast consumers must share a host, where shmem shows what each has read; \
             for several hosts, give each a link from a queue of its own, and bind those queues to a fanout exchange"
        ),
        _ => Ok(()),
    }
}

struct Builder<'a> {
    topology: &'a mut Topology,
    link: &'a Link,
    name: String,
}

impl Builder<'_> {
    fn build(&mut self, Route { stops, distribution }: &Route) {
        let outer = self.link.ends.each_ref().map(|end| Some(self.topology.devices[end.as_ref()?.device].clone()));
        let mut at_ends = Vec::new();
        if let Some(producer) = &outer[Side::From] {
            let waypoint = self.add("in", [None, stops.first()], producer.count, producer.hosts.clone());
            self.join(Side::From, waypoint, false);
            at_ends.push(waypoint);
        }
        let movers = self.topology.devices.len()..self.topology.devices.len() + stops.len() - 1;
        for (at, pair) in stops.windows(2).enumerate() {
            // The first stop may be a broker on each producer's own host.
            let hosts = match &outer {
                [Some(producer), _] if at == 0 => distinct_hosts(producer),
                [_, Some(device)] | [Some(device), _] => device.hosts[..1].to_vec(),
                [None, None] => unreachable!("a link has an end"),
            };
            let count = Some(hosts.len()).filter(|&count| count > 1);
            self.add(&format!("move{}", at + 1), [Some(&pair[0]), Some(&pair[1])], count, hosts);
        }
        if let Some(consumer) = &outer[Side::To] {
            let is_multicast = *distribution == Distribution::Multicast;
            let waypoint = self.add("out", [stops.last(), None], consumer.count, consumer.hosts.clone());
            if is_multicast {
                let device = &mut self.topology.devices[waypoint];
                device.command.extend(["--distribution", distribution.name()].map(Template::from));
                device.count = None;
            }
            self.join(Side::To, waypoint, is_multicast);
            at_ends.push(waypoint);
            // With no consumer in the run, nothing tells when the movers are done.
            self.topology.devices[movers].iter_mut().for_each(|mover| mover.role.serves.clone_from(&at_ends));
        }
    }

    /// Returns the index of the new device.
    fn add(&mut self, suffix: &str, stops: [Option<&Stop>; 2], count: Option<usize>, hosts: Vec<Host>) -> usize {
        // It must be done with the disk before the run loses patience.
        let patience = (self.topology.stop_timeout / 3).as_millis().min(i32::MAX as u128).to_string();
        let mut words = vec!["fmq", "waypoint", "--finish-timeout", &patience];
        for (flag, stop) in ["--from", "--to"].into_iter().zip(stops) {
            words.extend(stop.into_iter().flat_map(|stop| [flag].into_iter().chain(stop.iter().map(|it| &*it.0))));
        }
        let queues = stops.map(|stop| stop.into_iter().flatten().map(|(_, queue)| queue.name.clone()).collect());
        self.topology.devices.push(Device {
            command: words.into_iter().map(Template::from).collect(),
            count,
            hosts,
            restart: Restart::OnFailure,
            role: Role { queues, serves: Vec::new() },
            ..Device::new(&format!("{}-{suffix}", self.name), self.link.line)
        });
        self.topology.devices.len() - 1
    }

    /// Links a waypoint to the device at one side of the link.
    fn join(&mut self, side: Side, waypoint: usize, is_multicast: bool) {
        let mut link = Link { is_pairwise: !is_multicast, is_feedback: false, ..self.link.clone() };
        link.transport.get_or_insert(TransportKind::Shmem);
        let is_on = |mode: &&str| *mode != "off" && fmq::text::parse_bool(mode).unwrap_or(true);
        let has_ids = link.ends[side].as_ref().and_then(sequence).filter(is_on);
        let properties = has_ids.map(|_| (Key::Sequence, IDS.into())).into_iter().collect();
        let (channel, socket_type) = [("data-in", SocketType::Pull), ("data-out", SocketType::Push)][side];
        link.ends[side.other()] = Some(End {
            device: waypoint,
            channel: channel.into(),
            socket_type,
            has_sub_channels: is_multicast,
            properties,
        });
        self.topology.links.push(link);
    }
}

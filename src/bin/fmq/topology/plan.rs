//! A topology laid out on hosts: each instance, with its sub-channels and the command line that gives them to it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

use fmq::channel::{Key, Method};
use fmq::directory::RUNS;
use fmq::error::{Result, bail};
use fmq::transport::{SocketType, TransportKind};

use super::read::MAX_INSTANCES;
use super::template::Values;
use super::{Device, Host, Mistakes, Topology, suggestion, wiring};
use crate::text::counted;

/// What the hosts of a file stand for.
pub enum Hosts {
    /// Nothing is known, so each is taken for a host of its own.
    AsWritten,
    /// There is only this one.
    Only(String),
    /// This one plays them all.
    AllOn(String),
    Allocation(Vec<String>),
}

impl Hosts {
    fn resolve(&self, host: &Host) -> Result<String> {
        Ok(match (self, host) {
            (Self::AsWritten, _) => host.to_string(),
            (Self::AllOn(own), _) | (Self::Only(own), Host::Number(0)) => own.clone(),
            (Self::Only(own), Host::Name(name)) if [own, "localhost"].contains(&name.as_str()) => own.clone(),
            (Self::Only(_), _) => {
                bail!(Config, "{host} is another host; run inside a Slurm allocation, or put all here with --local")
            }
            (Self::Allocation(nodes), &Host::Number(number)) => match nodes.get(number) {
                Some(node) => node.clone(),
                None => {
                    let have = counted(nodes.len(), "node");
                    bail!(Config, "there is no {host}: the allocation has {have}, counted from 0; ask for more")
                }
            },
            (Self::Allocation(nodes), Host::Name(name)) if nodes.contains(name) => name.clone(),
            (Self::Allocation(nodes), Host::Name(name)) => {
                bail!(Config, "{name} is not in the allocation; {}", suggestion(name, nodes.iter().map(String::as_str)))
            }
        })
    }
}

/// What sets one run of a topology apart from another.
pub struct Site {
    pub hosts: Hosts,
    pub run: String,
    /// No other run has it, and it is safe in any name or path.
    pub token: String,
}

impl Site {
    /// For a look at a topology that is not about to run.
    pub fn imagined() -> Self {
        Self { hosts: Hosts::AsWritten, run: "run".into(), token: "session".into() }
    }
}

pub struct Plan {
    pub topology: Topology,
    pub site: Site,
    pub hosts: Vec<String>,
    pub instances: Vec<Instance>,
    /// The instances of each device.
    pub groups: Vec<Range<usize>>,
}

pub struct Instance {
    pub id: String,
    /// An index of the topology's devices.
    pub device: usize,
    /// Among the instances of that device.
    pub index: usize,
    /// An index of the plan's hosts.
    pub host: usize,
    pub channels: BTreeMap<String, Channel>,
}

pub struct Channel {
    pub socket_type: SocketType,
    pub transport: TransportKind,
    pub properties: Vec<(Key, String)>,
    pub sub_channels: Vec<SubChannel>,
}

#[derive(Default)]
pub struct SubChannel {
    pub binds: Vec<Place>,
    pub connects: Vec<Place>,
    /// Instances. Peers outside the topology are not known.
    pub peers: Vec<usize>,
}

/// Where a sub-channel is bound. The numbers count through the plan.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    /// A socket in the run's folder.
    Local(usize),
    /// A name in the directory, for peers on other hosts.
    Named(usize),
    Given(String),
}

impl Plan {
    pub fn new(topology: Topology, site: Site, mistakes: &mut Mistakes) -> Self {
        let mut plan = Self { topology, site, hosts: Vec::new(), instances: Vec::new(), groups: Vec::new() };
        plan.place_instances(mistakes);
        wiring::wire(&mut plan, mistakes);
        plan
    }

    fn place_instances(&mut self, mistakes: &mut Mistakes) {
        let (mut owners, mut host_numbers, mut total) = (HashMap::new(), HashMap::new(), 0);
        for (number, device) in self.topology.devices.iter().enumerate() {
            let first = self.instances.len();
            let was_within_limit = total <= MAX_INSTANCES;
            total += device.instances();
            if was_within_limit && total > MAX_INSTANCES {
                mistakes.add(device.line, format_args!("this makes more than {MAX_INSTANCES} devices; split the run"));
            }
            let hosts = device.hosts.iter().map(|host| {
                let name = mistakes.keep(device.line, self.site.hosts.resolve(host)).unwrap_or(host.to_string());
                *host_numbers.entry(name).or_insert_with_key(|name| {
                    self.hosts.push(name.clone());
                    self.hosts.len() - 1
                })
            });
            let hosts: Vec<usize> = hosts.collect();
            for index in (0..device.instances()).take_while(|_| total <= MAX_INSTANCES) {
                let id = device.count.map_or(device.name.clone(), |_| format!("{}-{index}", device.name));
                if let Some(other) = owners.insert(id.clone(), device.line) {
                    mistakes.add(device.line, format_args!("the device of line {other} is {id:?} too; rename one"));
                }
                let host = hosts[index % hosts.len()];
                self.instances.push(Instance { id, device: number, index, host, channels: BTreeMap::new() });
            }
            self.groups.push(first..self.instances.len());
        }
    }

    pub fn session(&self) -> &str {
        self.topology.session.as_ref().unwrap_or(&self.site.token)
    }

    pub fn device(&self, instance: &Instance) -> &Device {
        &self.topology.devices[instance.device]
    }

    pub(super) fn values<'a>(&'a self, instance: &'a Instance) -> Values<'a> {
        Values {
            id: &instance.id,
            index: instance.index,
            count: self.device(instance).instances(),
            host: &self.hosts[instance.host],
            run: &self.site.run,
            session: self.session(),
            transport: self.transport(instance).name(),
        }
    }

    /// What the instance allocates from, unless it names a channel: shmem if it sends any, since zeromq takes that too.
    fn transport(&self, instance: &Instance) -> TransportKind {
        let outputs = instance.channels.values().filter(|channel| channel.socket_type.can_send());
        let best = outputs.map(|channel| channel.transport).max_by_key(|&kind| kind == TransportKind::Shmem);
        best.or(instance.channels.values().next().map(|it| it.transport)).unwrap_or(self.topology.transport)
    }

    pub fn environment(&self, instance: &Instance) -> Vec<(String, String)> {
        let values = self.values(instance);
        let all: BTreeMap<_, _> = self.topology.environment.iter().chain(&self.device(instance).environment).collect();
        all.into_iter().map(|(name, value)| (name.clone(), value.expand(&values))).collect()
    }

    pub fn cpus(&self, instance: &Instance) -> Vec<usize> {
        let Device { cpus, hosts, .. } = self.device(instance);
        cpus.get(instance.index / hosts.len() % cpus.len().max(1)).cloned().unwrap_or_default()
    }

    /// The command as the file gives it.
    pub fn command(&self, instance: &Instance) -> Vec<String> {
        let values = self.values(instance);
        self.device(instance).command.iter().map(|word| word.expand(&values)).collect()
    }

    /// What follows the command. `folder` is the run's own on the instance's host.
    pub fn flags(&self, instance: &Instance, folder: &Path) -> Vec<String> {
        let device = self.device(instance);
        if !device.is_supervised && instance.channels.is_empty() {
            return Vec::new();
        }
        // On its own, a name such as `-h` would be taken for a flag.
        let named = |flag: &str, name: &str| match name.starts_with('-') {
            true => vec![format!("{flag}={name}")],
            false => vec![flag.into(), name.into()],
        };
        let names = named("--id", &instance.id).into_iter().chain(named("--session", self.session()));
        let mut flags = vec!["--control", "static"];
        if !device.gives_flag("--transport") {
            flags.extend(["--transport", self.transport(instance).name()]);
        }
        flags.extend((!instance.channels.is_empty()).then_some("--channel-config"));
        let channels = instance.channels.iter().map(|(name, channel)| self.describe(name, channel, folder));
        let values = self.values(instance);
        let common = self.topology.flags.iter().map(|word| word.expand(&values));
        common.chain(names).chain(flags.into_iter().map(String::from)).chain(channels).collect()
    }

    fn describe(&self, name: &str, channel: &Channel, folder: &Path) -> String {
        let binds = channel.sub_channels.iter().any(|sub_channel| !sub_channel.binds.is_empty());
        let (method, connect) = if binds { (Method::Bind, "+") } else { (Method::Connect, "") };
        let Channel { socket_type, transport, .. } = channel;
        let mut text = format!("name={name},type={socket_type},method={method},transport={transport}");
        text.extend(channel.properties.iter().map(|(key, value)| format!(",{key}={value}")));
        let address = |prefix: &str, place: &Place| match place {
            Place::Local(number) => format!("{prefix}ipc://{}/{number}.link", folder.display()),
            Place::Named(number) => format!("{prefix}name://{RUNS}{}/{number}", self.site.token),
            Place::Given(address) => format!("{prefix}{address}"),
        };
        for SubChannel { binds, connects, .. } in &channel.sub_channels {
            let all = binds.iter().map(|it| address("", it)).chain(connects.iter().map(|it| address(connect, it)));
            text += &format!(",address={}", all.collect::<Vec<_>>().join(","));
        }
        text
    }

    pub fn has_links_between_hosts(&self) -> bool {
        let channels = self.instances.iter().flat_map(|instance| instance.channels.values());
        channels
            .flat_map(|channel| &channel.sub_channels)
            .flat_map(|it| &it.binds)
            .any(|it| matches!(it, Place::Named(_)))
    }
}

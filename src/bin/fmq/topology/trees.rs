//! Links with a `fan-out`: reading that, and putting a tree of relays in the place of such a link.
//!
//! The lowest relays stand on their subscribers' hosts, so that the last hop can be shmem. Each node has a second parent.

use std::collections::HashMap;

use fmq::channel::Key;
use fmq::error::{Result, bail};
use fmq::stream::sequence::Mode;
use fmq::stream::tree::Choice;
use fmq::text::parse_whole;
use fmq::transport::SocketType;

use super::fields::{Document, Field, Fields};
use super::model::End;
use super::read::MAX_INSTANCES;
use super::template::Template;
use super::{Device, Host, Link, Restart, Side, Topology};

#[derive(Clone)]
pub enum Tree {
    /// As the file has it: the most children of a relay, and the words for the relays' commands.
    Wanted { fan_out: usize, flags: Vec<Template> },
    /// One level of it: for each receiving instance the sending ones, the first of which is its usual parent.
    Level(Vec<Vec<usize>>),
}

impl Link {
    /// The senders that an instance may hear from, if that is not all of them.
    pub fn parents_of(&self, receiver: usize) -> Option<&[usize]> {
        match &self.tree {
            Some(Tree::Level(parents)) => parents.get(receiver).map(Vec::as_slice),
            _ => None,
        }
    }
}

impl Topology {
    /// Whether a device's channel has a parent or children, which change during a run.
    pub fn is_in_tree(&self, device: usize, channel: &str) -> bool {
        let mut ends = self.links.iter().filter(|link| link.tree.is_some()).flat_map(|link| link.ends.iter().flatten());
        ends.any(|end| end.device == device && end.channel == channel)
    }

    /// Whether a device's instances are relays whose children all have a second parent among them.
    pub fn is_redundant(&self, device: usize) -> bool {
        let mut relays = self.links.iter().filter(|link| link.tree.is_some()).flat_map(|link| &link.ends[Side::From]);
        relays.any(|end| end.device == device) && self.devices[device].instances() > 1
    }
}

/// Takes `fan-out` and `history-size` out of a link's table. `constant` gives a text with its variables filled in.
pub fn read(fields: &mut Fields<'_, '_>, constant: impl Fn(Field<'_, '_>) -> Result<String>) -> Option<Tree> {
    let fan_out = fields.take("fan-out");
    let history_size = fields.read("history-size", |it| match fan_out {
        Some(_) => fmq::text::parse_bytes(&constant(it)?),
        None => bail!(Config, "only a link with `fan-out` has one"),
    });
    let fan_out = fan_out?.read(|it| parse_whole(&constant(it)?, 2..=MAX_INSTANCES as u64))? as usize;
    let flags = history_size.map(|size| ["--history-size", &size.to_string()].map(Template::from));
    Some(Tree::Wanted { fan_out, flags: flags.into_iter().flatten().collect() })
}

pub fn insert(topology: &mut Topology, document: &Document<'_>) {
    sequence_publishers(topology);
    let mut number = 0;
    for mut link in std::mem::take(&mut topology.links) {
        let Some(Tree::Wanted { fan_out, flags }) = link.tree.take() else {
            topology.links.push(link);
            continue;
        };
        number += 1;
        let command = ["fmq", "relay"].map(Template::from).into_iter().chain(flags).collect();
        let relay = Device { command, ..Device::new(&format!("tree{number}"), link.line) };
        match check(&link) {
            Ok(subscribers) => build(topology, &link, subscribers.clone(), &relay, fan_out),
            Err(cause) => document.complain(link.line, cause),
        }
    }
}

/// The root would otherwise number what it gets, and so hide what it has missed.
///
/// Several publishers are left to the root, since their own streams would have no common order.
fn sequence_publishers(topology: &mut Topology) {
    let mut uses = HashMap::new();
    for end in topology.links.iter().flat_map(|link| link.ends.iter().flatten()) {
        *uses.entry((end.device, end.channel.clone())).or_insert(0) += 1;
    }
    for link in topology.links.iter_mut().filter(|link| link.tree.is_some()) {
        let [Some(from), Some(to)] = &mut link.ends else { continue };
        let device = &topology.devices[from.device];
        let is_chosen = from.properties.iter().any(|it| it.0 == Key::Sequence);
        let is_alone = device.instances() == 1 && uses[&(from.device, from.channel.clone())] == 1;
        if !is_chosen && is_alone && device.is_supervised && !device.is_external {
            for end in [from, to] {
                give_default(end, Key::Sequence, Mode::On.name());
            }
        }
    }
}

/// Returns the subscribers' end.
fn check(link: &Link) -> Result<&End> {
    let Some(subscribers) = link.ends[Side::To].as_ref().filter(|_| link.pattern == "pub-sub") else {
        bail!(Config, "a link with `fan-out` must be pub-sub, and have its subscribers in \"to\"");
    };
    let has_own_address = link.address.is_some() && link.ends[Side::From].is_some();
    if link.is_pairwise || link.is_feedback || subscribers.has_sub_channels || has_own_address {
        bail!(
            Config,
            "the ends of a link with `fan-out` never meet; remove pairwise, feedback, sub-channels and address"
        );
    }
    Ok(subscribers)
}

fn build(topology: &mut Topology, link: &Link, subscribers: End, relay: &Device, fan_out: usize) {
    let device = &topology.devices[subscribers.device];
    let mut hosts: Vec<_> = device.hosts.iter().cycle().take(device.instances()).cloned().collect();
    let starts_once = device.restart == Restart::Never && !device.is_external;
    let root_host = link.ends[Side::From].as_ref().map_or(device, |end| &topology.devices[end.device]).hosts[0].clone();

    // From the bottom up: the hosts of each level's relays, and the parents of those below them.
    let mut levels = Vec::new();
    while hosts.len() > fan_out {
        let (above, parents) = level_above(&hosts, fan_out, levels.is_empty());
        hosts.clone_from(&above);
        levels.push((above, parents));
    }
    levels.push((vec![root_host], vec![vec![0]; hosts.len()]));

    let own = |keys: &[Key]| subscribers.properties.iter().filter(|it| keys.contains(&it.0)).cloned().collect();
    let end = |device, channel: &str, socket_type, properties| End {
        device,
        channel: channel.into(),
        socket_type,
        has_sub_channels: false,
        properties,
    };
    let mut below = subscribers.clone();
    if starts_once {
        give_default(&mut below, Key::ReplayFrom, "start");
    }
    let count = levels.len();
    for (height, (hosts, parents)) in levels.into_iter().enumerate() {
        let (index, level) = (topology.devices.len(), count - height);
        let (name, count, restart) = match level {
            1 => (format!("{}-root", relay.name), None, Restart::Never),
            _ => (format!("{}-level{level}", relay.name), Some(hosts.len()), Restart::OnFailure),
        };
        topology.devices.push(Device { name, count, hosts, restart, ..relay.clone() });
        give_default(&mut below, Key::Parent, Choice::First.name());
        let ends = [Some(end(index, "data-out", SocketType::Pub, Vec::new())), Some(below)];
        let (binder, tree) = (Some(Side::From), Some(Tree::Level(parents)));
        topology.links.push(Link { ends, binder, tree, address: None, ..link.clone() });
        let inherited: &[Key] = match level {
            1 => &[Key::Sequence, Key::TrustPeers, Key::RcvBufSize, Key::RateLogging],
            _ => &[Key::ParentTimeoutMs, Key::GapTimeoutMs, Key::RateLogging],
        };
        below = end(index, "data-in", SocketType::Sub, own(inherited));
    }
    topology.links.push(Link { ends: [link.ends[Side::From].clone(), Some(below)], ..link.clone() });
}

fn give_default(end: &mut End, key: Key, value: &str) {
    if end.properties.iter().all(|it| it.0 != key) {
        end.properties.push((key, value.into()));
    }
}

/// The hosts of the relays for children on these hosts, and each child's parents among them.
///
/// The lowest level serves each host apart, if each has several subscribers. Any other takes the hosts in turn.
fn level_above(children: &[Host], fan_out: usize, is_lowest: bool) -> (Vec<Host>, Vec<Vec<usize>>) {
    let (mut groups, mut numbers) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (child, host) in children.iter().enumerate() {
        let number = *numbers.entry(host.to_string()).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(child);
    }
    let mut places: Vec<_> = groups.iter().map(|group| vec![&children[group[0]]]).collect();
    if !is_lowest || groups.iter().any(|group| group.len() < 2) {
        (groups, places) = (vec![(0..children.len()).collect()], vec![places.concat()]);
    }
    let (mut hosts, mut parents) = (Vec::new(), vec![Vec::new(); children.len()]);
    for (group, places) in groups.iter().zip(places) {
        let (first, count) = (hosts.len(), group.len().div_ceil(fan_out).max(2));
        hosts.extend(places.iter().cycle().take(count).map(|&host| host.clone()));
        for (at, &child) in group.iter().enumerate() {
            // The children of a relay that dies spread over the others, on other hosts if there are any.
            let usual = at % count;
            let other = |turn| (usual + 1 + (at / count + turn) % (count - 1)) % count;
            let is_elsewhere = |&relay: &usize| places.len() == 1 || relay % places.len() != usual % places.len();
            let second = (0..count).map(other).find(is_elsewhere).unwrap_or(other(0));
            parents[child] = vec![first + usual, first + second];
        }
    }
    (hosts, parents)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upper_relays_spread_over_the_hosts_and_no_child_has_both_parents_on_one() {
        for (host_count, each, fan_out) in [(3, 2, 4), (2, 20, 4), (3, 11, 2), (9, 1, 3)] {
            let children: Vec<_> = (0..host_count * each).map(|at| Host::Number(at / each)).collect();
            let (hosts, parents) = level_above(&children, fan_out, false);
            let load = |host| hosts.iter().filter(|&it| *it == Host::Number(host)).count();
            assert!((0..host_count).all(|host| load(host) <= hosts.len().div_ceil(host_count)));
            assert!(parents.iter().all(|pair| hosts[pair[0]] != hosts[pair[1]]));
        }
    }
}

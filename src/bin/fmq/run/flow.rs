//! Which way the data flows, which sets the order of starting and of stopping.
//!
//! A *stage* is one device of the file with all its instances, or else all the devices of one loop.

use std::collections::{BTreeMap, VecDeque};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::topology::{Link, Side, Topology};

#[derive(Default)]
pub struct Stage {
    pub devices: Vec<usize>,
    /// Stages.
    pub upstream: Vec<usize>,
    /// The stages that it works for. When they have ended, so can it.
    pub clients: Vec<usize>,
    /// Data comes in from outside the topology, for as long as the run lasts.
    pub is_fed: bool,
    /// Data ends here, or leaves the topology.
    pub is_goal: bool,
    pub is_loop: bool,
    /// Its devices can tell by themselves when all that is upstream has ended.
    pub sees_its_end: bool,
    /// The longest way from a source to here.
    pub depth: usize,
}

pub struct Flow {
    /// Upstream first.
    pub stages: Vec<Stage>,
    /// The rest go by device.
    pub stage_of: Vec<usize>,
    /// The channels whose peers all end before it does.
    pub inputs: Vec<Vec<String>>,
    /// The links into those channels, as indices.
    pub feeds: Vec<Vec<usize>>,
    pub receives: Vec<bool>,
}

fn devices_of(link: &Link) -> [Option<usize>; 2] {
    link.ends.each_ref().map(|end| end.as_ref().map(|end| end.device))
}

fn is_broadcast(link: &Link) -> bool {
    link.ends[Side::From].as_ref().is_some_and(|end| end.socket_type.is_publisher())
}

/// The groups of devices that reach each other, upstream first, and the number of each device's group.
fn components(count: usize, links: &[&Link]) -> (Vec<Vec<usize>>, Vec<usize>) {
    let mut graph = DiGraph::<(), (), usize>::default();
    (0..count).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(links.iter().filter_map(|link| devices_of(link)[0].zip(devices_of(link)[1])));
    let groups = kosaraju_scc(&graph).into_iter().rev().map(|group| group.into_iter().map(NodeIndex::index).collect());
    let (groups, mut numbers): (Vec<Vec<_>>, _) = (groups.collect(), vec![0; count]);
    groups.iter().enumerate().for_each(|(number, group)| group.iter().for_each(|&device| numbers[device] = number));
    (groups, numbers)
}

impl Flow {
    pub fn of(topology: &Topology) -> Self {
        let count = topology.devices.len();
        let mut forward: Vec<_> = topology.links.iter().filter(|link| !link.is_feedback).collect();
        // A broadcast promises no delivery, so that is the place to cut a loop.
        let (_, loop_of) = components(count, &forward);
        let is_in_loop = |link| matches!(devices_of(link), [Some(from), Some(to)] if loop_of[from] == loop_of[to]);
        forward.retain(|link| !(is_broadcast(link) && is_in_loop(link)));
        let (groups, stage_of) = components(count, &forward);
        let stages = groups.into_iter().map(|devices| Stage { devices, sees_its_end: true, ..Stage::default() });
        let (inputs, receives) = (vec![Vec::new(); count], vec![false; count]);
        let mut flow = Self { stages: stages.collect(), stage_of, inputs, feeds: vec![Vec::new(); count], receives };
        flow.join_stages(topology, &forward);
        flow.find_inputs(topology, &forward);
        flow
    }

    fn join_stages(&mut self, topology: &Topology, forward: &[&Link]) {
        for link in forward {
            match devices_of(link).map(|device| device.map(|it| self.stage_of[it])) {
                [Some(from), Some(to)] if from == to => self.stages[to].is_loop = true,
                [Some(from), Some(to)] => self.stages[to].upstream.push(from),
                [Some(from), None] => self.stages[from].is_goal = true,
                [None, to] => to.into_iter().for_each(|to| self.stages[to].is_fed = true),
            }
        }
        for link in forward {
            let [Some(from), Some(to)] = devices_of(link) else { continue };
            let (stage, client) = (&mut self.stages[self.stage_of[from]], self.stage_of[to]);
            // A device that publishes on the side, as for a monitor, has work of its own. A relay has none.
            let is_aside =
                link.tree.is_none() && (stage.is_fed || !stage.upstream.is_empty() || topology.devices[to].is_optional);
            if client != self.stage_of[from] && !(is_broadcast(link) && is_aside) {
                stage.clients.push(client);
            }
        }
        for number in 0..self.stages.len() {
            let depth = self.stages[number].upstream.iter().map(|&it| self.stages[it].depth + 1).max().unwrap_or(0);
            let stage = &mut self.stages[number];
            (stage.depth, stage.is_goal) = (depth, stage.is_goal || stage.clients.is_empty());
        }
    }

    fn find_inputs(&mut self, topology: &Topology, forward: &[&Link]) {
        let ranks = self.ranks(forward);
        // For each receiving channel: its links, and those whose senders end first.
        let mut channels: BTreeMap<_, (usize, usize)> = BTreeMap::new();
        for end in topology.links.iter().filter_map(|link| link.ends[Side::To].as_ref()) {
            channels.entry((end.device, &end.channel)).or_default().0 += 1;
            self.receives[end.device] = true;
        }
        for link in forward {
            if let [Some(from), Some(to)] = &link.ends
                && (self.stage_of[from.device], ranks[from.device]) < (self.stage_of[to.device], ranks[to.device])
            {
                channels.entry((to.device, &to.channel)).or_default().1 += 1;
            }
        }
        for ((device, name), (links, ending_first)) in channels {
            self.inputs[device].extend((links == ending_first).then(|| name.clone()));
            self.stages[self.stage_of[device]].sees_its_end &= ending_first == 0 || ending_first == links;
        }
        for (number, link) in topology.links.iter().enumerate() {
            if let Some(to) = link.ends[Side::To].as_ref().filter(|to| self.inputs[to.device].contains(&to.channel)) {
                self.feeds[to.device].push(number);
            }
        }
        for stage in &mut self.stages {
            stage.sees_its_end &= stage.devices.iter().all(|&device| topology.devices[device].is_supervised);
            stage.sees_its_end = stage.upstream.is_empty() || (stage.sees_its_end && !stage.is_loop);
        }
    }

    /// The order inside each loop, from where data enters it, or else from its first device in the file.
    fn ranks(&self, forward: &[&Link]) -> Vec<usize> {
        let count = self.stage_of.len();
        let (mut next, mut is_entry) = (vec![Vec::new(); count], vec![false; count]);
        for link in forward {
            match devices_of(link) {
                [Some(from), Some(to)] if self.stage_of[from] == self.stage_of[to] => next[from].push(to),
                [_, to] => to.into_iter().for_each(|to| is_entry[to] = true),
            }
        }
        let heads = self.stages.iter().filter_map(|stage| stage.devices.iter().min_by_key(|&&it| (!is_entry[it], it)));
        let (mut due, mut ranks, mut rank) = (heads.copied().collect::<VecDeque<_>>(), vec![0; count], 0);
        while let Some(device) = due.pop_front() {
            if ranks[device] == 0 {
                rank += 1;
                ranks[device] = rank;
                due.extend(&next[device]);
            }
        }
        ranks
    }
}

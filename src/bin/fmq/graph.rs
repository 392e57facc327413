//! `fmq graph`: draws a topology. Names appear only inside escaped labels, so none can change the drawing.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use fmq::error::Result;
use fmq::logging::print;
use fmq::text::plain;
use serde::Serialize;

use crate::topology::{Link, Mistakes, Plan, Side, Site, Source};

const AMQP: &str = "amqp";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    #[arg(long, value_enum, default_value_t = Format::Dot)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Draw each instance of a device that has a count
    #[arg(long)]
    instances: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For Graphviz: fmq graph FILE | dot -Tsvg -o FILE.svg
    Dot,
    /// For Markdown pages
    Mermaid,
    Json,
}

#[derive(Serialize)]
struct Graph {
    name: String,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    count: usize,
    program: Option<String>,
    /// Empty if the whole topology is on one host.
    hosts: BTreeSet<String>,
    /// The run does not start it.
    external: bool,
}

/// Its ends are indices of the nodes.
#[derive(Serialize)]
struct Edge {
    from: usize,
    to: usize,
    channels: [Option<String>; 2],
    pattern: String,
    transport: String,
    bind: &'static str,
}

pub fn main(Arguments { source, format, json, instances }: Arguments) -> Result<ExitCode> {
    let mut mistakes = Mistakes::default();
    let plan = Plan::new(source.read(&mut mistakes)?, Site::imagined(), &mut mistakes);
    source.refuse(mistakes)?;
    let graph = Graph::of(&plan, instances);
    match if json { Format::Json } else { format } {
        Format::Dot => print(&graph.dot()),
        Format::Mermaid => print(&graph.mermaid()),
        Format::Json => crate::text::print_json(&graph),
    }
    Ok(ExitCode::SUCCESS)
}

impl Graph {
    fn of(plan: &Plan, shows_instances: bool) -> Self {
        let spans: Vec<_> = match shows_instances {
            true => (0..plan.instances.len()).map(|index| index..index + 1).collect(),
            false => plan.groups.clone(),
        };
        let nodes = spans.into_iter().map(|span| {
            let members = &plan.instances[span];
            let device = plan.device(&members[0]);
            let hosts = members.iter().filter(|_| plan.hosts.len() > 1).map(|it| plan.hosts[it.host].clone());
            Node {
                name: if shows_instances { members[0].id.clone() } else { device.name.clone() },
                count: members.len(),
                program: plan.command(&members[0]).first().and_then(|it| it.rsplit('/').next().map(String::from)),
                hosts: hosts.collect(),
                external: device.is_external,
            }
        });
        let mut graph = Self { name: plan.topology.name.clone(), nodes: nodes.collect(), edges: Vec::new() };
        plan.topology.links.iter().for_each(|link| graph.add(plan, link, shows_instances));
        graph.add_queues(plan, shows_instances);
        graph
    }

    /// Each queue of a broker is one node, however many waypoints use it.
    fn add_queues(&mut self, plan: &Plan, shows_instances: bool) {
        let mut known = BTreeMap::new();
        for (number, device) in plan.topology.devices.iter().enumerate() {
            let queues =
                Side::BOTH.into_iter().flat_map(|side| device.role.queues[side].iter().map(move |it| (side, it)));
            for (side, name) in queues {
                let queue = *known.entry(name).or_insert_with(|| {
                    let program = Some("queue".into());
                    self.nodes.push(Node {
                        name: name.clone(),
                        count: 1,
                        program,
                        hosts: BTreeSet::new(),
                        external: true,
                    });
                    self.nodes.len() - 1
                });
                for waypoint in if shows_instances { plan.groups[number].clone() } else { number..number + 1 } {
                    let (from, to) = if side == Side::From { (queue, waypoint) } else { (waypoint, queue) };
                    let (pattern, transport) = ("push-pull".into(), AMQP.into());
                    self.edges.push(Edge { from, to, channels: [None, None], pattern, transport, bind: side.name() });
                }
            }
        }
    }

    fn add(&mut self, plan: &Plan, link: &Link, shows_instances: bool) {
        let [senders, receivers] = link.ends.each_ref().map(|end| match end {
            Some(end) if shows_instances => plan.groups[end.device].clone(),
            Some(end) => end.device..end.device + 1,
            None => {
                let name = link.address.as_ref().and_then(|it| it.literal()).unwrap_or("outside".into());
                self.nodes.push(Node { name, count: 1, program: None, hosts: BTreeSet::new(), external: true });
                self.nodes.len() - 1..self.nodes.len()
            }
        });
        for (position, from) in senders.enumerate() {
            let targets = receivers.clone().enumerate().filter(|&(other, _)| !link.is_pairwise || other == position);
            // Of a tree, the usual parents are drawn.
            let is_child = |at| !shows_instances || link.parents_of(at).is_none_or(|parents| parents[0] == position);
            for (_, to) in targets.filter(|&(other, _)| is_child(other)) {
                let transports = Side::BOTH.into_iter().find_map(|side| {
                    let (end, node) = (link.ends[side].as_ref()?, [from, to][side]);
                    let members = if shows_instances { node..node + 1 } else { plan.groups[node].clone() };
                    let kinds = plan.instances[members].iter().map(|it| it.channels[&end.channel].transport.name());
                    Some(kinds.collect::<BTreeSet<_>>())
                });
                self.edges.push(Edge {
                    from,
                    to,
                    channels: link.ends.each_ref().map(|end| end.as_ref().map(|end| end.channel.clone())),
                    pattern: link.pattern.clone(),
                    transport: Vec::from_iter(transports.unwrap_or_default()).join(" and "),
                    bind: link.binder(plan).name(),
                });
            }
        }
    }

    /// The numbers of the nodes, by the one host that each is on.
    fn by_host(&self) -> BTreeMap<Option<&String>, Vec<usize>> {
        let mut boxes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (number, node) in self.nodes.iter().enumerate() {
            boxes.entry(node.hosts.first().filter(|_| node.hosts.len() == 1)).or_default().push(number);
        }
        boxes
    }

    fn dot(&self) -> String {
        let label = |lines: &[String]| {
            let escape = |line: &String| plain(line).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            format!("label=\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("\\n"))
        };
        let mut text = String::from("digraph {\n  rankdir=LR\n  nodesep=0.6\n  fontname=Helvetica\n");
        text += "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#e8f0fa\", fontname=Helvetica]\n";
        text += "  edge [fontname=Helvetica, fontsize=10]\n";
        for (cluster, (host, numbers)) in self.by_host().into_iter().enumerate() {
            text.extend(
                host.map(|it| format!("  subgraph cluster{cluster} {{\n  {}\n", label(std::slice::from_ref(it)))),
            );
            for number in numbers {
                let node = &self.nodes[number];
                let style = if node.external { ", style=\"rounded,dashed\"" } else { "" };
                text += &format!("  n{number} [{}{style}]\n", label(&node.lines()));
            }
            text.extend(host.map(|_| "  }\n"));
        }
        for edge in &self.edges {
            let style = if edge.transport == "shmem" { "solid" } else { "dashed" };
            text += &format!("  n{} -> n{} [{}, style={style}]\n", edge.from, edge.to, label(&edge.lines()));
        }
        text + "}\n"
    }

    fn mermaid(&self) -> String {
        let label = |lines: &[String]| {
            let is_safe = |it: char| it.is_alphanumeric() || " -.,×→".contains(it);
            let escape = |it: char| if is_safe(it) { it.to_string() } else { format!("#{};", u32::from(it)) };
            let lines: Vec<String> = lines.iter().map(|line| plain(line).chars().map(escape).collect()).collect();
            format!("\"{}\"", lines.join("<br>"))
        };
        let mut text = String::from("flowchart LR\n");
        for (cluster, (host, numbers)) in self.by_host().into_iter().enumerate() {
            text.extend(host.map(|it| format!("  subgraph host{cluster}[{}]\n", label(std::slice::from_ref(it)))));
            for number in numbers {
                let node = &self.nodes[number];
                text += &format!("  n{number}({})\n", label(&node.lines()));
                text.extend(node.external.then(|| format!("  style n{number} stroke-dasharray: 4\n")));
            }
            text.extend(host.map(|_| "  end\n"));
        }
        for edge in &self.edges {
            let arrow = if edge.transport == "shmem" { "-->" } else { "-.->" };
            text += &format!("  n{} {arrow}|{}| n{}\n", edge.from, label(&edge.lines()), edge.to);
        }
        text
    }
}

impl Node {
    fn lines(&self) -> Vec<String> {
        let title = if self.count > 1 { format!("{} × {}", self.name, self.count) } else { self.name.clone() };
        let hosts = (self.hosts.len() > 1).then(|| format!("on {} hosts", self.hosts.len()));
        [Some(title), self.program.clone().filter(|it| *it != self.name), hosts].into_iter().flatten().collect()
    }
}

impl Edge {
    fn lines(&self) -> Vec<String> {
        if self.transport == AMQP {
            return vec![AMQP.into()];
        }
        let [from, to] = Side::BOTH.map(|side| {
            let name = self.channels[side].as_deref().unwrap_or("outside");
            if side.name() == self.bind { format!("{name} (binds)") } else { name.into() }
        });
        vec![format!("{from} → {to}"), format!("{}, {}", self.pattern, self.transport)]
    }
}

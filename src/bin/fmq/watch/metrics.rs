//! `fmq metrics`: the pictures of runs in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::Mutex;

use fmq::error::{Context, Result};
use fmq::logging::print;
use fmq::os::lock;
use fmq::text::plain;

use super::columns::state_word;
use super::picture::{Channel, Device, Picture, Presence};
use super::{Choice, scrapes};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// Where to serve /metrics. Whoever can reach it can read it. Port 0 takes a free one
    #[arg(long, default_value = "127.0.0.1:9477", value_name = "IP:PORT")]
    listen: SocketAddr,
    /// Print the metrics, and exit
    #[arg(long, conflicts_with = "listen")]
    once: bool,
}

/// With no `--run` it covers all runs, also those that start later.
pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let last = Mutex::new(Vec::<Picture>::new());
    let scrape = || {
        let (runs, mut last) = (arguments.choice.runs()?, lock(&last));
        *last = runs.iter().map(|run| Picture::take(run, last.iter().find(|it| it.run == run.name()))).collect();
        let mut families = Families::default();
        last.iter().for_each(|picture| families.add_run(picture));
        Ok(families.0.into_values().collect::<String>())
    };
    if arguments.once {
        print(&scrape()?);
    } else {
        let listener = TcpListener::bind(arguments.listen);
        let listener = listener.context(format_args!("listen on {} (see --listen)", arguments.listen))?;
        print(&format!("serving http://{}/metrics\n", listener.local_addr().context("learn the port")?));
        scrapes::serve(&listener, &scrape);
    }
    Ok(ExitCode::SUCCESS)
}

/// The lines of each metric, which must stand together.
#[derive(Default)]
struct Families(BTreeMap<String, String>);

impl Families {
    fn add(&mut self, name: &str, help: &str, labels: &str, value: impl Display) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let head = || format!("# HELP fmq_{name} {help}\n# TYPE fmq_{name} {kind}\n");
        *self.0.entry(name.into()).or_insert_with(head) += &format!("fmq_{name}{{{labels}}} {value}\n");
    }

    fn add_run(&mut self, picture: &Picture) {
        let run = with("", "run", &picture.run);
        let count = |counts: fn(&&Device) -> bool| picture.devices.iter().filter(counts).count();
        self.add("run_devices", "Devices that are there.", &run, count(|it| it.is_present()));
        if picture.has_plan {
            self.add("run_planned_devices", "Devices in the topology.", &run, count(|it| it.is_planned));
        }
        for device in &picture.devices {
            let labels = with(&run, "device", &device.label);
            let is_culprit = picture.bottleneck.as_ref().is_some_and(|it| it.label == device.label);
            self.add("device_bottleneck", "1 if it holds the others up.", &labels, u8::from(is_culprit));
            self.add_device(device, &labels);
        }
        for segment in &picture.segments {
            let labels =
                with(&with(&run, "host", &segment.host), "segment", &format!("{}.{}", segment.shmid, segment.id));
            self.add("segment_size_bytes", "The size of a shared memory segment.", &labels, segment.size);
            self.add("segment_used_bytes", "What messages refer to.", &labels, segment.used);
            self.add("segment_queued_bytes", "What lies in queues between devices.", &labels, segment.queued());
        }
    }

    fn add_device(&mut self, device: &Device, labels: &str) {
        let facts = with(&with(labels, "group", &device.group), "host", &device.host);
        self.add("device_info", "Always 1. It has the group and the host.", &facts, 1);
        self.add("device_up", "1 if it answers.", labels, u8::from(device.presence == Presence::Answers));
        self.add("device_state", "1 for the state that it is in.", &with(labels, "state", state_word(device)), 1);
        self.add("device_restarts_total", "Restarts by `fmq run`.", labels, device.restarts);
        self.add("device_held_bytes", "Shared memory in messages that it has in hand.", labels, device.held_bytes);
        for (name, value) in &device.figures {
            self.add("device_figure", "A further number that it reports.", &with(labels, "figure", name), value);
        }
        device.channels.iter().for_each(|it| self.add_channel(it, &with(labels, "channel", &it.name)));
    }

    fn add_channel(&mut self, channel: &Channel, labels: &str) {
        self.add("channel_peers", "Connected peers.", labels, channel.peers);
        if let Some(planned) = channel.planned_peers {
            self.add("channel_planned_peers", "Peers in the topology.", labels, planned);
        }
        self.add(
            "channel_dropped_messages_total",
            "Accepted messages that a peer did not get.",
            labels,
            channel.dropped,
        );
        for (name, value) in &channel.figures {
            self.add("channel_figure", "A further number that it reports.", &with(labels, "figure", name), value);
        }
        let kind = channel.socket_type;
        let directions = [("in", &channel.received, kind.can_receive()), ("out", &channel.sent, kind.can_send())];
        for (direction, traffic, _) in directions.into_iter().filter(|&(.., is_possible)| is_possible) {
            let (labels, totals) = (with(labels, "direction", direction), &traffic.totals);
            self.add("channel_messages_total", "Messages moved.", &labels, totals.messages);
            self.add("channel_bytes_total", "Bytes moved.", &labels, totals.bytes);
            let waited = totals.waited_ns as f64 / 1e9;
            self.add("channel_waiting_seconds_total", "Time asleep for want of a message or of room.", &labels, waited);
            if let Some(queued) = totals.queued {
                self.add("channel_queued_messages", "Messages in the queues.", &labels, queued);
            }
            if let Some(capacity) = totals.capacity {
                self.add("channel_capacity_messages", "How many the queues hold.", &labels, capacity);
            }
        }
    }
}

/// The labels, and one more.
fn with(labels: &str, name: &str, value: &str) -> String {
    let value = plain(value).replace('\\', "\\\\").replace('"', "\\\"");
    format!("{labels}{}{name}=\"{value}\"", if labels.is_empty() { "" } else { "," })
}

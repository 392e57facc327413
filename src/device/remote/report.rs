//! A device's figures, read without entering any of its channels.

use std::sync::atomic::Ordering::Relaxed;

use super::{ChannelReport, Ending, Figures, Report, Traffic, finish};
use crate::channel::{Counter, Key, Stopwatch};
use crate::config::{channels, transport_options};
use crate::device::Device;
use crate::device::channels::Group;
use crate::device::controller::Pilot;
use crate::os::{self, lock};
use crate::transport::{Queue, TransportKind};

pub fn of(pilot: &Pilot, id: &str, ending: &Ending, finishing: Option<String>) -> Report {
    let device = &pilot.device;
    let table = device.channels.table().iter();
    let channels: Vec<_> = table.filter_map(|(group, index)| of_channel(device, ending, group, index)).collect();
    let uses_shmem = channels.iter().any(|channel| channel.transport == TransportKind::Shmem);
    let own_figures = lock(&device.figures).clone();
    Report {
        id: id.into(),
        pid: std::process::id(),
        state: device.machine.state(),
        controller: pilot.rival(),
        finishing,
        clock_ns: os::monotonic_ns(),
        shmid: transport_options(&device.config()).ok().filter(|_| uses_shmem).map(|it| it.resolved_shmid().0),
        channels,
        figures: own_figures.iter().map(|(name, value)| (name.clone(), value.load(Relaxed))).collect(),
    }
}

/// `None` if its settings cannot be read.
fn of_channel(device: &Device, ending: &Ending, group: &Group, index: usize) -> Option<ChannelReport> {
    let channel = &group.channels[index];
    let (status, counters, waits) = (channel.status(), channel.counters(), channel.waits());
    let config = &group.configs[index];
    let default_transport = || crate::device::default_transport(&device.config()).ok();
    Some(ChannelReport {
        name: channel.name().into(),
        socket_type: config.socket_type?,
        transport: config.transport.or_else(default_transport)?,
        address: device.config().text(&channels::key_of(&group.name, index, Key::Address)).unwrap_or_default(),
        peers: status.peers as u64,
        is_input: finish::is_input(ending, group, index),
        received: traffic(&counters.received, status.incoming, &waits.input),
        sent: traffic(&counters.sent, status.outgoing, &waits.output),
        leftovers: status.leftovers,
        dropped: status.dropped + waits.abandoned(),
        figures: status.figures.into_iter().map(|(name, value)| (name.into(), value)).collect::<Figures>(),
    })
}

fn traffic(counter: &Counter, queue: Option<Queue>, waits: &Stopwatch) -> Traffic {
    Traffic {
        messages: counter.messages(),
        bytes: counter.bytes(),
        queued: queue.map(|it| it.messages),
        capacity: queue.and_then(|it| it.capacity),
        waited_ns: waits.total_ns(),
        is_waiting: waits.is_running(),
    }
}

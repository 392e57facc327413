//! A run at one moment: the plan joined with what was seen, and rates since the picture before. It is the JSON of
//! `fmq status`.

use std::collections::{BTreeMap, HashMap};

use fmq::device::State;
use fmq::device::remote::{self, ChannelReport, Entry, Figures, Run};
use fmq::text::plain;
use fmq::transport::{SocketType, TransportKind};
use serde::Serialize;

use super::bottleneck::{self, Bottleneck};
use super::memory::Segment;
use super::supervisor::{Link, Planned};
use super::survey::{self, Seen};

#[derive(Clone, Serialize)]
pub struct Picture {
    pub run: String,
    pub has_plan: bool,
    /// Why the plan, or the other hosts, could not be had.
    pub warning: Option<String>,
    pub bottleneck: Option<Bottleneck>,
    /// From upstream to downstream.
    pub devices: Vec<Device>,
    pub segments: Vec<Segment>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Answers,
    Silent,
    /// Planned, and not there.
    #[default]
    Missing,
    Ended,
    Failed,
}

#[derive(Clone, Default, Serialize)]
pub struct Device {
    pub id: String,
    /// The id as it is printed, which no other device has.
    #[serde(skip)]
    pub label: String,
    pub group: String,
    pub host: String,
    pub stage: u32,
    pub is_planned: bool,
    /// See [`Planned::senders`].
    #[serde(skip)]
    pub senders: Vec<String>,
    pub presence: Presence,
    /// Why it is silent, or how it failed.
    pub trouble: Option<String>,
    pub restarts: u32,
    pub pid: Option<u32>,
    pub state: Option<State>,
    pub controller: Option<String>,
    pub finishing: Option<String>,
    /// Shared memory in messages that its process has in hand.
    pub held_bytes: u64,
    pub figures: Figures,
    pub channels: Vec<Channel>,
    /// `None` on another host.
    #[serde(skip)]
    pub entry: Option<Entry>,
    #[serde(skip)]
    clock_ns: u64,
}

#[derive(Clone, Serialize)]
pub struct Channel {
    pub name: String,
    #[serde(rename = "type")]
    pub socket_type: SocketType,
    pub transport: TransportKind,
    pub address: String,
    pub is_input: bool,
    pub peers: u64,
    pub planned_peers: Option<u64>,
    pub received: Traffic,
    pub sent: Traffic,
    pub dropped: u64,
    pub figures: Figures,
}

#[derive(Clone, Serialize)]
pub struct Traffic {
    #[serde(flatten)]
    pub totals: remote::Traffic,
    pub messages_per_second: f64,
    pub bytes_per_second: f64,
    /// The share of the time that the device slept for want of a message, or of room.
    pub waiting_share: f64,
}

impl Picture {
    pub fn take(run: &Run, before: Option<&Self>) -> Self {
        let link = Link(run);
        let (mut sighting, (plan, elsewhere)) = std::thread::scope(|scope| {
            let here = scope.spawn(|| survey::look(run));
            let plan = link.plan();
            let has_others = plan.iter().flatten().flatten().any(|planned| !planned.host.is_empty());
            let elsewhere = if has_others { link.look() } else { Ok(None) };
            (here.join().unwrap_or_default(), (plan, elsewhere))
        });
        let warning = plan.as_ref().err().or(elsewhere.as_ref().err()).map(ToString::to_string);
        sighting.extend(elsewhere.ok().flatten().unwrap_or_default());
        let plan = plan.ok().flatten();
        let has_plan = plan.is_some();

        let mut unseen: BTreeMap<_, _> = plan.into_iter().flatten().map(|it| (it.id.clone(), it)).collect();
        let join = |seen: Seen| Device::new(unseen.remove(&seen.id), Some(seen));
        let mut devices: Vec<_> = sighting.devices.into_iter().map(join).collect();
        devices.extend(unseen.into_values().map(|planned| Device::new(Some(planned), None)));
        devices.sort_by_cached_key(|it| (it.stage, it.group.clone(), it.id.len(), it.id.clone(), it.pid));
        let (run, segments) = (run.name().into(), sighting.segments);
        let mut picture = Self { run, has_plan, warning, bottleneck: None, devices, segments };
        picture.label_devices();
        picture.count_held_memory();
        before.inspect(|before| picture.find_rates(before));
        picture.bottleneck = bottleneck::find(&picture);
        picture
    }

    /// Whether a device is not running as planned.
    pub fn has_faults(&self) -> bool {
        self.warning.is_some() || self.devices.iter().any(Device::is_at_fault)
    }

    fn label_devices(&mut self) {
        let mut uses = HashMap::new();
        for device in &mut self.devices {
            let name = if device.id.is_empty() { "(no id)".into() } else { plain(&device.id) };
            device.label = match *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
                1 => name,
                count => format!("{name} ({count})"),
            };
        }
    }

    fn count_held_memory(&mut self) {
        let mut held: HashMap<_, u64> = HashMap::new();
        for segment in &self.segments {
            for holder in segment.holders.iter().filter(|holder| holder.pid().is_some()) {
                *held.entry((segment.host.clone(), holder.pid())).or_default() += holder.bytes;
            }
        }
        for device in &mut self.devices {
            device.held_bytes = held.get(&(device.host.clone(), device.pid)).copied().unwrap_or(0);
        }
    }

    fn find_rates(&mut self, before: &Self) {
        let earlier: HashMap<_, _> = before.devices.iter().map(|it| ((&it.id, it.pid), it)).collect();
        for device in &mut self.devices {
            let Some(earlier) = earlier.get(&(&device.id, device.pid)).filter(|it| it.clock_ns < device.clock_ns)
            else {
                continue;
            };
            let seconds = (device.clock_ns - earlier.clock_ns) as f64 / 1e9;
            for (now, then) in device.channels.iter_mut().zip(&earlier.channels) {
                now.received.find_rates(&then.received.totals, seconds);
                now.sent.find_rates(&then.sent.totals, seconds);
            }
        }
    }
}

impl Device {
    fn new(planned: Option<Planned>, seen: Option<Seen>) -> Self {
        let is_planned = planned.is_some();
        let Planned { id, group, host, stage, peers, senders, restarts, has_ended, failure } =
            planned.unwrap_or_default();
        let mut device = Self { id, group, host, stage, is_planned, senders, restarts, ..Self::default() };
        let Some(Seen { id, host, report, entry }) = seen else {
            let presence = if has_ended { Presence::Ended } else { Presence::Missing };
            return Self {
                presence: failure.as_ref().map_or(presence, |_| Presence::Failed),
                trouble: failure,
                ..device
            };
        };
        (device.id, device.host, device.entry) = (id, host, entry);
        match report {
            Err(trouble) => (device.presence, device.trouble) = (Presence::Silent, Some(trouble)),
            Ok(report) => {
                (device.presence, device.pid, device.state) = (Presence::Answers, Some(report.pid), Some(report.state));
                (device.controller, device.finishing) = (report.controller, report.finishing);
                (device.clock_ns, device.figures) = (report.clock_ns, report.figures);
                device.channels = report.channels.into_iter().map(|it| Channel::new(it, &peers)).collect();
            }
        }
        if !is_planned {
            device.group = device.id.trim_end_matches(char::is_numeric).trim_end_matches(['-', '_', '.']).into();
            let has_inputs = device.channels.iter().any(|it| it.is_input);
            device.stage =
                u32::from(has_inputs) + u32::from(has_inputs && device.channels.iter().all(|it| it.is_input));
        }
        device
    }

    pub fn is_present(&self) -> bool {
        matches!(self.presence, Presence::Answers | Presence::Silent)
    }

    pub fn lacks_peers(&self) -> bool {
        self.channels.iter().any(|it| it.planned_peers.is_some_and(|planned| it.peers < planned))
    }

    pub fn is_at_fault(&self) -> bool {
        self.presence != Presence::Ended && (self.state != Some(State::Running) || self.lacks_peers())
    }

    /// The greatest share of the time that it slept on one channel: for input, and for room.
    pub fn waiting_shares(&self) -> (f64, f64) {
        let most = |share: fn(&Channel) -> f64| self.channels.iter().map(share).fold(0.0, f64::max);
        (most(|it| it.received.waiting_share), most(|it| it.sent.waiting_share))
    }
}

impl Channel {
    fn new(report: ChannelReport, planned: &BTreeMap<String, u64>) -> Self {
        let ChannelReport { name, socket_type, transport, address, peers, is_input, dropped, figures, .. } = report;
        let (planned_peers, received, sent) = (planned.get(&name).copied(), report.received.into(), report.sent.into());
        Self { name, socket_type, transport, address, is_input, peers, planned_peers, received, sent, dropped, figures }
    }
}

impl From<remote::Traffic> for Traffic {
    fn from(totals: remote::Traffic) -> Self {
        Self { waiting_share: f64::from(totals.is_waiting), totals, messages_per_second: 0.0, bytes_per_second: 0.0 }
    }
}

impl Traffic {
    /// A sender that is woken for room refills in a burst, so half counts.
    pub fn is_full(&self) -> bool {
        matches!((self.totals.queued, self.totals.capacity), (Some(queued @ 1..), Some(room)) if queued >= room / 2)
    }

    /// A reset starts the counters anew.
    fn find_rates(&mut self, then: &remote::Traffic, seconds: f64) {
        let rate = |now: u64, then: u64| now.checked_sub(then).unwrap_or(now) as f64 / seconds;
        self.messages_per_second = rate(self.totals.messages, then.messages);
        self.bytes_per_second = rate(self.totals.bytes, then.bytes);
        self.waiting_share = (self.totals.waited_ns.saturating_sub(then.waited_ns) as f64 / 1e9 / seconds).min(1.0);
    }
}

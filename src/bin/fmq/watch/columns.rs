//! The tables and lines that `status` and `top` share. All their text is safe to print.

use fmq::device::State;
use fmq::device::remote::Figures;
use fmq::text::plain;

use super::memory::Segment;
use super::picture::{Channel, Device, Picture, Presence, Traffic};

pub struct Cell {
    pub text: String,
    /// Sorting by the column puts the greatest first.
    pub weight: f64,
    pub is_alarming: bool,
}

pub struct Column<Row> {
    pub title: &'static str,
    pub is_number: bool,
    pub cell: fn(&Row) -> Cell,
}

const fn words<Row>(title: &'static str, cell: fn(&Row) -> Cell) -> Column<Row> {
    Column { title, is_number: false, cell }
}

const fn number<Row>(title: &'static str, cell: fn(&Row) -> Cell) -> Column<Row> {
    Column { title, is_number: true, cell }
}

pub const OF_DEVICES: [Column<Device>; 12] = [
    words("DEVICE", |it| text(&it.label)),
    words("STATE", state),
    number("PEERS", |it| peers(&it.channels)),
    number("IN/s", |it| rate(&it.channels, |it| it.received.messages_per_second)),
    number("OUT/s", |it| rate(&it.channels, |it| it.sent.messages_per_second)),
    number("B/s", |it| byte_rate(&it.channels)),
    number("Q-IN", |it| queue(it.channels.iter().map(|it| &it.received))),
    number("Q-OUT", |it| queue(it.channels.iter().map(|it| &it.sent))),
    number("WAITS", |it| waits(it.waiting_shares())),
    number("DROP", |it| drops(&it.channels)),
    number("HELD", |it| amount(it.held_bytes as f64)),
    words("NOTES", |it| text(&notes(it))),
];

pub const OF_CHANNELS: [Column<Channel>; 11] = [
    words("CHANNEL", |it| text(&it.name)),
    words("TYPE", |it| text(it.socket_type.name())),
    number("PEERS", |it| peers(std::slice::from_ref(it))),
    number("IN/s", |it| amount(it.received.messages_per_second)),
    number("OUT/s", |it| amount(it.sent.messages_per_second)),
    number("B/s", |it| byte_rate(std::slice::from_ref(it))),
    number("Q-IN", |it| queue([&it.received].into_iter())),
    number("Q-OUT", |it| queue([&it.sent].into_iter())),
    number("WAITS", |it| waits((it.received.waiting_share, it.sent.waiting_share))),
    number("DROP", |it| drops(std::slice::from_ref(it))),
    words("LINK", |it| {
        text(&figures(&it.figures).chain([format!("{} {}", it.transport, it.address)]).collect::<Vec<_>>().join(", "))
    }),
];

fn text(text: &str) -> Cell {
    Cell { text: plain(text), weight: 0.0, is_alarming: false }
}

fn amount(weight: f64) -> Cell {
    Cell { text: if weight == 0.0 { "-".into() } else { short(weight) }, weight, is_alarming: false }
}

pub fn state_word(device: &Device) -> &'static str {
    match (device.presence, device.state) {
        (_, Some(state)) => state.name(),
        (Presence::Missing, _) => "missing",
        (Presence::Ended, _) => "ended",
        (Presence::Failed, _) => "failed",
        _ => "no answer",
    }
}

fn state(device: &Device) -> Cell {
    let is_alarming = device.presence != Presence::Ended && matches!(device.state, None | Some(State::Error));
    let weight = f64::from(is_alarming) + f64::from(device.state != Some(State::Running));
    Cell { text: state_word(device).into(), weight, is_alarming }
}

fn peers(channels: &[Channel]) -> Cell {
    let actual: u64 = channels.iter().map(|it| it.peers).sum();
    let planned: u64 = channels.iter().map(|it| it.planned_peers.unwrap_or(it.peers)).sum();
    let lacking: u64 = channels.iter().map(|it| it.planned_peers.unwrap_or(0).saturating_sub(it.peers)).sum();
    let text = match channels.iter().any(|it| it.planned_peers.is_some()) {
        true => format!("{actual}/{planned}"),
        false if channels.is_empty() => "-".into(),
        false => actual.to_string(),
    };
    Cell { text, weight: lacking as f64, is_alarming: lacking > 0 }
}

fn rate(channels: &[Channel], of: fn(&Channel) -> f64) -> Cell {
    amount(channels.iter().map(of).sum())
}

/// Of the direction that has more.
fn byte_rate(channels: &[Channel]) -> Cell {
    let [inward, outward] = [|it: &Channel| it.received.bytes_per_second, |it: &Channel| it.sent.bytes_per_second];
    amount(rate(channels, inward).weight.max(rate(channels, outward).weight))
}

fn queue<'a>(mut traffic: impl Iterator<Item = &'a Traffic> + Clone) -> Cell {
    let queued: u64 = traffic.clone().filter_map(|it| it.totals.queued).sum();
    let is_hidden = traffic.clone().any(|it| it.totals.queued.is_none() && it.totals.messages > 0);
    let cell = if is_hidden && queued == 0 { text("?") } else { amount(queued as f64) };
    Cell { is_alarming: traffic.any(Traffic::is_full), ..cell }
}

fn waits((for_input, for_room): (f64, f64)) -> Cell {
    let (word, share) = if for_room > for_input { ("out", for_room) } else { ("in", for_input) };
    let text = if share < 0.005 { "-".into() } else { format!("{word} {:.0}%", share * 100.0) };
    Cell { text, weight: for_room - for_input, is_alarming: false }
}

fn drops(channels: &[Channel]) -> Cell {
    let dropped: u64 = channels.iter().map(|it| it.dropped).sum();
    Cell { is_alarming: dropped > 0, ..amount(dropped as f64) }
}

/// All that has no column, with the figures of its channels summed.
pub fn notes(device: &Device) -> String {
    let mut sums = device.figures.clone();
    for (name, value) in device.channels.iter().flat_map(|it| &it.figures) {
        let sum = sums.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*value);
    }
    sums.retain(|name, value| *value > 0 || device.figures.contains_key(name));
    let notes = [
        device.trouble.clone(),
        device.finishing.as_ref().map(|what| format!("finishing: waits for {what}")),
        device.controller.as_ref().map(|name| format!("controlled by {name}")),
        (device.restarts > 0).then(|| format!("restarts {}", device.restarts)),
    ];
    plain(&notes.into_iter().flatten().chain(figures(&sums)).collect::<Vec<_>>().join(", "))
}

fn figures(figures: &Figures) -> impl Iterator<Item = String> {
    figures.iter().map(|(name, &value)| match name.strip_suffix("_bytes") {
        Some(name) => format!("{name} {}", bytes(value)),
        None => format!("{name} {value}"),
    })
}

/// `run demo: 5 of 6 planned devices; 4 RUNNING, 1 no answer, 1 missing`
pub fn headline(picture: &Picture) -> String {
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for word in picture.devices.iter().map(state_word) {
        match counts.iter_mut().find(|(known, _)| *known == word) {
            Some((_, count)) => *count += 1,
            None => counts.push((word, 1)),
        }
    }
    let states: Vec<_> = counts.iter().map(|(word, count)| format!("{count} {word}")).collect();
    let count = |counts: fn(&&Device) -> bool| picture.devices.iter().filter(counts).count();
    let size = match (picture.has_plan, count(|it| it.is_present())) {
        (true, present) => format!("{present} of {} planned devices", count(|it| it.is_planned)),
        (false, 1) => "1 device".into(),
        (false, present) => format!("{present} devices"),
    };
    let parts = [Some(size), Some(states.join(", ")).filter(|it| !it.is_empty()), picture.warning.clone()];
    plain(&format!("run {}: {}", picture.run, parts.into_iter().flatten().collect::<Vec<_>>().join("; ")))
}

pub fn verdict(picture: &Picture) -> Option<String> {
    picture.bottleneck.as_ref().map(|it| format!("{} holds the others up: {}", it.label, it.reason))
}

/// With the process and the queue that hold most.
pub fn memory(segment: &Segment, names_host: bool) -> String {
    let Segment { host, id, size, used, holders, .. } = segment;
    let largest = [true, false].map(|is_process| holders.iter().find(|it| it.pid().is_some() == is_process));
    let holders = largest.into_iter().flatten().map(|it| format!("; {} by {}", bytes(it.bytes), it.name));
    let holders: String = std::iter::once(format!(", {} in queues", bytes(segment.queued()))).chain(holders).collect();
    let place = if names_host { format!(" on {host}") } else { String::new() };
    plain(&format!("segment {id}{place}: {} of {} used{}", bytes(*used), bytes(*size), holders))
}

pub fn has_several_hosts(picture: &Picture) -> bool {
    picture.segments.iter().any(|segment| segment.host != picture.segments[0].host)
}

/// At most four letters, such as `0.5`, `999`, `1.2k` and `120M`.
fn short(mut value: f64) -> String {
    let mut units = ["k", "M", "G", "T", "P", "E"].into_iter();
    let mut unit = "";
    while value >= 999.5
        && let Some(next) = units.next()
    {
        (value, unit) = (value / 1e3, next);
    }
    let decimals = usize::from(value < 9.95 && (value.fract() != 0.0 || !unit.is_empty()));
    format!("{value:.decimals$}{unit}")
}

pub fn bytes(count: u64) -> String {
    short(count as f64) + "B"
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_take_four_letters() {
        let values = [0.25, 7.0, 9.96, 999.4, 999.5, 12_345.0, 9.96e6, u64::MAX as f64];
        assert_eq!(values.map(super::short), ["0.2", "7", "10", "999", "1.0k", "12k", "10M", "18E"]);
    }
}

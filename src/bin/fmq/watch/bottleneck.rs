//! Which device holds the others up. Back-pressure runs upstream, so it is the one where that begins.

use std::collections::HashSet;

use fmq::device::State;
use fmq::text::plain;
use fmq::transport::SocketType;
use serde::Serialize;

use super::columns::bytes;
use super::picture::{Channel, Device, Picture, Presence, Traffic};
use crate::waypoint::brokers_down;

/// A device that sleeps for more of its time than this is held up itself.
const MOSTLY: f64 = 0.5;

#[derive(Clone, Serialize)]
pub struct Bottleneck {
    pub device: String,
    #[serde(skip)]
    pub label: String,
    pub reason: String,
}

pub fn find(picture: &Picture) -> Option<Bottleneck> {
    let found = [silent, cut_off, hoarder, slowest, lonely].into_iter().find_map(|rule| rule(picture));
    found.map(|(device, reason)| Bottleneck { device: device.id.clone(), label: device.label.clone(), reason })
}

fn silent(picture: &Picture) -> Option<(&Device, String)> {
    let device = picture.devices.iter().find(|device| device.presence == Presence::Silent)?;
    Some((device, "it does not answer; is it stopped?".into()))
}

fn cut_off(picture: &Picture) -> Option<(&Device, String)> {
    picture.devices.iter().find_map(|device| {
        let down = brokers_down(&device.figures).filter(|&down| down > 0)?;
        Some((device, format!("it cannot use {down} of its brokers; its log says why")))
    })
}

fn hoarder(picture: &Picture) -> Option<(&Device, String)> {
    let device = picture.devices.iter().max_by_key(|device| device.held_bytes)?;
    let mut full = picture.segments.iter().filter(|it| it.host == device.host && it.is_nearly_full());
    let segment = full.find(|it| device.held_bytes > it.used / 2)?;
    Some((device, format!("it holds {} of {} of shared memory", bytes(device.held_bytes), bytes(segment.size))))
}

/// It has more input than it takes, and waits for nobody.
fn slowest(picture: &Picture) -> Option<(&Device, String)> {
    let channels = picture.devices.iter().flat_map(|device| &device.channels);
    let blocked: HashSet<_> = channels.filter(|it| it.sent.waiting_share > MOSTLY).flat_map(meeting_points).collect();
    let judge = |device| {
        let device: &Device = device;
        // With the memory used up, senders wait long before a queue has all the messages that it could hold.
        let lacks_memory = picture.segments.iter().any(|it| it.host == device.host && it.is_nearly_full());
        let is_full = |it: &Traffic| it.is_full() || (lacks_memory && it.totals.queued > Some(1));
        let is_pressed = |it: &&Channel| match it.received.totals.queued {
            _ if !it.is_input || matches!(it.socket_type, SocketType::Sub | SocketType::XSub) => false,
            Some(queued) if queued == 0 || is_full(&it.received) => queued > 0,
            _ => it.peers > 0 && meeting_points(it).any(|point| blocked.contains(point)),
        };
        let input = plain(&device.channels.iter().find(is_pressed)?.name);
        let (starved, held_up) = device.waiting_shares();
        let has_full_output = device.channels.iter().any(|it| !it.socket_type.is_publisher() && is_full(&it.sent));
        let reason = match device.state? {
            State::Running if brokers_down(&device.figures).is_some() => "its broker takes no more".into(),
            State::Running if starved > MOSTLY || held_up > MOSTLY || has_full_output => return None,
            State::Running => format!("its input {input} is full, and it waits for nobody"),
            state => format!("its input {input} is full, and it is in state {state}"),
        };
        Some((starved + held_up, device, reason))
    };
    let found = picture.devices.iter().filter_map(judge).min_by(|a, b| a.0.total_cmp(&b.0));
    found.map(|(_, device, reason)| (device, reason))
}

fn lonely(picture: &Picture) -> Option<(&Device, String)> {
    picture.devices.iter().find_map(|device| {
        let output = device.channels.iter().find(|it| it.peers == 0 && it.sent.totals.is_waiting)?;
        Some((device, format!("its output {} has no peer", plain(&output.name))))
    })
}

/// What the addresses at both ends of a link have in common. For tcp that is only the port.
fn meeting_points(channel: &Channel) -> impl Iterator<Item = &str> {
    channel.address.split([',', ';']).filter_map(|endpoint| endpoint.rsplit(':').next())
}

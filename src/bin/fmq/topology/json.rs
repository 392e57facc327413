//! Checks a FairMQ JSON file: each channel as a device would read it, and then how they fit together.
//!
//! Such a file does not say where its devices run, or whether it lists them all. So only what is sure is a mistake.

use std::collections::{BTreeMap, HashSet};

use fmq::channel::{ChannelConfig, Method, parse_endpoints};
use fmq::config::{JsonSurvey, survey_json};
use fmq::error::Result;
use fmq::transport::{Address, SocketType, is_wildcard};

use super::Mistakes;
use super::wiring::{interfaces_overlap, is_loopback};

/// One endpoint of one sub-channel.
struct Plug<'a> {
    label: String,
    line: usize,
    config: &'a ChannelConfig,
    method: Method,
    /// `*` where the address has none.
    host: String,
}

pub fn check(text: &str, origin: &str, mistakes: &mut Mistakes) -> Result<JsonSurvey> {
    let survey = survey_json(text, origin)?;
    survey.mistakes.iter().for_each(|mistake| mistakes.add(mistake.line, &mistake.cause));
    let mut meetings: BTreeMap<String, Vec<Plug<'_>>> = BTreeMap::new();
    for channel in &survey.channels {
        for (index, config) in channel.sub_channels.iter().enumerate() {
            let endpoints = config.address.as_ref().map(|list| parse_endpoints(list, config.method)).transpose()?;
            for endpoint in endpoints.into_iter().flatten() {
                let (meeting, host) = match endpoint.address {
                    Address::Tcp { port: 0 | 1, .. } => continue,
                    Address::Tcp { host, port } => (format!("port {port}"), host),
                    Address::Inproc(_) => (format!("{} of {}", endpoint.address, channel.device), "*".into()),
                    other => (other.to_string(), "*".into()),
                };
                let label = format!("{}.{}[{index}]", channel.device, channel.name);
                let plug = Plug { label, line: channel.line, config, method: endpoint.method, host };
                meetings.entry(meeting).or_default().push(plug);
            }
        }
    }
    meetings.iter().for_each(|(meeting, plugs)| check_meeting(meeting, plugs, mistakes));
    Ok(survey)
}

/// `plugs` have one port or path, though maybe on several hosts.
fn check_meeting(meeting: &str, plugs: &[Plug<'_>], mistakes: &mut Mistakes) {
    let (binders, connectors): (Vec<_>, Vec<_>) = plugs.iter().partition(|plug| plug.method == Method::Bind);
    let hosts = plugs.iter().map(|plug| plug.host.as_str()).filter(|host| !is_wildcard(host));
    let hosts: HashSet<_> = hosts.map(|host| if is_loopback(host) { "localhost" } else { host }).collect();
    let Some((binder, others)) = binders.split_first() else { return };
    if hosts.len() > 1 && !others.is_empty() {
        return;
    }
    for other in others.iter().filter(|other| interfaces_overlap(&other.host, &binder.host)) {
        let (first, line, second) = (&binder.label, binder.line, &other.label);
        mistakes.add(
            other.line,
            format_args!("{meeting} is bound by {second} and by {first} (line {line}); choose another"),
        );
    }
    let peers = connectors.iter().filter(|peer| hosts.len() <= 1 || interfaces_overlap(&peer.host, &binder.host));
    for (position, peer) in peers.enumerate().filter(|_| others.is_empty()) {
        if let Some(conflict) = conflict(binder, peer, position) {
            let (label, other, line) = (&peer.label, &binder.label, binder.line);
            mistakes.add(peer.line, format_args!("{label} connects to {other} (line {line}), but {conflict}"));
        }
    }
}

fn conflict(binder: &Plug<'_>, peer: &Plug<'_>, earlier_peers: usize) -> Option<String> {
    let (own, other) = (peer.config.socket_type?, binder.config.socket_type?);
    if !own.matches(other) {
        return Some(format!("{own} and {other} do not match; change one type"));
    }
    if own == SocketType::Pair && earlier_peers > 0 {
        return Some("that pair has a peer already; give it a sub-channel for each".into());
    }
    let (own, other) = (peer.config.transport?, binder.config.transport?);
    (own != other).then(|| format!("{own} cannot talk to {other}; give both one transport"))
}

//! The arguments of `--channel-config`: `name=data,type=push,...` or `data:type=push,...`.

use std::fmt::Display;

use super::Properties;
use super::description::{Collector, Description, Keep, Settings};
use crate::error::Result;

/// Each argument describes one channel.
pub fn parse_channel_list(arguments: &[impl AsRef<str>]) -> Result<Properties> {
    let mut collector = Collector::default();
    for argument in arguments.iter().map(AsRef::as_ref) {
        // Cut short, since each warning repeats it.
        let place = format!("--channel-config {argument:.200}");
        describe(argument, &place).and_then(|channel| collector.add(&channel)).map_err(|cause| cause.at(&place))?;
    }
    Ok(collector.properties)
}

fn describe(argument: &str, place: &dyn Display) -> Result<Description> {
    let mut channel = Description::default();
    let mut pairs = argument;
    if let Some((name, rest)) = argument.split_once(':').filter(|(name, _)| !name.contains('=')) {
        channel.set("name", Some(name), Keep::Last, place)?;
        pairs = rest;
    }
    for pair in pairs.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
        match (pair.split_once('='), channel.common.addresses.last_mut()) {
            (Some((key, value)), _) => channel.set(key.trim(), Some(value), Keep::Last, place)?,
            // A further endpoint of the same sub-channel: `address=@tcp://*:5555,+tcp://host:5556`.
            (None, Some(address)) if pair.contains("://") => address.extend([",", pair]),
            (None, _) => channel.set(pair, None, Keep::Last, place)?,
        }
    }
    // Here an address belongs to one sub-channel, and those that `numSockets` adds do not inherit it.
    if !channel.common.addresses.is_empty() {
        let mut listed = Settings::default();
        listed.addresses = std::mem::take(&mut channel.common.addresses);
        channel.sockets.push(listed);
    }
    Ok(channel)
}

//! Adding and dropping the endpoints of a running channel. Its property `address` follows.

use std::sync::Arc;

use crate::channel::{Channel, Key};
use crate::config::{Value, channels};
use crate::device::Device;
use crate::error::{Result, bail, error};

pub fn add(device: &Device, name: &str, list: &str) -> Result<()> {
    change(device, name, |channel| channel.add_endpoints(list, None).map(drop))
}

pub fn remove(device: &Device, name: &str, list: &str) -> Result<()> {
    change(device, name, |channel| match channel.detach(list)? {
        0 => Ok(()),
        lost => bail!(State, "{list} is dropped from {name}, and {lost} messages that were queued for it are lost"),
    })
}

/// `name` is that of a sub-channel, such as `data[1]`. With no index it stands for the first.
fn change(device: &Device, name: &str, work: impl FnOnce(&Arc<Channel>) -> Result<()>) -> Result<()> {
    let (group, index) = name.strip_suffix(']').and_then(|name| name.rsplit_once('[')).unwrap_or((name, "0"));
    let index = index.parse().map_err(|_| error!(Invalid, "{name:?} has no number for an index"))?;
    let channel = device.channel(group, index)?;
    let outcome = work(channel);
    device.config().set(&channels::key_of(group, index, Key::Address), Value::Text(channel.endpoints()?));
    outcome
}

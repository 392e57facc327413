//! Channels as properties: `chans.<name>.<index>.<key>`.

use std::collections::BTreeMap;

use super::{Config, Properties, Property, parse_channel_list, read_json};
use crate::channel::{ChannelConfig, Key, check_name};
use crate::error::{Result, bail};
use crate::logging::log;

pub const PREFIX: &str = "chans.";
/// Of one device.
pub const MAX_SUB_CHANNELS: u16 = u16::MAX;

pub fn key_of(name: &str, index: usize, key: Key) -> String {
    format!("{PREFIX}{name}.{index}.{key}")
}

/// Every property of one sub-channel: the `given` ones, of which the last counts, and defaults for FairMQ's others.
pub(super) fn properties_of<'a>(
    name: &str,
    index: usize,
    given: impl Iterator<Item = (Key, &'a str)> + Clone,
) -> Result<Properties> {
    let mut channel = ChannelConfig::default();
    given.clone().try_for_each(|(key, value)| channel.set(key, value))?;
    let keys = Key::all().map(|key| (key, given.clone().any(|it| it.0 == key)));
    let property = |(key, is_given)| (key_of(name, index, key), Property { value: channel.get(key).into(), is_given });
    Ok(keys.filter(|&(key, is_given)| is_given || !key.is_addition()).map(property).collect())
}

/// Sets the channels that `mq-config` or `channel-config` describes.
pub fn load(config: &Config) -> Result<()> {
    let channels = match (config.text("mq-config"), config.get("channel-config")) {
        (Some(path), list) => {
            if list.is_some() {
                log!(Warn, "ignoring --channel-config, because --mq-config is given");
            }
            read_json(&path, &config.text("config-key").or_else(|| config.text("id")).unwrap_or_default())?
        }
        (None, Some(list)) => parse_channel_list(&list.value.to_list())?,
        (None, None) => return Ok(()),
    };
    config.merge(&channels);
    Ok(())
}

/// Appends a sub-channel. The keys of `settings` are bare, such as `type`.
pub fn add(config: &Config, name: &str, settings: &Properties) -> Result<()> {
    check_name(name)?;
    let given = settings.iter().filter(|(_, property)| property.is_given);
    let given = given.map(|(key, it)| Ok((key.parse()?, it.value.to_string()))).collect::<Result<Vec<_>>>()?;
    // A binary search for the first free index.
    let has_at_least = |count: usize| config.get(&key_of(name, count - 1, Key::Type)).is_some();
    let index = (0..u16::BITS).rev().fold(0, |count, bit| count | usize::from(has_at_least(count | 1 << bit)) << bit);
    if index >= MAX_SUB_CHANNELS.into() {
        bail!(Limit, "channel {name:?} has {MAX_SUB_CHANNELS} sub-channels, which is the most");
    }
    config.merge(&properties_of(name, index, given.iter().map(|(key, value)| (*key, value.as_str())))?);
    Ok(())
}

/// How many sub-channels each channel has. As in FairMQ, a sub-channel exists once it has a `type` property.
pub fn counts(config: &Config) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    config.for_each_with_prefix(PREFIX, |key, _| {
        if let Some((name, _)) = key[PREFIX.len()..].strip_suffix(".type").and_then(|rest| rest.rsplit_once('.')) {
            *counts.entry(name.to_owned()).or_default() += 1;
        }
    });
    counts
}

/// One sub-channel, which has passed [`ChannelConfig::validate`].
pub fn read(config: &Config, name: &str, index: usize) -> Result<ChannelConfig> {
    check_name(name)?;
    if config.get(&key_of(name, index, Key::Type)).is_none() {
        bail!(Config, "{} is missing; sub-channels count from 0, with no gaps", key_of(name, index, Key::Type));
    }
    let (default, mut channel) = (ChannelConfig::default(), ChannelConfig::default());
    let prefix = format!("{PREFIX}{name}.{index}.");
    let own = config.with_prefix(&prefix);
    for key in Key::all() {
        if let Some((_, Property { value, is_given })) = own.iter().find(|(it, _)| it[prefix.len()..] == *key.name())
            && let text = value.to_string()
            && (*is_given || text != default.get(key).to_string())
        {
            channel.set(key, &text)?;
        }
    }
    channel.validate().map(|()| channel)
}

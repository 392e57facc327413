//! A channel as a user describes it, in `--channel-config` or in JSON, and the sub-channels that it stands for.

use std::collections::HashSet;
use std::fmt::Display;

use super::Properties;
use super::channels::{self, MAX_SUB_CHANNELS};
use crate::channel::{ChannelConfig, Key, check_name};
use crate::error::{Result, bail};
use crate::logging::log;
use crate::text::{closest, parse_whole};

/// Each sub-channel has its own copy of what it inherits, so `numSockets` could turn a small file into gigabytes.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// Which value counts when a key comes twice. FairMQ's two formats differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    First,
    Last,
}

/// Keys and values that were given for a channel, or for one entry of its `sockets`.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    values: Vec<(Key, String)>,
    /// Each makes one sub-channel.
    pub addresses: Vec<String>,
}

impl Settings {
    /// `place` is for warnings. The caller adds it to errors.
    pub fn set(&mut self, typed: &str, value: Option<&str>, keep: Keep, place: &dyn Display) -> Result<()> {
        let Ok(key) = typed.parse::<Key>() else {
            match Key::closest(typed).or_else(|| closest(typed, ["name", "numSockets", "sockets"])) {
                Some(meant) if !meant.eq_ignore_ascii_case(typed) => {
                    bail!(Config, "unknown key {typed:?}; did you mean {meant:?}?")
                }
                _ => log!(Warn, "{place}: ignoring unknown key {typed:?}"),
            }
            return Ok(());
        };
        let Some(value) = value.map(str::trim) else { bail!(Config, "{key} needs one value") };
        ChannelConfig::default().set(key, value)?;
        match self.values.iter_mut().find(|(known, _)| *known == key) {
            _ if key == Key::Address => self.addresses.push(value.into()),
            Some((_, earlier)) if earlier != value => {
                if keep == Keep::Last {
                    *earlier = value.into();
                }
                log!(Warn, "{place}: {key} is given twice; using {earlier}");
            }
            Some(_) => {}
            None => self.values.push((key, value.into())),
        }
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct Description {
    name: Option<String>,
    /// `numSockets`, or 0.
    count: u16,
    pub common: Settings,
    pub sockets: Vec<Settings>,
}

impl Description {
    /// Like [`Settings::set`], for the keys of the channel as a whole.
    pub fn set(&mut self, typed: &str, value: Option<&str>, keep: Keep, place: &dyn Display) -> Result<()> {
        if typed.eq_ignore_ascii_case("name") {
            let Some(name) = value.map(str::trim).filter(|name| !name.is_empty()) else {
                bail!(Config, "name needs a value, such as data");
            };
            check_name(name)?;
            if let Some(earlier) = self.name.replace(name.into()).filter(|earlier| earlier != name) {
                bail!(Config, "one channel is named both {earlier:?} and {name:?}; describe each on its own");
            }
        } else if typed.eq_ignore_ascii_case("numSockets") {
            let count = parse_whole(value.unwrap_or_default(), 0..=MAX_SUB_CHANNELS);
            self.count = count.map_err(|cause| cause.at("numSockets"))?;
        } else {
            self.common.set(typed, value, keep, place)?;
        }
        Ok(())
    }

    /// Each sub-channel's own settings and address.
    fn sub_channels(&self) -> Result<Vec<(&Settings, Option<&String>)>> {
        let shared = match &self.common.addresses[..] {
            [address] => Some(address),
            [_, _, ..] if !self.sockets.is_empty() => {
                bail!(Config, "several addresses stand beside \"sockets\"; move each into an entry of that list")
            }
            _ => None,
        };
        let entries = if self.sockets.is_empty() { std::slice::from_ref(&self.common) } else { &self.sockets };
        let mut listed = Vec::new();
        for entry in entries {
            listed.extend(entry.addresses.is_empty().then_some((entry, shared)));
            listed.extend(entry.addresses.iter().map(|address| (entry, Some(address))));
        }
        match usize::from(self.count) {
            0 => {}
            count if count < listed.len() => bail!(Config, "numSockets is {count}, but {} are listed", listed.len()),
            count => listed.resize(count, (&self.common, shared)),
        }
        Ok(listed)
    }
}

/// Gathers the channels of one device as `chans.*` properties.
#[derive(Default)]
pub struct Collector {
    names: HashSet<String>,
    sub_channels: usize,
    text_bytes: usize,
    pub properties: Properties,
}

impl Collector {
    pub fn add(&mut self, channel: &Description) -> Result<()> {
        let Some(name) = &channel.name else { bail!(Config, "the channel has no name; add one, such as data") };
        if !self.names.insert(name.clone()) {
            bail!(Config, "channel {name:?} is described twice; for sub-channels, give one channel several addresses");
        }
        let sub_channels = channel.sub_channels()?;
        self.sub_channels += sub_channels.len();
        if self.sub_channels > MAX_SUB_CHANNELS.into() {
            bail!(Limit, "a device can have at most {MAX_SUB_CHANNELS} sub-channels");
        }
        for (index, (own, address)) in sub_channels.into_iter().enumerate() {
            let values = channel.common.values.iter().chain(&own.values).map(|(key, value)| (*key, value.as_str()));
            let address = address.map(|address| (Key::Address, address.as_str()));
            let given = values.chain(address);
            self.text_bytes += name.len() * Key::all().count() + given.clone().map(|it| it.1.len()).sum::<usize>();
            if self.text_bytes > MAX_TEXT_BYTES {
                bail!(
                    Limit,
                    "the sub-channels' names and values come to over {} MiB; shorten them",
                    MAX_TEXT_BYTES >> 20
                );
            }
            self.properties.extend(channels::properties_of(name, index, given)?);
        }
        Ok(())
    }
}

//! A device's channels: checked as a whole before any is opened, and then found by name without a lock.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex};

use crate::channel::{Channel, ChannelConfig, Method, close_all};
use crate::config::{Config, channels};
use crate::error::{Error, Result, bail, error};
use crate::os::{self, lock};
use crate::transport::{Address, Transport, TransportKind, own_ip};

/// About what a sub-channel with one peer takes, on either transport.
const DESCRIPTORS_PER_SUB_CHANNEL: usize = 4;

/// A channel that a program says it uses.
#[derive(Clone, Debug)]
pub struct Expected {
    pub sub_channels: std::ops::RangeInclusive<usize>,
    /// Otherwise it is only listed by `--print-channels`.
    pub is_checked: bool,
}

pub struct Group {
    pub name: String,
    pub channels: Vec<Arc<Channel>>,
    /// As they were when the channels were opened.
    pub configs: Vec<ChannelConfig>,
}

/// The channels of one initialisation, sorted by name.
pub struct Table(Vec<Group>);

impl Table {
    #[inline]
    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.0.binary_search_by(|group| group.name.as_bytes().cmp(name)).ok().map(|at| &self.0[at])
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> &[Arc<Channel>] {
        self.group(name).map_or(&[], |group| &group.channels)
    }

    pub fn get(&self, name: &str, index: usize) -> Result<&Arc<Channel>> {
        match self.find(name.as_bytes()) {
            [] => Err(self.missing(name)),
            found => found.get(index).ok_or_else(|| {
                error!(NotFound, "there is no {name}[{index}]: the channel has {} sub-channels", found.len())
            }),
        }
    }

    /// Each sub-channel, with its channel and its index.
    pub fn iter(&self) -> impl Iterator<Item = (&Group, usize)> {
        self.0.iter().flat_map(|group| (0..group.channels.len()).map(move |index| (group, index)))
    }

    pub fn check(&self, expected: &BTreeMap<String, Expected>) -> Result<()> {
        for (name, Expected { sub_channels, .. }) in expected.iter().filter(|(_, it)| it.is_checked) {
            match self.find(name.as_bytes()).len() {
                count if sub_channels.contains(&count) => {}
                0 => return Err(self.missing(name)),
                count => {
                    let (min, max) = (sub_channels.start(), sub_channels.end());
                    bail!(Config, "channel {name:?} has {count} sub-channels, but this program needs {min} to {max}")
                }
            }
        }
        Ok(())
    }

    pub fn missing(&self, name: &str) -> Error {
        let names: Vec<&str> = self.0.iter().map(|group| group.name.as_str()).collect();
        let others = if names.is_empty() { "none".into() } else { names.join(", ") };
        error!(
            NotFound,
            "there is no channel {name:?} (configured: {others}); add it to --channel-config or --mq-config"
        )
    }
}

/// Every table stays until the device goes, so a handle from before a reset is a closed channel and not freed memory.
#[derive(Default)]
pub struct Channels {
    current: AtomicPtr<Table>,
    all: Mutex<Vec<Arc<Table>>>,
}

impl Channels {
    #[inline]
    pub fn table(&self) -> &Table {
        static EMPTY: Table = Table(Vec::new());
        // SAFETY: it is null or points to a table in `all`, which only grows.
        unsafe { self.current.load(Ordering::Acquire).as_ref() }.unwrap_or(&EMPTY)
    }

    pub fn open(
        &self,
        planned: BTreeMap<String, Vec<ChannelConfig>>,
        transport: impl Fn(Option<TransportKind>) -> Result<Arc<Transport>>,
    ) -> Result<()> {
        os::make_room_for_descriptors(DESCRIPTORS_PER_SUB_CHANNEL * planned.values().map(Vec::len).sum::<usize>());
        let mut groups = Vec::new();
        for (name, configs) in planned {
            let open = |(index, config): (usize, &ChannelConfig)| {
                Channel::new(&transport(config.transport)?, &format!("{name}[{index}]"), config.clone())
            };
            let channels = configs.iter().enumerate().map(open).collect::<Result<_>>()?;
            groups.push(Group { name, channels, configs });
        }
        let table = Arc::new(Table(groups));
        lock(&self.all).push(table.clone());
        self.current.store(Arc::as_ptr(&table).cast_mut(), Ordering::Release);
        Ok(())
    }

    pub fn close(&self) {
        close_all(self.table().iter().map(|(group, index)| &*group.channels[index]));
        self.current.store(std::ptr::null_mut(), Ordering::Release);
    }
}

/// Reads and checks the settings of every sub-channel. One that binds and has no address gets any port.
pub fn plan(config: &Config, addresses_are_published: bool) -> Result<BTreeMap<String, Vec<ChannelConfig>>> {
    let mut any_port = None;
    let mut plan_one = |name: &str, index| -> Result<ChannelConfig> {
        let mut channel = channels::read(config, name, index)?;
        channel.address_is_published = addresses_are_published;
        if channel.method == Some(Method::Bind) && channel.address.is_none() {
            if any_port.is_none() {
                let host = own_ip(config.text("network-interface").as_deref())?.map_or("*".into(), |ip| ip.to_string());
                any_port = Some(Address::Tcp { host, port: 0 }.to_string());
            }
            channel.address = any_port.clone();
        }
        Ok(channel)
    };
    let plan_all = |(name, count): (String, usize)| {
        let planned =
            (0..count).map(|index| plan_one(&name, index).map_err(|it| it.at(format_args!("{name}[{index}]"))));
        let planned = planned.collect::<Result<_>>()?;
        Ok((name, planned))
    };
    channels::counts(config).into_iter().map(plan_all).collect()
}

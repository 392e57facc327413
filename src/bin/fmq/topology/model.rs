//! A topology as its file describes it, once the names and values have been checked.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::time::Duration;

use fmq::channel::Key;
use fmq::error::{Result, bail};
use fmq::text::{named_enum, plain};
use fmq::transport::{SocketType, TransportKind};

use super::suggestion;
use super::template::Template;
use super::trees::Tree;
use super::waypoints::{Role, Route};

pub struct Topology {
    pub name: String,
    /// The file's folder, in which the devices run. It is absolute.
    pub folder: PathBuf,
    /// For links inside a host that name none.
    pub transport: TransportKind,
    pub session: Option<String>,
    pub directory: Option<String>,
    pub start_timeout: Duration,
    pub stop_timeout: Duration,
    /// For every device that takes flags.
    pub flags: Vec<Template>,
    pub environment: BTreeMap<String, Template>,
    pub devices: Vec<Device>,
    pub links: Vec<Link>,
}

impl Topology {
    pub fn make_external(&mut self, name: &str) -> Result<()> {
        let Some(device) = self.devices.iter_mut().find(|device| device.name == name) else {
            let advice = suggestion(name, self.devices.iter().map(|device| device.name.as_str()));
            bail!(Config, "--external: unknown device {name:?}; {}", plain(&advice));
        };
        if !device.is_supervised {
            bail!(Config, "--external: {name:?} is not supervised, so the run could not tell when it has come");
        }
        device.is_external = true;
        Ok(())
    }
}

named_enum! {
    pub enum Restart as "restart policy" {
        Never = "never",
        OnFailure = "on-failure",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    /// Of the nodes of the allocation, from 0.
    Number(usize),
    Name(String),
}

impl Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(formatter, "node {number}"),
            Self::Name(name) => formatter.write_str(name),
        }
    }
}

#[derive(Clone)]
pub struct Device {
    pub name: String,
    pub line: usize,
    pub command: Vec<Template>,
    pub command_line: usize,
    /// With none, there is one instance, and it has the device's own name.
    pub count: Option<usize>,
    /// The instances take them in turn. Never empty.
    pub hosts: Vec<Host>,
    /// The instances of each host take them in turn.
    pub cpus: Vec<Vec<usize>>,
    pub environment: BTreeMap<String, Template>,
    pub restart: Restart,
    pub max_restarts: u32,
    /// The run goes on without it.
    pub is_optional: bool,
    /// Somebody else starts it.
    pub is_external: bool,
    /// It obeys the remote control, as all devices of libfmq do.
    pub is_supervised: bool,
    /// Empty unless it is a waypoint.
    pub role: Role,
}

impl Device {
    pub fn new(name: &str, line: usize) -> Self {
        Self {
            name: name.into(),
            line,
            command: Vec::new(),
            command_line: line,
            count: None,
            hosts: vec![Host::Number(0)],
            cpus: Vec::new(),
            environment: BTreeMap::new(),
            restart: Restart::Never,
            max_restarts: 5,
            is_optional: false,
            is_external: false,
            is_supervised: true,
            role: Role::default(),
        }
    }

    pub fn instances(&self) -> usize {
        self.count.unwrap_or(1)
    }

    pub fn gives_flag(&self, flag: &str) -> bool {
        self.command.iter().filter_map(Template::literal).any(|word| word.split('=').next() == Some(flag))
    }
}

named_enum! {
    pub enum Side as "side" {
        From = "from",
        To = "to",
    }
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::From, Self::To];

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

#[derive(Clone)]
pub struct End {
    /// An index of the topology's devices.
    pub device: usize,
    pub channel: String,
    pub socket_type: SocketType,
    /// It has a sub-channel for each peer, and not one for all.
    pub has_sub_channels: bool,
    pub properties: Vec<(Key, String)>,
}

#[derive(Clone)]
pub struct Link {
    pub line: usize,
    /// By [`Side`]. One may be missing: that end lies outside the topology, at `address`.
    pub ends: [Option<End>; 2],
    pub pattern: String,
    pub binder: Option<Side>,
    pub transport: Option<TransportKind>,
    pub address: Option<Template>,
    /// Each instance is joined to the one with its index, and not to all.
    pub is_pairwise: bool,
    /// It leads back upstream, so its receiver does not outlive its sender.
    pub is_feedback: bool,
    /// The brokers on its way, until waypoints take its place.
    pub route: Option<Route>,
    pub tree: Option<Tree>,
}

impl<T> Index<Side> for [T; 2] {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self[side as usize]
    }
}

impl<T> IndexMut<Side> for [T; 2] {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self[side as usize]
    }
}

//! The properties of one sub-channel, under FairMQ's names.

use crate::error::{Result, bail, error};
use crate::stream::sequence::{self, Mode};
use crate::stream::swap::SwapOptions;
use crate::stream::tree::{self, Choice};
use crate::text::{closest, named_enum, parse_bool, parse_bytes, parse_whole};
use crate::transport::{Buffers, SocketType, TransportKind};

const UNSPECIFIED: &str = "unspecified";
const DEFAULT_LINGER_MS: i32 = 500;

named_enum! {
    pub enum Method as "method" {
        Bind = "bind",
        Connect = "connect",
    }
}

named_enum! {
    pub enum Key as "channel property" {
        Type = "type",
        Method = "method",
        Address = "address",
        Transport = "transport",
        SndBufSize = "sndBufSize",
        RcvBufSize = "rcvBufSize",
        SndKernelSize = "sndKernelSize",
        RcvKernelSize = "rcvKernelSize",
        SndTimeoutMs = "sndTimeoutMs",
        RcvTimeoutMs = "rcvTimeoutMs",
        Linger = "linger",
        RateLogging = "rateLogging",
        PortRangeMin = "portRangeMin",
        PortRangeMax = "portRangeMax",
        AutoBind = "autoBind",
        SwapSize = "swapSize",
        SwapDir = "swapDir",
        SwapHighBytes = "swapHighBytes",
        SwapLowBytes = "swapLowBytes",
        Sequence = "sequence",
        Stream = "stream",
        Recording = "recording",
        ReplayFrom = "replayFrom",
        GapTimeoutMs = "gapTimeoutMs",
        HeartbeatMs = "heartbeatMs",
        TrustPeers = "trustPeers",
        Parent = "parent",
        ParentTimeoutMs = "parentTimeoutMs",
    }
}

impl Key {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::NAMED.iter().map(|&(_, key)| key)
    }

    /// Whether it is one of those that FairMQ lacks. They all decide what the socket is made of.
    pub fn is_addition(self) -> bool {
        self as usize > Self::AutoBind as usize
    }

    /// The key that a misspelt one was probably meant to be.
    pub fn closest(typed: &str) -> Option<&'static str> {
        closest(typed, Self::all().map(Self::name))
    }
}

/// A property's value, in the type that FairMQ gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    Text(String),
    Int(i32),
    Bool(bool),
}

impl std::fmt::Display for Setting {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(formatter),
            Self::Int(number) => number.fmt(formatter),
            Self::Bool(flag) => flag.fmt(formatter),
        }
    }
}

/// `None` means that a value was not given, which for some properties differs from giving the default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelConfig {
    pub socket_type: Option<SocketType>,
    pub method: Option<Method>,
    /// Endpoints with commas between them. Each may start with `@` (bind), or `+` or `>` (connect).
    pub address: Option<String>,
    pub transport: Option<TransportKind>,
    pub buffers: Buffers,
    pub send_timeout_ms: i32,
    pub receive_timeout_ms: i32,
    pub linger_ms: Option<i32>,
    /// Seconds between rate lines, or 0 for none.
    pub rate_logging: u32,
    pub port_range: (u16, u16),
    pub auto_bind: Option<bool>,
    /// Something passes the bound address on to the peers, so a busy port may move.
    pub address_is_published: bool,
    /// See `SocketSpec::is_expendable`.
    pub is_expendable: bool,
    pub swap: SwapOptions,
    pub sequence: sequence::Options,
}

impl Default for ChannelConfig {
    fn default() -> Self {
        Self {
            socket_type: None,
            method: None,
            address: None,
            transport: None,
            buffers: Buffers::DEFAULT,
            send_timeout_ms: -1,
            receive_timeout_ms: -1,
            linger_ms: None,
            rate_logging: 1,
            port_range: (22000, 23000),
            auto_bind: None,
            address_is_published: false,
            is_expendable: false,
            swap: SwapOptions::default(),
            sequence: sequence::Options::default(),
        }
    }
}

impl ChannelConfig {
    pub fn set(&mut self, key: Key, text: &str) -> Result<()> {
        self.parse(key, text.trim()).map_err(|cause| cause.at(key))
    }

    /// Like [`ChannelConfig::set`], for a caller that names the key in the error itself.
    pub fn parse(&mut self, key: Key, text: &str) -> Result<()> {
        let given = |placeholder: &str| (!text.is_empty() && !text.eq_ignore_ascii_case(placeholder)).then_some(text);
        let count = || parse_whole(text, 0..=i32::MAX as u32);
        let bytes = || parse_whole(&parse_bytes(text)?.to_string(), 0..=i32::MAX as u32);
        let milliseconds = || parse_whole(text, -1..=i32::MAX);
        let port = || parse_whole(text, 1..=u16::MAX);
        match key {
            Key::Type => self.socket_type = given(UNSPECIFIED).map(str::parse).transpose()?,
            Key::Method => self.method = given(UNSPECIFIED).map(str::parse).transpose()?,
            Key::Address => self.address = given(UNSPECIFIED).map(String::from),
            Key::Transport => self.transport = given("default").map(str::parse).transpose()?,
            Key::SndBufSize => self.buffers.send_queue = count()?,
            Key::RcvBufSize => self.buffers.receive_queue = count()?,
            Key::SndKernelSize => self.buffers.send_kernel = bytes()?,
            Key::RcvKernelSize => self.buffers.receive_kernel = bytes()?,
            Key::SndTimeoutMs => self.send_timeout_ms = milliseconds()?,
            Key::RcvTimeoutMs => self.receive_timeout_ms = milliseconds()?,
            Key::Linger => self.linger_ms = Some(milliseconds()?),
            Key::RateLogging => self.rate_logging = count()?,
            Key::PortRangeMin => self.port_range.0 = port()?,
            Key::PortRangeMax => self.port_range.1 = port()?,
            Key::AutoBind => self.auto_bind = Some(parse_bool(text)?),
            Key::SwapSize => self.swap.size = parse_bytes(text)?,
            Key::SwapDir => self.swap.folder = given("").map(String::from),
            Key::SwapHighBytes => self.swap.high_bytes = parse_bytes(text)?,
            Key::SwapLowBytes => self.swap.low_bytes = parse_bytes(text)?,
            Key::Sequence => {
                let switched = parse_bool(text).map(|is_on| if is_on { Mode::On } else { Mode::Off });
                self.sequence.mode = Some(switched.or_else(|_| text.parse())?)
            }
            Key::Stream => self.sequence.stream = given("").map(String::from),
            Key::Recording => self.sequence.recording = given("").map(str::parse).transpose()?,
            Key::ReplayFrom => self.sequence.replay_from = given("live").map(str::parse).transpose()?,
            Key::GapTimeoutMs => self.sequence.gap_timeout_ms = Some(count()?),
            Key::HeartbeatMs => self.sequence.heartbeat_ms = given("auto").map(|_| count()).transpose()?,
            Key::TrustPeers => self.sequence.trusts_peers = parse_bool(text)?,
            Key::Parent => self.sequence.parent = given("off").map(str::parse).transpose()?,
            Key::ParentTimeoutMs => self.sequence.parent_timeout_ms = Some(parse_whole(text, 20..=i32::MAX as u32)?),
        }
        Ok(())
    }

    /// The value in force, given or not.
    pub fn get(&self, key: Key) -> Setting {
        let text = |value: Option<&str>, placeholder: &str| Setting::Text(value.unwrap_or(placeholder).into());
        match key {
            Key::Type => text(self.socket_type.map(SocketType::name), UNSPECIFIED),
            Key::Method => text(self.method.map(Method::name), UNSPECIFIED),
            Key::Address => text(self.address.as_deref(), UNSPECIFIED),
            Key::Transport => text(self.transport.map(TransportKind::name), "default"),
            Key::SndBufSize => Setting::Int(self.buffers.send_queue as i32),
            Key::RcvBufSize => Setting::Int(self.buffers.receive_queue as i32),
            Key::SndKernelSize => Setting::Int(self.buffers.send_kernel as i32),
            Key::RcvKernelSize => Setting::Int(self.buffers.receive_kernel as i32),
            Key::SndTimeoutMs => Setting::Int(self.send_timeout_ms),
            Key::RcvTimeoutMs => Setting::Int(self.receive_timeout_ms),
            Key::Linger => Setting::Int(self.linger_ms()),
            Key::RateLogging => Setting::Int(self.rate_logging as i32),
            Key::PortRangeMin => Setting::Int(self.port_range.0.into()),
            Key::PortRangeMax => Setting::Int(self.port_range.1.into()),
            Key::AutoBind => Setting::Bool(self.auto_bind.unwrap_or(true)),
            Key::SwapSize => Setting::Text(self.swap.size.to_string()),
            Key::SwapDir => text(self.swap.folder.as_deref(), ""),
            Key::SwapHighBytes => Setting::Text(self.swap.high_bytes.to_string()),
            Key::SwapLowBytes => Setting::Text(self.swap.low_bytes.to_string()),
            Key::Sequence => Setting::Text(self.sequence.mode().to_string()),
            Key::Stream => text(self.sequence.stream.as_deref(), ""),
            Key::Recording => text(self.sequence.recording.as_ref().map(ToString::to_string).as_deref(), ""),
            Key::ReplayFrom => text(self.sequence.replay_from.map(|it| it.to_string()).as_deref(), "live"),
            Key::GapTimeoutMs => Setting::Int(self.sequence.gap_timeout_ms() as i32),
            Key::HeartbeatMs => text(self.sequence.heartbeat_ms.map(|it| it.to_string()).as_deref(), "auto"),
            Key::TrustPeers => Setting::Bool(self.sequence.trusts_peers),
            Key::Parent => text(self.sequence.parent.map(Choice::name), "off"),
            Key::ParentTimeoutMs => Setting::Int(self.sequence.parent_timeout_ms() as i32),
        }
    }

    pub fn linger_ms(&self) -> i32 {
        self.linger_ms.unwrap_or(DEFAULT_LINGER_MS)
    }

    /// Refuses a configuration that can never work. A missing address is allowed, since it may come later.
    pub fn validate(&self) -> Result<()> {
        let Some(socket_type) = self.socket_type else { bail!(Config, "no type is given; add one, such as type=push") };
        self.swap.validate(socket_type)?;
        self.sequence.validate(socket_type)?;
        if self.sequence.parent.is_some() && self.method == Some(Method::Bind) {
            bail!(Config, "{}", tree::NO_BIND);
        }
        if self.method.is_none() && self.address.is_none() {
            bail!(Config, "no method is given; add method=bind or method=connect");
        }
        if let (low, high) = self.port_range
            && low > high
        {
            bail!(Config, "portRangeMin {low} is above portRangeMax {high}");
        }
        self.address.as_deref().map_or(Ok(()), |list| super::endpoint::parse_list(list, self.method).map(drop))
    }
}

/// FairMQ's `Channel::Validate()`. An unfit name or address is the inner error, and any other fault the outer one.
pub fn judge(name: &str, setting: impl Fn(Key) -> Option<String>) -> Result<Result<()>> {
    if let Err(unfit) = check_name(name) {
        return Ok(Err(unfit));
    }
    let mut config = ChannelConfig::default();
    let apply = |config: &mut ChannelConfig, key| setting(key).map_or(Ok(()), |text| config.set(key, &text));
    apply(&mut config, Key::Type)?;
    apply(&mut config, Key::Address)?;
    if config.socket_type.is_none() {
        return config.validate().map(Ok);
    }
    let Some(list) = config.address.clone() else { return Ok(Err(error!(NotFound, "no address is given"))) };
    apply(&mut config, Key::Method)?;
    // With a method assumed, only the addresses themselves can be at fault.
    let unfit = super::endpoint::parse_list(&list, config.method.or(Some(Method::Bind))).err();
    if let Some(unfit) = unfit.filter(|_| config.method.is_some() || list.starts_with(['@', '+', '>'])) {
        return Ok(Err(unfit));
    }
    Key::all().try_for_each(|key| apply(&mut config, key))?;
    config.validate().map(Ok)
}

/// Refuses a name that cannot be part of a property key.
pub fn check_name(name: &str) -> Result<()> {
    match name.chars().find(|&letter| !letter.is_ascii_alphanumeric() && !"-_[]#".contains(letter)) {
        Some(letter) => bail!(Config, "channel name {name:?} holds {letter:?}; use letters, digits and - _ [ ] #"),
        None => Ok(()),
    }
}

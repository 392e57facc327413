//! The channel properties of sequencing and replay.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::error::{Error, Result, bail};
use crate::stream::history::Origin;
use crate::stream::tree::Choice;
use crate::text::named_enum;
use crate::transport::{Address, Sequencing, SocketType};

const GAP_TIMEOUT_MS: u32 = 1000;
/// Time enough for a recorder to restart.
const GAP_TIMEOUT_WITH_RECORDING_MS: u32 = 10_000;
/// With the search for another, a parent that hangs then costs less than a second.
const PARENT_TIMEOUT_MS: u32 = 500;

named_enum! {
    pub enum Mode as "sequence mode" {
        Off = "off",
        On = "on",
        Keep = "keep",
        Ids = "ids",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recording {
    Folder(PathBuf),
    /// Where a recorder serves it.
    Served(Address),
}

impl FromStr for Recording {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if !text.contains("://") {
            return Ok(Self::Folder(text.into()));
        }
        match text.parse()? {
            Address::Inproc(_) => {
                bail!(Config, "a recording cannot be at {text}; give a folder, or a tcp:// or ipc:// address")
            }
            address => Ok(Self::Served(address)),
        }
    }
}

impl Display for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(formatter),
            Self::Served(address) => address.fmt(formatter),
        }
    }
}

/// `None` means that a property was not given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub mode: Option<Mode>,
    pub stream: Option<String>,
    pub recording: Option<Recording>,
    /// `None` is the live stream.
    pub replay_from: Option<Origin>,
    pub gap_timeout_ms: Option<u32>,
    pub heartbeat_ms: Option<u32>,
    pub trusts_peers: bool,
    /// With one, the channel's addresses are those of relays, of which it uses one at a time.
    pub parent: Option<Choice>,
    pub parent_timeout_ms: Option<u32>,
}

impl Options {
    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.has_history() { Mode::On } else { Mode::Off })
    }

    /// Whether a sender leaves a message the position that it has.
    pub fn keeps_positions(&self) -> bool {
        matches!(self.mode(), Mode::Keep | Mode::Ids)
    }

    pub fn gap_timeout_ms(&self) -> u32 {
        self.gap_timeout_ms.unwrap_or(if self.has_history() { GAP_TIMEOUT_WITH_RECORDING_MS } else { GAP_TIMEOUT_MS })
    }

    fn has_history(&self) -> bool {
        self.recording.is_some() || self.parent.is_some()
    }

    pub fn parent_timeout_ms(&self) -> u32 {
        self.parent_timeout_ms.unwrap_or(PARENT_TIMEOUT_MS)
    }

    pub fn parent_timeout(&self) -> Duration {
        Duration::from_millis(self.parent_timeout_ms().into())
    }

    pub(super) fn gap_timeout(&self) -> Duration {
        Duration::from_millis(self.gap_timeout_ms().into())
    }

    /// What the transport's socket needs to know.
    pub fn sequencing(&self, socket_type: SocketType) -> Option<Sequencing> {
        let has_one_peer = socket_type == SocketType::Push && self.mode() != Mode::Ids;
        // The root of a tree numbers what its producers send.
        let is_producer = socket_type == SocketType::Push && self.parent.is_some();
        (self.mode() != Mode::Off && !is_producer)
            .then_some(Sequencing { has_one_peer, trusts_peers: self.trusts_peers })
    }

    pub fn validate(&self, socket_type: SocketType) -> Result<()> {
        use SocketType::*;
        let mode = self.mode();
        if self.recording.is_some() && socket_type != Sub {
            bail!(
                Config,
                "a {socket_type} channel cannot have a recording; only a sub can fall behind without slowing its sender"
            );
        }
        if self.recording.is_some() && matches!(mode, Mode::Off | Mode::Ids) {
            bail!(Config, "a recording is merged by position, which sequence={mode} does not order; use sequence=on");
        }
        if self.parent.is_some() && !matches!(socket_type, Sub | Push) {
            bail!(
                Config,
                "a {socket_type} channel cannot have a parent; a tree has sub channels, and push for producers"
            );
        }
        if self.parent.is_some() && (self.recording.is_some() || matches!(mode, Mode::Off | Mode::Ids)) {
            bail!(
                Config,
                "a channel with a parent is ordered, from that parent's history; remove recording and sequence"
            );
        }
        if self.replay_from.is_some() && !self.has_history() {
            bail!(
                Config,
                "replayFrom needs a recording; add recording=FOLDER, or the address at which a recorder serves it"
            );
        }
        if mode != Mode::Off && !matches!(socket_type, Pub | Sub | Push | Pull | Pair) {
            bail!(Config, "a {socket_type} channel cannot be sequenced; only pub, sub, push, pull and pair can");
        }
        if mode == Mode::Off && self.stream.is_some() {
            bail!(Config, "stream names a sequenced stream; add sequence=on");
        }
        Ok(())
    }
}

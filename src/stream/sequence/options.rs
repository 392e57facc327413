//! The channel properties of sequencing and replay.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::error::{Error, Result, bail};
use crate::stream::history::Origin;
use crate::text::named_enum;
use crate::transport::{Address, Sequencing, SocketType};

const GAP_TIMEOUT_MS: u32 = 1000;
/// Time enough for a recorder to restart.
const GAP_TIMEOUT_WITH_RECORDING_MS: u32 = 10_000;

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
}

impl Options {
    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.recording.is_some() { Mode::On } else { Mode::Off })
    }

    pub fn gap_timeout_ms(&self) -> u32 {
        self.gap_timeout_ms.unwrap_or(if self.recording.is_some() {
            GAP_TIMEOUT_WITH_RECORDING_MS
        } else {
            GAP_TIMEOUT_MS
        })
    }

    pub(super) fn gap_timeout(&self) -> Duration {
        Duration::from_millis(self.gap_timeout_ms().into())
    }

    /// What the transport's socket needs to know.
    pub fn sequencing(&self, socket_type: SocketType) -> Option<Sequencing> {
        let has_one_peer = socket_type == SocketType::Push && self.mode() != Mode::Ids;
        (self.mode() != Mode::Off).then_some(Sequencing { has_one_peer, trusts_peers: self.trusts_peers })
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
        if self.replay_from.is_some() && self.recording.is_none() {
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

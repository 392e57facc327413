//! What a device and its clients say to each other, as one JSON value on each line.
//!
//! A client sends [`Order`]s, and the device sends [`Notice`]s. Fields may be added; any other change raises [`VERSION`].

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::device::{State, Transition};
use crate::transport::{SocketType, TransportKind};

pub const VERSION: u32 = 1;

/// Further numbers, which all views show. The name of a size ends in `_bytes`.
///
/// A device adds one with `Device::figure`, and a socket's wrapper in its `Status`.
pub type Figures = BTreeMap<String, u64>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// Chosen by the client, and repeated in the answer.
    pub number: u64,
    pub request: Request,
}

/// Each gets one [`Answer`], which is `Done` unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered with [`Answer::Report`].
    Report,
    /// Asks for a [`Notice::State`] for each state from now on. A supervisor gets them unasked.
    Subscribe,
    /// Takes each transition on the way to a state. Answered once the device is there, or cannot get there.
    Reach(State),
    /// Takes one transition. Answered once the device is in the next state in which it can rest.
    Transition(Transition),
    /// Answered with the [`Answer::Properties`] whose keys start with this.
    Get(String),
    /// Each text is read as the type that its property has. Nothing is set if one does not fit.
    Set(BTreeMap<String, String>),
    /// Adds endpoints to an open sub-channel, such as `data[0]`.
    Attach {
        channel: String,
        endpoints: String,
    },
    Detach {
        channel: String,
        endpoints: String,
    },
    /// Says how the device is to finish, when it is asked to or loses its supervisor.
    Ending(Ending),
    /// Whether a receiver is being restarted. While one is, an ending device drops nothing for want of a peer.
    ExpectPeer(bool),
    /// Ends the device with no loss, however long that takes. Answered at once.
    ///
    /// The run goes on until each input has no peer and is empty, and the device has come back for more. With no inputs
    /// that is now. The `STOP` that follows cuts no send or allocation short. The device then delivers its queues, and
    /// exits. A message for an output that has no peer and no room is dropped, and logged.
    Finish,
    /// Ends the device as SIGTERM does. Answered at once.
    Quit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// The channels (`data`) or sub-channels (`data[0]`) whose peers end before this device does.
    ///
    /// Leave out those that close a cycle, such as replies and acknowledgements, and those that are fed from outside the
    /// run. With `None`, the device goes by the socket types.
    pub inputs: Option<Vec<String>>,
    /// The sub-channels that close only when their peers have read all. A queue on shmem goes to the successor of a
    /// receiver that crashes, but only while its sender is there.
    pub kept: Vec<String>,
    /// With its supervisor gone, the device quits once it has neither moved a message nor waited for a peer for this long.
    /// If it has not ended after as long again, its process is ended.
    pub patience_ms: u64,
    /// With its supervisor gone, it quits after this long in any case.
    pub limit_ms: u64,
}

impl Default for Ending {
    fn default() -> Self {
        Self { inputs: None, kept: Vec::new(), patience_ms: 30_000, limit_ms: 600_000 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// The first on each connection.
    Hello(Hello),
    State(State),
    /// For the supervisor: this signal ends the device, which then does not empty its queues.
    Signal(i32),
    /// The number is that of the order, or 0 if that could not be read.
    Answer {
        number: u64,
        answer: Answer,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub id: String,
    pub pid: u32,
    pub state: State,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Done,
    Report(Box<Report>),
    Properties(BTreeMap<String, String>),
    /// The state stays, because the controller of this name has control.
    Controlled(String),
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub id: String,
    pub pid: u32,
    pub state: State,
    /// The plugin or other controller that has control, unless it is the built-in one.
    pub controller: Option<String>,
    /// While the device finishes: what it is waiting for, in words.
    pub finishing: Option<String>,
    /// When the figures were read, on the monotonic clock of the device's host.
    pub clock_ns: u64,
    /// The shared memory that the device uses, if any.
    pub shmid: Option<u64>,
    pub channels: Vec<ChannelReport>,
    pub figures: Figures,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelReport {
    /// With its index: `data[0]`.
    pub name: String,
    #[serde(rename = "type")]
    pub socket_type: SocketType,
    pub transport: TransportKind,
    /// From `BOUND` on, it has the ports that were really bound.
    pub address: String,
    pub peers: u64,
    /// Whether a finishing device waits for it: see [`Ending::inputs`].
    pub is_input: bool,
    pub received: Traffic,
    pub sent: Traffic,
    /// On shmem: the queued messages whose sender has gone.
    #[serde(default)]
    pub leftovers: u64,
    pub dropped: u64,
    pub figures: Figures,
}

/// One direction of a channel.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
    /// Messages in the queues, where the transport can tell.
    pub queued: Option<u64>,
    /// How many the queues hold, where that is known and bounded.
    pub capacity: Option<u64>,
    /// How long the device has slept for want of a message, or of room.
    pub waited_ns: u64,
    pub is_waiting: bool,
}

macro_rules! travels_by_name {
    ($($type:ty),+) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

travels_by_name!(State, Transition, SocketType, TransportKind);

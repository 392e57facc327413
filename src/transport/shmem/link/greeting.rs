//! What two ports tell each other at an address, before they are linked.
//!
//! Each sends eight magic bytes, and its [`Hello`] only after it has seen the other's. So a ZeroMQ socket never gets
//! enough bytes to take them for a message.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use super::{Endpoint, PortId};
use crate::os::{self, fork::Private};
use crate::text::acts;
use crate::transport::shmem::layout::{PORTS, VERSION};
use crate::transport::shmem::session::Member;
use crate::transport::{Address, SocketType, stamp};

const MAGIC: &[u8] = b"FMQSHMEM";
/// Lines of text, padded with zeroes. The first is the layout version, in every version.
const HELLO_SIZE: usize = 1024;
const NAME_CHARS: usize = 64;
const ZMTP_SIGNATURE: u8 = 0xff;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    instance: u64,
    pub endpoint: Endpoint,
    pub socket_type: SocketType,
    is_sequenced: bool,
    shmid: String,
    session: String,
    host: String,
    pub label: String,
    /// The digest of the name that was bound, if one was.
    pub digest: Option<String>,
}

impl Hello {
    pub fn of(member: &Member, endpoint: Endpoint, address: &Address) -> Self {
        let record = member.control.at(&PORTS, endpoint.port.index);
        Self {
            instance: member.instance(),
            endpoint,
            socket_type: record.socket_type(),
            is_sequenced: record.is_sequenced.load(Relaxed),
            shmid: member.shmid.to_string(),
            session: printable(&member.options.session),
            host: printable(&os::host_name()),
            label: printable(&record.label.get()),
            digest: if let Address::Name(name) = address { Some(name.digest()) } else { None },
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self { instance, endpoint, socket_type, is_sequenced, shmid, session, host, label, digest } = self;
        let Endpoint { port: PortId { index, serial }, number } = endpoint;
        let text = format!(
            "{VERSION}\n{instance}\n{index}\n{serial}\n{number}\n{socket_type}\n{is_sequenced}\n{shmid}\n{session}\n{host}\n{label}\n"
        );
        let mut bytes = format!("{text}{}\n", digest.as_deref().unwrap_or_default()).into_bytes();
        bytes.resize(HELLO_SIZE, 0);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let text = String::from_utf8_lossy(bytes);
        let mut lines = text.split('\n').map(printable);
        let mut line = || lines.next();
        match line().unwrap_or_default() {
            version if version == VERSION.to_string() => {}
            version => return Err(format!("it has shmem layout version {version:?}, and this end has {VERSION}")),
        }
        let mut fields = || {
            Some(Self {
                instance: line()?.parse().ok()?,
                endpoint: Endpoint {
                    port: PortId { index: line()?.parse().ok()?, serial: line()?.parse().ok()? },
                    number: line()?.parse().ok()?,
                },
                socket_type: line()?.parse().ok()?,
                is_sequenced: line()?.parse().ok()?,
                shmid: line()?,
                session: line()?,
                host: line()?,
                label: line()?,
                digest: Some(line()?).filter(|digest| !digest.is_empty()),
            })
        };
        fields().ok_or_else(|| "its greeting is garbled".into())
    }

    /// Why this end cannot be linked to the peer, if it cannot.
    pub fn check(&self, peer: &Self) -> Result<(), String> {
        let Self { label, session, shmid, host, socket_type, .. } = peer;
        Err(if *shmid != self.shmid {
            format!(
                "{label} is in session {session:?} (shmid {shmid}), and this end in session {:?} (shmid {}); \
                 give both the same --session, as the same user",
                self.session, self.shmid
            )
        } else if peer.instance != self.instance {
            format!(
                "{label} on host {host} does not share this end's /dev/shm on host {}; use transport=zeromq between hosts",
                self.host
            )
        } else if !self.socket_type.matches(*socket_type) {
            format!("{label} is a {socket_type} socket, which does not match this {} socket", self.socket_type)
        } else if let Some(mismatch) = stamp::mismatch(self.is_sequenced, peer.is_sequenced) {
            format!("{label}: {mismatch}")
        } else {
            return Ok(());
        })
    }
}

fn printable(text: &str) -> String {
    text.chars().take(NAME_CHARS).map(|letter| if acts(letter) { '?' } else { letter }).collect()
}

pub enum Progress {
    Waiting,
    Greeted(Hello),
    /// The peer is not a shmem port that this one can understand.
    Refused(String),
    /// There was no peer, or it went away.
    Ended,
}

pub struct Greeting {
    pub stream: Private<OwnedFd>,
    has_sent_magic: bool,
    received: Vec<u8>,
}

impl Greeting {
    pub fn new(stream: Private<OwnedFd>) -> Self {
        Self { stream, has_sent_magic: false, received: Vec::new() }
    }

    /// Does all that can be done without waiting.
    pub fn advance(&mut self, own: impl Fn() -> Hello) -> Progress {
        self.exchange(own)
            .unwrap_or_else(|cause| if cause == Errno::AGAIN { Progress::Waiting } else { Progress::Ended })
    }

    /// Only an ipc:// socket knows its peer's user. Another user could pass this end's hello on to a third channel.
    fn foreign_user(&self) -> Option<u32> {
        const UNKNOWN: u32 = u32::MAX;
        let user = os::peer_credentials(self.stream.as_fd()).ok()?.uid;
        (user != UNKNOWN && user != rustix::process::geteuid().as_raw()).then_some(user)
    }

    fn exchange(&mut self, own: impl Fn() -> Hello) -> Result<Progress, Errno> {
        // A new socket's buffer takes so few bytes whole.
        let send = |bytes: &[u8]| rustix::net::send(&*self.stream, bytes, SendFlags::NOSIGNAL);
        if !self.has_sent_magic {
            if let Some(user) = self.foreign_user() {
                return Ok(Progress::Refused(format!("it belongs to user {user}, and shmem links only the same user")));
            }
            send(MAGIC)?;
            self.has_sent_magic = true;
        }
        let mut buffer = [0; MAGIC.len() + HELLO_SIZE];
        while self.received.len() < buffer.len() {
            let known = self.received.len();
            let (count, _) = rustix::net::recv(&*self.stream, &mut buffer[known..], RecvFlags::empty())?;
            self.received.extend(&buffer[known..known + count]);
            if count == 0 {
                return Ok(Progress::Ended);
            } else if self.received[0] == ZMTP_SIGNATURE {
                return Ok(Progress::Refused(
                    "it speaks zeromq, and this end shmem; give both the same transport".into(),
                ));
            } else if !MAGIC.iter().zip(&self.received).all(|(wanted, got)| wanted == got) {
                return Ok(Progress::Refused("it is not a shmem channel".into()));
            } else if known < MAGIC.len() && self.received.len() >= MAGIC.len() {
                send(&own().encode())?;
            }
        }
        Ok(Hello::decode(&self.received[MAGIC.len()..]).map_or_else(Progress::Refused, Progress::Greeted))
    }
}

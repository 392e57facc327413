//! Tells from a connection's first bytes what is at its other end.
//!
//! libzmq takes any stray bytes for ZMTP 1.0 and delivers them, and it does not say why a handshake failed.

use crate::transport::{Sequencing, SocketType, stamp};

/// In the handshake of a sequenced socket. Its value is the version of the stamp.
pub const SEQUENCE_PROPERTY: &str = "X-fmq-sequence";
const SHMEM_HELLO: &[u8] = b"FMQSHMEM";
const SIGNATURE_SIZE: usize = 10;
const GREETING_SIZE: usize = 64;
/// What libzmq must read before it sends the rest of its greeting.
pub const VERSION_END: usize = SIGNATURE_SIZE + 1;
/// Starts the key of a property that holds the digest of a bound name.
pub const NAME_PROPERTY: &str = "X-Fmq-Name-";
const FLAG_LONG: u8 = 2;
pub const MAX_IDENTITY: usize = 255;
/// Far more than any peer's READY command.
const MAX_COMMAND: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// With its identity, which may be empty, the digests of the names that it has bound, and whether it is sequenced.
    Zmtp3(SocketType, Vec<u8>, Vec<String>, bool),
    /// ZeroMQ 3, which has no handshake after its greeting.
    Zmtp2(SocketType),
    /// A ZeroMQ socket with a security mechanism.
    Secured,
    Shmem,
    Stranger,
}

impl Peer {
    /// `None` while more bytes are needed.
    pub fn from_opening(bytes: &[u8]) -> Option<Self> {
        if SHMEM_HELLO.starts_with(&bytes[..bytes.len().min(SHMEM_HELLO.len())]) {
            return (bytes.len() >= SHMEM_HELLO.len()).then_some(Self::Shmem);
        }
        if bytes[0] != 0xff || bytes.get(SIGNATURE_SIZE - 1)? & 1 == 0 {
            return Some(Self::Stranger);
        }
        match bytes.get(SIGNATURE_SIZE..SIGNATURE_SIZE + 2)? {
            [0, _] => return Some(Self::Stranger),
            &[1, number] => return Some(SocketType::from_index(number.into()).map_or(Self::Stranger, Self::Zmtp2)),
            _ => {}
        }
        let (greeting, frame) = bytes.split_at_checked(GREETING_SIZE)?;
        if !greeting[SIGNATURE_SIZE + 2..].starts_with(b"NULL\0") {
            return Some(Self::Secured);
        }
        let (flags, mut frame) = frame.split_first()?;
        let size = take_number(&mut frame, if flags & FLAG_LONG == 0 { 1 } else { 8 })?;
        let command = if size > MAX_COMMAND { &[] } else { frame.get(..size as usize)? };
        Some(Self::from_ready(command).unwrap_or(Self::Stranger))
    }

    fn from_ready(command: &[u8]) -> Option<Self> {
        let mut properties = command.strip_prefix(b"\x05READY")?;
        let (mut socket_type, mut identity, mut digests) = (None, Vec::new(), Vec::new());
        let mut is_sequenced = false;
        while !properties.is_empty() {
            match (take_field(&mut properties, 1)?, take_field(&mut properties, 4)?) {
                (b"Socket-Type", value) => socket_type = str::from_utf8(value).ok()?.parse().ok(),
                (b"Identity", value) if value.len() > MAX_IDENTITY => return None,
                (b"Identity", value) => identity = value.into(),
                (key, value) if key.starts_with(NAME_PROPERTY.as_bytes()) => {
                    digests.push(String::from_utf8_lossy(value).into());
                }
                (name, _) => is_sequenced |= name == SEQUENCE_PROPERTY.as_bytes(),
            }
        }
        Some(Self::Zmtp3(socket_type?, identity, digests, is_sequenced))
    }

    /// Why a socket of type `own` cannot talk to this peer.
    pub fn objection(&self, own: SocketType, sequencing: Option<Sequencing>) -> Option<String> {
        Some(match *self {
            Self::Zmtp3(theirs, ..) | Self::Zmtp2(theirs) if own.matches(theirs) => {
                let is_sequenced =
                    matches!(self, Self::Zmtp3(.., true)) || sequencing.is_some_and(|it| it.trusts_peers);
                stamp::mismatch(sequencing.is_some(), is_sequenced)?.into()
            }
            Self::Zmtp3(theirs, ..) | Self::Zmtp2(theirs) => {
                format!("its socket type is {theirs}, which does not match this end's {own}")
            }
            Self::Secured => "it asks for a ZeroMQ security mechanism, and this end has none".into(),
            Self::Shmem => "it uses the shmem transport, and this end uses zeromq; give both the same".into(),
            Self::Stranger => "it is not a ZeroMQ socket of a known version and type".into(),
        })
    }
}

fn take_number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    Some(bytes.split_off(..width)?.iter().fold(0, |number, &digit| number << 8 | u64::from(digit)))
}

/// A field that starts with its length, in `width` bytes.
fn take_field<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = take_number(bytes, width)?;
    bytes.split_off(..length as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn greeting(mechanism: &[u8]) -> Vec<u8> {
        let mut bytes = [b"\xff\0\0\0\0\0\0\0\x01\x7f\x03\x01", mechanism].concat();
        bytes.resize(GREETING_SIZE, 0);
        bytes
    }

    #[test]
    fn a_peer_is_known_at_the_last_byte_and_no_sooner() {
        let command = b"\x04\x28\x05READY\x0bSocket-Type\0\0\0\x03REQ\x08Identity\0\0\0\x02me";
        let ready = [&greeting(b"NULL"), &command[..]].concat();
        for (bytes, peer) in [
            (&ready[..], Peer::Zmtp3(SocketType::Req, b"me".into(), Vec::new(), false)),
            (b"\xff\0\0\0\0\0\0\0\x01\x7f\x01\x07", Peer::Zmtp2(SocketType::Pull)),
            (&greeting(b"CURVE"), Peer::Secured),
            (b"FMQSHMEM", Peer::Shmem),
            (b"G", Peer::Stranger),
            (b"\xff\0\0\0\0\0\0\0\x01\0", Peer::Stranger),
        ] {
            assert!((0..bytes.len()).all(|length| Peer::from_opening(&bytes[..length]).is_none()), "{peer:?}");
            assert_eq!(Peer::from_opening(bytes), Some(peer));
        }
    }
}

//! Tells from a connection's first bytes what is at its other end.
//!
//! libzmq takes any stray bytes for ZMTP 1.0 and delivers them, and it does not say why a handshake failed.

use crate::transport::SocketType;

const SHMEM_HELLO: &[u8] = b"FMQSHMEM";
const SIGNATURE_SIZE: usize = 10;
const GREETING_SIZE: usize = 64;
/// A property of the READY command, up to the last byte of its value's length.
const TYPE_PROPERTY: &[u8] = b"\x0bSocket-Type\0\0\0";
/// Far more than any peer sends before it names its type.
const MAX_OPENING: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Zmtp3(SocketType),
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
        let (greeting, command) = bytes.split_at_checked(GREETING_SIZE)?;
        if !greeting[SIGNATURE_SIZE + 2..].starts_with(b"NULL\0") {
            return Some(Self::Secured);
        }
        let Some(start) = command.windows(TYPE_PROPERTY.len()).position(|it| it == TYPE_PROPERTY) else {
            return (bytes.len() > MAX_OPENING).then_some(Self::Stranger);
        };
        let (&length, value) = command[start + TYPE_PROPERTY.len()..].split_first()?;
        Some(String::from_utf8_lossy(value.get(..length.into())?).parse().map_or(Self::Stranger, Self::Zmtp3))
    }

    /// Why a socket of type `own` cannot talk to this peer.
    pub fn objection(self, own: SocketType) -> Option<String> {
        Some(match self {
            Self::Zmtp3(theirs) | Self::Zmtp2(theirs) if own.matches(theirs) => return None,
            Self::Zmtp3(theirs) | Self::Zmtp2(theirs) => {
                format!("its socket type is {theirs}, which does not match this end's {own}")
            }
            Self::Secured => "it asks for a ZeroMQ security mechanism, and this end has none".into(),
            Self::Shmem => "it uses the shmem transport, and this end uses zeromq; give both the same".into(),
            Self::Stranger => "it is not a ZeroMQ socket of a known version and type".into(),
        })
    }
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
        let ready = [&greeting(b"NULL"), &b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PUSH"[..]].concat();
        for (bytes, peer) in [
            (&ready[..], Peer::Zmtp3(SocketType::Push)),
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

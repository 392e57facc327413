//! What a zeromq address makes of a client's first bytes.

use fmq::transport::{SocketType, ZeromqPeer as Peer};

/// Up to its READY command, as ZMTP 3.1 specifies it.
fn opening(socket_type: SocketType, identity: &[u8]) -> Vec<u8> {
    let mut command = b"\x05READY".to_vec();
    for (name, value) in [("Socket-Type", socket_type.name().to_uppercase().as_bytes()), ("Identity", identity)] {
        command.extend([&[name.len() as u8], name.as_bytes(), &(value.len() as u32).to_be_bytes(), value].concat());
    }
    let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL".to_vec();
    greeting.resize(64, 0);
    [&greeting[..], b"\x06", &(command.len() as u64).to_be_bytes(), &command].concat()
}

pub fn check(input: &[u8]) {
    // However TCP splits the bytes, the first verdict is the one.
    let verdict = Peer::from_opening(input);
    let first = (0..input.len()).find_map(|length| Peer::from_opening(&input[..length]));
    assert!(first.is_none() || first == verdict, "{first:?} became {verdict:?}");

    let Some(peer) = verdict else { return };
    for own in (0..).map_while(SocketType::from_index) {
        let fits = matches!(peer, Peer::Zmtp2(theirs) | Peer::Zmtp3(theirs, ..) if theirs.matches(own));
        assert_eq!(peer.objection(own, None).is_none(), fits && !matches!(peer, Peer::Zmtp3(.., true)));
    }
    if let Peer::Zmtp3(socket_type, identity, ..) = &peer {
        // It goes into the log, and is kept for as long as the link.
        assert!(identity.len() <= 255);
        let plain = Peer::Zmtp3(*socket_type, identity.clone(), Vec::new(), false);
        assert_eq!(Peer::from_opening(&opening(*socket_type, identity)), Some(plain));
    }
}

//! Stands between a broker's socket and the client crate, and passes frames both ways.
//!
//! The crate keeps the protocol's state, but never sees a message: it would decode all of each, and fails on some that
//! are sound, such as those that RabbitMQ has dead-lettered. So the payloads of incoming transfers go round it, and
//! outgoing messages pass through it wrapped in a value. The frames that it writes one by one leave in one write.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use fe2o3_amqp::Sendable;
use fe2o3_amqp::connection::DEFAULT_MAX_FRAME_SIZE;
use fe2o3_amqp::types::messaging::{AmqpValue, Message};
use fmq::os::lock;
use serde::{Serialize, Serializer};
use serde_amqp::primitives::BinaryRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;

use super::encoding::{self, TRANSFER, VALUE};

/// The limit that the crate sets a broker. Its own frames are as large as the broker allows.
const LARGEST_FRAME: usize = DEFAULT_MAX_FRAME_SIZE as usize;
/// The size of a frame's header, and of the greeting that begins each layer of the protocol.
const HEADER_SIZE: usize = 8;
/// They follow the size in a frame's header. The offset is in words, and the crate takes no other.
const BODY_OFFSET: u8 = 2;
const AMQP_TYPE: u8 = 0;
/// Among the fields of a transfer.
const DELIVERY_ID: usize = 1;
/// The name under which the pinned `serde_amqp` writes bytes as they are.
const AS_ENCODED: &str = "__LAZY_VALUE";

/// Dropping it ends the socket, and with that the crate's task.
pub struct Wire {
    relays: JoinHandle<io::Result<()>>,
    pub inbox: Inbox,
}

impl Wire {
    /// The stream is the crate's end.
    pub fn new(socket: impl AsyncRead + AsyncWrite + Send + 'static) -> (Self, DuplexStream) {
        let ((ours, theirs), inbox) = (tokio::io::duplex(LARGEST_FRAME), Inbox::default());
        (Self { relays: tokio::spawn(relay_both_ways(socket, ours, inbox.clone())), inbox }, theirs)
    }

    /// Why the socket has failed, if it has. The crate sees only that its stream ends.
    pub async fn into_error(mut self) -> Option<io::Error> {
        if self.relays.is_finished() { (&mut self.relays).await.ok()?.err() } else { None }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.relays.abort();
    }
}

/// The encoded messages that the crate has yet to announce. A connection has one link, so they come one after another.
#[derive(Clone, Default)]
pub struct Inbox(Arc<Mutex<VecDeque<Arrival>>>);

/// A delivery id, and the payloads of its frames.
type Arrival = (u32, Vec<u8>);

impl Inbox {
    /// Later frames of a delivery may leave out its id.
    fn add(&self, delivery: Option<u32>, payload: &[u8]) {
        let mut messages = lock(&self.0);
        match messages.back_mut() {
            Some((last, message)) if delivery.is_none_or(|it| it == *last) => message.extend_from_slice(payload),
            _ => messages.extend(delivery.map(|it| (it, payload.into()))),
        }
    }

    /// Earlier ones were aborted, or the crate has dropped them.
    pub fn claim(&self, delivery: u32) -> Option<Vec<u8>> {
        let mut messages = lock(&self.0);
        std::iter::from_fn(|| messages.pop_front()).find(|it| it.0 == delivery).map(|it| it.1)
    }
}

pub struct Encoded<'a>(&'a [u8]);

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(AS_ENCODED, &BinaryRef(self.0))
    }
}

/// What to give the crate, so that the broker gets this encoded message.
pub fn wrap(message: &[u8]) -> Sendable<AmqpValue<Encoded<'_>>> {
    Sendable::builder().message(Message::builder().value(Encoded(message)).build()).build()
}

/// The crate gives only the first frame of a delivery its id.
fn unwrap(delivery: Option<u32>, payload: &[u8]) -> &[u8] {
    delivery.and(payload.strip_prefix(&encoding::descriptor(VALUE))).unwrap_or(payload)
}

async fn relay_both_ways(socket: impl AsyncRead + AsyncWrite, client: DuplexStream, inbox: Inbox) -> io::Result<()> {
    let ((from_broker, to_broker), (mut from_client, to_client)) = (tokio::io::split(socket), tokio::io::split(client));
    // A broker that has ended may have said why, and the crate reports that only once it has written its reply.
    let incoming = async {
        relay(from_broker, to_client, LARGEST_FRAME, |delivery, payload| {
            inbox.add(delivery, payload);
            &[]
        })
        .await?;
        std::future::pending().await
    };
    let outgoing = async {
        let _ = relay(&mut from_client, to_broker, usize::MAX, unwrap).await;
        let _ = tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await;
        std::future::pending().await
    };
    tokio::select! {
        outcome = incoming => outcome,
        outcome = outgoing => outcome,
    }
}

/// `keep` gets the delivery id and the payload of each transfer, and returns the payload that goes on.
async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    largest_frame: usize,
    keep: impl Fn(Option<u32>, &[u8]) -> &[u8],
) -> io::Result<()> {
    let (mut input, mut output) = (Vec::with_capacity(2 * LARGEST_FRAME), Vec::new());
    while from.read_buf(&mut input).await? > 0 {
        let mut rest = &input[..];
        while let Some((frame, after)) = split_frame(rest, largest_frame) {
            match split_transfer(frame) {
                Some((head, delivery, payload)) => {
                    let payload = keep(delivery, payload);
                    let size = ((head.len() + payload.len()) as u32).to_be_bytes();
                    [&size[..], &head[size.len()..], payload].iter().for_each(|it| output.extend_from_slice(it));
                }
                None => output.extend_from_slice(frame),
            }
            rest = after;
        }
        input.drain(..input.len() - rest.len());
        to.write_all(&output).await?;
        to.flush().await?;
        output.clear();
    }
    to.shutdown().await
}

/// A greeting counts as a frame. So do eight bytes of nonsense, for the crate to complain of.
fn split_frame(bytes: &[u8], largest: usize) -> Option<(&[u8], &[u8])> {
    let size = u32::from_be_bytes(*bytes.first_chunk()?) as usize;
    let is_frame = (HEADER_SIZE..=largest).contains(&size) && *bytes.get(4)? == BODY_OFFSET;
    bytes.split_at_checked(if is_frame { size } else { HEADER_SIZE })
}

/// All before the payload, the delivery id, and the payload.
fn split_transfer(frame: &[u8]) -> Option<(&[u8], Option<u32>, &[u8])> {
    let (performative, payload) = encoding::split(&frame[HEADER_SIZE..]).filter(|_| frame[5] == AMQP_TYPE)?;
    let (_, fields) = encoding::described(performative).filter(|it| it.0 == TRANSFER)?;
    let delivery = encoding::field(fields, DELIVERY_ID).and_then(|id| serde_amqp::from_slice(id).ok());
    Some((&frame[..frame.len() - payload.len()], delivery, payload))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transfer(delivery: Option<u8>, payload: &[u8]) -> Vec<u8> {
        let id = delivery.map_or(vec![encoding::NULL], |id| vec![0x52, id]);
        let mut body = Vec::new();
        encoding::put_section(&mut body, TRANSFER, encoding::LIST, 2, |out| out.extend([&[0x43], &id[..]].concat()));
        let size = (HEADER_SIZE + body.len() + payload.len()) as u32;
        [&size.to_be_bytes()[..], &[BODY_OFFSET, AMQP_TYPE, 0, 0], &body, payload].concat()
    }

    #[tokio::test]
    async fn payloads_go_round_the_crate_however_the_bytes_arrive() {
        let frames = [(Some(1), "aborted"), (Some(2), "in "), (None, "three "), (Some(2), "frames"), (Some(3), "")];
        let stream = |with_payloads: bool| -> Vec<u8> {
            let frames = frames.map(|(id, text)| transfer(id, if with_payloads { text.as_bytes() } else { &[] }));
            [&b"AMQP\0\x01\0\0"[..], b"\0\0\0\x08\x02\0\0\0", &frames.concat()].concat()
        };
        let (mut broker, socket) = tokio::io::duplex(3);
        let ((wire, mut client), mut seen) = (Wire::new(socket), Vec::new());
        broker.write_all(&stream(true)).await.unwrap();
        drop(broker);
        client.read_to_end(&mut seen).await.unwrap();
        assert_eq!(seen, stream(false));
        assert_eq!([2, 3, 1].map(|id| wire.inbox.claim(id)), [Some(b"in three frames".into()), Some(vec![]), None]);
    }
}

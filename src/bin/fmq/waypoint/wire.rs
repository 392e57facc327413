//! Stands between a broker's socket and the client crate, and passes frames both ways.
//!
//! The crate keeps the protocol's state, but never sees a message: it would decode all of each, and fails on some that
//! are sound, such as those that RabbitMQ has dead-lettered. So the payloads of incoming transfers go round it. So
//! does an outgoing message that fits in a frame, and a larger one passes through it wrapped in a value. The frames
//! that it writes one by one leave in one write.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use fe2o3_amqp::Sendable;
use fe2o3_amqp::connection::DEFAULT_MAX_FRAME_SIZE;
use fe2o3_amqp::link::SendError;
use fe2o3_amqp::types::messaging::{AmqpValue, Message};
use fmq::os::lock;
use serde::{Serialize, Serializer};
use serde_amqp::primitives::BinaryRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;

use super::encoding::{self, OPEN, TRANSFER, VALUE};
use super::letter::Letter;

/// The limit that the crate sets a broker. Its own frames are as large as the broker allows.
const LARGEST_FRAME: usize = DEFAULT_MAX_FRAME_SIZE as usize;
/// The size of a frame's header, and of the greeting that begins each layer of the protocol.
const HEADER_SIZE: usize = 8;
/// They follow the size in a frame's header. The offset is in words, and the crate takes no other.
const BODY_OFFSET: u8 = 2;
pub const AMQP_TYPE: u8 = 0;
pub const SASL_TYPE: u8 = 1;
/// Among the fields of a transfer, and of an open.
const DELIVERY_ID: usize = 1;
const MAX_FRAME_SIZE: usize = 2;
/// More than a frame's header and the fields that the crate gives a transfer.
const TRANSFER_ROOM: usize = 128;
const WRAPPER: [u8; 3] = encoding::descriptor(VALUE);
/// The name under which the pinned `serde_amqp` writes bytes as they are.
const AS_ENCODED: &str = "__LAZY_VALUE";

/// Dropping it ends the socket, and with that the crate's task.
pub struct Wire {
    relays: JoinHandle<io::Result<()>>,
    pub inbox: Inbox,
    pub outbox: Outbox,
}

impl Wire {
    /// The stream is the crate's end.
    pub fn new(socket: impl AsyncRead + AsyncWrite + Send + 'static) -> (Self, DuplexStream) {
        let ((ours, theirs), inbox, outbox) = (tokio::io::duplex(LARGEST_FRAME), Inbox::default(), Outbox::default());
        let relays = tokio::spawn(relay_both_ways(socket, ours, inbox.clone(), outbox.clone()));
        (Self { relays, inbox, outbox }, theirs)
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

    pub fn claim_any(&self) -> Option<Vec<u8>> {
        lock(&self.0).pop_front().map(|it| it.1)
    }
}

pub struct Encoded<'a>(&'a [u8]);

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(AS_ENCODED, &BinaryRef(self.0))
    }
}

/// The messages for which the crate has been given an empty value. That spares them six copies.
#[derive(Clone, Default)]
pub struct Outbox {
    letters: Arc<Mutex<VecDeque<Arc<Letter>>>>,
    /// The broker's limit.
    largest_frame: Arc<AtomicUsize>,
}

impl Outbox {
    /// What to give the crate next, so that the broker gets this message. `limit` is the link's.
    pub fn wrap<'a>(
        &self,
        letter: &'a Arc<Letter>,
        limit: Option<u64>,
    ) -> Result<Sendable<AmqpValue<Encoded<'a>>>, SendError> {
        let mut message = letter.encoded().ok_or(SendError::MessageEncodeError)?;
        let size = message.len() + TRANSFER_ROOM;
        if size <= self.largest_frame.load(Relaxed) && limit.is_none_or(|limit| size as u64 <= limit) {
            lock(&self.letters).push_back(letter.clone());
            message = &[];
        }
        Ok(Sendable::builder().message(Message::builder().value(Encoded(message)).build()).build())
    }

    /// The crate gives only the first frame of a delivery its id.
    fn unwrap(&self, frame: &[u8], output: &mut Vec<u8>) {
        let Some((head, Some(_), payload)) = split_transfer(frame) else { return output.extend_from_slice(frame) };
        let letter = (payload == WRAPPER).then(|| lock(&self.letters).pop_front()).flatten();
        let message = letter.as_deref().and_then(Letter::encoded).or(payload.strip_prefix(&WRAPPER));
        put_transfer(output, head, message.unwrap_or(payload));
    }

    fn learn_limit(&self, frame: &[u8]) {
        if let Some((fields, _)) = performative(frame, OPEN) {
            self.largest_frame.store(number(fields, MAX_FRAME_SIZE).unwrap_or(u32::MAX) as usize, Relaxed);
        }
    }
}

async fn relay_both_ways(
    socket: impl AsyncRead + AsyncWrite,
    client: DuplexStream,
    inbox: Inbox,
    outbox: Outbox,
) -> io::Result<()> {
    let ((from_broker, to_broker), (mut from_client, to_client)) = (tokio::io::split(socket), tokio::io::split(client));
    // A broker that has ended may have said why, and the crate reports that only once it has written its reply.
    let incoming = async {
        relay(from_broker, to_client, LARGEST_FRAME, |frame, output| match split_transfer(frame) {
            Some((head, delivery, payload)) => {
                inbox.add(delivery, payload);
                put_transfer(output, head, &[]);
            }
            None => {
                outbox.learn_limit(frame);
                output.extend_from_slice(frame);
            }
        })
        .await?;
        std::future::pending().await
    };
    let outgoing = async {
        let _ = relay(&mut from_client, to_broker, usize::MAX, |frame, output| outbox.unwrap(frame, output)).await;
        let _ = tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await;
        std::future::pending().await
    };
    tokio::select! {
        outcome = incoming => outcome,
        outcome = outgoing => outcome,
    }
}

/// `pass` gets each frame, and appends what goes on.
async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    largest_frame: usize,
    pass: impl Fn(&[u8], &mut Vec<u8>),
) -> io::Result<()> {
    let (mut input, mut output) = (Vec::with_capacity(2 * LARGEST_FRAME), Vec::new());
    while from.read_buf(&mut input).await? > 0 {
        let mut rest = &input[..];
        while let Some((frame, after)) = split_frame(rest, largest_frame) {
            pass(frame, &mut output);
            if output.len() >= LARGEST_FRAME {
                to.write_all(&output).await?;
                output.clear();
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

/// On the first channel.
pub fn frame(of_type: u8, body: &[u8]) -> Vec<u8> {
    [&((HEADER_SIZE + body.len()) as u32).to_be_bytes()[..], &[BODY_OFFSET, of_type, 0, 0], body].concat()
}

/// A greeting counts as a frame. So do eight bytes of nonsense, for the crate to complain of.
fn split_frame(bytes: &[u8], largest: usize) -> Option<(&[u8], &[u8])> {
    let size = u32::from_be_bytes(*bytes.first_chunk()?) as usize;
    let is_frame = (HEADER_SIZE..=largest).contains(&size) && *bytes.get(4)? == BODY_OFFSET;
    bytes.split_at_checked(if is_frame { size } else { HEADER_SIZE })
}

/// Its fields and the payload, if the frame is of this kind.
fn performative(frame: &[u8], code: u8) -> Option<(&[u8], &[u8])> {
    let (performative, payload) = encoding::split(&frame[HEADER_SIZE..]).filter(|_| frame[5] == AMQP_TYPE)?;
    encoding::described(performative).filter(|it| it.0 == code).map(|(_, fields)| (fields, payload))
}

fn number(fields: &[u8], index: usize) -> Option<u32> {
    encoding::field(fields, index).and_then(|it| serde_amqp::from_slice(it).ok())
}

/// All before the payload, the delivery id, and the payload.
fn split_transfer(frame: &[u8]) -> Option<(&[u8], Option<u32>, &[u8])> {
    let (fields, payload) = performative(frame, TRANSFER)?;
    Some((&frame[..frame.len() - payload.len()], number(fields, DELIVERY_ID), payload))
}

fn put_transfer(output: &mut Vec<u8>, head: &[u8], payload: &[u8]) {
    let size = ((head.len() + payload.len()) as u32).to_be_bytes();
    [&size[..], &head[size.len()..], payload].iter().for_each(|it| output.extend_from_slice(it));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transfer(delivery: Option<u8>, payload: &[u8]) -> Vec<u8> {
        let id = delivery.map_or(vec![encoding::NULL], |id| vec![0x52, id]);
        let mut body = Vec::new();
        encoding::put_section(&mut body, TRANSFER, encoding::LIST, 2, |out| out.extend([&[0x43], &id[..]].concat()));
        frame(AMQP_TYPE, &[&body, payload].concat())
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

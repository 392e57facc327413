//! A message in its AMQP form, and its id. `docs/waypoints.md` specifies both for other clients.

use std::fmt;

use fe2o3_amqp::Sendable;
use fe2o3_amqp::types::messaging::annotations::OwnedKey;
use fe2o3_amqp::types::messaging::{
    AmqpSequence, AmqpValue, Body, Data, Header, MESSAGE_FORMAT, Message, MessageId, Properties,
};
use fe2o3_amqp::types::primitives::{Binary, Value};
use fmq::message::Position;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

/// Carries the id of a message that had none, since its properties must not be changed on the way.
const ID_ANNOTATION: &str = "x-opt-fmq-id";
/// RabbitMQ sets them on delivery, and asks not to be sent them.
const BROKERS_ANNOTATIONS: [&str; 2] = ["x-exchange", "x-routing-key"];
/// The longest list that the crate decodes.
const PARTS_PER_SECTION: usize = serde_amqp::de::MAX_ARRAY_COUNT;
/// The name under which the pinned `serde_amqp` hands over a value as it is encoded.
const AS_ENCODED: &str = "__LAZY_VALUE";

const NULL: u8 = 0x40;
const SHORT_BINARY: u8 = 0xa0;
const SHORT_STRING: u8 = 0xa1;
const BINARY: u8 = 0xb0;
const STRING: u8 = 0xb1;

pub type AnyBody = Body<Encoded>;

pub struct Letter {
    pub amqp: Sendable<AnyBody>,
    pub id: Position,
    /// The bytes of its parts.
    pub size: usize,
}

impl Letter {
    pub fn of_parts(parts: &[&[u8]], id: Position) -> Self {
        let section = |parts: &[&[u8]]| AmqpSequence(parts.iter().map(|part| Encoded::binary(part)).collect());
        let body = match parts {
            [only] => Body::Data([Data(Binary::from(*only))].into_iter().collect()),
            _ => Body::Sequence(parts.chunks(PARTS_PER_SECTION).map(section).collect()),
        };
        let properties = Properties { message_id: Some(MessageId::String(id.to_string())), ..Properties::default() };
        Self::new(Message::builder().properties(properties).body(body).build(), id)
    }

    /// `ids` gives one to a message that has none.
    pub fn from_broker(mut message: Message<AnyBody>, ids: &mut Ids) -> Self {
        let annotations = message.message_annotations.get_or_insert_default();
        BROKERS_ANNOTATIONS.iter().for_each(|&name| _ = annotations.shift_remove(&OwnedKey::from(name)));
        let key = OwnedKey::from(ID_ANNOTATION);
        let annotated = if let Some(Value::String(text)) = annotations.get(&key) { parse_id(text) } else { None };
        let own = message.properties.as_ref().and_then(|properties| properties.message_id.as_ref());
        let id = own.map(id_of).or(annotated).unwrap_or_else(|| {
            let id = ids.next();
            annotations.insert(key, Value::String(id.to_string()));
            id
        });
        message.delivery_annotations = None;
        Self::new(message, id)
    }

    fn new(mut message: Message<AnyBody>, id: Position) -> Self {
        let Header { priority, ttl, .. } = message.header.take().unwrap_or_default();
        message.header = Some(Header { durable: true, priority, ttl, ..Header::default() });
        let mut letter =
            Self { amqp: Sendable { message, message_format: MESSAGE_FORMAT, settled: None }, id, size: 0 };
        letter.size = letter.parts().iter().map(|part| part.len()).sum();
        letter
    }

    /// There is at least one.
    pub fn parts(&self) -> Vec<&[u8]> {
        let parts: Vec<_> = match &self.amqp.message.body {
            Body::Data(sections) => sections.iter().map(|section| &section.0[..]).collect(),
            Body::Sequence(sections) => sections.iter().flat_map(|it| &it.0).map(Encoded::as_part).collect(),
            Body::Value(AmqpValue(value)) => vec![value.as_part()],
            Body::Empty => Vec::new(),
        };
        if parts.is_empty() { vec![&[]] } else { parts }
    }
}

/// Ids that nobody else gives out.
pub struct Ids(Position);

impl Ids {
    pub fn new() -> Self {
        Self(Position { stream: fmq::os::random(), epoch: fmq::os::wall_clock_ns(), number: 0 })
    }

    pub fn next(&mut self) -> Position {
        let following = self.0.next();
        std::mem::replace(&mut self.0, following)
    }
}

/// Takes only what a position prints as, so that no two texts give the same id.
fn parse_id(text: &str) -> Option<Position> {
    let (stream, (epoch, number)) = text.split_once(':').and_then(|(it, rest)| Some((it, rest.split_once(':')?)))?;
    let stream = u64::from_str_radix(stream, 16).ok()?;
    Some(Position { stream, epoch: epoch.parse().ok()?, number: number.parse().ok()? })
        .filter(|it| it.to_string() == text)
}

fn id_of(message_id: &MessageId) -> Position {
    let hash = |bytes: &[u8]| Position::from_bytes(&Sha256::digest(bytes).as_chunks().0[0]);
    match message_id {
        MessageId::String(text) => parse_id(text).unwrap_or_else(|| hash(text.as_bytes())),
        MessageId::Binary(bytes) => hash(bytes),
        MessageId::Uuid(uuid) => hash(uuid.as_inner()),
        MessageId::Ulong(number) => hash(&number.to_be_bytes()),
    }
}

/// An AMQP value that is not taken apart, and so passes unchanged however long or deep it is.
///
/// The crate's own `LazyValue` fails on a message of more than one frame.
#[derive(Debug)]
pub struct Encoded(Vec<u8>);

impl Encoded {
    fn binary(bytes: &[u8]) -> Self {
        Self([&[BINARY][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat())
    }

    fn as_part(&self) -> &[u8] {
        match &self.0[..] {
            [NULL] => &[],
            [SHORT_BINARY | SHORT_STRING, _, bytes @ ..] | [BINARY | STRING, _, _, _, _, bytes @ ..] => bytes,
            other => other,
        }
    }
}

impl Serialize for Encoded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(AS_ENCODED, &serde_amqp::primitives::BinaryRef(&self.0))
    }
}

impl<'de> Deserialize<'de> for Encoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(AS_ENCODED, Self(Vec::new()))
    }
}

impl de::Visitor<'_> for Encoded {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an AMQP value")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use fe2o3_amqp::types::messaging::message::__private::{Deserializable, Serializable};

    use super::*;

    /// Through both of the crate's readers: that of one frame, and that of several.
    fn round_trips(letter: &Letter) -> [Letter; 2] {
        let bytes = serde_amqp::to_vec(&Serializable(&letter.amqp.message)).unwrap();
        [serde_amqp::from_slice(&bytes), serde_amqp::from_reader(&bytes[..])]
            .map(|message| message.map(|Deserializable(it)| Letter::from_broker(it, &mut Ids::new())).unwrap())
    }

    #[test]
    fn parts_and_ids_survive() {
        let (long, many) = (vec![7; 70_000], vec![&b"x"[..]; PARTS_PER_SECTION + 1]);
        for parts in [&[&b""[..]][..], &[b"one"], &[b"", b""], &[b"a", b"", &long], &many] {
            let letter = Letter::of_parts(parts, Ids::new().next());
            for back in round_trips(&letter) {
                assert_eq!((back.parts(), back.id), (parts.to_vec(), letter.id));
            }
        }
    }

    #[test]
    fn a_message_with_no_id_keeps_the_one_that_it_is_given() {
        let body = Body::Value(AmqpValue(Encoded(vec![SHORT_STRING, 2, b'h', b'i'])));
        let letter = Letter::from_broker(Message::builder().body(body).build(), &mut Ids::new());
        for back in round_trips(&letter) {
            assert_eq!((back.parts(), back.id), (vec![&b"hi"[..]], letter.id));
            assert!(back.amqp.message.properties.is_none());
        }
    }
}

//! A message in its AMQP form, and its id. `docs/waypoints.md` specifies both for other clients.
//!
//! Only the header and the id are decoded. All else passes as it is encoded.

use std::ops::Range;

use fe2o3_amqp::types::messaging::{Header, MessageId, Priority};
use fmq::message::Position;
use sha2::{Digest, Sha256};

use super::encoding::*;

/// Carries the id of a message that had none, since its properties must not be changed on the way.
const ID_ANNOTATION: &[u8] = b"x-opt-fmq-id";
/// RabbitMQ sets them on delivery, and asks not to be sent them.
const BROKERS_ANNOTATIONS: [&[u8]; 2] = [b"x-exchange", b"x-routing-key"];
/// Some clients decode no longer list.
const PARTS_PER_SECTION: usize = 65_536;
/// A header whose only field is `durable`, and true.
const DURABLE: [u8; 7] = [0x00, 0x53, HEADER, 0xc0, 2, 1, 0x41];
/// Enough for the sections that a waypoint puts before a body.
const HEAD_ROOM: usize = 128;
/// The most bytes that precede those of a binary.
const PART_ROOM: usize = 5;

pub struct Letter {
    pub id: Position,
    /// The bytes of its parts.
    pub size: usize,
    /// As it goes to a broker.
    encoded: Vec<u8>,
    /// Where the properties start, or else the body.
    bare_start: usize,
    body: Range<usize>,
    parts: Vec<Range<usize>>,
}

impl Letter {
    pub fn of_parts(parts: &[&[u8]], id: Position) -> Self {
        let size = parts.iter().map(|part| part.len()).sum();
        let (mut encoded, mut places) = (Vec::with_capacity(HEAD_ROOM + PART_ROOM * parts.len() + size), Vec::new());
        encoded.extend(DURABLE);
        put_section(&mut encoded, PROPERTIES, LIST, 1, |out| put_bytes(out, STRING, id.to_string().as_bytes()));
        let start = encoded.len();
        let mut put_parts = |out: &mut Vec<u8>, parts: &[&[u8]]| {
            for part in parts {
                put_bytes(out, BINARY, part);
                places.push(out.len() - part.len()..out.len());
            }
        };
        if parts.len() == 1 {
            encoded.extend(descriptor(DATA));
            put_parts(&mut encoded, parts);
        } else {
            for parts in parts.chunks(PARTS_PER_SECTION) {
                put_section(&mut encoded, SEQUENCE, LIST, parts.len(), |out| put_parts(out, parts));
            }
        }
        Self { id, size, bare_start: DURABLE.len(), body: start..encoded.len(), encoded, parts: places }
    }

    /// Also how often it was delivered before. `None` if it is damaged. `ids` serves a message that has no id.
    pub fn from_broker(message: &[u8], ids: &mut Ids) -> Option<(Self, u32)> {
        let Sections { header, mut annotations, message_id, bare, body, footer } = Sections::of(message)?;
        let annotated = annotations.iter().find(|[key, _]| content(key, SYMBOL) == Some(ID_ANNOTATION));
        let own = message_id.map(id_of).or_else(|| id_in(annotated?[1]));
        let is_dropped = |name| BROKERS_ANNOTATIONS.contains(&name) || own.is_none() && name == ID_ANNOTATION;
        annotations.retain(|[key, _]| !content(key, SYMBOL).is_some_and(is_dropped));
        let (id, mut encoded) = (own.unwrap_or_else(|| ids.next()), Vec::with_capacity(HEAD_ROOM + message.len()));

        let Header { priority, ttl, delivery_count, .. } = header;
        if ttl.is_none() && priority == Priority::default() {
            encoded.extend(DURABLE);
        } else {
            encoded.extend(serde_amqp::to_vec(&Header { durable: true, priority, ttl, ..Header::default() }).ok()?);
        }
        put_section(&mut encoded, ANNOTATIONS, MAP, 2 * (annotations.len() + usize::from(own.is_none())), |out| {
            annotations.as_flattened().iter().for_each(|value| out.extend_from_slice(value));
            if own.is_none() {
                put_bytes(out, SYMBOL, ID_ANNOTATION);
                put_bytes(out, STRING, id.to_string().as_bytes());
            }
        });
        let bare_start = encoded.len();
        bare.iter().for_each(|section| encoded.extend_from_slice(section));
        let start = encoded.len();
        body.iter().for_each(|section| encoded.extend_from_slice(section));
        if body.is_empty() {
            encoded.extend(descriptor(VALUE).into_iter().chain([NULL]));
        }
        let body = start..encoded.len();
        encoded.extend_from_slice(footer);
        let parts = find_parts(&encoded, body.clone())?;
        Some((Self { id, size: parts.iter().map(Range::len).sum(), encoded, bare_start, body, parts }, delivery_count))
    }

    /// `None` if it is too long for AMQP's sizes.
    pub fn encoded(&self) -> Option<&[u8]> {
        u32::try_from(self.encoded.len()).is_ok().then_some(&self.encoded)
    }

    /// What counts against a queue's limit: all but the header and the annotations.
    pub fn bare_size(&self) -> usize {
        self.encoded.len() - self.bare_start
    }

    pub fn encoded_body(&self) -> &[u8] {
        &self.encoded[self.body.clone()]
    }

    /// There is at least one.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.parts.iter().map(|place| &self.encoded[place.clone()])
    }
}

/// Those of a message from a broker.
#[derive(Default)]
struct Sections<'a> {
    header: Header,
    /// Keys and values.
    annotations: Vec<[&'a [u8]; 2]>,
    message_id: Option<&'a [u8]>,
    /// The properties of both kinds.
    bare: Vec<&'a [u8]>,
    body: Vec<&'a [u8]>,
    footer: &'a [u8],
}

impl<'a> Sections<'a> {
    fn of(message: &'a [u8]) -> Option<Self> {
        let mut found = Self::default();
        for section in values(message) {
            let section = section?;
            match described(section)? {
                (DELIVERY_ANNOTATIONS, _) | (ANNOTATIONS, [NULL]) => {}
                (HEADER, _) => found.header = serde_amqp::from_slice(section).ok()?,
                (ANNOTATIONS, map) => {
                    let mut items = values(content(map, MAP)?);
                    while let Some(key) = items.next() {
                        found.annotations.push([key?, items.next()??]);
                    }
                }
                (PROPERTIES, list) => {
                    found.message_id = field(list, 0);
                    found.bare.push(section);
                }
                (APPLICATION_PROPERTIES, _) => found.bare.push(section),
                (DATA | SEQUENCE | VALUE, _) => found.body.push(section),
                (FOOTER, _) => found.footer = section,
                _ => return None,
            }
        }
        Some(found)
    }
}

/// Their places in `encoded`.
fn find_parts(encoded: &[u8], body: Range<usize>) -> Option<Vec<Range<usize>>> {
    let place = |value: &[u8]| {
        let bytes = content(value, BINARY).or(content(value, STRING)).or(value.strip_prefix(&[NULL])).unwrap_or(value);
        let start = bytes.as_ptr().addr() - encoded.as_ptr().addr();
        start..start + bytes.len()
    };
    let mut parts = Vec::new();
    for section in values(&encoded[body]) {
        match described(section?)? {
            (SEQUENCE, list) => values(content(list, LIST)?).try_for_each(|it| it.map(|it| parts.push(place(it))))?,
            (_, value) => parts.push(place(value)),
        }
    }
    if parts.is_empty() {
        parts.push(0..0);
    }
    Some(parts)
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
fn id_in(value: &[u8]) -> Option<Position> {
    let text = str::from_utf8(content(value, STRING)?).ok()?;
    let (stream, (epoch, number)) = text.split_once(':').and_then(|(it, rest)| Some((it, rest.split_once(':')?)))?;
    let is_hex = stream.len() == 16 && stream.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    let stream = u64::from_str_radix(stream, 16).ok().filter(|_| is_hex)?;
    let decimal = |it: &str| it.parse().ok().filter(|_| it == "0" || !it.starts_with(['0', '+']));
    Some(Position { stream, epoch: decimal(epoch)?, number: decimal(number)? })
}

fn id_of(message_id: &[u8]) -> Position {
    let hash = |bytes: &[u8]| Position::from_bytes(&Sha256::digest(bytes).as_chunks().0[0]);
    if let Some(id) = id_in(message_id) {
        return id;
    }
    match serde_amqp::from_slice(message_id) {
        Ok(MessageId::String(text)) => hash(text.as_bytes()),
        Ok(MessageId::Binary(bytes)) => hash(&bytes),
        Ok(MessageId::Uuid(uuid)) => hash(uuid.as_inner()),
        Ok(MessageId::Ulong(number)) => hash(&number.to_be_bytes()),
        Err(_) => hash(message_id),
    }
}

#[cfg(test)]
mod tests {
    use fe2o3_amqp::types::messaging::message::__private::Deserializable;
    use fe2o3_amqp::types::messaging::{Body, Message};
    use serde_amqp::Value;

    use super::*;

    fn read(message: &[u8]) -> Option<Letter> {
        Letter::from_broker(message, &mut Ids::new()).map(|(letter, _)| letter)
    }

    fn decoded_by_the_crate(letter: &Letter) -> Message<Body<Value>> {
        serde_amqp::from_slice::<Deserializable<_>>(&letter.encoded).unwrap().0
    }

    #[test]
    fn parts_and_ids_survive() {
        let (long, many) = (vec![7; 70_000], vec![&b"x"[..]; PARTS_PER_SECTION + 1]);
        for parts in [&[&b""[..]][..], &[b"one"], &[b"", b""], &[b"a", b"", &long], &many] {
            let first = Letter::of_parts(parts, Ids::new().next());
            for letter in [&first, &read(&first.encoded).unwrap()] {
                assert_eq!((letter.parts().collect::<Vec<_>>(), letter.id), (parts.to_vec(), first.id));
                assert!(decoded_by_the_crate(letter).header.unwrap().durable);
            }
        }
    }

    #[test]
    fn a_message_with_no_id_keeps_the_one_that_it_is_given() {
        let first = read(b"\0\x53\x77\xa1\x02hi").unwrap();
        let second = read(&first.encoded).unwrap();
        assert!(second.parts().eq([b"hi"]) && second.id == first.id && second.encoded == first.encoded);
        assert!(decoded_by_the_crate(&second).properties.is_none());
    }

    #[test]
    fn only_what_a_position_prints_as_is_taken_for_one() {
        let read = |text: &str| id_in(&serde_amqp::to_vec(&text).unwrap()).map(|id| id.to_string());
        assert_eq!(read("00000000000000ab:10:0").unwrap(), "00000000000000ab:10:0");
        for stream in ["ab", "00000000000000AB", "+0000000000000ab", "000000000000000ab"] {
            assert_eq!(read(&format!("{stream}:10:0")), None);
        }
        for rest in ["010:0", "+10:0", "10:00", "10:", "10:0:0", "10:18446744073709551616"] {
            assert_eq!(read(&format!("00000000000000ab:{rest}")), None);
        }
    }

    #[test]
    fn damage_to_any_byte_is_survived() {
        let sound = read(&Letter::of_parts(&[b"a", b"", &[7; 300]], Ids::new().next()).encoded).unwrap().encoded;
        assert!(read(&sound[..sound.len() - 1]).is_none());
        for (at, byte) in (0..sound.len() - 300).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let damaged = [&sound[..at], &[byte], &sound[at + 1..]].concat();
            assert!(read(&damaged).is_none_or(|it| it.parts().map(<[u8]>::len).sum::<usize>() == it.size));
        }
    }
}

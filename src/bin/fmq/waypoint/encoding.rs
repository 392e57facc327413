//! AMQP values as they are encoded. Each tells its own size, so any can be passed over, whatever it holds.

pub const OPEN: u8 = 0x10;
pub const TRANSFER: u8 = 0x14;
pub const HEADER: u8 = 0x70;
pub const DELIVERY_ANNOTATIONS: u8 = 0x71;
pub const ANNOTATIONS: u8 = 0x72;
pub const PROPERTIES: u8 = 0x73;
pub const APPLICATION_PROPERTIES: u8 = 0x74;
pub const DATA: u8 = 0x75;
pub const SEQUENCE: u8 = 0x76;
pub const VALUE: u8 = 0x77;
pub const FOOTER: u8 = 0x78;

/// A peer may write a descriptor in either way.
const DESCRIPTORS: [(u8, &str); 11] = [
    (OPEN, "amqp:open:list"),
    (TRANSFER, "amqp:transfer:list"),
    (HEADER, "amqp:header:list"),
    (DELIVERY_ANNOTATIONS, "amqp:delivery-annotations:map"),
    (ANNOTATIONS, "amqp:message-annotations:map"),
    (PROPERTIES, "amqp:properties:list"),
    (APPLICATION_PROPERTIES, "amqp:application-properties:map"),
    (DATA, "amqp:data:binary"),
    (SEQUENCE, "amqp:amqp-sequence:list"),
    (VALUE, "amqp:amqp-value:*"),
    (FOOTER, "amqp:footer:map"),
];

pub const NULL: u8 = 0x40;
pub const BINARY: u8 = 0xb0;
pub const STRING: u8 = 0xb1;
pub const SYMBOL: u8 = 0xb3;
pub const LIST: u8 = 0xd0;
pub const MAP: u8 = 0xd1;
const DESCRIBED: u8 = 0x00;
const EMPTY_LIST: u8 = 0x45;
const SMALL_ULONG: u8 = 0x53;
const ULONG: u8 = 0x80;
/// Set in the code of a type whose sizes take four bytes, and not one.
const WIDE: u8 = 0x10;

/// The first value, and what follows it. `None` if the bytes end within it, or are no value.
pub fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut rest, mut missing) = (bytes, 1_usize);
    while missing > 0 {
        let (&code, after) = rest.split_first()?;
        let size = match code >> 4 {
            _ if code == DESCRIBED => 0,
            width @ 0x4..=0x9 => [0, 1, 2, 4, 8, 16][usize::from(width - 0x4)],
            0xa | 0xc | 0xe => 1 + usize::from(*after.first()?),
            0xb | 0xd | 0xf => (u32::from_be_bytes(*after.first_chunk()?) as usize).checked_add(4)?,
            _ => return None,
        };
        // A described value is two more: its descriptor, and itself.
        (rest, missing) = (after.get(size..)?, if code == DESCRIBED { missing + 1 } else { missing - 1 });
    }
    Some(bytes.split_at(bytes.len() - rest.len()))
}

/// Those that lie end to end in `bytes`. Damage shows as a last item of `None`.
pub fn values(mut bytes: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| split(std::mem::take(&mut bytes)).map(|(value, rest)| (bytes = rest, value).1))
    })
}

/// The code of a value's descriptor, and what that describes.
pub fn described(value: &[u8]) -> Option<(u8, &[u8])> {
    let (descriptor, inner) = split(value.strip_prefix(&[DESCRIBED])?)?;
    match *descriptor {
        [SMALL_ULONG, code] | [ULONG, 0, 0, 0, 0, 0, 0, 0, code] => Some((code, inner)),
        _ => DESCRIPTORS.iter().find(|it| content(descriptor, SYMBOL) == Some(it.1.as_bytes())).map(|it| (it.0, inner)),
    }
}

/// The bytes of a `BINARY`, `STRING` or `SYMBOL`, or the items of a `LIST` or `MAP`, if the value is of that type.
pub fn content(value: &[u8], of_type: u8) -> Option<&[u8]> {
    let numbers = if matches!(of_type, LIST | MAP) { 2 } else { 1 };
    match *value.first()? {
        EMPTY_LIST if of_type == LIST => value.get(1..),
        code if code == of_type => value.get(1 + 4 * numbers..),
        code if code == of_type & !WIDE => value.get(1 + numbers..),
        _ => None,
    }
}

/// One item of a list, unless it is null or absent.
pub fn field(list: &[u8], index: usize) -> Option<&[u8]> {
    values(content(list, LIST)?).nth(index)?.filter(|value| *value != [NULL])
}

pub const fn descriptor(code: u8) -> [u8; 3] {
    [DESCRIBED, SMALL_ULONG, code]
}

/// Appends a `BINARY`, `STRING` or `SYMBOL`.
pub fn put_bytes(out: &mut Vec<u8>, of_type: u8, bytes: &[u8]) {
    match u8::try_from(bytes.len()) {
        Ok(size) => out.extend([of_type & !WIDE, size]),
        Err(_) => out.extend([of_type].into_iter().chain((bytes.len() as u32).to_be_bytes())),
    }
    out.extend_from_slice(bytes);
}

/// Appends a section that is a `LIST` or a `MAP`. `fill` appends its `count` items.
pub fn put_section(out: &mut Vec<u8>, code: u8, of_type: u8, count: usize, fill: impl FnOnce(&mut Vec<u8>)) {
    out.extend(descriptor(code).into_iter().chain([of_type, 0, 0, 0, 0]));
    let start = out.len();
    out.extend((count as u32).to_be_bytes());
    fill(out);
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use serde_amqp::Value;
    use serde_amqp::described::Described;
    use serde_amqp::descriptor::Descriptor;

    use super::*;

    #[test]
    fn values_end_where_the_crate_ends_them_and_a_cut_one_is_damage() {
        let describe = |value| Value::Described(Box::new(Described { descriptor: Descriptor::Code(1 << 40), value }));
        let mut samples = vec![Value::Null, 7_u8.into(), 7_u16.into(), 7.0_f32.into(), Value::Uuid([7; 16].into())];
        for length in [0, 3, 300] {
            let items = vec![Value::Long(i64::MAX); length];
            samples.extend(["x".repeat(length).into(), Value::List(items.clone()), Value::Array(items.into())]);
        }
        samples.push(describe(describe(Value::Bool(true))));
        for encoded in samples.iter().map(|sample| serde_amqp::to_vec(sample).unwrap()) {
            assert_eq!(values(&encoded.repeat(2)).collect::<Vec<_>>(), [Some(&encoded[..]); 2]);
            assert!((1..encoded.len()).all(|cut| values(&encoded[..cut]).eq([None])));
        }
    }

    #[test]
    fn a_descriptor_is_known_in_each_of_its_forms() {
        for form in [&b"\x53\x75"[..], b"\x80\0\0\0\0\0\0\0\x75", b"\xa3\x10amqp:data:binary"] {
            assert_eq!(described(&[&[DESCRIBED], form, &[NULL]].concat()), Some((DATA, &[NULL][..])));
        }
    }
}

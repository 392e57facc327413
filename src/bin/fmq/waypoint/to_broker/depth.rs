//! Asks RabbitMQ how many messages wait in a queue, on a connection of its own.
//!
//! That takes two links of one name, which the client crate refuses. So the few frames are written here, all at once.

use std::time::Duration;

use fe2o3_amqp::sasl_profile::SaslProfile;
use serde_amqp::Value::{self, Null};
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::super::connection::open_wire;
use super::super::encoding::{MAP, OPEN, PROPERTIES, STRING, TRANSFER, VALUE, content, described, values};
use super::super::queue::Queue;
use super::super::wire::{AMQP_TYPE, SASL_TYPE, frame};

const LIMIT: Duration = Duration::from_secs(10);
const NODE: &str = "/management";

const BEGIN: u8 = 0x11;
const ATTACH: u8 = 0x12;
const FLOW: u8 = 0x13;
const CLOSE: u8 = 0x18;
const SOURCE: u8 = 0x28;
const TARGET: u8 = 0x29;
const SASL_INIT: u8 = 0x41;

/// `None` if the address is no queue of RabbitMQ's, or the broker does not tell.
pub async fn ask(queue: &Queue) -> Option<u64> {
    queue.address.strip_prefix("/queues/")?;
    let mut reply = None;
    let talk = async {
        let (wire, mut stream, login) = open_wire(queue).await.ok()?;
        stream.write_all(&request(queue, login)?).await.ok()?;
        let mut ignored = [0; 512];
        while reply.is_none() && stream.read(&mut ignored).await.ok()? > 0 {
            reply = wire.inbox.claim_any();
        }
        stream.write_all(&frame(AMQP_TYPE, &encode([composite(CLOSE, [Null])])?)).await.ok()?;
        stream.shutdown().await.ok()?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok()
    };
    let _ = timeout(LIMIT, talk).await;
    count_in(&reply?)
}

fn request(queue: &Queue, login: SaslProfile) -> Option<Vec<u8>> {
    let (symbol, bytes) = (|it: &str| Value::Symbol(it.into()), |it: String| Value::Binary(it.into_bytes().into()));
    let login = match login {
        SaslProfile::Plain { username, password } => [symbol("PLAIN"), bytes(format!("\0{username}\0{password}"))],
        _ => [symbol("ANONYMOUS"), Null],
    };
    let (zero, window, sending, receiving) = (|| Value::Uint(0), || Value::Uint(16), 0_u32, 1_u32);
    let attach = |handle: u32| {
        let (role, settled) = ((handle == receiving).into(), Value::Ubyte(1));
        let [source, target] = [SOURCE, TARGET].map(|end| composite(end, [NODE.into()]));
        let paired = Value::Map([(symbol("paired"), true.into())].into_iter().collect());
        let link = ["depth".into(), handle.into(), role, settled, Null, source, target];
        composite(ATTACH, link.into_iter().chain([Null, Null, zero(), Null, Null, Null, paired]))
    };
    let question = [
        composite(TRANSFER, [sending.into(), zero(), bytes("1".into()), zero(), true.into()]),
        composite(PROPERTIES, ["1".into(), Null, queue.address.as_str().into(), "GET".into(), "$me".into()]),
        describe(VALUE, Null),
    ];
    let preamble = [
        composite(OPEN, ["fmq-depth".into(), queue.hostname().into()]),
        composite(BEGIN, [Null, zero(), window(), window()]),
        attach(sending),
        attach(receiving),
        composite(FLOW, [Null, window(), zero(), window(), receiving.into(), Null, 1_u32.into()]),
    ];
    let mut all = b"AMQP\x03\x01\0\0".to_vec();
    all.extend(frame(SASL_TYPE, &encode([composite(SASL_INIT, login)])?));
    all.extend(b"AMQP\0\x01\0\0");
    for performative in preamble {
        all.extend(frame(AMQP_TYPE, &encode([performative])?));
    }
    all.extend(frame(AMQP_TYPE, &encode(question)?));
    Some(all)
}

fn describe(code: u8, value: Value) -> Value {
    Value::Described(Box::new(Described { descriptor: Descriptor::Code(code.into()), value }))
}

fn composite(code: u8, fields: impl IntoIterator<Item = Value>) -> Value {
    describe(code, Value::List(fields.into_iter().collect()))
}

fn encode<const N: usize>(values: [Value; N]) -> Option<Vec<u8>> {
    values.iter().map(|value| serde_amqp::to_vec(value).ok()).collect::<Option<Vec<_>>>().map(|it| it.concat())
}

fn count_in(reply: &[u8]) -> Option<u64> {
    let (_, body) = values(reply).flatten().filter_map(described).find(|(code, _)| *code == VALUE)?;
    let items: Vec<_> = values(content(body, MAP)?).collect::<Option<_>>()?;
    let [_, count] = items.as_chunks().0.iter().find(|[key, _]| content(key, STRING) == Some(b"message_count"))?;
    serde_amqp::from_slice(count).ok()
}

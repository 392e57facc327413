//! The yardstick for waypoints: a plain client on the same crate, with the same durable messages and window.
//!
//!     direct-amqp send|receive PORT QUEUE COUNT SIZE

use std::collections::VecDeque;
use std::error::Error;

use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::link::receiver::CreditMode;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::types::messaging::{Data, Header, Message, Outcome, Properties};
use fe2o3_amqp::{Connection, Receiver, Sendable, Sender, Session};
use tokio::io::BufReader;

const WINDOW: usize = 512;
/// Credit and dispositions go in lots. Smaller ones cost a quorum queue more.
const LOT: usize = WINDOW / 2;
/// The crate by itself reads a few KiB at a time.
const READ_BUFFER: usize = 256 << 10;
/// An id is as long as a waypoint's.
const STREAM_AND_EPOCH: &str = "0123456789abcdef:1800000000000000000";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

async fn send(mut sender: Sender, count: usize, size: usize) -> Result<()> {
    let header = Header { durable: true, ..Header::default() };
    let message = Message::builder().header(header).data(vec![0; size]).build();
    let (mut message, mut answers) = (Sendable::builder().message(message).build(), VecDeque::new());
    for sent in 1..=count {
        message.message.properties =
            Some(Properties::builder().message_id(format!("{STREAM_AND_EPOCH}:{sent}")).build());
        answers.push_back(sender.send_batchable_ref(&message).await?);
        while let Some(answer) = (answers.len() == WINDOW || sent == count).then(|| answers.pop_front()).flatten() {
            let Outcome::Accepted(_) = answer.await? else { return Err("the broker refused a message".into()) };
        }
    }
    Ok(sender.close().await?)
}

async fn receive(mut receiver: Receiver, count: usize, size: usize) -> Result<()> {
    let mut unsettled = Vec::<DeliveryInfo>::new();
    for received in 0..count {
        if received % LOT == 0 {
            receiver.accept_all(unsettled.drain(..)).await?;
            receiver.set_credit(WINDOW as u32).await?;
        }
        let delivery = receiver.recv::<Data>().await?;
        if delivery.body().0.len() != size {
            return Err("a message has the wrong size".into());
        }
        unsettled.push(delivery.into());
    }
    receiver.accept_all(unsettled).await?;
    Ok(receiver.close().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let [verb, port, queue, count, size] = &words[..] else { return Err("see the top of direct.rs".into()) };
    let stream = tokio::net::TcpStream::connect(("127.0.0.1", port.parse()?)).await?;
    stream.set_nodelay(true)?;
    let builder = Connection::builder().container_id("direct").sasl_profile(SaslProfile::Anonymous);
    let mut connection = builder.open_with_stream(BufReader::with_capacity(READ_BUFFER, stream)).await?;
    let (mut session, address) = (Session::begin(&mut connection).await?, format!("/queues/{queue}"));
    if verb == "send" {
        send(Sender::attach(&mut session, "direct", address).await?, count.parse()?, size.parse()?).await?;
    } else {
        let builder = Receiver::builder().name("direct").source(address).credit_mode(CreditMode::Manual);
        receive(builder.auto_accept(false).attach(&mut session).await?, count.parse()?, size.parse()?).await?;
    }
    session.end().await?;
    Ok(connection.close().await?)
}

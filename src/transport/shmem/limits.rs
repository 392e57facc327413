//! The limits of a session that are too high to reach for real. A table is made to look full instead.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Membership;
use super::layout::{CHUNK_OWNERS, GROUPS, GroupKind, LINKS, LinkState, PORTS, PortState, Table};
use super::session::Member;
use crate::channel::{Channel, ChannelConfig, Method, Timeout};
use crate::error::{ErrorKind, Result};
use crate::message::Message;
use crate::os::{self, Deadline};
use crate::transport::{SocketType, Transport, TransportKind, TransportOptions};

const SOON: Timeout = Timeout::Ms(10_000);

struct Session {
    transport: Arc<Transport>,
    filler: Membership,
}

impl Session {
    fn new() -> Self {
        let options =
            TransportOptions { shmid: Some(os::random()), segment_size: Some(16 << 20), ..TransportOptions::default() };
        let transport = Transport::new(TransportKind::Shmem, &options).unwrap();
        Self { transport, filler: Membership(Member::join(&options).unwrap()) }
    }

    /// Runs `work` while each record that has never been used is marked as taken.
    fn with_full<T>(&self, table: &Table<T>, mark: impl Fn(&T, bool), work: impl FnOnce()) {
        let control = &self.filler.0.control;
        let (count, used) = (&control.header().counts.0[table.count], control.count(table));
        let set = |is_taken| {
            let _locked = self.filler.0.lock().unwrap();
            (used..table.capacity).for_each(|index| mark(control.at(table, index), is_taken));
            count.store(if is_taken { table.capacity } else { used }, Relaxed);
        };
        set(true);
        work();
        set(false);
    }

    fn with_full_queues(&self, work: impl FnOnce()) {
        self.with_full(
            &CHUNK_OWNERS,
            |owner, is_taken| owner.store(if is_taken { u32::MAX } else { 0 }, Relaxed),
            work,
        );
    }

    fn channel(&self, socket_type: SocketType) -> Result<Arc<Channel>> {
        let config = ChannelConfig { socket_type: Some(socket_type), ..ChannelConfig::default() };
        Channel::new(&self.transport, "data", config)
    }

    fn attached(&self, socket_type: SocketType, method: Method) -> Arc<Channel> {
        let channel = self.channel(socket_type).unwrap();
        channel.attach("inproc://data", Some(method)).unwrap();
        while method == Method::Connect && channel.peer_count() == 0 {
            std::thread::yield_now();
        }
        channel
    }

    fn message(&self, bytes: &[u8]) -> Result<Message> {
        self.transport.copy_of(bytes, 0, Deadline::Never).map(Message::new)
    }
}

fn assert_limit<T>(outcome: Result<T>, limit: &str) {
    let cause = outcome.map(drop).unwrap_err();
    assert!(cause.kind() == ErrorKind::Limit && cause.text().contains(limit), "{cause}");
}

fn received(channel: &Channel, timeout: Timeout) -> Option<Vec<u8>> {
    let mut message = Message::default();
    channel.receive(&mut message, timeout).ok().map(|_| message.payload.bytes().to_vec())
}

#[test]
fn a_channel_past_the_limit_is_refused() {
    let session = Session::new();
    session.with_full(
        &PORTS,
        |port, is_taken| port.state.set(if is_taken { PortState::Open } else { PortState::Free }),
        || assert_limit(session.channel(SocketType::Pull), "65536 channels"),
    );
    session.channel(SocketType::Pull).unwrap();
}

#[test]
fn a_link_past_the_limit_is_refused() {
    let session = Session::new();
    let (input, output) =
        (session.attached(SocketType::Pull, Method::Bind), session.channel(SocketType::Push).unwrap());
    let connect = || output.attach("inproc://data", Some(Method::Connect));
    session.with_full(
        &LINKS,
        |link, is_taken| link.state.set(if is_taken { LinkState::Pending } else { LinkState::Free }),
        || assert_limit(connect(), "65536 links"),
    );
    connect().unwrap();
    output.send(&mut [session.message(b"one").unwrap()], SOON).unwrap();
    assert_eq!(received(&input, SOON).unwrap(), b"one");
}

#[test]
fn a_message_past_the_limit_is_refused_and_is_published_to_all_or_none() {
    let session = Session::new();
    let output = session.attached(SocketType::Pub, Method::Bind);
    let inputs = [(); 4].map(|()| session.attached(SocketType::Sub, Method::Connect));
    let mut messages: Vec<_> = (0..100).map(|number| [session.message(&[number; 1000]).unwrap()]).collect();
    output.send(&mut messages[0], SOON).unwrap();
    let mut sent = 1;
    session.with_full(
        &GROUPS,
        |group, is_taken| {
            group.home.store(is_taken.into(), Relaxed);
            group.kind.set(if is_taken { GroupKind::Copies } else { GroupKind::Free });
        },
        || {
            assert_limit(session.message(&[0; 5000]), "2097152 groups of 8 messages");
            let sends = messages[1..].iter_mut().map(|message| output.send(message, SOON));
            assert_limit(sends.inspect(|it| sent += u8::from(it.is_ok())).collect::<Result<Vec<_>>>(), "8 messages");
        },
    );
    output.send(&mut messages[usize::from(sent)], SOON).unwrap();
    for input in inputs {
        (0..=sent).for_each(|number| assert_eq!(received(&input, SOON).unwrap(), [number; 1000]));
        assert_eq!(received(&input, Timeout::Ms(0)), None);
    }
}

#[test]
fn past_the_memory_for_queues_a_send_waits_for_its_own_queue_or_else_is_refused() {
    let session = Session::new();
    let (input, output) =
        (session.attached(SocketType::Pull, Method::Bind), session.attached(SocketType::Push, Method::Connect));
    let mut parts: Vec<_> = (0..1000).map(|_| session.message(b"part").unwrap()).collect();
    session.with_full_queues(|| {
        assert_limit(output.send(&mut parts, SOON), "131072 8 KiB chunks");
        output.send(&mut [session.message(b"one").unwrap()], SOON).unwrap();
        assert_eq!(output.send(&mut parts, Timeout::Ms(1)).unwrap_err().kind(), ErrorKind::Timeout);
    });
    assert_eq!(received(&input, SOON).unwrap(), b"one");
    output.send(&mut parts, SOON).unwrap();
    (0..1000).for_each(|_| assert_eq!(received(&input, SOON).unwrap(), b"part"));
}

#[test]
fn a_subscription_that_was_refused_can_be_sent_again() {
    let session = Session::new();
    let (output, input) =
        (session.attached(SocketType::XPub, Method::Bind), session.attached(SocketType::XSub, Method::Connect));
    let subscribe = |number: u8| input.send(&mut [session.message(&[[1, number]; 64].concat()).unwrap()], SOON);
    let mut number = 0;
    session.with_full_queues(|| {
        while subscribe(number).is_ok() {
            assert_eq!(received(&output, SOON).unwrap()[1], number);
            number += 1;
        }
    });
    subscribe(number).unwrap();
    assert_eq!(received(&output, SOON).unwrap()[1], number);
}

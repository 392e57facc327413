//! Answers subscribers' requests for a history, on a router channel.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use crate::channel::{Channel, ChannelConfig, Method, Timeout};
use crate::error::{ErrorKind, Result};
use crate::logging::{Throttle, log};
use crate::message::{self, Message, Payload};
use crate::os::{self, Deadline};
use crate::stream::history::{History, Server, Tag};
use crate::transport::{SocketType, Transport};

/// Between looks at whether to go on.
const NAP_MS: i32 = 100;

/// It serves until it is dropped, also while its device is stopped.
pub struct Serving {
    must_end: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Serving {
    /// Binds at `address`, on a zeromq transport. `open` makes one more cursor over the history, for each subscriber that reads it.
    pub fn start(
        transport: &Arc<Transport>,
        address: &str,
        open: impl FnMut() -> Box<dyn History> + Send + 'static,
    ) -> Result<Self> {
        let channel = bind_router(transport, "serve", address)?;
        let must_end = Arc::new(AtomicBool::new(false));
        let thread = os::spawn("fmq-serve", {
            let (transport, must_end) = (transport.clone(), must_end.clone());
            move || serve(&channel, &transport, Server::new(open), &must_end)
        })?;
        Ok(Self { must_end, thread: Some(thread) })
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.must_end.store(true, Ordering::Relaxed);
        self.thread.take().into_iter().for_each(os::join);
    }
}

fn serve(
    channel: &Channel,
    transport: &Transport,
    mut server: Server<impl FnMut() -> Box<dyn History>>,
    must_end: &AtomicBool,
) {
    let complaints = Throttle::default();
    while !must_end.load(Ordering::Relaxed) {
        match answer_one(channel, transport, &mut server) {
            Ok(true) => {}
            Ok(false) if complaints.allows("stranger") => {
                log!(Warn, "{}: ignoring what is no request for a replay", channel.name())
            }
            Ok(false) => {}
            Err(cause) if matches!(cause.kind(), ErrorKind::Timeout | ErrorKind::Interrupted) => server.park_idle(),
            Err(cause) => {
                if complaints.allows("failure") {
                    log!(Error, "{cause}");
                }
                let _ = os::sleep(Deadline::after_ms(NAP_MS));
            }
        }
    }
}

/// Says whether what came was a request.
fn answer_one(
    channel: &Channel,
    transport: &Transport,
    server: &mut Server<impl FnMut() -> Box<dyn History>>,
) -> Result<bool> {
    let (caller, request) = receive_request(channel, NAP_MS)?;
    let mut allocate = |into: &mut Payload, size| transport.allocate_into(into, size, 0, Deadline::Never);
    let reply = server.answer(caller.name(), request.payload.bytes(), &mut allocate);
    reply.map_or(Ok(false), |reply| send_reply(channel, &caller, reply).map(|()| true))
}

pub fn bind_router(transport: &Arc<Transport>, name: &str, addresses: &str) -> Result<Arc<Channel>> {
    let config =
        ChannelConfig { socket_type: Some(SocketType::Router), is_expendable: true, ..ChannelConfig::default() };
    let channel = Channel::new(transport, name, config)?;
    log!(Info, "Serving replays at {}.", channel.attach(addresses, Some(Method::Bind))?);
    Ok(channel)
}

/// Where a reply goes.
#[derive(Clone)]
pub struct Caller {
    identity: Vec<u8>,
    tag: Option<Tag>,
}

impl Caller {
    /// It tells one client from all others.
    pub fn name(&self) -> &[u8] {
        self.tag.as_ref().map_or(&self.identity, |tag| tag)
    }
}

/// A client, and the last part that it sent.
pub fn receive_request(router: &Channel, timeout_ms: i32) -> Result<(Caller, Message)> {
    let mut part = Message::default();
    router.receive(&mut part, Timeout::Ms(timeout_ms))?;
    let mut caller = Caller { identity: part.payload.bytes().into(), tag: None };
    loop {
        router.receive(&mut part, Timeout::Ms(0))?;
        if !part.more {
            return Ok((caller, part));
        }
        caller.tag = part.payload.bytes().try_into().ok();
    }
}

pub fn send_reply(router: &Channel, caller: &Caller, mut reply: Vec<u8>) -> Result<()> {
    // SAFETY: the vector's buffer stays where it is until the vector is dropped.
    let reply = unsafe { message::foreign(reply.as_mut_ptr(), reply.len(), reply) };
    let tag = caller.tag.map(|tag| message::on_heap(&tag));
    let payloads = [message::on_heap(&caller.identity)].into_iter().chain(tag).chain([reply]);
    router.send(&mut Vec::from_iter(payloads.map(Message::new)), Timeout::Ms(0)).map(drop)
}

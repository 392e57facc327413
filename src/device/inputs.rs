//! The on-data loops. For each message they take no lock, read no clock and allocate nothing.

use std::sync::{Arc, Mutex};

use super::channels::Table;
use super::{Flow, Machine};
use crate::channel::{Channel, Poller, Timeout};
use crate::error::{ErrorKind, Result, bail};
use crate::logging::log;
use crate::message::Message;
use crate::os::lock;
use crate::transport::Events;

/// How many messages one input may deliver before the others get their turn.
pub const BURST: usize = 32;

/// Gets what has arrived, and the index of its sub-channel. Whatever it leaves in the messages is released.
#[derive(Clone)]
#[expect(clippy::type_complexity, reason = "each is written once")]
pub enum DataHandler {
    /// Each part of a multipart message comes on its own.
    Single(Arc<dyn Fn(&mut Message, usize) -> Result<Flow> + Send + Sync>),
    /// Boxed, because that is the layout of a C array of handles.
    Multipart(Arc<dyn Fn(&mut [Box<Message>], usize) -> Result<Flow> + Send + Sync>),
}

/// The handlers by channel name, in the order in which they were set.
#[derive(Default)]
pub struct Inputs(Mutex<Vec<(String, DataHandler)>>);

impl Inputs {
    pub fn set(&self, name: &str, handler: Option<DataHandler>) {
        let mut handlers = lock(&self.0);
        handlers.retain(|(known, _)| known != name);
        handlers.extend(handler.map(|handler| (name.into(), handler)));
    }

    /// One input for each sub-channel that has a handler.
    pub fn resolve(&self, table: &Table) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for (name, handler) in lock(&self.0).iter() {
            let group = table.group(name.as_bytes()).ok_or_else(|| table.missing(name))?;
            for (index, channel) in group.channels.iter().cloned().enumerate() {
                if let Some(kind) = group.configs[index].socket_type.filter(|kind| !kind.can_receive()) {
                    bail!(Config, "{name}[{index}] is an input of this program, but a {kind} channel cannot receive");
                }
                inputs.push(Input { channel, index, handler: handler.clone(), parts: vec![Box::default()] });
            }
        }
        Ok(inputs)
    }
}

pub struct Input {
    channel: Arc<Channel>,
    index: usize,
    handler: DataHandler,
    /// Never empty, and reused for each message.
    #[expect(clippy::vec_box, reason = "see `DataHandler`")]
    parts: Vec<Box<Message>>,
}

impl Input {
    /// Returns how many of `parts` it has filled.
    #[inline(always)]
    fn receive(&mut self, timeout: Timeout) -> Result<usize> {
        self.channel.receive(&mut self.parts[0], timeout)?;
        let mut count = 1;
        while self.parts[count - 1].more && matches!(self.handler, DataHandler::Multipart(_)) {
            if count == self.parts.len() {
                self.parts.push(Box::default());
            }
            self.channel.receive(&mut self.parts[count], timeout)?;
            count += 1;
        }
        Ok(count)
    }

    #[inline(always)]
    fn deliver(&mut self, count: usize) -> Result<Flow> {
        let parts = &mut self.parts[..count];
        let flow = match &self.handler {
            DataHandler::Single(handler) => handler(&mut parts[0], self.index),
            DataHandler::Multipart(handler) => handler(parts, self.index),
        };
        parts.iter_mut().for_each(|part| **part = Message::default());
        flow.map_err(|cause| cause.at(format_args!("on data of {}", self.channel.name())))
    }
}

/// Hands messages to the handlers, until one of them is done or the state must change.
pub fn serve(mut inputs: Vec<Input>, machine: &Machine) -> Result<()> {
    match &mut inputs[..] {
        [input] => serve_one(input, machine),
        inputs => serve_several(inputs, machine),
    }
}

fn serve_one(input: &mut Input, machine: &Machine) -> Result<()> {
    while !machine.must_yield() {
        let count = match input.receive(Timeout::Configured) {
            Err(cause) if cause.kind() == ErrorKind::Timeout => {
                log!(Info, "{}: nothing came within rcvTimeoutMs, so the run ends", input.channel.name());
                break;
            }
            received => received?,
        };
        if input.deliver(count)? == Flow::Done {
            break;
        }
    }
    Ok(())
}

fn serve_several(inputs: &mut [Input], machine: &Machine) -> Result<()> {
    let mut poller = Poller::default();
    inputs.iter().try_for_each(|input| poller.add(&input.channel, Events::INPUT).map(drop))?;
    while !machine.must_yield() {
        poller.wait(-1)?;
        for (at, input) in inputs.iter_mut().enumerate() {
            if !poller.ready(at)?.is_empty() && burst(input, machine)? == Flow::Done {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn burst(input: &mut Input, machine: &Machine) -> Result<Flow> {
    for turn in (0..BURST).take_while(|_| !machine.must_yield()) {
        let count = match input.receive(Timeout::Ms(0)) {
            // A req or rep socket refuses a second receive until it has sent.
            Err(cause) if cause.kind() == ErrorKind::Timeout || (turn > 0 && cause.kind() == ErrorKind::State) => break,
            received => received?,
        };
        if input.deliver(count)? == Flow::Done {
            return Ok(Flow::Done);
        }
    }
    Ok(Flow::Continue)
}

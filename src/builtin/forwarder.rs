//! The splitter, the merger, the multiplier and the proxy, which differ in where a message goes.
//!
//! A message stays in hand until each output that is due has taken it, or has run out of its `sndTimeoutMs`.

use std::sync::Arc;

use super::intake::Intake;
use super::{Builtin, ONE, SEVERAL, Task, sub_channels};
use crate::channel::{Channel, Timeout};
use crate::config::{Kind, OptionRow};
use crate::device::{Device, Machine};
use crate::error::{ErrorKind, Result};
use crate::logging::log;
use crate::message::Message;
use crate::transport::Events;

const IN: OptionRow = ("in-channel", Kind::Text, Some("data-in"), "The channel to read, with all its sub-channels.");
const OUT: OptionRow = ("out-channel", Kind::Text, Some("data-out"), "The channel to write.");
const OUTS: OptionRow = ("out-channel", Kind::List, None, "The channels whose sub-channels each get every message.");
const MULTIPART: OptionRow = ("multipart", Kind::Bool, Some("true"), "If false, each part goes on as a message.");

pub const SPLITTER: Builtin = Builtin {
    options: &[IN, OUT, MULTIPART],
    channels: &[("data-in", SEVERAL), ("data-out", SEVERAL)],
    build: |device| Forwarder::build(device, Route::InTurn, WhenIdle::End),
};

pub const MERGER: Builtin = Builtin {
    options: &[IN, OUT, MULTIPART],
    channels: &[("data-in", SEVERAL), ("data-out", ONE)],
    build: |device| Forwarder::build(device, Route::First, WhenIdle::Wait),
};

pub const MULTIPLIER: Builtin = Builtin {
    options: &[IN, OUTS, MULTIPART],
    channels: &[("data-in", SEVERAL)],
    build: |device| Forwarder::build(device, Route::All, WhenIdle::End),
};

pub const PROXY: Builtin = Builtin {
    options: &[IN, OUT, MULTIPART],
    channels: &[("data-in", SEVERAL), ("data-out", ONE)],
    build: |device| Forwarder::build(device, Route::First, WhenIdle::End),
};

/// Which outputs get a message.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    First,
    InTurn,
    All,
}

/// What follows when the input's `rcvTimeoutMs` runs out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WhenIdle {
    End,
    Wait,
}

struct Forwarder {
    intake: Intake,
    outputs: Vec<Output>,
    route: Route,
    when_idle: WhenIdle,
    /// The output that is due.
    next: usize,
    /// Empty between sends, and kept for its capacity.
    copies: Vec<Message>,
}

impl Forwarder {
    fn build(device: &Device, route: Route, when_idle: WhenIdle) -> Result<Box<dyn Task>> {
        let intake = Intake::new(device)?;
        let channels = sub_channels(device, "out-channel", Events::OUTPUT)?.into_iter();
        let used = if route == Route::First { 1 } else { usize::MAX };
        let outputs = channels.take(used).map(|channel| Output { channel, dropped: 0 }).collect();
        Ok(Box::new(Self { intake, outputs, route, when_idle, next: 0, copies: Vec::new() }))
    }

    /// After a failure, the next call takes up the same message at the same output.
    #[inline(always)]
    fn forward(&mut self, timeout: Timeout) -> Result<()> {
        let parts = self.intake.message()?;
        let last = self.outputs.len() - 1;
        while self.route == Route::All && self.next < last {
            self.outputs[self.next].send_copy(parts, &mut self.copies, timeout)?;
            self.next += 1;
        }
        self.outputs[self.next].send(parts, timeout)?;
        self.next = if self.next == last { 0 } else { self.next + 1 };
        self.intake.release();
        Ok(())
    }

    fn forward_all(&mut self, machine: &Machine) -> Result<()> {
        while !machine.must_yield() {
            match self.forward(Timeout::Configured) {
                Err(cause) if cause.kind() != ErrorKind::Timeout => return Err(cause),
                Err(_) if self.when_idle == WhenIdle::End => {
                    log!(Info, "nothing came within rcvTimeoutMs, so the run ends");
                    break;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Task for Forwarder {
    fn run(&mut self, machine: &Machine) -> Result<()> {
        let outcome = self.forward_all(machine);
        self.outputs.iter_mut().for_each(Output::report_drops);
        outcome
    }
}

impl Drop for Forwarder {
    /// No run follows, so a message in hand has its last chance.
    fn drop(&mut self) {
        if self.intake.has_message() && self.forward(Timeout::Ms(0)).is_err() {
            self.outputs[self.next].dropped += 1;
        }
        self.outputs.iter_mut().for_each(Output::report_drops);
    }
}

struct Output {
    channel: Arc<Channel>,
    /// Since the last report.
    dropped: u64,
}

impl Output {
    #[inline(always)]
    fn send(&mut self, parts: &mut [Message], timeout: Timeout) -> Result<()> {
        match self.channel.send(parts, timeout) {
            Err(cause) if cause.kind() == ErrorKind::Timeout => self.count_drop(),
            sent => _ = sent?,
        }
        Ok(())
    }

    /// Sends further references to the same bytes.
    fn send_copy(&mut self, parts: &[Message], copies: &mut Vec<Message>, timeout: Timeout) -> Result<()> {
        let shared = parts
            .iter()
            .try_for_each(|part| part.payload.share().map(|it| copies.push(Message { payload: it, ..*part })));
        let sent = shared.and_then(|()| self.send(copies, timeout));
        copies.clear();
        sent
    }

    #[cold]
    fn count_drop(&mut self) {
        if self.dropped == 0 {
            log!(Error, "{}: a message was not taken in time, and is dropped; a total follows", self.channel.name());
        }
        self.dropped += 1;
    }

    fn report_drops(&mut self) {
        if self.dropped > 0 {
            log!(Error, "{}: dropped {} messages that no peer took in time", self.channel.name(), self.dropped);
            self.dropped = 0;
        }
    }
}

//! The relay, a node of a distribution tree. One whose input has no `parent` is the root.

mod departure;
mod fan;
mod memory;
mod service;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::departure::Departure;
use self::fan::Fan;
use self::memory::Memory;
use self::service::Service;
use super::intake::Intake;
use super::{Builtin, SEVERAL, Task, sub_channels};
use crate::channel::{Channel, Key, Method, Poller, Timeout};
use crate::config::{Kind, Value};
use crate::device::{BURST, Device, Machine, State};
use crate::error::{ErrorKind, Result, bail};
use crate::logging::log;
use crate::message::Position;
use crate::os::{Deadline, lock};
use crate::stream::sequence::Mode;
use crate::transport::{Events, Notice, NoticeKind, SocketType, TransportKind};

/// Messages between two looks at the service.
const RUN_OF_MESSAGES: usize = 256;
/// A child learns where the streams end by its greetings, so marks to each of thousands would only add to the load.
const HEARTBEAT_MS: &str = "5000";
/// Between looks for a gap at the end of a stream, which wakes no poller.
const GAP_LOOK_MS: i32 = 250;
const DEPARTURE_STEP: Duration = Duration::from_millis(2);

pub const RELAY: Builtin = Builtin {
    options: &[
        ("in-channel", Kind::Text, Some("data-in"), "The channel from above. Without `parent`, this is the root."),
        ("out-channel", Kind::List, Some("data-out"), "The pub channels whose sub-channels each get every message."),
        ("history-size", Kind::Bytes, Some("67108864"), "Keep this much of the latest messages, for the children."),
        ("stream", Kind::Text, Some("tree"), "At the root: the stream of the messages that come with no position."),
        (
            "leave-timeout",
            Kind::Uint16,
            Some("5"),
            "At the end, leave children that make no progress for so many seconds.",
        ),
    ],
    channels: &[("data-in", 0..=*SEVERAL.end()), ("data-out", SEVERAL)],
    build: Relay::build,
};

struct Relay {
    /// A root may have producers alone.
    intake: Option<Intake>,
    inputs: Vec<Arc<Channel>>,
    fan: Fan,
    /// `None` in a relay that was built only to check the configuration.
    service: Option<Service>,
    poller: Poller,
    leave_timeout: Duration,
    history_bytes: Arc<AtomicU64>,
}

impl Relay {
    fn build(device: &Device) -> Result<Box<dyn Task>> {
        let (config, mut poller) = (device.config(), Poller::default());
        let outputs = sub_channels(device, "out-channel", Events::OUTPUT)?;
        outputs.iter().try_for_each(|output| prepare_output(output))?;
        let inputs = inputs(device)?;
        let parent = prepare_inputs(&inputs)?;
        let limit = config.require("history-size", Value::to_bytes)?.try_into().unwrap_or(usize::MAX);
        let fan = Fan::new(outputs, Memory::new(limit), &config.text("stream").unwrap_or_default());
        let (mut service, mut intake) = (None, None);
        if device.machine().state() != State::Binding {
            let bound = Service::bind(&device.transport(Some(TransportKind::Zeromq))?, &fan, parent)?;
            inputs.iter().chain([&bound.router]).try_for_each(|it| poller.add(it, Events::INPUT).map(drop))?;
            intake = (!inputs.is_empty()).then(|| Intake::keeping_parts_together(device, true)).transpose()?;
            service = Some(bound);
        }
        Ok(Box::new(Self {
            intake,
            inputs,
            fan,
            service,
            poller,
            leave_timeout: Duration::from_secs(config.require("leave-timeout", |it| it.to_whole(0..=u64::MAX))?),
            history_bytes: device.figure("history_bytes"),
        }))
    }

    /// Says whether there was a message.
    fn pass_one_down(&mut self) -> Result<bool> {
        let Some(intake) = &mut self.intake else { return Ok(false) };
        let parts = match intake.message_within(Timeout::Ms(0)) {
            Err(cause) if cause.kind() == ErrorKind::Timeout => return Ok(false),
            received => received?,
        };
        // A gap at the end of an epoch goes into the history ahead of the next one.
        if parts[0].position.is_some_and(|it| it.number == 0) {
            pass_gaps(&self.inputs, &self.fan)?;
        }
        let published = self.fan.publish(parts);
        intake.release();
        published.map(|()| true)
    }

    fn serve(&mut self) -> Result<()> {
        let Some(service) = &mut self.service else { return Ok(()) };
        repeat(BURST, || service.answer_one(&mut self.fan))?;
        service.return_receipts()
    }
}

fn pass_gaps(inputs: &[Arc<Channel>], fan: &Fan) -> Result<()> {
    for input in inputs {
        while let Ok(Notice { kind, position, count, .. }) = input.next_notice(Deadline::Now) {
            if kind == NoticeKind::Gap {
                fan.pass_end(Position { number: position.number.saturating_add(count), ..position })?;
            }
        }
    }
    Ok(())
}

fn repeat(most: usize, mut step: impl FnMut() -> Result<bool>) -> Result<()> {
    for _ in 0..most {
        if !step()? {
            break;
        }
    }
    Ok(())
}

fn inputs(device: &Device) -> Result<Vec<Arc<Channel>>> {
    let config = device.config();
    // A misnamed input must not make it a root.
    let is_meant = config.is_given("in-channel")
        || !device.sub_channels(b"data-in").is_empty()
        || config.with_prefix("chans.").iter().any(|(key, it)| key.ends_with(".type") && it.value.to_string() != "pub");
    if is_meant { sub_channels(device, "in-channel", Events::INPUT) } else { Ok(Vec::new()) }
}

/// Returns the one that has a parent. It starts with that parent's history, for the children that move here.
fn prepare_inputs(inputs: &[Arc<Channel>]) -> Result<Option<Arc<Channel>>> {
    for input in inputs {
        if input.config()?.sequence.parent.is_some() {
            if inputs.len() > 1 {
                bail!(Config, "{} has a parent, so it must be the only input; list all in one address", input.name());
            }
            if input.config()?.sequence.replay_from.is_none() {
                input.set(Key::ReplayFrom, "start")?;
            }
            return Ok(Some(input.clone()));
        }
        if input.config()?.address.is_some_and(|list| list.split(',').any(|it| it.ends_with('/'))) {
            bail!(Config, "{}: a name that ends in / stands for several relays; add parent=any", input.name());
        }
    }
    Ok(None)
}

fn prepare_output(output: &Channel) -> Result<()> {
    let config = output.config()?;
    if config.socket_type != Some(SocketType::Pub) || config.method == Some(Method::Connect) {
        bail!(Config, "{}: a relay's children come to it; give type=pub and method=bind", output.name());
    }
    if config.sequence.heartbeat_ms.is_none() {
        output.set(Key::HeartbeatMs, HEARTBEAT_MS)?;
    }
    match config.sequence.mode {
        None => output.set(Key::Sequence, Mode::Keep.name()),
        Some(Mode::Keep) => Ok(()),
        Some(mode) => bail!(Config, "{}: a relay keeps each message's position; remove sequence={mode}", output.name()),
    }
}

impl Task for Relay {
    fn run(&mut self, machine: &Machine) -> Result<()> {
        while !machine.must_yield() {
            repeat(RUN_OF_MESSAGES, || self.pass_one_down())?;
            pass_gaps(&self.inputs, &self.fan)?;
            self.serve()?;
            self.history_bytes.store(lock(&self.fan.memory).bytes() as u64, Relaxed);
            match self.poller.wait(GAP_LOOK_MS) {
                Err(cause) if cause.kind() == ErrorKind::Timeout => {}
                waited => waited?,
            }
        }
        Ok(())
    }
}

impl Drop for Relay {
    /// Its children are told to move. Those that cannot still get the end of the stream.
    fn drop(&mut self) {
        let Some(service) = &mut self.service else { return };
        // A broken output shows in the children that never finish.
        let _ = pass_gaps(&self.inputs, &self.fan);
        while let children @ 1.. = self.fan.children() {
            let departure = service.departure.get_or_insert_with(Departure::new);
            let (unfinished, is_late) =
                (departure.unfinished(children), departure.progressed_at.elapsed() >= self.leave_timeout);
            if unfinished == 0 && (is_late || departure.is_quiet()) {
                break;
            }
            if is_late {
                let text = format!(
                    "the relay leaves, though {unfinished} of its {children} children may lack the end of a stream; \
                     they have made no progress within --leave-timeout"
                );
                if departure.knows_of_lack() {
                    log!(Error, "{text}")
                } else {
                    log!(Warn, "{text}")
                }
                break;
            }
            if !service.answer_one(&mut self.fan).unwrap_or(false) {
                std::thread::sleep(DEPARTURE_STEP);
            }
        }
    }
}

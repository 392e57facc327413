//! The replayer, which sends the messages of a recording.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recorder::{folder_of, most_messages};
use super::{Builtin, ONE, Task, sub_channels};
use crate::channel::{Channel, Timeout};
use crate::config::{Kind, Value};
use crate::device::{Device, Machine, Progress};
use crate::error::{ErrorKind, Result, bail};
use crate::logging::log;
use crate::message::{Message, Payload};
use crate::os::Deadline;
use crate::stream::journal::{DamageKind, Folder, Found, Reader, Run, Start};
use crate::transport::{Events, Transport};

/// Between looks for a recording that is yet to begin, or at a queue that is yet to drain.
const NAP: Duration = Duration::from_millis(20);
/// The most messages in one send.
const LONGEST_RUN: u64 = 256;

pub const REPLAYER: Builtin = Builtin {
    options: &[
        ("recording", Kind::Text, Some(""), "The folder of the recording."),
        ("out-channel", Kind::Text, Some("data"), "The channel to write."),
        (
            "from",
            Kind::Text,
            Some("start"),
            "start, end, a message's number, index:N, a position, or a time with its zone.",
        ),
        ("speed", Kind::Float, Some("0"), "1 keeps the recorded pace, 2 doubles it, and 0 is as fast as possible."),
        ("follow", Kind::Bool, Some("false"), "At the end, wait for the recording to grow."),
        ("max-messages", Kind::Uint64, Some("0"), "End after this many messages. 0 sets no limit."),
    ],
    channels: &[("data", ONE)],
    build: Replayer::build,
};

struct Replayer {
    channel: Arc<Channel>,
    transport: Arc<Transport>,
    folder: Folder,
    from: Start,
    speed: f64,
    follows: bool,
    keeps_positions: bool,
    most: u64,
    /// `None` until a recording that is followed begins.
    reader: Option<Reader>,
    /// The message in hand, and when it was recorded.
    parts: Vec<Message>,
    time: u64,
    /// In this run.
    sent: u64,
    damaged_places: u64,
}

impl Replayer {
    fn build(device: &Device) -> Result<Box<dyn Task>> {
        let config = device.config();
        let speed = config.require("speed", Value::to_float)?;
        if !(0.0..f64::INFINITY).contains(&speed) {
            bail!(Config, "--speed {speed} is not a factor such as 1, or 0 for as fast as possible");
        }
        let [channel] = &sub_channels(device, "out-channel", Events::OUTPUT)?[..] else {
            bail!(Config, "--out-channel must be one sub-channel; give that several addresses, with commas")
        };
        let mut replayer = Self {
            transport: device.transport(channel.config()?.transport)?,
            channel: channel.clone(),
            folder: folder_of(&config)?,
            from: config.require("from", |it| it.to_string().parse())?,
            speed,
            follows: config.require("follow", Value::to_bool)?,
            keeps_positions: channel.config()?.sequence.keeps_positions(),
            most: most_messages(&config)?,
            reader: None,
            parts: Vec::new(),
            time: 0,
            sent: 0,
            damaged_places: 0,
        };
        if !replayer.follows || replayer.folder.is_journal() {
            replayer.open(replayer.from)?;
        }
        Ok(Box::new(replayer))
    }

    fn open(&mut self, from: Start) -> Result<()> {
        self.reader.insert(Reader::open(self.folder.clone())?).seek_or_fail(from)
    }

    fn send_all(&mut self, machine: &Machine) -> Result<()> {
        while self.reader.is_none() && !machine.wait_until(Deadline::after(NAP), Progress::must_yield) {
            if self.folder.is_journal() {
                // When the device started, the recording ended where it now starts.
                self.open(if self.from == Start::End { Start::First } else { self.from })?;
            }
        }
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let allocate = |into: &mut Payload, size| self.transport.allocate_into(into, size, 0, Deadline::Never);
        let mut origin = None;
        while !machine.must_yield() && self.sent < self.most {
            // A run has the time of the message before it, so it is due once that has gone.
            if self.parts.is_empty()
                && !self.keeps_positions
                && let Some(Run { stride, bytes, .. }) = reader.run(LONGEST_RUN.min(self.most - self.sent))
            {
                let sent = match self.channel.send_copies(bytes, stride.size, Timeout::Configured) {
                    Err(cause) if cause.kind() == ErrorKind::Timeout => continue,
                    sent => sent?,
                };
                reader.pass(stride, sent);
                self.sent += sent as u64;
                continue;
            }
            if self.parts.is_empty() {
                match reader.read(&mut self.parts, allocate)? {
                    Found::Message(record) => {
                        (self.time, self.parts[0].position) = (record.time, Some(record.position))
                    }
                    Found::Damage(damage) if damage.kind == DamageKind::TornTail => log!(Warn, "{damage}"),
                    Found::Damage(damage) => {
                        self.damaged_places += 1;
                        log!(Error, "{damage}");
                    }
                    Found::End if self.follows => reader.wait(Deadline::Never, Some(self.transport.interrupt()))?,
                    Found::End => break,
                }
                if self.parts.is_empty() {
                    continue;
                }
            }
            if let Some((first_time, start)) = origin
                && machine
                    .wait_until(due(start, self.time.saturating_sub(first_time), self.speed), Progress::must_yield)
            {
                break;
            }
            match self.channel.send(&mut self.parts, Timeout::Configured) {
                Err(cause) if cause.kind() == ErrorKind::Timeout => continue,
                sent => sent?,
            };
            self.parts.clear();
            self.sent += 1;
            // The pace starts with the first message that goes, since a receiver may come late.
            if self.speed > 0.0 && origin.is_none() {
                origin = Some((self.time, Instant::now()));
            }
        }
        Ok(())
    }

    /// A failure closes the channel in a hurry, so the intact messages are delivered first.
    fn fail_for_damage(&self, machine: &Machine) -> Result<()> {
        let is_delivered = self.channel.receipt()?;
        while !is_delivered() && !machine.wait_until(Deadline::after(NAP), Progress::must_yield) {}
        let folder = self.folder.path().display();
        bail!(Damaged, "{folder} could not be read in {} places; all around them was sent", self.damaged_places)
    }
}

/// When a message is due that was recorded so many nanoseconds after the first.
fn due(start: Instant, nanoseconds: u64, speed: f64) -> Deadline {
    let delay = Duration::try_from_secs_f64(nanoseconds as f64 / 1e9 / speed).ok();
    delay.and_then(|delay| start.checked_add(delay)).map_or(Deadline::Never, Deadline::At)
}

impl Task for Replayer {
    fn run(&mut self, machine: &Machine) -> Result<()> {
        let start = Instant::now();
        (self.sent, self.damaged_places) = (0, 0);
        let outcome = self.send_all(machine);
        log!(Info, "Replayed {} messages in {:.3}ms.", self.sent, start.elapsed().as_secs_f64() * 1e3);
        if outcome.is_ok() && self.damaged_places > 0 && !machine.must_yield() {
            return self.fail_for_damage(machine);
        }
        outcome
    }
}

//! The recorder, which appends what it receives to a recording.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::intake::Intake;
use super::serving::Serving;
use super::{Builtin, SEVERAL, Task};
use crate::channel::Timeout;
use crate::config::{Config, Kind, Value};
use crate::device::{Device, Machine, Progress};
use crate::error::{ErrorKind, Result, bail, error};
use crate::logging::{Throttle, log};
use crate::os::{self, Deadline};
use crate::stream::history::Recorded;
use crate::stream::journal::{Folder, Limits, Writer};
use crate::transport::{Transport, TransportKind};

const SMALLEST_LIMIT: u64 = 64 << 10;
/// Messages that were queued together share one reading of the clock, up to about this many bytes.
const BYTES_PER_CLOCK: usize = 16 << 10;
const LEAST_BYTES_PER_MESSAGE: usize = 256;
/// Between tries on a full disk.
const RETRY: Duration = Duration::from_millis(100);

pub const RECORDER: Builtin = Builtin {
    options: &[
        ("recording", Kind::Text, Some(""), "The folder to record in. If it holds a recording, that is continued."),
        ("in-channel", Kind::Text, Some("data"), "The channel to record, with all its sub-channels."),
        ("max-size", Kind::Bytes, Some("0"), "Delete the oldest messages to stay within this size. 0 deletes none."),
        ("segment-size", Kind::Bytes, Some("268435456"), "Start a new file at this size."),
        ("max-messages", Kind::Uint64, Some("0"), "End after this many messages. 0 never ends."),
        ("serve", Kind::Text, Some(""), "Bind at this address, and let subscribers replay the recording from there."),
    ],
    channels: &[("data", SEVERAL)],
    build: Recorder::build,
};

pub(super) fn folder_of(config: &Config) -> Result<Folder> {
    config
        .text("recording")
        .map(Folder::new)
        .ok_or_else(|| error!(Config, "name the recording's folder with --recording"))
}

/// `--max-messages`, as a count that is never reached if there is no limit.
pub(super) fn most_messages(config: &Config) -> Result<u64> {
    config.require("max-messages", |it| it.to_whole(0..=u64::MAX)).map(|most| if most == 0 { u64::MAX } else { most })
}

struct Recorder {
    intake: Intake,
    folder: Folder,
    limits: Limits,
    most: u64,
    /// Opened by the first run.
    writer: Option<Writer>,
    throttle: Throttle,
    /// With `--serve`: its address and its transport, until the first run binds it.
    to_serve: Option<(String, Arc<Transport>)>,
    serving: Option<Serving>,
}

impl Recorder {
    fn build(device: &Device) -> Result<Box<dyn Task>> {
        let config = device.config();
        let size = |key| match config.require(key, Value::to_bytes)? {
            small @ 1..SMALLEST_LIMIT => {
                bail!(Config, "--{key} {small} is below {SMALLEST_LIMIT}; add a unit, as in 10GB")
            }
            size => Ok(Some(size).filter(|&size| size > 0)),
        };
        let segment_size = size("segment-size")?.unwrap_or(Limits::default().segment_size);
        Ok(Box::new(Self {
            folder: folder_of(&config)?,
            limits: Limits { segment_size, total_size: size("max-size")? },
            most: most_messages(&config)?,
            intake: Intake::keeping_parts_together(device, true)?,
            writer: None,
            throttle: Throttle::default(),
            to_serve: config
                .text("serve")
                .map(|address| Result::<_>::Ok((address, device.transport(Some(TransportKind::Zeromq))?)))
                .transpose()?,
            serving: None,
        }))
    }

    fn open(&self) -> Result<Writer> {
        let writer = Writer::open(self.folder.clone(), self.limits)?;
        writer.torn_tail().inspect(|tail| log!(Warn, "{tail}"));
        log!(Info, "Recording in {}, from index {}.", self.folder.path().display(), writer.next_index());
        Ok(writer)
    }

    /// Writes a batch whenever the input runs dry, so that little is in memory and readers are never far behind.
    fn record_until(&mut self, end: u64, writer: &mut Writer, machine: &Machine) -> Result<()> {
        let (mut time, mut until_clock) = (0, 0usize);
        while (!machine.must_yield() || self.intake.has_message()) && writer.next_index() < end {
            let parts = match self.intake.message_within(Timeout::Ms(0)) {
                Err(cause) if cause.kind() == ErrorKind::Timeout => {
                    until_clock = 0;
                    writer.flush()?;
                    match self.intake.message() {
                        Err(cause) if cause.kind() == ErrorKind::Timeout => continue,
                        received => received?,
                    }
                }
                received => received?,
            };
            until_clock = until_clock.saturating_sub(parts[0].payload.size().max(LEAST_BYTES_PER_MESSAGE));
            if until_clock == 0 {
                (time, until_clock) = (os::wall_clock_ns(), BYTES_PER_CLOCK);
            }
            writer.append(parts[0].position, time, parts)?;
            self.intake.release();
        }
        writer.flush()
    }

    fn record(&mut self, writer: &mut Writer, machine: &Machine) -> Result<()> {
        let end = writer.next_index().saturating_add(self.most);
        loop {
            match self.record_until(end, writer, machine) {
                Err(cause) if cause.kind() == ErrorKind::NoMemory && !machine.must_yield() => {
                    if self.throttle.allows("full") {
                        log!(Error, "{cause}; recording waits until there is room");
                    }
                    machine.wait_until(Deadline::after(RETRY), Progress::must_yield);
                }
                outcome => return outcome,
            }
        }
    }
}

impl Task for Recorder {
    fn run(&mut self, machine: &Machine) -> Result<()> {
        let mut writer = self.writer.take().map_or_else(|| self.open(), Ok)?;
        if let Some((address, transport)) = self.to_serve.take() {
            let recorded = Recorded::new(self.folder.path());
            let serving = Serving::start(&transport, &address, move || Box::new(recorded.another()));
            self.serving = Some(serving.map_err(|cause| cause.at("--serve"))?);
            writer.expect_reader(true);
        }
        let (first, start) = (writer.next_index(), Instant::now());
        let outcome = self.record(&mut writer, machine);
        let synced = writer.sync();
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        log!(Info, "Recorded {} messages in {milliseconds:.3}ms.", writer.flushed_index().saturating_sub(first));
        let unwritten = writer.next_index() - writer.flushed_index() + u64::from(self.intake.has_message());
        self.writer = Some(writer);
        synced.and(outcome).map_err(|cause| match unwritten {
            0 => cause,
            _ => cause.at(format_args!("{unwritten} messages were received and are not in the recording")),
        })
    }
}

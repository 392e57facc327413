//! The sink, which counts what it receives, and may write the bytes to a file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::IntoRawFd;
use std::time::Instant;

use super::intake::Intake;
use super::{Builtin, Iterations, SEVERAL, Task};
use crate::config::{Kind, Value};
use crate::device::remote::{Entry, RESUMED_VARIABLE};
use crate::device::{Device, Machine};
use crate::error::{Context, ErrorKind, Result};
use crate::logging::log;
use crate::message::Message;

/// Larger parts go to the file without a copy.
const BUFFER_SIZE: usize = 64 << 10;

pub const SINK: Builtin = Builtin {
    options: &[
        ("in-channel", Kind::Text, Some("data"), "The channel to read, with all its sub-channels."),
        ("out-filename", Kind::Text, Some(""), "Replace this file with the bytes of all parts, end to end."),
        ("max-file-size", Kind::Bytes, Some("2000000000"), "End once the file has this size. 0 sets no limit."),
        ("max-iterations", Kind::Uint64, Some("0"), "End after N+1 messages, as FairMQ does. 0 never ends."),
        ("multipart", Kind::Bool, Some("false"), "Count whole messages. Otherwise each part counts as one."),
    ],
    channels: &[("data", SEVERAL)],
    build: Sink::build,
};

struct Sink {
    intake: Intake,
    iterations: Iterations,
    recording: Option<Recording>,
}

impl Sink {
    fn build(device: &Device) -> Result<Box<dyn Task>> {
        let config = device.config();
        let limit = config.require("max-file-size", Value::to_bytes)?;
        // In a topology, a default must not end the sink while its sources still send.
        let is_waived = !config.is_given("max-file-size") && Entry::of_supervisor().is_some();
        let limit = if limit == 0 || is_waived { u64::MAX } else { limit };
        let recording = config.text("out-filename").map(|path| Recording { path, limit, written: 0, file: None });
        Ok(Box::new(Self { intake: Intake::new(device)?, iterations: Iterations::new(&config)?, recording }))
    }

    fn receive_all(&mut self, machine: &Machine) -> Result<()> {
        while !machine.must_yield() && !self.iterations.are_over() {
            if let Some(full) = self.recording.as_ref().filter(|it| it.written >= it.limit) {
                log!(Info, "{:?} has reached --max-file-size {}, so the run ends", full.path, full.limit);
                break;
            }
            let parts = match self.intake.message() {
                Err(cause) if cause.kind() == ErrorKind::Timeout => continue,
                received => received?,
            };
            if let Some(recording) = &mut self.recording {
                recording.write(parts)?;
            }
            self.intake.release();
            self.iterations.done += 1;
        }
        Ok(())
    }
}

impl Task for Sink {
    fn run(&mut self, machine: &Machine) -> Result<()> {
        let written_before = self.recording.as_mut().map_or(Ok(0), |it| it.open().map(|()| it.written))?;
        let start = Instant::now();
        let outcome = self.receive_all(machine);
        let seconds = start.elapsed().as_secs_f64();
        log!(Info, "Received {} messages in {:.3}ms.", self.iterations.end_run(), seconds * 1e3);
        if let Some(recording) = self.recording.as_mut().filter(|it| it.file.is_some()) {
            recording.close()?;
            let rate = (recording.written - written_before) as f64 / 1e6 / start.elapsed().as_secs_f64();
            log!(Info, "Closed '{}' after writing {} bytes.({rate:.3} MB/s)", recording.path, recording.written);
        }
        outcome
    }
}

/// The output file of a task. Each run adds to it.
struct Recording {
    path: String,
    limit: u64,
    written: u64,
    /// Open during a run, until a write fails.
    file: Option<BufWriter<File>>,
}

impl Recording {
    fn open(&mut self) -> Result<()> {
        let is_first = self.written == 0 && std::env::var_os(RESUMED_VARIABLE).is_none();
        let file = File::options().create(true).write(true).truncate(is_first).append(!is_first).open(&self.path);
        let file = file.context(format_args!("open --out-filename {:?}", self.path))?;
        self.file = Some(BufWriter::with_capacity(BUFFER_SIZE, file));
        Ok(())
    }

    fn write(&mut self, parts: &[Message]) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        if let Err(cause) = parts.iter().try_for_each(|part| file.write_all(part.payload.bytes())) {
            self.file = None;
            return self.failure(cause);
        }
        self.written += parts.iter().map(|part| part.payload.size() as u64).sum::<u64>();
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some(file) = self.file.take() else { return Ok(()) };
        // A network file system may report a full disk only on closing, which dropping a file would ignore.
        let closed = file.into_inner().map_err(io::IntoInnerError::into_error).and_then(|file| {
            // SAFETY: the descriptor is this function's own.
            if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        });
        closed.or_else(|cause| self.failure(cause))
    }

    #[cold]
    fn failure(&self, cause: io::Error) -> Result<()> {
        let size = std::fs::metadata(&self.path).map_or(0, |it| it.len());
        Err(cause).context(format_args!("write to {:?}, which is left incomplete at {size} bytes", self.path))
    }
}

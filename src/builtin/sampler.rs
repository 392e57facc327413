//! The benchmark sampler, which sends messages of one size as fast as it may.

use std::sync::Arc;
use std::time::Instant;

use super::{Builtin, Iterations, ONE, Task, is_multipart, sub_channels};
use crate::channel::{Channel, Timeout};
use crate::config::{Kind, Value};
use crate::device::{Device, Machine, Progress, RateLimiter};
use crate::error::{ErrorKind, Result};
use crate::logging::log;
use crate::message::{MAX_PARTS, Message, check_layout};
use crate::os::Deadline;
use crate::transport::{Events, Transport};

pub const SAMPLER: Builtin = Builtin {
    options: &[
        ("out-channel", Kind::Text, Some("data"), "The channel to write."),
        ("multipart", Kind::Bool, Some("false"), "Give each message --num-parts parts."),
        ("memset", Kind::Bool, Some("false"), "Fill each part with zeros. Otherwise its bytes are arbitrary."),
        ("num-parts", Kind::Uint64, Some("1"), "Parts in a message, if --multipart is true."),
        ("msg-size", Kind::Bytes, Some("1000000"), "The size of each part."),
        ("msg-alignment", Kind::Bytes, Some("0"), "A power of two that each part's address is a multiple of."),
        ("max-iterations", Kind::Uint64, Some("0"), "End after N+1 messages, as FairMQ does. 0 never ends."),
        ("msg-rate", Kind::Float, Some("0"), "Messages a second, or 0 for no limit."),
    ],
    channels: &[("data", ONE)],
    build: Sampler::build,
};

struct Sampler {
    channel: Arc<Channel>,
    transport: Arc<Transport>,
    /// Empty between sends.
    parts: Vec<Message>,
    size: usize,
    alignment: usize,
    writes_zeros: bool,
    rate: f64,
    iterations: Iterations,
}

impl Sampler {
    fn build(device: &Device) -> Result<Box<dyn Task>> {
        let config = device.config();
        let size = config.require("msg-size", Value::to_bytes)? as usize;
        let alignment = config.require("msg-alignment", Value::to_bytes)? as usize;
        check_layout(size, 0).map_err(|cause| cause.at("--msg-size"))?;
        check_layout(0, alignment).map_err(|cause| cause.at("--msg-alignment"))?;
        let count = match is_multipart(&config)? {
            true => config.require("num-parts", |it| it.to_whole(1..=MAX_PARTS as u64))?,
            false => 1,
        };
        let channel = sub_channels(device, "out-channel", Events::OUTPUT)?.swap_remove(0);
        Ok(Box::new(Self {
            transport: device.transport(channel.config()?.transport)?,
            channel,
            parts: (0..count).map(|_| Message::default()).collect(),
            size,
            alignment,
            writes_zeros: config.require("memset", Value::to_bool)?,
            rate: config.require("msg-rate", Value::to_float)?,
            iterations: Iterations::new(&config)?,
        }))
    }

    #[inline(always)]
    fn send_one(&mut self) -> Result<usize> {
        for Message { payload, .. } in &mut self.parts {
            payload.clear();
            self.transport.allocate_into(payload, self.size, self.alignment, Deadline::Never)?;
            if self.writes_zeros && self.size > 0 {
                // SAFETY: the payload is new, so nobody else has its bytes.
                unsafe { payload.data().write_bytes(0, payload.size()) };
            }
        }
        self.channel.send(&mut self.parts, Timeout::Configured)
    }

    fn send_all(&mut self, machine: &Machine) -> Result<()> {
        let mut limiter = RateLimiter::new(self.rate);
        while !machine.must_yield() {
            match self.send_one() {
                Ok(_) => self.iterations.done += 1,
                Err(cause) if cause.kind() == ErrorKind::Timeout => {}
                Err(cause) => return Err(cause),
            }
            if self.iterations.are_over() {
                break;
            }
            if let Some(resume) = limiter.tick() {
                machine.wait_until(resume, Progress::must_yield);
            }
        }
        Ok(())
    }
}

impl Task for Sampler {
    fn run(&mut self, machine: &Machine) -> Result<()> {
        log!(Info, "Sending parts of {} bytes on {}.", self.size, self.channel.name());
        let start = Instant::now();
        let outcome = self.send_all(machine);
        self.parts.iter_mut().for_each(Message::clear);
        log!(Info, "Done {} iterations in {:.3}ms.", self.iterations.end_run(), start.elapsed().as_secs_f64() * 1e3);
        outcome
    }
}

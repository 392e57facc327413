//! The ready-made programs: FairMQ's six generic devices and its two tools, and the recorder, the replayer and the relay.
//!
//! A device here is a [`Task`] that is built from the properties at `INIT TASK`, and lasts until `RESET TASK`. So what
//! it has counted, and a message that it has in hand, outlast a `STOP`.

mod forwarder;
mod intake;
mod monitor;
mod recorder;
mod relay;
mod replayer;
mod sampler;
mod serving;
mod sink;
mod tool;
mod uuid_gen;

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use crate::channel::Channel;
use crate::config::{Config, OptionRow, OptionSpec, Value};
use crate::device::{Device, Expected, Flow, Machine, Stage, State};
use crate::error::{Result, bail};
use crate::os::lock;
use crate::text::parse_choice;
use crate::transport::Events;

/// The number makes it a late subscriber, so that it sees what the others have set.
const CHECKER: &str = "9223372036854775805 fmq.builtin";
const ONE: RangeInclusive<usize> = 1..=1;
/// The bound that FairMQ's merger lists. It is not enforced.
const SEVERAL: RangeInclusive<usize> = 1..=10000;

pub trait Task: Send {
    /// Works until the task is done, or the state must change.
    fn run(&mut self, machine: &Machine) -> Result<()>;
}

/// One kind of device.
pub struct Builtin {
    pub options: &'static [OptionRow],
    /// For `--print-channels`: the default names, with their numbers of sub-channels.
    pub channels: &'static [(&'static str, RangeInclusive<usize>)],
    /// It changes nothing outside the task, and so also serves as a check of the configuration.
    pub build: fn(&Device) -> Result<Box<dyn Task>>,
}

const DEVICES: &[(&str, &Builtin)] = &[
    ("bsampler", &sampler::SAMPLER),
    ("sink", &sink::SINK),
    ("splitter", &forwarder::SPLITTER),
    ("merger", &forwarder::MERGER),
    ("multiplier", &forwarder::MULTIPLIER),
    ("proxy", &forwarder::PROXY),
    ("record", &recorder::RECORDER),
    ("relay", &relay::RELAY),
    ("replay", &replayer::REPLAYER),
];

impl Builtin {
    pub fn named(name: &str) -> Result<&'static Self> {
        parse_choice("built-in device", name, DEVICES)
    }

    pub fn options(&self) -> impl Iterator<Item = OptionSpec> {
        self.options.iter().map(OptionSpec::from)
    }

    /// Gives a device the options and the work of this kind.
    pub fn install(&'static self, device: &Arc<Device>) -> Result<()> {
        self.options().try_for_each(|option| device.program().options.add(option))?;
        for (name, sub_channels) in self.channels.iter().cloned() {
            device.program().channels.insert(name.into(), Expected { sub_channels, is_checked: false });
        }
        let task = Arc::new(Mutex::new(None));
        for stage in [Stage::InitTask, Stage::Run, Stage::ResetTask] {
            let (owner, task) = (Arc::downgrade(device), task.clone());
            let handler = move || {
                owner.upgrade().map_or(Ok(()), |device| self.handle(stage, &device, &mut lock(&task)))?;
                Ok(Flow::Done)
            };
            device.set_stage(stage, Some(Arc::new(handler)));
        }
        let owner = Arc::downgrade(device);
        let check = move |state| match owner.upgrade() {
            Some(device) if state == State::Binding => self.new_task(&device).map(drop),
            _ => Ok(()),
        };
        device.machine().state_subscribers().add(CHECKER, Box::new(check));
        Ok(())
    }

    /// Runs a device of this kind as a program. Returns the exit status.
    pub fn main(&'static self, words: &[&str]) -> i32 {
        let device = Device::new();
        let outcome = self.install(&device).and_then(|()| device.run_as_program(words));
        outcome.inspect_err(|cause| device.report(cause)).map_or(libc::EXIT_FAILURE, |()| libc::EXIT_SUCCESS)
    }

    fn handle(&self, stage: Stage, device: &Device, task: &mut Option<Box<dyn Task>>) -> Result<()> {
        match (stage, &mut *task) {
            (Stage::InitTask, _) => *task = Some(self.new_task(device)?),
            (Stage::Run, Some(task)) => task.run(device.machine())?,
            _ => *task = None,
        }
        Ok(())
    }

    fn new_task(&self, device: &Device) -> Result<Box<dyn Task>> {
        // A host may run the device with no command line.
        let config = device.config();
        let defaults = self.options().filter_map(|option| option.default_property());
        config.merge(&defaults.filter(|(key, _)| config.get(key).is_none()).collect());
        (self.build)(device)
    }
}

/// The whole of a program's `main`. Returns the exit status.
pub fn main(name: &str, words: &[&str]) -> Result<i32> {
    Ok(match name {
        "shmmonitor" => monitor::MONITOR.main(words),
        "uuid-gen" => uuid_gen::UUID_GEN.main(words),
        _ => Builtin::named(name)?.main(words),
    })
}

/// Every sub-channel of the channels that an option names. There is at least one, and each can move data that way.
pub fn sub_channels(device: &Device, option: &str, direction: Events) -> Result<Vec<Arc<Channel>>> {
    let mut found = Vec::new();
    for name in device.config().read(option, |names| Ok(names.to_list()))?.unwrap_or_default() {
        device.channel(&name, 0).map_err(|cause| cause.at(format_args!("--{option}")))?;
        found.extend_from_slice(device.sub_channels(name.as_bytes()));
    }
    if found.is_empty() {
        bail!(Config, "--{option} must name at least one channel");
    }
    if let Some(channel) = found.iter().find(|channel| !channel.possible_events().contains(direction)) {
        let verb = if direction == Events::INPUT { "receive" } else { "send" };
        bail!(Config, "--{option}: {} cannot {verb}; give it another type", channel.name());
    }
    Ok(found)
}

/// Counts messages for `--max-iterations N`, which in FairMQ stands for N + 1 of them.
struct Iterations {
    /// 0 for no limit.
    limit: u64,
    done: u64,
}

impl Iterations {
    fn new(config: &Config) -> Result<Self> {
        Ok(Self { limit: config.require("max-iterations", |it| it.to_whole(0..=u64::MAX))?, done: 0 })
    }

    #[inline(always)]
    fn are_over(&self) -> bool {
        self.limit != 0 && self.done > self.limit
    }

    /// The number that FairMQ logs. A count that is over starts afresh, for the next run.
    fn end_run(&mut self) -> u64 {
        if self.are_over() {
            self.done = 0;
            return self.limit;
        }
        self.done
    }
}

fn is_multipart(config: &Config) -> Result<bool> {
    config.require("multipart", Value::to_bool)
}

//! `fmq waypoint`: a device that moves messages between channels and the queues of AMQP 1.0 brokers.
//!
//! Sources (`from_*`) post messages to the `hub`, and destinations (`to_*`) take them from it. A source settles a
//! message only once it has arrived, so a waypoint is never the only one to have it, unless its input is on zeromq.

mod change;
mod connection;
mod context;
mod credentials;
mod encoding;
mod failure;
mod from_broker;
mod from_channel;
mod hub;
mod letter;
mod pace;
pub mod queue;
mod run;
mod to_broker;
mod to_channel;
mod wire;

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fmq::builtin::{Builtin, Task, sub_channels};
use fmq::channel::Channel;
use fmq::config::{Config, Kind, Property, Value};
use fmq::device::{Device, Machine};
use fmq::error::{Result, bail};
use fmq::logging::log;
use fmq::transport::{Events, SocketType, Transport};
use tokio::sync::watch;

pub use self::change::Change;
pub use self::context::brokers_down;
use self::context::{Aside, Context, Figures};
use self::credentials::Credentials;
use self::from_channel::Input;
pub use self::hub::Distribution;
use self::hub::Hub;
use self::queue::Queue;
use self::run::{Queues, Run};
use crate::device;

const SUBSCRIBER: &str = "fmq.waypoint";
const MAX_WINDOW: u32 = 65_536;
/// In MiB. That is under 2^31 of the smallest frames.
const MAX_RENEW_AFTER: u64 = 1_000_000;

#[rustfmt::skip]
const WAYPOINT: Builtin = Builtin {
    options: &[
        ("from", Kind::List, None, "Queues to read, each as amqps://USER@HOST:PORT/QUEUE. They can change in a run."),
        ("to", Kind::List, None, "Queues to write. They can change in a run."),
        ("in-channel", Kind::Text, Some("data-in"), "The channel to read, with all its sub-channels."),
        ("out-channel", Kind::Text, Some("data-out"), "The channel to write, with a sub-channel for each consumer."),
        ("distribution", Kind::Text, Some("balanced"), "balanced: one destination gets a message. multicast: each."),
        ("window", Kind::Int32, Some("512"), "The most unsettled messages of one source."),
        ("renew-after", Kind::Int32, Some("1000000"), "MiB after which a connection that writes is made anew."),
        ("finish-timeout", Kind::Int32, Some("20000"), "Milliseconds that `fmq ctl stop` waits for a broker."),
        ("aside-dir", Kind::Text, Some("fmq-aside"), "Messages that cannot go on are recorded in TEXT/<id>."),
    ],
    channels: &[("data-in", 0..=10000), ("data-out", 0..=10000)],
    build: Waypoint::build,
};

pub fn main(arguments: &device::Arguments) -> Result<ExitCode> {
    // Before the device can log them.
    arguments.flags.iter().try_for_each(|word| queue::refuse_password(word))?;
    Ok(device::run("waypoint", &WAYPOINT, arguments))
}

struct Waypoint {
    config: Arc<Config>,
    transport: Arc<Transport>,
    id: String,
    distribution: Distribution,
    window: usize,
    renew_after: u64,
    finish_timeout: Duration,
    aside_folder: PathBuf,
    figures: Figures,
    inputs: Vec<Input>,
    outputs: Vec<Arc<Channel>>,
    has_run: bool,
}

impl Waypoint {
    fn build(device: &Device) -> Result<Box<dyn Task>> {
        let config = device.config();
        let Queues { from, to } = queues(&config)?;
        let inputs = channels(device, "in-channel", &from, Events::INPUT, &[SocketType::Pull, SocketType::Sub])?;
        let outputs = channels(device, "out-channel", &to, Events::OUTPUT, &[SocketType::Push])?;
        let id = config.text("id").filter(|id| !id.is_empty()).unwrap_or_else(|| "waypoint".into());
        Ok(Box::new(Self {
            transport: device.transport(None)?,
            distribution: config.require("distribution", |it| it.to_string().parse())?,
            window: config.require("window", |it| it.to_whole(1..=MAX_WINDOW))? as usize,
            renew_after: config.require("renew-after", |it| it.to_whole(1..=MAX_RENEW_AFTER))? << 20,
            finish_timeout: Duration::from_millis(config.require("finish-timeout", |it| it.to_whole(0..=u64::MAX))?),
            aside_folder: PathBuf::from(config.text("aside-dir").unwrap_or_default()).join(id.replace('/', "_")),
            figures: Figures::new(device),
            inputs: inputs.into_iter().map(Input::new).collect::<Result<_>>()?,
            has_run: false,
            outputs,
            config,
            id,
        }))
    }

    fn aside(&self) -> Aside {
        Aside::new(self.aside_folder.clone(), &self.figures)
    }

    /// A list that is wrong is put back as it was, since it may hold a password.
    fn follow_queues(&self) -> Result<watch::Receiver<Queues>> {
        let (sender, receiver) = watch::channel(queues(&self.config)?);
        let good = ["from", "to"].map(|key| (key, self.config.get(key).map_or(Value::List(Vec::new()), |it| it.value)));
        let (config, good) = (Arc::downgrade(&self.config), Mutex::new(good));
        let follow = move |key: &str, property: &Property| {
            let mut good = fmq::os::lock(&good);
            let Some((config, (_, last))) = config.upgrade().zip(good.iter_mut().find(|it| it.0 == key)) else {
                return;
            };
            match queues(&config) {
                Ok(queues) => _ = (sender.send_replace(queues), std::mem::replace(last, property.value.clone())),
                Err(_) if *last == property.value => {}
                Err(cause) => {
                    log!(Error, "{cause}; the queues stay as they were");
                    let last = last.clone();
                    drop(good);
                    config.set(key, last);
                }
            }
        };
        self.config.subscribers().add(SUBSCRIBER, Box::new(follow));
        Ok(receiver)
    }
}

impl Task for Waypoint {
    fn run(&mut self, machine: &Machine) -> Result<()> {
        for channel in &self.outputs {
            if channel.with_custody(|_| Ok(()))?.is_none() {
                let name = channel.name();
                log!(Warn, "{name}: only shmem tells what was read; here a message is settled once it is written out");
            }
        }
        let context = Rc::new(Context {
            pulse: Arc::default(),
            inquiry: Default::default(),
            id: self.id.clone(),
            hub: Hub::new(self.distribution),
            window: self.window,
            renew_after: self.renew_after,
            figures: self.figures.clone(),
            aside: RefCell::new(self.aside()),
        });
        let (finish_timeout, queues) = (self.finish_timeout, self.follow_queues()?);
        let run = Run { context, machine, transport: &self.transport, finish_timeout, queues };
        self.has_run = true;
        let outcome = run.execute(&mut self.inputs, &self.outputs);
        self.config.subscribers().remove(SUBSCRIBER);
        outcome
    }
}

impl Drop for Waypoint {
    fn drop(&mut self) {
        if self.has_run {
            let mut aside = self.aside();
            self.inputs.iter_mut().for_each(|input| input.close(&mut aside));
        }
    }
}

/// Their passwords and certificates can be read.
fn queues(config: &Config) -> Result<Queues> {
    let read = |list: &Value| {
        let queues = queue::parse_list(&list.to_list())?;
        queues.iter().try_for_each(|queue| Credentials::read(queue).map(drop).map_err(|cause| cause.at(queue)))?;
        Ok(queues)
    };
    let (from, to) = (config.read("from", read)?.unwrap_or_default(), config.read("to", read)?.unwrap_or_default());
    if let Some(queue) = from.iter().find(|queue| queue.is_among(&to)) {
        bail!(Config, "{queue} is in both --from and --to, so its messages would circle");
    }
    Ok(Queues { from, to })
}

/// A side that has queues needs no channel.
fn channels(
    device: &Device,
    option: &str,
    queues: &[Queue],
    direction: Events,
    types: &[SocketType],
) -> Result<Vec<Arc<Channel>>> {
    let config = device.config();
    let is_there = !device.sub_channels(config.text(option).unwrap_or_default().as_bytes()).is_empty();
    if !queues.is_empty() && !is_there && !config.is_given(option) {
        return Ok(Vec::new());
    }
    let instead = if direction == Events::INPUT { "--from" } else { "--to" };
    let found = sub_channels(device, option, direction);
    let found = if queues.is_empty() { found.map_err(|it| it.at(format_args!("with no {instead}")))? } else { found? };
    for channel in &found {
        if channel.config()?.socket_type.is_none_or(|it| !types.contains(&it)) {
            bail!(Config, "--{option}: {} must have the type {}", channel.name(), types[0]);
        }
    }
    Ok(found)
}

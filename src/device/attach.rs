//! Binding and connecting a device's channels, and writing the addresses that they got back to the properties.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Machine;
use super::channels::{Group, Table};
use crate::channel::{ChannelConfig, Key, Method, parse_endpoints};
use crate::config::{Config, Value, channels, init_timeout};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::logging::log;
use crate::os::{self, Deadline};
use crate::transport::Address;

/// Nothing announces that a host name has appeared, so it is asked for again.
const LOOK_UP_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
struct SubChannel<'a> {
    group: &'a Group,
    index: usize,
    config: &'a Config,
}

impl SubChannel<'_> {
    fn name(&self) -> &str {
        self.group.channels[self.index].name()
    }

    fn method(&self) -> Option<Method> {
        self.group.configs[self.index].method
    }

    fn key(&self) -> String {
        channels::key_of(&self.group.name, self.index, Key::Address)
    }

    /// A controller may have set it since the channel was opened.
    fn address(&self) -> Result<Option<String>> {
        let mut now = ChannelConfig::default();
        now.set(Key::Address, &self.config.text(&self.key()).unwrap_or_default())?;
        Ok(now.address.or_else(|| self.group.configs[self.index].address.clone()))
    }

    fn attach(&self, list: &str) -> Result<()> {
        let attached = self.group.channels[self.index].attach(list, self.method())?;
        if self.config.text(&self.key()).as_ref() != Some(&attached) {
            self.config.set(&self.key(), Value::Text(attached));
        }
        Ok(())
    }
}

fn sub_channels<'a>(table: &'a Table, config: &'a Config) -> impl Iterator<Item = SubChannel<'a>> {
    table.iter().map(move |(group, index)| SubChannel { group, index, config })
}

pub fn bind(table: &Table, config: &Config) -> Result<()> {
    let mut binding = sub_channels(table, config).filter(|channel| channel.method() == Some(Method::Bind));
    binding.try_for_each(|channel| channel.attach(&channel.address()?.unwrap_or_default()))
}

/// Connects each channel as soon as it has an address. A state change interrupts that.
pub fn connect(table: &Table, config: &Config, machine: &Arc<Machine>) -> Result<()> {
    let has_news = Arc::new(AtomicBool::new(false));
    let subscriber = format!("fmq.connect.{machine:p}");
    let (news, sleeper) = (has_news.clone(), machine.clone());
    let notice = move |key: &str, _: &_| {
        if key.starts_with(channels::PREFIX) {
            news.store(true, Ordering::Release);
            sleeper.wake();
        }
    };
    config.subscribers().add(&subscriber, Box::new(notice));
    let outcome = connect_all(table, config, machine, &has_news);
    config.subscribers().remove(&subscriber);
    outcome
}

fn connect_all(table: &Table, config: &Config, machine: &Arc<Machine>, has_news: &AtomicBool) -> Result<()> {
    let timeout = init_timeout(config)?.as_secs();
    let give_up = Deadline::after(Duration::from_secs(timeout));
    let mut waiting: Vec<_> = sub_channels(table, config).filter(|it| it.method() != Some(Method::Bind)).collect();
    let mut has_said_so = false;
    loop {
        has_news.swap(false, Ordering::Acquire);
        let (mut obstacles, mut retry) = (Vec::new(), give_up);
        for channel in std::mem::take(&mut waiting) {
            let obstacle = match channel.address()?.map(|list| resolve(&list, channel.method(), machine)) {
                Some(Ok(list)) => {
                    channel.attach(&list)?;
                    continue;
                }
                Some(Err(cause)) if cause.kind() != ErrorKind::NotFound => return Err(cause.at(channel.name())),
                Some(Err(unknown_host)) => {
                    retry = give_up.min(Deadline::after(LOOK_UP_INTERVAL));
                    unknown_host
                }
                None => error!(NotFound, "{} is not set", channel.key()),
            };
            obstacles.push(obstacle.at(channel.name()));
            waiting.push(channel);
        }
        let Some(first) = obstacles.first() else { return Ok(()) };
        let others = if waiting.len() > 1 { format!(" (and {} more)", waiting.len() - 1) } else { String::new() };
        if give_up.has_passed() {
            bail!(Config, "cannot connect within --init-timeout {timeout}: {first}{others}");
        }
        if !std::mem::replace(&mut has_said_so, true) {
            log!(Info, "waiting up to {timeout} s to connect: {first}{others}");
        }
        machine.wait_until(retry, |progress| progress.must_yield() || has_news.load(Ordering::Acquire));
        if machine.must_yield() {
            return Err(Error::INTERRUPTED);
        }
    }
}

/// Replaces host names by IP addresses. A name server may stall for seconds, so a thread asks it.
fn resolve(list: &str, method: Option<Method>, machine: &Arc<Machine>) -> Result<String> {
    let mut resolved = Vec::new();
    for mut endpoint in parse_endpoints(list, method)? {
        if matches!(&endpoint.address, Address::Tcp { host, .. } if host.parse::<IpAddr>().is_err()) {
            let answer = Arc::new(OnceLock::new());
            let (address, reply, sleeper) = (endpoint.address, answer.clone(), machine.clone());
            let asking = os::spawn("fmq-resolve", move || {
                reply.get_or_init(|| address.resolve());
                sleeper.wake();
            })?;
            machine.wait_until(Deadline::Never, |progress| progress.must_yield() || answer.get().is_some());
            let answer = answer.get().ok_or(Error::INTERRUPTED)?;
            os::join(asking);
            endpoint.address = answer.clone()?;
        }
        resolved.push(endpoint.to_string());
    }
    Ok(resolved.join(","))
}

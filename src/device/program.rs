//! A device as a program: its command line, and the steps from `main` to the exit status.

use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard};

use super::{Controller, Device, Expected, State};
use crate::config::{self, Arguments, Config, Options, Value};
use crate::error::{Error, Result};
use crate::logging::{self, log};
use crate::os::lock;

/// The number makes it the first subscriber, so that the others can rewrite what it loads.
const LOADER: &str = "-9223372036854775808 fmq.channels";

/// What a program says about itself.
#[derive(Default)]
pub struct Program {
    pub options: Options,
    pub channels: BTreeMap<String, Expected>,
    pub version: Option<String>,
}

impl Program {
    /// What to print in place of running, if an option such as `--help` asks for that.
    fn answer(&self, name: &str, config: &Config) -> Option<String> {
        let asks = |option| matches!(config.read(option, Value::to_bool), Ok(Some(true)));
        Some(if asks("help") {
            self.options.help(name)
        } else if asks("print-options") {
            self.options.listing(config)
        } else if asks("print-channels") {
            let line =
                |(name, it): (_, &Expected)| format!("{name}:{}:{}\n", it.sub_channels.start(), it.sub_channels.end());
            self.channels.iter().map(line).collect()
        } else if asks("version") {
            let own = self.version.as_ref().map(|version| format!("{name} {version}\n")).unwrap_or_default();
            format!("{own}libfmq {}\n", env!("CARGO_PKG_VERSION"))
        } else {
            return None;
        })
    }
}

impl Device {
    pub fn program(&self) -> MutexGuard<'_, Program> {
        lock(&self.program)
    }

    /// Turns a command line into properties, applies the log options, and has each initialisation load the channels.
    ///
    /// Returns false if it has answered an option such as `--help`, and the program should end.
    pub fn configure(self: &Arc<Self>, words: &[&str]) -> Result<bool> {
        let (name, words) = words.split_first().unwrap_or((&"device", &[]));
        let (config, options) = (self.config(), self.program().options.clone());
        let Arguments { given, warnings } = Arguments::parse(&options, words)?;
        let mut properties = options.defaults();
        // What the program has set beforehand takes the place of a default.
        properties.retain(|key, _| config.get(key).is_none());
        properties.extend(given);
        config.merge(&properties);
        if let Some(answer) = self.program().answer(name.rsplit('/').next().unwrap_or(name), &config) {
            logging::print(&answer);
            return Ok(false);
        }
        config::follow_log_options(&config)?;
        warnings.iter().for_each(|warning| log!(Warn, "{warning}"));
        for (key, property) in config.with_prefix("") {
            log!(Debug, "{key} = {} [{}]", property.value, if property.is_given { "provided" } else { "default" });
        }
        let device = Arc::downgrade(self);
        let load = move |state| match device.upgrade() {
            Some(device) if state == State::InitializingDevice => config::channels::load(&device.config()),
            _ => Ok(()),
        };
        self.machine.state_subscribers().add(LOADER, Box::new(load));
        Ok(true)
    }

    /// Runs the device under the built-in controller, and closes its channels whatever the outcome.
    pub fn run_as_program(self: &Arc<Self>, words: &[&str]) -> Result<()> {
        if !self.configure(words)? {
            return Ok(());
        }
        let _controller = Controller::start(self)?;
        let outcome = self.run();
        self.close();
        outcome
    }

    /// Logs why the program fails.
    pub fn report(&self, cause: &Error) {
        // Errors of a channel name the device already.
        match self.config().text("id").filter(|id| !cause.text().starts_with(&format!("{id}: "))) {
            Some(id) => log!(Error, "{id}: {cause}"),
            None => log!(Error, "{cause}"),
        }
    }
}

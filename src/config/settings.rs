//! What properties mean to a transport, a region and the log.

use std::io::IsTerminal;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::options::{DIRECTORY, PEER_TIMEOUT, key_of_yielding};
use super::{Config, Value};
use crate::error::{Result, bail};
use crate::logging::{self, Output, Severity, log};
use crate::region::RegionOptions;
use crate::text::closest;
use crate::transport::{DirectoryOptions, TransportOptions, When, WhenFull};

const MAX_IO_THREADS: u32 = 1024;
/// TCP asks at most once a second, and the kernel gives up by itself after some minutes.
const PEER_TIMEOUT_SECONDS: RangeInclusive<u64> = 3..=300;
const REGION_KEYS: [&str; 8] =
    ["id", "lock", "zero", "path", "linger", "userFlags", "creationFlags", "removeOnDestruction"];

/// Other keys are left alone, since a device passes all its properties.
pub fn transport_options(config: &Config) -> Result<TransportOptions> {
    let default = TransportOptions::default();
    let is_on = |key: &str| config.read(key, Value::to_bool).map(|flag| flag == Some(true));
    let when = |key: &str| -> Result<When> {
        Ok(match (is_on(key)?, is_on(&format!("{key}-on-creation"))?) {
            (true, _) => When::Always,
            (false, true) => When::OnCreation,
            (false, false) => When::Never,
        })
    };
    let peer_timeout = config.read(&key_of_yielding(PEER_TIMEOUT, config), |it| it.to_whole(PEER_TIMEOUT_SECONDS))?;
    Ok(TransportOptions {
        id: config.text("id").unwrap_or_default(),
        io_threads: config.read("io-threads", |it| it.to_whole(0..=MAX_IO_THREADS))?.unwrap_or(default.io_threads),
        peer_timeout: peer_timeout.map_or(default.peer_timeout, Duration::from_secs),
        session: config.text("session").unwrap_or(default.session),
        shmid: config.read("shmid", |it| it.to_whole(0..=u64::MAX))?,
        segment_id: config.read("shm-segment-id", |it| it.to_whole(0..=u16::MAX))?.unwrap_or(default.segment_id),
        segment_size: config.read("shm-segment-size", Value::to_bytes)?.filter(|_| config.is_given("shm-segment-size")),
        lock_segment: when("shm-mlock-segment")?,
        zero_segment: when("shm-zero-segment")?,
        keep_files: is_on("shm-no-cleanup")?,
        regions_only: is_on("shm-regions-only")?,
        when_full: when_full(config)?,
        directory: DirectoryOptions {
            location: config.text(&key_of_yielding(DIRECTORY, config)),
            interface: config.text("network-interface"),
            timeout: init_timeout(config)?,
        },
        ..default
    })
}

pub fn init_timeout(config: &Config) -> Result<Duration> {
    let seconds = config.read("init-timeout", |it| it.to_whole(0..=u32::MAX))?;
    Ok(seconds.map_or_else(|| TransportOptions::default().directory.timeout, |it| Duration::from_secs(it.into())))
}

fn when_full(config: &Config) -> Result<WhenFull> {
    let throws = config.read("shm-throw-bad-alloc", Value::to_bool)?.filter(|_| config.is_given("shm-throw-bad-alloc"));
    let attempts = config.read("bad-alloc-max-attempts", |it| it.to_whole(i32::MIN..=i32::MAX))?;
    let interval_ms = config.read("bad-alloc-attempt-interval", |it| it.to_whole(0..=u32::MAX))?.unwrap_or(50);
    Ok(match (throws, attempts) {
        (Some(false), _) | (_, Some(..0)) => WhenFull::WaitForEver,
        (None, None) => WhenFull::WaitForOthers,
        (_, attempts) => {
            let retries = attempts.unwrap_or(1).max(1) as u64 - 1;
            WhenFull::FailAfter(Duration::from_millis(retries * u64::from(interval_ms)))
        }
    })
}

pub fn region_options(config: &Config) -> Result<RegionOptions> {
    if let Some(key) = config.with_prefix("").into_keys().find(|key| !REGION_KEYS.contains(&key.as_str())) {
        match closest(&key, REGION_KEYS) {
            Some(meant) => bail!(Config, "unknown region option {key:?}; did you mean {meant:?}?"),
            None => bail!(Config, "unknown region option {key:?}; use one of {}", REGION_KEYS.join(", ")),
        }
    }
    let default = RegionOptions::default();
    let flag = |key, default| config.read(key, Value::to_bool).map(|flag| flag.unwrap_or(default));
    Ok(RegionOptions {
        lock: flag("lock", default.lock)?,
        zero: flag("zero", default.zero)?,
        remove_on_destruction: flag("removeOnDestruction", default.remove_on_destruction)?,
        creation_flags: config.read("creationFlags", |it| it.to_whole(0..=i32::MAX))?.unwrap_or(default.creation_flags),
        user_flags: config.read("userFlags", |it| it.to_whole(i64::MIN..=i64::MAX))?.unwrap_or(default.user_flags),
        path: config.text("path").unwrap_or(default.path),
        id: config.read("id", |it| it.to_whole(0..=u16::MAX))?,
        linger_ms: config.read("linger", |it| it.to_whole(0..=u32::MAX))?.unwrap_or(default.linger_ms),
    })
}

/// Applies the log options now, and again whenever one is set.
///
/// Only a log file that cannot be opened is an error: a slip in the other options is no reason to stop taking data.
pub fn follow_log_options(config: &Arc<Config>) -> Result<()> {
    let report = |outcome: Result<()>| outcome.unwrap_or_else(|cause| log!(Error, "{cause}"));
    for key in ["verbosity", "color", "severity"] {
        report(apply_log_option(config, key));
    }
    if let Some(name) = std::env::var("FAIRMQ_SEVERITY").ok().filter(|name| !name.is_empty()) {
        let severity = Severity::from_name(&name).map_err(|cause| cause.at("FAIRMQ_SEVERITY"));
        report(severity.map(|severity| Output::Console.set_threshold(severity)));
    }
    if config.text("log-to-file").is_some() {
        apply_log_option(config, "log-to-file")?;
        Output::Console.set_threshold(Severity::Nolog);
    }
    let followed = Arc::downgrade(config);
    let follow = move |key: &str, _: &_| report(followed.upgrade().map_or(Ok(()), |it| apply_log_option(&it, key)));
    config.subscribers().add("fmq.log", Box::new(follow));
    Ok(())
}

fn apply_log_option(config: &Config, key: &str) -> Result<()> {
    let text = || config.text(key);
    let severity = |key| config.text(key).map(|it| Severity::from_name(&it).map_err(|cause| cause.at(key))).transpose();
    match key {
        "severity" => severity(key)?.into_iter().for_each(|it| Output::Console.set_threshold(it)),
        "file-severity" => severity(key)?.into_iter().for_each(|it| Output::File.set_threshold(it)),
        "verbosity" => text().map(|it| it.parse()).transpose()?.into_iter().for_each(logging::set_verbosity),
        "color" => logging::set_color(
            config.read(key, Value::to_bool)? == Some(true)
                && (config.is_given(key) || std::io::stdout().is_terminal()),
        ),
        "log-to-file" => {
            if let Some(path) = text() {
                logging::open_file(&path, true, severity("file-severity")?.unwrap_or(Severity::Debug))?;
            }
        }
        _ => {}
    }
    Ok(())
}

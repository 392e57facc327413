//! `fairmq-shmmonitor`: its options, and the commands that act once.
//!
//! Only `--force` lets it remove or empty a session that is in use.

mod report;
mod watch;

use std::path::Path;

use super::tool::{Tool, is_set};
use crate::config::{Config, Kind};
use crate::error::{Result, bail, error};
use crate::logging::{self, Field, Output, Severity, Verbosity, log};
use crate::text::plain;
use crate::transport::shmem::{FOLDER, Presence, ShmId};

#[rustfmt::skip]
pub const MONITOR: Tool = Tool {
    usage: "fairmq-shmmonitor [OPTION]...\nShows who holds the shared memory of a session, or removes what is left of one.",
    options: &[
        ("session", Kind::Text, Some("default"), "The name of one of your sessions."),
        ("shmid", Kind::Text, Some(""), "A session's id in hexadecimal, in place of its name."),
        ("view", Kind::Flag, None, "Show the session and remove nothing. This is the default."),
        ("debug", Kind::Flag, None, "The same as --view."),
        ("list-all", Kind::Flag, None, "Show every session on this host."),
        ("list-all-path", Kind::Text, Some(FOLDER), "Accepted for FairMQ's scripts; no other folder has sessions."),
        ("get-shmid", Kind::Flag, None, "Show the id that belongs to --session."),
        ("user-id", Kind::Int64, Some("-1"), "The user for --get-shmid, or -1 for yourself."),
        ("cleanup", Kind::Flag, None, "Remove the files of a session that has no live process."),
        ("reset-content", Kind::Flag, None, "Drop the unread messages of a session that has no open channel."),
        ("force", Kind::Flag, None, "Let --cleanup, --reset-content and key x act on a session in use."),
        ("interactive", Kind::Flag, None, "Show the session again and again, and obey keys."),
        ("interval", Kind::Int32, Some("1000"), "Milliseconds between two such reports."),
        ("monitor", Kind::Flag, None, "Stay, and remove the session once its processes have gone."),
        ("timeout", Kind::Int32, Some("5000"), "Milliseconds that --monitor waits for them to come back."),
        ("self-destruct", Kind::Flag, None, "End when the session does, or if none comes in twice --timeout."),
        ("clean-on-exit", Kind::Flag, None, "Do as --cleanup when --monitor or --interactive ends."),
        ("daemonize", Kind::Flag, None, "Let --monitor go on in the background."),
        ("verbose", Kind::Flag, None, "Let it then log to fairmq-shmmonitor_<date>_<time>.log."),
        ("severity", Kind::Text, Some("info"), "The least severe line to print."),
    ],
    letters: &[
        ('s', "session"), ('v', "view"), ('b', "debug"), ('c', "cleanup"), ('r', "reset-content"), ('i', "interactive"),
        ('m', "monitor"), ('t', "timeout"), ('x', "self-destruct"), ('e', "clean-on-exit"), ('d', "daemonize"),
        ('h', "help"),
    ],
    run,
};

fn run(config: &Config) -> Result<()> {
    logging::set_verbosity(Verbosity::VeryLow);
    logging::define_verbosity(report::TIMED, &[Field::Microseconds])?;
    Output::Console.set_threshold(config.require("severity", |name| Severity::from_name(&name.to_string()))?);
    let asks = |switch| is_set(config, switch);
    let session = config.text("session").unwrap_or_default();
    if asks("get-shmid") {
        return show_id(config, &session);
    }
    let shmid = config.text("shmid").map_or(Ok(ShmId::of_session(&session)), |text| parse_id(&text))?;
    if asks("cleanup") {
        remove(shmid, asks("force"))
    } else if asks("reset-content") {
        reset(shmid, asks("force"))
    } else if asks("list-all") {
        show_all(config)
    } else if asks("interactive") || (asks("monitor") && !asks("view") && !asks("debug")) {
        watch::run(config, shmid)
    } else {
        report::show(shmid)
    }
}

fn parse_id(text: &str) -> Result<ShmId> {
    let id = u64::from_str_radix(text, 16).map(ShmId);
    id.map_err(|_| error!(Config, "--shmid: {text:?} is not a hexadecimal id, such as --get-shmid shows"))
}

fn show_id(config: &Config, session: &str) -> Result<()> {
    let (which, user) = match config.require("user-id", |it| it.to_whole(-1..=i64::from(u32::MAX)))? {
        -1 => ("current user", rustix::process::geteuid().as_raw().to_string()),
        user => ("user", user.to_string()),
    };
    let shmid = ShmId::of_users_session(&user, session);
    log!(Info, "shmem id for session '{}' and {which} id {user} is: {shmid}", plain(session));
    Ok(())
}

fn remove(shmid: ShmId, force: bool) -> Result<()> {
    let had_files = ShmId::all().contains(&shmid);
    shmid.remove(force)?;
    log!(Info, "Session {shmid} {}.", if had_files { "is removed" } else { "has no files" });
    Ok(())
}

fn reset(shmid: ShmId, force: bool) -> Result<()> {
    match shmid.presence()? {
        Presence::Absent => return report::show(shmid),
        Presence::Live { has_channels: true } if !force => {
            bail!(State, "session {shmid} has open channels; stop its devices first, or add --force")
        }
        _ => shmid.reset()?,
    }
    log!(Info, "Session {shmid} has no unread messages now.");
    Ok(())
}

fn show_all(config: &Config) -> Result<()> {
    if let Some(path) = config.text("list-all-path").filter(|path| Path::new(path) != Path::new(FOLDER)) {
        bail!(Config, "--list-all-path: sessions are in {FOLDER}, and not in {path:?}");
    }
    let all = ShmId::all();
    if all.is_empty() {
        log!(Info, "There are no sessions.");
    }
    for shmid in all {
        log!(Info, "\nFound shmid '{shmid}':\n");
        // That of another user, or of another release, must not hide the rest.
        report::show(shmid).unwrap_or_else(|cause| log!(Warn, "{cause}"));
    }
    Ok(())
}

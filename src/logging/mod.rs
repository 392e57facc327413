//! The log, with FairLogger's severities and line formats.
//!
//! A line goes to the console, a file and the host's callback, each of which has its own threshold. Writing takes no
//! lock of ours and needs no destructor, so it works during exit and in a forked child.

mod format;
mod outputs;
mod throttle;

use std::fmt::Arguments;
use std::sync::atomic::{AtomicU8, Ordering};

pub use format::{Field, Verbosity, color_of, define_verbosity, set_color, set_verbosity, verbosity};
pub use outputs::{Callback, open_file, print, set_callback};
pub use throttle::Throttle;

use crate::error::Result;
use crate::text::named_enum;

named_enum! {
    #[derive(PartialOrd, Ord)]
    pub enum Severity as "severity" {
        Nolog = "NOLOG",
        Trace = "TRACE",
        Debug4 = "DEBUG4",
        Debug3 = "DEBUG3",
        Debug2 = "DEBUG2",
        Debug1 = "DEBUG1",
        Debug = "DEBUG",
        Detail = "DETAIL",
        Info = "INFO",
        State = "STATE",
        Warn = "WARN",
        Important = "IMPORTANT",
        Alarm = "ALARM",
        Error = "ERROR",
        Critical = "CRITICAL",
        Fatal = "FATAL",
    }
}

impl Severity {
    /// Like `parse`, and also knows FairLogger's alias.
    pub fn from_name(name: &str) -> Result<Self> {
        if name.trim().eq_ignore_ascii_case("warning") { Ok(Self::Warn) } else { name.parse() }
    }
}

named_enum! {
    pub enum Output as "log output" {
        Console = "console",
        File = "file",
        Callback = "callback",
    }
}

/// The runner of the unit tests cannot capture the console.
const FIRST_THRESHOLD: Severity = if cfg!(test) { Severity::Error } else { Severity::Info };

static THRESHOLDS: [AtomicU8; 3] =
    [AtomicU8::new(FIRST_THRESHOLD as u8), AtomicU8::new(Severity::Nolog as u8), AtomicU8::new(Severity::Nolog as u8)];

impl Output {
    /// The least severe line that it takes. `Nolog` turns it off.
    pub fn threshold(self) -> Severity {
        Severity::from_index(THRESHOLDS[self as usize].load(Ordering::Relaxed).into()).unwrap_or(Severity::Nolog)
    }

    pub fn set_threshold(self, severity: Severity) {
        THRESHOLDS[self as usize].store(severity as u8, Ordering::Relaxed);
    }

    #[inline]
    fn takes(self, severity: Severity) -> bool {
        // As in FairLogger, the console always gets a program's last words.
        (self == Self::Console && severity == Severity::Fatal)
            || (1..=severity as u8).contains(&THRESHOLDS[self as usize].load(Ordering::Relaxed))
    }
}

/// One line of the log.
pub struct Record<'a> {
    pub severity: Severity,
    pub file: &'a str,
    pub line: u32,
    pub function: &'a str,
    pub text: &'a str,
}

impl Record<'_> {
    pub fn write(&self, verbosity: Verbosity) {
        outputs::write(self, verbosity);
    }
}

#[inline]
pub fn is_enabled(severity: Severity) -> bool {
    Output::Console.takes(severity) || Output::File.takes(severity) || Output::Callback.takes(severity)
}

#[cold]
pub fn write(severity: Severity, (file, line, function): (&str, u32, &str), text: Arguments<'_>) {
    Record { severity, file, line, function, text: &text.to_string() }.write(verbosity());
}

/// Writes a line: `log!(Warn, "dropped {count} messages")`. The arguments are not evaluated if nobody takes it.
#[macro_export]
macro_rules! log {
    ($severity:ident, $($text:tt)+) => {
        if $crate::logging::is_enabled($crate::logging::Severity::$severity) {
            let place = (file!(), line!(), module_path!());
            $crate::logging::write($crate::logging::Severity::$severity, place, format_args!($($text)+))
        }
    };
}

pub use log;

//! The log, with FairLogger's severities.

use std::fmt::Arguments;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Trace = 1,
    Debug = 6,
    Info = 8,
    State = 9,
    Warn = 10,
    Error = 13,
}

pub fn write(severity: Severity, text: Arguments<'_>) {
    if severity >= Severity::Info {
        println!("[{severity:?}] {text}");
    }
}

/// Writes a line: `log!(Warn, "dropped {count} messages")`.
macro_rules! log {
    ($severity:ident, $($text:tt)+) => {
        $crate::logging::write($crate::logging::Severity::$severity, format_args!($($text)+))
    };
}

pub(crate) use log;

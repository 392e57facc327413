//! What stands in front of a line's text, such as `[12:30:05][INFO] `.

use std::ffi::{CStr, c_char};
use std::fmt::{Display, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Record, Severity};
use crate::error::{Result, bail};
use crate::os::fork::Lineage;
use crate::text::named_enum;

named_enum! {
    pub enum Verbosity as "verbosity" {
        VeryLow = "verylow",
        Low = "low",
        Medium = "medium",
        High = "high",
        VeryHigh = "veryhigh",
        User1 = "user1",
        User2 = "user2",
        User3 = "user3",
        User4 = "user4",
    }
}

named_enum! {
    /// One bracket of the prefix.
    pub enum Field as "log field" {
        Process = "process_name",
        Seconds = "timestamp_s",
        Microseconds = "timestamp_us",
        Severity = "severity",
        File = "file",
        FileLine = "file_line",
        FileLineFunction = "file_line_function",
    }
}

const FIELD_BITS: usize = 4;
const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const BLUE: u8 = 34;
const MAGENTA: u8 = 35;
const CYAN: u8 = 36;

static VERBOSITY: AtomicU8 = AtomicU8::new(Verbosity::Medium as u8);
static COLOR: AtomicBool = AtomicBool::new(false);
static LAYOUTS: [AtomicU32; 9] = [
    layout(&[]),
    layout(&[Field::Severity]),
    layout(&[Field::Seconds, Field::Severity]),
    layout(&[Field::Process, Field::Seconds, Field::Severity]),
    layout(&[Field::Process, Field::Microseconds, Field::Severity, Field::FileLineFunction]),
    layout(&[Field::Severity]),
    layout(&[Field::Severity]),
    layout(&[Field::Severity]),
    layout(&[Field::Severity]),
];

/// Packs fields into one word, so that a writer reads them without a lock. Each is its index plus 1.
const fn layout(fields: &[Field]) -> AtomicU32 {
    let (mut packed, mut at) = (0, 0);
    while at < fields.len() {
        packed |= (fields[at] as u32 + 1) << (at * FIELD_BITS);
        at += 1;
    }
    AtomicU32::new(packed)
}

fn fields_of(verbosity: Verbosity) -> impl Iterator<Item = Field> {
    let packed = LAYOUTS[verbosity as usize].load(Ordering::Relaxed) as usize;
    (0..Field::NAMED.len()).map_while(move |at| Field::from_index((packed >> (at * FIELD_BITS) & 0xf).checked_sub(1)?))
}

pub fn define_verbosity(verbosity: Verbosity, fields: &[Field]) -> Result<()> {
    if fields.len() > Field::NAMED.len() {
        bail!(Limit, "a verbosity has at most {} fields, not {}", Field::NAMED.len(), fields.len());
    }
    LAYOUTS[verbosity as usize].store(layout(fields).into_inner(), Ordering::Relaxed);
    Ok(())
}

pub fn verbosity() -> Verbosity {
    Verbosity::from_index(VERBOSITY.load(Ordering::Relaxed).into()).unwrap_or(Verbosity::Medium)
}

pub fn set_verbosity(verbosity: Verbosity) {
    VERBOSITY.store(verbosity as u8, Ordering::Relaxed);
}

pub fn set_color(color: bool) {
    COLOR.store(color, Ordering::Relaxed);
}

pub fn is_colored() -> bool {
    COLOR.load(Ordering::Relaxed)
}

/// The whole line, with its newline.
pub fn line(record: &Record<'_>, verbosity: Verbosity, colored: bool) -> String {
    let paint = |color: u8, text: &dyn Display| match colored {
        true => format!("\x1b[01;{color}m{text}\x1b[0m"),
        false => text.to_string(),
    };
    let file = || paint(BLUE, &record.file.rsplit('/').next().unwrap_or_default());
    let mut line = String::with_capacity(record.text.len() + 64);
    for field in fields_of(verbosity) {
        let content = match field {
            Field::Process => paint(BLUE, &process_name()),
            Field::Seconds => paint(CYAN, &time_of_day(false)),
            Field::Microseconds => paint(CYAN, &time_of_day(true)),
            Field::Severity => paint(color_of(record.severity), &record.severity),
            Field::File => file(),
            Field::FileLine => format!("{}:{}", file(), paint(YELLOW, &record.line)),
            Field::FileLineFunction => {
                format!("{}:{}:{}", file(), paint(YELLOW, &record.line), paint(BLUE, &record.function))
            }
        };
        let _ = write!(line, "[{content}]");
    }
    let gap = if line.is_empty() { "" } else { " " };
    line + gap + record.text + "\n"
}

/// The number of a terminal colour.
pub fn color_of(severity: Severity) -> u8 {
    match severity {
        Severity::Error | Severity::Critical | Severity::Fatal => RED,
        Severity::Warn | Severity::Alarm => YELLOW,
        Severity::Detail | Severity::Info | Severity::Important => GREEN,
        Severity::State => MAGENTA,
        Severity::Trace => CYAN,
        _ => BLUE,
    }
}

fn process_name() -> String {
    unsafe extern "C" {
        static program_invocation_short_name: *const c_char;
    }
    // SAFETY: the C library points this at a text before `main`.
    unsafe { CStr::from_ptr(program_invocation_short_name) }.to_string_lossy().into_owned()
}

pub fn local_time(seconds: libc::time_t) -> libc::tm {
    // SAFETY: a zeroed `tm` is valid, and both pointers are to locals.
    unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut parts);
        parts
    }
}

fn time_of_day(with_microseconds: bool) -> String {
    static FIRST_WRITER: OnceLock<Lineage> = OnceLock::new();
    static UTC_OFFSET: AtomicI64 = AtomicI64::new(0);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    // A forked child keeps its parent's offset: the C library's time zone lock may have been held at the fork.
    if !FIRST_WRITER.get_or_init(Lineage::current).is_inherited() {
        UTC_OFFSET.store(local_time(now.as_secs() as libc::time_t).tm_gmtoff, Ordering::Relaxed);
    }
    let seconds = (now.as_secs() as i64 + UTC_OFFSET.load(Ordering::Relaxed)).rem_euclid(86_400);
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if with_microseconds { format!("{clock}.{:06}", now.subsec_micros()) } else { clock }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: Record<'_> = Record { severity: Severity::Warn, file: "a/b.c", line: 7, function: "f", text: "hot" };

    #[test]
    fn prefixes_have_the_shapes_that_log_parsers_expect() {
        let shape = |verbosity| line(&RECORD, verbosity, false).replace(|letter: char| letter.is_ascii_digit(), "0");
        assert_eq!(shape(Verbosity::VeryLow), "hot\n");
        assert_eq!(shape(Verbosity::Low), "[WARN] hot\n");
        assert_eq!(shape(Verbosity::Medium), "[00:00:00][WARN] hot\n");
        assert!(shape(Verbosity::VeryHigh).ends_with("][00:00:00.000000][WARN][b.c:0:f] hot\n"));
        assert_eq!(line(&RECORD, Verbosity::Low, true), "[\x1b[01;33mWARN\x1b[0m] hot\n");
    }

    #[test]
    fn a_verbosity_can_be_defined() {
        define_verbosity(Verbosity::User2, &[Field::FileLine, Field::Severity]).unwrap();
        assert_eq!(line(&RECORD, Verbosity::User2, false), "[b.c:7][WARN] hot\n");
        assert!(define_verbosity(Verbosity::User2, &[Field::File; 8]).is_err());
    }
}

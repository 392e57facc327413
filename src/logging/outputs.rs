//! Where lines go: the console, a file, and the host's callback.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arc_swap::ArcSwapOption;

use super::format::{self, Verbosity};
use super::{Output, Record, Severity};
use crate::error::{Context, Result};
use crate::os::fork::Lineage;

pub struct Callback {
    pub write: Box<dyn Fn(&Record<'_>) + Send + Sync>,
    /// Otherwise the callback takes the console's place.
    pub keeps_console: bool,
}

static FILE: ArcSwapOption<File> = ArcSwapOption::const_empty();
static CALLBACK: ArcSwapOption<(Callback, Lineage)> = ArcSwapOption::const_empty();

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

pub fn write(record: &Record<'_>, verbosity: Verbosity) {
    let mut console = Output::Console.takes(record.severity);
    // What the callback itself logs does not come back to it.
    if let Some((callback, _)) = CALLBACK.load_full().as_deref().filter(|_| !IN_CALLBACK.get()) {
        console &= callback.keeps_console;
        if Output::Callback.takes(record.severity) {
            IN_CALLBACK.set(true);
            (callback.write)(record);
            IN_CALLBACK.set(false);
        }
    }
    if console {
        print(&format::line(record, verbosity, format::is_colored()));
    }
    if Output::File.takes(record.severity)
        && let Some(mut file) = FILE.load().as_deref()
    {
        // There is nowhere to report that the log cannot be written.
        let _ = file.write_all(format::line(record, verbosity, false).as_bytes());
    }
}

/// Writes to standard output through the C library, which keeps the text whole and in order with the host's own.
pub fn print(text: &str) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the pointer and the length are those of `text`, and the C library locks the stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}

/// Appends to a file from now on, and returns its path. A `dated` path gets FairLogger's `_<date>_<time>.log`.
pub fn open_file(path: &str, dated: bool, threshold: Severity) -> Result<String> {
    let mut path = path.to_owned();
    if dated {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let libc::tm { tm_year, tm_mon, tm_mday, tm_hour, tm_min, tm_sec, .. } =
            format::local_time(now.as_secs() as libc::time_t);
        path += &format!("_{}-{:02}-{tm_mday:02}_{tm_hour:02}_{tm_min:02}_{tm_sec:02}.log", tm_year + 1900, tm_mon + 1);
    }
    let file = File::options().create(true).append(true).open(&path).context(format_args!("open log file {path:?}"))?;
    FILE.store(Some(Arc::new(file)));
    Output::File.set_threshold(threshold);
    Ok(path)
}

/// Replaces the callback, and waits until other threads have left the old one.
pub fn set_callback(callback: Option<Callback>, threshold: Severity) {
    Output::Callback.set_threshold(if callback.is_some() { threshold } else { Severity::Nolog });
    let Some(old) = CALLBACK.swap(callback.map(|callback| Arc::new((callback, Lineage::current())))) else { return };
    while Arc::strong_count(&old) > 1 + usize::from(IN_CALLBACK.get()) && !old.1.is_inherited() {
        std::thread::sleep(Duration::from_micros(100));
    }
}

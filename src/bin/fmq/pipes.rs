//! Input, output and signals for an event loop that must not wait for whoever is at the other end.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fmq::error::{Context, Result};
use fmq::os::{self, Deadline, lock};
use rustix::event::{PollFd, PollFlags};
use serde::Serialize;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

const MOST_QUEUED: usize = 4 << 20;
/// A reader that has not taken half of that in this time is slow, and is not waited for until it has.
const PATIENCE: Duration = Duration::from_millis(500);

/// Reads lines. Bytes that are not UTF-8 are replaced.
pub struct Intake {
    source: File,
    unfinished: Vec<u8>,
    longest_line: usize,
    has_ended: bool,
}

impl Intake {
    pub fn new(source: OwnedFd, longest_line: usize) -> Result<Self> {
        rustix::io::ioctl_fionbio(&source, true).context("set up a pipe")?;
        Ok(Self { source: source.into(), unfinished: Vec::new(), longest_line, has_ended: false })
    }

    /// Reads until a line ends or nothing is left, and returns the whole lines.
    pub fn read(&mut self) -> Option<String> {
        let mut bytes = [0; 64 << 10];
        while !self.has_ended {
            let count = match self.source.read(&mut bytes) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return None,
                outcome => outcome.unwrap_or(0),
            };
            self.has_ended = count == 0;
            let end = bytes[..count].iter().rposition(|&byte| byte == b'\n').map_or(count, |at| at + 1);
            self.unfinished.extend(&bytes[..end]);
            if self.unfinished.ends_with(b"\n") || self.unfinished.len() >= self.longest_line {
                let lines = self.take_rest();
                self.unfinished.extend(&bytes[end..count]);
                return lines;
            }
        }
        self.take_rest()
    }

    /// What has come since the last line's end.
    pub fn take_rest(&mut self) -> Option<String> {
        let rest = std::mem::take(&mut self.unfinished);
        (!rest.is_empty()).then(|| String::from_utf8_lossy(&rest).into())
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.source, PollFlags::IN)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Output,
    Errors,
}

#[derive(Default)]
struct Queue {
    texts: VecDeque<(Stream, String)>,
    /// Also of the text that is being written.
    bytes: usize,
    dropped_lines: usize,
}

/// Writes from a thread of its own, in order. What nobody reads any more is discarded.
#[derive(Clone)]
pub struct Outlet(Arc<(Mutex<Queue>, Condvar)>);

impl Outlet {
    pub fn standard() -> Result<Self> {
        let [output, errors] = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
        Self::new(vec![output.context("use standard output")?, errors.context("use standard error")?])
    }

    /// `targets` go by [`Stream`]. They stay open for as long as the process lives.
    pub fn new(targets: Vec<OwnedFd>) -> Result<Self> {
        let outlet = Self(Arc::default());
        let (writer, targets) = (outlet.clone(), targets.into_iter().map(File::from).collect::<Vec<_>>());
        os::spawn("fmq-outlet", move || writer.write_for_ever(&targets)).map(|_| outlet)
    }

    fn write_for_ever(&self, targets: &[File]) {
        let (queue, changed) = &*self.0;
        loop {
            let next = changed.wait_while(lock(queue), |it| it.texts.is_empty());
            let Some((stream, text)) = next.unwrap_or_else(PoisonError::into_inner).texts.pop_front() else { continue };
            let (mut target, mut rest) = (&targets[stream as usize], text.as_bytes());
            while !rest.is_empty() {
                match target.write(rest) {
                    Ok(count @ 1..) => rest = &rest[count..],
                    // Whoever shares the descriptor may have made it non-blocking.
                    Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                        let _ = os::poll(&mut [PollFd::new(target, PollFlags::OUT)], Deadline::Never);
                    }
                    _ => break,
                }
            }
            lock(queue).bytes -= text.len();
            changed.notify_all();
        }
    }

    pub fn write(&self, stream: Stream, text: String) {
        const BATCH: usize = 64 << 10;
        let mut queue = lock(&self.0.0);
        queue.bytes += text.len();
        match queue.texts.back_mut() {
            Some((last, batch)) if *last == stream && batch.len() < BATCH => batch.push_str(&text),
            _ => queue.texts.push_back((stream, text)),
        }
        self.0.1.notify_all();
    }

    pub fn encode(value: &impl Serialize) -> String {
        // Only a path that is not UTF-8 fails, and those are refused earlier.
        serde_json::to_string(value).unwrap_or_default() + "\n"
    }

    pub fn send(&self, value: &impl Serialize) {
        self.write(Stream::Output, Self::encode(value));
    }

    /// Writes lines of a log, unless the reader is too slow.
    pub fn offer(&self, text: String, lines: usize) {
        let mut queue = lock(&self.0.0);
        if queue.bytes > MOST_QUEUED && queue.dropped_lines == 0 {
            queue = self.wait_for(queue, MOST_QUEUED / 2);
        }
        if queue.bytes > if queue.dropped_lines > 0 { MOST_QUEUED / 2 } else { MOST_QUEUED } {
            return queue.dropped_lines += lines;
        }
        drop(queue);
        self.write(Stream::Output, text);
    }

    /// News of the lines that were dropped, once there is room again or it is the last chance.
    pub fn take_gap(&self, is_last_chance: bool) -> Option<String> {
        let mut queue = lock(&self.0.0);
        let is_due = queue.dropped_lines > 0 && (is_last_chance || queue.bytes <= MOST_QUEUED / 2);
        let count = is_due.then(|| std::mem::take(&mut queue.dropped_lines))?;
        Some(format!("{count} lines of the devices are left out, since they came faster than they were read"))
    }

    /// Waits until all is written, or `should_give_up` says so.
    pub fn flush(&self, mut should_give_up: impl FnMut() -> bool) {
        while self.wait_for(lock(&self.0.0), 0).bytes > 0 && !should_give_up() {}
    }

    fn wait_for<'a>(&self, queue: MutexGuard<'a, Queue>, bytes: usize) -> MutexGuard<'a, Queue> {
        self.0.1.wait_timeout_while(queue, PATIENCE, |it| it.bytes > bytes).unwrap_or_else(PoisonError::into_inner).0
    }
}

pub struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    /// SIGHUP stays ignored under `nohup`.
    pub fn catch(signals: &[i32]) -> Result<Self> {
        let is_ignored = |signal| {
            // SAFETY: a zeroed action is valid, and this only reads the current one into it.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
            }
        };
        let wanted = signals.iter().filter(|&&signal| signal != libc::SIGHUP || !is_ignored(signal));
        let delivery =
            UnixStream::pair().and_then(|(read, write)| SignalDelivery::with_pipe(read, write, SignalOnly, wanted));
        delivery.map(Self).context("catch signals")
    }

    pub fn pending(&mut self) -> Vec<i32> {
        self.0.pending().collect()
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.get_read(), PollFlags::IN)
    }
}

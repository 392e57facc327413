//! What a channel has moved, and the rate lines made from that.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

/// One writer, any readers. A multipart message counts once.
#[derive(Default)]
pub struct Counter {
    messages: AtomicU64,
    bytes: AtomicU64,
}

impl Counter {
    /// Not an atomic addition, which would stall a streaming sender.
    #[inline(always)]
    pub(super) fn add(&self, messages: u64, bytes: usize) {
        self.messages.store(self.messages() + messages, Ordering::Relaxed);
        self.bytes.store(self.bytes().wrapping_add(bytes as u64), Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn messages(&self) -> u64 {
        self.messages.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub struct Counters {
    pub received: Counter,
    pub sent: Counter,
}

/// Turns a channel's counters into FairMQ's rate line.
pub struct RateMeter {
    taken: Instant,
    totals: [u64; 4],
}

impl RateMeter {
    pub fn start(Counters { received, sent }: &Counters) -> Self {
        Self { taken: Instant::now(), totals: [received.messages(), received.bytes(), sent.messages(), sent.bytes()] }
    }

    /// Rates since the last call, per second: `in: 19 (0.00076 MB) out: 0 (0 MB)`.
    pub fn line(&mut self, counters: &Counters) -> String {
        let before = std::mem::replace(self, Self::start(counters));
        let seconds = (self.taken - before.taken).as_secs_f64().max(1e-9);
        let [messages_in, mb_in, messages_out, mb_out] = [(0, 1.0), (1, 1e6), (2, 1.0), (3, 1e6)]
            .map(|(at, unit)| as_cpp_prints(self.totals[at].wrapping_sub(before.totals[at]) as f64 / unit / seconds));
        format!("in: {messages_in} ({mb_in} MB) out: {messages_out} ({mb_out} MB)")
    }
}

fn as_cpp_prints(value: f64) -> String {
    let mut text = [0u8; 32];
    // SAFETY: the buffer's length is passed, and `%g` takes one double.
    let length = unsafe { libc::snprintf(text.as_mut_ptr().cast(), text.len(), c"%g".as_ptr(), value) };
    // The host may have chosen a locale with a decimal comma.
    String::from_utf8_lossy(&text[..length as usize]).replace(',', ".")
}

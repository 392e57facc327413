//! Tells a host that has vanished from a process that is only slow, without a byte on the wire.
//!
//! A live host's kernel answers TCP's retransmissions and probes, whatever its process does. So a link is dead once
//! several of those in a row have gone unanswered, and nothing has been heard for the timeout. Neither ZMTP's
//! heartbeats nor `TCP_USER_TIMEOUT` would do: the first drop a stopped peer, and the second one whose window is shut.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::os;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// The last may still be on its way, and the one before it may just have been lost.
const UNANSWERED: u8 = 3;
/// From Linux 6.15 on. Before that, the pauses between retransmissions and window probes grow to the longest.
const TCP_RTO_MAX_MS: c_int = 44;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// How long the kernel is to pause between questions to a silent peer. It gives up by itself after 15 of them.
pub fn probe_interval(timeout: Duration) -> Duration {
    (timeout / 8).max(Duration::from_secs(1))
}

/// Calls `look` if the process's links are due for one, and says how long it is until the next.
pub fn when_due(look: impl FnOnce()) -> Duration {
    static DUE_NS: AtomicU64 = AtomicU64::new(0);
    let (now, due) = (os::monotonic_ns(), DUE_NS.load(Relaxed));
    if now < due {
        return Duration::from_nanos(due - now);
    }
    if DUE_NS.compare_exchange(due, now + LOOK_INTERVAL.as_nanos() as u64, Relaxed, Relaxed).is_ok() {
        look();
    }
    LOOK_INTERVAL
}

/// The watch over one TCP connection.
pub struct Liveness {
    timeout: Duration,
    last_look: Instant,
    /// The kernel's count goes on while a peer answers without taking the data, as one that is short of memory does.
    answered_retransmissions: u8,
}

impl Liveness {
    pub fn start(socket: BorrowedFd<'_>, timeout: Duration) -> Self {
        limit_pauses(socket, probe_interval(timeout));
        Self { timeout, last_look: Instant::now(), answered_retransmissions: 0 }
    }

    /// Call it before closing: the kernel delivers a closed socket's bytes only until its pauses reach their limit.
    pub fn stop(self, socket: BorrowedFd<'_>) {
        limit_pauses(socket, LONGEST_PAUSE);
    }

    pub fn is_dead(&mut self, socket: BorrowedFd<'_>) -> bool {
        // SAFETY: it is all integers.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        let (value, mut size) = ((&raw mut info).cast(), size_of_val(&info) as libc::socklen_t);
        // SAFETY: the value has the size given. A failure leaves the zeroes, which mean a live peer.
        unsafe { libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, value, &mut size) };
        let silence = Duration::from_millis(info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv).into());
        self.judge(Instant::now(), silence, info.tcpi_retransmits, info.tcpi_probes)
    }

    fn judge(&mut self, now: Instant, silence: Duration, retransmissions: u8, unanswered_probes: u8) -> bool {
        let since_last_look = now - std::mem::replace(&mut self.last_look, now);
        if silence <= since_last_look {
            self.answered_retransmissions = retransmissions;
        }
        let unanswered = unanswered_probes.max(retransmissions.saturating_sub(self.answered_retransmissions));
        silence >= self.timeout && unanswered >= UNANSWERED
    }
}

fn limit_pauses(socket: BorrowedFd<'_>, longest: Duration) {
    let milliseconds = longest.as_millis() as c_int;
    let (value, size) = ((&raw const milliseconds).cast(), size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the value has the size given. An older kernel refuses the option, and is only slower to ask.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, TCP_RTO_MAX_MS, value, size) };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which a peer is taken for dead, on a kernel whose pauses double up to the longest.
    fn verdict(is_window_shut: bool, answers: impl Fn(u64) -> bool) -> Option<u64> {
        let start = Instant::now();
        let mut watch = Liveness { timeout: Duration::from_secs(10), last_look: start, answered_retransmissions: 0 };
        let (mut pause_ms, mut asked_ms, mut heard_ms, mut retransmissions, mut probes) = (200, 0, 0, 0, 0);
        (1..3600).find(|second| {
            while asked_ms + pause_ms <= second * 1000 {
                asked_ms += pause_ms;
                pause_ms = (pause_ms * 2).min(LONGEST_PAUSE.as_millis() as u64);
                *(if is_window_shut { &mut probes } else { &mut retransmissions }) += 1;
                if answers(asked_ms / 1000) {
                    (heard_ms, probes) = (asked_ms, 0);
                }
            }
            let silence = Duration::from_millis(second * 1000 - heard_ms);
            watch.judge(start + Duration::from_secs(*second), silence, retransmissions, probes)
        })
    }

    #[test]
    fn a_peer_that_answers_lives_however_long_the_pauses_grow() {
        for is_window_shut in [false, true] {
            assert_eq!(verdict(is_window_shut, |_| true), None);
            assert_eq!(verdict(is_window_shut, |second| second >= 5), None);
            assert_eq!(verdict(is_window_shut, |second| !(1000..1120).contains(&second)), None);
        }
    }

    #[test]
    fn a_silent_peer_is_dead_after_the_timeout_or_three_pauses() {
        assert_eq!(verdict(false, |_| false), Some(10));
        assert_eq!(verdict(true, |_| false), Some(10));
        assert!(verdict(true, |second| second < 1000).is_some_and(|second| second <= 1360));
    }
}

//! SIGINT and SIGTERM. The handlers are in place only while a [`Signals`] exists, and then the host's come back.

use std::ffi::c_int;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, OnceLock};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd};

use crate::error::{Context, Result};
use crate::os::{self, Deadline, Latch, lock};

const CAUGHT: [c_int; 2] = [libc::SIGINT, libc::SIGTERM];

/// How many `Signals` exist, and the handlers that the first of them replaced.
static INSTALLED: Mutex<(usize, Vec<libc::sigaction>)> = Mutex::new((0, Vec::new()));
/// Readable once a signal has come. It is never closed, since a handler may be about to write to it.
static DOORBELL: OnceLock<OwnedFd> = OnceLock::new();
static RECEIVED: AtomicI32 = AtomicI32::new(0);
static CATCHING_PROCESS: AtomicI32 = AtomicI32::new(0);

/// Each one that exists hears of a signal.
pub struct Signals(&'static OwnedFd);

impl Signals {
    pub fn catch() -> Result<Self> {
        let fresh = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).context("create an eventfd")?;
        let doorbell = DOORBELL.get_or_init(|| fresh);
        let (count, replaced) = &mut *lock(&INSTALLED);
        if *count == 0 {
            let _ = rustix::io::read(doorbell, &mut [0u8; 8]);
            RECEIVED.store(0, Ordering::SeqCst);
            CATCHING_PROCESS.store(std::process::id() as i32, Ordering::SeqCst);
            // SAFETY: a zeroed action is valid.
            let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
            (action.sa_sigaction, action.sa_flags) = (on_signal as *const () as usize, libc::SA_RESTART);
            *replaced = CAUGHT.map(|signal| install(signal, &action)).into();
        }
        *count += 1;
        Ok(Self(doorbell))
    }

    pub fn received(&self) -> Option<c_int> {
        Some(RECEIVED.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
    }

    /// Readable once a signal has come.
    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0, PollFlags::IN)
    }

    /// Sleeps until a signal has come, and returns it, or until `dismissed` is raised.
    pub fn wait(&self, dismissed: &Latch) -> Option<c_int> {
        while !dismissed.is_raised() {
            match self.received() {
                None => os::poll(&mut [self.poll_fd(), dismissed.poll_fd()], Deadline::Never).ok()?,
                signal => return signal,
            }
        }
        None
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let (count, replaced) = &mut *lock(&INSTALLED);
        *count -= 1;
        if *count == 0 {
            CAUGHT.iter().zip(replaced).for_each(|(&signal, action)| _ = install(signal, action));
        }
    }
}

fn install(signal: c_int, action: &libc::sigaction) -> libc::sigaction {
    let mut previous = *action;
    // SAFETY: both pointers are valid, and the handler is the host's own or `on_signal`.
    unsafe { libc::sigaction(signal, action, &mut previous) };
    previous
}

extern "C" fn on_signal(signal: c_int) {
    let is_forked_child = std::process::id() as i32 != CATCHING_PROCESS.load(Ordering::SeqCst);
    if is_forked_child || (RECEIVED.swap(signal, Ordering::SeqCst) != 0 && signal == libc::SIGINT) {
        // SAFETY: all of these may be called in a handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            let mut unblocked = std::mem::zeroed();
            libc::sigaddset(&mut unblocked, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &unblocked, std::ptr::null_mut());
            libc::raise(signal);
            // The first process of a container survives that.
            libc::_exit(128 + signal);
        }
    }
    if let Some(doorbell) = DOORBELL.get() {
        // A plain system call, which leaves `errno` alone.
        let _ = rustix::io::write(doorbell, &1u64.to_ne_bytes());
    }
}

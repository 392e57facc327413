//! Thin helpers over Linux.

pub mod barrier;
mod beacon;
pub mod byte_lock;
mod exclusive;
pub mod fork;
pub mod futex;
mod latch;
mod spinner;
mod time;
mod timer;
pub mod user_folder;
mod wait_check;

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

pub use beacon::Beacon;
pub use exclusive::{Exclusive, own_latch};
pub use latch::Latch;
pub use spinner::Spinner;
pub use time::{Deadline, monotonic_ns, poll, sleep, wall_clock_ns};
pub use timer::Timer;
pub use wait_check::{WaitCheck, set_wait_check};

use crate::error::{Context, Result};

/// Locks a mutex. A panic is reported where it crosses the C ABI, so poison adds nothing.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread that takes none of the host's asynchronous signals.
pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    // SAFETY: a zeroed signal set is valid, and the mask of this thread is restored below.
    let previous = unsafe {
        let (mut blocked, mut previous) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut previous);
        previous
    };
    // The host's callbacks run on these threads, and expect the stack of a C thread.
    let started = thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn(work);
    // SAFETY: `previous` was filled in above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut()) };
    started.context(format_args!("start thread {name}"))
}

/// Waits for a thread to end, unless the caller is that thread, as in a callback that frees its own source.
pub fn join<T>(thread: JoinHandle<T>) {
    if thread.thread().id() != thread::current().id() {
        // The panic hook has already printed a panic.
        drop(thread.join());
    }
}

/// Goes before [`join`], to let the caller's wait check interrupt a long wait. With no check, it returns at once.
pub fn wait_for_end<T>(thread: &JoinHandle<T>) -> Result<()> {
    while wait_check::is_set() && !thread.is_finished() && thread.thread().id() != thread::current().id() {
        sleep(Deadline::after_ms(1))?;
    }
    Ok(())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Enlarges the process's table of descriptors at once. With several threads, each doubling of it takes milliseconds.
pub fn make_room_for_descriptors(count: usize) {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    let highest = (count as u64).min(limit.saturating_sub(1)).try_into().unwrap_or(i32::MAX);
    // A failure only costs that time.
    let _ = Latch::new().map(|any| rustix::io::fcntl_dupfd_cloexec(any.poll_fd(), highest));
}

/// A number from the kernel, so that it differs between a parent and its forked child.
pub fn random() -> u64 {
    let mut value = 0u64;
    // SAFETY: writes at most the eight bytes of `value`.
    unsafe { libc::getrandom((&raw mut value).cast(), size_of::<u64>(), 0) };
    value
}

/// Who is at the other end of a unix socket. The pid is 0 for another pid namespace, which rustix cannot hold.
pub fn peer_credentials(socket: BorrowedFd<'_>) -> std::io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (value, mut size) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the value has the size given.
    match unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut size) } {
        0 => Ok(peer),
        _ => Err(std::io::Error::last_os_error()),
    }
}

/// Starts to move a cache line to this core. Any address is allowed.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Like [`prefetch`], for a line that is about to be written.
#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

//! What libzmq calls in place of the C library's functions of the same names: see `libzmq.h`.
//!
//! Each keeps the contract of the function that it stands for.

use std::ffi::{c_int, c_void};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{FromRawFd, OwnedFd};
use std::time::Duration;

use libc::{EPOLL_CTL_DEL, EPOLLERR, EPOLLHUP, EPOLLIN, EPOLLOUT, epoll_event};
use rustix::io::Errno;

use super::network::{self, Network};
use super::redirect::Placeholder;
use super::spin::spin_then_sleep;
use super::{liveness, pool, rounds};
use crate::os::{self, fork::Private};

/// A listener without descriptors stays readable, and would take a whole core.
const ACCEPT_PAUSE: Duration = Duration::from_millis(1);

fn fail(code: c_int) -> c_int {
    // SAFETY: the location is this thread's `errno`.
    unsafe { libc::__errno_location().write(code) };
    -1
}

fn errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO)
}

#[unsafe(no_mangle)]
extern "C" fn libzmq_malloc(size: usize) -> *mut c_void {
    pool::allocate(size).cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_realloc(old: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: all of libzmq's blocks come from the pool.
    if old.is_null() { pool::allocate(size) } else { unsafe { pool::reallocate(old.cast(), size) } }.cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_free(memory: *mut c_void) {
    if !memory.is_null() {
        // SAFETY: all of libzmq's blocks come from the pool.
        unsafe { pool::free(memory.cast()) };
    }
}

/// The host's sequence of `rand` must not depend on when a link reconnects.
#[unsafe(no_mangle)]
extern "C" fn libzmq_rand() -> c_int {
    os::random() as c_int & libc::RAND_MAX
}

/// Registers the descriptor that `open` returns, which a forked child will not keep.
fn register(open: impl FnOnce() -> c_int) -> Result<c_int, c_int> {
    let opened = Private::open(|| match open() {
        -1 => Err(errno()),
        // SAFETY: the descriptor is new, and libzmq closes it only through `libzmq_close`.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    });
    network::with(|network| network.opened(opened))
}

#[unsafe(no_mangle)]
extern "C" fn libzmq_socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
    // Not blocking, so that `accept4` cannot hold up a fork.
    // SAFETY: takes no pointers.
    register(|| unsafe { libc::socket(domain, kind | libc::SOCK_NONBLOCK, protocol) }).unwrap_or_else(fail)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_connect(descriptor: c_int, address: *const libc::sockaddr, size: libc::socklen_t) -> c_int {
    // SAFETY: the address is valid, and its family tells its type.
    let ip = unsafe {
        (c_int::from((*address).sa_family) == libc::AF_INET)
            .then(|| Ipv4Addr::from(u32::from_be((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr)))
    };
    match ip.filter(Placeholder::includes).map(|ip| network::with(|network| network.dial(descriptor, ip))) {
        Some(Ok(())) => 0,
        Some(Err(cause)) => fail(cause.raw_os_error()),
        // SAFETY: the caller's arguments are passed on.
        None => unsafe { libc::connect(descriptor, address, size) },
    }
}

/// libzmq would abort when it tunes TCP on a placeholder's socket that has become an ipc:// one.
#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_setsockopt(
    descriptor: c_int,
    level: c_int,
    option: c_int,
    value: *const c_void,
    size: libc::socklen_t,
) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    match unsafe { libc::setsockopt(descriptor, level, option, value, size) } {
        -1 if level == libc::IPPROTO_TCP && errno() == libc::EOPNOTSUPP => 0,
        outcome => outcome,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_accept4(
    listener: c_int,
    address: *mut libc::sockaddr,
    length: *mut libc::socklen_t,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    register(|| unsafe { libc::accept4(listener, address, length, flags) }).unwrap_or_else(|code| {
        if code != libc::EAGAIN {
            std::thread::sleep(ACCEPT_PAUSE);
        }
        // libzmq aborts on most other codes, and for ipc:// even on `EMFILE`.
        fail(libc::EAGAIN)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_close(descriptor: c_int) -> c_int {
    // SAFETY: libzmq owns each descriptor that was not registered.
    if network::with(|network| network.close(descriptor)) { 0 } else { unsafe { libc::close(descriptor) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_recv(descriptor: c_int, buffer: *mut c_void, size: usize, flags: c_int) -> isize {
    let Some(size) = network::with(|network| network.screen(descriptor, size)) else {
        return fail(libc::EAGAIN) as isize;
    };
    // SAFETY: the caller's arguments are passed on, with a size that is no larger.
    let outcome = usize::try_from(unsafe { libc::recv(descriptor, buffer, size, flags) }).map_err(|_| errno());
    match network::with(|network| network.received(descriptor, outcome.map_err(Errno::from_raw_os_error))) {
        Ok(count) => count as isize,
        Err(cause) => fail(cause.raw_os_error()) as isize,
    }
}

/// If the peer hangs up while the receive queue is full, libzmq drops what the kernel still holds (its bug 4660). It
/// must learn of the end from `recv` alone. So a link that waits for nothing leaves the epoll set, and
/// [`libzmq_epoll_wait`] hides the hang-up of one that does wait.
#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_epoll_ctl(
    epoll: c_int,
    operation: c_int,
    descriptor: c_int,
    event: *mut epoll_event,
) -> c_int {
    // SAFETY: only a removal may come without an event.
    let wish = if operation == EPOLL_CTL_DEL { epoll_event { events: 0, u64: 0 } } else { unsafe { *event } };
    match network::with(|network| network.link(descriptor).map(|link| link.watch(epoll, wish))) {
        Some(Ok(())) => 0,
        Some(Err(cause)) => fail(cause.raw_os_error().unwrap_or(libc::EIO)),
        // SAFETY: the caller's arguments are passed on.
        None => unsafe { libc::epoll_ctl(epoll, operation, descriptor, event) },
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn libzmq_epoll_wait(epoll: c_int, events: *mut epoll_event, room: c_int, timeout: c_int) -> c_int {
    network::count_new_peers();
    // These threads also look after the pool and the links. Their timeout of -1 means none.
    let next_look = liveness::when_due(|| {
        pool::sweep();
        network::with(Network::end_dead_links);
    });
    let timeout = (timeout as u32).min(next_look.as_millis() as u32 + 1) as c_int;
    // SAFETY: the caller's arguments are passed on.
    let wait = |timeout| unsafe { libc::epoll_wait(epoll, events, room, timeout) };
    let count = rounds::between_rounds(|| spin_then_sleep(timeout, wait));
    // SAFETY: the call filled that many.
    for event in unsafe { std::slice::from_raw_parts_mut(events, count.max(0) as usize) } {
        if event.events & (EPOLLIN | EPOLLOUT) as u32 != 0 {
            event.events &= !(EPOLLERR | EPOLLHUP) as u32;
        }
    }
    count
}

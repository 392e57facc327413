//! Named points between the steps of each change to shared state, where a test can stop a process and kill it.
//!
//! They exist only with `--cfg crash_points`. `ctest/crashes` finds their names in the source, and fails
//! if it cannot reach one.

/// Stops the process here, if the environment has `FMQ_STOP_AT=<name>`.
macro_rules! crash_point {
    ($name:literal) => {
        #[cfg(crash_points)]
        $crate::transport::shmem::crash::reach($name);
    };
}

pub(super) use crash_point;

#[cfg(crash_points)]
pub fn reach(name: &str) {
    if std::env::var_os("FMQ_STOP_AT").is_some_and(|wanted| wanted == name) {
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(libc::SIGSTOP) };
    }
}

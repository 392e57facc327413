//! `fmq._fmq`: the functions of `fmq.h` as Python objects. The package in `../fmq` gives them their public form.
//!
//! Three rules keep it sound. The GIL guards the state of each object. No handle is freed while a call that has released
//! the GIL uses it. And the library's own threads never wait for the GIL with a lock held: see `inbox`.

#![expect(clippy::undocumented_unsafe_blocks, reason = "plain calls of fmq.h rely on the rules above and the header's")]

#[cfg(feature = "bundled")]
extern crate fmq as _;
#[cfg(feature = "bundled")]
std::arch::global_asm!(include_str!(concat!(env!("OUT_DIR"), "/hidden.s")));

mod sys;

mod ffi;
mod process;
mod wait;

mod buffer;
mod callback;
mod inbox;
mod message;
mod stream;

mod config;
mod device;
mod transport;

mod outgoing;

mod channel;
mod limiter;
mod log;
mod poller;
mod recording;
mod region;
mod session;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _fmq {
    #[pymodule_export]
    use crate::{
        channel::Channel,
        config::{Config, option_names},
        device::Device,
        inbox::Inbox,
        limiter::RateLimiter,
        log::{is_logged, log, log_to},
        message::Message,
        poller::Poller,
        process::{begin_exit, begin_process, version},
        recording::Recording,
        region::Region,
        session::{free_memory, region_size, remove_session, reset_session, session_id},
        stream::stream_id,
        transport::Transport,
    };
}

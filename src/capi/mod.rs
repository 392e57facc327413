//! The C ABI. It translates types, errors and callbacks, and holds no logic.
//!
//! `include/fmq.h` is generated from this folder, and the documentation comments here are its text.

#![expect(non_camel_case_types, reason = "these are the C names")]
#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each relies on the rules for pointers at the top of the header"
)]

mod batch;
mod builtin;
mod channel;
mod config;
mod control;
#[expect(dead_code, reason = "its constants are for C")]
mod device;
mod ffi;
mod handles;
#[expect(dead_code, reason = "its constants are for C")]
mod log;
#[expect(dead_code, reason = "its constants are for C")]
mod machine;
mod message;
mod network;
#[expect(dead_code, reason = "its constants are for C")]
mod options;
mod poller;
mod program;
mod property;
mod recording;
mod region;
mod result;
mod session;
mod stream;
mod thread;
mod transport;

//! The C ABI. It translates types, errors and callbacks, and holds no logic.
//!
//! `include/fmq.h` is generated from this folder, and the documentation comments here are its text.

#![expect(non_camel_case_types, reason = "these are the C names")]
#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each relies on the rules for pointers at the top of the header"
)]

mod channel;
mod config;
mod ffi;
mod message;
mod poller;
mod region;
mod result;
mod transport;

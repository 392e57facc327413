//! FairMQ's messaging, on crash-safe shared memory and on ZeroMQ.
//!
//! The product is the C ABI in [`capi`]. No module imports from a group below its own; `docs/architecture.md` has the map.

pub mod error;
pub mod logging;
pub mod os;
pub mod subscribers;
pub mod text;

pub mod message;
pub mod region;

pub mod transport;

pub mod directory;

pub mod stream;

pub mod channel;

pub mod config;

pub mod device;

pub mod builtin;

pub mod capi;

//! Remote control: each device that runs as a program serves a unix socket, in the folder of its [`Run`].
//!
//! To watch or steer a run, list [`Run::devices`] and open a [`Client`] to each. To supervise one:
//!
//! 1. Listen as [`Role::Supervisor`], and start each device with `--id`, and with [`Run::environment`]. Give it a process
//!    group of its own, since a signal ends a device at once.
//! 2. Each device connects, whatever its `--control`, and waits in `IDLE`. Take its client from [`Listener::accept`].
//!    The first [`Notice`] is its [`Hello`], and every state that it enters follows. Never close that connection early.
//! 3. Send [`Request::Ending`], and then [`Request::Reach`] for `BOUND`, `READY` and `RUNNING`. Before the last, ask for
//!    [`Request::Report`] until all links have their peers. If a plugin has control, `Reach` is refused with
//!    [`Answer::Controlled`], and the device goes its own way.
//! 4. A device whose run ends by itself delivers its queues and exits. So does one that is sent [`Request::Finish`], once
//!    its upstream peers have gone and it has processed all that they sent. To end a run, send that to all at once.
//!
//! If the connection closes, the device finishes by itself, within the limits of [`Ending`].

mod client;
mod endpoints;
mod finish;
mod protocol;
mod report;
mod run;
mod server;
mod wire;

pub use client::Client;
pub use protocol::*;
pub use run::{Entry, Listener, RESUMED_VARIABLE, Role, Run};
pub(super) use server::{SUBSCRIBER, Server};
pub use wire::Wire;

//! A channel's place in a distribution tree: it knows several parents, and keeps one that is healthy.
//!
//! A parent is known by the address at which it publishes. Beside that lies its *service*, a zeromq router that tells
//! its level, serves its history, and takes messages for the root. `docs/trees.md` is the manual.

mod branch;
mod candidates;
mod exchange;
mod line;
mod lookout;
mod patience;
pub mod protocol;
mod submitter;
mod trunk;
mod uplink;

use std::time::Duration;

pub use branch::{Branch, Turn};
pub use candidates::service_of;
pub use submitter::Submitter;
pub use uplink::Uplink;

use crate::text::named_enum;

named_enum! {
    /// Which of its addresses a channel takes for its one parent.
    pub enum Choice as "choice of parent" {
        First = "first",
        Any = "any",
    }
}

/// For what is about to happen with no wake-up.
const SOON: Duration = Duration::from_millis(10);

pub const NO_BIND: &str = "a channel with a parent cannot bind; use method=connect, with the addresses of relays";

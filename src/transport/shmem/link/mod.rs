//! Ports, and the links between them.
//!
//! Two ports meet at an address, and are then linked in shared memory alone. A link lasts while either end is open.

mod bell;
mod greeting;
mod meeting;
mod roster;
mod service;
mod table;
mod tidy;

pub use bell::Bell;
pub use greeting::{Greeting, Hello, Progress};
pub use roster::Roster;
pub use service::Service;
pub use table::{Endpoint, LinkChunks, PortId};

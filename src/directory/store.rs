//! What the directory needs from a folder or from etcd. Records are opaque bytes here.
//!
//! An error of kind `Config` says that the store refuses this process. Any other may pass.

use std::sync::Arc;

use crate::error::Result;
use crate::os::{Deadline, Latch};
use crate::transport::Name;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Name(&'a Name),
    /// A store may give more.
    Prefix(&'a str),
    /// Every listing, and no holder.
    Listings,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Listing,
    LiveHolder,
    DeadHolder,
}

pub struct Record {
    pub kind: Kind,
    /// Its file or key, for an error.
    pub place: String,
    pub bytes: Vec<u8>,
}

pub enum Claim {
    Won,
    /// By the live holder with this record.
    Taken(Vec<u8>),
    /// The holder with this record may be dead. A later claim tells.
    Doubtful(Vec<u8>),
}

/// The names that may have changed.
pub enum Changes {
    Names(Vec<String>),
    All,
}

pub trait Store: Send {
    fn read(&mut self, scope: Scope<'_>) -> Result<Vec<Record>>;
    fn put_listings(&mut self, listings: &[(Name, Vec<u8>)]) -> Result<()>;
    /// The listing, and the holder if that is dead.
    fn remove(&mut self, name: &Name) -> Result<()>;

    /// Makes this process the name's holder, until it dies or releases it. It is repeated when the name changes.
    ///
    /// `dead` is the record of a holder that the caller knows to be dead.
    fn claim(&mut self, name: &Name, record: &[u8], dead: Option<&[u8]>) -> Result<Claim>;
    /// Ends a claim, whether or not it was won.
    fn release(&mut self, name: &Name) -> Result<()>;

    /// Keeps the claims alive until there are changes, `wake` is raised or the deadline passes. It may return early.
    fn wait(&mut self, wake: &Arc<Latch>, deadline: Deadline) -> Result<Changes>;
}

//! The way up from a relay of a distribution tree.

use crate::error::Result;
use crate::message::Message;

/// What a subscriber that has a parent offers to the relay that owns it. A receipt that waits counts as input.
pub trait Upward {
    /// How far below the root it is, or 0 if it has no way up.
    fn level(&self) -> u8;
    /// The streams that its parent has last told of.
    fn streams(&self) -> Vec<u64>;
    /// Gives a producer's submission to the parent, if there is one now. The producer tries again.
    fn pass(&mut self, frame: &[u8]) -> Result<()>;
    /// The next of the root's receipts.
    fn take_receipt(&mut self) -> Option<Message>;
}

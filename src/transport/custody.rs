//! Handing messages over with no moment at which only the memory of one process has them.

use std::collections::VecDeque;

use crate::error::Result;
use crate::message::Message;

/// What a transport whose queues outlive a process offers to a device that passes messages on to a safe place.
pub trait Custody {
    /// From now on, a received message is a copy, and the original stays in its sender's queue until it is released.
    ///
    /// If the receiver goes, its successor gets it again, with the same position. So does this one after another call.
    fn hold(&mut self);
    /// Stands for all the messages that have been received so far.
    fn mark(&self) -> u64;
    /// Takes the messages up to a mark out of their senders' queues.
    fn release(&mut self, mark: u64) -> Result<()>;
    /// At a sender: copies of the parts in the queues that have no receiver, oldest first.
    fn copy_unclaimed(&mut self) -> Result<VecDeque<Message>>;
    /// At a sender that has the originals: empties the queues that have no receiver, which counts as no loss.
    fn recall(&mut self) -> Result<()>;
}

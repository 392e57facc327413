//! Closing a swap: waiting for it to drain, and keeping what is left for the next start.

use std::thread::JoinHandle;

use super::drainer::Drainer;
use super::shelf::{self, Shelf};
use super::staging::Staging;
use super::state::{Phase, Shared};
use super::{Swap, spiller};
use crate::error::Result;
use crate::logging::log;
use crate::message::Message;
use crate::os::lock;
use crate::stream::journal::{Limits, Writer};
use crate::transport::{Backlog, Custody, Socket};

impl Swap {
    pub(super) fn closing_backlog(&mut self) -> Backlog {
        let is_in_a_hurry = self.shared.transport.hurry().is_raised();
        let mut state = lock(&self.shared.state);
        if is_in_a_hurry {
            state.phase = Phase::Hurrying;
        }
        let has_swapped = state.backlog() > 0;
        drop(state);
        if has_swapped && !is_in_a_hurry {
            // The peer may be closing too, and wait for this end to read.
            let mut part = Message::default();
            while self.receives && self.with_socket(|socket| socket.try_receive(&mut part)).unwrap_or(false) {
                self.discarded += 1;
            }
            return Backlog::Swapped;
        }
        match self.with_socket(|socket| socket.backlog()) {
            Backlog::Unclaimed => Backlog::Swapped,
            backlog => backlog,
        }
    }
}

impl Drop for Swap {
    fn drop(&mut self) {
        let shared = &*self.shared;
        lock(&shared.state).phase = Phase::Ending;
        shared.for_spiller.notify_one();
        shared.for_drainer.notify_one();
        let (writer, drainer) = (outcome_of(self.spiller.take()), outcome_of(self.drainer.take()));
        let outlet = self.outlet.take().or_else(|| lock(&shared.outlet).take());
        if let (Some(writer), Some(drainer), Some(mut outlet)) = (writer, drainer, outlet)
            && let Err(cause) = leave(shared, writer, drainer, &mut *outlet.socket)
        {
            log!(Error, "{}: {cause}", shared.label);
        }
        if self.discarded > 0 {
            log!(
                Error,
                "{}: closing drops {} parts that had arrived and were not received",
                shared.label,
                self.discarded
            );
        }
        shared.transport.relief().leave();
    }
}

fn outcome_of<T>(thread: Option<JoinHandle<T>>) -> Option<T> {
    thread?.join().ok()
}

/// Puts all that is in memory on the disk, or deletes the swap if nothing is left.
fn leave(shared: &Shared, mut writer: Writer, mut drainer: Drainer, socket: &mut dyn Socket) -> Result<()> {
    let mut waiting = std::mem::take(&mut lock(&shared.state).waiting);
    let kept = store(&mut waiting, &mut writer);

    let recalled = socket.custody().map_or(Ok(0), |custody| recall(shared, custody));
    let mut left = *recalled.as_ref().unwrap_or(&0);

    let has_delivered_all = socket.backlog() == Backlog::None;
    let returned = drainer.returned.iter_mut().map(|(shelf, writer)| (shelf, writer.next_index()));
    for (shelf, end) in returned.chain([(&mut drainer.main, writer.next_index())]) {
        shelf.check_receipts(shared, end);
        if has_delivered_all {
            shelf.note_done(shelf.handed());
        }
        left += end - shelf.done;
    }
    drainer.delete_returned()?;
    let deleted = if left == 0 {
        drainer.main.delete(writer)
    } else {
        let Shared { label, folder, .. } = shared;
        log!(Warn, "{label}: {left} messages stay in {}, for the next start in this session", folder.display());
        writer.delete_below(drainer.main.done)
    };
    kept.and(recalled).and(deleted)
}

/// Going past `swapSize` is better than a loss.
fn store(messages: &mut Staging, writer: &mut Writer) -> Result<()> {
    let outcome = spiller::spill(messages, writer, u64::MAX, u64::MAX);
    outcome.map_err(|cause| cause.at(format_args!("closing drops {} messages", messages.amount().messages)))
}

/// Stores what is queued for a receiver that has gone, ahead of all in the swap. Returns how many messages that is.
fn recall(shared: &Shared, custody: &mut dyn Custody) -> Result<u64> {
    let mut messages = Staging::default();
    custody.copy_unclaimed()?.make_contiguous().split_inclusive_mut(|it| !it.more).for_each(|it| messages.push(it));
    if messages.is_empty() {
        return Ok(0);
    }
    let (mut shelf, mut writer) = Shelf::open(&shelf::returned_folders(&shared.folder)?.1, Limits::default())?;
    if let Err(cause) = store(&mut messages, &mut writer) {
        return shelf.delete(writer).and(Err(cause));
    }
    custody.recall()?;
    Ok(writer.next_index())
}

//! The thread that brings messages back from the swap to the transport, with no call from the user.
//!
//! No transport signals room in bytes or a receipt, so it looks again at growing intervals while it has work.

use std::collections::VecDeque;
use std::time::Duration;

use super::outlet::{self, Outlet, Stall};
use super::shelf::{self, Shelf};
use super::state::{self, Phase, Shared};
use crate::error::Result;
use crate::logging::log;
use crate::os::lock;
use crate::stream::journal::{Limits, Writer};
use crate::transport::Events;

const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(10);

pub struct Drainer {
    /// What earlier starts took back from their transports. It goes first.
    pub returned: VecDeque<(Shelf, Writer)>,
    pub main: Shelf,
    receives: bool,
}

impl Drainer {
    pub fn new(shared: &Shared, main: Shelf, receives: bool) -> Result<Self> {
        let folders = shelf::returned_folders(&shared.folder)?.0;
        let returned = folders.iter().map(|path| Shelf::open(path, Limits::default())).collect::<Result<_>>()?;
        let drainer = Self { returned, main, receives };
        drainer.publish(shared);
        Ok(drainer)
    }

    /// Returns itself when the swap ends.
    pub fn run(mut self, shared: &Shared) -> Self {
        let mut nap = SHORTEST_NAP;
        loop {
            let has_moved = self.work(shared).unwrap_or_else(|cause| {
                if shared.throttle.allows("drain") {
                    log!(Error, "{}: the swap cannot drain, and keeps trying: {cause}", shared.label);
                }
                false
            });
            nap = if has_moved { SHORTEST_NAP } else { LONGEST_NAP.min(nap + nap / 2) };
            let state = lock(&shared.state);
            if state.phase == Phase::Ending {
                return self;
            }
            if !has_moved {
                let has_work = state.backlog() > 0 || state.done < state.written || !self.returned.is_empty();
                drop(state::wait(&shared.for_drainer, state, has_work.then_some(nap)));
            }
        }
    }

    /// Says whether the transport took anything.
    fn work(&mut self, shared: &Shared) -> Result<bool> {
        let (written, stall, is_wanted) = {
            let state = lock(&shared.state);
            (state.written, state.stall, state.phase == Phase::Open && state.backlog() > 0)
        };
        let outcome = if is_wanted { self.send_some(shared, written, stall.is_some()) } else { Ok(false) };
        self.main.check_receipts(shared, written);
        self.returned.iter_mut().for_each(|(shelf, writer)| shelf.check_receipts(shared, writer.next_index()));
        self.publish(shared);
        let tended = with_outlet(shared, self.receives, |outlet| {
            outlet.keep_promises(lock(&shared.state).backlog());
            // A socket lets go of the queue of a peer that has left only during a call.
            outlet.socket.ready(Events::OUTPUT)
        });
        self.delete_returned().and(tended).and(outcome)
    }

    fn send_some(&mut self, shared: &Shared, written: u64, was_stalled: bool) -> Result<bool> {
        let look = |outlet: &mut Outlet| Ok((was_stalled.then(|| outlet.remaining_stall()).flatten(), outlet.step()));
        let Some((stall, step)) = with_outlet(shared, self.receives, look)? else { return Ok(false) };
        if stall.is_some() {
            note_stall(shared, stall);
            return Ok(false);
        }
        let receives = self.receives;
        let returned = self.returned.iter_mut().map(|(shelf, writer)| (shelf, writer.next_index()));
        let Some((shelf, end)) = returned.chain([(&mut self.main, written)]).find(|(it, end)| it.handed() < *end)
        else {
            return Ok(with_outlet(shared, receives, |outlet| send_waiting(shared, outlet))? == Some(true));
        };
        // A copy has no position.
        if !shared.is_sequenced && with_outlet(shared, receives, |it| Ok(shelf.hand_over_runs(it, end)))? == Some(true)
        {
            note_stall(shared, None);
            return clear_the_way(shared, true).map(|()| true);
        }
        let before = shelf.handed();
        shelf.fill_hand(shared, end, step)?;
        with_outlet(shared, receives, |outlet| shelf.hand_over(outlet).map(|stall| note_stall(shared, stall)))?;
        let has_moved = shelf.handed() > before;
        clear_the_way(shared, has_moved).map(|()| has_moved)
    }

    fn publish(&self, shared: &Shared) {
        let mut state = lock(&shared.state);
        let is_news = self.main.done > state.done;
        (state.handed, state.done) = (self.main.handed(), self.main.done);
        state.returned = self.returned.iter().map(|(shelf, writer)| writer.next_index() - shelf.handed()).sum();
        if is_news {
            shared.for_spiller.notify_one();
            if state.done == state.written && state.backlog() == 0 && shared.throttle.allows("drained") {
                drop(state);
                log!(Info, "{}: the swap has drained", shared.label);
            }
        }
    }

    /// Those that have been delivered.
    pub fn delete_returned(&mut self) -> Result<()> {
        while self.returned.front().is_some_and(|(shelf, writer)| shelf.done == writer.next_index()) {
            self.returned.pop_front().map_or(Ok(()), |(mut shelf, writer)| shelf.delete(writer))?;
        }
        Ok(())
    }
}

/// It is `None` if the channel's thread has taken the outlet back.
fn with_outlet<T>(shared: &Shared, receives: bool, work: impl FnOnce(&mut Outlet) -> Result<T>) -> Result<Option<T>> {
    let mut outlet = lock(&shared.outlet);
    let Some(outlet) = &mut *outlet else { return Ok(None) };
    let outcome = work(outlet);
    // Using a ZeroMQ socket can use up the signal that the channel's thread waits for.
    if receives && !outlet.socket.is_cheap_to_poll() && !outlet.socket.ready(Events::INPUT)?.is_empty() {
        shared.news.raise();
    }
    outcome.map(Some)
}

fn send_waiting(shared: &Shared, outlet: &mut Outlet) -> Result<bool> {
    let mut state = lock(&shared.state);
    let before = state.waiting.amount().messages;
    if state.is_turn_of_waiting() {
        state.stall = state.waiting.pass_on(|parts| outlet.offer(parts))?;
        state.is_jammed = false;
        shared.tell_of_room(&mut state);
        if state.stall.is_some() {
            shared.for_spiller.notify_one();
        }
    }
    Ok(state.waiting.amount().messages < before)
}

/// If the swap is full, later messages cannot leave the segment for the disk, and would keep the next one out for ever.
fn clear_the_way(shared: &Shared, has_moved: bool) -> Result<()> {
    let mut state = lock(&shared.state);
    state.is_jammed = !has_moved && state.stall == Some(Stall::SegmentFull);
    if !state.is_jammed {
        return Ok(());
    }
    if state.wants_room {
        // A send that waits has one more.
        shared.news.raise();
    }
    state.waiting.messages().try_for_each(|parts| outlet::vacate(&shared.transport, parts))
}

fn note_stall(shared: &Shared, stall: Option<Stall>) {
    let mut state = lock(&shared.state);
    if std::mem::replace(&mut state.stall, stall) != stall {
        // With no peer, more may wait.
        shared.tell_of_room(&mut state);
        shared.for_spiller.notify_one();
    }
}

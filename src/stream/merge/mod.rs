//! Makes one stream of all the paths that bring it: the live peers, and a history.
//!
//! Each path keeps its order, and may leave messages out. A message is handed on when it is the next of its stream, and
//! held if it is early. A hole becomes a gap once every path has passed it, or has been waited for in vain.
//! Nothing here sleeps or knows a transport, so the tests drive it with a clock of their own.

mod holes;
mod lane;
mod order;
mod replay;
mod report;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use report::{Figures, Reporter};

use self::holes::Sweep;
use self::lane::Verdict;
use self::order::{Order, Path};
use self::replay::Replay;
use super::history::{History, Origin, Recall};
use crate::error::Result;
use crate::message::{Message, Payload, Position};

/// Of one channel.
pub const MAX_STREAMS: usize = 1 << 16;
/// After so many steps with nothing to hand on, the caller gets to look at its deadline.
const MOST_STEPS: usize = 4096;

/// The receiver's socket and surroundings.
pub trait Live {
    /// As `Socket::try_receive` on a sequenced socket.
    fn receive(&mut self, into: &mut Message) -> Result<bool>;
    /// In rising order. All that a peer has brought can be received before it is missing here.
    fn peers(&self) -> Vec<u32>;
    /// A clock that runs while the receiver waits.
    fn now(&mut self) -> Duration;
    fn allocate(&self, into: &mut Payload, size: usize) -> Result<()>;
    /// For a payload that is held: it must not take up memory that its sender needs.
    fn set_aside(&self, payload: &mut Payload);
    fn bring_back(&self, payload: &mut Payload);
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// Otherwise positions are only passed on.
    pub is_ordered: bool,
    /// Where streams start, if not with their first live message.
    pub origin: Option<Origin>,
    /// The only stream that `origin` is for.
    pub stream: Option<u64>,
    pub gap_timeout: Duration,
    pub most_held_bytes: usize,
    /// The most messages of one peer that wait unread.
    pub queue_length: u64,
    /// After this, the history of a silent stream is looked at for a tail that the live path has lost.
    pub first_probe: Duration,
    /// Whenever the live path falls silent, [`Merge::hear_of`] is called. A lone stream then needs no probe.
    pub is_told_ends: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            is_ordered: true,
            origin: None,
            stream: None,
            gap_timeout: Duration::ZERO,
            most_held_bytes: 64 << 20,
            queue_length: 2000,
            first_probe: Duration::from_millis(250),
            is_told_ends: false,
        }
    }
}

pub struct Merge {
    order: Order,
    replay: Option<Replay>,
    /// Nothing is held, half handed on or being replayed, so a live message that is due needs no more thought.
    is_calm: bool,
    /// The last part that was handed on ended a message from the history, whose next one is probably due too.
    is_recalling: bool,
    /// The last message that was handed on came from the history, or no live one has been due since.
    is_replaying: bool,
    /// Of the live message whose further parts are still in the socket.
    passing: Option<Position>,
    /// The further parts of a message that was held or replayed, the last one first.
    rest: Vec<Message>,
    /// The lane whose history has gone past a hole, and waits until that is settled.
    overtaken: Option<usize>,
    /// When holes were last looked at with the socket empty, and when at all.
    watched_at: Duration,
    noted_at: Duration,
    sweep: Option<Sweep>,
    pause: Option<Duration>,
}

enum Step {
    Deliver,
    Again,
    Nothing,
}

impl Merge {
    pub fn new(settings: Settings, history: Option<Box<dyn History>>, reporter: Reporter) -> Self {
        let mut order = Order::new(settings, reporter);
        Self {
            replay: history.map(|history| Replay::new(history, &mut order)),
            order,
            is_calm: false,
            is_recalling: false,
            is_replaying: false,
            passing: None,
            rest: Vec::new(),
            overtaken: None,
            watched_at: Duration::ZERO,
            noted_at: Duration::ZERO,
            sweep: None,
            pause: None,
        }
    }

    /// Receives the next part, if there is one now.
    #[inline(always)]
    pub fn receive(&mut self, live: &mut impl Live, into: &mut Message) -> Result<bool> {
        if self.is_calm {
            if !live.receive(into)? {
                if self.has_no_use_for_history() {
                    self.pause = None;
                    return Ok(false);
                }
            } else if let Step::Deliver = self.admit(live, into)? {
                return Ok(true);
            }
        } else if self.is_recalling && self.recall_due(live, into) {
            return Ok(true);
        }
        self.receive_slowly(live, into)
    }

    /// After a receive that found nothing: when to try again, even if no descriptor becomes readable.
    pub fn pause(&self) -> Option<Duration> {
        self.pause
    }

    /// After a receive that found nothing: whether it still holds, awaits or replays something.
    pub fn is_unfinished(&self, live: &mut impl Live) -> bool {
        let is_young = live.now() < self.order.settings.gap_timeout;
        let is_awaited = |replay: &Replay| replay.is_reading || (is_young && replay.trouble.is_some());
        self.pause == Some(Duration::ZERO)
            || !self.order.waiting.is_empty()
            || self.replay.as_ref().is_some_and(is_awaited)
    }

    /// Whether it leaves the live socket alone, for want of room to hold what comes.
    pub fn is_full(&self) -> bool {
        self.order.is_full()
    }

    /// After a receive that found nothing: the source of a silent live path has told where each of its streams ends.
    pub fn hear_of(&mut self, ends: &[Position]) {
        self.order.hear_of(ends);
        self.is_calm &= self.order.waiting.is_empty();
    }

    /// After a receive that found nothing: has it look in the history for what follows in its latest stream.
    pub fn probe(&mut self) {
        if let Some(replay) = &mut self.replay {
            replay.probe(&self.order);
            self.is_calm = false;
        }
    }

    /// Whether it has a hole that no history will fill. A live mark would settle that.
    pub fn wants_marks(&self) -> bool {
        self.order.waiting.iter().map(|&at| &self.order.lanes[at]).any(|lane| lane.has_hole() && !lane.awaits_history())
    }

    /// The next position of each stream, in the order in which it has met them.
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.order.lanes.iter().filter(|lane| lane.has_begun).map(|lane| lane.next)
    }

    pub fn set_queue_length(&mut self, length: u64) {
        self.order.settings.queue_length = length;
    }

    /// Goes before the last receive ahead of a sleep.
    pub fn arm(&mut self) -> Result<()> {
        self.replay.as_mut().map_or(Ok(()), |replay| replay.history.arm())
    }

    pub fn close(&self, has_unreceived: bool) {
        self.order.reporter.close(self.order.reporter.figures().held.get() as usize + usize::from(has_unreceived));
    }

    #[inline]
    fn has_no_use_for_history(&self) -> bool {
        self.replay.as_ref().is_none_or(|replay| replay.is_needless(&self.order))
    }

    #[inline(never)]
    fn receive_slowly(&mut self, live: &mut impl Live, into: &mut Message) -> Result<bool> {
        (self.is_calm, self.is_recalling) = (false, false);
        let has_come = match self.passing {
            Some(position) => {
                let has_come = live.receive(into)?;
                into.position = Some(position);
                self.passing.take_if(|_| has_come && !into.more);
                has_come
            }
            None => self.hand_on(into) || self.search(live, into)?,
        };
        if !has_come {
            into.payload.clear();
            (into.position, into.is_mark) = (None, false);
        }
        self.is_calm = self.passing.is_none()
            && self.rest.is_empty()
            && self.order.waiting.is_empty()
            && !self.is_replaying
            && self.replay.as_ref().is_none_or(Replay::is_resting);
        Ok(has_come)
    }

    fn search(&mut self, live: &mut impl Live, into: &mut Message) -> Result<bool> {
        for _ in 0..MOST_STEPS {
            self.pause = None;
            let mut step = self.release(live, into);
            if let Step::Nothing = step {
                step = self.recall(live, into);
            }
            if let Step::Nothing = step {
                step = self.skip_hopeless(live);
            }
            if let Step::Nothing = step {
                step = self.end_sweep(live);
            }
            if let Step::Nothing = step {
                step = if !self.order.is_full() && live.receive(into)? {
                    self.watch_while_busy(live, into);
                    self.admit(live, into)?
                } else {
                    self.watch(live, into)?
                };
            }
            match step {
                Step::Deliver => return Ok(true),
                Step::Again => {}
                Step::Nothing => return Ok(false),
            }
        }
        self.pause = Some(Duration::ZERO);
        Ok(false)
    }

    fn hand_on(&mut self, into: &mut Message) -> bool {
        self.rest.pop().map(|part| into.receive_from(part)).is_some()
    }

    /// Hands on the first of the parts in `rest`, which are still in their own order.
    fn begin(&mut self, position: Position, into: &mut Message) -> Step {
        self.rest.reverse();
        for (index, part) in self.rest.iter_mut().enumerate() {
            (part.position, part.more) = (Some(position), index > 0);
        }
        if self.hand_on(into) { Step::Deliver } else { Step::Again }
    }

    /// Deals with the first part of a live arrival.
    #[inline(always)]
    fn admit(&mut self, live: &mut impl Live, into: &mut Message) -> Result<Step> {
        let position = into.position.unwrap_or_default();
        let verdict = self.order.arrive(Path::Live(into.source), position, into.is_mark);
        if verdict == Verdict::Due && !self.is_calm {
            self.join(position);
        }
        if verdict != Verdict::Due || into.is_mark {
            return self.put_aside(live, into, verdict == Verdict::Early).map(|()| Step::Again);
        }
        if into.more {
            (self.passing, self.is_calm) = (Some(position), false);
        }
        Ok(Step::Deliver)
    }

    /// Takes all parts of a live arrival that is not due, and holds or drops them.
    #[inline(never)]
    fn put_aside(&mut self, live: &mut impl Live, first: &mut Message, is_early: bool) -> Result<()> {
        let (position, mut parts) = (first.position.unwrap_or_default(), Vec::new());
        while !std::mem::take(&mut first.is_mark) {
            let more = first.more;
            if is_early {
                live.set_aside(&mut first.payload);
                parts.reserve_exact(usize::from(parts.is_empty()));
                parts.push(Message { payload: first.payload.take(), ..*first });
            }
            if !more || !live.receive(first)? {
                break;
            }
        }
        if is_early {
            self.order.hold(position, parts);
        }
        Ok(())
    }

    /// The live stream has brought what is due, so a replay that has come to its end is over.
    #[inline(never)]
    fn join(&mut self, position: Position) {
        let Some(replay) = &mut self.replay else { return };
        let has_hole = self.order.waiting.iter().any(|&lane| self.order.lanes[lane].has_hole());
        if !(replay.is_reading || replay.is_opening() || has_hole) {
            replay.rest();
            if std::mem::take(&mut self.is_replaying) {
                self.order.reporter.turn(false, position);
            }
        }
    }

    fn release(&mut self, live: &impl Live, into: &mut Message) -> Step {
        let Some((position, parts)) = self.order.release() else { return Step::Nothing };
        self.rest = parts;
        self.rest.iter_mut().for_each(|part| live.bring_back(&mut part.payload));
        self.begin(position, into)
    }

    fn recall(&mut self, live: &mut impl Live, into: &mut Message) -> Step {
        let Some(replay) = &mut self.replay else { return Step::Nothing };
        replay.note_lanes(&self.order);
        if !replay.is_reading && (!self.order.waiting.is_empty() || replay.is_opening()) {
            replay.consider(&mut self.order, live.now());
        }
        self.overtaken.take_if(|lane| !self.order.lanes[*lane].is_passed_by_history());
        if !replay.is_reading || self.overtaken.is_some() {
            return Step::Nothing;
        }
        let position = match replay.read(&mut self.rest, &mut |payload, size| live.allocate(payload, size)) {
            Ok(position) => position,
            Err(other) => {
                self.rest.clear();
                if other == Recall::End {
                    replay.note_end(&self.order, live.now());
                }
                return if other == Recall::Busy { Step::Again } else { Step::Nothing };
            }
        };
        let is_forgotten = self.rest.is_empty();
        let position = if is_forgotten { position.next() } else { position };
        let verdict = self.order.arrive(Path::History, position, is_forgotten);
        if let Some(lane) = self.order.lanes.get_mut(self.order.current) {
            if is_forgotten {
                lane.forgotten_before = position.epoch;
            }
            // It is back, but far behind by now.
            if lane.overdue.take().is_some() {
                replay.rest();
            }
        }
        if verdict == Verdict::Spent {
            self.rest.clear();
            return Step::Again;
        }
        self.order.reporter.figures().replayed.add((!is_forgotten).into());
        if !is_forgotten && !std::mem::replace(&mut self.is_replaying, true) {
            self.order.reporter.turn(true, position);
        }
        if verdict == Verdict::Due {
            self.is_recalling = replay.is_reading && self.rest.len() == 1;
            return self.begin(position, into);
        }
        self.order.hold(position, std::mem::take(&mut self.rest));
        self.overtaken = Some(self.order.current);
        Step::Again
    }

    /// The short cut of [`Merge::recall`], for a history that goes on with its stream.
    #[inline(never)]
    fn recall_due(&mut self, live: &impl Live, into: &mut Message) -> bool {
        let (Some(replay), Some(lane)) = (&mut self.replay, self.order.lanes.get_mut(self.order.current)) else {
            return false;
        };
        into.payload.clear();
        let allocate = &mut |payload: &mut Payload, size| live.allocate(payload, size);
        if !(lane.held.is_empty() || lane.has_hole())
            || !replay.history.read_due(&lane.next, &mut into.payload, allocate)
        {
            return false;
        }
        (into.position, into.more, into.is_mark, into.source) = (Some(lane.take_recalled()), false, false, 0);
        replay.has_progressed = true;
        self.order.reporter.figures().replayed.add(1);
        true
    }
}

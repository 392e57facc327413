//! When a receiver reads its history, and for which stream.
//!
//! Once it has begun, it reads to the history's end, and leaves the live queue alone: the publisher drops what does not
//! fit there. It then reads the live stream, and asks again for as long as a hole is left.

use std::time::Duration;

use super::order::Order;
use crate::error::Result;
use crate::message::{Message, Position};
use crate::stream::history::{Allocate, History, Origin, Recall, Wish};

const FIRST_RETRY: Duration = Duration::from_millis(1);
const LONGEST_RETRY_FOR_HOLE: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_PROBE: Duration = Duration::from_secs(4);

pub struct Replay {
    pub history: Box<dyn History>,
    /// What the history was last asked for, unless it rests.
    wish: Option<Wish>,
    /// For the one stream that has an origin, until that has a lane or is known not to be there. Others may go first.
    sought: Option<Wish>,
    /// It is read until it comes to its end.
    pub is_reading: bool,
    /// It has not come to its end since its last message. A search that starts anew for each stream is no progress.
    is_searching: bool,
    /// It has brought something, or searched on, since this was last cleared.
    pub has_progressed: bool,
    /// Why it could not be read when last asked.
    pub trouble: Option<String>,
    ended_at: Duration,
    retry: Duration,
    probed_at: Duration,
    probe: Duration,
    /// The lanes take turns.
    served: usize,
}

impl Replay {
    pub fn new(history: Box<dyn History>, order: &mut Order) -> Self {
        let mut replay = Self {
            history,
            wish: None,
            sought: None,
            is_reading: false,
            is_searching: true,
            has_progressed: false,
            trouble: None,
            ended_at: Duration::ZERO,
            retry: FIRST_RETRY,
            probed_at: Duration::ZERO,
            probe: order.settings.first_probe,
            served: 0,
        };
        let origin = order.settings.origin;
        match origin {
            Some(Origin::Position(origin)) if order.turn_to(origin) => replay.serve(order, order.current),
            Some(origin) => {
                replay.ask(Wish { stream: order.settings.stream, origin });
                replay.sought = replay.wish.filter(|wish| wish.stream.is_some());
            }
            None => {}
        }
        replay
    }

    pub fn is_resting(&self) -> bool {
        self.wish.is_none() && self.sought.is_none()
    }

    pub fn rest(&mut self) {
        (self.wish, self.is_reading) = (None, false);
        self.is_searching = true;
        self.history.rest();
    }

    /// It is still finding out which streams the history has, or where a number lies.
    pub fn is_opening(&self) -> bool {
        self.sought.is_some() || self.wish.is_some_and(|wish| wish.stream.is_none())
    }

    /// A lane asks for itself.
    #[inline]
    pub fn note_lanes(&mut self, order: &Order) {
        self.sought.take_if(|wish| wish.stream.and_then(|stream| order.lane_of(stream)).is_some());
    }

    /// Until a hole shows, it has nothing to read and nothing to probe for.
    pub fn is_needless(&self, order: &Order) -> bool {
        order.settings.is_told_ends
            && !(self.is_reading || self.is_opening())
            && order.lanes.len() <= 1
            && order.lanes.iter().all(|lane| lane.overdue.is_none())
    }

    pub fn probe(&mut self, order: &Order) {
        if !(self.is_reading || self.is_opening()) && order.lanes.get(order.current).is_some_and(|it| it.has_begun) {
            self.serve(order, order.current);
        }
    }

    fn ask(&mut self, wish: Wish) {
        self.history.seek(wish);
        (self.wish, self.is_reading) = (Some(wish), true);
    }

    /// Goes on where it is, if that will come to the lane's next message.
    fn serve(&mut self, order: &Order, lane: usize) {
        let wish = order.lanes[lane].wish();
        self.served = lane;
        match self.wish {
            Some(known) if known.stream == wish.stream || known == (Wish { stream: None, origin: Origin::Start }) => {
                self.is_reading = true;
            }
            _ => self.ask(wish),
        }
    }

    fn whose_turn(&self, lanes: impl Iterator<Item = usize>) -> Option<usize> {
        // A failure does not end a turn, or a search might never finish.
        let first = self.served + usize::from(self.trouble.is_none());
        lanes.min_by_key(|at| at.wrapping_sub(first))
    }

    /// Starts to read if that is due. Otherwise it says when to call again.
    pub fn consider(&mut self, order: &mut Order, now: Duration) -> Option<Duration> {
        if self.is_reading {
            return None;
        }
        let needy = self.whose_turn(order.waiting.iter().copied().filter(|&at| order.lanes[at].awaits_history()));
        let retry_at = self.ended_at + needy.map_or(self.retry, |_| self.retry.min(LONGEST_RETRY_FOR_HOLE));
        match needy {
            None if !self.is_opening() => return self.consider_probe(order, now),
            _ if now < retry_at => return Some(retry_at),
            Some(lane) => self.serve(order, lane),
            None => match self.sought {
                Some(sought) if self.wish != self.sought => self.ask(sought),
                _ => self.is_reading = true,
            },
        }
        None
    }

    fn consider_probe(&mut self, order: &mut Order, now: Duration) -> Option<Duration> {
        // A lone stream that goes on is looked at early, which saves a wake-up.
        let is_lively = matches!(&order.lanes[..], [only] if only.is_stirring && only.overdue.is_none());
        if now >= self.probed_at + if is_lively { self.probe / 2 } else { self.probe } {
            let lanes = &mut order.lanes;
            let due =
                self.whose_turn((0..lanes.len()).filter(|&at| !lanes[at].is_stirring || lanes[at].overdue.is_some()));
            let is_any_stirring = lanes.iter_mut().fold(false, |any, lane| any | std::mem::take(&mut lane.is_stirring));
            self.probed_at = now;
            let slower = if is_any_stirring { Duration::ZERO } else { (self.probe * 2).min(LONGEST_PROBE) };
            self.probe = slower.max(order.settings.first_probe);
            if let Some(lane) = due {
                self.serve(order, lane);
                return None;
            }
        }
        Some(self.probed_at + self.probe)
    }

    /// `Ok` is a message in `parts`, and `Err` says why there is none.
    #[inline]
    pub fn read(&mut self, parts: &mut Vec<Message>, allocate: Allocate<'_>) -> Result<Position, Recall> {
        match self.history.read(parts, allocate) {
            Ok(Recall::Message(position)) => {
                (self.has_progressed, self.is_searching, self.retry) = (true, true, FIRST_RETRY);
                Ok(position)
            }
            Ok(Recall::End) => {
                (self.trouble, self.is_searching) = (None, false);
                Err(Recall::End)
            }
            Ok(other) => {
                self.has_progressed |= other == Recall::Busy && self.is_searching;
                Err(other)
            }
            Err(cause) => {
                self.trouble = Some(cause.to_string());
                Err(Recall::End)
            }
        }
    }

    /// After [`Recall::End`].
    pub fn note_end(&mut self, order: &Order, now: Duration) {
        (self.is_reading, self.ended_at, self.retry) = (false, now, (self.retry * 2).min(LONGEST_RETRY));
        let was_opening = self.is_opening() && self.sought.is_none_or(|sought| self.wish == Some(sought));
        if was_opening && self.trouble.is_none() && !order.lanes.is_empty() {
            self.sought = None;
            self.rest();
        }
    }
}

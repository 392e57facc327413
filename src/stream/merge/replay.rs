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
/// While a hole waits for it, and otherwise.
const LONGEST_RETRIES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(500));
/// The history of a silent stream is looked at for a tail that the live path has lost, at these intervals.
const PROBES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(4));

pub struct Replay {
    pub history: Box<dyn History>,
    /// What the history was last asked for, unless it rests.
    wish: Option<Wish>,
    /// It has not come to the end since.
    pub is_reading: bool,
    /// A hole has waited for it in vain. None does until it has answered this.
    pub overdue: Option<Wish>,
    /// It has brought something since this was last cleared.
    pub has_progressed: bool,
    /// Why it could not be read when last asked.
    pub trouble: Option<String>,
    ended_at: Duration,
    retry: Duration,
    probed_at: Duration,
    probe: Duration,
    next_to_probe: usize,
}

impl Replay {
    pub fn new(history: Box<dyn History>, order: &mut Order) -> Self {
        let mut replay = Self {
            history,
            wish: None,
            is_reading: false,
            overdue: None,
            has_progressed: false,
            trouble: None,
            ended_at: Duration::ZERO,
            retry: FIRST_RETRY,
            probed_at: Duration::ZERO,
            probe: PROBES.0,
            next_to_probe: 0,
        };
        let origin = order.settings.origin;
        match origin {
            Some(Origin::Position(origin)) if order.turn_to(origin) => replay.serve(order, order.current),
            Some(origin) => replay.ask(Wish { stream: order.settings.stream, origin }),
            None => {}
        }
        replay
    }

    pub fn is_resting(&self) -> bool {
        self.wish.is_none()
    }

    pub fn rest(&mut self) {
        (self.wish, self.is_reading) = (None, false);
        self.history.rest();
    }

    /// It is still finding out which streams the history has, or where a number lies.
    pub fn is_opening(&self, order: &Order) -> bool {
        self.wish.is_some_and(|wish| wish.stream.is_none() || order.lanes.is_empty())
    }

    fn ask(&mut self, wish: Wish) {
        self.history.seek(wish);
        (self.wish, self.is_reading) = (Some(wish), true);
    }

    /// Goes on where it is, if that will come to the lane's next message.
    fn serve(&mut self, order: &Order, lane: usize) {
        let wish = wish_of(order, lane);
        match self.wish {
            Some(known) if known.stream.is_none_or(|_| known.stream == wish.stream) => self.is_reading = true,
            _ => self.ask(wish),
        }
    }

    pub fn give_up_on(&mut self, order: &Order, lane: usize) {
        self.overdue = Some(wish_of(order, lane));
        self.rest();
    }

    /// Starts to read if that is due. Otherwise it says when to call again.
    pub fn consider(&mut self, order: &mut Order, now: Duration) -> Option<Duration> {
        let needy = order
            .waiting
            .iter()
            .copied()
            .find(|&at| order.lanes[at].has_hole() && !order.lanes[at].is_passed_by_history());
        let is_urgent = needy.is_some() && self.overdue.is_none();
        let retry_at = self.ended_at + self.retry.min(if is_urgent { LONGEST_RETRIES.0 } else { LONGEST_RETRIES.1 });
        match (self.overdue, needy) {
            _ if self.is_reading => {}
            (None, None) if !self.is_opening(order) => return self.consider_probe(order, now),
            _ if now < retry_at => return Some(retry_at),
            (Some(wish), _) if self.is_resting() => self.ask(wish),
            (None, Some(lane)) => self.serve(order, lane),
            _ => self.is_reading = true,
        }
        None
    }

    fn consider_probe(&mut self, order: &mut Order, now: Duration) -> Option<Duration> {
        if now >= self.probed_at + self.probe {
            let count = order.lanes.len();
            let silent =
                (0..count).map(|at| (self.next_to_probe + at) % count).find(|&at| !order.lanes[at].is_stirring);
            let is_any_stirring =
                order.lanes.iter_mut().fold(false, |any, lane| any | std::mem::take(&mut lane.is_stirring));
            self.probed_at = now;
            self.probe = if is_any_stirring { PROBES.0 } else { (self.probe * 2).min(PROBES.1) };
            if let Some(lane) = silent {
                self.next_to_probe = lane + 1;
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
            // It is back, but far behind by now.
            Ok(Recall::Message(_)) if self.overdue.take().is_some() => {
                self.rest();
                Err(Recall::Busy)
            }
            Ok(Recall::Message(position)) => {
                (self.has_progressed, self.retry) = (true, FIRST_RETRY);
                Ok(position)
            }
            Ok(other) => {
                self.trouble.take_if(|_| other == Recall::End);
                Err(other)
            }
            Err(cause) => {
                self.trouble = Some(cause.to_string());
                Err(Recall::End)
            }
        }
    }

    /// After [`Recall::End`].
    pub fn note_end(&mut self, order: &mut Order, now: Duration) {
        (self.is_reading, self.ended_at, self.retry) = (false, now, (self.retry * 2).min(LONGEST_RETRIES.1));
        if self.is_opening(order) && self.trouble.is_none() && !order.lanes.is_empty() {
            self.rest();
        }
        // Another stream's hole gets its turn.
        order.waiting.rotate_left(order.waiting.len().min(1));
    }
}

fn wish_of(order: &Order, lane: usize) -> Wish {
    let lane = &order.lanes[lane];
    Wish {
        stream: Some(lane.next.stream),
        origin: if lane.has_begun { Origin::Position(lane.next) } else { Origin::Start },
    }
}

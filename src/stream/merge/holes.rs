//! How long a merge waits for what is missing, and when it gives up.

use std::sync::Arc;
use std::time::Duration;

use super::{Live, Merge, Step};
use crate::error::Result;
use crate::message::{Message, Position};

/// How often holes are looked at while they wait.
const WATCH_INTERVAL: Duration = Duration::from_millis(10);
/// An answer wakes the caller. This is for one that does not come.
const PENDING_INTERVAL: Duration = Duration::from_millis(50);

impl Merge {
    /// Skips a hole that no path can fill, or for which there is no room to wait.
    pub(super) fn skip_hopeless(&mut self, live: &impl Live) -> Step {
        let order = &self.order;
        let Some(&oldest) = order.waiting.front() else { return Step::Nothing };
        let is_hopeless = |at: &usize| {
            let lane = &order.lanes[*at];
            let may_be_recalled = self.replay.is_some() && lane.awaits_history();
            let may_come = || lane.has_begun && (lane.has_lagging_path() || lane.has_unheard(&live.peers()));
            lane.has_hole() && !may_be_recalled && (order.is_full() || !may_come())
        };
        match [order.current, oldest].into_iter().chain(self.overtaken).find(is_hopeless) {
            Some(lane) => {
                self.order.skip(lane);
                Step::Again
            }
            None => Step::Nothing,
        }
    }

    /// No path has anything now. Decides what has been waited for long enough, and when to look again.
    pub(super) fn watch(&mut self, live: &mut impl Live, into: &mut Message) -> Result<Step> {
        if self.order.waiting.is_empty() && self.has_no_use_for_history() {
            return Ok(Step::Nothing);
        }
        let now = live.now();
        let mut wake_at = None;
        if !self.order.waiting.is_empty() {
            if now >= self.watched_at + WATCH_INTERVAL {
                let peers = live.peers().into();
                // A peer that had left before the socket was found empty has brought all that it will.
                if !self.order.is_full() && live.receive(into)? {
                    return self.admit(live, into);
                }
                self.watched_at = now;
                self.stop_waiting(&peers, now);
                return Ok(Step::Again);
            }
            wake_at = Some(self.watched_at + WATCH_INTERVAL);
        }
        if let Some(replay) = &mut self.replay {
            let was_reading = replay.is_reading;
            let Some(due) = replay.consider(&mut self.order, now).or(was_reading.then_some(now + PENDING_INTERVAL))
            else {
                return Ok(Step::Again);
            };
            // Thousands may be waiting for one server, and their looks would only slow it.
            wake_at = Some(wake_at.filter(|_| !was_reading).map_or(due, |other| other.min(due)));
            if let Some(trouble) = replay.trouble.as_ref().filter(|_| now >= self.order.settings.gap_timeout) {
                self.order.reporter.complain("history", format_args!("its recording cannot be read: {trouble}"));
            }
        }
        self.pause = wake_at.map(|at| at.saturating_sub(now));
        Ok(Step::Nothing)
    }

    /// Forgets the paths that have ended, and those that a hole has waited for in vain. They count again when they speak.
    fn stop_waiting(&mut self, peers: &Arc<[u32]>, now: Duration) {
        let has_progressed = self.replay.as_mut().is_some_and(|replay| std::mem::take(&mut replay.has_progressed));
        let is_drained = !self.order.is_full();
        for turn in 0..self.order.waiting.len() {
            let at = self.order.waiting[turn];
            let lane = &mut self.order.lanes[at];
            lane.paths.retain(|(source, _)| !is_drained || peers.binary_search(source).is_ok());
            let next = lane.next;
            let since =
                lane.stalled.filter(|&(place, _)| place == next && !has_progressed).map_or(now, |(_, since)| since);
            lane.stalled = Some((next, since));
            if !lane.has_hole() || now - since < self.order.settings.gap_timeout {
                continue;
            }
            lane.paths.retain(|(_, progress)| *progress > next);
            lane.excused = peers.clone();
            if let Some(replay) = self.replay.as_mut().filter(|_| lane.awaits_history()) {
                let cause = replay.trouble.as_deref().unwrap_or("it ends before that");
                let text = format_args!(
                    "goes on without its recording, which has not given position {next} within gapTimeoutMs: {cause}"
                );
                self.order.reporter.complain("overdue", text);
                lane.overdue = Some(lane.wish());
                replay.rest();
            }
            // What the recording should have had is lost, as far as that is known.
            if let Some((first, _)) = lane.held.first_key_value().filter(|_| !lane.has_begun) {
                (lane.next, lane.has_begun) = (Position { number: 0, ..*first }, true);
                self.order.current = at;
                return;
            }
        }
        self.order.waiting.rotate_left(self.order.waiting.len().min(1));
    }
}

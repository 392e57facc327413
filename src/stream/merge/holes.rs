//! How long a merge waits for what is missing, and when it gives up.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::lane::Lane;
use super::order::Order;
use super::{Live, Merge, Step};
use crate::error::Result;
use crate::message::{Message, Position};

/// How often holes are looked at while they wait.
const WATCH_INTERVAL: Duration = Duration::from_millis(10);
/// An answer wakes the caller. This is for one that does not come.
const PENDING_INTERVAL: Duration = Duration::from_millis(50);

/// Stands in for an empty socket, when that never comes: what a hole has waited for may be in the socket, unread.
///
/// Peers are read in turns. Once one has brought a queue's length, all that was queued at the start has been read.
pub(super) struct Sweep {
    began_at: Duration,
    peers: Arc<[u32]>,
    /// Messages by source, and the most of them.
    counts: HashMap<u32, u64>,
    most: u64,
    repeats: Repeats,
}

/// The streams that have had repeats, and the paths that have brought those. Such a path has a longer backlog.
#[derive(Default)]
struct Repeats {
    streams: HashSet<u64>,
    sources: HashSet<u32>,
}

impl Repeats {
    /// Whether a path is on its way to the lane's hole.
    fn lead_to(&self, lane: &Lane) -> bool {
        self.streams.contains(&lane.next.stream)
            || lane.paths.iter().any(|(source, progress)| *progress <= lane.next && self.sources.contains(source))
    }
}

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
                let peers: Arc<[u32]> = live.peers().into();
                // A peer that had left before the socket was found empty has brought all that it will.
                if !self.order.is_full() && live.receive(into)? {
                    return self.admit(live, into);
                }
                self.forget_departed(&peers);
                self.note_stalls(now);
                self.stop_waiting(&peers, now, &Repeats::default());
                (self.watched_at, self.sweep) = (now, None);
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

    /// For the first part of a live arrival, before it is admitted.
    #[inline]
    pub(super) fn watch_while_busy(&mut self, live: &mut impl Live, first: &Message) {
        if self.order.waiting.is_empty() {
            self.sweep = None;
            return;
        }
        if let Some(sweep) = &mut self.sweep {
            let count = sweep.counts.entry(first.source).or_default();
            *count += 1;
            sweep.most = sweep.most.max(*count);
            let is_repeat = |it: &Position| self.order.lane_of(it.stream).is_some_and(|lane| *it < lane.next);
            if let Some(repeat) = first.position.filter(|it| !first.is_mark && is_repeat(it)) {
                sweep.repeats.streams.insert(repeat.stream);
                sweep.repeats.sources.insert(first.source);
            }
        }
        let now = live.now();
        if now < self.noted_at + WATCH_INTERVAL {
            return;
        }
        self.note_stalls(now);
        let Order { waiting, lanes, settings, .. } = &self.order;
        if !waiting.iter().any(|&at| lanes[at].has_waited(settings.gap_timeout, now)) {
            self.sweep = None;
        } else if self.sweep.is_none() {
            let (peers, counts, repeats) = (live.peers().into(), HashMap::new(), Repeats::default());
            self.sweep = Some(Sweep { began_at: now, peers, counts, most: 0, repeats });
        }
    }

    /// Once it is through, gives up on what had been waited for long enough at its start.
    #[inline]
    pub(super) fn end_sweep(&mut self, live: &mut impl Live) -> Step {
        let length = self.order.settings.queue_length;
        let Some(sweep) = self.sweep.take_if(|sweep| sweep.most >= length) else { return Step::Nothing };
        self.note_stalls(live.now());
        self.stop_waiting(&sweep.peers, sweep.began_at, &sweep.repeats);
        Step::Again
    }

    fn forget_departed(&mut self, peers: &[u32]) {
        if !self.order.is_full() {
            for &at in &self.order.waiting {
                self.order.lanes[at].paths.retain(|(source, _)| peers.binary_search(source).is_ok());
            }
        }
    }

    /// Starts the clock of each new hole, and gives another lane its turn to be found hopeless.
    fn note_stalls(&mut self, now: Duration) {
        let has_progressed = self.replay.as_mut().is_some_and(|replay| std::mem::take(&mut replay.has_progressed));
        for &at in &self.order.waiting {
            let lane = &mut self.order.lanes[at];
            let known = lane.stalled.filter(|&(place, _)| place == lane.next && !has_progressed);
            lane.stalled = known.or(Some((lane.next, now)));
        }
        self.order.waiting.rotate_left(self.order.waiting.len().min(1));
        self.noted_at = now;
    }

    /// Forgets the paths that a hole had waited for in vain by that time. They count again when they speak.
    fn stop_waiting(&mut self, peers: &Arc<[u32]>, time: Duration, repeats: &Repeats) {
        for &at in &self.order.waiting {
            let lane = &mut self.order.lanes[at];
            let next = lane.next;
            if !lane.has_waited(self.order.settings.gap_timeout, time) || repeats.lead_to(lane) {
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
    }
}

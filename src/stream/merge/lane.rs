//! One stream at a receiver: where it has got to, where each of its paths has, and what has come too early.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Reporter;
use crate::message::{Message, Position};
use crate::stream::history::{Origin, Wish};

/// Of the paths and of the earlier epochs that a lane remembers.
const MOST_REMEMBERED: usize = 64;

/// What is to become of an arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is the next message, or a mark that says that nothing is missing.
    Due,
    /// It has been handed on before, or tells nothing.
    Spent,
    Early,
}

pub struct Lane {
    /// Positions of one stream compare by epoch, and then by number.
    pub next: Position,
    /// Otherwise it starts with the oldest message that can be had.
    pub has_begun: bool,
    /// Its stream is younger than the receiver, so a start that cannot be had is a gap.
    pub is_owed_whole: bool,
    /// By source. A path keeps its order, so it will bring nothing below its position.
    pub paths: Vec<(u32, Position)>,
    /// The peers, in rising order, when it last waited in vain. It does not wait for them again until they speak.
    pub excused: Arc<[u32]>,
    /// How far the history has got.
    pub recalled: Option<Position>,
    /// The history no longer knows where the epochs before this one ended.
    pub forgotten_before: u64,
    /// It has waited for the history in vain, and does not again until that has answered this.
    pub overdue: Option<Wish>,
    /// A mark has no parts.
    pub held: BTreeMap<Position, Vec<Message>>,
    /// Where each earlier epoch has got to.
    past: Vec<Position>,
    /// It is in the queue of lanes with a hole.
    pub is_listed: bool,
    /// Where it was first found waiting, and when.
    pub stalled: Option<(Position, Duration)>,
    /// Its publisher has been heard since this was last cleared.
    pub is_stirring: bool,
}

impl Lane {
    pub fn new(next: Position, has_begun: bool) -> Self {
        Self {
            next,
            has_begun,
            is_owed_whole: false,
            paths: Vec::new(),
            excused: Arc::default(),
            recalled: None,
            forgotten_before: 0,
            overdue: None,
            held: BTreeMap::new(),
            past: Vec::new(),
            is_listed: false,
            stalled: None,
            is_stirring: false,
        }
    }

    #[inline(always)]
    pub fn note_path(&mut self, source: u32, progress: Position) {
        match self.paths.iter_mut().find(|(it, _)| *it == source) {
            Some((_, known)) => *known = progress,
            None => push_bounded(&mut self.paths, (source, progress)),
        }
    }

    /// A message that is due counts as handed on.
    #[inline(always)]
    pub fn judge(&mut self, position: Position, is_mark: bool, reporter: &Reporter) -> Verdict {
        if (position.epoch, position.number) == (self.next.epoch, self.next.number) {
            self.next.number = position.number.wrapping_add((!is_mark).into());
            (self.has_begun, self.is_stirring) = (true, true);
            return Verdict::Due;
        }
        // A live path that brings repeats is catching up. A look at the history would put it behind again.
        self.is_stirring |= position.epoch == self.next.epoch;
        let verdict = match position {
            _ if position.epoch < self.next.epoch => self.judge_past(position, is_mark, reporter),
            // A publisher that has sent nothing yet is no reason to give up on the one before it.
            _ if position < self.next || (is_mark && position.number == 0) => Verdict::Spent,
            // The end of an epoch that was over before its first message came.
            _ if is_mark && !self.has_begun && self.holds_epoch_after(position.epoch) => Verdict::Spent,
            _ if self.held.get(&position).is_some_and(|parts| is_mark || !parts.is_empty()) => Verdict::Spent,
            _ => Verdict::Early,
        };
        reporter.figures().repeats.add((verdict == Verdict::Spent && !is_mark).into());
        verdict
    }

    fn holds_epoch_after(&self, epoch: u64) -> bool {
        self.held.last_key_value().is_some_and(|(last, _)| last.epoch > epoch)
    }

    /// The history has brought the next message. Returns its position.
    #[inline(always)]
    pub fn take_recalled(&mut self) -> Position {
        // Word by word: a wider read of the number that was just written would wait for all earlier stores.
        let Position { stream, epoch, number } = self.next;
        self.next.number = number.wrapping_add(1);
        (self.recalled, self.is_stirring) = (Some(Position { stream, epoch, number: self.next.number }), true);
        Position { stream, epoch, number }
    }

    /// An earlier epoch is no repeat: its path may be slow, its publisher's clock set back, or its name used twice.
    /// Nothing waits for it, and it waits for nothing.
    #[cold]
    fn judge_past(&mut self, position: Position, is_mark: bool, reporter: &Reporter) -> Verdict {
        let after = if is_mark { position } else { position.next() };
        match self.past.iter_mut().find(|it| it.epoch == position.epoch) {
            Some(next) if position < *next => return Verdict::Spent,
            Some(next) => {
                reporter.gap(*next, position.number - next.number);
                *next = after;
            }
            None => {
                reporter.restart(position);
                push_bounded(&mut self.past, after);
            }
        }
        if is_mark { Verdict::Spent } else { Verdict::Due }
    }

    /// Whether it has followed that epoch, and gone on to a later one.
    pub fn has_left(&self, epoch: u64) -> bool {
        self.past.iter().any(|it| it.epoch == epoch)
    }

    /// Whether something is missing ahead of what is held.
    pub fn has_hole(&self) -> bool {
        self.held.first_key_value().is_some_and(|(first, _)| *first > self.next)
    }

    /// Whether its hole had been waited for that long at that time.
    pub fn has_waited(&self, timeout: Duration, time: Duration) -> bool {
        self.has_hole() && self.stalled.is_some_and(|(_, since)| time >= since + timeout)
    }

    /// Whether a live path may yet bring the next message.
    pub fn has_lagging_path(&self) -> bool {
        self.paths.iter().any(|(_, progress)| *progress <= self.next)
    }

    /// Whether one of the peers may turn out to be a path.
    pub fn has_unheard(&self, peers: &[u32]) -> bool {
        peers
            .iter()
            .any(|peer| self.excused.binary_search(peer).is_err() && self.paths.iter().all(|(it, _)| it != peer))
    }

    pub fn is_passed_by_history(&self) -> bool {
        self.recalled.is_some_and(|progress| progress > self.next)
    }

    /// Whether a history, if there is one, may yet fill its hole.
    pub fn awaits_history(&self) -> bool {
        self.has_hole() && self.overdue.is_none() && !self.is_passed_by_history()
    }

    /// What it asks of a history.
    pub fn wish(&self) -> Wish {
        let origin = if self.has_begun { Origin::Position(self.next) } else { Origin::Start };
        self.overdue.unwrap_or(Wish { stream: Some(self.next.stream), origin })
    }

    /// Gives up on what is missing ahead of the first thing held.
    pub fn skip(&mut self, reporter: &Reporter) {
        let Some((&first, _)) = self.held.first_key_value() else { return };
        // From there on it is a hole like any other, which a live path may yet fill.
        if !self.has_begun && self.is_owed_whole {
            (self.next, self.has_begun) = (Position { number: 0, ..first }, true);
            return;
        }
        if self.has_begun && first.epoch != self.next.epoch {
            if self.next.epoch < self.forgotten_before {
                reporter.unknown_end(self.next, first.epoch);
            }
            push_bounded(&mut self.past, self.next);
            self.next = Position { number: 0, ..first };
            reporter.restart(self.next);
        }
        if self.has_begun {
            reporter.gap(self.next, first.number - self.next.number);
        }
        (self.next, self.has_begun) = (first, true);
    }
}

#[cold]
fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() == MOST_REMEMBERED {
        list.remove(0);
    }
    list.push(item);
}

//! All streams of one receiver, and the bounded store of what has come too early.

use std::collections::{HashMap, VecDeque};

use super::lane::{Lane, Verdict};
use super::{MAX_STREAMS, Reporter, Settings};
use crate::message::{Message, Position};
use crate::stream::history::Origin;

/// What holding a part costs, besides its bytes.
const OVERHEAD: usize = 256;

#[derive(Clone, Copy)]
pub enum Path {
    Live(u32),
    History,
}

pub struct Order {
    pub settings: Settings,
    pub reporter: Reporter,
    pub lanes: Vec<Lane>,
    by_stream: HashMap<u64, usize>,
    /// The lane of the last arrival.
    pub current: usize,
    /// The lanes that hold something, or did lately.
    pub waiting: VecDeque<usize>,
    held_bytes: usize,
    /// The ends of the streams when it first heard of them. Nothing later is missed, in these streams or in new ones.
    joined_at: Option<HashMap<u64, Position>>,
}

impl Order {
    pub fn new(settings: Settings, reporter: Reporter) -> Self {
        Self {
            settings,
            reporter,
            lanes: Vec::new(),
            by_stream: HashMap::new(),
            current: 0,
            waiting: VecDeque::new(),
            held_bytes: 0,
            joined_at: None,
        }
    }

    #[inline(always)]
    pub fn arrive(&mut self, path: Path, position: Position, is_mark: bool) -> Verdict {
        if self.lanes.get(self.current).is_none_or(|lane| lane.next.stream != position.stream)
            && !self.turn_to(position)
        {
            return Verdict::Due;
        }
        let lane = &mut self.lanes[self.current];
        let progress = if is_mark { position } else { position.next() };
        match path {
            Path::Live(source) => lane.note_path(source, progress),
            Path::History => lane.recalled = Some(progress),
        }
        lane.judge(position, is_mark, &self.reporter)
    }

    /// Makes the stream's lane the current one. Says whether it has one.
    #[inline(never)]
    pub fn turn_to(&mut self, first: Position) -> bool {
        if let Some(&known) = self.by_stream.get(&first.stream) {
            self.current = known;
            return true;
        }
        if !self.settings.is_ordered {
            return false;
        }
        if self.lanes.len() == MAX_STREAMS {
            let text = format_args!("it has met {MAX_STREAMS} streams, and hands further ones on unchecked");
            self.reporter.complain("streams", text);
            return false;
        }
        let mut lane = match self.origin_of(first.stream).unwrap_or_else(|| self.live_origin(first)) {
            Origin::Position(origin) => Lane::new(origin, true),
            Origin::Number(number) => Lane::new(Position { number, ..first }, true),
            Origin::Start => Lane::new(Position { epoch: 0, number: 0, ..first }, false),
        };
        lane.is_owed_whole = self.joined_at.as_ref().is_some_and(|ends| !ends.contains_key(&first.stream));
        self.current = self.lanes.len();
        self.by_stream.insert(first.stream, self.current);
        self.lanes.push(lane);
        true
    }

    pub fn lane_of(&self, stream: u64) -> Option<&Lane> {
        self.by_stream.get(&stream).map(|&at| &self.lanes[at])
    }

    fn origin_of(&self, stream: u64) -> Option<Origin> {
        self.settings.origin.filter(|origin| match origin {
            Origin::Position(origin) => origin.stream == stream,
            _ => self.settings.stream.is_none_or(|only| only == stream),
        })
    }

    fn live_origin(&self, first: Position) -> Origin {
        match self.joined_at.as_ref().map(|ends| ends.get(&first.stream)) {
            Some(Some(&end)) if end.number > 0 => Origin::Position(end.min(first)),
            Some(_) if first.number > 0 => Origin::Start,
            _ => Origin::Position(first),
        }
    }

    /// Each end shows a hole as a mark does. It may have overtaken live messages, so it says nothing of any path.
    ///
    /// One with the number 0 only says that its stream has begun. One that comes ahead of another of its stream is of an
    /// earlier epoch, which is nothing to a receiver that has had none of the stream.
    pub fn hear_of(&mut self, ends: &[Position]) {
        let current = self.current;
        let latest: HashMap<_, _> = ends.iter().map(|&end| (end.stream, end)).collect();
        self.joined_at.get_or_insert_with(|| latest.clone());
        for &end in ends.iter().filter(|end| end.number > 0) {
            if latest[&end.stream] != end && !self.lane_of(end.stream).is_some_and(|lane| lane.has_begun) {
                continue;
            }
            // Earlier live messages may still be on their way, and the first of them begins the lane.
            let is_yet_to_begin = !self.by_stream.contains_key(&end.stream)
                && self.origin_of(end.stream).is_none()
                && self.live_origin(end) == Origin::Position(end);
            if is_yet_to_begin || !self.turn_to(end) {
                continue;
            }
            let lane = &mut self.lanes[self.current];
            if (end >= lane.next || lane.has_left(end.epoch)) && lane.judge(end, true, &self.reporter) == Verdict::Early
            {
                self.hold(end, Vec::new());
            }
        }
        self.current = current;
    }

    /// Keeps the arrival that was just found early. A mark has no parts.
    pub fn hold(&mut self, position: Position, parts: Vec<Message>) {
        let lane = &mut self.lanes[self.current];
        self.held_bytes += cost(&parts);
        self.reporter.figures().held.add((!parts.is_empty()).into());
        self.held_bytes -= lane.held.insert(position, parts).map_or(0, |mark| cost(&mark));
        if !std::mem::replace(&mut lane.is_listed, true) {
            self.waiting.push_back(self.current);
        }
    }

    pub fn is_full(&self) -> bool {
        self.held_bytes >= self.settings.most_held_bytes
    }

    /// The next message of the current lane, if that is held.
    pub fn release(&mut self) -> Option<(Position, Vec<Message>)> {
        let lane = self.lanes.get_mut(self.current)?;
        while let Some(first) = lane.held.first_entry().filter(|first| *first.key() <= lane.next) {
            let (position, parts) = first.remove_entry();
            self.held_bytes -= cost(&parts);
            if !parts.is_empty() {
                self.reporter.figures().held.set(self.reporter.figures().held.get() - 1);
                lane.next = position.next();
                return Some((position, parts));
            }
        }
        while let Some(lane) = self.waiting.front().map(|&at| &mut self.lanes[at]).filter(|lane| lane.held.is_empty()) {
            (lane.is_listed, lane.stalled) = (false, None);
            self.waiting.pop_front();
        }
        None
    }

    /// Gives up on the hole of a lane, which becomes the current one.
    pub fn skip(&mut self, lane: usize) {
        self.current = lane;
        self.lanes[lane].skip(&self.reporter);
    }
}

fn cost(parts: &[Message]) -> usize {
    OVERHEAD + parts.iter().map(|part| OVERHEAD + part.payload.size()).sum::<usize>()
}

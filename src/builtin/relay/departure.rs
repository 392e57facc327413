//! When a relay that is about to leave may do so: once its children have all that it can give them, or make no progress.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::message::Position;

/// In this time a child that has been told where the streams end asks for what it lacks.
const QUIET: Duration = Duration::from_millis(600);

pub struct Departure {
    pub progressed_at: Instant,
    /// When a child last took something from the history, or may have learned that it must.
    needed_at: Instant,
    children: usize,
    fewest_children: usize,
    /// The children that have had nothing to read since.
    idle: HashSet<Vec<u8>>,
    /// Those that lack something, and how far they said they had got. Another relay's child may read this history too.
    behind: HashMap<Vec<u8>, Vec<Position>>,
}

impl Departure {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            progressed_at: now,
            needed_at: now,
            children: 0,
            fewest_children: usize::MAX,
            idle: HashSet::new(),
            behind: HashMap::new(),
        }
    }

    /// The history has given something.
    pub fn note_reply(&mut self) {
        self.note_backlog();
        self.idle.clear();
    }

    /// A child is working through its own queue.
    pub fn note_backlog(&mut self) {
        (self.progressed_at, self.needed_at) = (Instant::now(), Instant::now());
    }

    pub fn note_behind(&mut self, name: &[u8], next: &[Position]) {
        self.idle.remove(name);
        if self.behind.insert(name.into(), next.into()).is_none_or(|before| before != next) {
            self.progressed_at = Instant::now();
        }
    }

    /// The answer to its greeting may be the first that it hears of a stream, so it gets time to ask for that.
    pub fn note_idle(&mut self, name: &[u8], is_child: bool) {
        self.behind.remove(name);
        if is_child && self.idle.insert(name.into()) {
            self.needed_at = Instant::now();
        }
    }

    /// Of so many children, those that have not said that they are done.
    pub fn unfinished(&mut self, children: usize) -> usize {
        // Nothing tells which one has left, so those that stay get time to speak again.
        if std::mem::replace(&mut self.children, children) > children {
            self.idle.clear();
            self.behind.clear();
            // Children that come and go would otherwise keep it for ever.
            if children < self.fewest_children {
                self.progressed_at = Instant::now();
            }
        }
        self.fewest_children = self.fewest_children.min(children);
        children.saturating_sub(self.idle.len())
    }

    /// Whether a child has said that it lacks something. A silent one may have all, and merely be stopped.
    pub fn knows_of_lack(&self) -> bool {
        !self.behind.is_empty()
    }

    pub fn is_quiet(&self) -> bool {
        !self.knows_of_lack() && self.needed_at.elapsed() > QUIET
    }
}

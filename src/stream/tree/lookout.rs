//! Finds a split tree. A node under a root keeps an eye on the parents that it lists ahead of that one.
//!
//! If one of those is a root with children too, the node goes there. So all nodes with the same list end up under one root.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::candidates::Candidate;
use super::line::Line;
use super::protocol::{Frame, Progress, WATCH_ID};
use crate::error::Result;
use crate::stream::history::Wire;

#[derive(Default)]
pub struct Lookout {
    rivals: Vec<(Arc<Candidate>, Line)>,
    next_greeting: Option<Instant>,
}

impl Lookout {
    pub fn new(rivals: &[Arc<Candidate>], line: &Line, now: Instant) -> Result<Self> {
        let dial = |rival: &Arc<Candidate>| {
            let mut line = line.twin();
            line.dial(rival).map(|()| (rival.clone(), line))
        };
        Ok(Self { rivals: rivals.iter().map(dial).collect::<Result<_>>()?, next_greeting: Some(now) })
    }

    /// When to look again.
    pub fn due(&self) -> Option<Instant> {
        self.next_greeting.filter(|_| !self.rivals.is_empty())
    }

    /// Returns a root that has children, other than the relay `own`.
    pub fn look(&mut self, own: u64, now: Instant, interval: Duration) -> Result<Option<Arc<Candidate>>> {
        let mut found = None;
        self.rivals.retain(|(rival, line)| match line.take_standing().as_deref().and_then(Frame::decode) {
            Some(Frame::Standing { level, has_children, relay, .. }) => {
                found = found.take().or((level == 1 && has_children && relay != own).then(|| rival.clone()));
                level <= 1
            }
            _ => true,
        });
        if self.due().is_some_and(|due| now >= due) {
            self.next_greeting = Some(now + interval);
            // It names no position, which would make that root begin an epoch.
            let greeting = || Frame::Greeting { id: WATCH_ID, progress: Progress::default() }.encode();
            self.rivals.iter_mut().try_for_each(|(_, line)| line.send(&greeting()).map(drop))?;
        }
        Ok(found)
    }
}

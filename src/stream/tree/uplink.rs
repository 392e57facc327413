//! Keeping one healthy parent. Nothing here waits: its owner calls [`Uplink::steer`] whenever it finds nothing to do.
//!
//! A parent that brings messages is healthy, and a silent one is greeted: by the trunk, while all is well. When one
//! fails, the line to its service goes from one candidate to the next. The parent is given up only once another has
//! answered well, so a tree that has lost its root keeps its shape.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::candidates::{Candidate, Candidates};
use super::line::Line;
use super::lookout::Lookout;
use super::patience::Allowance;
use super::protocol::{Frame, Progress, WATCH_ID};
use super::trunk::Digest;
use super::{Choice, SOON};
use crate::error::Result;
use crate::logging::{Throttle, log};
use crate::message::Position;
use crate::os;
use crate::stream::history::{Client, Wire};
use crate::transport::{Address, SocketSpec, Transport};

/// Relays that have come to be their own ancestors count up to this, and so find out.
const MOST_LEVELS: u8 = 16;
/// A first parent that is linked may take this long to answer, and one that answers may take this long to be linked.
const START_TIME: Duration = Duration::from_secs(3);
/// In intervals: the longest that a search stays with a parent that has no way up.
const LONGEST_REST: u32 = 16;
const SILENCE: &str = "gets no answer from its parent";

pub struct Uplink {
    label: String,
    timeout: Duration,
    candidates: Candidates,
    parent: Option<Arc<Candidate>>,
    pub history: Client<Line>,
    /// Where the line leads, and the id of the greetings there.
    dialled: Option<(Arc<Candidate>, u64)>,
    /// The line's, when it was last steered.
    link: Option<u64>,
    next_greeting: Instant,
    /// When it asked to be steered again.
    due: Instant,
    /// Since when a greeting has had no good answer.
    asked_at: Option<Instant>,
    allowance: Allowance,
    /// Where a relay's streams end, for the owner to take. None is told before a relay has had a way up.
    pub ends: Option<Vec<Position>>,
    /// Those that were told last.
    known_ends: Digest,
    /// The relay that has told them.
    relay: u64,
    has_had_way_up: bool,
    /// Those that the last standing named.
    pub streams: Vec<u64>,
    /// The history has given a message since the last steering.
    pub is_catching_up: bool,
    /// The history has been asked, and has yet to answer.
    pub awaits_reply: bool,
    /// A search has just reached one of its first candidates.
    pub has_new_history: bool,
    stage: Stage,
    /// The level and the moves.
    figures: Arc<[AtomicU64; 2]>,
    throttle: Throttle,
}

enum Stage {
    /// Its owner has yet to ask for anything.
    New,
    Keeping(Tenure),
    Searching(Search),
}

struct Tenure {
    since: Instant,
    was_linked: bool,
    /// The parent has told a good level.
    has_answered: bool,
    lookout: Lookout,
}

impl Tenure {
    fn new(since: Instant, was_linked: bool, has_answered: bool) -> Self {
        Self { since, was_linked, has_answered, lookout: Lookout::default() }
    }
}

struct Search {
    since: Instant,
    untried: VecDeque<Arc<Candidate>>,
    /// That have been begun.
    rounds: u32,
    /// When the one that was dialled is given up.
    until: Instant,
    /// That one has said that it has no way up.
    is_refused: bool,
    /// It has answered at all, so it still serves its history.
    is_alive: bool,
    /// It has been given more time, since it is linked.
    is_reprieved: bool,
    /// The level that it had, if the parent's only fault was silence.
    left_level: Option<u8>,
    /// The last round in which the line had a link.
    linked_in: Option<u32>,
}

impl Search {
    fn new(now: Instant) -> Self {
        Self {
            since: now,
            untried: VecDeque::new(),
            rounds: 0,
            until: now,
            is_refused: true,
            is_alive: false,
            is_reprieved: false,
            left_level: None,
            linked_in: None,
        }
    }
}

/// What the owner has seen of the parent.
#[derive(Clone, Copy)]
pub struct Signs {
    /// A message has come since the last call.
    pub has_spoken: bool,
    pub is_linked: bool,
}

impl Uplink {
    pub fn new(transport: &Arc<Transport>, spec: &SocketSpec, choice: Choice, timeout: Duration) -> Result<Self> {
        Ok(Self {
            label: spec.label.clone(),
            timeout,
            candidates: Candidates::new(&spec.label, transport, choice),
            parent: None,
            history: Client::new(Line::new(transport, spec, timeout)?),
            link: None,
            dialled: None,
            next_greeting: Instant::now(),
            due: Instant::now(),
            asked_at: None,
            allowance: Allowance::new(timeout / 4 * 3),
            known_ends: Digest::default(),
            ends: None,
            relay: 0,
            has_had_way_up: false,
            streams: Vec::new(),
            is_catching_up: false,
            awaits_reply: false,
            has_new_history: false,
            stage: Stage::New,
            figures: Arc::default(),
            throttle: Throttle::default(),
        })
    }

    pub fn line(&mut self) -> &mut Line {
        &mut self.history.wire
    }

    pub fn has_line(&self) -> bool {
        self.history.wire.link().is_some()
    }

    /// The line has got a link since the last steering.
    pub fn has_ungreeted_link(&self) -> bool {
        self.history.wire.link().is_some_and(|link| self.link != Some(link))
    }

    pub fn add(&mut self, address: &Address) -> Result<()> {
        if let Some(first) = self.candidates.add(address)?.filter(|_| matches!(self.stage, Stage::New)) {
            self.dial(&first)?;
            self.parent = Some(first);
        }
        Ok(())
    }

    pub fn remove(&mut self, address: &Address) {
        self.candidates.remove(address);
        self.parent.take_if(|parent| !self.candidates.includes(parent));
    }

    /// Where its parent publishes.
    pub fn parent(&self) -> Option<&Address> {
        self.parent.as_ref().map(|it| &it.address)
    }

    pub fn is_searching(&self) -> bool {
        matches!(self.stage, Stage::Searching(_))
    }

    /// After steering: if it has a healthy parent and awaits nothing of it, it leaves the watch to the trunk.
    ///
    /// Returns when to steer again. With no time, only the line's alarm calls for that.
    pub fn doze(&mut self) -> Option<Instant> {
        if let (Stage::Keeping(tenure @ Tenure { has_answered: true, .. }), None) = (&self.stage, self.asked_at) {
            self.history.wire.begin_watch(self.level() - 1, self.known_ends);
            let link_due = (!tenure.was_linked).then(|| tenure.since + self.linking_time(tenure));
            self.due = link_due.into_iter().chain(tenure.lookout.due()).min()?;
        }
        Some(self.due)
    }

    /// The history of a parent that answers stands in for the link, and one that has just gained many children is slow.
    fn linking_time(&self, tenure: &Tenure) -> Duration {
        if tenure.has_answered { self.timeout.max(START_TIME) } else { self.timeout }
    }

    /// It has a parent, or has yet to try each candidate.
    pub fn is_hopeful(&self) -> bool {
        !matches!(&self.stage, Stage::Searching(search) if search.rounds > 1 && !self.candidates.is_scouting())
    }

    /// It has a parent, is just moving to another, or reaches a relay that may yet find a way up.
    pub fn is_served(&self) -> bool {
        let is_in_touch = |search: &Search| search.linked_in.is_some_and(|round| search.rounds - round <= 1);
        self.level() > 0 || self.has_line() || matches!(&self.stage, Stage::Searching(it) if is_in_touch(it))
    }

    /// How far below the root it is, or 0 if it has no way up.
    pub fn level(&self) -> u8 {
        self.figures[0].load(Relaxed) as u8
    }

    /// A quarter of the timeout: the silence after which a parent is greeted.
    pub fn interval(&self) -> Duration {
        self.timeout / 4
    }

    pub fn figures(&self) -> impl Fn() -> [(&'static str, u64); 2] + use<> {
        let figures = self.figures.clone();
        move || [("level", figures[0].load(Relaxed)), ("moves", figures[1].load(Relaxed))]
    }

    /// Takes the next step. Returns when to call again, unless the line's alarm is raised before that.
    pub fn steer(&mut self, signs: Signs, now: Instant, progress: &dyn Fn() -> Progress) -> Result<Instant> {
        self.excuse_lateness(now);
        if self.line().is_busy() {
            self.asked_at = self.asked_at.and(Some(now));
        }
        self.wake(now);
        self.allowance.update(now, self.is_searching() || self.asked_at.is_some_and(|at| now - at >= self.interval()));
        let level = self.listen();
        self.stage = match std::mem::replace(&mut self.stage, Stage::New) {
            Stage::New => self.keep(Tenure::new(now, false, false), signs, level, now),
            Stage::Keeping(tenure) => self.keep(tenure, signs, level, now),
            Stage::Searching(search) => self.search(search, signs, level, now),
        }?;
        self.is_catching_up = false;
        let link = self.line().link();
        let is_newly_linked = std::mem::replace(&mut self.link, link) != link && link.is_some();
        self.has_new_history = is_newly_linked && matches!(self.stage, Stage::Searching(Search { rounds: 1, .. }));
        if now >= self.next_greeting || is_newly_linked {
            self.greet(now, progress)?;
        }
        self.due = self.next_greeting.min(match &self.stage {
            Stage::Searching(_) if self.candidates.is_scouting() => now + SOON,
            Stage::Searching(search) => search.until,
            _ => self.next_greeting,
        });
        Ok(self.due)
    }

    /// Time that this process has lost is not held against a parent. Needless moves would only add to the load.
    fn excuse_lateness(&mut self, now: Instant) {
        let lateness = now.saturating_duration_since(self.due);
        let postpone = |start: &mut Instant| *start = now.min(*start + lateness);
        self.asked_at.iter_mut().for_each(postpone);
        match &mut self.stage {
            Stage::Keeping(tenure) => postpone(&mut tenure.since),
            Stage::Searching(search) if search.until > self.due => search.until += lateness,
            _ => {}
        }
    }

    /// Takes the watch back, if the trunk has it.
    fn wake(&mut self, now: Instant) {
        match self.line().end_watch() {
            Some(false) => self.next_greeting = now + self.interval(),
            Some(true) => self.asked_at = now.checked_sub(self.timeout),
            None => {}
        }
    }

    /// The level that the relay at the end of the line has told since the last call.
    fn listen(&mut self) -> Option<u8> {
        let standing = self.line().take_standing()?;
        let Frame::Standing { id, level, relay, ends, .. } = Frame::decode(&standing)? else { return None };
        self.dialled.as_ref().filter(|it| id == it.1 || id == WATCH_ID)?;
        self.relay = relay;
        self.has_had_way_up |= level > 0;
        (self.streams, self.known_ends) = (ends.iter().map(|end| end.stream).collect(), Digest::of(&ends));
        self.ends = self.has_had_way_up.then_some(ends);
        Some(if level < MOST_LEVELS { level } else { 0 })
    }

    fn greet(&mut self, now: Instant, progress: &dyn Fn() -> Progress) -> Result<()> {
        self.next_greeting = now + self.interval();
        if let Some((relay, id)) = &self.dialled {
            let mut progress = progress();
            progress.is_idle_child &= self.parent() == Some(&relay.address) && !self.awaits_reply;
            self.history.wire.send(&Frame::Greeting { id: *id, progress }.encode())?;
            self.asked_at.get_or_insert(now);
        }
        Ok(())
    }

    /// What is wrong with the parent.
    fn judge(&mut self, tenure: &mut Tenure, signs: Signs, level: Option<u8>, now: Instant) -> Option<&'static str> {
        if let Some(level @ 1..) = level {
            self.figures[0].store(u64::from(level) + 1, Relaxed);
            (tenure.has_answered, self.asked_at) = (true, None);
        }
        // The answer tells of what was published while the link was being made.
        if signs.is_linked && !tenure.was_linked {
            self.next_greeting = now;
        }
        if signs.has_spoken && tenure.has_answered {
            (self.asked_at, self.next_greeting) = (None, now + self.interval());
        }
        tenure.was_linked |= signs.is_linked;
        let age = now - tenure.since;
        let is_starting = !tenure.has_answered && age < START_TIME;
        match signs.is_linked {
            _ if self.parent.is_none() => Some("has no parent"),
            false if tenure.was_linked => Some("has lost the link to its parent"),
            false if age >= self.linking_time(tenure) => Some("gets no link to its parent"),
            _ if is_starting || signs.has_spoken => None,
            _ if level == Some(0) => Some("has a parent that has no way up"),
            _ if self.asked_at.is_some_and(|at| now - at >= self.allowance.get()) => Some(SILENCE),
            _ => None,
        }
    }

    fn keep(&mut self, mut tenure: Tenure, signs: Signs, level: Option<u8>, now: Instant) -> Result<Stage> {
        let Some(fault) = self.judge(&mut tenure, signs, level, now) else {
            return match tenure.lookout.look(self.relay, now, self.timeout)?.filter(|it| self.candidates.includes(it)) {
                Some(root) => self.rejoin(root, signs, now),
                None => Ok(Stage::Keeping(tenure)),
            };
        };
        if fault == SILENCE {
            self.allowance.double(now);
        }
        if let Some(parent) = self.parent().filter(|_| self.throttle.allows("leave")) {
            log!(Warn, "{}: {fault}, {parent}, and looks for another", self.label);
        }
        // A parent that still answers may have messages that no other has.
        let until = if level.is_some() { now + SOON } else { now };
        let left_level = (fault == SILENCE && tenure.has_answered).then(|| self.level());
        self.search(Search { until, is_alive: level.is_some(), left_level, ..Search::new(now) }, signs, None, now)
    }

    fn rejoin(&mut self, root: Arc<Candidate>, signs: Signs, now: Instant) -> Result<Stage> {
        if let Some(parent) = self.parent().filter(|_| self.throttle.allows("split")) {
            let (label, first) = (&self.label, &root.address);
            log!(
                Error,
                "{label}: the tree has split between the roots {first} and {parent}; it goes back to the first"
            );
        }
        self.search(Search { untried: [root].into(), ..Search::new(now) }, signs, None, now)
    }

    fn search(&mut self, mut search: Search, signs: Signs, level: Option<u8>, now: Instant) -> Result<Stage> {
        // It was only slow. A move would slow the next one down.
        if let Some(own) = search.left_level.filter(|_| signs.has_spoken && signs.is_linked)
            && let Some(parent) = self.parent.clone()
        {
            self.dial(&parent)?;
            return self.adopt(parent, own - 1, true, now);
        }
        let dialled = self.dialled.as_ref().map(|it| it.0.clone()).filter(|it| self.candidates.includes(it));
        match (level, dialled) {
            (Some(level @ 1..), Some(candidate)) => return self.adopt(candidate, level, false, now),
            (Some(_), dialled) if !std::mem::replace(&mut search.is_refused, true) => {
                search.until = now + self.rest_after_refusal(&search, dialled.as_deref(), signs);
            }
            _ => {}
        }
        if self.is_catching_up {
            search.until = search.until.max(now + self.interval());
        }
        // On a slow link, its reply would be cut off each time.
        search.is_alive |= level.is_some();
        if self.awaits_reply && search.is_alive && now >= search.until {
            search.until = now + SOON;
        }
        if self.has_line() {
            search.linked_in = Some(search.rounds);
        }
        // A relay that moves at once keeps its children.
        if now - search.since >= self.interval() {
            self.figures[0].store(0, Relaxed);
        }
        for candidate in self.candidates.news() {
            search.untried.push_front(candidate);
            search.until = search.until.min(now + SOON);
        }
        // All children of a relay that has failed may be greeting this one.
        if now >= search.until && self.has_line() && !(search.is_refused || search.is_reprieved) {
            (search.until, search.is_reprieved) = (now + self.timeout, true);
        }
        if now < search.until {
            return Ok(Stage::Searching(search));
        }
        if search.untried.is_empty() {
            (search.untried, search.rounds) = (self.candidates.round()?, search.rounds.saturating_add(1));
            // The one that has just failed comes last.
            search.untried.make_contiguous().sort_by_key(|it| Some(&it.address) == self.parent());
        }
        // Now and then it waits long, for a machine on which everything is late.
        search.until = now + if search.rounds.is_multiple_of(4) { 4 * self.timeout } else { self.timeout / 2 };
        if let Some(candidate) = search.untried.pop_front().filter(|it| self.candidates.includes(it)) {
            self.dial(&candidate)?;
            (self.next_greeting, search.is_refused, search.is_alive, search.is_reprieved) = (now, false, false, false);
        } else {
            search.until = now + self.interval();
        }
        Ok(Stage::Searching(search))
    }

    /// While the root is away, each node waits ever longer at its own parent, and only glances at the others.
    fn rest_after_refusal(&self, search: &Search, dialled: Option<&Candidate>, signs: Signs) -> Duration {
        match dialled {
            Some(it) if Some(&it.address) == self.parent() => self.interval() * search.rounds.min(LONGEST_REST),
            _ if signs.is_linked || (search.rounds == 1 && !search.untried.is_empty()) => SOON,
            _ => self.interval(),
        }
    }

    fn adopt(&mut self, candidate: Arc<Candidate>, level: u8, was_linked: bool, now: Instant) -> Result<Stage> {
        let rivals = if level == 1 { self.candidates.ahead_of(&candidate.address) } else { &[] };
        let lookout = Lookout::new(rivals, &self.history.wire, now)?;
        if self.parent() != Some(&candidate.address) {
            log!(Info, "{}: its parent is now {}, at level {level}", self.label, candidate.address);
            self.figures[1].fetch_add((self.parent.is_some()).into(), Relaxed);
            self.parent = Some(candidate);
        }
        self.figures[0].store(u64::from(level) + 1, Relaxed);
        self.asked_at = None;
        Ok(Stage::Keeping(Tenure { lookout, ..Tenure::new(now, was_linked, true) }))
    }

    fn dial(&mut self, candidate: &Arc<Candidate>) -> Result<()> {
        if self.dialled.as_ref().is_none_or(|(known, _)| !Arc::ptr_eq(known, candidate)) {
            (self.dialled, self.asked_at) = (None, None);
            self.line().dial(candidate)?;
            self.dialled = Some((candidate.clone(), os::random()));
        }
        Ok(())
    }
}

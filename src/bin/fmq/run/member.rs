//! What the conductor knows of one instance.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Instant;

use fmq::device::State;
use fmq::device::remote::Report;
use fmq::os::Deadline;

/// How far an instance has come. At the start of a run, all take each step together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// It is yet to be started, for the first time or again.
    Due,
    Started,
    Registered,
    Bound,
    Ready,
    /// Each of its sub-channels has its peers.
    Linked,
    /// From here on it goes its own way, until it is told to finish.
    Running,
    Ended,
}

/// Of the messages that wait for a receiver after their sender has closed.
#[derive(Clone, Copy)]
pub struct Leftovers {
    /// `None` until the receiver has told.
    pub most: Option<u64>,
    pub next_look: Deadline,
    pub is_asked: bool,
}

pub struct Member {
    pub step: Step,
    pub step_since: Instant,
    /// It has been asked for the next step.
    pub is_under_way: bool,
    /// When it is due, or else by when it must have taken its step.
    pub deadline: Deadline,
    /// None until it has registered.
    pub state: Option<State>,
    pub report: Option<Box<Report>>,
    pub owes_report: bool,
    pub leftovers: Leftovers,
    pub is_finishing: bool,
    /// Why it is being killed, or has failed for good. An empty text stands for no fault of its own.
    pub fault: Option<String>,
    pub restarts: u32,
    pub failures_in_a_row: u32,
    /// In this life or an earlier one.
    pub has_run: bool,
}

impl Member {
    pub fn new() -> Self {
        Self {
            step: Step::Due,
            step_since: Instant::now(),
            is_under_way: false,
            deadline: Deadline::Now,
            state: None,
            report: None,
            owes_report: false,
            leftovers: Leftovers { most: Some(0), next_look: Deadline::Never, is_asked: false },
            is_finishing: false,
            fault: None,
            restarts: 0,
            failures_in_a_row: 0,
            has_run: false,
        }
    }

    pub fn reach(&mut self, step: Step) {
        (self.step, self.step_since) = (step, Instant::now());
        (self.is_under_way, self.deadline) = (false, Deadline::Never);
        self.has_run |= step == Step::Running;
    }

    pub fn is_alive(&self) -> bool {
        !matches!(self.step, Step::Due | Step::Ended)
    }

    /// It is on its way out, whether or not it was told to.
    pub fn has_left_run(&self) -> bool {
        self.step == Step::Running && self.state.is_some_and(|state| state as u32 > State::Running as u32)
    }

    /// It may have closed some of its channels, and wait on the others.
    pub fn is_closing(&self) -> bool {
        self.is_alive() && self.state == Some(State::ResettingDevice)
    }

    /// A number that changes with its state, and with each message that it moves or that leaves its queues.
    pub fn progress(&self) -> u64 {
        let channels = self.report.iter().flat_map(|report| &report.channels);
        let traffic: Vec<_> = channels.map(|it| (it.received.messages, it.sent.messages, it.sent.queued)).collect();
        BuildHasherDefault::<DefaultHasher>::default().hash_one((self.state, traffic))
    }

    /// It answers, and has nothing to do until a message comes.
    pub fn is_idle(&self) -> bool {
        let channels = || self.report.iter().flat_map(|report| &report.channels);
        let has_input = channels().any(|it| it.received.queued.is_some_and(|count| count > 0));
        !self.owes_report && !has_input && channels().any(|it| it.received.is_waiting)
    }

    /// It answers, and it is a peer that keeps it from ending.
    pub fn awaits_peer(&self) -> bool {
        let mut channels = self.report.iter().flat_map(|report| &report.channels);
        !self.owes_report && (self.is_closing() || channels.any(|it| it.received.is_waiting || it.sent.is_waiting))
    }
}

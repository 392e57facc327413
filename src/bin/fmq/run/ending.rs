//! When each instance is told to finish, and what becomes of one that does not.
//!
//! A finishing device first processes all that its upstream peers send, so the end runs down the topology by itself.

use std::time::{Duration, Instant};

use fmq::device::remote::Request;
use fmq::os::Deadline;

use super::conductor::Conductor;
use super::member::{Member, Step};
use crate::agent::protocol::{Order, Purpose};

/// For a device to end by itself, before it is stopped for want of receivers, or with a signal.
const GRACE: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// A loop is empty once all its devices have waited for input this long.
const QUIET: Duration = Duration::from_millis(500);
const FIRST_NOTICE: Duration = Duration::from_secs(5);
const NOTICE_INTERVAL: Duration = Duration::from_secs(30);
/// For the agents to kill their devices and clear up.
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// Since when a number has been the same.
#[derive(Clone, Copy)]
struct Stillness(u64, Instant);

impl Stillness {
    fn age(this: &mut Option<Self>, value: u64) -> Duration {
        *this = this.filter(|it| it.0 == value).or(Some(Self(value, Instant::now())));
        this.map_or(Duration::ZERO, |it| it.1.elapsed())
    }
}

#[derive(Clone, Default)]
struct StageEnd {
    /// Since when nothing has come from upstream, and since when nobody has wanted its output.
    dry_since: Option<Instant>,
    unwanted_since: Option<Instant>,
    stillness: Option<Stillness>,
    is_empty: bool,
}

pub struct Ending {
    has_begun: bool,
    stages: Vec<StageEnd>,
    next_look: Deadline,
    stillness: Option<Stillness>,
    next_notice: Duration,
    give_up: Deadline,
    /// The agents are not waited for any more.
    pub is_abandoned: bool,
}

impl Ending {
    pub fn new(stages: usize) -> Self {
        Self {
            has_begun: false,
            stages: vec![StageEnd::default(); stages],
            next_look: Deadline::Never,
            stillness: None,
            next_notice: FIRST_NOTICE,
            give_up: Deadline::Never,
            is_abandoned: false,
        }
    }

    /// Whether the whole run has been told to end.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }
}

impl Conductor {
    /// Ends the run with no loss. `reason` follows "because".
    pub fn end(&mut self, reason: &str) {
        if std::mem::replace(&mut self.ending.has_begun, true) {
            return;
        }
        self.ending.stillness = None;
        if self.members.iter().any(Member::is_alive) {
            self.console.say(format_args!("stopping from upstream to downstream, because {reason}"));
        }
        for instance in self.select(|member| member.step < Step::Running) {
            if self.is_returning(instance) && self.await_return(instance) {
                continue;
            }
            let member = &mut self.members[instance];
            if member.step < Step::Registered {
                self.kill(instance, String::new());
            } else if member.step < Step::Linked || !member.is_under_way {
                // It has no data yet, and may be in a wait that only this cuts short.
                member.is_finishing = true;
                self.ask(instance, Purpose::None, Request::Quit);
            }
        }
    }

    /// Says whether the stop waits for it. Nobody may be there to start an external device.
    fn await_return(&mut self, instance: usize) -> bool {
        let name = self.name(instance);
        if self.device(instance).is_external {
            self.fail(format!("{name} has not come back, so what is queued for it is lost"));
            self.kill(instance, String::new());
            return false;
        }
        self.console.say(format_args!("the stop waits for the restart of {name}, which is to empty its queues"));
        if self.members[instance].step == Step::Due {
            self.members[instance].deadline = Deadline::Now;
        }
        true
    }

    pub fn abort(&mut self) {
        self.ending.has_begun = true;
        if self.ending.give_up == Deadline::Never {
            self.ending.give_up = Deadline::after(ABORT_TIMEOUT);
            self.fail("all devices are killed, as asked, and what was queued is lost".into());
        }
        (0..self.members.len()).for_each(|instance| self.kill(instance, String::new()));
    }

    pub fn advance_end(&mut self) {
        // What is downstream of a device that is away would take that for the end of its input.
        let must_wait = self.ending.has_begun && self.start.expects_peer;
        if (self.start.is_complete || self.ending.has_begun) && !must_wait {
            self.finish_stages();
            self.watch_progress();
        }
        if self.members.iter().all(|member| member.step == Step::Ended) {
            self.ending.give_up =
                self.ending.give_up.min(Deadline::after(self.plan.topology.stop_timeout.max(ABORT_TIMEOUT)));
        }
        if self.is_due(self.ending.give_up) {
            for host in 0..self.agents.len() {
                if !self.agents[host].events.has_ended() {
                    self.fail(format!("the agent on {} does not answer, and is left behind", self.plan.hosts[host]));
                    self.agents[host].abandon();
                }
            }
            self.ending.is_abandoned = true;
        }
    }

    fn instances_of(&self, stage: usize) -> Vec<usize> {
        self.flow.stages[stage].devices.iter().flat_map(|&device| self.plan.groups[device].clone()).collect()
    }

    fn finish_stages(&mut self) {
        let count = self.flow.stages.len();
        let is_gone =
            |&device: &usize| self.members[self.plan.groups[device].clone()].iter().all(|it| it.step == Step::Ended);
        let has_ended: Vec<_> = self.flow.stages.iter().map(|stage| stage.devices.iter().all(is_gone)).collect();
        let is_whole: Vec<_> = self.flow.stages.iter().map(|stage| !stage.devices.iter().any(is_gone)).collect();
        let mut is_wanted = vec![false; count];
        for (number, stage) in self.flow.stages.iter().enumerate().rev() {
            let served = &self.plan.topology.devices[stage.devices[0]].role.serves;
            let is_goal = stage.is_goal && (served.is_empty() || !served.iter().all(is_gone));
            is_wanted[number] = (is_goal && is_whole[number]) || stage.clients.iter().any(|&it| is_wanted[it]);
        }
        for number in (0..count).filter(|&number| !has_ended[number]) {
            let stage = &self.flow.stages[number];
            let is_source = stage.is_fed || (stage.upstream.is_empty() && is_whole[number]);
            let is_dry = (self.ending.has_begun || !is_source) && stage.upstream.iter().all(|&it| has_ended[it]);
            if (self.ending.has_begun && stage.sees_its_end) || (is_dry && self.has_drained(number)) {
                self.finish(number);
            } else if !is_wanted[number] && !self.ending.has_begun {
                let since = *self.ending.stages[number].unwanted_since.get_or_insert_with(Instant::now);
                let due = self.instances_of(number).into_iter().filter(|&it| self.may_finish(it)).collect::<Vec<_>>();
                if !due.is_empty() && self.is_due(Deadline::At(since + GRACE)) {
                    let names = Self::list(due.into_iter().map(|instance| self.name(instance)), ", ");
                    self.console.say(format_args!("stopping {names}, because all that is downstream has ended"));
                    self.finish(number);
                }
            }
        }
    }

    /// For a stage with nothing left upstream: whether it can be told so.
    fn has_drained(&mut self, number: usize) -> bool {
        let since = *self.ending.stages[number].dry_since.get_or_insert_with(Instant::now);
        let stage = &self.flow.stages[number];
        let can_tell = stage.devices.iter().all(|&device| self.plan.topology.devices[device].is_supervised);
        let is_loop = stage.is_loop;
        if !self.instances_of(number).into_iter().any(|instance| self.may_finish(instance)) {
            return true;
        }
        match (can_tell, is_loop) {
            (false, _) => self.is_due(Deadline::At(since + GRACE)),
            (true, false) => true,
            // Messages may go round for ever.
            (true, true) => {
                self.ending.stages[number].is_empty
                    || (self.ending.has_begun && self.is_due(Deadline::At(since + self.plan.topology.stop_timeout / 2)))
            }
        }
    }

    fn may_finish(&self, instance: usize) -> bool {
        self.members[instance].step == Step::Running && !self.members[instance].is_finishing
    }

    fn finish(&mut self, stage: usize) {
        for instance in self.instances_of(stage).into_iter().filter(|&it| self.may_finish(it)).collect::<Vec<_>>() {
            self.members[instance].is_finishing = true;
            match self.device(instance).is_supervised {
                true => self.ask(instance, Purpose::None, Request::Finish),
                false => self.order(instance, Order::Terminate(instance)),
            }
        }
    }

    /// While anything is ending, follows the reports of all that still live.
    fn watch_progress(&mut self) {
        let is_draining = |(number, it): (usize, &StageEnd)| {
            it.dry_since.is_some() && self.instances_of(number).into_iter().any(|it| self.members[it].is_alive())
        };
        let is_ending = |it: &Member| it.is_alive() && (self.ending.has_begun || it.is_finishing || it.has_left_run());
        if !self.members.iter().any(is_ending) && !self.ending.stages.iter().enumerate().any(is_draining) {
            self.ending.next_look = Deadline::Never;
            return;
        }
        self.ending.next_look = self.ending.next_look.min(Deadline::after(LOOK_INTERVAL));
        if !self.is_due(self.ending.next_look) {
            return;
        }
        self.ending.next_look = Deadline::after(LOOK_INTERVAL);
        self.find_empty_loops();
        let living = self.select(Member::is_alive);
        let progress = living.iter().map(|&it| self.members[it].progress()).fold(0, u64::wrapping_add);
        let stalled = Stillness::age(&mut self.ending.stillness, progress);
        if stalled < FIRST_NOTICE {
            self.ending.next_notice = FIRST_NOTICE;
        }
        if self.ending.has_begun && stalled > self.plan.topology.stop_timeout {
            self.ending.stillness = None;
            for instance in self.culprits(&living) {
                self.kill(instance, format!("{} for {stalled:.0?}, and was killed", self.describe_stall(instance)));
            }
        } else if let Some(relay) = self.find_hung_relay(&living).filter(|_| stalled > FIRST_NOTICE) {
            self.ending.stillness = None;
            let (name, stall) = (self.name(relay), self.describe_stall(relay));
            self.console.say(format_args!("{name} {stall}, and is killed; the other relays have served its children"));
            self.kill(relay, String::new());
        } else if stalled > self.ending.next_notice {
            self.ending.next_notice += NOTICE_INTERVAL;
            let stalls =
                self.culprits(&living).into_iter().map(|it| format!("{} {}", self.name(it), self.describe_stall(it)));
            self.console.say(format_args!("the stop waits: {}", Self::list(stalls, "; ")));
        }
        living.into_iter().for_each(|instance| self.ask_for_report(instance));
    }

    fn find_empty_loops(&mut self) {
        for number in (0..self.flow.stages.len()).filter(|&number| self.flow.stages[number].is_loop) {
            let members =
                || self.instances_of(number).into_iter().map(|it| &self.members[it]).filter(|it| it.is_alive());
            let (is_idle, progress) =
                (members().all(Member::is_idle), members().map(Member::progress).fold(0, u64::wrapping_add));
            let end = &mut self.ending.stages[number];
            end.is_empty = end.dry_since.is_some() && Stillness::age(&mut end.stillness, progress) >= QUIET && is_idle;
        }
    }

    /// One that is the last of its level.
    fn find_hung_relay(&self, living: &[usize]) -> Option<usize> {
        living.iter().copied().filter(|&it| self.members[it].is_finishing && self.members[it].owes_report).find(|&it| {
            let device = self.plan.instances[it].device;
            let is_gone = |other: usize| other == it || self.members[other].step == Step::Ended;
            self.plan.topology.is_redundant(device) && self.plan.groups[device].clone().all(is_gone)
        })
    }

    /// Those that hold the others up, or else all.
    fn culprits(&self, living: &[usize]) -> Vec<usize> {
        let is_culprit = |&instance: &usize| {
            let member = &self.members[instance];
            (member.is_finishing || member.has_left_run() || member.owes_report) && !member.awaits_peer()
        };
        let culprits: Vec<_> = living.iter().copied().filter(is_culprit).collect();
        if culprits.is_empty() { living.to_vec() } else { culprits }
    }

    fn describe_stall(&self, instance: usize) -> String {
        let member = &self.members[instance];
        match (member.state, member.report.as_ref().and_then(|report| report.finishing.as_ref())) {
            (None, _) if self.device(instance).is_supervised => "has not registered".into(),
            (None, _) => "has not ended".into(),
            (Some(state), _) if member.owes_report => format!("has not answered in {state}"),
            (_, Some(obstacle)) => format!("has waited for {obstacle}"),
            (Some(state), None) => format!("has not left {state}"),
        }
    }
}

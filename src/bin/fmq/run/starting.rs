//! The way to `RUNNING`: at first for all instances together, and later for each that is restarted.

use std::time::{Duration, Instant};

use fmq::device::State;
use fmq::device::remote::{self, Answer, Request};
use fmq::os::Deadline;
use fmq::transport::{SocketType, TransportKind};

use super::conductor::Conductor;
use super::member::{Member, Step};
use crate::agent::protocol::{Launch, Order, Purpose};
use crate::text::counted;
use crate::topology::Restart;

const FIRST_NOTICE: Duration = Duration::from_secs(5);
const NOTICE_INTERVAL: Duration = Duration::from_secs(30);
/// Nothing announces a peer, so devices that lack one are asked again, ever more rarely.
const FIRST_LOOK: Duration = Duration::from_millis(2);
const RAREST_LOOK: Duration = Duration::from_millis(100);
/// A peer that is closing links only if it has kept a queue, and so is waited for no longer than this.
const CLOSING_PEER_WAIT: Duration = Duration::from_secs(3);
/// An orphaned device takes at most so many times the `stop-timeout`, even if it makes progress.
pub const ORPHAN_TIMEOUTS: u32 = 10;

pub struct Start {
    began: Instant,
    /// By when each host must have answered.
    deadline: Deadline,
    pub is_complete: bool,
    /// What the devices were last told: that a receiver is on its way back.
    pub expects_peer: bool,
    next_notice: Deadline,
    next_look: Deadline,
    look_interval: Duration,
}

impl Start {
    pub fn new(timeout: Duration) -> Self {
        Self {
            began: Instant::now(),
            deadline: Deadline::after(timeout),
            is_complete: false,
            expects_peer: false,
            next_notice: Deadline::after(FIRST_NOTICE),
            next_look: Deadline::Never,
            look_interval: FIRST_LOOK,
        }
    }
}

impl Conductor {
    pub fn advance_start(&mut self) {
        self.announce_returns();
        if self.ending.has_begun() && !self.start.expects_peer {
            return;
        }
        let silent: Vec<_> = (0..self.agents.len()).filter(|&host| self.agents[host].folder.is_none()).collect();
        if !silent.is_empty() {
            return self.await_hosts(&silent);
        }
        let others = || (0..self.members.len()).filter(|&instance| !self.starts_last(instance));
        let slowest = others().map(|instance| self.members[instance].step).min().unwrap_or(Step::Running);
        let deepest = others().filter(|&it| self.members[it].step < Step::Running).map(|it| self.depth(it)).max();
        if slowest >= Step::Running && !std::mem::replace(&mut self.start.is_complete, true) {
            let (count, seconds) = (counted(self.members.len(), "device"), self.start.began.elapsed().as_secs_f64());
            self.console
                .say(format_args!("run {:?} is RUNNING, with {count}, after {seconds:.2} s", self.plan.site.run));
            self.console.dismiss_witness();
        }
        for instance in 0..self.members.len() {
            let member = &self.members[instance];
            let (step, deadline) = (member.step, member.deadline);
            let is_between_steps = !member.is_under_way && (Step::Registered..Step::Running).contains(&step);
            // Receivers run before their senders, so that no queue overflows and no subscription is late.
            let is_its_turn = slowest >= step && (step != Step::Linked || deepest == Some(self.depth(instance)));
            if is_between_steps && (is_its_turn || self.start.is_complete) {
                self.take_step(instance);
            } else if (step > Step::Due || self.start.is_complete || !self.starts_last(instance))
                && self.is_due(deadline)
            {
                match step {
                    Step::Due => self.launch(instance),
                    _ => self.kill(instance, format!("{}, and was killed", self.describe_delay(instance))),
                }
            }
        }
        self.look_for_peers();
        self.mention_delays();
    }

    /// It is being restarted, and messages may be queued for it.
    pub fn is_returning(&self, instance: usize) -> bool {
        self.start.is_complete
            && self.members[instance].step < Step::Running
            && self.flow.receives[self.plan.instances[instance].device]
            && !self.device(instance).is_optional
    }

    /// A sender that ended meanwhile would otherwise drop its queue.
    fn announce_returns(&mut self) {
        let is_expected = (0..self.members.len()).any(|instance| self.is_returning(instance));
        if std::mem::replace(&mut self.start.expects_peer, is_expected) != is_expected {
            for instance in self.select(Member::is_alive) {
                self.ask(instance, Purpose::None, Request::ExpectPeer(is_expected));
            }
        }
    }

    fn await_hosts(&mut self, silent: &[usize]) {
        let names = Self::list(silent.iter().map(|&host| self.plan.hosts[host].clone()), ", ");
        if self.is_due(self.start.deadline) {
            self.fail(format!("no agent has started on {names} within the start-timeout"));
        } else if self.is_due(self.start.next_notice) {
            self.start.next_notice = Deadline::after(NOTICE_INTERVAL);
            self.console.say(format_args!("waiting for an agent to start on {names}"));
        }
    }

    fn depth(&self, instance: usize) -> usize {
        self.flow.stages[self.flow.stage_of[self.plan.instances[instance].device]].depth
    }

    /// A sender that cannot be held back is started only when all others run.
    fn starts_last(&self, instance: usize) -> bool {
        !self.device(instance).is_supervised && !self.flow.receives[self.plan.instances[instance].device]
    }

    fn launch(&mut self, number: usize) {
        let (instance, device) = (&self.plan.instances[number], self.device(number));
        let links = self.agents[instance.host].folder.clone().unwrap_or_default();
        let resumed = self.members[number].has_run.then(|| (remote::RESUMED_VARIABLE.into(), "1".into()));
        let launch = Launch {
            id: instance.id.clone(),
            command: self.plan.command(instance),
            flags: self.plan.flags(instance, &links),
            folder: self.plan.topology.folder.clone(),
            environment: self
                .environment
                .iter()
                .cloned()
                .chain(self.plan.environment(instance))
                .chain(resumed)
                .collect(),
            cpus: self.plan.cpus(instance),
            is_external: device.is_external,
            is_supervised: device.is_supervised,
        };
        self.members[number].reach(if launch.is_supervised { Step::Started } else { Step::Running });
        if launch.is_supervised {
            self.set_under_way(number);
        }
        self.order(number, Order::Start(number, launch));
    }

    fn set_under_way(&mut self, instance: usize) {
        // A person may be stepping through it.
        let is_patient = self.device(instance).is_external;
        let deadline = if is_patient { Deadline::Never } else { Deadline::after(self.plan.topology.start_timeout) };
        (self.members[instance].is_under_way, self.members[instance].deadline) = (true, deadline);
        self.is_due(deadline);
    }

    pub fn invite(&mut self, instance: usize, command: &str) {
        let words = ["fmq", "join", "--run", &self.plan.site.run, &self.plan.instances[instance].id];
        let (name, join) = (self.name(instance), shlex::try_join(words).unwrap_or_default());
        let rest = if self.device(instance).command.is_empty() { " -- PROGRAM" } else { "" };
        self.console.say(format_args!("waiting for {name}; start it with: {join}{rest}"));
        self.console.say(format_args!("or with: {command}"));
        self.console.dismiss_witness();
    }

    pub fn register(&mut self, instance: usize, state: State) {
        let patience = self.plan.topology.stop_timeout;
        let ending = remote::Ending {
            inputs: Some(self.flow.inputs[self.plan.instances[instance].device].clone()),
            kept: self.kept_outputs(instance),
            patience_ms: patience.as_millis() as u64,
            limit_ms: (patience * ORPHAN_TIMEOUTS).as_millis() as u64,
        };
        self.ask(instance, Purpose::None, Request::Ending(ending));
        if self.start.expects_peer {
            self.ask(instance, Purpose::None, Request::ExpectPeer(true));
        }
        self.members[instance].state = Some(state);
        self.members[instance].reach(Step::Registered);
    }

    /// Those that push on shmem to a receiver that may be restarted.
    fn kept_outputs(&self, instance: usize) -> Vec<String> {
        let may_need_successor = |&peer: &usize| {
            let (receiver, inputs) = (&self.plan.instances[peer], &self.flow.inputs[self.plan.instances[peer].device]);
            // One with several inputs may never read one of them to its end, and the run would then not end.
            let has_one_input = matches!(&inputs[..], [name] if receiver.channels[name].sub_channels.len() == 1);
            self.device(peer).restart == Restart::OnFailure && has_one_input && self.depth(peer) > self.depth(instance)
        };
        let channels = self.plan.instances[instance].channels.iter();
        let pushes =
            channels.filter(|(_, it)| (it.socket_type, it.transport) == (SocketType::Push, TransportKind::Shmem));
        let all =
            pushes.flat_map(|(name, it)| it.sub_channels.iter().enumerate().map(move |(index, it)| (name, index, it)));
        let kept = all.filter(|(.., sub_channel)| sub_channel.peers.iter().all(may_need_successor));
        kept.filter(|(.., it)| !it.peers.is_empty()).map(|(name, index, _)| format!("{name}[{index}]")).collect()
    }

    fn take_step(&mut self, instance: usize) {
        match self.members[instance].step {
            Step::Registered => self.ask(instance, Purpose::Step, Request::Reach(State::Bound)),
            Step::Bound => self.ask(instance, Purpose::Step, Request::Reach(State::Ready)),
            Step::Ready => {
                (self.start.look_interval, self.start.next_look) = (FIRST_LOOK, Deadline::after(FIRST_LOOK));
                self.ask_for_report(instance);
            }
            Step::Linked => self.ask(instance, Purpose::Step, Request::Reach(State::Running)),
            _ => return,
        }
        self.set_under_way(instance);
    }

    pub fn note_step(&mut self, instance: usize, answer: Answer) {
        let next = match (answer, self.members[instance].step) {
            (Answer::Done, Step::Registered) => Step::Bound,
            (Answer::Done, Step::Bound) => Step::Ready,
            (Answer::Done, Step::Linked) => Step::Running,
            (Answer::Controlled(controller), _) => {
                self.console.say(format_args!("{} takes its states from {controller:?}", self.name(instance)));
                Step::Running
            }
            // It is on its way out, and its end will tell why.
            _ => return,
        };
        self.members[instance].reach(next);
    }

    fn look_for_peers(&mut self) {
        let lonely = self.select(|member| member.step == Step::Ready && member.is_under_way);
        if !lonely.is_empty() && self.is_due(self.start.next_look) {
            self.start.look_interval = (self.start.look_interval * 3 / 2).min(RAREST_LOOK);
            self.start.next_look = Deadline::after(self.start.look_interval);
            lonely.into_iter().for_each(|instance| self.ask_for_report(instance));
        }
    }

    pub fn check_peers(&mut self, instance: usize) {
        let member = &self.members[instance];
        if member.step == Step::Ready && member.is_under_way && self.missing_peers(instance).is_none() {
            self.members[instance].reach(Step::Linked);
        }
    }

    /// The first sub-channel that lacks some, by the last report. Peers that have left or are away do not count.
    fn missing_peers(&self, instance: usize) -> Option<String> {
        let has_waited = self.members[instance].step_since.elapsed() > CLOSING_PEER_WAIT;
        let is_there = |&&peer: &&usize| {
            let member = &self.members[peer];
            (Step::Ready..Step::Ended).contains(&member.step)
                && !self.starts_last(peer)
                && member.state != Some(State::Exiting)
                && !(member.is_closing() && has_waited)
        };
        // The children of a relay that restarts have moved to another.
        let device = self.plan.instances[instance].device;
        let is_optional = |name: &str| self.start.is_complete && self.plan.topology.is_in_tree(device, name);
        self.members[instance].report.iter().flat_map(|report| &report.channels).find_map(|reported| {
            let (name, index) = reported.name.strip_suffix(']')?.rsplit_once('[').filter(|it| !is_optional(it.0))?;
            let planned =
                self.plan.instances[instance].channels.get(name)?.sub_channels.get(index.parse::<usize>().ok()?)?;
            let wanted = planned.peers.iter().filter(is_there).count();
            let text = || format!("{} of {} on {}", reported.peers, counted(wanted, "peer"), reported.name);
            (reported.peers < wanted as u64).then(text)
        })
    }

    fn describe_delay(&self, instance: usize) -> String {
        let member = &self.members[instance];
        match (member.state, self.missing_peers(instance).filter(|_| member.step == Step::Ready)) {
            (None, _) => "has not registered".into(),
            (_, Some(peers)) if !member.owes_report => format!("has only {peers}"),
            (Some(state), _) => format!("has not left {state}"),
        }
    }

    fn mention_delays(&mut self) {
        let late = self.select(|member| member.is_under_way);
        let late: Vec<_> = late.into_iter().filter(|&instance| !self.device(instance).is_external).collect();
        if !self.start.is_complete && !late.is_empty() && self.is_due(self.start.next_notice) {
            self.start.next_notice = Deadline::after(NOTICE_INTERVAL);
            let delays = late.into_iter().map(|it| format!("{} {}", self.name(it), self.describe_delay(it)));
            self.console.say(format_args!("the start waits: {}", Self::list(delays, "; ")));
        }
    }
}

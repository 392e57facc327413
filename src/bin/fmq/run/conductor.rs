//! The one place where a run's decisions are taken. It hears the agents' events, and sends them orders.
//!
//! This file has the events and the failures. `starting` leads to `RUNNING`, and `ending` from there.
//! `leftovers` knows what a failure has cost.

use std::collections::HashSet;
use std::time::Duration;

use fmq::device::State;
use fmq::device::remote::{Answer, Request};
use fmq::error::{Result, bail};
use fmq::os::Deadline;
use fmq::text::plain;

use super::console::Console;
use super::ending::Ending;
use super::flow::Flow;
use super::hosts::Agent;
use super::member::{Member, Step};
use super::starting::Start;
use crate::agent::protocol::{Event, Order, Purpose};
use crate::text::counted;
use crate::topology::{Device, Plan, Restart};

/// It doubles with each failure in a row.
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A failure after so long in `RUNNING` is the first of a new row.
const PROVEN: Duration = Duration::from_secs(60);
const MOST_NAMED: usize = 5;

pub struct Conductor {
    pub plan: Plan,
    pub flow: Flow,
    pub console: Console,
    /// By host.
    pub agents: Vec<Agent>,
    /// By instance.
    pub members: Vec<Member>,
    /// For each device.
    pub environment: Vec<(String, String)>,
    pub start: Start,
    pub ending: Ending,
    failures: Vec<String>,
    lost_hosts: HashSet<usize>,
    is_closing: bool,
    /// The earliest time that was asked for in this turn.
    wake: Deadline,
}

impl Conductor {
    pub fn new(plan: Plan, console: Console, agents: Vec<Agent>, environment: Vec<(String, String)>) -> Self {
        let flow = Flow::of(&plan.topology);
        Self {
            members: plan.instances.iter().map(|_| Member::new()).collect(),
            start: Start::new(plan.topology.start_timeout),
            ending: Ending::new(flow.stages.len()),
            failures: Vec::new(),
            lost_hosts: HashSet::new(),
            is_closing: false,
            wake: Deadline::Never,
            plan,
            flow,
            console,
            agents,
            environment,
        }
    }

    pub fn device(&self, instance: usize) -> &Device {
        self.plan.device(&self.plan.instances[instance])
    }

    /// With its host, if there are several.
    pub fn name(&self, instance: usize) -> String {
        let instance = &self.plan.instances[instance];
        match &self.plan.hosts[..] {
            [_] => instance.id.clone(),
            hosts => format!("{} on {}", instance.id, hosts[instance.host]),
        }
    }

    /// The first few, and how many more there are.
    pub fn list(texts: impl IntoIterator<Item = String>, separator: &str) -> String {
        let mut texts = texts.into_iter();
        let first = texts.by_ref().take(MOST_NAMED).collect::<Vec<_>>().join(separator);
        match texts.count() {
            0 => first,
            more => format!("{first}{separator}and {more} more"),
        }
    }

    pub fn select(&self, is_wanted: impl Fn(&Member) -> bool) -> Vec<usize> {
        (0..self.members.len()).filter(|&instance| is_wanted(&self.members[instance])).collect()
    }

    pub fn order(&self, instance: usize, order: Order) {
        self.agents[self.plan.instances[instance].host].send(order);
    }

    pub fn ask(&self, instance: usize, purpose: Purpose, request: Request) {
        self.order(instance, Order::Ask(instance, purpose, request));
    }

    pub fn ask_for_report(&mut self, instance: usize) {
        let member = &mut self.members[instance];
        if member.is_alive() && member.state.is_some() && !std::mem::replace(&mut member.owes_report, true) {
            self.ask(instance, Purpose::Report, Request::Report);
        }
    }

    /// `fault` is empty if it has done no wrong.
    pub fn kill(&mut self, instance: usize, fault: String) {
        let member = &mut self.members[instance];
        match member.step {
            Step::Due | Step::Ended => member.reach(Step::Ended),
            _ => {
                member.fault.get_or_insert(fault);
                member.deadline = Deadline::Never;
                self.order(instance, Order::Kill(instance));
            }
        }
    }

    /// Says whether the time has come, and otherwise makes sure of a turn when it does.
    pub fn is_due(&mut self, deadline: Deadline) -> bool {
        let has_passed = deadline != Deadline::Never && deadline.has_passed();
        self.wake = self.wake.min(if has_passed { Deadline::Now } else { deadline });
        has_passed
    }

    pub fn hear(&mut self, host: usize, event: Event) {
        let host_name = self.plan.hosts[host].clone();
        match event {
            Event::Opened(folder, name) => {
                (self.agents[host].folder, self.agents[host].is_elsewhere) =
                    (Some(folder), name != fmq::os::host_name());
            }
            Event::Refused(cause) => self.lose(host, &cause),
            Event::Interrupted => self.end(&format!("the agent on {host_name} got a signal")),
            Event::Remark(text) if self.plan.hosts.len() > 1 => self.console.say(format_args!("{host_name}: {text}")),
            Event::Remark(text) => self.console.say(text),
            Event::Output(instance, lines) => self.console.pass_on(instance, &lines),
            Event::Awaited(instance, command) => self.invite(instance, &command),
            Event::Registered(instance, state) => self.register(instance, state),
            Event::Entered(instance, state) => {
                self.members[instance].state = Some(state);
                match state {
                    State::Error => self.members[instance].deadline = Deadline::after(self.plan.topology.stop_timeout),
                    State::ResettingDevice | State::Exiting => {
                        self.expect_leftovers_of(instance, state == State::Exiting)
                    }
                    _ => {}
                }
            }
            Event::Answered(instance, Purpose::Step, answer) => self.note_step(instance, answer),
            Event::Answered(instance, Purpose::Report, Answer::Report(report)) => {
                (self.members[instance].report, self.members[instance].owes_report) = (Some(report), false);
                self.check_peers(instance);
            }
            Event::Answered(instance, Purpose::Leftovers, Answer::Report(it)) => self.note_leftovers(instance, &it),
            Event::Answered(..) | Event::Found(..) => {}
            Event::Ended(instance, fault) => self.note_end(instance, fault),
        }
    }

    /// Its devices finish by themselves, if they still exist.
    pub fn lose(&mut self, host: usize, cause: &str) {
        if !self.lost_hosts.insert(host) || self.is_closing {
            return;
        }
        for (member, _) in self.members.iter_mut().zip(&self.plan.instances).filter(|(_, it)| it.host == host) {
            member.reach(Step::Ended);
        }
        self.fail(format!("{}: {cause}", self.plan.hosts[host]));
    }

    pub fn fail(&mut self, failure: String) {
        self.console.say(&failure);
        self.failures.push(failure);
        self.end("of this failure");
    }

    fn note_end(&mut self, instance: usize, fault: Option<String>) {
        let (name, device) = (self.name(instance), self.device(instance));
        let (policy, max_restarts, is_optional) = (device.restart, device.max_restarts, device.is_optional);
        let loss = self.describe_leftovers(instance);
        self.expect_leftovers_of(instance, fault.is_none());
        let member = &mut self.members[instance];
        let is_proven = member.step == Step::Running && member.step_since.elapsed() > PROVEN;
        member.reach(Step::Ended);
        member.fault = member.fault.take().or(fault).filter(|fault| !fault.is_empty());
        let Some(fault) = member.fault.clone() else { return };

        let earlier = if is_proven { 0 } else { member.failures_in_a_row };
        if policy == Restart::OnFailure && earlier < max_restarts && !self.ending.has_begun() {
            let wait = FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(earlier)).min(LONGEST_BACK_OFF);
            let (deadline, restarts, failures_in_a_row) = (Deadline::after(wait), member.restarts + 1, earlier + 1);
            *member = Member { deadline, restarts, failures_in_a_row, has_run: member.has_run, ..Member::new() };
            let count = format!("{failures_in_a_row} of {max_restarts}");
            self.console.say(format_args!("{name} failed: it {fault}; restart {count} follows in {wait:?}"));
            if let Some(loss) = loss {
                self.console.say(format_args!("{loss}; the run goes on, and will end as a failure"));
                self.failures.push(loss);
            }
            return;
        }
        let history =
            if earlier > 0 { format!(" after {}", counted(earlier as usize, "restart")) } else { String::new() };
        let failure = format!("{name} failed{history}: it {fault}");
        if is_optional {
            self.console.say(format_args!("{failure}; the run goes on without it"))
        } else {
            self.fail(failure)
        }
    }

    /// Takes each decision that is due. Returns when the next may be.
    pub fn advance(&mut self) -> Deadline {
        self.wake = Deadline::Never;
        self.advance_start();
        self.advance_end();
        self.look_for_leftovers();
        if !self.is_closing && self.members.iter().all(|member| member.step == Step::Ended) {
            self.is_closing = true;
            self.agents.iter().for_each(|agent| agent.send(Order::Close));
        }
        self.wake
    }

    pub fn is_over(&mut self) -> bool {
        self.agents.iter().all(|agent| agent.events.has_ended()) || self.ending.is_abandoned
    }

    pub fn verdict(&self) -> Result<()> {
        if !self.failures.is_empty() {
            bail!(State, "the run has failed: {}", plain(&Self::list(self.failures.iter().cloned(), "; ")));
        }
        Ok(())
    }
}

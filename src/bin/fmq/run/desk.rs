//! Where `fmq status`, `top`, `metrics` and `ctl` reach a run. Their threads pass each question to the event loop.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use fmq::device::remote::{Request, Run};
use fmq::error::Result;
use fmq::os::{Deadline, Latch};
use rustix::event::PollFd;

use super::conductor::Conductor;
use super::member::Step;
use crate::agent::protocol::{Errand, Finding, Order};
use crate::topology::Side;
use crate::watch::{self, Planned, Replies, Serving, Sighting, Supervisor};

/// For an agent's look at its host, and for the way there and back.
const ERRAND_TIME: Duration = Duration::from_secs(3);

enum Call {
    Plan(Sender<Vec<Planned>>),
    Stop { at_once: bool },
    Elsewhere(Errand, Sender<Finding>),
}

struct Bell {
    calls: Sender<Call>,
    rung: Latch,
}

impl Bell {
    fn ring(&self, call: Call) {
        // Once the run has ended, the call is dropped, and its caller finds no answer.
        let _ = self.calls.send(call);
        self.rung.raise();
    }

    /// What the other hosts answer in time.
    fn send_out(&self, errand: Errand, timeout: Duration) -> impl Iterator<Item = Finding> + use<> {
        let ((sender, findings), deadline) = (mpsc::channel(), Deadline::after(timeout));
        self.ring(Call::Elsewhere(errand, sender));
        std::iter::from_fn(move || findings.recv_timeout(deadline.remaining().unwrap_or(timeout)).ok())
    }
}

impl Supervisor for Bell {
    fn plan(&self) -> Vec<Planned> {
        let (sender, plan) = mpsc::channel();
        self.ring(Call::Plan(sender));
        plan.recv().unwrap_or_default()
    }

    fn stop(&self, at_once: bool) {
        self.ring(Call::Stop { at_once });
    }

    fn look_elsewhere(&self) -> Sighting {
        let mut all = Sighting::default();
        self.send_out(Errand::Look, ERRAND_TIME).for_each(|finding| all.extend(finding.sighting));
        all
    }

    fn ask_elsewhere(&self, ids: &[String], request: &Request, timeout: Duration) -> Replies {
        let errand = Errand::Ask { ids: ids.to_vec(), request: request.clone(), timeout };
        self.send_out(errand, timeout + ERRAND_TIME).flat_map(|finding| finding.replies).collect()
    }
}

pub struct Desk {
    bell: Arc<Bell>,
    calls: Receiver<Call>,
    /// By ticket: who waits for a host's finding, and until when.
    errands: HashMap<u64, (Sender<Finding>, Deadline)>,
    last_ticket: u64,
    _serving: Serving,
}

impl Desk {
    pub fn open(run: &Run) -> Result<Self> {
        let (sender, calls) = mpsc::channel();
        let bell = Arc::new(Bell { calls: sender, rung: Latch::new()? });
        Ok(Self { _serving: watch::serve(run, bell.clone())?, bell, calls, errands: HashMap::new(), last_ticket: 0 })
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        self.bell.rung.poll_fd()
    }

    pub fn attend(&mut self, conductor: &mut Conductor) {
        self.bell.rung.lower();
        self.errands.retain(|_, (_, deadline)| !deadline.has_passed());
        for call in self.calls.try_iter() {
            match call {
                Call::Plan(caller) => {
                    drop(caller.send((0..conductor.members.len()).map(|it| planned(conductor, it)).collect()))
                }
                Call::Stop { at_once: true } => conductor.abort(),
                Call::Stop { at_once: false } => conductor.end("of fmq ctl stop"),
                Call::Elsewhere(errand, caller) => {
                    let timeout = if let Errand::Ask { timeout, .. } = errand { timeout } else { Duration::ZERO };
                    for agent in conductor.agents.iter().filter(|it| it.is_elsewhere && !it.events.has_ended()) {
                        self.last_ticket += 1;
                        self.errands.insert(self.last_ticket, (caller.clone(), Deadline::after(timeout + ERRAND_TIME)));
                        agent.send(Order::Errand(self.last_ticket, errand.clone()));
                    }
                }
            }
        }
    }

    pub fn hand_over(&mut self, ticket: u64, finding: Finding) {
        let _ = self.errands.remove(&ticket).map(|(caller, _)| caller.send(finding));
    }
}

fn planned(conductor: &Conductor, number: usize) -> Planned {
    let Conductor { plan, flow, agents, members, .. } = conductor;
    let (instance, member) = (&plan.instances[number], &members[number]);
    let peers = instance.channels.iter().flat_map(|(name, channel)| {
        let counts = channel.sub_channels.iter().map(|it| it.peers.len() as u64).enumerate();
        counts.filter(|&(_, count)| count > 0).map(move |(index, count)| (format!("{name}[{index}]"), count))
    });
    let senders = flow.feeds[instance.device].iter().map(|&link| &plan.topology.links[link]).filter_map(|link| {
        let device = link.ends[Side::From].as_ref()?.device;
        Some(match link.is_pairwise {
            true => plan.instances[plan.groups[device].start + instance.index].id.clone(),
            false => plan.topology.devices[device].name.clone(),
        })
    });
    Planned {
        id: instance.id.clone(),
        group: plan.device(instance).name.clone(),
        host: if agents[instance.host].is_elsewhere { plan.hosts[instance.host].clone() } else { String::new() },
        stage: flow.stages[flow.stage_of[instance.device]].depth as u32,
        peers: peers.collect(),
        senders: senders.collect(),
        restarts: member.restarts,
        has_ended: member.step == Step::Ended,
        failure: member.fault.clone().filter(|fault| !fault.is_empty()),
    }
}

//! Messages that wait on shmem for a receiver after their sender has closed.
//!
//! They go with the receiver if it fails, and a restart would hide that. So the run follows them until they are read.

use std::time::Duration;

use fmq::device::State;
use fmq::device::remote::{Report, Request};
use fmq::os::Deadline;
use fmq::transport::TransportKind;

use super::conductor::Conductor;
use super::member::Step;
use crate::agent::protocol::Purpose;
use crate::text::counted;
use crate::topology::Restart;

/// Longer than shmem takes to notice a sender's death.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

impl Conductor {
    /// `has_closed` is false for a sender that is still at it, or has died: what it leaves shows only later.
    pub fn expect_leftovers_of(&mut self, sender: usize, has_closed: bool) {
        let outputs = self.plan.instances[sender].channels.iter().filter(|(name, channel)| {
            channel.socket_type.can_send() && self.can_lose(sender, name) && !self.is_input(sender, name)
        });
        let peers = outputs.flat_map(|(_, it)| &it.sub_channels).flat_map(|it| &it.peers).copied();
        for receiver in peers.filter(|&peer| self.would_hide_loss(peer)).collect::<Vec<_>>() {
            let leftovers = &mut self.members[receiver].leftovers;
            match has_closed {
                true => (leftovers.most, leftovers.next_look) = (None, Deadline::Now),
                false => leftovers.next_look = Deadline::after(LOOK_INTERVAL),
            }
        }
    }

    fn would_hide_loss(&self, receiver: usize) -> bool {
        let device = self.device(receiver);
        (device.restart == Restart::OnFailure && device.is_supervised && !device.is_optional)
            && (Step::Ready..Step::Ended).contains(&self.members[receiver].step)
    }

    /// A tree has its history to fall back on.
    fn can_lose(&self, instance: usize, channel: &str) -> bool {
        let instance = &self.plan.instances[instance];
        instance.channels.get(channel).is_some_and(|it| it.transport == TransportKind::Shmem)
            && !self.plan.topology.is_in_tree(instance.device, channel)
    }

    fn is_input(&self, instance: usize, channel: &str) -> bool {
        self.flow.inputs[self.plan.instances[instance].device].iter().any(|it| it == channel)
    }

    pub fn look_for_leftovers(&mut self) {
        for receiver in self.select(|it| it.is_alive() && !it.leftovers.is_asked) {
            if self.is_due(self.members[receiver].leftovers.next_look) {
                let leftovers = &mut self.members[receiver].leftovers;
                (leftovers.is_asked, leftovers.next_look) = (true, Deadline::Never);
                self.ask(receiver, Purpose::Leftovers, Request::Report);
            }
        }
    }

    pub fn note_leftovers(&mut self, receiver: usize, report: &Report) {
        let matters = |name: &str| self.is_input(receiver, name) && self.can_lose(receiver, name);
        let inputs = report.channels.iter().filter(|it| it.name.rsplit_once('[').is_some_and(|it| matters(it.0)));
        let count: u64 = inputs.map(|it| it.leftovers).sum();
        let channels = self.plan.instances[receiver].channels.values();
        let mut peers = channels.flat_map(|it| &it.sub_channels).flat_map(|it| &it.peers);
        let may_grow = peers.any(|&peer| self.members[peer].is_closing());
        let leftovers = &mut self.members[receiver].leftovers;
        leftovers.is_asked = false;
        // Another sender has closed since the question.
        if leftovers.next_look != Deadline::Never {
            return;
        }
        // In other states the receiver may have dropped its queues already.
        if matches!(report.state, State::Ready | State::Running) {
            leftovers.most = Some(count);
        }
        if may_grow || leftovers.most != Some(0) {
            leftovers.next_look = Deadline::after(LOOK_INTERVAL);
        }
    }

    /// For a receiver that has failed.
    pub fn describe_leftovers(&self, receiver: usize) -> Option<String> {
        let loss = match self.members[receiver].leftovers.most {
            Some(0) => return None,
            Some(count) => format!("has lost up to {}", counted(count as usize, "message")),
            None => "may have lost messages".into(),
        };
        Some(format!("{} {loss} from senders that had ended", self.name(receiver)))
    }
}

//! Messages that a broker has refused with no reason given, and whether the fault is theirs.
//!
//! A full queue refuses everything, and must slow the producers. Bad messages must not. So the oldest is tried again
//! and again, and all are given up only if the queue takes a probe right after each of several refusals.

use fe2o3_amqp::Sender;
use fe2o3_amqp::types::messaging::Outcome;
use fmq::logging::log;

use super::super::connection::Backoff;
use super::{Failure, Outlet, transmit};

/// The refusals of the oldest before any other is tried. With the pauses between them, they take about six seconds.
const PATIENCE: usize = 7;
/// How often all must be refused between two probes that pass.
const STRIKES: usize = 2;
/// How many windows of messages are given up on the word of one witness.
const WINDOWS_PER_WITNESS: usize = 2;

impl Outlet {
    pub(super) async fn clear_doubts(&mut self, sender: &mut Sender) -> Result<(), Failure> {
        let (mut backoff, mut refusals) = (Backoff::default(), 0);
        while !self.doubts.is_empty() {
            self.await_answers(sender).await?;
            refusals += 1;
            if self.retry(sender, 0).await?
                || refusals >= PATIENCE && self.takes_another(sender, refusals).await? && self.try_all(sender).await?
            {
                (backoff, refusals) = (Backoff::default(), 0);
            } else {
                backoff.pause().await;
            }
        }
        Ok(())
    }

    /// Says whether this one is no longer in doubt.
    async fn retry(&mut self, sender: &mut Sender, at: usize) -> Result<bool, Failure> {
        let (count, Some(parcel)) = (self.doubts.len(), self.doubts.remove(at)) else { return Ok(false) };
        self.send_alone(sender, parcel).await?;
        if self.doubts.len() == count
            && let Some(parcel) = self.doubts.pop_back()
        {
            self.doubts.insert(at, parcel);
        }
        Ok(self.doubts.len() < count)
    }

    /// With no witness, only a good message can show that the queue has room. So the sources are asked for more.
    async fn takes_another(&mut self, sender: &mut Sender, turn: usize) -> Result<bool, Failure> {
        self.context.hub.set_starved(&self.lane, self.witness.is_none());
        while self.witness.is_none() && self.lane.peek().is_some() {
            if self.probe(sender).await? {
                return Ok(true);
            }
        }
        let younger = turn.checked_rem(self.doubts.len() - 1).map(|at| 1 + at);
        let has_passed = match younger {
            Some(at) if self.retry(sender, at).await? => true,
            _ => self.probe(sender).await?,
        };
        if !has_passed && self.complaints.allows("full") {
            log!(Warn, "{}: no other message passes either, so those that were refused wait for the queue", self.name);
        }
        Ok(has_passed)
    }

    /// Says whether some have passed, or all were given up.
    async fn try_all(&mut self, sender: &mut Sender) -> Result<bool, Failure> {
        let mut count = 0;
        for _ in 0..STRIKES {
            count = self.doubts.len();
            for _ in 0..count {
                let Some(parcel) = self.doubts.pop_front() else { break };
                self.send(sender, parcel).await?;
            }
            self.await_answers(sender).await?;
            if self.doubts.len() < count {
                return Ok(true);
            }
            if !self.probe(sender).await? {
                return Ok(false);
            }
        }
        let letters: Vec<_> = self.doubts.range(..count).map(|parcel| &*parcel.letter).collect();
        self.context.set_aside(&letters, &format!("{}: {}", self.name, self.refusal)).await;
        self.doubts.drain(..count).for_each(|parcel| self.lane.finish(&parcel));
        // A queue that is limited in bytes may take the witness for ever, and must slow the producers in the end.
        self.condemned += count;
        if self.condemned >= WINDOWS_PER_WITNESS * self.context.window {
            self.witness = None;
        }
        Ok(true)
    }

    /// Says whether the queue takes the next message, or else a repeat of the witness.
    async fn probe(&mut self, sender: &mut Sender) -> Result<bool, Failure> {
        let accepted = self.accepted;
        if let Some(parcel) = self.lane.take() {
            self.send_alone(sender, parcel).await?;
        }
        // One on which the connection fails is not tried again.
        let Some(witness) = self.witness.take_if(|_| self.accepted == accepted) else {
            return Ok(self.accepted > accepted);
        };
        let answer = transmit(sender, &witness).await?;
        let outcome = tokio::select! {
            biased;
            outcome = answer => outcome?,
            cause = sender.on_detach() => return Err(cause.into()),
        };
        self.witness = Some(witness);
        Ok(matches!(outcome, Outcome::Accepted(_)))
    }
}

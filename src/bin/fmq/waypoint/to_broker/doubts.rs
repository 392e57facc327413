//! Messages that a broker has refused with no reason given, and whether the fault is theirs.
//!
//! A full queue refuses everything, or all that is too large for the room left, and must slow the producers. Bad
//! messages must not. So the oldest is tried again and again, and a message is given up only if room cannot be what
//! it lacks, and the queue takes a probe right after each of several refusals.

use std::ops::RangeInclusive;

use fe2o3_amqp::Sender;
use fe2o3_amqp::types::messaging::Outcome;
use fmq::logging::log;

use super::super::connection::Backoff;
use super::{Failure, Outlet, depth, transmit};

/// The refusals of the oldest before any other is tried. With the pauses between them, they take about six seconds.
const PATIENCE: usize = 7;
/// How often all must be refused between two probes that pass.
const STRIKES: usize = 2;

/// What rules out a lack of room. The sizes are those that a queue counts.
struct Trial {
    least_probe: usize,
    /// Those that may be given up.
    sizes: RangeInclusive<usize>,
}

impl Outlet {
    pub(super) async fn clear_doubts(&mut self, sender: &mut Sender) -> Result<(), Failure> {
        let (mut backoff, mut refusals) = (Backoff::default(), 0);
        while !self.doubts.is_empty() {
            self.await_answers(sender).await?;
            refusals += 1;
            if self.retry(sender, 0).await? || refusals >= PATIENCE && self.judge(sender, refusals).await? {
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

    /// Says whether any is no longer in doubt.
    async fn retry_all(&mut self, sender: &mut Sender) -> Result<bool, Failure> {
        let count = self.doubts.len();
        for _ in 0..count {
            let Some(parcel) = self.doubts.pop_front() else { break };
            self.send(sender, parcel).await?;
        }
        self.await_answers(sender).await?;
        Ok(self.doubts.len() < count)
    }

    /// Says whether some have passed, or were given up.
    async fn judge(&mut self, sender: &mut Sender, turn: usize) -> Result<bool, Failure> {
        let mut depth = depth::ask(&self.queue).await;
        if depth == Some(0) {
            if self.retry_all(sender).await? {
                return Ok(true);
            }
            depth = depth::ask(&self.queue).await;
        }
        let sizes = || self.doubts.iter().map(|parcel| parcel.letter.bare_size());
        let (oldest, smallest) = (sizes().next().unwrap_or(0), sizes().min().unwrap_or(0));
        let trial = match depth {
            Some(0) => Trial { least_probe: 0, sizes: smallest..=usize::MAX },
            None => Trial { least_probe: oldest, sizes: 0..=oldest },
            Some(count) => {
                self.context.hub.set_starved(&self.lane, false);
                if self.complaints.allows("holds") {
                    log!(
                        Warn,
                        "{}: the queue holds {count} messages, so those that it refuses wait for room",
                        self.queue
                    );
                }
                return Ok(false);
            }
        };
        Ok(self.takes_another(sender, turn, trial.least_probe).await? && self.try_all(sender, &trial).await?)
    }

    /// With no witness, only a good message can show that the queue has room. So the sources are asked for more.
    async fn takes_another(&mut self, sender: &mut Sender, turn: usize, least: usize) -> Result<bool, Failure> {
        self.context.hub.set_starved(&self.lane, !self.has_witness(least));
        while !self.has_witness(least) && self.lane.peek().is_some() {
            if self.probe(sender, least).await? {
                return Ok(true);
            }
        }
        if let Some(at) = turn.checked_rem(self.doubts.len() - 1).map(|at| 1 + at) {
            let is_large = self.doubts[at].letter.bare_size() >= least;
            if self.retry(sender, at).await? && is_large {
                return Ok(true);
            }
        }
        let has_passed = self.probe(sender, least).await?;
        // A smaller one that has passed meanwhile has narrowed the window.
        self.context.hub.set_starved(&self.lane, !self.has_witness(least));
        if !has_passed && self.complaints.allows("full") {
            let other = if least == 0 { "other message".into() } else { format!("other message of {least} bytes") };
            log!(Warn, "{}: no {other} passes either, so those that were refused wait for the queue", self.queue);
        }
        Ok(has_passed)
    }

    /// Says whether some have passed, or were given up.
    async fn try_all(&mut self, sender: &mut Sender, trial: &Trial) -> Result<bool, Failure> {
        let mut count = 0;
        for _ in 0..STRIKES {
            count = self.doubts.len();
            if self.retry_all(sender).await? {
                return Ok(true);
            }
            if !self.probe(sender, trial.least_probe).await? {
                return Ok(false);
            }
        }
        let is_bad = |at: usize, size| at < count && trial.sizes.contains(&size);
        let doubts = self.doubts.iter().cloned().enumerate();
        let (bad, rest): (Vec<_>, Vec<_>) = doubts.partition(|(at, parcel)| is_bad(*at, parcel.letter.bare_size()));
        let letters: Vec<_> = bad.iter().map(|(_, parcel)| &*parcel.letter).collect();
        self.context.set_aside(&letters, &format!("{}: {}", self.queue, self.refusal)).await;
        bad.iter().for_each(|(_, parcel)| self.lane.finish(parcel));
        self.doubts = rest.into_iter().map(|(_, parcel)| parcel).collect();
        Ok(true)
    }

    pub(super) fn has_witness(&self, least: usize) -> bool {
        self.witness.as_ref().is_some_and(|witness| witness.bare_size() >= least)
    }

    /// Says whether the queue takes one of at least this size: the next message, or else a repeat of the witness.
    async fn probe(&mut self, sender: &mut Sender, least: usize) -> Result<bool, Failure> {
        if let Some(parcel) = self.lane.take() {
            let (accepted, is_large) = (self.accepted, parcel.letter.bare_size() >= least);
            self.send_alone(sender, parcel).await?;
            if self.accepted > accepted && is_large {
                return Ok(true);
            }
        }
        // One on which the connection fails is not tried again.
        let Some(witness) = self.witness.take_if(|witness| witness.bare_size() >= least) else { return Ok(false) };
        let answer = transmit(sender, self.outbox.clone(), &witness).await?;
        let outcome = tokio::select! {
            biased;
            outcome = answer => outcome?,
            cause = sender.on_detach() => return Err(cause.into()),
        };
        self.witness = Some(witness);
        Ok(matches!(outcome, Outcome::Accepted(_)))
    }
}

//! A destination that writes one queue. A message has arrived once the broker has accepted it.
//!
//! Messages go in a stream, as far as the broker's credit allows. Only those that have had trouble go one by one.

mod depth;
mod doubts;

use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fe2o3_amqp::Sender;
use fe2o3_amqp::link::SendError;
use fe2o3_amqp::link::delivery::DeliveryFut;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::definitions::SenderSettleMode;
use fe2o3_amqp::types::messaging::{Outcome, Rejected};
use fmq::logging::{Throttle, log};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::connection::Dialer;
use super::context::{Context, Orders, Phase, reach};
use super::failure::Failure;
use super::hub::{Lane, Parcel};
use super::letter::Letter;
use super::queue::Queue;
use super::wire::Outbox;

/// A message is given up once the broker has hung up on it alone so often.
const MOST_HANGUPS: u32 = 2;
/// No broker's frames are smaller, so bytes that are counted in these bound both messages and frames.
const SMALLEST_FRAME: u64 = 512;
const STALL_NOTICE: Duration = Duration::from_secs(5);

type Answer = Result<Outcome, SendError>;

struct Outlet {
    context: Rc<Context>,
    lane: Rc<Lane>,
    queue: Queue,
    /// Those that were sent, and last the one that waits for credit.
    unanswered: VecDeque<Rc<Parcel>>,
    /// Of those that were sent.
    answers: VecDeque<DeliveryFut<Answer>>,
    /// Those that were refused with no fault of theirs named, oldest first, and the broker's words for the last.
    doubts: VecDeque<Rc<Parcel>>,
    refusal: String,
    /// The last one that the broker has accepted, or the largest while there are doubts, and how many it has.
    witness: Option<Arc<Letter>>,
    accepted: u64,
    /// That of this connection, and its bytes.
    outbox: Outbox,
    written: u64,
    stall_check: Interval,
    /// Whether the last check found messages waiting, and none has been answered since.
    is_stalled: bool,
    complaints: Throttle,
}

pub async fn serve(queue: Queue, context: Rc<Context>, lane: Rc<Lane>, mut orders: Orders) {
    let mut outlet = Outlet::new(&queue, &context, lane);
    let mut dialer = Dialer::new(queue, &context);
    let mut link = None;
    let work = async {
        loop {
            let sender = link.insert(dialer.dial(attach).await);
            context.hub.set_ready(&outlet.lane, true);
            if let Err(failure) = outlet.work(sender, dialer.outbox()).await {
                dialer.fail(&failure);
                if failure.may_blame_message {
                    outlet.blame(&failure).await;
                }
            }
            outlet.put_back();
            if let Some(sender) = link.take() {
                dialer.close(sender.close()).await;
            }
        }
    };
    tokio::select! {
        () = work => {}
        () = reach(&mut orders, Phase::Drain) => {}
    }
    outlet.put_back();
    context.hub.remove_lane(&outlet.lane);
    if let Some(sender) = link {
        dialer.close(sender.close()).await;
    }
}

async fn attach(session: &mut SessionHandle<()>, address: &str) -> Result<Sender, Failure> {
    let builder = Sender::builder().name("to-broker").target(address);
    Ok(builder.sender_settle_mode(SenderSettleMode::Unsettled).attach(session).await?)
}

async fn transmit(sender: &mut Sender, outbox: Outbox, letter: &Arc<Letter>) -> Result<DeliveryFut<Answer>, SendError> {
    sender.send_batchable(outbox.wrap(letter, sender.max_message_size())?).await
}

impl Outlet {
    fn new(queue: &Queue, context: &Rc<Context>, lane: Rc<Lane>) -> Self {
        let mut stall_check = interval_at(Instant::now() + STALL_NOTICE, STALL_NOTICE);
        stall_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            context: context.clone(),
            lane,
            queue: queue.clone(),
            unanswered: VecDeque::new(),
            answers: VecDeque::new(),
            doubts: VecDeque::new(),
            refusal: String::new(),
            witness: None,
            accepted: 0,
            outbox: Outbox::default(),
            written: 0,
            stall_check,
            is_stalled: false,
            complaints: Throttle::default(),
        }
    }

    /// Returns when the connection is due for renewal: the crate's credit dries up once it has sent 2^32 frames.
    async fn work(&mut self, sender: &mut Sender, outbox: Outbox) -> Result<(), Failure> {
        (self.outbox, self.written) = (outbox, 0);
        while self.written < self.context.renew_after {
            self.clear_doubts(sender).await?;
            match self.lane.take() {
                Some(parcel) => self.send(sender, parcel).await?,
                None => {
                    let lane = self.lane.clone();
                    tokio::select! {
                        biased;
                        answer = self.next_answer() => self.follow(answer).await?,
                        () = lane.wait() => {}
                        cause = sender.on_detach() => return Err(cause.into()),
                    }
                }
            }
        }
        self.await_answers(sender).await
    }

    async fn send(&mut self, sender: &mut Sender, parcel: Rc<Parcel>) -> Result<(), Failure> {
        match parcel.suspicion.get() {
            Some(_) => self.send_alone(sender, parcel).await,
            None => self.send_in_stream(sender, parcel).await,
        }
    }

    /// Waits for credit, and follows the answers to earlier messages meanwhile.
    async fn send_in_stream(&mut self, sender: &mut Sender, parcel: Rc<Parcel>) -> Result<(), Failure> {
        self.unanswered.push_back(parcel.clone());
        let mut sending = pin!(transmit(sender, self.outbox.clone(), &parcel.letter));
        let sent = loop {
            tokio::select! {
                biased;
                answer = self.next_answer() => self.follow(answer).await?,
                sent = &mut sending => break sent,
            }
        };
        let cause = match sent {
            Ok(answer) => {
                self.answers.push_back(answer);
                self.written += parcel.letter.size as u64 + SMALLEST_FRAME;
                return Ok(());
            }
            Err(SendError::MessageSizeExceeded(it)) => {
                format!("{} bytes are over the broker's limit of {} bytes for a message", it.size, it.max_size)
            }
            Err(SendError::MessageEncodeError) => "a message cannot be put in AMQP's form".into(),
            Err(cause) => return Err(cause.into()),
        };
        self.give_up(&parcel, &cause).await;
        self.unanswered.pop_back();
        Ok(())
    }

    async fn send_alone(&mut self, sender: &mut Sender, parcel: Rc<Parcel>) -> Result<(), Failure> {
        // In the meantime it must be where a failure finds it.
        self.unanswered.push_back(parcel.clone());
        self.await_answers(sender).await?;
        self.unanswered.pop_back();
        self.send_in_stream(sender, parcel).await?;
        self.await_answers(sender).await
    }

    /// After a detach that does not close the link, the crate lets its answers wait for ever.
    async fn await_answers(&mut self, sender: &mut Sender) -> Result<(), Failure> {
        while !self.answers.is_empty() {
            tokio::select! {
                biased;
                answer = self.next_answer() => self.follow(answer).await?,
                cause = sender.on_detach() => return Err(cause.into()),
            }
        }
        Ok(())
    }

    /// The answer to the oldest message that was sent. With none, it waits for ever.
    async fn next_answer(&mut self) -> Answer {
        loop {
            let has_answers = !self.answers.is_empty();
            tokio::select! {
                biased;
                answer = async { (&mut self.answers[0]).await }, if has_answers => {
                    self.answers.pop_front();
                    self.is_stalled = false;
                    return answer;
                }
                _ = self.stall_check.tick(), if !self.unanswered.is_empty() => {
                    if std::mem::replace(&mut self.is_stalled, true) && self.complaints.allows("stall") {
                        let causes = "as under a memory or disk alarm, or when the queue has no leader";
                        log!(Warn, "{}: the broker takes no messages, {causes}", self.queue);
                    }
                }
                else => std::future::pending().await,
            }
        }
    }

    async fn follow(&mut self, answer: Answer) -> Result<(), Failure> {
        let parcel = self.unanswered[0].clone();
        let refusal = match answer? {
            Outcome::Accepted(_) => None,
            Outcome::Rejected(Rejected { error: Some(error) }) => Some(error.into()),
            Outcome::Rejected(_) => {
                Some(Failure::new("the broker rejects a message, as when its queue is full or has no leader"))
            }
            _ => Some(Failure::new("the broker gives a message back, as when it is routed to no queue")),
        };
        match refusal {
            None => {
                if self.doubts.is_empty() || !self.has_witness(parcel.letter.bare_size()) {
                    self.witness = Some(parcel.letter.clone());
                }
                self.accepted += 1;
                self.context.hub.set_starved(&self.lane, false);
                self.lane.finish(&parcel);
            }
            Some(it) if it.may_blame_message => self.give_up(&parcel, &it.text).await,
            Some(Failure { text, .. }) => {
                if self.complaints.allows(&text) {
                    log!(Error, "{}: {text}; trying again", self.queue);
                }
                self.doubts.push_back(parcel);
                self.refusal = text;
            }
        }
        self.unanswered.pop_front();
        Ok(())
    }

    async fn give_up(&self, parcel: &Parcel, cause: &str) {
        self.context.set_aside(&[&parcel.letter], &format!("{}: {cause}", self.queue)).await;
        self.lane.finish(parcel);
    }

    /// After the broker has hung up for a reason that may lie in one of the unanswered messages.
    async fn blame(&mut self, failure: &Failure) {
        let is_alone = self.unanswered.len() == 1;
        for parcel in &self.unanswered {
            parcel.suspicion.set(Some(parcel.suspicion.get().unwrap_or(0) + u32::from(is_alone)));
        }
        if is_alone && self.unanswered[0].suspicion.get() >= Some(MOST_HANGUPS) {
            self.give_up(&self.unanswered[0].clone(), &failure.text).await;
            self.unanswered.clear();
        }
    }

    fn put_back(&mut self) {
        self.answers.clear();
        self.lane.put_back(self.doubts.drain(..).chain(self.unanswered.drain(..)));
        self.context.hub.set_starved(&self.lane, false);
        self.context.hub.set_ready(&self.lane, false);
    }
}

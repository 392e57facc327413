//! A source that reads one queue. It gives credit only while messages can go on, and settles each once it has arrived.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fe2o3_amqp::Receiver;
use fe2o3_amqp::link::RecvError;
use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::link::receiver::CreditMode;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::definitions::SenderSettleMode;
use fe2o3_amqp::types::messaging::Body;
use fmq::logging::{Throttle, log};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::connection::Dialer;
use super::context::{Context, Orders, Phase, Share, reach};
use super::failure::Failure;
use super::hub::Arrivals;
use super::letter::{Ids, Letter};
use super::queue::Queue;
use super::wire::Inbox;

/// So small that a consumer which takes one message and leaves, again and again, uses up no delivery limit.
const FIRST_WINDOW: usize = 4;
/// The window holds what the destinations take in about this time, so a slow consumer keeps little from the others.
const TARGET_DELAY: Duration = Duration::from_secs(1);
/// What has arrived is settled along with the next credit, or else after this long.
const SETTLE_DELAY: Duration = Duration::from_millis(20);
/// The crate drops a transfer that crosses the end of its credit, so those under way get this long to come.
const CREDIT_GRACE: Duration = Duration::from_millis(100);
/// Messages that cannot go on return to the queue after this long, for other consumers.
const GIVE_BACK_AFTER: Duration = Duration::from_secs(2);
/// With none delivered in between. Then they are kept, since each return counts against a delivery limit.
const MOST_GIVE_BACKS: u32 = 3;
/// A source that is to end waits this long for a destination. What it then leaves unsettled comes again.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
/// Half of the limit that RabbitMQ's quorum queues have by default.
const MANY_DELIVERIES: u32 = 10;

struct Taken {
    /// `None` once its connection has ended, and the broker has it back.
    delivery: Option<DeliveryInfo>,
    since: Instant,
}

/// Why the work on a sound link is over.
enum Parting {
    Ended,
    /// The crate has dropped transfers. Only the end of the link returns them to the queue.
    HasStrays,
}

struct Inlet {
    context: Rc<Context>,
    name: String,
    ids: Ids,
    under_way: HashMap<u64, Taken>,
    taken: u64,
    arrivals: Arrivals,
    arrived: mpsc::UnboundedReceiver<u64>,
    window: usize,
    /// The size of the largest message of late. Credit counts messages, so this stands in for those to come.
    size: usize,
    give_backs: u32,
    /// Those that have arrived and are not yet settled, and when they must be.
    finished: Vec<DeliveryInfo>,
    settle_by: Instant,
    unsettled: Share,
    complaints: Throttle,
}

pub async fn serve(queue: Queue, context: Rc<Context>, mut orders: Orders) {
    let mut inlet = Inlet::new(&queue, &context);
    let mut dialer = Dialer::new(queue, &context);
    loop {
        let mut receiver = tokio::select! {
            receiver = dialer.dial(attach) => receiver,
            () = reach(&mut orders, Phase::Drain) => return,
        };
        match inlet.work(&mut receiver, &dialer.inbox(), &mut orders).await {
            Ok(Parting::Ended) => return dialer.close(receiver.close()).await,
            Ok(Parting::HasStrays) => dialer.close(receiver.close()).await,
            Err(failure) => dialer.fail(&failure),
        }
        // Those that are with a destination go on. The others would come twice for no reason.
        if inlet.withdraw() {
            inlet.forget();
        }
        inlet.under_way.values_mut().for_each(|taken| taken.delivery = None);
        inlet.finished.clear();
    }
}

async fn attach(session: &mut SessionHandle<()>, address: &str) -> Result<Receiver, Failure> {
    let builder = Receiver::builder().name("from-broker").source(address).credit_mode(CreditMode::Manual);
    Ok(builder.sender_settle_mode(SenderSettleMode::Unsettled).auto_accept(false).attach(session).await?)
}

impl Inlet {
    fn new(queue: &Queue, context: &Rc<Context>) -> Self {
        let (arrivals, arrived) = mpsc::unbounded_channel();
        Self {
            context: context.clone(),
            name: queue.to_string(),
            ids: Ids::new(),
            under_way: HashMap::new(),
            taken: 0,
            arrivals,
            arrived,
            window: FIRST_WINDOW,
            size: 0,
            give_backs: 0,
            finished: Vec::new(),
            settle_by: Instant::now(),
            unsettled: Share::new(&context.figures.unsettled, 0),
            complaints: Throttle::default(),
        }
    }

    async fn work(&mut self, receiver: &mut Receiver, inbox: &Inbox, orders: &mut Orders) -> Result<Parting, Failure> {
        let (mut openness, mut numbers) = (self.context.hub.openness(), Vec::new());
        let mut paused: Option<Instant> = None;
        let (mut has_paused, mut has_strays, mut is_overdue) = (false, false, false);
        loop {
            let (phase, is_open) = (*orders.borrow_and_update(), *openness.borrow_and_update());
            let has_drained =
                self.under_way.is_empty() || !is_open || paused.is_some_and(|since| since.elapsed() >= DRAIN_LIMIT);
            if phase == Phase::End || phase == Phase::Drain && has_drained {
                // What a consumer read just before it left is not to come again.
                numbers.extend(std::iter::from_fn(|| self.arrived.try_recv().ok()));
                self.finish(&mut numbers);
                return self.settle(receiver).await.map(|()| Parting::Ended);
            }
            let due = if is_open && phase == Phase::Work {
                paused = None;
                if !has_strays {
                    is_overdue &= !self.give_credit(receiver, is_overdue).await?;
                }
                None
            } else {
                has_paused = true;
                let since = *paused.get_or_insert_with(Instant::now);
                self.pause(receiver, since).await?.or((phase == Phase::Drain).then_some(since + DRAIN_LIMIT))
            };
            self.unsettled.set((self.under_way.len() + self.finished.len()) as u64);
            // Any sooner, those that are under way could not be settled, and would come twice.
            if has_strays && self.under_way.is_empty() {
                return self.settle(receiver).await.map(|()| Parting::HasStrays);
            }
            tokio::select! {
                biased;
                delivery = receiver.recv::<Body<()>>() => match delivery {
                    // The broker sent it before it learnt that the credit was withdrawn.
                    Err(RecvError::TransferLimitExceeded) if has_paused => has_strays = true,
                    delivery => self.take(delivery?.into(), inbox, orders).await?,
                },
                _ = self.arrived.recv_many(&mut numbers, usize::MAX) => self.finish(&mut numbers),
                () = sleep_until(self.settle_by), if !self.finished.is_empty() => {
                    self.settle(receiver).await?;
                    is_overdue = true;
                }
                _ = openness.changed() => {}
                _ = orders.changed() => {}
                () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => {}
            }
        }
    }

    /// Each flow or disposition costs a quorum queue a write to its log, so they go in whole lots of half the window.
    /// A destination that is stuck with more than that must not keep the rest from the others. Says if it gave any.
    async fn give_credit(&mut self, receiver: &mut Receiver, is_overdue: bool) -> Result<bool, Failure> {
        let ((most, most_bytes), is_starved) = (self.context.limits(), self.context.hub.is_starved());
        let left = receiver.credit() as usize;
        let is_awaited = left == 0 && self.context.hub.has_idle_lane();
        let least = if is_awaited { self.under_way.len() + 1 } else { 1 };
        let wanted = if is_starved { most } else { self.window.max(least).min(most) };
        let window = wanted.min(most_bytes / self.size.max(1)).max(1);
        let lot = if left == 0 && (is_starved || is_overdue || is_awaited) { 1 } else { window.div_ceil(2) };
        let lots = window.saturating_sub(self.under_way.len() + left) / lot;
        if lots > 0 {
            self.settle(receiver).await?;
            receiver.set_credit((left + lots * lot) as u32).await?;
        }
        Ok(lots > 0)
    }

    /// Takes the step that is due after a pause of this length, and returns when the next one is.
    async fn pause(&mut self, receiver: &mut Receiver, since: Instant) -> Result<Option<Instant>, Failure> {
        self.window = FIRST_WINDOW;
        if receiver.credit() > 0 {
            if since.elapsed() < CREDIT_GRACE {
                return Ok(Some(since + CREDIT_GRACE));
            }
            receiver.set_credit(0).await?;
        }
        if self.under_way.is_empty() || self.give_backs >= MOST_GIVE_BACKS {
            return Ok(None);
        }
        if since.elapsed() < GIVE_BACK_AFTER {
            return Ok(Some(since + GIVE_BACK_AFTER));
        }
        if self.withdraw() {
            self.give_backs += 1;
            receiver.release_all(self.forget()).await?;
        }
        Ok(None)
    }

    fn withdraw(&self) -> bool {
        self.context.hub.withdraw(&self.arrivals, self.under_way.len())
    }

    fn forget(&mut self) -> Vec<DeliveryInfo> {
        self.unsettled.set(0);
        self.under_way.drain().filter_map(|(_, taken)| taken.delivery).collect()
    }

    async fn take(&mut self, delivery: DeliveryInfo, inbox: &Inbox, orders: &mut Orders) -> Result<(), Failure> {
        let message = inbox.claim(delivery.delivery_id()).ok_or_else(|| Failure::new("a transfer is damaged"))?;
        let Some((letter, deliveries)) = Letter::from_broker(&message, &mut self.ids) else {
            tokio::select! {
                () = self.set_aside_damaged(&message) => self.finished.push(delivery),
                () = reach(orders, Phase::End) => {}
            }
            return Ok(());
        };
        if deliveries >= MANY_DELIVERIES && self.complaints.allows("deliveries") {
            let danger = "a queue with a delivery limit will drop it";
            log!(Warn, "{}: a message has been taken {deliveries} times and never read; {danger}", self.name);
        }
        (self.taken, self.size) = (self.taken + 1, letter.size.max(self.size - self.size / 64));
        self.under_way.insert(self.taken, Taken { delivery: Some(delivery), since: Instant::now() });
        self.context.hub.post(Arc::new(letter), self.taken, &self.arrivals);
        Ok(())
    }

    async fn set_aside_damaged(&mut self, message: &[u8]) {
        let cause = format!("{}: a message is not in AMQP's form", self.name);
        self.context.set_aside(&[&Letter::of_parts(&[message], self.ids.next())], &cause).await;
        self.context.figures.count_undecoded();
    }

    fn finish(&mut self, numbers: &mut Vec<u64>) {
        let now = Instant::now();
        if self.finished.is_empty() {
            self.settle_by = now + SETTLE_DELAY;
        }
        for taken in numbers.drain(..).filter_map(|number| self.under_way.remove(&number)) {
            let window = if now - taken.since < TARGET_DELAY { self.window + 1 } else { self.window - 1 };
            (self.window, self.give_backs) = (window.min(self.context.window).max(FIRST_WINDOW), 0);
            self.finished.extend(taken.delivery);
            self.context.figures.count_settled();
        }
    }

    async fn settle(&mut self, receiver: &Receiver) -> Result<(), Failure> {
        Ok(receiver.accept_all(self.finished.drain(..)).await?)
    }
}

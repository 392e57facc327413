//! One `RUN` of a waypoint: a task for each source and destination, which follow `--from` and `--to` as they change.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fmq::channel::Channel;
use fmq::device::Machine;
use fmq::error::{Context as _, Result};
use fmq::logging::log;
use fmq::transport::Transport;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::context::{Context, Orders, Phase};
use super::from_channel::Input;
use super::queue::Queue;
use super::{from_broker, pace, to_broker, to_channel};

/// How often the device's state is looked at.
const TICK: Duration = Duration::from_millis(50);
/// What is under way gets this long to arrive after a `STOP` or a signal.
const PATIENCE: Duration = Duration::from_secs(2);

/// Those of `--from` and `--to`.
#[derive(Clone)]
pub struct Queues {
    pub from: Vec<Queue>,
    pub to: Vec<Queue>,
}

/// The sources, or the destinations.
#[derive(Default)]
struct Crew<'a> {
    tasks: FuturesUnordered<LocalBoxFuture<'a, Result<()>>>,
    /// For each task, with its queue while that is listed.
    orders: Vec<(Option<Queue>, watch::Sender<Phase>)>,
}

impl<'a> Crew<'a> {
    fn start<F: Future<Output = Result<()>> + 'a>(&mut self, queue: Option<&Queue>, task: impl FnOnce(Orders) -> F) {
        let (sender, orders) = watch::channel(Phase::Work);
        self.tasks.push(task(orders).boxed_local());
        self.orders.push((queue.cloned(), sender));
    }

    /// Starts a task for each new queue, and lets those of the queues that are no longer listed end.
    fn follow<F: Future<Output = ()> + 'a>(&mut self, listed: &[Queue], task: impl Fn(Queue, Orders) -> F) {
        self.orders.retain(|(_, orders)| !orders.is_closed());
        for (queue, orders) in &mut self.orders {
            if let Some(queue) = queue.take_if(|queue| !listed.contains(queue)) {
                log!(Info, "{queue}: no longer listed");
                orders.send_replace(Phase::Drain);
            }
        }
        for queue in listed {
            if self.orders.iter().all(|(known, _)| known.as_ref() != Some(queue)) {
                self.start(Some(queue), |orders| task(queue.clone(), orders).map(Ok));
            }
        }
    }

    fn order(&self, phase: Phase) {
        // One that has begun to end does not go back to work.
        let is_due = |now: &Phase| *now < phase || (*now, phase) == (Phase::Divert, Phase::Work);
        for (_, orders) in self.orders.iter().filter(|(_, orders)| is_due(&orders.borrow())) {
            orders.send_replace(phase);
        }
    }
}

struct Clocks {
    /// The count of settled messages, and since when a device that finishes has been stuck at it.
    moved: (u64, Instant),
    stopped: Option<Instant>,
}

pub struct Run<'a> {
    pub context: Rc<Context>,
    pub machine: &'a Machine,
    pub transport: &'a Transport,
    pub finish_timeout: Duration,
    pub queues: watch::Receiver<Queues>,
}

impl Run<'_> {
    pub fn execute(mut self, inputs: &mut [Input], outputs: &[Arc<Channel>]) -> Result<()> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        pace::apply(&mut builder, &self.context);
        let runtime = builder.enable_all().build().context("start an event loop")?;
        let outcome = runtime.block_on(self.direct(inputs, outputs));
        // A name look-up may hang.
        runtime.shutdown_background();
        outcome
    }

    async fn direct(&mut self, inputs: &mut [Input], outputs: &[Arc<Channel>]) -> Result<()> {
        let (mut sources, mut destinations, context) = (Crew::default(), Crew::default(), self.context.clone());
        for input in inputs {
            sources.start(None, |orders| input.serve(context.clone(), orders));
        }
        for channel in outputs {
            let lane = context.hub.add_lane();
            destinations.start(None, |orders| to_channel::serve(channel.clone(), context.clone(), lane, orders));
        }
        let (mut ticks, mut clocks) = (interval(TICK), Clocks { moved: (0, Instant::now()), stopped: None });
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.queues.mark_changed();
        while clocks.stopped.is_none() || !sources.tasks.is_empty() {
            tokio::select! {
                biased;
                Ok(()) = self.queues.changed(), if clocks.stopped.is_none() => {
                    let Queues { from, to } = self.queues.borrow_and_update().clone();
                    sources.follow(&from, |queue, orders| from_broker::serve(queue, context.clone(), orders));
                    destinations.follow(&to, |queue, orders| {
                        to_broker::serve(queue, context.clone(), context.hub.add_lane(), orders)
                    });
                }
                _ = ticks.tick() => sources.order(self.phase(&mut clocks)),
                Some(ended) = destinations.tasks.next() => ended?,
                Some(ended) = sources.tasks.next() => ended?,
            }
        }
        destinations.order(Phase::End);
        while destinations.tasks.next().await.transpose()?.is_some() {}
        Ok(())
    }

    /// That of the sources.
    fn phase(&self, clocks: &mut Clocks) -> Phase {
        let is_finishing = self.transport.winding_down().is_some() && !self.transport.hurry().is_raised();
        let Context { figures, hub, .. } = &*self.context;
        let is_stuck = figures.unsettled.load(Relaxed) > 0 || !*hub.openness().borrow();
        let settled = figures.settled.load(Relaxed);
        if !is_finishing || !is_stuck || settled != clocks.moved.0 {
            clocks.moved = (settled, Instant::now());
        }
        if self.machine.must_yield() {
            clocks.stopped.get_or_insert_with(Instant::now);
        }
        let has_given_up = clocks.moved.1.elapsed() > self.finish_timeout;
        match clocks.stopped {
            None if has_given_up => Phase::Divert,
            None => Phase::Work,
            Some(since) if has_given_up || !is_finishing && since.elapsed() > PATIENCE => Phase::End,
            Some(_) => Phase::Drain,
        }
    }
}

//! A source that reads one sub-channel. On shmem a message stays in the producer's ring until it has arrived.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fmq::channel::{Channel, Timeout};
use fmq::error::{Context as _, ErrorKind, Result};
use fmq::logging::{Throttle, log};
use fmq::message::Message;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::context::{Aside, Context, Orders, Phase, Share, WINDOW_BYTES, descriptor_of};
use super::letter::{Ids, Letter};

/// A device that finishes must look at its inputs to see that they have run dry.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// The most messages that are set aside with one wait for the disk.
const BATCH: usize = 65_536;

/// It outlasts a `STOP`.
pub struct Input {
    channel: Arc<Channel>,
    ids: Ids,
    /// The messages that have yet to arrive. If they are held, each has the mark of all that came before it.
    under_way: BTreeMap<u64, (Arc<Letter>, Option<u64>)>,
    bytes: usize,
    taken: u64,
}

impl Input {
    /// The channel holds from now on. That is before it binds, so even the quickest producer waits for the broker.
    pub fn new(channel: Arc<Channel>) -> Result<Self> {
        let mut input = Self { channel, ids: Ids::new(), under_way: BTreeMap::new(), bytes: 0, taken: 0 };
        input.rewind().map(|()| input)
    }

    /// Makes the channel hold its messages if it can. Those that it has held so far come again.
    fn rewind(&mut self) -> Result<()> {
        let holds = self.channel.with_custody(|custody| {
            custody.hold();
            Ok(())
        });
        if holds?.is_some() {
            (self.under_way, self.bytes) = (BTreeMap::new(), 0);
        }
        Ok(())
    }

    fn mark(&self) -> Result<Option<u64>> {
        self.channel.with_custody(|custody| Ok(custody.mark()))
    }

    /// Releases all before the oldest message that is under way.
    fn release(&self) -> Result<()> {
        let oldest = self.under_way.first_key_value().and_then(|(_, (_, mark))| *mark);
        self.channel.with_custody(|custody| custody.release(oldest.unwrap_or(custody.mark()))).map(drop)
    }

    fn take(&mut self) -> Result<Option<(u64, Arc<Letter>)>> {
        let (mark, mut parts) = (self.mark()?, Vec::<Message>::new());
        while parts.last().is_none_or(|part| part.more) {
            let mut part = Message::default();
            match self.channel.receive(&mut part, Timeout::Ms(0)) {
                Err(cause) if matches!(cause.kind(), ErrorKind::Timeout | ErrorKind::Interrupted) => return Ok(None),
                received => parts.push(received.map(|_| part)?),
            }
        }
        let id = parts[0].position.unwrap_or_else(|| self.ids.next());
        let letter = Arc::new(Letter::of_parts(&parts.iter().map(|it| it.payload.bytes()).collect::<Vec<_>>(), id));
        (self.taken, self.bytes) = (self.taken + 1, self.bytes + letter.size);
        self.under_way.insert(self.taken, (letter.clone(), mark));
        Ok(Some((self.taken, letter)))
    }

    pub async fn serve(&mut self, context: Rc<Context>, mut orders: Orders) -> Result<()> {
        self.rewind()?;
        let descriptor = descriptor_of(&self.channel)?;
        let ((arrivals, mut arrived), mut is_open) = (mpsc::unbounded_channel(), context.hub.openness());
        let (mut numbers, mut unsettled) = (Vec::new(), Share::new(&context.figures.unsettled, 0));
        let complaints = Throttle::default();
        for (&number, (letter, _)) in &self.under_way {
            context.hub.post(letter.clone(), number, &arrivals);
        }
        loop {
            let phase = *orders.borrow_and_update();
            if phase == Phase::Divert
                && let Err(cause) = self.divert(&mut context.aside.borrow_mut(), true)
                && complaints.allows("disk")
            {
                log!(Error, "{cause}; trying again");
            }
            if phase == Phase::End || phase == Phase::Drain && self.under_way.is_empty() {
                return Ok(());
            }
            let may_take = *is_open.borrow_and_update() && phase == Phase::Work;
            let (most, most_bytes) = context.limits();
            let has_room = |input: &Self| may_take && input.under_way.len() < most && input.bytes < most_bytes;
            while has_room(self)
                && let Some((number, letter)) = self.take()?
            {
                context.hub.post(letter, number, &arrivals);
            }
            unsettled.set(self.under_way.len() as u64);
            tokio::select! {
                _ = arrived.recv_many(&mut numbers, usize::MAX) => {
                    for (letter, _) in numbers.drain(..).filter_map(|number| self.under_way.remove(&number)) {
                        self.bytes -= letter.size;
                        context.figures.count_settled();
                    }
                    self.release()?;
                }
                ready = descriptor.readable(), if has_room(self) => ready.context("watch a channel")?.clear_ready(),
                () = sleep(LOOK_INTERVAL), if has_room(self) || phase == Phase::Divert => {}
                _ = is_open.changed() => {}
                _ = orders.changed() => {}
            }
        }
    }

    /// Sets aside what is under way, and with `takes_all` what waits in the channel too.
    fn divert(&mut self, aside: &mut Aside, takes_all: bool) -> Result<()> {
        loop {
            while takes_all && self.bytes < WINDOW_BYTES && self.under_way.len() < BATCH && self.take()?.is_some() {}
            if self.under_way.is_empty() {
                return Ok(());
            }
            let cause = format!("{}: the waypoint is ending, and no broker takes its input", self.channel.name());
            aside.keep(self.under_way.values().map(|(letter, _)| &**letter), &cause)?;
            (self.under_way, self.bytes) = (BTreeMap::new(), 0);
            self.release()?;
        }
    }

    /// No run follows. Sets aside what has not arrived, unless a producer is there to keep it for a successor.
    pub fn close(&mut self, aside: &mut Aside) {
        let has_producer = self.channel.peer_count() > 0;
        if let Err(cause) = self.rewind().and_then(|()| self.divert(aside, !has_producer)) {
            log!(Error, "{cause}; messages that no broker has accepted may be lost");
        }
    }
}

//! A destination that writes one sub-channel. A message has arrived once the transport's receipt says so.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use fmq::channel::{Channel, Timeout};
use fmq::error::{Context as _, Error, ErrorKind, Result};
use fmq::message::Message;
use fmq::os::Deadline;
use fmq::transport::{Events, Receipt};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::context::{Context, Orders, Phase, descriptor_of, reach};
use super::hub::{Lane, Parcel};
use super::letter::Letter;

/// Nothing wakes a sender when a message is read, so it looks: soon after anything has moved, and then ever less often.
const FIRST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(50);
/// An allocation must wait for over a second to learn that nobody else holds what it lacks. That takes a thread,
/// so it is done only for a message that has been stuck for as long, and then seldom.
const INQUIRY: Duration = Duration::from_millis(1500);
const INQUIRY_INTERVAL: Duration = Duration::from_secs(15);

struct Outlet {
    channel: Arc<Channel>,
    context: Rc<Context>,
    lane: Rc<Lane>,
    unread: VecDeque<(Rc<Parcel>, Receipt)>,
    /// The channel's count of dropped messages, as last seen.
    dropped: u64,
    /// Set while the next message finds no memory, though the consumer has read all others.
    next_inquiry: Option<Instant>,
    inquirer: Option<JoinHandle<()>>,
}

pub async fn serve(channel: Arc<Channel>, context: Rc<Context>, lane: Rc<Lane>, mut orders: Orders) -> Result<()> {
    let mut outlet = Outlet {
        dropped: dropped(&channel),
        channel,
        context,
        lane,
        unread: VecDeque::new(),
        next_inquiry: None,
        inquirer: None,
    };
    tokio::select! {
        outcome = outlet.work() => outcome?,
        () = reach(&mut orders, Phase::End) => {}
    }
    // It keeps the session open.
    outlet.inquirer.take().map(JoinHandle::join);
    outlet.recall()
}

fn dropped(channel: &Channel) -> u64 {
    channel.status().dropped + channel.waits().abandoned()
}

impl Outlet {
    async fn work(&mut self) -> Result<()> {
        let (descriptor, mut nap) = (descriptor_of(&self.channel)?, FIRST_NAP);
        loop {
            // With this, a consumer that comes wakes the descriptor.
            self.channel.events()?;
            let has_consumer = self.channel.peer_count() > 0;
            let mut has_moved = self.collect_receipts();
            if !has_consumer && !self.unread.is_empty() {
                self.recall()?;
                self.send_again();
            }
            self.context.hub.set_ready(&self.lane, has_consumer);
            while has_consumer && self.send_next().await? {
                has_moved = true;
            }
            nap = if has_moved { FIRST_NAP } else { (nap * 2).min(LONGEST_NAP) };
            tokio::select! {
                () = self.lane.wait(), if self.lane.peek().is_none() => {}
                ready = descriptor.readable(), if !has_consumer => {
                    ready.context("watch a channel")?.clear_ready();
                    nap = FIRST_NAP;
                }
                () = self.context.pulse.notified(), if !self.unread.is_empty() => {}
                () = sleep(nap) => {}
            }
        }
    }

    /// Says whether any message has been read.
    fn collect_receipts(&mut self) -> bool {
        let read = self.unread.iter().take_while(|(_, receipt)| receipt()).count();
        // A receipt is also given for a message that was dropped, as when the session is reset.
        if read > 0 && std::mem::replace(&mut self.dropped, dropped(&self.channel)) != self.dropped {
            self.send_again();
            return false;
        }
        self.unread.drain(..read).for_each(|(parcel, _)| self.lane.finish(&parcel));
        read > 0
    }

    /// What a consumer has left unread would otherwise come twice: from the ring, and from its source.
    fn recall(&self) -> Result<()> {
        self.channel.with_custody(|custody| custody.recall()).map(drop)
    }

    fn send_again(&mut self) {
        self.lane.put_back(self.unread.drain(..).map(|(parcel, _)| parcel));
    }

    /// Says whether the lane has become shorter.
    async fn send_next(&mut self) -> Result<bool> {
        let Some(parcel) = self.lane.peek() else { return Ok(false) };
        if !self.channel.events()?.contains(Events::OUTPUT) {
            return Ok(false);
        }
        let inquires = self.next_inquiry.take_if(|due| *due <= Instant::now()).is_some();
        let parts = match inquires {
            true => self.inquire(parcel.letter.clone()).await,
            false => copy(&parcel.letter, |part, size| self.channel.allocate(part, size, Timeout::Ms(0))),
        };
        match parts.and_then(|mut parts| self.channel.send(&mut parts, Timeout::Ms(0)).map(drop)) {
            Ok(()) => self.unread.extend(self.lane.take().zip(Some(self.channel.receipt()?))),
            Err(cause) if matches!(cause.kind(), ErrorKind::Timeout | ErrorKind::Interrupted) => {
                if self.unread.is_empty() {
                    self.next_inquiry.get_or_insert(Instant::now() + if inquires { INQUIRY_INTERVAL } else { INQUIRY });
                }
                return Ok(false);
            }
            // Memory may come back while the consumer has something to read.
            Err(cause) if cause.kind() == ErrorKind::NoMemory && !self.unread.is_empty() => return Ok(false),
            Err(cause) if matches!(cause.kind(), ErrorKind::NoMemory | ErrorKind::Limit) => {
                self.lane.take();
                self.context.set_aside(&[&parcel.letter], cause.text()).await;
                self.lane.finish(&parcel);
            }
            Err(cause) => return Err(cause),
        }
        self.next_inquiry = None;
        Ok(true)
    }

    /// Copies with patience, while the other tasks go on.
    async fn inquire(&mut self, letter: Arc<Letter>) -> Result<Vec<Message>> {
        let _turn = self.context.inquiry.lock().await;
        let transport = self.channel.transport().upgrade().ok_or(Error::TIMEOUT)?;
        let ((answer, answered), deadline) = (oneshot::channel(), Deadline::after(INQUIRY));
        let inquire = move || {
            let _ =
                answer.send(copy(&letter, |part, size| transport.allocate_into(&mut part.payload, size, 0, deadline)));
        };
        // With no thread to be had, the message waits for the next inquiry.
        self.inquirer = std::thread::Builder::new().name("fmq-inquiry".into()).spawn(inquire).ok();
        answered.await.unwrap_or(Err(Error::TIMEOUT))
    }
}

fn copy(letter: &Letter, allocate: impl Fn(&mut Message, usize) -> Result<()>) -> Result<Vec<Message>> {
    let copy_part = |bytes: &[u8]| {
        let mut part = Message::default();
        allocate(&mut part, bytes.len())?;
        part.payload.fill(bytes);
        Ok(Message { position: Some(letter.id), ..part })
    };
    match letter.parts().map(copy_part).collect::<Result<Vec<_>>>() {
        // Each part may fit, and the whole never.
        Err(cause) if cause.kind() == ErrorKind::Timeout => {
            allocate(&mut Message::default(), letter.size).and(Err(cause))
        }
        parts => parts,
    }
}

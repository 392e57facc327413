//! One connection to a relay's service, which the channels of a transport share. Each has a *tap* on it.
//!
//! The trunk also keeps watch for the channels that are at ease. It greets the relay once for all of them, and wakes
//! only those that have something to do. So a healthy subscriber has no timer, and sends nothing. It also speaks
//! for a channel that is too far behind to be steered, so that a relay that is about to leave stays for that.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::candidates::Candidate;
use super::protocol::{Frame, Progress, WATCH_ID, WATCH_TAG};
use crate::error::Result;
use crate::message::{self, Message, Position};
use crate::os::{self, Latch, lock};
use crate::stream::history::{Dealer, Tag, Wire};
use crate::transport::{Address, Sent, Transport};

/// In one `parentTimeoutMs`. Time is counted in ticks, so that which this process loses is not held against a relay.
pub const TICKS: u32 = 8;
/// Of silence, before a greeting.
const QUIET_TICKS: u32 = 2;
/// A service drops replies once some 500 wait for one connection. These two keep a trunk below that.
const MOST_TAPS: usize = 128;
const MOST_UNANSWERED: usize = 2 * MOST_TAPS;

/// A channel's end of a trunk.
pub struct Tap {
    tag: Tag,
    /// Raised for each frame, when the link begins or ends, and for what the watch finds.
    pub alarm: Arc<Latch>,
    pub inbox: Mutex<Inbox>,
    /// Since the trunk last looked: the channel's owner has taken a message, and it has found none.
    pub has_taken: AtomicBool,
    pub has_run_out: AtomicBool,
}

#[derive(Default)]
pub struct Inbox {
    /// The latest.
    pub standing: Option<Arc<[u8]>>,
    pub receipts: VecDeque<Message>,
    pub replies: VecDeque<Message>,
    /// While the trunk keeps watch for the channel.
    pub watch: Option<Watch>,
    /// Ticks of that watch, since the relay's last sign of life.
    pub silence: u32,
    /// The next position of the channel's stream, if it has only one.
    pub reached: Option<Position>,
}

/// What a channel was last told by its parent.
pub struct Watch {
    pub level: u8,
    pub ends: Digest,
}

/// Of the ends in a standing.
#[derive(Clone, Copy, Default)]
pub struct Digest {
    all_but_last: u64,
    last: Option<Position>,
}

impl Digest {
    pub fn of(ends: &[Position]) -> Self {
        let others = &ends[..ends.len().saturating_sub(1)];
        Self {
            all_but_last: BuildHasherDefault::<DefaultHasher>::default().hash_one(others),
            last: ends.last().copied(),
        }
    }
}

impl Tap {
    pub fn new(alarm: Arc<Latch>) -> Self {
        let tag = os::random().max(1).to_le_bytes();
        Self { tag, alarm, inbox: Mutex::default(), has_taken: false.into(), has_run_out: false.into() }
    }

    fn has_worked_nonstop(&self) -> bool {
        self.has_taken.swap(false, Relaxed) & !self.has_run_out.swap(false, Relaxed)
    }

    fn deliver(&self, frame: Message) {
        let mut inbox = lock(&self.inbox);
        match Frame::decode(frame.payload.bytes()) {
            Some(Frame::Standing { .. }) => (inbox.standing, inbox.silence) = (Some(frame.payload.bytes().into()), 0),
            Some(Frame::Receipt { .. }) => inbox.receipts.push_back(frame),
            _ => inbox.replies.push_back(frame),
        }
        self.alarm.raise();
    }
}

pub struct Trunk {
    dealer: Dealer,
    /// It keeps the service's name pointing at the relay.
    relay: Arc<Candidate>,
    /// The dealer's link has begun or ended.
    change: Arc<Latch>,
    /// It changes only once all that came by the link before has been delivered.
    link: Option<u64>,
    taps: HashMap<Tag, Arc<Tap>>,
    /// Greetings on this link.
    unanswered: usize,
    /// The frames other than standings that have come. An answer to a greeting may be waiting behind such.
    pub other_frames: u64,
    ticks: u32,
    ticks_since_greeting: u32,
    /// Since the last tick.
    has_heard: bool,
    /// It has given up its connection, which takes a moment to close.
    is_retired: bool,
}

impl Trunk {
    pub fn open(zeromq: &Transport, label: String, relay: &Arc<Candidate>) -> Result<Self> {
        let dealer = Dealer::connect(zeromq, label, &relay.service)?;
        let change = dealer.bulletin.alarm()?;
        // The link may be there already.
        change.raise();
        Ok(Self {
            dealer,
            relay: relay.clone(),
            change,
            link: None,
            taps: HashMap::new(),
            unanswered: 0,
            other_frames: 0,
            ticks: 0,
            ticks_since_greeting: 0,
            has_heard: false,
            is_retired: false,
        })
    }

    /// When one is readable, call [`Trunk::deliver`].
    pub fn with_descriptors(&self, mut work: impl FnMut(BorrowedFd<'_>) -> Result<()>) -> Result<()> {
        work(self.dealer.socket.descriptor())?;
        work(self.change.poll_fd().as_fd())
    }

    pub fn service(&self) -> &Address {
        &self.relay.service
    }

    pub fn link(&self) -> Option<u64> {
        self.link
    }

    /// Says whether it leads to that relay and had room.
    pub fn admit(&mut self, relay: &Candidate, tap: &Arc<Tap>) -> bool {
        let fits = relay.service == self.relay.service && !self.is_retired && self.taps.len() < MOST_TAPS;
        self.taps.extend(fits.then(|| (tap.tag, tap.clone())));
        fits
    }

    pub fn dismiss(&mut self, tap: &Tap) {
        self.taps.remove(&tap.tag);
    }

    /// Says whether the frame has gone.
    pub fn send(&mut self, tap: &Tap, frame: &[u8]) -> Result<bool> {
        self.send_tagged(&tap.tag, frame)
    }

    fn send_tagged(&mut self, tag: &Tag, frame: &[u8]) -> Result<bool> {
        let is_greeting = Frame::is_greeting(frame);
        if self.link.is_none() || (is_greeting && self.unanswered >= MOST_UNANSWERED) {
            return Ok(false);
        }
        let mut parts = [&tag[..], frame].map(|bytes| Message::new(message::on_heap(bytes)));
        let has_gone = self.dealer.socket.try_send(&mut parts)? == Sent::Yes;
        self.unanswered += usize::from(has_gone && is_greeting);
        // The send may have used up the socket's wake-up.
        self.deliver().map(|()| has_gone)
    }

    /// Gives all that has come to its taps.
    pub fn deliver(&mut self) -> Result<()> {
        let new_link = self.change.is_raised().then(|| {
            self.change.lower();
            self.dealer.link()
        });
        let (mut part, mut tag) = (Message::default(), None);
        while self.dealer.receive(&mut part)? {
            if part.more {
                tag = Tag::try_from(part.payload.bytes()).ok();
                continue;
            }
            self.has_heard = true;
            if Frame::is_standing(part.payload.bytes()) {
                self.unanswered = self.unanswered.saturating_sub(1);
            } else {
                self.other_frames += 1;
            }
            match tag.take() {
                Some(WATCH_TAG) => self.compare(part.payload.bytes()),
                Some(tag) => self.taps.get(&tag).into_iter().for_each(|tap| tap.deliver(std::mem::take(&mut part))),
                None => {}
            }
        }
        if let Some(link) = new_link.filter(|&link| link != self.link) {
            (self.link, self.unanswered) = (link, 0);
            self.taps.values().for_each(|tap| tap.alarm.raise());
        }
        Ok(())
    }

    /// Hands the answer to the trunk's own greeting to the watched channels to which it is news.
    fn compare(&self, answer: &[u8]) {
        let Some(Frame::Standing { level, ends, .. }) = Frame::decode(answer) else { return };
        let (told, answer) = (Digest::of(&ends), Arc::<[u8]>::from(answer));
        for tap in self.taps.values() {
            let Inbox { watch: Some(watch), silence, reached, standing, .. } = &mut *lock(&tap.inbox) else { continue };
            let knows_ends = watch.ends.all_but_last == told.all_but_last
                && (watch.ends.last == told.last || reached.is_some_and(|next| told.last == Some(next)));
            (*silence, *standing) = (0, (watch.level != level || !knows_ends).then(|| answer.clone()));
            if standing.is_some() {
                tap.alarm.raise();
            }
        }
    }

    /// Keeps watch. Says whether the trunk is still needed, or still closing.
    pub fn tick(&mut self) -> Result<bool> {
        if self.taps.is_empty() {
            if std::mem::replace(&mut self.is_retired, true) {
                return Ok(false);
            }
            self.dealer.socket.abandon(&self.relay.service)?;
            return self.deliver().map(|()| true);
        }
        // Answers that the service has dropped must not end the greetings for ever.
        if !self.has_heard {
            self.unanswered = self.unanswered.min(MOST_UNANSWERED - 1);
        }
        // The answer to a greeting may wait behind what other channels read from the history.
        let (mut longest, most) = (0, if std::mem::take(&mut self.has_heard) { QUIET_TICKS } else { TICKS });
        for tap in self.taps.values() {
            let Inbox { watch: Some(_), silence, .. } = &mut *lock(&tap.inbox) else { continue };
            *silence = (*silence + 1).min(most);
            longest = longest.max(*silence);
            if *silence >= TICKS {
                tap.alarm.raise();
            }
        }
        self.ticks_since_greeting = self.ticks_since_greeting.saturating_add(1);
        if longest.min(self.ticks_since_greeting) >= QUIET_TICKS {
            self.ticks_since_greeting = 0;
            self.send_tagged(&WATCH_TAG, &Frame::Greeting { id: WATCH_ID, progress: Progress::default() }.encode())?;
        }
        self.ticks = self.ticks.wrapping_add(1);
        // Counted, since asking a tap also begins its next period.
        if self.ticks.is_multiple_of(QUIET_TICKS) && self.taps.values().filter(|it| it.has_worked_nonstop()).count() > 0
        {
            self.send_tagged(&WATCH_TAG, &Frame::Backlog.encode())?;
        }
        Ok(true)
    }
}

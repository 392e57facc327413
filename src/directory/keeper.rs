//! The thread that keeps a process's names in step with one directory.
//!
//! Whatever happens to a name (an order, a change in the store, the end of an outage) only marks it as stale. A stale
//! name is then compared with the store, and each difference is put right. So any step can fail and be done again.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::orders::{Answer, Desk, Order, Ticket, Wish};
use super::store::{Changes, Claim, Store};
use super::{Entry, Holder, RETRY_INTERVAL, check_unlisted, entry, look_up};
use crate::error::{Error, ErrorKind, Result, error};
use crate::logging::{Throttle, log};
use crate::os::Deadline;
use crate::transport::{Address, Name, Target, leave_old_targets};

/// Each refused password costs etcd a hash.
const REFUSAL_INTERVAL: Duration = Duration::from_secs(2);

pub struct Keeper {
    desk: Arc<Desk>,
    store: Box<dyn Store>,
    interests: HashMap<String, Interest>,
    /// Stale names that a channel waits for, and the others.
    urgent: VecDeque<String>,
    stale: BTreeSet<String>,
    /// Names that will be stale at `next_try`, though the store may report no change.
    unsettled: BTreeSet<String>,
    next_try: Deadline,
    complaints: Throttle,
}

/// What the process wants of one name.
struct Interest {
    name: Name,
    followers: HashMap<Ticket, Name>,
    target: Option<Target>,
    has_had_target: bool,
    /// For followers who have yet to hear whether the name is known.
    unanswered: Vec<Arc<Answer<()>>>,
    holding: Option<Holding>,
    /// A claim has ended, and the store has yet to hear of it.
    must_release: bool,
    release_answer: Option<Arc<Answer<()>>>,
}

struct Holding {
    ticket: Ticket,
    holder: Holder,
    stage: Stage,
}

enum Stage {
    Claiming {
        answer: Arc<Answer<Option<Address>>>,
        has_probed: bool,
    },
    Publishing(Arc<Answer<()>>),
    Held,
    /// Another channel took the name while this one was cut off.
    Lost,
}

impl Keeper {
    pub fn new(desk: Arc<Desk>) -> Self {
        Self {
            store: desk.location.store(),
            desk,
            interests: HashMap::new(),
            urgent: VecDeque::new(),
            stale: BTreeSet::new(),
            unsettled: BTreeSet::new(),
            next_try: Deadline::Never,
            complaints: Throttle::default(),
        }
    }

    pub fn run(mut self) {
        while let Some(orders) = self.desk.take_orders(self.is_idle()) {
            orders.into_iter().for_each(|order| self.take(order));
            if let Err(cause) = self.step() {
                self.endure(&cause.at(&self.desk.location));
            }
        }
    }

    /// With the directory down, a lease that is not renewed does what a release would.
    fn is_idle(&self) -> bool {
        self.interests.is_empty() || (self.desk.trouble().is_some() && !self.interests.values().any(Interest::is_used))
    }

    fn take(&mut self, Order { name, ticket, wish }: Order) {
        self.urgent.push_back(name.text().into());
        self.interests.entry(name.text().into()).or_insert_with(|| Interest::new(&name)).take(name, ticket, wish);
    }

    /// Refreshes one name, or else waits for news.
    fn step(&mut self) -> Result<()> {
        if let Some(text) = self.urgent.pop_front().or_else(|| self.stale.pop_first()) {
            return self.refresh(text);
        }
        match self.store.wait(&self.desk.wake, self.next_try)? {
            Changes::Names(names) => self.stale.extend(names.into_iter().filter(|it| self.interests.contains_key(it))),
            Changes::All => self.stale.extend(self.interests.keys().cloned()),
        }
        if self.desk.set_trouble(None).is_some() {
            log!(Info, "{} is in reach again", self.desk.location);
        }
        if self.next_try.has_passed() {
            self.stale.append(&mut self.unsettled);
            self.next_try = Deadline::Never;
        }
        Ok(())
    }

    fn refresh(&mut self, text: String) -> Result<()> {
        let Some(interest) = self.interests.get_mut(&text) else { return Ok(()) };
        let flaw = interest.refresh(&mut *self.store)?.err().map(|cause| cause.at(&self.desk.location));
        let is_unsettled = flaw.is_some() || interest.is_claiming();
        if let Some(unheard) = flaw.and_then(|cause| interest.refuse(&cause)).filter(|_| self.complaints.allows(&text))
        {
            log!(Error, "{unheard}");
        }
        if !interest.is_used() {
            self.interests.remove(&text);
        } else if is_unsettled {
            self.unsettled.insert(text);
            self.next_try = self.next_try.min(Deadline::after(RETRY_INTERVAL));
        }
        Ok(())
    }

    /// The store has failed. Every name keeps its target, and is compared anew afterwards.
    fn endure(&mut self, cause: &Error) {
        self.desk.set_trouble(Some(cause.clone()));
        let is_refusal = cause.kind() == ErrorKind::Config;
        let mut is_unheard = false;
        for interest in self.interests.values_mut() {
            is_unheard |= interest.is_used() && (!is_refusal || interest.refuse(cause).is_some());
            interest.release_answer.take().and_then(|answer| answer.give(Ok(())));
            if !is_refusal {
                interest.unanswered.iter().for_each(|answer| _ = answer.give(Ok(())));
            }
        }
        if is_unheard && self.complaints.allows("") {
            log!(Warn, "{cause}; links stay as they are, and names are waited for");
        }
        self.urgent.clear();
        self.stale.extend(self.interests.keys().cloned());
        // A failed wait only makes the next try come sooner.
        let _ = self.desk.wake.wait(Deadline::after(if is_refusal { REFUSAL_INTERVAL } else { RETRY_INTERVAL }));
    }
}

impl Interest {
    fn new(name: &Name) -> Self {
        Self {
            name: name.clone(),
            followers: HashMap::new(),
            target: None,
            has_had_target: false,
            unanswered: Vec::new(),
            holding: None,
            must_release: false,
            release_answer: None,
        }
    }

    fn is_used(&self) -> bool {
        !self.followers.is_empty() || self.holding.is_some()
    }

    fn is_claiming(&self) -> bool {
        matches!(self.holding, Some(Holding { stage: Stage::Claiming { .. }, .. }))
    }

    fn take(&mut self, name: Name, ticket: Ticket, wish: Wish) {
        match (wish, &mut self.holding) {
            (Wish::Follow(answer), _) => {
                name.point_at(self.target.clone());
                self.followers.insert(ticket, name);
                self.unanswered.push(answer);
            }
            (Wish::Claim(_, answer), Some(first)) => _ = answer.give(Err(taken(&name, Ok(first.holder.clone())))),
            (Wish::Claim(holder, answer), None) => {
                self.holding = Some(Holding { ticket, holder, stage: Stage::Claiming { answer, has_probed: false } });
            }
            (Wish::Publish(address, answer), Some(holding)) => {
                (holding.holder.address, holding.stage) = (Some(address.to_string()), Stage::Publishing(answer));
            }
            (Wish::End(answer), Some(holding)) if holding.ticket == ticket => {
                (self.holding, self.must_release, self.release_answer) = (None, true, answer);
            }
            (Wish::End(answer), _) => {
                self.followers.remove(&ticket);
                answer.and_then(|answer| answer.give(Ok(())));
            }
            (Wish::Publish(..), None) => {}
        }
    }

    /// The outer error is the store's, and the inner one is about this name alone.
    fn refresh(&mut self, store: &mut dyn Store) -> Result<Result<()>> {
        if self.must_release {
            store.release(&self.name)?;
            self.must_release = false;
            self.release_answer.take().and_then(|answer| answer.give(Ok(())));
        }
        if !self.is_used() {
            return Ok(Ok(()));
        }
        let entry = match look_up(store, &self.name)? {
            Ok(entry) => entry,
            Err(unreadable) => return Ok(Err(unreadable)),
        };
        let is_new = !self.unanswered.is_empty() || self.is_claiming();
        if is_new && entry.listing.is_none() && !entry.is_alive {
            let verdict = check_unlisted(store, &self.name)?;
            if verdict.is_err() {
                return Ok(verdict);
            }
        }
        let steered = self.steer(&entry);
        self.unanswered.drain(..).for_each(|answer| _ = answer.give(Ok(())));
        let held = self.holding.as_mut().map_or(Ok(Ok(())), |holding| holding.refresh(&self.name, &entry, store))?;
        Ok(held.and(steered))
    }

    fn steer(&mut self, entry: &Entry) -> Result<()> {
        if self.followers.is_empty() {
            self.target = None;
            return Ok(());
        }
        let target = entry.target().map_err(|cause| cause.at(format_args!("name://{}", self.name)))?;
        if target != self.target {
            self.followers.values().for_each(|name| name.point_at(target.clone()));
            if target.is_some() && std::mem::replace(&mut self.has_had_target, true) {
                leave_old_targets();
            }
            self.target = target;
        }
        Ok(())
    }

    /// Fails the channels that wait. Returns the error if others must hear of it through the log.
    fn refuse(&mut self, cause: &Error) -> Option<Error> {
        let mut unheard = (self.followers.len() > self.unanswered.len()).then(|| cause.clone());
        for answer in self.unanswered.drain(..) {
            unheard = answer.give(Err(cause.clone())).or(unheard);
        }
        match self.holding.as_ref().map(|holding| &holding.stage) {
            Some(Stage::Claiming { answer, .. }) => {
                answer.give(Err(cause.clone()));
                (self.holding, self.must_release) = (None, true);
                unheard
            }
            Some(_) => Some(cause.clone()),
            None => unheard,
        }
    }
}

impl Holding {
    fn refresh(&mut self, name: &Name, entry: &Entry, store: &mut dyn Store) -> Result<Result<()>> {
        if matches!(self.stage, Stage::Lost) && entry.is_alive {
            return Ok(Ok(()));
        }
        let record = entry::encode(&self.holder);
        let mut claim = store.claim(name, &record, None)?;
        // Only a newcomer evicts, so two that cannot reach each other do not take turns.
        if let (Claim::Doubtful(other), Stage::Claiming { has_probed: has_probed @ false, .. }) =
            (&claim, &mut self.stage)
        {
            let holder = entry::decode::<Holder>(other);
            *has_probed = holder.is_ok();
            match holder {
                Ok(holder) if holder.is_surely_dead() => claim = store.claim(name, &record, Some(other))?,
                Ok(holder) => log!(Info, "name://{name} waits to learn whether {holder} is still there"),
                Err(_) => {}
            }
        }
        match (claim, &self.stage) {
            (Claim::Won, stage) => {
                match stage {
                    Stage::Claiming { answer, .. } => _ = answer.give(entry.fixed_address()),
                    Stage::Publishing(answer) => _ = answer.give(Ok(())),
                    Stage::Lost => log!(Info, "{}: name://{name} is registered again", self.holder.channel),
                    Stage::Held => {}
                }
                self.stage = Stage::Held;
            }
            (Claim::Doubtful(_), _) | (Claim::Taken(_), Stage::Lost) => {}
            (Claim::Taken(other), Stage::Claiming { .. }) => return Ok(Err(taken(name, entry::decode(&other)))),
            (Claim::Taken(other), _) => {
                self.stage = Stage::Lost;
                let cause = taken(name, entry::decode(&other));
                log!(Error, "{}: its registration lapsed, and now {cause}", self.holder.channel);
            }
        }
        Ok(Ok(()))
    }
}

fn taken(name: &Name, first: Result<Holder>) -> Error {
    let first = first.map_or("another channel".into(), |holder| holder.to_string());
    error!(AddressInUse, "name://{name} is held by {first}; stop that, or choose another name")
}

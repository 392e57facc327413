//! What the channel's thread, the spiller and the drainer share.
//!
//! Messages are in order: those in the transport, then those on the disk, then those that are being spilled, then
//! those that wait. Whoever needs both locks takes the outlet's first.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::SwapOptions;
use super::outlet::{self, Outlet, Stall};
use super::staging::{Amount, Staging};
use crate::logging::Throttle;
use crate::os::Latch;
use crate::transport::{Gauge, Transport};

/// The least that may wait for the disk, so that the sender does not feel each write.
const SLACK: u64 = 8 << 20;

pub struct Shared {
    pub label: String,
    pub folder: PathBuf,
    pub options: SwapOptions,
    pub is_sequenced: bool,
    /// Of the transport's socket.
    pub gauge: Gauge,
    pub transport: Arc<Transport>,
    /// It is here only while the swap is in use.
    pub outlet: Mutex<Option<Outlet>>,
    pub state: Mutex<State>,
    pub for_spiller: Condvar,
    pub for_drainer: Condvar,
    /// Wakes the channel's thread.
    pub news: Latch,
    pub throttle: Throttle,
}

#[derive(Default)]
pub struct State {
    pub waiting: Staging,
    /// In the spiller's hands.
    pub spilling: Amount,
    /// Indices in the journal: its end, what the transport has been handed, and what that is done with.
    pub written: u64,
    pub handed: u64,
    pub done: u64,
    /// Messages that an earlier start took back from its transport, and that are yet to be handed over again.
    pub returned: u64,
    /// The messages of the latest spill.
    pub last_spill: u64,
    pub disk_bytes: u64,
    /// To damage on the disk.
    pub lost: u64,
    pub stall: Option<Stall>,
    /// The receivers are fast, and the sender is held back until they have caught up.
    pub gives_way: bool,
    /// The segment has no room for the next message from the disk.
    pub is_jammed: bool,
    /// `sndBufSize`.
    pub high_messages: u32,
    /// The channel's thread sleeps until `news` tells of room.
    pub wants_room: bool,
    pub phase: Phase,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Open,
    /// The device is to exit soon, so the transport gets nothing more.
    Hurrying,
    Ending,
}

impl State {
    pub fn on_disk(&self) -> u64 {
        self.written - self.handed + self.returned
    }

    /// The messages that the transport has yet to be handed.
    pub fn backlog(&self) -> u64 {
        self.on_disk() + self.spilling.messages + self.waiting.amount().messages
    }

    /// Whether nothing comes before those that wait.
    pub fn is_turn_of_waiting(&self) -> bool {
        self.on_disk() + self.spilling.messages == 0
    }

    /// With no peer, the swap holds what the transport's queue would.
    fn stands_in_for_queue(&self) -> bool {
        self.stall == Some(Stall::NoPeer) && self.on_disk() == 0
    }
}

impl Shared {
    fn high_bytes(&self) -> u64 {
        outlet::high_bytes(&self.options, &self.transport, 0)
    }

    /// What may wait for the disk.
    fn slack(&self) -> u64 {
        SLACK.max(self.high_bytes() / 4)
    }

    /// What closing may have to store of messages of that size: with the transport's queue, and without.
    pub fn most_in_memory(&self, size: u64) -> [u64; 2] {
        let waiting = self.slack() + 2 * size;
        [waiting.saturating_add(self.high_bytes()), waiting]
    }

    /// Whether one more message may wait.
    pub fn has_room(&self, state: &State) -> bool {
        let room = self.slack().saturating_add(if state.stands_in_for_queue() { self.high_bytes() } else { 0 });
        state.waiting.is_empty() || state.waiting.amount().cost + state.spilling.cost < room
    }

    /// Whether what waits should go to the disk.
    pub fn must_spill(&self, state: &State) -> bool {
        let Amount { messages, cost } = state.waiting.amount();
        match state.stall {
            _ if messages == 0 => false,
            _ if state.stands_in_for_queue() => {
                let is_long = state.high_messages > 0 && messages > state.high_messages.into();
                is_long || cost > self.high_bytes() || self.transport.relief().is_short()
            }
            Some(_) => true,
            // The drainer is about to catch up, and could never do so if each batch took the way over the disk.
            None => state.on_disk() > state.last_spill,
        }
    }

    /// Whether so much waits that a spill need not wait for more.
    pub fn has_batch(&self, state: &State) -> bool {
        state.waiting.amount().cost >= self.high_bytes().min(SLACK / 2)
    }

    pub fn tell_of_room(&self, state: &mut State) {
        if state.wants_room && self.has_room(state) {
            state.wants_room = false;
            self.news.raise();
        }
    }
}

/// Waits for a notification, for at most that long.
pub fn wait<'a>(on: &Condvar, state: MutexGuard<'a, State>, most: Option<Duration>) -> MutexGuard<'a, State> {
    match most {
        Some(most) => on.wait_timeout(state, most).unwrap_or_else(PoisonError::into_inner).0,
        None => on.wait(state).unwrap_or_else(PoisonError::into_inner),
    }
}

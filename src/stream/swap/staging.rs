//! Messages that wait in memory, in order, for the transport or for the disk.

use std::collections::VecDeque;

use super::outlet::{Stall, size_of_parts};
use crate::error::Result;
use crate::message::Message;

/// More than a part takes beside its bytes, in memory or in a journal.
const OVERHEAD: u64 = 96;

pub fn cost_of(parts: &[Message]) -> u64 {
    size_of_parts(parts) + OVERHEAD * parts.len() as u64
}

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub messages: u64,
    /// See [`cost_of`].
    pub cost: u64,
}

#[derive(Default)]
pub struct Staging {
    /// `more` is set in all but the last part of each message.
    parts: VecDeque<Message>,
    amount: Amount,
}

impl Staging {
    pub fn amount(&self) -> Amount {
        self.amount
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Empties the parts.
    pub fn push(&mut self, parts: &mut [Message]) {
        self.amount = Amount { messages: self.amount.messages + 1, cost: self.amount.cost + cost_of(parts) };
        for (after, part) in (0..parts.len()).rev().zip(parts) {
            self.parts.push_back(Message {
                more: after > 0,
                position: part.position,
                ..Message::new(part.payload.take())
            });
        }
    }

    pub fn messages(&mut self) -> impl Iterator<Item = &mut [Message]> {
        self.parts.make_contiguous().split_inclusive_mut(|part| !part.more)
    }

    /// Hands the messages to `take`, which may empty them, until it says what is in the way.
    pub fn pass_on(&mut self, mut take: impl FnMut(&mut [Message]) -> Result<Option<Stall>>) -> Result<Option<Stall>> {
        let (mut amount, mut parts_gone, mut outcome) = (self.amount, 0, Ok(None));
        for message in self.messages() {
            let cost = cost_of(message);
            outcome = take(message);
            if !matches!(outcome, Ok(None)) {
                break;
            }
            amount = Amount { messages: amount.messages - 1, cost: amount.cost - cost };
            parts_gone += message.len();
        }
        self.parts.drain(..parts_gone);
        self.amount = amount;
        outcome
    }

    /// Releases the first messages.
    pub fn release(&mut self, count: u64) {
        for _ in 0..count {
            while let Some(part) = self.parts.pop_front() {
                self.amount.cost -= cost_of(std::slice::from_ref(&part));
                if !part.more {
                    self.amount.messages -= 1;
                    break;
                }
            }
        }
    }

    /// Puts all of `earlier` in front.
    pub fn prepend(&mut self, earlier: &mut Self) {
        if !earlier.is_empty() {
            earlier.parts.append(&mut self.parts);
            std::mem::swap(&mut earlier.parts, &mut self.parts);
            let Amount { messages, cost } = std::mem::take(&mut earlier.amount);
            self.amount = Amount { messages: self.amount.messages + messages, cost: self.amount.cost + cost };
        }
    }
}

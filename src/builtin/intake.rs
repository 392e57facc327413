//! Receiving from all sub-channels of `--in-channel` in turn, into one reused list of parts.

use std::sync::Arc;

use super::{is_multipart, sub_channels};
use crate::channel::{Channel, Poller, Timeout};
use crate::device::{BURST, Device};
use crate::error::{ErrorKind, Result};
use crate::message::Message;
use crate::transport::Events;

pub struct Intake {
    channels: Vec<Arc<Channel>>,
    poller: Poller,
    /// The sub-channel that has the turn, and how many more messages it may deliver.
    turn: usize,
    left_in_turn: usize,
    /// Otherwise each part counts as a message.
    keeps_parts_together: bool,
    /// Never empty. The first `count` are the message in hand.
    parts: Vec<Message>,
    count: usize,
}

impl Intake {
    pub fn new(device: &Device) -> Result<Self> {
        Self::keeping_parts_together(device, is_multipart(&device.config())?)
    }

    pub fn keeping_parts_together(device: &Device, keeps_parts_together: bool) -> Result<Self> {
        let channels = sub_channels(device, "in-channel", Events::INPUT)?;
        let mut poller = Poller::default();
        channels.iter().try_for_each(|channel| poller.add(channel, Events::INPUT).map(drop))?;
        let (turn, parts) = (channels.len() - 1, vec![Message::default()]);
        Ok(Self { channels, poller, turn, left_in_turn: 0, keeps_parts_together, parts, count: 0 })
    }

    /// The message in hand, or else the next one. Only a lone sub-channel's `rcvTimeoutMs` applies.
    #[inline(always)]
    pub fn message(&mut self) -> Result<&mut [Message]> {
        self.message_within(Timeout::Configured)
    }

    #[inline(always)]
    pub fn message_within(&mut self, timeout: Timeout) -> Result<&mut [Message]> {
        if self.count == 0 {
            match &self.channels[..] {
                [only] => only.receive(&mut self.parts[0], timeout).map(drop)?,
                _ => self.receive_in_turn(if let Timeout::Ms(given) = timeout { given } else { -1 })?,
            }
            self.count = 1;
        }
        while self.parts[self.count - 1].more && self.keeps_parts_together {
            if self.count == self.parts.len() {
                self.parts.push(Message::default());
            }
            self.channels[self.turn].receive(&mut self.parts[self.count], Timeout::Configured)?;
            self.count += 1;
        }
        Ok(&mut self.parts[..self.count])
    }

    pub fn has_message(&self) -> bool {
        self.count > 0
    }

    /// Lets go of the message in hand.
    #[inline(always)]
    pub fn release(&mut self) {
        self.parts[..self.count].iter_mut().for_each(Message::clear);
        self.count = 0;
    }

    fn receive_in_turn(&mut self, timeout_ms: i32) -> Result<()> {
        loop {
            if self.left_in_turn > 0 {
                self.left_in_turn -= 1;
                match self.channels[self.turn].receive(&mut self.parts[0], Timeout::Ms(0)) {
                    Err(cause) if cause.kind() == ErrorKind::Timeout => {}
                    received => return received.map(drop),
                }
            }
            self.left_in_turn = 0;
            if self.turn + 1 == self.channels.len() {
                self.poller.wait(timeout_ms)?;
            }
            self.turn = (self.turn + 1) % self.channels.len();
            if !self.poller.ready(self.turn)?.is_empty() {
                self.left_in_turn = BURST;
            }
        }
    }
}

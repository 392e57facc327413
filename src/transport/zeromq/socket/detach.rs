//! Giving up one address. libzmq would drop the queues of its links both ways, so they are drained first.

use std::io;
use std::time::{Duration, Instant};

use rustix::net::Shutdown;

use super::ZeromqSocket;
use crate::os::Deadline;
use crate::transport::Address;
use crate::transport::zeromq::frame::Frame;
use crate::transport::zeromq::link::Link;

const STEP: Duration = Duration::from_micros(200);
/// libzmq's threads have acted on all that they were told once nothing has changed for this long.
const SETTLING_TIME: Duration = Duration::from_millis(20);
/// Other sources may stream all the while, and their messages must be taken too.
const MOST_RESCUED_BYTES: usize = 256 << 20;

impl ZeromqSocket {
    /// Returns how many sent messages were dropped.
    pub(super) fn drain_and_detach(&mut self, address: &Address, deadline: Deadline) -> io::Result<u64> {
        let mut room = MOST_RESCUED_BYTES;
        let has_peer = self.links.count_at(address, |_| true) > 0;
        let mut quiet_since = Instant::now();
        let mut is_drained = false;
        while !is_drained && !deadline.has_passed() {
            self.raw.events()?;
            let is_empty = self.books.outstanding() == 0;
            if self.links.count_at(address, Link::is_writing) > 0 || !(has_peer || is_empty) {
                quiet_since = Instant::now();
            } else {
                is_drained = is_empty || quiet_since.elapsed() > SETTLING_TIME;
            }
            std::thread::sleep(STEP);
        }
        if self.spec.socket_type.can_receive() {
            // A peer that reads the end of the stream closes its own, after all that it has written.
            self.links.count_at(address, |link| {
                link.shut(Shutdown::Write);
                true
            });
            loop {
                let has_ended = self.links.count_at(address, |_| true) == 0;
                self.rescue_input(&mut room)?;
                if has_ended || deadline.has_passed() {
                    break;
                }
                std::thread::sleep(STEP);
            }
        }
        let queued = self.books.outstanding();
        match address {
            Address::Inproc(name) => self.inproc.leave(&self.raw, |it| it == name),
            _ => self.network_endpoint(address).map(|endpoint| self.raw.detach(&endpoint))?,
        }
        // An inproc peer keeps its queue.
        if is_drained || matches!(address, Address::Inproc(_)) {
            return Ok(0);
        }
        self.settle().map(|left| queued - left)
    }

    /// Lets libzmq release the queues that have ended, and returns how many messages it still holds.
    fn settle(&mut self) -> io::Result<u64> {
        let (mut left, mut since) = (self.books.outstanding(), Instant::now());
        while left > 0 && since.elapsed() < SETTLING_TIME {
            std::thread::sleep(STEP);
            self.raw.events()?;
            let now = self.books.outstanding();
            if now != left {
                (left, since) = (now, Instant::now());
            }
        }
        Ok(left)
    }

    fn rescue_input(&mut self, room: &mut usize) -> io::Result<()> {
        if self.receives_in_turn() {
            return Ok(());
        }
        let mut frame = Frame::EMPTY;
        while (*room > 0 || self.rescued.back().is_some_and(Frame::has_more)) && self.raw.receive(&mut frame)? {
            *room = room.saturating_sub(size_of::<Frame>() + frame.bytes().len());
            // Its link may be gone by the time that it is received.
            frame.sender = self.sources.of(&mut frame, &self.links);
            frame.take_connection();
            self.rescued.push_back(std::mem::replace(&mut frame, Frame::EMPTY));
        }
        if !self.has_incoming {
            self.take_rescued();
        }
        Ok(())
    }

    #[cold]
    pub(super) fn take_rescued(&mut self) {
        self.has_incoming = self.rescued.pop_front().map(|frame| self.incoming = frame).is_some();
    }
}

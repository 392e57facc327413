//! Giving up one address. libzmq would drop the queues of its links both ways, so they are drained first.

use std::io;
use std::time::{Duration, Instant};

use rustix::net::Shutdown;

use super::ZeromqSocket;
use crate::logging::log;
use crate::os::Deadline;
use crate::transport::Address;
use crate::transport::zeromq::ffi::SocketOption;
use crate::transport::zeromq::frame::Frame;
use crate::transport::zeromq::link::Link;

const STEP: Duration = Duration::from_micros(200);
/// libzmq's threads have acted on all that they were told once nothing has changed for this long.
const SETTLING_TIME: Duration = Duration::from_millis(20);
const CLOSING_TIME: Duration = Duration::from_secs(1);
/// Other sources may stream all the while, and their messages must be taken too. This limits what comes on top of
/// full queues.
const MOST_RESCUED_BYTES: usize = 256 << 20;
/// The same for queues with no limit.
const LONGEST_RESCUE: Duration = Duration::from_secs(10);

/// How much more may be taken from libzmq.
struct Room {
    /// Messages that count for no bytes, since they may be in memory already.
    queued: u64,
    bytes: usize,
    deadline: Deadline,
}

impl Room {
    fn take(&mut self, frame: &Frame) {
        match self.queued {
            0 => self.bytes = self.bytes.saturating_sub(size_of::<Frame>() + frame.bytes().len()),
            _ => self.queued -= u64::from(!frame.has_more()),
        }
    }

    fn is_spent(&self) -> bool {
        self.bytes == 0 || self.deadline.has_passed()
    }
}

impl ZeromqSocket {
    /// Returns how many sent messages were dropped.
    pub(super) fn drain_and_detach(&mut self, address: &Address, deadline: Deadline) -> io::Result<u64> {
        let is_drained = self.drain_output(address, deadline)?;
        self.links.bar(Some(address));
        let outcome = self.drain_input(address, deadline).and_then(|()| self.cut(address, is_drained));
        self.links.bar(None);
        outcome
    }

    /// Says whether all that was queued for the address has been written.
    fn drain_output(&mut self, address: &Address, deadline: Deadline) -> io::Result<bool> {
        let mut quiet_since = Instant::now();
        // A TCP link that closes with bytes unacknowledged is logged as a loss.
        let is_sending = |link: &Link| link.is_writing() || (link.ends.is_some() && link.has_bytes_in_flight());
        loop {
            self.raw.events()?;
            let is_empty = self.books.outstanding() == 0;
            let has_peer = self.links.count_at(address, Link::is_up) > 0;
            if self.links.count_at(address, |link| link.is_up() && is_sending(link)) > 0 || !(has_peer || is_empty) {
                quiet_since = Instant::now();
            } else if is_empty || quiet_since.elapsed() > SETTLING_TIME {
                return Ok(true);
            }
            if deadline.has_passed() {
                return Ok(false);
            }
            std::thread::sleep(STEP);
        }
    }

    fn drain_input(&mut self, address: &Address, deadline: Deadline) -> io::Result<()> {
        let queues = (self.links.peer_counter()() + self.links.departed().len()) as u64;
        let (queued, end) = match self.raw.get(SocketOption::ReceiveQueue)? {
            0 => (u64::MAX, deadline.max(Deadline::after(LONGEST_RESCUE))),
            size => (queues * size as u64, Deadline::Never),
        };
        let mut room = Room { queued, bytes: MOST_RESCUED_BYTES, deadline: end };
        while self.spec.socket_type.can_receive() {
            // A peer that reads the end of the stream closes its own, after all that it has written.
            let has_ended =
                self.links.count_at(address, |link| link.is_up().then(|| link.shut(Shutdown::Write)).is_some()) == 0;
            self.rescue_input(&mut room)?;
            if room.is_spent() || (deadline.has_passed() && !has_ended) {
                log!(
                    Error,
                    "{}: dropping {address} may lose messages that are still on their way from it",
                    self.spec.label
                );
                break;
            }
            if has_ended {
                break;
            }
            std::thread::sleep(STEP);
        }
        Ok(())
    }

    fn cut(&mut self, address: &Address, is_drained: bool) -> io::Result<u64> {
        if let Address::Inproc(name) = address {
            // Its peer keeps the queue.
            self.inproc.leave(&self.raw, |it| it == name);
            return Ok(0);
        }
        let (queued, endpoint) = (self.books.outstanding(), self.network_endpoint(address)?);
        self.raw.detach(&endpoint);
        // A link closes only once this thread has answered libzmq's, and the host may make no further call.
        let deadline = Deadline::after(CLOSING_TIME);
        while self.links.count_at(address, |_| true) > 0 && !deadline.has_passed() {
            std::thread::sleep(STEP);
            self.raw.events()?;
        }
        if is_drained { Ok(0) } else { self.settle().map(|left| queued - left) }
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

    fn rescue_input(&mut self, room: &mut Room) -> io::Result<()> {
        if self.receives_in_turn() {
            return Ok(());
        }
        let mut frame = Frame::EMPTY;
        while (!room.is_spent() || self.rescued.back().is_some_and(Frame::has_more)) && self.raw.receive(&mut frame)? {
            room.take(&frame);
            // Its link may be gone by the time that it is received.
            self.sources.of(&mut frame, &self.links);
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

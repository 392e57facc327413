//! How long closing channels wait for their queues.

use std::time::{Duration, Instant};

use super::{Channel, Open};
use crate::logging::log;
use crate::os::{self, Deadline};
use crate::transport::{Backlog, WindDown};

const FIRST_NOTICE: Duration = Duration::from_secs(1);
const NOTICE_INTERVAL: Duration = Duration::from_secs(10);
const LONGEST_NAP: Duration = Duration::from_millis(5);

struct Closing<'a> {
    channel: &'a Channel,
    open: Open,
    /// Set while there is no reason to wait for longer than the linger.
    give_up: Option<Deadline>,
    next_notice: Instant,
}

/// Closes channels side by side, so that their waits do not add up and none waits on another.
pub fn close_all<'a>(channels: impl IntoIterator<Item = &'a Channel>) {
    let next_notice = Instant::now() + FIRST_NOTICE;
    let mut closing: Vec<_> = channels
        .into_iter()
        .filter_map(|channel| Some(Closing { channel, open: channel.take_open()?, give_up: None, next_notice }))
        .collect();
    closing.iter().for_each(|it| it.channel.log_abandoned());
    let mut nap = Duration::from_micros(50);
    loop {
        closing.retain_mut(Closing::must_wait);
        if closing.is_empty() || os::sleep(Deadline::after(nap)).is_err() {
            return;
        }
        nap = (nap * 2).min(LONGEST_NAP);
    }
}

impl Closing<'_> {
    fn must_wait(&mut self) -> bool {
        let Open { socket, config, transport, .. } = &mut self.open;
        let backlog = socket.backlog();
        let is_kept = || {
            // A receiver that is expected back may have died too lately for shmem to know.
            transport.wind_down().is_some_and(|it| it.keeps(self.channel.name()) || it.expects_peer())
                && socket.gauge()().outgoing.is_some_and(|queue| queue.messages > 0)
        };
        if backlog == Backlog::None && !is_kept() {
            return false;
        }
        let in_a_hurry = transport.hurry().is_raised();
        let has_taker = backlog != Backlog::Unclaimed || transport.wind_down().is_some_and(WindDown::expects_peer);
        let waits_for_peer =
            has_taker && config.linger_ms.is_none() && !in_a_hurry && !self.channel.socket_type.is_publisher();
        if waits_for_peer {
            self.give_up = None;
        } else if self.give_up.get_or_insert_with(|| Deadline::after_ms(config.linger_ms())).has_passed() {
            return false;
        }
        if Instant::now() >= self.next_notice {
            self.next_notice += NOTICE_INTERVAL;
            log!(Info, "{}: closing waits until a peer has taken the queued messages", self.channel.label);
        }
        true
    }
}

//! A port's queues, as any thread reads them from the control file without the lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::transport::shmem::layout::{LINK_BODIES, LINKS, LinkState, PORTS};
use crate::transport::shmem::link::PortId;
use crate::transport::shmem::ring::MAX_CAPACITY;
use crate::transport::shmem::session::Member;
use crate::transport::{Gauge, Queue, Receipt, Status};

pub fn gauge(member: &Member, port: PortId) -> Gauge {
    let member = member.weak.clone();
    Arc::new(move || {
        let Some(member) = member.upgrade().filter(|member| member.is_open(port)) else { return Status::default() };
        let record = member.control.at(&PORTS, port.index);
        Status {
            peers: member.peer_count(port),
            outgoing: record.socket_type().can_send().then(|| queue(&member, port, |side| side)),
            incoming: record.socket_type().can_receive().then(|| queue(&member, port, |side| 1 - side)),
            leftovers: leftovers(&member, port),
            dropped: record.dropped.load(Relaxed),
            ..Status::default()
        }
    })
}

/// `writer` gives the side that writes the lane, from the port's own.
fn queue(member: &Member, port: PortId, writer: fn(usize) -> usize) -> Queue {
    let mut sum = Queue { messages: 0, capacity: Some(0) };
    for (index, link, side) in member.links_of(port.index) {
        let (body, side) = (member.control.at(&LINK_BODIES, index), writer(side));
        if link.has_lane[side].load(Acquire) {
            let capacity = Some(body.sides[side].capacity.load(Relaxed)).filter(|&it| it < MAX_CAPACITY);
            sum.messages += u64::from(body.lanes[side].unread());
            sum.capacity = sum.capacity.zip(capacity).map(|(sum, more)| sum + u64::from(more));
        }
    }
    sum
}

fn leftovers(member: &Member, port: PortId) -> u64 {
    let links = member.links_of(port.index);
    let left = links.filter(|(_, link, side)| link.has_lane[1 - side].load(Acquire) && link.port(1 - side).is_none());
    left.map(|(index, _, side)| u64::from(member.control.at(&LINK_BODIES, index).lanes[1 - side].unread())).sum()
}

pub fn receipt(member: &Member, port: PortId) -> Receipt {
    let written = member.links_of(port.index).filter(|(_, link, side)| link.has_lane[*side].load(Acquire));
    let ends: Vec<_> = written
        .map(|(index, link, side)| {
            (index, link.serial.load(Relaxed), side, member.control.at(&LINK_BODIES, index).lanes[side].written())
        })
        .collect();
    let member = member.weak.clone();
    Box::new(move || {
        let Some(member) = member.upgrade() else { return true };
        ends.iter().all(|&(index, serial, side, end)| {
            let read = member.control.at(&LINK_BODIES, index).lanes[side].read();
            let link = member.control.at(&LINKS, index);
            read.wrapping_sub(end) as i32 >= 0 || link.state.is(LinkState::Free) || link.serial.load(Relaxed) != serial
        })
    })
}

//! Tells a port's bulletin of the peers that come and go.
//!
//! A link stays in the table until the port's owner lets go of it. The owner looks here first, and the service thread
//! looks now and then, so no peer is missed and none is told of late.

use std::collections::HashSet;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex};

use super::PortId;
use crate::os;
use crate::transport::Bulletin;
use crate::transport::shmem::layout::{LinkState, PORTS};
use crate::transport::shmem::session::{Locked, Member};

pub struct Roster {
    port: PortId,
    bulletin: Arc<Bulletin>,
    /// The port's count of changes at the last look, and the serial numbers of the links that had a peer by then.
    seen: Mutex<(Option<u32>, HashSet<u32>)>,
}

impl Roster {
    pub fn new(port: PortId, bulletin: Arc<Bulletin>) -> Self {
        Self { port, bulletin, seen: Mutex::default() }
    }

    pub fn is_behind(&self, member: &Member) -> bool {
        os::lock(&self.seen).0 != Some(member.control.at(&PORTS, self.port.index).changes.load(Acquire))
    }

    pub fn update(&self, locked: &Locked<'_>) {
        if !locked.is_open(self.port) {
            return;
        }
        let mut seen = os::lock(&self.seen);
        let changes = locked.control.at(&PORTS, self.port.index).changes.load(Acquire);
        let mut links = HashSet::new();
        for (index, link, side) in locked.links_of(self.port.index) {
            let serial = link.serial.load(Relaxed);
            if !seen.1.contains(&serial) {
                let name = locked.side(index, 1 - side).label.plain();
                if name.is_empty() || link.state.is(LinkState::Pending) {
                    continue;
                }
                self.bulletin.join(serial, name);
            }
            links.insert(serial);
            if link.state.is(LinkState::Broken) {
                self.bulletin.leave(serial);
            }
        }
        *seen = (Some(changes), links);
    }
}

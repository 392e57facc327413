//! The shmem transport: messages in shared memory, passed through rings, by processes that may die at any step.
//!
//! `docs/architecture.md` explains the design, and `layout` specifies the shared state.

mod crash;
mod inspection;
mod layout;
#[cfg(test)]
mod limits;
mod link;
mod memory;
#[cfg(test)]
mod model;
mod record;
mod region;
mod ring;
mod session;
mod signal;
mod socket;
mod word;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

pub use inspection::{Presence, QueueReport, RegionReport, SegmentReport, SessionReport};
pub use layout::VERSION as LAYOUT_VERSION;
pub use link::{Greeting, Hello, Progress};
pub use session::{FOLDER, ShmId};

use self::link::Service;
use self::memory::{Allocator, block};
use self::region::SharedRegion;
use self::session::{Member, leaving};
use self::socket::ShmemSocket;
use super::{Backend, Patience, Place, Socket, SocketSpec, TransportOptions};
use crate::error::{Result, bail};
use crate::message::Payload;
use crate::region::{Catalogue, Lender, RegionInfo, RegionOptions};

/// What a transport shares with its sockets and regions. The fields end in this order.
struct Shmem {
    service: Service,
    allocator: Allocator,
    _membership: Membership,
}

struct Membership(Arc<Member>);

impl Drop for Membership {
    fn drop(&mut self) {
        leaving::close(self.0.clone());
    }
}

pub(super) struct ShmemBackend(Arc<Shmem>);

impl ShmemBackend {
    pub fn open(options: &TransportOptions) -> Result<Self> {
        let membership = Membership(Member::join(options)?);
        let allocator = Allocator::new(membership.0.clone())?;
        Ok(Self(Arc::new(Shmem { service: Service::start(membership.0.clone())?, allocator, _membership: membership })))
    }
}

impl Backend for ShmemBackend {
    fn allocate(&self, into: &mut Payload, size: usize, alignment: usize, patience: &Patience<'_>) -> Result<()> {
        self.0.allocator.allocate(into, size, alignment, patience)
    }

    fn allocate_at_hand(&self, into: &mut Payload, size: usize, alignment: usize) -> bool {
        self.0.allocator.allocate_at_hand(into, size, alignment)
    }

    fn capacity(&self) -> u64 {
        self.0.allocator.capacity()
    }

    fn import(&self, payload: &mut Payload, patience: &Patience<'_>) -> Result<()> {
        let member = &*self.0.allocator.member;
        // SAFETY: the claim is live, and of that kind.
        let shared = payload.claim_of(&block::SHARED).map(|claim| unsafe { block::open(claim) });
        *payload = match shared {
            Some((holder, _)) if holder.key == member.key => return Ok(()),
            // Another transport of this process, in the same session.
            Some((holder, reference)) if holder.instance() == member.instance() => {
                holder.lineage.check()?;
                let offset = payload.address().addr() - holder.views.base(reference.space()).addr();
                let data = member.base_of(reference.space())?.wrapping_add(offset);
                let copy = block::share(member, reference, || member.lock_patiently(patience))?;
                // SAFETY: the new reference is this member's, and the bytes are the same ones in its own mapping.
                unsafe { block::payload(member, copy, data, payload.size()) }
            }
            _ if payload.size() == 0 => Payload::EMPTY,
            _ => {
                let mut copy = Payload::EMPTY;
                self.allocate(&mut copy, payload.size(), 0, patience)?;
                copy.fill(payload.bytes());
                copy
            }
        };
        Ok(())
    }

    fn place_of(&self, payload: &Payload) -> Place {
        let allocator = &self.0.allocator;
        // SAFETY: the claim is live, and of that kind.
        let shared = payload.claim_of(&block::SHARED).map(|claim| unsafe { block::open(claim) });
        match shared.filter(|(holder, _)| holder.instance() == allocator.member.instance()) {
            Some((_, reference)) if allocator.is_in_segment(reference) => Place::Segment,
            Some(_) => Place::Elsewhere,
            None => Place::Private,
        }
    }

    fn open_socket(&self, spec: SocketSpec) -> Result<Box<dyn Socket>> {
        if self.0.allocator.member.options.regions_only {
            bail!(Config, "a transport with shm-regions-only has no segment, and so no channels");
        }
        Ok(Box::new(ShmemSocket::open(self.0.clone(), spec)?))
    }

    fn create_region(&self, size: usize, options: &RegionOptions) -> Result<Arc<dyn Lender>> {
        Ok(Arc::new(SharedRegion::open(self.0.clone(), size, options)?))
    }

    fn catalogue(&self) -> Arc<dyn Catalogue> {
        self.0.clone()
    }
}

impl Catalogue for Shmem {
    fn list(&self) -> Result<Vec<RegionInfo>> {
        self.allocator.member.lock()?.list_spaces()
    }

    fn changes(&self) -> &AtomicU32 {
        &self.allocator.member.control.lock_state().space_changes
    }

    fn is_local_only(&self) -> bool {
        false
    }
}

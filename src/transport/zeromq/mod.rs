//! The `zeromq` transport: libzmq, with FairMQ's bytes on the wire. `docs/zeromq.md` explains the design.

mod block;
mod context;
mod ffi;
mod frame;
mod greeting;
mod hooks;
mod inproc;
mod ledger;
mod link;
mod liveness;
mod network;
mod owner;
mod pace;
mod pool;
mod redirect;
mod region;
mod rounds;
mod socket;
mod spin;
mod watch;

use std::sync::Arc;

pub use self::greeting::Peer;

use self::context::Context;
pub use self::redirect::leave_old_targets;
use self::region::Regions;
use self::socket::ZeromqSocket;
use super::{Backend, Patience, Socket, SocketSpec, TransportOptions};
use crate::error::Result;
use crate::message::Payload;
use crate::region::{Catalogue, Lender, RegionOptions};

pub struct Zeromq {
    context: Arc<Context>,
    regions: Arc<Regions>,
}

impl Zeromq {
    pub fn new(options: &TransportOptions) -> Result<Self> {
        Ok(Self { context: Arc::new(Context::new(options)?), regions: Arc::default() })
    }
}

impl Backend for Zeromq {
    fn allocate(&self, into: &mut Payload, size: usize, alignment: usize, patience: &Patience<'_>) -> Result<()> {
        pace::let_link_catch_up(&patience.deadline);
        frame::allocate(size, alignment).map(|payload| *into = payload)
    }

    fn allocate_at_hand(&self, into: &mut Payload, size: usize, alignment: usize) -> bool {
        !pace::is_ahead() && frame::allocate(size, alignment).map(|payload| *into = payload).is_ok()
    }

    /// Any memory goes out as it is.
    fn import(&self, _: &mut Payload, _: &Patience<'_>) -> Result<()> {
        Ok(())
    }

    fn open_socket(&self, spec: SocketSpec) -> Result<Box<dyn Socket>> {
        Ok(Box::new(ZeromqSocket::new(&self.context, spec)?))
    }

    fn create_region(&self, size: usize, options: &RegionOptions) -> Result<Arc<dyn Lender>> {
        self.regions.create(size, options)
    }

    fn catalogue(&self) -> Arc<dyn Catalogue> {
        self.regions.clone()
    }
}

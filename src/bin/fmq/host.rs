//! What the subcommands need of the host that they run on.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Devices inherit it. A far higher one slows those programs that close each possible descriptor.
const DESCRIPTORS: u64 = 1 << 16;

/// An agent takes two for each device, and a device one for each peer.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(DESCRIPTORS, |maximum| maximum.min(DESCRIPTORS));
    // Whatever then runs short says so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|it| it.max(wanted)), maximum });
}

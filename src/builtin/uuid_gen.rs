//! `fairmq-uuid-gen`, which scripts use to name a session.

use super::tool::{Tool, is_set};
use crate::config::{Config, Kind};
use crate::error::Result;
use crate::logging;
use crate::os::random;

pub const UUID_GEN: Tool = Tool {
    usage: "fairmq-uuid-gen [OPTION]...\nPrints a random UUID.",
    options: &[("hash", Kind::Flag, None, "Print a random number of 64 bits in its place.")],
    letters: &[('h', "hash")],
    run,
};

fn run(config: &Config) -> Result<()> {
    let name = if is_set(config, "hash") {
        random().to_string()
    } else {
        let bits = u128::from(random()) << u64::BITS | u128::from(random());
        uuid::Builder::from_random_bytes(bits.to_ne_bytes()).into_uuid().to_string()
    };
    logging::print(&format!("{name}\n"));
    Ok(())
}

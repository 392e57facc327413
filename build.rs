//! Builds libzmq 4.3.5 from the `zeromq-src` crate, as a static library. `docs/zeromq.md` gives the reasons.

use std::env;

const CONFIGURATION: &str = "src/transport/zeromq/libzmq.h";

/// libzmq is optimised in every profile, and its symbols stay out of the host's way.
const FLAGS: &str = "-O3 -g0 -w -fvisibility=hidden";
/// The compiler must not swap a call that the configuration redirects for another.
const KEEP_CALLS: &str = "-U_FORTIFY_SOURCE -fno-builtin-malloc -fno-builtin-realloc -fno-builtin-free";

fn main() {
    println!("cargo::rerun-if-changed={CONFIGURATION}");
    // clippy links nothing, and would compile libzmq into a folder of its own.
    if cfg!(clippy) {
        return;
    }
    // The crate takes no flags of its own. Build scripts run in the package's folder, so the relative path holds.
    let given = env::var("CXXFLAGS").unwrap_or_default();
    // SAFETY: no other thread runs yet.
    unsafe { env::set_var("CXXFLAGS", format!("{given} {FLAGS} {KEEP_CALLS} -include {CONFIGURATION}")) };
    zeromq_src::Build::new().enable_draft(true).build();
}

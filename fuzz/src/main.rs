//! Runs the target that `FMQ_FUZZ_TARGET` names under libFuzzer.

#![no_main]

use std::sync::LazyLock;

use fmq_fuzz::Target;

static TARGET: LazyLock<&Target> =
    LazyLock::new(|| Target::named(&std::env::var("FMQ_FUZZ_TARGET").unwrap_or_default()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET.run(input));

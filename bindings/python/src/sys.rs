//! `fmq.h`, as `generate/declarations.rs` translates it.

#![expect(non_camel_case_types, reason = "these are the C names")]
#![expect(dead_code, reason = "not-bound.md says what the module has no use for")]

use std::ffi::c_int;

include!(concat!(env!("OUT_DIR"), "/declarations.rs"));

//! What must hold for each of libfmq's parsers, whatever its input. `make fuzz` looks for an input that breaks it.
//!
//! A target is a row of [`TARGETS`], and a folder of that name in `seeds/`. Keep each finding there as a seed.

mod address;
mod budget;
mod configuration;
mod recording;
mod shmem_hello;
mod zeromq_greeting;

use fmq::logging::{Output, Severity};

pub struct Target {
    name: &'static str,
    check: fn(&[u8]),
    /// The most memory that the check may hold for each byte of input.
    bytes_per_byte: usize,
}

/// A few bytes can describe a sub-channel, which then has all its properties.
const SUB_CHANNEL_BYTES: usize = 16 << 10;

const TARGETS: &[Target] = &[
    Target { name: "address", check: address::check, bytes_per_byte: 64 },
    Target { name: "channel_json", check: configuration::check_json, bytes_per_byte: SUB_CHANNEL_BYTES / 4 },
    Target { name: "channel_list", check: configuration::check_list, bytes_per_byte: SUB_CHANNEL_BYTES },
    Target { name: "command_line", check: configuration::check_command_line, bytes_per_byte: 512 },
    Target { name: "recording", check: recording::check, bytes_per_byte: 256 },
    Target { name: "shmem_hello", check: shmem_hello::check, bytes_per_byte: 1 },
    Target { name: "zeromq_greeting", check: zeromq_greeting::check, bytes_per_byte: 32 },
];

impl Target {
    pub fn named(name: &str) -> &'static Self {
        Output::Console.set_threshold(Severity::Nolog);
        TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("there is no target {name:?}"))
    }

    /// Panics on a finding.
    pub fn run(&self, input: &[u8]) {
        budget::within(self.bytes_per_byte * input.len(), || (self.check)(input));
    }
}

/// Bad input is the user's to mend, so it must be refused as such, and with a reason.
fn expect_refusal(error: &fmq::error::Error) {
    use fmq::error::ErrorKind::{Config, Limit};
    assert!(matches!(error.kind(), Config | Limit) && !error.text().is_empty(), "{error:?}");
}

#[test]
fn each_target_holds_for_its_seeds() {
    let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
    assert_eq!(seeds.read_dir().unwrap().count(), TARGETS.len());
    for name in TARGETS.iter().map(|target| target.name) {
        for seed in seeds.join(name).read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", seed.display());
            Target::named(name).run(&std::fs::read(seed).unwrap());
        }
    }
}

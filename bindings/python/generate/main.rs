//! The build script: declares `fmq.h` in Rust, links the module to the library, and collects a wheel's licence texts.

mod declarations;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use declarations::Declarations;

const PROJECT: &str = "../..";

fn main() {
    println!("cargo::rerun-if-changed={PROJECT}/Cargo.lock");
    println!("cargo::rerun-if-changed={PROJECT}/include/fmq.h");
    let header = fs::read_to_string(Path::new(PROJECT).join("include/fmq.h")).expect("the project has its header");
    let Declarations { source, functions } = Declarations::of(&header);
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(output.join("declarations.rs"), source).expect("OUT_DIR is writable");
    if !cfg!(feature = "bundled") {
        return println!("cargo::rustc-link-lib=dylib=fmq");
    }
    hide(&functions, &output.join("hidden.s"));
    if !cfg!(clippy) {
        collect_licences(&output.join("licenses"));
    }
}

/// The module exports nothing of its copy, so a libfmq.so in the same process neither gets nor takes any of its calls.
///
/// Rust offers no way to say so, and not every linker has `--exclude-libs`. All of them obey the assembler.
fn hide(functions: &[String], assembly: &Path) {
    let directives: String = functions.iter().map(|name| format!(".hidden {name}\n")).collect();
    fs::write(assembly, directives).expect("OUT_DIR is writable");
}

fn collect_licences(folder: &Path) {
    let status = Command::new("cmake")
        .current_dir(PROJECT)
        .arg(format!("-DCARGO={}", env!("CARGO")))
        .arg(format!("-DDESTINATION={}/third-party", folder.display()))
        .args([concat!("-DPACKAGE=", env!("CARGO_PKG_NAME")), "-P", "cmake/CollectNotices.cmake"])
        .status();
    assert!(status.expect("cmake must be in the PATH").success(), "the licence texts could not be collected");
    for name in ["LICENSE-APACHE", "LICENSE-MIT", "NOTICE"] {
        fs::copy(Path::new(PROJECT).join(name), folder.join(name)).expect("the project has this file");
    }
}

//! The folder in which one user's processes on a host find each other.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use rustix::process::geteuid;

use crate::error::{Context, Result, bail, error};

const VARIABLE: &str = "FMQ_RUNTIME_DIR";

pub fn path() -> PathBuf {
    let base = env::var_os(VARIABLE).and_then(|it| path::absolute(it).ok()).unwrap_or("/tmp".into());
    base.join(format!("fmq-{}", geteuid().as_raw()))
}

/// Makes it if it is missing.
pub fn create() -> Result<PathBuf> {
    let root = path();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&root).context(format_args!("create {root:?}"))?;
    is_private(&root).map(|_| root)
}

/// False if the folder is missing, and an error if another user could have changed it.
pub fn is_private(root: &Path) -> Result<bool> {
    let found = match fs::symlink_metadata(root) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
        found => found.map_err(|cause| error!(System, "cannot look at {root:?}: {cause}; set {VARIABLE}"))?,
    };
    if !found.is_dir() || found.uid() != geteuid().as_raw() || found.mode() & 0o077 != 0 {
        bail!(State, "{root:?} is not a folder of this user's with mode 700; remove it, or set {VARIABLE}");
    }
    Ok(true)
}

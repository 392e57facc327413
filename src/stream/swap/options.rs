//! A channel's swap properties, and where its files go.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{Context, Result, bail};
use crate::transport::{SocketType, Transport};

/// Unlike `/tmp`, it is on a disk, and outlasts a reboot.
const DEFAULT_PARENT: &str = "/var/tmp";
const SMALLEST_SIZE: u64 = 64 << 10;
/// Of a folder's name. The kernel allows 255 bytes.
const LONGEST_NAME: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SwapOptions {
    /// The most bytes on the disk, or 0 for no swap.
    pub size: u64,
    pub folder: Option<String>,
    /// The watermarks. 0 leaves the choice to the library.
    pub high_bytes: u64,
    pub low_bytes: u64,
}

impl SwapOptions {
    pub fn validate(&self, socket_type: SocketType) -> Result<()> {
        let Self { size, high_bytes, low_bytes, .. } = *self;
        match socket_type {
            _ if size == 0 => return Ok(()),
            SocketType::Push | SocketType::Pair | SocketType::Dealer => {}
            SocketType::Pub | SocketType::XPub => bail!(
                Config,
                "swapSize does not work on {socket_type}, where one slow subscriber would delay all; give each receiver \
                 a push of its own with swap, or set sequence=on and run `fmq record`, \
                 from which a subscriber with recording=<folder or address> catches up at its own pace"
            ),
            _ => bail!(Config, "swapSize does not work on {socket_type}; it belongs on a push, a pair or a dealer"),
        }
        if size < SMALLEST_SIZE {
            bail!(Config, "swapSize {size} is below {SMALLEST_SIZE}; it counts bytes, and takes a unit, as in 10GB");
        }
        if low_bytes > 0 && low_bytes >= high_bytes {
            bail!(Config, "swapLowBytes {low_bytes} needs a swapHighBytes that is larger");
        }
        Ok(())
    }

    /// The same for each start of one device in one session, so that it finds what the last one left.
    pub(super) fn folder_of(&self, transport: &Transport, channel: &str) -> Result<PathBuf> {
        if transport.id().is_empty() {
            bail!(Config, "swapSize needs an id, by which the next start finds what is left; set --id, or \"id\"");
        }
        let parent = self.folder.as_ref().map_or_else(default_parent, |given| Ok(given.into()))?;
        let owner = rustix::process::geteuid().as_raw();
        let folder = parent.join(name_of(&[&owner.to_string(), transport.session(), transport.id(), channel]));
        fs::create_dir_all(&parent).context(format_args!("make swapDir {}", parent.display()))?;
        make_private(&folder).map(|()| folder)
    }
}

fn default_parent() -> Result<PathBuf> {
    if rustix::fs::statfs(DEFAULT_PARENT).is_ok_and(|system| system.f_type == libc::TMPFS_MAGIC) {
        bail!(
            Config,
            "{DEFAULT_PARENT} is in memory here, so it cannot hold the swap; set swapDir to a folder on a disk"
        );
    }
    let parent = Path::new(DEFAULT_PARENT).join(format!("fmq-swap-{}", rustix::process::geteuid().as_raw()));
    make_private(&parent).map(|()| parent)
}

/// Another user may have made the folder first, to read the messages or to plant some.
fn make_private(folder: &Path) -> Result<()> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
        outcome => outcome.context(format_args!("make {} for the swap", folder.display()))?,
    }
    let found = fs::symlink_metadata(folder).context(format_args!("read {}", folder.display()))?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        bail!(Config, "{} is not a folder of this user; remove it, or set swapDir to another place", folder.display());
    }
    Ok(())
}

/// The words with dots between them. No two lists give the same name.
fn name_of(words: &[&str]) -> String {
    let escaped = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-_[]".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    let name = words.iter().map(|word| word.bytes().map(escaped).collect()).collect::<Vec<String>>().join(".");
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let digest: String = Sha256::digest(&name)[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}+{digest}", &name[..LONGEST_NAME])
}

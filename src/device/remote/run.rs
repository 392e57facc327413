//! Where the sockets of a run lie: `/tmp/fmq-<uid>/<run>/`, in a folder that only that user can enter.
//!
//! It is not under `XDG_RUNTIME_DIR`, which batch jobs lack, and which goes at logout while a detached run goes on.
//!
//! A socket gets its name only once it listens, and no name is used twice. So one that refuses a connection is dead,
//! and anybody may remove it. A run's folder goes, with the files in it, when it has no live socket left.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use sha2::{Digest, Sha256};

use super::Wire;
use crate::error::{Context, Result};
use crate::os::fork::{Lineage, Private};
use crate::os::{self, user_folder};
use crate::text::named_enum;

const RUN_VARIABLE: &str = "FMQ_RUN";
const SUPERVISOR_VARIABLE: &str = "FMQ_SUPERVISOR";
/// Set for a device that is restarted after it has run, so that it adds to its files and does not replace them.
pub const RESUMED_VARIABLE: &str = "FMQ_RESUMED";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'~');
/// Leaves room for a socket's suffixes within the 255 bytes of a file name.
const LONGEST_ESCAPED: usize = 200;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// Marks a socket that does not listen yet. One that is older than [`BIRTH`] never will.
const UNBORN: &str = "new";
const BIRTH: Duration = Duration::from_secs(60);
/// A sweep ends at so many live sockets, which keeps its cost fixed and the share of dead ones small.
const ENOUGH_ALIVE: usize = 2;

named_enum! {
    /// What a socket serves.
    pub enum Role as "role" {
        Device = "device",
        Supervisor = "supervisor",
        View = "view",
    }
}

/// The devices of one user on this host that have the same `FMQ_RUN`, or else the same session.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    name: String,
    folder: PathBuf,
}

/// A socket in a run's folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// A device's id, shortened if it is very long.
    pub name: String,
    path: PathBuf,
}

impl Run {
    /// Any text can be a name. A very long one is shortened.
    pub fn named(name: &str) -> Self {
        let name = shortened(if name.is_empty() { "default" } else { name });
        Self { folder: user_folder::path().join(escaped(&name)), name }
    }

    /// The one that `FMQ_RUN` names.
    pub fn from_environment() -> Option<Self> {
        variable(RUN_VARIABLE).map(|name| Self::named(&name.to_string_lossy()))
    }

    /// The live runs, by name. It removes what dead ones have left.
    pub fn all() -> Result<Vec<Self>> {
        let root = user_folder::path();
        if !user_folder::is_private(&root)? {
            return Ok(Vec::new());
        }
        let run = |folder: PathBuf| {
            let run = Self::named(&unescaped(folder.file_name()?.to_str()?));
            (run.folder == folder && run.sweep()).then_some(run)
        };
        let mut runs: Vec<_> = files_in(&root).filter_map(run).collect();
        runs.sort();
        Ok(runs)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// It exists while a [`Listener`] does. Files that are put there go with it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn devices(&self) -> Vec<Entry> {
        self.entries(Role::Device)
    }

    /// By name. Some may be dead.
    pub fn entries(&self, role: Role) -> Vec<Entry> {
        let entry = |path: PathBuf| {
            let name = unescaped(path.file_name()?.to_str()?.split('.').next()?);
            (role_of(&path) == Some(role)).then_some(Entry { name, path })
        };
        let mut entries: Vec<_> = files_in(&self.folder).filter_map(entry).collect();
        entries.sort();
        entries
    }

    /// The variables that put a device into this run, under that supervisor.
    pub fn environment(&self, supervisor: &Listener) -> [(&'static str, OsString); 2] {
        [(RUN_VARIABLE, self.name.clone().into()), (SUPERVISOR_VARIABLE, supervisor.path.clone().into())]
    }

    pub fn listen(&self, role: Role, name: &str) -> Result<Listener> {
        user_folder::create()?;
        let unique = format!("{:016x}", os::random());
        let unborn = format!("{unique}.{UNBORN}");
        let path = self.folder.join(format!("{}.{unique}.{role}", escaped(&shortened(name))));
        let open = || -> io::Result<_> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let socket = new_socket()?;
            with_address(&self.folder, Some(&unborn), |address| net::bind(&*socket, address))?;
            net::listen(&*socket, libc::SOMAXCONN)?;
            fs::rename(self.folder.join(&unborn), &path).map(|()| socket)
        };
        // A sweep may remove the folder while it is still empty.
        let is_swept = |it: &io::Error| matches!(it.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists);
        let socket = (0..20).map(|_| open()).find(|it| !it.as_ref().is_err_and(is_swept)).unwrap_or_else(open);
        let socket = socket.context(format_args!("open a socket in {:?}", self.folder))?;
        Ok(Listener { socket, path, run: self.clone(), lineage: Lineage::current() })
    }

    /// Removes the sockets of devices that were killed while they opened them. One that still lives tries again.
    pub fn remove_unborn(&self) {
        let unborn = files_in(&self.folder).filter(|path| path.extension().is_some_and(|it| it == UNBORN));
        unborn.for_each(|path| drop(fs::remove_file(path)));
    }

    /// Removes dead sockets, and the folder if no live one is left. Says whether one is.
    fn sweep(&self) -> bool {
        let is_young = |path: &Path| {
            let born = fs::metadata(path).and_then(|it| it.modified());
            born.is_ok_and(|born| born.elapsed().unwrap_or_default() < BIRTH) || !path.exists()
        };
        let (mut sockets, others): (Vec<_>, Vec<_>) = files_in(&self.folder).partition(|it| role_of(it).is_some());
        let first = os::random() as usize % sockets.len().max(1);
        sockets.rotate_left(first);
        let entries = sockets.into_iter().map(|path| Entry { name: String::new(), path });
        let is_alive = entries.filter(|it| !matches!(it.connect(), Ok(None))).take(ENOUGH_ALIVE).count() > 0;
        if !is_alive && !others.iter().any(|path| path.extension().is_some_and(|it| it == UNBORN) && is_young(path)) {
            others.iter().for_each(|path| drop(fs::remove_file(path)));
            let _ = fs::remove_dir(&self.folder);
        }
        is_alive
    }
}

impl Entry {
    /// The socket that `FMQ_SUPERVISOR` names.
    pub fn of_supervisor() -> Option<Self> {
        variable(SUPERVISOR_VARIABLE).map(|path| Self { name: String::new(), path: path.into() })
    }

    /// Never blocks. Gives `None` for a dead socket, and removes that.
    pub fn connect(&self) -> Result<Option<Wire>> {
        let socket = new_socket().context("open a socket")?;
        match with_address(&self.path, None, |address| net::connect(&*socket, address)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !self.path.exists() => return Ok(None),
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionRefused && role_of(&self.path).is_some() => {
                let _ = fs::remove_file(&self.path);
                return Ok(None);
            }
            connected => connected.context(format_args!("connect to {:?}", self.path))?,
        }
        let wire = Wire::new(socket);
        wire.check_user().map(|()| Some(wire))
    }
}

/// Dropping it removes its file.
pub struct Listener {
    socket: Private<OwnedFd>,
    path: PathBuf,
    run: Run,
    lineage: Lineage,
}

impl Listener {
    /// Never blocks. It hangs up on other users. A sweep too connects, and leaves without a word.
    pub fn accept(&self) -> Result<Option<Wire>> {
        loop {
            match Private::open(|| net::accept_with(&*self.socket, FLAGS)).map(Wire::new) {
                Ok(wire) if wire.check_user().is_ok() => return Ok(Some(wire)),
                Ok(_) | Err(rustix::io::Errno::CONNABORTED) => {}
                Err(rustix::io::Errno::AGAIN) => return Ok(None),
                Err(cause) => return Err(cause).context("accept a connection"),
            }
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if !self.lineage.is_inherited() {
            let _ = fs::remove_file(&self.path);
            self.run.sweep();
        }
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn role_of(path: &Path) -> Option<Role> {
    path.extension()?.to_str()?.parse().ok()
}

fn escaped(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

fn unescaped(name: &str) -> String {
    percent_decode_str(name).decode_utf8_lossy().into()
}

/// A name that fits a file name, and that is its own short form.
fn shortened(name: &str) -> String {
    if escaped(name).len() <= LONGEST_ESCAPED {
        return name.into();
    }
    let start: String = name.char_indices().take_while(|&(at, _)| at < 48).map(|(_, letter)| letter).collect();
    let hash: String = Sha256::digest(name)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{start}~{hash}")
}

fn new_socket() -> io::Result<Private<OwnedFd>> {
    Ok(Private::open(|| net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None))?)
}

/// An address holds 108 bytes, so a longer path is reached through a descriptor of the part that exists.
fn with_address(
    existing: &Path,
    new: Option<&str>,
    work: impl FnOnce(&SocketAddrUnix) -> rustix::io::Result<()>,
) -> io::Result<()> {
    let address = |start: &Path| SocketAddrUnix::new(new.map_or(start.into(), |name| start.join(name)));
    if let Ok(address) = address(existing) {
        return Ok(work(&address)?);
    }
    let handle = File::options().read(true).custom_flags(libc::O_PATH).open(existing)?;
    Ok(work(&address(format!("/proc/self/fd/{}", handle.as_raw_fd()).as_ref())?)?)
}

//! The directory as files: one for each listing in `names/`, and one for each holder in `holders/`.
//!
//! A file is written under another name and then linked or renamed, so readers see it whole. A holder lives for as
//! long as its file is locked. All of this also holds between the hosts of a shared file system that has locks.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind::*, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::store::{Changes, Claim, Kind, Record, Scope, Store};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::os::fork::Private;
use crate::os::{self, Deadline, Latch, byte_lock, user_folder};
use crate::transport::Name;

const LISTINGS: &str = "names";
const HOLDERS: &str = "holders";

/// The byte of its file that a holder locks, and the one that is locked to replace or remove a dead holder's.
const LIFE: i64 = 0;
const SUCCESSION: i64 = 1;

/// inotify sees no other host's changes, and allows a user only 128 instances.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// A death changes no time stamp, and neither may two changes in quick succession.
const SURVEY_INTERVAL: Duration = Duration::from_secs(2);

const MAX_RECORD: u64 = 1 << 16;
const READABLE_CHARS: usize = 100;

pub struct Folder {
    root: PathBuf,
    /// It lies where others could have made it first.
    is_private: bool,
    /// By name: the locked file, and its bytes.
    held: HashMap<String, (Private<File>, Vec<u8>)>,
    stamps: [Option<SystemTime>; 2],
    next_survey: Deadline,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root, is_private: false, held: HashMap::new(), stamps: [None; 2], next_survey: Deadline::Now }
    }

    pub fn private(root: PathBuf) -> Self {
        Self { is_private: true, ..Self::new(root) }
    }

    /// The folder of a table. The user's own folder is made even for a reader, to be sure whose it is.
    fn table(&self, table: &str) -> Result<PathBuf> {
        if let Some(parent) = self.root.parent().filter(|_| self.is_private) {
            DirBuilder::new().mode(0o700).recursive(true).create(parent).at("create", parent)?;
            user_folder::is_private(parent).map_err(|cause| Error::new(ErrorKind::Config, cause))?;
        }
        Ok(self.root.join(table))
    }

    fn path(&self, table: &str, name: &Name) -> Result<PathBuf> {
        Ok(self.table(table)?.join(format!("{}-{}.json", readable(name.text()), name.digest())))
    }

    fn paths(&self, table: &str, scope: Scope<'_>) -> Result<Vec<PathBuf>> {
        let start = match scope {
            Scope::Name(name) => return Ok(vec![self.path(table, name)?]),
            Scope::Listings if table == HOLDERS => return Ok(Vec::new()),
            Scope::Listings => String::new(),
            Scope::Prefix(prefix) => readable(prefix),
        };
        let folder = self.table(table)?;
        let files = if_there(fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>));
        let is_wanted = |it: &str| it.starts_with(&start) && it.ends_with(".json") && !it.starts_with('.');
        let files = files.at("read", &folder)?.unwrap_or_default().into_iter();
        Ok(files.filter(|it| it.file_name().to_str().is_some_and(is_wanted)).map(|it| it.path()).collect())
    }

    fn is_still_held(&self, name: &Name, path: &Path) -> Result<bool> {
        self.held.get(name.text()).map_or(Ok(false), |(file, _)| lies_at(file, path).at("read", path))
    }
}

impl Store for Folder {
    fn read(&mut self, scope: Scope<'_>) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for table in [LISTINGS, HOLDERS] {
            for path in self.paths(table, scope)? {
                records.extend(read_record(&path, table).at("read", &path)?);
            }
        }
        Ok(records)
    }

    fn put_listings(&mut self, listings: &[(Name, Vec<u8>)]) -> Result<()> {
        for (name, bytes) in listings {
            let path = self.path(LISTINGS, name)?;
            Draft::write(&path, bytes).and_then(|(draft, _)| fs::rename(&draft.0, &path)).at("write", &path)?;
        }
        Ok(())
    }

    fn remove(&mut self, name: &Name) -> Result<()> {
        let (listing, holder) = (self.path(LISTINGS, name)?, self.path(HOLDERS, name)?);
        if_there(fs::remove_file(&listing)).at("remove", &listing)?;
        if_there(succeed(&holder, || fs::remove_file(&holder))).at("remove", &holder).map(drop)
    }

    /// The locks leave no doubt about who is dead.
    fn claim(&mut self, name: &Name, record: &[u8], _: Option<&[u8]>) -> Result<Claim> {
        let path = self.path(HOLDERS, name)?;
        let is_held = self.is_still_held(name, &path)?;
        if is_held && self.held[name.text()].1 == record {
            return Ok(Claim::Won);
        }
        let (draft, file) = Draft::write(&path, record).at("write", &path)?;
        let file = Private::open(|| Ok::<_, Error>(file))?;
        byte_lock::try_lock(&*file, LIFE, 1).at("lock", &path)?;
        let replace = || fs::rename(&draft.0, &path);
        let claim = match if is_held { replace() } else { fs::hard_link(&draft.0, &path) } {
            Err(cause) if cause.kind() == AlreadyExists => if_there(succeed(&path, replace)),
            outcome => outcome.map(|()| Some(Claim::Won)),
        };
        let claim = claim.at("write", &path)?.unwrap_or(Claim::Doubtful(Vec::new()));
        if matches!(claim, Claim::Won) {
            self.held.insert(name.text().into(), (file, record.into()));
        }
        Ok(claim)
    }

    fn release(&mut self, name: &Name) -> Result<()> {
        let path = self.path(HOLDERS, name)?;
        if self.is_still_held(name, &path).unwrap_or(false) {
            // A file that stays is a dead holder's once it is closed.
            let _ = fs::remove_file(&path);
        }
        self.held.remove(name.text());
        Ok(())
    }

    fn wait(&mut self, wake: &Arc<Latch>, deadline: Deadline) -> Result<Changes> {
        if wake.wait(deadline.min(Deadline::after(LOOK_INTERVAL)))? {
            return Ok(Changes::Names(Vec::new()));
        }
        // Opened, since NFS may answer a mere `stat` from its cache.
        let stamp = |table| open(&self.root.join(table), false).and_then(|it| it.metadata()?.modified()).ok();
        let stamps = [LISTINGS, HOLDERS].map(stamp);
        let has_changed = std::mem::replace(&mut self.stamps, stamps) != stamps;
        if !has_changed && !self.next_survey.has_passed() {
            return Ok(Changes::Names(Vec::new()));
        }
        self.next_survey = Deadline::after(if has_changed { LOOK_INTERVAL } else { SURVEY_INTERVAL });
        Ok(Changes::All)
    }
}

/// The start of a name's file name, for people. The record inside has the real name.
fn readable(name: &str) -> String {
    name.chars().take(READABLE_CHARS).map(|it| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' }).collect()
}

fn open(path: &Path, for_locking: bool) -> io::Result<File> {
    // A named pipe would block.
    File::options().read(true).write(for_locking).custom_flags(libc::O_NONBLOCK).open(path)
}

fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_RECORD).read_to_end(&mut bytes).map(|_| bytes)
}

fn is_alive(file: &File) -> io::Result<bool> {
    Ok(byte_lock::held_length(file, LIFE, 1)?.is_some())
}

fn lies_at(file: &File, path: &Path) -> io::Result<bool> {
    let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
    Ok(if_there(open(path, false).and_then(|found| Ok(identity(&found)? == identity(file)?)))? == Some(true))
}

fn read_record(path: &Path, table: &str) -> io::Result<Option<Record>> {
    if_there(open(path, false).and_then(|file| {
        let kind = match table {
            LISTINGS => Kind::Listing,
            _ if is_alive(&file)? => Kind::LiveHolder,
            _ => Kind::DeadHolder,
        };
        Ok(Record { kind, place: path.display().to_string(), bytes: contents(&file)? })
    }))
}

/// Replaces or removes a holder's file if the holder is dead. Of several who try at once, one does.
fn succeed(path: &Path, change: impl FnOnce() -> io::Result<()>) -> io::Result<Claim> {
    let file = open(path, false)?;
    if is_alive(&file)? {
        return contents(&file).map(Claim::Taken);
    }
    let writable = open(path, true)?;
    if !byte_lock::try_lock(&writable, SUCCESSION, 1)? || !lies_at(&file, path)? {
        return Ok(Claim::Doubtful(Vec::new()));
    }
    change().map(|()| Claim::Won)
}

/// A hidden file, which is removed unless it was renamed.
struct Draft(PathBuf);

impl Draft {
    fn write(beside: &Path, bytes: &[u8]) -> io::Result<(Self, File)> {
        let draft = Self(beside.with_file_name(format!(".{:016x}", os::random())));
        beside.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::create_new(&draft.0)?;
        file.write_all(bytes)?;
        // Other hosts then see the bytes, and a power cut leaves no empty record.
        file.sync_data().map(|()| (draft, file))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn if_there<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), NotFound | StaleNetworkFileHandle) => Ok(None),
        other => other.map(Some),
    }
}

trait At<T> {
    /// Tells what will not pass by itself from what may.
    fn at(self, verb: impl Display, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, verb: impl Display, path: &Path) -> Result<T> {
        let lasts = |cause: &io::Error| {
            matches!(cause.kind(), PermissionDenied | NotADirectory | AlreadyExists | ReadOnlyFilesystem | Unsupported)
        };
        let is_lasting = self.as_ref().is_err_and(lasts);
        let outcome = self.context(format_args!("{verb} {path:?}"));
        outcome.map_err(|cause| if is_lasting { Error::new(ErrorKind::Config, cause) } else { cause })
    }
}

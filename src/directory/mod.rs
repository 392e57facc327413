//! The directory: names to addresses, in a folder or in etcd. `docs/directory.md` is its manual.
//!
//! For each name it may keep a *listing*, which an administrator wrote, and a *holder*, the channel that has bound it.
//! A [`Directory`] reads and changes them, and waits for each answer. Channels use [`Names`], behind which one thread
//! keeps the process in step with the directory.

mod entry;
mod etcd;
mod folder;
mod holder;
mod keeper;
mod location;
mod names;
mod orders;
mod store;

use std::collections::BTreeMap;
use std::time::Duration;

pub use entry::{Entry, Listing};
pub use holder::Holder;
pub use location::Location;
pub use names::{Names, User};

use self::store::{Scope, Store};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::os::{self, Deadline};
use crate::text::closest;
use crate::transport::Name;

/// Names under this need no listing, wherever others do. Each run of `fmq run` keeps its own there.
pub const RUNS: &str = "run/";

/// Long enough for etcd to elect a leader.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub struct Directory {
    store: Box<dyn Store>,
    location: Location,
}

/// What a directory holds under a prefix.
#[derive(Default)]
pub struct Contents {
    pub entries: BTreeMap<String, Entry>,
    /// One for each record that is damaged, or in a later format.
    pub unreadable: Vec<Error>,
}

impl Directory {
    /// Nothing is read or connected yet.
    pub fn new(location: &Location) -> Self {
        Self { store: location.store(), location: location.clone() }
    }

    /// The names that start with `prefix`.
    pub fn list(&mut self, prefix: &str) -> Result<Contents> {
        self.insist(|store| store.read(Scope::Prefix(prefix))).map(|records| {
            let mut contents = entry::gather(records);
            contents.entries.retain(|name, _| name.starts_with(prefix));
            contents
        })
    }

    /// Adds listings, or replaces those of the same names.
    pub fn load(&mut self, listings: &[Listing]) -> Result<()> {
        let records = listings.iter().map(|it| Ok((Name::new(&it.name)?, entry::encode(it))));
        let records = records.collect::<Result<Vec<_>>>()?;
        self.insist(|store| store.put_listings(&records))
    }

    /// Removes the listing, and what a dead holder left. A live holder keeps the name until it closes.
    pub fn remove(&mut self, name: &Name) -> Result<()> {
        self.insist(|store| store.remove(name))
    }

    /// Whether it has any record of the name, even one that cannot be read.
    pub fn knows(&mut self, name: &Name) -> Result<bool> {
        Ok(!self.insist(|store| store.read(Scope::Name(name)))?.is_empty())
    }

    fn insist<T>(&mut self, work: impl Fn(&mut dyn Store) -> Result<T>) -> Result<T> {
        let give_up = Deadline::after(PATIENCE);
        loop {
            match work(&mut *self.store) {
                Err(cause) if cause.kind() == ErrorKind::System && !give_up.has_passed() => {}
                outcome => return outcome.map_err(|cause| cause.at(&self.location)),
            }
            os::sleep(Deadline::after(RETRY_INTERVAL))?;
        }
    }
}

/// The inner error is a record that cannot be read.
fn look_up(store: &mut dyn Store, name: &Name) -> Result<Result<Entry>> {
    let Contents { mut entries, mut unreadable } = entry::gather(store.read(Scope::Name(name))?);
    Ok(unreadable.pop().map_or_else(|| Ok(entries.remove(name.text()).unwrap_or_default()), Err))
}

/// Of a name with no listing and no live holder. The inner error says that it had to have a listing.
fn check_unlisted(store: &mut dyn Store, name: &Name) -> Result<Result<()>> {
    let text = name.text();
    if text.starts_with(RUNS) {
        return Ok(Ok(()));
    }
    for (end, _) in text.match_indices('/') {
        if look_up(store, &Name::new(&text[..=end])?)?.is_ok_and(|family| family.listing.is_some()) {
            return Ok(Ok(()));
        }
    }
    let listed = entry::gather(store.read(Scope::Listings)?).entries;
    Ok(if listed.is_empty() || listed.contains_key(text) { Ok(()) } else { unknown(text, &listed) })
}

fn unknown(name: &str, listed: &BTreeMap<String, Entry>) -> Result<()> {
    match closest(name, listed.keys().map(String::as_str)) {
        Some(meant) => bail!(Config, "unknown name {name:?}; did you mean {meant:?}?"),
        None => bail!(Config, "unknown name {name:?}; see `fmq directory list`, or add it with `fmq directory set`"),
    }
}

//! `fmq directory`: loads, lists and changes names.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fmq::directory::{Directory, Entry, Listing, Location};
use fmq::error::{Result, bail, error};
use fmq::logging::print;
use fmq::text::{Lines, closest, plain, read_file};
use fmq::transport::Name;
use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;

use crate::text::{align, print_json};

const MAX_FILE_MIB: usize = 16;
const TITLES: [&str; 5] = ["NAME", "STATE", "ADDRESS", "LOADED", "HOLDER"];

#[derive(clap::Args)]
#[command(after_help = "A NAME is its plain text, or else name://... with %-escapes, as `list` prints it.")]
pub struct Arguments {
    /// A folder, etcd://HOST:PORT,... or etcds://... [default: $FMQ_DIRECTORY, else this user's own folder]
    #[arg(long, global = true)]
    directory: Option<String>,
    /// Print the names that were listed, loaded or removed as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each name with its state, address and holder
    List {
        /// Only the names that start with this
        prefix: Option<String>,
    },
    /// Add the [names] of a TOML file, in which each line is "NAME" = "ADDRESS", or "NAME" = "" for any port
    Load {
        #[arg(value_hint = clap::ValueHint::FilePath)]
        file: PathBuf,
        /// Also remove the loaded names that the file lacks
        #[arg(long)]
        replace: bool,
    },
    /// Add one name, or change its address. One that ends in / allows all that start with it
    Set {
        name: String,
        /// Where its device must bind, from its next start on [default: any port]
        address: Option<String>,
    },
    /// Remove names. A running device keeps its own until it stops
    Remove {
        #[arg(required_unless_present = "dead", value_name = "NAME")]
        names: Vec<String>,
        /// Remove each name that a dead device left, unless it was loaded
        #[arg(long)]
        dead: bool,
    },
}

pub fn main(Arguments { directory, json, action }: Arguments) -> Result<ExitCode> {
    let directory = &mut Directory::new(&Location::choose(directory.as_deref())?);
    let (verb, names) = match action {
        Action::List { prefix } => return list(directory, &prefix.unwrap_or_default(), json),
        Action::Load { file, replace } => ("loaded", load(directory, read_listings(&file)?, replace)?),
        Action::Set { name, address } => {
            let listing = Listing::new(parse_name(&name)?.text(), address.as_deref())?;
            ("loaded", load(directory, vec![listing], false)?)
        }
        Action::Remove { names, dead } => ("removed", remove(directory, &names, dead)?),
    };
    match json {
        true => print_json(&json!({ verb: names })),
        false => print(&format!("names {verb}: {}\n", names.len())),
    }
    Ok(ExitCode::SUCCESS)
}

fn parse_name(text: &str) -> Result<Name> {
    text.strip_prefix("name://").map_or_else(|| Name::new(text), Name::unescape)
}

fn list(directory: &mut Directory, prefix: &str, json: bool) -> Result<ExitCode> {
    let contents = match prefix {
        "" => directory.list("")?,
        _ => directory.list(parse_name(prefix)?.text())?,
    };
    let entries = contents.entries.iter();
    match json {
        true => print_json(&entries.map(|(name, entry)| describe(name, entry)).collect::<Value>()),
        false => {
            let rows = [Ok(TITLES.map(String::from).into())].into_iter().chain(entries.map(|(name, it)| row(name, it)));
            print(&(align(&rows.collect::<Result<Vec<_>>>()?, |_| false).join("\n") + "\n"));
        }
    }
    let unreadable: Vec<&str> = contents.unreadable.iter().map(|cause| cause.text()).collect();
    if unreadable.is_empty() { Ok(ExitCode::SUCCESS) } else { bail!(State, "{}", unreadable.join("\n")) }
}

fn state(entry: &Entry) -> &'static str {
    if entry.registered_address().is_some() { "online" } else { "offline" }
}

fn describe(name: &str, entry: &Entry) -> Value {
    json!({
        "name": name,
        "state": state(entry),
        "address": entry.registered_address(),
        "loaded": entry.listing.is_some(),
        "fixed_address": entry.listing.as_ref().map(|listing| &listing.address),
        "holder": entry.holder.as_ref().map(|it| json!({ "channel": it.channel, "host": it.host, "pid": it.pid })),
    })
}

fn row(name: &str, entry: &Entry) -> Result<Vec<String>> {
    let loaded = entry.listing.as_ref().map_or("-", |listing| listing.address.as_deref().unwrap_or("any port"));
    let holder = entry.holder.as_ref().map(|it| if entry.is_alive { it.to_string() } else { format!("was {it}") });
    let (name, address) = (format!("name://{}", Name::new(name)?), entry.registered_address().unwrap_or("-"));
    Ok(vec![name, state(entry).into(), plain(address), plain(loaded), holder.unwrap_or("-".into())])
}

fn load(directory: &mut Directory, listings: Vec<Listing>, replace: bool) -> Result<Vec<String>> {
    directory.load(&listings)?;
    let names: Vec<String> = listings.into_iter().map(|listing| listing.name).collect();
    if replace {
        let kept: HashSet<_> = names.iter().collect();
        for (name, entry) in directory.list("")?.entries {
            if entry.listing.is_some() && !kept.contains(&name) {
                directory.remove(&Name::new(&name)?)?;
            }
        }
    }
    Ok(names)
}

/// Removes nothing if one of the names is unknown.
fn remove(directory: &mut Directory, given: &[String], dead: bool) -> Result<Vec<String>> {
    let entries = directory.list("")?.entries;
    let mut names = given.iter().map(|text| parse_name(text)).collect::<Result<Vec<_>>>()?;
    for name in &names {
        let text = name.text();
        match entries.get(text) {
            Some(Entry { listing: None, holder: Some(holder), is_alive: true }) => {
                bail!(State, "{text:?} was not loaded, and {holder} holds it; it goes when that stops")
            }
            // A damaged record is not among the entries.
            None if !directory.knows(name)? => match closest(text, entries.keys().map(String::as_str)) {
                Some(meant) => bail!(Config, "unknown name {text:?}; did you mean {meant:?}?"),
                None => bail!(Config, "unknown name {text:?}; see `fmq directory list`"),
            },
            _ => {}
        }
    }
    for (name, _) in entries.iter().filter(|(_, entry)| dead && entry.listing.is_none() && !entry.is_alive) {
        names.push(Name::new(name)?);
    }
    names.iter().map(|name| directory.remove(name).map(|()| name.text().into())).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NamesFile {
    names: BTreeMap<Spanned<String>, toml::Value>,
}

/// Fails with all the file's mistakes, so that none of it is loaded.
fn read_listings(path: &Path) -> Result<Vec<Listing>> {
    let text = read_file(path, MAX_FILE_MIB)?;
    let (file, lines) = (plain(&path.to_string_lossy()), Lines::of(&text));
    let place = |offset| format!("{file}:{}", lines.number_at(offset));
    let NamesFile { names } = toml::from_str(&text).map_err(|cause: toml::de::Error| {
        error!(Config, "{}", plain(cause.message())).at(place(cause.span().map_or(0, |span| span.start)))
    })?;
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_by_key(|(name, _)| name.span().start);
    let (mut listings, mut mistakes) = (Vec::new(), Vec::new());
    for (name, address) in names {
        match listing(name.get_ref(), &address) {
            Ok(listing) => listings.push(listing),
            Err(cause) => mistakes.push(cause.at(place(name.span().start)).to_string()),
        }
    }
    if mistakes.is_empty() { Ok(listings) } else { bail!(Config, "nothing was loaded:\n{}", mistakes.join("\n")) }
}

fn listing(name: &str, address: &toml::Value) -> Result<Listing> {
    match address {
        _ if name.contains(char::REPLACEMENT_CHARACTER) => {
            bail!(Config, "{name:?} is not in UTF-8; save the file in that encoding")
        }
        toml::Value::String(address) => Listing::new(name, Some(address.as_str()).filter(|it| !it.is_empty())),
        toml::Value::Table(_) => bail!(Config, "{name:?} is a table; put a name with a dot in quotes"),
        _ => bail!(Config, "{name:?} needs an address in quotes, or \"\" for any port"),
    }
}

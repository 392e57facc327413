//! Topology files, in three steps that know nothing of each other:
//!
//! 1. `read` turns the text into a [`Topology`]: devices with counts, and links between their channels.
//! 2. Whatever inserts devices into links rewrites that model.
//! 3. `plan` expands it, for given hosts, into a [`Plan`]: instances, sub-channels, transports and addresses.
//!
//! No step stops at a mistake. Each notes it, leaves out what it spoils, and goes on.

mod fields;
pub mod json;
mod model;
mod plan;
pub mod program;
mod read;
mod template;
mod trees;
mod waypoints;
mod wiring;

use std::path::PathBuf;

use fmq::error::{Result, error};
use fmq::text::{Mistake, plain};
use fmq::transport::TransportKind;

pub use model::{Device, Host, Link, Restart, Side, Topology};
pub use plan::{Channel, Hosts, Place, Plan, Site, SubChannel};
pub use read::check_common_flag;

use crate::text::counted;

const MAX_FILE_MIB: usize = 1;

/// A topology file, and the choices that the command line lays over it.
#[derive(clap::Args)]
pub struct Source {
    /// The topology file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub file: PathBuf,
    /// Give a value to one of the file's [variables]
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    pub variables: Vec<(String, String)>,
    /// shmem or zeromq, for links inside a host that name none
    #[arg(long)]
    pub transport: Option<TransportKind>,
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or_else(|| error!(Config, "write it as NAME=VALUE"))?;
    Ok((name.into(), value.into()))
}

impl Source {
    pub fn read(&self, mistakes: &mut Mistakes) -> Result<Topology> {
        let text = fmq::text::read_file(&self.file, MAX_FILE_MIB).map_err(|cause| error!(Config, "{cause}"))?;
        read::topology(&text, self, mistakes)
    }

    /// Fails with all the mistakes, if there are any.
    pub fn refuse(&self, mistakes: Mistakes) -> Result<()> {
        let file = plain(&self.file.to_string_lossy());
        let lines: Vec<_> = mistakes.sorted().map(|it| format!("{file}:{}: {}", it.line, it.cause)).collect();
        match lines.len() {
            0 => Ok(()),
            count => Err(error!(Config, "{file} has {}:\n{}", counted(count, "mistake"), lines.join("\n"))),
        }
    }
}

#[derive(Default)]
pub struct Mistakes(Vec<Mistake>);

impl Mistakes {
    pub fn add(&mut self, line: usize, text: impl std::fmt::Display) {
        self.0.push(Mistake { line, cause: error!(Config, "{}", plain(&text.to_string())) });
    }

    /// The value, or else `None` and one more mistake.
    pub fn keep<T>(&mut self, line: usize, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|cause| self.add(line, cause)).ok()
    }

    pub fn sorted(mut self) -> impl Iterator<Item = Mistake> {
        self.0.sort_by_key(|mistake| mistake.line);
        self.0.dedup_by(|next, first| next.line == first.line && next.cause.text() == first.cause.text());
        self.0.into_iter()
    }
}

/// What follows "unknown x": the name that was probably meant, or else the choices.
pub fn suggestion<'a>(typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    const MOST_SHOWN: usize = 20;
    // Keeps a file with thousands of wrong names from taking quadratic time.
    const MOST_COMPARED: usize = 500;
    if let Some(meant) = fmq::text::closest(typed, known.clone().take(MOST_COMPARED)) {
        return format!("did you mean {meant:?}?");
    }
    let shown: Vec<_> = known.clone().take(MOST_SHOWN).collect();
    let more = if known.clone().nth(MOST_SHOWN).is_some() { ", ..." } else { "" };
    if shown.is_empty() { "there is none".into() } else { format!("use one of {}{more}", shown.join(", ")) }
}

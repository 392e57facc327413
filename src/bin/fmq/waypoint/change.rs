//! `fmq ctl broker`: works out the new `from` and `to` of each waypoint that a change of shards concerns.

use std::collections::{BTreeMap, BTreeSet};

use fmq::error::{Result, bail};

use super::queue::{Queue, split};

// The URLs are parsed later, since clap would repeat a wrong one, password and all.
#[derive(clap::Subcommand)]
pub enum Change {
    /// Make a queue one more shard of a stop
    Add {
        url: String,
        /// A queue of that stop [default: one with the same name]
        #[arg(long, value_name = "URL")]
        beside: Option<String>,
    },
    /// Stop writing and reading a queue. Its messages stay in it
    Remove {
        url: String,
        /// Go on reading it, so that it empties
        #[arg(long)]
        drain: bool,
    },
}

/// The value of `from` or `to` in one waypoint.
struct List<T> {
    device: T,
    key: &'static str,
    queues: Vec<(String, Queue)>,
}

impl<T> List<T> {
    fn has(&self, wanted: &Queue) -> bool {
        self.queues.iter().any(|(_, queue)| queue.name == wanted.name)
    }
}

impl Change {
    /// From the properties of each waypoint: the keys and values to set. Readers come before writers.
    pub fn settings<T: Copy>(
        &self,
        known: Vec<(T, BTreeMap<String, String>)>,
    ) -> Result<Vec<(T, &'static str, String)>> {
        let mut lists = Vec::new();
        for key in ["from", "to"] {
            for (device, properties) in &known {
                let urls = properties.get(key).into_iter().flat_map(|urls| split(urls));
                let queues = urls.map(|url| Ok((url.into(), url.parse()?))).collect::<Result<_>>()?;
                lists.push(List { device: *device, key, queues });
            }
        }
        match self {
            Self::Add { url, beside } => add(&mut lists, url, beside.as_deref())?,
            Self::Remove { url, drain } => remove(&mut lists, &url.parse()?, *drain)?,
        }
        let join = |queues: Vec<(String, Queue)>| queues.into_iter().map(|(url, _)| url).collect::<Vec<_>>().join(" ");
        Ok(lists.into_iter().map(|list| (list.device, list.key, join(list.queues))).collect())
    }
}

/// Keeps only the lists that change.
fn add<T>(lists: &mut Vec<List<T>>, url: &str, beside: Option<&str>) -> Result<()> {
    let new: Queue = url.parse()?;
    match beside.map(str::parse::<Queue>).transpose()? {
        Some(beside) => lists.retain(|list| list.has(&beside)),
        None => {
            lists.retain(|list| list.queues.iter().any(|(_, queue)| queue.address == new.address));
            let stops: BTreeSet<_> = lists.iter().map(|list| list.queues[0].1.name.as_str()).collect();
            if stops.len() > 1 {
                bail!(Config, "say with --beside which stop is meant: {}", Vec::from_iter(stops).join(" or "));
            }
        }
    }
    if lists.is_empty() {
        bail!(NotFound, "no waypoint has a stop that {new} could join; give one of its queues with --beside");
    }
    lists.retain(|list| !list.has(&new));
    lists.iter_mut().for_each(|list| list.queues.push((url.into(), new.clone())));
    Ok(())
}

fn remove<T>(lists: &mut Vec<List<T>>, old: &Queue, drain: bool) -> Result<()> {
    lists.retain(|list| list.has(old) && !(drain && list.key == "from"));
    if lists.is_empty() {
        bail!(NotFound, "no waypoint {} {old}", if drain { "writes" } else { "uses" });
    }
    if lists.iter().any(|list| list.queues.len() == 1) {
        bail!(Config, "{old} is the only queue of its stop; add another first");
    }
    lists.iter_mut().for_each(|list| list.queues.retain(|(_, queue)| queue.name != old.name));
    Ok(())
}

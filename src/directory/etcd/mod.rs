//! The directory in etcd. Under the prefix, a name has up to three keys:
//!
//! - `names/NAME` is its listing;
//! - `holders/NAME` is its holder, and stays after a death;
//! - `alive/NAME` is empty, and goes with the lease of the holder's process.
//!
//! A holder always writes both of its keys. A rival *knocks* by touching `holders/NAME` alone, and a live holder
//! answers by writing both again. A lease alone could not tell that, since etcd renews them all after an election.
//!
//! A new watch is followed by reading every name again. So no revision is remembered, and compaction does no harm.

mod cluster;
mod credentials;
mod gateway;
mod wire;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use cluster::Cluster;
use serde_json::{Value, json};

use self::gateway::{Gateway, Replies};
use super::RETRY_INTERVAL;
use super::store::{Changes, Claim, Kind, Record, Scope, Store};
use crate::error::{ErrorKind, Result, bail};
use crate::os::{Deadline, Latch};
use crate::text::plain;
use crate::transport::Name;

const LISTINGS: &str = "names/";
const HOLDERS: &str = "holders/";
const ALIVE: &str = "alive/";

/// Outlasts two endpoints that hang, one after the other.
const LEASE_SECONDS: u32 = 10;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// etcd's default for `--max-txn-ops` is 128.
const PUTS_PER_TRANSACTION: usize = 100;

pub struct Etcd {
    gateway: Gateway,
    prefix: String,
    /// One for all the names of the process.
    lease: Option<i64>,
    next_heartbeat: Deadline,
    watch: Option<Replies>,
    /// By name: the lease and the revision of its `alive` key when this process knocked.
    knocks: HashMap<String, (i64, i64)>,
}

impl Etcd {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            gateway: Gateway::new(cluster),
            prefix: cluster.prefix.clone(),
            lease: None,
            next_heartbeat: Deadline::after(HEARTBEAT_INTERVAL),
            watch: None,
            knocks: HashMap::new(),
        }
    }

    fn key(&self, table: &str, name: &str) -> String {
        BASE64_STANDARD.encode(format!("{}{table}{name}", self.prefix))
    }

    /// The keys of a table that start so.
    fn range(&self, table: &str, start: &str) -> Value {
        // No byte of UTF-8 is 0xff.
        let end = [format!("{}{table}{start}", self.prefix).as_bytes(), &[0xff]].concat();
        json!({ "key": self.key(table, start), "range_end": BASE64_STANDARD.encode(end) })
    }

    fn name_in(&self, pair: &Value) -> Option<String> {
        let key = String::from_utf8(bytes(&pair["key"])).ok()?;
        Some(key.strip_prefix(&self.prefix)?.split_once('/')?.1.into())
    }

    /// The pairs of each table, all from one revision.
    fn fetch<const N: usize>(&mut self, tables: [&str; N], scope: Scope<'_>) -> Result<[Vec<Value>; N]> {
        // Here too, since many names can keep the caller from waiting for longer than a lease.
        if self.lease.is_some() && self.next_heartbeat.has_passed() {
            self.heartbeat()?;
        }
        let ranges = tables.map(|table| match scope {
            Scope::Name(name) => json!({ "request_range": { "key": self.key(table, name.text()) } }),
            Scope::Prefix(start) => json!({ "request_range": self.range(table, start) }),
            Scope::Listings => json!({ "request_range": self.range(table, "") }),
        });
        let reply = self.gateway.call("kv/txn", &json!({ "success": ranges[..] }))?;
        if reply["responses"].as_array().map(Vec::len) != Some(N) {
            bail!(Config, "its answer is not etcd's");
        }
        Ok(std::array::from_fn(|at| items(&reply["responses"][at]["response_range"]["kvs"]).to_vec()))
    }

    /// Makes changes if the name's `alive` key has that value in a field, where 0 stands for no key.
    fn change_if(&mut self, name: &Name, (target, field, value): Condition, changes: &[Value]) -> Result<bool> {
        let condition = json!({ "key": self.key(ALIVE, name.text()), "target": target, field: value.to_string() });
        let reply = self.gateway.call("kv/txn", &json!({ "compare": [condition], "success": changes }));
        match reply {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                self.lose_lease();
                Ok(false)
            }
            reply => Ok(reply?["succeeded"] == true),
        }
    }

    fn put(&self, table: &str, name: &Name, value: &[u8], lease: i64) -> Value {
        let (key, value) = (self.key(table, name.text()), BASE64_STANDARD.encode(value));
        json!({ "request_put": { "key": key, "value": value, "lease": lease.to_string() } })
    }

    fn delete(&self, table: &str, name: &Name) -> Value {
        json!({ "request_delete_range": { "key": self.key(table, name.text()) } })
    }

    fn own_lease(&mut self) -> Result<i64> {
        if let Some(lease) = self.lease {
            return Ok(lease);
        }
        let reply = self.gateway.call("lease/grant", &json!({ "TTL": LEASE_SECONDS }))?;
        Ok(*self.lease.insert(number(&reply["ID"])))
    }

    /// With the new watch, the caller makes all its claims again.
    fn lose_lease(&mut self) {
        (self.lease, self.watch) = (None, None);
    }

    /// Renews the lease, and finds out if the endpoint hangs, which a watch alone never would.
    fn heartbeat(&mut self) -> Result<()> {
        match self.lease {
            None => self.ping()?,
            Some(lease) => {
                if number(&self.gateway.call("lease/keepalive", &json!({ "ID": lease.to_string() }))?["TTL"]) <= 0 {
                    self.lose_lease();
                }
            }
        }
        self.next_heartbeat = Deadline::after(HEARTBEAT_INTERVAL);
        Ok(())
    }

    fn ping(&mut self) -> Result<()> {
        self.gateway.call("kv/range", &json!({ "key": self.key(ALIVE, "") })).map(drop)
    }

    fn open_watch(&mut self) -> Result<Replies> {
        // A watch does not tell an expired token from a missing role.
        self.ping()?;
        let (first, watch) = self.gateway.open("watch", &json!({ "create_request": self.range("", "") }))?;
        if first["canceled"] == true {
            let (prefix, reason) = (plain(&self.prefix), plain(first["cancel_reason"].as_str().unwrap_or_default()));
            bail!(Config, "cannot watch {prefix}: {reason}; the user needs to read all of it");
        }
        Ok(watch)
    }
}

/// A target of etcd's comparisons, its field, and the value.
type Condition = (&'static str, &'static str, i64);

fn written_at(revision: i64) -> Condition {
    ("MOD", "mod_revision", revision)
}

impl Store for Etcd {
    fn read(&mut self, scope: Scope<'_>) -> Result<Vec<Record>> {
        let [listings, holders, alive] = match scope {
            Scope::Listings => self.fetch([LISTINGS], scope).map(|[listings]| [listings, Vec::new(), Vec::new()])?,
            _ => self.fetch([LISTINGS, HOLDERS, ALIVE], scope)?,
        };
        let alive: HashSet<_> = alive.iter().map(|pair| self.name_in(pair)).collect();
        let record = |pair: &Value, kind| {
            let place = format!("key {}", String::from_utf8_lossy(&bytes(&pair["key"])));
            Record { kind, place, bytes: bytes(&pair["value"]) }
        };
        let holder =
            |it| record(it, if alive.contains(&self.name_in(it)) { Kind::LiveHolder } else { Kind::DeadHolder });
        Ok(listings.iter().map(|it| record(it, Kind::Listing)).chain(holders.iter().map(holder)).collect())
    }

    fn put_listings(&mut self, listings: &[(Name, Vec<u8>)]) -> Result<()> {
        listings.chunks(PUTS_PER_TRANSACTION).try_for_each(|some| {
            let puts: Vec<_> = some.iter().map(|(name, record)| self.put(LISTINGS, name, record, 0)).collect();
            self.gateway.call("kv/txn", &json!({ "success": puts })).map(drop)
        })
    }

    fn remove(&mut self, name: &Name) -> Result<()> {
        self.gateway.call("kv/txn", &json!({ "success": [self.delete(LISTINGS, name)] }))?;
        self.change_if(name, written_at(0), &[self.delete(HOLDERS, name)]).map(drop)
    }

    fn claim(&mut self, name: &Name, record: &[u8], dead: Option<&[u8]>) -> Result<Claim> {
        let [holder, alive] =
            self.fetch([HOLDERS, ALIVE], Scope::Name(name))?.map(|mut it| it.pop().unwrap_or_default());
        let (found, lease, revision) =
            (bytes(&holder["value"]), number(&alive["lease"]), number(&alive["mod_revision"]));
        let (knock, is_own) = (self.knocks.remove(name.text()), self.lease == Some(lease));
        if is_own && found == record && number(&holder["mod_revision"]) == revision {
            return Ok(Claim::Won);
        }
        if is_own || alive.is_null() || dead == Some(&found) {
            let lease = self.own_lease()?;
            let puts = [self.put(HOLDERS, name, record, 0), self.put(ALIVE, name, b"", lease)];
            let is_won = self.change_if(name, written_at(revision), &puts)?;
            return Ok(if is_won { Claim::Won } else { Claim::Doubtful(Vec::new()) });
        }
        match knock.filter(|&(knocked_on, _)| knocked_on == lease) {
            Some((_, then)) if then != revision => return Ok(Claim::Taken(found)),
            Some(_) => {}
            None => _ = self.change_if(name, written_at(revision), &[self.put(HOLDERS, name, &found, 0)])?,
        }
        self.knocks.insert(name.text().into(), (lease, revision));
        Ok(Claim::Doubtful(found))
    }

    fn release(&mut self, name: &Name) -> Result<()> {
        self.knocks.remove(name.text());
        let Some(lease) = self.lease else { return Ok(()) };
        self.change_if(name, ("LEASE", "lease", lease), &[self.delete(HOLDERS, name), self.delete(ALIVE, name)])
            .map(drop)
    }

    fn wait(&mut self, wake: &Arc<Latch>, deadline: Deadline) -> Result<Changes> {
        if self.next_heartbeat.has_passed() {
            self.heartbeat()?;
        }
        let Some(mut watch) = self.watch.take().filter(|watch| self.gateway.still_trusts(watch)) else {
            self.watch = Some(self.open_watch()?);
            return Ok(Changes::All);
        };
        let reply = watch.next(deadline.min(self.next_heartbeat), Some(wake));
        // The member may have died, or the watch fallen behind a compaction. The next watch tells whether that matters.
        let Some(reply) = reply.ok().map(Option::unwrap_or_default).filter(|reply| reply["canceled"] != true) else {
            wake.wait(Deadline::after(RETRY_INTERVAL))?;
            return Ok(Changes::Names(Vec::new()));
        };
        self.watch = Some(watch);
        Ok(Changes::Names(items(&reply["events"]).iter().filter_map(|it| self.name_in(&it["kv"])).collect()))
    }
}

// The gateway leaves out what is empty or 0, and writes 64-bit numbers as strings and bytes in base64.

fn items(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}

fn number(field: &Value) -> i64 {
    field.as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn bytes(field: &Value) -> Vec<u8> {
    field.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default()
}

//! What the directory knows of a name, and the JSON in which both stores keep it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::store::{Kind, Record};
use super::{Contents, Holder};
use crate::error::{Result, bail, error};
use crate::text::plain;
use crate::transport::{Address, Name, Target, is_wildcard};

/// Readers ignore fields that they do not know, so only a change of meaning needs a new format.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub listing: Option<Listing>,
    /// It stays after a death, and goes when its channel closes.
    pub holder: Option<Holder>,
    pub is_alive: bool,
}

/// A name that was loaded ahead of time. One that ends in `/` also allows all that start with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub name: String,
    /// Where its device must bind.
    pub address: Option<String>,
}

impl Listing {
    pub fn new(name: &str, address: Option<&str>) -> Result<Self> {
        Name::new(name)?;
        let address = address.map(parse_address).transpose()?;
        if name.ends_with('/') && address.is_some() {
            bail!(Config, "{name:?} ends in /, so it stands for many names and cannot have an address");
        }
        Ok(Self { name: name.into(), address: address.map(|it| it.to_string()) })
    }
}

impl Entry {
    pub fn fixed_address(&self) -> Result<Option<Address>> {
        self.listing.as_ref().and_then(|it| it.address.as_deref()).map(parse_address).transpose()
    }

    /// Where its live holder has bound.
    pub fn registered_address(&self) -> Option<&str> {
        self.holder.as_ref().filter(|_| self.is_alive)?.address.as_deref()
    }

    /// It may ask a name server.
    pub(super) fn target(&self) -> Result<Option<Target>> {
        let (address, is_registered) = match (self.registered_address(), self.fixed_address()) {
            (Some(registered), _) => (parse_address(registered)?, true),
            (None, fixed) => match fixed? {
                // Dialling 0.0.0.0 would reach whatever has that port on the caller's own host.
                Some(Address::Tcp { host, port }) if is_wildcard(&host) || port == 0 => return Ok(None),
                Some(fixed) => (fixed, false),
                None => return Ok(None),
            },
        };
        Ok(Some(Target { address: address.resolve()?, is_registered }))
    }
}

fn parse_address(text: &str) -> Result<Address> {
    match text.parse()? {
        address @ (Address::Tcp { .. } | Address::Ipc(_)) => Ok(address),
        _ => bail!(Config, "a name cannot stand for {text:?}; give a tcp:// or an ipc:// address"),
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub fn encode(content: &impl Serialize) -> Vec<u8> {
    // Texts and numbers cannot fail.
    serde_json::to_vec(&Versioned { format: FORMAT, content }).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let damaged = |cause| error!(Config, "it is damaged ({cause}); clear it with `fmq directory remove`");
    let record: Versioned<serde_json::Value> = serde_json::from_slice(bytes).map_err(damaged)?;
    if record.format != FORMAT {
        bail!(Config, "it has format {}, and this libfmq reads format {FORMAT}; use a newer one", record.format);
    }
    serde_json::from_value(record.content).map_err(damaged)
}

pub fn gather(records: Vec<Record>) -> Contents {
    let mut contents = Contents::default();
    for Record { kind, place, bytes } in records {
        let added = match kind {
            Kind::Listing => decode(&bytes).map(|listing: Listing| {
                let entry = contents.entries.entry(listing.name.clone()).or_default();
                entry.listing = Some(listing);
            }),
            Kind::LiveHolder | Kind::DeadHolder => decode(&bytes).map(|holder: Holder| {
                let entry = contents.entries.entry(holder.name.clone()).or_default();
                (entry.holder, entry.is_alive) = (Some(holder), kind == Kind::LiveHolder);
            }),
        };
        contents.unreadable.extend(added.err().map(|cause| cause.at(plain(&place))));
    }
    contents
}

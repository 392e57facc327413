//! The parents that a channel may have: those that it was given, and the live ones under a prefix of the directory.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::Choice;
use crate::directory::{Directory, Location, Names, User};
use crate::error::{Result, bail};
use crate::logging::{Throttle, log};
use crate::os::{self, Deadline, Latch};
use crate::transport::{Address, DirectoryOptions, Name, Transport};

const SERVICE_SUFFIX: &str = ".service";
/// Between two looks at the directory, while no parent is found.
const SCOUTING_INTERVAL: Duration = Duration::from_millis(500);

/// Where the relay that publishes at `address` has its service.
pub fn service_of(address: &Address) -> Result<Address> {
    Ok(match address {
        Address::Tcp { host, port } if *port < u16::MAX => Address::Tcp { host: host.clone(), port: port + 1 },
        Address::Ipc(path) => format!("ipc://{path}{SERVICE_SUFFIX}").parse()?,
        Address::Name(name) if name.text().ends_with('/') => {
            bail!(Config, "{address} stands for all relays under it; give this one a name there, such as {address}a")
        }
        Address::Name(name) => Address::Name(Name::new(&format!("{}{SERVICE_SUFFIX}", name.text()))?),
        _ => bail!(Config, "no relay can be at {address}; give a name, an ipc:// address, or a port below 65535"),
    })
}

pub struct Candidate {
    pub address: Address,
    pub service: Address,
    /// It was found under a prefix.
    is_found: bool,
    _names: Names,
}

impl Candidate {
    fn new(address: Address, is_found: bool, user: &User<'_>) -> Result<Arc<Self>> {
        let (service, mut names) = (service_of(&address)?, Names::default());
        // The channel follows the names that it was given.
        for address in [&service].into_iter().chain(is_found.then_some(&address)) {
            if let Address::Name(name) = address {
                names.follow(name, user)?;
            }
        }
        Ok(Arc::new(Self { address, service, is_found, _names: names }))
    }
}

pub struct Candidates {
    label: String,
    transport: Arc<Transport>,
    choice: Choice,
    known: Vec<Arc<Candidate>>,
    prefixes: Vec<String>,
    /// Reads the directory, which may take seconds.
    scout: Option<JoinHandle<Result<Vec<Arc<Candidate>>>>>,
    next_scouting: Deadline,
    complaints: Throttle,
}

impl Candidates {
    pub fn new(label: &str, transport: &Arc<Transport>, choice: Choice) -> Self {
        Self {
            label: label.into(),
            transport: transport.clone(),
            choice,
            known: Vec::new(),
            prefixes: Vec::new(),
            scout: None,
            next_scouting: Deadline::Now,
            complaints: Throttle::default(),
        }
    }

    /// Returns it if it is the one to start with.
    pub fn add(&mut self, address: &Address) -> Result<Option<Arc<Candidate>>> {
        match address {
            Address::Name(name) if name.text().ends_with('/') => self.prefixes.push(name.text().into()),
            _ => {
                let (options, interrupt) = (self.transport.directory(), self.transport.interrupt());
                let user = User { options, label: &self.label, interrupt };
                self.known.push(Candidate::new(address.clone(), false, &user)?);
            }
        }
        let is_first = self.choice == Choice::First && self.known.len() == 1 && self.prefixes.is_empty();
        Ok(is_first.then(|| self.known[0].clone()))
    }

    pub fn remove(&mut self, address: &Address) {
        self.prefixes.retain(|prefix| !matches!(address, Address::Name(name) if name.text() == prefix));
        self.known.retain(|it| if it.is_found { is_under(it, &self.prefixes) } else { it.address != *address });
    }

    pub fn includes(&self, candidate: &Candidate) -> bool {
        match candidate.is_found {
            true => is_under(candidate, &self.prefixes),
            false => self.known.iter().any(|it| it.address == candidate.address),
        }
    }

    /// Those that it was given ahead of that one, if their order counts.
    pub fn ahead_of(&self, address: &Address) -> &[Arc<Candidate>] {
        let place = self.known.iter().position(|it| !it.is_found && it.address == *address);
        &self.known[..place.filter(|_| self.choice == Choice::First).unwrap_or(0)]
    }

    /// All that are known, in the order in which to try them. The directory is asked for more.
    pub fn round(&mut self) -> Result<VecDeque<Arc<Candidate>>> {
        if !self.prefixes.is_empty() && self.scout.is_none() && self.next_scouting.has_passed() {
            let (options, label) = (self.transport.directory().clone(), self.label.clone());
            let (prefixes, known) = (self.prefixes.clone(), self.known.clone());
            self.scout = Some(os::spawn("fmq-scout", move || scout(&options, &label, &prefixes, &known))?);
            self.next_scouting = Deadline::after(SCOUTING_INTERVAL);
        }
        let mut round = self.known.clone();
        round.sort_by_cached_key(|it| (it.is_found || self.choice == Choice::Any).then(os::random));
        Ok(round.into())
    }

    pub fn is_scouting(&self) -> bool {
        self.scout.is_some()
    }

    /// Those that the directory has just added, in no order.
    pub fn news(&mut self) -> Vec<Arc<Candidate>> {
        match self.scout.take_if(|scout| scout.is_finished()).and_then(|scout| scout.join().ok()) {
            Some(Ok(mut found)) => {
                found.retain(|it| is_under(it, &self.prefixes));
                let known: HashSet<_> = self.known.iter().map(Arc::as_ptr).collect();
                let mut news: Vec<_> = found.iter().filter(|it| !known.contains(&Arc::as_ptr(it))).cloned().collect();
                news.sort_by_cached_key(|_| os::random());
                self.known.retain(|it| !it.is_found);
                self.known.append(&mut found);
                return news;
            }
            Some(Err(cause)) if self.complaints.allows("scout") => {
                log!(Warn, "{}: cannot look for parents: {cause}", self.label)
            }
            _ => {}
        }
        Vec::new()
    }
}

fn is_under(candidate: &Candidate, prefixes: &[String]) -> bool {
    matches!(&candidate.address, Address::Name(name) if prefixes.iter().any(|it| name.text().starts_with(it)))
}

/// The relays under the prefixes whose services are alive.
fn scout(
    options: &DirectoryOptions,
    label: &str,
    prefixes: &[String],
    known: &[Arc<Candidate>],
) -> Result<Vec<Arc<Candidate>>> {
    let mut directory = Directory::new(&Location::choose(options.location.as_deref())?);
    let (user, mut found) = (User { options, label, interrupt: &Latch::new()? }, Vec::new());
    for prefix in prefixes {
        for (name, _) in directory.list(prefix)?.entries.iter().filter(|(_, entry)| entry.is_alive) {
            let Some(name) = name.strip_suffix(SERVICE_SUFFIX) else { continue };
            let address = Address::Name(Name::new(name)?);
            match known.iter().find(|it| it.address == address) {
                Some(known) => found.extend(known.is_found.then(|| known.clone())),
                None => found.push(Candidate::new(address, true, &user)?),
            }
        }
    }
    Ok(found)
}

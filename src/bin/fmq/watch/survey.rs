//! Asking many devices of this host at once, so that one that does not answer delays the others by nothing.

use std::time::Duration;

use fmq::device::remote::{Answer, Client, Entry, Notice, Report, Request, Run};
use fmq::error::{Error, ErrorKind, Result};
use fmq::os::{self, Deadline};
use serde::{Deserialize, Serialize};

use super::memory::{self, Segment};

/// A device that takes longer for a report counts as silent.
pub const REPORT_TIME: Duration = Duration::from_secs(1);

/// What was seen on one host or, once extended, on several.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sighting {
    pub(super) devices: Vec<Seen>,
    pub(super) segments: Vec<Segment>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub id: String,
    pub host: String,
    /// Or why there is none.
    pub report: Result<Report, String>,
    #[serde(skip)]
    pub entry: Option<Entry>,
}

/// The ids of devices with their answers. One that gave none in time has `None`, and one that has ended is left out.
pub type Replies = Vec<(String, Option<Answer>)>;

impl Sighting {
    /// Hosts that share a `/tmp` see each other's devices, so those that are known already are left out.
    pub fn extend(&mut self, other: Self) {
        let key = |seen: &Seen| (seen.id.clone(), seen.report.as_ref().ok().map(|report| report.pid));
        let known: std::collections::HashSet<_> = self.devices.iter().map(key).collect();
        self.devices.extend(other.devices.into_iter().filter(|seen| !known.contains(&key(seen))));
        self.segments.extend(other.segments);
    }
}

/// The devices and the shared memory that a run has on this host. It takes at most two seconds.
pub fn look(run: &Run) -> Sighting {
    let (entries, host) = (run.devices(), fmq::os::host_name());
    let answers = ask_each(&entries, &Request::Report, Deadline::after(REPORT_TIME));
    let seen = |(entry, answer): (Entry, Result<Answer>)| {
        let report = match answer {
            Ok(Answer::Report(report)) => Ok(*report),
            Err(cause) if cause.kind() == ErrorKind::NotFound => return None,
            Err(cause) if cause.kind() != ErrorKind::Timeout => Err(cause.to_string()),
            _ => Err("does not answer".into()),
        };
        let id = report.as_ref().map_or(&entry.name, |report| &report.id).clone();
        Some(Seen { id, host: host.clone(), report, entry: Some(entry) })
    };
    let devices: Vec<_> = entries.into_iter().zip(answers).filter_map(seen).collect();
    let shmids = devices.iter().filter_map(|seen| seen.report.as_ref().ok()?.shmid).collect();
    Sighting { segments: memory::segments(shmids, &host), devices }
}

/// Asks those of this host's devices that have one of the ids.
pub fn ask(run: &Run, ids: &[String], request: &Request, timeout: Duration) -> Replies {
    let ids: std::collections::HashSet<_> = ids.iter().collect();
    let entries: Vec<_> = run.devices().into_iter().filter(|entry| ids.contains(&entry.name)).collect();
    let answers = ask_each(&entries, request, Deadline::after(timeout));
    let reply = |(entry, answer): (Entry, Result<Answer>)| match answer {
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        answer => Some((entry.name, answer.ok())),
    };
    entries.into_iter().zip(answers).filter_map(reply).collect()
}

/// The error is `ErrorKind::Timeout` for a device that is silent, and `ErrorKind::NotFound` for one that has ended.
pub fn ask_each(entries: &[Entry], request: &Request, deadline: Deadline) -> Vec<Result<Answer>> {
    let mut answers: Vec<_> = entries.iter().map(|_| Err(Error::TIMEOUT)).collect();
    let mut waiting = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        match entry.connect() {
            Ok(Some(wire)) => {
                let mut client = Client::from(wire);
                client.send(request.clone());
                waiting.push((at, client));
            }
            Ok(None) => answers[at] = Err(fmq::error!(NotFound, "the device has ended")),
            Err(cause) => answers[at] = Err(cause),
        }
    }
    while !waiting.is_empty() {
        let is_last_turn = deadline.has_passed();
        let mut watched: Vec<_> = waiting.iter().map(|(_, client)| client.poll_fd()).collect();
        let is_broken = os::poll(&mut watched, deadline).is_err();
        let mut has_news = watched.iter().map(|it| !it.revents().is_empty()).collect::<Vec<_>>().into_iter();
        waiting.retain_mut(|(at, client)| {
            let answer = if has_news.next() == Some(true) { answer_of(client).transpose() } else { None };
            answer.map(|answer| answers[*at] = answer).is_none()
        });
        if is_last_turn || is_broken {
            break;
        }
    }
    answers
}

fn answer_of(client: &mut Client) -> Result<Option<Answer>> {
    while let Some(notice) = client.receive()? {
        if let Notice::Answer { answer, .. } = notice {
            return Ok(Some(answer));
        }
    }
    Ok(None)
}

//! The report on a session. Scripts parse its first lines, which are FairMQ's. The later ones avoid their key words.

use crate::error::{ErrorKind, Result};
use crate::logging::{Record, Severity, Verbosity, log};
use crate::transport::shmem::{QueueReport, RegionReport, SegmentReport, SessionReport, ShmId};

/// The prefix of a report: the time alone.
pub const TIMED: Verbosity = Verbosity::User1;

pub fn show(shmid: ShmId) -> Result<()> {
    match shmid.inspect() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => log!(Info, "No segments found."),
        session => {
            let session = session?;
            let text = &[fairmq_lines(shmid, &session), holder_lines(&session)].concat().join("\n");
            Record { severity: Severity::Info, file: file!(), line: line!(), function: "show", text }.write(TIMED);
        }
    }
    Ok(())
}

fn fairmq_lines(shmid: ShmId, session: &SessionReport) -> Vec<String> {
    let SessionReport { name, owner, members, control_size, control_used, .. } = session;
    let devices = members.len();
    let mut lines =
        vec![format!("shm id: {shmid}, session: {name}, creator id: {owner}, devices: {devices}, managed segments:")];
    for SegmentReport { id, size, free, .. } in &session.segments {
        lines.push(format!("   [{id}]: total: {size}, msgs: NODEBUG, free: {free}, used: {}", size - free));
    }
    let control_free = control_size.saturating_sub(*control_used);
    lines.push(format!("   [m]: total: {control_size}, free: {control_free}, used: {control_used}"));
    let region = |RegionReport { id, size, is_persistent }: &RegionReport| {
        format!("[{id}]: alive, size: {size}, persistent: {is_persistent}")
    };
    lines.extend(section("unmanaged regions", session.regions.iter().map(region)));
    lines
}

fn holder_lines(session: &SessionReport) -> Vec<String> {
    let mut lines = section("processes", session.members.iter().map(|(name, pid)| format!("{name} (pid {pid})")));
    for SegmentReport { id, holders, .. } in &session.segments {
        let holders = holders.iter().map(|(holder, bytes)| format!("{bytes} bytes by {holder}"));
        lines.extend(section(&format!("held in segment {id}"), holders));
    }
    let end = |label: &String| if label.is_empty() { "nobody".into() } else { label.clone() };
    let queue = |it: &QueueReport| format!("{} unread from {} to {}", it.unread, end(&it.sender), end(&it.receiver));
    lines.extend(section("queues", session.queues.iter().map(queue)));
    lines
}

/// A title and its entries, or nothing if there are none.
fn section(title: &str, entries: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = entries.map(|entry| format!("      {entry}")).collect();
    if !lines.is_empty() {
        lines.insert(0, format!("   {title}:"));
    }
    lines
}

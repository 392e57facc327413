//! Looking after a session from outside it, as `fairmq-shmmonitor` and keeper processes do.
//!
//! A visitor is no member. It neither creates a session nor keeps one alive.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;

use super::layout::{
    LINK_BODIES, LINKS, LinkState, MEMBERS, MemberState, PORTS, Port, PortState, SPACES, Space, SpaceState,
};
use super::session::{FOLDER, Locked, Member, ShmId, leaving};
use crate::error::{ErrorKind, Result, bail};

/// The unit of a file's `blocks`.
const BLOCK_SIZE: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    Live {
        has_channels: bool,
    },
    /// It has no process, and its files are meant to stay.
    Kept,
    /// Its last processes have died.
    Abandoned,
}

/// Its names are safe to print.
#[derive(Clone, Debug, Default)]
pub struct SessionReport {
    pub name: String,
    /// The id of the user.
    pub owner: u32,
    /// The bytes of the control file, and how many of them have pages.
    pub control_size: u64,
    pub control_used: u64,
    /// The name and the pid of each live transport.
    pub members: Vec<(String, u32)>,
    pub segments: Vec<SegmentReport>,
    pub regions: Vec<RegionReport>,
    pub queues: Vec<QueueReport>,
}

#[derive(Clone, Debug)]
pub struct SegmentReport {
    pub id: u16,
    pub size: u64,
    /// What no message refers to.
    pub free: u64,
    /// Processes and queues with their bytes, the largest first. A shared block counts for each of its holders.
    pub holders: Vec<(String, u64)>,
}

#[derive(Clone, Debug)]
pub struct RegionReport {
    pub id: u16,
    pub size: u64,
    pub is_persistent: bool,
}

#[derive(Clone, Debug)]
pub struct QueueReport {
    pub sender: String,
    /// Empty if there never was one.
    pub receiver: String,
    pub unread: u32,
}

impl ShmId {
    /// The sessions that have files, live or not.
    pub fn all() -> Vec<Self> {
        let id_of = |name: &str| u64::from_str_radix(name.strip_prefix("fmq_")?.strip_suffix("_control")?, 16).ok();
        let entries = fs::read_dir(FOLDER).into_iter().flatten().flatten();
        let mut ids: Vec<u64> = entries.filter_map(|entry| id_of(entry.file_name().to_str()?)).collect();
        ids.sort_unstable();
        ids.into_iter().map(Self).collect()
    }

    /// Unlike [`ShmId::inspect`], it looks at no message, and so is cheap to repeat.
    pub fn presence(self) -> Result<Presence> {
        match Member::peek(self, presence) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Presence::Absent),
            found => found,
        }
    }

    /// `ErrorKind::NotFound` if there is no such session.
    pub fn inspect(self) -> Result<SessionReport> {
        Member::visit(self, report)
    }

    /// Like [`ShmId::inspect`], but leaves it to the members to find and log deaths.
    pub fn observe(self) -> Result<SessionReport> {
        Member::peek(self, report)
    }

    /// Frees, acknowledges and logs all unread messages. A receiver that is still there drops its own at its next call.
    pub fn reset(self) -> Result<()> {
        Member::visit(self, |locked| locked.discard_all_queued())
    }

    /// Removes the session's files, if it has any. Its live members, if `force` allows some, go on by themselves.
    pub fn remove(self, force: bool) -> Result<()> {
        Member::remove_session(self, |is_live| {
            if is_live && !force {
                bail!(State, "session {self} is in use; stop its processes first, or force the removal");
            }
            Ok(())
        })
    }
}

fn presence(locked: &Locked<'_>) -> Presence {
    let control = &locked.control;
    let is_live = |port: &Port| port.state.is(PortState::Open) && locked.file.is_alive(port.member.load(Relaxed));
    if locked.file.is_anyone_else_alive() {
        Presence::Live { has_channels: control.all(&PORTS).any(|(_, port)| is_live(port)) }
    } else if leaving::is_kept(control) {
        Presence::Kept
    } else {
        Presence::Abandoned
    }
}

fn report(locked: &Locked<'_>) -> SessionReport {
    let control = &locked.control;
    let spaces = |state| -> BTreeMap<u16, (u32, &Space)> {
        let found = control.all(&SPACES).filter(|(_, space)| space.state.is(state));
        found.map(|(index, space)| (space.id.load(Relaxed) as u16, (index, space))).collect()
    };
    let members = control.all(&MEMBERS).filter(|(_, member)| member.state.is(MemberState::Alive));
    let segments = spaces(SpaceState::Segment).into_iter().map(|(id, (index, space))| {
        let size = space.size.load(Relaxed);
        SegmentReport { id, size, free: size - locked.used_bytes(index), holders: locked.census(index).holders(locked) }
    });
    let regions = spaces(SpaceState::Region).into_iter().map(|(id, (_, space))| RegionReport {
        id,
        size: space.size.load(Relaxed),
        is_persistent: space.persistent.load(Relaxed),
    });
    let mut queues = Vec::new();
    for (index, link) in control.all(&LINKS).filter(|(_, link)| !link.state.is(LinkState::Free)) {
        let body = control.at(&LINK_BODIES, index);
        queues.extend((0..2).filter(|&side| link.has_lane[side].load(Relaxed)).map(|side| QueueReport {
            sender: body.sides[side].label.plain(),
            receiver: body.sides[1 - side].label.plain(),
            unread: body.lanes[side].unread(),
        }));
    }
    let file = fs::metadata(locked.shmid.control_path());
    let (owner, control_size, blocks) = file.map(|it| (it.uid(), it.len(), it.blocks())).unwrap_or_default();
    SessionReport {
        name: control.header().name.plain(),
        owner,
        control_size,
        control_used: blocks * BLOCK_SIZE,
        members: members.map(|(_, member)| (member.name.plain(), member.pid.load(Relaxed))).collect(),
        segments: segments.collect(),
        regions: regions.collect(),
        queues,
    }
}

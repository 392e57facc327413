//! Segments and regions: their records, their files, and this process's mappings of them.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex};

use super::{Control, Locked, Member, ShmId, files, slots_in};
use crate::error::{Context, Result, bail};
use crate::logging::Severity;
use crate::os::{self, futex};
use crate::region::{Mapping, RegionInfo, back, in_steps};
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{GRAIN, GROUPS, GroupKind, MAX_SPACES, SPACES, Space, SpaceState};

const DEFAULT_SEGMENT_SIZE: u64 = 2 << 30;

/// A segment that this member allocates from.
pub struct Segment {
    pub space: u32,
    pub id: u16,
    /// In whole grains.
    pub size: u64,
    pub mapping: Arc<Mapping>,
    pub file: File,
}

impl Segment {
    /// Stands in where a member opens no segment. It has no record, and refuses every allocation by its size.
    pub fn without_room(id: u16) -> Result<Self> {
        let file = File::open("/dev/null").context("open /dev/null")?;
        Ok(Self { space: 0, id, size: 0, mapping: Arc::new(Mapping::new(None, 1, 0)?), file })
    }
}

/// A space is mapped when the first message points into it, and unmapped once none can.
pub struct Views {
    /// The serial number and the base of each mapped space, for reading without a lock.
    bases: Box<[(AtomicU32, AtomicPtr<u8>); MAX_SPACES as usize]>,
    mappings: Mutex<HashMap<u32, Arc<Mapping>>>,
}

impl Views {
    pub(super) fn new() -> Self {
        let bases = Box::new([const { (AtomicU32::new(0), AtomicPtr::new(std::ptr::null_mut())) }; _]);
        Self { bases, mappings: Mutex::default() }
    }

    #[inline(always)]
    fn entry(&self, space: u32) -> &(AtomicU32, AtomicPtr<u8>) {
        &self.bases[(space % MAX_SPACES) as usize]
    }

    /// Of a space that this member has a message in.
    #[inline(always)]
    pub fn base(&self, space: u32) -> *mut u8 {
        self.entry(space).1.load(Relaxed)
    }

    #[inline(always)]
    fn is_current(&self, control: &Control, space: u32) -> bool {
        // Pairs with `Member::map`: the base is there.
        self.entry(space).0.load(Acquire) == control.at(&SPACES, space).serial.load(Relaxed)
    }

    pub fn forget_retired(&self, control: &Control) {
        os::lock(&self.mappings).retain(|&space, _| self.is_current(control, space));
    }
}

impl Member {
    /// The base of a space that some message points into.
    #[inline(always)]
    pub fn base_of(&self, space: u32) -> Result<*mut u8> {
        if !self.views.is_current(&self.control, space) {
            self.map(space, 0)?;
        }
        Ok(self.views.base(space))
    }

    /// Maps a space with further `mmap` flags, unless it is mapped already.
    #[cold]
    pub fn map(&self, space: u32, flags: i32) -> Result<Arc<Mapping>> {
        let mut mappings = os::lock(&self.views.mappings);
        if let Some(mapping) = mappings.get(&space).filter(|_| self.views.is_current(&self.control, space)) {
            return Ok(mapping.clone());
        }
        let record = self.control.at(&SPACES, space);
        let (file, size) = (self.open_file(space)?, record.size.load(Relaxed) as usize);
        let is_segment = record.state.is(SpaceState::Segment);
        let mapping = Arc::new(if is_segment {
            Mapping::of_segment(file, size)
        } else {
            Mapping::new(Some(&file), size, flags)
        }?);
        let (serial, base) = self.views.entry(space);
        base.store(mapping.base(), Relaxed);
        // Pairs with `Views::is_current`.
        serial.store(record.serial.load(Relaxed), Release);
        mappings.insert(space, mapping.clone());
        Ok(mapping)
    }

    fn open_file(&self, space: u32) -> Result<File> {
        let path = path_of(self.control.at(&SPACES, space), self.shmid);
        let file = self.file.open_beside(&path).context(format_args!("open {}", path.display()))?;
        // Touching the missing part of a file would be SIGBUS.
        if !file.metadata().is_ok_and(|it| it.len() == self.control.at(&SPACES, space).size.load(Relaxed)) {
            bail!(System, "{} has the wrong size; remove the session with fairmq-shmmonitor --cleanup", path.display());
        }
        Ok(file)
    }

    /// Creates the file of a region that is in the state `Creating`.
    pub fn create_region_file(&self, space: u32) -> Result<()> {
        let record = self.control.at(&SPACES, space);
        let (path, size) = (path_of(record, self.shmid), record.size.load(Relaxed));
        let doing = format!("create {} with {size} bytes", path.display());
        let file = files::private().create_new(true).open(&path).context(&doing)?;
        file.set_len(size).context(&doing)?;
        // In steps, a region that can never fit would fill the file system before it failed.
        let room = rustix::fs::fstatvfs(&file).ok().filter(|it| it.f_blocks > 0).map(|it| it.f_bavail * it.f_frsize);
        if let Some(room) = room.filter(|&room| room < size) {
            bail!(NoMemory, "cannot {doing}: there is room for only {room}; enlarge that file system");
        }
        in_steps(0..size, &self.options.is_leaving, |it| back(&file, it.start, it.end - it.start).context(&doing))
    }
}

impl Locked<'_> {
    /// Opens the segment of that id, or creates it.
    pub fn open_segment(&self, id: u16, wanted_size: Option<u64>) -> Result<(Segment, bool)> {
        let found = self.find_space(id, SpaceState::Segment);
        let space = match found {
            Some(space) => space,
            None => self.create_segment(id, wanted_size.unwrap_or(DEFAULT_SEGMENT_SIZE))?,
        };
        let size = self.control.at(&SPACES, space).size.load(Relaxed);
        if let Some(wanted) = wanted_size.filter(|&wanted| wanted != size) {
            let text =
                format!("segment {id} already exists with {size} bytes, so the {wanted} bytes asked for do not apply");
            self.note(
                Severity::Warn,
                format!("{}: {text}; give all its devices one --shm-segment-size", self.describe(self.index)),
            );
        }
        let (mapping, file) = (self.map(space, 0)?, self.open_file(space)?);
        Ok((Segment { space, id, size: size - size % GRAIN, mapping, file }, found.is_none()))
    }

    fn create_segment(&self, id: u16, size: u64) -> Result<u32> {
        let (space, record) = self.new_space(id, size)?;
        let path = segment_path(record, self.shmid);
        let file = files::private().create_new(true).open(&path);
        file.and_then(|file| file.set_len(size)).context(format_args!("create {}", path.display()))?;
        crash_point!("create.segment");
        record.state.set(SpaceState::Segment);
        self.announce_spaces();
        Ok(space)
    }

    pub fn find_space(&self, id: u16, state: SpaceState) -> Option<u32> {
        let is_wanted = |space: &Space| space.state.is(state) && space.id.load(Relaxed) == u32::from(id);
        self.control.all(&SPACES).find(|(_, space)| is_wanted(space)).map(|(index, _)| index)
    }

    /// Fills in a record, which stays free until its state is set.
    pub fn new_space(&self, id: u16, size: u64) -> Result<(u32, &Space)> {
        let space = self.find_free(&SPACES, 0, "segments and regions", |it| it.state.is(SpaceState::Free))?;
        let record = self.control.at(&SPACES, space);
        record.serial.store(self.control.next_serial(), Relaxed);
        record.id.store(id.into(), Relaxed);
        record.size.store(size, Relaxed);
        record.owner.store(self.index, Relaxed);
        record.user_flags.store(0, Relaxed);
        record.path.set("");
        Ok((space, record))
    }

    pub fn list_spaces(&self) -> Result<Vec<RegionInfo>> {
        let is_listed = |space: &Space| space.state.is(SpaceState::Segment) || space.state.is(SpaceState::Region);
        let describe = |(index, space): (u32, &Space)| {
            Ok(RegionInfo {
                managed: space.state.is(SpaceState::Segment),
                id: space.id.load(Relaxed) as u16,
                user_flags: space.user_flags.load(Relaxed),
                mapping: self.map(index, 0)?,
            })
        };
        self.control.all(&SPACES).filter(|(_, space)| is_listed(space)).map(describe).collect()
    }

    pub fn announce_spaces(&self) {
        self.control.lock_state().space_changes.fetch_add(1, SeqCst);
        futex::wake_all(&self.control.lock_state().space_changes);
    }

    /// Its id is free from now on, while its file stays for as long as a message points into it.
    pub fn destroy_region(&self, space: u32) {
        self.control.lock_state().has_destroyed_region.store(true, Release);
        self.control.at(&SPACES, space).state.set(SpaceState::Destroyed);
        self.announce_spaces();
    }

    /// Removes the destroyed regions that no message points into.
    pub fn retire_regions(&self) {
        let has_destroyed_region = &self.control.lock_state().has_destroyed_region;
        if !has_destroyed_region.load(Relaxed) {
            return;
        }
        let mut in_use = vec![false; MAX_SPACES as usize];
        for (index, group) in self.control.all(&GROUPS).filter(|(_, group)| group.kind.is(GroupKind::RegionBlocks)) {
            if group.home.load(Relaxed) == 0 && slots_in(index).all(|slot| self.control.slot(slot).is_unreferenced()) {
                self.free_group(index);
            } else {
                in_use[(group.space.load(Relaxed) % MAX_SPACES) as usize] = true;
            }
        }
        let mut any_left = false;
        for (index, space) in self.control.all(&SPACES).filter(|(_, space)| space.state.is(SpaceState::Destroyed)) {
            if in_use[index as usize] {
                any_left = true;
            } else {
                files::remove(&path_of(space, self.shmid));
                crash_point!("repair.region-removed");
                space.state.set(SpaceState::Free);
                space.serial.store(0, Release);
            }
        }
        has_destroyed_region.store(any_left, Release);
    }

    pub fn wake_acknowledgers(&self) {
        for (_, space) in self.control.all(&SPACES).filter(|(_, space)| !space.state.is(SpaceState::Segment)) {
            space.wants_wake.0.store(0, SeqCst);
            futex::wake_all(&space.wants_wake.0);
        }
    }
}

pub(super) fn remove_region_files(control: &Control, shmid: ShmId) {
    let is_region = |space: &Space| !space.state.is(SpaceState::Free) && !space.state.is(SpaceState::Segment);
    control.all(&SPACES).filter(|(_, it)| is_region(it)).for_each(|(_, it)| files::remove(&path_of(it, shmid)));
}

fn segment_path(space: &Space, shmid: ShmId) -> PathBuf {
    shmid.path(format_args!("segment_{}_{:x}", space.id.load(Relaxed), space.serial.load(Relaxed)))
}

/// The serial number keeps a restarted owner's region apart from the old one of the same id.
fn path_of(space: &Space, shmid: ShmId) -> PathBuf {
    if space.state.is(SpaceState::Segment) {
        return segment_path(space, shmid);
    }
    let name = shmid.file_name(format_args!("region_{}_{:x}", space.id.load(Relaxed), space.serial.load(Relaxed)));
    match space.path.get() {
        prefix if prefix.is_empty() => PathBuf::from(files::FOLDER).join(name),
        prefix => (prefix + &name).into(),
    }
}

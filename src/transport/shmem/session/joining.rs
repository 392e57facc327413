//! Joining a session: creating it, entering a live one, or clearing away what a crash left.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use super::files::{self, LockFile, ShmId};
use super::lock::Locked;
use super::waiting::Waiting;
use super::{Control, Member, VISITOR, Views, leaving, spaces};
use crate::error::{Context, Error, Result, bail, error};
use crate::os::fork::Lineage;
use crate::os::{self, barrier};
use crate::region::back;
use crate::transport::TransportOptions;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{FILE_SIZE, HEADER_SIZE, MAGIC, MEMBERS, MemberState, VERSION};

impl Member {
    /// The member must end with [`leaving::close`].
    pub fn join(options: &TransportOptions) -> Result<Arc<Self>> {
        barrier::register()?;
        let shmid = options.resolved_shmid();
        let file = LockFile::open_locked(shmid, true, &options.is_leaving)?;
        let control = open_control(&file, shmid, &options.session)?;
        let index = enrol(&control, &file, options)?;
        let member = Self::new(control, file, shmid, index, options);
        let locked = Locked::new(&member, os::lock(&member.local_lock));
        if member.takes_turn_to_probe(Duration::ZERO) {
            locked.bury_the_dead();
        }
        drop(locked);
        leaving::clean_up_at_exit(&member);
        Ok(member)
    }

    /// Works on a session under its lock, without joining it.
    pub fn visit<T>(shmid: ShmId, work: impl FnOnce(&Locked<'_>) -> T) -> Result<T> {
        Self::peek(shmid, |locked| {
            locked.bury_the_dead();
            work(locked)
        })
    }

    /// Like [`Member::visit`], but leaves it to the members to find and log deaths.
    pub fn peek<T>(shmid: ShmId, work: impl FnOnce(&Locked<'_>) -> T) -> Result<T> {
        let file = LockFile::open_locked(shmid, false, &AtomicBool::new(false))?;
        match file.version() {
            VERSION => {}
            0 => bail!(NotFound, "there is no session {shmid}"),
            version => return Err(other_version(shmid, version)),
        }
        let visitor = Self::new(map(&file, shmid)?, file, shmid, VISITOR, &TransportOptions::default());
        Ok(work(&Locked::new(&visitor, os::lock(&visitor.local_lock))))
    }

    /// Removes a session's files, if `approve` does. That is told whether the session has live members.
    pub fn remove_session(shmid: ShmId, approve: impl FnOnce(bool) -> Result<()>) -> Result<()> {
        // Creating the control file keeps a new session from starting in the middle of this.
        let file = LockFile::open_locked(shmid, !shmid.control_path().exists(), &AtomicBool::new(false))?;
        approve(file.is_anyone_else_alive())?;
        if file.version() == VERSION {
            spaces::remove_region_files(&map(&file, shmid)?, shmid);
        }
        shmid.remove_data_files();
        files::remove(&shmid.control_path());
        Ok(())
    }

    fn new(control: Control, file: LockFile, shmid: ShmId, index: u32, options: &TransportOptions) -> Arc<Self> {
        static KEYS: AtomicU64 = AtomicU64::new(1);
        Arc::new_cyclic(|weak| Self {
            weak: weak.clone(),
            control,
            index,
            lineage: Lineage::current(),
            closed: AtomicBool::new(false),
            has_left: AtomicBool::new(false),
            key: KEYS.fetch_add(1, Relaxed),
            views: Views::new(),
            shmid,
            options: options.clone(),
            file,
            local_lock: Mutex::new(()),
            waiting: Waiting::default(),
            chores: Mutex::default(),
        })
    }
}

pub(super) fn map(file: &LockFile, shmid: ShmId) -> Result<Control> {
    let path = shmid.control_path();
    Control::map(&file.open_beside(&path).context(format_args!("open {}", path.display()))?)
}

fn other_version(shmid: ShmId, version: u32) -> Error {
    error!(
        Config,
        "session {shmid} has layout version {version}, and this libfmq has version {VERSION}; \
         use one release for the whole session, or another --session"
    )
}

fn open_control(file: &LockFile, shmid: ShmId, name: &str) -> Result<Control> {
    let (path, version) = (shmid.control_path(), file.version());
    let is_live = file.is_anyone_else_alive();
    if version == VERSION {
        let control = map(file, shmid)?;
        if is_live || leaving::is_kept(&control) {
            return Ok(control);
        }
        spaces::remove_region_files(&control, shmid);
    } else if is_live {
        return Err(other_version(shmid, version));
    }
    // With the version gone first, a death from here on leaves a file that the next process starts anew.
    let created = (file.file().set_len(0))
        .and_then(|()| {
            shmid.remove_data_files();
            file.file().set_len(FILE_SIZE as u64)?;
            crash_point!("create.sized");
            Ok(back(file.file(), 0, HEADER_SIZE as u64)?)
        })
        .context(format_args!("create {}", path.display()))
        .and_then(|()| map(file, shmid));
    let control = created.inspect_err(|_| files::remove(&path))?;
    control.header().name.set(name);
    control.header().magic.store(MAGIC, Relaxed);
    control.header().instance.store(os::random(), Relaxed);
    control.lock_state().serial.store(os::random() as u32 >> 1, Relaxed);
    crash_point!("create.unversioned");
    control.header().version.store(VERSION, Release);
    Ok(control)
}

fn enrol(control: &Control, file: &LockFile, options: &TransportOptions) -> Result<u32> {
    static PROCESS: LazyLock<u64> = LazyLock::new(os::random);
    let mut index = 0;
    loop {
        index = control.find_free(file.file(), &MEMBERS, index, "transports", |it| it.state.is(MemberState::Free))?;
        if file.try_stay_alive_as(index) {
            break;
        }
        index += 1;
    }
    let (record, pid) = (control.at(&MEMBERS, index), std::process::id());
    crash_point!("join.locked");
    record.pid.store(pid, Relaxed);
    // A forked child inherits the random number, and not the pid.
    record.process.store(*PROCESS ^ u64::from(pid), Relaxed);
    record.name.set(if options.id.is_empty() { "a transport with no id" } else { &options.id });
    record.state.set(MemberState::Alive);
    crash_point!("join.enrolled");
    if options.keep_files {
        control.header().keep.store(true, Relaxed);
    }
    Ok(index)
}

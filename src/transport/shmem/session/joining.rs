//! Joining a session: creating it, entering a live one, or clearing away what a crash left.

use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex};

use super::files::{self, LockFile, ShmId};
use super::lock::{self, Locked};
use super::{Control, Member, Views, leaving, spaces};
use crate::error::{Context, Result, bail};
use crate::os::fork::Lineage;
use crate::os::{self, barrier};
use crate::region::back;
use crate::transport::TransportOptions;
use crate::transport::shmem::layout::{FILE_SIZE, HEADER_SIZE, MEMBERS, MemberState, VERSION};

impl Member {
    /// The member must end with [`leaving::close`].
    pub fn join(options: &TransportOptions) -> Result<Arc<Self>> {
        static KEYS: AtomicU64 = AtomicU64::new(1);
        barrier::register()?;
        let shmid = options.shmid.map_or_else(|| ShmId::of_session(&options.session), ShmId);
        let file = loop {
            let file = LockFile::open(shmid)?;
            lock::acquire(&file, || "another process of the session".into());
            if !file.is_removed() {
                break file;
            }
        };
        let control = open_control(&file, shmid)?;
        let index = enrol(&control, &file, options)?;
        let member = Arc::new_cyclic(|weak| Self {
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
        });
        Locked::new(&member, os::lock(&member.local_lock)).bury_the_dead();
        leaving::clean_up_at_exit(&member);
        Ok(member)
    }
}

fn open_control(file: &LockFile, shmid: ShmId) -> Result<Control> {
    let path = shmid.control_path();
    let map = || Control::map(&files::private().open(&path).context(format_args!("open {}", path.display()))?);
    let mut version = [0; 4];
    let version = file.file().read_exact_at(&mut version, 0).map_or(0, |()| u32::from_ne_bytes(version));
    let is_live = file.is_anyone_else_alive();
    if version == VERSION {
        let control = map()?;
        if is_live || leaving::is_kept(&control) {
            return Ok(control);
        }
        spaces::remove_region_files(&control, shmid);
    } else if is_live {
        bail!(
            Config,
            "shmid {shmid} is in use with layout version {version}, and this libfmq has version {VERSION}; \
             use one release for the whole session, or another --session"
        );
    }
    // With the version gone first, a death from here on leaves a file that the next process starts anew.
    let created = (file.file().set_len(0))
        .and_then(|()| {
            shmid.remove_data_files();
            file.file().set_len(FILE_SIZE as u64)?;
            Ok(back(file.file(), 0, HEADER_SIZE as u64)?)
        })
        .context(format_args!("create {}", path.display()))
        .and_then(|()| map());
    let control = created.inspect_err(|_| files::remove(&path))?;
    control.header().instance.store(os::random(), Relaxed);
    control.lock_state().serial.store(os::random() as u32 >> 1, Relaxed);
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
    record.pid.store(pid, Relaxed);
    // A forked child inherits the random number, and not the pid.
    record.process.store(*PROCESS ^ u64::from(pid), Relaxed);
    record.name.set(if options.id.is_empty() { "a transport with no id" } else { &options.id });
    record.state.set(MemberState::Alive);
    if options.keep_files {
        control.header().keep.store(true, Relaxed);
    }
    Ok(index)
}

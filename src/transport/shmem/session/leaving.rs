//! Leaving a session, which waits for the member's last message.
//!
//! Messages keep no count, since that would cost an atomic operation each. Instead a closed member *lingers* while
//! any slot names it, and each release from then on looks whether it was the last.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Once, Weak};

use super::{Control, Locked, Member, files, spaces};
use crate::os::fork::PerProcess;
use crate::os::{self, barrier};
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{Holder, MEMBERS, MemberRecord, MemberState, SLOTS, SPACES, SpaceState};

/// Closed members, each with the first slot that it may still hold.
type Lingering = Vec<(Arc<Member>, u32)>;

static LINGERING: PerProcess<Mutex<Lingering>> = PerProcess::new();
/// Rises when a member closes. Unlike the member, it can still be read after a release.
static CLOSINGS: AtomicU32 = AtomicU32::new(0);
static JOINED: PerProcess<Mutex<Vec<Weak<Member>>>> = PerProcess::new();

/// Ends a member that has no channel or region left.
pub fn close(member: Arc<Member>) {
    let mut lingering = os::lock(LINGERING.get());
    member.closed.store(true, SeqCst);
    CLOSINGS.fetch_add(1, SeqCst);
    // Pairs with the light fence in `releasing`: a release is seen here, or else sees the closing.
    barrier::heavy();
    lingering.push((member, 0));
    reap(lingering);
}

/// Runs `release`, whose last access to the member must be the store that gives up its slot.
///
/// # Safety
/// The member must hold that slot. It may be gone on return.
#[inline(always)]
pub unsafe fn releasing(member: *const Member, release: impl FnOnce(&Member)) {
    let closings = CLOSINGS.load(Acquire);
    // SAFETY: the slot keeps the member alive until `release` gives it up.
    let member = unsafe { &*member };
    if member.lineage.is_inherited() {
        return;
    }
    if member.closed.load(Relaxed) {
        return release_while_closed(member, release);
    }
    release(member);
    // Pairs with the heavy fence in `close`.
    barrier::light();
    if CLOSINGS.load(Relaxed) != closings {
        reap(os::lock(LINGERING.get()));
    }
}

#[cold]
fn release_while_closed(member: *const Member, release: impl FnOnce(&Member)) {
    let lingering = os::lock(LINGERING.get());
    // SAFETY: a closed member is dropped only under this lock.
    release(unsafe { &*member });
    reap(lingering);
}

/// Runs `share`, which gives the member one more slot.
#[inline(always)]
pub fn sharing<T>(member: &Member, share: impl FnOnce() -> T) -> T {
    if !member.closed.load(Relaxed) {
        return share();
    }
    let mut lingering = os::lock(LINGERING.get());
    lingering.iter_mut().for_each(|(_, first_held)| *first_held = 0);
    share()
}

#[cold]
fn reap(mut lingering: MutexGuard<'_, Lingering>) {
    let is_done = |(member, first_held): &mut (Arc<Member>, u32)| {
        let held = [Holder::Member, Holder::Queued, Holder::Counting].map(|holder| holder(member.index));
        let find =
            |start| (start..member.control.count(&SLOTS)).find(|&at| held.contains(&member.control.slot(at).holder()));
        // A copy that was begun before the closing may have landed behind the search, so it ends with a full pass.
        find(*first_held).or_else(|| find(0)).map(|at| *first_held = at).is_none()
    };
    let done: Vec<_> = lingering.extract_if(.., is_done).collect();
    drop(lingering);
    for (member, _) in done {
        member.lock_to_end().map_or_else(|| member.desert(), |locked| locked.leave());
    }
}

impl Member {
    /// Leaves without the lock, whose holder is stopped. The others then clear up as after a death.
    fn desert(&self) {
        self.control.at(&MEMBERS, self.index).state.set(MemberState::Exiting);
        self.has_left.store(true, Relaxed);
        self.file.stop_being(self.index);
    }
}

impl Locked<'_> {
    /// The dead would keep the last to leave from removing the files. If another stays, it buries them.
    fn bury_the_dead_if_last(&self) {
        let stays = |(index, record): (u32, &MemberRecord)| {
            index != self.index && record.state.is(MemberState::Alive) && self.file.is_alive(index)
        };
        if !self.control.all(&MEMBERS).any(stays) {
            self.bury_the_dead();
        }
    }

    fn leave(&self) {
        self.bury_the_dead_if_last();
        self.disown_groups(|home| home == self.index);
        crash_point!("leave.disowned");
        self.retire_regions();
        self.control.at(&MEMBERS, self.index).state.set(MemberState::Free);
        self.has_left.store(true, Relaxed);
        crash_point!("leave.freed");
        self.file.stop_being(self.index);
        self.remove_files_if_last();
    }

    fn remove_files_if_last(&self) {
        if self.file.is_removed() || self.control.all(&MEMBERS).any(|(_, it)| it.state.is(MemberState::Alive)) {
            return;
        }
        self.control.header().keep.store(self.options.keep_files, Relaxed);
        if !is_kept(&self.control) {
            spaces::remove_region_files(&self.control, self.shmid);
            self.shmid.remove_data_files();
            crash_point!("create.half-removed");
            files::remove(&self.shmid.control_path());
        }
    }
}

/// Whether segments and regions are to stay while the session has no member.
pub fn is_kept(control: &Control) -> bool {
    control.header().keep.load(Relaxed)
        || control.all(&SPACES).any(|(_, space)| space.state.is(SpaceState::Region) && space.persistent.load(Relaxed))
}

/// A host that exits with handles open still leaves no files behind.
pub(super) fn clean_up_at_exit(member: &Arc<Member>) {
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler is a plain function, which the C library forgets if this library is unloaded.
    REGISTERED.call_once(|| unsafe {
        libc::atexit(at_exit);
    });
    let mut joined = os::lock(JOINED.get());
    joined.retain(|member| member.strong_count() > 0);
    joined.push(Arc::downgrade(member));
}

/// Other threads may still be sending, so this frees nothing. The survivors do, once the process is gone.
extern "C" fn at_exit() {
    let joined = os::lock(JOINED.get()).clone();
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        for member in joined.iter().filter_map(Weak::upgrade) {
            if let Some(locked) = member.lock_to_end().filter(|_| !member.has_left.load(Relaxed)) {
                locked.bury_the_dead_if_last();
                member.control.at(&MEMBERS, member.index).state.set(MemberState::Exiting);
                locked.remove_files_if_last();
            }
        }
    }));
}

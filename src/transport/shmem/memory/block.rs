//! Payloads in shared memory. A claim is the member, and a [`Reference`] that it holds.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::cache;
use super::pool::TRIMMED_FROM;
use crate::error::Result;
use crate::message::{Backing, Claim, Payload};
use crate::os::{barrier, futex};
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{EXTENTS, GRAIN, Holder, SPACES, Slot};
use crate::transport::shmem::record::Reference;
use crate::transport::shmem::session::{Lock, Member, leaving};

pub static SHARED: Backing = Backing {
    release,
    share: |claim| {
        // SAFETY: the claim is live.
        let (member, reference) = unsafe { open(claim) };
        member.lineage.check()?;
        Ok(Claim { token: leaving::sharing(member, || share(member, reference, || member.lock()))?.0, ..claim })
    },
    count: |claim| {
        // SAFETY: the claim is live.
        let (member, reference) = unsafe { open(claim) };
        let root = member.control.slot(reference.root());
        usize::from(!matches!(root.holder(), Holder::Free | Holder::Returned)) + root.copies.load(Acquire) as usize
    },
    shrunk: |claim, size| {
        // SAFETY: the claim is live.
        let (member, reference) = unsafe { open(claim) };
        let extent = member.control.at(&EXTENTS, reference.slot());
        if !member.lineage.is_inherited()
            && !reference.is_in_region()
            && is_sole(member, reference)
            && extent.length.load(Relaxed) >= TRIMMED_FROM
        {
            // The next collection takes the rest.
            extent.detail.store((size as u64).max(1).next_multiple_of(GRAIN), Release);
        }
    },
    queued: |claim| {
        // SAFETY: the claim is live.
        let (member, reference) = unsafe { open(claim) };
        if !member.lineage.is_inherited() {
            member.control.slot(reference.slot()).set_holder(Holder::Queued(member.index));
        }
    },
};

/// # Safety
/// The claim must be a live one of [`SHARED`]. It keeps the member alive.
#[inline(always)]
pub unsafe fn open<'a>(claim: Claim) -> (&'a Member, Reference) {
    // SAFETY: promised by the caller.
    (unsafe { &*claim.owner.cast() }, Reference(claim.token))
}

/// # Safety
/// The member must hold the reference, which passes to the payload, and the bytes must lie in its block.
#[inline(always)]
pub unsafe fn payload(member: &Member, reference: Reference, data: *mut u8, size: usize) -> Payload {
    // SAFETY: promised by the caller.
    unsafe { Payload::new(data, size, &SHARED, Claim { owner: std::ptr::from_ref(member).cast(), token: reference.0 }) }
}

/// The payload's reference, if this member holds it.
#[inline(always)]
pub fn reference_in(member: &Member, payload: &Payload) -> Option<Reference> {
    let claim = payload.claim_of(&SHARED)?;
    std::ptr::eq(claim.owner.cast(), member).then_some(Reference(claim.token))
}

/// Whether it is the root of its block, and has no copies.
#[inline(always)]
pub fn is_sole(member: &Member, reference: Reference) -> bool {
    reference.is_root() && member.control.slot(reference.root()).copies.load(Acquire) == 0
}

/// One more reference to a block, held by `member`. Some member of the session must hold `reference` meanwhile.
pub fn share<'a>(member: &Member, reference: Reference, lock: impl Lock<'a>) -> Result<Reference> {
    let slot = cache::copy_slot(member, lock, |index| {
        let slot = member.control.slot(index);
        member.control.at(&EXTENTS, index).of.store(reference.root(), Relaxed);
        counting(member, slot, Holder::Free, lock)?;
        crash_point!("copy.declared");
        member.control.slot(reference.root()).copies.fetch_add(1, AcqRel);
        crash_point!("copy.counted");
        slot.set_holder(member.as_holder());
        Ok(())
    });
    Ok(reference.in_slot(slot?))
}

/// Declares that the member is about to change a copy count, at a time when no recount runs.
#[inline(always)]
fn counting<'a>(member: &Member, slot: &Slot, before: Holder, lock: impl Lock<'a>) -> Result<()> {
    loop {
        slot.set_holder(Holder::Counting(member.index));
        // Pairs with the heavy fence in `Locked::recount_copies`.
        barrier::light();
        if !member.control.header().watched.0.recounting.load(Acquire) {
            return Ok(());
        }
        slot.set_holder(before);
        await_recount(lock)?;
    }
}

#[cold]
fn await_recount<'a>(lock: impl Lock<'a>) -> Result<()> {
    lock().map(drop)
}

unsafe fn release(claim: Claim) {
    let reference = Reference(claim.token);
    // SAFETY: the claim is live, and each branch ends with the store that gives up the slot.
    unsafe {
        leaving::releasing(claim.owner.cast(), |member| {
            if reference.is_root() && !reference.is_in_region() {
                member.control.slot(reference.slot()).set_holder(Holder::Free);
            } else {
                release_copy_or_region_block(member, reference);
            }
        });
    }
}

#[inline(never)]
fn release_copy_or_region_block(member: &Member, reference: Reference) {
    let slot = member.control.slot(reference.slot());
    if !reference.is_root() {
        // If the wait for a stopped process is given up, the slot stays this member's until its process ends.
        if counting(member, slot, member.as_holder(), || member.lock()).is_err() {
            return;
        }
        crash_point!("release.declared");
        member.control.slot(reference.root()).copies.fetch_sub(1, AcqRel);
        crash_point!("release.uncounted");
    }
    // Read before the store, after which the session may be unmapped. The sleeper looks again soon, in case it armed
    // in between, and waking an address that is gone does nothing.
    let wants_wake = &member.control.at(&SPACES, reference.space()).wants_wake.0;
    let must_wake = reference.is_in_region() && wants_wake.load(Relaxed) == 1 && wants_wake.swap(0, Relaxed) == 1;
    let wants_wake = std::ptr::from_ref(wants_wake);
    slot.set_holder(if reference.is_root() { Holder::Returned } else { Holder::Free });
    crash_point!("release.before-wake");
    if must_wake {
        futex::wake_all(wants_wake);
    }
}

//! Regions in shared memory.
//!
//! Each block that is out has a slot, which its last holder marks as returned. The owner finds those among its own
//! slots, so it never gets the acknowledgements of an earlier owner.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::Shmem;
use super::layout::{EXTENTS, GroupKind, Holder, MAX_REGION_PATH, MAX_SPACES, SPACES, Space, SpaceState};
use super::memory::lent::RegionSlots;
use super::memory::{block, cache};
use super::record::Reference;
use super::session::{Locked, Member};
use crate::error::{Context, Result, bail, error};
use crate::message::Payload;
use crate::os::{self, Deadline, futex};
use crate::region::{Block, Lender, Mapping, RegionOptions};
use crate::transport::shmem::crash::crash_point;

/// As in FairMQ, which leaves the low ids for users to choose.
const FIRST_COUNTED_ID: u16 = 1024;
const BLOCKS_AHEAD: usize = 16;
/// From this many blocks in one round, acknowledgements are streaming, and a timer is cheaper than being woken.
const STREAMING_BLOCKS: usize = 128;
const STREAMING_NAP: Duration = Duration::from_micros(50);
/// A holder that let go just as the owner went to sleep does not wake it. The owner looks again after these times.
const FIRST_LOOK: Duration = Duration::from_micros(300);
const LATER_LOOKS: Duration = Duration::from_millis(250);

pub struct SharedRegion {
    shmem: Arc<Shmem>,
    space: u32,
    mapping: Arc<Mapping>,
    slots: Arc<RegionSlots>,
    /// Counts the blocks lent. Threads may race on it, since blocks of different threads have no order.
    lent: CachePadded<AtomicU32>,
    remove_on_destruction: bool,
    woken: AtomicBool,
    last_round: AtomicUsize,
    /// The age and the slot of each returned block.
    scratch: Mutex<Vec<(u32, u32)>>,
}

impl SharedRegion {
    pub fn open(shmem: Arc<Shmem>, size: usize, options: &RegionOptions) -> Result<Self> {
        let member = &*shmem.allocator.member;
        let slots = Arc::<RegionSlots>::default();
        let locked = member.lock()?;
        locked.bury_the_dead();
        let existing = options.id.and_then(|id| locked.find_space(id, SpaceState::Region));
        let space = existing.map_or_else(|| register(&locked, size, options), Ok)?;
        let record = member.control.at(&SPACES, space);
        if record.size.load(Relaxed) != size as u64 {
            let (id, found) = (record.id.load(Relaxed), record.size.load(Relaxed));
            bail!(Config, "region {id} exists with {found} bytes, and cannot be opened with {size}");
        }
        if existing.is_some() && options.remove_on_destruction && !record.is_open_to_all.load(Relaxed) {
            let (id, owner) = (record.id.load(Relaxed), member.describe(record.owner.load(Relaxed)));
            bail!(
                State,
                "region {id} belongs to {owner}; choose another id, or set removeOnDestruction=false to share it"
            );
        }
        // While this group is at home, the record is not retired, even if another owner destroys the region.
        let anchor = locked.new_group(GroupKind::RegionBlocks, space);
        drop(locked);
        let opened = anchor.and_then(|anchor| {
            slots.add_groups([anchor]);
            if existing.is_none() {
                member.create_region_file(space)?;
                crash_point!("region.file");
            }
            let mapping = member.map(space, options.creation_flags)?;
            if existing.is_none() {
                let locked = member.lock()?;
                record.state.set(SpaceState::Region);
                locked.announce_spaces();
            }
            Ok(mapping)
        });
        let mapping = opened.inspect_err(|_| close(member, space, &slots, existing.is_none()))?;
        Ok(Self {
            space,
            mapping,
            slots,
            lent: CachePadded::default(),
            remove_on_destruction: options.remove_on_destruction,
            woken: AtomicBool::new(false),
            last_round: AtomicUsize::new(0),
            scratch: Mutex::default(),
            shmem,
        })
    }

    #[inline(always)]
    fn member(&self) -> &Member {
        &self.shmem.allocator.member
    }

    fn record(&self) -> &Space {
        self.member().control.at(&SPACES, self.space)
    }
}

fn register(locked: &Locked<'_>, size: usize, options: &RegionOptions) -> Result<u32> {
    let is_free =
        |&id: &u16| [SpaceState::Region, SpaceState::Creating].iter().all(|&it| locked.find_space(id, it).is_none());
    let id = match options.id {
        Some(id) => {
            Some(id).filter(is_free).ok_or_else(|| error!(State, "region {id} is being created by another process"))?
        }
        None => unused_id(locked),
    };
    // Peers may run in another folder. The path is a prefix, which need not end with a whole name.
    let path = match options.path.as_str() {
        path if path.is_empty() || path.starts_with('/') => path.to_owned(),
        path => format!("{}/{path}", std::env::current_dir().context("find the current folder")?.display()),
    };
    if path.len() > MAX_REGION_PATH {
        bail!(Limit, "the region path {path:?} is over {MAX_REGION_PATH} bytes");
    }
    let (space, record) = locked.new_space(id, size as u64)?;
    record.path.set(&path);
    record.user_flags.store(options.user_flags, Relaxed);
    record.persistent.store(!options.remove_on_destruction, Relaxed);
    record.is_open_to_all.store(!options.remove_on_destruction || locked.options.keep_files, Relaxed);
    record.state.set(SpaceState::Creating);
    Ok(space)
}

fn unused_id(locked: &Locked<'_>) -> u16 {
    let mut is_used = [false; MAX_SPACES as usize];
    for (_, space) in locked.control.all(&SPACES).filter(|(_, space)| !space.state.is(SpaceState::Free)) {
        let number = space.id.load(Relaxed).wrapping_sub(FIRST_COUNTED_ID.into());
        is_used.get_mut(number as usize).into_iter().for_each(|used| *used = true);
    }
    FIRST_COUNTED_ID + is_used.iter().take_while(|&&used| used).count() as u16
}

fn close(member: &Member, space: u32, slots: &RegionSlots, destroy: bool) {
    let groups = slots.take_groups();
    member.tidy(move |locked| {
        groups.into_iter().for_each(|group| locked.abandon_group(group));
        if destroy {
            locked.destroy_region(space);
        }
        locked.retire_regions();
    });
    member.views.forget_retired(&member.control);
}

impl Lender for SharedRegion {
    fn id(&self) -> u16 {
        self.record().id.load(Relaxed) as u16
    }

    fn mapping(&self) -> &Arc<Mapping> {
        &self.mapping
    }

    fn lend(&self, address: usize, size: usize, hint: usize, into: &mut Payload) -> Result<()> {
        let member = self.member();
        let slot = cache::region_slot(member, self.space, &self.slots)?;
        let (extent, order) = (member.control.at(&EXTENTS, slot), self.lent.load(Relaxed));
        self.lent.store(order.wrapping_add(1), Relaxed);
        extent.offset.store(address as u64, Relaxed);
        extent.length.store(size as u64, Relaxed);
        extent.detail.store(hint as u64, Relaxed);
        extent.of.store(order, Relaxed);
        // Blocks mostly follow one another, and a receiver was the last to read the header that goes there.
        os::prefetch_for_write(address.wrapping_add(size.wrapping_mul(BLOCKS_AHEAD)) as *const u8);
        let reference = Reference::root_of(slot, self.space, true);
        // SAFETY: the member holds the slot, which keeps the region's mapping.
        into.put(unsafe { block::payload(member, reference, address as *mut u8, size) });
        Ok(())
    }

    /// Blocks that were let go in the order of their lending are acknowledged in that order.
    fn collect(&self, returned: &mut Vec<Block>) -> usize {
        let control = &self.member().control;
        let mut found = os::lock(&self.scratch);
        let horizon = self.lent.load(Relaxed).wrapping_add(1 << 30);
        let age = |slot: u32| horizon.wrapping_sub(control.at(&EXTENTS, slot).of.load(Relaxed));
        let is_returned = |slot: u32| control.slot(slot).is_wholly(Holder::Returned);
        // A first pass may miss an older block that returns behind it, and the second finds those.
        let (mut out, mut youngest) = (0, None);
        self.slots.for_each(|slot| {
            out += usize::from(control.slot(slot).holder() != Holder::Free);
            if is_returned(slot) {
                youngest = Some(age(slot).min(youngest.unwrap_or(u32::MAX)));
            }
        });
        if let Some(youngest) = youngest {
            self.slots.for_each(|slot| {
                if is_returned(slot) && age(slot) >= youngest {
                    found.push((age(slot), slot));
                }
            });
        }
        found.sort_by_key(|&(age, _)| std::cmp::Reverse(age));
        self.last_round.store(found.len(), Relaxed);
        let still_out = usize::saturating_sub(out, found.len());
        returned.extend(found.drain(..).map(|(_, slot)| {
            let extent = control.at(&EXTENTS, slot);
            let [address, size, hint] =
                [&extent.offset, &extent.length, &extent.detail].map(|it| it.load(Relaxed) as usize);
            control.slot(slot).set_holder(Holder::Free);
            crash_point!("acknowledge.collected");
            Block { address, size, hint }
        }));
        still_out
    }

    fn wait(&self, deadline: Deadline) {
        let (control, wants_wake) = (&self.member().control, &self.record().wants_wake.0);
        self.slots.forget_empty_pages(control);
        if self.last_round.load(Relaxed) >= STREAMING_BLOCKS {
            return std::thread::sleep(STREAMING_NAP);
        }
        let look_again = if wants_wake.swap(1, SeqCst) == 0 { FIRST_LOOK } else { LATER_LOOKS };
        let mut has_news = self.woken.swap(false, SeqCst);
        self.slots.for_each(|slot| has_news |= control.slot(slot).is_wholly(Holder::Returned));
        if !has_news {
            futex::wait(wants_wake, 1, deadline.min(Deadline::after(look_again)));
        }
    }

    fn wake(&self) {
        self.woken.store(true, SeqCst);
        self.record().wants_wake.0.store(0, SeqCst);
        futex::wake_all(&self.record().wants_wake.0);
    }
}

impl Drop for SharedRegion {
    fn drop(&mut self) {
        close(self.member(), self.space, &self.slots, self.remove_on_destruction);
    }
}

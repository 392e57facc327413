//! The mapped control file, as typed tables.

use std::fs::File;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::error::{Context, Result, bail};
use crate::region::{Mapping, back};
use crate::transport::shmem::layout::*;

/// Records get their pages so many bytes at a time.
const GROWTH_BYTES: usize = 16 << 10;

pub struct Control(Mapping);

impl Control {
    /// The header must have its pages.
    pub fn map(file: &File) -> Result<Self> {
        Mapping::new(Some(file), FILE_SIZE, 0).map(Self)
    }

    #[inline(always)]
    pub fn header(&self) -> &Header {
        // SAFETY: the header is at the start, and any bytes are a valid value of it.
        unsafe { &*self.0.base().cast() }
    }

    #[inline(always)]
    pub fn lock_state(&self) -> &LockState {
        &self.header().locked.0
    }

    #[inline(always)]
    pub fn start_of<T>(&self, table: &Table<T>) -> *const T {
        self.0.base().wrapping_add(table.offset).cast()
    }

    #[inline(always)]
    pub fn at<T>(&self, table: &Table<T>, index: u32) -> &T {
        // SAFETY: capacities are powers of two, so the record is inside its table. Any bytes are a valid record.
        unsafe { &*self.start_of(table).add((index & (table.capacity - 1)) as usize) }
    }

    #[inline(always)]
    pub fn slot(&self, index: u32) -> &Slot {
        self.at(&SLOTS, index)
    }

    /// How many records were ever used.
    pub fn count<T>(&self, table: &Table<T>) -> u32 {
        self.header().counts.0[table.count].load(Acquire).min(table.capacity / table.per_count) * table.per_count
    }

    pub fn all<'a, T: 'a>(&'a self, table: &Table<T>) -> impl Iterator<Item = (u32, &'a T)> + use<'a, T> {
        // SAFETY: as in `at`.
        let records = unsafe { std::slice::from_raw_parts(self.start_of(table), self.count(table) as usize) };
        (0..).zip(records)
    }

    /// The slots of the groups of one kind.
    pub fn slots_of(&self, kind: GroupKind) -> impl Iterator<Item = (u32, &Slot)> {
        let groups = self.all(&GROUPS).filter(move |(_, group)| group.kind.is(kind));
        groups.flat_map(|(group, _)| slots_in(group)).map(|index| (index, self.slot(index)))
    }

    /// Under the lock: the first free record from `start` on, which may be a new one.
    pub fn find_free<T>(
        &self,
        file: &File,
        table: &Table<T>,
        start: u32,
        what: &str,
        is_free: impl Fn(&T) -> bool,
    ) -> Result<u32> {
        let count = self.count(table);
        if let Some(index) = (start..count).find(|&index| is_free(self.at(table, index))) {
            return Ok(index);
        }
        if count == table.capacity {
            bail!(Limit, "the session has reached its limit of {} {what}", table.capacity);
        }
        for (offset, unit) in arrays_counted_by(table.count) {
            let (start, end) = (count as usize * unit, (count as usize + 1) * unit);
            let (start, end) = (start.next_multiple_of(GROWTH_BYTES), end.next_multiple_of(GROWTH_BYTES));
            back(file, (offset + start) as u64, (end - start) as u64)
                .context(format_args!("find room for more {what} in {}", super::FOLDER))?;
        }
        self.header().counts.0[table.count].store(count + 1, Release);
        Ok(count)
    }

    /// How the log names a member.
    pub fn describe(&self, member: u32) -> String {
        if member == super::VISITOR {
            return "a monitor".into();
        }
        let record = self.at(&MEMBERS, member);
        format!("{} (pid {})", record.name.plain(), record.pid.load(Relaxed))
    }

    /// Under the lock: a number that no other record has, and is not 0.
    pub fn next_serial(&self) -> u32 {
        let serial = self.lock_state().serial.load(Relaxed).wrapping_add(1).max(1);
        self.lock_state().serial.store(serial, Relaxed);
        serial
    }
}

pub fn slots_in(group: u32) -> std::ops::Range<u32> {
    group * GROUP_SLOTS..(group + 1) * GROUP_SLOTS
}

/// The offset, and the bytes for each count, of the tables that grow together.
fn arrays_counted_by(count: usize) -> impl Iterator<Item = (usize, usize)> {
    const fn shape<T>(table: &Table<T>) -> (usize, (usize, usize)) {
        (table.count, (table.offset, size_of::<T>() * table.per_count as usize))
    }
    let shapes = [
        shape(&MEMBERS),
        shape(&SPACES),
        shape(&PORTS),
        shape(&LINKS),
        shape(&LINK_BODIES),
        shape(&GROUPS),
        shape(&SLOTS),
        shape(&EXTENTS),
        shape(&GAPS),
        shape(&CHUNK_OWNERS),
        shape(&CHUNKS),
    ];
    shapes.into_iter().filter(move |&(counted_by, _)| counted_by == count).map(|(_, shape)| shape)
}

//! The control file of a session, as a specification. Any change here needs a new [`VERSION`].
//!
//! A field is the *truth* unless it is marked *derived*. The truth changes by single stores, in an order that leaves
//! it valid after each, so a process may die anywhere. What is derived is rebuilt from it. All zeroes is a valid,
//! unused record. A field changes only under the session lock, unless it names its writer.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64};

use super::ring::Lane;
use super::signal::Signal;

pub const VERSION: u32 = 2;
pub const MAGIC: u32 = u32::from_ne_bytes(*b"fmq\0");

/// Transports in one session.
pub const MAX_MEMBERS: u32 = 4096;
/// Segments and regions in one session.
pub const MAX_SPACES: u32 = 1 << 12;
/// Channels in one session.
pub const MAX_PORTS: u32 = 1 << 16;
/// Connected pairs of channels in one session.
pub const MAX_LINKS: u32 = 1 << 16;
/// Messages that exist at once in one session, not counting tiny ones in queues.
pub const MAX_SLOTS: u32 = 1 << 24;
/// Slots are handed to threads a cache line at a time.
pub const GROUP_SLOTS: u32 = 8;
pub const MAX_CHUNKS: u32 = 1 << 17;
pub const CHUNK_WORDS: u32 = 1024;
/// Blocks start and end on cache lines.
pub const GRAIN: u64 = 64;
pub const BINS: usize = 168;

/// Keeps a value apart from its neighbours, even for a prefetcher that fetches cache lines in pairs.
#[repr(C, align(128))]
#[derive(Default)]
pub struct Apart<T>(pub T);

#[repr(C)]
pub struct Header {
    /// Written last on creation. It is the first word in every version, and the magic the second.
    pub version: AtomicU32,
    pub magic: AtomicU32,
    /// The files are to outlive the last member.
    pub keep: AtomicBool,
    /// Tells this session from another of the same shmid, earlier or on another host.
    pub instance: AtomicU64,
    /// The `--session` of its creator, for reports.
    pub name: Text<104>,
    pub watched: Apart<Watched>,
    pub locked: Apart<LockState>,
    pub counts: Apart<[AtomicU32; 6]>,
}

/// Read for each message, and so written rarely.
#[repr(C)]
pub struct Watched {
    /// Rises before blocks are taken back from the threads' caches.
    pub epoch: AtomicU32,
    /// Copy counts are being rebuilt, and must not change.
    pub recounting: AtomicBool,
}

#[repr(C)]
pub struct LockState {
    /// If the next holder of the lock finds this set, the last one died in mid-change.
    pub is_held: AtomicBool,
    /// A copy count may be too high.
    pub needs_recount: AtomicBool,
    /// Some region is destroyed, and waits for its last block.
    pub has_destroyed_region: AtomicBool,
    /// The last serial number. They start at random, so that the file names of two instances differ.
    pub serial: AtomicU32,
    /// A futex word that rises when a segment or a region comes or goes.
    pub space_changes: AtomicU32,
    /// When some member last looked for deaths, in monotonic nanoseconds. Written by any member.
    pub probed_at: AtomicU64,
    /// Derived: no group or chunk below these is free.
    pub first_free_group: AtomicU32,
    pub first_free_chunk: AtomicU32,
    /// Derived: the groups that were in use after the last collection.
    pub groups_after_collection: AtomicU32,
}

/// An enum in shared memory.
#[repr(transparent)]
pub struct State<T>(AtomicU8, PhantomData<T>);

impl<T: Copy + Into<u8>> State<T> {
    #[inline(always)]
    pub fn is(&self, state: T) -> bool {
        self.0.load(Acquire) == state.into()
    }

    pub fn set(&self, state: T) {
        self.0.store(state.into(), Release);
    }
}

macro_rules! states {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$variant_doc])* $variant),+ }

        impl From<$name> for u8 {
            #[inline(always)]
            fn from(state: $name) -> u8 {
                state as u8
            }
        }
    )+};
}

states! {
    MemberState {
        Free,
        Alive,
        /// Alive, and about to go without tidying up. Set by the member itself, even without the lock.
        Exiting,
        /// Declared dead, and not yet cleared up after.
        Dead,
    }
    SpaceState {
        Free,
        Segment,
        /// A region whose file is being made.
        Creating,
        Region,
        /// A region whose blocks may still be read.
        Destroyed,
    }
    PortState { Free, Open, Closed }
    LinkState {
        Free,
        /// Only the connecting end is there, and may already queue messages.
        Pending,
        Live,
        /// An end has left, or has detached the address. The link takes no new messages.
        Broken,
    }
    /// What the slots of a group refer to.
    GroupKind { Free, SegmentBlocks, RegionBlocks, Copies }
}

/// Text in shared memory, cut to fit and padded with zeroes.
#[repr(transparent)]
pub struct Text<const N: usize>([AtomicU8; N]);

impl<const N: usize> Text<N> {
    pub fn set(&self, text: &str) {
        let bytes = text.bytes().chain(std::iter::repeat(0));
        self.0.iter().zip(bytes).for_each(|(cell, byte)| cell.store(byte, Relaxed));
    }

    pub fn get(&self) -> String {
        let bytes: Vec<u8> = self.0.iter().map(|cell| cell.load(Relaxed)).take_while(|&byte| byte != 0).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// For logs and reports.
    pub fn plain(&self) -> String {
        crate::text::plain(&self.get())
    }
}

/// One transport. It is alive while it locks its own byte of the control file.
#[repr(C)]
pub struct MemberRecord {
    pub state: State<MemberState>,
    /// For the log only.
    pub pid: AtomicU32,
    /// The same random number for all members of one process.
    pub process: AtomicU64,
    pub name: Text<112>,
}

pub const MAX_REGION_PATH: usize = 352;

/// A segment or a region: a file that messages point into.
#[repr(C)]
pub struct Space {
    /// 0 while the record is free.
    pub serial: AtomicU32,
    pub state: State<SpaceState>,
    /// A region that outlives its owner.
    pub persistent: AtomicBool,
    /// A region that was made for others to open, as by a keeper.
    pub is_open_to_all: AtomicBool,
    pub id: AtomicU32,
    /// The member that created the region.
    pub owner: AtomicU32,
    pub size: AtomicU64,
    pub user_flags: AtomicI64,
    pub path: Text<MAX_REGION_PATH>,
    /// A futex word: 1 while a thread that acknowledges this region's blocks wants waking. Written by any member.
    pub wants_wake: Apart<AtomicU32>,
    pub arena: Apart<Arena>,
}

/// The free memory of a segment.
#[repr(C)]
pub struct Arena {
    /// The file has pages up to here. Raised by any member.
    pub backed: AtomicU64,
    /// Derived: all from here on is free.
    pub top: AtomicU64,
    /// Derived: the bytes handed out since the last collection.
    pub carved: AtomicU64,
    /// What a starving allocation needs, and until when, in monotonic nanoseconds. Written by any member.
    pub plea_size: AtomicU64,
    pub plea_until: AtomicU64,
    /// Derived: lists of the [`Gap`]s below `top`, by size. Each is an index plus 1, or 0.
    pub bins: [AtomicU32; BINS],
}

/// Derived. A gap ends where a block starts, and has the index of the slot that this block had at the last collection.
#[repr(C)]
pub struct Gap {
    pub offset: AtomicU64,
    pub length: AtomicU64,
    pub next: AtomicU32,
}

#[repr(C)]
pub struct Group {
    pub kind: State<GroupKind>,
    /// The member, plus 1, whose thread may claim the free slots. 0 once that thread has gone.
    pub home: AtomicU32,
    /// The region of `RegionBlocks`.
    pub space: AtomicU32,
}

/// One reference to a block. The first reference is the block's *root*; `Copy()` adds others.
#[repr(C)]
pub struct Slot {
    /// A `Holder`. Written by the current holder, or by the group's home while it is free.
    pub holder: AtomicU32,
    /// Derived, in a root: the other references. Changed atomically by their holders.
    pub copies: AtomicU32,
}

/// What a slot refers to, kept apart from the words that change for each message.
#[repr(C)]
pub struct Extent {
    pub offset: AtomicU64,
    /// 0 if a slot of `SegmentBlocks` has no memory.
    pub length: AtomicU64,
    /// `SegmentBlocks`: the length that a shrunk block still needs, or 0. `RegionBlocks`: the user's hint.
    /// Written by the holder.
    pub detail: AtomicU64,
    /// `SegmentBlocks`: the space. `RegionBlocks`: the order of lending. `Copies`: the root slot.
    pub of: AtomicU32,
}

impl Extent {
    /// The length of a segment's block, less what a shrink has cut off.
    pub fn needed(&self) -> u64 {
        let length = self.length.load(Relaxed);
        Some(self.detail.load(Acquire)).filter(|&shrunk| shrunk != 0).unwrap_or(length).min(length)
    }
}

/// One channel.
#[repr(C)]
pub struct Port {
    /// Rises when one of its links changes. Its bell rings then, too.
    pub changes: AtomicU32,
    pub state: State<PortState>,
    pub socket_type: AtomicU8,
    pub serial: AtomicU32,
    pub member: AtomicU32,
    pub receive_queue: AtomicU32,
    /// Its device was reset, so it adopts nothing that was left before it opened.
    pub follows_reset: AtomicBool,
    /// It commits a message only once that is safe elsewhere, so its senders stay until then.
    pub holds: AtomicBool,
    /// Each of its messages begins with a stamp.
    pub is_sequenced: AtomicBool,
    pub has_one_peer: AtomicBool,
    pub input: Signal<AtomicU64>,
    pub room: Signal<AtomicU64>,
    pub label: Text<80>,
    /// Its messages that a peer will not get. Raised by its owner too.
    pub dropped: AtomicU64,
    pub identity: Apart<Text<255>>,
}

/// Two ports. Side 0 connected and side 1 was bound; each writes the lane of its own number.
#[repr(C)]
pub struct Link {
    pub state: State<LinkState>,
    /// The side has seen that the link is broken, and writes no more.
    pub sealed: [AtomicBool; 2],
    /// Another receiver may take over what is unread.
    pub adoptable: AtomicBool,
    /// Another receiver has.
    pub adopted: AtomicBool,
    /// A member died on it, so it may hold slots that are in no message.
    pub suspect: AtomicBool,
    pub has_lane: [AtomicBool; 2],
    /// The port of each side plus 1, or 0 if nobody is there.
    pub ports: [AtomicU32; 2],
    pub serial: AtomicU32,
    /// The last serial number that was given out before it broke.
    pub broken_after: AtomicU32,
}

#[repr(C)]
pub struct LinkBody {
    pub lanes: [Lane<AtomicU64>; 2],
    pub sides: [LinkSide; 2],
}

/// It outlasts the side's port.
#[repr(C)]
pub struct LinkSide {
    /// When this side's lane first had a reader that holds, in nanoseconds since 1970, or 0.
    pub held_since: AtomicU64,
    /// A holder's recent count of the messages read, which does not wrap.
    pub released: AtomicU64,
    /// After a reset of the session: how many messages this side had written, all of which its reader is to drop.
    pub stale: AtomicU32,
    /// Which of the port's binds and connects the link came by.
    pub endpoint: AtomicU32,
    /// The messages that this side's lane may hold.
    pub capacity: AtomicU32,
    pub has_stale: AtomicBool,
    pub socket_type: AtomicU8,
    pub label: Text<80>,
    pub identity: Text<255>,
}

/// The link, plus 1, that a chunk belongs to, or 0.
pub type ChunkOwner = AtomicU32;
pub type Chunk = [AtomicU64; CHUNK_WORDS as usize];

/// Where an array of records lies in the file. Only the records that were ever used have pages.
pub struct Table<T> {
    pub offset: usize,
    pub capacity: u32,
    /// The entry of `Header::counts` that says how many were ever used, in units of `per_count` records.
    pub count: usize,
    pub per_count: u32,
    record: PhantomData<T>,
}

impl<T> Table<T> {
    const fn at(offset: usize, capacity: u32, count: usize, per_count: u32) -> Self {
        Self { offset, capacity, count, per_count, record: PhantomData }
    }

    const fn end(&self) -> usize {
        self.offset + self.capacity as usize * size_of::<T>()
    }
}

pub const HEADER_SIZE: usize = 4096;
pub const MEMBERS: Table<MemberRecord> = Table::at(HEADER_SIZE, MAX_MEMBERS, 0, 1);
pub const SPACES: Table<Space> = Table::at(MEMBERS.end(), MAX_SPACES, 1, 1);
pub const PORTS: Table<Port> = Table::at(SPACES.end(), MAX_PORTS, 2, 1);
pub const LINKS: Table<Link> = Table::at(PORTS.end(), MAX_LINKS, 3, 1);
pub const LINK_BODIES: Table<LinkBody> = Table::at(LINKS.end(), MAX_LINKS, 3, 1);
pub const GROUPS: Table<Group> = Table::at(LINK_BODIES.end(), MAX_SLOTS / GROUP_SLOTS, 4, 1);
pub const SLOTS: Table<Slot> = Table::at(GROUPS.end(), MAX_SLOTS, 4, GROUP_SLOTS);
pub const EXTENTS: Table<Extent> = Table::at(SLOTS.end(), MAX_SLOTS, 4, GROUP_SLOTS);
pub const GAPS: Table<Gap> = Table::at(EXTENTS.end(), MAX_SLOTS, 4, GROUP_SLOTS);
pub const CHUNK_OWNERS: Table<ChunkOwner> = Table::at(GAPS.end(), MAX_CHUNKS, 5, 1);
pub const CHUNKS: Table<Chunk> = Table::at(CHUNK_OWNERS.end(), MAX_CHUNKS, 5, 1);
pub const FILE_SIZE: usize = CHUNKS.end();

const _: () = {
    assert!(std::mem::offset_of!(Header, version) == 0 && size_of::<Header>() == 512);
    assert!(size_of::<MemberRecord>() == 128 && size_of::<Space>() == 1280);
    assert!(size_of::<Port>() == 384 && size_of::<Link>() == 24 && size_of::<LinkBody>() == 1280);
    assert!(size_of::<Group>() == 12 && size_of::<Extent>() == 32 && size_of::<Gap>() == 24);
    assert!(size_of::<Slot>() * GROUP_SLOTS as usize == 64);
    assert!(SLOTS.offset.is_multiple_of(4096) && CHUNKS.offset.is_multiple_of(4096));
};

/// Who holds a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    Free,
    /// A region block that was let go, and awaits its acknowledgement.
    Returned,
    Member(u32),
    /// In a member's zeromq send queue.
    Queued(u32),
    /// A copy whose member is changing the root's count. Whether it has done so is not known.
    Counting(u32),
    Link(u32),
}

impl Slot {
    #[inline(always)]
    pub fn holder(&self) -> Holder {
        // Pairs with `set_holder`: all that the last holder did to the block is done.
        let word = self.holder.load(Acquire);
        match (word & 7, word >> 3) {
            (0, _) => Holder::Free,
            (1, _) => Holder::Returned,
            (2, member) => Holder::Member(member),
            (3, member) => Holder::Queued(member),
            (4, member) => Holder::Counting(member),
            (_, link) => Holder::Link(link),
        }
    }

    #[inline(always)]
    pub fn set_holder(&self, holder: Holder) {
        let word = match holder {
            Holder::Free => 0,
            Holder::Returned => 1,
            Holder::Member(member) => member << 3 | 2,
            Holder::Queued(member) => member << 3 | 3,
            Holder::Counting(member) => member << 3 | 4,
            Holder::Link(link) => link << 3 | 5,
        };
        // Pairs with `holder`.
        self.holder.store(word, Release);
    }

    /// Whether the holder is `released` and no copy is left. In this order: once the root is let go, only a live copy
    /// can make another.
    #[inline(always)]
    pub fn is_wholly(&self, released: Holder) -> bool {
        self.holder() == released && self.copies.load(Acquire) == 0
    }

    pub fn is_unreferenced(&self) -> bool {
        self.is_wholly(Holder::Free) || self.is_wholly(Holder::Returned)
    }
}

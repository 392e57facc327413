//! Who holds the memory of a segment.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use crate::transport::shmem::layout::{
    EXTENTS, Extent, GROUPS, GroupKind, Holder, LINK_BODIES, LINKS, MEMBERS, PORTS, SLOTS,
};
use crate::transport::shmem::session::Locked;

/// Bytes for each holder. A shared block counts once for each holder that has it.
pub struct Census(BTreeMap<Holder, u64>);

impl Locked<'_> {
    /// The bytes of a segment that messages refer to.
    pub fn used_bytes(&self, space: u32) -> u64 {
        let live = self.control.slots_of(GroupKind::SegmentBlocks).filter(|(_, slot)| !slot.is_wholly(Holder::Free));
        let extents = live.map(|(index, _)| self.control.at(&EXTENTS, index));
        extents.filter(|extent| extent.of.load(Relaxed) == space).map(Extent::needed).sum()
    }

    pub fn census(&self, space: u32) -> Census {
        let control = &self.control;
        let roots = control.slots_of(GroupKind::SegmentBlocks).map(|(index, slot)| (slot.holder(), index));
        let copies = control.slots_of(GroupKind::Copies);
        let copies = copies.map(|(index, slot)| (slot.holder(), control.at(&EXTENTS, index).of.load(Relaxed)));
        let mut held: Vec<_> = roots.chain(copies).filter(|&(holder, _)| holder != Holder::Free).collect();
        held.sort_unstable();
        held.dedup();
        let mut bytes = BTreeMap::new();
        for (holder, root) in held {
            let extent = control.at(&EXTENTS, root);
            if control.at(&GROUPS, root / SLOTS.per_count).kind.is(GroupKind::SegmentBlocks)
                && extent.of.load(Relaxed) == space
            {
                *bytes.entry(holder).or_default() += extent.needed();
            }
        }
        Census(bytes)
    }
}

impl Census {
    fn sum(&self, counts: impl Fn(Holder) -> bool) -> u64 {
        self.0.iter().filter(|&(&holder, _)| counts(holder)).map(|(_, bytes)| bytes).sum()
    }

    pub fn total(&self) -> u64 {
        self.sum(|_| true)
    }

    pub fn queued(&self) -> u64 {
        self.sum(|holder| matches!(holder, Holder::Link(_) | Holder::Queued(_)))
    }

    /// In messages that only the code of this process can release.
    pub fn held_by_this_process(&self, locked: &Locked<'_>) -> u64 {
        let process = |member| locked.control.at(&MEMBERS, member).process.load(Relaxed);
        self.sum(|holder| matches!(holder, Holder::Member(member) if process(member) == process(locked.index)))
    }

    /// In queues that only this member drains, from other members.
    pub fn queued_for(&self, locked: &Locked<'_>) -> u64 {
        self.sum(|holder| directions(locked, holder) == (true, false))
    }

    /// In queues from this member.
    pub fn queued_by(&self, locked: &Locked<'_>) -> u64 {
        self.sum(|holder| holder == Holder::Queued(locked.index) || directions(locked, holder).1)
    }

    /// By name, the largest first.
    pub fn holders(&self, locked: &Locked<'_>) -> Vec<(String, u64)> {
        let mut holders: Vec<_> = self.0.iter().collect();
        holders.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        let name = |holder| match holder {
            Holder::Link(link) => {
                let [connecting, bound] =
                    locked.control.at(&LINK_BODIES, link).sides.each_ref().map(|side| side.label.plain());
                format!(
                    "the queue between {connecting} and {}",
                    if bound.is_empty() { "its absent peer" } else { &bound }
                )
            }
            Holder::Queued(member) => format!("the zeromq queues of {}", locked.describe(member)),
            Holder::Member(member) | Holder::Counting(member) => locked.describe(member),
            Holder::Free | Holder::Returned => "nobody".into(),
        };
        holders.into_iter().map(|(&holder, &bytes)| (name(holder), bytes)).collect()
    }

    /// The largest holders, for the log.
    pub fn describe(&self, locked: &Locked<'_>) -> String {
        let named: Vec<_> =
            self.holders(locked).iter().take(4).map(|(name, bytes)| format!("{bytes} bytes by {name}")).collect();
        if named.is_empty() { "nobody".into() } else { named.join(", ") }
    }
}

/// Whether the holder is a link with unread messages for this member, and whether with some from it.
fn directions(locked: &Locked<'_>, holder: Holder) -> (bool, bool) {
    let Holder::Link(index) = holder else { return (false, false) };
    let (link, body) = (locked.control.at(&LINKS, index), locked.control.at(&LINK_BODIES, index));
    let is_mine =
        |side| link.port(side).is_some_and(|port| locked.control.at(&PORTS, port).member.load(Relaxed) == locked.index);
    let has_unread = |side: usize| link.has_lane[side].load(Relaxed) && body.lanes[side].unread() > 0;
    ((0..2).any(|side| has_unread(side) && is_mine(1 - side)), (0..2).any(|side| has_unread(side) && is_mine(side)))
}

//! Seeded properties of the allocator, on a real session with two members.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};

use super::class::{class_of, limit_of};
use crate::error::ErrorKind;
use crate::message::{MAX_SIZE, Payload};
use crate::os::{self, Deadline};
use crate::transport::shmem::Membership;
use crate::transport::shmem::session::Member;
use crate::transport::{Transport, TransportKind, TransportOptions, WhenFull};

const SEGMENT: usize = 1 << 20;

#[derive(Clone, Debug)]
enum Step {
    Allocate {
        member: usize,
        size: usize,
        alignment: usize,
    },
    Release(prop::sample::Index),
    Share(prop::sample::Index),
    Shrink(prop::sample::Index, prop::sample::Index),
    Pass(prop::sample::Index, usize),
    /// On a thread that then ends, and leaves its slots to others.
    AllocateElsewhere {
        member: usize,
        size: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let size = prop_oneof![1..200usize, 200..8192usize, 8192..SEGMENT / 3, Just(4096)];
    let alignment = prop_oneof![6 => Just(0), 1 => (0..17u32).prop_map(|log| 1 << log)];
    prop_oneof![
        5 => (0..2usize, size, alignment).prop_map(|(member, size, alignment)| Step::Allocate { member, size, alignment }),
        2 => (0..2usize, 1..SEGMENT / 8).prop_map(|(member, size)| Step::AllocateElsewhere { member, size }),
        6 => any::<prop::sample::Index>().prop_map(Step::Release),
        1 => any::<prop::sample::Index>().prop_map(Step::Share),
        1 => any::<(prop::sample::Index, prop::sample::Index)>().prop_map(|(which, size)| Step::Shrink(which, size)),
        1 => (any::<prop::sample::Index>(), 0..2usize).prop_map(|(which, member)| Step::Pass(which, member)),
    ]
}

/// Each byte of a block is its mark, which tells the blocks apart.
struct Held {
    payload: Payload,
    block: usize,
}

impl Held {
    fn is_intact(&self) -> bool {
        self.payload.bytes() == vec![self.block as u8; self.payload.size()]
    }
}

fn members(segment: usize) -> [std::sync::Arc<Transport>; 2] {
    members_in([0, 0], segment)
}

fn members_in(segment_ids: [u16; 2], segment: usize) -> [std::sync::Arc<Transport>; 2] {
    let options = TransportOptions {
        shmid: Some(os::random()),
        segment_size: Some(segment as u64),
        when_full: WhenFull::FailAfter(Duration::ZERO),
        ..TransportOptions::default()
    };
    segment_ids.map(|segment_id| {
        Transport::new(TransportKind::Shmem, &TransportOptions { segment_id, ..options.clone() }).unwrap()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_class_holds_its_sizes_and_wastes_little(size in prop_oneof![1..5000usize, 1..=MAX_SIZE]) {
        let (class, size) = (class_of(size), size as u64);
        prop_assert!((size..size + (size / 16).max(64)).contains(&limit_of(class)));
        prop_assert_eq!(class_of(limit_of(class) as usize), class);
        prop_assert_eq!(class_of(limit_of(class) as usize + 1), class + 1);
    }

    #[test]
    fn blocks_never_overlap_and_all_memory_comes_back(steps in prop::collection::vec(step(), 1..600), other_segment in 0..2u16) {
        let members = members_in([0, other_segment], SEGMENT);
        let mut held: Vec<Held> = Vec::new();
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Allocate { member, size, alignment } => match members[member].allocate(size, alignment, Deadline::Never) {
                    Ok(mut payload) => {
                        prop_assert!(payload.data().addr().is_multiple_of(alignment.max(64)));
                        payload.fill(&vec![number as u8; size]);
                        held.push(Held { payload, block: number });
                    }
                    Err(error) => {
                        prop_assert_eq!(error.kind(), ErrorKind::NoMemory);
                        prop_assert!(!held.is_empty());
                    }
                },
                Step::AllocateElsewhere { member, size } => {
                    let allocate = || members[member].copy_of(&vec![number as u8; size], 0, Deadline::Never);
                    let made = std::thread::scope(|scope| scope.spawn(allocate).join().unwrap());
                    held.extend(made.ok().map(|payload| Held { payload, block: number }));
                }
                _ if held.is_empty() => {}
                Step::Release(which) => prop_assert!(held.swap_remove(which.index(held.len())).is_intact()),
                Step::Share(which) => {
                    let source = which.get(&held);
                    held.push(Held { payload: source.payload.share().unwrap(), block: source.block });
                }
                Step::Shrink(which, size) => {
                    let payload = &mut which.get_mut(&mut held).payload;
                    payload.shrink(size.index(payload.size() + 1)).unwrap();
                }
                Step::Pass(which, member) => members[member].import(&mut which.get_mut(&mut held).payload, Deadline::Never).unwrap(),
            }
        }
        for one in &held {
            prop_assert!(one.is_intact());
            prop_assert_eq!(one.payload.reference_count(), held.iter().filter(|other| other.block == one.block).count());
        }
        held.clear();
        for member in &members {
            prop_assert!(member.allocate(SEGMENT, 0, Deadline::Never).is_ok());
        }
    }

    #[test]
    fn blocks_of_one_size_fill_the_segment_whoever_asks(grains in 1..3000usize, turns in any::<u64>()) {
        let members = members(SEGMENT / 4);
        let take = |number: u32| members[(turns.rotate_right(number) & 1) as usize].allocate(grains * 64, 0, Deadline::Never).ok();
        prop_assert_eq!((0..).map_while(take).collect::<Vec<_>>().len(), SEGMENT / 4 / (grains * 64));
    }
}

#[test]
fn a_shrunk_block_gives_its_tail_back() {
    let [first, second] = members(SEGMENT);
    let mut payload = first.allocate(SEGMENT, 0, Deadline::Never).unwrap();
    payload.shrink(100).unwrap();
    assert!(second.allocate(SEGMENT - 128, 0, Deadline::Never).is_ok());
    assert!(second.allocate(SEGMENT - 64, 0, Deadline::Never).is_err());
}

#[test]
fn mixed_sizes_that_fill_most_of_a_segment_seldom_need_a_collection() {
    const SIZE: usize = 64 << 20;
    let options = TransportOptions {
        shmid: Some(os::random()),
        segment_size: Some(SIZE as u64),
        when_full: WhenFull::FailAfter(Duration::ZERO),
        ..TransportOptions::default()
    };
    let transport = Transport::new(TransportKind::Shmem, &options).unwrap();
    let observer = Membership(Member::join(&options).unwrap());
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut held, mut bytes) = (Vec::<Payload>::new(), 0);
    for _ in 0..60_000 {
        let size = 2f64.powf(random.random_range(6.0..14.0)) as usize;
        while bytes + size > SIZE / 100 * 88 {
            bytes -= held.swap_remove(random.random_range(0..held.len())).size();
        }
        held.push(transport.allocate(size, 0, Deadline::Never).unwrap());
        bytes += size;
    }
    let collections = observer.0.epoch();
    assert!(collections < 30, "{collections} collections");
}

#[test]
fn a_stream_of_a_slightly_smaller_size_does_not_keep_the_larger_blocks() {
    let [member, _] = members(64 * SEGMENT);
    let fill = |size| (0..).map_while(|_| member.allocate(size, 0, Deadline::Never).ok()).collect::<Vec<_>>().len();
    fill(8704);
    assert!(fill(8192) >= 64 * SEGMENT / 8192 / 100 * 98);
}

#[test]
fn threads_never_share_a_block_while_their_pools_are_taken_back() {
    let members = members(SEGMENT / 8);
    std::thread::scope(|scope| {
        for thread in 0..4u8 {
            let member = &members[usize::from(thread % 2)];
            scope.spawn(move || {
                let mut held = std::collections::VecDeque::new();
                for round in 0..4000usize {
                    let size = if round % 50 == 0 { 30_000 + round } else { 1000 };
                    if let Ok(payload) = member.copy_of(&vec![thread; size], 0, Deadline::Never) {
                        held.push_back(Held { payload, block: thread.into() });
                    }
                    assert!(held.len() < 8 || held.pop_front().unwrap().is_intact());
                }
            });
        }
    });
    assert!(members[0].allocate(SEGMENT / 8, 0, Deadline::Never).is_ok());
}

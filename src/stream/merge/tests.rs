//! Seeded runs of a merge over simulated paths that lose, lag and leave, with a history that lags, fails and has gaps.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};

use super::*;
use crate::error::bail;
use crate::logging::{self, Severity};
use crate::message::{heap_block, on_heap};
use crate::stream::history::{Allocate, Wish};
use crate::transport::{Bulletin, NoticeKind};

const PER_EPOCH: u64 = 120;
const FOREVER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
struct Scene {
    seed: u64,
    streams: u64,
    epochs: u64,
    paths: u32,
    /// In percent, on each path.
    loss: u32,
    /// The same for the history, if there is one.
    history_loss: Option<u32>,
    /// The receiver comes after so many messages, and replays from the start.
    late_by: usize,
    gap_timeout: Duration,
    most_held_bytes: usize,
}

struct Dice(TestRng);

impl Dice {
    fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::XorShift, &[seed.to_le_bytes(), [1; 8]].concat()))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.below(100) < percent as usize
    }
}

fn parts_of(position: Position) -> Vec<Message> {
    let count = [1, 1, 1, 2, 3][position.number as usize % 5];
    let part =
        |index| Message { more: index + 1 < count, ..Message::new(on_heap(format!("{position}/{index}").as_bytes())) };
    (0..count).map(part).collect()
}

#[derive(Default)]
struct Wire {
    arrived: VecDeque<Message>,
    peers: Vec<u32>,
    now: Duration,
}

impl Live for Wire {
    fn receive(&mut self, into: &mut Message) -> Result<bool> {
        Ok(self.arrived.pop_front().map(|part| into.receive_from(part)).is_some())
    }

    fn peers(&self) -> Vec<u32> {
        self.peers.clone()
    }

    fn now(&mut self) -> Duration {
        self.now
    }

    fn allocate(&self, into: &mut Payload, size: usize) -> Result<()> {
        heap_block(size, 0).map(|block| *into = block)
    }

    fn set_aside(&self, _: &mut Payload) {}

    fn bring_back(&self, _: &mut Payload) {}
}

struct Tape {
    recorded: Arc<Mutex<Vec<Position>>>,
    cursor: Option<(Wish, usize)>,
    dice: Dice,
}

impl History for Tape {
    fn seek(&mut self, wish: Wish) {
        self.cursor = Some((wish, 0));
    }

    fn read(&mut self, parts: &mut Vec<Message>, _: Allocate<'_>) -> Result<Recall> {
        let (wish, at) = self.cursor.as_mut().expect("a read follows a seek");
        match self.dice.below(40) {
            0 => bail!(NotFound, "the recorder is restarting"),
            1 | 2 => return Ok(Recall::Pending),
            _ => {}
        }
        let Some(&position) = self.recorded.lock().unwrap().get(*at) else { return Ok(Recall::End) };
        *at += 1;
        *parts = parts_of(position);
        Ok(if wish.covers(position) { Recall::Message(position) } else { Recall::Busy })
    }

    fn read_due(&mut self, due: &Position, into: &mut Payload, _: Allocate<'_>) -> bool {
        let (_, at) = self.cursor.as_mut().expect("it follows a read");
        let mut parts = parts_of(*due);
        if parts.len() > 1 || self.recorded.lock().unwrap().get(*at) != Some(due) || self.dice.chance(20) {
            return false;
        }
        (*into, *at) = (parts[0].payload.take(), *at + 1);
        true
    }

    fn rest(&mut self) {
        self.cursor = None;
    }
}

#[derive(Default)]
struct Outcome {
    delivered: Vec<Position>,
    /// What some path or the history had.
    offered: BTreeSet<Position>,
    published: BTreeSet<Position>,
    in_gaps: BTreeSet<Position>,
    most_held: u64,
    restarts: u64,
}

/// Each path in turn gets these, with the marks that begin a stream and end an epoch.
fn publish(scene: Scene, dice: &mut Dice) -> Vec<(Position, bool)> {
    let epoch =
        |stream, epoch| (0..=PER_EPOCH).map(move |number| (Position { stream, epoch, number }, number == PER_EPOCH));
    let mut streams: Vec<_> =
        (0..scene.streams).map(|stream| (1..=scene.epochs).flat_map(move |it| epoch(stream, it))).collect();
    let mut all: Vec<_> = (0..scene.streams).map(|stream| (Position { stream, epoch: 1, number: 0 }, true)).collect();
    while !streams.is_empty() {
        let at = dice.below(streams.len());
        match streams[at].next() {
            Some(item) => all.push(item),
            None => drop(streams.remove(at)),
        }
    }
    all
}

fn run(scene: Scene) -> Outcome {
    logging::Output::Console.set_threshold(Severity::Nolog);
    let (mut dice, mut outcome) = (Dice::new(scene.seed), Outcome::default());
    let all = publish(scene, &mut dice);
    outcome.published = all.iter().filter(|(_, is_mark)| !is_mark).map(|it| it.0).collect();
    let (recorded, bulletin) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Bulletin::default()));
    let tape = Tape { recorded: recorded.clone(), cursor: None, dice: Dice::new(!scene.seed) };
    let reporter = Reporter::new("test", &bulletin);
    let figures = reporter.figures().clone();
    let Scene { gap_timeout, most_held_bytes, .. } = scene;
    let origin = (scene.late_by > 0).then_some(Origin::Start);
    let settings = Settings { origin, gap_timeout, most_held_bytes, ..Settings::default() };
    let mut merge = Merge::new(settings, scene.history_loss.map(|_| Box::new(tape) as _), reporter);
    let mut wire = Wire { peers: (1..=scene.paths).collect(), ..Wire::default() };
    // How far the history, and then each path, has got.
    let mut progress = vec![scene.late_by; 1 + scene.paths as usize];
    progress[0] = if scene.history_loss.is_some() { 0 } else { all.len() };
    let (mut part, mut parts_seen, mut idle_rounds) = (Message::default(), 0, 0);
    while idle_rounds < 2000 {
        let path = dice.below(progress.len());
        for &(position, is_mark) in all[progress[path]..].iter().take(dice.below(30)) {
            progress[path] += 1;
            if !is_mark && dice.chance(if path == 0 { scene.history_loss.unwrap_or(0) } else { scene.loss }) {
                continue;
            }
            outcome.offered.extend((!is_mark).then_some(position));
            let stamp = |part| Message { source: path as u32, position: Some(position), is_mark, ..part };
            match (path, is_mark) {
                (0, _) => recorded.lock().unwrap().extend((!is_mark).then_some(position)),
                (_, true) => wire.arrived.push_back(stamp(Message::default())),
                (_, false) => wire.arrived.extend(parts_of(position).into_iter().map(stamp)),
            }
        }
        wire.peers.retain(|&peer| progress[peer as usize] < all.len());
        let is_over = progress.iter().all(|&at| at == all.len());
        idle_rounds += usize::from(is_over);
        wire.now += if is_over { gap_timeout / 500 } else { Duration::from_millis(3) } + Duration::from_millis(1);
        for _ in 0..dice.below(60) {
            if !merge.receive(&mut wire, &mut part).unwrap() {
                assert_eq!(parts_seen, 0, "the rest of a message is always there");
                assert!(figures.held.get() == 0 || merge.pause().is_some(), "nothing would end the wait for a hole");
                break;
            }
            let position = part.position.unwrap();
            let expected = &parts_of(position)[parts_seen];
            assert_eq!(
                (part.payload.bytes(), part.more, part.is_mark),
                (expected.payload.bytes(), expected.more, false)
            );
            outcome.delivered.extend((parts_seen == 0).then_some(position));
            (parts_seen, idle_rounds) = (if part.more { parts_seen + 1 } else { 0 }, 0);
            outcome.most_held = outcome.most_held.max(figures.held.get());
        }
        for gap in std::iter::from_fn(|| bulletin.take()).filter(|notice| notice.kind == NoticeKind::Gap) {
            let lost = (0..gap.count).map(|step| Position { number: gap.position.number + step, ..gap.position });
            lost.for_each(|position| assert!(outcome.in_gaps.insert(position), "{position} is in two gaps"));
        }
    }
    assert_eq!((figures.held.get(), figures.lost.get()), (0, outcome.in_gaps.len() as u64));
    Outcome { restarts: figures.restarts.get(), ..outcome }
}

impl Outcome {
    /// Each stream came in order, and each of its messages came once or else is in one gap.
    fn check(&self) {
        let mut last = BTreeMap::new();
        for &position in &self.delivered {
            assert!(last.insert(position.stream, position) < Some(position), "{position} is out of order");
            assert!(!self.in_gaps.contains(&position), "{position} came, and is in a gap");
        }
        assert_eq!(&(&self.came() | &self.in_gaps) ^ &self.published, BTreeSet::new());
    }

    fn came(&self) -> BTreeSet<Position> {
        self.delivered.iter().copied().collect()
    }
}

fn scenes() -> impl Strategy<Value = Scene> {
    (any::<u64>(), 1..4u64, 1..4u64, 1..4u32, prop::sample::select(&[0, 5, 50, 95][..])).prop_map(
        |(seed, streams, epochs, paths, loss)| Scene {
            seed,
            streams,
            epochs,
            paths,
            loss,
            history_loss: None,
            late_by: 0,
            gap_timeout: FOREVER,
            most_held_bytes: usize::MAX,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_any_path_has_comes_once_and_in_order(scene in scenes(), history_loss in prop::option::of(0..60u32)) {
        let outcome = run(Scene { history_loss, ..scene });
        outcome.check();
        prop_assert_eq!(&outcome.offered - &outcome.came(), BTreeSet::new());
        prop_assert_eq!(outcome.restarts, scene.streams * (scene.epochs - 1));
    }

    #[test]
    fn a_whole_history_leaves_no_gap_however_little_is_held(scene in scenes(), late_by in 0..100usize, most_held_bytes in 1..20_000usize) {
        let outcome = run(Scene { history_loss: Some(0), late_by, most_held_bytes, ..scene });
        outcome.check();
        prop_assert_eq!(outcome.in_gaps, BTreeSet::new());
    }

    #[test]
    fn impatience_costs_only_gaps_that_are_counted(
        scene in scenes(),
        history_loss in prop::option::of(0..60u32),
        timeout_ms in 0..100u64,
        most_held_bytes in 1..20_000usize,
    ) {
        let outcome = run(Scene { epochs: 1, history_loss, gap_timeout: Duration::from_millis(timeout_ms), most_held_bytes, ..scene });
        outcome.check();
        prop_assert!(outcome.most_held as usize <= most_held_bytes / 512 + 2);
    }
}

#[test]
fn a_publisher_whose_clock_went_back_is_no_repeat() {
    let mut merge = Merge::new(Settings::default(), None, Reporter::new("test", &Arc::default()));
    let message =
        |(epoch, number)| Message { position: Some(Position { stream: 1, epoch, number }), ..Message::default() };
    let mut wire = Wire {
        arrived: [(9, 0), (9, 1), (4, 0), (4, 1), (9, 1), (4, 1), (4, 2)].map(message).into(),
        ..Wire::default()
    };
    let mut part = Message::default();
    let came = std::iter::from_fn(|| merge.receive(&mut wire, &mut part).unwrap().then(|| part.position.unwrap()));
    assert_eq!(Vec::from_iter(came.map(|it| (it.epoch, it.number))), [(9, 0), (9, 1), (4, 0), (4, 1), (4, 2)]);
}

/// A relay's history that has forgotten all up to that message.
struct Forgetful(Arc<Mutex<Position>>, Option<Wish>);

impl History for Forgetful {
    fn seek(&mut self, wish: Wish) {
        self.1 = Some(wish);
    }

    fn read(&mut self, parts: &mut Vec<Message>, _: Allocate<'_>) -> Result<Recall> {
        let newest = *self.0.lock().unwrap();
        let Some(wish) = self.1.as_mut().filter(|wish| wish.covers(newest)) else { return Ok(Recall::End) };
        wish.origin = Origin::Position(newest.next());
        parts.clear();
        Ok(Recall::Message(newest))
    }

    fn rest(&mut self) {}
}

/// A live subscriber under a relay with no history.
struct Child {
    merge: Merge,
    wire: Wire,
    newest: Arc<Mutex<Position>>,
}

fn at(number: u64) -> Position {
    Position { stream: 1, epoch: 7, number }
}

impl Child {
    fn joining_at(ends: &[Position]) -> Self {
        logging::Output::Console.set_threshold(Severity::Nolog);
        let (newest, settings) = (Arc::default(), Settings { gap_timeout: FOREVER, ..Settings::default() });
        let history = Box::new(Forgetful(Arc::clone(&newest), None));
        let mut merge = Merge::new(settings, Some(history), Reporter::new("test", &Arc::default()));
        merge.hear_of(ends);
        Self { merge, wire: Wire { peers: vec![1], ..Wire::default() }, newest }
    }

    /// The numbers that come out, and how many messages it has lost so far.
    fn settle(&mut self) -> (Vec<u64>, u64) {
        let (mut part, mut came) = (Message::default(), Vec::new());
        for _ in 0..20 {
            self.wire.now += Duration::from_millis(20);
            came.extend(self.merge.receive(&mut self.wire, &mut part).unwrap().then(|| part.position.unwrap().number));
        }
        (came, self.merge.order.reporter.figures().lost.get())
    }

    fn hear_of(&mut self, end: u64) -> (Vec<u64>, u64) {
        *self.newest.lock().unwrap() = at(end - 1);
        self.merge.hear_of(&[at(end)]);
        self.settle()
    }

    fn get(&mut self, number: u64, is_mark: bool) -> (Vec<u64>, u64) {
        *self.newest.lock().unwrap() = at(number - u64::from(is_mark));
        self.wire.arrived.push_back(Message { source: 1, position: Some(at(number)), is_mark, ..Message::default() });
        self.settle()
    }
}

#[test]
fn a_message_that_a_standing_has_overtaken_still_comes() {
    let mut child = Child::joining_at(&[]);
    for number in 0..2 {
        assert_eq!(child.hear_of(number + 1), (vec![], 0));
        assert_eq!(child.get(number, false), (vec![number], 0));
    }
}

#[test]
fn a_live_mark_settles_what_the_history_has_forgotten() {
    let mut child = Child::joining_at(&[at(5)]);
    assert_eq!((child.hear_of(8), child.merge.wants_marks()), ((vec![], 0), true));
    assert_eq!((child.get(8, true), child.merge.wants_marks()), ((vec![], 3), false));
}

#[test]
fn a_forgotten_start_is_a_gap_only_in_a_stream_that_began_after_the_receiver() {
    assert_eq!(Child::joining_at(&[]).get(4, false), (vec![4], 4));
    assert_eq!(Child::joining_at(&[Position { epoch: 0, ..at(0) }]).get(4, false), (vec![4], 0));
}

#[test]
fn it_tells_how_far_each_stream_has_got() {
    let mut child = Child::joining_at(&[]);
    let other = Position { stream: 2, ..at(0) };
    child.get(0, false);
    child.wire.arrived.push_back(Message { source: 1, position: Some(other), ..Message::default() });
    child.settle();
    assert_eq!(Vec::from_iter(child.merge.positions()), [at(1), other.next()]);
}

/// A receiver whose socket is never empty, since peer 2 fills it with a stream of its own.
struct Flooded {
    merge: Merge,
    wire: Wire,
    flood: Position,
}

impl Flooded {
    const QUEUE: u64 = 50;

    fn new(settings: Settings, history: Option<Box<dyn History>>) -> Self {
        logging::Output::Console.set_threshold(Severity::Nolog);
        let settings = Settings { gap_timeout: Duration::from_millis(100), queue_length: Self::QUEUE, ..settings };
        let merge = Merge::new(settings, history, Reporter::new("test", &Arc::default()));
        Self { merge, wire: Wire { peers: vec![1, 2], ..Wire::default() }, flood: Position { stream: 2, ..at(0) } }
    }

    fn bring(&mut self, source: u32, position: Position) {
        self.wire.arrived.push_back(Message { source, position: Some(position), ..Message::default() });
    }

    /// The numbers of stream 1 that come out in so many receives, 10 ms apart, and how many are lost so far.
    fn run(&mut self, receives: u64) -> (Vec<u64>, u64) {
        let (mut part, mut came) = (Message::default(), Vec::new());
        for _ in 0..receives {
            self.bring(2, self.flood);
            (self.flood, self.wire.now) = (self.flood.next(), self.wire.now + Duration::from_millis(10));
            assert!(self.merge.receive(&mut self.wire, &mut part).unwrap());
            came.extend(part.position.filter(|it| it.stream == 1 && !part.more).map(|it| it.number));
        }
        (came, self.merge.order.reporter.figures().lost.get())
    }
}

#[test]
fn a_busy_socket_ends_the_wait_for_a_gap_or_for_an_old_epoch() {
    for (source, later, lost) in [(1, at(2), 1), (3, Position { epoch: 8, ..at(0) }, 0)] {
        let mut it = Flooded::new(Settings::default(), None);
        it.bring(1, at(0));
        it.bring(source, later);
        assert_eq!(it.run(2 * Flooded::QUEUE), (vec![0, later.number], lost));
    }
}

#[test]
fn what_waits_unread_in_a_busy_socket_is_no_gap() {
    let mut it = Flooded::new(Settings::default(), None);
    it.bring(1, at(0));
    it.bring(1, at(2));
    assert_eq!(it.run(Flooded::QUEUE), (vec![0], 0));
    it.bring(2, at(1));
    assert_eq!(it.run(5), (vec![1, 2], 0));
    // Nor is what a path with a longer backlog is on its way to.
    (3..12).chain([13]).for_each(|number| it.bring(1, at(number)));
    for number in 3..13 {
        assert_eq!(it.run(Flooded::QUEUE / 2).1, 0);
        it.bring(2, at(number));
    }
    assert_eq!(it.run(Flooded::QUEUE), (vec![12, 13], 0));
}

#[test]
fn what_waits_behind_the_repeats_of_another_stream_is_no_gap() {
    let mut it = Flooded::new(Settings::default(), None);
    it.wire.peers.push(3);
    [(1, 0), (3, 0), (1, 2)].into_iter().for_each(|(source, number)| it.bring(source, at(number)));
    for number in 0..8 {
        assert_eq!(it.run(Flooded::QUEUE / 2).1, 0);
        it.bring(3, Position { number, ..it.flood });
    }
    it.bring(3, at(1));
    assert_eq!(it.run(Flooded::QUEUE), (vec![1, 2], 0));
}

/// A served recording of stream 1, whose first reads fail.
struct Distant {
    failures: usize,
    wish: Option<Wish>,
    next: u64,
}

impl History for Distant {
    fn seek(&mut self, wish: Wish) {
        (self.wish, self.next) = (Some(wish), 0);
    }

    fn read(&mut self, parts: &mut Vec<Message>, _: Allocate<'_>) -> Result<Recall> {
        if self.failures > 0 {
            self.failures -= 1;
            bail!(NotFound, "it has not connected yet");
        }
        if self.next == 3 || !self.wish.unwrap().covers(at(self.next)) {
            return Ok(Recall::End);
        }
        (*parts, self.next) = (parts_of(at(self.next)), self.next + 1);
        Ok(Recall::Message(at(self.next - 1)))
    }

    fn rest(&mut self) {
        self.wish = None;
    }
}

#[test]
fn the_stream_to_replay_is_not_forgotten_over_a_live_one() {
    for has_hole in [false, true] {
        let settings = Settings { origin: Some(Origin::Start), stream: Some(1), ..Settings::default() };
        let mut it = Flooded::new(settings, Some(Box::new(Distant { failures: 5, wish: None, next: 0 })));
        if has_hole {
            [0, 2].into_iter().for_each(|number| it.bring(1, Position { stream: 3, ..at(number) }));
        }
        assert_eq!(it.run(4 * Flooded::QUEUE), (vec![0, 1, 2], has_hole.into()));
    }
}

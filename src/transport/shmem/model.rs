//! Rings and signals under loom, which tries every interleaving and every stale read that the memory model allows.
//!
//! The light and the heavy fence are modelled as the two full fences that they stand for. A lost wake-up shows as a
//! deadlock.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

use loom::sync::atomic::{AtomicU64, fence};
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;

use super::ring::{Chunks, Lane, Reader, Ring, Writer};
use super::signal::Signal;
use super::word::Word;

/// A chunk takes one message and its jump, so each message crosses to another.
const CHUNK: u32 = 4;
const CHUNKS: u32 = 4;
const SERIAL: u32 = 7;

impl Word for AtomicU64 {
    fn get(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    fn set(&self, value: u64, order: Ordering) {
        // Loom does not order a plain store against another thread's compare-and-swap, as the hardware does.
        self.swap(value, order);
    }

    fn replace(&self, current: u64, value: u64) {
        let _ = self.compare_exchange(current, value, SeqCst, Relaxed);
    }

    fn full_fence() {
        fence(SeqCst);
    }

    fn light_fence() {
        fence(SeqCst);
    }

    fn heavy_fence() {
        fence(SeqCst);
    }
}

#[derive(Default)]
struct Sleeper {
    signal: Signal<AtomicU64>,
    is_ringing: Mutex<bool>,
    bell: Condvar,
}

impl Sleeper {
    fn wait_until(&self, mut is_ready: impl FnMut() -> bool) {
        while !is_ready() {
            *self.is_ringing.lock().unwrap() = false;
            self.signal.arm();
            if !is_ready() {
                let mut is_ringing = self.is_ringing.lock().unwrap();
                while !*is_ringing {
                    is_ringing = self.bell.wait(is_ringing).unwrap();
                }
            }
        }
    }

    fn notify(&self, is_wanted: impl FnOnce() -> bool) {
        self.signal.notify(SERIAL, || {
            let is_wanted = is_wanted();
            if is_wanted {
                *self.is_ringing.lock().unwrap() = true;
                self.bell.notify_one();
            }
            is_wanted
        });
    }
}

struct Link {
    lane: Lane<AtomicU64>,
    words: Vec<AtomicU64>,
    input: Sleeper,
    room: Sleeper,
}

struct Supply(std::ops::Range<u32>);

impl Chunks for Supply {
    type Error = ();

    fn take(&mut self, count: usize, into: &mut VecDeque<u32>) -> Result<(), ()> {
        (0..count).try_for_each(|_| self.0.next().map(|chunk| into.push_back(chunk * CHUNK)).ok_or(()))
    }

    fn give_back(&mut self, _: VecDeque<u32>) {}
}

impl Link {
    fn new() -> Arc<Self> {
        let words = (0..CHUNK * CHUNKS).map(|_| AtomicU64::new(0)).collect();
        let link = Self { lane: Lane::default(), words, input: Sleeper::default(), room: Sleeper::default() };
        link.lane.reset(0);
        link.input.signal.reset(SERIAL);
        link.room.signal.reset(SERIAL);
        Arc::new(link)
    }

    fn ring(&self) -> Ring<AtomicU64, CHUNK> {
        // SAFETY: each thread keeps the link for as long as it uses the ring.
        unsafe { Ring::new(&self.lane, self.words.as_ptr()) }
    }

    /// Sends messages of `records` records each.
    fn send(&self, messages: u64, records: u64, capacity: u32) {
        let (mut writer, mut supply): (Writer<_, CHUNK>, _) = (self.ring().writer(), Supply(1..CHUNKS));
        writer.set_capacity(capacity);
        for message in 0..messages {
            writer.want_room(1);
            self.room.wait_until(|| writer.known_room() > 0 || writer.look() > 0);
            writer.reserve(2 * records as usize, &mut supply).unwrap();
            for record in message * records..(message + 1) * records {
                let words = writer.push(2);
                words[0].store(record << 2 | 1, Relaxed);
                words[1].store(!record, Relaxed);
            }
            writer.commit(1);
            self.input.notify(|| true);
        }
    }

    fn read(&self, reader: &mut Reader<AtomicU64, CHUNK>, message: u64, records: u64) {
        self.input.wait_until(|| reader.known() > 0 || reader.look() > 0);
        for record in message * records..(message + 1) * records {
            assert_eq!(reader.records.peek(), record << 2 | 1);
            assert_eq!(reader.records.take(2)[1].load(Relaxed), !record);
        }
    }

    fn receive(&self, messages: std::ops::Range<u64>, records: u64) {
        let mut reader = self.ring().reader();
        for message in messages {
            self.read(&mut reader, message, records);
            reader.commit(1, 0);
            self.room.notify(|| reader.has_made_room());
        }
    }
}

fn check(send: fn(&Link), receive: fn(&Link)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(2));
    model.check(move || {
        let link = Link::new();
        let sender = thread::spawn({
            let link = link.clone();
            move || send(&link)
        });
        receive(&link);
        sender.join().unwrap();
        assert_eq!(link.lane.unread(), 0);
    });
}

#[test]
fn loom_messages_stay_whole_while_chunks_are_used_again_and_both_ends_sleep() {
    check(|link| link.send(4, 1, 1), |link| link.receive(0..4, 1));
}

#[test]
fn loom_a_writer_that_runs_ahead_overwrites_nothing() {
    check(|link| link.send(4, 1, 3), |link| link.receive(0..4, 1));
}

#[test]
fn loom_a_message_across_chunks_appears_all_at_once() {
    check(|link| link.send(1, 3, 1), |link| link.receive(0..1, 3));
}

#[test]
fn loom_a_reader_that_has_declared_streaming_is_still_woken() {
    check(
        |link| link.send(2, 1, 2),
        |link| {
            link.receive(0..1, 1);
            link.input.signal.stream();
            link.receive(1..2, 1);
        },
    );
}

#[test]
fn loom_a_successor_gets_the_message_that_a_dead_reader_had_not_committed() {
    check(
        |link| link.send(3, 1, 2),
        |link| {
            link.receive(0..1, 1);
            link.read(&mut link.ring().reader(), 1, 1);
            link.receive(1..3, 1);
        },
    );
}

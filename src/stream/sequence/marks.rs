//! Which marks a publisher sends next.
//!
//! A mark takes a message's place in a queue. So a round of them, one for each stream, goes out in shares.

use std::collections::HashMap;
use std::time::Duration;

use crate::message::Position;
use crate::stream::merge::MAX_STREAMS;

/// Time for a queue to pass one share on.
pub const BETWEEN_SHARES: Duration = Duration::from_millis(5);

/// The next position of each stream whose positions a sender keeps.
#[derive(Default)]
pub struct Kept {
    pub ends: Vec<Position>,
    places: HashMap<u64, usize>,
    last: usize,
}

impl Kept {
    #[inline(always)]
    pub fn note(&mut self, end: Position) {
        match self.ends.get_mut(self.last) {
            Some(known) if known.stream == end.stream => *known = end,
            _ => self.turn_to(end),
        }
    }

    #[inline(never)]
    fn turn_to(&mut self, end: Position) {
        if let Some(&place) = self.places.get(&end.stream) {
            (self.ends[place], self.last) = (end, place);
        } else if self.ends.len() < MAX_STREAMS {
            self.last = self.ends.len();
            self.places.insert(end.stream, self.last);
            self.ends.push(end);
        }
    }

    pub fn forget(&mut self, stream: u64) {
        let Some(place) = self.places.remove(&stream) else { return };
        self.ends.swap_remove(place);
        self.places.extend(self.ends.get(place).map(|moved| (moved.stream, place)));
    }
}

/// Each round begins a share further on, so a subscriber with room for only some marks does not always miss the same.
#[derive(Default)]
pub struct Round {
    first: usize,
    /// Marks of this round so far. It is 0 between rounds.
    pub done: usize,
}

impl Round {
    /// The places, among `count` streams, of the next `most` marks.
    pub fn share(&mut self, count: usize, most: usize) -> impl Iterator<Item = usize> + use<> {
        let Self { first, done } = *self;
        let end = count.min(done + most);
        *self = if end < count {
            Self { first, done: end }
        } else {
            Self { first: (first + most) % count.max(1), done: 0 }
        };
        (done..end).map(move |step| (first + step) % count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_has_each_stream_once_and_the_next_begins_elsewhere() {
        let mut round = Round::default();
        let shares = [(); 6].map(|()| Vec::from_iter(round.share(5, 2)));
        assert_eq!(shares, [&[0, 1][..], &[2, 3], &[4], &[2, 3], &[4, 0], &[1]]);
        assert_eq!((round.share(0, 2).count(), round.done), (0, 0));
    }

    #[test]
    fn a_forgotten_stream_leaves_the_others_their_ends() {
        let (mut kept, end) = (Kept::default(), |stream, number| Position { stream, epoch: 1, number });
        (0..3).for_each(|stream| kept.note(end(stream, 1)));
        kept.forget(0);
        [end(2, 5), end(0, 6), end(1, 7)].into_iter().for_each(|it| kept.note(it));
        assert_eq!(kept.ends, [end(2, 5), end(1, 7), end(0, 6)]);
    }
}

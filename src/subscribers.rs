//! Named callbacks that are called with no lock held, so that each may subscribe, unsubscribe or cause further calls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::os::lock;

/// They are called in the order of the number that their name starts with (0 if none), and then of their arrival.
pub struct Subscribers<F: ?Sized>(Mutex<Vec<Arc<Subscriber<F>>>>);

struct Subscriber<F: ?Sized> {
    name: String,
    rank: i64,
    has_left: AtomicBool,
    callback: Box<F>,
}

impl<F: ?Sized> Default for Subscribers<F> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<F: ?Sized> Subscribers<F> {
    /// Replaces any subscriber of the same name.
    pub fn add(&self, name: &str, callback: Box<F>) {
        self.remove(name);
        let digits =
            name.char_indices().take_while(|&(at, letter)| letter.is_ascii_digit() || (at, letter) == (0, '-'));
        let rank = name[..digits.count()].parse().unwrap_or(0);
        let mut list = lock(&self.0);
        let place = list.partition_point(|earlier| earlier.rank <= rank);
        list.insert(place, Arc::new(Subscriber { name: name.into(), rank, has_left: false.into(), callback }));
    }

    /// A call that another thread has begun may still finish. The callback is dropped after it.
    pub fn remove(&self, name: &str) {
        let removed: Vec<_> = lock(&self.0).extract_if(.., |subscriber| subscriber.name == name).collect();
        removed.iter().for_each(|subscriber| subscriber.has_left.store(true, Ordering::Release));
    }

    pub fn for_each(&self, mut call: impl FnMut(&F)) {
        let list = lock(&self.0).clone();
        list.iter().filter(|it| !it.has_left.load(Ordering::Acquire)).for_each(|it| call(&it.callback));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_order_the_calls_and_a_removed_subscriber_is_skipped() {
        let subscribers = Subscribers::<&str>::default();
        for name in ["20-late", "plain", "gone", "-1 early", "3rd", "other", "plain"] {
            subscribers.add(name, Box::new(name));
        }
        let mut called = Vec::new();
        subscribers.for_each(|&name| {
            subscribers.remove("gone");
            called.push(name);
        });
        assert_eq!(called, ["-1 early", "other", "plain", "3rd", "20-late"]);
    }
}

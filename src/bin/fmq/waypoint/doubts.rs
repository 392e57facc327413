//! Messages that a broker has refused with no reason given, and whether the fault is theirs.
//!
//! A full queue refuses everything, and must slow the producers. A bad message must not. So the oldest is tried again
//! and again, each time with one other as a probe, and is given up only while later ones get through.

use std::collections::VecDeque;
use std::rc::Rc;

/// With the pauses between them, they take about six seconds.
const MOST_STRIKES: u32 = 7;

struct Doubt<T> {
    message: Rc<T>,
    refusals: u32,
    /// Its refusals since a later message was accepted, if none was refused after that.
    strikes: Option<u32>,
}

/// The oldest comes first.
pub struct Doubts<T>(VecDeque<Doubt<T>>);

impl<T> Doubts<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn oldest(&self) -> Option<Rc<T>> {
        self.0.front().map(|doubt| doubt.message.clone())
    }

    /// Another one whose fate would tell something.
    pub fn probe(&self) -> Option<Rc<T>> {
        let others = self.0.iter().skip(1).filter(|doubt| doubt.strikes.is_none());
        others.min_by_key(|doubt| doubt.refusals).map(|doubt| doubt.message.clone())
    }

    pub fn accepted(&mut self, message: &Rc<T>) {
        let earlier = self.remove(message).unwrap_or(self.0.len());
        self.0.range_mut(..earlier).for_each(|doubt| _ = doubt.strikes.get_or_insert(0));
        if earlier == 0 {
            self.acquit();
        }
    }

    /// Says whether the message is to be given up.
    pub fn refused(&mut self, message: &Rc<T>) -> bool {
        let at = self.find(message).unwrap_or_else(|| {
            self.0.push_back(Doubt { message: message.clone(), refusals: 0, strikes: None });
            self.0.len() - 1
        });
        if at > 0 {
            self.acquit();
        }
        let doubt = &mut self.0[at];
        (doubt.refusals, doubt.strikes) = (doubt.refusals.saturating_add(1), doubt.strikes.map(|it| it + 1));
        doubt.strikes >= Some(MOST_STRIKES)
    }

    /// Returns how many are older, if it was in doubt.
    pub fn remove(&mut self, message: &Rc<T>) -> Option<usize> {
        self.find(message).inspect(|&at| drop(self.0.remove(at)))
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Rc<T>> {
        self.0.drain(..).map(|doubt| doubt.message)
    }

    pub fn find(&self, message: &Rc<T>) -> Option<usize> {
        self.0.iter().position(|doubt| Rc::ptr_eq(&doubt.message, message))
    }

    fn acquit(&mut self) {
        self.0.iter_mut().for_each(|doubt| doubt.strikes = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusals_until_given_up(doubts: &mut Doubts<u32>, message: &Rc<u32>) -> Option<u32> {
        (1..100).find(|_| doubts.refused(message))
    }

    #[test]
    fn a_full_queue_costs_no_message() {
        let (mut doubts, [first, lucky, third]) = (Doubts::new(), [1, 2, 3].map(Rc::new));
        assert_eq!(refusals_until_given_up(&mut doubts, &first), None);
        doubts.accepted(&lucky);
        assert!(!doubts.refused(&first) && !doubts.refused(&third));
        assert_eq!(refusals_until_given_up(&mut doubts, &first), None);
    }

    #[test]
    fn bad_neighbours_are_given_up_once_a_later_message_passes() {
        let (mut doubts, messages) = (Doubts::new(), [1, 2, 3].map(Rc::new));
        assert!(messages.iter().all(|message| !doubts.refused(message)));
        assert!(!doubts.refused(&doubts.probe().unwrap()));
        assert_eq!(doubts.probe().as_deref(), Some(&3));
        doubts.accepted(&messages[2]);
        for bad in &messages[..2] {
            assert_eq!(refusals_until_given_up(&mut doubts, bad), Some(MOST_STRIKES));
            doubts.remove(bad);
        }
        assert!(doubts.oldest().is_none());
    }
}

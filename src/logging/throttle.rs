//! Keeps a complaint that may come up again and again from flooding the log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::os;

/// The least time between two lines on one topic.
const QUIET_TIME: Duration = Duration::from_secs(10);
/// Peers may choose the words of a topic, so there is a limit on different ones too.
const MAX_TOPICS: usize = 32;

/// The topics that were logged lately, and when.
#[derive(Default)]
pub struct Throttle(Mutex<Vec<(String, Instant)>>);

impl Throttle {
    /// Whether a line on `topic` may be written now. If so, it counts as written.
    pub fn allows(&self, topic: &str) -> bool {
        self.allows_at(topic, Instant::now())
    }

    fn allows_at(&self, topic: &str, now: Instant) -> bool {
        let mut recent = os::lock(&self.0);
        recent.retain(|&(_, logged)| now - logged < QUIET_TIME);
        let allows = recent.len() < MAX_TOPICS && recent.iter().all(|(known, _)| known != topic);
        if allows {
            recent.push((topic.into(), now));
        }
        allows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_topic_has_one_line_in_the_quiet_time() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        assert!(throttle.allows_at("full", start) && throttle.allows_at("stray", start));
        assert!(!throttle.allows_at("full", start + QUIET_TIME / 2));
        assert!(throttle.allows_at("full", start + QUIET_TIME));
    }

    #[test]
    fn ever_new_topics_are_limited() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        assert_eq!((0..1000).filter(|number| throttle.allows_at(&number.to_string(), now)).count(), MAX_TOPICS);
    }
}

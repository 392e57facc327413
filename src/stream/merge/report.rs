//! How a receiver tells of gaps, restarts and replays: in figures, in notices and in the log.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::logging::{Throttle, log};
use crate::message::Position;
use crate::transport::{Bulletin, Notice, NoticeKind};

/// One writer, any readers.
#[derive(Default)]
pub struct Figure(AtomicU64);

impl Figure {
    #[inline(always)]
    pub fn add(&self, count: u64) {
        self.set(self.get().saturating_add(count));
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Figures {
    pub gaps: Figure,
    pub lost: Figure,
    pub repeats: Figure,
    pub restarts: Figure,
    pub held: Figure,
    pub replayed: Figure,
    pub replaying: Figure,
    pub merges: Figure,
}

impl Figures {
    pub fn named(&self) -> [(&'static str, u64); 8] {
        let Self { gaps, lost, repeats, restarts, held, replayed, replaying, merges } = self;
        [
            ("gaps", gaps),
            ("lost", lost),
            ("repeats", repeats),
            ("restarts", restarts),
            ("held", held),
            ("replayed", replayed),
            ("replaying", replaying),
            ("merges", merges),
        ]
        .map(|(name, figure)| (name, figure.get()))
    }
}

pub struct Reporter {
    label: String,
    bulletin: Arc<Bulletin>,
    figures: Arc<Figures>,
    throttle: Throttle,
}

impl Reporter {
    pub fn new(label: &str, bulletin: &Arc<Bulletin>) -> Self {
        Self { label: label.into(), bulletin: bulletin.clone(), figures: Arc::default(), throttle: Throttle::default() }
    }

    #[inline(always)]
    pub fn figures(&self) -> &Arc<Figures> {
        &self.figures
    }

    pub fn gap(&self, position: Position, count: u64) {
        if count == 0 {
            return;
        }
        self.figures.gaps.add(1);
        self.figures.lost.add(count);
        self.bulletin.post(Notice { count, ..Notice::at(NoticeKind::Gap, position) });
        if self.throttle.allows("gap") {
            log!(
                Error,
                "{}: a gap: {count} messages from position {position} on are lost ({})",
                self.label,
                self.totals()
            );
        }
    }

    pub fn restart(&self, position: Position) {
        self.figures.restarts.add(1);
        self.bulletin.post(Notice::at(NoticeKind::Restart, position));
        if self.throttle.allows("restart") {
            log!(Info, "{}: a publisher has restarted, and its stream goes on at {position}", self.label);
        }
    }

    /// Nothing is left that could tell how many messages followed, or whether any did.
    pub fn unknown_end(&self, position: Position, later_epoch: u64) {
        if self.throttle.allows("unknown end") {
            log!(
                Warn,
                "{}: its recording no longer has what came before epoch {later_epoch}: any messages from position \
                 {position} up to that epoch are lost, and cannot be counted",
                self.label
            );
        }
    }

    /// Messages come from the recording from here on, or else from the live stream again.
    pub fn turn(&self, is_replaying: bool, position: Position) {
        self.figures.replaying.set(is_replaying.into());
        self.figures.merges.add((!is_replaying).into());
        let (kind, doing) = match is_replaying {
            true => (NoticeKind::Replaying, "reads the recording"),
            false => (NoticeKind::Live, "has joined the live stream"),
        };
        self.bulletin.post(Notice::at(kind, position));
        if self.throttle.allows(doing) {
            log!(Info, "{}: {doing} at position {position}", self.label);
        }
    }

    pub fn complain(&self, topic: &str, text: impl std::fmt::Display) {
        if self.throttle.allows(topic) {
            log!(Error, "{}: {text}", self.label);
        }
    }

    /// The log has not had a line for each gap.
    pub fn close(&self, unreceived: usize) {
        if self.figures.gaps.get() > 1 {
            log!(Error, "{}: closes with {}", self.label, self.totals());
        }
        if unreceived > 0 {
            log!(Warn, "{}: closing drops {unreceived} messages that had arrived and were not received", self.label);
        }
    }

    fn totals(&self) -> String {
        format!("{} messages lost in {} gaps so far", self.figures.lost.get(), self.figures.gaps.get())
    }
}

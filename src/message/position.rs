//! Where a message stands in a stream.

use std::fmt::{self, Display};

use sha2::{Digest, Sha256};

/// Names one message for good, on whichever path it travels and however often it is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Position {
    /// See [`Position::stream_named`].
    pub stream: u64,
    /// When its publisher opened the channel, in nanoseconds since 1970. A restart begins a new epoch.
    pub epoch: u64,
    /// Counts from 0 in each epoch. A multipart message counts once.
    pub number: u64,
}

impl Position {
    pub const SIZE: usize = 24;

    /// The first 8 bytes of the name's SHA-256, read as a little-endian number.
    pub fn stream_named(name: &str) -> u64 {
        u64::from_le_bytes(std::array::from_fn({
            let digest = Sha256::digest(name);
            move |at| digest[at]
        }))
    }

    /// That of the message after it.
    #[inline(always)]
    #[must_use]
    pub fn next(self) -> Self {
        Self { number: self.number.wrapping_add(1), ..self }
    }

    /// The fields in order, little-endian.
    #[inline(always)]
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        for (word, field) in bytes.as_chunks_mut().0.iter_mut().zip([self.stream, self.epoch, self.number]) {
            *word = field.to_le_bytes();
        }
        bytes
    }

    #[inline(always)]
    pub fn from_bytes(bytes: &[u8; Self::SIZE]) -> Self {
        let field = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
        Self { stream: field(0), epoch: field(1), number: field(2) }
    }
}

impl Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}:{}:{}", self.stream, self.epoch, self.number)
    }
}

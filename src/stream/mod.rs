//! What a channel can add to its socket, by its properties.

pub mod history;
pub mod journal;
pub mod merge;
pub mod sequence;
pub mod swap;
pub mod tree;

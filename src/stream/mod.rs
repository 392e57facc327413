//! What a channel can add to its socket, by its properties.

pub mod journal;
pub mod swap;

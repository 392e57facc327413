//! Who holds which memory, and how it is handed out.
//!
//! A release is one store by the holder. Each thread goes round a pool of its own slots and claims one that was
//! released, with no lock. The arena gives blocks to pools in batches, and takes idle ones back when it runs short.

mod allocator;
mod arena;
pub mod block;
pub mod cache;
mod census;
mod class;
pub mod lent;
mod loans;
mod pool;

mod shortage;
mod slots;
#[cfg(test)]
mod tests;
mod thrift;

pub use allocator::Allocator;

//! One operator a file, each with the method of [`Lowering`](crate::lower::Lowering) that builds it.

pub mod aggregate;
pub mod arrange;
pub mod changes;
pub mod during;
mod expire;
pub mod first;
pub mod join;
pub mod linear;
pub mod local;
pub mod ordered;
mod process;
pub mod recursive;
pub mod sink;
#[cfg(test)]
mod tests;
pub mod upsert;
pub mod window;

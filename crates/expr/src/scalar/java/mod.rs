//! The behaviour of Java's library that shows through ksqlDB's functions.

pub mod hash_order;
pub mod regex;
pub mod uri;
pub mod utf16;

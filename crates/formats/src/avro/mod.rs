//! `AVRO`: schemas, and the binary encoding straight between bytes and packed rows.

mod generate;
mod read;
mod schema;
mod write;

pub use generate::{generate, key_record_name};
pub use read::Reader;
pub use schema::{Root, parse};
pub use write::Writer;

//! `PROTOBUF` and `PROTOBUF_NOSR`: schemas, and the wire format straight between bytes and rows.

mod generate;
mod read;
mod schema;
mod wire;
mod write;

pub use generate::generate;
pub use read::Reader;
pub use schema::{Choice, Root, parse};
pub use write::Writer;

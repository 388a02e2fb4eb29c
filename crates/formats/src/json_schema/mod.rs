//! `JSON_SR`: JSON whose shape a JSON Schema gives.

mod generate;
mod read;
mod schema;
mod write;

pub use generate::generate;
pub use read::reader;
pub use schema::{Node, parse};
pub use write::Writer;

//! Rows of cells: `DELIMITED`, which goes by position, and `CSV`, which has a header.

mod cells;
mod header;
mod read;
mod sample;
mod write;

pub use header::Header;
pub use read::RowDecoder;
pub use sample::{infer_fields, settle, settle_headless};
pub use write::{RowEncoder, header_line};

//! Rows of cells: `DELIMITED`, which is positional and strict, and `CSV`, which has a header and
//! is read as people write it.

mod cells;
mod header;
mod numbers;
mod read;
mod sample;
mod times;
mod write;

pub use header::Header;
pub use read::RowDecoder;
pub use sample::{infer_fields, settle};
pub use write::{RowEncoder, header_line};

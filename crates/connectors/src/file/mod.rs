//! Files as sources and sinks.
//!
//! [`expand`] lists a source's files and [`Input`] opens one. On one thread a [`Splitter`] cuts
//! it into chunks of whole records, which any number of workers read with [`Input::read_chunk`].
//! Offsets count bytes of UTF-8 text: after decompression and conversion, if there are any.

mod fingerprint;
mod framing;
mod input;
mod lines;
mod paths;
pub mod rotation;
mod sink;
mod splitter;
mod spool;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub use fingerprint::Fingerprint;
pub use framing::Framing;
pub use input::{Head, Input};
pub use lines::LineIndex;
pub use paths::{expand, is_pipe, leads_outside};
pub use sink::FileSink;
pub use splitter::{MAX_RECORD_BYTES, Splitter};

/// The path that stands for standard input.
const STDIN: &str = "-";

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("no such file")]
    NoMatch,
    #[error("not a valid pattern: {0}")]
    BadPattern(&'static str),
    #[error("this is a directory; name the files in it with a pattern such as *.csv")]
    Directory,
    #[error("this is {0}, not text; export it as CSV or JSON")]
    NotText(&'static str),
    #[error("only a regular file can be written")]
    NotRegular,
    #[error("unknown ENCODING '{0}'; use a name such as 'EUC-KR', 'windows-1252' or 'UTF-16LE'")]
    UnknownEncoding(String),
    #[error(
        "the record at line {line} is longer than {} MiB; is a quote or bracket left open?",
        MAX_RECORD_BYTES >> 20
    )]
    RecordTooLarge { line: u64 },
    #[error("the JSON array has no closing bracket; the file may have been cut short")]
    UnclosedArray,
    #[error("the file has changed, but only uncompressed UTF-8 can be followed as it grows")]
    CannotFollow,
    /// This and the next are a reason to [find](rotation::find) a growing file again.
    #[error("the file was truncated or rewritten while it was being read")]
    Truncated,
    /// Comes once the old file has been given out to its end.
    #[error("another file has taken this one's place")]
    Replaced,
    #[error("it has changed other than by growing, and no rotated copy of it lies beside it")]
    Lost,
    #[error("it was rotated again before it was read, and going on would skip {}", .0.display())]
    Skipped(PathBuf),
}

impl FileError {
    fn new(path: &Path, problem: impl Into<Problem>) -> Self {
        Self { path: path.to_owned(), problem: problem.into() }
    }
}

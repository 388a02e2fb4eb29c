//! The window's bounds that follow a key, as Kafka Streams writes them.

use crate::DecodeError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowSuffix {
    /// The start only, for windows that all last `size` milliseconds.
    Start { size: i64 },
    /// The end, then the start.
    Session,
}

impl WindowSuffix {
    /// Appends the suffix to an encoded key. Partitioning hashes the key without it.
    pub fn write(self, start: i64, end: i64, out: &mut Vec<u8>) {
        if self == Self::Session {
            out.extend(end.to_be_bytes());
        }
        out.extend(start.to_be_bytes());
    }

    /// Splits a windowed key into the key proper, the window's start and its end.
    pub fn split(self, bytes: &[u8]) -> Result<(&[u8], i64, i64), DecodeError> {
        let (rest, start) = split_time(bytes)?;
        let (key, end) = match self {
            Self::Start { size } => (rest, start.saturating_add(size)),
            Self::Session => split_time(rest)?,
        };
        Ok((key, start, end))
    }
}

fn split_time(bytes: &[u8]) -> Result<(&[u8], i64), DecodeError> {
    let (rest, time) = bytes.split_last_chunk().ok_or_else(|| {
        DecodeError::Malformed("the key is too short to end with a window's bounds".into())
    })?;
    Ok((rest, i64::from_be_bytes(*time)))
}

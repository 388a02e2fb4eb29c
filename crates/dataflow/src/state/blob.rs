//! Immutable rows on their way to storage, and their stored form.
//!
//! A blob is a header of two 64-bit lengths, the rows' entries and bytes as they are in memory, and
//! then their stamps. The rows can therefore be mapped, with no work for each.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use crate::rows::{Chunk, Mapped, Packed};

const HEADER_BYTES: usize = 16;

/// Where a blob is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub bytes: Range<u64>,
    pub checksum: u64,
}

/// It lets go of its rows once they are stored.
pub struct Blob {
    rows: Mutex<Option<Chunk>>,
    location: OnceLock<Location>,
    size: usize,
}

impl Blob {
    pub fn new(rows: Chunk) -> Arc<Self> {
        Arc::new(Self {
            size: rows.size(),
            rows: Mutex::new(Some(rows)),
            location: OnceLock::new(),
        })
    }

    pub fn of(packed: &Arc<Packed>) -> Arc<Self> {
        Self::new(Chunk { packed: Arc::clone(packed), ..Chunk::default() })
    }

    /// Reads a blob whose checksum has been verified.
    pub fn load(location: &Location, file: &Arc<Mmap>) -> Result<(Arc<Self>, Chunk), String> {
        let Range { start, end } = location.bytes;
        let (start, end) = (start as usize, end as usize);
        let length = |at: usize| {
            file[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word) as usize)
        };
        let entries = start + HEADER_BYTES..start + HEADER_BYTES + length(start);
        let bytes = entries.end..entries.end + length(start + 8);
        let (stamps, decoded) =
            postcard::from_bytes(&file[bytes.end..end]).map_err(|error| error.to_string())?;
        let packed = Arc::new(Packed::mapped(Mapped::new([
            (Arc::clone(file), entries),
            (Arc::clone(file), bytes),
        ])));
        let blob =
            Self { size: end - start, rows: Mutex::new(None), location: location.clone().into() };
        Ok((Arc::new(blob), Chunk { packed, stamps, decoded }))
    }

    /// About as many bytes as it takes when stored.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn location(&self) -> Option<&Location> {
        self.location.get()
    }

    /// It must start at a multiple of 8 bytes in its file.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let rows = rows.expect("a blob is written before it is stored");
        let parts = [bytemuck::cast_slice(rows.entries()), rows.bytes()];
        parts.iter().try_for_each(|part| out.write_all(&(part.len() as u64).to_le_bytes()))?;
        parts.iter().try_for_each(|part| out.write_all(part))?;
        out.write_all(
            &postcard::to_stdvec(&(&rows.stamps, &rows.decoded)).map_err(io::Error::other)?,
        )
    }

    pub fn set_stored(&self, location: Location) {
        self.location.get_or_init(|| location);
        self.rows.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

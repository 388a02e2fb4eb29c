//! Rows that live in a file, which the system pages in and out.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::{Advice, Mmap};

use super::packed::Entry;

/// Maps one of Freshet's own files.
#[allow(unsafe_code)]
pub fn map_file(file: &File) -> io::Result<Arc<Mmap>> {
    // SAFETY: these files are written once, before they are mapped, and are later only unlinked.
    // They are unnamed, or lie in a data directory that the engine has locked.
    unsafe { Mmap::map(file) }.map(Arc::new)
}

pub struct Mapped {
    /// Where the entries are, and the bytes.
    parts: [(Arc<Mmap>, Range<usize>); 2],
}

impl Mapped {
    pub fn new(parts: [(Arc<Mmap>, Range<usize>); 2]) -> Self {
        Self { parts }
    }

    #[inline]
    fn part(&self, index: usize) -> &[u8] {
        &self.parts[index].0[self.parts[index].1.clone()]
    }

    #[inline]
    pub fn entries(&self) -> &[Entry] {
        bytemuck::cast_slice(self.part(0))
    }

    /// Has the system begin to read some of the [`bytes`](Self::bytes), and does not wait.
    pub fn prefetch(&self, bytes: Range<usize>) {
        let (map, part) = &self.parts[1];
        // If the hint is refused, the bytes are read when they are touched.
        drop(map.advise_range(Advice::WillNeed, part.start + bytes.start, bytes.len()));
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.part(1)
    }
}

//! Keeping state within the memory limit.
//!
//! Batches on the heap are counted. One that would take them past their share is written to an
//! unnamed file and mapped. The largest batches are the oldest, so the cold ones go first.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::abandon;
use crate::rows::{Entry, Mapped, Packed, Row, map_file};

/// Smaller batches stay on the heap in any case, and larger ones are written in steps of this size.
const STEP_BYTES: usize = 1 << 20;

/// Memory is the process's, so these are too.
static BUDGET: AtomicUsize = AtomicUsize::new(usize::MAX);
static ON_HEAP: AtomicUsize = AtomicUsize::new(0);
static DIRECTORY: Mutex<PathBuf> = Mutex::new(PathBuf::new());

/// Lets batches take this many bytes of the heap; the rest go to files in `directory`.
pub fn limit_state_memory(bytes: usize, directory: PathBuf) {
    *DIRECTORY.lock().unwrap_or_else(PoisonError::into_inner) = directory;
    BUDGET.store(bytes, Ordering::Relaxed);
}

/// Counts some bytes of the heap for as long as it lives.
pub struct Charge(usize);

impl Charge {
    pub fn new(bytes: usize) -> Self {
        ON_HEAP.fetch_add(bytes, Ordering::Relaxed);
        Self(bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        ON_HEAP.fetch_sub(self.0, Ordering::Relaxed);
    }
}

/// A batch that is being written, on the heap or on disk.
pub struct Builder {
    rows: Packed,
    disk: Option<Disk>,
    _charge: Charge,
}

struct Disk {
    entries: File,
    bytes: File,
    written: u64,
}

fn or_abandon<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|error| {
        let directory = DIRECTORY.lock().unwrap_or_else(PoisonError::into_inner).clone();
        abandon(format!(
            "state beyond the memory limit cannot be written to {}: {error}",
            directory.display()
        ))
    })
}

impl Builder {
    /// For at most this many rows and bytes.
    pub fn new(rows: usize, bytes: usize) -> Self {
        let size = bytes + rows * size_of::<Entry>();
        if size < STEP_BYTES
            || ON_HEAP.load(Ordering::Relaxed) + size <= BUDGET.load(Ordering::Relaxed)
        {
            return Self {
                rows: Packed::with_capacity(rows, bytes),
                disk: None,
                _charge: Charge::new(size),
            };
        }
        let directory = DIRECTORY.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let [entries, bytes] = [(); 2].map(|()| or_abandon(tempfile::tempfile_in(&directory)));
        Self {
            rows: Packed::default(),
            disk: Some(Disk { entries, bytes, written: 0 }),
            _charge: Charge::new(STEP_BYTES),
        }
    }

    #[inline]
    pub fn push(&mut self, row: Row<'_>) {
        self.rows.push(row);
        if self.disk.is_some() && self.rows.size() >= STEP_BYTES {
            self.flush();
        }
    }

    pub fn extend_from(&mut self, other: &Packed, range: Range<usize>) {
        match self.disk {
            Some(_) => range.for_each(|index| self.push(other.get(index))),
            None => self.rows.extend_from(other, range),
        }
    }

    fn flush(&mut self) {
        let Some(disk) = &mut self.disk else { return };
        let entries: Vec<_> =
            self.rows.entries().iter().map(|entry| entry.moved_by(disk.written)).collect();
        or_abandon(disk.entries.write_all(bytemuck::cast_slice(&entries)));
        or_abandon(disk.bytes.write_all(self.rows.bytes()));
        disk.written += self.rows.byte_len() as u64;
        self.rows.clear();
    }

    pub fn finish(mut self) -> Packed {
        let Some(_) = self.disk.as_ref().filter(|disk| disk.written > 0) else {
            self.rows.shrink_to_fit();
            return self.rows;
        };
        self.flush();
        let Disk { entries, bytes, .. } = self.disk.expect("it has just been written to");
        Packed::mapped(Mapped::new([entries, bytes].map(|file| {
            let map = or_abandon(map_file(&file));
            let whole = 0..map.len();
            (map, whole)
        })))
    }
}

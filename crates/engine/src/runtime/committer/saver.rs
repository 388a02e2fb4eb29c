//! Turning a commit's state into files, and telling the mirror which have come and gone.
//!
//! Small blobs share a file; a large one has its own. A blob that only tidies up is written by a
//! thread of its own and sent a slice with each commit, so that no commit waits for it.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::thread::JoinHandle;

use freshet_connectors::log::{self, Writer};
use freshet_dataflow::{Blob, DataflowId, Location, Saved};

use crate::runtime::Result;
use crate::runtime::store::manifest::Stored;
use crate::runtime::store::mirror::PART_BYTES;
use crate::runtime::store::{Store, parts_of, write_blob};

/// Any larger blob has a file of its own, so a shared file is always a single part.
const SHARED_BYTES: usize = PART_BYTES as usize / 4;
/// The least of a rewrite that one commit sends.
const SLICE_PARTS: u64 = 16;

/// One worker's state at the end of an epoch.
#[derive(Default)]
pub struct Unsaved {
    pub worker: usize,
    pub states: BTreeMap<DataflowId, Vec<Saved<Arc<Blob>>>>,
    pub rewrites: Vec<Arc<Blob>>,
}

/// What one transaction does to the mirror.
#[derive(Default)]
struct Changes {
    /// Files, each with the parts of it to send.
    uploads: Vec<(String, Range<u64>)>,
    /// Files that are no longer needed, each with its parts.
    obsolete: Vec<(String, Range<u64>)>,
}

struct Rewrite {
    blob: Arc<Blob>,
    writing: Option<JoinHandle<io::Result<Location>>>,
    written: Option<Location>,
    parts_sent: u64,
}

pub struct Saver {
    pub store: Arc<Store>,
    /// The name and bytes of the file that small blobs are being gathered in.
    shared: Option<(String, Vec<u8>)>,
    rewrites: Vec<Rewrite>,
    /// The files that the last commit needs, each with its number of parts.
    needed: HashMap<String, u64>,
    changes: Changes,
}

impl Saver {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            shared: None,
            rewrites: Vec::new(),
            needed: HashMap::new(),
            changes: Changes::default(),
        }
    }

    /// Writes the blob unless it is stored already. It is on disk after [`flush`](Self::flush).
    pub fn place(&mut self, blob: &Blob) -> io::Result<Location> {
        if let Some(location) = blob.location() {
            return Ok(location.clone());
        }
        let location = if blob.size() > SHARED_BYTES {
            let name = self.store.new_name();
            let location = self.store.create(&name, |file| write_blob(blob, &name, 0, file))?;
            self.changes.uploads.push((name, 0..parts_of(&location)));
            location
        } else {
            if self.shared.as_ref().is_some_and(|(_, bytes)| bytes.len() > 2 * SHARED_BYTES) {
                self.close_shared()?;
            }
            let (name, bytes) =
                self.shared.get_or_insert_with(|| (self.store.new_name(), Vec::new()));
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            write_blob(blob, name, bytes.len() as u64, bytes)?
        };
        blob.set_stored(location.clone());
        Ok(location)
    }

    fn close_shared(&mut self) -> io::Result<()> {
        let Some((name, bytes)) = self.shared.take() else { return Ok(()) };
        self.store.create(&name, |file| file.write_all(&bytes))?;
        self.changes.uploads.push((name, 0..(bytes.len() as u64).div_ceil(PART_BYTES)));
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.close_shared().map_err(|error| self.store.failure(error))?;
        if self.changes.uploads.is_empty() {
            return Ok(());
        }
        self.store.sync_directory().map_err(|error| self.store.failure(error))?;
        self.store.upload(&self.changes.uploads)
    }

    /// Writes what is new in the workers' state.
    pub fn save(&mut self, workers: Vec<Unsaved>) -> io::Result<Stored> {
        let (mut stored, mut wanted) = (Stored::default(), Vec::new());
        for Unsaved { states, rewrites, .. } in workers {
            let mut own = Stored::default();
            for (id, parts) in states {
                let mut place = |part: Saved<Arc<Blob>>| part.try_map(|blob| self.place(blob));
                own.states
                    .insert(id, parts.into_iter().map(&mut place).collect::<io::Result<_>>()?);
            }
            stored.absorb(own);
            wanted.extend(rewrites);
        }
        stored.rewrites = self.advance_rewrites(wanted)?;
        Ok(stored)
    }

    /// Tells where those are that have been written.
    fn advance_rewrites(&mut self, wanted: Vec<Arc<Blob>>) -> io::Result<Vec<Location>> {
        let is_wanted =
            |rewrite: &Rewrite| wanted.iter().any(|blob| Arc::ptr_eq(blob, &rewrite.blob));
        self.rewrites.retain(|rewrite| rewrite.writing.is_some() || is_wanted(rewrite));
        for blob in wanted {
            // One is written at a time.
            if self
                .rewrites
                .iter()
                .all(|rewrite| rewrite.writing.is_none() && !Arc::ptr_eq(&rewrite.blob, &blob))
            {
                let (store, rows, name) =
                    (Arc::clone(&self.store), Arc::clone(&blob), self.store.new_name());
                let writing = std::thread::spawn(move || {
                    store.create(&name, |file| write_blob(&rows, &name, 0, file))
                });
                self.rewrites.push(Rewrite {
                    blob,
                    writing: Some(writing),
                    written: None,
                    parts_sent: 0,
                });
            }
        }
        // Rewrites keep up with the changes that make them necessary.
        let mut allowance = SLICE_PARTS
            .max(self.changes.uploads.iter().map(|(_, parts)| parts.end - parts.start).sum());
        for rewrite in &mut self.rewrites {
            if let Some(thread) = rewrite.writing.take_if(|thread| thread.is_finished()) {
                rewrite.written =
                    Some(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            let Some(location) = &rewrite.written else { continue };
            let end = match self.store.mirror {
                Some(_) => parts_of(location).min(rewrite.parts_sent + allowance),
                None => parts_of(location),
            };
            let parts = std::mem::replace(&mut rewrite.parts_sent, end)..end;
            allowance = allowance.saturating_sub(parts.end - parts.start);
            self.changes
                .uploads
                .extend((!parts.is_empty()).then(|| (location.file.clone(), parts)));
        }
        Ok(self.rewrites.iter().filter_map(|rewrite| rewrite.written.clone()).collect())
    }

    /// Notes the files that the commit needs. Those that only the last one did become obsolete.
    pub fn need<'l>(&mut self, locations: impl Iterator<Item = &'l Location>) {
        let needed =
            locations.map(|location| (location.file.clone(), parts_of(location))).collect();
        let earlier = std::mem::replace(&mut self.needed, needed);
        let obsolete = earlier.into_iter().filter(|(file, _)| !self.needed.contains_key(file));
        self.changes.obsolete.extend(obsolete.map(|(file, parts)| (file, 0..parts)));
    }

    pub fn needs(&self, file: &str) -> bool {
        self.needed.contains_key(file)
    }

    pub fn has_uploads(&self) -> bool {
        self.shared.is_some() || !self.changes.uploads.is_empty()
    }

    /// Adds the changes to a transaction. Only the process that commits the manifest deletes.
    pub fn send(
        &self,
        writer: &mut dyn Writer,
        deletes: bool,
        timestamp: i64,
    ) -> Result<log::Result<()>> {
        let obsolete = if deletes { &self.changes.obsolete[..] } else { &[] };
        self.store.send((&self.changes.uploads, obsolete), writer, timestamp)
    }

    /// The transaction has been committed.
    pub fn settle(&mut self, deletes: bool) -> Result<()> {
        let obsolete = std::mem::take(&mut self.changes).obsolete;
        for (file, _) in &obsolete {
            // Another process's file is not here, and one that stays is removed at the next start.
            drop(fs::remove_file(self.store.path(file)));
        }
        for Rewrite { blob, written, parts_sent, .. } in &self.rewrites {
            if let Some(location) =
                written.as_ref().filter(|location| parts_of(location) == *parts_sent)
            {
                blob.set_stored(location.clone());
            }
        }
        if deletes { self.store.discard(&obsolete) } else { Ok(()) }
    }
}

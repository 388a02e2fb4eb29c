//! The open directory, shared by a log and its readers and writers.
//!
//! Changes are made one at a time, through an [`Editor`]. Readers lock only the catalog, which is
//! never held across a write. A file is removed only after the catalog has stopped naming it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use tempfile::TempDir;

use super::catalog::{Catalog, Change, Topic};
use super::manifest::Manifest;
use super::{Durability, failed_at};
use crate::log::{Error, ErrorKind, Result, Waker, lock};

pub struct Store {
    pub durability: Durability,
    /// The directory of segment files.
    pub segments: PathBuf,
    /// Held throughout maintenance, which alone removes segments from a live topic.
    pub maintenance: Mutex<()>,
    catalog: Mutex<Catalog>,
    edits: Mutex<Edits>,
    wakers: Mutex<HashMap<String, Vec<Weak<Waker>>>>,
    next_file: AtomicU64,
    _lock: File,
    _temporary: Option<TempDir>,
}

struct Edits {
    manifest: Manifest,
    /// After a failed write nobody knows what the manifest holds, so nothing more may change.
    failure: Option<Error>,
    /// How many writers have taken each transactional id.
    generations: HashMap<String, u64>,
}

/// The sole right to change the log.
pub struct Editor<'a> {
    store: &'a Store,
    edits: MutexGuard<'a, Edits>,
}

impl Store {
    pub fn open(directory: &Path, durability: Durability) -> Result<Self> {
        let directory = &std::path::absolute(directory).map_err(failed_at(directory))?;
        let segments = directory.join("segments");
        fs::create_dir_all(&segments).map_err(failed_at(directory))?;
        durability.sync_entry(directory).map_err(failed_at(directory))?;
        let lock = lock_directory(directory)?;
        let files = segment_files(&segments).map_err(failed_at(&segments))?;
        let (manifest, catalog) =
            Manifest::open(directory.join("manifest"), durability, files.is_empty())?;
        let used: HashSet<u64> = catalog.topics.values().flat_map(Topic::files).collect();
        let store = Self {
            durability,
            segments,
            maintenance: Mutex::default(),
            catalog: Mutex::new(catalog),
            edits: Mutex::new(Edits { manifest, failure: None, generations: HashMap::new() }),
            wakers: Mutex::default(),
            next_file: AtomicU64::new(used.iter().max().map_or(0, |last| last + 1)),
            _lock: lock,
            _temporary: None,
        };
        store.remove(files.difference(&used).copied());
        Ok(store)
    }

    pub fn temporary() -> Result<Self> {
        let directory =
            TempDir::with_prefix("freshet-").map_err(failed_at(&std::env::temp_dir()))?;
        let store = Self::open(directory.path(), Durability::Unsynced)?;
        Ok(Self { _temporary: Some(directory), ..store })
    }

    pub fn catalog(&self) -> MutexGuard<'_, Catalog> {
        lock(&self.catalog)
    }

    pub fn edit(&self) -> Result<Editor<'_>> {
        let edits = lock(&self.edits);
        match &edits.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(Editor { store: self, edits }),
        }
    }

    /// Calls `waker` after each change to the topic, for as long as the result is kept.
    pub fn watch(&self, topic: &str, waker: Waker) -> Arc<Waker> {
        let waker = Arc::new(waker);
        let mut wakers = lock(&self.wakers);
        let watching = wakers.entry(topic.to_owned()).or_default();
        watching.retain(|waker| waker.strong_count() > 0);
        watching.push(Arc::downgrade(&waker));
        waker
    }

    pub fn new_file(&self) -> u64 {
        self.next_file.fetch_add(1, Ordering::Relaxed)
    }

    pub fn path(&self, file: u64) -> PathBuf {
        self.segments.join(file.to_string())
    }

    /// Removes files that the manifest does not name. One that stays is removed at the next open.
    pub fn remove(&self, files: impl IntoIterator<Item = u64>) {
        for file in files {
            fs::remove_file(self.path(file)).ok();
        }
    }

    fn wake(&self, changes: &[(&str, Change)]) {
        let wakers = lock(&self.wakers);
        let runs = changes.chunk_by(|a, b| a.0 == b.0);
        let watching = runs.filter_map(|run| wakers.get(run[0].0)).flatten();
        watching.filter_map(Weak::upgrade).for_each(|waker| waker());
    }
}

impl Editor<'_> {
    /// Makes all the changes or none. The files that they name must be written and synced.
    pub fn commit(&mut self, changes: &[(&str, Change)]) -> Result<()> {
        self.record(changes).inspect_err(|error| self.edits.failure = Some(error.clone()))
    }

    /// The generation of the latest writer to take a transactional id.
    pub fn generation(&mut self, id: &str) -> &mut u64 {
        self.edits.generations.entry(id.to_owned()).or_default()
    }

    fn record(&mut self, changes: &[(&str, Change)]) -> Result<()> {
        let manifest = &mut self.edits.manifest;
        manifest.append(changes)?;
        let mut catalog = self.store.catalog();
        let mut unused = Vec::new();
        for &(topic, change) in changes {
            unused.extend(catalog.apply(topic, change).expect("editors check what they change"));
        }
        let shorter = manifest.shorter_form(&catalog);
        drop(catalog);
        self.store.wake(changes);
        self.store.remove(unused);
        shorter.map_or(Ok(()), |text| manifest.rewrite(&text))
    }
}

impl Durability {
    pub(super) fn sync(self, file: &File) -> io::Result<()> {
        match self {
            Self::Synced => file.sync_data(),
            Self::Unsynced => Ok(()),
        }
    }

    /// Syncs the directory entry that names `path`.
    pub(super) fn sync_entry(self, path: &Path) -> io::Result<()> {
        match (self, path.parent()) {
            (Self::Synced, Some(parent)) => File::open(parent)?.sync_all(),
            _ => Ok(()),
        }
    }
}

fn lock_directory(directory: &Path) -> Result<File> {
    let path = directory.join("lock");
    let file = File::create(&path).map_err(failed_at(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            let message = format!("{} is in use by another engine", directory.display());
            Err(Error::new(ErrorKind::Unavailable, message))
        }
        Err(TryLockError::Error(error)) => Err(failed_at(&path)(error)),
    }
}

fn segment_files(directory: &Path) -> io::Result<HashSet<u64>> {
    let mut files = HashSet::new();
    for entry in fs::read_dir(directory)? {
        files.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u64>().ok()));
    }
    Ok(files)
}

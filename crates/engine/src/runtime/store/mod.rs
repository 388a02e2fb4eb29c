//! Where saved state lives: in files of the data directory and, with Kafka, in a mirror too.
//!
//! Files are immutable, and each blob in them has a checksum. With Kafka they are only a cache, so
//! they are never synced, and one that is missing or damaged is fetched again.

mod bucket;
pub mod journal;
pub mod manifest;
pub mod mirror;
mod replica;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use bucket::Bucket;
use freshet_connectors::log::Log;
use freshet_dataflow::{Blob, Loaded, Location, map_file};
use memmap2::Mmap;
use mirror::{Mirror, PART_BYTES};
pub use replica::Replica;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::process::{lock, random};
use super::{Failure, Result, RuntimeConfig};

/// Exists once the journal has a commit.
const COMMITTED: &str = "committed";

pub struct Store {
    pub directory: PathBuf,
    /// Tells this start of the engine from all others. Its files are named after it.
    pub run: u64,
    pub journal_topic: String,
    /// Set with Kafka.
    pub mirror: Option<Mirror>,
    /// Where in a bucket the parts are.
    folder: OnceLock<String>,
    log: Arc<dyn Log>,
    next_file: AtomicU64,
    /// The files that recovery has verified.
    mapped: Mutex<HashMap<String, Arc<Mmap>>>,
    processes: usize,
    replica: Arc<Replica>,
}

/// Counts and hashes what is written.
struct Digest<W> {
    out: W,
    hash: Xxh3,
    length: u64,
}

impl<W: Write> Write for Digest<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hash.update(&bytes[..written]);
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Writes a blob that starts at `start` in the file of this name.
pub fn write_blob(blob: &Blob, file: &str, start: u64, out: impl Write) -> io::Result<Location> {
    let mut digest = Digest { out, hash: Xxh3::new(), length: 0 };
    blob.write(&mut digest)?;
    digest.flush()?;
    Ok(Location {
        file: file.into(),
        bytes: start..start + digest.length,
        checksum: digest.hash.digest(),
    })
}

/// How many parts a blob's file has.
pub fn parts_of(location: &Location) -> u64 {
    location.bytes.end.div_ceil(PART_BYTES)
}

impl Store {
    /// `None` without a data directory.
    pub fn open(config: &RuntimeConfig) -> Result<Option<Self>> {
        if config.checkpoints.is_some() && !(config.kafka && config.data_dir.is_some()) {
            return Err(Failure::of(
                "--checkpoints needs --kafka, which records what is committed, and --data-dir",
            ));
        }
        let Some(data_dir) = &config.data_dir else { return Ok(None) };
        if config.peers.len() > 1 && !config.kafka {
            return Err(Failure::of(
                "with --peers, --data-dir needs --kafka, where the processes share their state",
            ));
        }
        let replica = match &config.seat {
            Some(seat) => Arc::clone(&seat.replica),
            None => Replica::open(data_dir)?,
        };
        let topic = |role| journal::topic_name(&config.service_id, role);
        let mirror = match &config.checkpoints {
            Some(address) => Some(Mirror::Bucket(Box::new(Bucket::new(address)?))),
            None => config.kafka.then(|| Mirror::Topic(topic("state"))),
        };
        Ok(Some(Self {
            directory: replica.directory.clone(),
            run: random(),
            journal_topic: topic("journal"),
            mirror,
            folder: OnceLock::new(),
            log: Arc::clone(&config.log),
            next_file: 0.into(),
            mapped: Mutex::default(),
            processes: config.peers.len(),
            replica,
        }))
    }

    pub fn new_name(&self) -> String {
        format!("{:016x}-{}", self.run, self.next_file.fetch_add(1, Ordering::Relaxed))
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.directory.join(file)
    }

    pub fn failure(&self, error: io::Error) -> Failure {
        Failure(format!("cannot save state in {}: {error}", self.directory.display()))
    }

    /// Makes a file from what `fill` writes.
    pub fn create<T>(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut file = BufWriter::new(File::create_new(self.path(name))?);
        let filled = fill(&mut file)?;
        self.sync(&file.into_inner()?)?;
        Ok(filled)
    }

    /// Makes the names of new files durable.
    pub fn sync_directory(&self) -> io::Result<()> {
        self.sync(&File::open(&self.directory)?)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        if self.mirror.is_some() { Ok(()) } else { file.sync_all() }
    }

    /// Verifies the files that hold these blobs, fetching those that fail, so that they can be
    /// loaded.
    pub fn prepare(&self, blobs: &[&Location]) -> Result<()> {
        let mut mapped = lock(&self.mapped);
        let mut wanted: HashMap<&str, Vec<&Location>> = HashMap::new();
        for &blob in blobs.iter().filter(|blob| !mapped.contains_key(&blob.file)) {
            let known = wanted.entry(&blob.file).or_default();
            known.extend((!known.contains(&blob)).then_some(blob));
        }
        let mut verify = |wanted: &mut HashMap<&str, Vec<&Location>>| {
            wanted.retain(|&file, blobs| match verified(&self.path(file), blobs) {
                Some(map) => mapped.insert(file.into(), map).is_some(),
                None => true,
            });
        };
        verify(&mut wanted);
        if let Some(topic) = self.state_topic().filter(|_| !wanted.is_empty()) {
            self.replica.await_offset(self.log.offsets(topic).map_err(Failure::of)?[0].high);
            verify(&mut wanted);
        }
        if self.mirror.is_some() && !wanted.is_empty() {
            // A file of several parts has one blob.
            let files = wanted.values().map(|blobs| (blobs[0].file.clone(), 0..parts_of(blobs[0])));
            self.fetch(&files.collect::<Vec<_>>())?;
            verify(&mut wanted);
        }
        let Some(file) = wanted.keys().min() else { return Ok(()) };
        let elsewhere =
            self.mirror.iter().map(|mirror| format!(", and so is its copy in {mirror}"));
        Err(Failure(format!(
            "the saved state cannot be read: {} is missing or damaged{}. Restore the data directory from a backup, or start afresh with another one",
            self.path(file).display(),
            elsewhere.collect::<String>()
        )))
    }

    /// The blob's file must have been prepared.
    pub fn load(&self, blob: &Location) -> Result<Loaded> {
        let map = Arc::clone(&lock(&self.mapped)[&blob.file]);
        Blob::load(blob, &map).map_err(|error| {
            Failure(format!("{} is damaged: {error}", self.path(&blob.file).display()))
        })
    }

    /// Lets go of what was prepared.
    pub fn end_recovery(&self) {
        lock(&self.mapped).clear();
    }

    /// With nothing in the journal, saved state means that the journal has been lost.
    pub fn check_is_unused(&self) -> Result<()> {
        if !self.path(COMMITTED).exists() {
            return self.remove_others(&|_| false).map_err(|error| self.failure(error));
        }
        Err(Failure(format!(
            "{} holds saved state, but the topic {} has no commit. Start with the --kafka and --service-id that it was made with, or use another data directory",
            self.directory.display(),
            self.journal_topic
        )))
    }

    /// Notes that the journal has a commit.
    pub fn mark_as_used(&self) -> io::Result<()> {
        fs::create_dir_all(self.path(COMMITTED))
    }

    /// Deletes the files that are not to be kept, such as those of a commit that did not happen.
    pub fn remove_others(&self, keep: &dyn Fn(&str) -> bool) -> io::Result<()> {
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            if entry.file_type()?.is_file() && !entry.file_name().to_str().is_some_and(keep) {
                replica::remove_if_there(&entry.path())?;
            }
        }
        Ok(())
    }
}

fn verified(path: &Path, blobs: &[&Location]) -> Option<Arc<Mmap>> {
    let map = map_file(&File::open(path).ok()?).ok()?;
    let is_whole = |blob: &&Location| {
        map.get(blob.bytes.start as usize..blob.bytes.end as usize)
            .is_some_and(|bytes| xxh3_64(bytes) == blob.checksum)
    };
    blobs.iter().all(is_whole).then_some(map)
}

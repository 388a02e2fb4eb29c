//! A data directory's state files, which a server keeps level with the state topic so that it can
//! take over any part of the work at once.
//!
//! They remain a cache: whatever is missed here is fetched when it is needed.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use freshet_connectors::log::{Limit, Log, Record};

use super::mirror::{PART_BYTES, part_of};
use crate::runtime::process::lock;
use crate::runtime::{Failure, Result};

const PAUSE: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// Read before the follower looks whether it is to stop.
const TURN_BYTES: usize = 8 << 20;

/// Keeps other engines out of the directory for as long as it lives.
pub struct Replica {
    pub directory: PathBuf,
    follower: Mutex<Option<Follower>>,
    _lock: File,
}

struct Follower {
    progress: Arc<Progress>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Progress {
    next: AtomicU64,
    has_caught_up: AtomicBool,
    is_failing: AtomicBool,
    is_stopped: AtomicBool,
}

impl Replica {
    pub fn open(data_dir: &Path) -> Result<Arc<Self>> {
        let directory = data_dir.join("state");
        let lock =
            fs::create_dir_all(&directory).and_then(|()| File::create(data_dir.join("lock")));
        let lock = lock.map_err(|error| {
            Failure(format!("cannot use {} as the data directory: {error}", data_dir.display()))
        })?;
        lock.try_lock()
            .map_err(|_| Failure(format!("{} is in use by another engine", data_dir.display())))?;
        Ok(Arc::new(Self { directory, follower: Mutex::default(), _lock: lock }))
    }

    pub(super) fn write_part(directory: &Path, part: (&str, u64), bytes: &[u8]) -> io::Result<()> {
        let path = directory.join(part.0);
        let file = File::options().create(true).truncate(false).write(true).open(path)?;
        file.write_all_at(bytes, part.1 * PART_BYTES)
    }

    /// Begins to follow the topic, unless it does already: from its end if the files are level.
    pub fn follow(&self, log: Arc<dyn Log>, topic: &str, is_level: bool) {
        lock(&self.follower).get_or_insert_with(|| {
            let progress = Arc::new(Progress::default());
            let topic = topic.to_owned();
            let (shared, directory) = (Arc::clone(&progress), self.directory.clone());
            let start = is_level.then(|| log.offsets(&topic).ok()).flatten();
            progress.next.store(start.map_or(0, |offsets| offsets[0].stable), Ordering::Relaxed);
            let thread = thread::spawn(move || {
                while let Err(error) = shared.follow(&*log, &topic, &directory) {
                    if !shared.is_failing.swap(true, Ordering::Relaxed) {
                        tracing::warn!(%error, "cannot follow the saved state");
                    }
                    thread::sleep(RETRY_PAUSE);
                }
            });
            Follower { progress, thread }
        });
    }

    pub fn stop_following(&self) {
        if let Some(Follower { progress, thread }) = lock(&self.follower).take() {
            progress.is_stopped.store(true, Ordering::Relaxed);
            thread.thread().unpark();
        }
    }

    fn progress(&self) -> Option<Arc<Progress>> {
        lock(&self.follower).as_ref().map(|follower| Arc::clone(&follower.progress))
    }

    pub fn has_caught_up(&self) -> bool {
        self.progress().is_some_and(|progress| progress.has_caught_up.load(Ordering::Relaxed))
    }

    /// Waits until the topic has been followed up to an offset, for as long as it is followed.
    pub(super) fn await_offset(&self, offset: u64) {
        let is_due = |progress: Arc<Progress>| {
            progress.next.load(Ordering::Acquire) < offset
                && !progress.is_failing.load(Ordering::Relaxed)
        };
        while self.progress().is_some_and(is_due) {
            thread::sleep(PAUSE / 4);
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.stop_following();
    }
}

impl Progress {
    fn follow(&self, log: &dyn Log, topic: &str, directory: &Path) -> Result<()> {
        if self.is_stopped.load(Ordering::Relaxed) {
            return Ok(());
        }
        let first = log.offsets(topic).map_err(Failure::of)?[0].first;
        let (start, this) = (self.next.load(Ordering::Relaxed).max(first), thread::current());
        let reader = log.reader(topic, &[(0, start)], Arc::new(move || this.unpark()));
        let mut reader = reader.map_err(Failure::of)?;
        while !self.is_stopped.load(Ordering::Relaxed) {
            let (mut applied, mut is_idle) = (Ok(()), true);
            let progress =
                reader.read(0, Limit { max_bytes: TURN_BYTES, end: None }, &mut |record| {
                    is_idle = false;
                    if applied.is_ok() {
                        applied = apply(record, directory);
                    }
                });
            applied.map_err(|error| Failure(format!("{}: {error}", directory.display())))?;
            let progress = progress.map_err(Failure::of)?;
            self.next.store(progress.next, Ordering::Release);
            self.has_caught_up.fetch_or(progress.caught_up, Ordering::Relaxed);
            self.is_failing.store(false, Ordering::Relaxed);
            if is_idle {
                // Transaction markers move a reader on without waking it.
                thread::park_timeout(PAUSE);
            }
        }
        Ok(())
    }
}

/// A file never changes, so a part that is there already is left alone.
fn apply(record: &Record<'_>, directory: &Path) -> io::Result<()> {
    let Some((file, part)) = part_of(record) else { return Ok(()) };
    let path = directory.join(file);
    let Some(bytes) = record.value else { return remove_if_there(&path) };
    if fs::metadata(path).is_ok_and(|file| file.len() >= part * PART_BYTES + bytes.len() as u64) {
        return Ok(());
    }
    Replica::write_part(directory, (file, part), bytes)
}

pub(super) fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

//! Cutting a cursor's files into pieces for the workers.
//!
//! A file is opened when its turn comes and closed at its end, so a pattern may match any number.

mod growing;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use freshet_connectors::file::{FileError, Problem, Splitter, expand, is_pipe, rotation};
use freshet_plan::Relation;

use crate::runtime::process::Process;
use crate::runtime::protocol::Piece;
use crate::runtime::source_file::{Edition, SourceFile, location};
use crate::runtime::store::manifest::{FileIdentity, Provenance};
use crate::runtime::{Failure, Result};

/// Small enough to stay in a core's cache from being read to being aggregated.
const PIECE_BYTES: u64 = 256 << 10;
/// A larger file is recognised by its size and date, instead of its content.
const MOST_HASHED_BYTES: u64 = 64 << 20;
const PIPE_PAUSE: Duration = Duration::from_millis(5);
const ADVICE: &str = "Put back what was read, or drop what reads it and create that again";

pub struct Files {
    relation: Arc<Relation>,
    process: Arc<Process>,
    slots: Vec<Slot>,
    /// Files whose last pieces are being read.
    closing: Vec<Arc<SourceFile>>,
}

/// Where a file stands.
pub struct Split {
    pub next: u64,
    pub end: u64,
    pub caught_up: bool,
}

/// One partition.
struct Slot {
    path: PathBuf,
    identity: FileIdentity,
    base: u64,
    open: Option<(Arc<SourceFile>, Splitter)>,
}

impl Slot {
    fn new(path: PathBuf, identity: FileIdentity) -> Self {
        Self { path, identity, base: 0, open: None }
    }

    fn edition(&self) -> Edition {
        let read = if let FileIdentity::Prefix(read) = self.identity { Some(read) } else { None };
        Edition { base: self.base, read }
    }

    fn closed(&self) -> Self {
        Self { path: self.path.clone(), open: None, ..*self }
    }
}

impl Files {
    /// Growing files get the partitions and offsets that they have in the `leader`, so that a
    /// record has one position whoever reads it.
    pub fn new(
        relation: &Arc<Relation>,
        process: &Arc<Process>,
        leader: Option<&Self>,
    ) -> Result<Self> {
        let (pattern, growing, charset, _) = location(relation);
        let mut files = Self::known(relation, process, &[]);
        if let Some(leader) = leader.filter(|it| growing && location(&it.relation).0 == pattern) {
            files.slots = leader.slots.iter().map(|slot| slot.rewound(charset)).collect();
            files.discover()?;
            return Ok(files);
        }
        for path in expand(pattern).map_err(Failure::of)? {
            let is_saved = !growing && process.store.is_some();
            let identity = if is_saved { identify(&path)? } else { FileIdentity::Unknown };
            files.slots.push(Slot::new(path, identity));
        }
        Ok(files)
    }

    pub fn known(
        relation: &Arc<Relation>,
        process: &Arc<Process>,
        known: &[(PathBuf, FileIdentity)],
    ) -> Self {
        let slots = known.iter().map(|(path, identity)| Slot::new(path.clone(), *identity));
        let (relation, process) = (Arc::clone(relation), Arc::clone(process));
        Self { relation, process, slots: slots.collect(), closing: Vec::new() }
    }

    pub fn fork(&self, relation: &Arc<Relation>) -> Self {
        let slots = self.slots.iter().map(Slot::closed).collect();
        Self { slots, ..Self::known(relation, &self.process, &[]) }
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.slots.iter().map(|slot| slot.path.clone()).collect()
    }

    pub fn edition(&self, partition: u32) -> Option<Edition> {
        self.slots.get(partition as usize).map(Slot::edition)
    }

    pub fn provenance(&self) -> Provenance {
        Provenance::Files(
            self.slots.iter().map(|slot| (slot.path.clone(), slot.identity)).collect(),
        )
    }

    /// Makes sure that the files are those that were read up to `offsets`, and tells where to go on.
    /// Once all `is_complete`, they may be gone.
    pub fn resume(&mut self, mut offsets: Vec<u64>, is_complete: bool) -> Result<Vec<u64>> {
        let (_, growing, charset, _) = location(&self.relation);
        let changed = |path: &Path, how| {
            Failure(format!(
                "{} {how} since the saved state was made from it. {ADVICE}",
                path.display()
            ))
        };
        for (Slot { path, identity, base, .. }, offset) in self.slots.iter_mut().zip(&mut offsets) {
            let is_same = match *identity {
                FileIdentity::Unknown => {
                    // A pipe brings new input.
                    *offset *= u64::from(!is_pipe(path));
                    true
                }
                _ if is_complete && !path.exists() => true,
                FileIdentity::Prefix(read) => rotation::find(path, charset, read).is_ok(),
                whole => identify(path)? == whole,
            };
            if !is_same {
                return Err(changed(path, "has changed"));
            }
            *base = Edition::base_of(*offset, &self.relation);
        }
        match self.unknown().first() {
            Some(path) if !growing => Err(changed(path, "has been added")),
            _ => self.add(self.unknown()).map(|_| offsets),
        }
    }

    /// The offsets of each file's bytes. A compressed file has more, and a pipe none.
    pub fn extents(&self) -> Vec<Range<u64>> {
        let size = |slot: &Slot| slot.path.metadata().map_or(0, |file| file.len());
        self.slots.iter().map(|slot| slot.base..slot.base + size(slot)).collect()
    }

    pub fn begin_epoch(&mut self) {
        self.closing.clear();
    }

    /// Adds pieces of one file from `next` on, until `budget` is spent.
    pub fn split(
        &mut self,
        partition: u32,
        next: u64,
        budget: &mut u64,
        pieces: &mut Vec<Piece>,
    ) -> Result<Split> {
        self.open(partition, next)?;
        let (slot, growing) = (&mut self.slots[partition as usize], location(&self.relation).1);
        let (mut split, mut is_open_pipe) =
            (Split { next, end: next, caught_up: true }, is_pipe(&slot.path));
        if let Some((file, splitter)) = &mut slot.open {
            split.caught_up = false;
            let (base, first) = (slot.base, pieces.len());
            let piece_bytes = PIECE_BYTES.min(budget.div_ceil(self.process.all_workers() as u64));
            while *budget > 0 && !split.caught_up {
                let chunk = match splitter.next_chunk(piece_bytes) {
                    Err(FileError { problem: Problem::Replaced | Problem::Truncated, .. })
                        if growing =>
                    {
                        if pieces.len() > first {
                            // These are read first, and the next epoch meets the problem again.
                            break;
                        }
                        return self.follow_rotation(partition, next);
                    }
                    chunk => chunk.map_err(Failure::of)?,
                };
                split.caught_up = chunk.is_none() || splitter.is_finished();
                *budget = budget
                    .saturating_sub(chunk.as_ref().map_or(0, |bytes| bytes.end - bytes.start));
                let edition = Edition { base, read: splitter.given() };
                pieces.extend(chunk.map(|bytes| Piece { partition, bytes, edition }));
            }
            if growing && splitter.offset() >= Edition::SPAN {
                let (path, most) = (slot.path.display(), Edition::SPAN >> 40);
                return Err(Failure(format!(
                    "{path} has grown past {most} TiB without a rotation"
                )));
            }
            (split.next, split.end) =
                (base + splitter.offset(), base + file.input.length().map_err(Failure::of)?);
            if let Some(given) = splitter.given() {
                slot.identity = FileIdentity::Prefix(given);
            }
            // Old files of a glob are cleared away, which must not keep a restart from going on.
            let is_spent = growing && pieces.len() == first && split.next == split.end;
            if is_spent && slot.path != location(&self.relation).0 && file.input.is_deleted() {
                return Ok(slot.await_successor());
            }
            is_open_pipe &= !splitter.is_finished();
            if splitter.is_finished() && !file.input.is_pipe() {
                self.closing.extend(slot.open.take().map(|(file, _)| file));
            }
        }
        // Unless the engine follows its inputs, a pipe's present end is where it is closed.
        if is_open_pipe && split.caught_up && !self.process.is_following() {
            split.caught_up = false;
            if pieces.is_empty() {
                std::thread::sleep(PIPE_PAUSE);
            }
        }
        Ok(split)
    }

    /// A growing file stays closed while it is missing, or too short to tell its layout.
    fn open(&mut self, partition: u32, next: u64) -> Result<()> {
        let (slot, growing) = (&mut self.slots[partition as usize], location(&self.relation).1);
        let edition = slot.edition();
        let is_awaited =
            || growing && edition.read.is_none() && !slot.path.exists() && !is_pipe(&slot.path);
        if slot.open.is_none()
            && !is_awaited()
            && let Some(file) =
                SourceFile::open(&self.relation, &slot.path, edition, &self.process)?
        {
            let (input, start) =
                (file.input.clone(), (next - slot.base).max(file.layout.data_offset));
            let splitter = match edition.read {
                Some(read) => Splitter::after(input, file.framing, read),
                None => Splitter::new(input, file.framing, start, growing),
            };
            slot.open = Some((file, splitter));
        }
        Ok(())
    }
}

/// Of a file that does not grow.
fn identify(path: &Path) -> Result<FileIdentity> {
    let Some(file) = path.metadata().ok().filter(|file| file.is_file()) else {
        return Ok(FileIdentity::Unknown);
    };
    let identity = match file.len() {
        ..=MOST_HASHED_BYTES => std::fs::read(path)
            .map(|bytes| FileIdentity::Small { hash: xxhash_rust::xxh3::xxh3_64(&bytes) }),
        length => file.modified().map(|modified| FileIdentity::Large { length, modified }),
    };
    identity.map_err(|error| Failure(format!("{}: {error}", path.display())))
}

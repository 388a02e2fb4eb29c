//! Cutting a cursor's files into pieces for the workers.
//!
//! A file is opened when its turn comes and closed at its end, so a pattern may match any number.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use freshet_connectors::file::{Input, Splitter, expand};
use freshet_plan::Relation;

use crate::runtime::process::Process;
use crate::runtime::protocol::Piece;
use crate::runtime::source_file::{SourceFile, location};
use crate::runtime::store::manifest::{FileIdentity, Provenance};
use crate::runtime::{Failure, Result};

/// Small enough to stay in a core's cache from being read to being aggregated.
const PIECE_BYTES: u64 = 256 << 10;
/// A larger file is recognised by its size and date, instead of its content.
const MOST_HASHED_BYTES: u64 = 64 << 20;
const PIPE_PAUSE: Duration = Duration::from_millis(5);

pub struct Files {
    relation: Arc<Relation>,
    process: Arc<Process>,
    pub paths: Vec<PathBuf>,
    /// Of use only if state is saved.
    identities: Vec<FileIdentity>,
    open: Vec<Option<(Arc<SourceFile>, Splitter)>>,
    /// Files whose last pieces are being read.
    closing: Vec<Arc<SourceFile>>,
}

/// Where a file stands.
pub struct Split {
    pub next: u64,
    pub end: u64,
    pub caught_up: bool,
}

impl Files {
    pub fn new(relation: &Arc<Relation>, process: &Arc<Process>) -> Result<Self> {
        let (pattern, growing, ..) = location(relation);
        let identify = |path: PathBuf| {
            let identity = if growing || process.store.is_none() {
                FileIdentity::Unknown
            } else {
                identify(&path)?
            };
            Ok((path, identity))
        };
        let known: Vec<_> = expand(pattern)
            .map_err(Failure::of)?
            .into_iter()
            .map(identify)
            .collect::<Result<_>>()?;
        Ok(Self::known(relation, process, &known))
    }

    pub fn known(
        relation: &Arc<Relation>,
        process: &Arc<Process>,
        known: &[(PathBuf, FileIdentity)],
    ) -> Self {
        let (paths, identities) = known.iter().cloned().unzip();
        let open = known.iter().map(|_| None).collect();
        let (relation, process) = (Arc::clone(relation), Arc::clone(process));
        Self { relation, process, paths, identities, open, closing: Vec::new() }
    }

    pub fn fork(&self, relation: &Arc<Relation>) -> Self {
        Self::known(relation, &self.process, &self.identified())
    }

    fn identified(&self) -> Vec<(PathBuf, FileIdentity)> {
        self.paths.iter().cloned().zip(self.identities.iter().copied()).collect()
    }

    pub fn provenance(&self) -> Provenance {
        Provenance::Files(self.identified())
    }

    /// Makes sure that the files are those that were read up to `offsets`, and tells where to go on.
    /// Once all `is_complete`, they may be gone.
    pub fn resume(&mut self, mut offsets: Vec<u64>, is_complete: bool) -> Result<Vec<u64>> {
        let (pattern, growing, charset, _) = location(&self.relation);
        let changed = |path: &Path, how| {
            let advice = "Put back what was read, or drop what reads it and create that again";
            Failure(format!(
                "{} {how} since the saved state was made from it. {advice}",
                path.display()
            ))
        };
        for ((path, &identity), offset) in self.paths.iter().zip(&self.identities).zip(&mut offsets)
        {
            let is_same = match identity {
                FileIdentity::Unknown => {
                    // A pipe brings new input.
                    *offset *= u64::from(path.is_file());
                    true
                }
                _ if !path.exists() => is_complete,
                FileIdentity::Prefix(read) => Input::open(path, charset)
                    .and_then(|input| read.matches(&input))
                    .map_err(Failure::of)?,
                whole => identify(path)? == whole,
            };
            if !is_same {
                return Err(changed(path, "has changed"));
            }
        }
        // No match at all has been dealt with above.
        let known: std::collections::HashSet<_> = self.paths.iter().cloned().collect();
        for path in
            expand(pattern).unwrap_or_default().into_iter().filter(|path| !known.contains(path))
        {
            if !growing {
                return Err(changed(&path, "has been added"));
            }
            self.paths.push(path);
            self.identities.push(FileIdentity::Unknown);
            self.open.push(None);
        }
        Ok(offsets)
    }

    /// The files' sizes. That of a compressed file is too low, and a pipe has none.
    pub fn sizes(&self) -> Vec<u64> {
        self.paths.iter().map(|path| path.metadata().map_or(0, |file| file.len())).collect()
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
        let (path, slot) = (&self.paths[partition as usize], &mut self.open[partition as usize]);
        if slot.is_none()
            && let Some(file) = SourceFile::open(&self.relation, path, &self.process)?
        {
            let (start, growing) = (next.max(file.layout.data_offset), location(&self.relation).1);
            *slot = Some((
                Arc::clone(&file),
                Splitter::new(file.input.clone(), file.framing, start, growing),
            ));
        }
        let (mut split, mut is_open_pipe) =
            (Split { next, end: next, caught_up: true }, !path.is_file());
        if let Some((file, splitter)) = slot {
            split.caught_up = false;
            let piece_bytes = PIECE_BYTES.min(budget.div_ceil(self.process.all_workers() as u64));
            while *budget > 0 && !split.caught_up {
                let chunk = splitter.next_chunk(piece_bytes).map_err(Failure::of)?;
                split.caught_up = chunk.is_none() || splitter.is_finished();
                *budget = budget
                    .saturating_sub(chunk.as_ref().map_or(0, |bytes| bytes.end - bytes.start));
                pieces.extend(chunk.map(|bytes| Piece { partition, bytes }));
            }
            (split.next, split.end) =
                (splitter.offset(), file.input.length().map_err(Failure::of)?);
            if let Some(given) = splitter.given().filter(|_| !file.input.is_pipe()) {
                self.identities[partition as usize] = FileIdentity::Prefix(given);
            }
            is_open_pipe = file.input.is_pipe() && !splitter.is_finished();
            if splitter.is_finished() && !file.input.is_pipe() {
                self.closing.extend(slot.take().map(|(file, _)| file));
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

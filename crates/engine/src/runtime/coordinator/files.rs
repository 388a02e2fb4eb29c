//! Cutting a cursor's files into pieces for the workers.
//!
//! A file is opened when its turn comes and closed at its end, so a pattern may match any number.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use freshet_connectors::file::{Splitter, expand};
use freshet_plan::Relation;

use crate::runtime::process::Process;
use crate::runtime::protocol::Piece;
use crate::runtime::source_file::{SourceFile, location};
use crate::runtime::{Failure, Result};

/// Small enough to stay in a core's cache from being read to being aggregated.
const PIECE_BYTES: u64 = 256 << 10;
const PIPE_PAUSE: Duration = Duration::from_millis(5);

pub struct Files {
    relation: Arc<Relation>,
    process: Arc<Process>,
    pub paths: Vec<PathBuf>,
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
        let paths = expand(location(relation).0).map_err(Failure::of)?;
        let open = paths.iter().map(|_| None).collect();
        let (relation, process) = (Arc::clone(relation), Arc::clone(process));
        Ok(Self { relation, process, paths, open, closing: Vec::new() })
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

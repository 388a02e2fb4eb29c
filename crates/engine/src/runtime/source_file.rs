//! A source's file, open and with its header read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use freshet_connectors::file::{Fingerprint, Framing, Input, is_pipe, rotation};
use freshet_formats::FileLayout;
use freshet_plan::{Location, Relation, Storage};
use serde::{Deserialize, Serialize};

use super::process::{Process, lock};
use super::{Failure, Result};

pub struct SourceFile {
    pub input: Input,
    pub framing: Framing,
    pub layout: FileLayout,
    relation: Arc<Relation>,
    base: u64,
}

/// Which of the files that have been at a path is meant. Only a growing file has successors.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Edition {
    /// The offset of its first byte in its partition.
    pub base: u64,
    /// What has been read of it, by which it is found after a rotation.
    pub read: Option<Fingerprint>,
}

impl Edition {
    /// The offsets that each edition has to itself, so that an offset tells its edition.
    pub const SPAN: u64 = 1 << 42;

    /// The base of the edition that holds `offset`.
    pub fn base_of(offset: u64, relation: &Relation) -> u64 {
        if location(relation).1 { offset - offset % Self::SPAN } else { 0 }
    }

    pub fn next(self) -> Self {
        Self { base: self.base + Self::SPAN, read: None }
    }
}

/// The files that some thread of the process has open. A compressed one is unpacked only once.
pub type OpenFiles = HashMap<PathBuf, Vec<Weak<SourceFile>>>;

/// The path or pattern, and whether its files may grow.
pub fn location(relation: &Relation) -> (&Path, bool, Option<&str>, &Storage) {
    match &relation.storage {
        Some(storage @ Storage { location: Location::File { path, growing, charset }, .. }) => {
            (path, *growing, charset.as_deref(), storage)
        }
        _ => unreachable!("the relation has a file"),
    }
}

impl SourceFile {
    /// `None` if the file is still too short to tell its layout.
    pub fn open(
        relation: &Arc<Relation>,
        path: &Path,
        edition: Edition,
        process: &Process,
    ) -> Result<Option<Arc<Self>>> {
        let mut open = lock(&process.open_files);
        let (_, growing, charset, _) = location(relation);
        let mut known = open.get(path).into_iter().flatten().rev().filter_map(Weak::upgrade);
        // Nothing tells whether a growing file that is open is still the one at its path.
        let can_tell = !growing || edition.read.is_some() || is_pipe(path);
        if let Some(file) =
            known.find(|file| can_tell && file.relation == *relation && file.is(edition))
        {
            return Ok(Some(file));
        }
        let input = match edition.read {
            Some(read) => rotation::find(path, charset, read).map(|found| found.input),
            None => Input::open(path, charset),
        };
        Self::register(relation, input.map_err(Failure::of)?, edition, &mut open)
    }

    /// As [`Self::open`], for an edition that has been found in another place.
    pub fn moved(
        relation: &Arc<Relation>,
        input: Input,
        edition: Edition,
        process: &Process,
    ) -> Result<Option<Arc<Self>>> {
        Self::register(relation, input, edition, &mut lock(&process.open_files))
    }

    pub fn is(&self, edition: Edition) -> bool {
        self.base == edition.base
            && edition.read.is_none_or(|read| read.matches(&self.input).unwrap_or(false))
    }

    fn register(
        relation: &Arc<Relation>,
        input: Input,
        edition: Edition,
        open: &mut OpenFiles,
    ) -> Result<Option<Arc<Self>>> {
        let (_, growing, _, storage) = location(relation);
        let path = input.path().to_owned();
        let head = input.head(growing).map_err(Failure::of)?;
        let layout = FileLayout::detect(&storage.value, &head.bytes, head.growing);
        let Some(layout) =
            layout.map_err(|error| Failure(format!("{}: {error}", path.display())))?
        else {
            return Ok(None);
        };
        let Some(framing) = Framing::detect(&head, layout.delimiter) else { return Ok(None) };
        let file = Arc::new(Self {
            input,
            framing,
            layout,
            relation: Arc::clone(relation),
            base: edition.base,
        });
        let known = open.entry(path).or_default();
        known.retain(|file| file.strong_count() > 0);
        known.push(Arc::downgrade(&file));
        Ok(Some(file))
    }
}

//! Growing files that are rotated, or that come to match a pattern.
//!
//! A rotated file is read to its end, and its successor goes on in the same partition.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use freshet_connectors::file::{FileError, Splitter, expand, leads_outside, rotation};

use super::{ADVICE, Files, Slot, Split};
use crate::runtime::source_file::{SourceFile, location};
use crate::runtime::store::manifest::FileIdentity;
use crate::runtime::{Failure, Result};

impl Slot {
    /// Forgets a file that has been read to its end.
    pub(super) fn await_successor(&mut self) -> Split {
        (self.base, self.identity, self.open) =
            (self.edition().next().base, FileIdentity::Unknown, None);
        Split { next: self.base, end: self.base, caught_up: false }
    }

    /// Stands at the start of the file that is at its path now.
    pub(super) fn rewound(&self, charset: Option<&str>) -> Self {
        let edition = self.edition();
        let is_there =
            |read| rotation::find(&self.path, charset, read).is_ok_and(|it| it.rotated.is_none());
        let base = if edition.read.is_none_or(is_there) { self.base } else { edition.next().base };
        Self { base, ..Self::new(self.path.clone(), FileIdentity::Unknown) }
    }
}

impl Files {
    /// Adds the growing files that have come to match the pattern, and tells whether there are any.
    /// No statement has checked where they are, so a link must not lead elsewhere.
    pub fn discover(&mut self) -> Result<bool> {
        let mut paths = self.unknown();
        paths.retain(|path| !leads_outside(path, location(&self.relation).0));
        self.add(paths)
    }

    pub(super) fn unknown(&self) -> Vec<PathBuf> {
        let known: HashSet<_> = self.slots.iter().map(|slot| &slot.path).collect();
        let mut paths = expand(location(&self.relation).0).unwrap_or_default();
        paths.retain(|path| !known.contains(path));
        paths
    }

    pub(super) fn add(&mut self, paths: Vec<PathBuf>) -> Result<bool> {
        let charset = location(&self.relation).2;
        for path in &paths {
            let is_original = |slot: &Slot| {
                slot.edition()
                    .read
                    .is_some_and(|read| rotation::is_copy(path, &slot.path, charset, read))
            };
            if self.slots.iter().any(is_original) {
                return Err(read_twice(path));
            }
        }
        let any = !paths.is_empty();
        self.slots.extend(paths.into_iter().map(|path| Slot::new(path, FileIdentity::Unknown)));
        Ok(any)
    }

    /// Goes on with a growing file where it lies now or, once that is read, with its successor.
    pub(super) fn follow_rotation(&mut self, partition: u32, next: u64) -> Result<Split> {
        let (pattern, _, charset, _) = location(&self.relation);
        let stop = |error: FileError| Failure(format!("{error}. {ADVICE}"));
        let slot = &self.slots[partition as usize];
        let edition = slot.edition();
        if let Some(read) = edition.read {
            let found = rotation::find(&slot.path, charset, read).map_err(stop)?;
            let has_more = found.input.exceeds(read.length).map_err(stop)?;
            // An empty successor cannot be recognised, should it be rotated during a stop.
            let has_successor = slot.path.metadata().is_ok_and(|file| file.len() > 0);
            let Some(rotated) = found.rotated.filter(|_| has_successor && !has_more) else {
                let file = SourceFile::moved(&self.relation, found.input, edition, &self.process)?;
                self.slots[partition as usize].open = file.map(|file| {
                    let splitter = Splitter::after(file.input.clone(), file.framing, read);
                    (file, splitter)
                });
                return Ok(Split { next, end: next, caught_up: false });
            };
            rotation::check_none_between(&rotated, &slot.path).map_err(stop)?;
            if expand(pattern).unwrap_or_default().contains(&rotated) {
                return Err(read_twice(&rotated));
            }
        }
        if leads_outside(&slot.path, pattern) {
            let path = slot.path.display();
            return Err(Failure(format!(
                "{path} has become a link to another directory. {ADVICE}"
            )));
        }
        Ok(self.slots[partition as usize].await_successor())
    }
}

fn read_twice(path: &Path) -> Failure {
    let advice = "Let FILE match only the files that are written to";
    Failure(format!("{} is a rotated copy, and would be read twice. {advice}", path.display()))
}

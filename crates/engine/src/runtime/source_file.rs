//! A source's file, open and with its header read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use freshet_connectors::file::{Framing, Input};
use freshet_formats::FileLayout;
use freshet_plan::{Location, Relation, Storage};

use super::process::{Process, lock};
use super::{Failure, Result};

pub struct SourceFile {
    pub input: Input,
    pub framing: Framing,
    pub layout: FileLayout,
    relation: Arc<Relation>,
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
        process: &Process,
    ) -> Result<Option<Arc<Self>>> {
        let mut open = lock(&process.open_files);
        let mut known = open.get(path).into_iter().flatten().filter_map(Weak::upgrade);
        if let Some(file) = known.find(|file| file.relation == *relation) {
            return Ok(Some(file));
        }
        let (_, growing, charset, storage) = location(relation);
        let input = Input::open(path, charset).map_err(Failure::of)?;
        let head = input.head(growing).map_err(Failure::of)?;
        let layout = FileLayout::detect(&storage.value, &head.bytes, head.growing);
        let Some(layout) =
            layout.map_err(|error| Failure(format!("{}: {error}", path.display())))?
        else {
            return Ok(None);
        };
        let Some(framing) = Framing::detect(&head, layout.delimiter) else { return Ok(None) };
        let file = Arc::new(Self { input, framing, layout, relation: Arc::clone(relation) });
        let known = open.entry(path.into()).or_default();
        known.retain(|file| file.strong_count() > 0);
        known.push(Arc::downgrade(&file));
        Ok(Some(file))
    }
}

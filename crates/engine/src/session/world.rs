//! The registry and the files, as planning sees them.

use std::path::{Path, PathBuf};

use freshet_connectors::file::{self, Input};
use freshet_data::Field;
use freshet_formats::Encoding;
use freshet_formats::registry::Registry;
use freshet_sql::World;

use crate::Engine;

pub(super) struct Surroundings<'a> {
    pub engine: &'a Engine,
    pub directory: &'a Path,
}

impl World for Surroundings<'_> {
    fn registry(&self) -> Option<&dyn Registry> {
        self.engine.registry().map(|registry| &**registry)
    }

    fn resolve_path(&self, written: &str) -> Result<PathBuf, String> {
        std::path::absolute(self.directory.join(written)).map_err(|why| format!("{written}: {why}"))
    }

    fn follows_files(&self) -> bool {
        self.engine.config().follow
    }

    fn is_pipe(&self, pattern: &Path, charset: Option<&str>) -> Result<bool, String> {
        Ok(first_file(pattern, charset)?.is_pipe())
    }

    fn file_columns(
        &self,
        pattern: &Path,
        charset: Option<&str>,
        encoding: &Encoding,
    ) -> Result<Vec<Field>, String> {
        let input = first_file(pattern, charset)?;
        let head = input.head(false).map_err(|error| error.to_string())?;
        freshet_formats::infer_file_columns(encoding, &head.bytes)
            .map_err(|why| format!("{}: {why}", input.path().display()))
    }

    fn names_file(&self, pattern: &Path, file: &Path) -> bool {
        let (file, rule) = (without_links(file), without_links(pattern));
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let matches = |glob: glob::Pattern| glob.matches_path_with(&file, options);
        rule == file
            || glob::Pattern::new(&rule.to_string_lossy()).is_ok_and(matches)
            || file::expand(pattern).unwrap_or_default().iter().any(|p| without_links(p) == file)
    }
}

fn first_file(pattern: &Path, charset: Option<&str>) -> Result<Input, String> {
    let input = file::expand(pattern).and_then(|paths| Input::open(&paths[0], charset));
    input.map_err(|error| error.to_string())
}

/// The path with links and `..` resolved in as much of it as exists.
fn without_links(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

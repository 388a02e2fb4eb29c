//! The registry and the files, as planning sees them.

use std::path::{Path, PathBuf};

use freshet_connectors::file::{self, Input, Problem};
use freshet_data::Field;
use freshet_formats::Encoding;
use freshet_formats::registry::Registry;
use freshet_sql::{World, nearest};

use super::files::{FileAccess, without_links};
use crate::Engine;

pub(super) struct Surroundings<'a> {
    pub engine: &'a Engine,
    pub directory: &'a Path,
    pub files: &'a FileAccess,
}

impl World for Surroundings<'_> {
    fn registry(&self) -> Option<&dyn Registry> {
        self.engine.registry().map(|registry| &**registry)
    }

    fn resolve_path(&self, written: &str) -> Result<PathBuf, String> {
        let in_home =
            written.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let path = std::path::absolute(in_home.unwrap_or_else(|| self.directory.join(written)));
        let path = path.map_err(|why| format!("{written}: {why}"))?;
        self.files.check(&path).map(|()| path)
    }

    fn follows_files(&self) -> bool {
        self.engine.config().follow
    }

    fn is_pipe(&self, pattern: &Path, charset: Option<&str>) -> Result<bool, String> {
        self.files.check(pattern)?;
        Ok(first_file(pattern, charset)?.is_pipe())
    }

    fn file_columns(
        &self,
        pattern: &Path,
        charset: Option<&str>,
        encoding: &Encoding,
    ) -> Result<Vec<Field>, String> {
        self.files.check(pattern)?;
        let input = first_file(pattern, charset)?;
        let sample = input.sample().map_err(|error| error.to_string())?;
        freshet_formats::infer_file_columns(encoding, &sample)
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
    input.map_err(|error| match error.problem {
        Problem::NoMatch => match similar_file(pattern) {
            Some(name) => format!("{error}; did you mean '{name}'?"),
            None => {
                format!("{error}; in a script, a relative path starts at the script's directory")
            }
        },
        _ => error.to_string(),
    })
}

/// The name in a missing file's directory that is nearest to its own.
fn similar_file(missing: &Path) -> Option<String> {
    let entries = missing.parent()?.read_dir().ok()?.flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    nearest(missing.file_name()?.to_str()?, names)
}

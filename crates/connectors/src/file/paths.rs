//! The files that a path or glob names.

use std::path::{Path, PathBuf};

use super::{FileError, Problem, STDIN};

/// The files that `pattern` names, sorted; at least one. A path that exists is taken as it is,
/// whatever characters it holds. Wildcards pass over hidden files, such as unfinished output.
pub fn expand(pattern: &Path) -> Result<Vec<PathBuf>, FileError> {
    let fail = |problem| FileError::new(pattern, problem);
    if pattern.is_dir() {
        return Err(fail(Problem::Directory));
    }
    if pattern == STDIN || pattern.exists() {
        return Ok(vec![pattern.to_owned()]);
    }
    let directory = directory(pattern);
    let wild = pattern.strip_prefix(directory).unwrap_or(pattern);
    let escaped = Path::new(&glob::Pattern::escape(&directory.to_string_lossy())).join(wild);
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&escaped.to_string_lossy(), options)
        .map_err(|error| fail(Problem::BadPattern(error.msg)))?;
    let mut paths = Vec::new();
    for found in matches {
        let path = found.map_err(|error| fail(std::io::Error::other(error).into()))?;
        if !path.is_dir() {
            paths.push(path);
        }
    }
    paths.sort();
    if paths.is_empty() { Err(fail(Problem::NoMatch)) } else { Ok(paths) }
}

/// Whether what is read from `path` is gone once it has been read.
pub fn is_pipe(path: &Path) -> bool {
    path == STDIN || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Whether a link takes `path` out of the directory in which `pattern` looks.
pub fn leads_outside(path: &Path, pattern: &Path) -> bool {
    let resolved = path.canonicalize().ok().zip(directory(pattern).canonicalize().ok());
    resolved.is_some_and(|(path, directory)| !path.starts_with(directory))
}

/// The part that exists, which is literal: a script may lie in a directory named "[old]".
fn directory(pattern: &Path) -> &Path {
    pattern.ancestors().find(|path| path.is_dir()).unwrap_or(Path::new(""))
}

//! Finds a growing file again once its path no longer holds it.
//!
//! A file is known by its content, which any process can check at any time. It counts as rotated
//! only if what was read of it lies beside its path: renamed, copied or compressed.

use std::cmp::Reverse;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use super::{FileError, Fingerprint, Input, Problem};

const PACKED: [&str; 2] = [".gz", ".zst"];

pub struct Found {
    /// It watches the path that was asked for, wherever it lies itself.
    pub input: Input,
    /// Where it lies, if it has left that path.
    pub rotated: Option<PathBuf>,
}

/// The file that starts with what was `read` at `path`.
pub fn find(path: &Path, charset: Option<&str>, read: Fingerprint) -> Result<Found, FileError> {
    if let Some(input) = holding(path, charset, read) {
        return Ok(Found { input, rotated: None });
    }
    let mut relatives = relatives(path);
    // A compressed copy may be unfinished, and takes time to look into.
    relatives.sort_by_key(|(other, file)| {
        (PACKED.iter().any(|end| name(other).ends_with(end)), Reverse(file.modified().ok()))
    });
    let found = relatives.into_iter().find_map(|(other, _)| {
        let input = holding(&other, charset, read)?.watching(path);
        Some(Found { input, rotated: Some(other) })
    });
    found.ok_or_else(|| FileError::new(path, Problem::Lost))
}

/// Refuses to go on from `rotated` to `path` if another file has been there in between.
pub fn check_none_between(rotated: &Path, path: &Path) -> Result<(), FileError> {
    // If it is gone by now, it has just been compressed.
    let Ok(modified) = rotated.metadata().and_then(|file| file.modified()) else { return Ok(()) };
    let between = relatives(path).into_iter().find(|(other, file)| {
        is_numbered(other, path)
            && unpacked_name(other) != unpacked_name(rotated)
            && file.len() > 0
            && file.modified().is_ok_and(|time| time > modified)
    });
    between.map_or(Ok(()), |(other, _)| Err(FileError::new(path, Problem::Skipped(other))))
}

/// Whether `other` is a rotated copy of what was `read` at `path`.
pub fn is_copy(other: &Path, path: &Path, charset: Option<&str>, read: Fingerprint) -> bool {
    is_numbered(other, path) && holding(other, charset, read).is_some()
}

fn holding(path: &Path, charset: Option<&str>, read: Fingerprint) -> Option<Input> {
    let input = Input::open(Some(path).filter(|path| path.is_file())?, charset).ok()?;
    read.matches(&input).ok()?.then_some(input)
}

/// The other files in its directory whose names start as its own does.
fn relatives(path: &Path) -> Vec<(PathBuf, Metadata)> {
    let entries = path.parent().and_then(|directory| directory.read_dir().ok());
    let others = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    others
        .filter(|other| other != path && name(other).starts_with(stem(path)))
        .filter_map(|other| other.metadata().ok().map(|file| (other, file)))
        .collect()
}

/// As `app.log.1`, `app.log.2.gz` and `app-2026-03-04.log` are to `app.log`, but not `app-error.log`.
fn is_numbered(other: &Path, path: &Path) -> bool {
    let extension = &name(path)[stem(path).len()..];
    let Some(rest) = unpacked_name(other).strip_prefix(stem(path)) else { return false };
    let number = rest.strip_prefix(extension).or(rest.strip_suffix(extension)).unwrap_or_default();
    let is_separator = |mark: char| ".-_".contains(mark);
    other.parent() == path.parent()
        && number.starts_with(is_separator)
        && number.chars().all(|mark| mark.is_ascii_digit() || is_separator(mark) || mark == 'T')
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn unpacked_name(path: &Path) -> &str {
    PACKED.iter().find_map(|end| name(path).strip_suffix(end)).unwrap_or(name(path))
}

fn stem(path: &Path) -> &str {
    name(path).rsplit_once('.').map_or(name(path), |(stem, _)| stem)
}

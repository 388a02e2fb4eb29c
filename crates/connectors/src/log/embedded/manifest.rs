//! The manifest: a version, then one checksummed line of changes for each commit.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::catalog::{Catalog, Change};
use super::{Durability, damaged, failed_at};
use crate::log::{Error, ErrorKind, Result};

const VERSION_LINE: &[u8] = b"freshet log 1\n";
/// How far the manifest outgrows twice its snapshot before it is rewritten.
const SLACK_BYTES: usize = 256 << 10;

pub struct Manifest {
    path: PathBuf,
    file: File,
    durability: Durability,
    bytes: usize,
    rewrite_at: usize,
}

impl Manifest {
    /// Reads the manifest, or creates an empty one if the log `may_be_new`. Cuts off a torn tail.
    pub fn open(
        path: PathBuf,
        durability: Durability,
        may_be_new: bool,
    ) -> Result<(Self, Catalog)> {
        if may_be_new && !path.try_exists().map_err(failed_at(&path))? {
            replace(&path, VERSION_LINE, durability).map_err(failed_at(&path))?;
        }
        let text = fs::read(&path).map_err(failed_at(&path))?;
        let (catalog, bytes) = replay(&path, &text)?;
        let file = File::options().append(true).open(&path).map_err(failed_at(&path))?;
        file.set_len(bytes as u64).map_err(failed_at(&path))?;
        // A commit that the last process wrote but did not live to sync is about to be read.
        durability.sync(&file).map_err(failed_at(&path))?;
        Ok((Self { path, file, durability, bytes, rewrite_at: SLACK_BYTES }, catalog))
    }

    pub fn append(&mut self, changes: &[(&str, Change)]) -> Result<()> {
        let line = encode(changes);
        self.bytes += line.len();
        self.file.write_all(&line).map_err(failed_at(&self.path))?;
        self.durability.sync(&self.file).map_err(failed_at(&self.path))
    }

    /// What to [`rewrite`](Self::rewrite) the manifest as, if it has grown enough.
    pub fn shorter_form(&self, catalog: &Catalog) -> Option<Vec<u8>> {
        // The empty commit keeps damage to the snapshot from passing for a torn tail.
        (self.bytes > self.rewrite_at)
            .then(|| [VERSION_LINE, &encode(&catalog.snapshot()), &encode(&[])].concat())
    }

    pub fn rewrite(&mut self, text: &[u8]) -> Result<()> {
        self.file = replace(&self.path, text, self.durability).map_err(failed_at(&self.path))?;
        self.bytes = text.len();
        self.rewrite_at = 2 * text.len() + SLACK_BYTES;
        Ok(())
    }
}

/// The catalog that a manifest describes, and the length of its whole lines.
fn replay(path: &Path, text: &[u8]) -> Result<(Catalog, usize)> {
    let Some(lines) = text.strip_prefix(VERSION_LINE) else {
        let message = format!("{} is not a log that this version can read", path.display());
        return Err(Error::new(ErrorKind::Invalid, message));
    };
    let mut catalog = Catalog::default();
    let mut bytes = VERSION_LINE.len();
    for (number, line) in (2..).zip(lines.split_inclusive(|&byte| byte == b'\n')) {
        let bad_line = || damaged(path, &format!("line {number} is not a valid commit"));
        let Some(changes) = decode(line) else {
            if bytes + line.len() == text.len() {
                break;
            }
            return Err(bad_line());
        };
        for (topic, change) in changes {
            catalog.apply(&topic, change).ok_or_else(bad_line)?;
        }
        bytes += line.len();
    }
    Ok((catalog, bytes))
}

fn encode(changes: &[(&str, Change)]) -> Vec<u8> {
    let json = serde_json::to_string(changes).expect("changes are plain data");
    format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes())).into_bytes()
}

fn decode(line: &[u8]) -> Option<Vec<(String, Change)>> {
    let (checksum, json) = str::from_utf8(line).ok()?.strip_suffix('\n')?.split_once(' ')?;
    let is_intact = u32::from_str_radix(checksum, 16) == Ok(crc32fast::hash(json.as_bytes()));
    is_intact.then(|| serde_json::from_str(json).ok())?
}

/// Gives a file new content, whole or not at all.
fn replace(path: &Path, text: &[u8], durability: Durability) -> io::Result<File> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(text)?;
    durability.sync(&file)?;
    fs::rename(&draft, path)?;
    durability.sync_entry(path)?;
    Ok(file)
}

//! The files that queries write. Each appears whole, when the engine closes, or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use freshet_connectors::file::FileSink;
use freshet_plan::Relation;

use crate::runtime::source_file::location;
use crate::runtime::store::Store;
use crate::runtime::{Failure, Result};

pub enum OutputFile {
    Direct(FileSink),
    /// With a data directory, the rows are kept there, so that a later start can add to them.
    Kept {
        rows: BufWriter<File>,
        length: u64,
        path: PathBuf,
        target: PathBuf,
    },
}

impl OutputFile {
    /// Starts a file or, given the length that was committed, goes on with it.
    pub fn open(
        relation: &Relation,
        store: Option<&Store>,
        committed: Option<u64>,
    ) -> Result<Self> {
        let (target, .., storage) = location(relation);
        let sink = FileSink::create(target).map_err(Failure::of)?;
        let mut file = match store {
            None => Self::Direct(sink),
            Some(store) => {
                let (path, length) =
                    (store.path("outputs").join(relation.id.0.to_string()), committed.unwrap_or(0));
                let rows = reopen(&path, length).map_err(|error| {
                    Failure(format!(
                        "cannot go on with the file of {}: {}: {error}",
                        relation.name,
                        path.display()
                    ))
                })?;
                Self::Kept { rows: BufWriter::new(rows), length, path, target: target.into() }
            }
        };
        if committed.is_none() {
            file.write(&freshet_formats::file_header(&storage.value).map_err(Failure::of)?)?;
        }
        Ok(file)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Direct(sink) => sink.write(bytes).map_err(Failure::of),
            Self::Kept { rows, length, path, .. } => {
                *length += bytes.len() as u64;
                rows.write_all(bytes).map_err(|error| failure(path, &error))
            }
        }
    }

    /// Makes what is kept durable, and tells its length.
    pub fn sync(&mut self) -> Result<u64> {
        let Self::Kept { rows, length, path, .. } = self else { return Ok(0) };
        rows.flush()
            .and_then(|()| rows.get_ref().sync_data())
            .map_err(|error| failure(path, &error))?;
        Ok(*length)
    }

    /// Puts the file in its place. What is kept stays, unless the relation `is_dropped`.
    pub fn finish(mut self, is_dropped: bool) -> Result<()> {
        self.sync()?;
        let (path, target) = match self {
            Self::Direct(sink) => return sink.finish().map_err(Failure::of),
            Self::Kept { path, target, .. } => (path, target),
        };
        let mut sink = FileSink::create(&target).map_err(Failure::of)?;
        let (mut rows, mut buffer) =
            (File::open(&path).map_err(|error| failure(&path, &error))?, vec![0; 1 << 20]);
        while let length @ 1.. = rows.read(&mut buffer).map_err(|error| failure(&path, &error))? {
            sink.write(&buffer[..length]).map_err(Failure::of)?;
        }
        sink.finish().map_err(Failure::of)?;
        if is_dropped {
            fs::remove_file(&path).map_err(|error| failure(&path, &error))
        } else {
            Ok(())
        }
    }
}

fn failure(path: &std::path::Path, error: &io::Error) -> Failure {
    Failure(format!("{}: {error}", path.display()))
}

/// Cuts off what was written after the last commit.
fn reopen(path: &std::path::Path, length: u64) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::options().create(true).truncate(false).write(true).open(path)?;
    if file.metadata()?.len() < length {
        return Err(io::Error::other("rows that were committed are missing from it"));
    }
    file.set_len(length)?;
    file.seek(io::SeekFrom::End(0))?;
    Ok(file)
}
